"""An answer as a closed-loop policy: on its run, and wherever else it is put."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from functools import cached_property
from operator import add
from typing import Any, NamedTuple

from cfpdsl.core.episode import Episode
from cfpdsl.core.monitor import Monitor, Row, Sums
from cfpdsl.core.policy import Script
from cfpdsl.core.problem import Problem
from cfpdsl.core.step import Letter, Step, Valuation
from cfpdsl.core.task import FAR
from cfpdsl.core.values import freeze, keep, same
from cfpdsl.learn.pareto.edges import first_letter, letter_of
from cfpdsl.learn.pareto.front import Plan
from cfpdsl.learn.pareto.product import LazyProduct, Origin
from cfpdsl.model.table import UNKNOWN, Table

OFF = -1


class Whereabouts(NamedTuple):
    """A `TablePolicy`'s memory."""

    place: int
    """How far along the answer's run the agent is, or OFF."""
    state: int
    """The table's state, or UNKNOWN."""
    row: Row
    """The states of the machines that the agent cares about."""
    sums: Sums
    clock: int
    """The time, where the task depends on it; else 0."""
    inner: Any
    """The live reference's own memory, which is part of a table's state."""


class TablePolicy(Script):
    """Keeps to a run of a table from `start`, and off that run plans again.

    It then aims for as many of the run's preferences as can still be met, with sums as near to the
    run's as can be, and then for the fewest deviations. `memory` bounds the bytes of a sweep.
    """

    episode: Episode

    def __init__(
        self,
        problem: Problem,
        table: Table,
        episode: Episode,
        start: int = 0,
        memory: float | None = None,
    ) -> None:
        self.episode = episode
        self.problem, self.table, self.start, self._bytes = problem, table, start, memory
        self._plans: dict[Hashable, tuple[int, int, bool]] = {}

    @cached_property
    def overrides(self) -> dict[int, Any]:  # type: ignore[override]
        return self.episode.overrides

    @cached_property
    def _scores(self) -> list[tuple[Any, float]]:
        """The run's score on each preference that it satisfies or sums."""
        scores = zip(self.problem.task.prefs, self.problem.monitor.judge(self.episode).scores)
        return [(pref, score) for pref, score in scores if score or not pref.boolean]

    @cached_property
    def _monitor(self) -> Monitor:
        prefs = tuple(pref for pref, _ in self._scores)
        task = replace(self.problem.task, prefs=prefs, max_deviations=None)
        return Monitor(task, self.problem.actions)

    @cached_property
    def _run(self) -> tuple[list[int], list[int], list[Letter]]:
        """The run's action indices, states and letters."""
        indices = [self.problem.actions.index(action) for action in self.episode.actions]
        states = map(self.table.next.__getitem__, self.table.edges(self.start, indices))
        return indices, [self.start, *states], self._monitor.reader.letters(self.episode)

    def remember(self, memory: Whereabouts | None, step: Step) -> Whereabouts:
        monitor, simulator, episode = self._monitor, self.problem.simulator, self.episode
        indices, states, letters = self._run
        inner = simulator and simulator.reference.remember(memory and memory.inner, step)
        action = None if memory is None else self.problem.actions.find(step.action)
        place = 0 if memory is None else memory.place + 1
        on_run = memory is None or (0 < place <= len(episode) and action == indices[place - 1])
        if on_run and same(step.obs, episode.observations[place]):
            state, letter = states[place], letters[place]
            reward = episode.rewards[place - 1] if place else None
        else:
            place, state = OFF, self._locate(memory, action, step.obs, inner)
            letter, reward = self._read(memory, action, state, step)
        joint, gains = monitor.step(monitor.joint(memory.row) if memory else 0, letter, reward)
        timed = bool(monitor.summed) or monitor.task.ending.kind == "survive"
        return Whereabouts(
            place,
            state,
            monitor.rows[joint],
            tuple(map(add, gains, memory.sums)) if memory else gains,
            memory.clock + 1 if memory and timed else 0,
            inner,
        )

    def act(self, memory: Whereabouts, obs: Any, agent: Any = None) -> Any:
        if OFF < memory.place < len(self.episode):
            return keep(self.episode.actions[memory.place])
        values, caveat, action = self.problem.actions.values, "has never seen this state", None
        if memory.state != UNKNOWN and self.table.policy[memory.state] != UNKNOWN:
            index, _, sure = self._plan(memory, max(agent.time, memory.clock))
            if index != UNKNOWN:
                if not sure:
                    agent.warn("takes the best of the runs that were explored")
                return values[index]
            caveat = "knows no way to finish the task"
            if agent.reference is None:
                action = values[self.table.policy[memory.state]]
        action = agent.proposed if action is None else action
        agent.warn(f"{caveat}, so it follows the reference")
        return action

    def _locate(self, memory: Whereabouts | None, action: int | None, obs: Any, inner: Any) -> int:
        """The table's state for an observation."""
        table, simulator, seen = self.table, self.problem.simulator, freeze(obs)

        def remembers(state: int) -> bool:
            return simulator is None or freeze(table.memory[state]) == freeze(inner)

        # A key may read another object than the one that the agent is in, so it is asked last.
        if memory and memory.state != UNKNOWN and action is not None:
            row = table.next[memory.state * table.width : (memory.state + 1) * table.width]
            for state in (row[action], *row):
                if state != UNKNOWN and freeze(table.obs[state]) == seen and remembers(state):
                    return state
        alike = list(filter(remembers, self._by_obs.get(seen, ())))
        if len(alike) == 1 and not (simulator and simulator.state):
            return alike[0]
        if simulator is None:
            return UNKNOWN
        keyed = table.index.get(simulator.full_key(obs, inner), UNKNOWN)
        return keyed if simulator.state or keyed in alike else UNKNOWN

    @cached_property
    def _by_obs(self) -> dict[Hashable, list[int]]:
        states: dict[Hashable, list[int]] = {}
        for state, obs in enumerate(self.table.obs):
            states.setdefault(freeze(obs), []).append(state)
        return states

    def _read(
        self, memory: Whereabouts | None, action: int | None, state: int, step: Step
    ) -> tuple[Letter, Any]:
        """The letter and reward of the step just taken, whose action may not be the one chosen."""
        table, monitor, simulator = self.table, self._monitor, self.problem.simulator
        if state != UNKNOWN and memory is None:
            return first_letter(table, monitor, state), None
        if state != UNKNOWN and memory and memory.state != UNKNOWN and action is not None:
            for taken in (action, *range(table.width)):
                edge = memory.state * table.width + taken
                if table.next[edge] == state:
                    return letter_of(table, monitor, edge), table.paid_on(edge)
        if state != UNKNOWN:
            valuation = table.valuations[table.state_valuation[state]]
        else:
            valuation = simulator.labeller.of_state(step.obs) if simulator else Valuation()
        return monitor.letter(step.valuation or valuation, step.action, step.reward), step.reward

    @cached_property
    def _product(self) -> LazyProduct:
        return LazyProduct(self.table, self._monitor, self._bytes)

    def _plan(self, memory: Whereabouts, time: int) -> tuple[int, int, bool]:
        """The next action, the steps to go, and whether nothing unexplored could be better."""
        left = (self.problem.task.horizon or FAR) - time
        if left <= 0:
            return UNKNOWN, 0, False
        if "_product" in vars(self) and self._product.graph.end <= memory.state:
            del self._product  # a later query has added states
        node = memory.state, memory.row, memory.sums, memory.clock
        for key, at in ((node, memory.clock), ((node, time), time)):
            if key not in self._plans:
                front = self._product.front(Origin(memory.state, memory.row, at))
                best = min(front.plans, key=lambda plan: self._rank(plan, memory), default=None)
                edges = best.edges if best else []
                first = edges[0] % self.table.width if edges else UNKNOWN
                self._plans[key] = first, len(edges), front.exact
            if self._plans[key][1] <= left:
                break
        return self._plans[key]

    def _rank(self, plan: Plan, memory: Whereabouts) -> tuple[Any, ...]:
        aims = [score for pref, score in self._scores if not pref.boolean]
        short = sum(max(0, aim - a - b) for aim, a, b in zip(aims, memory.sums, plan.sums))
        misses = plan.failed.bit_count(), round(short, 8)
        return *misses, plan.deviations, len(plan.edges), plan.edges
