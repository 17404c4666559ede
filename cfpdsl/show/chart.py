"""A chart of labelled points and lines."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from cfpdsl.errors import shorten
from cfpdsl.show.svg import COLOURS, FAINT, RULE, Drawing, drawing, escape, path, text, text_width

_WIDTH, _HEIGHT, _RIGHT, _TOP, _BOTTOM = 640, 360, 24, 24, 52
_LABELLED = 24  # with more places than this, labels are left to the tooltips
_HALO = 'stroke="#fff" stroke-width="3" paint-order="stroke"'
Box = tuple[float, float, float, float]


class Point(NamedTuple):
    x: float
    y: float
    label: str = ""
    colour: str = COLOURS[1]
    key: str = ""
    """Kept in the SVG as `data-key`, for a page to know what was clicked."""


class Line(NamedTuple):
    points: Sequence[tuple[float, float]]
    colour: str = "#aab3bf"
    label: str = ""
    """If there is one, the line is listed under the chart."""


def chart(
    points: Sequence[Point], x_title: str, y_title: str, lines: Sequence[Line] = ()
) -> Drawing:
    """Points in one place are drawn as one. A label is left out where it would cover something."""
    spots = [(p.x, p.y) for p in points] + [spot for line in lines for spot in line.points]
    xs, ys = (_ticks([spot[axis] for spot in spots if _finite(spot)]) for axis in (0, 1))
    left, floor = 40 + max(text_width(f"{tick:.10g}") for tick in ys), _HEIGHT - _BOTTOM
    across, up = _scale(xs, left + 16, _WIDTH - _RIGHT), _scale(ys, floor - 16, _TOP)
    middle, faint = 'text-anchor="middle"', f'fill="{FAINT}" font-size="12"'
    parts = [
        path("".join(f"M{left:.5g} {up(y):.5g}H{_WIDTH - 8}" for y in ys), f'stroke="{RULE}"'),
        path(
            f"M{left:.5g} {floor}H{_WIDTH - 8}"
            + "".join(f"M{across(x):.5g} {floor}v4" for x in xs),
            f'stroke="{FAINT}"',
        ),
        *(text(across(x), floor + 18, f"{x:.10g}", f"{middle} {faint}") for x in xs),
        *(text(left - 7, up(y) + 4, f"{y:.10g}", f'text-anchor="end" {faint}') for y in ys),
        text((left + _WIDTH) / 2, _HEIGHT - 12, x_title, middle),
        text(-floor / 2, 20, shorten(y_title, 44), f'transform="rotate(-90)" {middle}'),
    ]
    height = _HEIGHT
    for line in lines:
        data = "L".join(f"{across(x):.5g} {up(y):.5g}" for x, y in filter(_finite, line.points))
        style = f'fill="none" stroke="{line.colour}" stroke-width="2" stroke-linejoin="round"'
        parts.append(path(data and f"M{data}", style))
        if line.label:
            parts += [
                path(f"M16 {height + 4}h22", style),
                text(46, height + 8, shorten(line.label, 84)),
            ]
            height += 20
    places: dict[tuple[float, float], list[Point]] = {}
    for point in filter(_finite, points):
        places.setdefault((across(point.x), up(point.y)), []).append(point)
    for (x, y), here in places.items():
        labels = [escape(p.label) for p in here[:8]] + [f"and {len(here) - 8} more"] * (
            len(here) > 8
        )
        keys = escape(" ".join(p.key for p in here))
        parts.append(
            f'<circle cx="{x:.5g}" cy="{y:.5g}" r="{min(9, 4.5 + len(here) ** 0.5):.2g}" '
            f'fill="{here[0].colour}" stroke="#fff" data-key="{keys}">'
            f"<title>{'&#10;'.join(labels)}</title></circle>"
        )
    if len(places) <= _LABELLED:
        parts += _labels(places, (left, 2, _WIDTH - 2, floor))
    return drawing(_WIDTH, height, f"{y_title} against {x_title}", parts)


def _finite(spot: Point | tuple[float, float]) -> bool:
    return math.isfinite(spot[0]) and math.isfinite(spot[1])


def _ticks(values: Sequence[float]) -> list[float]:
    """Round numbers from the least value to the greatest; whole ones, if the values are."""
    low, high = min(values, default=0), max(values, default=0)
    if high - low <= 1e-9 * abs(high):
        high = low + 1
    power = 10.0 ** math.floor(math.log10((high - low) / 6))
    step = next(n * power for n in (1, 2, 5, 10) if (high - low) / (n * power) <= 8)
    if all(value == round(value) for value in values):
        step = max(step, 1)
    first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
    return [n * step for n in range(first, last + 1)]


def _scale(ticks: Sequence[float], start: float, stop: float) -> Callable[[float], float]:
    return lambda value: start + (stop - start) * (value - ticks[0]) / (ticks[-1] - ticks[0])


def _labels(places: dict[tuple[float, float], list[Point]], frame: Box) -> Iterator[str]:
    """Each label goes in the first free corner of its point: in full, or else up to its colon."""
    taken: list[Box] = [(x - 6, y - 6, x + 6, y + 6) for x, y in places]
    for (x, y), here in places.items():
        full = [shorten(p.label, 48) for p in here if p.label]
        brief = [shorten(", ".join(label.partition(":")[0] for label in full), 24)]
        for rows in ([full] if len(full) <= 3 else []) + [brief] if full else []:
            w, h = max(map(text_width, rows)) * 12 / 13, 14 * len(rows)
            corners = [
                (x - 7 - w, y - 6 - h),
                (x + 8, y + 5),
                (x + 8, y - 6 - h),
                (x - 7 - w, y + 5),
            ]
            boxes = [(a, b, a + w, b + h) for a, b in corners]
            free = (b for b in boxes if _inside(b, frame) and not any(_meet(b, t) for t in taken))
            if box := next(free, None):
                taken.append(box)
                at, anchor = (box[2], "end") if box[0] < x else (box[0], "start")
                style = f'font-size="12" text-anchor="{anchor}" {_HALO}'
                yield from (
                    text(at, box[1] + 11 + 14 * i, row, style) for i, row in enumerate(rows)
                )
                break


def _inside(box: Box, frame: Box) -> bool:
    return frame[0] <= box[0] and frame[1] <= box[1] and box[2] <= frame[2] and box[3] <= frame[3]


def _meet(a: Box, b: Box) -> bool:
    return a[0] < b[2] and b[0] < a[2] and a[1] < b[3] and b[1] < a[3]
