"""How one answer differs from another."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from cfpdsl.answers.answer import Answer
from cfpdsl.answers.question import subject
from cfpdsl.answers.stretches import Stretch, stretches
from cfpdsl.answers.verdicts import breaks_at
from cfpdsl.core.task import Objective
from cfpdsl.errors import Error
from cfpdsl.files import StrPath
from cfpdsl.learn.pareto.fallback import Fallback, fallbacks
from cfpdsl.learn.pareto.kernel import EPSILON
from cfpdsl.ops import Return

if TYPE_CHECKING:
    from cfpdsl.show.svg import Drawing


@dataclass(frozen=True)
class Deviation:
    """A step at which an answer does not do what the reference would. Steps count from 0."""

    step: int
    state: str
    """In words. `answer.observations[step]` is the observation."""
    reference_action: str
    action: str
    buys: tuple[str, ...] | None
    """The preferences and required formulas that fare worse if the agent follows the reference
    from this step on. None if what the reference would do from here was never explored."""
    margins: tuple[float | None, ...]
    """For each of `buys` that is a count or a sum, by how much."""
    needed_to_finish: bool | None
    """Whether following the reference from this step on would not finish the task."""
    needed_to_arrive: bool = False
    """For `why_not`: whether it is on the way to the state that was asked about."""


@dataclass(frozen=True)
class Standing:
    """How a run does on one preference."""

    satisfied: bool | None
    score: float
    breaks_at: int | None
    """The number of steps after which the preference is lost."""
    ran_out: bool = False
    """Whether it is lost only because the run ends: further steps could still have met it."""


@dataclass(frozen=True)
class Change:
    """One preference, in both runs. A run has None if its query can't judge the preference."""

    name: str
    kind: str
    """"formula", "soft" or "sum"."""
    answer: Standing | None
    other: Standing | None

    @property
    def gain(self) -> float:
        """The answer's score less the other's."""
        gain = self.answer.score - self.other.score if self.answer and self.other else 0.0
        return gain if abs(gain) > EPSILON else 0.0


class Diff:
    """How `answer` differs from `other`. Print it, or read its fields.

    `forcing` names the required formula by which `why_not` forces an action.
    """

    def __init__(self, answer: Answer, other: Answer, forcing: str | None = None) -> None:
        if not isinstance(other, Answer):
            raise Error(
                f"An answer is compared with another, such as `result[0]`, and not with "
                f"{type(other).__name__}."
            )
        if type(other) is not type(answer):
            raise Error("One answer is for a random environment, and the other is not.")
        self.answer, self.other, self._forcing = answer, other, forcing

    @cached_property
    def asked(self) -> int | None:
        """For `why_not`: the step at which the answer takes the action that was asked about."""
        for machine in self.answer.question.task.required:
            if machine.name == self._forcing:
                states = machine.run(self.answer.trace)
                return next(n for n, at in enumerate(states) if at in machine.accepting) - 1
        return None

    @property
    def against_reference(self) -> bool:
        """Whether the other run is the reference's own."""
        ours, theirs = self.answer.question.reference, self.other.run
        return not theirs.deviating and (ours.moves, ours.words) == (theirs.moves, theirs.words)

    @cached_property
    def deviations(self) -> tuple[Deviation, ...]:
        """Each step at which the answer does not do what its reference policy would."""
        return _deviations(self.answer, self._forcing, self.asked)

    @cached_property
    def other_deviations(self) -> tuple[Deviation, ...]:
        return _deviations(self.other)

    @cached_property
    def stretches(self) -> tuple[Stretch, ...]:
        """The two runs, cut where they part and rejoin."""
        return stretches(self.answer, self.other)

    @cached_property
    def changes(self) -> tuple[Change, ...]:
        """The answer's preferences, then any that only the other's query has."""
        prefs, known = list(self.answer.question.task.prefs), self.answer.question.subjects
        prefs += [pref for pref in self.other.question.task.prefs if subject(pref) not in known]
        return tuple(
            Change(p.name, _kind(p), _standing(self.answer, p), _standing(self.other, p))
            for p in prefs
        )

    @cached_property
    def required(self) -> tuple[Change, ...]:
        """The formulas that the answer had to satisfy, which the other run may not."""
        return tuple(
            Change(m.name, "formula", _standing(self.answer, m), _standing(self.other, m))
            for m in self.answer.question.task.required
            if m.name != self._forcing
        )

    @property
    def gained(self) -> tuple[str, ...]:
        """The preferences on which the answer does better than the other."""
        return tuple(change.name for change in self.changes if change.gain > 0)

    @property
    def lost(self) -> tuple[str, ...]:
        """The preferences on which it does worse."""
        return tuple(change.name for change in self.changes if change.gain < 0)

    @property
    def step_change(self) -> int:
        return self.answer.steps - self.other.steps

    @property
    def return_change(self) -> Any:
        """A number, or an array for vector rewards; None if the two pay in different shapes."""
        ours, theirs = self.answer.total_reward, self.other.total_reward
        return ours - theirs if np.shape(ours) == np.shape(theirs) else None

    def to_dict(self) -> dict[str, Any]:
        """Plain data, fit for JSON. A stretch's steps are `[first, last + 1]`."""
        return {
            "against": "reference" if self.against_reference else "answer",
            "gained": list(self.gained),
            "lost": list(self.lost),
            "step_change": self.step_change,
            "return_change": plain_data(self.return_change),
            "preferences": [plain_data(asdict(change)) for change in self.changes],
            "required": [plain_data(asdict(change)) for change in self.required],
            "asked": self.asked,
            "deviations": [plain_data(vars(deviation)) for deviation in self.deviations],
            "other_deviations": [
                plain_data(vars(deviation)) for deviation in self.other_deviations
            ],
            "stretches": [plain_data(vars(stretch)) for stretch in self.stretches],
            "answer": _run_data(self.answer),
            "other": _run_data(self.other),
        }

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), indent=2, allow_nan=False)

    def to_markdown(self) -> str:
        from cfpdsl.show.diff import diff_markdown

        return diff_markdown(self)

    def draw(self, path: StrPath | None = None) -> Drawing:
        """Both paths over the grid, which are also written to `path` as SVG if there is one."""
        from cfpdsl.show.pictures import draw_diff

        return draw_diff(self).saved(path)

    def _repr_html_(self) -> str:
        from cfpdsl.show.markup import diff_html, for_notebook

        return for_notebook(diff_html(self))

    def __repr__(self) -> str:
        from cfpdsl.show.diff import diff_text

        return diff_text(self)


