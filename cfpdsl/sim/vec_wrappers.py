"""What Stable-Baselines3's vector wrappers do to observations, as pure functions of a batch."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np

from cfpdsl.core.values import stacked
from cfpdsl.errors import Error

_PASSIVE = ("VecMonitor", "VecCheckNan", "VecVideoRecorder")


class Normalize:
    """The statistics of a `VecNormalize`, as they are now."""

    def __init__(self, wrapper: Any) -> None:
        moments = by_name(deepcopy(wrapper.obs_rms)) if wrapper.norm_obs else {}
        self._scales = {k: (m.mean, np.sqrt(m.var + wrapper.epsilon)) for k, m in moments.items()}
        self._clip = wrapper.clip_obs

    def fits(self, space: Any) -> bool:
        shapes = _shapes(space)
        return all(shapes.get(name) == mean.shape for name, (mean, _) in self._scales.items())

    def __call__(self, batch: Any) -> Any:
        return _each(self._scaled, batch)

    def _scaled(self, name: str | None, values: Any) -> Any:
        if name not in self._scales:
            return values
        mean, deviation = self._scales[name]
        return ((values - mean) / deviation).clip(-self._clip, self._clip).astype(np.float32)


class _Stack:
    def __init__(self, wrapper: Any) -> None:
        whole = wrapper.stacked_obs
        parts = getattr(whole, "sub_stacked_observations", {None: whole})
        self.frames: int = whole.n_stack
        self._axes = {name: part.stack_dimension for name, part in parts.items()}

    def __call__(self, batches: Sequence[Any]) -> Any:
        def joined(name: str | None, _: Any) -> Any:
            parts = [by_name(batch)[name] for batch in batches]
            return np.concatenate(parts, self._axes[name])

        return _each(joined, batches[0])


class Preprocessing:
    """The way from the environment's observations to a model's, through the wrappers it holds."""

    def __init__(self, model: Any) -> None:
        wrappers = []
        env: Any = getattr(model, "env", None)
        while "venv" in getattr(env, "__dict__", ()):
            wrappers.append(env)
            env = env.venv
        if env is None:  # a pickled VecNormalize has lost what it wrapped
            env = wrappers[-1] if wrappers else model
        self._spaces = [env.observation_space]
        """The space that goes into each stage, and the one that comes out of the last."""
        self._stages: list[Any] = []
        for wrapper in reversed(wrappers):
            if (stage := _stage(wrapper)) is not None:
                self._stages.append(stage)
                self._spaces.append(wrapper.observation_space)
        stacks = [stage for stage in self._stages if isinstance(stage, _Stack)]
        if len(stacks) > 1:
            raise Error("The model's environment has two VecFrameStack wrappers. Use one.")
        self._stack = stacks[0] if stacks else None
        self.frames = stacks[0].frames if stacks else 1

    @property
    def statistics(self) -> Normalize | None:
        return next((stage for stage in self._stages if isinstance(stage, Normalize)), None)

    def normalize(self, statistics: Normalize | None) -> None:
        """Use these statistics in place of any others, at the stage where their shape fits."""
        if (own := self.statistics) is not None:
            del self._spaces[self._stages.index(own) + 1]
            self._stages.remove(own)
        if statistics is None:
            return
        at = next((i for i, space in enumerate(self._spaces) if statistics.fits(space)), None)
        if at is None:
            raise Error(
                f"These statistics are not those of the model's observations, {self._spaces[-1]}. "
                "If other wrappers came after VecNormalize, load the model with them all, as in "
                "`PPO.load(path, env=vec_env)`."
            )
        self._stages.insert(at, statistics)
        self._spaces.insert(at, self._spaces[at])

    def check(self, space: Any) -> None:
        """Refuse an environment whose observations have another shape than the model's had."""
        if space is None:
            return
        wanted, given = _shapes(self._spaces[0]), _shapes(space)
        fits = wanted.keys() == given.keys() and all(
            # With no wrappers to do it, `predict` puts an image's channels first.
            shape == given[name] or (not self._stages and given[name] == (*shape[1:], *shape[:1]))
            for name, shape in wanted.items()
        )
        if not fits:
            raise Error(
                f"The model takes observations of shape {_told(wanted)}, and this environment's "
                f"have {_told(given)}. Wrap it as the model's was wrapped. For VecFrameStack, load "
                "the model with its vectorised environment, as in `PPO.load(path, env=vec_env)`."
            )

    def pushed(self, frames: tuple[Any, ...] | None, obs: Any) -> tuple[Any, ...]:
        """The last frames with one more. Those before the first are zeros, as VecFrameStack's."""
        batch = self._batch([obs])
        for stage in self._stages[: self._stages.index(self._stack)]:
            batch = stage(batch)
        frame = _each(lambda _, values: values[0], batch)
        frames = frames or (_each(lambda _, values: np.zeros_like(values), frame),) * self.frames
        return *frames[1:], frame

    def __call__(self, frames: Sequence[Any], observations: Sequence[Any]) -> Any:
        """The model's input. Each observation takes the place of the last of its frames."""
        batch = self._batch(observations)
        for stage in self._stages:
            if stage is self._stack:
                earlier = [stacked([own[i] for own in frames]) for i in range(self.frames - 1)]
                batch = [*earlier, batch]
            batch = stage(batch)
        return batch

    def _batch(self, observations: Sequence[Any]) -> Any:
        """A vectorised environment holds observations in the type of their space."""
        space, batch = self._spaces[0], stacked(observations)
        if not self._stages:
            return batch
        return _each(lambda name, x: x.astype(by_name(space)[name].dtype), batch)


def _stage(wrapper: Any) -> Any:
    kind = type(wrapper)
    name = kind.__name__ if kind.__module__.startswith("stable_baselines3.") else None
    if name == "VecNormalize":
        return Normalize(wrapper)
    if name == "VecFrameStack":
        return _Stack(wrapper)
    if name == "VecExtractDictObs":
        return itemgetter(wrapper.key)
    if name == "VecTransposeImage":
        images = () if wrapper.skip else vars(wrapper).get("image_space_keys", [None])
        return partial(_each, lambda name, x: x.transpose(0, 3, 1, 2) if name in images else x)
    if name in _PASSIVE:
        return None
    raise Error(
        f"The model's environment has a {kind.__name__}, which may change what the model sees. "
        "Pass a function that does the same to an observation, and then calls "
        "`model.predict(obs, deterministic=True)`."
    )


def by_name(whole: Any) -> Mapping[str | None, Any]:
    """The parts of a dict or of a Dict space. Anything else is one part, named None."""
    return whole if isinstance(whole, Mapping) else {None: whole}


def _each(change: Callable[[Any, Any], Any], value: Any) -> Any:
    """Change each array of a dict, given its name, or a lone array, given None."""
    if isinstance(value, Mapping):
        return {name: change(name, part) for name, part in value.items()}
    return change(None, value)


def _shapes(space: Any) -> dict[str | None, Any]:
    return {name: part.shape for name, part in by_name(space).items()}


def _told(shapes: dict[str | None, Any]) -> str:
    return str(shapes.get(None, shapes))
