"""The transition recorder: it steps the environment, writes down what is new, checks the rest."""

from __future__ import annotations

import math
from array import array
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

import numpy as np

from cfpdsl.core.step import Step, Valuation
from cfpdsl.core.task import FAR
from cfpdsl.core.values import amount, freeze, keep, weigh
from cfpdsl.model import diagnostics
from cfpdsl.model.clock import Clock
from cfpdsl.model.markov import MarkovCheck
from cfpdsl.model.table import GOES_ON, TERMINATED, TRUNCATED, UNKNOWN, Table
from cfpdsl.sim.simulator import Simulator

_RESET = -1


class NoTimeLimit(diagnostics.HiddenState):
    """An episode outlasted what was taken for a hidden time limit."""


class Recorder:
    """A cursor in the environment: `restart()`, then `take(index)` until `over`.

    This is the hot loop of exploration, so it steps the environment itself, and a known transition
    between integer states builds no object.
    """

    def __init__(self, simulator: Simulator, seed: int, table: Table | None = None) -> None:
        self.simulator, self.seed = simulator, seed
        self.table = Table(len(simulator.actions)) if table is None else table
        self.start = self.state = UNKNOWN
        self.time = 0
        self.over = True
        self.obs: Any = None
        self.reward: Any = None
        self.merges = 0
        """New edges that led to a state already known: where a key may hide a difference."""
        self.state_bytes = self.snapshot_bytes = 0
        self.real = True
        """Whether this episode began with `reset`, and not with a snapshot."""
        self.clock = Clock(self)
        self.clock.lasted = FAR if simulator.untimed else 0
        self.markov: MarkovCheck | None = None
        self.trusts_p = True
        """Whether the environment's `P` may vouch for determinism, as `model=False` forbids."""
        self._has_p = hasattr(simulator.layers[-1], "P")  # which can't excuse the policy's draws
        self._info: Any = None
        self._reads_steps = simulator.labeller.reads_steps
        self._waiting: list[int] | None = None
        # Every action that led to something new, so that any edge's history can be told. _RESET
        # starts an episode; -2 - i goes on from a snapshot taken when the log had i entries.
        self._log = array("q")
        self._useful = 0
        self._origin: array[int] = array("q")

    def size(self) -> tuple[int, float]:
        """The states, and the bytes that they take."""
        return len(self.table), len(self.table) * (self.state_bytes + self.snapshot_bytes)

    def restart(self) -> int:
        simulator, table = self.simulator, self.table
        if self.real:
            self.clock.lasted = max(self.clock.lasted, self.time - self.over)
        if self.markov:
            self.markov.end_episode()
        step = simulator.restart(self.seed)
        self.obs, self._info, self.time = step.obs, step.info, 0
        key, memory = self.identify(None, step)
        if self.start == UNKNOWN:
            own = self.label(step.obs)
            if key not in table.index:
                table.add(key, keep(step.obs), memory, own)
            self.start = table.index[key]
            self.state_bytes = 200 + weigh(step.obs) + weigh(key) + 40 * table.width
            table.state_valuation[self.start] = self.label(step.obs, step)
            table.bare.setdefault(self.start, own)
        elif table.index.get(key) != self.start:
            raise diagnostics.restless_start(self.seed, table.obs[self.start], step.obs)
        if table.policy[self.start] == UNKNOWN:
            self.propose(self.start, memory, step.obs, step.mask)
        if self.markov:
            self.markov.arrive(self.start)
        del self._log[self._useful :]
        self._log.append(_RESET)
        self.state, self.over, self.real = self.start, False, True
        return self.start

    def save(self) -> tuple[object, int, Any]:
        self._useful, info = len(self._log), self._info or None  # not an empty dict for each state
        return self.simulator.profile.snapshot(), self._useful, info  # type: ignore[misc]

    def restore(self, state: int, saved: tuple[object, int, Any]) -> None:
        snapshot, logged, self._info = saved
        self.simulator.jump(snapshot)
        self._log.append(-2 - logged)
        self.state, self.over, self.real = state, False, False

    def last_step(self, index: int, terminated: bool) -> Step:
        """The step just taken, for the code that needs all of it."""
        simulator, info = self.simulator, self._info
        mask = simulator.masks.read(info) if simulator.masks.on and not terminated else None
        action = simulator.actions.values[index]
        return Step(self.obs, action, self.reward, terminated, info, mask=mask)

    def take(self, index: int, thorough: bool = False) -> int:
        """Take an action and return its edge. `thorough` checks known labels and the policy too."""
        simulator, table, state = self.simulator, self.table, self.state
        edge = state * table.width + index
        action = simulator.actions.values[index]
        try:
            obs, reward, terminated, truncated, info = simulator.advance(action)
            terminated, truncated = bool(terminated), bool(truncated)
        except Exception as error:
            simulator.last = Step(None, info=self._info or {})
            raise simulator.step_failure(table.obs[state], action, error) from error
        vector = False
        if type(reward) is not int and type(reward) is not float:
            reward = amount(reward)
            vector = type(reward) is np.ndarray
        simulator.steps += 1
        self.time += 1
        self.obs, self.reward, self._info = obs, reward, info
        self._log.append(index)
        key: Hashable
        if simulator.reference.stateful:
            key, memory = self.identify(table.memory[state], self.last_step(index, terminated))
        elif type(obs) is int and simulator.key is freeze:
            key, memory = obs, None
        else:
            key, memory = simulator.full_key(obs, None), None
        after, known, end = table.index.get(key), table.next[edge], table.end[edge]
        if known != UNKNOWN and (after != known or terminated != (end == TERMINATED)):
            self._contradiction(edge)
        if known == UNKNOWN or thorough:
            valuation = own = self.label(obs)
            if terminated or vector or self._reads_steps:
                valuation = self.label(
                    obs, self.last_step(index, terminated), table.valuations[own]
                )
            if after is None:
                after = table.add(key, keep(obs), memory, own)
            elif own != table.state_valuation[after] and own != table.bare.get(after):
                raise diagnostics.other_labels(self, after, own)
            elif known == UNKNOWN:
                self.merges += 1
            elif valuation != table.valuation[edge]:
                self._contradiction(edge)
        assert after is not None
        if not terminated:
            if table.policy[after] != UNKNOWN:
                if thorough:
                    self.check_policy(after, memory, obs)
            elif self._waiting is None:
                self.propose(after, memory, obs, simulator.masks.read(self._info))
            else:
                self._waiting.append(after)
        paid = math.nan if vector else reward
        if known == UNKNOWN:
            if edge >= len(self._origin):
                self._origin.frombytes(bytes(8 * (edge * 5 // 4 + 64 - len(self._origin))))
            self._origin[edge] = self._useful = len(self._log)
            table.valuation[edge], table.reward[edge] = valuation, paid
            table.end[edge], table.next[edge] = TERMINATED if terminated else GOES_ON, after
            table.known += 1
            if terminated or paid > simulator.best_step:
                simulator.paid(paid, terminated)
            if self.markov and not terminated:
                self.markov.arrive(after)
        elif paid != table.reward[edge]:
            table.paid(edge, paid)
        self.state, self.over = after, terminated
        if truncated and not terminated:
            if self.real:
                self.over = True
                self.clock.truncated(edge, known != UNKNOWN)
            else:
                self.clock.jumped.add(edge)
        elif end == TRUNCATED and self.real and not self.clock.excuses(edge):
            self._contradiction(edge)
        elif self.time == simulator.limit and self.real and not terminated:
            simulator.check_limit()
            if self.time not in simulator.limits:
                raise NoTimeLimit(f"Only some episodes are truncated after {self.time} steps.")
        return edge

    def retrace(self, indices: Iterable[int], thorough: bool) -> None:
        self.restart()
        for index in indices:
            if not self.over:
                self.take(index, thorough)

    def history(self, upto: int | None = None) -> list[int]:
        """The actions from the start to a place in the log: by default, to here."""
        indices, at = [], len(self._log) if upto is None else upto
        while at and (entry := self._log[at - 1]) != _RESET:
            if entry >= 0:
                indices.append(entry)
            at = at - 1 if entry >= 0 else -2 - entry
        return indices[::-1]

    def identify(self, memory: Any, step: Step) -> tuple[Hashable, Any]:
        """The key of the state that a step leads to, and the reference's memory there."""
        memory = self.simulator.reference.remember(memory, step)
        return self.simulator.full_key(step.obs, memory), memory

    def label(self, obs: Any, step: Step | None = None, own: Valuation | None = None) -> int:
        """The number of the valuation of the state, or of the step that leads to it."""
        labeller = self.simulator.labeller
        try:
            valuation = labeller.of_state(obs) if step is None else labeller.of_step(step, own)
        except Exception as error:
            raise self.simulator.failure("The labels", obs, error) from error
        number = self.table.numbers.get(valuation)
        if number is None:
            if any(value != value for _, value in valuation.values):
                labeller.check_numbers(valuation, len(self.history()))
            return self.table.intern(valuation)
        return number

    # The reference

    def ask(self, memory: Any, obs: Any) -> int:
        """The index of the reference's action."""
        return self._index(self.simulator.reference.act(memory, obs))

    def _index(self, action: Any) -> int:
        actions = self.simulator.actions
        if (index := actions.find(action)) is None:
            raise diagnostics.unlisted(actions, action)
        return index

    def propose(self, state: int, memory: Any, obs: Any, mask: tuple[bool, ...] | None) -> None:
        """Note the reference's action in a new state, and close the edges that a mask rules out."""
        own = (
            self.simulator.consult(self.ask, memory, obs) if self._has_p else self.ask(memory, obs)
        )
        self.table.policy[state] = own
        if mask is not None:
            self.table.mask(state, {own, *self.simulator.masks.allowed(mask)})

    @contextmanager
    def batching(self) -> Iterator[None]:
        """In this block the reference is asked about new states only by `propose_waiting`."""
        simulator = self.simulator
        self._waiting = [] if simulator.reference.batch and not simulator.masks.on else None
        try:
            yield
        finally:
            self.propose_waiting()
            self._waiting = None

    def propose_waiting(self) -> None:
        table, batch = self.table, self.simulator.reference.batch
        if self._waiting and batch:
            states, self._waiting = self._waiting, []
            chosen = batch([table.memory[s] for s in states], [table.obs[s] for s in states])
            for state, action in zip(states, chosen):
                table.policy[state] = self._index(action)

    def check_policy(self, state: int, memory: Any, obs: Any) -> None:
        """Ask the reference again about the state that the environment is in."""
        simulator, table = self.simulator, self.table
        if self.ask(memory, obs) == table.policy[state]:
            return
        same = freeze(obs) == freeze(table.obs[state]) if simulator.state else True
        chosen = {self.ask(memory, obs) for _ in range(20)}
        steady = same and len(chosen) == 1 and table.policy[state] not in chosen
        if not (simulator.reference.batch and steady):
            raise diagnostics.other_action(simulator, table.obs[state], obs, same)
        # A network rounds differently in a batch. What it does on its own is what counts.
        table.policy[state] = chosen.pop()
        table.revisions += 1

    def _contradiction(self, edge: int) -> NoReturn:
        first = self.history(self._origin[edge]) if edge < len(self._origin) else []
        raise diagnostics.contradiction(self, edge, first, self.history())
