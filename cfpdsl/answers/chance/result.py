"""The answers to a query about a random environment."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from cfpdsl.answers.chance.answer import ChanceAnswer
from cfpdsl.answers.chance.question import ChanceQuestion
from cfpdsl.answers.result import Result
from cfpdsl.files import StrPath

if TYPE_CHECKING:
    from cfpdsl.answers.chance.curves import Curve, Plot
    from cfpdsl.answers.conflicts import Conflict


class ChanceResult(Result):
    """An answer for each target that no other dominates, sorted by expected deviations.

    The `reference` aims only to finish. `beyond` has the least targets that are too unlikely for an
    answer, each with its best probability in the model.
    """

    random = True
    question: ChanceQuestion
    reference: ChanceAnswer

    def __init__(
        self,
        reference: ChanceAnswer,
        answers: Iterable[ChanceAnswer],
        beyond: Sequence[tuple[int, float]],
        stopped: str | None,
    ) -> None:
        super().__init__(reference.question, answers, -1 if stopped else None, stopped)
        self.reference, self.beyond = reference, list(beyond)

    @property
    def sampled(self) -> bool:
        """Whether the figures come from rollouts, and so have confidence intervals."""
        return self.reference.intervals is not None

    def curve(self, *prefs: Any) -> Curve:
        """The trade-off between expected deviations and the probability of satisfying these."""
        from cfpdsl.answers.chance.curves import curve

        target = sum({1 << self._position(pref) % len(self.names) for pref in prefs})
        mine = [a for a in self if isinstance(a, ChanceAnswer) and a.claim.target == target]
        return curve(self.question, target, *mine)

    def plot(self, path: StrPath | None = None) -> Plot:
        """Each answer's curve in one picture, which is also written to `path` as SVG."""
        from cfpdsl.answers.chance.curves import Plot

        plot = Plot(tuple(a.curve() for a in self if isinstance(a, ChanceAnswer)))
        if path is not None:
            plot.save(path)
        return plot

    @cached_property
    def conflicts(self) -> list[Conflict]:
        from cfpdsl.answers.chance.notes import conflicts

        return conflicts(self)

    @cached_property
    def notes(self) -> list[str]:
        from cfpdsl.answers.chance.notes import notes

        return notes(self)
