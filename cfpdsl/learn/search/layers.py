"""Steps many runs at once from their snapshots. What is known of them is held in columns."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from itertools import compress, islice
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from cfpdsl.core.step import Letter, Step
from cfpdsl.core.values import keep
from cfpdsl.errors import Error, said
from cfpdsl.learn.search.player import Node, Player, deviations_of
from cfpdsl.learn.search.runs import Run
from cfpdsl.ops import Atom


class Layer(NamedTuple):
    """Runs of one length. Each field is an array, with an entry for each run."""

    obs: Any
    snapshots: Any
    joints: Any
    deviations: Any
    paths: Any
    sums: Any
    numbers: Any
    """The values of the variables in `Layers.names`."""
    memories: Any
    masks: Any

    def take(self, rows: Any) -> Layer:
        return Layer._make([column.take(rows, 0) for column in self])


class Layers:
    """From the `first` layer, which is the reference's run at a time, to each next one.

    Where every atom reads only numbers and truth values that labels give of a state, the atoms are
    decided for a whole layer at once, and most steps need no `Step`.
    """

    def __init__(self, player: Player, time: int) -> None:
        self.player, self.simulator, self.monitor = player, player.simulator, player.monitor
        (node,) = deque((n for n in islice(player.play({}), time + 1) if n.outcome is None), 1)
        self.start, atoms = node.time, self.monitor.reader.atoms
        self.simulator.jump(node.snapshot)
        step, tests = node.step, dict(player.labeller.state_tests)

        def plain(atom: Atom) -> bool:
            values = [tests[name](step.obs) if name in tests else None for name in atom.names]
            if any(isinstance(value, bool | np.bool_) for value in values):
                return atom.kind == "prop"
            return atom.kind == "compare" and all(isinstance(value, Real) for value in values)

        monitor, masked = self.monitor, self.simulator.masks.on
        detailed = player.labeller.reads_steps or player.reference.stateful or monitor.summed
        self._plain = not (detailed or masked) and all(map(plain, atoms))
        self.names = list(dict.fromkeys(name for atom in atoms for name in atom.names))
        self._tests = [tests[name] for name in self.names] if self._plain else []
        labels = [atom.label for atom in atoms]
        self._next = cache(lambda at, *true: monitor.step(at, frozenset(compress(labels, true)))[0])
        counts = map(np.array, ([node.joint], [0], [None], [node.sums], [self._numbers(step)]))
        kept = objects([node.memory]), objects([step.mask])
        self.first = Layer._make([_stack([step.obs]), objects([node.snapshot]), *counts, *kept])

    def proposals(self, layer: Layer, rows: Any) -> Sequence[Any]:
        """The reference's action in each of these runs."""
        reference, proposed = self.player.reference, []
        if reference.batch:
            obs = layer.obs[rows]
            return reference.batch(layer.memories[rows], list(obs) if obs.ndim == 1 else obs)
        for row in rows.tolist():
            self.simulator.jump(layer.snapshots[row])  # it may read the environment
            proposed.append(reference.act(layer.memories[row], layer.obs[row]))
        return proposed

    def advance(
        self, layer: Layer, time: int, actions: Sequence[Any]
    ) -> tuple[Layer, dict[int, Run | None]]:
        """The layer after these actions, which its paths and deviations count already.

        Each run that ends is also given by its row: as None, unless it finishes the task.
        """
        player, monitor, count = self.player, self.monitor, len(actions)
        if self.simulator.steps + count >= player.meter.due:
            player.meter.check()
        observations, snapshots, values, noted = self._step(layer, time, actions)
        joints: Any = layer.joints.tolist()
        sums, kept = layer.sums, (layer.memories, layer.masks)
        if self._plain:
            numbers = np.array(values, float).reshape(count, -1)
            columns = dict(zip(self.names, numbers.T))
            truths = [
                (atom.holds(columns) if atom.variables else columns[atom.name] > 0).tolist()
                for atom in monitor.reader.atoms
            ]
            joints = list(map(self._next, joints, *truths))
        else:
            steps, letters, memories = zip(*noted.values())
            numbers = np.array(list(map(self._numbers, steps)))
            kept = objects(memories), objects([step.mask for step in steps])
            joints, gains = zip(*map(monitor.step, joints, letters, [s.reward for s in steps]))
            sums = sums + gains
        ended: dict[int, Run | None] = {}
        for row, (step, letter, _) in noted.items():
            if player.ends(step, time + 1):
                totals, path = tuple(sums[row].tolist()), layer.paths[row]
                node = Node(step, letter, time + 1, joints[row], totals, 0, path)
                node.outcome = player.outcome(node)
                ended[row] = player.run(node) if node.outcome.meets() else None
        states = _stack(observations), objects(snapshots), np.fromiter(joints, int, count)
        return Layer(*states, layer.deviations, layer.paths, sums, numbers, *kept), ended

    def _step(
        self, layer: Layer, time: int, actions: Sequence[Any]
    ) -> tuple[list[Any], list[Any], list[Any], dict[int, tuple[Step, Letter, Any]]]:
        """The observations, the snapshots and the tests' values; and for the rows that need them,
        the step, the letter and the reference's memory.
        """
        player, simulator, tests = self.player, self.simulator, self._tests
        simulator.jump(layer.snapshots[0])
        simulator.steps, simulator.time = simulator.steps + len(actions), time + 1
        restore: Any = simulator.jump if simulator.rewinds else simulator.profile.restore
        snapshot: Any = simulator.profile.snapshot
        last = time + 1 in (player.horizon, simulator.limit)
        advance = simulator.advance
        best = simulator.best_step if self._plain and not last else math.nan  # then all are noted
        observations, snapshots, values, noted = [], list[Any](), [], {}
        try:
            for before, action in zip(layer.snapshots.tolist(), actions):
                restore(before)
                obs, reward, terminated, truncated, info = advance(
                    action if type(action) is int else keep(action)
                )
                obs = keep(obs)
                if terminated or truncated or type(reward) is np.ndarray or not reward <= best:
                    step = simulator.noted(action, obs, reward, terminated, truncated, info)
                    letter, memory = player.letter(step), layer.memories[len(snapshots)]
                    if not player.ends(step, time + 1):
                        memory = player.reference.remember(memory, step)
                    noted[len(snapshots)] = step, letter, memory
                for test in tests:
                    values.append(test(obs))
                observations.append(obs)
                snapshots.append(snapshot())
        except Exception as error:
            # Played by itself, the run says what failed and in which state.
            player.replay({at: a for at, a, _ in deviations_of(layer.paths[len(snapshots)])})
            raise Error(f"A step from a restored snapshot failed: {said(error)}") from error
        return observations, snapshots, values, noted

    def _numbers(self, step: Step) -> list[float]:
        assert step.valuation is not None
        numbers = self.monitor.reader.numbers(step.valuation, step.action, step.reward)
        return [numbers.get(name, math.nan) for name in self.names]


def objects(values: Sequence[Any]) -> Any:
    return np.fromiter(values, object, len(values))


def _stack(observations: Sequence[Any]) -> Any:
    """Arrays of one shape as one array, and any other observations as objects."""
    if type(observations[0]) is np.ndarray and observations[0].ndim:
        with suppress(ValueError):
            return np.array(observations)
    return objects(observations)
