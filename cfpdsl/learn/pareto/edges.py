"""A table's edges, as a task's monitor reads them."""

from __future__ import annotations

from cfpdsl.core.ending import Verdict
from cfpdsl.core.monitor import Monitor
from cfpdsl.core.step import Letter
from cfpdsl.model.table import TERMINATED, Table


def letter_of(table: Table, monitor: Monitor, edge: int) -> Letter:
    action = monitor.reader.actions.values[edge % table.width]
    return monitor.letter(table.valuations[table.valuation[edge]], action, table.paid_on(edge))


def first_letter(table: Table, monitor: Monitor, state: int) -> Letter:
    return monitor.letter(table.valuations[table.state_valuation[state]])


def verdict_of(table: Table, monitor: Monitor, edge: int, letter: Letter, steps: int) -> Verdict:
    """The verdict on a run of so many steps that ends with this edge."""
    terminated, obs = table.end[edge] == TERMINATED, table.obs[table.next[edge]]
    return monitor.verdict(steps, terminated, letter, obs, table.reward[edge])
