"""Which runs finish the task. Without a rule, the cheapest way to avoid something is to give up."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from enum import Enum, IntEnum
from typing import Any, Literal

import numpy as np

from cfpdsl.core.episode import Episode
from cfpdsl.core.step import GOAL, Letter
from cfpdsl.core.values import identity
from cfpdsl.errors import Error, counted, named
from cfpdsl.ops import Formula

_ALIKE = 0.9  # the share of the reference's bonus that makes another bonus like it


class Goal(Enum):
    SURVIVE = "survive"
    ANY = "any"
    """Any way of ending counts, as where only the preferences are in question."""


SURVIVE = Goal.SURVIVE
"""As `goal=`: accept any run that lasts to the horizon."""


class Verdict(IntEnum):
    """Solvers count an ambiguous ending, and the query is refused if an answer has one."""

    FAILS, FINISHES, AMBIGUOUS = range(3)


@dataclass(frozen=True)
class Ending:
    """A rule for finishing.

    - "goal": terminate on a letter that satisfies `goal`; if that is None, on the declared goal.
    - "survive": last `least` steps, and be terminated only if `may_terminate`; or earn `bonus`.
    - "reference": terminate in one of `observations`, or earn `bonus`.
    """

    kind: Literal["goal", "survive", "reference"]
    goal: Formula | None = None
    least: int = 0
    may_terminate: bool = True
    observations: tuple[Any, ...] = ()
    bonus: float = math.inf
    """The least final reward that finishes the task by itself."""
    floor: float = math.inf
    """A lower final reward fails the task. From here up to `bonus` it is ambiguous."""
    inferred: bool = False
    """Whether the rule was read from the reference's runs."""
    place: str = ""
    """The declared goal's text, or the words for the state in which the reference ends."""
    avoid: str | None = None
    """The text of the declared failure, if a step with the label FAILURE fails the task."""
    text: str | None = None
    """The rule's wording, where a saved file has it."""

    def judge(self, steps: int, terminated: bool, letter: Letter, obs: Any, reward: Any) -> Verdict:
        """The verdict on an episode, from its length and its last step."""
        if self.kind == "goal":
            at_goal = GOAL in letter if self.goal is None else self.goal.holds([letter])
            return Verdict(terminated and at_goal)
        if terminated and self.bonus < math.inf and reward >= self.bonus:
            return Verdict.FINISHES
        if self.kind == "survive":
            return Verdict(steps >= self.least and (self.may_terminate or not terminated))
        if not terminated:
            return Verdict.FAILS
        if identity(obs) in map(identity, self.observations):
            return Verdict.FINISHES if reward >= self.floor else Verdict.AMBIGUOUS
        return Verdict.FAILS if reward < self.floor else Verdict.AMBIGUOUS


ANY_END = Ending("survive")


def surviving(horizon: int | None) -> Ending:
    if horizon is None:
        raise Error(f"The task is to survive, and there is no time limit. Pass {named('horizon')}.")
    return Ending("survive", least=horizon, may_terminate=False)


