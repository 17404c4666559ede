"""The answers to a query about a random environment."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from cfpdsl.answers.chance.answer import ChanceAnswer
from cfpdsl.answers.chance.question import ChanceQuestion
from cfpdsl.answers.result import Result
from cfpdsl.core.ending import ANY_END
from cfpdsl.files import StrPath
from cfpdsl.learn.cmdp.product import Arena, Product

if TYPE_CHECKING:
    from cfpdsl.answers.chance.curves import Curve
    from cfpdsl.answers.conflicts import Conflict
    from cfpdsl.show.svg import Drawing

_MOST_CURVES = 8


class ChanceResult(Result):
    """An answer for each target that no other dominates, sorted by expected deviations.

    The `reference` aims only to finish. `beyond` has the least targets that are too unlikely for an
    answer, each with its best probability in the model.
    """

    random = True
    question: ChanceQuestion
    reference: ChanceAnswer

    def __init__(
        self,
        reference: ChanceAnswer,
        answers: Iterable[ChanceAnswer],
        beyond: Sequence[tuple[int, float]],
        stopped: str | None,
    ) -> None:
        answers = [reference if answer == reference else answer for answer in answers]
        super().__init__(reference.question, answers, -1 if stopped else None, stopped)
        self.reference, self.beyond = reference, list(beyond)

    @property
    def sampled(self) -> bool:
        """Whether the figures come from rollouts, and so have confidence intervals."""
        return self.reference.intervals is not None

    def odds(self, wanted: Sequence[int]) -> tuple[float, float, float | None]:
        arena, target = self.question.arena, sum(1 << i for i in wanted)
        task = replace(arena.task, required=(), ending=ANY_END)
        anyhow = Product(Arena(arena.mdp, arena.actions, task, arena.memory), target)
        best = max(self.satisfying(*wanted), key=lambda answer: answer.probability, default=None)
        own = anyhow.solve(0)[0].probability
        return (own, best.probability, best.deviations) if best else (own, 0, None)

    def curve(self, *prefs: Any) -> Curve:
        """The trade-off between expected deviations and the probability of satisfying these."""
        from cfpdsl.answers.chance.curves import curve

        target = sum({1 << self._position(pref) % len(self.names) for pref in prefs})
        mine = [a for a in self if isinstance(a, ChanceAnswer) and a.claim.target == target]
        return curve(self.question, target, *mine)

    def plot(self, path: StrPath | None = None, *, y: str | None = None) -> Drawing:
        """Each answer on its curve; or with `y`, or of many answers, only their points."""
        from cfpdsl.show.chance.plot import plot_curves

        if y is not None or not 0 < len(self) <= _MOST_CURVES:
            return super().plot(path, y=y)
        answers: list[Any] = list(self)
        return plot_curves([(str(n), a.curve()) for n, a in enumerate(answers)]).saved(path)

    @cached_property
    def conflicts(self) -> list[Conflict]:
        from cfpdsl.answers.chance.notes import conflicts

        return conflicts(self)

    @cached_property
    def notes(self) -> list[str]:
        from cfpdsl.answers.chance.notes import notes

        return notes(self)
