"""What is absent from a result: the preferences that no answer satisfies together, and why."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from cfpdsl.core.problem import Cause
from cfpdsl.core.subsets import minimal_sets, satisfiable
from cfpdsl.core.task import strict, weakened
from cfpdsl.ops import X
from cfpdsl.rm import RewardMachine, to_rm

if TYPE_CHECKING:
    from cfpdsl.answers.answer import Answer
    from cfpdsl.answers.result import Result

Contradiction = Literal["itself", "required", "first-letter"]
"""The set contradicts itself, or `require=`; or it asks of the first letter what steps have."""


@dataclass(frozen=True)
class Conflict:
    """A set of preferences that no answer satisfies, though each smaller set is satisfied.

    It is empty when no run counts at all.
    """

    names: tuple[str, ...]
    why: Cause
    contradiction: Contradiction | None = None
    result: Result = field(default=None, compare=False, repr=False)  # type: ignore[assignment]

    @property
    def cause(self) -> str:
        return self.why.kind

    @property
    def horizon(self) -> int | None:
        """The horizon that it needs, if that is the cause."""
        return int(self.why.amount or 0) if self.cause == "horizon" else None

    @property
    def text(self) -> str:
        from cfpdsl.show.notes import conflict_text

        return conflict_text(self)

    def __str__(self) -> str:
        return self.text


def unmet(result: Result) -> list[list[int]]:
    """The minimal sets of positions that hold, for each answer, a preference that it fails."""
    return minimal_sets(
        sum(1 << i for i, met in enumerate(answer.satisfied) if met is False) for answer in result
    )


def explain(result: Result, members: Sequence[int]) -> Conflict:
    task, names = result.problem.task, tuple(result.names[i] for i in members)
    machines = [strict(task.prefs[i]) for i in members]
    every = (*task.required, *machines)
    cause = result.analysis.cause(sum(1 << i for i in members))
    if cause.kind != "strong-next" and not satisfiable(every):
        return Conflict(names, Cause("logic"), _contradiction(machines, every), result)
    if result.guarantee.doubts and cause.kind != "deviations":  # the model may be wrong
        cause = Cause("budget")
    return Conflict(names, cause, None, result)


def _contradiction(
    machines: Sequence[RewardMachine], every: Sequence[RewardMachine]
) -> Contradiction:
    formulas = [m.formula for m in every if m.formula is not None]
    of_step = any(atom.of_step for machine in every for atom in machine.atoms)
    if of_step and len(formulas) == len(every) and satisfiable([to_rm(X(f)) for f in formulas]):
        return "first-letter"
    return "itself" if not machines or not satisfiable(machines) else "required"


def excused(answer: Answer, position: int) -> bool:
    """Whether the run fails a preference only because a strong X is false at the last step."""
    pref = answer.problem.task.prefs[position]
    if not (isinstance(pref, RewardMachine) and pref.boolean) or answer.scores[position] == 1:
        return False
    return any(weak.holds(answer.trace) > pref.holds(answer.trace) for weak in weakened([pref]))
