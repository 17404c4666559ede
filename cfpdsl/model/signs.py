"""Which pipeline a question takes: the deterministic or the random. Every query loads this."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from numbers import Real
from typing import Any, TypeVar

from cfpdsl.errors import Error
from cfpdsl.model.diagnostics import RandomEnvironment
from cfpdsl.sim.simulator import World

T = TypeVar("T")


def declares_chance(world: World) -> bool:
    """Whether the environment says that some move has two effects, however rare one of them is."""
    table = getattr(world.layers[-1], "P", None)
    kinds = type(world.layers[-1]).__mro__
    steps = [kind.__module__.partition(".")[0] for kind in kinds if "step" in vars(kind)]
    if steps[:1] != ["gymnasium"] and steps.count("gymnasium") > 1:
        table = None  # it inherits a stock `P`, and moves in its own way
    try:
        return bool(world.profile.redraw) or (
            isinstance(table, Mapping)
            and any(
                len(entries) > 1
                and len({_effect(*entry[1:4]) for entry in entries if entry[0]}) > 1
                for row in table.values()
                for entries in row.values()
            )
        )
    except (AttributeError, LookupError, TypeError, ValueError):  # something else of that name
        return False


def _effect(after: Any, reward: Any, terminated: Any) -> tuple[Any, ...]:
    """Noise in a reward alone is no chance, unless it decides whether the task is finished."""
    return after, terminated, terminated and reward > 0


def unless_random(world: World, work: Callable[[], T], model: Any = None) -> T | None:
    """What the deterministic `work` gives; None if chance is given, declared, or met on the way."""
    if model is None and not declares_chance(world):
        with suppress(RandomEnvironment):
            return work()
    return None


def least_probability(value: Any) -> float | None:
    """The argument `min_probability`, checked."""
    if value is not None and (
        isinstance(value, bool) or not (isinstance(value, Real) and 0 < float(value) <= 1)
    ):
        raise Error(f"`min_probability=` takes a number above 0 and at most 1, not {value!r}.")
    return None if value is None else float(value)
