"""Steps the simulator, the reference and the monitor together, from any point of a run."""

from __future__ import annotations

from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass
from operator import add
from typing import Any, TypeVar

from cfpdsl.core.budget import Meter
from cfpdsl.core.monitor import REQUIRED, Outcome, Sums
from cfpdsl.core.problem import Problem
from cfpdsl.core.step import Letter, Step
from cfpdsl.core.values import keep
from cfpdsl.learn.search.overrides import Override, applied
from cfpdsl.learn.search.runs import Run

Path = tuple["Path", int, Any, Any] | None
"""A run's deviations as a linked list from the last: each has its step, action and proposal."""


@dataclass(slots=True)
class Node:
    """A run so far."""

    step: Step
    letter: Letter
    time: int
    joint: int
    sums: Sums
    deviations: int
    path: Path
    memory: Any = None
    snapshot: Any = None
    outcome: Outcome | None = None
    """Set once the episode is over."""


_T = TypeVar("_T")
Lane = Generator[Node, Any, _T]
"""Work in an environment of its own. It yields a node, and is sent the reference's action there."""


class Player:
    """`snapshots` says whether nodes can be returned to. If not, each run starts from reset."""

    def __init__(self, problem: Problem, meter: Meter, snapshots: bool) -> None:
        self.problem, self.meter, self.snapshots = problem, meter, snapshots
        self.simulator, self.monitor, self.actions = problem.live, problem.monitor, problem.actions
        self.reference, self.horizon = self.simulator.reference, problem.task.horizon
        self.labeller = self.simulator.labeller.only(problem.task.atoms)

    def start(self) -> Node:
        step = self.simulator.reset(self.problem.seed)
        letter = self.letter(step)
        return self._settled(Node(step, letter, 0, *self.monitor.step(0, letter), 0, None), None)

    def advance(self, node: Node, proposed: Any, override: Override = None) -> Node:
        """The node after an override, or else the proposed action. The simulator is at `node`."""
        if self.meter.simulator.steps >= self.meter.due:
            self.meter.check()
        deviations, path, time, action = node.deviations, node.path, node.time + 1, proposed
        if override is not None and self.allows(node.step.mask, override):
            if self.actions.continuous:
                override = applied(self.actions, override, proposed)
            if self.actions.differ(override, proposed):
                action = override
                deviations, path = deviations + 1, (path, node.time, action, proposed)
        step = self.simulator.step(action)
        if self.simulator is not self.meter.simulator:  # a copy's steps count as well
            self.meter.simulator.steps += 1
        letter = self.letter(step)
        joint, gains = self.monitor.step(node.joint, letter, step.reward)
        sums = gains and tuple(map(add, node.sums, gains))
        child = Node(step, letter, time, joint, sums, deviations, path)
        if self.ends(step, time):
            child.outcome = self.outcome(child)
            return child
        return self._settled(child, node.memory)

    def allows(self, mask: Any, override: Override) -> bool:
        return not mask or self.actions.continuous or self.simulator.masks.allows(mask, override)

    def letter(self, step: Step) -> Letter:
        """Label the step just taken."""
        valuation = self.simulator.label(step, self.labeller)
        return self.monitor.letter(valuation, step.action, step.reward)

    def ends(self, step: Step, time: int) -> bool:
        return step.terminated or step.truncated or time == self.horizon

    def outcome(self, node: Node) -> Outcome:
        step, letter = node.step, node.letter
        verdict = self.monitor.verdict(node.time, step.terminated, letter, step.obs, step.reward)
        return self.monitor.outcome(node.joint, node.sums, verdict)

    def _settled(self, node: Node, memory: Any) -> Node:
        if self.reference.stateful:
            node.memory = self.reference.remember(memory, node.step)
        if self.snapshots:
            node.step.obs = keep(node.step.obs)
            node.snapshot = self.simulator.profile.snapshot()  # type: ignore[misc]
        return node

    def play(self, overrides: Mapping[int, Any], node: Node | None = None) -> Iterator[Node]:
        """Each node of a run, from reset or from a snapshot."""
        if node is None:
            node = self.start()
        else:
            self.simulator.jump(node.snapshot)
            self.simulator.time, self.simulator.last = node.time, node.step
        yield node
        while node.outcome is None:
            proposed = self.reference.act(node.memory, node.step.obs)
            node = self.advance(node, proposed, overrides.get(node.time))
            yield node

    def replay(
        self, overrides: Mapping[int, Any], mask: int = 0, start: Node | None = None
    ) -> Run | None:
        """The run that overrides make; None once it loses a constraint or a formula in `mask`."""
        for node in self.play(overrides, start):
            if self.monitor.lost[node.joint] & (mask | REQUIRED):
                return None
        return self.run(node)

    def run(self, node: Node) -> Run:
        """The run that ends in this node."""
        assert node.outcome is not None
        made = deviations_of(node.path)
        distance = sum(self.actions.distance(action, proposed) for _, action, proposed in made)
        return Run({time: action for time, action, _ in made}, node.outcome, node.time, distance)


def lockstep(lanes: Sequence[Lane[None]], player: Player) -> None:
    """Do the lanes to their ends, asking the reference once a step for all that still go on."""
    reference, proposed = player.reference, [None] * len(lanes)
    while True:
        going, nodes = [], []
        for lane, action in zip(lanes, proposed):
            try:
                nodes.append(lane.send(action))
            except StopIteration:
                continue
            going.append(lane)
        if not (lanes := going):
            return
        memories, observations = [n.memory for n in nodes], [n.step.obs for n in nodes]
        if reference.batch and len(nodes) > 1:
            proposed = list(reference.batch(memories, observations))
        else:
            proposed = list(map(reference.act, memories, observations))


def deviations_of(path: Path) -> list[tuple[int, Any, Any]]:
    """The step, the action and the proposal of each deviation, from the first."""
    found = []
    while path is not None:
        found.append(path[1:])
        path = path[0]
    return found[::-1]