def infer(
    episodes: Sequence[Episode], horizon: int | None, best_step: float, best_ending: float
) -> Ending:
    """The rule that the reference's episodes show, where that is plain.

    `best_step` and `best_ending` are the highest rewards seen on any step that goes on, and on any
    that terminates. A *bonus* is a final reward above `best_step`.
    """
    rewards = [reward for episode in episodes for reward in episode.rewards]
    if np.size(rewards[0]) != 1 or np.isnan(rewards).any():
        raise _unclear("The rewards are vectors or NaN, so they don't show what the task is.")
    ended = [episode for episode in episodes if episode.end == "terminated"]
    over = math.nextafter(best_step, math.inf)
    best = max(ended, key=lambda episode: episode.rewards[-1], default=episodes[0])
    last = best.rewards[-1]
    if ended and last <= max(best_step, 0) and best_ending > max(best_step, last):
        raise _unclear(
            f"The reference may be failing: it ends in state {best.words[-1]} with a reward of "
            f"{last:g}, and another ending pays a bonus of {best_ending:g}. To count that one "
            f"alone, pass {named('goal', f'reward > {max(best_step, last):g}')}."
        )
    if min(rewards) > 0 and (not ended or (len(set(rewards)) == 1 and len(rewards) > len(ended))):
        one = len(episodes) == 1 and best.end != "loops"
        least, may_terminate = (
            (len(best), bool(ended)) if one else (surviving(horizon).least, False)
        )
        return Ending("survive", None, least, may_terminate, bonus=over, inferred=True)
    if not ended:
        episode, steps = episodes[0], counted(len(episodes[0]), "step")
        how = f"is cut off after {steps}, in state {episode.words[-1]}"
        how = f"goes round in a loop after {steps}" if episode.end == "loops" else how
        raise _unclear(f"The reference never finishes: it {how}. So it doesn't show the task.")
    if last > best_step > -math.inf:
        bonus = best_step + _ALIKE * (last - best_step)
        ended, floor = [episode for episode in ended if episode.rewards[-1] >= bonus], over
    else:
        bonus, floor = math.inf, min(rewards)
        others = [reward for episode in ended for reward in episode.rewards[:-1]]
        if last < min(others, default=last):
            raise _unclear(
                f"The reference seems to die: it ends in state {best.words[-1]} with a reward of "
                f"{last:g}, less than its other steps pay. So it doesn't show the task."
            )
        ended = [episode for episode in ended if episode.rewards[-1] >= min(others, default=last)]
        floor = min(reward for episode in ended for reward in episode.rewards)
    places: dict[Hashable, Episode] = {identity(e.observations[-1]): e for e in ended}
    if bonus == math.inf and len(places) > 1:
        raise ambiguous([_last(episode) for episode in places.values()], [])
    observations = tuple(episode.observations[-1] for episode in places.values())
    return Ending("reference", None, 0, True, observations, bonus, floor, True, best.words[-1])


def _last(episode: Episode) -> tuple[Any, str, float]:
    return episode.observations[-1], episode.words[-1], episode.rewards[-1]


def ambiguous_episodes(reference: Episode, episodes: Iterable[Episode]) -> Error:
    return ambiguous([_last(reference)], list(map(_last, episodes)))


def ambiguous(
    own: Sequence[tuple[Any, str, float]], others: Sequence[tuple[Any, str, float]]
) -> Error:
    """The error for endings that may or may not finish. Each is (observation, words, reward)."""

    def lines(endings: Sequence[tuple[Any, str, float]], whose: str) -> list[str]:
        distinct = dict.fromkeys((words, reward) for _, words, reward in endings)
        return [f"  state {words}, paying {paid:g} ({whose})" for words, paid in distinct][:5]

    obs, _, paid = own[0]
    tests = [f"obs = {obs}"] * isinstance(obs, int | np.integer)
    if less := [x for other, _, x in others if x < paid and identity(other) == identity(obs)]:
        tests.append(f"reward > {max(less):g}")
    only = (
        named("goal", " & ".join(tests))
        if tests
        else "a label named goal, in " + named("labels", python="{'goal': lambda obs: ...}")
    )
    return Error(
        "\n".join(
            [
                "The answers depend on which of these endings finish the task, and the rewards "
                "don't show that:",
                *lines(own, "the reference's"),
                *lines(others, "an answer's"),
                f"If only the first does, pass {only}. If every ending does, pass "
                f"{named('goal', 'true')}.",
            ]
        )
    )


def _unclear(why: str) -> Error:
    return Error(
        f"{why} Say where a run must terminate, as in {named('goal', 'some_label')}; accept any "
        f"termination with {named('goal', 'true')}; or accept any run that lasts to the horizon "
        f"with {named('goal', SURVIVE, 'cfpdsl.SURVIVE')}."
    )
