"""What a diff of two policies says: their figures, where they differ, a success and a failure."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from cfpdsl.core.task import subject
from cfpdsl.core.values import same
from cfpdsl.errors import counted, listing
from cfpdsl.show import patches, words
from cfpdsl.show.blocks import Block, Paragraph, Row, TableBlock
from cfpdsl.show.voice import holder
from cfpdsl.show.words import figure, follows, number, percent

if TYPE_CHECKING:
    from cfpdsl.answers.answer import Answer
    from cfpdsl.answers.diff import Diff
    from cfpdsl.answers.states import Difference
    from cfpdsl.core.episode import Episode
    from cfpdsl.core.evaluation import Example

_STATES, _STEPS = 12, 6  # the most rows of each table


def blocks(diff: Diff) -> Iterator[Block]:
    answer, other = diff.answer, "reference" if diff.against_reference else "other"
    if not answer.rules:
        yield Paragraph(_headline(answer), "headline")
    yield _comparison(diff, other)
    if (answer.evaluation.occupancy and diff.other.evaluation.occupancy) or diff.states:
        yield from _states(diff, other)


def _headline(answer: Answer) -> str:
    text = f"This policy {patches.success(answer)} in {figure(answer, 'probability')} of episodes"
    if follows(answer):
        alone = " No change to it was found that does better." * answer.reference.alone
        return f"{text}. It is the reference.{alone}"
    text += f", where the reference does in {percent(answer.reference_probability)}"
    return f"{text}. On average it takes {figure(answer, 'deviations')} deviations."


def _comparison(diff: Diff, other: str) -> TableBlock:
    sides, task = (diff.other, diff.answer), diff.answer.problem.task
    extra = [p for p in diff.other.problem.task.prefs if subject(p) not in task.subjects]
    rows = []
    for pref in (*task.prefs, *extra):
        name = "scores" if pref.kind == "numeric" else "probabilities"
        known = [side.problem.task.subjects for side in sides]
        cells = [
            figure(side, name, own.index(subject(pref))) if subject(pref) in own else "-"
            for side, own in zip(sides, known)
        ]
        rows.append([pref.name, *cells])
    names = ["finishes", "deviations", *["distance"] * diff.answer.problem.actions.continuous]
    for title, name in (*zip(names, names), ("steps", "steps"), ("return", "total_reward")):
        rows.append([title, *(figure(side, name) for side in sides)])
    return TableBlock.of(["", other, "answer"], rows)


def _states(diff: Diff, other: str) -> Iterator[Block]:
    shown = [d for d in diff.states[:_STATES] if d.visits >= diff.states[0].visits / 1000]
    if not shown:
        yield Paragraph("The two act alike in every state.")
        return
    rows = [
        [_state(diff.answer, d), d.other_action, d.action, number(d.visits), percent(d.share)]
        for d in shown
    ]
    yield TableBlock.of(["state", other, "answer", "visits", "of those to the state"], rows)
    notes = []
    if rest := diff.states[len(shown) :]:
        visits = number(sum(difference.visits for difference in rest))
        notes.append(f"{holder('diff.states')} {len(rest):,} more, with {visits} visits together.")
    if any(difference.share < 0.9995 for difference in shown):
        notes.append("What it does in a state depends on the time left and on the episode so far.")
    yield Paragraph(" ".join(notes), "note")


def _state(answer: Answer, difference: Difference) -> str:
    obs, states = difference.observation, answer.analysis.states
    if words.is_bare(difference.state):
        for valuation in (valuation for other, valuation in states if same(other, obs)):
            return words.described(answer.problem, difference.state, obs, valuation)
    return difference.state


def example_title(answer: Answer, example: Example) -> str:
    """As in "a failure (70.0% of episodes)"."""
    share = answer.probability if example.succeeds else 1 - answer.probability
    return f"a {'success' if example.succeeds else 'failure'} ({percent(share)} of episodes)"


def _verdict(answer: Answer, run: Episode) -> str:
    """How an episode does on an answer's aim."""
    task, outcome = answer.problem.task, answer.problem.monitor.judge(run)
    missed = [name for i, name in enumerate(task.names) if (outcome.failed & answer.mask) >> i & 1]
    missed += [task.required[k].name for k in outcome.breaks]
    if not outcome.finishes:
        return "doesn't finish the task"
    return f"fails {listing(missed)}" if missed else "succeeds"


def example_blocks(answer: Answer, example: Example) -> Iterator[Block]:
    """One real episode, and the reference's with the same luck."""
    problem, run = answer.problem, example.episode
    text = f"{example_title(answer, example).capitalize()} {words.ending(problem, run)}"
    text += f", with {counted(len(run.deviating), 'deviation')}" * bool(run.deviating)
    text += "." if example.succeeds else f"; it {_verdict(answer, run)}."
    if run.deviating and (twin := example.baseline):
        text += f" With the same luck the reference {words.ending(problem, twin)}"
        text += f"; it {_verdict(answer, twin)}."
    yield Paragraph(text + f" The first {_STEPS} deviations:" * (len(run.deviating) > _STEPS))
    name = problem.actions.name
    rows = [
        Row([str(t), words.state(problem, run, t), name(run.proposed[t]), name(run.actions[t])])
        for t in run.deviating[:_STEPS]
    ]
    if rows:
        yield TableBlock(["step", "state", "reference", "answer"], rows, wraps=True)
