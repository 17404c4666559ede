"""A Gymnasium wrapper for retraining an agent on its preferences."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any

import gymnasium
import numpy as np
from gymnasium import spaces

from cfpdsl.core.actions import actions_of
from cfpdsl.envs.known import ready
from cfpdsl.errors import Error, did_you_mean
from cfpdsl.ops import Return
from cfpdsl.sim.labels import Labeller, Letter, step_labels
from cfpdsl.sim.profile import Labels, Step, profile_of

if TYPE_CHECKING:
    from cfpdsl.rm import RewardMachine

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
        self._step_atoms = [atom for atom in self._atoms if atom.of_step]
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
        self._first_letters: set[Letter] | None = set()

    def _connect(self) -> None:
        profile = profile_of(self.env, ready(self.env))
        self._labeller = Labeller(self._labels, profile)
        self._actions: Any = None  # listed only for `did`, so that any action space will do
        if any(atom.kind == "did" for atom in self._atoms):
            self._actions = actions_of(self.env.action_space, profile.action_names, None)
        self._labeller.check(self._atoms, self._actions)

    # The labelling closes over the environment, so a copy must build its own.
    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_labeller": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._connect()

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        obs, info = self.env.reset(seed=seed, options=options)
        self._states = [machine.initial for machine in self.machines]
        self._owed = self._read(self._labeller.of_state(obs))  # the first step pays it
        return self._observation(obs), info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if not self._states:
            raise Error("Call `reset` before `step`.")
        obs, reward, terminated, truncated, info = self.env.step(action)
        if np.ndim(reward):  # type: ignore[arg-type]
            raise Error(
                "This environment's reward is a vector. Make it one number first, as "
                "`mo_gymnasium.wrappers.LinearReward` does."
            )
        letter = self._labeller.of_step(Step(obs, action, reward, terminated, info))
        move = self._actions.find(action) if self._actions else -1
        letter = letter.union(step_labels(self._step_atoms, self._actions, move, reward))
        paid = [now + owed for now, owed in zip(self._read(letter), self._owed)]
        self._owed = [0.0] * len(paid)
        info = dict(info)
        if terminated or truncated:
            ends = list(zip(self.machines, self._states))
            paid = [sum_ + machine.end_reward(state) for sum_, (machine, state) in zip(paid, ends)]
            info["satisfied"] = tuple(s in m.accepting if m.boolean else None for m, s in ends)
            letters, self._first_letters = self._first_letters, None
            if letters:  # the names that a function gives are known only now: refuse a misspelling
                self._labeller.unseen(self._atoms, letters)
        info |= {"env_reward": reward, "preference_rewards": tuple(paid)}
        total = float(reward) + sum(weight * part for weight, part in zip(self.weights, paid))
        return self._observation(obs), total, terminated, truncated, info

    def _read(self, letter: Letter) -> Sequence[float]:
        if self._first_letters is not None and len(self._first_letters) < 10_000:
            self._first_letters.add(letter)
        moves = [machine.step(state, letter) for machine, state in zip(self.machines, self._states)]
        self._states, paid = zip(*moves)
        return paid

    def _observation(self, obs: Any) -> dict[str, Any]:
        parts = dict(obs) if self._merge else {"observation": obs}
        return parts | {"machines": np.array(self._states, np.int64)}


def _machines(prefs: Iterable[Any]) -> Iterator[RewardMachine]:
    """A spec gives its preferences, then its requirements. The return is in the reward already."""
    from cfpdsl.core.task import flattened
    from cfpdsl.rm import to_rm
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
