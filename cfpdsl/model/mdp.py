"""A random environment and a policy, as plain data."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from cfpdsl.core.values import freeze
from cfpdsl.sim.labels import Letter
from cfpdsl.sim.profile import Cell


class Outcome(NamedTuple):
    """One effect of a move. `state` is UNKNOWN if a model lists it and it was never seen."""

    state: int
    letter: int
    reward: float
    end: int


@dataclass(frozen=True, eq=False, repr=False)
class Mdp:
    """State 0 is the start. The *pair* of a move is `state * width + move`.

    The outcomes of a pair are those from `first[pair]` up to `first[pair + 1]`. A pair has none if
    it was never tried, or lies beyond the horizon.
    """

    width: int
    letters: tuple[Letter, ...]
    first: Any
    # By outcome:
    chance: Any
    next: Any
    letter: Any
    reward: Any
    end: Any
    # By state:
    policy: Any
    state_letter: Any
    observations: tuple[Any, ...]
    words: tuple[str, ...]
    cells: tuple[Cell, ...] | None

    def __len__(self) -> int:
        return len(self.policy)

    @cached_property
    def pair(self) -> Any:
        """The pair of each outcome."""
        return np.repeat(np.arange(len(self) * self.width), np.diff(self.first))

    def outcomes(self, state: int, move: int) -> range:
        pair = state * self.width + move
        return range(self.first.item(pair), self.first.item(pair + 1))

    @cached_property
    def by_observation(self) -> dict[Hashable, list[int]]:
        states: dict[Hashable, list[int]] = {}
        for state, obs in enumerate(self.observations):
            states.setdefault(freeze(obs), []).append(state)
        return states
