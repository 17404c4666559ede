"""Results and diffs as pieces of HTML, for a notebook and for the page."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING

from cfpdsl.show import pictures, story
from cfpdsl.show.svg import escape
from cfpdsl.show.table import result_footer, result_table

if TYPE_CHECKING:
    from cfpdsl.answers.diff import Diff
    from cfpdsl.answers.result import Result

_TONES = {"yes": "good", "gained": "good", "no": "bad", "lost": "bad"}


@cache
def asset(name: str) -> str:
    return (files("cfpdsl.show") / "assets" / name).read_text(encoding="utf-8")


def for_notebook(html: str) -> str:
    return f'<style>{asset("tables.css")}</style><div class="cfpdsl">{html}</div>'


def table_html(headers: Sequence[str], rows: Sequence[Sequence[str]], kind: str = "") -> str:
    return _table(headers, [f"<tr>{''.join(map(_cell, row))}</tr>" for row in rows], kind)


def _table(headers: Sequence[str], rows: Sequence[str], kind: str) -> str:
    head = "".join(f"<th>{escape(header)}</th>" for header in headers)
    return (
        f'<div class="scroll {kind}"><table><thead><tr>{head}</tr></thead>'
        f"<tbody>{''.join(rows)}</tbody></table></div>"
    )


def _cell(words: str) -> str:
    tone = _TONES.get(words.partition(":")[0])
    return f'<td class="{tone}">{escape(words)}</td>' if tone else f"<td>{escape(words)}</td>"


def result_html(result: Result) -> str:
    """The table and what stands under it."""
    notes = "".join(f'<p class="note">{escape(line)}</p>' for line in result_footer(result))
    return table_html(*result_table(result), "answers") + notes


def result_card(result: Result) -> str:
    """For a notebook: with the paths, if they are few."""
    return for_notebook(result_html(result) + pictures.overview(result))


def contrast_card(summary: str, diff: Diff | None) -> str:
    return for_notebook(f"<p>{escape(summary)}</p>{diff_html(diff) if diff else ''}")


def diff_html(diff: Diff, picture: bool = True) -> str:
    lines, rows = story.lines(diff), []
    for line in lines:
        step = f' data-step="{line.steps[0]}"' if line.steps else ""
        if line.kind == "deviation":
            cells = "".join(f"<td>{escape(cell)}</td>" for cell in (line.label, *line.cells))
        elif line.kind == "folded":
            cells = f'<td>{line.label}</td><td colspan="4">{escape(line.cells[0])}</td>'
        else:
            cells = f'<td colspan="5">{escape(line.cells[0])}</td>'
        rows.append(f'<tr class="{line.kind}"{step}>{cells}</tr>')
    return "".join(
        [
            f'<p class="headline">{escape(story.headline(diff))}</p>',
            table_html(*story.comparison(diff)),
            _table(story.STEP_HEADERS, rows, "steps"),
            f'<p class="note">{story.BUYS}</p>' * story.has_buys(lines),
            pictures.draw_diff(diff).svg if picture and pictures.on_grid(diff.answer) else "",
        ]
    )
