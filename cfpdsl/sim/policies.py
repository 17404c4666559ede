"""The forms that a policy comes in, behind one interface."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol, runtime_checkable

import numpy as np

from cfpdsl.core.actions import Actions
from cfpdsl.core.policy import Policy
from cfpdsl.core.step import Step
from cfpdsl.core.values import brief, stacked
from cfpdsl.errors import Error, said
from cfpdsl.sim.networks import Network
from cfpdsl.sim.sb3 import Normalized, Sb3Policy, is_model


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
        if (type(action) is int or type(action) is np.int64) and action in self._integers:
            return int(action)
        return self._legal(action, obs)

    @cached_property
    def _integers(self) -> set[int]:
        return {action for action in self.actions.values if type(action) is int}

    def _batch(self, memories: Sequence[Any], observations: Sequence[Any]) -> list[Any]:
        try:
            chosen = np.asarray(self._choose_all(memories, observations))  # type: ignore[misc]
            assert len(chosen) == len(observations)
        except Exception:  # one at a time, to name the state at fault
            return list(map(self.act, memories, observations))
        if chosen.ndim == 1 and chosen.dtype.kind == "i":
            if self._integers.issuperset(listed := chosen.tolist()):
                return list(listed)
        elif self.actions.continuous and not self.actions.values and chosen.dtype.kind == "f":
            fits = chosen.shape[1:] == self.actions.like.shape
            if fits and not np.isnan(chosen).any():
                return list(chosen.copy())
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
    policy: Any,
    actions: Actions,
    space: Any = None,
    name: Callable[[Any], str] = brief,
    may_follow: Any = None,
) -> Reference:
    """Adapt a policy in any form.

    `space` is that of its observations, `name` words one, and `may_follow` is the profile's.
    """
    reference = _adapted(policy, actions, space, may_follow)
    reference.actions, reference.name = actions, name
    return reference


@dataclass(frozen=True)
class vectorized:
    """A policy that takes many observations at once, so that a search can step many runs together.

    Args:
        function: From observations stacked along a new first axis, or a dict of such stacks, to
            their actions.
    """

    function: Callable[[Any], Any]

    def __call__(self, obs: Any) -> Any:
        return self.function(stacked([obs]))[0]


def _adapted(policy: Any, actions: Actions, space: Any, may_follow: Any) -> Reference:
    if getattr(policy, "__name__", None) == "predict" and hasattr(policy, "__self__"):
        policy = policy.__self__
    if hasattr(policy, "as_policy"):
        policy = policy.as_policy()
    if isinstance(policy, Remembering) and not isinstance(policy, Policy):
        return Reference(policy.act, lambda was, step: policy.remember(was, step.action, step.obs))
    torch = sys.modules.get("torch")
    if isinstance(policy, Normalized) or is_model(policy):
        policy = Sb3Policy(policy, space, may_follow)
    elif hasattr(policy, "predict"):
        return _predictor(policy)
    elif torch and isinstance(policy, torch.nn.Module):
        policy = Network(policy, actions)
    if isinstance(policy, Policy):
        remember = policy.remember if policy.stateful else None
        return Reference(policy.act, remember, policy.batch, policy.masked)
    if isinstance(policy, vectorized):
        act = policy.function
        return Reference(lambda _, obs: act(stacked([obs]))[0], None, lambda _, x: act(stacked(x)))
    if isinstance(policy, Mapping | Sequence | np.ndarray) and not isinstance(policy, str | bytes):
        policy = _Lookup(policy, actions, space)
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

    # One that follows Stable-Baselines3 takes batches; nothing says that another `predict` does.
    batched = steady and hasattr(model, "observation_space")
    return Reference(
        lambda _, obs: act(obs), None, (lambda _, many: act(stacked(many))) if batched else None
    )


class _Lookup:
    """A table indexed by observation, whose entries are actions or rows of Q-values."""

    def __init__(self, table: Any, actions: Actions, space: Any) -> None:
        self.table, self.actions, self.shape = table, actions, np.shape(actions.like)
        if not isinstance(table, Mapping):
            _check_lengths(table, space)

    def __call__(self, obs: Any) -> Any:
        table = self.table
        quick = type(obs) is int and type(table) is list and 0 <= obs < len(table)
        if type(entry := table[obs] if quick else self._entry(obs)) is int:
            return entry
        if isinstance(entry, Mapping) and not isinstance(self.actions.like, Mapping):
            return max(entry, key=entry.__getitem__)
        if np.shape(entry) in ((), self.shape):
            return entry
        return self.actions.best(entry)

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
            for index in [obs] if type(obs) is int else np.ravel(obs):
                if not isinstance(index, int | np.integer):
                    raise Error("a table needs whole numbers as observations; pass a function")
                if not -len(table) <= index < len(table):
                    break
                table = table[index]
            else:
                return table
        raise Error("it has no entry for this state, and runs that deviate can reach it")


def _check_lengths(table: Any, space: Any) -> None:
    """Refuse a table that was not made for `table[obs]`. One from 0 may leave out its last rows."""
    for axis, (start, count) in enumerate(_ranges(space)):
        if not (isinstance(table, Sequence) or np.ndim(table)):
            return
        wanted = max(start + count, 0) + max(-start, 0)
        if len(table) > wanted or not len(table) or (start and len(table) < wanted):
            shift = f" If its first is for {start}, pass `lambda obs: table[obs - {start}]`."
            raise Error(
                f"The policy's table has length {len(table)}"
                f"{f' along axis {axis}' * bool(axis)}. It is read as `table[obs]`, and the "
                f"observations go from {start} to {start + count - 1}, so it needs {wanted}."
                + shift
                * (start > 0 and len(table) == count)
            )
        table = table[-1]


def _ranges(space: Any) -> list[tuple[int, int]]:
    """The first value and the number of values of each index that an observation holds."""
    from gymnasium import spaces

    if isinstance(space, spaces.Discrete):
        return [(int(space.start), int(space.n))]
    if isinstance(space, spaces.MultiDiscrete):
        return list(zip(space.start.ravel().tolist(), space.nvec.ravel().tolist()))
    parts = list(map(_ranges, space)) if isinstance(space, spaces.Tuple) else []
    return [pair for part in parts for pair in part] if all(parts) else []
