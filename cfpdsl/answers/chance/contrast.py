"""The answer to "why not that action in that state?", in a random environment."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from cfpdsl.answers.chance.answer import ChanceAnswer
from cfpdsl.answers.chance.diff import ChanceDiff
from cfpdsl.answers.chance.result import ChanceResult
from cfpdsl.answers.contrast import Contrast
from cfpdsl.answers.words import percent
from cfpdsl.errors import Error
from cfpdsl.learn.cmdp.targets import TINY


@dataclass(frozen=True, repr=False)
class ChanceContrast(Contrast):
    """In `result`, an episode succeeds only if it takes the action each time that it is there."""

    result: ChanceResult
    anyhow: None = None

    @cached_property
    def answer(self) -> ChanceAnswer | None:
        """The reference if it finishes only in that way, or else the likeliest answer."""
        reference, answers = self.result.reference, list[Any](self.result)
        if reference.finishes and reference.probability >= reference.finishes - TINY:
            return reference
        return max(answers, key=lambda answer: answer.probability, default=None)

    def diff(self) -> ChanceDiff:
        if self.answer is None:
            raise Error(self.summary)
        return self.answer.diff()

    @property
    def summary(self) -> str:
        from cfpdsl.show.chance.table import figure

        result, answer, under = self.result, self.answer, self._under
        usual = f"The reference finishes in {figure(result.reference, 'finishes')}."
        usual += f" This is not exact: {result.stopped}." * (not result.exact)
        if answer is None:
            best = result.beyond[0][1]
            found = f"finishes the task{under} in at most {percent(best)} of episodes."
            if result.exact and not best:
                found = f"leaves no way to finish the task{under}."
        elif answer.strategy.follows:
            found = (
                f"needs no change: the reference finishes{under} without doing otherwise there in "
                f"{figure(answer, 'probability')} of episodes."
            )
        else:
            found = (
                f"can finish the task{under} in {figure(answer, 'probability')} of episodes, with "
                f"{figure(answer, 'deviations')} deviations on average."
            )
        return f"{self.taking}, each time, {found} {usual}"

    def _repr_html_(self) -> str:
        from cfpdsl.show.markup import contrast_card

        card = contrast_card(self.summary, None)
        return card + self.diff()._repr_html_() if self._differs else card
