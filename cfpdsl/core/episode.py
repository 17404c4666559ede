"""An episode as it happened in the real environment."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

from cfpdsl.core.step import Cell, Valuation

End = Literal["terminated", "truncated", "horizon", "loops"]


@dataclass(frozen=True, eq=False)
class Episode:
    # For each of the n steps:
    actions: tuple[Any, ...]
    proposed: tuple[Any, ...]
    """The action that the reference chose there."""
    rewards: tuple[Any, ...]
    """Each a float, or an array."""
    # For each of the n + 1 states:
    observations: tuple[Any, ...]
    valuations: tuple[Valuation, ...]
    words: tuple[str, ...]
    cells: tuple[Cell, ...] | None

    end: End
    deviating: tuple[int, ...]
    """The steps, from 0, at which the action is not the one that the reference chose."""
    seed: int = 0
    noise: int | None = None
    """With `seed`, what `Simulator.reset` takes to give the same start and the same draws."""

    def __len__(self) -> int:
        return len(self.actions)

    @property
    def overrides(self) -> dict[int, Any]:
        """The action taken at each deviation."""
        return {step: self.actions[step] for step in self.deviating}
