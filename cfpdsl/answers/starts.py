"""The results of one question from many starts, and their summary."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from cfpdsl.answers.result import Result
from cfpdsl.errors import Error


@dataclass(frozen=True)
class Share:
    """How a preference, or all of them together, fares over the seeds that were answered.

    In a random environment each start counts with its probability.
    """

    name: str
    reference: float
    """The share on which the reference already satisfies it."""
    achievable: float
    """The share on which some answer does."""
    unknown: float
    """The share on which none does, but the search was not complete."""
    mean_deviations: float | None
    """Of the cheapest such answer, where there is one."""
    max_deviations: float | None


class Starts(Mapping[int, Result]):
    """Each seed's result. Seeds that share a start may share one. `failures` has the others."""

    def __init__(self, outcomes: Mapping[int, Result | Error], skipped: Sequence[int] = ()) -> None:
        self.skipped = tuple(skipped)
        """The seeds that the budget or an interrupt left no time for."""
        self._results = {seed: o for seed, o in outcomes.items() if isinstance(o, Result)}
        self.failures = {seed: o for seed, o in outcomes.items() if isinstance(o, Error)}
        if not self._results:
            raise next(iter(self.failures.values()))

    def __getitem__(self, seed: int) -> Result:
        if seed in self.failures:
            raise self.failures[seed]
        return self._results[seed]

    def __contains__(self, seed: object) -> bool:
        return seed in self._results

    def __iter__(self) -> Iterator[int]:
        return iter(self._results)

    def __len__(self) -> int:
        return len(self._results)

    @property
    def exact(self) -> bool:
        return not (self.failures or self.skipped) and all(result.exact for result in self.values())

    @property
    def shares(self) -> list[Share]:
        """A row for each preference with a verdict, and one for them all."""
        first = next(iter(self.values()))
        judged = [i for i, met in enumerate(first.reference.satisfied) if met is not None]
        rows = [self._share(first.names[i], [i]) for i in judged]
        return rows + ([self._share("all together", judged)] if len(judged) > 1 else [])

    def _share(self, name: str, wanted: Sequence[int]) -> Share:
        already, possible, unknown, costs = [], [], [], []
        for result in self.values():
            own, best, cost = _odds(result, wanted)
            already.append(own)
            possible.append(best)
            unknown.append(cost is None and not result.exact)
            costs += [] if cost is None else [cost]
        mean = fmean(costs) if costs else None
        return Share(
            name, fmean(already), fmean(possible), fmean(unknown), mean, max(costs, default=None)
        )

    def __repr__(self) -> str:
        from cfpdsl.show.summaries import starts_text

        return starts_text(self)


def _odds(result: Result, wanted: Sequence[int]) -> tuple[float, float, float | None]:
    """The probability that these preferences all hold, under the reference and under the answer
    for them; and that answer's deviations, if there is one.
    """
    own = result.analysis.holds(sum(1 << i for i in wanted))
    if own is None:
        own = min((result.reference.probabilities[i] for i in wanted), default=1)
    best = max(result.satisfying(*wanted), key=lambda answer: answer.probability, default=None)
    return (own, best.probability, best.deviations) if best else (own, 0, None)
