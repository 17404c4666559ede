"""What a policy achieves. A deterministic run is an evaluation with one episode."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from cfpdsl.core.ending import Verdict
from cfpdsl.core.episode import Episode
from cfpdsl.core.monitor import Monitor, Outcome

_KEPT = 9  # episodes of each outcome, among which the typical one is chosen


@dataclass(frozen=True)
class Figures:
    """Means over episodes."""

    probability: float
    """Of finishing with the target and the required formulas satisfied."""
    probabilities: tuple[float, ...]
    """For each preference, of satisfying it however the episode ends."""
    scores: tuple[float, ...]
    """The same for a formula; for a count or a sum, its mean."""
    finishes: float
    deviations: float
    steps: float
    total_reward: Any
    """A float, or an array."""
    distance: float = 0.0
    """In a continuous action space, the summed distance from the reference's actions."""


class Example(NamedTuple):
    """A real episode of a policy."""

    episode: Episode
    succeeds: bool
    baseline: Episode | None = None
    """The reference's episode from the same start, with the same draws."""


class Visit(NamedTuple):
    """An entry of an occupancy measure: how often a policy takes an action in a state."""

    state: str
    observation: Any
    proposed: Any
    action: Any
    visits: float


class RuleUse(NamedTuple):
    """What one rule of a patch does."""

    fires: float
    """The mean number of steps in an episode on which it applies."""
    without: float
    """The patch's probability without it."""


@dataclass(frozen=True, eq=False)
class Evaluation:
    figures: Figures
    examples: tuple[Example, ...] = field(repr=False)
    """The typical success and the typical failure, as far as each was seen."""
    episodes: int = 1
    """How many were played."""
    bounds: tuple[Figures, Figures] | None = None
    """The ends of the confidence intervals; None if the figures are exact."""
    confidence: float = 0.95
    occupancy: Sequence[Visit] = field(default=(), repr=False)
    """Where states are finite and the environment is stochastic."""
    rule_uses: tuple[RuleUse, ...] = ()

    @classmethod
    def of(cls, monitor: Monitor, episode: Episode, outcome: Outcome | None = None) -> Evaluation:
        """The evaluation of the one episode that a policy has."""
        outcome = outcome or monitor.judge(episode)
        meets = outcome.meets()
        held = outcome.scores
        if monitor.summed:
            held = tuple(float(not outcome.failed >> i & 1) for i in range(len(held)))
        figures = Figures(
            float(meets), held, outcome.scores, outcome.finishes, *_costs(monitor, episode)
        )
        return cls(figures, (Example(episode, meets),))


def _costs(monitor: Monitor, episode: Episode) -> tuple[int, int, Any, float]:
    actions, total = monitor.reader.actions, sum(episode.rewards)
    distance = 0.0
    for i in episode.deviating if actions.continuous else ():
        distance += actions.distance(episode.actions[i], episode.proposed[i])
    total = total if isinstance(total, np.ndarray) else float(total)
    return len(episode.deviating), len(episode), total, float(distance)


class Sample:
    """The outcomes of a policy's episodes. It keeps only a few of the episodes themselves."""

    def __init__(self, monitor: Monitor) -> None:
        self.monitor = monitor
        self.outcomes: list[Outcome] = []
        self.steps = 0
        self.kept: list[tuple[Outcome, Episode]] = []
        self._costs: list[tuple[int, int, Any, float]] = []
        self._kinds: Counter[tuple[Any, ...]] = Counter()

    def __len__(self) -> int:
        return len(self.outcomes)

    def add(self, episode: Episode) -> Outcome:
        outcome = self.monitor.judge(episode)
        self._costs.append(_costs(self.monitor, episode))
        self.outcomes.append(outcome)
        self.steps += len(episode)
        self._kinds[outcome[1:]] += 1
        if self._kinds[outcome[1:]] <= (_KEPT if len(self.kept) < 10 * _KEPT else 1):
            self.kept.append((outcome, episode))
        return outcome

    def share(self, target: int = 0) -> float:
        """Of episodes that finish with the required formulas and these preferences satisfied."""
        return sum(outcome.meets(target) for outcome in self.outcomes) / len(self)

    @property
    def ambiguous(self) -> list[Episode]:
        """Episodes whose ending may or may not finish the task."""
        return [e for o, e in self.kept if o.verdict == Verdict.AMBIGUOUS and not o.breaks]

    def examples(self, target: int = 0) -> tuple[Example, ...]:
        """A success and a failure, each with the median deviations and steps of those kept."""
        found = []
        for succeeds in (True, False):
            episodes = [e for outcome, e in self.kept if outcome.meets(target) == succeeds]
            episodes.sort(key=lambda episode: (len(episode.deviating), len(episode)))
            found += [Example(episodes[len(episodes) // 2], succeeds)] if episodes else []
        return tuple(found)

    def evaluation(self, target: int = 0, confidence: float = 0.95) -> Evaluation:
        """The estimates, with Clopper-Pearson intervals for shares and Student's for means."""
        outcomes, prefs = self.outcomes, self.monitor.task.prefs

        def share(hits: Any) -> tuple[float, float, float]:
            count = sum(hits)
            return count / len(self), *exact_interval(count, len(self), confidence)

        def mean(values: Sequence[Any], least: float = -math.inf) -> tuple[Any, ...]:
            return _mean_interval(values, least, confidence)

        held = [share(not o.failed >> i & 1 for o in outcomes) for i in range(len(prefs))]
        scores = [
            held[i] if pref.boolean else mean([o.scores[i] for o in outcomes])
            for i, pref in enumerate(prefs)
        ]
        columns: list[Any] = [
            share(o.meets(target) for o in outcomes),
            *([tuple(each[i] for each in part) for i in range(3)] for part in (held, scores)),
            share(o.finishes for o in outcomes),
            *map(mean, zip(*self._costs), (0, 0, -math.inf, 0)),
        ]
        middle, low, high = (Figures(*row) for row in zip(*columns))
        return Evaluation(middle, self.examples(target), len(self), (low, high), confidence)


def exact_interval(hits: int, count: int, confidence: float = 0.95) -> tuple[float, float]:
    """The Clopper-Pearson interval for a probability."""
    from scipy.special import betaincinv

    tail = (1 - confidence) / 2
    low = betaincinv(hits, count - hits + 1, tail) if hits else 0
    high = betaincinv(hits + 1, count - hits, 1 - tail) if hits < count else 1
    return float(low), float(high)


def _mean_interval(values: Sequence[Any], least: float, confidence: float) -> tuple[Any, ...]:
    from scipy.special import stdtrit

    mean, reach, count = np.mean(values, axis=0), math.inf, len(values)
    if count > 1:
        spread = np.std(values, axis=0, ddof=1) / math.sqrt(count)
        reach = stdtrit(count - 1, (1 + confidence) / 2) * spread
    ends = mean, np.maximum(mean - reach, least), mean + reach
    return tuple(end if end.ndim else float(end) for end in ends)
