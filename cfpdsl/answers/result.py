"""The answers to a query, with all that is known about them."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar, overload

from cfpdsl.answers.answer import Answer
from cfpdsl.answers.question import Question, subject
from cfpdsl.core.task import request
from cfpdsl.errors import CfpWarning, Error, did_you_mean
from cfpdsl.files import StrPath, write_atomic

if TYPE_CHECKING:
    from cfpdsl.answers.conflicts import Conflict
    from cfpdsl.show.svg import Drawing


class Result(Sequence[Answer]):
    """A sequence of answers, sorted by deviations and then by steps."""

    random = False
    """Whether the environment is random, so that answers have probabilities."""

    def __init__(
        self,
        question: Question,
        answers: Iterable[Answer],
        exact_up_to: int | None = None,
        stopped: str | None = None,
        training: Any = None,
    ) -> None:
        self.question = question
        self._answers = sorted(answers, key=lambda a: (a.deviations, a.steps, a.scores))
        self.exact_up_to = exact_up_to
        """The deviations up to which the front is proven; -1 for none, and None for all."""
        self.stopped = stopped
        """Why the result is not exact."""
        self.training = training
        """What an online learner kept of its training."""

    @property
    def exact(self) -> bool:
        """Whether nothing unexplored could change the front."""
        return self.exact_up_to is None

    @cached_property
    def reference(self) -> Answer:
        """The reference's own run, whether or not it counts as an answer."""
        if self._answers and self._answers[0].deviations == 0:
            return self._answers[0]
        return Answer(self.question, self.question.reference)

    @property
    def names(self) -> tuple[str, ...]:
        """The name of each preference."""
        return self.question.names

    @property
    def horizon(self) -> int | None:
        """The horizon in force."""
        return self.question.task.horizon

    @property
    def rule(self) -> str:
        """What a run had to do to finish the task."""
        return self.question.task.ending.text

    def satisfying(self, *prefs: Any) -> list[Answer]:
        """The answers that satisfy all these preferences, fewest deviations first.

        Name each by its formula, text, name or position.
        """
        wanted = [self._position(pref) for pref in prefs]
        return [answer for answer in self if all(answer.satisfied[i] for i in wanted)]

    def odds(self, wanted: Sequence[int]) -> tuple[float, float, float | None]:
        """The probability that the preferences at these positions all hold, under the reference
        and under the answer for them; and that answer's deviations, if there is one.
        """
        own, answers = all(self.reference.satisfied[i] for i in wanted), self.satisfying(*wanted)
        return own, bool(answers), answers[0].deviations if answers else None

    def _position(self, pref: Any) -> int:
        prefs, names = self.question.task.prefs, self.names
        if isinstance(pref, int) and -len(prefs) <= pref < len(prefs):
            position = pref
        elif isinstance(pref, str) and pref in names:
            position = names.index(pref)
        else:
            try:
                (asked,) = request([pref]).prefs
                position = self.question.subjects.index(subject(asked))
            except (Error, TypeError, ValueError):
                hint = did_you_mean(str(pref), names)
                raise Error(
                    f"{pref} is not one of this query's preferences.{hint} "
                    f"They are: {', '.join(names)}."
                ) from None
        if prefs[position].kind == "numeric":
            raise Error(f"{names[position]} is a sum, with no verdict. See `answer.scores`.")
        return position

    @cached_property
    def conflicts(self) -> list[Conflict]:
        """Each minimal set of preferences that no answer satisfies together, smallest first."""
        from cfpdsl.answers.conflicts import conflicts

        return conflicts(self)

    @cached_property
    def notes(self) -> list[str]:
        """What a reader of the table should also know."""
        from cfpdsl.answers.notes import notes

        return notes(self)

    def save(self, path: StrPath) -> None:
        """Write the result as JSON, for `load_result`."""
        from cfpdsl.store import save_result

        save_result(self, path)

    def to_html(self, path: StrPath | None = None) -> str:
        """One self-contained page, which is also written to `path` if there is one."""
        from cfpdsl.show.page import page

        html = page(self)
        if path is not None:
            write_atomic(path, html)
        return html

    def draw(
        self, path: StrPath | None = None, *, answers: Any = None, apart: bool | None = None
    ) -> Drawing:
        """The paths over the grid, which are also written to `path` as SVG if there is one.

        `answers` picks some, as answers or numbers. `apart` gives each its own map.
        """
        from cfpdsl.show.pictures import draw_result

        return draw_result(self, answers, apart).saved(path)

    def plot(self, path: StrPath | None = None, *, y: str | None = None) -> Drawing:
        """The trade-off chart, which is also written to `path` as SVG if there is one.

        `y` is a preference's name, "met" for how many are met, "return" or "steps".
        """
        from cfpdsl.show.pictures import tradeoff

        return tradeoff(self, y).saved(path)

    def _repr_html_(self) -> str:
        from cfpdsl.show.markup import result_card

        return result_card(self)

    @overload
    def __getitem__(self, index: int) -> Answer: ...
    @overload
    def __getitem__(self, index: slice) -> list[Answer]: ...
    def __getitem__(self, index: int | slice) -> Answer | list[Answer]:
        try:
            return self._answers[index]
        except IndexError:
            why = f"there are {len(self)}" if self._answers else self.conflicts[0]
            raise IndexError(f"There is no answer {index}: {why}") from None

    def __len__(self) -> int:
        return len(self._answers)

    def __iter__(self) -> Iterator[Answer]:
        return iter(self._answers)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Result):
            return NotImplemented
        return (self._answers, self.exact_up_to) == (other._answers, other.exact_up_to)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickling gives what saving and loading gives, without the environment or the policy."""
        from cfpdsl.store import reduced

        return reduced(self)

    def __repr__(self) -> str:
        from cfpdsl.show.table import result_text

        return result_text(self)


_Result = TypeVar("_Result", bound=Result)


def warned(result: _Result) -> _Result:
    """Give the result's warnings, at the line that called the caller."""
    for text in result.question.warnings:
        warnings.warn(text, CfpWarning, stacklevel=3)
    return result
