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
from cfpdsl.errors import named
from cfpdsl.sim.wrappers import ANYTHING, Shortcut, Tap, changes, depth
from cfpdsl.sim.wrappers import may_hold_state as may_hold_state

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
    observed: Mapping[str, int | None] | None = None
    """The labels that the observation alone decides, so that they hold in any other instance.

    Each has the index at which the observation holds its value, or None if it is derived.
    """
    meanings: Mapping[str, str] | None = None
    """What each label means, in a few words."""
    observe: Callable[[], Any] | None = None
    """The current observation. The functions of `obs` get it where a wrapper may change theirs."""
    may_follow: Callable[[Any, Any], bool] | None = None
    """False if the second observation can come neither a step after the first, nor at reset."""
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
    renew: Callable[[], None] | None = None
    """Called before `reset`, to clear what that would carry over from earlier episodes."""
    redraw: Callable[[], None] | None = None
    """Draws again what `reset` draws and the observation hides, since that too is chance."""
    stepper: Any = None
    """The object whose `step` goes with `snapshot` and `restore`."""
    advance: Callable[[Any], Any] | None = None
    """What to call in place of `env.step`, where `step_labels` need it."""
    stock: bool | None = None
    """Whether its class is a library's, so that its id and version say what it does."""
    dropped: str | None = None
    """A sentence that says why labels on offer can't be used, for errors about unknown names."""


_ARITY = {"state_key": 1, "describe": 1, "locate": 1, "restore": 1}
_ARITY |= {"grid_map": 0, "grid_walls": 0, "snapshot": 0, "observe": 0}
_OF_OBS = ("labels", "state_key", "describe", "locate")


def profile_of(env: Any, ready: Profile | None = None) -> Profile:
    """The profile that holds at the outside of `env`'s wrappers.

    Each field comes from the outermost layer that has an attribute of that name and kind, or else
    from `ready`, which is the profile of `env.unwrapped`. What a wrapper may have falsified is
    left out.
    """
    from gymnasium import Wrapper

    offers: list[Profile] = []
    wrappers: list[Any] = []
    changed: set[str] = set()
    layer = env
    while True:
        offers.append(_seen_through(wrappers, changed, _offer(layer), layer))
        if not isinstance(layer, Wrapper):
            break
        wrappers.append(layer)
        changed |= changes(layer)
        layer = layer.env
    if ready is not None:
        inner = getattr(layer, "unwrapped", layer)
        if inner is not layer:  # a wrapper of some other make
            changed |= ANYTHING
        if ready.step_labels and "reward" in changed:
            ready = _tapped(ready, Tap(env, inner))
        # A ready label about a step reads no more of it than its reward and its end.
        seen = _seen_through(wrappers, changed, replace(ready, step_labels=None), inner)
        offers.append(replace(seen, step_labels=ready.step_labels))

    first = next((i for i, offer in enumerate(offers) if offer.labels is not None), len(offers))
    offers[first + 1 :] = map(_unlabelled, offers[first + 1 :])
    found: dict[str, Any] = {}
    for offer in reversed(offers):
        found |= {name: value for name, value in vars(offer).items() if value is not None}
    if inner_tests := ready and ready.step_labels:
        found["step_labels"] = {**inner_tests, **found["step_labels"]}
    return Profile(**found)


def _offer(layer: Any) -> Profile:
    """The layer's own attributes."""
    values = {field.name: _attribute(layer, field.name) for field in fields(Profile)}
    found = {name: value for name, value in values.items() if _fits(name, value, layer)}
    moves = min(depth(layer, "step"), depth(layer, "reset"))
    if {"snapshot", "restore"} <= found.keys() and depth(layer, "snapshot") <= moves:
        found["stepper"] = layer
    else:
        found |= {"snapshot": None, "restore": None}
    if "state_key" in found and depth(layer, "state_key") > moves:
        found["key_covers"] = ()  # a subclass that moves in its own way may hold more
    return Profile(**found)


def _seen_through(
    wrappers: Sequence[Any], changed: set[str], profile: Profile, layer: Any
) -> Profile:
    """What is left of a layer's profile under wrappers that may change these things."""
    if not changed <= {"obs", "action"}:
        profile = replace(profile, snapshot=None, restore=None, stepper=None)
    elif changed and profile.stepper:
        profile = replace(profile, stepper=Shortcut(wrappers, profile.stepper))
    if "action" in changed:
        profile = replace(profile, action_names=None)
    if (tests := profile.step_labels) and changed & {"obs", "action", "reward"}:
        why = (
            f"The environment's labels about steps ({', '.join(tests)}) are not used, because a "
            "wrapper may change its observations, actions or rewards. Pass them in "
            f"{named('labels')}."
        )
        profile = _without(replace(profile, step_labels=None, dropped=why), tests.__contains__)
    if "obs" not in changed:
        return profile
    functions = {name: getattr(profile, name) for name in _OF_OBS if getattr(profile, name)}
    if observe := profile.observe:
        fed = {name: _fed(function, observe) for name, function in functions.items()}
    else:
        fed = dict.fromkeys(functions)
        if profile.labels is not None:
            why = (
                f"The labels of {type(layer).__name__} are not used, because a wrapper may "
                "change its observations. Give it an `observe()` method, or pass "
                f"{named('labels')}."
            )
            profile = replace(_unlabelled(profile), dropped=why)
    if key := fed.get("state_key"):
        # The wrapper may remember things, such as earlier frames, that the policy acts on.
        fed["state_key"] = lambda obs: (key(obs), freeze(obs))
    return replace(profile, observed=None, observe=None, may_follow=None, **fed)


def _unlabelled(profile: Profile) -> Profile:
    """The profile without its labels of states, and without what is said in them."""
    tests = profile.step_labels or {}
    profile = replace(profile, labels=None, propositions=None, observed=None)
    return _without(profile, lambda name: name not in tests)


def _without(profile: Profile, gone: Callable[[str], bool]) -> Profile:
    """The profile without a goal or a failure that names a label that is gone."""

    def kept(text: Any) -> Any:
        if not isinstance(text, str):
            return text
        from cfpdsl.spec import parse

        atoms = parse(text).atoms
        names = {name for atom in atoms for name in atom.names}
        return None if any(map(gone, names)) else text

    return replace(profile, default_goal=kept(profile.default_goal), failure=kept(profile.failure))


def _tapped(ready: Profile, tap: Tap) -> Profile:
    """The profile with its labels about steps reading the environment's own rewards."""

    def inner(label: on_step) -> on_step:
        return on_step(lambda _: label.test(tap.last))

    tests = {name: inner(label) for name, label in (ready.step_labels or {}).items()}
    return replace(ready, step_labels=tests, advance=tap.step)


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
    if name == "default_goal":
        return isinstance(value, str | Goal)
    if name == "failure":  # an environment may well keep the cause of its last one under this name
        return isinstance(value, str) and bool(value) and hasattr(type(layer), name)
    if name in ("grid_legend", "meanings"):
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