def _deviations(
    answer: Answer, forcing: str | None = None, asked: int | None = None
) -> tuple[Deviation, ...]:
    run, names = answer.run, answer.question.actions.names
    found = []
    for step, instead in zip(run.deviating, fallbacks(answer)):
        bought = [] if instead is None else _bought(answer, instead)
        arrives = step != asked and (forcing, None) in bought
        bought = [(name, margin) for name, margin in bought if name != forcing]
        found.append(
            Deviation(
                step,
                run.words[step],
                names[run.advised[step]],
                names[run.moves[step]],
                None if instead is None else tuple(name for name, _ in bought),
                tuple(margin for _, margin in bought),
                None if instead is None else not instead.finishes,
                arrives,
            )
        )
    return tuple(found)


def _bought(answer: Answer, instead: Fallback) -> list[tuple[str, float | None]]:
    return [
        (pref.name, None if _kind(pref) == "formula" else ours - theirs)
        for pref, ours, theirs in zip(answer.question.task.prefs, answer.scores, instead.scores)
        if theirs is not None and ours > theirs + EPSILON
    ] + [(name, None) for name in instead.breaks]


def _kind(pref: Objective) -> str:
    if pref.kind == "numeric":
        return "sum"
    return "formula" if pref.boolean else "soft"


def _standing(answer: Answer, pref: Objective) -> Standing | None:
    """A preference of another query is judged too, if the run is known to have its labels."""
    question, run = answer.question, answer.run
    if isinstance(pref, Return):
        total = answer.total_reward
        return None if np.ndim(total) else Standing(None, float(total), None)
    trace = answer.trace
    if not any(pref is own for own in question.task.machines):
        seen = {atom.label for atom in question.task.atoms}.union(*run.letters)
        seen.update(*(question.table.letters if question.table else ()))
        for atom in pref.atoms:
            judged = atom.kind == "did" or (atom.of_step and np.size(run.rewards[0]) == 1)
            if not judged and atom.label not in seen:
                return None
        trace = run.trace(pref.atoms, question.actions)
    lost = breaks_at(pref, trace)
    score = float(lost is None) if pref.boolean else pref.total(trace)
    ran_out = pref.boolean and lost == len(run) and pref.verdict(pref.run(trace)[-1]) is None
    return Standing(None if pref.kind == "numeric" else lost is None, score, lost, ran_out)


def _run_data(answer: Answer) -> dict[str, Any]:
    run = answer.run
    return {
        "deviations": answer.deviations,
        "steps": answer.steps,
        "return": plain_data(answer.total_reward),
        "ends": run.end,
        "finishes": answer.finishes,
        "actions": [answer.question.actions.names[move] for move in run.moves],
        "states": list(run.words),
    }


def plain_data(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return plain_data(value.tolist())
    if isinstance(value, dict):
        return {key: plain_data(part) for key, part in value.items()}
    if isinstance(value, range):
        return [value.start, value.stop]
    if isinstance(value, tuple | list):
        return [plain_data(part) for part in value]
    return None if isinstance(value, float) and not np.isfinite(value) else value
