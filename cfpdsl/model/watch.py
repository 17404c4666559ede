"""Watches an environment's attributes for state that the key may be hiding.

A flag such as `has_key` may matter at one door only, where no walk happens to try it both ways.
What the watch finds only says where to look: the audit needs a real contradiction.
"""

from __future__ import annotations

import dis
import functools
import marshal
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from enum import Enum
from operator import attrgetter
from typing import Any

_MOST_ATTRIBUTES, _MOST_BYTES, _MOST_VALUES = 100, 4096, 32


@dataclass
class Attribute:
    name: str
    layer: Any
    path: str
    get: Callable[[Any], Any]
    values: dict[Hashable, int] = field(default_factory=dict)

    def read(self) -> Hashable:
        try:
            value = self.get(self.layer)
        except AttributeError:
            return None
        if isinstance(value, set | frozenset):
            return frozenset(value)
        try:
            return marshal.dumps(value, 2)  # a quick, canonical form of plain data
        except ValueError:
            return value if isinstance(value, Enum) else type(value).__name__

    def readings(self) -> int:
        """At how many places the code of the object that holds it reads the attribute."""
        *path, name = self.path.split(".")
        holder = functools.reduce(getattr, path, self.layer)
        return sum(
            step.opname == "LOAD_ATTR" and step.argval == name
            for kind in type(holder).__mro__
            for title, method in vars(kind).items()
            if hasattr(method, "__code__") and title not in ("reset", "render", "snapshot")
            if name in method.__code__.co_names
            for step in dis.get_instructions(method)
        )


class Watch:
    def __init__(self, layers: list[Any]) -> None:
        self._layers = layers
        self._attributes: list[Attribute] | None = None
        self._seen: list[tuple[int, int | None]] = []
        self._columns: list[list[int]] = []
        self._clocks: list[Attribute] = []

    def sample(self, state: int, time: int | None) -> None:
        """Note the attributes' values, in a state that the episode goes on from."""
        if self._attributes is None:
            self._attributes = list(_attributes(self._layers))[:_MOST_ATTRIBUTES]
            self._columns = [[] for _ in self._attributes]
        self._seen.append((state, time))
        for i in range(len(self._attributes) - 1, -1, -1):
            values = (attribute := self._attributes[i]).values
            self._columns[i].append(values.setdefault(attribute.read(), len(values)))
            if len(values) > _MOST_VALUES:  # a counter or a position: such things show anyway
                if self._is_clock(self._columns[i]):
                    self._clocks.append(attribute)
                del self._attributes[i], self._columns[i]

    def suspects(self) -> list[Attribute]:
        """The attributes that vary within a state; of clocks, those that the code consults."""
        found, clocks = [], list(self._clocks)
        for attribute, column in zip(self._attributes or (), self._columns):
            if len(attribute.values) == 1:
                continue
            if self._is_clock(column):
                clocks.append(attribute)
            elif not _decides([state for state, _ in self._seen], column):
                found.append(attribute)
        # Reading a clock to count on, and to truncate where no wrapper does, is no cause for doubt.
        plain = 1 if any(hasattr(layer, "_elapsed_steps") for layer in self._layers) else 2
        return found + [clock for clock in clocks if clock.readings() > plain]

    def _is_clock(self, column: list[int]) -> bool:
        timed = {(time, value) for (_, time), value in zip(self._seen, column) if time is not None}
        return 1 < len(timed) == len(dict(timed)) == len({value for _, value in timed})


def _decides(causes: list[int], values: list[int]) -> bool:
    return len(set(zip(causes, values))) == len(set(causes))


def _attributes(layers: list[Any]) -> Iterator[Attribute]:
    for depth, layer in enumerate(layers):
        if type(layer).__module__.startswith("gymnasium.wrappers"):
            continue
        owner = "env.unwrapped" if layer is layers[-1] else "env" + ".env" * depth
        for path in _paths(layer, 2, layers):
            yield Attribute(f"{owner}.{path}", layer, path, attrgetter(path))


def _paths(holder: Any, depth: int, layers: list[Any]) -> Iterator[str]:
    for name, value in getattr(holder, "__dict__", {}).items():
        try:
            small = not isinstance(value, list | tuple | dict | set) or len(value) < _MOST_BYTES
            if isinstance(value, Enum) or (small and len(marshal.dumps(value, 2)) <= _MOST_BYTES):
                yield name
        except ValueError:
            foreign = type(value).__module__.partition(".")[0] in ("gymnasium", "builtins", "numpy")
            if depth and not foreign and not any(value is layer for layer in layers):
                yield from (f"{name}.{path}" for path in _paths(value, depth - 1, layers))
