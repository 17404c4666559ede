"""Steps the simulator, the reference and the monitor together, from any point of a run."""

from __future__ import annotations

import math
import random
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from operator import add
from typing import Any

import numpy as np

from cfpdsl.core.budget import Meter
from cfpdsl.core.monitor import REQUIRED, Outcome, Sums
from cfpdsl.core.problem import Problem
from cfpdsl.core.step import Step
from cfpdsl.core.values import keep
from cfpdsl.learn.search.runs import Run

Path = tuple["Path", int, Any, Any] | None
"""A run's deviations as a linked list from the last: each has its step, action and proposal."""
Override = Any
"""A listed action; or a continuous one, with NaN for each component that stays as proposed."""


@dataclass(slots=True)
class Node:
    """A run so far."""

    step: Step
    time: int
    joint: int
    sums: Sums
    deviations: int
    path: Path
    memory: Any = None
    checkpoint: Any = None
    outcome: Outcome | None = None
    """Set once the episode is over."""


class Player:
    """`snapshots` says whether nodes can be returned to. If not, each run starts from reset."""

    def __init__(self, problem: Problem, meter: Meter, snapshots: bool) -> None:
        self.problem, self.meter, self.snapshots = problem, meter, snapshots
        self.simulator, self.monitor, self.actions = problem.live, problem.monitor, problem.actions
        self.reference, self.horizon = self.simulator.reference, problem.task.horizon
        self.labeller = self.simulator.labeller.only(problem.task.atoms)

    def start(self) -> Node:
        step = self.simulator.reset(self.problem.seed)
        letter = self.monitor.letter(self.simulator.label(step, self.labeller))
        return self._settled(Node(step, 0, *self.monitor.step(0, letter), 0, None), None)

    def advance(self, node: Node, proposed: Any, action: Any = None) -> Node:
        """The node after a deviation, or else the proposed action. The simulator is at `node`."""
        simulator, monitor = self.simulator, self.monitor
        if simulator.steps >= self.meter.due:
            self.meter.check()
        deviations, path, time = node.deviations, node.path, node.time + 1
        if action is None:
            action = proposed
        else:
            deviations, path = deviations + 1, (path, node.time, action, proposed)
        step = simulator.step(action)
        letter = monitor.letter(simulator.label(step, self.labeller), action, step.reward)
        joint, gains = monitor.step(node.joint, letter, step.reward)
        sums = gains and tuple(map(add, node.sums, gains))
        child = Node(step, time, joint, sums, deviations, path)
        if step.terminated or step.truncated or time == self.horizon:
            verdict = monitor.verdict(time, step.terminated, letter, step.obs, step.reward)
            child.outcome = monitor.outcome(joint, sums, verdict)
            return child
        return self._settled(child, node.memory)

    def _settled(self, node: Node, memory: Any) -> Node:
        if self.reference.stateful:
            node.memory = self.reference.remember(memory, node.step)
        if self.snapshots:
            node.step.obs = keep(node.step.obs)
            node.checkpoint = self.simulator.save()
        return node

    def play(self, choose: Callable[[Node], Override], node: Node | None = None) -> Iterator[Node]:
        """Each node of a run, from reset or from a snapshot. `choose` gives None to follow."""
        if node is None:
            node = self.start()
        else:
            self.simulator.restore(node.checkpoint)
        yield node
        while node.outcome is None:
            proposed, override = self.reference.act(node.memory, node.step.obs), choose(node)
            action = None if override is None else self.deviation(node, proposed, override)
            node = self.advance(node, proposed, action)
            yield node

    def replay(
        self, overrides: Mapping[int, Any], mask: int = 0, start: Node | None = None
    ) -> Run | None:
        """The run that overrides make; None once it loses a constraint or a formula in `mask`."""
        for node in self.play(lambda node: overrides.get(node.time), start):
            if self.monitor.lost[node.joint] & (mask | REQUIRED):
                return None
        return self.run(node)

    def run(self, node: Node) -> Run:
        """The run that ends in this node."""
        assert node.outcome is not None
        overrides, distance, path = [], 0.0, node.path
        while path is not None:
            path, time, action, proposed = path
            overrides.append((time, action))
            distance += self.actions.distance(action, proposed)
        return Run(dict(reversed(overrides)), node.outcome, node.time, distance)

    def deviation(self, node: Node, proposed: Any, override: Override) -> Any:
        """The action that an override makes here; None if that is the proposed one, or masked."""
        if self.actions.bounds is not None:
            low, high = self.actions.bounds
            override = np.where(override == override, override, proposed)
            override = np.minimum(np.maximum(override, low), high)
            override = override.astype(self.actions.like.dtype, copy=False)
        elif node.step.mask and not self.simulator.masks.allows(node.step.mask, override):
            return None
        return override if self.actions.differ(override, proposed) else None

    def draw(self, rng: random.Random) -> Override:
        """A random override. Bounds are the likeliest, since they do the most for one deviation."""
        actions = self.actions
        if actions.bounds is None or actions.values:
            return actions.values[rng.randrange(len(actions))]
        low, high = map(np.ravel, actions.bounds)
        override = np.full(len(low), math.nan)
        for i in rng.sample(range(len(low)), log_uniform(rng, len(low))):
            if math.isfinite(low[i]) and math.isfinite(high[i]):
                inside = rng.random() < 0.25
                override[i] = rng.uniform(low[i], high[i]) if inside else rng.choice([low, high])[i]
            else:
                override[i] = np.clip(rng.gauss(0, 10 ** rng.uniform(-1, 1)), low[i], high[i])
        return override.reshape(actions.like.shape)


def log_uniform(rng: random.Random, most: int) -> int:
    """A whole number from 1 to `most`, with every scale as likely as any other."""
    return int((max(most, 1) + 1) ** rng.random())
