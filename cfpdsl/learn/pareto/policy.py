"""An answer as a closed-loop policy: on its run, and wherever else it is put."""

from __future__ import annotations

import warnings
from collections.abc import Hashable
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from cfpdsl.core.values import brief, freeze
from cfpdsl.errors import CfpWarning, Error
from cfpdsl.learn.pareto.front import Plan
from cfpdsl.learn.pareto.product import Product, Row
from cfpdsl.model.table import FAR, UNKNOWN
from cfpdsl.ops import Return
from cfpdsl.sim.labels import Letter, step_labels

if TYPE_CHECKING:
    from cfpdsl.answers.answer import Answer

OFF = -1


class Memory(NamedTuple):
    place: int
    """How far along the answer's run the agent is, or OFF."""
    state: int
    """The table's state, or UNKNOWN."""
    row: Row
    """The states of the machines that the agent cares about."""
    sums: tuple[float, ...]
    clock: int
    """The time, where the task depends on it; else 0."""
    inner: Any
    """The reference's own memory."""


class Pilot:
    """An answer's policy, with its memory declared.

    Off its run it plans again: as many of the answer's preferences as can still be met, with sums
    as near to the answer's as can be, and then the fewest deviations.
    """

    def __init__(self, answer: Answer, reference: Any = None) -> None:
        question = answer.question
        self._question, self._run, self._table = question, answer.run, question.table
        self._world, self._actions = question.world, question.actions
        self._reference = question.policy(reference)
        wanted = [
            (pref, score)
            for pref, score in zip(question.task.prefs, answer.scores)
            if score or not pref.boolean
        ]
        self._task = replace(question.task, prefs=tuple(p for p, _ in wanted), max_deviations=None)
        self._aims = [score for p, score in wanted if not p.boolean]
        self._timed = bool(self._aims) or self._task.ending.kind == "survive"
        self._plans: dict[Hashable, tuple[int, int, bool]] = {}

    def remember(self, memory: Memory | None, action: Any, obs: Any) -> Memory:
        reference, run, machines = self._reference, self._run, self._task.machines
        inner = None
        if reference and reference.remember:
            inner = reference.remember(memory and memory.inner, action, obs)
        move = None if memory is None else self._actions.find(action)
        place = 0 if memory is None else memory.place + 1
        on_run = memory is None or (0 < place <= len(run) and move == run.moves[place - 1])
        if on_run and freeze(obs) == freeze(run.observations[place]):
            state, letter = run.states[place], run.letters[place]
            reward = run.rewards[place - 1] if place else 0
        else:
            place, state = OFF, self._locate(memory, move, obs, inner)
            letter, move, reward = self._read(memory, move, state, obs)
        if move is not None:
            letter = letter.union(step_labels(self._task.atoms, self._actions, move, reward))
        row = memory.row if memory else [machine.initial for machine in machines]
        stepped = [machine.step(at, letter) for machine, at in zip(machines, row)]
        paid = iter(paid for machine, (_, paid) in zip(machines, stepped) if not machine.boolean)
        gains = [
            reward if isinstance(pref, Return) else next(paid)
            for pref in self._task.prefs
            if not pref.boolean
        ]
        return Memory(
            place,
            state,
            tuple(at for at, _ in stepped),
            tuple(map(sum, zip(gains, memory.sums))) if memory else tuple(gains),
            memory.clock + 1 if memory and self._timed else 0,
            inner,
        )

    def act(self, memory: Memory, obs: Any) -> Any:
        return self.decide(memory, obs, memory.clock)[0]

    def decide(self, memory: Memory, obs: Any, time: int) -> tuple[Any, str | None]:
        """The action, and a caveat if it is not known to be the best."""
        values = self._actions.values
        if OFF < memory.place < len(self._run):
            return values[self._run.moves[memory.place]], None
        caveat = "has never seen this state"
        if self._table and memory.state != UNKNOWN and self._table.policy[memory.state] != UNKNOWN:
            move, _, sure = self._plan(memory, time)
            if move != UNKNOWN:
                doubt = None if sure else "takes the best of the runs that were explored"
                return values[move], doubt
            caveat = "knows no way to finish the task"
            if self._reference is None:
                move = self._table.policy[memory.state]
                return values[move], f"{caveat}, so it follows the reference"
        if self._reference is None:
            raise Error(
                f"The agent has left its run, in state {brief(obs)}, and a loaded answer doesn't "
                "have the reference to fall back on. Pass it: `answer.start(reference=policy)`."
            )
        action = self._reference(memory.inner, obs)
        return values[self._actions.move(action)], f"{caveat}, so it follows the reference"

    def _locate(self, memory: Memory | None, move: int | None, obs: Any, inner: Any) -> int:
        """The table's state for an observation."""
        table, world, seen = self._table, self._world, freeze(obs)
        if table is None:
            return UNKNOWN
        # A key may read another object than the one that the agent is in, so it is asked last.
        likely = []
        if memory and memory.state != UNKNOWN and move is not None:
            row = table.next[memory.state * table.width : (memory.state + 1) * table.width]
            likely = [row[move], *row]
        for state in likely:
            if (
                state != UNKNOWN
                and freeze(table.obs[state]) == seen
                and table.memory[state] == inner
            ):
                return state
        alike = [state for state in self._by_obs.get(seen, ()) if table.memory[state] == inner]
        if len(alike) == 1 and not (world and world.state):
            return alike[0]
        if world is None:
            return UNKNOWN
        keyed = table.index.get(world.full_key(obs, inner), UNKNOWN)
        return keyed if world.state or keyed in alike else UNKNOWN

    @cached_property
    def _by_obs(self) -> dict[Hashable, list[int]]:
        states: dict[Hashable, list[int]] = {}
        for state, obs in enumerate(self._table.obs if self._table else ()):
            states.setdefault(freeze(obs), []).append(state)
        return states

    def _read(
        self, memory: Memory | None, move: int | None, state: int, obs: Any
    ) -> tuple[Letter, int | None, float]:
        """The letter, move and reward of the step just taken, which may not be the one chosen."""
        table = self._table
        if table is None or state == UNKNOWN:
            return self._world.labeller.of_state(obs) if self._world else frozenset(), move, 0
        if memory and memory.state != UNKNOWN and move is not None:
            for taken in (move, *range(table.width)):
                edge = memory.state * table.width + taken
                if table.next[edge] == state:
                    reward = table.reward[edge]
                    return table.letters[table.letter[edge]], taken, reward
        return table.letters[table.state_letter[state]], move, 0

    @cached_property
    def _product(self) -> Product:
        return self._question.product(self._task)

    def _plan(self, memory: Memory, time: int) -> tuple[int, int, bool]:
        """The next move, the steps to go, and whether nothing unexplored could be better."""
        left = (self._task.horizon or FAR) - time
        if left <= 0:
            return UNKNOWN, 0, False
        node = memory.state, memory.row, memory.sums, memory.clock
        for key, at in ((node, memory.clock), ((node, time), time)):
            if key not in self._plans:
                front = self._product.front(memory.state, -1, memory.row, at)
                best = min(front.plans, key=lambda plan: self._rank(plan, memory), default=None)
                sure = front.exact
                self._plans[key] = (
                    (best.moves[0], len(best.moves), sure) if best else (UNKNOWN, 0, sure)
                )
            if self._plans[key][1] <= left:
                break
        return self._plans[key]

    def _rank(self, plan: Plan, memory: Memory) -> tuple[Any, ...]:
        short = sum(max(0, aim - a - b) for aim, a, b in zip(self._aims, memory.sums, plan.sums))
        return (
            plan.failed.bit_count(),
            round(short, 8),
            plan.deviations,
            len(plan.moves),
            plan.moves,
        )


class Agent:
    """A policy for one episode: call it with each observation, from the one at reset."""

    def __init__(self, pilot: Pilot) -> None:
        self._pilot = pilot
        self._memory: Memory | None = None
        self._action: Any = None
        self._time = 0
        self._warned = False

    def __call__(self, obs: Any) -> Any:
        self._memory = self._pilot.remember(self._memory, self._action, obs)
        self._action, caveat = self._pilot.decide(self._memory, obs, self._time)
        self._time += 1
        self._warn(obs, caveat)
        return self._action

    def _warn(self, obs: Any, caveat: str | None) -> None:
        if caveat and not self._warned:
            self._warned = True
            warnings.warn(f"In state {brief(obs)} the agent {caveat}.", CfpWarning, stacklevel=3)

    def as_policy(self) -> Pilot:
        return self._pilot
