"""What would come of following the reference from some step of a run on."""

from __future__ import annotations

import math
from collections.abc import Sequence
from operator import add
from typing import NamedTuple

from cfpdsl.core.ending import Verdict
from cfpdsl.core.monitor import Monitor, Outcome, Sums
from cfpdsl.core.step import Letter
from cfpdsl.learn.pareto.edges import first_letter, letter_of, verdict_of
from cfpdsl.model.table import UNKNOWN, Table


class _Tail(NamedTuple):
    """The reference's run from some state of the environment and the machines, to its end."""

    steps: int
    sums: Sums
    joint: int
    edge: int


def _plus(a: Sums, b: Sums) -> Sums:
    return a and tuple(map(add, a, b))


class Fallbacks:
    """It keeps the reference's runs that it has followed, since many deviations share them."""

    def __init__(self, table: Table, monitor: Monitor) -> None:
        self.table, self.monitor = table, monitor
        self._letters: dict[int, Letter] = {}
        self._tails: dict[tuple[int, int], _Tail] = {}  # those that end before any horizon

    def along(self, edges: Sequence[int], deviating: Sequence[int]) -> list[Outcome | None]:
        """The outcome in place of each deviation of a run; None where the table doesn't tell."""
        table, monitor, steps = self.table, self.monitor, set(deviating)
        joint, sums = monitor.step(0, first_letter(table, monitor, edges[0] // table.width))
        outcomes = []
        for step, edge in enumerate(edges):
            if step in steps:
                outcomes.append(self._outcome(edge // table.width, joint, step, sums))
            joint, gains = self._step(joint, edge)
            sums = _plus(sums, gains)
        return outcomes

    def _step(self, joint: int, edge: int) -> tuple[int, Sums]:
        table = self.table
        if edge not in self._letters:
            self._letters[edge] = letter_of(table, self.monitor, edge)
        reward = table.paid_on(edge) * (math.nan if edge in table.unsteady else 1)
        return self.monitor.step(joint, self._letters[edge], reward)

    def _outcome(self, state: int, joint: int, time: int, sums: Sums) -> Outcome | None:
        table, monitor, horizon = self.table, self.monitor, self.monitor.task.horizon
        left = horizon and horizon - time
        trail: list[tuple[tuple[int, int], Sums]] = []
        passed = set()
        while True:
            tail = self._tails.get(node := (state, joint))
            if tail and (left is None or len(trail) + tail.steps <= left):
                break
            if left is None and state in passed:  # it never ends
                return Outcome((math.nan,) * len(monitor.task.prefs), 0, Verdict.FAILS)
            passed.add(state)
            action = table.policy[state]
            if action == UNKNOWN or table.next[edge := state * table.width + action] == UNKNOWN:
                return None
            joint, gains = self._step(joint, edge)
            state = table.next[edge]
            trail.append((node, gains))
            if table.end[edge] or len(trail) == left:
                tail = _Tail(0, monitor.zero, joint, edge)
                break
        for node, gains in reversed(trail):
            tail = _Tail(tail.steps + 1, _plus(gains, tail.sums), tail.joint, tail.edge)
            if table.end[tail.edge]:
                self._tails[node] = tail
        verdict = verdict_of(table, monitor, tail.edge, self._letters[tail.edge], time + tail.steps)
        return monitor.outcome(tail.joint, _plus(sums, tail.sums), verdict)
