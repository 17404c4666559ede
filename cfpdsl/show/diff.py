"""A diff as terminal text and as Markdown."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from cfpdsl.errors import printable
from cfpdsl.show import story
from cfpdsl.show.table import table_text
from cfpdsl.show.textmap import text_maps

if TYPE_CHECKING:
    from cfpdsl.answers.diff import Diff


def diff_text(diff: Diff) -> str:
    parts = [
        printable(story.headline(diff)),
        table_text(*story.comparison(diff)),
        _steps_text(story.lines(diff)),
        "\n".join(_maps(diff)),
    ]
    return "\n\n".join(filter(None, parts))


def _steps_text(lines: Sequence[story.Line]) -> str:
    """The deviations are aligned, and the sentences between them run across the columns."""
    width = max(4, *(len(line.label) for line in lines))
    rows = [[line.label.ljust(width), *line.cells] for line in lines if line.kind == "deviation"]
    aligned = iter(table_text(story.STEP_HEADERS, rows).split("\n"))
    text = [next(aligned), next(aligned)] if rows else []
    for line in lines:
        if line.kind == "deviation":
            text.append(next(aligned))
        else:
            text.append(f"{line.label:{width}}  " * bool(line.label) + printable(line.cells[0]))
    return "\n".join(text + ["", story.BUYS] * any(row[-1] for row in rows))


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
        [line.label, *map(_escaped, line.cells)]
        if line.kind == "deviation"
        else [line.label, f"*{_escaped(line.cells[0])}*", "", "", ""]
        for line in lines
    ]
    headers, compared = story.comparison(diff)
    parts = [
        _escaped(story.headline(diff)),
        _table(headers, [list(map(_escaped, row)) for row in compared]),
        _table(story.STEP_HEADERS, rows),
        story.BUYS * any(row[-1] for row in rows),
        "\n".join(["```text", *maps, "```"]) * bool(maps),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def _table(headers: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (headers, ["---"] * len(headers), *rows))


def _escaped(text: str) -> str:
    return re.sub(r"[\\`*\[\]<>|~$]|&(?=[#\w])|\b_|_\b", r"\\\g<0>", printable(text).strip())
