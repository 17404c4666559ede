"""The actions that a search puts in place of the reference's."""

from __future__ import annotations

import math
import random
from collections.abc import Mapping, Sequence
from itertools import repeat
from typing import Any

import numpy as np

from cfpdsl.core.actions import Actions

Override = Any
"""A listed action; or a continuous one, with NaN for each component that stays as proposed."""
_DRAWS = 64  # that stand for a continuous space


def draw(actions: Actions, rng: random.Random) -> Override:
    """A random override. Bounds are the likeliest, since they do the most for one deviation."""
    if actions.bounds is None or actions.values:
        return actions.values[rng.randrange(len(actions))]
    low, high = map(np.ravel, actions.bounds)
    override = np.full(len(low), math.nan)
    for i in rng.sample(range(len(low)), log_uniform(rng, len(low))):
        if math.isfinite(low[i]) and math.isfinite(high[i]):
            inside = rng.random() < 0.25
            override[i] = rng.uniform(low[i], high[i]) if inside else rng.choice([low, high])[i]
        else:
            override[i] = np.clip(rng.gauss(0, 10 ** rng.uniform(-1, 1)), low[i], high[i])
    return override.reshape(actions.like.shape)


def applied(actions: Actions, override: Override, proposed: Any) -> Any:
    """The action that a continuous override makes; or from stacks of both, a stack of actions."""
    assert actions.bounds is not None
    action = np.where(override == override, override, proposed)
    action = np.minimum(np.maximum(action, actions.bounds[0]), actions.bounds[1])
    return action.astype(actions.like.dtype, copy=False)


def log_uniform(rng: random.Random, most: int) -> int:
    """A whole number from 1 to `most`, with every scale as likely as any other."""
    return int((max(most, 1) + 1) ** rng.random())


class Numbered:
    """Distinct overrides by number: those to choose from, in `pool`, and those of a `plan`."""

    def __init__(self, actions: Actions, rng: random.Random, plan: Mapping[int, Any]) -> None:
        self.actions = actions
        pool = list(actions.values) or [draw(actions, rng) for _ in range(_DRAWS)]
        key = (lambda x: np.asarray(x, float).tobytes()) if actions.continuous else actions.key
        distinct = {key(override): override for override in (*pool, *plan.values())}
        self._numbers = {each: i for i, each in enumerate(distinct)}
        self._values: Any = list(distinct.values())
        self._values = np.array(self._values) if actions.continuous else self._values
        self.count = len(distinct)
        self.pool = np.array([self._numbers[key(override)] for override in pool])
        self.plan = {time: self._numbers[key(override)] for time, override in plan.items()}

    def deviations(self, numbers: Any, rows: Any, proposed: Sequence[Any]) -> tuple[Any, list[Any]]:
        """Which of these overrides differ from the proposals in their rows, and those actions."""
        if self.actions.continuous:
            own = np.array(proposed, self.actions.like.dtype)[rows]
            actions = applied(self.actions, self._values[numbers], own)
            differ = (actions != own).any(tuple(range(1, own.ndim))).nonzero()[0]
            return differ, list(actions[differ])
        keys = proposed if type(self.actions.like) is int else map(self.actions.key, proposed)
        own = np.fromiter(map(self._numbers.get, keys, repeat(-1)), int, len(proposed))
        differ = (numbers != own[rows]).nonzero()[0]
        return differ, list(map(self._values.__getitem__, numbers[differ].tolist()))
