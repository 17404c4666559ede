"""What a wrapper may change, and two ways to step an environment under wrappers."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

from cfpdsl.core.step import Step

# "memory" is state that the observation shows, and "state" any other. With "steps", one step
# outside need not be one step inside.
ANYTHING = frozenset({"obs", "action", "reward", "state", "steps"})
# By the class that defines a wrapper's `step` or `reset`.
_CHANGES: dict[str, Collection[str]] = {
    "gymnasium.Wrapper": (),
    "gymnasium.TimeLimit": (),
    "gymnasium.OrderEnforcing": (),
    "gymnasium.PassiveEnvChecker": (),
    "gymnasium.RecordEpisodeStatistics": (),
    "stable_baselines3.Monitor": (),
    "gymnasium.ObservationWrapper": ("obs", "state"),
    "gymnasium.FrameStackObservation": ("obs", "memory"),
    "gymnasium.TimeAwareObservation": ("obs", "memory"),
    "gymnasium.ActionWrapper": ("action", "state"),
    "gymnasium.RewardWrapper": ("reward", "state"),
    "gymnasium.NormalizeReward": ("reward", "state"),
    "minigrid.ActionBonus": ("reward", "state"),
    "minigrid.DirectionObsWrapper": ("obs", "state"),
    "minigrid.NoDeath": ("reward",),
    "minigrid.PositionBonus": ("reward", "state"),
    "minigrid.ReseedWrapper": ("state",),
    "cfpdsl.WithPreferences": ("obs", "reward", "memory"),
}
# The subclasses of ObservationWrapper, ActionWrapper and RewardWrapper that remember nothing.
_STATELESS = {
    *("gymnasium.ClipAction", "gymnasium.DiscretizeAction", "gymnasium.RescaleAction"),
    *("gymnasium.DiscretizeObservation", "gymnasium.DtypeObservation"),
    *("gymnasium.FilterObservation", "gymnasium.FlattenObservation"),
    *("gymnasium.GrayscaleObservation", "gymnasium.RescaleObservation"),
    *("gymnasium.ReshapeObservation", "gymnasium.ResizeObservation", "gymnasium.ClipReward"),
    *("minigrid.DictObservationSpaceWrapper", "minigrid.FlatObsWrapper"),
    *("minigrid.FullyObsWrapper", "minigrid.ImgObsWrapper", "minigrid.OneHotPartialObsWrapper"),
    *("minigrid.RGBImgObsWrapper", "minigrid.RGBImgPartialObsWrapper"),
    *("minigrid.SymbolicObsWrapper", "minigrid.ViewSizeWrapper"),
}


def changes(wrapper: Any) -> set[str]:
    """What a wrapper may change, of "obs", "action", "reward", "memory", "state" and "steps"."""
    changed = set() if wrapper.action_space == wrapper.env.action_space else {"action"}
    for method in ("step", "reset"):
        owner = type(wrapper).__mro__[max(depth(wrapper, method), 0)]
        changed.update(
            ANYTHING if method in vars(wrapper) else _CHANGES.get(_name(owner), ANYTHING)
        )
    return changed - {"state"} if _name(type(wrapper)) in _STATELESS else changed


def may_hold_state(wrapper: Any) -> bool:
    """Whether a wrapper may act on things that the environment's own key doesn't cover."""
    return "state" in changes(wrapper)


def depth(layer: Any, name: str) -> int:
    """How far up the classes of `layer` the attribute is defined; -1 on the object itself."""
    if name in getattr(layer, "__dict__", ()):
        return -1
    classes = type(layer).__mro__
    return next((i for i, owner in enumerate(classes) if name in vars(owner)), len(classes))


def _name(kind: type) -> str:
    return f"{kind.__module__.partition('.')[0]}.{kind.__name__}"


class Shortcut:
    """Steps an inner layer as its stateless wrappers would, past those that count steps."""

    def __init__(self, wrappers: Sequence[Any], inner: Any) -> None:
        from gymnasium import ActionWrapper, ObservationWrapper

        self._inner = inner
        self._inwards = [w.action for w in wrappers if isinstance(w, ActionWrapper)]
        self._outwards = [w.observation for w in wrappers if isinstance(w, ObservationWrapper)]
        self._outwards.reverse()

    def step(self, action: Any) -> tuple[Any, ...]:
        for change in self._inwards:
            action = change(action)
        obs, *rest = self._inner.step(action)
        for observation in self._outwards:
            obs = observation(obs)
        return obs, *rest


class Tap:
    """Steps the outermost wrapper, and keeps the last step as the inner environment gave it.

    Wrappers pass no record of that outwards, so the inner `step` is replaced during each call.
    """

    def __init__(self, outer: Any, inner: Any) -> None:
        self._outer, self._inner = outer, inner
        self.last: Step

    def step(self, action: Any) -> Any:
        attributes, real = vars(self._inner), self._inner.step
        own = attributes.get("step")

        def noting(action: Any) -> Any:
            obs, reward, terminated, truncated, info = result = real(action)
            self.last = Step(obs, action, reward, terminated, info, truncated)
            return result

        attributes["step"] = noting
        try:
            return self._outer.step(action)
        finally:
            del attributes["step"]
            if own:
                attributes["step"] = own
