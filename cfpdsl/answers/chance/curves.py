"""The trade-off between expected deviations and probability."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from cfpdsl.answers.chance.question import ChanceQuestion
from cfpdsl.files import StrPath
from cfpdsl.learn.cmdp.product import Product
from cfpdsl.learn.cmdp.tradeoff import Tradeoff

if TYPE_CHECKING:
    from cfpdsl.answers.chance.answer import ChanceAnswer
    from cfpdsl.show.svg import Drawing

PRECISION = 0.001
"""The most by which a policy's probability can exceed the curve."""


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

    def probability_at(self, deviations: float) -> float:
        """The best probability with at most so many expected deviations."""
        costs, chances = zip(*self.points)
        return float(np.interp(deviations, costs, chances))

    def plot(self, path: StrPath | None = None) -> Drawing:
        """The curve as a chart, which is also written to `path` as SVG if there is one."""
        from cfpdsl.show.chance.plot import plot_curves

        return plot_curves([("", self)]).saved(path)

    def _repr_svg_(self) -> str:
        return self.plot().svg


def curve(question: ChanceQuestion, target: int, answer: ChanceAnswer | None = None) -> Curve:
    corners = Tradeoff(Product(question.arena, target)).corners(PRECISION)
    return Curve(
        question.named(target),
        tuple((point.deviations, point.probability) for point in corners),
        question.evidence.doubt is not None,
        (answer.deviations, answer.probability) if answer else None,
    )
