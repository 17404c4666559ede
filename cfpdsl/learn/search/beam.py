"""Beam search over time, on snapshots.

All runs advance in step, so the reference is asked once for all of them. Each follows the
reference, and some also branch into a deviation. Whenever they have doubled, a subset is kept.
"""

from __future__ import annotations

import math
import random
from collections.abc import Hashable, Sequence
from itertools import compress, repeat
from typing import Any, Literal

import numpy as np

from cfpdsl.core.monitor import REQUIRED
from cfpdsl.core.task import FAR
from cfpdsl.core.values import weigh
from cfpdsl.learn.search import selection
from cfpdsl.learn.search.layers import Layer, Layers, objects
from cfpdsl.learn.search.overrides import Numbered
from cfpdsl.learn.search.player import Player
from cfpdsl.learn.search.runs import Front, Run, Target
from cfpdsl.ops import Return

_WIDEST = 512
_BYTES = 2e8  # that the runs may hold
_BRANCHING = 0.6, 0.4  # new deviations at each step, for each unit of width: without a centre, with
_REPEATING = 0.55, 0.9  # how likely a deviation is repeated: one alone seldom moves a run far
_COPYING = 0.8  # how likely a run tries the centre's deviation
_EXTREME = 0.8  # the most of the width that goes to extreme points
_STEPS_PER_WIDTH = 2.2  # about as many runs advance at each step

Kind = Literal["spread", "near", "steady"]
"""Which runs a pass keeps: those that differ most; those near a centre, above all if they cost
less; or those near the start, which are likely to survive."""


