"""A Pareto front of runs in a table, and how far it is proven."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from cfpdsl.core.guarantee import Stop
from cfpdsl.core.monitor import EPSILON, Sums
from cfpdsl.core.task import FAR


class Plan(NamedTuple):
    """A run in the table that finishes the task."""

    edges: list[int]
    deviations: int
    failed: int
    """Bit i is set if preference i is a formula that the run doesn't satisfy."""
    sums: Sums = ()
    """What the run gains on each other preference, after its first letter."""


class TableFront(NamedTuple):
    plans: list[Plan]
    """Non-dominated, in any order."""
    proven: int = -1
    """The front is right up to this many deviations; FAR if it is right throughout."""
    stop: Stop | None = None
    """Why it is not exact."""
    swept: int = FAR
    """It has the table's runs up to this many deviations: FAR, unless the sweep was stopped."""

    @property
    def exact(self) -> bool:
        return self.proven == FAR

    def extended(self, other: TableFront) -> TableFront:
        """With the other's runs that lie past those swept, and that none of these dominates."""
        plans = list(self.plans)
        failed = np.array([plan.failed for plan in plans], np.int64)
        sums = np.array([plan.sums for plan in plans])
        deviations = np.array([plan.deviations for plan in plans])
        for plan in other.plans:
            if plan.deviations > self.swept:
                rivals = (failed & ~plan.failed == 0) & (deviations <= plan.deviations)
                if not (rivals.any() and (sums[rivals] + EPSILON >= plan.sums).all(axis=1).any()):
                    plans.append(plan)
        return self._replace(plans=plans, proven=max(self.proven, other.proven))
