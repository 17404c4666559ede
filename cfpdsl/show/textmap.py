"""Runs on a grid, in characters."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import TYPE_CHECKING

from cfpdsl.errors import printable

if TYPE_CHECKING:
    from cfpdsl.answers.question import Grid
    from cfpdsl.model.profile import Cell
    from cfpdsl.model.run import Run

_ARROWS = {(-1, 0): "^", (0, 1): ">", (1, 0): "v", (0, -1): "<"}
_WIDTH, _HEIGHT = 100, 40  # in characters


def window(grid: Grid, cells: Sequence[Cell], most: int) -> tuple[range, range]:
    """The rows and the columns to show: all, or of more than `most` those around the cells."""

    def side(size: int, used: Sequence[int]) -> range:
        return (
            range(size) if size <= most else range(max(0, min(used) - 2), min(size, max(used) + 3))
        )

    rows, columns = zip(*cells)
    return side(len(grid.rows), rows), side(max(map(len, grid.rows), default=0), columns)


def text_maps(grid: Grid, runs: Sequence[tuple[str, Run]]) -> list[str]:
    """A titled map for each run, then a key; nothing if they would be too large to read."""
    rows, columns = window(grid, [cell for _, run in runs for cell in run.cells or ()], 24)
    if not rows or len(rows) > _HEIGHT or 3 * len(columns) > _WIDTH:
        return []
    drawn = [_marks(run) for _, run in runs]
    maps = [[title, *_map(grid, marks, rows, columns)] for (title, _), marks in zip(runs, drawn)]
    width = max(len(line) for lines in maps for line in lines) + 4
    if width * len(maps) <= _WIDTH + 4:
        lines = ["".join(part.ljust(width) for part in parts) for parts in zip(*maps)]
    else:
        lines = [line for lines in maps for line in ("", *lines)][1:]
    used = "".join(mark for marks in drawn for mark in marks.values())
    meanings = {"*": "a deviation", "+": "left in several ways", "~": "a jump", "@": "the end"}
    key = ", ".join(f"{mark} {meaning}" for mark, meaning in meanings.items() if mark in used)
    if rows.start or columns.start:
        key += f"; the top left is row {rows.start}, column {columns.start}"
    return [*(line.rstrip() for line in lines), f"({key})"]


def _marks(run: Run) -> dict[Cell, str]:
    """For each cell of the run, how it is left, and a star if the run deviates there."""
    cells = run.cells or ()
    marks: dict[Cell, str] = {}
    for here, there in pairwise(cells):
        if here != there:
            arrow = _ARROWS.get((there[0] - here[0], there[1] - here[1]), "~")
            marks[here] = arrow if marks.get(here, arrow) == arrow else "+"
    marks[cells[-1]] = "@"
    for cell in {cells[step] for step in run.deviating}:
        marks[cell] += "*"
    return marks


def _map(grid: Grid, marks: dict[Cell, str], rows: range, columns: range) -> list[str]:
    walls = {(min(wall), max(wall)) for wall in grid.walls}
    lines = []
    for r in rows:
        line = under = ""
        for c in columns:
            place, mark = printable(grid.rows[r][c : c + 1])[:1], marks.get((r, c), "")
            line += (
                f" {mark or place}" if place in ".#" else place + mark if mark else f" {place}"
            ).ljust(3)
            line += "|" if ((r, c), (r, c + 1)) in walls else " " * bool(walls)
            under += "--- " if ((r, c), (r + 1, c)) in walls else "    "
        lines += [line, under] if "-" in under else [line]
    return lines
