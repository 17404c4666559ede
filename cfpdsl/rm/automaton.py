"""Automata as the compiler builds them: the leaves are states, and state 0 is initial."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Generic, NamedTuple, TypeVar

from cfpdsl.rm.bdd import Node
from cfpdsl.rm.limits import MAX_STATES, too_many_states

Key = TypeVar("Key")


class Automaton(NamedTuple):
    """A trace is never empty, so `accepting[0]` is None unless some edge enters state 0."""

    nodes: Sequence[Node]
    roots: Sequence[int]
    accepting: Sequence[bool | None]

    def negated(self) -> Automaton:
        return Automaton(
            self.nodes, self.roots, [y if y is None else not y for y in self.accepting]
        )


class States(Generic[Key]):
    """Numbers states as they are found. Those with equal keys must have equal moves."""

    def __init__(self, initial: Key) -> None:
        self.keys = [initial]
        self.accepting: list[bool | None] = [None]
        self._numbers: dict[tuple[Key, bool | None], int] = {}

    def number(self, key: Key, accepts: bool | None) -> int:
        keys = self.keys
        state = self._numbers.setdefault((key, accepts), len(keys))
        if state < len(keys):
            return state
        if self.accepting[0] is None and key == keys[0]:
            self.accepting[0] = accepts
            state = self._numbers[key, accepts] = 0
        elif state > MAX_STATES:
            raise too_many_states()
        else:
            keys.append(key)
            self.accepting.append(accepts)
        return state
