"""The answer to "why not that action in that state?"."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from cfpdsl.answers.answer import Answer
from cfpdsl.answers.result import Result
from cfpdsl.answers.words import amount
from cfpdsl.errors import Error, counted, printable

if TYPE_CHECKING:
    from cfpdsl.answers.diff import Diff


@dataclass(frozen=True, repr=False)
class Contrast:
    taking: str
    """The question in words, which is also the name of the required formula that forces it."""
    result: Result
    """Every undominated run that takes the action there and finishes the task."""
    anyhow: Result | None
    """If there is none, the same among runs that end in any way."""

    @cached_property
    def answer(self) -> Answer | None:
        """The closest run that takes the action there; one that finishes the task if any does."""
        if self.result or not self.anyhow:
            return next(iter(self.result), None)
        # It was found by ignoring the task, and is judged by it.
        return Answer(self.result.question, self.anyhow[0].run, self.anyhow[0].proven)

    @property
    def finishes(self) -> bool:
        return bool(self.result)

    def diff(self) -> Diff:
        """How the closest run differs from the reference's."""
        from cfpdsl.answers.diff import Diff

        if self.answer is None:
            raise Error(self.summary)
        return Diff(self.answer, self.result.reference, forcing=self.taking)

    @property
    def summary(self) -> str:
        result, answer, under = self.result, self.answer, self._under
        reference = result.reference
        if answer is None:
            if self.anyhow is not None and not self.anyhow.exact:
                return (
                    f"{self.taking} happens in no run that was found{under}.{_doubt(self.anyhow)}"
                )
            return f"{self.taking} happens in no run{under}: none reaches that state and goes on."
        if not answer.deviations and self.finishes:
            return f"{self.taking} is what the reference already does."
        cost = (
            f"{counted(answer.deviations, 'deviation')}, {counted(answer.steps, 'step')} "
            f"against {reference.steps}, and a return of {amount(answer.total_reward)} against "
            f"{amount(reference.total_reward)}"
        )
        if self.finishes:
            doubt = "" if answer.proven else _doubt(result)
            return f"{self.taking} can still finish the task, with {cost}.{doubt}"
        if not result.exact:
            verdict = f"finishes the task{under} in no run that was found"
        elif needed := result.conflicts[0].horizon:
            within = f"within {counted(result.horizon or 0, 'step')} (it needs {needed})"
            verdict = f"leaves no way to finish the task{under} {within}"
        else:
            verdict = f"leaves no way to finish the task{under}"
        return f"{self.taking} {verdict}. The closest run has {cost}.{_doubt(result)}"

    @property
    def _under(self) -> str:
        """One required formula forces the action, and any others are the user's."""
        return " under `require=`" * (len(self.result.question.task.required) > 1)

    @property
    def _differs(self) -> bool:
        return bool(self.answer and self.answer.deviations)

    def _repr_html_(self) -> str:
        from cfpdsl.show.markup import contrast_card

        return contrast_card(self.summary, self.diff() if self._differs else None)

    def __repr__(self) -> str:
        return printable(self.summary) + (f"\n\n{self.diff()}" if self._differs else "")


def _doubt(result: Result) -> str:
    return "" if result.exact else f" The search was not complete: {result.stopped}."
