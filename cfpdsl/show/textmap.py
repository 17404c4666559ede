"""Runs on a grid, in characters."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise, zip_longest
from typing import TYPE_CHECKING

from cfpdsl.errors import printable

if TYPE_CHECKING:
    from cfpdsl.core.episode import Episode
    from cfpdsl.core.problem import Grid
    from cfpdsl.core.step import Cell

_ARROWS = {(-1, 0): "^", (0, 1): ">", (1, 0): "v", (0, -1): "<"}
_WIDTH, _HEIGHT = 100, 40  # in characters
_WHOLE = 15  # the most cells across of two maps that fit side by side
_LEGS, _CELLS = 8, 400  # the most maps of one run, and the most cells in them


def window(grid: Grid, cells: Sequence[Cell], most: int) -> tuple[range, range]:
    """The rows and the columns to show: all, or of more than `most` those around the cells."""

    def side(size: int, used: Sequence[int]) -> range:
        return (
            range(size) if size <= most else range(max(0, min(used) - 2), min(size, max(used) + 3))
        )

    rows, columns = zip(*cells)
    return side(len(grid.rows), rows), side(max(map(len, grid.rows), default=0), columns)


def for_runs(grid: Grid, runs: Sequence[Episode]) -> Grid:
    """The map, without its start if some of these runs begin elsewhere."""
    starts = {(r, row.index("S")) for r, row in enumerate(grid.rows) if "S" in row}
    if all(run.cells and run.cells[0] in starts for run in runs):
        return grid
    return replace(grid, rows=tuple(row.replace("S", ".") for row in grid.rows))


def text_maps(grid: Grid, runs: Sequence[tuple[str, Episode]]) -> list[str]:
    """Titled maps of the runs, then a key; nothing if they would be too large to read."""
    grid = for_runs(grid, [run for _, run in runs])
    rows, columns = window(grid, [cell for _, run in runs for cell in run.cells or ()], _WHOLE)
    if not (rows and columns) or len(rows) > _HEIGHT or 3 * len(columns) > _WIDTH:
        return []
    groups, used = [], ""
    for title, run in runs:
        legs = _legs(run.cells or ())
        if len(legs) > max(1, min(_LEGS, _CELLS // (len(rows) * len(columns) or 1))):
            legs = [range(len(run))]
        marks = [_marks(run, leg) for leg in legs]
        used += "".join(mark for of_leg in marks for mark in of_leg.values())
        maps = [_map(grid, of_leg, rows, columns) for of_leg in marks]
        if len(legs) > 1:
            maps = [[f"steps {leg.start}-{leg.stop}", *lines] for leg, lines in zip(legs, maps)]
        groups.append([title, *_beside(maps)])
    meanings = {"*": "a deviation", "+": "left in several ways", "~": "a jump", "@": "the end"}
    key = ", ".join(f"{mark} {meaning}" for mark, meaning in meanings.items() if mark in used)
    shown = "".join(grid.rows[r][columns.start : columns.stop] for r in rows)
    for mark, name in grid.legend:
        key += printable(f", {_letter(grid, mark)} {name}") * (mark in shown)
    if len(rows) < len(grid.rows) or len(columns) < len(grid.rows[0]):
        key += f"; only rows {rows[0]}-{rows[-1]} and columns {columns[0]}-{columns[-1]} are shown"
    return [*_beside(groups), f"({key})"]


def _letter(grid: Grid, mark: str) -> str:
    """A hazard goes by the first letter of its name, unless that stands for another place."""
    initial = dict(grid.legend).get(mark, mark)[:1].upper()
    return initial if mark == "C" and initial.isalpha() and initial not in "SGT" else mark


def _beside(blocks: Sequence[Sequence[str]]) -> list[str]:
    """Blocks of lines side by side, as many as fit."""
    width = max(len(line) for block in blocks for line in block) + 5
    across, lines = max(1, (_WIDTH + 5) // width), []
    for start in range(0, len(blocks), across):
        rows = zip_longest(*blocks[start : start + across], fillvalue="")
        lines += ["", *("".join(part.ljust(width) for part in row).rstrip() for row in rows)]
    return lines[1:]


def _legs(cells: Sequence[Cell]) -> list[range]:
    """The steps, cut wherever the run comes back to a cell, so that no leg crosses itself."""
    cuts, seen = [0], {cells[0]}
    for step, (here, there) in enumerate(pairwise(cells)):
        if here != there and there in seen:
            cuts.append(step)
            seen = {here}
        seen.add(there)
    return [range(*ends) for ends in pairwise([*cuts, len(cells) - 1])]


def _marks(run: Episode, steps: range) -> dict[Cell, str]:
    """For each cell of these steps, how it is left, and a star if the run deviates there."""
    cells = run.cells or ()
    marks: dict[Cell, str] = {}
    for here, there in pairwise(cells[steps.start : steps.stop + 1]):
        if here != there:
            arrow = _ARROWS.get((there[0] - here[0], there[1] - here[1]), "~")
            marks[here] = arrow if marks.get(here, arrow) == arrow else "+"
    marks[cells[steps.stop]] = "@"
    for cell in {cells[step] for step in run.deviating if step in steps}:
        marks[cell] += "*"
    return marks


def _map(grid: Grid, marks: dict[Cell, str], rows: range, columns: range) -> list[str]:
    walls = {(min(wall), max(wall)) for wall in grid.walls}
    lines = []
    for r in rows:
        line = under = ""
        for c in columns:
            place, mark = (
                printable(_letter(grid, grid.rows[r][c : c + 1]))[:1],
                marks.get((r, c), ""),
            )
            line += (
                f" {mark or place}" if place in ".#" else place + mark if mark else f" {place}"
            ).ljust(3)
            line += "|" if ((r, c), (r, c + 1)) in walls else " " * bool(walls)
            under += "--- " if ((r, c), (r + 1, c)) in walls else "    "
        lines += [line, under] if "-" in under else [line]
    return lines
