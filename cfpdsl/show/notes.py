"""What a reader of a result's table should also know."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from cfpdsl.answers.conflicts import explain, unmet
from cfpdsl.answers.words import SHOWN_CONFLICTS, STRONG_NEXT, amount
from cfpdsl.errors import counted
from cfpdsl.ops import Formula, weaken
from cfpdsl.ops.atoms import plain_number
from cfpdsl.rm import to_rm

if TYPE_CHECKING:
    from cfpdsl.answers.answer import Answer
    from cfpdsl.answers.result import Result


def notes(result: Result) -> list[str]:
    absent = unmet(result)
    lines = [explain(result, members).text for members in absent[:SHOWN_CONFLICTS]]
    if (more := len(absent) - SHOWN_CONFLICTS) > 0:
        lines.append(f"result.conflicts has {counted(more, 'more set')} that no answer meets.")
    table, world = result.question.table, result.question.world
    if table and table.unsteady and not (world and world.profile.timed_rewards):
        lines.append("A step doesn't always pay the same, so each return is that of one replay.")
    return [
        *lines,
        *_strong_next(result, absent),
        *_costly_steps(result),
        *result.question.warnings,
    ]


def excused(answer: Answer, position: int) -> bool:
    """Whether the answer fails a preference only because a strong X is false at the last step."""
    formula = getattr(answer.question.task.prefs[position], "source", None)
    if answer.satisfied[position] or not isinstance(formula, Formula):
        return False
    return (weak := weaken(formula)) != formula and to_rm(weak).holds(answer.trace)


def _strong_next(result: Result, absent: list[list[int]]) -> Iterator[str]:
    for i, name in enumerate(result.names):
        failing = [number for number, answer in enumerate(result) if excused(answer, i)]
        if failing and [i] not in absent[:SHOWN_CONFLICTS]:
            who = (
                f"Answers {_numbers(failing)} fail" if failing[1:] else f"Answer {failing[0]} fails"
            )
            yield f"{who} {name} {STRONG_NEXT}."


def _costly_steps(result: Result) -> Iterator[str]:
    """A step that pays worse than all of the reference's is often a trap used as a shortcut."""
    worst = np.min(np.asarray(result.reference.run.rewards, float), axis=0)
    costly = {}
    for number, answer in enumerate(result):
        below = np.asarray(answer.run.rewards, float) < worst
        if len(steps := np.flatnonzero(below.reshape(len(below), -1).any(axis=1))):
            costly[number] = int(steps[0])
    if costly:
        number, step = next(iter(costly.items()))
        run, others = result[number].run, list(costly)[1:]
        paid = np.asarray(run.rewards[step], float)
        text = (
            f"Answer {number} has a step that pays worse than any of the reference's: step {step}, "
            f"action {result.question.actions.names[run.moves[step]]} in {run.words[step]}, "
            f"pays {amount(paid)}."
        )
        if others:
            text += f" So {'does answer' if len(others) == 1 else 'do answers'} {_numbers(others)}."
        if worst.size == 1:
            text += f' To forbid that, pass require="G !(reward < {plain_number(worst.item())})".'
        yield text


def _numbers(numbers: Sequence[int]) -> str:
    return ", ".join(map(str, numbers[:8])) + (
        f" and {len(numbers) - 8} more" if len(numbers) > 8 else ""
    )
