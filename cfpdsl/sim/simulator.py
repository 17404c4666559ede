"""The user's environment, policy and labels, checked and brought to one form."""

from __future__ import annotations

import copy
import math
import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from numbers import Integral
from typing import Any

from cfpdsl.core.actions import actions_of
from cfpdsl.core.values import brief, freeze
from cfpdsl.errors import Error
from cfpdsl.sim.generators import GLOBALS, Dice, position_of, rewind, state_of
from cfpdsl.sim.labels import Labeller
from cfpdsl.sim.policies import policy_of
from cfpdsl.sim.profile import Labels, Profile, may_hold_state, profile_of

_OLD_GYM = (
    "This environment follows the old `gym` API. Gymnasium's `reset(seed=...)` returns "
    "(obs, info), and its `step` five values. Make yours do so, pass one from "
    "`gymnasium.make(...)`, or wrap an old one in `shimmy.GymV21CompatibilityV0(env=env)`."
)
_RECORDERS = ("Monitor", "RecordEpisodeStatistics", "RecordVideo")


class World:
    """The environment is always the user's own object, never a copy."""

    def __init__(
        self,
        env: Any,
        policy: Any,
        *,
        ready: Callable[[Any], Profile | None] = lambda env: None,
        labels: Labels | None = None,
        state: Callable[[Any], Hashable] | None = None,
        actions: Any = None,
        seed: int = 0,
    ) -> None:
        _check(env)
        if state is not None and not callable(state):
            raise Error("`state=` takes a function from an observation to a hashable value.")
        while type(env).__name__ in _RECORDERS and type(env).__module__.startswith(
            ("gymnasium", "stable_b")
        ):
            env = env.env  # exploring is no part of the user's record
        self.env, self.seed = env, whole("seed", seed, 0)
        self.layers = [env]
        while "env" in getattr(self.layers[-1], "__dict__", ()) and len(self.layers) < 100:
            self.layers.append(self.layers[-1].env)
        spec = getattr(env, "spec", None)
        self.title: str = getattr(spec, "id", None) or type(self.layers[-1]).__name__
        self.profile = profile_of(env, known := ready(env))
        self.actions = actions_of(env.action_space, self.profile.action_names, actions)
        self.policy = policy_of(policy, self.actions, getattr(env, "observation_space", None))
        self.labeller = Labeller(labels, self.profile)
        self.state = state
        own = state or self.profile.state_key
        self.key: Callable[[Any], Hashable] = (lambda obs: freeze(own(obs))) if own else freeze
        keyed = state is None and self.profile.state_key is not None
        makers = type(self.layers[-1]).__module__.partition(".")[0] in ("gymnasium", "minigrid")
        self.own_key = (
            keyed and (makers or not known) and not any(map(may_hold_state, self.layers[:-1]))
        )
        """Whether the key is the environment's own, under no wrapper that may hold state."""
        self.ready_key = keyed and makers
        """Whether the key is a ready one, and so covers the unwrapped environment."""
        self.stock = self.own_key and makers
        """Whether both hold, so that the key is known to be whole."""
        limits = [vars(w).get("_max_episode_steps") for w in self.layers if hasattr(w, "__dict__")]
        self.limit: int | None = min(
            (int(n) for n in (*limits, self.profile.time_limit) if isinstance(n, Integral)),
            default=None,
        )
        """The environment's time limit, as far as it is known."""
        self.dice = Dice(self.layers)
        self._fresh = True
        self._lock = threading.RLock()
        self._globals: list[dict[Any, Any]] = []

    def __enter__(self) -> World:
        """Take the environment, which one thread at a time may step."""
        self._lock.acquire()
        self._globals.append({module: state_of(module) for module in GLOBALS})
        return self

    def __exit__(self, *_: object) -> None:
        """Give the environment its own generators back, and undo its seeding of the global ones."""
        self.dice.put_back()
        before = self._globals.pop()
        for module in self.dice.reseed_globals:
            rewind(module, before[module])
        self._lock.release()

    @contextmanager
    def unlimited(self) -> Iterator[None]:
        """Lift the time limits that wrappers set. One inside the environment stays."""
        wrappers = [vars(w) for w in self.layers[:-1] if "_max_episode_steps" in vars(w)]
        limits, limit = [wrapper["_max_episode_steps"] for wrapper in wrappers], self.limit
        try:
            for wrapper in wrappers:
                wrapper["_max_episode_steps"] = math.inf
            self.limit = self.profile.time_limit if limit in limits else limit
            yield
        finally:
            for wrapper, own in zip(wrappers, limits):
                wrapper["_max_episode_steps"] = own
            self.limit = limit or self.limit

    def full_key(self, obs: Any, memory: Any) -> Hashable:
        """A state's key in a table, where the policy's memory is part of the state."""
        return (self.key(obs), freeze(memory)) if self.policy.remember else self.key(obs)

    def seeded(self, seed: int) -> World:
        """The same world, from another seed's start."""
        other = copy.copy(self)
        other.seed = seed
        return other

    def reset(self) -> Any:
        """Start an episode at the seed's start, with chance running on from the last one."""
        self.dice.put_back()
        if self._fresh:
            self._fresh, self.dice.reseed_globals = False, self._seeded_globals()
        obs = self._begin()
        self.dice.swap()
        return obs

    def _seeded_globals(self) -> list[Any]:
        """The modules whose generator is in one place after each reset, whatever came before."""
        self._begin()
        seeded = []
        first = [(module, state_of(module), position_of(module)) for module in GLOBALS]
        drawn = [(module.random(), position_of(module))[1] for module in GLOBALS]
        self._begin()
        for (module, state, position), moved in zip(first, drawn):
            if position_of(module) == position:
                seeded.append(module)
            elif position_of(module) == moved:
                rewind(module, state)  # take back the draw just made
        return seeded

    def _begin(self) -> Any:
        try:
            begun = self.env.reset(seed=self.seed)
        except Exception as error:
            if isinstance(error, TypeError) and "seed" in str(error):
                raise Error(_OLD_GYM) from error
            raise Error(f"The environment's `reset` raised {said(error)}") from error
        if not (isinstance(begun, tuple) and len(begun) == 2 and isinstance(begun[1], dict | None)):
            raise Error(_OLD_GYM)
        return begun[0]

    def advise(self, memory: Any, obs: Any) -> int:
        """The move that the reference policy makes."""
        policy = self.policy
        try:
            action = policy.act(memory, obs) if policy.remember else policy.act(obs)
        except Exception as error:
            raise self.failure("The policy", obs, error) from error
        move = self.actions.moves.get(action) if type(action) is int else None
        return self.legal(action, obs) if move is None else move

    def legal(self, action: Any, obs: Any) -> int:
        move = self.actions.find(action)
        if move is None and isinstance(action, tuple) and len(action) == 2 and action[1] is None:
            move = self.actions.find(action[0])  # as `predict` returns it
        if move is None:
            raise Error(
                f"The policy chose the illegal action {brief(action)} in state {self.name(obs)}. "
                + self.actions.listing()
            )
        return move

    def words(self, obs: Any) -> str:
        """The state that the environment is in, for a person."""
        try:
            return str(self.profile.describe(obs)) if self.profile.describe else brief(obs)
        except Exception as error:
            raise Error(f"`describe` failed in state {brief(obs)}: {said(error)}") from error

    def name(self, obs: Any) -> str:
        """The state that the environment is in, for an error message."""
        return f"{brief(obs)} ({self.words(obs)})" if self.profile.describe else brief(obs)

    def failure(self, who: str, obs: Any, error: Exception) -> Error:
        return Error(f"{who} failed in state {self.name(obs)}: {said(error)}")

    def step_failure(self, obs: Any, move: int, error: Exception) -> Error:
        if isinstance(error, ValueError) and "expected 5, got 4" in str(error):
            return Error(_OLD_GYM)
        return Error(
            f"The environment's `step` failed on action {self.actions.names[move]} in state "
            f"{brief(obs)}: {said(error)}"
        )


def whole(name: str, value: Any, least: int) -> int:
    """An argument that must be a whole number."""
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise Error(f"`{name}=` takes a whole number, at least {least}, not {value!r}.")
    return int(value)


def said(error: Exception) -> str:
    return str(error) if isinstance(error, Error) else f"{type(error).__name__}: {error}"


def _check(env: Any) -> None:
    if "num_envs" in dir(env):
        raise Error(
            "This is a vectorised environment. Pass a single one: `gymnasium.make(...)`, or "
            "`env.envs[0]`. If it was normalised, apply `env.normalize_obs` inside the policy."
        )
    if any(kind.__module__.partition(".")[0] == "gym" for kind in type(env).__mro__):
        raise Error(_OLD_GYM)
    if isinstance(env, type) or not all(hasattr(env, a) for a in ("reset", "step", "action_space")):
        example = env if isinstance(env, str) else "Taxi-v4"
        raise Error(
            f"{brief(env)} is not an environment. Pass one, such as `gymnasium.make({example!r})`."
        )
    if getattr(env, "render_mode", None) == "human":
        raise Error(
            "This environment would draw every step that is explored. Make it without "
            "`render_mode='human'`."
        )
