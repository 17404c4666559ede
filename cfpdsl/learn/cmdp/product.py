"""A random model times the machines of one target, and what a plan achieves in it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from cfpdsl.core.actions import Actions
from cfpdsl.core.task import Task
from cfpdsl.errors import LimitError
from cfpdsl.learn.cmdp import kernel
from cfpdsl.learn.pareto.product import Machines, Row, alphabet
from cfpdsl.model.mdp import Mdp
from cfpdsl.model.table import GOES_ON, TERMINATED, UNKNOWN
from cfpdsl.sim.labels import OWN_GOAL

LOST = 0
"""The joint of runs that can no longer meet the target."""
_KEPT_PLANS, _READER_STATES = 4, 8
_WON, _FINISHED, _FAILED = range(3)  # the sinks, which come after the nodes


class Arena:
    """What the products of one task share. A *target* is a bit mask of preferences."""

    def __init__(self, mdp: Mdp, actions: Actions, task: Task, memory: float | None) -> None:
        self.mdp, self.actions, self.task, self.memory = mdp, actions, task, memory
        self.horizon = task.horizon or 0
        self.letters, self.letter_of = alphabet(
            mdp.letters, mdp.letter, mdp.reward, task.atoms, actions, mdp.pair % mdp.width
        )
        start = mdp.letters[mdp.state_letter[0]] - {OWN_GOAL}
        row = tuple(machine.step(machine.initial, start)[0] for machine in task.machines)
        self.machines = Machines(task, self.letters, [row])
        self.root = self.machines.number(row)
        delta, lost, fails = self.machines.arrays[:3]
        self.delta, self.lost, self.fails = (
            delta.reshape(-1, len(self.letters)),
            lost != 0,
            fails != 0,
        )
        self.goes_on = (mdp.end == GOES_ON) & (mdp.next != UNKNOWN)
        self.finishes = (mdp.end != GOES_ON) & (task.ending.least == 0)
        """By outcome. Surviving is judged at the horizon instead."""
        if task.ending.kind != "survive":
            at_goal = np.array([task.ending.meets_goal(letter) for letter in self.letters])
            ends = (mdp.end == TERMINATED) & (mdp.next != UNKNOWN)
            self.finishes = task.ending.finishes(ends, at_goal[self.letter_of], -2, mdp.reward)

    def members(self, target: int) -> list[int]:
        """The machines that a run must satisfy: the target's, and the required ones."""
        count = len(self.task.prefs)
        return [m for m in range(len(self.root)) if m >= count or target >> m & 1]

    def readers(self, prefs: Sequence[int]) -> Iterator[tuple[int, Any, Any]]:
        """These machines, joined while that stays small: the start, the table, and what fails."""
        nothing = 0, np.zeros((1, len(self.letters)), int), np.zeros((1, 0), bool)
        start, delta, fails = nothing
        for pref in prefs:
            rows = list(self.machines.numbers[pref].values())
            if fails.size and len(fails) * len(rows) > _READER_STATES:
                yield start, delta, fails
                start, delta, fails = nothing
            start = start * len(rows) + self.root[pref] - rows[0]
            delta = np.concatenate(delta[:, None] * len(rows) + self.delta[rows] - rows[0])
            own = np.tile(self.fails[rows], len(fails))
            fails = np.column_stack([fails.repeat(len(rows), axis=0), own])
        yield start, delta, fails

    def afford(self, size: float) -> None:
        if self.memory and size > self.memory:
            raise LimitError(
                f"The product of {len(self.mdp):,} states, the machines and {self.horizon:,} steps "
                f"needs more than Budget(memory={self.memory:.3g}) bytes. Raise it with `budget=`, "
                "pass a shorter `horizon=`, or ask about fewer preferences."
            )


class Point(NamedTuple):
    """A deterministic plan that is best when a probability of 1 is worth `price` deviations."""

    price: float
    probability: float
    deviations: float


class Watched(NamedTuple):
    """What a plan does, and how some preferences fare under it."""

    holds: Any
    spoils: Any
    """By preference: the probability of meeting the target while it fails."""
    finishes: float
    flow: Any
    """By the model's pair: how often it is taken, on average."""


