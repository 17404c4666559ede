"""The random generators in sight of an environment and a policy: to watch them, and to seed them.

In sight are the global ones of Python, NumPy and PyTorch; those that the objects hold, to some
depth; and those that their classes and modules do.
"""

from __future__ import annotations

import random
import sys
from collections import deque
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from cfpdsl.sim.introspection import parts

GENERATORS = np.random.Generator, np.random.RandomState, random.Random
_DEPTH, _WIDTH, _OBJECTS = 5, 64, 2_000  # of the search
Path = tuple[Any, ...]


class Generators:
    def __init__(self, layers: Sequence[Any], policy: Any) -> None:
        self._layers, self._policy = list(layers), policy
        self._paths: list[Path] = []
        self._fixed: list[Any] = []
        self._held: list[Any] = []
        self._originals: dict[int, tuple[Any, Any]] = {}

    def find(self) -> bool:
        """Search the objects. True if there is a generator that the last search didn't find."""
        for lazy in (self._layers[-1], self._layers[0].action_space):
            getattr(lazy, "np_random", None)  # Gymnasium makes these on first use
        count, layers = len(self._paths), self._layers
        self._paths = [path for path, _ in _search(layers, ())]
        self.look()
        self._fixed = self._fixed or self._shared()
        return len(self._paths) > count

    def _shared(self) -> list[Any]:
        """The generators that no reset replaces: the global ones, and the policy's."""
        layers = self._layers
        fixed = [np.random, random, *(found for _, found in _search([self._policy], layers))]
        for holder in (*layers, self._policy):
            kinds = type(holder).__mro__
            scopes = [getattr(holder, "__globals__", {}), *map(vars, kinds)]
            scopes += [getattr(sys.modules.get(kind.__module__), "__dict__", {}) for kind in kinds]
            for scope in {id(scope): scope for scope in scopes}.values():
                fixed += [value for value in scope.values() if type(value) in GENERATORS]
        if torch := sys.modules.get("torch"):
            fixed.append(torch.default_generator)
        return list({id(generator): generator for generator in fixed}.values())

    def look(self) -> None:
        """Fetch the environment's generators again, since a reset makes new ones."""
        self._held = []
        for depth, *keys in self._paths:
            found = self._layers[depth]
            for key in keys:
                found = parts(found).get(key)  # this reset may have built something else
            if isinstance(found, GENERATORS):
                self._held.append(found)

    def position(self, held_only: bool = False) -> tuple[list[Any], list[Any]]:
        """Values that change with each draw: of the environment's generators, and of the others."""
        shared = [] if held_only else list(map(_position, self._fixed))
        return list(map(_position, self._held)), shared

    def seed(self, *entropy: int) -> None:
        """Put each generator in a state that depends on these numbers alone."""
        source = random.Random(repr(entropy))
        self.preserve()
        # PyTorch's comes last, so that importing it changes no other generator's draws.
        for generator in sorted((*self._fixed, *self._held), key=_is_torch):
            seed = source.getrandbits(32)
            if isinstance(generator, np.random.Generator):
                bits = generator.bit_generator
                bits.state = _seeded(type(bits), seed, source.getrandbits(64))
            elif _is_torch(generator):
                generator.manual_seed(seed)
            else:
                generator.seed(seed)

    def untouched(self, seed: int) -> bool:
        """Whether each is as `seed` leaves it, or as Gymnasium's `reset` makes it for that seed."""
        now = list(map(_position, (*self._fixed, *self._held)))
        self.seed(seed)
        fresh = _position(np.random.default_rng(seed))
        return all(at in (_position(g), fresh) for at, g in zip(now, (*self._fixed, *self._held)))

    def advance(self) -> None:
        """Draw a number from each of the environment's generators."""
        for generator in self._held:
            generator.random()

    def preserve(self) -> None:
        """Note the generators' states, unless they are noted already."""
        if not self._originals:
            self._originals = {id(g): (g, _state(g)) for g in (*self._fixed, *self._held)}

    def put_back(self) -> None:
        """Undo all seeding, so that the user's own draws go on as they would have."""
        for generator, state in self._originals.values():
            if isinstance(generator, np.random.Generator):
                generator.bit_generator.state = state
            else:
                (getattr(generator, "setstate", None) or generator.set_state)(state)
        self._originals = {}


@lru_cache(maxsize=16)
def _seeded(kind: Any, *entropy: int) -> Any:
    return kind(list(entropy)).state


def _is_torch(generator: Any) -> bool:
    return hasattr(generator, "manual_seed")


def _state(generator: Any) -> Any:
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    if generator is np.random or isinstance(generator, np.random.RandomState):
        return generator.get_state(legacy=False)
    return (getattr(generator, "getstate", None) or generator.get_state)()


def _position(generator: Any) -> Any:
    state = _state(generator)
    if isinstance(state, dict):
        inner = state.pop("state").values()
        return [x.tobytes() if type(x) is np.ndarray else x for x in (*inner, *state.values())]
    return state if isinstance(state, tuple) else state.numpy().tobytes()


def _search(roots: Sequence[Any], apart: Sequence[Any]) -> Iterator[tuple[Path, Any]]:
    """Each generator that the roots hold, even inside a simulator, with the path to it."""
    waiting: list[tuple[Path, Any]] = [((i,), root) for i, root in enumerate(roots)]
    seen = {id(holder) for holder in (*roots, *apart)}
    for path, holder in waiting:
        if isinstance(holder, dict | list | tuple | deque) and len(holder) > _WIDTH:
            continue
        for key, value in parts(holder).items():
            if isinstance(value, int | float | str | np.ndarray) or id(value) in seen:
                continue
            if isinstance(value, GENERATORS) and not isinstance(value, random.SystemRandom):
                seen.add(id(value))
                yield (*path, key), value
            elif len(path) < _DEPTH and len(seen) < _OBJECTS:
                seen.add(id(value))
                waiting.append(((*path, key), value))
