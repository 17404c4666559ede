"""A Gymnasium wrapper for retraining an agent on its preferences."""

from __future__ import annotations

import inspect
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from numbers import Real
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from cfpdsl.core.letters import Reader
from cfpdsl.core.step import Step, Valuation
from cfpdsl.core.task import flattened
from cfpdsl.envs.known import ready
from cfpdsl.errors import Error, did_you_mean
from cfpdsl.ops import Return
from cfpdsl.rm import RewardMachine, to_rm
from cfpdsl.sim.environments import layers_of
from cfpdsl.sim.labels import Labeller
from cfpdsl.sim.profile import Labels, profile_of
from cfpdsl.sim.spaces import actions_of
from cfpdsl.sim.wrappers import changes

Weights = float | Iterable[float] | Mapping[str, float]


class WithPreferences(gymnasium.Wrapper[Any, Any, Any, Any], gymnasium.utils.RecordConstructorArgs):
    """Adds the states of reward machines to the observation, and their rewards to the reward.

    The observation is `{"observation": obs, "machines": states}`; one that is a dict already just
    gains the key "machines". `weights` scales the machines' rewards: one number, one for each
    preference, or a mapping by name. `info["preference_rewards"]` holds them unscaled,
    `info["env_reward"]` the environment's own, and at the last step `info["satisfied"]` the
    verdicts (None for a machine that gives none). `machines=` is `prefs` by keyword.
    """

    def __init__(
        self,
        env: gymnasium.Env[Any, Any],
        *prefs: Any,
        labels: Labels | None = None,
        weights: Weights = 1.0,
        machines: Sequence[Any] = (),
    ) -> None:
        if not isinstance(env, gymnasium.Env):
            raise Error("WithPreferences wraps one Gymnasium environment, before any vectorising.")
        gymnasium.Wrapper.__init__(self, env)
        self.machines = tuple(_machines((*prefs, *machines)))
        if not self.machines:
            raise Error("Give at least one preference, as in `WithPreferences(env, 'G(safe)')`.")
        self.weights = _weights(weights, [machine.name for machine in self.machines])
        gymnasium.utils.RecordConstructorArgs.__init__(
            self,
            machines=self.machines,
            labels=labels,
            weights=self.weights,
            _disable_deepcopy=True,
        )

        self._atoms = list(dict.fromkeys(atom for m in self.machines for atom in m.atoms))
        self._labels = labels
        self._connect()

        inner = env.observation_space
        self._merge = isinstance(inner, spaces.Dict)
        parts = dict(inner.spaces) if isinstance(inner, spaces.Dict) else {"observation": inner}
        if "machines" in parts:
            raise Error("The observation has 'machines' already. Use one wrapper for all of them.")
        counts = spaces.MultiDiscrete([len(machine.states) for machine in self.machines])
        self.observation_space = spaces.Dict(parts | {"machines": counts})
        self._states: Sequence[int] = ()
        self._owed: Sequence[float] = ()
        self._first_seen: set[Valuation] | None = set()
        self._limits: list[Any] = []
        self._time = 0

    def _connect(self) -> None:
        profile = profile_of(self.env, ready(self.env))
        self._advance = profile.advance or self.env.step
        self._labeller = Labeller(self._labels, profile)
        actions = actions_of(self.env.action_space, profile.action_names, None)
        self._labeller.prepare(self._atoms, actions)
        self._reader = Reader(self._atoms, actions)

    # The labelling closes over the environment, so a copy must build its own.
    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | dict.fromkeys(("_labeller", "_reader", "_advance"))

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._connect()

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        obs, info = self.env.reset(seed=seed, options=options)
        self._states = [machine.initial for machine in self.machines]
        self._limits, self._time = _limits_around(self), 0
        self._owed = self._read(Step(obs, info=info))  # the first step pays it
        return self._observation(obs), info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if not self._states:
            raise Error("Call `reset` before `step`.")
        obs, reward, terminated, truncated, info = self._advance(action)
        if np.ndim(reward):  # type: ignore[arg-type]
            raise Error(
                "This environment's reward is a vector. Make it one number first, as "
                "`mo_gymnasium.wrappers.LinearReward` does."
            )
        self._time += 1
        truncated = truncated or any(self._time >= w._max_episode_steps for w in self._limits)
        step = Step(obs, action, reward, terminated, info, truncated)
        paid = [now + owed for now, owed in zip(self._read(step), self._owed)]
        self._owed = [0.0] * len(paid)
        info = dict(info)
        if terminated or truncated:
            ends = list(zip(self.machines, self._states))
            paid = [sum_ + machine.end_reward(state) for sum_, (machine, state) in zip(paid, ends)]
            info["satisfied"] = tuple(s in m.accepting if m.boolean else None for m, s in ends)
            seen, self._first_seen = self._first_seen, None
            if seen:  # the names that a function gives are known only now: refuse a misspelling
                self._labeller.unseen(self._atoms, seen)
                self._labeller = self._labeller.only(self._atoms)
        info |= {"env_reward": reward, "preference_rewards": tuple(paid)}
        total = float(reward) + sum(weight * part for weight, part in zip(self.weights, paid))
        return self._observation(obs), total, terminated, truncated, info

    def _read(self, step: Step) -> Sequence[float]:
        valuation = self._labeller.of_step(step)
        self._labeller.check_numbers(valuation, self._time)
        if self._first_seen is not None and len(self._first_seen) < 10_000:
            self._first_seen.add(valuation)
        letter = self._reader.letter(valuation, step.action, step.reward)
        moves = [machine.step(state, letter) for machine, state in zip(self.machines, self._states)]
        self._states, paid = zip(*moves)
        return paid

    def _observation(self, obs: Any) -> dict[str, Any]:
        parts = dict(obs) if self._merge else {"observation": obs}
        return parts | {"machines": np.array(self._states, np.int64)}


