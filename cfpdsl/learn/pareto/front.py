"""What a learner hands back."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from cfpdsl.core.budget import Meter
from cfpdsl.core.task import Task
from cfpdsl.model.explorer import Explorer
from cfpdsl.model.table import FAR


class Plan(NamedTuple):
    """A run in the table that finishes the task."""

    moves: list[int]
    deviations: int
    failed: int
    """Bit i is set if preference i is a formula that the run doesn't satisfy."""
    sums: tuple[float, ...] = ()
    """What the run gains on each other preference, after its first letter."""


@dataclass(frozen=True)
class Front:
    plans: list[Plan]
    """Undominated, in any order."""
    proven: int = -1
    """The front is right up to this many deviations; FAR if it is right throughout."""
    record: Any = None
    """What the learner keeps of its training, for `result.training`."""
    stopped: str = "the learner proves nothing"
    """Why it is not exact, unless the budget is why."""

    @property
    def exact(self) -> bool:
        return self.proven == FAR


class Learner(Protocol):
    def learn(self, explorer: Explorer, task: Task, meter: Meter) -> Front: ...
