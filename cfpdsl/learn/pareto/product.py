"""A table and a task's machines, as the arrays that the kernel reads."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from cfpdsl.core.actions import Actions
from cfpdsl.core.task import Request, Task
from cfpdsl.learn.pareto import engine, kernel
from cfpdsl.learn.pareto.front import Front, Plan
from cfpdsl.model.table import FAR, TERMINATED, UNKNOWN, Table
from cfpdsl.ops import Atom, Return
from cfpdsl.rm import RewardMachine
from cfpdsl.sim.labels import OWN_GOAL, Letter, step_labels

Row = tuple[int, ...]
"""A state of each of a task's machines."""


def alphabet(
    letters: Sequence[Letter],
    letter: Any,
    reward: Any,
    atoms: Sequence[Atom],
    actions: Actions,
    move: Any = None,
) -> tuple[list[Letter], Any]:
    """The letters that the atoms can tell apart, and which of them each edge has.

    `letter`, `reward` and `move` are arrays by edge; by default, moves repeat in order.
    """
    read = frozenset(atom.label for atom in atoms) | {OWN_GOAL}
    numbers: dict[Letter, int] = {}
    projected = [numbers.setdefault(read & labels, len(numbers)) for labels in letters]
    plain, number = list(numbers), np.array(projected, np.int32)[letter]
    of_step = [atom for atom in atoms if atom.of_step]
    if not of_step:
        return plain, number
    move = np.arange(len(letter)) % len(actions) if move is None else move
    kind = number.astype(np.int64)
    for atom in of_step:
        holds = (
            move == actions.move(atom.value)
            if atom.kind == "did"
            else atom.holds_for_reward(reward)
        )
        kind = np.cumsum(np.bincount(2 * kind + holds) > 0)[2 * kind + holds] - 1
    example = np.zeros(kind.max() + 1, np.int64)
    example[kind] = np.arange(len(kind))
    return [
        plain[number[edge]].union(step_labels(of_step, actions, move[edge], reward[edge]))
        for edge in example
    ], kind.astype(np.int32)


class Machines:
    """A request's machines over an alphabet, in one table whose rows are all their states."""

    def __init__(self, request: Request, letters: Sequence[Letter], roots: Sequence[Row]) -> None:
        bits = [1 << i for i, p in enumerate(request.prefs) if isinstance(p, RewardMachine)]
        bits += [kernel.REQUIRED] * len(request.required)
        machines = request.machines
        self.order = sorted(range(len(machines)), key=lambda m: machines[m].boolean)
        """The machines that sum come first."""
        self.numbers: list[dict[int, int]] = []
        delta: list[int] = []
        gains: list[float] = []
        last_gains: list[float] = []
        lost: list[int] = []
        fails, ceilings = [], []
        for m in self.order:
            machine, first = machines[m], len(gains)
            numbers = _tabulate(
                machine, letters, {row[m] for row in roots}, len(lost), delta, gains
            )
            self.numbers.append(numbers)
            bit, accepting = bits[m] * machine.boolean, machine.accepting
            lost += [bit * (machine.verdict(state) is False) for state in numbers]
            fails += [bit * (state not in accepting) for state in numbers]
            last_gains += map(machine.end_reward, numbers)
            if not machine.boolean:
                only_loses = max(gains[first:] + last_gains[-len(numbers) :]) <= 0
                ceilings.append(0.0 if only_loses else math.inf)
        self.summed = len(ceilings)
        ceilings += [math.inf for pref in request.prefs if isinstance(pref, Return)]
        self.arrays = (
            np.array(delta, np.int32),
            np.array(lost, np.int64),
            np.array(fails, np.int64),
            np.array(gains, float),
            np.array(last_gains, float),
            np.array(ceilings, float),
        )

    def covers(self, row: Row) -> bool:
        return all(row[m] in numbers for m, numbers in zip(self.order, self.numbers))

    def number(self, row: Row) -> list[int]:
        """The table's row for each machine's state."""
        return [numbers[row[m]] for m, numbers in zip(self.order, self.numbers)]


def _tabulate(
    machine: RewardMachine,
    letters: Sequence[Letter],
    roots: set[int],
    first: int,
    delta: list[int],
    gains: list[float],
) -> dict[int, int]:
    """Append a row for each state that the letters can reach from the roots."""
    read = frozenset(atom.label for atom in machine.atoms)
    seen = [read & letter for letter in letters]
    distinct = dict.fromkeys(seen)
    states = sorted(roots)
    numbers = {state: first + i for i, state in enumerate(states)}
    for state in states:
        after, paid = {}, {}
        for letter in distinct:
            to, paid[letter] = machine.step(state, letter)
            if to not in numbers:
                numbers[to] = first + len(states)
                states.append(to)
            after[letter] = numbers[to]
        delta += map(after.__getitem__, seen)
        gains += map(paid.__getitem__, seen)
    return numbers


