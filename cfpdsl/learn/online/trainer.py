"""One training of the online learner: its episodes, and what each step teaches."""

from __future__ import annotations

import math
import random
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from cfpdsl.core.budget import Meter
from cfpdsl.core.task import Task
from cfpdsl.core.training import Training
from cfpdsl.learn.online.qsets import Node, Way, answers, hypervolume
from cfpdsl.learn.online.rewards import LOST, Rewards
from cfpdsl.learn.pareto.front import Plan
from cfpdsl.model.recorder import Probe
from cfpdsl.model.table import TERMINATED, UNKNOWN
from cfpdsl.ops import Return
from cfpdsl.rm import PolicyMachine
from cfpdsl.sim.labels import Letter, step_labels

if TYPE_CHECKING:
    from cfpdsl.learn.online.solver import Online

_FADE = 0.8, 0.98
"""The share of a hope that is left one step earlier: by a deviation, by the reference's move."""
_CURVE_POINTS = 200


@dataclass(eq=False, slots=True)
class Place:
    """A state; or, where the task is to survive, a state at a time."""

    fades: list[float]
    links: list[Link | None]
    """By move."""
    nodes: dict[int, Node] = field(default_factory=dict)
    """For each joint in which the moves tried so far can arrive here."""
    sources: list[Place] = field(default_factory=list)
    stale: bool = False
    """Whether it has a Q-set that a backup might change."""
    hope: float = 1.0
    """From 0 to 1: how near an untried move or a stale place is thought to be."""

    def hopes(self) -> list[float]:
        """The hope of each move. This also brings the place's own up to date."""
        hopes = [
            fade if link is None else fade * link.to.hope if link.to and link.to is not self else 0
            for fade, link in zip(self.fades, self.links)
        ]
        self.hope = 1.0 if self.stale else max(hopes)
        return hopes

    def outdate(self) -> None:
        self.stale, self.hope = True, 1.0


@dataclass(eq=False, slots=True)
class Link:
    """A move that has been tried. It leads to no place if it ends the episode."""

    to: Place | None
    finishes: bool
    step: tuple[Letter, bool, float]
    """What the machines read: the letter, whether it follows the reference, and the reward."""


