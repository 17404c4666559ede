"""What a diff of two runs says: what is gained and lost, and what each deviation buys."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import TYPE_CHECKING

from cfpdsl.answers.stretches import Stretch, same_start
from cfpdsl.errors import counted, listing
from cfpdsl.show import guarantees, words
from cfpdsl.show.blocks import Block, Paragraph, Row, TableBlock
from cfpdsl.show.voice import holder
from cfpdsl.show.words import ENDS, amount, number, signed

if TYPE_CHECKING:
    from cfpdsl.answers.answer import Answer
    from cfpdsl.answers.diff import Change, Deviation, Diff, Standing

_MOST = 30  # deviations that are listed in full
_HEADERS = ("step", "state", "does", "instead of", "which buys")
_BUYS = "A deviation buys what would be lost by following the reference from that step on."


def blocks(diff: Diff) -> Iterator[Block]:
    opening = [_headline(diff), *guarantees.hindsight(diff.answer.problem)]
    yield Paragraph(" ".join(opening), "headline")
    yield TableBlock.of(["", *titles(diff), "change"], _comparison(diff), wraps=True)
    rows = list(_without_repeats(_shortened(list(_steps(diff)))))
    yield TableBlock(_HEADERS, rows, "steps", wraps=True)
    yield Paragraph(_BUYS * any(r.kind == "deviation" and r.cells[-1] for r in rows), "note")


def _state(answer: Answer, step: int) -> str:
    return words.state(answer.problem, answer.run, step)


def titles(diff: Diff) -> tuple[str, str]:
    """What the other run and the answer are called."""
    return "the reference" if diff.against_reference else "the other answer", "this answer"


def _headline(diff: Diff) -> str:
    answer, other = diff.answer, diff.other
    if all(stretch.together for stretch in diff.stretches):
        failed = [c.name for c in diff.changes if c.answer and c.answer.satisfied is False]
        on = f" on {' or '.join(failed)}" * bool(failed)
        alone = f" No change to it was found that does better{on}." * answer.alone
        return f"This is the same run as {titles(diff)[0]}'s.{alone * (answer is other)}"
    verbs = [
        ("gains", "formula", 1),
        ("improves", "", 1),
        ("loses", "formula", -1),
        ("worsens", "", -1),
    ]
    parts = []
    for verb, kind, sign in verbs:
        alike = [c for c in diff.changes if (c.kind == "formula") == bool(kind)]
        if names := [change.name for change in alike if change.gain * sign > 0]:
            parts.append(f"{verb} {listing(names)}")
    if names := [change.name for change in diff.required if change.gain > 0]:
        parts.append(f"meets the required {listing(names)}")
    if answer.finishes != other.finishes:
        parts.insert(0, "finishes the task" if answer.finishes else "doesn't finish the task")
    if (at := diff.asked) is not None:
        action = answer.problem.actions.name(answer.run.actions[at])
        parts.insert(0, f"takes {action} at step {at} ({_state(answer, at)})")
        return f"The closest run {'; it '.join(parts)}."
    cost = counted(int(answer.deviations), "deviation")
    if not answer.proven and answer.lower_bound:
        cost += f" (it takes at least {answer.lower_bound})"
    if not diff.against_reference:
        cost += f" against the other's {other.deviations}"
    what = "; it ".join(parts) or "does no better and no worse on any preference"
    return f"With {cost}, this answer {what}."


def _comparison(diff: Diff) -> list[list[str]]:
    """The rows of the table of preferences, length and return."""
    answer, other = diff.answer, diff.other
    named = [(c.name, c) for c in diff.changes]
    named += [(f"required: {c.name}", c) for c in diff.required]
    rows = []
    for name, c in named:
        sides = _standing(c, c.other, other), _standing(c, c.answer, answer)
        rows.append([name, *sides, _change(c)])
        if any(margins := [_margin(c.other), _margin(c.answer)]):
            rows.append(["  margin", *margins, ""])
    if answer.problem.actions.continuous:
        change = signed(answer.distance - other.distance, 3)
        rows.append(["distance", number(other.distance), number(answer.distance), change])
    rows.append(["steps", str(other.steps), str(answer.steps), signed(diff.step_change)])
    if not any(change.name == "return" and change.kind == "sum" for change in diff.changes):
        returns = [amount(other.total_reward), amount(answer.total_reward)]
        rows.append(["return", *returns, signed(diff.return_change)])
    if other.run.end != answer.run.end or not (other.finishes and answer.finishes):
        ends = [ENDS[a.run.end] + ", unfinished" * (not a.finishes) for a in (other, answer)]
        rows.append(["ends", *ends, ""])
    return rows


def _margin(standing: Standing | None) -> str:
    if standing is None:
        return ""
    return words.margin_text(standing.margin, not (standing.satisfied or standing.ran_out))


def _standing(change: Change, standing: Standing | None, side: Answer) -> str:
    if standing is None:
        return "not judged"
    if (at := standing.breaks_at) is None:
        return "yes" if standing.satisfied else amount(standing.score)
    if change.kind == "soft":
        return f"{counted(round(-standing.score), 'violation')}, from step {at}"
    if standing.ran_out:
        return f"no: not met by the end (step {at})"
    return f"no: broken at step {at} ({_state(side, at)})"


def _change(change: Change) -> str:
    if not change.gain:
        return ""
    if change.kind == "soft":
        return f"{abs(change.gain):g} {'fewer' if change.gain > 0 else 'more'}"
    return signed(change.gain) if change.kind == "sum" else "gained" if change.gain > 0 else "lost"


def _steps(diff: Diff) -> Iterator[Row]:
    """The answer's run from start to end, with all but its deviations folded."""
    answer, pending = diff.answer, {deviation.step: deviation for deviation in diff.deviations}
    for stretch in diff.stretches:
        if not stretch.together:
            yield _turn(_parting(diff, stretch))
        for deviates, group in groupby(stretch.steps, pending.__contains__):
            steps = list(group)
            if deviates:
                yield from (_deviation(diff, pending[step], stretch.together) for step in steps)
                continue
            who = "both runs" if stretch.together else "as the reference would"
            taken = words.actions(answer.problem, answer.run, range(steps[0], steps[-1] + 1))
            label = f"{steps[0]}" + f"-{steps[-1]}" * (len(steps) > 1)
            yield Row((label, f"{who}: {taken}"), "folded", str(steps[0]))
        if not stretch.together:
            yield from map(_turn, _meeting(diff, stretch))


