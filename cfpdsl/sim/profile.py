"""What an environment says about itself, beyond `reset` and `step`."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from numbers import Integral
from typing import Any

from cfpdsl.core.ending import Goal
from cfpdsl.core.step import Cell, Step
from cfpdsl.core.values import freeze

Labels = Callable[[Any], Iterable[str]] | Mapping[str, Any]


@dataclass(frozen=True)
class on_step:
    """A label about the step into a state: `on_step(lambda step: step.reward <= -100)`."""

    test: Callable[[Step], object]


@dataclass(frozen=True)
class Profile:
    """The optional knowledge about an environment. None stands for "not known".

    Each function of `obs` is called only while the environment is in the state that gave `obs`,
    so it may read the environment instead.
    """

    labels: Labels | None = None
    """`obs -> names`, or name to `obs -> bool | value`; a value v gives the label "name=v"."""
    propositions: Collection[str] | None = None
    """Every label that `labels` can give."""
    step_labels: Mapping[str, on_step] | None = None
    state_key: Callable[[Any], Hashable] | None = None
    key_covers: Collection[str] | None = None
    """The attributes that `state_key` accounts for, where a subclass may have added others."""
    default_goal: str | Goal | None = None
    """The task: the text of a Boolean formula that holds where a run finishes, or `SURVIVE`."""
    failure: str | None = None
    """The text of a Boolean formula that holds after a step that fails the task."""
    time_limit: int | None = None
    """The limit inside the environment. A `TimeLimit` wrapper may set a lower one."""
    timed_rewards: bool | None = None
    """Whether a reward may depend on the step count, so that one transition pays different sums."""
    action_names: Sequence[str] | None = None
    describe: Callable[[Any], str] | None = None
    grid_map: Callable[[], tuple[str, ...]] | None = None
    """After reset: `.` floor, `#` wall, `S` start, `G` goal, `C` hazard, `T` treasure, places."""
    grid_legend: Mapping[str, str] | None = None
    """What the environment calls some of the map's characters, as in `{"C": "lava"}`."""
    locate: Callable[[Any], Cell] | None = None
    grid_walls: Callable[[], Iterable[tuple[Cell, Cell]]] | None = None
    snapshot: Callable[[], object] | None = None
    restore: Callable[[Any], None] | None = None
    redraw: Callable[[], None] | None = None
    """Draws again what `reset` draws and the observation hides, since that too is chance."""
    stepper: Any = None
    """The object whose `step` goes with `snapshot` and `restore`."""
    stock: bool | None = None
    """Whether its class is a library's, so that its id and version say what it does."""
    dropped: str | None = None
    """A sentence that says why labels on offer can't be used, for errors about unknown names."""


# What a wrapper may change, by the class that defines its `step` or `reset`.
_ANYTHING = frozenset({"obs", "action", "reward", "state"})
_CHANGES: dict[str, Collection[str]] = {
    "gymnasium.Wrapper": (),
    "gymnasium.TimeLimit": (),
    "gymnasium.OrderEnforcing": (),
    "gymnasium.PassiveEnvChecker": (),
    "gymnasium.RecordEpisodeStatistics": (),
    "stable_baselines3.Monitor": (),
    "gymnasium.ObservationWrapper": ("obs",),
    "gymnasium.FrameStackObservation": ("obs",),
    "gymnasium.TimeAwareObservation": ("obs",),
    "gymnasium.ActionWrapper": ("action",),
    "gymnasium.RewardWrapper": ("reward",),
    "gymnasium.NormalizeReward": ("reward",),
    "minigrid.ReseedWrapper": ("state",),
    "cfpdsl.WithPreferences": ("obs", "reward"),
}
_ARITY = {"state_key": 1, "describe": 1, "locate": 1, "restore": 1}
_ARITY |= {"grid_map": 0, "grid_walls": 0, "snapshot": 0}
_OF_OBS = ("labels", "state_key", "describe", "locate")


def profile_of(env: Any, ready: Profile | None = None) -> Profile:
    """The profile that holds at the outside of `env`'s wrappers.

    Each field comes from the outermost layer that has an attribute of that name and kind, or else
    from `ready`, whose functions read `env.unwrapped`. What a wrapper may have falsified is left
    out. Under a wrapper that may change observations, a layer's functions get what its
    `observe()` returns, and are left out if it has no such method.
    """
    from gymnasium import Wrapper

    offers: list[Profile] = []
    changed: set[str] = set()
    layer = env
    while True:
        offers.append(_seen_through(changed, _offer(layer, changed)))
        if not isinstance(layer, Wrapper):
            break
        changed |= _changes(layer)
        layer = layer.env
    if ready is not None:
        if getattr(layer, "unwrapped", layer) is not layer:  # a wrapper of some other make
            changed |= _ANYTHING
        offers.append(_seen_through(changed, ready))

    # The list of labels, and a goal written in them, don't outlive the labels themselves.
    first = next((i for i, offer in enumerate(offers) if offer.labels is not None), len(offers))
    offers[first + 1 :] = [
        replace(offer, propositions=None, default_goal=None) for offer in offers[first + 1 :]
    ]
    found: dict[str, Any] = {}
    for offer in reversed(offers):
        found |= {name: value for name, value in vars(offer).items() if value is not None}
    return Profile(**found)