class Trainer:
    def __init__(self, options: Online, probe: Probe, task: Task, meter: Meter) -> None:
        self.options, self.probe, self.task, self.meter = options, probe, task, meter
        self.table = table = probe.table
        self.rng = random.Random(int(probe.world.seed if options.seed is None else options.seed))
        first = table.letters[table.state_letter[probe.start]]
        policy = PolicyMachine(1, -float(options.c))
        self.rewards = Rewards(task, policy, float(options.gamma), first)
        self.length = task.horizon or max(30, 3 * _reference_steps(probe))
        """The most steps in an episode."""
        self.most = math.inf if task.max_deviations is None else task.max_deviations, self.length
        self.ticks = (task.horizon or task.ending.least) * (task.ending.kind == "survive")
        self.of_step = [atom for atom in task.atoms if atom.of_step]
        self.reads_return = any(isinstance(pref, Return) for pref in task.prefs)
        self.lowest_reward = 0.0
        self.floor = self.rewards.floor(self.length, 0.0)
        zeros = (0.0,) * len(self.floor)
        self.end = Node(0, Way(zeros, (0.0, *zeros)))
        self.steps = self.episodes = self.bytes = 0
        self.places: dict[tuple[int, int], Place] = {}
        self.start = self._place(probe.start, 0)
        self.root = (
            None if self.rewards.start == LOST else self._node(self.start, self.rewards.start)
        )
        if self.root:
            self.root.room = math.inf
        self.history: list[tuple[int, list[Way], list[Way]]] = [(0, [], [])]
        """The root's ways by value and by tally, after each step that changed them."""

    def recall(self) -> None:
        """Learn from the reference's own run, which every query begins with."""
        table, state, visited = self.table, self.probe.start, [self.start]
        for time in range(1, self.length + 1):
            place, move = visited[-1], table.policy[state]
            edge = state * table.width + move
            link = place.links[move] or self._link(place, edge, time)
            self._learn(place)
            if link.to is None:
                break
            state = table.next[edge]
            visited.append(link.to)
        self._review(visited)

    def episode(self) -> bool:
        """Play one episode. False if it corrected the model, so that the query must begin anew."""
        probe, table, options, rng = self.probe, self.table, self.options, self.rng
        probe.restart()
        place, joint, visited = self.start, self.rewards.start, list[Place]()
        revisions = table.revisions
        for _ in range(min(self.length, options.steps - self.steps)):
            if probe.steps >= self.meter.due:
                self._check()
            hopes = place.hopes()
            if rng.random() < options.epsilon_at(self.steps):
                move = rng.randrange(table.width)
            else:
                move = self._greedy(place.nodes.get(joint), hopes)
            edge = probe.take(move)
            self.steps += 1
            self.episodes += not visited
            if table.revisions != revisions:
                return False
            link = place.links[move] or self._link(place, edge, probe.time)
            self._learn(place)
            visited.append(place)
            if link.to is None or probe.over:
                break
            if joint != LOST:
                joint = self.rewards.step(joint, link.step, False)[0]
            place = link.to
        self._review(visited)
        return True

    def _greedy(self, node: Node | None, hopes: list[float]) -> int:
        """The move with the best sum of its score, as a share of the highest, and its hope."""
        optimism = self.options.optimism
        totals = [optimism * hope for hope in hopes]
        if node is not None and sorted(totals)[-2:][0] >= max(totals) - 1:  # else no score matters
            by_volume = self.options.scoring == "hypervolume"
            scores = node.hypervolumes(self.floor) if by_volume else node.cardinalities()
            top = max(scores) or 1
            totals = [total + score / top for total, score in zip(totals, scores)]
        best = max(totals)
        if totals.count(best) == 1:
            return totals.index(best)
        return self.rng.choice([move for move, total in enumerate(totals) if total == best])

    def _review(self, visited: list[Place]) -> None:
        """Go back over an episode, so that what its end taught reaches its start."""
        for place in reversed(visited):
            self._learn(place)
            place.hopes()

    def _learn(self, place: Place) -> None:
        """Back up the moves tried here, for each of the joints that share them."""
        if not place.stale:
            return
        place.stale, rewards, changed = False, self.rewards, False
        tried = [
            (move, link)
            for move, link in enumerate(place.links)
            if link and (link.to or link.finishes)
        ]
        for joint, node in list(place.nodes.items()):
            for move, link in tried:
                onward, paid = rewards.step(joint, link.step, link.to is None)
                if paid is None:
                    continue
                after = self._node(link.to, onward) if link.to else self.end
                if node.sources[move] is after.ways:
                    continue
                held = len(node.qsets[move])
                if node.back_up(move, paid, after, rewards.discounts, self.most):
                    changed = True
                    if node is self.root:
                        self.history.append((self.steps, node.by_value, node.by_tally))
                self.bytes += (len(node.qsets[move]) - held) * (300 + 64 * len(self.floor))
                if self.steps and self.meter.elapsed > (self.meter.budget.seconds or math.inf):
                    self._check()
        if changed:
            for source in place.sources:
                source.outdate()

    def _check(self) -> None:
        memory = self.meter.budget.memory
        if memory and self.bytes > memory:
            self.meter.stopped = f"Budget(memory={memory:_.10g}) ran out"
        self.meter.check()

    def _node(self, place: Place, joint: int) -> Node:
        if joint not in place.nodes:
            place.nodes[joint] = Node(self.table.width)
            place.outdate()
            self.bytes += 600 + 100 * self.table.width
        return place.nodes[joint]

    def _place(self, state: int, time: int) -> Place:
        key = state, min(time, self.ticks)
        if key not in self.places:
            advised, moves = self.table.policy[state], range(self.table.width)
            self.places[key] = Place([_FADE[m == advised] for m in moves], [None] * len(moves))
        return self.places[key]

    def _link(self, place: Place, edge: int, time: int) -> Link:
        table, ending = self.table, self.task.ending
        state, move = divmod(edge, table.width)
        reached, reward = table.next[edge], table.reward[edge]
        letter = table.letters[table.letter[edge]]
        if self.of_step:
            letter = letter.union(step_labels(self.of_step, self.probe.world.actions, move, reward))
        if self.reads_return and reward < self.lowest_reward:
            self.lowest_reward, self.floor = reward, self.rewards.floor(self.length, reward)
            for node in (node for known in self.places.values() for node in known.nodes.values()):
                node.scores = [None] * table.width
        to, finishes = None, False
        if table.end[edge] or (self.ticks and time == self.task.horizon):
            finishes = ending.is_met(time, table.end[edge] == TERMINATED, letter, reached, reward)
        else:
            to = self._place(reached, time)
            to.sources.append(place)
        step = letter, move == table.policy[state], reward if self.reads_return else 0.0
        link = place.links[move] = Link(to, finishes, step)
        place.outdate()
        return link

    def plans(self) -> list[Plan]:
        """Track each answer among the ways from the start."""
        formulas = [pref.boolean for pref in self.task.prefs]
        plans = []
        for way in answers(self.history[-1][2]):
            scores = list(zip(formulas, way.tally[2:]))
            failed = sum(1 << i for i, (formula, x) in enumerate(scores) if formula and not x)
            sums = tuple(x for formula, x in scores if not formula)
            plans.append(Plan(list(way.track()), round(-way.tally[0]), failed, sums))
        return plans

    def record(self) -> Training:
        names, opening = self.rewards.names, self.rewards.opening

        def values(ways: list[Way]) -> list[tuple[float, ...]]:
            return [tuple(x + y for x, y in zip(opening, way.value)) for way in ways]

        final = {way.tally for way in answers(self.history[-1][2])}
        settled = next(t for t, _, ways in self.history if final <= {way.tally for way in ways})
        sets = {0: self.history[0][1]}
        for (_, before, _), (step, ways, _) in zip(self.history, self.history[1:]):
            if ways is not before:
                sets[step] = ways
        steps = list(sets)
        steps = sorted({0, *steps[:: -math.ceil(len(steps) / _CURVE_POINTS)]})
        return Training(
            self.steps,
            self.episodes,
            settled,
            tuple(dict(zip(names, v)) for v in sorted(values(self.history[-1][1]), reverse=True)),
            dict(zip(names, self.floor)),
            tuple((step, hypervolume(values(sets[step]), self.floor)) for step in steps),
        )


def _reference_steps(probe: Probe) -> int:
    """The length of the reference's run, or of its way into a loop and once round."""
    table, state, seen = probe.table, probe.start, set()
    while state != UNKNOWN and state not in seen:
        seen.add(state)
        edge = state * table.width + table.policy[state]
        state = UNKNOWN if table.end[edge] else table.next[edge]
    return len(seen)
