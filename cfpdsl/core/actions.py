"""An action space, without Gymnasium: its actions as values, with their names and distances."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from cfpdsl.core.values import brief, keep
from cfpdsl.errors import Error, did_you_mean, named

MAX_ACTIONS = 10_000


class Actions:
    """`values` lists the actions that may replace the reference's. Models use their indices.

    A space that can't be listed has none, and `like` shows the form of its actions. A continuous
    one has `bounds`, and any action is legal in it, listed or not.
    """

    def __init__(
        self,
        values: Sequence[Any],
        names: Sequence[str] | None = None,
        *,
        like: Any = None,
        bounds: tuple[Any, Any] | None = None,
        columns: Sequence[Any] = (),
    ) -> None:
        self.like = values[0] if values else like
        self.values = list(values) if type(self.like) is int else _Copies(values)
        self.bounds = bounds
        self.columns = columns
        """The whole of a discrete space of which `values` are a part, as masks and Q-tables go."""
        self.plain = [self.key(value) for value in self.values]
        self.names = list(names or (brief(plain) for plain in self.plain))
        self.indices: dict[Hashable, int] = {name: i for i, name in enumerate(names or ())}
        self.indices |= {plain: i for i, plain in enumerate(self.plain)}
        if len(set(self.plain)) < len(self.plain):
            raise Error(f"{named('actions')} lists the same action twice.")

    def __len__(self) -> int:
        return len(self.values)

    @property
    def continuous(self) -> bool:
        return self.bounds is not None

    def key(self, action: Any) -> Hashable:
        """Plain data that is equal for equal actions, at the precision of the space."""
        if isinstance(action, (int, str)):
            return action
        if type(action) is np.ndarray is type(self.like) and action.dtype == self.like.dtype:
            return action.item() if action.size == 1 else tuple(action.ravel().tolist())
        if isinstance(action, np.integer) and type(self.like) is int:
            return int(action)
        flat = _flat(action, self.like)
        return flat[0] if len(flat) == 1 else tuple(flat)

    def find(self, action: Any) -> int | None:
        """The index of an action or of its name, if it is listed."""
        try:
            return self.indices.get(action if type(action) is int else self.key(action))
        except (TypeError, ValueError, RuntimeError, LookupError):
            return None

    def index(self, action: Any) -> int:
        """The index of an action that the user named."""
        index = self.find(action)
        if index is None:
            hint = did_you_mean(action, self.names) if isinstance(action, str) else ""
            raise Error(f"{brief(action)} is not an action.{hint} {self.listing()}")
        return index

    def legal(self, action: Any) -> Any:
        """An action or its name as `env.step` takes it; None if it is no action."""
        if self.values:
            index = self.find(action)
            if index is not None:
                return self.values[index]
        if isinstance(action, tuple) and len(action) == 2 and action[1] is None:
            return self.legal(action[0])  # as `predict` returns it
        if not self.continuous:
            return None if self.values else keep(action)
        try:
            value = np.array(action).reshape(self.like.shape)
        except (TypeError, ValueError, RuntimeError):
            return None
        numeric = value.dtype.kind in "fiu"
        return value if numeric and not any(map(math.isnan, value.ravel().tolist())) else None

    def best(self, scores: Any) -> Any:
        """The first action with the highest score, from a score for each."""
        row = np.asarray(scores, float).ravel()
        columns = self.columns if row.size == len(self.columns) else self.values
        if row.size != len(columns):
            raise Error(f"its row has {row.size} Q-values for {len(columns)} actions")
        best = int(row.argmax())  # the first NaN, if there is one
        if row[best] != row[best]:
            raise Error("its row of Q-values holds NaN")
        return columns[best]

    def differ(self, action: Any, other: Any) -> bool:
        """Whether taking one in place of the other is a deviation."""
        return action is not other and self.key(action) != self.key(other)

    def distance(self, action: Any, other: Any) -> float:
        """How far apart two continuous actions are: the Euclidean norm, scaled by the bounds."""
        if self.bounds is None:
            return 0.0
        span = np.subtract(self.bounds[1], self.bounds[0], dtype=float)
        gap = np.subtract(action, other, dtype=float)
        return float(np.linalg.norm(gap / np.where(np.isfinite(span) & (span > 0), span, 1)))

    def name(self, action: Any) -> str:
        index = self.find(action)
        return brief(self.key(action)) if index is None else self.names[index]

    def listing(self) -> str:
        if not self.values:
            return f"An action has the form {brief(self.like)}."
        shown = [
            name if name == brief(plain) else f"{brief(plain)} ({name})"
            for plain, name in zip(self.plain[:12], self.names)
        ]
        return f"The actions are {', '.join(shown)}{', ...' if len(self) > 12 else ''}."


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

    def __getitem__(self, index: Any) -> Any:
        return keep(super().__getitem__(index))
