"""The paper's Restaurant."""

from __future__ import annotations

from functools import cache
from types import MappingProxyType
from typing import NamedTuple

from cfpdsl.envs.table import PAPER_LIMIT, BuiltInPolicy, TableEnv

_UP, _RIGHT, _DOWN, _LEFT, _PICKUP, _DELIVER, _CLEAR = range(7)
_MOVES = ((-1, 0), (0, 1), (1, 0), (0, -1))
_KITCHEN, _TRASH, _TABLES = (0, 2), (2, 1), ((2, 0), (2, 2))
_SIDES = ("left", "right")

# A table's stage. It moves on by itself while served, so it is dirty on the fifth step.
_STAGES = ("waiting", "served", "served", "served", "served", "dirty", "clear")
_WAITING, _SERVED, _DIRTY, _CLEARED = 0, 1, 5, 6


class _State(NamedTuple):
    cell: tuple[int, int] = (0, 0)
    food: bool = False
    dishes: bool = False
    tables: tuple[int, ...] = (_WAITING, _WAITING)

    @property
    def done(self) -> bool:
        return self.tables == (_CLEARED, _CLEARED) and not self.dishes


class Restaurant(TableEnv):
    """Serve two tables, clear them once they are dirty, and throw the dishes away.

    A step pays -1, and the last one 10. An action that doesn't apply passes a step. The
    observation is the number of the state, which `describe` puts in words.
    """

    action_names = ("up", "right", "down", "left", "pickup", "deliver", "clear")
    grid_legend = MappingProxyType(
        {"k": "kitchen", "l": "left table", "b": "bin", "r": "right table"}
    )
    propositions = (
        *(f"{s}{sign}{stage}" for sign in "=_" for s in _SIDES for stage in dict.fromkeys(_STAGES)),
        "goal",
    )

    def __init__(self, *, max_steps: int | None = PAPER_LIMIT, render_mode: str | None = None):
        self._states, successors = _enumerate()
        endings = {number: 10.0 for number, state in enumerate(self._states) if state.done}
        super().__init__(successors, endings, 0, max_steps, render_mode)
        self.reference = BuiltInPolicy(bytes(map(_reference, self._states)))
        self._labels = tuple(map(_labels, self._states))

    def labels(self, obs: int) -> frozenset[str]:
        """Each table's stage, as `left=dirty` and as `left_dirty`; and `goal` at the end."""
        return self._labels[obs]

    def grid_map(self) -> tuple[str, ...]:
        """The start, the kitchen, the left table, the bin and the right table."""
        return ("S.k", "...", "lbr")

    def locate(self, obs: int) -> tuple[int, int]:
        """The waiter's row and column."""
        return self._states[obs].cell

    def describe(self, obs: int) -> str:
        """A state in a few words."""
        cell, food, dishes, tables = self._states[obs]
        held = " and ".join(["food"] * food + ["dishes"] * dishes)
        parts = [f"waiter at {cell}" + (f" with {held}" if held else "")]
        for side, stage in zip(_SIDES, tables):
            timer = f" (dirty in {_DIRTY - stage})" if _SERVED <= stage < _DIRTY else ""
            parts.append(f"{side} {_STAGES[stage]}{timer}")
        return ", ".join(parts)


@cache
def _enumerate() -> tuple[tuple[_State, ...], tuple[int, ...]]:
    """The reachable states, nearest first, and their successors."""
    states = [_State()]
    numbers = {states[0]: 0}
    successors = []
    for state in states:
        for action in range(len(Restaurant.action_names)):
            after = state if state.done else _step(state, action)
            if after not in numbers:
                numbers[after] = len(states)
                states.append(after)
            successors.append(numbers[after])
    return tuple(states), tuple(successors)


def _step(state: _State, action: int) -> _State:
    cell, food, dishes, before = state
    tables = [stage + (_SERVED <= stage < _DIRTY) for stage in before]
    stage = before[_TABLES.index(cell)] if cell in _TABLES else None
    if action < _PICKUP:
        row, col = (min(max(at + by, 0), 2) for at, by in zip(cell, _MOVES[action]))
        cell = row, col
    elif action == _PICKUP and cell == _KITCHEN and _WAITING in before:
        food = True
    elif action == _DELIVER and stage == _WAITING and food:
        tables[_TABLES.index(cell)], food = _SERVED, False
    elif action == _CLEAR and stage == _DIRTY and not dishes:
        tables[_TABLES.index(cell)], dishes = _CLEARED, True
    elif action == _CLEAR and cell == _TRASH:
        dishes = False
    return _State(cell, food, dishes, tuple(tables))


def _reference(state: _State) -> int:
    """Serve both tables, wait until both are dirty, then clear them; the right one first."""
    if state.food:
        target, action = _TABLES[state.tables[1] == _WAITING], _DELIVER
    elif _WAITING in state.tables:
        target, action = _KITCHEN, _PICKUP
    elif state.dishes:
        target, action = _TRASH, _CLEAR
    elif min(state.tables) < _DIRTY:
        return _PICKUP  # there is nothing to pick up, so this waits
    else:
        target, action = _TABLES[state.tables[1] == _DIRTY], _CLEAR
    row, col = state.cell
    if col != target[1]:
        return _RIGHT if col < target[1] else _LEFT
    if row != target[0]:
        return _DOWN if row < target[0] else _UP
    return action


def _labels(state: _State) -> frozenset[str]:
    tables = zip(_SIDES, state.tables)
    names = [f"{side}{sign}{_STAGES[stage]}" for side, stage in tables for sign in "=_"]
    return frozenset(names + ["goal"] * state.done)
