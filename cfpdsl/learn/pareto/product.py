"""A table times a task's machines: the arrays that the kernel reads, and the fronts it finds."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from functools import cached_property, partial, reduce
from operator import or_
from typing import Any, NamedTuple

import numpy as np

from cfpdsl.core.budget import Meter
from cfpdsl.core.ending import Verdict
from cfpdsl.core.guarantee import INTERRUPTED, Stop
from cfpdsl.core.monitor import Monitor, Row, Tables, earned
from cfpdsl.core.task import FAR
from cfpdsl.errors import Error, named
from cfpdsl.learn.pareto import kernel
from cfpdsl.learn.pareto.edges import first_letter, verdict_of
from cfpdsl.learn.pareto.front import Plan, TableFront
from cfpdsl.learn.pareto.layout import Automata, SweepRules, TableGraph
from cfpdsl.learn.pareto.sweep import Sweep
from cfpdsl.model.table import GOES_ON, MASKED, UNKNOWN, Table
from cfpdsl.ops import Return

_GRACE = 0.25  # the seconds for which a sweep may outlast the budget, or Ctrl-C
_BEAM_NODES = 25_000  # the states times the joints that a beam follows at each rank


class Origin(NamedTuple):
    """Where runs begin: a state of the table and of each machine, after so many steps."""

    state: int
    row: Row
    time: int = 0


class LazyProduct:
    """The table as it stands, times the task's machines. Only what is reachable gets built."""

    def __init__(self, table: Table, monitor: Monitor, memory: float | None) -> None:
        self.table, self.monitor, self.task, self.memory = table, monitor, monitor.task, memory
        leads, reward = np.array(table.next, np.int32), np.array(table.reward)
        valuation = np.maximum(table.valuation, 0, dtype=np.intp)
        self.letters, letter = monitor.reader.alphabet(table.valuations, valuation, None, reward)
        self._ambiguous = self._close(leads, letter, reward)
        returns = self._returns(reward)
        if table.unsteady or np.isnan(reward).any():
            reward[:] = 0  # there it only breaks ties
        reference = np.array(table.policy, np.int32)
        self.graph = TableGraph(
            width=table.width,
            end=len(reference),
            next=leads,
            letter=letter,
            reward=reward,
            returns=returns,
            reference=reference,
            to_go=reference[:0],
        )
        self._roots: list[Row] = []
        self._tables: Tables | None = None

    def _close(self, leads: Any, letter: Any, reward: Any) -> Any:
        """Point the edges that end an episode, or are masked, to the end or nowhere.

        Each kind of ending is judged once. Gives the edges whose ending is ambiguous.
        """
        end = np.array(self.table.end, np.int8)
        last = (end != GOES_ON).nonzero()[0]
        kinds = letter[last] * np.intp(MASKED + 1) + end[last]
        read = {"goal": (), "survive": (reward,), "reference": (reward, leads)}
        for column in read[self.task.ending.kind]:
            kinds = _numbered(kinds * len(last) + _numbered(column[last]))
        examples = np.full(kinds.max(initial=0) + 1, UNKNOWN)
        examples[kinds] = last
        targets, ambiguous = np.empty(len(examples), np.int32), np.zeros(len(examples), bool)
        for kind, edge in enumerate(examples.tolist()):
            if edge != UNKNOWN:
                targets[kind], ambiguous[kind] = self._ending(edge, letter[edge])
        leads[last] = targets[kinds]
        return last[ambiguous[kinds]]

    def _ending(self, edge: int, letter: int) -> tuple[int, bool]:
        """For an edge that ends the episode: where it leads, and whether that is ambiguous."""
        verdict = partial(verdict_of, self.table, self.monitor, edge, self.letters[letter])
        if self.table.end[edge] == MASKED or not (at_last := verdict(FAR)):
            return kernel.BLOCKED, False
        at_once = self.task.ending.least > 0 and bool(verdict(0))
        return len(self.table) + at_once, at_last == Verdict.AMBIGUOUS

    def _returns(self, reward: Any) -> Any:
        table, prefs = self.table, [p for p in self.task.prefs if isinstance(p, Return)]
        returns = np.zeros((len(reward), len(prefs)))
        for k, pref in enumerate(prefs):
            if pref.component is None and not np.isnan(reward).any():
                returns[:, k] = reward
            else:
                edges = np.flatnonzero(np.array(table.next) != UNKNOWN).tolist()
                returns[edges, k] = [earned(pref, table.paid_on(edge)) for edge in edges]
        return returns.ravel()

    def origin(self, state: int) -> Origin:
        """That of an episode that begins in this state."""
        joint, _ = self.monitor.step(0, first_letter(self.table, self.monitor, state))
        return Origin(state, self.monitor.rows[joint])

    def front(self, start: int | Origin, known: int = -1, meter: Meter | None = None) -> TableFront:
        """The non-dominated runs from a node, given that all with `known` deviations are known."""
        origin = start if isinstance(start, Origin) else self.origin(start)
        front = self._front(self._solve(origin, meter, known=known), meter)
        if len(self._ambiguous) and any(plan.edges[-1] in self._ambiguous for plan in front.plans):
            plain = self._front(self._solve(origin, meter, plain=True), meter)
            if _vectors(plain) == _vectors(front):  # counting such endings changes nothing
                return front._replace(plans=plain.plans)
        return front

    def beam(self, state: int, meter: Meter) -> TableFront:
        """Runs from a start that follow only a few joints at each distance from acceptance."""
        width = min(max(_BEAM_NODES // len(self.table), 1), 64)
        sweep = self._solve(self.origin(state), meter, beam=width)
        return TableFront(self._front(sweep, meter).plans)

    def shortest(self, state: int) -> TableFront:
        """The front with steps in place of deviations. The product is good for nothing after."""
        self.graph.reference[:] = UNKNOWN
        return self.front(state)

    def ties(self, state: int, edges: Sequence[int]) -> Iterator[list[int]]:
        """Every run that ties with a plan of the front from this start, the plan's own too."""
        sweep = self._solve(self.origin(state), None, plain=True)
        for ends in sweep.answers().values():
            if sweep.track(ends) == list(edges):
                yield from sweep.runs(ends)

    def _front(self, sweep: Sweep, meter: Meter | None) -> TableFront:
        summed = self.monitor.summed
        order = sorted(range(len(summed)), key=lambda k: isinstance(summed[k], Return))
        places = [order.index(k) for k in range(len(summed))]
        answers, plans = sweep.answers(), list[Plan]()
        with meter.closing(_GRACE) if meter else nullcontext():
            for (deviations, failed, sums), ends in answers.items():
                edges = sweep.track(ends, meter.whole.seconds_left if meter else math.inf)
                plans.append(
                    Plan(edges, deviations, failed, sums and tuple(sums[k] for k in places))
                )
                if meter and len(plans) % 64 == 0:
                    meter.check()
        nearest, most = sweep.nearest_open(), self.task.most
        untracked = [deviations for deviations, _, _ in list(answers)[len(plans) :]]
        if untracked or sweep.status != kernel.DONE:
            swept = untracked[0] - 1 if untracked else sweep.finished
            stop = Stop("memory", self.memory)
            if meter and meter.interrupted:
                stop = INTERRUPTED
            elif meter and sweep.status != kernel.FULL:
                stop = meter.ran_out("seconds")
            plans = [plan for plan in plans if plan.deviations <= swept]
            return TableFront(plans, min(swept, nearest - 1), stop, swept)
        if nearest == FAR:
            return TableFront(plans, FAR)
        if nearest > most:
            return TableFront(plans, nearest - 1, Stop("max_deviations", most))
        minimal = sweep.nearest_open(ties=False) == FAR
        return TableFront(plans, nearest - 1, Stop("ties" if minimal else "incomplete"))

    def _solve(
        self,
        origin: Origin,
        meter: Meter | None,
        *,
        known: int = -1,
        beam: int = FAR,
        plain: bool = False,
    ) -> Sweep:
        """With `plain`, no ambiguous ending finishes."""
        task, ending, horizon = self.task, self.task.ending, self.task.horizon or FAR
        survive = ending.kind == "survive"
        rules = SweepRules(
            start_time=origin.time,
            horizon=horizon,
            longest=horizon,
            least=ending.least,
            survive=survive,
            ticks=(task.horizon or ending.least) * survive,
            timed=horizon < FAR and not survive,
            max_deviations=task.most,
            known=known,
            beam=beam,
        )
        graph = self.graph
        if plain:
            graph = graph._replace(next=graph.next.copy())
            graph.next[self._ambiguous] = kernel.BLOCKED
        if rules.timed and not self.monitor.summed:
            # Most horizons don't bind, and without one a node needs only its cheapest label.
            sweep = self._sweep(graph, origin, rules._replace(horizon=FAR, timed=False), meter)
            if sweep.status != kernel.TOO_LONG:
                return sweep
            del sweep
        return self._sweep(graph, origin, rules, meter)

    def _sweep(
        self, graph: TableGraph, origin: Origin, rules: SweepRules, meter: Meter | None
    ) -> Sweep:
        state, row, _ = origin
        if self._tables is None or not self._tables.covers(row):
            self._roots.append(row)
            self._tables = self.monitor.tables(self.letters, self._roots)
        tables = self._tables
        returns = len(self.monitor.summed) - len(tables.ceilings)
        automata = Automata(
            size=len(tables.order),
            summed=len(tables.ceilings),
            letters=len(self.letters),
            next=tables.delta,
            reward=tables.gains,
            end_reward=tables.last_gains,
            lost=tables.lost,
            fails=tables.fails,
            rank=_ranks(tables) if rules.beam < FAR else tables.lost,
            losable=reduce(or_, tables.lost.tolist(), 0),
            ceiling=np.array([*tables.ceilings, *[math.inf] * returns]),
        )
        sweep = Sweep(
            graph._replace(to_go=self._to_go) if rules.timed else graph,
            automata,
            rules,
            state=state,
            row=tables.number(row),
            joints=math.prod(map(len, tables.numbers)),
            memory=self.memory,
        )
        with meter.closing(_GRACE) if meter else nullcontext():
            sweep.run(meter)
        if sweep.status == kernel.UNBOUNDED:
            raise Error(
                "A run can loop and collect reward without end, so there is no best answer. "
                f"Pass {named('horizon')}."
            )
        return sweep

    @cached_property
    def _to_go(self) -> Any:
        """For each state, the fewest steps to finish or to an unknown edge."""
        leads, end = self.graph.next, self.graph.end
        edges = np.flatnonzero(leads != kernel.BLOCKED)
        targets = np.where(leads[edges] == UNKNOWN, end, leads[edges])
        sources = edges[np.argsort(targets)] // self.graph.width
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


def _numbered(values: Any) -> Any:
    return np.unique(values, return_inverse=True)[1]


def _vectors(front: TableFront) -> set[tuple[Any, ...]]:
    return {(len(plan.edges), *plan[1:]) for plan in front.plans}


def _ranks(tables: Tables) -> Any:
    """For each state, the fewest letters to acceptance; if there is no way, more than any sum."""
    delta = tables.delta.reshape(len(tables.fails), -1)
    ranks = np.where(tables.fails == 0, 0, FAR)
    while ((nearer := np.minimum(ranks, ranks[delta].min(axis=1) + 1)) < ranks).any():
        ranks = nearer
    return np.minimum(ranks, len(ranks)).astype(np.int64)
