"""A stochastic model times the machines of one target, and what a policy achieves in it."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from cfpdsl.core.budget import Meter
from cfpdsl.core.ending import Verdict
from cfpdsl.core.monitor import Row
from cfpdsl.core.problem import Problem
from cfpdsl.errors import LimitError, argument, named
from cfpdsl.learn.cmdp.kernel import BACKWARD, FORWARD, SINKS, ChoiceGraph
from cfpdsl.learn.jit import Kernel
from cfpdsl.model.mdp import Mdp
from cfpdsl.model.table import GOES_ON, TERMINATED, UNKNOWN

LOST = 0
"""The joint of runs that can no longer meet the target."""
_KEPT_TABLES, _OBSERVER_STATES = 4, 8
_SLICE = 300_000  # interpreted edge visits between looks at the meter
_WON, _FINISHED, _FAILED = range(SINKS)  # the sinks, which come after the nodes


class LabelledMdp:
    """A model with a task's letters and verdicts: what the products of its targets share.

    `starts` gives each start's share of the episodes, if there are others than state 0.
    """

    def __init__(
        self, problem: Problem, mdp: Mdp, starts: Mapping[int, float] | None = None
    ) -> None:
        self.starts = starts or {0: 1.0}
        self.problem, self.mdp, monitor = problem, mdp, problem.monitor
        self.horizon = problem.task.horizon or 0
        self.meter: Meter | None = None
        """Bounds the work, while a call is in progress."""
        self.letters, self.letter = monitor.reader.alphabet(
            mdp.valuations, mdp.valuation, mdp.pair % mdp.width, mdp.reward
        )
        first = (monitor.letter(mdp.valuations[mdp.state_valuation[s]]) for s in self.starts)
        rows = [monitor.rows[monitor.step(0, letter)[0]] for letter in first]
        tables = monitor.tables(self.letters, rows)
        self.numbers, self.roots = tables.numbers, list(map(tables.number, rows))
        self.delta = tables.delta.reshape(len(tables.lost), len(self.letters))
        self.lost, self.fails = tables.lost != 0, tables.fails != 0
        self.goes_on = (mdp.end == GOES_ON) & (mdp.next != UNKNOWN)
        self.verdict = np.full(len(mdp.next), Verdict.FAILS, np.int8)
        """By transition. Lasting to the horizon is judged apart, as `survives`."""
        for t in np.flatnonzero((mdp.end != GOES_ON) & (mdp.next != UNKNOWN)).tolist():
            last = self.letters[self.letter[t]], mdp.observations[mdp.next[t]], mdp.reward.item(t)
            self.verdict[t] = monitor.verdict(0, mdp.end.item(t) == TERMINATED, *last)
        self.survives = bool(monitor.verdict(self.horizon, False, frozenset(), None, 0.0))

    def judges_as(self, problem: Problem) -> bool:
        """Whether another rule for finishing gives each of the model's endings the same verdict."""
        other = self if problem is self.problem else LabelledMdp(problem, self.mdp)
        return other.survives == self.survives and np.array_equal(other.verdict, self.verdict)

    def members(self, target: int) -> list[int]:
        """The machines that a run must satisfy: the target's, and the constraints."""
        count = len(self.problem.task.prefs)
        return [m for m in range(len(self.numbers)) if m >= count or target >> m & 1]

    def observers(self, machines: Sequence[int]) -> Iterator[tuple[int, Any, Any]]:
        """These machines, joined while that stays small: the start, the table, and what fails."""
        nothing = 0, np.zeros((1, len(self.letters)), int), np.zeros((1, 0), bool)
        start, delta, fails = nothing
        for m in machines:
            rows = list(self.numbers[m].values())
            if fails.size and len(fails) * len(rows) > _OBSERVER_STATES:
                yield start, delta, fails
                start, delta, fails = nothing
            start = start * len(rows) + self.roots[0][m] - rows[0]
            delta = np.concatenate(delta[:, None] * len(rows) + self.delta[rows] - rows[0])
            own = np.tile(self.fails[rows], len(fails))
            fails = np.column_stack([fails.repeat(len(rows), axis=0), own])
        yield start, delta, fails

    def afford(self, size: float) -> None:
        memory = self.meter.budget.memory if self.meter else None
        if memory and size > memory:
            raise LimitError(
                f"The product of {len(self.mdp):,} states, the machines and {self.horizon:,} steps "
                f"needs more than {argument('budget.memory', memory)} bytes. Raise it with "
                f"{named('budget')}, pass a shorter {named('horizon')}, or ask about fewer "
                "preferences."
            )
        if self.meter:
            self.meter.check()

    def sweep(self, kernel: Kernel, arguments: Sequence[Any], edges: int, backwards: bool) -> None:
        """Run a kernel over all times, in slices between which the meter can stop it."""
        done = 0
        while done < self.horizon:
            seconds = math.inf
            if self.meter:
                self.meter.check()
                seconds = 0 if self.meter.interrupted else self.meter.seconds_left
            left = self.horizon - done
            count = min(left, _SLICE * (100 if kernel.compiled else 1) // max(edges, 1) + 1)
            span = (left - count, left) if backwards else (done, done + count)
            # A long pass is the first of many, so it is worth loading the compiled kernel.
            work = edges * (count if edges * self.horizon < _SLICE else 10 * left)
            if kernel(*arguments, *span, work=work, seconds=seconds) is False:
                break
            done += count


class Vertex(NamedTuple):
    """What the deterministic policy achieves that is best for a Lagrange multiplier."""

    multiplier: float
    """The deviations that a probability of 1 is worth."""
    probability: float
    deviations: float


class OccupancyMeasure(NamedTuple):
    """What a deterministic policy does, and how some machines fare under it."""

    visits: Any
    """By the model's pair: how often it is taken, on average."""
    accepts: Any
    """By machine: the probability that it accepts, however the episode ends."""
    spoils: Any
    """By machine: the probability of meeting the target while it doesn't."""
    finishes: float


class ProductMdp:
    """The reachable nodes (joint, state). The `live` ones, which are not LOST, come first."""

    def __init__(self, labelled: LabelledMdp, target: int) -> None:
        self.labelled, self.members, mdp = labelled, labelled.members(target), labelled.mdp
        joints, follows, good = self._join()
        starts = np.array(joints) * len(mdp) + list(labelled.starts)
        reached = np.zeros(len(follows) * len(mdp), bool)
        layers, ring = [], starts
        while len(ring):
            labelled.afford(8 * len(reached))
            reached[ring] = True
            layers.append(ring)
            _, transition, joint = self._edges(ring, follows)
            ring = (joint * len(mdp) + mdp.next[transition])[labelled.goes_on[transition]]
            ring = np.unique(ring[~reached[ring]])
        nodes = np.concatenate(layers)
        order = np.argsort(nodes < len(mdp), kind="stable")
        nodes, depth = nodes[order], np.repeat(range(len(layers)), list(map(len, layers)))[order]
        self.live, size = int((nodes >= len(mdp)).sum()), len(nodes)
        self._entry = np.dtype(np.int8 if mdp.width < 127 else np.int32)
        tables = self._entry.itemsize * _KEPT_TABLES * self.live * labelled.horizon
        labelled.afford(tables + 100 * len(mdp.next) / len(mdp) * size)
        self._number = np.full(len(reached), UNKNOWN, np.int32)
        self._number[nodes] = np.arange(size)
        self._starts = self._number[starts]
        self._pairs, transition, joint = self._edges(nodes, follows)
        finishes = labelled.verdict[transition] != Verdict.FAILS
        sink = np.where(finishes, np.where(good[joint], _WON, _FINISHED), _FAILED)
        onward = self._number[joint * len(mdp) + mdp.next[transition]]
        after = np.where(labelled.goes_on[transition], onward, size + sink)
        counts = np.diff(mdp.first)[self._pairs]
        choice, node = np.divmod(np.repeat(np.arange(len(counts)), counts), size)
        node, near = np.divmod(np.unique((node << 32 | after)[choice > 0]), 1 << 32)
        self._graph = ChoiceGraph(
            first=np.append(0, np.cumsum(counts)).astype(np.uint32),
            after=after.astype(np.uint32),
            probability=mdp.probability[transition],
            letter=labelled.letter[transition].astype(np.uint32),
            first_near=np.searchsorted(node, np.arange(size + 1)).astype(np.uint32),
            near=near.astype(np.uint32),
            depth=depth[: self.live].astype(np.int32),
            width=mdp.width,
        )
        self._tables: dict[float, tuple[Vertex, Any]] = {}
        self._wins = np.append(good[nodes // len(mdp)] & labelled.survives, [True, False, False])
        self._ends = np.append(np.full(size, labelled.survives), [True, True, False])

    def _join(self) -> tuple[list[int], Any, Any]:
        """Each start's joint, the joint after each joint and letter, and which joints accept."""
        labelled = self.labelled
        self._joints: dict[Row, int] = {}
        rows: list[Row] = []

        def number(row: Row) -> int:
            if row not in self._joints:
                lost = labelled.lost[list(row)].any()
                rows.extend([] if lost else [row])
                self._joints[row] = LOST if lost else len(rows)
            return self._joints[row]

        starts = [number(tuple(root[m] for m in self.members)) for root in labelled.roots]
        follows, good = [[LOST] * len(labelled.letters)], [False]
        for row in rows:
            follows.append([number(tuple(to)) for to in labelled.delta[list(row)].T.tolist()])
            good.append(not labelled.fails[list(row)].any())
            labelled.afford(len(rows) * (200 + 50 * len(labelled.letters) + 8 * len(labelled.mdp)))
        return starts, np.array(follows, np.int64), np.array(good)

    def _edges(self, nodes: Any, follows: Any) -> tuple[Any, Any, Any]:
        """The model's pair for each choice of these nodes; each edge's transition and joint."""
        mdp, (joints, states) = self.labelled.mdp, np.divmod(nodes, len(self.labelled.mdp))
        indices = (mdp.policy[states] + np.arange(mdp.width)[:, None]) % mdp.width
        pairs = (states * mdp.width + indices).ravel()
        first, counts = mdp.first[pairs], mdp.first[pairs + 1] - mdp.first[pairs]
        transition = np.repeat(first - np.cumsum(counts) + counts, counts) + np.arange(counts.sum())
        joints = np.tile(joints, mdp.width).repeat(counts)
        return pairs, transition, follows[joints, self.labelled.letter[transition]]

    def nodes(self, row: Row) -> Any:
        """By state, its node or UNKNOWN, beside these states of all the task's machines."""
        numbers, states = self.labelled.numbers, len(self.labelled.mdp)
        joint = self._joints.get(tuple(numbers[m].get(row[m], UNKNOWN) for m in self.members))
        return self._number[:0] if joint is None else self._number[joint * states :][:states]

    def solve(self, multiplier: float) -> tuple[Vertex, Any]:
        """The best table for a Lagrange multiplier. For 0 that is the reference."""
        if multiplier not in self._tables:
            if len(self._tables) == _KEPT_TABLES:  # a search closes in on its latest multiplier
                del self._tables[max(self._tables, key=lambda other: abs(other - multiplier))]
            self._tables[multiplier] = self._solve(multiplier)
        return self._tables[multiplier]

    def forget(self) -> None:
        self._tables.clear()

    def _solve(self, multiplier: float) -> tuple[Vertex, Any]:
        graph, wins = self._graph, self._wins
        table = np.zeros(self.labelled.horizon * self.live, self._entry)
        if not self.live:
            return Vertex(multiplier, 0.0, 0.0), table
        values = np.concatenate([multiplier * wins, wins, np.zeros(len(wins))] * 2)
        edges = len(graph.after) * self.live // (len(wins) - SINKS)
        self.labelled.sweep(BACKWARD, (graph, float(multiplier), values, table), edges, True)
        shares = list(self.labelled.starts.values())
        _, probability, deviations = (values.reshape(6, -1)[:3, self._starts] @ shares).tolist()
        return Vertex(multiplier, min(probability, 1.0), deviations), table

    def occupancy(self, table: Any, machines: Sequence[int]) -> OccupancyMeasure:
        """Follow a table from the one start, with these machines reading along."""
        labelled, graph, accepts, spoils = self.labelled, self._graph, [], []
        avoids = [len(labelled.numbers) - 1] if labelled.problem.task.ending.avoid else []
        for start, delta, fails in labelled.observers([*machines, *avoids]):
            masses, visits = np.zeros((2, len(fails), len(self._wins))), np.zeros(len(self._pairs))
            masses[0, start, self._starts[0]] = 1
            offsets = (delta * len(self._wins)).astype(np.uint32).ravel()
            edges = len(graph.after) // graph.width * len(fails)
            labelled.sweep(FORWARD, (graph, table, offsets, masses.ravel(), visits), edges, False)
            mass = masses.sum(axis=0).T
            accepts += (mass.sum(axis=0) @ ~fails).tolist()
            spoils += (mass[self._wins].sum(axis=0) @ fails).tolist()
        finished = mass[self._ends].sum(axis=0)
        return OccupancyMeasure(
            np.bincount(self._pairs, visits, len(labelled.mdp) * graph.width),
            np.array(accepts[: len(machines)]),
            np.array(spoils[: len(machines)]),
            min(float(finished @ ~fails[:, -1] if avoids else finished.sum()), 1.0),
        )