def may_hold_state(wrapper: Any) -> bool:
    """Whether a wrapper may act on things that the environment's own key doesn't cover."""
    return "state" in _changes(wrapper)


def _changes(wrapper: Any) -> set[str]:
    changed = set() if wrapper.action_space == wrapper.env.action_space else {"action"}
    for method in ("step", "reset"):
        owner = type(wrapper).__mro__[max(_depth(wrapper, method), 0)]
        name = f"{owner.__module__.partition('.')[0]}.{owner.__name__}"
        changed.update(_ANYTHING if method in vars(wrapper) else _CHANGES.get(name, _ANYTHING))
    return changed


def _depth(layer: Any, name: str) -> int:
    """How far up the classes of `layer` the attribute is defined; -1 on the object itself."""
    if name in getattr(layer, "__dict__", ()):
        return -1
    classes = type(layer).__mro__
    return next((i for i, owner in enumerate(classes) if name in vars(owner)), len(classes))


def _offer(layer: Any, changed: Collection[str]) -> Profile:
    """The layer's own attributes, with its functions of `obs` made to fit the outer `obs`."""
    values = {field.name: _attribute(layer, field.name) for field in fields(Profile)}
    found = {name: value for name, value in values.items() if _fits(name, value, layer)}
    moves = min(_depth(layer, "step"), _depth(layer, "reset"))
    if {"snapshot", "restore"} <= found.keys() and _depth(layer, "snapshot") <= moves:
        found["stepper"] = layer
    else:
        found |= {"snapshot": None, "restore": None}
    if "state_key" in found and _depth(layer, "state_key") > moves:
        found["key_covers"] = ()  # a subclass that moves in its own way may hold more
    if "obs" in changed:
        observe = _attribute(layer, "observe")
        found["step_labels"] = None
        if _takes(observe, 0):
            found |= {name: _fed(found[name], observe) for name in _OF_OBS if name in found}
        else:
            if "labels" in found:
                found |= {"propositions": None, "default_goal": None}
                found["dropped"] = (
                    f"The labels of {type(layer).__name__} are not used, because a wrapper may "
                    "change its observations. Give it an `observe()` method, or pass `labels=`."
                )
            found |= dict.fromkeys(_OF_OBS)
    return Profile(**found)


def _seen_through(changed: Collection[str], profile: Profile) -> Profile:
    """What is left of a profile under wrappers that may change these things."""
    if changed:
        profile = replace(profile, snapshot=None, restore=None, stepper=None)
    if "action" in changed:
        profile = replace(profile, action_names=None)
    if profile.step_labels and ("reward" in changed or "action" in changed):
        why = (
            f"The environment's labels about steps ({', '.join(profile.step_labels)}) are not "
            "used, because a wrapper may change its rewards or actions. Pass them in `labels=`."
        )
        goal = None if profile.default_goal in profile.step_labels else profile.default_goal
        failure = None if profile.failure in profile.step_labels else profile.failure
        profile = replace(
            profile, step_labels=None, default_goal=goal, failure=failure, dropped=why
        )
    if "obs" in changed and (key := profile.state_key):
        # The wrapper may remember things, such as earlier frames, that the policy acts on.
        profile = replace(profile, state_key=lambda obs: (key(obs), freeze(obs)))
    return profile


def _fed(function: Any, observe: Callable[[], Any]) -> Any:
    if isinstance(function, Mapping):
        return {name: _fed(f, observe) for name, f in function.items() if callable(f)}
    return lambda _: function(observe())


def _attribute(layer: Any, name: str) -> Any:
    """The layer's own attribute, never one that its `__getattr__` fetches from further in."""
    if inspect.getattr_static(layer, name, None) is None:
        return None
    try:
        return getattr(layer, name)
    except Exception:  # a property that shares the name, and isn't ready
        return None


def _takes(function: Any, count: int) -> bool:
    if not callable(function) or isinstance(function, type):
        return False
    try:
        inspect.signature(function).bind(*range(count))
    except TypeError:
        return False
    except ValueError:  # a built-in with no signature
        pass
    return True


def _fits(name: str, value: Any, layer: Any) -> bool:
    """Whether an attribute is of the kind that the field of this name holds."""
    if name in _ARITY:
        return _takes(value, _ARITY[name])
    if name in ("labels", "step_labels") and isinstance(value, Mapping):
        return bool(value) and all(
            isinstance(key, str) and (isinstance(f, on_step) or (name == "labels" and _takes(f, 1)))
            for key, f in value.items()
        )
    if name == "labels":
        return _takes(value, 1)
    if name in ("default_goal", "failure"):
        return isinstance(value, str) or (name == "default_goal" and isinstance(value, Goal))
    if name == "grid_legend":
        return isinstance(value, Mapping) and all(
            isinstance(text, str) for pair in value.items() for text in pair
        )
    if name == "timed_rewards":
        return isinstance(value, bool)
    if name == "time_limit":
        return isinstance(value, Integral) and not isinstance(value, bool) and int(value) > 0
    if not isinstance(value, list | tuple | set | frozenset):
        return False
    if name == "action_names":
        count = getattr(getattr(layer, "action_space", None), "n", len(value))
        if not isinstance(value, Sequence) or len(value) != count:
            return False
    return name in ("propositions", "action_names") and all(isinstance(v, str) for v in value)
