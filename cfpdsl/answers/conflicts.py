"""What is absent from a result: the preferences that no answer satisfies together, and why."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

from cfpdsl.answers.question import Question
from cfpdsl.answers.words import STRONG_NEXT, them_and_met
from cfpdsl.core.ending import ANY_END
from cfpdsl.core.subsets import minimal_sets, satisfiable
from cfpdsl.core.task import Task
from cfpdsl.errors import counted
from cfpdsl.learn.pareto.front import Front
from cfpdsl.model.checks import UNCLEARED
from cfpdsl.ops import G, Soft, X, weaken
from cfpdsl.rm import RewardMachine, to_rm

if TYPE_CHECKING:
    from cfpdsl.answers.result import Result

Cause = Literal[
    "logic", "strong-next", "deviations", "budget", "horizon", "unfinished", "environment"
]
_FIRST_LETTER = (
    "what is said of a step is false in the first state, so write G !(...) of what must not happen"
)
_STALLING = 2_000_000  # the most states times steps that are searched for a run that only stalls


@dataclass(frozen=True)
class Conflict:
    """A set of preferences that no answer satisfies, though each smaller set is satisfied.

    It is empty when no run counts at all. `horizon` is the one that it needs, if that is the cause.
    """

    names: tuple[str, ...]
    cause: Cause
    text: str
    horizon: int | None = None

    def __str__(self) -> str:
        return self.text


def conflicts(result: Result) -> list[Conflict]:
    return [explain(result, members) for members in unmet(result)]


def unmet(result: Result) -> list[list[int]]:
    """The minimal sets of positions that hold, for each answer, a preference that it fails."""
    return minimal_sets(
        sum(1 << i for i, met in enumerate(answer.satisfied) if met is False) for answer in result
    )


def explain(result: Result, members: Sequence[int]) -> Conflict:
    question, task = result.question, result.question.task
    names = tuple(result.names[i] for i in members)
    machines = [_strict(task.prefs[i]) for i in members]  # type: ignore[arg-type]
    cause, detail, horizon = _cause(question, result.stopped, machines, task.demanding(machines))
    shown = names or tuple(machine.name for machine in task.required)
    them, met = them_and_met(shown)
    place = "on this map" if question.grid else "in this environment"
    if cause == "logic":
        text = f"{them} can't be {met} in any environment: {detail}."
    elif cause == "strong-next":
        text = f"{them} can't be {met} {STRONG_NEXT}."
    elif cause == "deviations":
        text = f"{them} can be {met} with {detail}, more than max_deviations= allows."
    elif cause == "budget":
        text = f"{them}: no run found, and not proven impossible, because {detail}."
    elif cause == "horizon":
        allowed = counted(task.horizon or 0, "step")
        text = f"{them} can't be {met} within {allowed}: it needs a horizon of {detail}."
    elif not shown:
        text = f"No run finishes the task{detail}."
    elif cause == "unfinished":
        text = f"{them} can be {met} {place}{detail} only by not finishing the task."
    else:
        verb, all_of = [("fails", "it"), ("conflict", "both"), ("conflict", "them all")][
            min(len(shown), 3) - 1
        ]
        under = " under `require=`" if names and task.required else ""
        text = (
            f"{them} {verb} {place}, not in logic: no run{under} finishes the task{detail} and "
            f"satisfies {all_of}."
        )
    return Conflict(names, cause, text, horizon)


def _cause(
    question: Question, stopped: str | None, machines: list[RewardMachine], task: Task
) -> tuple[Cause, str, int | None]:
    """The cause, the part of its sentence that varies, and the horizon needed."""
    start = question.reference.states[0]

    def search(task: Task, known: int = question.known) -> Front:
        return question.product(task).front(start, known)

    front, logic = search(task), not satisfiable(task.required)
    if front.plans:
        count = front.plans[0].deviations
        if question.task.max_deviations is not None and count > question.task.max_deviations:
            return "deviations", counted(count, "deviation"), None
        return "budget", stopped or "the learner stopped first", None
    unbounded = None
    if front.exact and not logic and task.horizon and task.ending.kind != "survive":
        unbounded = question.product(replace(task, horizon=None)).shortest(start)
        if unbounded.plans:
            steps = len(unbounded.plans[0].moves)
            sure = unbounded.proven >= steps - 1
            return "horizon", f"{steps}" if sure else f"at most {steps}", steps
    weak = weakened(task.required)
    if (logic or front.exact) and weak and search(replace(task, required=weak)).plans:
        return "strong-next", "", None
    if logic:
        return "logic", _contradiction(machines, task.required), None
    if not front.exact or (stopped or "").startswith(UNCLEARED):
        return "budget", stopped or "exploration stopped first", None
    lasting = task.horizon or len(question.table or ()) + 1
    affordable = lasting * len(question.table or ()) <= _STALLING
    anyhow = replace(task, ending=ANY_END, horizon=lasting if affordable else None)
    any_length = task.horizon is None or (unbounded is not None and unbounded.exact)
    within = "" if any_length else f" within {counted(task.horizon or 0, 'step')}"
    return "unfinished" if task.required and search(anyhow).plans else "environment", within, None


def weakened(machines: Sequence[RewardMachine]) -> tuple[RewardMachine, ...]:
    """The machines with WX for each strong X; nothing if that changes none of them."""
    weak = tuple(m if m.formula is None else to_rm(weaken(m.formula)) for m in machines)
    return weak if [m.formula for m in weak] != [m.formula for m in machines] else ()


def _contradiction(machines: Sequence[RewardMachine], every: Sequence[RewardMachine]) -> str:
    if any(atom.of_step for machine in every for atom in machine.atoms) and _after_a_step(every):
        return _FIRST_LETTER
    alone = not machines or not satisfiable(machines)
    return "that is a contradiction in logic" if alone else "that contradicts `require=` in logic"


def _after_a_step(machines: Sequence[RewardMachine]) -> bool:
    """Whether the formulas could hold if they began one letter later."""
    formulas = [m.formula for m in machines if m.formula is not None]
    return len(formulas) == len(machines) and satisfiable([to_rm(X(f)) for f in formulas])


def _strict(machine: RewardMachine) -> RewardMachine:
    return to_rm(G(machine.source.body)) if isinstance(machine.source, Soft) else machine
