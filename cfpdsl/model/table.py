"""What is known of an environment and a policy: a table of states and transitions."""

from __future__ import annotations

import copy
from array import array
from collections.abc import Callable, Container, Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from cfpdsl.core.step import Valuation

UNKNOWN = -1
GOES_ON, TERMINATED, TRUNCATED, MASKED = range(4)
"""How a transition ends. TRUNCATED is by the state, not by a time limit.
A MASKED one is never taken."""


class Table:
    """States are numbered as found. An action's *edge* is `state * width + index`."""

    def __init__(self, width: int) -> None:
        self.width = width
        # By state:
        self.index: dict[Hashable, int] = {}
        self.obs: list[Any] = []
        self.memory: list[Any] = []
        self.state_valuation = array("i")
        """Positions in `valuations`. A start's has what `info` says at reset."""
        self.bare: dict[int, int] = {}
        """For each start, the same without that."""
        self.policy = array("i")
        """The index of the reference's action; UNKNOWN in a state where no episode has gone on."""
        # By edge:
        self.next = array("i")
        self.valuation = array("i")
        self.reward = array("d")
        """NaN for a vector, whose components are in the valuation."""
        self.end = array("b")
        self.unsteady: dict[int, tuple[float, float]] = {}
        """The lowest and highest reward of each edge that has not always paid the same."""
        self.valuations: list[Valuation] = []
        self.numbers: dict[Valuation, int] = {}
        self.known = 0
        """How many edges are known."""
        self.revisions = 0
        """How often something believed had to be put right."""
        self._blank = array("i", [UNKNOWN] * width), array("d", [0] * width), bytes(width)

    def __len__(self) -> int:
        return len(self.index)

    def add(self, key: Hashable, obs: Any, memory: Any, valuation: int) -> int:
        unknown, zero, goes_on = self._blank
        self.obs.append(obs)
        self.memory.append(memory)
        self.state_valuation.append(valuation)
        self.policy.append(UNKNOWN)
        self.next += unknown
        self.valuation += unknown
        self.reward += zero
        self.end.frombytes(goes_on)
        self.index[key] = state = len(self.index)
        return state

    def intern(self, valuation: Valuation) -> int:
        if (number := self.numbers.get(valuation)) is None:
            self.valuations.append(valuation)
            number = self.numbers[valuation] = len(self.valuations) - 1
        return number

    def mask(self, state: int, allowed: Container[int]) -> None:
        """Close the state's other edges."""
        for index, edge in enumerate(range(state * self.width, (state + 1) * self.width)):
            if index not in allowed:
                self.next[edge], self.end[edge] = state, MASKED
                self.valuation[edge] = self.state_valuation[state]

    def extend(self, more: Callable[[Any], Valuation]) -> None:
        """Add what a function of the observation says to the valuation of each state and edge."""
        old, extra = self.valuations, list(map(more, self.obs))
        self.valuations, self.numbers = [], {}

        def joined(number: int, state: int) -> int:
            (labels, values), added = old[number], extra[state]
            return self.intern(
                Valuation(labels | added.labels, tuple(sorted(values + added.values)))
            )

        self.bare = {state: joined(number, state) for state, number in self.bare.items()}
        self.state_valuation = array("i", map(joined, self.state_valuation, range(len(self))))
        pairs = zip(self.valuation, self.next)
        self.valuation = array("i", [n if to == UNKNOWN else joined(n, to) for n, to in pairs])

    @property
    def closed(self) -> bool:
        """Whether every action is known in each state that an episode can go on from."""
        leads = np.array(self.next)
        reached = np.append(leads[np.array(self.end) == GOES_ON], [*self.bare])
        return not np.isin(np.flatnonzero(leads == UNKNOWN) // self.width, reached).any()

    def frozen(self) -> Table:
        """A table in which the edges known now keep their labels and their reference action."""
        other = copy.copy(self)  # `extend` makes new columns, and the others only grow
        other.policy = self.policy[:]
        return other

    def deviates(self, edge: int) -> bool:
        return edge % self.width != self.policy[edge // self.width]

    def edges(self, state: int, indices: Iterable[int]) -> list[int]:
        """The known edges that these actions take from a state."""
        edges, leads, width = [], self.next, self.width
        for index in indices:
            edges.append(edge := state * width + index)
            state = leads[edge]
        return edges

    def routes(self, start: int) -> dict[int, int]:
        """The last edge of a shortest way to each state that a run goes on from, nearest first."""
        routes = {start: UNKNOWN}
        for state in (queue := [start]):
            for edge in range(state * self.width, (state + 1) * self.width):
                if (to := self.next[edge]) != UNKNOWN and not self.end[edge] and to not in routes:
                    routes[to] = edge
                    queue.append(to)
        return routes

    def route(self, routes: Mapping[int, int] | Sequence[int], state: int) -> list[int]:
        """The actions to a state, given the last edge of the way to each."""
        indices = []
        while (edge := routes[state]) != UNKNOWN:
            state, index = divmod(edge, self.width)
            indices.append(index)
        return indices[::-1]

    def paid_on(self, edge: int) -> Any:
        """An edge's reward: a float, or an array."""
        if (reward := self.reward[edge]) == reward:
            return reward
        numbers, parts = dict(self.valuations[self.valuation[edge]].values), list[float]()
        while (name := f"reward[{len(parts)}]") in numbers:
            parts.append(numbers[name])
        return np.array(parts) if parts else reward

    def paid(self, edge: int, reward: float) -> None:
        """Note what a known edge has paid this time."""
        if reward != self.reward[edge] and reward == reward:
            so_far = (reward, self.reward[edge], *self.unsteady.get(edge, ()))
            self.unsteady[edge] = min(so_far), max(so_far)
