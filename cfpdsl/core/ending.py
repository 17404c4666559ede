"""Which runs finish the task. Without a rule, the cheapest way to avoid something is to give up."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum
from typing import Any, Literal

import numpy as np

from cfpdsl.core.episode import Run
from cfpdsl.errors import Error, counted
from cfpdsl.ops import Atom, Formula
from cfpdsl.sim.labels import OWN_GOAL, Letter


class Goal(Enum):
    SURVIVE = "survive"


SURVIVE = Goal.SURVIVE
"""As `goal=`: accept any run that lasts to the horizon."""


@dataclass(frozen=True)
class Ending:
    """A rule for finishing. `text` says it in words.

    - "goal": terminate on a letter that satisfies `goal`, or the environment's own if it is None.
    - "survive": last `least` steps or more, and be terminated only if `may_terminate`.
    - "reference": terminate in `state`, or with a non-zero reward of at least `reward`.
    """

    kind: Literal["goal", "survive", "reference"]
    text: str
    goal: Formula | None = None
    least: int = 0
    may_terminate: bool = True
    state: int = -1
    reward: float = 0.0

    @property
    def atoms(self) -> tuple[Atom, ...]:
        return () if self.goal is None else self.goal.atoms

    def meets_goal(self, letter: Letter) -> bool:
        return OWN_GOAL in letter if self.goal is None else self.goal.holds([letter])

    def finishes(self, terminated: Any, at_goal: Any, state: Any, reward: Any) -> Any:
        """Whether a step that ends the episode finishes the task, time aside. Arrays work too."""
        if self.kind == "survive":
            return np.logical_not(terminated) | self.may_terminate
        if self.kind == "goal":
            return terminated & at_goal
        return terminated & ((state == self.state) | ((reward != 0) & (reward >= self.reward)))

    def is_met(self, steps: int, terminated: bool, letter: Letter, state: int, reward: Any) -> bool:
        """Whether a run finishes the task, given its length and its last step."""
        ended = self.finishes(terminated, self.meets_goal(letter), state, reward)
        return steps >= self.least and bool(ended)


ANY_END = Ending("survive", "end in any way")


def reaching(goal: Formula) -> Ending:
    return Ending("goal", "terminate" + f" where {goal} holds" * (goal.op != "true"), goal)


def surviving(steps: int) -> Ending:
    text = f"last {counted(steps, 'step')} without terminating"
    return Ending("survive", text, least=steps, may_terminate=False)


def choose_ending(
    goal: Formula | Goal | Ending | None, reference: Run, horizon: int | None, own_goal: str | None
) -> Ending:
    """The rule that `goal=` names, or else the one that the reference's run shows."""
    if isinstance(goal, Ending):
        return goal
    if isinstance(goal, Formula):
        return reaching(goal)
    steps, terminated = len(reference), reference.end == "terminated"
    if goal is None and OWN_GOAL in reference.letters[-1]:
        return Ending("goal", f"terminate where {own_goal} holds, as the reference does")
    if goal is None and np.size(reference.rewards[0]) != 1:
        raise Error(
            "The rewards are vectors, so they don't show what finishing the task means. "
            + _ways_out(own_goal)
        )
    paid = goal is None and steps > 1 and all(reward > 0 for reward in reference.rewards)
    if goal is SURVIVE or paid:
        if horizon is None and (goal is SURVIVE or reference.end == "loops"):
            raise Error("The task is to survive, and there is no time limit. Pass `horizon=`.")
        if paid and terminated:
            return Ending(
                "survive", f"last at least {steps} steps, as the reference does", least=steps
            )
        return surviving(steps if paid else horizon or 0)
    if not terminated:
        how = (
            f"it goes round in a loop after {steps} steps"
            if reference.end == "loops"
            else f"it is cut off after {steps} steps, in state {reference.words[-1]}"
        )
        raise Error(
            f"The reference never finishes: {how}. So it doesn't show what the task is. "
            + _ways_out(own_goal)
        )
    reward = float(np.asarray(reference.rewards[-1]).item())
    bar = f"at least {reward:g}" if reward else "above 0"
    return Ending(
        "reference",
        f"terminate where the reference does ({reference.words[-1]}), "
        f"or with a {'non-zero ' * (reward < 0)}final reward {'of ' * bool(reward)}{bar}",
        state=reference.states[-1],
        reward=reward,
    )


def _ways_out(own_goal: str | None) -> str:
    return (
        f"Say where a run must terminate, as in `goal={own_goal or 'some_label'!r}`; accept any "
        "termination with `goal='true'`; or accept any run that lasts to the horizon with "
        "`goal=cfpdsl.SURVIVE`."
    )
