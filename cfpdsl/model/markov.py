"""Watches an environment's attributes for state that the key may be hiding.

A flag such as `has_key` may matter at one door only, where no walk happens to try it both ways.
What the watch finds only says where to look: the audit needs a real contradiction.
"""

from __future__ import annotations

import marshal
import re
from array import array
from collections import deque
from collections.abc import Hashable, Iterator
from contextlib import suppress
from enum import Enum
from operator import attrgetter
from typing import Any

import numpy as np

from cfpdsl.sim.generators import GENERATORS
from cfpdsl.sim.introspection import fields, parts, readings
from cfpdsl.sim.profile import may_hold_state
from cfpdsl.sim.simulator import World

_MOST_ATTRIBUTES, _MOST_COST, _MOST_VALUES = 100, 20_000, 32
_NO_SHADOW = object()
_LIMIT_WORDS = re.compile(r"(?i)max|limit|horizon|trunc|timeout|^[ht]$")


class Attribute:
    def __init__(self, owner: str, holders: list[Any], path: str, cost: int) -> None:
        self.name, self._holders, self._path = f"{owner}.{path}", holders, path
        self._get = attrgetter(path)
        first = self._get(holders[0])
        self._first = _shadow(first)
        quick = self._first is not _NO_SHADOW or isinstance(self.read(), bytes)
        self.stride = min(1 + cost // (500 if quick else 10), 200)
        """A large one is read only at every so many samples."""
        self.values = {hash(self.read()): 0}
        self.samples: list[tuple[int, int, int | None, int]] = []
        """The state, the last move, the time and the value's number."""
        self.timely = True
        """Whether the time has decided its value so far."""
        self._by_time: dict[int, int] = {}

    def changed(self) -> bool:
        """Whether it differs from what it first was."""
        try:
            if (
                self._first is not _NO_SHADOW
                and (self._get(self._holders[0]) == self._first) is True
            ):
                return False
        except (AttributeError, TypeError, ValueError):
            pass
        return hash(self.read()) not in self.values

    def note(self, state: int, move: int, time: int | None, number: int | None = None) -> None:
        if number is None:
            number = self.values.setdefault(hash(self.read()), len(self.values))
        self.samples.append((state, move, time, number))
        if time is not None and self._by_time.setdefault(time, number) != number:
            self.timely = False

    def read(self) -> Hashable:
        try:
            return _digest(self._get(self._holders[0]), 4)
        except AttributeError:
            return None

    def follows(self, column: int) -> bool:
        """Whether the state (0) or the last move (1) has decided its value."""
        pairs = {(s[column], s[3]) for s in self.samples}
        return len(pairs) == len(dict(pairs))

    @property
    def is_clock(self) -> bool:
        return self.timely and 1 < len(self._by_time) == len(set(self._by_time.values()))

    def is_suspect(self, truncates: bool) -> bool:
        """Whether it varies within a state, in a way that a walk might not show."""
        if self.follows(0):
            return False
        places = readings(self._holders, self._path.rpartition(".")[2])
        if self.is_clock:  # reporting it, or checking a time limit, is no cause for doubt
            uses = [after for after in places if _computes(after)]
            others = [u for u in uses if not any(_LIMIT_WORDS.search(str(s.argval)) for s in u[:4])]
            return len(others) > (truncates and len(others) == len(uses))
        if len(self.values) > _MOST_VALUES:  # too many to explore again with each
            return False
        return not self.follows(1) or any(places)


def _computes(after: list[Any]) -> bool:
    """Whether the instructions that follow a reading do more than store it."""
    for step in after:
        if step.opname.startswith(("BUILD_", "STORE_")):
            return False
        if not step.opname.startswith(("LOAD_", "COPY", "SWAP")):
            return True
    return False


class Watch:
    def __init__(self, world: World) -> None:
        self._world = world
        self._seen: list[tuple[int, int, int | None]] = []
        self._attributes: list[Attribute] | None = None

    def sample(self, state: int, move: int, time: int | None) -> None:
        """Note the attributes' values, in a state that the episode goes on from."""
        if self._attributes is None:
            self._attributes = list(_attributes(self._world))[:_MOST_ATTRIBUTES]
        count = len(self._seen)
        for attribute in self._attributes:
            if count % attribute.stride:
                continue
            if not attribute.samples:  # most never change, and need no record
                if not attribute.changed():
                    continue
                for earlier in self._seen[:: attribute.stride]:
                    attribute.note(*earlier, number=0)
            if len(attribute.values) <= _MOST_VALUES or (attribute.timely and time is not None):
                attribute.note(state, move, time)
        self._seen.append((state, move, time))

    def suspects(self) -> list[Attribute]:
        world = self._world
        wrapped = [fields(layer).get("_max_episode_steps") for layer in world.layers[:-1]]
        truncates = world.limit is not None and world.limit not in wrapped
        return [a for a in self._attributes or () if a.is_suspect(truncates)]


def _shadow(value: Any) -> Any:
    """A copy to compare with, which is much quicker than a digest, if the value allows that."""
    with suppress(TypeError):
        if type(value) in (list, tuple):
            hash(tuple(value))  # so its items can't change
            kinds: set[Any] = set(map(type, value))
            if all(kind.__eq__ is not object.__eq__ for kind in kinds):
                return value[:]
    with suppress(TypeError, ValueError):
        copied = marshal.loads(marshal.dumps(value))  # a quick deep copy of plain data
        if type(copied) is type(value) and (copied == value) is True:
            return copied
    return _NO_SHADOW


def _digest(value: Any, depth: int) -> Hashable:
    if isinstance(value, set | frozenset):
        return frozenset(value)
    try:
        return marshal.dumps(value, 2)  # a quick, canonical form of plain data
    except ValueError:
        if isinstance(value, Enum):
            return value
        inner = parts(value).items() if depth else ()
        return type(value).__name__, *((key, _digest(part, depth - 1)) for key, part in inner)


def _cost(value: Any, depth: int) -> int:
    """Roughly how many numbers it takes to read a value; not counted far past the limit."""
    if type(value) in (int, float, bool):
        return 1
    if isinstance(value, np.ndarray | array | bytes | bytearray | memoryview):
        size = value.nbytes if isinstance(value, np.ndarray) else memoryview(value).nbytes
        return 1 + size // 100
    if isinstance(value, set | frozenset | str):
        return 1 + len(value) // 4
    if isinstance(value, list | tuple | dict | deque) and len(value) > _MOST_COST:
        return len(value)
    cost = 1 if type(value) in (list, tuple, dict) else 10
    for part in parts(value).values() if depth and not isinstance(value, Enum) else ():
        if (cost := cost + _cost(part, depth - 1)) > _MOST_COST:
            break
    return cost


def _attributes(world: World) -> Iterator[Attribute]:
    layers = world.layers

    def within(holders: list[Any], prefix: str) -> Iterator[tuple[list[Any], str, int]]:
        for name, value in fields(holders[-1]).items():
            package = type(value).__module__.partition(".")[0]
            foreign = package == "gymnasium" or isinstance(value, GENERATORS)
            if foreign or callable(value) or any(value is layer for layer in layers):
                continue
            plain = isinstance(value, Enum | dict | list | tuple) or not fields(value)
            if not plain and len(holders) < 3:
                yield from within([*holders, value], f"{prefix}{name}.")
            elif (cost := _cost(value, 4)) <= _MOST_COST:
                yield holders, prefix + name, cost

    for depth, layer in enumerate(layers):
        inmost, stock = layer is layers[-1], type(layer).__module__.startswith("gymnasium.")
        if not world.ready_key if inmost else may_hold_state(layer) and not stock:
            owner = "env.unwrapped" if inmost else "env" + ".env" * depth
            yield from (Attribute(owner, *found) for found in within([layer], ""))
