"""A result as a table: an answer per row, a preference per column."""

from __future__ import annotations

from typing import TYPE_CHECKING

from cfpdsl.answers.words import amount
from cfpdsl.errors import counted, printable
from cfpdsl.show.text import table_text

if TYPE_CHECKING:
    from cfpdsl.answers.answer import Answer
    from cfpdsl.answers.result import Result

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
        return counted(violations, "violation")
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
        sure = f"Exact only up to {counted(result.exact_up_to, 'deviation')}: {result.stopped}."
    if not all(answer.proven for answer in result):
        sure += " Answers marked ? are real runs, but better ones may exist."
    task = result.question.task
    required = "".join(f", and satisfy {machine.name}" for machine in task.required)
    horizon = f"Horizon: {counted(task.horizon, 'step')}." if task.horizon else "No horizon."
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
