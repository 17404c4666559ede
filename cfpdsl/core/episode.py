"""An episode as it happened in the real environment."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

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

    @classmethod
    def deferred(cls, rest: Callable[[], dict[str, Any]], **known: Any) -> Episode:
        """An episode with these fields, whose others come from `rest` once one of them is read."""
        episode = object.__new__(cls)
        vars(episode).update(known, _rest=rest)
        return episode

    if not TYPE_CHECKING:  # or a misspelt field would pass the type check

        def __getattr__(self, name):
            if name in self.__dataclass_fields__:
                self.__getstate__()
            return object.__getattribute__(self, name)

    def __getstate__(self) -> dict[str, Any]:
        fields = vars(self)
        if rest := fields.get("_rest"):
            fields.update(rest())
            fields.pop("_rest", None)
        return fields

    def __len__(self) -> int:
        return len(self.rewards)

    @property
    def overrides(self) -> dict[int, Any]:
        """The action taken at each deviation."""
        return {step: self.actions[step] for step in self.deviating}
