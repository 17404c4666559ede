"""A stochastic environment and a reference policy, as plain data."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from cfpdsl.core.actions import Actions
from cfpdsl.core.evaluation import Visit
from cfpdsl.core.step import Cell, Valuation
from cfpdsl.core.values import identity


@dataclass(frozen=True, eq=False, repr=False)
class Mdp:
    """State 0 is the start. The *pair* of a state and an action index is `state * width + index`.

    The transitions of a pair are those from `first[pair]` up to `first[pair + 1]`. A pair has none
    if it is masked, was never tried, or lies beyond the horizon.
    """

    width: int
    valuations: tuple[Valuation, ...]
    first: Any
    # By transition:
    probability: Any
    next: Any
    """UNKNOWN if a declared model lists the state and no real step reached it."""
    valuation: Any
    reward: Any
    """NaN for a vector, whose components are in the valuation."""
    end: Any
    # By state:
    policy: Any
    state_valuation: Any
    observations: tuple[Any, ...]
    words: tuple[str, ...]
    cells: tuple[Cell, ...] | None

    def __len__(self) -> int:
        return len(self.policy)

    @cached_property
    def pair(self) -> Any:
        """The pair of each transition."""
        return np.repeat(np.arange(len(self) * self.width), np.diff(self.first))

    def transitions(self, state: int, index: int) -> range:
        pair = state * self.width + index
        return range(self.first.item(pair), self.first.item(pair + 1))

    @cached_property
    def by_observation(self) -> dict[Hashable, list[int]]:
        states: dict[Hashable, list[int]] = {}
        for state, obs in enumerate(self.observations):
            states.setdefault(identity(obs), []).append(state)
        return states

    def occupancy(self, visits: Any, actions: Actions) -> list[Visit]:
        """An occupancy measure, from the expected visits of each pair."""
        (pairs,) = np.nonzero(visits)
        states, indices = np.divmod(pairs, self.width)
        words, seen, values = self.words, self.observations, actions.values
        columns = states, self.policy[states], indices, visits[pairs]
        return [
            Visit(words[state], seen[state], values[proposed], values[index], mean)
            for state, proposed, index, mean in zip(*(column.tolist() for column in columns))
        ]
