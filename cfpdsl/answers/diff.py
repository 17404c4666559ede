"""How one answer differs from another."""

from __future__ import annotations

import json
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from cfpdsl.answers.answer import Answer
from cfpdsl.answers.states import Difference, differences
from cfpdsl.answers.stretches import Stretch, stretches
from cfpdsl.core.episode import Episode
from cfpdsl.core.monitor import EPSILON, Outcome, earned
from cfpdsl.core.task import Objective, subject
from cfpdsl.errors import Error
from cfpdsl.files import StrPath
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
    """How a run does on one preference. For a policy, `score` is a mean and the rest is absent."""

    satisfied: bool | None
    score: float
    breaks_at: int | None
    """The number of steps after which the preference is lost."""
    ran_out: bool = False
    """Whether it is lost only because the run ends: further steps could still have met it."""
    margin: Any = None
    """For a formula that compares numbers, its robustness on the run, as `ops.margin` gives it."""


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

    Under noise, `states` and `changes` compare the policies, and the other fields their `runs`.
    `forcing` names the required formula by which `why_not` forces an action.
    """

    def __init__(self, answer: Answer, other: Answer, forcing: str | None = None) -> None:
        if not isinstance(other, Answer):
            raise Error(
                f"An answer is compared with another, such as `result[0]`, and not with "
                f"{type(other).__name__}."
            )
        if other.problem.stochastic != answer.problem.stochastic:
            raise Error("One answer is for a random environment, and the other is not.")
        self.answer, self.other, self._forcing = answer, other, forcing

    @property
    def runs(self) -> tuple[Episode, Episode]:
        """The two episodes. Under noise, the reference's has the same draws as the answer's."""
        twin = self.answer.example.baseline if self.other is self.answer.reference else None
        return self.answer.run, twin or self.other.run

    @cached_property
    def asked(self) -> int | None:
        """For `why_not`: the step at which the run takes the action that was asked about."""
        problem = self.answer.problem
        for machine in problem.task.required:
            if machine.name == self._forcing and not problem.stochastic:
                return problem.monitor.events(self.answer.run, machine)[0][0] - 1
        return None

    @property
    def against_reference(self) -> bool:
        """Whether the other side is the reference."""
        if self.other.problem.stochastic:
            return not self.other.deviations
        ours, theirs = self.answer.reference.run, self.other.run
        return not theirs.deviating and ours.words == theirs.words

    @cached_property
    def deviations(self) -> tuple[Deviation, ...]:
        """Each step at which the answer does not do what its reference policy would."""
        return _deviations(self.answer, self._forcing, self.asked)

    @cached_property
    def other_deviations(self) -> tuple[Deviation, ...]:
        return _deviations(self.other)

    @cached_property
    def states(self) -> tuple[Difference, ...]:
        """In a stochastic model: where the policies differ, by expected visits."""
        return differences(self.answer, self.other)

    @cached_property
    def stretches(self) -> tuple[Stretch, ...]:
        """The two runs, cut where they part and rejoin."""
        return stretches(*self.runs, self.answer.problem.actions)

    @cached_property
    def changes(self) -> tuple[Change, ...]:
        """The answer's preferences, then any that only the other's query has."""
        task = self.answer.problem.task
        extra = [p for p in self.other.problem.task.prefs if subject(p) not in task.subjects]
        standing = _mean_standing if self.answer.problem.stochastic else _standing
        return tuple(
            Change(p.name, _kind(p), standing(self.answer, p), standing(self.other, p))
            for p in (*task.prefs, *extra)
        )

    @cached_property
    def required(self) -> tuple[Change, ...]:
        """The formulas that the answer had to satisfy, which the other run may not."""
        return tuple(
            Change(m.name, "formula", _standing(self.answer, m), _standing(self.other, m))
            for m in self.answer.problem.task.required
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
    def step_change(self) -> float:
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
            "preferences": [_change_data(change) for change in self.changes],
            "required": [_change_data(change) for change in self.required],
            "asked": self.asked,
            "deviations": [plain_data(vars(deviation)) for deviation in self.deviations],
            "other_deviations": [
                plain_data(vars(deviation)) for deviation in self.other_deviations
            ],
            "stretches": [plain_data(vars(stretch)) for stretch in self.stretches],
            "states": [
                {name: value for name, value in vars(state).items() if name != "observation"}
                for state in self.states
            ],
            "answer": _side_data(self.answer, self.runs[0]),
            "other": _side_data(self.other, self.runs[1]),
        }

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), indent=2, allow_nan=False)

    def to_markdown(self) -> str:
        from cfpdsl.show.diff import diff_markdown

        return diff_markdown(self)

    def draw(self, path: StrPath | None = None) -> Drawing:
        """Both runs as a picture, which is also written to `path` as SVG if there is one."""
        from cfpdsl.show.pictures import draw_diff

        return draw_diff(self).saved(path)

    def _repr_html_(self) -> str:
        from cfpdsl.show.diff import diff_html

        return diff_html(self)

    def __repr__(self) -> str:
        from cfpdsl.show.diff import diff_text

        return diff_text(self)


def _deviations(
    answer: Answer, forcing: str | None = None, asked: int | None = None
) -> tuple[Deviation, ...]:
    run, name = answer.run, answer.problem.actions.name
    found = []
    for step, instead in zip(run.deviating, answer.fallbacks):
        bought = [] if instead is None else _bought(answer, instead)
        arrives = step != asked and (forcing, None) in bought
        bought = [(pref, margin) for pref, margin in bought if pref != forcing]
        found.append(
            Deviation(
                step,
                run.words[step],
                name(run.proposed[step]),
                name(run.actions[step]),
                None if instead is None else tuple(pref for pref, _ in bought),
                tuple(margin for _, margin in bought),
                None if instead is None else not instead.finishes,
                arrives,
            )
        )
    return tuple(found)


def _bought(answer: Answer, instead: Outcome) -> list[tuple[str, float | None]]:
    task = answer.problem.task
    return [
        (pref.name, None if _kind(pref) == "formula" else ours - theirs)
        for pref, ours, theirs in zip(task.prefs, answer.scores, instead.scores)
        if ours > theirs + EPSILON
    ] + [(task.required[k].name, None) for k in instead.breaks]


def _kind(pref: Objective) -> str:
    if pref.kind == "numeric":
        return "sum"
    return "formula" if pref.boolean else "soft"


def _mean_standing(answer: Answer, pref: Objective) -> Standing | None:
    standings = zip(answer.problem.task.subjects, answer.satisfied, answer.scores)
    return next((Standing(aim, x, None) for own, aim, x in standings if own == subject(pref)), None)


def _standing(answer: Answer, pref: Objective) -> Standing | None:
    """A preference of another query is judged too, if the run is known to have its labels."""
    run, monitor = answer.run, answer.problem.monitor
    try:
        if isinstance(pref, Return):
            return Standing(None, sum(earned(pref, reward) for reward in run.rewards), None)
        letters = monitor.reader.covering(pref.atoms).letters(run)
    except Error:  # its rewards have another shape
        return None
    if foreign := [a for a in pref.atoms if not a.of_step and a not in answer.problem.task.atoms]:
        valuations = (*run.valuations, *answer.analysis.valuations)
        seen = set().union(*(v.labels for v in valuations), *(v.numbers() for v in run.valuations))
        if not all(seen.issuperset(atom.variables or [atom.label]) for atom in foreign):
            return None
    if pref.kind == "numeric":
        return Standing(None, pref.total(letters), None)
    lost = next((step for step, met in monitor.events(run, pref) if not met), None)
    score = float(lost is None) if pref.boolean else pref.total(letters)
    ran_out = pref.boolean and lost == len(run) and not monitor.settled(run, pref)
    return Standing(lost is None, score, lost, ran_out, monitor.margin(run, pref))


def _change_data(change: Change) -> dict[str, Any]:
    def side(standing: Standing | None) -> Any:
        return standing and vars(standing) | {"margin": margin_data(standing.margin)}

    sides = {"answer": side(change.answer), "other": side(change.other)}
    return plain_data(vars(change) | sides)  # type: ignore[no-any-return]


def margin_data(margin: Any) -> dict[str, Any] | None:
    if margin is None or margin.atom is None:
        return None
    return {"value": plain_data(margin.value), "step": margin.step, "text": str(margin)}


def _side_data(answer: Answer, run: Episode) -> dict[str, Any]:
    figures = ("deviations", "steps", "finishes", "target", "probability", "probabilities")
    return {name: plain_data(getattr(answer, name)) for name in figures} | {
        "return": plain_data(answer.total_reward),
        "intervals": plain_data(answer.intervals) if answer.evaluation.bounds else None,
        "rules": list(map(str, answer.rules)),
        "ends": run.end,
        "actions": list(map(answer.problem.actions.name, run.actions)),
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
