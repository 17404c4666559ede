"""Where variables are in an observation, so that a patch can read them, and change them."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from cfpdsl.core.episode import Episode
from cfpdsl.core.step import FAILURE, GOAL, Valuation
from cfpdsl.core.values import keep
from cfpdsl.ops.terms import Key, variable_name, variable_path

if TYPE_CHECKING:
    from cfpdsl.sim.simulator import Simulator

MASK = "action_mask"
"""Among a patch's needs: it puts no masked action in place of the reference's."""
MAX_ENTRIES = 256
"""A larger array is taken for an image, whose entries are no variables."""
_ROUNDING = 1e-6  # a label may read the double that the observation has as a single


class Place(NamedTuple):
    """An entry of the observation, with the bounds that its space gives it."""

    keys: tuple[Key, ...]
    low: float = -math.inf
    high: float = math.inf

    def read(self, obs: Any) -> float:
        for key in self.keys:
            obs = obs[key]
        return float(obs)

    def changed(self, obs: Any, value: float) -> Any:
        """A copy of the observation that has this value here, or else the nearest bound."""
        return _with(obs, self.keys, min(max(value, self.low), self.high))


def _with(whole: Any, keys: Sequence[Any], value: float) -> Any:
    if not keys:
        return round(value) if isinstance(whole, int | np.integer) else value
    parts: Any = list(whole) if isinstance(whole, tuple) else keep(whole)
    parts[keys[0]] = _with(whole[keys[0]], keys[1:], value)
    return tuple(parts) if isinstance(whole, tuple) else parts


def entries(obs: Any, space: Any = None, keys: tuple[Key, ...] = ()) -> Iterator[Place]:
    """Each number in an observation of this space."""
    parts = getattr(space, "spaces", None)
    if isinstance(obs, Mapping | tuple | list):
        for key, part in obs.items() if isinstance(obs, Mapping) else enumerate(obs):
            if isinstance(key, int | str):
                yield from entries(part, parts and parts[key], (*keys, key))
        return
    array = np.asarray(obs)
    if array.dtype.kind not in "fiub" or array.size > MAX_ENTRIES:
        return
    low, high = getattr(space, "low", -math.inf), getattr(space, "high", math.inf)
    if hasattr(space, "start"):
        low, high = space.start, space.start + getattr(space, "nvec", getattr(space, "n", 0)) - 1
    if np.shape(low) not in ((), array.shape):
        low, high = -math.inf, math.inf
    low, high = (np.broadcast_to(bound, array.shape) for bound in (low, high))
    for index in np.ndindex(array.shape):
        yield Place((*keys, *index), float(str(low[index])), float(str(high[index])))


def table(places: Sequence[Place], observations: Sequence[Any]) -> Any:
    """A row for each observation, with a column for each place."""
    rows = np.empty((len(observations), len(places)))
    stacks: dict[tuple[Key, ...], Any] = {(): observations}
    for column, place in enumerate(places):
        path, keys = list[Key](), list(place.keys)
        while keys and not isinstance(stacks[(*path,)][0], np.ndarray):
            wholes, key = stacks[(*path,)], keys.pop(0)
            path.append(key)
            if (*path,) not in stacks:
                stacks[(*path,)] = [whole[key] for whole in wholes]
        stacks[(*path,)] = np.asarray(stacks[(*path,)])
        rows[:, column] = stacks[(*path,)][(slice(None), *keys)]
    return rows


class Observed(NamedTuple):
    """How much of what the labels say a deployed agent can tell from its observation."""

    places: dict[str, Place]
    """Each label that is an entry of the observation, and then every entry as `obs[i]`."""
    needs: set[str]
    """The labels that depend on more than the observation; and `MASK`, if masks are in force."""

    @classmethod
    def of(cls, simulator: Simulator, episodes: Sequence[Episode]) -> Observed:
        """As the environment declares it of its own labels, and as these episodes show it."""
        labeller, declared = simulator.labeller, simulator.profile.observed
        observations = [obs for episode in episodes for obs in episode.observations]
        rows = [_values(valuation) for episode in episodes for valuation in episode.valuations]
        places = list(entries(observations[0], getattr(simulator.env, "observation_space", None)))
        found = _located(places, observations, rows)
        needs = {name for name, _ in labeller.step_tests} | (
            {MASK} if simulator.masks.on else set()
        )
        # The environment has moved on, so a label that reads it now says something else.
        for obs, then in zip(observations, rows):
            now = _values(labeller.of_state(obs))
            needs.update(name for name, _ in then.items() ^ now.items())
        if not callable(labeller.given):
            own = {*labeller.names, *(name for row in rows for name in row)}
            for name in sorted(own - {*(labeller.given or ())}):
                if variable_path(name)[0] == "obs":
                    continue
                if declared is None or name not in declared:
                    needs |= {name} if simulator.stock or declared is not None else set()
                elif declared[name] is None:
                    found.pop(name, None)
                else:
                    found[name] = next(p for p in places if p.keys == (declared[name],))
        return cls(found | {variable_name("obs", place.keys): place for place in places}, needs)


def _values(valuation: Valuation) -> dict[str, Any]:
    """Each label's value: a number, the text of a category, or True."""
    pairs = (label.partition("=") for label in sorted(valuation.labels - {GOAL, FAILURE}))
    return {name: value or True for name, _, value in pairs} | valuation.numbers()


def _located(
    places: list[Place], observations: Sequence[Any], rows: Sequence[dict[str, Any]]
) -> dict[str, Place]:
    """The labels that vary, and always equal an entry."""
    try:
        seen = table(places, observations)
    except (LookupError, TypeError, ValueError):  # observations differ in shape
        places.clear()
        return {}
    found = {}
    for name in dict.fromkeys(name for row in rows for name in row):
        values = [row.get(name, False) for row in rows]
        if len(set(values)) > 1 and not any(isinstance(value, str) for value in values):
            equal = np.isclose(seen, np.array(values, float)[:, None], _ROUNDING, 1e-12).all(0)
            if equal.any():
                found[name] = places[equal.argmax()]
    return found
