"""How much a query may spend, and the meter that shows and enforces it."""

from __future__ import annotations

import math
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from numbers import Real
from typing import Any

from cfpdsl.errors import Error

INTERRUPTED = "it was interrupted"


@dataclass(frozen=True)
class Budget:
    """Exploration stops at whichever comes first. None lifts a limit.

    `memory` is in bytes, and also bounds the product of the model and the machines.
    """

    states: int | None = 500_000
    steps: int | None = None
    seconds: float | None = 45
    memory: float | None = 4e9

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value is not None and not (isinstance(value, Real) and float(value) > 0):
                raise Error(f"`Budget({name}=...)` takes a positive number or None, not {value!r}.")


class _Spent(Exception):
    pass


class _Enough(Exception):
    pass


class Meter:
    """Watches a probe from the moment that it is made."""

    def __init__(self, budget: Budget, probe: Any) -> None:
        self.budget, self.probe = budget, probe
        self.stopped: str | None = None
        """Why exploration had to stop, if it did."""
        self._began, self._steps = time.monotonic(), probe.steps
        self._checked, self._stride = self._began, 1
        self.due = 0
        """The probe's step count at which `check` should next be called."""
        self._bar: Any = None
        self._pause = math.inf, math.inf, 1.0

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._began

    @contextmanager
    def spending(self) -> Iterator[None]:
        """Leave the block when the budget runs out or Ctrl-C is pressed, and set `stopped`."""
        try:
            yield
        except _Spent:
            pass
        except KeyboardInterrupt:
            self.stopped = INTERRUPTED
            self.probe.table.mend()
        finally:
            if self._bar is not None:
                self._bar.stop()
                self._bar = None

    @contextmanager
    def at_most(
        self, steps: float = math.inf, seconds: float = math.inf, share: float = 1.0
    ) -> Iterator[None]:
        """Leave the block after so many steps or seconds, or at this share of the budget."""
        self._pause, self.due = (self.probe.steps + steps, time.monotonic() + seconds, share), 0
        try:
            yield
        except _Enough:
            pass
        finally:
            self._pause = math.inf, math.inf, 1.0

    def shares(self) -> dict[str, float]:
        """The share of each limit that is used."""
        states = len(self.probe.table)
        used = {
            "states": states,
            "steps": self.probe.steps - self._steps,
            "memory": states * (self.probe.state_bytes + self.probe.snapshot_bytes),
            "seconds": self.elapsed,
        }
        return {name: x / (getattr(self.budget, name) or math.inf) for name, x in used.items()}

    def check(self) -> None:
        shares = self.shares()
        for name, share in shares.items():
            if share >= 1:
                self.stopped = f"Budget({name}={getattr(self.budget, name):_.10g}) ran out"
        if self.stopped:
            raise _Spent
        # Look about every 10 ms, and exactly when a counted limit could be reached.
        now, budget = time.monotonic(), self.budget
        steps, deadline, share = self._pause
        if self.probe.steps >= steps or now >= deadline or max(shares.values()) >= share:
            raise _Enough
        self._stride = (
            min(2 * self._stride, 4096) if now - self._checked < 0.01 else self._stride // 2 + 1
        )
        self._checked = now
        limits = (budget.states, "states"), (budget.steps, "steps")
        left = [limit * (share - shares[name]) for limit, name in limits if limit]
        self.due = int(min(self.probe.steps + min([self._stride, *left]), steps))
        if now - self._began > 1 and sys.stderr is not None and sys.stderr.isatty():
            self._show(max(shares.values()))

    def _show(self, share: float) -> None:
        if self._bar is None:
            from rich.console import Console
            from rich.progress import Progress

            self._bar = Progress(console=Console(stderr=True), transient=True)
            self._bar.add_task("", total=1)
            self._bar.start()
        text = f"exploring: {len(self.probe.table):,} states (Ctrl-C to stop); budget used"
        self._bar.update(self._bar.task_ids[0], completed=share, description=text)
