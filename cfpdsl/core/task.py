"""What a query asks for: the user's arguments, checked and compiled."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any

from cfpdsl.core.ending import ANY_END, Ending, Goal
from cfpdsl.core.step import FAILURE
from cfpdsl.errors import Error, LimitError, named, whole
from cfpdsl.ops import Atom, Formula, G, Return, Rule, Soft, props, weaken
from cfpdsl.rm import RewardMachine, to_rm

FAR = 2**30
"""More steps or deviations than any run has."""
MAX_PREFERENCES = 62
SLACK = 0.01
"""Without `min_probability`, how far below the best probability an answer's may be."""
Objective = RewardMachine | Return


@dataclass(frozen=True)
class Task:
    """What a query asks for. `ending` and the horizon in force are set once the environment is."""

    prefs: tuple[Objective, ...]
    required: tuple[RewardMachine, ...] = ()
    goal: Formula | Goal | None = None
    horizon: int | None = None
    max_deviations: int | None = None
    min_probability: float | None = None
    ending: Ending = ANY_END

    @cached_property
    def constraints(self) -> tuple[RewardMachine, ...]:
        """What every answer satisfies: the required formulas, then "no declared failure"."""
        avoids = (to_rm(G(~props(FAILURE))),) if self.ending.avoid else ()
        return (*self.required, *avoids)

    @cached_property
    def machines(self) -> tuple[RewardMachine, ...]:
        """The preferences' machines, then the constraints."""
        return (*(p for p in self.prefs if isinstance(p, RewardMachine)), *self.constraints)

    @cached_property
    def atoms(self) -> tuple[Atom, ...]:
        """Those that the user named, and that of a label named `goal` where it is the goal."""
        goals = [goal for goal in (self.goal, self.ending.goal) if isinstance(goal, Formula)]
        parts: list[Objective | Formula] = [*self.prefs, *self.required, *goals]
        return tuple(dict.fromkeys(atom for part in parts for atom in part.atoms))

    @property
    def most(self) -> int:
        """`max_deviations`, or FAR."""
        return FAR if self.max_deviations is None else self.max_deviations

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(pref.name for pref in self.prefs)

    @property
    def subjects(self) -> tuple[Any, ...]:
        """What each preference asks for, whatever it is called."""
        return tuple(map(subject, self.prefs))

    def demanding(self, machines: Iterable[RewardMachine]) -> Task:
        """The task of finding any run that satisfies these as well as the required formulas."""
        return replace(self, prefs=(), required=(*self.required, *machines), max_deviations=None)


def subject(pref: Objective) -> Any:
    if isinstance(pref, Return):
        return pref
    return pref.name if pref.source is None else pref.source


def strict(pref: Objective) -> RewardMachine:
    """The formula that a run satisfies exactly if it satisfies the preference, which is no sum."""
    assert isinstance(pref, RewardMachine)
    return to_rm(G(pref.source.body)) if isinstance(pref.source, Soft) else pref


def weakened(machines: Sequence[RewardMachine]) -> tuple[RewardMachine, ...]:
    """The machines with WX for each strong X; nothing if that changes none of them."""
    weak = tuple(m if m.formula is None else to_rm(weaken(m.formula)) for m in machines)
    return weak if [m.formula for m in weak] != [m.formula for m in machines] else ()


def task_of(
    prefs: Iterable[Any],
    require: Any = (),
    goal: Any = None,
    horizon: int | None = None,
    max_deviations: int | None = None,
    min_probability: float | None = None,
    rules: list[Rule] | None = None,
) -> Task:
    """Compile the preferences. A spec brings its own required formulas and goal.

    Its rules are added to `rules`; with none to add them to, they are refused.
    """
    objectives, required, goals = [], list(flattened(require)), []
    for pref in flattened(prefs):
        if _is_spec(pref):
            if not (pref.prefs or pref.requires or pref.goal is not None or pref.rules):
                raise Error("The spec is empty. Write a preference in it, such as `F(goal)`.")
            if rules is not None:
                rules += pref.rules
            elif pref.rules:
                raise Error(
                    "The spec has rules, which only `verify` applies. Keep them in a file of their "
                    "own, and pass `cfpdsl.patched(env, policy, rules)` as the policy."
                )
            objectives += pref.prefs
            required += pref.requires
            goals += [] if pref.goal is None else [pref.goal]
        else:
            objectives.append(pref)
    required = [
        part for r in required for part in ((*r.prefs, *r.requires) if _is_spec(r) else (r,))
    ]
    if len(objectives) > MAX_PREFERENCES:
        raise LimitError(
            f"There are {len(objectives)} preferences, and the limit is {MAX_PREFERENCES}. "
            f"Join those that belong together with `&`, or move them to {named('require')}."
        )
    if goal is None and len(set(goals)) > 1:
        raise Error(f"The specs name different goals. Choose one with {named('goal')}.")
    return Task(
        tuple(p if isinstance(p, Return) else to_rm(p) for p in objectives),
        tuple(map(_required, required)),
        _goal(goals[0] if goal is None and goals else goal),
        _limit("horizon", horizon, 1),
        _limit("max_deviations", max_deviations, 0),
        _probability(min_probability),
    )


def flattened(given: Any) -> Iterator[Any]:
    """Each preference or spec, out of any lists, sets and dicts by name."""
    if isinstance(given, dict):
        for name, pref in given.items():
            yield (pref if isinstance(pref, Return) else to_rm(pref)).named(name)
    elif isinstance(given, list | tuple | Iterator):
        for item in given:
            yield from flattened(item)
    elif isinstance(given, set | frozenset):
        yield from sorted(given, key=str)
    elif isinstance(given, str) and given.endswith(".cfp"):
        raise Error(f"{given!r} looks like a file. Pass `cfpdsl.load({given!r})`.")
    elif given is not None:
        yield given


def _is_spec(given: Any) -> bool:
    spec = sys.modules.get("cfpdsl.spec")  # without a spec in hand, the parser needn't load
    return spec is not None and isinstance(given, spec.Spec)


def _required(given: Any) -> RewardMachine:
    if isinstance(given, Return) or not (machine := to_rm(given)).boolean:
        raise Error(
            f"{named('require')} takes formulas, and {given} is a count or a sum. To bound a "
            "count, use `at_most(n, ...)`."
        )
    return machine


def _goal(given: Any) -> Formula | Goal | None:
    if isinstance(given, str):
        from cfpdsl.spec import parse

        given = parse(given)
    if isinstance(given, Goal | None) or (isinstance(given, Formula) and not given.temporal):
        return given
    raise Error(
        f"{named('goal')} takes a formula about the last state, with no temporal operator, such as "
        f"{named('goal', 'at_exit')}, and not {given}. Put a temporal formula in "
        f"{named('require')}, and define a function in {named('labels')}."
    )


def _limit(name: str, value: Any, least: int) -> int | None:
    return None if value is None else min(whole(name, value, least), FAR - 1)


def _probability(value: Any) -> float | None:
    if value is not None and (
        isinstance(value, bool) or not (isinstance(value, Real) and 0 < float(value) <= 1)
    ):
        raise Error(f"`min_probability=` takes a number above 0 and at most 1, not {value!r}.")
    return None if value is None else float(value)