class Product:
    """The table as it stands, times the task's machines. Only what is reachable gets built."""

    def __init__(self, table: Table, actions: Actions, task: Task, memory: float | None) -> None:
        self.table, self.task, self.memory = table, task, memory
        leads, pays = np.array(table.next, np.int32), np.array(table.reward)
        self.letters, self.letter_of = alphabet(
            table.letters, np.array(table.letter, np.int32), pays, task.atoms, actions
        )
        end = np.array(table.end, np.int8)
        last = np.flatnonzero((end != 0) & (leads != UNKNOWN))
        ending, at_goal = task.ending, np.zeros(len(self.letters), bool)
        if ending.kind == "goal":
            for letter in set(self.letter_of[last].tolist()):
                at_goal[letter] = ending.meets_goal(self.letters[letter])
        finishes = ending.finishes(
            end[last] == TERMINATED, at_goal[self.letter_of[last]], leads[last], pays[last]
        )
        leads[last] = np.where(finishes, len(table), kernel.DEAD)
        if table.unsteady or np.isnan(pays).any():
            pays[:] = 0  # the return only breaks ties
        self.leads = leads
        """By edge: the next state; the number of states if it finishes; UNKNOWN; or DEAD."""
        self.policy = np.array(table.policy, np.int32)
        self._model = leads, self.letter_of, self.policy, pays
        self._roots: list[Row] = []
        self._machines: Machines | None = None

    def first_row(self, state: int) -> Row:
        """The machines' states in an episode that begins in this state."""
        letter = self.table.letters[self.table.state_letter[state]]
        return tuple(machine.step(machine.initial, letter)[0] for machine in self.task.machines)

    def front(self, state: int, known: int = -1, row: Row | None = None, time: int = 0) -> Front:
        """The undominated runs from a node, given that all with `known` deviations are known."""
        swept, groups = self._solve(state, known, row, time)
        prefs = self.task.prefs
        counted = [i for i, p in enumerate(prefs) if isinstance(p, RewardMachine) and not p.boolean]
        counted += [i for i, p in enumerate(prefs) if isinstance(p, Return)]
        order = sorted(range(len(counted)), key=counted.__getitem__)
        plans = [
            Plan(swept.track(ends), deviations, failed, tuple(sums[k] for k in order))
            for (deviations, failed, sums), ends in groups.items()
        ]
        nearest = int(swept.joints[:, kernel.OPEN].min())
        most = self.task.max_deviations
        capped = most is not None and nearest > most
        stopped = f"max_deviations={most} ends the search" if capped else "the model is not whole"
        return Front(plans, FAR if nearest == FAR else nearest - 1, stopped=stopped)

    def shortest(self, state: int) -> Front:
        """The front with steps in place of deviations. The product is good for nothing after."""
        self.policy[:] = UNKNOWN
        return self.front(state)

    def ties(self, state: int, plan: Sequence[int]) -> Iterator[list[int]]:
        """Every run that ties with a plan of the front from this start, the plan's own too."""
        swept, groups = self._solve(state, -1, None, 0)
        labels, arrivals = swept.labels, swept.arrivals
        ends = next((ends for ends in groups.values() if swept.track(ends) == list(plan)), [])
        stack: list[tuple[int, list[int]]] = [(end, []) for end in ends]
        while stack:
            label, moves = stack.pop()
            arrival = labels[4 * label + kernel.ARRIVAL]
            if arrival < 0:
                yield moves
            while arrival >= 0:
                source, move, arrival = map(int, arrivals[3 * arrival : 3 * arrival + 3])
                stack.append((source, [move, *moves]))

    def _solve(
        self, state: int, known: int, row: Row | None, time: int
    ) -> tuple[engine.Swept, dict[tuple[int, int, tuple[float, ...]], list[int]]]:
        """Sweep, and group the labels that finish by their vectors."""
        row, horizon = self.first_row(state) if row is None else row, self.task.horizon
        swept = None
        if self.task.ending.kind != "survive" and not (
            horizon and not all(p.boolean for p in self.task.prefs)
        ):
            # Most horizons don't bind, and without one a node needs only its cheapest label.
            swept = self._sweep(state, row, time, known, None)
        swept = swept or self._sweep(state, row, time, known, horizon)
        assert swept is not None
        groups: dict[tuple[int, int, tuple[float, ...]], list[int]] = {}
        sums = swept.sums[swept.found[:, 0]].round(8).tolist()
        for (label, deviations, failed, _), gained in zip(swept.found.tolist(), sums):
            groups.setdefault((deviations, failed, tuple(gained)), []).append(label)
        return swept, groups

    @cached_property
    def _to_go(self) -> Any:
        """For each state, the fewest steps to finish or to an unknown edge."""
        end = len(self.policy)
        edges = np.flatnonzero(self.leads != kernel.DEAD)
        targets = np.where(self.leads[edges] == UNKNOWN, end, self.leads[edges])
        sources = edges[np.argsort(targets)] // self.table.width
        counts = np.bincount(targets, minlength=end + 1)
        stops, to_go = np.cumsum(counts), np.full(end + 1, FAR, np.int32)
        level, steps = np.array([end]), 0
        while len(level):
            to_go[level], sizes = steps, counts[level]
            before = sources[
                np.repeat(stops[level] - np.cumsum(sizes), sizes) + np.arange(sizes.sum())
            ]
            level, steps = np.unique(before[to_go[before] == FAR]), steps + 1
        return to_go

    def _sweep(
        self, state: int, row: Row, time: int, known: int, horizon: int | None
    ) -> engine.Swept | None:
        task = self.task
        if self._machines is None or not self._machines.covers(row):
            self._roots.append(row)
            self._machines = Machines(task, self.letters, self._roots)
        machines = self._machines
        numbers = machines.number(row)
        survive = task.ending.kind == "survive"
        most = FAR if task.max_deviations is None else task.max_deviations
        rules = [
            *(state, time, self.table.width, len(self.letters), len(numbers)),
            *(machines.summed, len(machines.arrays[5]), min(horizon or FAR, FAR)),
            (horizon or task.ending.least) * survive,
            *(task.ending.least, int(survive), min(most, FAR), known),
            *(int(horizon is not None and not survive), len(self.policy), task.horizon or FAR),
        ]
        joints = math.prod(map(len, machines.numbers))
        model = *self._model, self._to_go if horizon and not survive else self.policy[:0]
        return engine.sweep(model, machines.arrays, numbers, rules, joints, self.memory)
