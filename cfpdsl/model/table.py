"""What is known of an environment and a policy: a table of states and transitions."""

from __future__ import annotations

import copy
from array import array
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

from cfpdsl.sim.labels import Letter

UNKNOWN = -1
FAR = 2**30
"""More steps or deviations than any run has."""
GOES_ON, TERMINATED, TRUNCATED = 0, 1, 2
"""How a transition ends. TRUNCATED is by the state, not by a time limit."""


class Table:
    """States are numbered as they are found. The *edge* of a move is `state * width + move`."""

    def __init__(self, width: int) -> None:
        self.width = width
        # By state:
        self.index: dict[Hashable, int] = {}
        self.obs: list[Any] = []
        self.memory: list[Any] = []
        self.state_letter = array("i")
        self.policy = array("i")
        """The reference's move; UNKNOWN in a state where no episode has gone on."""
        # By edge:
        self.next = array("i")
        self.letter = array("i")
        self.reward = array("d")
        """NaN for a vector."""
        self.end = array("b")
        self.unsteady: dict[int, tuple[float, float]] = {}
        """The lowest and highest reward of each edge that has not always paid the same."""
        self.letters: list[Letter] = []
        self.letter_ids: dict[Letter, int] = {}
        self.known = 0
        """How many edges are known."""
        self.revisions = 0
        """How often something believed had to be put right."""
        self._blank = array("i", [UNKNOWN] * width), array("d", [0] * width), bytes(width)

    def __len__(self) -> int:
        return len(self.index)

    def add(self, key: Hashable, obs: Any, memory: Any, letter: int) -> int:
        unknown, zero, goes_on = self._blank
        self.obs.append(obs)
        self.memory.append(memory)
        self.state_letter.append(letter)
        self.policy.append(UNKNOWN)
        self.next += unknown
        self.letter += unknown
        self.reward += zero
        self.end.frombytes(goes_on)
        self.index[key] = state = len(self.index)
        return state

    def intern(self, letter: Letter) -> int:
        if letter not in self.letter_ids:
            self.letters.append(letter)
            self.letter_ids[letter] = len(self.letters) - 1
        return self.letter_ids[letter]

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
        """The moves to a state, given the last edge of the way to each."""
        moves = []
        while (edge := routes[state]) != UNKNOWN:
            state, move = divmod(edge, self.width)
            moves.append(move)
        return moves[::-1]

    def without(self, edges: Iterable[int]) -> Table:
        """A copy that has forgotten these edges."""
        other = copy.copy(self)
        vars(other).update({name: copy.copy(part) for name, part in vars(self).items()})
        for edge in edges:
            other.next[edge], other.end[edge] = UNKNOWN, GOES_ON
            other.known -= 1
        return other

    def paid(self, edge: int, reward: float) -> None:
        """Note what a known edge has paid this time."""
        if reward != self.reward[edge] and reward == reward:
            so_far = (reward, self.reward[edge], *self.unsteady.get(edge, ()))
            self.unsteady[edge] = min(so_far), max(so_far)

    def mend(self) -> None:
        """Drop a state that an interrupt left half added."""
        for by_state in (self.obs, self.memory, self.state_letter, self.policy):
            del by_state[len(self) :]
        for by_edge in (self.next, self.letter, self.reward, self.end):
            del by_edge[len(self) * self.width :]
