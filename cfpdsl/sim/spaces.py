"""From a Gymnasium action space, and the user's `actions=`, to `Actions`."""

from __future__ import annotations

import copy
import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from cfpdsl.core.actions import MAX_ACTIONS, Actions
from cfpdsl.core.values import brief
from cfpdsl.errors import Error, LimitError, named


def actions_of(
    space: Any, names: Sequence[str] | None, given: Iterable[Any] | Mapping[str, Any] | None
) -> Actions:
    """The actions that the user gave, or else all those of the space if they can be listed."""
    from gymnasium import spaces

    continuous = isinstance(space, spaces.Box) and np.dtype(space.dtype).kind == "f"
    bounds = (space.low, space.high) if continuous else None
    if given is None:
        if _count(space) <= MAX_ACTIONS:
            every = _every(space)
            return Actions(every, names if names and len(names) == len(every) else None)
        twin = copy.deepcopy(space)  # sampling would move the user's generator
        twin.seed(0)
        return Actions((), like=twin.sample(), bounds=bounds)
    if not isinstance(given, Iterable) or isinstance(given, str):
        raise Error("`actions=` takes a list of actions, or a mapping of names to actions.")
    values = [_member(space, a) for a in (given.values() if isinstance(given, Mapping) else given)]
    if not values:
        raise Error(f"{named('actions')} is empty.")
    _check_count(len(values))
    discrete = isinstance(space, spaces.Discrete)
    if isinstance(given, Mapping):
        names = [str(name) for name in given]
    else:
        names = [names[a - space.start] for a in values] if names and discrete else None
    columns = range(space.start, space.start + space.n) if discrete else ()
    return Actions(values, names, bounds=bounds, columns=columns)


def check_overrides(actions: Actions, space: Any) -> None:
    """Refuse a space in which a solver would have no action to put in place of the reference's."""
    if not (actions or actions.continuous):
        if math.isfinite(count := _count(space)):
            _check_count(count)
        raise Error(
            f"The actions of {space} can't be listed. Pass those to try as {named('actions')}."
        )


def _parts(space: Any) -> list[Any]:
    return list(space.values() if isinstance(space, Mapping) else space)


def _digits(space: Any) -> tuple[Any, Any] | None:
    """The first value and the number of values, for each entry of an array of integers."""
    from gymnasium import spaces

    if isinstance(space, spaces.MultiDiscrete | spaces.MultiBinary):
        return getattr(space, "start", 0), np.broadcast_to(getattr(space, "nvec", 2), space.shape)
    if isinstance(space, spaces.Box) and np.dtype(space.dtype).kind in "iu":
        return space.low, space.high.astype(object) - space.low + 1
    return None


def _count(space: Any) -> float:
    from gymnasium import spaces

    if isinstance(space, spaces.Discrete):
        return int(space.n)
    if isinstance(space, spaces.Tuple | spaces.Dict):
        return math.prod(map(_count, _parts(space)))
    digits = _digits(space)
    return math.prod(map(float, np.ravel(digits[1]))) if digits else math.inf


def _every(space: Any) -> list[Any]:
    from gymnasium import spaces

    if isinstance(space, spaces.Discrete):
        return list(range(space.start, space.start + space.n))
    if digits := _digits(space):
        return [
            (np.reshape(entries, space.shape) + digits[0]).astype(space.dtype)
            for entries in itertools.product(*map(range, np.ravel(digits[1]).tolist()))
        ]
    named = isinstance(space, spaces.Dict)
    every = itertools.product(*map(_every, _parts(space)))
    return [dict(zip(space, parts)) if named else parts for parts in every]


def _member(space: Any, action: Any) -> Any:
    try:
        if getattr(space, "shape", None):
            value = np.asarray(action, space.dtype).reshape(space.shape)
        else:
            value = action.item() if isinstance(action, np.generic) else action
        if space.contains(value):
            return value
    except (TypeError, ValueError):
        pass
    raise Error(
        f"{named('actions')} has {brief(action)}, which is not in the action space {space}."
    )


def _check_count(count: float) -> None:
    if count > MAX_ACTIONS:
        raise LimitError(
            f"There are {count:,.0f} actions, and the limit is {MAX_ACTIONS:,}. "
            f"Pass those worth trying as {named('actions')}."
        )
