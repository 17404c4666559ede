"""Trade-off curves as a chart."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from cfpdsl.show.chart import Line, Point, chart
from cfpdsl.show.svg import COLOURS, Drawing

if TYPE_CHECKING:
    from cfpdsl.answers.chance.curves import Curve

_UNSEEN = 0.002  # a gain in probability that is too small to stretch the chart for


def plot_curves(curves: Sequence[tuple[str, Curve]]) -> Drawing:
    """A line for each curve, and a point with the given label for its answer."""
    end = max((_reach(curve) for _, curve in curves), default=0)
    lines, points = [], []
    for number, (key, curve) in enumerate(curves):
        colour = COLOURS[number % len(COLOURS)]
        shown = [*(p for p in curve.points if p[0] < end), (end, curve.probability_at(end))]
        aim = f"{key}: " * bool(key) + ", ".join(("finish", *curve.names))
        lines.append(Line([(x, 100 * y) for x, y in shown], colour, aim))
        if curve.chosen:
            points.append(Point(curve.chosen[0], 100 * curve.chosen[1], key, colour, key))
    estimated = " (lines are for the estimated model)" * any(c.estimated for _, c in curves)
    return chart(points, f"expected deviations{estimated}", "success (%)", lines)


def _reach(curve: Curve) -> float:
    top = curve.points[-1][1]
    flat = next(deviations for deviations, chance in curve.points if chance >= top - _UNSEEN)
    return max(flat, curve.chosen[0] if curve.chosen else 0)
