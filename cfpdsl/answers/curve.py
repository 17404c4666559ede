"""The trade-off between expected deviations and probability."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from cfpdsl.files import StrPath

if TYPE_CHECKING:
    from cfpdsl.answers.answer import Answer
    from cfpdsl.show.svg import Drawing


@dataclass(frozen=True)
class Curve:
    """`points` are (expected deviations, probability), from the reference to the likeliest policy.

    Every point on the line through them is some policy's: `min_probability=` gives it.
    """

    names: tuple[str, ...]
    points: tuple[tuple[float, float], ...]
    estimated: bool
    """Whether it holds only for a model that was estimated from samples."""
    chosen: tuple[float, float] | None = None
    """The answer's own point."""

    @classmethod
    def of(cls, answer: Answer, target: int, chosen: tuple[float, float] | None = None) -> Curve:
        """The curve of a target, in the model that an answer comes from."""
        names = tuple(n for i, n in enumerate(answer.problem.task.names) if target >> i & 1)
        points = tuple(answer.analysis.curve(target))
        return cls(names, points, answer.evaluation.bounds is not None, chosen)

    def probability_at(self, deviations: float) -> float:
        """The best probability with at most so many expected `deviations`."""
        costs, probabilities = zip(*self.points)
        return float(np.interp(deviations, costs, probabilities))

    def plot(self, path: StrPath | None = None) -> Drawing:
        """The curve as a chart, which is also written to `path` as SVG if there is one."""
        from cfpdsl.show.tradeoffs import plot_curves

        return plot_curves([("", 0, self)]).saved(path)

    def _repr_svg_(self) -> str:
        return self.plot().svg