class Beam:
    """One pass."""

    def __init__(
        self,
        player: Player,
        target: Target,
        known: Sequence[Run],
        rng: random.Random,
        kind: Kind,
        centre: Run | None = None,
    ) -> None:
        self.player, self.target, self.kind = player, target, kind
        self.task, self.monitor = player.problem.task, player.monitor
        self.rng = np.random.default_rng(rng.getrandbits(64))
        self.overrides = Numbered(player.actions, rng, centre.overrides if centre else {})
        self.found = Front()
        self.last: Run | None = None
        """The latest run that is as good as any known, from which a next pass can move on."""
        self.best = target.best(known, self.task)
        self.most = FAR if self.task.max_deviations is None else self.task.max_deviations
        self._tighten()
        summed = [i for i, pref in enumerate(self.task.prefs) if not pref.boolean]
        self._strict = [k for k, i in enumerate(summed) if target.mask >> i & 1]
        self._ceilings = [0.0 if _never_pays(pref) else math.inf for pref in self.monitor.summed]
        self._prices = 2 ** self.rng.uniform(-2, 2, len(summed))
        aimed = target.mask | REQUIRED | sum(1 << i for i in summed if target.trades)
        self._machines = [m for m, bit in enumerate(self.monitor.bits) if bit & aimed]
        self._repeating = rng.choice(_REPEATING)
        self._groups: dict[Hashable, int] = {}
        self._group_of = np.zeros(0, int)
        """By joint: a number for the states of the target's machines, or -1 if one is lost."""
        self._directions = np.zeros((0, 0))

    def search(self, steps: float, length: int, focus: Sequence[int]) -> None:
        """Spend about so many steps, on runs of about this length; most, around these times."""
        player, simulator = self.player, self.player.simulator
        end, kept = simulator.steps + steps, 1
        self.layers = Layers(player, max(0, min(focus, default=0) - length // 6))
        time = self.layers.start
        layer = self.layers.first
        size = 4 * sum(weigh(column[0]) for column in (layer.obs, layer.snapshots, layer.memories))
        widest = min(_WIDEST, min(_BYTES, player.meter.budget.memory or _BYTES) / size)
        shares = _shares(length, focus, player.horizon or FAR)
        rows, latest = np.array([0]), np.array([-1])
        leader = 0 if self.kind == "near" else -1
        while len(rows):
            spare = (end - simulator.steps) * shares[min(time, length - 1)]
            width = max(1, int(min(widest, spare / _STEPS_PER_WIDTH)))
            if len(rows) >= 2 * min(kept, width):
                rows = self._select(layer, rows, width, leader)
                kept = len(rows)
            layer, actions, latest, leader = self._branch(layer, rows, time, latest, leader, width)
            layer, ended = self.layers.advance(layer, time, actions)
            rows, time = self._promising(layer, ended), time + 1

    def _branch(
        self, layer: Layer, rows: Any, time: int, latest: Any, leader: int, width: int
    ) -> tuple[Layer, list[Any], Any, int]:
        """A copy of each of these runs for each action that it takes, and those actions.

        `latest` numbers the override that each run has just taken, and `leader` is the row of the
        centre's run; each may be -1. Both are given again for the copies.
        """
        count, proposed = len(rows), self.layers.proposals(layer, rows)
        planned, leader = self.overrides.plan.get(time, -1), _position(rows, leader)
        parents, numbers = self._choices(latest[rows], width, planned, leader)
        differ, actions = self.overrides.deviations(numbers, parents, proposed)
        parents, numbers = parents[differ], numbers[differ]
        sources = rows[parents]
        allowed = layer.deviations[sources] < self.most
        if self.player.simulator.masks.on:
            allowed &= np.fromiter(map(self.player.allows, layer.masks[sources], actions), bool)
        parents, numbers, sources = parents[allowed], numbers[allowed], sources[allowed]
        actions = list(compress(actions, allowed.tolist()))
        if planned >= 0 and leader >= 0:
            at = _position(np.where(numbers == planned, parents, -1), leader)
            leader = count + at if at >= 0 else -1
        layer = layer.take(np.concatenate([rows, sources]))
        layer.deviations[count:] += 1
        own = map(proposed.__getitem__, parents.tolist())
        paths = zip(layer.paths[count:], repeat(time), actions, own)
        layer.paths[count:] = np.fromiter(paths, object, len(actions))
        return layer, [*proposed, *actions], np.concatenate([[-1] * count, numbers]), leader

    def _choices(self, latest: Any, width: int, planned: int, leader: int) -> tuple[Any, Any]:
        """Distinct pairs of a run and an override: a stratified sample, repeats, the centre's."""
        pool, base, random = self.overrides.pool, self.overrides.count, self.rng.random
        wanted = _BRANCHING[self.kind == "near"] * width * len(pool) / max(len(pool) - 1, 1)
        count = min(len(latest) * len(pool), math.ceil(wanted))
        drawn = (np.arange(count) + random(count)) * (len(latest) * len(pool) / count)
        runs, choices = np.divmod(drawn.astype(int), len(pool))
        again = ((latest >= 0) & (random(len(latest)) < self._repeating)).nonzero()[0]
        pairs = {*(runs * base + pool[choices]).tolist(), *(again * base + latest[again]).tolist()}
        if planned >= 0:
            copies = (random(len(latest)) < _COPYING).nonzero()[0] * base + planned
            pairs.update(copies.tolist(), [max(leader, 0) * base + planned])
        return np.divmod(np.fromiter(pairs, int, len(pairs)), base)

    def _promising(self, layer: Layer, ended: dict[int, Run | None]) -> Any:
        """The rows that may yet lead to a better run. The runs that have ended are recorded."""
        for run in filter(None, ended.values()):
            self._record(run)
        if new := range(len(self._group_of), len(self.monitor.rows)):
            self._group_of = np.append(self._group_of, list(map(self._group, new)))
        going = (self._group_of[layer.joints] >= 0) & (layer.deviations <= self.most)
        if ended:
            going[list(ended)] = False
        if self._strict:
            going &= (layer.sums[:, self._strict] >= 0).all(1)
        if self.target.trades and self.best:
            hoped = np.column_stack([-layer.deviations, layer.sums + self._ceilings])
            gaps = hoped[:, None] - list(self.best)
            going &= ~((gaps.max(2) <= 0) & (gaps.min(2) < 0)).any(1)
        return going.nonzero()[0]

    def _record(self, run: Run) -> None:
        self.found.add(run)
        self.best = self.target.best([*self.best.values(), run], self.task)
        if self.best.get(self.target.vector(run, self.task)) is run:
            self.last = run if run.overrides.keys() != self.overrides.plan.keys() else self.last
            self._tighten()

    def _tighten(self) -> None:
        if self.best and not self.target.trades:
            # Around a centre, a run that is only as good is a way off a plateau. Elsewhere, to
            # ask for a clear gain leaves the width to the runs that might make one.
            best = int(-max(self.best)[0])
            gain = 0 if self.kind == "near" else 1 if self.last or best < 12 else round(best / 5)
            self.most = min(self.most, best - gain)

    def _select(self, layer: Layer, rows: Any, width: int, leader: int) -> Any:
        """Keep runs that differ, where a run stands in only for those that cost no less."""
        points, start = selection.features(layer.obs), self.layers.first
        hidden = self.player.simulator.state or self.player.reference.stateful
        if self.kind == "steady":  # the first layer comes last
            points = selection.features(objects([*layer.obs, *start.obs]))
        if hidden or layer.obs.dtype.kind != "f" or points.size < layer.obs.size:
            rows = self._distinct(layer, rows, leader)
            numbers = np.concatenate([layer.numbers, start.numbers])[: len(points)]
            points = np.column_stack([points, numbers])  # which an image shows only dimly
        points = selection.whitened(points[np.append(rows, -1) if self.kind == "steady" else rows])
        distances, count = selection.squared_distances(points), len(rows)
        groups, costs = self._group_of[layer.joints[rows]], layer.deviations[rows]
        several, apart = len(self._groups) > 1, costs[:, None] > costs
        if self.target.trades:
            sums = selection.standardised(layer.sums[rows])
            costs = costs - sums @ self._prices * (costs.std() + 1)
        if self.kind == "steady":
            away, distances = distances[-1, :count], distances[:count, :count]
            first, weights = [away.argmin()], [(1 + away - away.min()) ** -4]
        elif (at := _position(rows, leader)) >= 0:
            saved = (costs[at] - costs).clip(-30, 2).astype(np.float32)
            first, weights = [at], [2**saved / (0.05 + distances[at])]
        else:
            found = selection.extremes(
                self._draw(2 * width, points.shape[1]), points, costs, groups if several else None
            )
            first = list(dict.fromkeys([costs.argmin(), *found]))[: max(1, int(_EXTREME * width))]
            least = np.full(len(self._groups), math.inf)
            np.minimum.at(least, groups, costs.astype(float))
            cheap = (1 + costs - least[groups]).astype(np.float32) ** -2
            weights = [np.ones_like(cheap), cheap]
        np.putmask(
            distances, apart | (groups[:, None] != groups) if several else apart, selection.APART
        )
        for column in sums.T if self.target.trades else ():
            distances += np.maximum(column - column[:, None], 0) ** 2
        return rows[selection.farthest(distances, weights, width, first)]

    def _draw(self, count: int, size: int) -> Any:
        """Random directions, from a stock."""
        if self._directions.shape[1] != size + 1:
            self._directions = selection.directions(self.rng, 8 * _WIDEST, size)
        start = int(self.rng.random() * (len(self._directions) - count))
        return self._directions[start : start + count]

    def _distinct(self, layer: Layer, rows: Any, leader: int) -> Any:
        """The cheapest of the runs that have one key, which tells apart states that look alike."""
        simulator, found = self.player.simulator, dict[Hashable, int]()
        for row in rows[layer.deviations[rows].argsort(kind="stable")].tolist():
            simulator.jump(layer.snapshots[row])
            state = simulator.full_key(layer.obs[row], layer.memories[row])
            sums = layer.sums[row].tobytes() * self.target.trades
            found.setdefault((state, self._group_of[layer.joints[row]], sums, row == leader), row)
        return np.array(list(found.values()))

    def _group(self, joint: int) -> int:
        if self.monitor.lost[joint] & (self.target.mask | REQUIRED):
            return -1
        row = tuple(self.monitor.rows[joint][m] for m in self._machines)
        return self._groups.setdefault(row, len(self._groups))


def _position(values: Any, value: int) -> int:
    """Of the first such value, or -1."""
    found = (values == value).nonzero()[0] if value >= 0 else []
    return int(found[0]) if len(found) else -1


def _shares(length: int, focus: Sequence[int], horizon: int) -> list[float]:
    """By time, the share of the remaining steps that a layer gets: most, around these times."""
    times, weights = np.arange(length), np.ones(length)
    if focus:
        bounds = np.array([-math.inf, *focus, math.inf])
        after = bounds.searchsorted(times)
        gaps = np.minimum(bounds[after] - times, 2 * (times - bounds[after - 1]))
        weights = 0.03 + np.exp(-((gaps / (0.08 * length)) ** 2))
    least = np.clip(horizon - times, 1, max(length / 5, 1))  # since a run may take longer
    return list((1 / np.maximum(weights[::-1].cumsum()[::-1] / weights, least)).tolist())


def _never_pays(pref: Any) -> bool:
    """Whether no step and no ending can add to a count or a sum."""
    if isinstance(pref, Return):
        return False
    return bool(max(*(paid for _, paid in pref.outcomes), *pref.end_rewards) <= 0)
