"""The trade-off between expected deviations and probability."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from cfpdsl.answers.chance.question import ChanceQuestion
from cfpdsl.errors import Error
from cfpdsl.files import StrPath, write_atomic
from cfpdsl.learn.chance.product import Product
from cfpdsl.learn.chance.tradeoff import Tradeoff

if TYPE_CHECKING:
    from cfpdsl.answers.chance.answer import ChanceAnswer

PRECISION = 0.001
"""The most by which a policy's probability can exceed the curve."""


class _Drawn:
    @property
    def _curves(self) -> tuple[Curve, ...]:
        raise NotImplementedError

    def to_svg(self) -> str:
        from cfpdsl.show.chance.plot import plot_svg

        return plot_svg(self._curves)

    _repr_svg_ = to_svg

    def save(self, path: StrPath) -> None:
        """Write the picture as SVG."""
        if Path(path).suffix.lower() != ".svg":
            raise Error(
                f"{path}: a plot is written as .svg. For another form, plot `curve.points`."
            )
        write_atomic(path, self.to_svg())


@dataclass(frozen=True)
class Curve(_Drawn):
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
        return float(np.interp(deviations, *zip(*self.points)))

    @property
    def _curves(self) -> tuple[Curve, ...]:
        return (self,)


@dataclass(frozen=True)
class Plot(_Drawn):
    """Curves that are drawn together."""

    curves: tuple[Curve, ...]

    @property
    def _curves(self) -> tuple[Curve, ...]:
        return self.curves


def curve(question: ChanceQuestion, target: int, answer: ChanceAnswer | None = None) -> Curve:
    corners = Tradeoff(Product(question.arena, target)).corners(PRECISION)
    return Curve(
        question.named(target),
        tuple((point.deviations, point.probability) for point in corners),
        question.evidence.doubt is not None,
        answer and (answer.deviations, answer.probability),
    )
