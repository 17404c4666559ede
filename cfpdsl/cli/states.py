"""Files that have an entry for each state."""

from __future__ import annotations

import itertools
import math
from collections.abc import Hashable
from typing import Any

from gymnasium import spaces

from cfpdsl.cli.inputs import literal
from cfpdsl.errors import Error, shorten
from cfpdsl.files import read_json

MAX_TEXT_BYTES = 200_000_000
_MOST_STATES = 10_000_000


def read_entries(path: str) -> Any:
    def once(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for key, value in pairs:
            if key in found:
                raise Error(f"{path}: the key {shorten(key)!r} is given twice.")
            found[key] = value
        return found

    data = read_json(path, MAX_TEXT_BYTES, object_pairs_hook=once)
    if not (data and isinstance(data, dict | list)):
        raise Error(f"{path}: expected a JSON object or list with an entry for each state.")
    return data


def by_state(data: Any, path: str, env: Any) -> dict[Hashable, Any]:
    if isinstance(data, list):
        space = getattr(env, "observation_space", None)
        if isinstance(space, spaces.Discrete) and len(data) != space.n:
            raise Error(f"{path}: the list has {len(data)} entries for {space.n} states.")
        return dict(enumerate(data, int(space.start) if isinstance(space, spaces.Discrete) else 0))
    entries = {state_of(key, path, env): entry for key, entry in data.items()}
    if len(entries) < len(data):
        raise Error(f"{path}: a state is given twice, in different spellings.")
    return entries


def state_of(given: Any, path: str, env: Any) -> Hashable:
    """An observation as a file spells it: `12`, `"12"`, `[0, 1]` or `"(0, 1)"`."""
    space = getattr(env, "observation_space", None)
    value = given
    if isinstance(given, str) and not isinstance(space, spaces.Text):
        value = int(given) if given.strip().isdecimal() and len(given) < 99 else literal(given)
    parts = tuple(value) if isinstance(value, list | tuple) else (value,)
    fits = all(isinstance(part, int | float | str) for part in parts)
    if fits and (sizes := sizes_of(space)):
        fits = len(parts) == len(sizes) and not any(isinstance(part, str) for part in parts)
    if fits and isinstance(space, spaces.Discrete):
        fits = parts[0] in range(space.start, space.start + space.n) and parts[0] is value
    if not fits:
        raise Error(f"{path}: {shorten(repr(given))} is not an observation in {space}.")
    return parts if isinstance(value, list | tuple) else value


def sizes_of(space: Any) -> tuple[int, ...]:
    """How many values each part of an observation has; nothing if they can't be counted."""
    if isinstance(space, spaces.MultiDiscrete):
        return tuple(space.nvec.ravel().tolist())
    parts: Any = space.spaces if isinstance(space, spaces.Tuple) else [space]
    counted = all(isinstance(part, spaces.Discrete) for part in parts)
    return tuple(int(part.n) for part in parts) if counted else ()


def every_state(space: Any) -> list[Hashable] | None:
    """The observations in the order of a flattened table, if they can be listed."""
    if not (sizes := sizes_of(space)) or math.prod(sizes) > _MOST_STATES:
        return None
    ranges = [range(start, start + size) for start, size in zip(starts_of(space), sizes)]
    return list(ranges[0] if isinstance(space, spaces.Discrete) else itertools.product(*ranges))


def starts_of(space: Any) -> list[int]:
    """The first value of each part of an observation whose values can be counted."""
    parts: Any = space.spaces if isinstance(space, spaces.Tuple) else [space]
    return [start for part in parts for start in part.start.ravel().tolist()]