class Product:
    """The reachable nodes (joint, state). The `live` ones, which are not LOST, come first."""

    def __init__(self, arena: Arena, target: int) -> None:
        self.arena, self.members = arena, arena.members(target)
        mdp = arena.mdp
        start, follows, good = self._join()
        arena.afford(8 * len(follows) * len(mdp))
        reached = np.zeros(len(follows) * len(mdp), bool)
        layers, ring = [], np.array([start * len(mdp)])
        while len(ring):
            reached[ring] = True
            layers.append(ring)
            outcome, joint = self._edges(ring, follows)
            ring = (joint * len(mdp) + mdp.next[outcome])[arena.goes_on[outcome]]
            ring = np.unique(ring[~reached[ring]])
        nodes = np.concatenate(layers)
        nodes = nodes[np.argsort(nodes < len(mdp), kind="stable")]
        self.live, self.size = int((nodes >= len(mdp)).sum()), len(nodes)
        self._entry = np.dtype(np.int8 if mdp.width < 127 else np.int32)
        plans = self._entry.itemsize * _KEPT_PLANS * self.live * arena.horizon
        arena.afford(plans + 40 * len(mdp.next) / len(mdp) * self.size)
        self.number = np.full(len(reached), UNKNOWN, np.int32)
        self.number[nodes] = np.arange(self.size)
        self.states = nodes % len(mdp)
        outcome, joint = self._edges(nodes, follows)
        sink = np.where(arena.finishes[outcome], np.where(good[joint], _WON, _FINISHED), _FAILED)
        onward = self.number[joint * len(mdp) + mdp.next[outcome]]
        self.pairs = (self.states[:, None] * mdp.width + np.arange(mdp.width)).ravel()
        self._graph = (
            np.concatenate([[0], np.cumsum(np.diff(mdp.first)[self.pairs])]).astype(np.uint32),
            np.where(arena.goes_on[outcome], onward, self.size + sink).astype(np.uint32),
            mdp.chance[outcome],
            mdp.policy[self.states].clip(0).astype(np.uint32),
            *(mdp.width, self.live, arena.horizon),
        )
        self._plans: dict[float, tuple[Point, Any]] = {}
        self._letter = arena.letter_of[outcome].astype(np.uint32)
        survive = arena.task.ending.kind == "survive"
        self._wins = np.append(good[nodes // len(mdp)] & survive, [True, False, False])
        self._ends = np.append(np.full(self.size, survive), [True, True, False])

    def _join(self) -> tuple[int, Any, Any]:
        """The first joint, the joint after each joint and letter, and which joints accept."""
        arena = self.arena
        self.joints: dict[Row, int] = {}
        rows: list[Row] = []

        def number(row: Row) -> int:
            if row not in self.joints:
                lost = arena.lost[list(row)].any()
                rows.extend([] if lost else [row])
                self.joints[row] = LOST if lost else len(rows)
            return self.joints[row]

        start = number(tuple(arena.root[m] for m in self.members))
        follows, good = [[LOST] * len(arena.letters)], [False]
        for row in rows:
            follows.append([number(tuple(to)) for to in arena.delta[list(row)].T.tolist()])
            good.append(not arena.fails[list(row)].any())
            arena.afford(len(rows) * (200 + 50 * len(arena.letters) + 8 * len(arena.mdp)))
        return start, np.array(follows), np.array(good)

    def _edges(self, nodes: Any, follows: Any) -> tuple[Any, Any]:
        """The model's outcome and the next joint, for each edge out of these nodes."""
        mdp = self.arena.mdp
        joints, states = np.divmod(nodes, len(mdp))
        first = mdp.first[states * mdp.width]
        counts = mdp.first[(states + 1) * mdp.width] - first
        outcome = np.repeat(first - np.cumsum(counts) + counts, counts) + np.arange(counts.sum())
        return outcome, follows[np.repeat(joints, counts), self.arena.letter_of[outcome]]

    def node(self, state: int, row: Sequence[int]) -> int:
        """The node for a state and the states of all the task's machines, or UNKNOWN."""
        numbers, states = self.arena.machines.numbers, len(self.arena.mdp)
        joint = self.joints.get(tuple(numbers[m].get(row[m], UNKNOWN) for m in self.members))
        known = joint is not None and 0 <= state < states
        return int(self.number[joint * states + state]) if known else UNKNOWN  # type: ignore[operator]

    def solve(self, price: float) -> tuple[Point, Any]:
        """The best plan at this price. At 0 that is the reference."""
        if price not in self._plans:
            if len(self._plans) == _KEPT_PLANS:  # a search closes in on its latest price
                del self._plans[max(self._plans, key=lambda other: abs(other - price))]
            self._plans[price] = self._solve(price)
        return self._plans[price]

    def _solve(self, price: float) -> tuple[Point, Any]:
        horizon = self.arena.horizon
        plan = np.zeros(horizon * self.live, self._entry)
        if not self.live:
            return Point(price, 0.0, 0.0), plan
        ends = np.concatenate([price * self._wins, self._wins, np.zeros(len(self._wins))])
        work = horizon * int(self._graph[0][self.live * self.arena.mdp.width])
        probability, deviations = kernel.run(
            kernel.backward, work, *self._graph, float(price), ends, ends.copy(), plan
        )
        return Point(price, min(probability, 1.0), deviations), plan

    def watch(self, plan: Any, prefs: Sequence[int]) -> Watched:
        """Follow a plan from the start, with these preferences' machines reading along."""
        mdp, holds, spoils = self.arena.mdp, [], []
        for start, delta, fails in self.arena.readers(prefs):
            now, later = np.zeros((2, len(self._wins) * len(fails)))
            now[start], flow = 1, np.zeros(len(self.pairs))
            work = self.arena.horizon * len(self._letter) // mdp.width * len(fails)
            reader = self._letter, delta.T.astype(np.uint32).ravel(), len(fails)
            kernel.run(kernel.forward, work, *self._graph, plan, *reader, now, later, flow)
            mass = (now + later).reshape(-1, len(fails))
            holds.append(mass.sum(axis=0) @ ~fails)
            spoils.append(mass[self._wins].sum(axis=0) @ fails)
        return Watched(
            np.concatenate(holds),
            np.concatenate(spoils),
            min(float(mass[self._ends].sum()), 1.0),
            np.bincount(self.pairs, flow, len(mdp) * mdp.width),
        )

    @cached_property
    def pays(self) -> Any:
        """The mean reward of each of the model's pairs."""
        mdp = self.arena.mdp
        return np.bincount(mdp.pair, mdp.chance * mdp.reward, len(mdp) * mdp.width)
