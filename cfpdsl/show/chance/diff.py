"""A diff for a random environment, in words and tables, as terminal text and as Markdown."""

from __future__ import annotations

from typing import TYPE_CHECKING

from cfpdsl.answers.words import percent
from cfpdsl.errors import counted, listing, printable
from cfpdsl.show.chance.table import figure, number
from cfpdsl.show.markup import for_notebook, table_html
from cfpdsl.show.svg import escape
from cfpdsl.show.table import ENDS
from cfpdsl.show.text import markdown_table, markdown_text, table_text
from cfpdsl.show.textmap import text_maps

if TYPE_CHECKING:
    from cfpdsl.answers.chance.diff import ChanceDiff

Block = str | tuple[list[str], list[list[str]]]
"""A paragraph, or a table's headers and rows."""
_STATES, _STEPS = 12, 6  # the most rows of each table


def blocks(diff: ChanceDiff) -> list[Block]:
    other = "reference" if diff.against_reference else "other"
    return [_headline(diff), _comparison(diff, other), *_states(diff, other), *_run(diff)]


def _headline(diff: ChanceDiff) -> str:
    answer = diff.answer
    required = (machine.name for machine in answer.question.task.required)
    names = (*answer.question.named(answer.claim.target), *required)
    aim = f"finishes with {listing(names)} satisfied" if names else "finishes"
    text = f"This policy {aim} in {figure(answer, 'probability')} of episodes"
    if answer.strategy.follows:
        return f"{text}. It is the reference."
    text += f", where the reference does in {percent(answer.reference_probability)}"
    return f"{text}. On average it takes {figure(answer, 'deviations')} deviations."


def _comparison(diff: ChanceDiff, other: str) -> Block:
    sides = diff.other, diff.answer
    rows = []
    for change, subject in zip(diff.changes, diff.answer.question.subjects):
        known = [list(side.question.subjects) for side in sides]
        cells = [
            figure(side, "probabilities", own.index(subject)) if subject in own else "-"
            for side, own in zip(sides, known)
        ]
        rows.append([change.name, *cells])
    names = {"finishes": "finishes", "deviations": "deviations", "steps": "steps"}
    for title, name in (names | {"return": "total_reward"}).items():
        rows.append([title, *(figure(side, name) for side in sides)])
    return ["", other, "answer"], rows


def _states(diff: ChanceDiff, other: str) -> list[Block]:
    shown = [d for d in diff.states[:_STATES] if d.visits >= diff.states[0].visits / 1000]
    if not shown:
        return ["The two act alike in every state."]
    rows = [[d.state, d.other_action, d.action, number(d.visits), percent(d.share)] for d in shown]
    found: list[Block] = [(["state", other, "answer", "visits", "of those to the state"], rows)]
    notes = []
    if rest := diff.states[len(shown) :]:
        visits = number(sum(difference.visits for difference in rest))
        notes.append(f"diff.states has {len(rest):,} more, with {visits} visits together.")
    if any(difference.share < 0.9995 for difference in shown):
        notes.append("What it does in a state depends on the time left and on the episode so far.")
    return found + [" ".join(notes)] * bool(notes)


def _run(diff: ChanceDiff) -> list[Block]:
    run, steps = diff.answer.run, diff.deviations
    text = (
        f"A typical run {ENDS[run.end]} after {counted(len(run), 'step')}, in {run.words[-1]}, "
        f"with {counted(len(steps), 'deviation')}"
    )
    rows = [[str(d.step), d.state, d.reference_action, d.action] for d in steps[:_STEPS]]
    if not rows:
        return [f"{text}."]
    text += f". The first {_STEPS}:" if len(steps) > _STEPS else ":"
    return [text, (["step", "state", "reference", "answer"], rows)]


def _map(diff: ChanceDiff) -> list[str]:
    grid, run = diff.answer.question.grid, diff.answer.run
    return text_maps(grid, [("the typical run", run)]) if grid and run.cells else []


def diff_text(diff: ChanceDiff) -> str:
    parts = [printable(b) if isinstance(b, str) else table_text(*b) for b in blocks(diff)]
    return "\n\n".join(filter(None, [*parts, "\n".join(_map(diff))]))


def diff_html(diff: ChanceDiff) -> str:
    headline, *rest = blocks(diff)
    parts = [f"<p>{escape(b)}</p>" if isinstance(b, str) else table_html(*b) for b in rest]
    return for_notebook(f'<p class="headline">{escape(str(headline))}</p>{"".join(parts)}')


def diff_markdown(diff: ChanceDiff) -> str:
    parts = [
        markdown_text(b)
        if isinstance(b, str)
        else markdown_table(b[0], [list(map(markdown_text, r)) for r in b[1]])
        for b in blocks(diff)
    ]
    if drawn := _map(diff):
        parts.append("\n".join(["```text", *drawn, "```"]))
    return "\n\n".join(parts) + "\n"
