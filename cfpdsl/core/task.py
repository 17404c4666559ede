"""What a query asks for: the user's arguments, checked and compiled."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from cfpdsl.core.ending import Ending, Goal, choose_ending
from cfpdsl.core.episode import Run
from cfpdsl.errors import Error, LimitError
from cfpdsl.model.table import FAR
from cfpdsl.ops import Atom, Formula, Return
from cfpdsl.rm import RewardMachine, to_rm
from cfpdsl.sim.simulator import World, whole

MAX_PREFERENCES = 62
Objective = RewardMachine | Return


@dataclass(frozen=True)
class Request:
    """The part of a query that needs no environment."""

    prefs: tuple[Objective, ...]
    required: tuple[RewardMachine, ...] = ()
    goal: Formula | Goal | Ending | None = None
    horizon: int | None = None
    max_deviations: int | None = None

    @property
    def machines(self) -> tuple[RewardMachine, ...]:
        """The preferences' machines, then those of the required formulas."""
        return (*(p for p in self.prefs if isinstance(p, RewardMachine)), *self.required)

    @property
    def atoms(self) -> tuple[Atom, ...]:
        parts: list[RewardMachine | Formula] = [
            *self.machines,
            *([self.goal] if isinstance(self.goal, Formula) else []),
        ]
        return tuple(dict.fromkeys(atom for part in parts for atom in part.atoms))

    def horizon_in(self, world: World) -> int | None:
        """The horizon in force: no run outlasts the environment's time limit."""
        return min((n for n in (self.horizon, world.limit) if n is not None), default=None)

    def task(self, world: World, reference: Run) -> Task:
        horizon = self.horizon_in(world)
        ending = choose_ending(self.goal, reference, horizon, world.profile.default_goal)
        return Task(
            self.prefs, self.required, self.goal, horizon, self.max_deviations, ending=ending
        )


@dataclass(frozen=True, kw_only=True)
class Task(Request):
    """A request with the horizon in force and its rule for finishing."""

    ending: Ending

    def demanding(self, machines: Iterable[RewardMachine]) -> Task:
        """The task of finding any run that satisfies these as well as the required formulas."""
        return replace(self, prefs=(), required=(*self.required, *machines), max_deviations=None)


def request(
    prefs: Iterable[Any],
    require: Any = (),
    goal: Any = None,
    horizon: int | None = None,
    max_deviations: int | None = None,
) -> Request:
    """Compile the preferences. A spec brings its own required formulas and goal."""
    objectives, required, goals = [], list(flattened(require)), []
    for pref in flattened(prefs):
        if _is_spec(pref):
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
            "Join those that belong together with `&`, or move them to `require=`."
        )
    if goal is None and len(set(goals)) > 1:
        raise Error("The specs name different goals. Choose one with `goal=`.")
    return Request(
        tuple(p if isinstance(p, Return) else to_rm(p) for p in objectives),
        tuple(map(_required, required)),
        _goal(goals[0] if goal is None and goals else goal),
        None if horizon is None else min(whole("horizon", horizon, 1), FAR - 1),
        None
        if max_deviations is None
        else min(whole("max_deviations", max_deviations, 0), FAR - 1),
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
            f"`require=` takes formulas, and {given} is a count or a sum. To bound a count, use "
            "`at_most(n, ...)`."
        )
    return machine


def _goal(given: Any) -> Formula | Goal | None:
    if isinstance(given, str):
        from cfpdsl.spec import parse

        given = parse(given)
    if isinstance(given, Goal | None) or (isinstance(given, Formula) and not given.temporal):
        return given
    raise Error(
        f"`goal=` takes a formula about the last state, with no temporal operator, such as "
        f"`goal='at_exit'`, and not {given}. Put a temporal formula in `require=`, and define a "
        "function in `labels=`."
    )
