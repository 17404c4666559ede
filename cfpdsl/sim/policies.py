"""The forms that a policy comes in, behind one interface."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, Protocol, runtime_checkable

import numpy as np

from cfpdsl.core.actions import Actions
from cfpdsl.core.policy import Policy
from cfpdsl.core.step import Step
from cfpdsl.core.values import brief
from cfpdsl.errors import Error, said


@runtime_checkable
class Remembering(Protocol):
    """A policy that declares its memory. Both methods must be pure."""

    def remember(self, memory: Any, action: Any, obs: Any) -> Hashable:
        """The memory after `action` led to `obs`. At reset, `memory` and `action` are None."""

    def act(self, memory: Any, obs: Any) -> Any:
        """The action to take."""


class Reference(Policy):
    """A user's policy. Its actions are checked, and its failures name the state.

    `choose` and `choose_all` take memories and observations, and may give actions in any form.
    """

    def __init__(
        self,
        choose: Callable[[Any, Any], Any],
        update: Callable[[Any, Step], Any] | None = None,
        choose_all: Callable[[Sequence[Any], Sequence[Any]], Any] | None = None,
        masked: bool = False,
    ) -> None:
        self._choose, self._update, self._choose_all = choose, update, choose_all
        self.stateful, self.masked = update is not None, masked
        self.batch = self._batch if choose_all else None
        self.actions: Actions
        self.name: Callable[[Any], str] = brief

    def remember(self, memory: Any, step: Step) -> Any:
        try:
            return self._update(memory, step) if self._update else None
        except Exception as error:
            where = self.name(step.obs)
            raise Error(
                f"The policy's `remember` failed in state {where}: {said(error)}"
            ) from error

    def act(self, memory: Any, obs: Any, agent: Any = None) -> Any:
        try:
            action = self._choose(memory, obs)
        except Exception as error:
            raise Error(f"The policy failed in state {self.name(obs)}: {said(error)}") from error
        return self._legal(action, obs)

    def _batch(self, memories: Sequence[Any], observations: Sequence[Any]) -> list[Any]:
        try:
            chosen = np.asarray(self._choose_all(memories, observations))  # type: ignore[misc]
            assert len(chosen) == len(observations)
        except Exception:  # one at a time, to name the state at fault
            return list(map(self.act, memories, observations))
        return list(map(self._legal, chosen.tolist() if chosen.ndim == 1 else chosen, observations))

    def _legal(self, action: Any, obs: Any) -> Any:
        legal = self.actions.legal(action)
        if legal is None:
            raise Error(
                f"The policy chose the illegal action {brief(action)} in state {self.name(obs)}. "
                + self.actions.listing()
            )
        return legal


def policy_of(
    policy: Any, actions: Actions, space: Any = None, name: Callable[[Any], str] = brief
) -> Reference:
    """Adapt a policy in any form. `space` is that of its observations, and `name` words one."""
    reference = _adapted(policy, actions, space)
    reference.actions, reference.name = actions, name
    return reference


def _adapted(policy: Any, actions: Actions, space: Any) -> Reference:
    if getattr(policy, "__name__", None) == "predict" and hasattr(policy, "__self__"):
        policy = policy.__self__
    if hasattr(policy, "as_policy"):
        policy = policy.as_policy()
    if isinstance(policy, Policy):
        return Reference(policy.act, policy.remember, masked=policy.masked)
    if isinstance(policy, Remembering):
        return Reference(policy.act, lambda was, step: policy.remember(was, step.action, step.obs))
    if hasattr(policy, "predict"):
        return _predictor(policy)
    if isinstance(policy, Mapping | Sequence | np.ndarray) and not isinstance(policy, str | bytes):
        policy = _Lookup(policy, actions, getattr(space, "start", 0))
    if callable(policy):
        return Reference(lambda _, obs: policy(obs))
    raise Error(
        f"A {type(policy).__name__} is not a policy. Pass a function from observation to action, a "
        "mapping, a sequence of actions indexed by state, a Q-table, or an object with `predict`."
    )


def _predictor(model: Any) -> Reference:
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

    def batch(_: Any, many: Sequence[Any]) -> Any:
        if isinstance(many[0], Mapping):
            return act({name: np.stack([obs[name] for obs in many]) for name in many[0]})
        return act(np.stack(many))

    # Stable-Baselines3's models take batches; nothing says that another `predict` does.
    batched = steady and hasattr(model, "observation_space")
    return Reference(lambda _, obs: act(obs), None, batch if batched else None)


class _Lookup:
    """A table indexed by observation, whose entries are actions or rows of Q-values."""

    def __init__(self, table: Any, actions: Actions, start: Any) -> None:
        self.table, self.actions, self.start = table, actions, start
        self.shape, self.flat = np.shape(actions.like), np.isscalar(start)

    def __call__(self, obs: Any) -> Any:
        entry = self._entry(obs)
        if isinstance(entry, Mapping) and not isinstance(self.actions.like, Mapping):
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
