"""What a diff says, in any format."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import TYPE_CHECKING, NamedTuple

from cfpdsl.answers.stretches import Stretch, same_start
from cfpdsl.answers.words import amount
from cfpdsl.errors import counted, listing
from cfpdsl.show.table import ENDS

if TYPE_CHECKING:
    from cfpdsl.answers.answer import Answer
    from cfpdsl.answers.diff import Change, Deviation, Diff, Standing

STEP_HEADERS = ("step", "state", "does", "instead of", "which buys")
BUYS = "A deviation buys what would be lost by following the reference from that step on."
_LISTED = 10  # groups of equal actions, in a folded stretch


class Line(NamedTuple):
    """A row of the steps. A deviation has a cell for each header, and the rest one sentence."""

    kind: str
    """"deviation", "folded" or "turn"."""
    steps: range
    cells: tuple[str, ...]

    @property
    def label(self) -> str:
        if len(self.steps) > 1:
            return f"{self.steps[0]}-{self.steps[-1]}"
        return "".join(map(str, self.steps))


def titles(diff: Diff) -> tuple[str, str]:
    """What the other run and the answer are called."""
    return "the reference" if diff.against_reference else "the other answer", "this answer"


def headline(diff: Diff) -> str:
    answer, other = diff.answer, diff.other
    if all(stretch.together for stretch in diff.stretches):
        return f"This is the same run as {titles(diff)[0]}'s."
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
        action = answer.question.actions.names[answer.run.moves[at]]
        parts.insert(0, f"takes {action} at step {at} ({answer.run.words[at]})")
        return f"The closest run {'; it '.join(parts)}."
    cost = counted(answer.deviations, "deviation")
    if not diff.against_reference:
        cost += f" against the other's {other.deviations}"
    what = "; it ".join(parts) or "does no better and no worse on any preference"
    return f"With {cost}, this answer {what}."


def comparison(diff: Diff) -> tuple[list[str], list[list[str]]]:
    """The headers and rows of the table of preferences, length and return."""
    answer, other = diff.answer, diff.other
    named = [(c.name, c) for c in diff.changes]
    named += [(f"required: {c.name}", c) for c in diff.required]
    rows = [
        [name, _standing(c, c.other, other), _standing(c, c.answer, answer), _change(c)]
        for name, c in named
    ]
    rows.append(["steps", str(other.steps), str(answer.steps), signed(diff.step_change)])
    if not any(change.name == "return" and change.kind == "sum" for change in diff.changes):
        returns = [amount(other.total_reward), amount(answer.total_reward)]
        rows.append(["return", *returns, signed(diff.return_change)])
    if other.run.end != answer.run.end or not (other.finishes and answer.finishes):
        ends = [ENDS[a.run.end] + ", unfinished" * (not a.finishes) for a in (other, answer)]
        rows.append(["ends", *ends, ""])
    return ["", *titles(diff), "change"], rows


def _standing(change: Change, standing: Standing | None, side: Answer) -> str:
    if standing is None:
        return "not judged"
    if (at := standing.breaks_at) is None:
        return "yes" if standing.satisfied else amount(standing.score)
    if change.kind == "soft":
        return f"{counted(round(-standing.score), 'violation')}, from step {at}"
    if standing.ran_out:
        return f"no: not met by the end (step {at})"
    return f"no: broken at step {at} ({side.run.words[at]})"


def _change(change: Change) -> str:
    if not change.gain:
        return ""
    if change.kind == "soft":
        return f"{abs(change.gain):g} {'fewer' if change.gain > 0 else 'more'}"
    return signed(change.gain) if change.kind == "sum" else "gained" if change.gain > 0 else "lost"


def lines(diff: Diff) -> list[Line]:
    """The answer's run from start to end, with all but its deviations folded."""
    found: list[Line] = []
    pending = {deviation.step: deviation for deviation in diff.deviations}
    for stretch in diff.stretches:
        if not stretch.together:
            found.append(_turn(_parting(diff, stretch)))
        for deviates, group in groupby(stretch.steps, pending.__contains__):
            steps = list(group)
            if deviates:
                found += [_deviation(diff, pending[step], stretch.together) for step in steps]
            else:
                span = range(steps[0], steps[-1] + 1)
                who = "both runs" if stretch.together else "as the reference would"
                found.append(Line("folded", span, (f"{who}: {actions(diff.answer, span)}",)))
        if not stretch.together:
            found += map(_turn, _meeting(diff, stretch))
    return list(_without_repeats(found))