def _shortened(rows: list[Row]) -> list[Row]:
    """Of many deviations, the first and the last few, and a count of the actions between."""
    places = [i for i, row in enumerate(rows) if row.kind == "deviation"]
    if len(places) <= _MOST:
        return rows
    hidden = places[_MOST // 2 : -3]
    counts = Counter(rows[i].cells[2] for i in hidden).most_common()
    which = ": " + ", ".join(f"{name} x{n}" for name, n in counts) if len(counts) <= 6 else ""
    first, last = rows[hidden[0]].key, rows[hidden[-1]].key
    told = f"{holder('diff.deviations')} {len(hidden)} more deviations{which}"
    fold = Row((f"{first}-{last}", told), "folded", first)
    return [*rows[: hidden[0]], fold, *rows[hidden[-1] + 1 :]]


def _without_repeats(rows: Sequence[Row]) -> Iterator[Row]:
    """What is long and as in the deviation before is given once, so that a change stands out."""
    before: Sequence[str] = [""] * len(_HEADERS)
    for row in rows:
        if row.kind == "deviation":
            step, state, does, instead, buys = row.cells
            buys = "same as above" if buys == before[-1] and len(buys) > 16 else buys
            cells, before = (step, _elided(state, before[1]), does, instead, buys), row.cells
            row = row._replace(cells=cells)
        yield row


def _elided(state: str, before: str) -> str:
    """A long state, with dots for the clauses at its end that are as in the deviation before."""
    ours, theirs = (re.split(r", (?=[a-z])", text) for text in (state, before))
    while len(state) > 30 and ours[-1:] == theirs[-1:] and len(", ".join(ours[:-1])) > 12:
        del ours[-1], theirs[-1]
    kept = ", ".join(ours)
    return f"{kept}, ..." if len(state) - len(kept) > 14 else state


def _turn(text: str) -> Row:
    return Row(("", text), "turn")


def _parting(diff: Diff, stretch: Stretch) -> str:
    answer, other, i, j = diff.answer, diff.other, stretch.steps.start, stretch.other_steps.start
    if i == j == 0 and not same_start(answer.run, other.run):
        theirs = f"{titles(diff)[0].capitalize()}'s: {_state(other, 0)}."
        return f"The runs start apart. This answer's first state: {_state(answer, 0)}. {theirs}"
    if i == answer.steps:
        return f"This answer's run ends here: {_state(answer, i)}."
    deviates = i in answer.run.deviating  # then the next line has the state
    return "The runs part." if deviates else f"The runs part: {_state(answer, i)}."


def _meeting(diff: Diff, stretch: Stretch) -> Iterator[str]:
    answer, other, title = diff.answer, diff.other, titles(diff)[0]
    if theirs := stretch.other_steps:
        its = sum(step in theirs for step in other.run.deviating)
        cost = f", with {counted(its, 'deviation')}" * bool(its)
        length = counted(len(theirs), "step")
        taken = f": {words.actions(other.problem, other.run, theirs)}"
        taken *= not other.problem.actions.continuous
        yield f"Meanwhile {title} takes {length}{cost}{taken}."
    i, j = stretch.steps.stop, theirs.stop
    if not stretch.rejoins:
        if _state(answer, -1) == _state(other, -1):
            yield f"They don't rejoin, though they end alike: {_state(answer, -1)}."
        else:
            yield f"They don't rejoin. This answer's last state: {_state(answer, -1)}."
            yield f"{title.capitalize()}'s: {_state(other, -1)}."
    elif i == answer.steps:
        yield f"They end in the same state: {_state(answer, i)}."
    else:
        lag = f", {counted(abs(i - j), 'step')} {'behind' if i > j else 'ahead of'} {title}"
        yield f"They rejoin{lag * (i != j)}: {_state(answer, i)}."


def _deviation(diff: Diff, deviation: Deviation, shared: bool) -> Row:
    soft = {change.name for change in diff.changes if change.kind == "soft"}
    bought = [f"getting to step {diff.asked}"] * deviation.needed_to_arrive
    bought += ["finishing the task"] * bool(deviation.needed_to_finish)
    for name, by in zip(deviation.buys or (), deviation.margins):
        bought.append(
            name if by is None else f"{name} ({f'{by:g} fewer' if name in soft else signed(by)})"
        )
    buys = "" if deviation.buys is None else ", ".join(bought) or "nothing"
    action = deviation.action + " (both runs)" * shared
    if deviation.step == diff.asked:  # it needs no other reason
        action, buys = f"{action} (as asked)", ", ".join(bought)
    step = deviation.step
    cells = str(step), _state(diff.answer, step), action, deviation.reference_action, buys
    return Row(cells, "deviation", str(step))
