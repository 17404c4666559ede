"""The forms that a policy comes in, behind one interface."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import numpy as np

from cfpdsl.core.actions import Actions
from cfpdsl.errors import Error


@runtime_checkable
class Remembering(Protocol):
    """A policy that declares its memory. Both methods must be pure."""

    def remember(self, memory: Any, action: Any, obs: Any) -> Hashable:
        """The memory after `action` led to `obs`. At reset, `memory` and `action` are None."""

    def act(self, memory: Any, obs: Any) -> Any:
        """The action to take."""


@dataclass(frozen=True)
class Policy:
    act: Callable[..., Any]
    """`obs -> action`, or `(memory, obs) -> action` if there is `remember`."""
    remember: Callable[[Any, Any, Any], Hashable] | None = None
    batch: Callable[[list[Any]], Sequence[Any]] | None = None

    def __call__(self, memory: Any, obs: Any) -> Any:
        return self.act(memory, obs) if self.remember else self.act(obs)

    def timed(self) -> Policy:
        """The same policy, with the step count in its memory."""

        def remember(memory: Any, action: Any, obs: Any) -> Hashable:
            time, inner = memory or (-1, None)
            return time + 1, self.remember(inner, action, obs) if self.remember else None

        return Policy(lambda memory, obs: self(memory[1], obs), remember)


def policy_of(policy: Any, actions: Actions, observations: Any = None) -> Policy:
    """Adapt a callable, a table, an object with `predict`, or a policy with declared memory."""
    if getattr(policy, "__name__", None) == "predict" and hasattr(policy, "__self__"):
        policy = policy.__self__
    if hasattr(policy, "as_policy"):
        policy = policy.as_policy()
    if isinstance(policy, Remembering):
        return Policy(policy.act, policy.remember)
    if hasattr(policy, "predict"):
        return _predictor(policy)
    if callable(policy):
        return Policy(policy)
    if isinstance(policy, Mapping | Sequence | np.ndarray) and not isinstance(policy, str | bytes):
        return Policy(_Lookup(policy, actions, getattr(observations, "start", 0)))
    raise Error(
        f"A {type(policy).__name__} is not a policy. Pass a function from observation to action, a "
        "mapping, a sequence of actions indexed by state, a Q-table, or an object with `predict`."
    )


def _predictor(model: Any) -> Policy:
    accepted = inspect.signature(model.predict).parameters.values()
    steady = any(p.name == "deterministic" or p.kind is p.VAR_KEYWORD for p in accepted)
    options = {"deterministic": True} if steady else {}

    def act(obs: Any) -> Any:
        action = model.predict(obs, **options)
        if isinstance(action, tuple) and len(action) == 2 and not np.isscalar(action[1]):
            action, hidden = action
            if hidden is not None:
                raise Error(
                    "it is recurrent: `predict` returned a hidden state. Declare that memory, "
                    "with an object that has `remember(memory, action, obs)` and `act(memory, obs)`"
                )
        return action

    def batch(many: list[Any]) -> Any:
        if isinstance(many[0], Mapping):
            return act({name: np.stack([obs[name] for obs in many]) for name in many[0]})
        return act(np.stack(many))

    # Stable-Baselines3's models take batches; nothing says that another `predict` does.
    batched = steady and hasattr(model, "observation_space")
    return Policy(act, batch=batch if batched else None)


class _Lookup:
    """A table indexed by observation, whose entries are actions or rows of Q-values."""

    def __init__(self, table: Any, actions: Actions, start: Any) -> None:
        self.table, self.actions, self.start = table, actions, start
        self.shape, self.flat = np.shape(actions.values[0]), np.isscalar(start)

    def __call__(self, obs: Any) -> Any:
        entry = self._entry(obs)
        if isinstance(entry, Mapping) and not isinstance(self.actions.values[0], Mapping):
            return max(entry, key=entry.__getitem__)
        if type(entry) is int or np.shape(entry) in ((), self.shape):
            return entry
        row = np.asarray(entry, float).ravel()
        columns = (
            self.actions.columns if row.size == len(self.actions.columns) else self.actions.values
        )
        if row.size != len(columns):
            raise Error(f"its row has {row.size} Q-values for {len(columns)} actions")
        best = int(row.argmax())  # the first NaN, if there is one
        if row[best] != row[best]:
            raise Error("its row of Q-values holds NaN")
        return columns[best]

    def _entry(self, obs: Any) -> Any:
        table = self.table
        if isinstance(table, Mapping):
            if isinstance(obs, np.ndarray | list):
                obs = tuple(np.ravel(obs).tolist()) if np.ndim(obs) else np.asarray(obs).item()
            if obs in table:
                return table[obs]
            if factory := getattr(table, "default_factory", None):
                return factory()  # indexing would add the key to the user's table
        else:
            whole = type(obs) is int and self.flat
            for index in [obs - self.start] if whole else np.ravel(obs) - np.ravel(self.start):
                if not isinstance(index, int | np.integer):
                    raise Error("a table needs whole numbers as observations; pass a function")
                if not 0 <= index < len(table):
                    break
                table = table[index]
            else:
                return table
        raise Error("it has no entry for this state, and runs that deviate can reach it")
