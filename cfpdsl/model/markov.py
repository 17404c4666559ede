"""The Markov check: whether any attribute of the environment varies within a state.

The attributes are read at every new transition. If each is the same on all arrivals at a state,
then the key decides them, and so holds all that the environment does.
"""

from __future__ import annotations

import marshal
from collections.abc import Collection, Hashable, Iterable, Iterator, Sized
from contextlib import suppress
from enum import Enum
from functools import cache
from operator import attrgetter
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from cfpdsl.sim.generators import GENERATORS
from cfpdsl.sim.introspection import fields, parts
from cfpdsl.sim.simulator import Simulator

_CODE = type, ModuleType, FunctionType, MethodType, BuiltinFunctionType
_ATOMIC = frozenset({int, float, bool, str, bytes, type(None), range})
_CREDIT, _EACH_STEP = 1_000_000, 200
"""The items of a large constant, such as a table of transitions, that are compared at every
transition before it is read only between episodes; and those that each transition adds."""


class Attribute:
    def __init__(self, name: str, holder: Any, field: str, apart: Collection[int]) -> None:
        self.name, self._holder, self._field, self._apart = name, holder, field, apart
        self._get = attrgetter(field)
        self._first = value = self._get(holder)
        self._digest = self.read()
        self.frozen = _frozen(value)
        self._copy = _NOTHING
        with suppress(RecursionError):  # it holds itself
            self._copy = _copy(value)
        self.cost = 1 if self.frozen else _cost(self._digest, value)
        self.by_state: dict[int, int] = {}

    def read(self) -> Hashable:
        try:
            return _digest(self._get(self._holder), dict.fromkeys(self._apart, -1))
        except AttributeError:
            return None

    def changed(self) -> bool:
        """Whether it differs from what it first was."""
        try:
            value = self._get(self._holder)
            if value is self._first if self.frozen else (value == self._copy) is True:
                return False
        except (AttributeError, TypeError, ValueError):
            pass
        return self.read() != self._digest

    def __len__(self) -> int:
        """How many fields its value has now."""
        try:
            return len(fields(self._get(self._holder)))
        except AttributeError:
            return 0

    def split(self, holders: list[Sized], depth: int = 2) -> Iterator[Attribute]:
        """A large object field by field, so that its tables aren't read along with its clock."""
        value, names = self._first, list(fields(self._first))
        opaque = isinstance(value, Iterable) or callable(value) or hasattr(value, "__array__")
        named = names and all(str(name).isidentifier() for name in names)
        if opaque or not named or self.cost <= _EACH_STEP or not depth:
            yield self
            return
        holders.append(self)
        for name in ("__class__", *names):
            path = f"{self._field}.{name}"
            part = Attribute(f"{self.name}.{name}", self._holder, path, self._apart)
            yield from part.split(holders, depth - 1)

    def start_recording(self, states: Collection[int]) -> None:
        """Once it changes: it had its first value in all the states so far."""
        self.by_state = dict.fromkeys(states, hash(self._digest))


class MarkovCheck:
    def __init__(self, simulator: Simulator) -> None:
        self.varying: list[Attribute] = []
        """The attributes that have had two values in one state."""
        self._simulator = simulator
        self._small: list[Attribute] = []  # these two have never changed
        self._large: list[Attribute] = []
        self._changing: list[Attribute] = []
        self._states: set[int] = set()
        self._names: set[str] = set()
        self._holders: list[Any] = []
        self._count = -1
        self._credit = self._large_cost = 0
        self._skipped = self._unread = False

    def arrive(self, state: int) -> None:
        """Read the attributes in a state that the episode goes on from."""
        count = 0
        for holder in self._holders:  # quicker than `sum`, for so few
            count += len(holder)
        if count != self._count:
            self._collect()
        if self._large:
            self._credit += _EACH_STEP
            if self._credit < self._large_cost:
                self._skipped = self._unread = True
            else:
                self._credit -= self._large_cost
                self._find_changes(self._large, self._skipped)
        if self._small:
            self._find_changes(self._small, False)
        self._states.add(state)
        for attribute in self._changing:
            code = hash(attribute.read())
            if attribute.by_state.setdefault(state, code) != code:
                self._changing = [other for other in self._changing if other is not attribute]
                self.varying.append(attribute)
                attribute.by_state = {}

    def end_episode(self) -> None:
        """Read what `arrive` had no credit for, before a reset undoes any change."""
        if self._unread:
            self._unread = False
            self._find_changes(self._large, True)

    def _find_changes(self, constants: list[Attribute], late: bool) -> None:
        for attribute in list(filter(Attribute.changed, constants)):
            constants.remove(attribute)
            attribute.start_recording(self._states)
            (self.varying if late else self._changing).append(attribute)

    def _collect(self) -> None:
        """List the attributes. One that appears later had no value before."""
        self._holders, self._credit = [], _CREDIT
        for attribute in _attributes(self._simulator, self._holders, self._names):
            if attribute.name in self._names:
                continue
            self._names.add(attribute.name)
            if self._states:
                attribute.by_state = dict.fromkeys(self._states, hash(None))
                self._changing.append(attribute)
            else:
                (self._small if attribute.cost <= _EACH_STEP else self._large).append(attribute)
        self._count = sum(map(len, self._holders))
        self._large_cost = sum(attribute.cost for attribute in self._large)


