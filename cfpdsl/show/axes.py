"""The frame of a chart, and its scales."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from cfpdsl.errors import shorten
from cfpdsl.show.svg import FAINT, MIDDLE, RULE, SMALL, Drawing, path, text, text_width

PANEL = 400
"""The width of a chart that a phone can show."""


class Axes:
    """Scales that just cover the finite ones of `xs` and `ys`. `x` and `y` take arrays too."""

    def __init__(
        self, xs: Any, ys: Any, titles: tuple[str, str], size: tuple[int, int], inset: int = 9
    ) -> None:
        self.titles, (self.width, self.height), self._inset = titles, size, inset
        self._across, self.xs = _span(xs, self.width // 56)
        self._up, self.ys = _span(ys, max(6, self.height // 40))
        self.left = max(44, 10 + max(text_width(f"{tick:.10g}") for tick in self.ys))
        self.right, self.top, self.floor = self.width - 14, 26, self.height - 38

    def x(self, value: Any) -> Any:
        return _scaled(value, self._across, self.left + self._inset, self.right - self._inset)

    def y(self, value: Any) -> Any:
        return _scaled(value, self._up, self.floor - self._inset, self.top + self._inset)

    def spots(self, xs: Any, ys: Any) -> list[tuple[float, float]]:
        """Where the finite points are."""
        spots = zip(self.x(np.asarray(xs, float)).tolist(), self.y(np.asarray(ys, float)).tolist())
        return [(x, y) for x, y in spots if math.isfinite(x + y)]

    def line(self, xs: Any, ys: Any, style: str) -> str:
        data = " ".join(f"{x:.1f} {y:.1f}" for x, y in self.spots(xs, ys))
        return path(data and f"M{data}", f'fill="none" stroke-linejoin="round" {style}')

    def drawing(self, parts: Iterable[str]) -> Drawing:
        left, floor, (across, up) = self.left, self.floor, self.titles
        rules = "".join(f"M{left:.5g} {self.y(y):.5g}H{self.right}" for y in self.ys)
        ticks = "".join(f"M{self.x(x):.5g} {floor}v4" for x in self.xs)
        frame = [
            path(rules, f'stroke="{RULE}"'),
            path(f"M{left:.5g} {floor}H{self.right}{ticks}", f'stroke="{FAINT}"'),
            *(text(self.x(x), floor + 17, f"{x:.10g}", f"{MIDDLE} {SMALL}") for x in self.xs),
            *(
                text(left - 6, self.y(y) + 4, f"{y:.10g}", f'text-anchor="end" {SMALL}')
                for y in self.ys
            ),
            text(
                (left + self.right) / 2, self.height - 5, shorten(across, self.width // 7), MIDDLE
            ),
            text(4, 16, shorten(up, self.width // 8), 'font-weight="bold"'),
        ]
        return Drawing(self.width, self.height, "".join([*frame, *parts]), f"{up} against {across}")


def _span(given: Any, most: int) -> tuple[tuple[float, float], list[float]]:
    """The least and greatest value, and round numbers between: whole ones, if the values are."""
    values = np.asarray(given, float)
    values = values[np.isfinite(values)]
    low, high = (float(values.min()), float(values.max())) if values.size else (0, 0)
    if high - low <= 1e-9 * abs(high):
        high = low + max(1, abs(low) / 1000)
    power = 10.0 ** math.floor(math.log10((high - low) / most))
    step = next(n * power for n in (1, 2, 5, 10, 20) if (high - low) / (n * power) <= most)
    if (values == values.round()).all():
        step = max(step, 1)
    first, last = math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9)
    return (low, high), [n * step for n in range(first, last + 1)]


def _scaled(value: Any, ends: tuple[float, float], start: float, stop: float) -> Any:
    return start + (stop - start) * (value - ends[0]) / (ends[1] - ends[0])
