"""Steps the real environment, writes down what is new, and checks what is not."""

from __future__ import annotations

import math
from array import array
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

import numpy as np

from cfpdsl.core.values import freeze, keep, weigh
from cfpdsl.errors import Error
from cfpdsl.model import diagnostics as doubts
from cfpdsl.model.clock import Clock
from cfpdsl.model.markov import Watch
from cfpdsl.model.table import GOES_ON, TERMINATED, TRUNCATED, UNKNOWN, Table
from cfpdsl.sim.generators import DRAWS
from cfpdsl.sim.labels import Letter
from cfpdsl.sim.profile import Step
from cfpdsl.sim.simulator import World

_RESET = -1


class Probe:
    """A cursor in the environment: `restart()`, then `take(move)` until `over`."""

    def __init__(self, world: World, table: Table | None = None) -> None:
        self.world = world
        self.table = Table(len(world.actions)) if table is None else table
        self.start = self.state = UNKNOWN
        self.time = 0
        self.over = True
        self.obs: Any = None
        self.reward: Any = None
        self.steps = 0
        """Steps taken in the environment so far."""
        self.merges = 0
        """New edges that led to a state already known: where a key may hide a difference."""
        self.drawing: list[int] = []
        """New edges on which the environment used its generators."""
        self.sense: Callable[[], object] = DRAWS.copy
        """Gives a value that such a use changes."""
        self.audited = self.table.known, world.dice.elsewhere()
        """The known edges and the generators with no stand-in, as of the last audit."""
        self.state_bytes = self.snapshot_bytes = 0
        self._waiting: list[int] | None = None
        self.attributes = None if world.stock else Watch(world)
        self.advance = world.env.step
        self.real = True
        """Whether this episode began with `reset`, and not with a snapshot."""
        self.timer = Clock(self)
        self._watch_due = 0
        # Every move that led to something new, so that any edge's history can be told. _RESET
        # starts an episode; -2 - i goes on from a snapshot taken when the log had i entries.
        self._log = array("q")
        self._useful = 0
        self._origin: array[int] = array("q")

    def restart(self) -> int:
        world, table = self.world, self.table
        if self.real:
            self.timer.lasted = max(self.timer.lasted, self.time - self.over)
        self.obs = obs = world.reset()
        key, memory = self.identify(None, None, obs)
        if self.start == UNKNOWN and key not in table.index:
            table.add(key, keep(obs), memory, self.label(obs))
        if self.start == UNKNOWN:
            self.state_bytes = 200 + weigh(obs) + weigh(key) + 40 * table.width
            self.start = table.index[key]
        elif table.index.get(key) != self.start:
            raise doubts.restless_start(world, table.obs[self.start], obs)
        if table.policy[self.start] == UNKNOWN:
            table.policy[self.start] = world.advise(memory, obs)
        del self._log[self._useful :]
        self._log.append(_RESET)
        self.advance, self.real = world.env.step, True
        self.state, self.time, self.over = self.start, 0, False
        return self.start

    def save(self) -> tuple[object, int]:
        self._useful = len(self._log)
        return self.world.profile.snapshot(), self._useful  # type: ignore[misc]

    def restore(self, state: int, saved: tuple[object, int]) -> None:
        profile = self.world.profile
        profile.restore(saved[0])  # type: ignore[misc]
        self._log.append(-2 - saved[1])
        self.advance, self.real = profile.stepper.step, False
        self.state, self.over = state, False

    def take(self, move: int, thorough: bool = False) -> int:
        """Take a step and return its edge. `thorough` also checks known labels and advice."""
        world, table, state = self.world, self.table, self.state
        edge = state * table.width + move
        action = world.actions.values[move]
        draws = table.next[edge] == UNKNOWN and self.sense()
        try:
            obs, reward, terminated, truncated, info = self.advance(action)
            terminated, truncated = bool(terminated), bool(truncated)
        except Exception as error:
            raise world.step_failure(table.obs[state], move, error) from error
        if draws and self.sense() != draws:
            self.drawing.append(edge)
        self._log.append(move)
        self.steps += 1
        self.time += 1
        self.obs, self.reward = obs, reward
        key: Hashable
        if type(obs) is int and world.key is freeze and not world.policy.remember:
            key, memory = obs, None
        else:
            key, memory = self.identify(table.memory[state], action, obs)
        after, known = table.index.get(key), table.next[edge]
        end = TERMINATED if terminated else GOES_ON
        if known != UNKNOWN and (
            after != known or (end == TERMINATED) != (table.end[edge] == TERMINATED)
        ):
            self._contradiction(edge)

        if known == UNKNOWN or thorough:
            letter = own = self.label(obs)
            if terminated or world.labeller.step_tests:
                step = Step(obs, action, reward, terminated, info)
                letter = self.label(obs, step, table.letters[own])
            if after is None:
                after = table.add(key, keep(obs), memory, own)
            elif own != table.state_letter[after]:
                raise doubts.other_labels(world, table, after, own, self.history())
            elif known == UNKNOWN:
                self.merges += 1
            elif letter != table.letter[edge]:
                self._contradiction(edge)
        assert after is not None
        if not terminated:
            if table.policy[after] == UNKNOWN:
                if self._waiting is None:
                    table.policy[after] = world.advise(memory, obs)
                else:
                    self._waiting.append(after)
            elif thorough:
                self.check_advice(after, memory, obs)

        paid = reward if type(reward) in (int, float) else scalar(reward)
        if known == UNKNOWN:
            if edge >= len(self._origin):
                self._origin.frombytes(bytes(8 * (edge * 5 // 4 + 64 - len(self._origin))))
            self._origin[edge] = self._useful = len(self._log)
            table.letter[edge], table.reward[edge], table.end[edge] = letter, paid, end
            table.next[edge] = after
            table.known += 1
        elif paid != table.reward[edge]:
            table.paid(edge, paid)
        self.state, self.over = after, terminated
        if truncated and not terminated:
            if self.real:
                self.over = True
                self.timer.truncated(edge, known != UNKNOWN)
            else:
                self.timer.jumped.add(edge)
        elif table.end[edge] == TRUNCATED and self.real and not self.timer.excuses(edge):
            self._contradiction(edge)
        if self.attributes and self.steps >= self._watch_due and not self.over:
            self.attributes.sample(after, move, self.time if self.real else None)
            self._watch_due = self.steps + 1 + math.isqrt(self.steps) // 8
        return edge

    def retrace(self, moves: Iterable[int], thorough: bool) -> None:
        self.restart()
        for move in moves:
            if not self.over:
                self.take(move, thorough)

    @contextmanager
    def batching(self, wanted: bool) -> Iterator[None]:
        """In this block the policy is asked about new states only by `advise_waiting`."""
        self._waiting = [] if wanted and self.world.policy.batch else None
        try:
            yield
        finally:
            self.advise_waiting()
            self._waiting = None

    def advise_waiting(self) -> None:
        """Ask the policy about all the waiting states in one batch."""
        world, table = self.world, self.table
        if self._waiting and world.policy.batch:
            seen = [table.obs[state] for state in self._waiting]
            try:
                advice = world.policy.batch(seen)
                assert len(advice) == len(seen)
            except Exception:  # one at a time, to name the state at fault
                advice = [world.actions.values[world.advise(None, obs)] for obs in seen]
            for state, obs, action in zip(self._waiting, seen, np.asarray(advice).tolist()):
                table.policy[state] = world.legal(action, obs)
            self._waiting.clear()

    def history(self, upto: int | None = None) -> list[int]:
        """The moves from the start to a place in the log: by default, to here."""
        moves, at = [], len(self._log) if upto is None else upto
        while at and (entry := self._log[at - 1]) != _RESET:
            if entry >= 0:
                moves.append(entry)
            at = at - 1 if entry >= 0 else -2 - entry
        return moves[::-1]

    def identify(self, memory: Any, action: Any, obs: Any) -> tuple[Hashable, Any]:
        world = self.world
        try:
            key = world.key(obs)
        except Exception as error:
            raise world.failure("The state key", obs, error) from error
        if world.policy.remember is None:
            return key, None
        try:
            memory = world.policy.remember(memory, action, obs)
            return (key, freeze(memory)), memory
        except Exception as error:
            raise world.failure("The policy's `remember`", obs, error) from error

    def label(self, obs: Any, step: Step | None = None, own: Letter | None = None) -> int:
        labeller = self.world.labeller
        try:
            letter = labeller.of_state(obs) if step is None else labeller.of_step(step, own)
        except Exception as error:
            raise self.world.failure("The labels", obs, error) from error
        number = self.table.letter_ids.get(letter)
        return self.table.intern(letter) if number is None else number

    def check_advice(self, state: int, memory: Any, obs: Any) -> None:
        """Ask the policy again about the state that the environment is in."""
        world, table = self.world, self.table
        if world.advise(memory, obs) == table.policy[state]:
            return
        same = freeze(obs) == freeze(table.obs[state]) if world.state else True
        moves = {world.advise(memory, obs) for _ in range(20)}
        if not (
            world.policy.batch and same and len(moves) == 1 and table.policy[state] not in moves
        ):
            raise doubts.other_advice(world, table.obs[state], obs, same)
        # A network rounds differently in a batch. What it does on its own is what counts.
        table.policy[state] = moves.pop()
        table.revisions += 1

    def _contradiction(self, edge: int) -> NoReturn:
        first = self.history(self._origin[edge]) if edge < len(self._origin) else []
        raise doubts.contradiction(self.world, self.table, edge, first, self.history())


def scalar(reward: Any) -> float:
    try:
        return float(np.asarray(reward).item()) if np.size(reward) == 1 else math.nan
    except (TypeError, ValueError):
        raise Error(f"The environment paid {reward!r}, which is not a number.") from None
