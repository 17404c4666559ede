"""The answer to "why not that action in that state?"."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

from cfpdsl.answers.answer import Answer
from cfpdsl.answers.result import Result
from cfpdsl.core.evaluation import Evaluation
from cfpdsl.core.monitor import EPSILON
from cfpdsl.errors import Error

if TYPE_CHECKING:
    from cfpdsl.answers.diff import Diff


@dataclass(frozen=True, repr=False)
class Contrast:
    """Under noise, an episode succeeds only if it takes the action each time that it is there."""

    taking: str
    """The question in words, which is also the name of the required formula that forces it."""
    result: Result
    """Every undominated answer that takes the action there and finishes the task."""
    anyhow: Result | None = None
    """If there is no such run, the same among runs that end in any way."""

    @cached_property
    def answer(self) -> Answer | None:
        """The closest run that takes the action there, or the likeliest policy that does."""
        result, reference = self.result, self.result.reference
        if result.problem.stochastic:
            if reference.finishes and reference.probability >= reference.finishes - EPSILON:
                return reference
            return max(result, key=lambda answer: answer.probability, default=None)
        if result or not self.anyhow:
            return next(iter(result), None)
        found = self.anyhow[0]  # it was found by ignoring the task, and is judged by it
        evaluation = Evaluation.of(result.problem.monitor, found.run)
        candidate = replace(found.candidate, evaluation=evaluation, fallbacks=None)
        return Answer(result.problem, candidate, found.guarantee, result.analysis, reference)

    @property
    def finishes(self) -> bool:
        return bool(self.result)

    def diff(self) -> Diff:
        """How the closest answer differs from the reference."""
        from cfpdsl.answers.diff import Diff

        if self.answer is None:
            raise Error(self.summary)
        return Diff(self.answer, self.result.reference, forcing=self.taking)

    @property
    def summary(self) -> str:
        from cfpdsl.show.summaries import contrast_summary

        return contrast_summary(self)

    def _repr_html_(self) -> str:
        from cfpdsl.show.summaries import contrast_html

        return contrast_html(self)

    def __repr__(self) -> str:
        from cfpdsl.show.summaries import contrast_text

        return contrast_text(self)
