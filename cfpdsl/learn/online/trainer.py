"""One training of the online learner: its episodes, and what each step teaches."""

from __future__ import annotations

import math
import random
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from cfpdsl.core.budget import Meter
from cfpdsl.core.guarantee import Stop
from cfpdsl.core.problem import Problem
from cfpdsl.core.training import Training
from cfpdsl.learn.online.qsets import QSets, QVector, answers, hypervolume
from cfpdsl.learn.online.rewards import LOST, Reading, Rewards
from cfpdsl.learn.pareto.edges import first_letter, letter_of, verdict_of
from cfpdsl.learn.pareto.front import Plan
from cfpdsl.model.table import MASKED
from cfpdsl.rm import PolicyMachine

if TYPE_CHECKING:
    from cfpdsl.learn.online.solver import Online
    from cfpdsl.model.deterministic import DeterministicModel

_DECAY = 0.8, 0.98
"""The share of an exploration bonus that is left a step earlier: by a deviation, and otherwise."""
_CURVE_POINTS = 200


@dataclass(eq=False, slots=True)
class KnownState:
    """A state; or, where the task is to survive, a state at a time."""

    allowed: list[int]
    """The actions that are not masked."""
    decays: list[float]
    """By action; 0 for a masked one."""
    transitions: list[KnownTransition | None]
    """By action."""
    nodes: dict[int, QSets] = field(default_factory=dict)
    """For each joint in which the actions tried so far can arrive here."""
    sources: list[KnownState] = field(default_factory=list)
    stale: bool = False
    """Whether it has a Q-set that a backup might change."""
    bonus: float = 1.0
    """The exploration bonus, from 0 to 1: how near an untried action or a stale state is."""

    def bonuses(self) -> list[float]:
        """The bonus of each action. This also brings the state's own up to date."""
        bonuses = [
            decay
            if transition is None
            else decay * transition.to.bonus
            if transition.to and transition.to is not self
            else 0
            for decay, transition in zip(self.decays, self.transitions)
        ]
        self.bonus = 1.0 if self.stale else max(bonuses)
        return bonuses

    def outdate(self) -> None:
        self.stale, self.bonus = True, 1.0


@dataclass(eq=False, slots=True)
class KnownTransition:
    """An action that has been tried. It leads to no state if it ends the episode."""

    to: KnownState | None
    finishes: bool
    step: Reading


