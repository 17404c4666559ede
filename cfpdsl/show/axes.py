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
    """Round ticks that cover the finite ones of `xs` and `ys`. `x` and `y` take arrays too."""

    def __init__(
        self, xs: Any, ys: Any, titles: tuple[str, str], size: tuple[int, int], inset: int = 5
    ) -> None:
        self.titles, (self.width, self.height), self._inset = titles, size, inset
        self.xs, self.ys = _ticks(xs, self.width // 64), _ticks(ys, max(4, self.height // 45))
        self.left = max(44, 10 + max(text_width(f"{tick:.10g}") for tick in self.ys))
        self.right, self.top, self.floor = self.width - 14, 26, self.height - 38

    def x(self, value: Any) -> Any:
        return _scaled(value, self.xs, self.left + self._inset, self.right - self._inset)

    def y(self, value: Any) -> Any:
        return _scaled(value, self.ys, self.floor - self._inset, self.top + self._inset)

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


def _ticks(given: Any, most: int) -> list[float]:
    """Round numbers from the least value to the greatest; whole ones, if the values are."""
    values = np.asarray(given, float)
    values = values[np.isfinite(values)]
    low, high = (float(values.min()), float(values.max())) if values.size else (0, 0)
    if high - low <= 1e-9 * abs(high):
        high = low + max(1, abs(low) / 10)
    power = 10.0 ** math.floor(math.log10((high - low) / most))
    step = next(n * power for n in (1, 2, 5, 10, 20) if (high - low) / (n * power) <= most)
    if (values == values.round()).all():
        step = max(step, 1)
    first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
    return [n * step for n in range(first, last + 1)]


def _scaled(value: Any, ticks: list[float], start: float, stop: float) -> Any:
    return start + (stop - start) * (value - ticks[0]) / (ticks[-1] - ticks[0])
