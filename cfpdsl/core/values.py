"""Observations of any type: as keys, as copies and in messages. Nothing is ever rounded."""

from __future__ import annotations

import copy
import sys
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from enum import Enum
from typing import Any

import numpy as np

from cfpdsl.errors import Error, named

_PLAIN = frozenset({int, bool, str, bytes, type(None), np.int64, np.int32})


def freeze(obs: Any) -> Hashable:
    """A hashable value that is equal exactly for equal observations."""
    kind: Any = type(obs)
    if kind in _PLAIN:
        return obs  # type: ignore[no-any-return]
    if kind is float:
        return obs if obs == obs else "nan"
    if isinstance(obs, np.ndarray):
        return obs.tobytes() if obs.ndim and not obs.dtype.hasobject else freeze(obs.tolist())
    if isinstance(obs, (tuple, list)):
        return tuple([part if type(part) in _PLAIN else freeze(part) for part in obs])
    if isinstance(obs, Mapping):
        return tuple([(name, freeze(obs[name])) for name in sorted(obs, key=str)])
    if isinstance(obs, np.floating):
        return freeze(float(obs))
    if isinstance(obs, (set, frozenset)):
        return frozenset(obs)
    if isinstance(obs, Enum) or kind.__eq__ is not object.__eq__:
        with suppress(TypeError):
            hash(obs)
            return obs  # type: ignore[no-any-return]
    raise Error(
        f"States can't be told apart by a {kind.__name__}. Pass {named('state')}, a function from "
        "the observation to numbers, strings, arrays, or tuples of them."
    )


def identity(obs: Any) -> Hashable:
    """As `freeze`, for any observation: one that only `state=` tells apart goes by its repr."""
    try:
        return freeze(obs)
    except Error:
        return repr(obs)


def same(obs: Any, other: Any) -> bool:
    """Whether a value is this observation, in whatever containers and floating-point type."""
    if isinstance(obs, Mapping):
        alike = isinstance(other, Mapping) and obs.keys() == other.keys()
        return alike and all(same(obs[name], other[name]) for name in obs)
    if isinstance(obs, tuple | list):
        alike = isinstance(other, tuple | list | np.ndarray) and len(obs) == len(other)
        return alike and all(map(same, obs, other))
    if isinstance(obs, np.ndarray | np.floating) and obs.dtype.kind == "f":
        with suppress(TypeError, ValueError):
            return bool(np.array_equal(obs, np.asarray(other, obs.dtype), equal_nan=True))
    return bool(np.array_equal(obs, other)) or identity(obs) == identity(other)


def amount(reward: Any) -> Any:
    """A reward as a float, or as a vector of its own."""
    if type(reward) in (int, float):
        return reward
    if isinstance(reward, np.floating):
        return float(reward)
    try:
        vector = np.array(reward, float).ravel()
    except (TypeError, ValueError):
        vector = None
    if vector is None or reward is None:
        raise Error(f"The environment paid {reward!r}, which is not a number.")
    return vector.item() if vector.size == 1 else vector


def keep(obs: Any) -> Any:
    """A copy that the environment can't overwrite."""
    kind = type(obs)
    if kind is np.ndarray:
        return obs.copy()
    if kind in _PLAIN or (kind is tuple and _PLAIN.issuperset(map(type, obs))):
        return obs
    if kind is dict:
        return {name: keep(value) for name, value in obs.items()}
    return copy.deepcopy(obs)


def stacked(observations: Sequence[Any]) -> Any:
    """Observations as one array with a new first axis, or as a dict of such arrays."""
    if type(observations[0]) is not np.ndarray and isinstance(observations[0], Mapping):
        return {name: stacked([obs[name] for obs in observations]) for name in observations[0]}
    return np.array(observations)


def brief(obs: Any, width: int = 70) -> str:
    """An observation in a few characters."""
    if isinstance(obs, np.ndarray) and obs.size > 8:
        text = f"<{'x'.join(map(str, obs.shape))} array>"
    elif isinstance(obs, np.ndarray | np.generic):
        text = brief(obs.tolist())
    elif isinstance(obs, Mapping):
        text = "{" + ", ".join(f"{name}: {brief(value)}" for name, value in obs.items()) + "}"
    elif isinstance(obs, tuple | list):
        text = "(" + ", ".join(map(brief, obs)) + ")"
    else:
        text = f"{obs:.4g}" if isinstance(obs, float) else repr(obs)
    return text if len(text) <= width else text[: width - 3] + "..."


def weigh(value: Any, depth: int = 4) -> int:
    """Roughly the bytes that a value holds."""
    if isinstance(value, np.ndarray):
        return 112 + value.nbytes
    parts = getattr(value, "__dict__", value)
    if isinstance(parts, dict):
        parts = list(parts.values())
    if depth and isinstance(parts, tuple | list | set | frozenset):
        return sys.getsizeof(parts) + sum(weigh(part, depth - 1) for part in parts)
    return sys.getsizeof(value)
