"""An action space as a numbered list of actions."""

from __future__ import annotations

import itertools
import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from cfpdsl.core.values import brief, keep
from cfpdsl.errors import Error, LimitError, did_you_mean

MAX_ACTIONS = 10_000


class Actions:
    """The actions that may be tried. A *move* is an action's position in `values`."""

    def __init__(self, values: Sequence[Any], names: Sequence[str] | None = None) -> None:
        self.values = list(values) if type(values[0]) is int else _Copies(values)
        self._like = values[0]
        self.columns: Sequence[Any] = ()
        """The actions that a Q-table over the whole space has a column for."""
        self.plain = [self._plain(value) for value in self.values]
        self.names = list(names or (brief(plain) for plain in self.plain))
        self.moves: dict[Hashable, int] = {name: move for move, name in enumerate(names or ())}
        self.moves |= {plain: move for move, plain in enumerate(self.plain)}
        if len(set(self.plain)) < len(self.plain):
            raise Error("`actions=` lists the same action twice.")

    def __len__(self) -> int:
        return len(self.values)

    def _plain(self, action: Any) -> Hashable:
        if isinstance(action, int | str):
            return action
        flat = _flat(action, self._like)
        return flat[0] if len(flat) == 1 else tuple(flat)

    def find(self, action: Any) -> int | None:
        """The move for an action or its name, if there is one."""
        try:
            return self.moves.get(self._plain(action))
        except (TypeError, ValueError, RuntimeError, LookupError):
            return None

    def move(self, action: Any) -> int:
        """The move for an action that the user named."""
        move = self.find(action)
        if move is None:
            hint = did_you_mean(action, self.names) if isinstance(action, str) else ""
            raise Error(f"{brief(action)} is not an action.{hint} {self.listing()}")
        return move

    def listing(self) -> str:
        shown = [
            name if name == brief(plain) else f"{brief(plain)} ({name})"
            for plain, name in zip(self.plain[:12], self.names)
        ]
        return f"The actions are {', '.join(shown)}{', ...' if len(self) > 12 else ''}."


def actions_of(
    space: Any, names: Sequence[str] | None, given: Iterable[Any] | Mapping[str, Any] | None
) -> Actions:
    """All the actions of a finite space, or those that the user gave."""
    from gymnasium import spaces

    if given is None:
        every = _every(space)
        return Actions(every, names if names and len(names) == len(every) else None)
    if not isinstance(given, Iterable) or isinstance(given, str):
        raise Error("`actions=` takes a list of actions, or a mapping of names to actions.")
    values = [_member(space, a) for a in (given.values() if isinstance(given, Mapping) else given)]
    _check_count(len(values))
    listed = isinstance(space, spaces.Discrete)
    if isinstance(given, Mapping):
        actions = Actions(values, [str(name) for name in given])
    else:
        actions = Actions(
            values, [names[a - space.start] for a in values] if names and listed else None
        )
    actions.columns = range(space.start, space.start + space.n) if listed else ()
    return actions


def _every(space: Any) -> list[Any]:
    from gymnasium import spaces

    if isinstance(space, spaces.Discrete):
        _check_count(int(space.n))
        return list(range(space.start, space.start + space.n))
    if isinstance(space, spaces.MultiDiscrete | spaces.MultiBinary):
        counts = np.broadcast_to(getattr(space, "nvec", 2), space.shape).ravel().tolist()
        _check_count(math.prod(counts))
        return [
            (np.reshape(digits, space.shape) + getattr(space, "start", 0)).astype(space.dtype)
            for digits in itertools.product(*map(range, counts))
        ]
    if isinstance(space, spaces.Tuple | spaces.Dict):
        named = isinstance(space, spaces.Dict)
        parts = [
            _every(part) for part in (space.values() if isinstance(space, spaces.Dict) else space)
        ]
        _check_count(math.prod(map(len, parts)))
        return [dict(zip(space, p)) if named else p for p in itertools.product(*parts)]
    raise Error(
        f"The actions of {space} can't be listed. Pass those to try, as in "
        "`actions=[-1.0, 0.0, 1.0]`, with a policy that chooses among them."
    )


def _flat(action: Any, like: Any) -> list[Any]:
    """An action's numbers, at the precision of the space's."""
    if isinstance(like, Mapping) and isinstance(action, Mapping):
        return [x for name in sorted(like) for x in _flat(action[name], like[name])]
    if isinstance(like, tuple) and len(like) == len(action):
        return [x for part, model in zip(action, like) for x in _flat(part, model)]
    floats = hasattr(like, "dtype") and like.dtype.kind == "f"
    return list(np.asarray(action, like.dtype if floats else None).ravel().tolist())


class _Copies(list[Any]):
    """Hands out copies, since an environment may change an action in place."""

    def __getitem__(self, move: Any) -> Any:
        return keep(super().__getitem__(move))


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
    raise Error(f"`actions=` has {brief(action)}, which is not in the action space {space}.")


def _check_count(count: int) -> None:
    if not count:
        raise Error("`actions=` is empty.")
    if count > MAX_ACTIONS:
        raise LimitError(
            f"There are {count:,} actions, and the limit is {MAX_ACTIONS:,}. "
            "Pass those worth trying as `actions=`."
        )
