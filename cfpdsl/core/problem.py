"""What a solver is given, and what it hands back."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol

from cfpdsl.core.actions import Actions
from cfpdsl.core.budget import Meter
from cfpdsl.core.episode import Episode
from cfpdsl.core.evaluation import Evaluation
from cfpdsl.core.guarantee import Guarantee
from cfpdsl.core.monitor import Monitor, Outcome
from cfpdsl.core.policy import Policy
from cfpdsl.core.step import Cell, Valuation
from cfpdsl.core.task import Task
from cfpdsl.core.training import Training
from cfpdsl.errors import Error

if TYPE_CHECKING:
    from cfpdsl.sim.simulator import Simulator

Question = Literal["start", "hindsight", "starts"]
"""From one seed's start; in that seed's very episode, with its draws; or from any start."""
ASSUMED_HORIZON = 1_000
"""The horizon of a stochastic problem where neither the user nor the environment sets one."""


@dataclass(frozen=True)
class Grid:
    """A map, one character for each cell, and the thin walls between cells."""

    rows: tuple[str, ...]
    walls: tuple[tuple[Cell, Cell], ...] = ()
    legend: tuple[tuple[str, str], ...] = ()
    """What the environment calls some of the characters, as in ("C", "lava")."""


@dataclass(frozen=True, eq=False)
class Problem:
    """A task in an environment, with the reference policy and the starts that it is asked of."""

    task: Task
    actions: Actions
    environment: str
    """The environment's name."""
    seed: int = 0
    question: Question = "start"
    stochastic: bool = False
    """Whether answers are policies with probabilities, and not single runs."""
    assumed_horizon: bool = False
    grid: Grid | None = None
    simulator: Simulator | None = field(default=None, repr=False)
    """The live environment, with the reference and the labels. A loaded result has none."""
    timed_rewards: bool = False
    """Whether the environment declares that a reward may depend on the step count."""

    @cached_property
    def monitor(self) -> Monitor:
        return Monitor(self.task, self.actions)

    @property
    def live(self) -> Simulator:
        """The simulator, for work that can't do without it."""
        if self.simulator is None:
            raise Error("This needs the environment, which a loaded result doesn't have.")
        return self.simulator


class Cause(NamedTuple):
    """Why no answer satisfies some preferences."""

    kind: Literal[
        "logic", "strong-next", "deviations", "budget", "horizon", "unfinished", "environment"
    ]
    amount: int | float | None = None
    """The deviations or the horizon that they need; or the best probability, under noise."""
    certain: bool = True
    """For "horizon", whether no shorter one would do; else whether this holds for any horizon."""


class Analysis:
    """What a solver's model can tell beyond its answers. This one has only what it is given."""

    past_horizon = True
    """Whether the model holds past the horizon, as it may not where the environment has a clock."""

    def __init__(self, causes: Mapping[int, Cause] | None = None) -> None:
        self.causes = dict(causes or {})

    def cause(self, target: int) -> Cause:
        """Why no answer satisfies the preferences in this mask."""
        return self.causes.get(target, Cause("budget"))

    def fallbacks(self, episode: Episode) -> Sequence[Outcome | None]:
        """For each deviation, the outcome of following the reference from there on, if known.

        A score that the model doesn't tell is NaN.
        """
        return [None] * len(episode.deviating)

    def ties(self, episode: Episode) -> Iterator[Candidate]:
        """Other runs with the same verdicts, deviations and steps, each replayed."""
        return iter(())

    def curve(self, target: int) -> Sequence[tuple[float, float]]:
        """The vertices (expected deviations, probability) of a target's Pareto curve."""
        raise Error("A curve needs a model of a stochastic environment, and this result has none.")

    def holds(self, target: int) -> float | None:
        """The probability that the reference satisfies these preferences, however it ends."""
        return None

    @property
    def valuations(self) -> Sequence[Valuation]:
        """What the labels say in the model's states and steps."""
        return ()

    @property
    def states(self) -> Iterator[tuple[Any, Valuation]]:
        """The observation and the valuation of each of the model's states."""
        return iter(())

    @property
    def whole(self) -> bool:
        """Whether the model has every state within the horizon."""
        return False

    @property
    def unsteady(self) -> bool:
        """Whether a step of a deterministic model has paid different rewards."""
        return False


@dataclass(frozen=True)
class Candidate:
    """A policy that a solver proposes. The pipeline evaluates it, unless the solver has."""

    policy: Policy
    target: int | None = None
    """The mask of the preferences that it aims for; for a run, None: those that it satisfies."""
    evaluation: Evaluation | None = None
    reference_probability: float | None = None
    best_probability: float | None = None
    """The most that any policy achieves for the target, where that is known."""
    promised: float | None = None
    """The probability in an estimated model, which the evaluation may not bear out."""
    fallbacks: Sequence[Outcome | None] | None = None
    """As `Analysis.fallbacks` gives them, where they come from replays."""


@dataclass(frozen=True)
class Solution:
    candidates: Sequence[Candidate]
    guarantee: Guarantee
    analysis: Analysis = field(default_factory=Analysis)
    reference: Candidate | None = None
    """The reference, where the solver has evaluated it."""
    training: Training | None = None


class Solver(Protocol):
    def solve(self, problem: Problem, meter: Meter) -> Solution:
        """Propose policies. Return what is known once the meter stops, and never print."""
