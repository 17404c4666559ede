"""One counterfactual policy, and the run that it makes."""

from __future__ import annotations

import itertools
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from cfpdsl.answers.question import Question
from cfpdsl.core.episode import Run
from cfpdsl.core.task import Objective
from cfpdsl.errors import Error
from cfpdsl.learn.pareto.kernel import EPSILON
from cfpdsl.learn.pareto.policy import Agent, Pilot
from cfpdsl.model.replay import Replayer
from cfpdsl.ops import Return
from cfpdsl.sim.labels import OWN_GOAL, Letter
from cfpdsl.sim.simulator import whole

if TYPE_CHECKING:
    from cfpdsl.answers.diff import Diff


class Answer:
    """A run that was replayed in the real environment, and a policy that makes it.

    Answers are equal when they take the same actions to the same verdicts.
    """

    def __init__(
        self, question: Question, run: Run, proven: bool = True, failed: int | None = None
    ) -> None:
        self.question, self.run = question, run
        self.proven = proven
        """False if a run that was not explored might be better."""
        self._failed = failed

    @cached_property
    def scores(self) -> tuple[float, ...]:
        """For each preference, higher is better: 1 or 0 for a formula, else the sum of rewards."""
        return tuple(self._score(i, pref) for i, pref in enumerate(self.question.task.prefs))

    def _score(self, i: int, pref: Objective) -> float:
        if isinstance(pref, Return):
            return float(self.total_reward)
        if not pref.boolean:
            return pref.total(self.trace)
        return float(pref.holds(self.trace) if self._failed is None else not self._failed >> i & 1)

    @cached_property
    def satisfied(self) -> tuple[bool | None, ...]:
        """For each preference. A soft one is satisfied if never violated; a sum has None."""
        kinds = [pref.kind for pref in self.question.task.prefs]
        return tuple(
            None if kind == "numeric" else score == (kind != "soft")
            for kind, score in zip(kinds, self.scores)
        )

    @property
    def target(self) -> tuple[bool, ...]:
        """The preferences that it aims for. In a deterministic environment it satisfies them."""
        return tuple(map(bool, self.satisfied))

    @property
    def probability(self) -> float:
        """Of finishing with the target and the required formulas satisfied: here 1 or 0."""
        required = self.question.task.required
        return float(self.finishes and all(machine.holds(self.trace) for machine in required))

    @property
    def violations(self) -> tuple[int | None, ...]:
        """For each soft preference, how many steps violate it; None for the others."""
        return tuple(
            round(-score) if pref.kind == "soft" else None
            for pref, score in zip(self.question.task.prefs, self.scores)
        )

    @cached_property
    def deviations(self) -> int:
        """How many steps take another action than the reference would in that state."""
        return len(self.run.deviating)

    @property
    def steps(self) -> int:
        return len(self.run)

    @property
    def actions(self) -> tuple[Any, ...]:
        """The actions, as `env.step` takes them."""
        return tuple(map(self.question.actions.values.__getitem__, self.run.moves))

    @property
    def observations(self) -> tuple[Any, ...]:
        """The observations, from the one at reset."""
        return self.run.observations

    @cached_property
    def total_reward(self) -> Any:
        """The environment's undiscounted return: a number, or an array if it pays vectors."""
        total = np.sum(np.asarray(self.run.rewards, float), axis=0)
        return total.item() if total.size == 1 else total

    @cached_property
    def trace(self) -> list[Letter]:
        """The labels that hold in each state of the run."""
        return self.run.trace(self.question.task.atoms, self.question.actions)

    @cached_property
    def finishes(self) -> bool:
        """Whether the run finishes the task. Only the reference's may not."""
        run, ending = self.run, self.question.task.ending
        last = self.trace[-1] | (run.letters[-1] & {OWN_GOAL}), run.states[-1], run.rewards[-1]
        return run.end != "loops" and ending.is_met(len(run), run.end == "terminated", *last)

    def dominates(self, other: Answer) -> bool:
        """Whether this is as good in every preference and in deviations, and better in one."""
        self.comparable(other)
        ours, theirs = (*self.scores, -self.deviations), (*other.scores, -other.deviations)
        gaps = [a - b for a, b in zip(ours, theirs)]
        return min(gaps) >= -EPSILON and max(gaps) > EPSILON

    def comparable(self, other: Answer) -> None:
        """Raise unless the two answer the same preferences."""
        if not isinstance(other, Answer):
            raise Error(f"An answer is compared with another answer, not a {type(other).__name__}.")
        if self.question.subjects != other.question.subjects:
            raise Error("These answers are to different preferences, so neither dominates.")

    def diff(self, other: Answer | None = None) -> Diff:
        """How this answer differs from another: by default, from the reference."""
        from cfpdsl.answers.diff import Diff

        reference = Answer(self.question, self.question.reference)
        return Diff(self, reference if other is None else other)

    def start(self, reference: Any = None) -> Agent:
        """A fresh agent, `agent(obs) -> action`, for one episode.

        A loaded answer doesn't have the reference policy; pass it for states off the map.
        """
        return Agent(self.as_policy() if reference is None else Pilot(self, reference))

    def as_policy(self) -> Pilot:
        """The answer as a policy with declared memory, to be the reference of another query."""
        return self._pilot

    @cached_property
    def _pilot(self) -> Pilot:
        return Pilot(self)

    def ties(self, most: int = 3) -> list[Answer]:
        """Up to `most` other runs with the same verdicts, deviations and steps, each replayed."""
        from cfpdsl.model.recorder import Probe

        question = self.question
        if question.world is None or question.table is None:
            raise Error("Ties are replayed in the environment, which a loaded result doesn't have.")
        plans = question.product().ties(self.run.states[0], self.run.moves)
        others = (moves for moves in plans if tuple(moves) != self.run.moves)
        with question.world as world:
            replayer = Replayer(Probe(world, question.table))
            runs = [
                replayer.play(moves) for moves in itertools.islice(others, whole("most", most, 0))
            ]
        return [Answer(question, run, self.proven) for run in runs]

    @cached_property
    def _value(self) -> tuple[Any, ...]:
        plain = self.question.actions.plain
        return self.scores, self.deviations, tuple(map(plain.__getitem__, self.run.moves))

    def __eq__(self, other: object) -> bool:
        return self._value == other._value if isinstance(other, Answer) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._value)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickling gives what saving and loading gives, without the environment or the policy."""
        from cfpdsl.store import reduced

        return reduced(self)

    def __repr__(self) -> str:
        return (
            f"Answer(satisfied={self.satisfied}, deviations={self.deviations}, steps={self.steps})"
        )
