"""A chart of labelled points and lines."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from cfpdsl.errors import shorten
from cfpdsl.show.axes import Axes
from cfpdsl.show.svg import (
    HALO,
    INK,
    PAPER,
    Drawing,
    caption,
    escape,
    flow,
    stroke,
    text,
    text_width,
)

_LABELLED = 24  # with more places than this, labels are left to the tooltips
Box = tuple[float, float, float, float]


class Point(NamedTuple):
    x: float
    y: float
    label: str = ""
    colour: str = INK
    key: str = ""
    """Kept in the SVG as `data-key`, for a page to know what was clicked."""


class Line(NamedTuple):
    points: Sequence[tuple[float, float]]
    colour: str = "#aab3bf"
    label: str = ""
    """If there is one, the line is listed under the chart."""


def chart(
    points: Sequence[Point],
    x_title: str,
    y_title: str,
    lines: Sequence[Line] = (),
    width: int = 640,
) -> Drawing:
    """Points in one place are drawn as one. A label is left out where it would cover something."""
    spots = [(p.x, p.y) for p in points] + [spot for line in lines for spot in line.points]
    xs, ys = ([spot[axis] for spot in spots if _finite(spot)] for axis in (0, 1))
    axes = Axes(xs, ys, (x_title, y_title), (width, 170 + width // 4), inset=14)
    parts = []
    for line in lines:
        xs, ys = ([spot[axis] for spot in line.points] for axis in (0, 1))
        parts.append(axes.line(xs, ys, f'stroke="{line.colour}" stroke-width="2"'))
    places: dict[tuple[float, float], list[Point]] = {}
    for point in filter(_finite, points):
        places.setdefault((axes.x(point.x), axes.y(point.y)), []).append(point)
    for (x, y), here in places.items():
        labels = [escape(p.label) for p in here[:8]] + [f"and {len(here) - 8} more"] * (
            len(here) > 8
        )
        keys = escape(" ".join(p.key for p in here))
        parts.append(
            f'<circle cx="{x:.5g}" cy="{y:.5g}" r="{min(9, 4.5 + len(here) ** 0.5):.2g}" '
            f'fill="{here[0].colour}" stroke="{PAPER}" data-key="{keys}">'
            f"<title>{'&#10;'.join(labels)}</title></circle>"
        )
    if len(places) <= _LABELLED:
        parts += _labels(places, (axes.left, axes.top - 6, width - 2, axes.floor))
    listed = (caption(line.label, width, stroke(line.colour)) for line in lines if line.label)
    return flow([axes.drawing(parts), *listed], gap=(0, 2))


def _finite(spot: Point | tuple[float, float]) -> bool:
    return math.isfinite(spot[0]) and math.isfinite(spot[1])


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
                style = f'font-size="12" text-anchor="{anchor}" {HALO}'
                yield from (
                    text(at, box[1] + 11 + 14 * i, row, style) for i, row in enumerate(rows)
                )
                break


def _inside(box: Box, frame: Box) -> bool:
    return frame[0] <= box[0] and frame[1] <= box[1] and box[2] <= frame[2] and box[3] <= frame[3]


def _meet(a: Box, b: Box) -> bool:
    return a[0] < b[2] and b[0] < a[2] and a[1] < b[3] and b[1] < a[3]