def _attributes(simulator: Simulator, holders: list[Any], known: set[str]) -> Iterator[Attribute]:
    layers, covered = simulator.layers, {*(simulator.profile.key_covers or ()), "_np_random_seed"}
    apart = set(map(id, layers))
    for layer in simulator.unkeyed:
        inmost = layer is layers[-1]
        owner = "env.unwrapped" if inmost else "env" + ".env" * layers.index(layer)
        holders.append(getattr(layer, "__dict__", ()))
        for name, value in fields(layer).items():
            if isinstance(value, (*_CODE, *_stateless())) or id(value) in apart:
                continue
            if not (f"{owner}.{name}" in known or (inmost and name in covered)):
                yield from Attribute(f"{owner}.{name}", layer, name, apart).split(holders)


@cache
def _stateless() -> tuple[type, ...]:
    """What is no part of the state, wherever it is held. Generators have a check of their own."""
    from gymnasium import Space
    from gymnasium.envs.registration import EnvSpec

    return *GENERATORS, Space, EnvSpec


def _frozen(value: Any) -> bool:
    """Whether a value can't change in place."""
    if isinstance(value, (tuple, frozenset)) and not hasattr(value, "__dict__"):
        return _ATOMIC.issuperset(map(type, value)) or all(
            type(part) in _ATOMIC or _frozen(part) for part in value
        )
    return type(value) in _ATOMIC or isinstance(value, np.generic | Enum)


def _copy(value: Any) -> Any:
    """A copy of plain containers that shares their items, so that comparing with it is quick.

    Any other object becomes something that equals nothing.
    """
    kind = type(value)
    if kind in (list, tuple, set):
        plain = _ATOMIC.issuperset(map(type, value))
        return kind(value if plain or kind is set else map(_copy, value))
    if kind is dict:
        return {key: _copy(item) for key, item in value.items()}
    return value if _frozen(value) else _NOTHING


class _Nothing:
    __array_ufunc__ = None  # so that an array doesn't compare each of its items with it


_NOTHING = _Nothing()


def _digest(value: Any, seen: dict[int, int]) -> Hashable:
    """A value that is equal for equal contents."""
    if type(value) in _ATOMIC:
        return value if value == value and value != -1 else repr(value)  # hash(-1) == hash(-2)
    if isinstance(value, np.ndarray | np.generic):
        plain = not value.dtype.hasobject
        return value.tobytes() if plain else _digest(value.tolist(), seen)
    if isinstance(value, set | frozenset):
        return frozenset(map(repr, value))
    if isinstance(value, (Enum, *_CODE)):
        return id(getattr(value, "__func__", value))
    with suppress(ValueError):
        return marshal.dumps(value, 2)  # a quick, canonical form of plain data
    if id(value) in seen or isinstance(value, _stateless()):
        return seen.get(id(value))
    if hasattr(value, "__array__"):  # a tensor, or a data frame
        with suppress(TypeError, ValueError, RuntimeError):
            return _digest(np.asarray(value), seen)
    seen[id(value)] = len(seen)
    try:
        held = [(key, _digest(part, seen)) for key, part in parts(value).items()]
    except RecursionError:
        return object()  # too deep to read, so it is taken to vary
    kind: Any = type(value)
    shown = repr(value) if not held and kind.__repr__ is not object.__repr__ else None
    return kind.__name__, shown, *held


def _cost(digest: Hashable, value: Any = None) -> int:
    """Roughly how many numbers it takes to read a value."""
    if isinstance(digest, bytes):
        return 1 + len(digest) // (200 if isinstance(value, np.ndarray) else 5)
    if isinstance(digest, tuple):
        return 20 + sum(map(_cost, digest))
    return 1 + len(digest) if isinstance(digest, frozenset) else 1
