"""One counterfactual policy for a random environment, and what it achieves."""

from __future__ import annotations

import random
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from cfpdsl.answers.answer import Answer
from cfpdsl.answers.chance.agent import ChanceAgent, ChancePilot
from cfpdsl.answers.chance.question import ChanceQuestion
from cfpdsl.core.episode import Run
from cfpdsl.errors import Error
from cfpdsl.learn.cmdp.strategy import Strategy
from cfpdsl.learn.cmdp.targets import Figures, covers

if TYPE_CHECKING:
    from cfpdsl.answers.chance.curves import Curve
    from cfpdsl.answers.chance.diff import ChanceDiff


@dataclass(frozen=True)
class Claim:
    """What is said of a strategy."""

    target: int
    figures: Figures
    baseline: float
    best: float | None
    flow: Any = field(compare=False, repr=False)
    """By the model's pair: how often it is taken, on average."""
    run: Run = field(compare=False, repr=False)
    episodes: int
    bounds: tuple[Figures, Figures] | None = None
    """The ends of the confidence intervals, if the figures come from the episodes."""


class ChanceAnswer(Answer):
    """A policy that aims for a *target*: to finish with some of the preferences satisfied.

    `deviations`, `steps` and `total_reward` are means, `finishes` is a probability, and `satisfied`
    is the target. `run`, `actions`, `observations` and `trace` are of one typical real episode.
    """

    question: ChanceQuestion
    deviations: Any
    finishes: Any

    def __init__(
        self, question: ChanceQuestion, strategy: Strategy, claim: Claim, reference: Any = None
    ) -> None:
        super().__init__(question, claim.run, claim.bounds is None)
        self.strategy, self.claim, figures = strategy, claim, claim.figures
        self.reference: ChanceAnswer = reference or self
        self.satisfied = tuple(bool(claim.target >> i & 1) for i in range(len(question.names)))
        self.scores = self.probabilities = figures.probabilities
        """For each preference, the probability that an episode satisfies it, however that ends."""
        self.deviations, self.finishes = figures.deviations, figures.finishes
        self.total_reward = figures.total_reward
        self.reference_probability = claim.baseline
        """The reference's probability for this target."""
        self.best_probability = claim.best
        """The most that any policy achieves for this target; None if the result is sampled."""
        self._coin = random.Random(f"{question.seed} agents")

    @property
    def probability(self) -> float:
        """Of finishing with the target and the required formulas satisfied."""
        return self.claim.figures.probability

    @property
    def steps(self) -> Any:
        return self.claim.figures.steps

    @property
    def intervals(self) -> dict[str, Any] | None:
        """For a sampled result, each figure's 95% confidence interval, by its name."""
        if self.claim.bounds is None:
            return None
        low, high = map(vars, self.claim.bounds)
        pairs = {name: (low[name], high[name]) for name in low}
        return pairs | {"probabilities": tuple(zip(*pairs["probabilities"]))}

    @property
    def shares(self) -> tuple[float, ...]:
        """The share of episodes for each of the one or two deterministic plans that it mixes."""
        return tuple(share for share, _ in self.strategy.mixture)

    def dominates(self, other: Answer) -> bool:
        """Whether this aims for as much, as likely, with no more deviations, and wins somewhere."""
        self.comparable(other)
        assert isinstance(other, ChanceAnswer)
        return _matches(self.claim, other.claim) and not _matches(other.claim, self.claim)

    def comparable(self, other: Answer) -> None:
        super().comparable(other)
        if not isinstance(other, ChanceAnswer):
            raise Error("One answer is for a random environment, and the other is not.")

    def diff(self, other: Answer | None = None) -> ChanceDiff:
        """The states where this policy differs from another: by default, from the reference."""
        from cfpdsl.answers.chance.diff import ChanceDiff

        return ChanceDiff(self, other or self.reference)

    def curve(self) -> Curve:
        """The whole trade-off for this target between expected deviations and probability."""
        from cfpdsl.answers.chance.curves import curve

        return curve(self.question, self.claim.target, self)

    def start(self, reference: Any = None, *, seed: int | None = None) -> ChanceAgent:
        """A fresh agent, `agent(obs) -> action`, for one episode.

        If the answer mixes two plans, this tosses the coin: with `seed`, or else the next toss of a
        sequence that is the same in every process.
        """
        plan = self.strategy.toss(self._coin if seed is None else random.Random(f"{seed} agent"))
        return ChanceAgent(ChancePilot(self.question, self.strategy, plan, reference))  # type: ignore[arg-type]

    def as_policy(self) -> Any:
        if len(self.shares) > 1:
            raise Error(
                "This answer tosses a coin between two plans, and a reference must not be random. "
                "Pass `answer.start(seed=0)`, which has tossed it."
            )
        return ChancePilot(self.question, self.strategy, 0)

    def ties(self, most: int = 3) -> list[Answer]:
        raise Error("Ties are other runs, and an answer for a random environment is a policy.")

    @cached_property
    def _value(self) -> tuple[Any, ...]:
        return self.satisfied, self.probability, self.probabilities, self.deviations, self.steps

    def __repr__(self) -> str:
        return (
            f"Answer(target={self.target}, probability={self.probability:.4g}, "
            f"deviations={self.deviations:.4g})"
        )


def _matches(ours: Claim, theirs: Claim) -> bool:
    return theirs.target & ~ours.target == 0 and covers(ours.figures, theirs.figures)
