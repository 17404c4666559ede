"""How much a call may spend, and the meter that shows and enforces it."""

from __future__ import annotations

import math
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Protocol

from cfpdsl.core.guarantee import INTERRUPTED, Reason, Stop
from cfpdsl.errors import Error


@dataclass(frozen=True)
class Budget:
    """A call stops at whichever limit comes first. None lifts a limit.

    Args:
        states: The states of a model.
        steps: The steps taken in the environment.
        seconds: The time on the wall clock.
        memory: The bytes, as estimated, of a model and of its product with the machines.
    """

    states: int | None = 500_000
    steps: int | None = None
    seconds: float | None = 45
    memory: float | None = 4e9

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value is not None and not (isinstance(value, Real) and float(value) > 0):
                raise Error(f"`Budget({name}=...)` takes a positive number or None, not {value!r}.")


def budget_of(given: Any, default: Budget) -> Budget:
    if not isinstance(given, Budget | None):
        raise Error("`budget=` takes a `cfpdsl.Budget`, such as `Budget(seconds=600)`.")
    return given or default


class Stepping(Protocol):
    steps: int


class _Spent(Exception):
    pass


@dataclass(eq=False)
class _Enough(Exception):
    steps: float
    deadline: float


class Meter:
    """Counts a simulator's steps, and the time, from the moment that it is made.

    Work calls `check`, which leaves the enclosing `spending` or `at_most` block when it must. A hot
    loop calls it only `if simulator.steps >= meter.due`.
    """

    def __init__(self, budget: Budget, simulator: Stepping, whole: Meter | None = None) -> None:
        self.budget, self.simulator = budget, simulator
        self.whole: Meter = whole.whole if whole else self
        """The meter of the whole call."""
        self.stopped: Stop | None = None
        """The limit that ran out, or the interrupt."""
        self.due = 0
        self.reserve = 0
        """The steps of the budget that are kept for what follows the solver."""
        self.size: Callable[[], tuple[int, float]] = lambda: (0, 0)
        """Gives the states and the bytes that the solver holds."""
        self.status: Callable[[], str] = whole.status if whole else lambda: "working"
        """Gives the words beside the progress bar."""
        self._began, self._steps = time.monotonic(), simulator.steps
        self._checked, self._stride, self._looked = self._began, 1, simulator.steps
        self._blocks: list[_Enough] = []
        self._grace: float | None = None
        self._bar: Any = None

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._began

    @property
    def steps(self) -> int:
        """The steps taken so far."""
        return self.simulator.steps - self._steps

    @property
    def steps_left(self) -> float:
        return (self.budget.steps or math.inf) - self.reserve - self.steps

    @property
    def seconds_left(self) -> float:
        return (self.budget.seconds or math.inf) - self.elapsed

    @property
    def interrupted(self) -> bool:
        return self.whole.stopped == INTERRUPTED

    def ran_out(self, limit: Reason) -> Stop:
        """The reason for stopping at one of the whole call's limits."""
        return Stop(limit, getattr(self.whole.budget, limit))

    def part(self, share: float = 1.0, steps: float = math.inf) -> Meter:
        """A meter for one stage: at most this share of what is left, and so many steps.

        It stops as any meter does, and names the whole call's limit. An interrupt stops them all.
        """
        steps = min(steps, share * self.steps_left)
        seconds = share * self.seconds_left
        budget = replace(
            self.budget,
            steps=None if steps == math.inf else max(int(steps), 1),
            seconds=None if seconds == math.inf else max(seconds, 1e-9),
        )
        return Meter(budget, self.simulator, self)

    @contextmanager
    def running(self) -> Iterator[Meter]:
        """Around a whole call: the first Ctrl-C stops it at the next `check`, a second at once."""

        def interrupt(*_: object) -> None:
            if self.interrupted:
                raise KeyboardInterrupt
            self.stopped, self.due = INTERRUPTED, 0

        ours = threading.current_thread() is threading.main_thread()
        ours = ours and signal.getsignal(signal.SIGINT) is signal.default_int_handler
        if ours:
            signal.signal(signal.SIGINT, interrupt)
        try:
            yield self
        finally:
            if ours:
                signal.signal(signal.SIGINT, signal.default_int_handler)
            if self._bar is not None:
                self._bar.stop()
                self._bar = None

    @contextmanager
    def spending(self) -> Iterator[None]:
        """Leave the block when the budget runs out or Ctrl-C is pressed, and set `stopped`."""
        try:
            yield
        except _Spent:
            pass
        except KeyboardInterrupt:
            if self.interrupted:
                raise
            self.stopped = self.whole.stopped = INTERRUPTED

    @contextmanager
    def at_most(
        self, steps: float = math.inf, seconds: float = math.inf, share: float = math.inf
    ) -> Iterator[None]:
        """Leave the block after so many steps or seconds, or this share of what is left of them."""
        if share < math.inf:
            steps = min(steps, share * max(self.steps_left, 1e-9))
            seconds = min(seconds, share * max(self.seconds_left, 1e-9))
        self._blocks.append(_Enough(self.simulator.steps + steps, time.monotonic() + seconds))
        self.due = 0
        try:
            yield
        except _Enough as enough:
            if enough is not self._blocks[-1]:
                raise
        finally:
            self._blocks.pop()

    @contextmanager
    def closing(self, seconds: float = 1.0) -> Iterator[None]:
        """For work that reports what was found, and so goes on though the budget has run out.

        Only the time ends the block: `seconds` after the budget's, or after an interrupt.
        """
        outer, self._grace, self.due = (self._grace, self._blocks), seconds, 0
        self._blocks = []
        try:
            with self.spending():
                yield
        finally:
            (self._grace, self._blocks), self.due = outer, 0

    def check(self) -> None:
        now, steps = time.monotonic(), self.simulator.steps
        states, size = self.size()
        used: dict[Any, float] = {"states": states, "steps": self.steps + self.reserve}
        used |= {"memory": size, "seconds": now - self._began}
        shares = {name: x / (getattr(self.budget, name) or math.inf) for name, x in used.items()}
        room, whole = list[float](), self.whole
        self.stopped = INTERRUPTED if self.interrupted else self.stopped
        if self._grace is None:
            for name, share in shares.items():
                if share >= 1 and not self.stopped:
                    self.stopped = self.ran_out(name)
            if self.stopped:
                raise _Spent
            room = [self.steps_left, (self.budget.states or math.inf) - states]
        elif self.interrupted or whole.seconds_left <= 0:
            self._grace -= min(now - self._checked, 0.25)
            if self._grace <= 0:
                self.stopped = self.stopped or Stop("seconds", whole.budget.seconds)
                raise _Spent
        for block in self._blocks:
            if steps >= block.steps or now >= block.deadline:
                raise block
            room.append(block.steps - steps)
        # Look about every 10 ms, and exactly when a counted limit could be reached.
        quick = now - self._checked < 0.01
        if steps > self._looked:  # work that takes no step says nothing of their speed
            self._stride = min(2 * self._stride, 4096) if quick else self._stride // 2 + 1
        self._looked = steps
        self._checked, self.due = now, steps + math.ceil(min([self._stride, *room]))
        if now - whole._began > 1 and sys.stderr is not None and sys.stderr.isatty():
            whole._show(self.status(), max(shares["states"], shares["memory"]))

    def _show(self, status: str, share: float) -> None:
        limits = (self.steps, self.budget.steps), (self.elapsed, self.budget.seconds)
        share = min(1, max(share, *(used / (limit or math.inf) for used, limit in limits)))
        if self._bar is None:
            from rich.console import Console
            from rich.progress import Progress

            self._bar = Progress(console=Console(stderr=True), transient=True)
            self._bar.add_task("", total=1)
            self._bar.start()
        text = f"{status} (Ctrl-C to stop); budget used".replace("[", r"\[")
        self._bar.update(self._bar.task_ids[0], completed=share, description=text)