class Trainer:
    def __init__(
        self, options: Online, model: DeterministicModel, problem: Problem, meter: Meter
    ) -> None:
        recorder = model.recorder
        self.options, self.recorder, self.meter = options, recorder, meter
        self.table, self.monitor, self.task = recorder.table, problem.monitor, problem.task
        task, first = self.task, first_letter(self.table, self.monitor, recorder.start)
        self.rng = random.Random(int(problem.seed if options.seed is None else options.seed))
        policy = PolicyMachine(1, -float(options.c))
        self.rewards = Rewards(self.monitor, policy, float(options.gamma), first)
        self.length = task.horizon or max(30, 3 * len(model.reference(None, meter)))
        """The most steps in an episode."""
        self.most = task.most, self.length
        self.ticks = (task.horizon or task.ending.least) * (task.ending.kind == "survive")
        self.lowest = self.monitor.zero
        """For each return, the lowest reward seen, or 0."""
        self.floor = self.rewards.floor(self.length, self.lowest)
        zeros = (0.0,) * len(self.floor)
        self.end = QSets(0, QVector(zeros, (0.0, *zeros)))
        self.steps = self.episodes = self.bytes = 0
        self.states: dict[tuple[int, int], KnownState] = {}
        self.start = self._state(recorder.start, 0)
        self.root = (
            None if self.rewards.start == LOST else self._node(self.start, self.rewards.start)
        )
        if self.root:
            self.root.room = math.inf
        self.history: list[tuple[int, list[QVector], list[QVector]]] = [(0, [], [])]
        """The root's vectors by value and by counts, after each step that changed them."""

    def recall(self) -> None:
        """Learn from the reference's own run, which every query begins with."""
        table, state, visited = self.table, self.recorder.start, [self.start]
        for time in range(1, self.length + 1):
            here, action = visited[-1], table.policy[state]
            edge = state * table.width + action
            transition = here.transitions[action] or self._transition(here, edge, time)
            self._learn(here)
            if transition.to is None:
                break
            state = table.next[edge]
            visited.append(transition.to)
        self._review(visited)

    def episode(self) -> bool:
        """Play one episode. False if it corrected the model, so that the query must begin anew."""
        recorder, table, options, rng = self.recorder, self.table, self.options, self.rng
        recorder.restart()
        here, joint, visited = self.start, self.rewards.start, list[KnownState]()
        revisions = table.revisions
        for _ in range(min(self.length, options.steps - self.steps)):
            if self.meter.simulator.steps >= self.meter.due:
                self._check()
            bonuses = here.bonuses()
            if rng.random() < options.epsilon_at(self.steps):
                action = rng.choice(here.allowed)
            else:
                action = self._greedy(here, here.nodes.get(joint), bonuses)
            edge = recorder.take(action)
            self.steps += 1
            self.episodes += not visited
            if table.revisions != revisions:
                return False
            transition = here.transitions[action] or self._transition(here, edge, recorder.time)
            self._learn(here)
            visited.append(here)
            if transition.to is None or recorder.over:
                break
            if joint != LOST:
                joint = self.rewards.step(joint, transition.step, False)[0]
            here = transition.to
        self._review(visited)
        return True

    def _greedy(self, here: KnownState, node: QSets | None, bonuses: list[float]) -> int:
        """The action with the best sum of its score, as a share of the highest, and its bonus."""
        optimism = self.options.optimism
        totals = [optimism * bonus for bonus in bonuses]
        if node is not None and sorted(totals)[-2:][0] >= max(totals) - 1:  # else no score matters
            by_volume = self.options.scoring == "hypervolume"
            scores = node.hypervolumes(self.floor) if by_volume else node.cardinalities()
            top = max(scores) or 1
            totals = [total + score / top for total, score in zip(totals, scores)]
        top = max(map(totals.__getitem__, here.allowed))
        best = [action for action in here.allowed if totals[action] == top]
        return best[0] if len(best) == 1 else self.rng.choice(best)

    def _review(self, visited: list[KnownState]) -> None:
        """Go back over an episode, so that what its end taught reaches its start."""
        for here in reversed(visited):
            self._learn(here)
            here.bonuses()

    def _learn(self, here: KnownState) -> None:
        """Back up the actions tried here, for each of the joints that share them."""
        if not here.stale:
            return
        here.stale, rewards, changed = False, self.rewards, False
        tried = [
            (action, transition)
            for action, transition in enumerate(here.transitions)
            if transition and (transition.to or transition.finishes)
        ]
        for joint, node in list(here.nodes.items()):
            for action, transition in tried:
                onward, paid = rewards.step(joint, transition.step, transition.to is None)
                if paid is None:
                    continue
                after = self._node(transition.to, onward) if transition.to else self.end
                if node.sources[action] is after.vectors:
                    continue
                held = len(node.qsets[action])
                if node.back_up(action, paid, after, rewards.discounts, self.most):
                    changed = True
                    if node is self.root:
                        self.history.append((self.steps, node.by_value, node.by_counts))
                self.bytes += (len(node.qsets[action]) - held) * (300 + 64 * len(self.floor))
                if self.steps and (self.meter.seconds_left < 0 or self.meter.stopped):
                    self._check()
        if changed:
            for source in here.sources:
                source.outdate()

    def _check(self) -> None:
        memory = self.meter.budget.memory
        if memory and self.bytes > memory:
            self.meter.stopped = self.meter.stopped or Stop("memory", memory)
        self.meter.check()

    def _node(self, here: KnownState, joint: int) -> QSets:
        if joint not in here.nodes:
            here.nodes[joint] = QSets(self.table.width)
            here.outdate()
            self.bytes += 600 + 100 * self.table.width
        return here.nodes[joint]

    def _state(self, state: int, time: int) -> KnownState:
        key = state, min(time, self.ticks)
        if key not in self.states:
            table, usual = self.table, self.table.policy[state]
            ends = table.end[state * table.width : (state + 1) * table.width]
            allowed = [action for action, end in enumerate(ends) if end != MASKED]
            decays = [_DECAY[i == usual] * (end != MASKED) for i, end in enumerate(ends)]
            self.states[key] = KnownState(allowed, decays, [None] * table.width)
        return self.states[key]

    def _transition(self, here: KnownState, edge: int, time: int) -> KnownTransition:
        table, monitor = self.table, self.monitor
        state, action = divmod(edge, table.width)
        letter = letter_of(table, monitor, edge)
        returns = self.rewards.returns(table.paid_on(edge))
        if (lowest := tuple(map(min, returns, self.lowest))) != self.lowest:
            self.lowest, self.floor = lowest, self.rewards.floor(self.length, lowest)
            for node in (node for known in self.states.values() for node in known.nodes.values()):
                node.scores = [None] * table.width
        to, finishes = None, False
        if table.end[edge] or (self.ticks and time == self.task.horizon):
            finishes = bool(verdict_of(table, monitor, edge, letter, time))
        else:
            to = self._state(table.next[edge], time)
            to.sources.append(here)
        step = Reading(letter, action == table.policy[state], returns)
        transition = here.transitions[action] = KnownTransition(to, finishes, step)
        here.outdate()
        return transition

    def plans(self) -> list[Plan]:
        """Track each answer among the vectors from the start."""
        formulas = [pref.boolean for pref in self.task.prefs]
        plans = []
        for vector in answers(self.history[-1][2]):
            scores = list(zip(formulas, vector.counts[2:]))
            failed = sum(1 << i for i, (formula, x) in enumerate(scores) if formula and not x)
            sums = tuple(x for formula, x in scores if not formula)
            edges = self.table.edges(self.recorder.start, vector.track())
            plans.append(Plan(edges, round(-vector.counts[0]), failed, sums))
        return plans

    def record(self) -> Training:
        names, opening = self.rewards.names, self.rewards.opening

        def values(vectors: list[QVector]) -> list[tuple[float, ...]]:
            return [tuple(x + y for x, y in zip(opening, vector.value)) for vector in vectors]

        final = {vector.counts for vector in answers(self.history[-1][2])}
        settled = next(
            t for t, _, vectors in self.history if final <= {vector.counts for vector in vectors}
        )
        sets = {0: self.history[0][1]}
        for (_, before, _), (step, vectors, _) in zip(self.history, self.history[1:]):
            if vectors is not before:
                sets[step] = vectors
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
