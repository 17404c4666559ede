"""A diff as terminal text and as Markdown."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Sequence
from itertools import islice, zip_longest
from typing import TYPE_CHECKING

from cfpdsl.errors import printable
from cfpdsl.show import story
from cfpdsl.show.text import markdown_table, markdown_text, table_text
from cfpdsl.show.textmap import text_maps

if TYPE_CHECKING:
    from cfpdsl.answers.diff import Diff


_WIDTH = 100


def diff_text(diff: Diff) -> str:
    headers, rows = story.comparison(diff)
    parts = [
        _paragraph(story.headline(diff)),
        table_text(headers, [part for row in _fitted(headers, rows) for part in row]),
        _steps_text(story.lines(diff)),
        "\n".join(_maps(diff)),
    ]
    return "\n\n".join(filter(None, parts))


def _paragraph(words: str, first: str = "") -> str:
    return textwrap.fill(
        printable(words),
        _WIDTH,
        initial_indent=first,
        subsequent_indent=" " * len(first),
        break_on_hyphens=False,
    )


def _fitted(headers: Sequence[str], rows: Sequence[Sequence[str]]) -> list[list[Sequence[str]]]:
    """Each row as one or more, with the widest columns wrapped until the table fits."""
    widths = [max(len(printable(cell)) for cell in column) for column in zip(headers, *rows)]
    room = _WIDTH - 2 * (len(widths) - 1)
    cap = next((n for n in range(room, 20, -1) if sum(min(w, n) for w in widths) <= room), 20)
    return [
        list(zip_longest(*(_broken(printable(c), cap) for c in row), fillvalue="")) for row in rows
    ]


def _broken(cell: str, width: int) -> list[str]:
    """Lines of at most `width`, broken after a comma or before a bracket where that can be."""
    lines: list[str] = []
    for piece in (
        re.split(r"(?<=,) (?![-.\d])|(?<=\d) (?=\()", cell) if len(cell) > width else [cell]
    ):
        if lines and len(lines[-1]) + len(piece) < width:
            lines[-1] += f" {piece}"
        else:
            lines += textwrap.wrap(piece, width) if len(piece) > width else [piece]
    return lines


def _steps_text(lines: Sequence[story.Line]) -> str:
    """The deviations are aligned, and the sentences between them run across the columns."""
    width = max(4, *(len(line.label) for line in lines))
    rows = [[line.label.ljust(width), *line.cells] for line in lines if line.kind == "deviation"]
    states = [row[1] for row in rows]
    for row, before in zip(rows[1:], states):
        row[1] = _elided(row[1], before)
    fitted = _fitted(story.STEP_HEADERS, rows)
    aligned = iter(table_text(story.STEP_HEADERS, [p for row in fitted for p in row]).split("\n"))
    heights, text = map(len, fitted), list(islice(aligned, 2 * bool(rows)))
    for line in lines:
        if line.kind == "deviation":
            text += islice(aligned, next(heights))
        else:
            text.append(_paragraph(line.cells[0], f"{line.label:{width}}  " * bool(line.label)))
    return "\n".join(text + ["", story.BUYS] * story.has_buys(lines))


def _elided(state: str, before: str) -> str:
    """A long state, with dots for the clauses at its end that are as in the deviation before."""
    ours, theirs = (re.split(r", (?=[a-z])", words) for words in (state, before))
    while len(state) > 30 and ours[-1:] == theirs[-1:] and len(", ".join(ours[:-1])) > 12:
        del ours[-1], theirs[-1]
    kept = ", ".join(ours)
    return f"{kept}, ..." if len(state) - len(kept) > 14 else state


def _maps(diff: Diff) -> list[str]:
    grid, runs = diff.answer.question.grid, (diff.other.run, diff.answer.run)
    if grid is None or not all(run.cells for run in runs):
        return []
    titled = list(zip(story.titles(diff), runs))
    same = grid != diff.other.question.grid or all(s.together for s in diff.stretches)
    return text_maps(grid, titled[1:] if same else titled)


def diff_markdown(diff: Diff) -> str:
    lines, maps = story.lines(diff), _maps(diff)
    rows = [
        [line.label, *map(markdown_text, line.cells)]
        if line.kind == "deviation"
        else [line.label, f"*{markdown_text(line.cells[0])}*", "", "", ""]
        for line in lines
    ]
    headers, compared = story.comparison(diff)
    parts = [
        markdown_text(story.headline(diff)),
        markdown_table(headers, [list(map(markdown_text, row)) for row in compared]),
        markdown_table(story.STEP_HEADERS, rows),
        story.BUYS * story.has_buys(lines),
        "\n".join(["```text", *maps, "```"]) * bool(maps),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"
