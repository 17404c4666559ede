"""An answer: a policy, an evaluation of it, and what is proven of it."""

from __future__ import annotations

import itertools
import random
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from cfpdsl.answers.curve import Curve
from cfpdsl.core.episode import Episode
from cfpdsl.core.evaluation import Evaluation, Example
from cfpdsl.core.guarantee import Guarantee
from cfpdsl.core.monitor import EPSILON, Outcome, dominates
from cfpdsl.core.policy import Agent, Policy
from cfpdsl.core.problem import Analysis, Candidate, Problem
from cfpdsl.core.step import Letter
from cfpdsl.errors import Error, whole
from cfpdsl.files import StrPath

if TYPE_CHECKING:
    from cfpdsl.answers.diff import Diff

_PRECISION = 2e-5  # of expected deviations, as a share of them


@dataclass(frozen=True, eq=False, repr=False)
class Answer:
    """A policy that aims for a *target*: to finish with some of the preferences satisfied.

    Where the problem is stochastic, the figures are probabilities and means, and `actions`,
    `observations` and `trace` are those of one real episode. Otherwise the policy has one run,
    which was replayed in the real environment, and answers that take the same actions are equal.
    """

    problem: Problem
    candidate: Candidate
    """What the solver proposed, with its evaluation."""
    guarantee: Guarantee
    analysis: Analysis = field(default_factory=Analysis)
    baseline: Answer | None = None
    """The reference as an answer; None in the reference itself."""
    alone: bool = False
    """Whether this is the reference, in a result where no answer deviates from it."""
    row: int = 0
    """Its row in the result's table, where the reference has row 0. It decides its colour."""

    @property
    def policy(self) -> Policy:
        return self.candidate.policy

    @property
    def evaluation(self) -> Evaluation:
        assert self.candidate.evaluation is not None
        return self.candidate.evaluation

    @property
    def reference(self) -> Answer:
        return self.baseline or self

    # What it achieves

    @cached_property
    def mask(self) -> int:
        """The target, with bit i for preference i."""
        if self.candidate.target is not None:
            return self.candidate.target
        held = zip(self.problem.task.prefs, self.probabilities)
        return sum(1 << i for i, (pref, p) in enumerate(held) if p and pref.kind != "numeric")

    @property
    def target(self) -> tuple[bool, ...]:
        """The preferences that it aims for. A single run satisfies them."""
        return tuple(bool(self.mask >> i & 1) for i in range(len(self.problem.task.prefs)))

    @cached_property
    def satisfied(self) -> tuple[bool | None, ...]:
        """The target, with None for a sum. A soft preference is satisfied if never violated."""
        kinds = (pref.kind for pref in self.problem.task.prefs)
        return tuple(None if kind == "numeric" else aim for kind, aim in zip(kinds, self.target))

    @property
    def scores(self) -> tuple[float, ...]:
        """For each preference, higher is better: its probability, minus its violations, its sum."""
        return self.evaluation.figures.scores

    @property
    def violations(self) -> tuple[float | None, ...]:
        """For each soft preference, how many steps violate it; None for the others."""
        return tuple(
            None if pref.kind != "soft" else -score if self.problem.stochastic else round(-score)
            for pref, score in zip(self.problem.task.prefs, self.scores)
        )

    @property
    def probability(self) -> float:
        """Of finishing with the target and the required formulas satisfied."""
        return self.evaluation.figures.probability

    @property
    def probabilities(self) -> tuple[float, ...]:
        """For each preference, the probability that an episode satisfies it, however that ends."""
        return self.evaluation.figures.probabilities

    @property
    def finishes(self) -> float:
        """Whether it finishes the task, as only the reference may not; or how often."""
        return self.evaluation.figures.finishes

    @property
    def deviations(self) -> float:
        """How many steps take another action than the reference chose there."""
        return self.evaluation.figures.deviations

    @property
    def distance(self) -> float:
        """The summed distance from the reference's continuous actions, scaled by the bounds."""
        return self.evaluation.figures.distance

    @property
    def steps(self) -> float:
        return self.evaluation.figures.steps

    @property
    def total_reward(self) -> Any:
        """The environment's undiscounted return: a number, or an array if it pays vectors."""
        return self.evaluation.figures.total_reward

    @property
    def intervals(self) -> dict[str, Any]:
        """Each figure's confidence interval, by its name. That of an exact figure has no width."""
        low, high = map(vars, self.evaluation.bounds or (self.evaluation.figures,) * 2)
        pairs = {name: (low[name], high[name]) for name in low}
        return pairs | {name: tuple(zip(*pairs[name])) for name in ("probabilities", "scores")}

    @property
    def reference_probability(self) -> float:
        """The reference's probability for this target."""
        known, own = self.candidate.reference_probability, self.reference
        return own.probability * (self.mask & ~own.mask == 0) if known is None else known

    @property
    def best_probability(self) -> float | None:
        """The most that any policy achieves for this target, where that is known."""
        return self.candidate.best_probability

    # What is proven

    @property
    def lower_bound(self) -> float:
        """No policy meets the target with fewer deviations."""
        known = self.guarantee.exact_up_to
        return self.deviations if known is None else min(self.deviations, known + 1)

    @property
    def proven(self) -> bool:
        """Whether it is known to have the fewest deviations for what it achieves."""
        if self.problem.stochastic:
            return self.guarantee.exact
        return self.deviations == self.lower_bound

    # Its episodes

    @cached_property
    def example(self) -> Example:
        """Its run; or a typical success, unless it is the reference and mostly fails."""
        usual = self.baseline is not None or self.probability >= 0.5
        return max(self.evaluation.examples, key=lambda example: example.succeeds == usual)

    @property
    def run(self) -> Episode:
        return self.example.episode

    @property
    def failing_seed(self) -> int | None:
        """A seed on which a patch was seen to fail. `verify(..., seed=)` replays it."""
        failures = (e.episode.seed for e in self.evaluation.examples if not e.succeeds)
        return next(failures, None) if self.problem.question == "starts" else None

    @property
    def actions(self) -> tuple[Any, ...]:
        """The actions, as `env.step` takes them."""
        return self.run.actions

    @property
    def observations(self) -> tuple[Any, ...]:
        """The observations, from the one at reset."""
        return self.run.observations

    @cached_property
    def trace(self) -> list[Letter]:
        """The labels that hold in each state of the run. Each letter has its `numbers` too."""
        return self.problem.monitor.reader.trace(self.run)

    @cached_property
    def fallbacks(self) -> Sequence[Outcome | None]:
        """For each deviation, the outcome of following the reference from there on, if known."""
        replayed = self.candidate.fallbacks
        return self.analysis.fallbacks(self.run) if replayed is None else replayed

    def ties(self, most: int = 3) -> list[Answer]:
        """Other runs with the same verdicts, deviations and steps, each replayed.

        Args:
            most: How many to give at most.
        """
        if self.problem.stochastic:
            raise Error("Ties are other runs, and an answer with a probability is a policy.")
        if self.problem.simulator is None:
            raise Error("Ties are replayed in the environment, which a loaded result doesn't have.")
        with self.problem.simulator:
            others = list(itertools.islice(self.analysis.ties(self.run), whole("most", most, 0)))
        return [
            Answer(self.problem, c, self.guarantee, self.analysis, self.reference) for c in others
        ]

    # The policy

    @property
    def rules(self) -> Sequence[Any]:
        """A patch's rules, in order. Other answers have none."""
        return self.policy.rules

    def to_python(self, path: StrPath | None = None) -> str:
        """A patch as a Python function that doesn't import cfpdsl.

        Args:
            path: A file to write it to as well.
        """
        from cfpdsl.sim.export import to_python
        from cfpdsl.sim.patch import Patch

        if not isinstance(self.policy, Patch):
            raise Error("Only a patch, which `repair` gives, can be exported as a function.")
        return to_python(self.policy, path)

    @property
    def shares(self) -> tuple[float, ...]:
        """The share of episodes for each of the one or two deterministic policies that it mixes."""
        return tuple(share for share, _ in self.policy.components)

    def start(self, reference: Any = None, *, seed: int | None = None) -> Agent:
        """A fresh agent, `agent(obs) -> action`, for one episode.

        Args:
            reference: The reference policy, which a loaded answer doesn't have.
            seed: Fixes the draw of a mixed policy. Without it, the draws come in a sequence that is
                the same in every process.
        """
        from cfpdsl.sim.policies import policy_of

        simulator = self.problem.simulator
        adapted = simulator.reference if simulator else None
        if reference is not None:
            space = getattr(simulator and simulator.env, "observation_space", None)
            adapted = policy_of(reference, self.problem.actions, space)
        rng = self._rng if seed is None else random.Random(f"{seed} agent")
        return Agent(self.policy.draw(rng), adapted)

    @cached_property
    def _rng(self) -> random.Random:
        return random.Random(f"{self.problem.seed} agents")

    def as_policy(self) -> Policy:
        """The answer as the reference of another question."""
        if len(self.shares) > 1:
            raise Error(
                "This answer is a mixed policy, which draws one of two for each episode. "
                "Pass `answer.start(seed=0)`, which has drawn."
            )
        return self.start().as_policy()

    # Comparing

    def dominates(self, other: Answer) -> bool:
        """Whether this is as good as another in everything, and better in something.

        Args:
            other: An answer to the same preferences.
        """
        if not isinstance(other, Answer):
            raise Error(f"An answer is compared with another answer, not a {type(other).__name__}.")
        if self.problem.task.subjects != other.problem.task.subjects:
            raise Error("These answers are to different preferences, so neither dominates.")
        if self.problem.stochastic != other.problem.stochastic:
            raise Error("One answer is for a random environment, and the other is not.")
        if self.problem.stochastic:
            return self._covers(other) and not other._covers(self)
        return dominates((*self.scores, -self.deviations), (*other.scores, -other.deviations))

    def _covers(self, other: Answer) -> bool:
        return (
            other.mask & ~self.mask == 0
            and self.probability >= other.probability * (1 - EPSILON)
            and self.deviations <= other.deviations + _PRECISION * max(1, other.deviations)
            and len(self.rules) <= len(other.rules)
        )

    def diff(self, other: Answer | None = None) -> Diff:
        """How this answer differs from another.

        Args:
            other: An answer of this result or of another; by default, the reference.
        """
        from cfpdsl.answers.diff import Diff

        return Diff(self, self.reference if other is None else other)

    def curve(self) -> Curve:
        """The trade-off for this target between expected deviations and probability."""
        return Curve.of(self, self.mask, (self.deviations, self.probability))

    @cached_property
    def _value(self) -> tuple[Any, ...]:
        if self.problem.stochastic:
            rules = tuple(map(str, self.rules))
            return self.mask, self.probability, self.scores, self.deviations, self.steps, rules
        return self.scores, self.deviations, tuple(map(self.problem.actions.key, self.actions))

    def __eq__(self, other: object) -> bool:
        return self._value == other._value if isinstance(other, Answer) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._value)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickling gives what saving and loading gives, without the environment or the policy."""
        from cfpdsl.store import reduced

        return reduced(self)

    def __repr__(self) -> str:
        if self.problem.stochastic:
            figures = f"probability={self.probability:.4g}, deviations={self.deviations:.4g}"
            rules = f", rules={len(self.rules)}" if self.rules else ""
            return f"Answer(target={self.target}, {figures}{rules})"
        return (
            f"Answer(satisfied={self.satisfied}, deviations={self.deviations}, steps={self.steps})"
        )
