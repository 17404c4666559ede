"""An episode as it happened in the real environment."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

from cfpdsl.core.actions import Actions
from cfpdsl.ops import Atom
from cfpdsl.sim.labels import OWN_GOAL, Letter, step_labels
from cfpdsl.sim.profile import Cell

End = Literal["terminated", "truncated", "horizon", "loops"]


@dataclass(frozen=True, eq=False)
class Run:
    """A run of n steps. Moves are positions in the list of actions."""

    # For each of the n steps:
    moves: tuple[int, ...]
    advised: tuple[int, ...]
    """The move that the reference would have made."""
    rewards: tuple[Any, ...]
    # For each of the n + 1 states:
    states: tuple[int, ...]
    """Numbers that are equal, across the runs of one result, exactly for the same state."""
    observations: tuple[Any, ...]
    letters: tuple[Letter, ...]
    words: tuple[str, ...]
    cells: tuple[Cell, ...] | None
    end: End

    def __len__(self) -> int:
        return len(self.moves)

    @property
    def deviating(self) -> list[int]:
        """The steps, from 0, at which the run does not do what the reference would."""
        return [i for i, (a, b) in enumerate(zip(self.moves, self.advised)) if a != b]

    def trace(self, atoms: Iterable[Atom], actions: Actions) -> list[Letter]:
        """The letters, with those of the `did` and `reward` atoms that hold."""
        trace = list(self.letters)
        trace[-1] -= {OWN_GOAL}
        if of_step := [atom for atom in atoms if atom.of_step]:
            for i, (move, reward) in enumerate(zip(self.moves, self.rewards), 1):
                trace[i] = trace[i].union(step_labels(of_step, actions, move, reward))
        return trace