def _without_repeats(found: Sequence[Line]) -> Iterator[Line]:
    """A long list that a deviation buys is given once, so that a change in it stands out."""
    before = ""
    for line in found:
        if line.kind == "deviation":
            repeats, before = line.cells[-1] == before and len(before) > 16, line.cells[-1]
            line = line._replace(cells=(*line.cells[:-1], "same as above")) if repeats else line
        yield line


def has_buys(found: Sequence[Line]) -> bool:
    return any(line.kind == "deviation" and line.cells[-1] for line in found)


def _turn(text: str) -> Line:
    return Line("turn", range(0), (text,))


def _parting(diff: Diff, stretch: Stretch) -> str:
    answer, other, i, j = diff.answer, diff.other, stretch.steps.start, stretch.other_steps.start
    if i == j == 0 and not same_start(answer, other):
        theirs = f"{titles(diff)[0].capitalize()}'s: {other.run.words[0]}."
        return f"The runs start apart. This answer's first state: {answer.run.words[0]}. {theirs}"
    if i == answer.steps:
        return f"This answer's run ends here: {answer.run.words[i]}."
    deviates = answer.run.moves[i] != answer.run.advised[i]  # then the next line has the state
    return "The runs part." if deviates else f"The runs part: {answer.run.words[i]}."


def _meeting(diff: Diff, stretch: Stretch) -> Iterator[str]:
    answer, other, title = diff.answer, diff.other, titles(diff)[0]
    if theirs := stretch.other_steps:
        its = sum(step in theirs for step in other.run.deviating)
        cost = f", with {counted(its, 'deviation')}" * bool(its)
        length = counted(len(theirs), "step")
        yield f"Meanwhile {title} takes {length}{cost}: {actions(other, theirs)}."
    i, j = stretch.steps.stop, theirs.stop
    if not stretch.rejoins:
        if answer.run.words[-1] == other.run.words[-1]:
            yield f"They don't rejoin, though they end alike: {answer.run.words[-1]}."
        else:
            yield f"They don't rejoin. This answer's last state: {answer.run.words[-1]}."
            yield f"{title.capitalize()}'s: {other.run.words[-1]}."
    elif i == answer.steps:
        yield f"They end in the same state: {answer.run.words[i]}."
    else:
        lag = f", {counted(abs(i - j), 'step')} {'behind' if i > j else 'ahead of'} {title}"
        yield f"They rejoin{lag * (i != j)}: {answer.run.words[i]}."


def _deviation(diff: Diff, deviation: Deviation, shared: bool) -> Line:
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
    cells = deviation.state, action, deviation.reference_action, buys
    return Line("deviation", range(deviation.step, deviation.step + 1), cells)


def actions(answer: Answer, steps: range) -> str:
    """The actions at these steps, as in "up, right x3"; of many, the first few."""
    names, moves = answer.question.actions.names, answer.run.moves[steps.start : steps.stop]
    groups = [(names[move], len(list(same))) for move, same in groupby(moves)]
    words = [name if times == 1 else f"{name} x{times}" for name, times in groups]
    if len(words) > _LISTED:
        words[5:] = [f"and {sum(times for _, times in groups[5:])} more"]
    unnamed = re.match(r"[-(\d]", groups[0][0])
    return f"action{'s' * (len(groups) > 1)} " * bool(unnamed) + ", ".join(words)


def signed(change: object) -> str:
    """A change in a number or a vector; nothing if there is none."""
    text = "0" if change is None else amount(change)
    return "" if text == "0" else "+" * text[0].isdigit() + text
