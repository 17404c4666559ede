"""The answers to a query, with all that is known about them."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, overload

from cfpdsl.answers.answer import Answer
from cfpdsl.answers.conflicts import Conflict, explain, unmet
from cfpdsl.answers.curve import Curve
from cfpdsl.core.problem import Candidate, Problem, Solution
from cfpdsl.core.task import subject, task_of
from cfpdsl.errors import CfpWarning, Error, did_you_mean
from cfpdsl.files import StrPath, write_atomic
from cfpdsl.ops import Atom

if TYPE_CHECKING:
    from cfpdsl.show.svg import Drawing


class Result(Sequence[Answer]):
    """A sequence of answers, sorted by deviations and then by steps.

    It is made from a solution whose candidates and reference all have their evaluations. `unseen`
    are the atoms that are true in no explored state.
    """

    def __init__(self, problem: Problem, solution: Solution, unseen: Iterable[Atom] = ()) -> None:
        assert solution.reference is not None
        self.problem, self.solution, self.unseen = problem, solution, tuple(unseen)
        self.guarantee, self.analysis = solution.guarantee, solution.analysis
        self.training = solution.training
        """What an online learner kept of its training."""
        candidates = sorted(solution.candidates, key=_order)
        deviations = [_order(each)[0] for each in candidates[:1] + candidates[-1:]]
        answer = partial(Answer, problem, guarantee=self.guarantee, analysis=self.analysis)
        self.reference = answer(solution.reference, alone=not any(deviations))
        """The reference itself, whether or not it counts as an answer."""
        self._answers = []
        for row, candidate in enumerate(candidates, any(deviations[:1])):
            own = candidate is solution.reference
            each = self.reference if own else answer(candidate, baseline=self.reference, row=row)
            own = own or (not each.deviations and each == self.reference)
            self._answers.append(self.reference if own else each)

    @property
    def random(self) -> bool:
        """Whether answers are policies with probabilities, and not single runs."""
        return self.problem.stochastic

    @property
    def sampled(self) -> bool:
        """Whether the figures are estimates from episodes."""
        return self.reference.evaluation.bounds is not None

    @property
    def question(self) -> str:
        """Which it answers: from one "start", in "hindsight", or from all "starts"."""
        return self.problem.question

    @property
    def exact(self) -> bool:
        """Whether it is proven that nothing could change the front."""
        return self.guarantee.exact

    @property
    def exact_up_to(self) -> int | None:
        """The deviations up to which the front is proven; -1 for none, and None for all."""
        return self.guarantee.exact_up_to

    @property
    def stopped(self) -> str | None:
        """Why the result is not exact, in words."""
        from cfpdsl.show.guarantees import stopped_text

        return None if self.exact else stopped_text(self.guarantee)

    @property
    def names(self) -> tuple[str, ...]:
        """The name of each preference."""
        return self.problem.task.names

    @property
    def horizon(self) -> int | None:
        """The horizon in force."""
        return self.problem.task.horizon

    @property
    def rule(self) -> str:
        """What a run had to do to finish the task."""
        from cfpdsl.show.guarantees import rule_text

        return rule_text(self.problem.task.ending)

    @property
    def warnings(self) -> list[str]:
        return [f"{atom} is never true in any explored state." for atom in self.unseen]

    def satisfying(self, *prefs: Any) -> list[Answer]:
        """The answers that satisfy all of some preferences, fewest deviations first.

        Of patches, which trade success for deviations, the likeliest comes first.

        Args:
            *prefs: Each as its formula, text, name or position.
        """
        target = self._target(prefs)
        found = [answer for answer in self if target & ~answer.mask == 0]
        return sorted(found, key=lambda a: -a.probability) if self.question == "starts" else found

    def curve(self, *prefs: Any) -> Curve:
        """The trade-off between expected deviations and probability, in a stochastic model.

        Args:
            *prefs: The preferences to satisfy, as `satisfying` takes them.
        """
        target = self._target(prefs)
        own = [answer.curve() for answer in self if answer.mask == target]
        return own[0] if own else Curve.of(self.reference, target)

    def _target(self, prefs: Iterable[Any]) -> int:
        return sum({1 << self._position(pref) % len(self.names) for pref in prefs})

    def _position(self, pref: Any) -> int:
        prefs, names = self.problem.task.prefs, self.names
        if isinstance(pref, int) and -len(prefs) <= pref < len(prefs):
            position = pref
        elif isinstance(pref, str) and pref in names:
            position = names.index(pref)
        else:
            try:
                (asked,) = task_of([pref]).prefs
                position = self.problem.task.subjects.index(subject(asked))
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
        return [explain(self, members) for members in unmet(self)]

    @cached_property
    def notes(self) -> list[str]:
        """What a reader of the table should also know."""
        from cfpdsl.show.notes import notes

        return notes(self)

    def save(self, path: StrPath) -> None:
        """Write the result to `path` as JSON, for `load_result`."""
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
        """The runs as a picture, which is also written to `path` as SVG if there is one.

        `answers` picks some, as answers or numbers. `apart` gives each its own map.
        """
        from cfpdsl.show.pictures import draw_result

        return draw_result(self, answers, apart).saved(path)

    def plot(self, path: StrPath | None = None, *, y: str | None = None) -> Drawing:
        """The trade-off chart, which is also written to `path` as SVG if there is one.

        `y` is a preference's name, "met" for how many are met, "return" or "steps".
        """
        from cfpdsl.show.tradeoffs import tradeoff

        return tradeoff(self, y).saved(path)

    def _repr_html_(self) -> str:
        from cfpdsl.show.opening import result_card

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


def _order(candidate: Candidate) -> tuple[Any, ...]:
    assert candidate.evaluation is not None
    figures = candidate.evaluation.figures
    return figures.deviations, figures.steps, figures.scores, candidate.target or 0


def warned(result: Result) -> Result:
    """Give the result's warnings, at the line that called the caller."""
    for text in result.warnings:
        warnings.warn(text, CfpWarning, stacklevel=3)
    return result
