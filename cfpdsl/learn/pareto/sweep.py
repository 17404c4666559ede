"""One run of the kernel, in slices of work, with more room each time that it runs out."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from cfpdsl.core.budget import Meter
from cfpdsl.core.task import FAR
from cfpdsl.learn.jit import Kernel
from cfpdsl.learn.pareto import kernel
from cfpdsl.learn.pareto.layout import (
    Answers,
    Arrivals,
    Automata,
    Joints,
    Labels,
    Store,
    SweepRules,
    TableGraph,
    Trail,
)

SWEEP = Kernel(kernel.sweep, helpers=kernel.HELPERS, credit=400_000)
TRACK = Kernel(kernel.track, credit=0)
_INTERPRETED_SLICE, _COMPILED_SLICE = 1 << 13, 1 << 21  # each a few hundredths of a second
_FIRST_LABELS, _FIRST_JOINTS, _MOST = 1 << 20, 1 << 14, 1 << 29
_MANY_JOINTS, _TRIAL_SHARE = 1 << 12, 0.02  # found, and of the memory used, before any forecast
_REPLAY_SECONDS = 1e-5  # kept for each step of each answer, to track and replay it
_BEAM_SHARE = 0.2  # of the time that a sweep has taken, kept for a beam search
Vector = tuple[int, int, tuple[float, ...]]
"""Deviations, the mask of the failed preferences, and the sums."""


class Sweep:
    """It can be left between any two slices, and then holds the answers of the finished levels.

    `joints` bounds how many joints there can be, and `memory` the bytes of its arrays.
    """

    def __init__(
        self,
        graph: TableGraph,
        automata: Automata,
        rules: SweepRules,
        *,
        state: int,
        row: Sequence[int],
        joints: int,
        memory: float | None,
    ) -> None:
        self.graph, self.automata, self.rules = graph, automata, rules
        self.status, self._memory = kernel.PAUSED, memory or math.inf
        self._nodes = (graph.end + 1) * joints * (rules.ticks + 1)
        labels = min(self._nodes, _FIRST_LABELS)
        sizes = [labels, 2 * labels, min(joints, _FIRST_JOINTS), min(joints, _FIRST_JOINTS)]
        share = min(1, self._memory / self._bytes(sizes))
        self.store, self._trail = self._allocate([int(share * size) for size in sizes])
        store = self.store
        store.joints.states[: automata.size] = row
        first = store.labels
        first.node[0], first.steps[0] = state, rules.start_time
        first.arrival[0] = first.rival[0] = kernel.NONE
        first.sums[: len(automata.ceiling)] = 0
        store.at[kernel.LABELS] = store.at[kernel.NODES] = 1

    def run(self, meter: Meter | None) -> None:
        """Go on until the status is final, or what follows needs the time that is left.

        FULL then means that the memory won't do, and PAUSED the time.
        """
        work, began = self.graph.end, meter.elapsed if meter else 0
        while True:
            seconds = meter.whole.seconds_left if meter else math.inf
            self.store.at[kernel.WORK] = _COMPILED_SLICE if SWEEP.compiled else _INTERPRETED_SLICE
            status = SWEEP(
                self.graph, self.automata, self.rules, self.store, work=work, seconds=seconds
            )
            if status != kernel.PAUSED and not (status == kernel.FULL and self._grow()):
                self.status = status
                return
            if self._outgrows_memory():
                self.status = kernel.FULL
                return
            joints, count = self.store.at[[kernel.JOINTS, kernel.FINAL]].tolist()
            work = _INTERPRETED_SLICE * (1 + joints // 256)  # many joints mean much more to come
            if meter:
                meter.check()
                steps = self.store.labels.steps[self.store.answers.label[:count]].sum()
                kept = steps * _REPLAY_SECONDS + _BEAM_SHARE * (meter.elapsed - began)
                if kept > max(meter.whole.seconds_left, 0.5):
                    return

    def _outgrows_memory(self) -> bool:
        """Whether the subsets of the preferences multiply so that the sweep won't end in memory.

        Each one that no answer is near to adding doubles the nodes. A limit on deviations or a
        horizon that binds may end the sweep sooner, so with either it goes on until it is full.
        """
        at, rules = self.store.at.tolist(), self.rules
        if rules.timed or rules.max_deviations < FAR or at[kernel.JOINTS] < _MANY_JOINTS:
            return False
        if self._bytes(at[:4]) < _TRIAL_SHARE * self._memory:
            return False
        failed = self.store.answers.failed[: at[kernel.FINAL]] & ~self.automata.losable
        missing = min(map(int.bit_count, failed.tolist()), default=self.automata.size)
        nodes = min(at[kernel.NODES] << missing, self._nodes)
        return missing > 2 and self._bytes([nodes, 1.5 * nodes]) > self._memory

    def _bytes(self, sizes: Sequence[float]) -> float:
        """Of a store for so many labels, arrivals, joints and answers, with its indexes."""
        size, _, letters = self.automata[:3]
        each = 32 + 8 * len(self.automata.ceiling), 12, 40 + 4 * (size + letters), 20
        return sum(count * cost for count, cost in zip(sizes, each))

    def _allocate(self, sizes: Sequence[int]) -> tuple[Store, Trail]:
        """Memory that the kernel doesn't reach is never touched."""
        labels, arrivals, joints, answers = (size + self.graph.width + 1 for size in sizes)
        automata, small, large = self.automata, np.int32, np.int64
        slots = 1 << min(labels + labels // 2, self._nodes).bit_length()
        # One block, since the system maps that faster than many arrays.
        block = np.empty((5, labels), large)
        node, total, halves = block[0], block[1].view(float), block[2:].view(small)
        steps, arrival, rival, queue, edge, onward = halves.reshape(6, -1)
        store = Store(
            Labels(node, steps, arrival, rival, np.empty(labels * len(automata.ceiling))),
            Arrivals._make(np.empty((3, arrivals), small)),
            Joints(
                np.empty(joints * automata.size, small),
                np.empty(joints * automata.letters, small),
                *np.empty((2, joints), large),
                *np.empty((3, joints), small),
            ),
            Answers._make(np.empty((4, answers), large)),
            label_index=np.zeros(slots, small),
            dense=slots > self._nodes,
            joint_index=np.zeros(1 << (joints + joints // 2).bit_length(), small),
            beam=np.zeros(1 if self.rules.beam == FAR else 1 << 16, small),
            at=np.zeros(kernel.WORK + 1, large),
        )
        return store, Trail(queue, np.zeros(labels, small), edge, onward, total)

    def _grow(self) -> bool:
        """Move to a larger store, in proportion to what is used. False if none fits."""
        old = self.store
        used = [count + self.graph.width for count in old.at[:4].tolist()]
        factor = min(8, self._memory / self._bytes(used), _MOST / max(used))
        while factor > 1.2:
            with suppress(MemoryError):
                new, trail = self._allocate([int(factor * count) for count in used])
                break
            factor /= 2
        else:
            return False
        capacities = old.labels.node, old.arrivals.source, old.joints.lost, old.answers.label
        for group, (count, capacity) in enumerate(zip(used, map(len, capacities))):
            for source, target in zip(old[:4][group], new[:4][group]):
                size = min(count, capacity) * (len(source) // capacity)
                target[:size] = source[:size]
        new.beam[:], new.at[:] = old.beam, old.at
        new.at[kernel.INDEXED_LABELS] = new.at[kernel.INDEXED_JOINTS] = 0
        self.store, self._trail = new, trail
        return True

    @property
    def finished(self) -> int:
        """The deviations of the last level that is finished."""
        return int(self.store.at[kernel.DEVIATIONS]) - 1

    def nearest_open(self, ties: bool = True) -> int:
        """The fewest deviations of a run that was not followed and may count; FAR if there is none.

        Without `ties`, one that can at best equal an answer's scores and deviations doesn't count.
        """
        joints = self.store.joints
        opened = joints.open[: self.store.at[kernel.JOINTS]]
        unswept = FAR if self.status == kernel.DONE else self.finished + 1
        return int(opened.min(initial=unswept, where=opened < joints.bound[: len(opened)] + ties))

    def answers(self) -> dict[Vector, list[int]]:
        """The labels that finish with each vector of the front."""
        store, dimensions = self.store, len(self.automata.ceiling)
        groups: dict[Vector, list[int]] = {}
        columns = (part[: store.at[kernel.FINAL]].tolist() for part in store.answers[:3])
        for end, deviations, failed in zip(*columns):
            sums = store.labels.sums[end * dimensions :][:dimensions].round(8) if dimensions else ()
            groups.setdefault((deviations, failed, tuple(map(float, sums))), []).append(end)
        return groups

    def track(self, ends: list[int], seconds: float = math.inf) -> list[int]:
        """The edges of the best run to one of these labels."""
        store, trail = self.store, self._trail
        trail.queue[: len(ends)] = ends
        parts = self.graph, store.labels, store.arrivals, trail, len(ends)
        steps = TRACK(*parts, work=SWEEP.compiled, seconds=seconds)
        return trail.queue[:steps].tolist()  # type: ignore[no-any-return]

    def runs(self, ends: list[int]) -> Iterator[list[int]]:
        """The edges of every run to one of these labels."""
        labels, arrivals = self.store.labels, self.store.arrivals
        stack: list[tuple[Any, list[int]]] = [(end, []) for end in ends]
        while stack:
            label, edges = stack.pop()
            arrival = labels.arrival[label]
            if arrival < 0:
                yield edges
            while arrival >= 0:
                stack.append((arrivals.source[arrival], [int(arrivals.edge[arrival]), *edges]))
                arrival = arrivals.other[arrival]
