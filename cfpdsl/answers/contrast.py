"""The answer to "why not that action in that state?"."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from cfpdsl.answers.answer import Answer
from cfpdsl.answers.notes import amount
from cfpdsl.answers.result import Result
from cfpdsl.errors import Error, printable

if TYPE_CHECKING:
    from cfpdsl.answers.diff import Diff


@dataclass(frozen=True, repr=False)
class Contrast:
    taking: str
    result: Result
    """Every undominated run that takes the action there and finishes the task."""
    anyhow: Result | None
    """If there is none, the same among runs that end in any way."""

    @property
    def answer(self) -> Answer | None:
        """The closest run that takes the action there; one that finishes the task if any does."""
        return next(iter(self.result or self.anyhow or ()), None)

    @property
    def finishes(self) -> bool:
        return bool(self.result)

    def diff(self) -> Diff:
        if self.answer is None:
            raise Error(self.summary)
        return self.answer.diff()

    @property
    def summary(self) -> str:
        answer, reference = self.answer, self.result.reference
        doubt = "" if self.result.exact else f" The search was not complete: {self.result.stopped}."
        if answer is None:
            return f"{self.taking} happens in no run: none gets there and goes on.{doubt}"
        if not answer.deviations and self.finishes:
            return f"{self.taking} is what the reference already does."
        cost = (
            f"{answer.deviations} deviation{'s' * (answer.deviations != 1)}, {answer.steps} steps "
            f"against {reference.steps}, and a return of {amount(answer.total_reward)} against "
            f"{amount(reference.total_reward)}"
        )
        if self.finishes:
            return f"{self.taking} can still finish the task, with {cost}.{doubt}"
        needed = self.result.conflicts[0].horizon
        within = f" within {self.result.horizon} steps (it needs {needed})" if needed else ""
        verdict = f"leaves no way to finish the task{within}"
        return f"{self.taking} {verdict}. The closest run has {cost}.{doubt}"

    def __repr__(self) -> str:
        differs = self.answer is not None and self.answer.deviations
        return printable(self.summary) + (f"\n\n{self.diff()}" if differs else "")
