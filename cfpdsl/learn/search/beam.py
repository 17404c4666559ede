"""Beam search over time, on snapshots.

All runs advance in step, so the reference is asked once for all of them. Each follows the
reference, and some also branch into a deviation. Whenever they have doubled, a subset is kept.
"""

from __future__ import annotations

import math
import random
from collections.abc import Hashable, Sequence
from operator import ge
from typing import Any

import numpy as np

from cfpdsl.core.monitor import REQUIRED
from cfpdsl.core.task import FAR
from cfpdsl.core.values import weigh
from cfpdsl.learn.search import selection
from cfpdsl.learn.search.player import Node, Override, Player
from cfpdsl.learn.search.runs import Front, Run, Target
from cfpdsl.ops import Return

_WIDEST = 512
_BYTES = 2e8  # that the nodes may hold
_BRANCHING = 0.6  # new deviations at each step, for each unit of width
_REPEATING = 0.55, 0.9  # how likely a deviation is repeated: one alone seldom moves a run far
_STEPS_PER_WIDTH = 2.2  # about as many runs advance at each step


class Beam:
    """One pass. With a `centre`, part of the width goes to the runs that stay near that one.

    `weights` names how the width is shared: "spread" evenly, on the "cheap" runs, on those "near"
    the centre, or on those that are "steady": near the start, and so likely to survive.
    """

    def __init__(
        self,
        player: Player,
        target: Target,
        known: Sequence[Run],
        rng: random.Random,
        weights: Sequence[str],
        centre: Run | None = None,
    ) -> None:
        self.player, self.target, self.rng, self.weights = player, target, rng, weights
        self.task, self.monitor = player.problem.task, player.monitor
        self.centre = centre.overrides if centre else {}
        self.found = Front()
        self.last: Run | None = None
        """The latest run that is as good as any known, from which a next pass can move on."""
        self.bounds = list(target.best(known, self.task))
        self.most = FAR if self.task.max_deviations is None else self.task.max_deviations
        self._tighten()
        self._required = target.mask | REQUIRED
        actions = player.actions
        self.overrides = list(actions.values) or [player.draw(rng) for _ in range(64)]
        summed = [i for i, pref in enumerate(self.task.prefs) if not pref.boolean]
        self._strict = [k for k, i in enumerate(summed) if target.mask >> i & 1]
        self._ceilings = [0.0 if _never_pays(pref) else math.inf for pref in self.monitor.summed]
        self._prices = np.array([2 ** rng.uniform(-2, 2) for _ in summed])
        aimed = target.mask | REQUIRED | sum(1 << i for i in summed if target.trades)
        self._machines = [m for m, bit in enumerate(self.monitor.bits) if bit & aimed]
        self._repeating = rng.choice(_REPEATING)
        self._real = False  # whether observations are real vectors that tell states apart
        self._groups: dict[int, int] = {}
        self._rows: dict[Hashable, int] = {}

    def search(self, steps: float, length: int) -> None:
        """Spend about so many steps, on runs of about this length."""
        player, simulator = self.player, self.player.simulator
        end, nodes, kept = simulator.steps + steps, [player.start()], 1
        obs = nodes[0].step.obs
        self._real = type(obs) is np.ndarray and obs.dtype.kind == "f"
        self._real &= not (simulator.state or player.reference.stateful)
        size = 3 * (weigh(obs) + weigh(nodes[0].checkpoint.snapshot) + weigh(nodes[0].memory))
        widest = min(_WIDEST, min(_BYTES, player.meter.budget.memory or _BYTES) / size)
        start = nodes[0]
        leader: Node | None = start  # the node on the centre's run
        while nodes:
            time = nodes[0].time
            ahead = min(max(length - time, length / 5), (player.horizon or FAR) - time)
            width = max(1, int(min(widest, (end - simulator.steps) / ahead / _STEPS_PER_WIDTH)))
            if len(nodes) >= 2 * min(kept, width):
                nodes = self._select(nodes, width, leader, start)
                kept = len(nodes)
            nodes, leader = self._expand(nodes, width, leader)

    def _expand(
        self, nodes: list[Node], width: int, leader: Node | None
    ) -> tuple[list[Node], Node | None]:
        """The children that are worth going on with, and among them the centre's."""
        player, rng, time = self.player, self.rng, nodes[0].time
        restore, batch = player.simulator.restore, player.reference.batch
        proposals = batch and batch([n.memory for n in nodes], [n.step.obs for n in nodes])
        branches: dict[int, list[Override]] = {}
        choices = len(self.overrides)
        count = math.ceil(_BRANCHING * width * choices / max(choices - 1, 1))
        for slot in rng.sample(range(len(nodes) * choices), min(count, len(nodes) * choices)):
            branches.setdefault(slot // choices, []).append(self.overrides[slot % choices])
        children, follower = list[Node](), None
        for i, node in enumerate(nodes):
            restore(node.checkpoint)
            own = proposals[i] if proposals else player.reference.act(node.memory, node.step.obs)
            child = player.advance(node, own)
            if self._goes_on(child):
                children.append(child)
                follower = child if node is leader and time not in self.centre else follower
            overrides, planned = branches.get(i, ()), None
            if node.path and node.path[1] == time - 1 and rng.random() < self._repeating:
                overrides = [node.path[2], *overrides]
            if node is leader and time in self.centre:
                overrides = [planned := self.centre[time], *overrides]
            if not overrides or node.deviations >= self.most:
                continue
            taken = set()
            for override in overrides:
                action = player.deviation(node, own, override)
                if action is not None and (key := player.actions.key(action)) not in taken:
                    taken.add(key)
                    restore(node.checkpoint)
                    child = player.advance(node, own, action)
                    if self._goes_on(child):
                        children.append(child)
                        follower = child if override is planned else follower
        return children, follower

    def _goes_on(self, node: Node) -> bool:
        """Whether a node may yet lead to a better run. One that ends a run is recorded."""
        if node.outcome is not None:
            if node.outcome.meets():
                self._record(self.player.run(node))
            return False
        if node.deviations > self.most or self.monitor.lost[node.joint] & self._required:
            return False
        if not node.sums:
            return True
        if any(node.sums[k] < 0 for k in self._strict):
            return False
        hoped = -node.deviations, *map(sum, zip(node.sums, self._ceilings))
        return not (self.target.trades and self._beaten(hoped))

    def _beaten(self, vector: tuple[float, ...]) -> bool:
        return any(bound != vector and all(map(ge, bound, vector)) for bound in self.bounds)

    def _record(self, run: Run) -> None:
        self.found.add(run)
        vector = self.target.vector(run, self.task)
        if run.outcome.meets(self.target.mask) and not self._beaten(vector):
            self.bounds = [b for b in self.bounds if not all(map(ge, vector, b))] + [vector]
            self.last = run if run.overrides.keys() != self.centre.keys() else self.last
            self._tighten()

    def _tighten(self) -> None:
        if self.bounds and not self.target.trades:
            # Around a centre, a run that is only as good is a way off a plateau. Elsewhere, to
            # ask for a clear gain leaves the width to the runs that might make one.
            best = int(-self.bounds[0][0])
            gain = 0 if self.centre else 1 if self.last or best < 12 else round(0.2 * best)
            self.most = min(self.most, best - gain)

    def _select(
        self, nodes: list[Node], width: int, leader: Node | None, start: Node
    ) -> list[Node]:
        """Keep runs that differ, where a run stands in only for those that cost no less."""
        anchored = [*nodes, start] if "steady" in self.weights else nodes
        points = selection.features([node.step.obs for node in anchored])
        if self._real and points.shape[1] == nodes[0].step.obs.size:
            states = [node.step.obs.tobytes() for node in nodes]
        else:
            states = list(map(self._state, nodes))
            points = np.column_stack([points, self._variables(anchored)])
        distances = selection.squared_distances(selection.whitened(points))
        count = len(nodes)
        from_start, distances = distances[-1, :count].copy(), distances[:count, :count]
        near = next((i for i, node in enumerate(nodes) if node is leader and self.centre), None)
        from_centre = 1.0 if near is None else distances[near].copy()
        ids = {state: i for i, state in enumerate(states)}
        same = np.array([ids[state] for state in states])
        distances += 1e-4
        distances *= same[:, None] != same
        groups = np.array([self._group(node.joint) for node in nodes])
        costs = np.array([node.deviations for node in nodes], float)
        distances[(groups[:, None] != groups) | (costs[:, None] > costs)] += selection.APART
        if self.target.trades:
            sums = selection.standardised(np.array([node.sums for node in nodes]))
            for column in sums.T:
                distances += np.maximum(column - column[:, None], 0) ** 2
            costs -= sums @ self._prices * (costs.std() + 1)
        least = np.full(groups.max() + 1, math.inf)
        np.minimum.at(least, groups, costs)
        ties = 1 - 1e-3 * costs.argsort(kind="stable").argsort() / count
        kinds = {"spread": 1.0, "cheap": (1 + costs - least[groups]) ** -2}
        kinds["near"] = 1 / (0.05 + from_centre)
        kinds["steady"] = (1 + from_start - from_start.min()) ** -4
        weights = [(kinds[name] * ties).astype(np.float32) for name in self.weights]
        first = int((costs if anchored is nodes else from_start).argmin()) if near is None else near
        return [nodes[i] for i in selection.farthest(distances, weights, width, first)]

    def _state(self, node: Node) -> Any:
        """The key, which may tell apart states that look the same."""
        self.player.simulator.restore(node.checkpoint)
        return self.player.simulator.full_key(node.step.obs, node.memory)

    def _variables(self, nodes: list[Node]) -> Any:
        """The numbers that the preferences compare, which an image shows only dimly."""
        reader, steps = self.monitor.reader, [node.step for node in nodes]
        rows = [reader.numbers(s.valuation, s.action, s.reward) for s in steps if s.valuation]
        return np.array([[row.get(name, 0.0) for name in reader.variables] for row in rows])

    def _group(self, joint: int) -> int:
        """A number for the states of the target's machines."""
        if joint not in self._groups:
            row = tuple(self.monitor.rows[joint][m] for m in self._machines)
            self._groups[joint] = self._rows.setdefault(row, len(self._rows))
        return self._groups[joint]


def _never_pays(pref: Any) -> bool:
    """Whether no step and no ending can add to a count or a sum."""
    if isinstance(pref, Return):
        return False
    return bool(max(*(paid for _, paid in pref.outcomes), *pref.end_rewards) <= 0)
