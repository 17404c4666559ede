"""The user's environment, reference policy and labels, checked and brought to one form."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from cfpdsl.core.problem import Grid
from cfpdsl.core.step import Cell, Step, Valuation
from cfpdsl.core.values import amount, brief, freeze, keep
from cfpdsl.errors import Error, said
from cfpdsl.sim.environments import OLD_GYM, environment, layers_of, may_act
from cfpdsl.sim.generators import Generators
from cfpdsl.sim.labels import Labeller
from cfpdsl.sim.masks import Masks, MasksNeeded
from cfpdsl.sim.policies import policy_of
from cfpdsl.sim.profile import Labels, Profile, profile_of
from cfpdsl.sim.spaces import actions_of

History = tuple["History", Any] | None
"""The actions since reset, as a linked list from the last."""


class Checkpoint(NamedTuple):
    """A snapshot where the environment gives one and draws nothing, or else the actions so far."""

    snapshot: Any
    history: History
    time: int
    start: tuple[int, int | None]
    last: Step


class Simulator:
    """It drives the user's own object, never a copy. Use it inside `with simulator:`.

    Args:
        env: An environment, or a function that makes one.
        policy: The reference, in any form that `policy_of` takes.
        ready: Gives the ready profile of an environment, if it has one.
        labels, state, actions, deterministic: As `query` takes them.
    """

    def __init__(
        self,
        env: Any,
        policy: Any,
        *,
        ready: Callable[[Any], Profile | None] = lambda env: None,
        labels: Labels | None = None,
        state: Callable[[Any], Hashable] | None = None,
        actions: Any = None,
        deterministic: bool = False,
    ) -> None:
        if state is not None and not callable(state):
            raise Error("`state=` takes a function from an observation to a hashable value.")
        self.env, self.make_env = environment(env)
        self.arguments = {"policy": policy, "ready": ready, "labels": labels, "state": state}
        self.arguments |= {"actions": actions, "deterministic": deterministic}
        """With `make_env`, all that it takes to build the same simulator in another process."""
        self.layers = layers_of(self.env)
        spec = getattr(self.env, "spec", None)
        self.title: str = getattr(spec, "id", None) or type(self.layers[-1]).__name__
        self.profile = profile_of(self.env, ready(self.env))
        self.actions = actions_of(self.env.action_space, self.profile.action_names, actions)
        space = getattr(self.env, "observation_space", None)
        self.reference = policy_of(policy, self.actions, space, self.name, self.profile.may_follow)
        self.labeller = Labeller(labels, self.profile)
        self.masks = Masks(self.layers, self.actions, self.reference.masked)
        self.state, self.deterministic = state, deterministic
        own = state or self.profile.state_key
        self.key: Callable[[Any], Hashable] = (lambda obs: freeze(own(obs))) if own else freeze
        keyed = own is not None and self.profile.key_covers is None
        beside = [*filter(may_act, self.layers[:-1]), *([] if keyed else self.layers[-1:])]
        self.unkeyed = [] if state else beside
        """The layers that may hold state for which nobody has vouched that the key accounts."""
        self.own_key = not (state or beside)
        """Whether the key is the environment's own, and nothing beside it may hold state."""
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
        self._start: tuple[int, int | None] = 0, None
        self._history: History = None
        self._mark: Any = None  # the generators' position after the last reset
        self._marked: int | None = None
        self._watching = True
        self._grid: tuple[int, Grid] | None = None  # the last one asked for, with its seed
        self._drew = self._found = False
        self.policy_drew = False
        """Whether the reference was seen to draw. No table of transitions vouches for that."""
        self._reseeds = True  # whether `reset` moves the global generators, and so hides draws
        self.rewinds = False
        """Whether restoring a snapshot restores the generators too. Known after a reset."""
        self._restarts = self._depth = 0
        self._lock = threading.RLock()

    def __enter__(self) -> Simulator:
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

    # Episodes

    def reset(self, seed: int, noise: int | None = None) -> Step:
        """Start the episode of a seed, with its own draws; or with the draws that `noise` numbers.

        Generators that `env.reset` leaves alone are seeded too, so that the episode replays.
        """
        self._prepare()
        self.generators.seed(seed)
        step = self._begin(seed)
        if noise is not None:
            self._add_noise(seed, noise)
        self._start, self._marked = (seed, noise), None
        self._mark = None if self._drew else self.generators.position()
        return step

    def restart(self, seed: int) -> Step:
        """Go back to a seed's start. Once anything has drawn a number, each time has fresh draws.

        The seed alone would repeat them, and pass a stochastic environment off as deterministic.
        """
        self._prepare(held_only=self._marked == seed and not self._reseeds)
        if self._reseeds:
            self.generators.preserve()
        step, self._start = self._begin(seed), (seed, None)
        if self._drew or self.profile.redraw:
            self._restarts -= 1  # below 0, apart from the noise that evaluations use
            self._add_noise(seed, self._restarts)
            self._start = seed, self._restarts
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
        self.advance, self.time, self._history = self._real, 0, None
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
        self._history = self._history, action
        if type(reward) is not float:
            reward = amount(reward)
        if type(reward) is not np.ndarray:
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
        """Whether a checkpoint is a snapshot, as far as is known: `drew()` brings it up to date."""
        return self.profile.snapshot is not None and (self.deterministic or not self._drew)

    def save(self) -> Checkpoint:
        if self.snapshots:
            snapshot = self.profile.snapshot()  # type: ignore[misc]
            return Checkpoint((snapshot,), None, self.time, self._start, self.last)
        return Checkpoint(None, self._history, self.time, self._start, self.last)

    def restore(self, checkpoint: Checkpoint) -> None:
        """Go back to a checkpoint. The steps of a replay count as any others."""
        if checkpoint.snapshot:
            self.jump(checkpoint.snapshot[0])
            self.time, self._start, self.last = checkpoint[2:]
            self._history = None
            return
        actions, history = [], checkpoint.history
        while history is not None and history is not self._history:
            history, action = history
            actions.append(action)
        if history is None:
            self.reset(*checkpoint.start)
        for action in reversed(actions):
            self.step(action)
        self._history = checkpoint.history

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

    def consult(self, ask: Callable[..., Any], *arguments: Any) -> Any:
        """Ask the reference, and note whether it draws."""
        before = self.generators.position()
        action = ask(*arguments)
        self.policy_drew |= self.generators.position() != before
        return action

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

    # The state that the environment is in

    def label(self, step: Step, labeller: Labeller | None = None) -> Valuation:
        """Label the step just taken, or the reset. `labeller.only(atoms)` gives a quicker one."""
        try:
            step.valuation = (labeller or self.labeller).of_step(step)
        except Exception as error:
            raise self.failure("The labels", step.obs, error) from error
        if step.valuation.values:
            self.labeller.check_numbers(step.valuation, self.time)
        return step.valuation

    def full_key(self, obs: Any, memory: Any) -> Hashable:
        """A state's key in a model, where the reference's memory is part of the state."""
        try:
            key = self.key(obs)
        except Exception as error:
            raise self.failure("The state key", obs, error) from error
        return (key, freeze(memory)) if self.reference.stateful else key

    def words(self, obs: Any) -> str:
        try:
            return str(self.profile.describe(obs)) if self.profile.describe else brief(obs)
        except Exception as error:
            raise Error(f"`describe` failed in state {brief(obs)}: {said(error)}") from error

    def cell(self, obs: Any) -> Cell:
        try:
            row, column = map(int, self.profile.locate(obs))  # type: ignore[misc]
        except Exception as error:
            raise self.failure("`locate`", obs, error) from error
        return row, column

    def grid(self, seed: int) -> Grid | None:
        """The environment's map at the start of an episode."""
        profile = self.profile
        if not (profile.grid_map and profile.locate):
            return None
        if self._grid is None or self._grid[0] != seed:
            self.restart(seed)
            walls = tuple(profile.grid_walls() if profile.grid_walls else ())
            legend = tuple((profile.grid_legend or {}).items())
            self._grid = seed, Grid(tuple(profile.grid_map()), walls, legend)
        return self._grid[1]

    def name(self, obs: Any) -> str:
        """For an error message."""
        return f"{brief(obs)} ({self.words(obs)})" if self.profile.describe else brief(obs)

    def failure(self, who: str, obs: Any, error: Exception) -> Error:
        return Error(f"{who} failed in state {self.name(obs)}: {said(error)}")

    def step_failure(self, obs: Any, action: Any, error: Exception) -> Error:
        if isinstance(error, ValueError) and "expected 5, got 4" in str(error):
            return Error(OLD_GYM)
        kind = MasksNeeded if self.masks.explain(self.last.info, action) else Error
        return kind(
            f"The environment's `step` failed on action {self.actions.name(action)} in state "
            f"{brief(obs)}: {said(error)}"
        )
