"""Watches an environment's attributes for state that the key may be hiding.

A flag such as `has_key` may matter at one door only, where no walk happens to try it both ways.
What the watch finds only says where to look: the audit needs a real contradiction.
"""

from __future__ import annotations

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


class Watch:
    def __init__(self, layers: list[Any]) -> None:
        self._layers = layers
        self._attributes: list[Attribute] | None = None
        self._seen: list[tuple[int, int | None]] = []
        self._columns: list[list[int]] = []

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
                del self._attributes[i], self._columns[i]

    def suspects(self) -> list[Attribute]:
        """The attributes that vary within a state, and are no clock."""
        found = []
        for attribute, column in zip(self._attributes or (), self._columns):
            if len(attribute.values) > 1:
                states, times = zip(*self._seen)
                timed = {(t, value) for t, value in zip(times, column) if t is not None}
                clock = 1 < len(timed) == len(dict(timed)) == len({value for _, value in timed})
                if not (clock or _decides(states, column)):
                    found.append(attribute)
        return found


def _decides(causes: tuple[Any, ...], values: list[int]) -> bool:
    return len(set(zip(causes, values))) == len(set(causes))


def _attributes(layers: list[Any]) -> Iterator[Attribute]:
    for depth, layer in enumerate(layers):
        if type(layer).__module__.startswith("gymnasium.wrappers"):
            continue
        owner = "env.unwrapped" if layer is layers[-1] else "env" + ".env" * depth
        for path in _paths(layer, 2, layers):
            yield Attribute(f"{owner}.{path}", layer, attrgetter(path))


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
