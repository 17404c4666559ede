"""What a reader of a result's table should also know: what is absent and why, and any traps."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from cfpdsl.answers.conflicts import Conflict, excused, explain, unmet
from cfpdsl.core.task import SLACK
from cfpdsl.errors import argument, counted, listing
from cfpdsl.ops.values import plain_number
from cfpdsl.show.guarantees import rejection, stopped_text
from cfpdsl.show.voice import advice, holder, quoted
from cfpdsl.show.words import amount, percent, some, state

if TYPE_CHECKING:
    from cfpdsl.answers.result import Result

SHOWN_CONFLICTS = 3
_STRONG_NEXT = (
    "only because X is false at the last step. If the end of the episode may excuse it, write WX"
)
_FIRST_LETTER = (
    "what is said of a step is false in the first state, so write G !(...) of what must not happen"
)


def notes(result: Result) -> list[str]:
    return [*absences(result), *cautions(result)]


def absences(result: Result) -> list[str]:
    """Why no answer satisfies the first few sets of preferences that none does."""
    absent = unmet(result)
    lines = [conflict_text(explain(result, members)) for members in absent[:SHOWN_CONFLICTS]]
    if (more := len(absent) - SHOWN_CONFLICTS) > 0:
        sets = counted(more, "more set")
        lines.append(f"{holder('result.conflicts')} {sets} that no answer meets.")
    return lines


def cautions(result: Result) -> list[str]:
    if result.random:
        return [*rejection(result.guarantee), *_misfit(result), *result.warnings]
    timed, unsteady = result.problem.timed_rewards, result.analysis.unsteady
    replayed = "A step doesn't always pay the same, so each return is that of one replay."
    return [
        *[replayed] * (unsteady and not timed),
        *_strong_next(result),
        *_costly_steps(result, forbiddable=not (timed or unsteady)),
        *result.warnings,
    ]


def conflict_text(conflict: Conflict) -> str:
    result, cause = conflict.result, conflict.why
    task = result.problem.task
    shown = conflict.names or tuple(machine.name for machine in task.required)
    them, met = listing(shown or ["The task"]), "met together" if shown[1:] else "met"
    met = met if shown else "finished"
    if cause.kind == "logic":
        why = {
            "first-letter": _FIRST_LETTER,
            "required": f"that contradicts {quoted('require')} in logic",
        }.get(conflict.contradiction or "", "that is a contradiction in logic")
        return f"{them} can't be {met} in any environment: {why}."
    if cause.kind == "strong-next":
        return f"{them} can't be {met} {_STRONG_NEXT}."
    if result.random:
        return f"{them}{_unlikely(result, cause.amount, met, bool(shown))}."
    if cause.kind == "deviations":
        needed, limit = counted(int(cause.amount or 0), "deviation"), argument("max_deviations")
        return f"{them} can be {met} with {needed}, more than {limit} allows."
    if cause.kind == "budget":
        why = stopped_text(result.guarantee)
        return f"{them}: no run found, and not proven impossible, because {why}."
    allowed = counted(task.horizon or 0, "step")
    if cause.kind == "horizon":
        needed = f"{'' if cause.certain else 'at most '}{conflict.horizon}"
        return f"{them} can't be {met} within {allowed}: it needs a horizon of {needed}."
    within = "" if cause.certain else f" within {allowed}"
    place = "on this map" if result.problem.grid else "in this environment"
    place = "in this episode" if result.question == "hindsight" else place
    if not shown:
        return f"No run finishes the task{within}."
    if cause.kind == "unfinished":
        return f"{them} can be {met} {place}{within} only by not finishing the task."
    verb, all_of = {1: ("fails", "it"), 2: ("conflict", "both")}.get(
        len(shown), ("conflict", "them all")
    )
    under = f" under {quoted('require')}" * bool(conflict.names and task.required)
    return (
        f"{them} {verb} {place}, not in logic: no run{under} finishes the task{within} and "
        f"satisfies {all_of}."
    )


def _unlikely(result: Result, best: float | None, met: str, named: bool) -> str:
    """The rest of the sentence about a target that is too unlikely to have an answer."""
    task, stop = result.problem.task, result.guarantee.stop
    least = task.min_probability
    below = f", below {argument('min_probability', least)}" if least else ""
    if best is None:
        why = stopped_text(result.guarantee)
        return f": no policy found, and not proven impossible, because {why}"
    if result.question == "starts" or (stop and stop.reason == "sampled"):
        below *= best < (least or 0)
        reached = f"The best rate reached was {percent(best)}{below}"
        return f": no patch found, which doesn't prove that there is none. {reached}"
    if not best and not result.exact:
        return f": never {met} in what was sampled, which doesn't prove it impossible"
    if not best:
        allowed = counted(task.horizon or 0, "step")
        return f" can't be {met}{' by a run that finishes' * named} within {allowed}"
    ask = advice(f". For an answer below {SLACK:g}, pass {argument('min_probability')}")
    hedge = " in the estimated model" * result.sampled
    return f" can be {met} with a probability of at most {best:.4g}{hedge}{below or ask}"


def _misfit(result: Result) -> Iterator[str]:
    """Say so if an answer does far worse in its episodes than the estimated model promised."""
    for number, answer in enumerate(result):
        promised = answer.candidate.promised or 0
        if promised > answer.intervals["probability"][1] + 2 * SLACK:
            yield (
                f"The model promised {percent(promised)} for answer {number}, so better answers "
                "may exist."
            ) + advice(
                f" It needs more samples, from {argument('budget.steps')}, or the state hides "
                f"something, which {argument('state')} can add."
            )
            return


def _strong_next(result: Result) -> Iterator[str]:
    absent = unmet(result)[:SHOWN_CONFLICTS]
    for i, name in enumerate(result.names):
        failing = [number for number, answer in enumerate(result) if excused(answer, i)]
        if failing and [i] not in absent:
            who = f"Answers {some(failing)} fail" if failing[1:] else f"Answer {failing[0]} fails"
            yield f"{who} {name} {_STRONG_NEXT}."


def _costly_steps(result: Result, forbiddable: bool) -> Iterator[str]:
    """A step that pays worse than all of the reference's is often a trap used as a shortcut.

    Where most steps pay differently, as under reward shaping, a new low says nothing.
    """
    usual = np.asarray(result.reference.run.rewards, float)
    if len({paid.tobytes() for paid in usual}) > max(8, len(usual) / 2):
        return
    worst, costly = usual.min(axis=0), {}
    for number, answer in enumerate(result):
        below = np.asarray(answer.run.rewards, float) < worst
        if len(steps := np.flatnonzero(below.reshape(len(below), -1).any(axis=1))):
            costly[number] = int(steps[0])
    if costly:
        number, step = next(iter(costly.items()))
        problem, run, others = result.problem, result[number].run, list(costly)[1:]
        text = (
            f"Answer {number} has a step that pays worse than any of the reference's: step {step}, "
            f"action {problem.actions.name(run.actions[step])} in {state(problem, run, step)}, "
            f"pays {amount(run.rewards[step])}."
        )
        if others:
            text += f" So {'does answer' if len(others) == 1 else 'do answers'} {some(others)}."
        if worst.size == 1 and forbiddable:
            formula = f"G !(reward < {plain_number(worst.item())})"
            option = argument("require", formula, python=f'"{formula}"')
            text += advice(f" To forbid that, pass {option}.")
        yield text
