"""Resets, steps and restores the user's environment, and notes whether it draws random numbers."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from numbers import Integral
from typing import Any, Self

import numpy as np

from cfpdsl.core.step import Step
from cfpdsl.core.values import amount, brief, keep
from cfpdsl.errors import Error, said
from cfpdsl.sim.environments import OLD_GYM, environment, layers_of, may_act
from cfpdsl.sim.generators import Generators
from cfpdsl.sim.masks import Masks, MasksNeeded
from cfpdsl.sim.profile import Profile, profile_of
from cfpdsl.sim.spaces import actions_of


class Driver:
    """The part of `Simulator`, whose arguments it takes, that moves the environment."""

    def __init__(
        self,
        env: Any,
        policy: Any,
        ready: Callable[[Any], Profile | None],
        actions: Any,
        deterministic: bool,
    ) -> None:
        self.env, self.make_env = environment(env)
        self.layers = layers_of(self.env)
        spec = getattr(self.env, "spec", None)
        self.title: str = getattr(spec, "id", None) or type(self.layers[-1]).__name__
        self.profile = profile_of(self.env, ready(self.env))
        self.actions = actions_of(self.env.action_space, self.profile.action_names, actions)
        self.masks, self.deterministic = Masks(self.layers, self.actions), deterministic
        self.stock = bool(self.profile.stock) and not any(map(may_act, self.layers[:-1]))
        """Whether all that it does is a library's, of which there is a ready profile."""
        limits = [vars(w).get("_max_episode_steps") for w in self.layers if hasattr(w, "__dict__")]
        self.limits = {
            int(n) for n in (*limits, self.profile.time_limit) if isinstance(n, Integral)
        }
        """The time limits that are declared."""
        self.limit: int | None = min(self.limits, default=None)
        """The environment's time limit, as far as it is known."""
        self.untimed = False
        """Whether a hidden time limit was refuted, so that truncations are blamed on states."""
        self.generators = Generators(self.layers, policy)
        self.steps = self.time = 0
        """The steps taken in all, and in this episode."""
        self.last = Step(None)
        self.best_step = self.best_ending = -math.inf
        """The highest rewards seen on a step that goes on, and on one that terminates."""
        self.advance = self._real = self.profile.advance or self.env.step
        """The raw `step` to call now. After a snapshot it is that of an inner layer."""
        self._mark: Any = None  # the generators' position after the last reset
        self._marked: int | None = None
        self._watching = True
        self._drew = self._found = False
        self._reseeds = True  # whether `reset` moves the global generators, and so hides draws
        self.rewinds = False
        """Whether restoring a snapshot restores the generators too. Known after a reset."""
        self._restarts = self._depth = 0
        self._lock = threading.RLock()

    def __enter__(self) -> Self:
        """Take the environment, which one thread at a time may step."""
        self._lock.acquire()
        self._depth += 1
        return self

    def __exit__(self, *_: object) -> None:
        self._depth -= 1
        try:
            if not self._depth:
                self._watch()
                self._mark = self._marked = None
                self.generators.put_back()
        finally:
            self._lock.release()

    def reset(self, seed: int, noise: int | None = None) -> Step:
        """Start the episode of a seed, with its own draws; or with the draws that `noise` numbers.

        Generators that `env.reset` leaves alone are seeded too, so that the episode replays.
        """
        self._prepare()
        self.generators.seed(seed)
        step = self._begin(seed)
        if noise is not None:
            self._add_noise(seed, noise)
        self._marked = None
        self._mark = None if self._drew else self.generators.position()
        return step

    def restart(self, seed: int) -> Step:
        """Go back to a seed's start. Once anything has drawn a number, each time has fresh draws.

        The seed alone would repeat them, and pass a stochastic environment off as deterministic.
        """
        self._prepare(held_only=self._marked == seed and not self._reseeds)
        if self._reseeds:
            self.generators.preserve()
        step = self._begin(seed)
        if self._drew or self.profile.redraw:
            self._restarts -= 1  # below 0, apart from the noise that evaluations use
            self._add_noise(seed, self._restarts)
        elif self._watching and self._marked != seed:
            self._mark, self._marked = self.generators.position(), seed
        return step

    def _prepare(self, held_only: bool = False) -> None:
        if not self._found:
            self._found = True
            self.generators.find()
            self.generators.seed(0)
            shared = self.generators.position()[1]
            self._begin(1)  # not 0, which `if seed:` takes for none
            self._reseeds = self.generators.position()[1] != shared
            self.generators.put_back()
            self.generators.find()
            self.rewinds = self._restore_rewinds()
        self._watch(held_only)

    def _begin(self, seed: int) -> Step:
        space = self.env.action_space
        if self.profile.renew:
            self.profile.renew()
        try:
            begun = self.env.reset(seed=seed)
        except Exception as error:
            if isinstance(error, TypeError) and "seed" in str(error):
                raise Error(OLD_GYM) from error
            raise Error(f"The environment's `reset` raised {said(error)}") from error
        if not (isinstance(begun, tuple) and len(begun) == 2 and isinstance(begun[1], dict | None)):
            raise Error(OLD_GYM)
        if self.env.action_space is not space:  # made anew, with a generator that nothing seeded
            self.env.action_space.seed(seed)
        self.generators.look()
        self.advance, self.time = self._real, 0
        self.last = Step(begun[0], info=begun[1] or {})
        self.last.mask = self.masks.read(self.last.info)
        return self.last

    def _add_noise(self, seed: int, noise: int) -> None:
        self.generators.seed(seed, noise)
        if self.profile.redraw:
            self.profile.redraw()
            self._drew = True

    def step(self, action: Any) -> Step:
        """Take an action. The step's `obs` is the environment's own, so `keep` what you keep."""
        try:
            obs, reward, terminated, truncated, info = self.advance(
                action if type(action) is int else keep(action)
            )
            terminated, truncated = bool(terminated), bool(truncated)
        except Exception as error:
            raise self.step_failure(self.last.obs, action, error) from error
        self.steps += 1
        self.time += 1
        return self.noted(action, obs, reward, terminated, truncated, info)

    def noted(
        self, action: Any, obs: Any, reward: Any, terminated: bool, truncated: bool, info: Any
    ) -> Step:
        """The step that `advance` has given, once `steps` and `time` count it."""
        if type(reward) is not float and type(reward) is not int:
            reward = amount(reward)
        if type(reward) is not np.ndarray and (terminated or reward > self.best_step):
            self.paid(reward, terminated)
        if self.time == self.limit and not (terminated or truncated) and self.advance is self._real:
            self.check_limit()
        step = Step(obs, action, reward, terminated, info, truncated or self.time == self.limit)
        if self.masks.on and not terminated:
            step.mask = self.masks.read(info)
        self.last = step
        return step

    def check_limit(self) -> None:
        """Call it when an episode goes on at the time limit, which refutes a declared one."""
        if self.limit == self.profile.time_limit and not self.profile.stock:
            raise Error(
                f"The environment's `time_limit` is {self.limit}, and an episode went on after so "
                "many steps. Set it to the steps at which it truncates, or rename it."
            )

    def paid(self, reward: float, terminated: bool) -> None:
        if terminated:
            self.best_ending = max(self.best_ending, reward)
        elif reward > self.best_step:
            self.best_step = reward

    @property
    def snapshots(self) -> bool:
        """Whether there are snapshots and no draws, as far as is known: `drew()` updates it."""
        return self.profile.snapshot is not None and (self.deterministic or not self._drew)

    def jump(self, snapshot: Any) -> None:
        """Restore one of the profile's snapshots."""
        if self.rewinds:
            self._watch()
        self.profile.restore(snapshot)  # type: ignore[misc]
        self.advance = self.profile.stepper.step
        if self.rewinds:
            self.generators.look()

    def _restore_rewinds(self) -> bool:
        """Whether snapshots hold the generators, so that restoring one would hide a draw."""
        if self.stock or not (self.profile.snapshot and self.profile.restore):
            return False
        snapshot = self.profile.snapshot()
        self.generators.advance()
        moved = self.generators.position(held_only=True)
        self.profile.restore(snapshot)
        self.generators.look()
        return self.generators.position(held_only=True) != moved

    def _watch(self, held_only: bool = False) -> None:
        if not self._drew and self._mark is not None:
            held, shared = self.generators.position(held_only)
            self._drew = held != self._mark[0] or not (held_only or shared == self._mark[1])

    def drew(self, search: bool = False) -> bool:
        """Whether a generator in sight has advanced in an episode. `search` looks for new ones."""
        self._watch()
        if search and not (self._drew or self.stock):
            self._drew = self.generators.find()
        return self._drew

    @contextmanager
    def unwatched(self) -> Iterator[None]:
        """Don't read the generators at each restart: for replays that discharge no assumption."""
        self._watch()
        self._mark, self._marked, self._watching = None, None, False
        try:
            yield
        finally:
            self._watching = True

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

    def step_failure(self, obs: Any, action: Any, error: Exception) -> Error:
        if isinstance(error, ValueError) and "expected 5, got 4" in str(error):
            return Error(OLD_GYM)
        kind = MasksNeeded if self.masks.explain(self.last.info, action) else Error
        return kind(
            f"The environment's `step` failed on action {self.actions.name(action)} in state "
            f"{brief(obs)}: {said(error)}"
        )
