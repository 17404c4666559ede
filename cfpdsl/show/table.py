"""A result as a table: an answer per row, a preference per column."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING
from unicodedata import combining, east_asian_width

from cfpdsl.answers.notes import amount
from cfpdsl.errors import printable

if TYPE_CHECKING:
    from cfpdsl.answers.answer import Answer
    from cfpdsl.answers.result import Result

_WIDEST_NAMES = 64  # past this, the columns are numbered and the names listed above
ENDS = {
    "terminated": "terminates",
    "truncated": "is truncated",
    "horizon": "reaches the horizon",
    "loops": "loops",
}


def result_table(result: Result) -> tuple[list[str], list[list[str]]]:
    """The headers and the rows. The reference has a row even if its run is no answer."""
    if result.random:
        from cfpdsl.show.chance.table import chance_table

        return chance_table(result)  # type: ignore[arg-type]
    rows = [_row(str(number), answer) for number, answer in enumerate(result)]
    if result and result[0].deviations == 0:
        rows[0][0] = "0 (reference)"
    else:
        rows.insert(0, _row("reference*", result.reference))
    return ["answer", *result.names, "deviations", "steps", "return", "ends"], rows


def _row(title: str, answer: Answer) -> list[str]:
    cells = map(_cell, answer.satisfied, answer.violations, answer.scores)
    deviations = f"{answer.deviations}{'' if answer.proven else '?'}"
    return [
        title,
        *cells,
        deviations,
        str(answer.steps),
        amount(answer.total_reward),
        ENDS[answer.run.end],
    ]


def _cell(met: bool | None, violations: int | None, score: float) -> str:
    if violations:
        return f"{violations} violation{'s' * (violations > 1)}"
    return amount(score) if met is None else "yes" if met else "no"


def result_footer(result: Result) -> list[str]:
    """How sure the result is, which runs counted, and its notes."""
    if result.random:
        from cfpdsl.show.chance.table import chance_footer

        return chance_footer(result)  # type: ignore[arg-type]
    if result.exact_up_to is None:
        sure = "Exact."
    elif result.exact_up_to < 0:
        sure = f"Not exact: {result.stopped}."
    else:
        count = result.exact_up_to
        sure = f"Exact only up to {count} deviation{'s' * (count != 1)}: {result.stopped}."
    if not all(answer.proven for answer in result):
        sure += " Answers marked ? are real runs, but better ones may exist."
    task = result.question.task
    required = "".join(f", and satisfy {machine.name}" for machine in task.required)
    horizon = (
        f"Horizon: {task.horizon} step{'s' * (task.horizon > 1)}."
        if task.horizon
        else "No horizon."
    )
    lines = [f"{sure} {horizon}", f"Runs must {result.rule}{required}."]
    if not result or result[0].deviations:
        broken = [m.name for m in task.required if not m.holds(result.reference.trace)]
        why = f"breaks {broken[0]}" if broken else "doesn't finish the task"
        if broken or not result.reference.finishes:
            lines.append(f"* The reference is no answer: it {why}.")
    return lines + result.notes


def result_text(result: Result) -> str:
    headers, rows = result_table(result)
    return "\n".join(
        [table_text(headers, rows, result.names), "", *map(printable, result_footer(result))]
    )


def table_text(
    headers: Sequence[str], rows: Sequence[Sequence[str]], names: Sequence[str] = ()
) -> str:
    """Aligned columns. If `names`, which head some of them, are too wide, they become a legend."""
    legend, headers = [], list(headers)
    if sum(map(len, names)) > _WIDEST_NAMES:
        column = 1
        for number, name in enumerate(names, 1):
            legend.append(f"P{number} = {printable(name)}")
            column = headers.index(name, column)
            headers[column] = f"P{number}"
        legend.append("")
    cells = [[printable(cell) for cell in row] for row in (headers, *rows)]
    widths = [max(map(_width, column)) for column in zip(*cells)]
    cells.insert(1, ["-" * width for width in widths])
    lines = ["  ".join(c + " " * (w - _width(c)) for c, w in zip(row, widths)) for row in cells]
    return "\n".join(legend + [line.rstrip() for line in lines])


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(0 if combining(c) else 1 + (east_asian_width(c) in "WF") for c in text)
