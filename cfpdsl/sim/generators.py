"""An environment's sources of chance, replaced so that one seed can't hide them."""

from __future__ import annotations

import functools
import random
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from cfpdsl.core.values import freeze
from cfpdsl.sim.introspection import fields, parts

GENERATORS = np.random.Generator, np.random.RandomState, random.Random
GLOBALS = np.random, random
_DEPTH, _WIDTH, _OBJECTS = 5, 64, 2_000  # of the search for generators
DRAWS = [0]
"""A count that goes up whenever a stand-in is used."""


class _Counted:
    def __getattribute__(self, name: str) -> Any:
        DRAWS[0] += 1
        return super().__getattribute__(name)


class _Legacy(_Counted, np.random.RandomState):
    pass


class _Python(_Counted, random.Random):
    pass


class Loaded(_Counted, np.random.Generator):
    """A generator whose uniform draws often fall next to 0 or 1, so that rare events happen."""

    def random(self, size: Any = None, *args: Any, **options: Any) -> Any:
        draw = super().random(size, *args, **options)
        if args or options:
            return draw
        if size is None:
            return draw * 1e-9 if draw < 0.25 else 1 - draw * 1e-9 if draw > 0.75 else draw
        return np.where(draw < 0.25, draw * 1e-9, np.where(draw > 0.75, 1 - draw * 1e-9, draw))

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
        if np.ndim(low) or np.ndim(high):
            return super().uniform(low, high, size)
        return low + (high - low) * self.random(size)


class Dice:
    """Stands in for the generators that an environment and its wrappers hold.

    `reset(seed)` makes every episode draw the same numbers, which would pass a random environment
    off as a deterministic one. The stand-ins run on from one episode to the next instead.
    """

    def __init__(self, layers: list[Any], seed: int = 0, loaded: bool = True) -> None:
        self._layers = layers
        self._generator = (Loaded if loaded else np.random.Generator)(np.random.PCG64([seed, 1]))
        self._legacy = (_Legacy if loaded else np.random.RandomState)(np.random.PCG64([seed, 2]))
        self._python = (_Python if loaded else random.Random)(f"{seed} dice")
        self._paths: list[tuple[Any, ...]] | None = None
        self._taken: list[tuple[Any, Any, Any]] = []
        self._shaken: list[Any] = []  # generators that can't be replaced, and are seeded anew
        self.reseed_globals: list[Any] = []
        """The modules whose global generator `reset` seeds, so that it too needs moving on."""

    def swap(self) -> None:
        """Put the stand-ins in place, after a reset."""
        if self._paths is None:
            self._paths = list(_generators(self._layers))
        self._taken, self._shaken = [], []
        for depth, *way, name in self._paths:
            with suppress(LookupError, ValueError):  # this reset has built something else
                owner = self._layers[depth]
                for key in way:
                    owner = _held(owner)[key]
                generator = _held(owner)[name]
                kind = [isinstance(generator, kind) for kind in GENERATORS].index(True)
                if isinstance(owner, dict | list) or name in fields(owner):
                    self._taken.append((owner, name, generator))
                    _put(owner, name, (self._generator, self._legacy, self._python)[kind])
                else:
                    self._shaken.append(generator)
        for generator in (*self._shaken, *self.reseed_globals):
            seed = self._python.getrandbits(32)
            if isinstance(generator, np.random.Generator):
                generator.bit_generator.state = type(generator.bit_generator)(seed).state
            else:
                generator.seed(seed)

    def put_back(self) -> None:
        for owner, name, original in reversed(self._taken):
            _put(owner, name, original)
        self._taken = []

    def position(self) -> tuple[Any, ...]:
        """A value that changes whenever a number is drawn."""
        own = self._generator, self._legacy, self._python
        return *map(position_of, own), self.elsewhere()

    def elsewhere(self) -> tuple[Any, ...]:
        """The positions of the generators that have no stand-in."""
        return tuple(map(position_of, (*GLOBALS, *self._shaken)))


def state_of(generator: Any) -> Any:
    """The state of a generator, or of a module's global one."""
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    return (
        generator.getstate()
        if hasattr(generator, "getstate")
        else generator.get_state(legacy=False)
    )


def position_of(generator: Any) -> Any:
    state = state_of(generator)
    return freeze(state) if isinstance(state, dict) else state


def rewind(module: Any, state: Any) -> None:
    (random.setstate if module is random else np.random.set_state)(state)


def _put(owner: Any, name: Any, value: Any) -> None:
    if isinstance(owner, dict | list):
        owner[name] = value
    else:
        object.__setattr__(owner, name, value)


def _held(holder: Any) -> Mapping[Any, Any]:
    """What an object holds, with the generators that its class does."""
    shared = _shared(type(holder))
    return {**shared, **parts(holder)} if shared else parts(holder)


@functools.lru_cache(256)
def _shared_names(kind: Any) -> list[str]:
    members = (member for base in kind.__mro__ for member in vars(base).items())
    return [name for name, value in members if isinstance(value, GENERATORS)]


def _shared(kind: Any) -> dict[str, Any]:
    return {name: getattr(kind, name) for name in _shared_names(kind)}


def _generators(layers: list[Any]) -> Iterator[tuple[Any, ...]]:
    """The way to each generator that the layers hold, even inside a simulator."""
    waiting: list[tuple[tuple[Any, ...], Any]] = [((i,), layer) for i, layer in enumerate(layers)]
    seen = set(map(id, layers))
    for path, holder in waiting:
        for key, value in _held(holder).items():
            if isinstance(value, GENERATORS):
                yield (*path, key)
            elif id(value) not in seen and len(path) < _DEPTH and len(seen) < _OBJECTS:
                wide = isinstance(value, dict | list | tuple | deque) and len(value) > _WIDTH
                if not (wide or isinstance(value, int | float | str | np.ndarray)):
                    seen.add(id(value))
                    waiting.append(((*path, key), value))