def _limits_around(wrapper: WithPreferences) -> list[Any]:
    """The `TimeLimit`s through which the wrapper is being reset.

    They cut an episode without telling what they wrap, and no wrapper has a link outwards. So
    they are found among the callers.
    """
    limits, frame = [], inspect.currentframe()
    while frame := frame and frame.f_back:
        caller = frame.f_locals.get("self") if frame.f_code.co_name == "reset" else None
        if isinstance(caller, gymnasium.wrappers.TimeLimit) and wrapper in layers_of(caller):
            layers = layers_of(caller)
            between = layers[: layers.index(wrapper)]
            if odd := next((layer for layer in between if "steps" in changes(layer)), None):
                raise Error(
                    f"A TimeLimit is outside WithPreferences, and {type(odd).__name__} between "
                    "them may count steps differently, so the last step can't be told. Put the "
                    "TimeLimit inside: `WithPreferences(TimeLimit(env, n), ...)`."
                )
            limits.append(caller)
    return limits


def _machines(prefs: Iterable[Any]) -> Iterator[RewardMachine]:
    """A spec gives its preferences, then its requirements. The return is in the reward already."""
    from cfpdsl.spec import Spec

    for pref in flattened(prefs):
        if isinstance(pref, Spec):
            yield from _machines((*pref.prefs, *pref.requires))
        elif not isinstance(pref, Return):
            yield to_rm(pref)


def _weights(weights: Any, names: list[str]) -> tuple[float, ...]:
    if isinstance(weights, Mapping):
        for name in weights:
            if name not in names:
                raise Error(f"No preference is named {name!r}.{did_you_mean(str(name), names)}")
        given = [weights.get(name, 1.0) for name in names]
    else:
        given = list(weights) if isinstance(weights, Iterable) else [weights] * len(names)
    if len(given) != len(names) or not all(isinstance(w, Real) and math.isfinite(w) for w in given):
        raise Error(
            f"`weights=` takes a finite number, or one for each of the {len(names)} preferences, "
            f"or a mapping from their names; not {weights!r}."
        )
    return tuple(map(float, given))
