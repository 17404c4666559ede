"""A grid with runs on it, in SVG."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import groupby, pairwise
from typing import TYPE_CHECKING

from cfpdsl.show.svg import (
    FAINT,
    INK,
    MIDDLE,
    PAPER,
    RULE,
    Drawing,
    caption,
    dots,
    escape,
    path,
    text,
)
from cfpdsl.show.textmap import for_runs, window
from cfpdsl.show.words import places

if TYPE_CHECKING:
    from cfpdsl.core.episode import Episode
    from cfpdsl.core.problem import Grid
    from cfpdsl.core.step import Cell

_UNIT = 40  # a cell's side, before scaling
_FILLS = {"#": "#6b7686", "C": "#e5484d4d", "G": "#2da44e4d", "T": "#f5c40066", "S": "#3b7de033"}
_PLACE = "#9d5bd92b"
_NAMED = 600  # with more marked cells than this, places go by their colour alone
_SIGNS = (
    "m0-5 5 5-5 5-5-5z",
    "m0-4.5 5 9h-10z",
    "m-1.5-5h3v3.5h3.5v3h-3.5v3.5h-3v-3.5h-3.5v-3h3.5z",
)
_SIGNS += ("m0 4.5 5-9h-10z", "m-5-1.5h10v3h-10z")  # type: ignore[assignment]
_RING = f'<circle r="4.5" fill="{PAPER}" stroke="{FAINT}" stroke-width="2"/>'


class Board:
    """The part of a grid that some runs need, scaled to about `across` pixels at most.

    `landmarks` has the cells to mark, by what is to be said of them.
    """

    def __init__(
        self,
        grid: Grid,
        runs: Sequence[Episode],
        across: float,
        landmarks: Mapping[str, Sequence[Cell]],
    ) -> None:
        self.grid, self._names = for_runs(grid, runs), places(grid)
        self._landmarks = list(zip(landmarks.items(), _SIGNS))
        self.rows, self.columns = window(grid, [c for run in runs for c in run.cells or ()], 60)
        cells = max(len(self.rows), len(self.columns), 1)
        self.side = max(min(72, across / cells), min(10, 1600 / cells))
        """Of a cell, in pixels."""
        self.width, self.height = self.side * len(self.columns), self.side * len(self.rows)
        self._pen = min(max(self.side / 12, 1.6), 3.2) * _UNIT / self.side

    def drawing(self, tracks: Sequence[str] = ()) -> Drawing:
        """The map under some tracks, which are in the board's own units."""
        corner = f"{-_UNIT * self.columns.start} {-_UNIT * self.rows.start}"
        moved = f"translate(2 2) scale({self.side / _UNIT:.4g}) translate({corner})"
        body = f'<g class="board" transform="{moved}">{self._ground}{"".join(tracks)}</g>'
        return Drawing(self.width + 4, self.height + 4, body, "The map")

    def key(self) -> Iterator[Drawing]:
        """An entry for each kind of thing that is drawn."""
        shown = "".join(
            self.grid.rows[r][self.columns.start : self.columns.stop] for r in self.rows
        )
        signs = {"a deviation": _RING, "the end": path("M-4-4h8v8h-8z", f'fill="{FAINT}"')}
        for mark in filter(self._names.__contains__, dict.fromkeys(shown)):
            letter = self._label(mark)
            square = path("M-8-8h16v16h-16z", f'fill="{_FILLS.get(mark, _PLACE)}"')
            signs[self._names[mark]] = square + text(0, 4.5, letter, MIDDLE) * (len(letter) == 1)
        for (words, _), sign in self._landmarks:
            signs[words] = path(f"M0 0{sign}", f'fill="{INK}"')
        return (caption(words, 330, sign, f'fill="{FAINT}"') for words, sign in signs.items())

    def _label(self, mark: str) -> str:
        """A place's name if a cell has room for it, or else its letter."""
        name = self._names.get(mark, mark)
        if 6.2 * len(name) <= self.side - 3:
            return name
        return name[0].upper() if mark == "C" else mark

    @cached_property
    def _ground(self) -> str:
        rows, columns, u = self.rows, self.columns, _UNIT
        x, y, w, h = u * columns.start, u * rows.start, u * len(columns), u * len(rows)
        fills: dict[str, list[str]] = {}
        marked = []
        for r in rows:
            for same in re.finditer(r"([^.])\1*", self.grid.rows[r][columns.start : columns.stop]):
                c, n = columns.start + same.start(), len(same[0])
                fill = _FILLS.get(same[1], _PLACE)
                fills.setdefault(fill, []).append(f"M{u * c} {u * r}h{u * n}v{u}h{-u * n}z")
                marked += [(r, c + i, same[1]) for i in range(n * (same[1] != "#"))]
        letters = [m for m in marked if m[2] != "C" or len(marked) <= _NAMED]
        signs = [
            f"M{u * c + 33 - 10 * (i % 3)} {u * r + 33 - 10 * (i // 3)}{sign}"
            for i, ((_, cells), sign) in enumerate(self._landmarks)
            for r, c in cells
            if r in rows and c in columns
        ]
        rules = [f"M{x} {u * r}h{w}" for r in rows] + [f"M{u * c} {y}v{h}" for c in columns]
        walls = [
            f"M{u * c} {u * r}{'v' if a[0] == b[0] else 'h'}{u}"
            for a, b in self.grid.walls
            for r, c in [max(a, b)]
            if r in rows and c in columns
        ]
        size, thin = min(22, 11 * u / self.side), f'stroke-width="{u / self.side:.3g}"'
        return "".join(
            [
                *(path("".join(data), f'fill="{fill}"') for fill, data in fills.items()),
                path("".join(rules), f'stroke="{RULE}" {thin}') * (self.side >= 6),
                path(f"M{x} {y}h{w}v{h}h{-w}z", f'fill="none" stroke="#aab3bf" {thin}'),
                path(
                    "".join(walls),
                    f'stroke="{_FILLS["#"]}" stroke-width="4" stroke-linecap="round"',
                ),
                f'<g font-size="{size:.3g}">',
                *(text(u * c + 2, u * r + size + 0.5, self._label(m)) for r, c, m in letters),
                "</g>",
                path("".join(signs), f'class="landmarks" fill="{INK}" opacity=".7"'),
            ]
        )

    def discs(self, cells: Iterable[Cell], colour: str, size: float, style: str = "") -> str:
        return dots((((c + 0.5) * _UNIT, (r + 0.5) * _UNIT) for r, c in cells), colour, size, style)

    def track(self, run: Episode, colour: str, lane: float = 0, spread: float = 4) -> str:
        """A run's path, `lane` off the cells' centres. A ring is a deviation, a square the end.

        It keeps `spread` to its right, so that a way back doesn't cover the way there.
        """
        assert run.cells
        stays = [(cell, len(list(same))) for cell, same in groupby(run.cells)]
        centres = [complex(c + 0.5, r + 0.5) * _UNIT + lane * (1 + 1j) for (r, c), _ in stays]
        ways = [(b - a) / abs(b - a) for a, b in pairwise(centres)]
        if len(dict(stays)) == len(stays):
            spread = 0
        turns = zip(centres, ways[:1] + ways, ways + ways[-1:])
        bends = [_bend(*turn, spread) for turn in turns] or [centres]
        solid, jumps, arrows = [f"M{_at(bends[0][0])}"], [], []
        for i, (before, bend) in enumerate(pairwise(bends)):
            if abs(centres[i + 1] - centres[i]) > 1.5 * _UNIT:
                jumps.append(f"M{_at(before[-1])}L{_at(bend[0])}")
                solid.append("M" + " ".join(map(_at, bend)))
            elif (
                ways[i + 1 : i + 2] != [ways[i]]
                or centres[i + 2] - centres[i + 1] != _UNIT * ways[i]
            ):
                solid.append("L" + " ".join(map(_at, bend)))
            if i % 2 == 0:
                tip, back = (
                    (before[-1] + bend[0]) / 2 + ways[i] * self._pen,
                    -ways[i] * self._pen * 1.7,
                )
                arrows.append(
                    f"M{_at(tip + back * (1 + 0.8j))} {_at(tip)} {_at(tip + back * (1 - 0.8j))}"
                )
        pen = self._pen
        end = bends[-1][-1] - 1.4 * pen * (1 + 1j)
        return "".join(
            [
                f'<g fill="none" stroke="{colour}" stroke-width="{pen:.3g}" '
                'stroke-linecap="round" stroke-linejoin="round">',
                path("".join(solid), 'class="track"'),
                path("".join(dict.fromkeys(jumps)), f'stroke-dasharray="1 {2 * pen:.3g}"'),
                path("".join(dict.fromkeys(arrows)), f'stroke-width="{0.75 * pen:.3g}"'),
                path(
                    f"M{_at(end)}h{2.8 * pen:.3g}v{2.8 * pen:.3g}h{-2.8 * pen:.3g}z",
                    f'fill="{colour}"',
                ),
                f'<g fill="{PAPER}" stroke-width="{0.75 * pen:.3g}">',
                *self._rings(run, [b[0] for b, (_, n) in zip(bends, stays) for _ in range(n)]),
                "</g></g>",
            ]
        )

    def _rings(self, run: Episode, spots: Sequence[complex]) -> Iterator[str]:
        rings: dict[complex, list[str]] = {}
        for step in run.deviating:
            rings.setdefault(spots[step], []).append(str(step))
        for spot, steps in rings.items():
            yield (
                f'<circle cx="{spot.real:.0f}" cy="{spot.imag:.0f}" r="{1.7 * self._pen:.2g}">'
                f"<title>{escape('step ' + ', '.join(steps))}</title></circle>"
            )


def _bend(centre: complex, way_in: complex, way_out: complex, spread: float) -> list[complex]:
    """The one or two corners by which a path that keeps to the right passes a centre."""
    if (way_in * way_out.conjugate()).real == 0:
        return [centre + 1j * spread * (way_in + way_out)]
    return list(dict.fromkeys(centre + 1j * spread * way for way in (way_in, way_out)))


def _at(spot: complex) -> str:
    return f"{round(spot.real, 1):g} {round(spot.imag, 1):g}"
