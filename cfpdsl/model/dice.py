"""An environment's sources of chance, replaced so that one seed can't hide them."""

from __future__ import annotations

import random
from collections.abc import Iterator
from contextlib import suppress
from types import ModuleType
from typing import Any

import numpy as np

_KINDS = np.random.Generator, np.random.RandomState, random.Random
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
        self._places: list[tuple[tuple[Any, ...], Any]] | None = None
        self._taken: list[tuple[Any, Any, Any]] = []
        self.reseed_globals = False
        """Whether `reset` seeds the global generators, so that they too need moving on."""

    def swap(self) -> None:
        """Put the stand-ins in place, after a reset."""
        if self._places is None:
            stand_ins = self._generator, self._legacy, self._python
            self._places = [(path, stand_ins[kind]) for path, kind in _generators(self._layers)]
        self._taken = []
        for (*way, name), stand_in in self._places:
            with suppress(LookupError, TypeError):  # this reset has built something else
                owner: Any = self._layers
                for key in way:
                    owner = _parts(owner[key])
                self._taken.append((owner, name, owner[name]))
                owner[name] = stand_in
        if self.reseed_globals:
            np.random.seed(self._python.getrandbits(32))
            random.seed(self._python.getrandbits(32))

    def put_back(self) -> None:
        for owner, name, original in reversed(self._taken):
            owner[name] = original
        self._taken = []

    def position(self) -> tuple[Any, ...]:
        """A value that changes whenever a number is drawn."""
        own = self._generator.bit_generator.state, self._legacy.get_state(legacy=False)
        return own, self._python.getstate(), global_position()


def _parts(value: Any) -> Any:
    return value if isinstance(value, dict | list) else getattr(value, "__dict__", None)


def _generators(layers: list[Any]) -> Iterator[tuple[tuple[Any, ...], int]]:
    """The way to each generator that the layers hold, even inside a simulator, and its kind."""
    waiting: list[tuple[tuple[Any, ...], Any]] = [((i,), layer) for i, layer in enumerate(layers)]
    seen = set(map(id, layers))
    for path, holder in waiting:
        parts = _parts(holder) or {}
        if parts is holder and len(parts) > _WIDTH:
            continue
        for key, value in enumerate(parts) if isinstance(parts, list) else parts.items():
            if isinstance(value, _KINDS):
                yield (*path, key), [isinstance(value, kind) for kind in _KINDS].index(True)
            elif id(value) in seen or isinstance(value, type | ModuleType):
                continue
            elif _parts(value) and len(path) < _DEPTH and len(seen) < _OBJECTS:
                seen.add(id(value))
                waiting.append(((*path, key), value))


def global_position() -> tuple[Any, ...]:
    _, key, *rest = np.random.get_state()
    return key.tobytes(), rest, random.getstate()  # type: ignore[attr-defined]
