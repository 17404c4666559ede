"""Steps a random environment, and counts what each move does."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from cfpdsl.core.values import brief, freeze, keep
from cfpdsl.errors import Error
from cfpdsl.model import diagnostics as doubts
from cfpdsl.model.mdp import Mdp, Outcome
from cfpdsl.model.recorder import Probe, scalar
from cfpdsl.model.table import GOES_ON, TERMINATED, TRUNCATED, UNKNOWN, Table
from cfpdsl.sim.generators import Dice
from cfpdsl.sim.profile import Cell, Step
from cfpdsl.sim.simulator import World

Weighted = list[tuple[float, Outcome]]
_MOST_SUCCESSORS = 200  # of one move, before the states are checked for ever repeating


class Sampler(Probe):
    """A probe that expects chance. Its table holds the states, and `counts` the transitions."""

    def __init__(self, world: World, table: Table | None = None) -> None:
        super().__init__(world, table)
        self.counts: dict[int, dict[Outcome, int]] = defaultdict(dict)
        """By pair. An outcome that only loaded dice gave has a count of 0."""
        self.tries: dict[int, int] = defaultdict(int)
        self.words: dict[int, str] = {}
        self.cells: dict[int, Cell] = {}
        self.saved: dict[int, tuple[object, int]] = {}
        self.watch: Callable[[int, Outcome], None] | None = None
        """Is told of each step, while the environment is still in the state that it led to."""
        self.limit: int | None = None
        """The time at which every episode that got so far was truncated."""
        self.following = False
        """Whether only the reference's moves matter."""
        self._longest = 0
        self._weight = 1
        self._fair = Dice(world.layers, world.seed, loaded=False)
        self._loaded = Dice(world.layers, world.seed)
        self._roll(self._fair)

    def _roll(self, dice: Dice) -> None:
        self.world.dice.put_back()
        dice.reseed_globals = self.world.dice.reseed_globals
        self.world.dice, self._weight = dice, int(dice is self._fair)

    @contextmanager
    def loaded(self) -> Iterator[None]:
        """In this block rare events are likely, and nothing is counted."""
        self._roll(self._loaded)
        try:
            yield
        finally:
            self._roll(self._fair)

    def restart(self) -> int:
        super().restart()
        if redraw := self.world.profile.redraw:
            redraw()
        self._note()
        self._save()
        return self.state

    def draw(self, move: int) -> Outcome:
        """Take a step."""
        world, table, state = self.world, self.table, self.state
        action = world.actions.values[move]
        try:
            obs, reward, terminated, truncated, info = self.advance(action)
        except Exception as error:
            raise world.step_failure(table.obs[state], move, error) from error
        self.steps += 1
        self.time += 1
        self.obs, self.reward = obs, reward
        key, memory = self.identify(table.memory[state], action, obs)
        after = table.index.get(key)
        if after is None:
            after = table.add(key, keep(obs), memory, self.label(obs))
        whole = terminated or world.labeller.step_tests
        step = Step(obs, action, reward, bool(terminated), info) if whole else None
        letter = self.label(obs, step)
        self.state, self.over = after, bool(terminated or (truncated and self.real))
        end = TERMINATED if terminated else self._timed(truncated) if self.real else GOES_ON
        self._note()
        if not terminated:
            self._advise(memory)
            self._save()
        paid = reward if type(reward) in (int, float) else scalar(reward)
        outcome = Outcome(after, letter, paid if paid == paid else math.nan, end)
        pair = state * table.width + move
        counts = self.counts[pair]
        counts[outcome] = counts.get(outcome, 0) + self._weight
        self.tries[pair] += 1
        if self.tries[pair] == _MOST_SUCCESSORS and not self.following:
            self._check_finite(pair)
        if self.watch:
            self.watch(pair, outcome)
        return outcome

    def _note(self) -> None:
        if self.state in self.words:
            return
        if locate := self.world.profile.locate:
            row, column = locate(self.obs)
            self.cells[self.state] = int(row), int(column)
        self.words[self.state] = self.world.words(self.obs)

    def _save(self) -> None:
        profile = self.world.profile
        # A snapshot would fix what is hidden at whatever it was on the first visit.
        if self.state not in self.saved and profile.snapshot and not profile.redraw:
            self.saved[self.state] = self.save()

    def _advise(self, memory: Any) -> None:
        """Ask the policy about a new state, and now and then about a known one."""
        world, table, state, obs = self.world, self.table, self.state, self.obs
        if table.policy[state] == UNKNOWN:
            table.policy[state] = world.advise(memory, obs)
        elif (self.steps < 500 or not self.steps % 16) and (
            world.advise(memory, obs) != table.policy[state]
        ):
            same = freeze(obs) == freeze(table.obs[state])
            raise doubts.other_advice(world, table.obs[state], obs, same)

    def _timed(self, truncated: bool) -> int:
        """How a step that didn't terminate ends. A time limit is no part of an outcome."""
        if not truncated:
            self._longest = max(self._longest, self.time)
            if self.time == self.limit:
                self.limit = None
        elif self.time <= self._longest:
            return TRUNCATED
        elif self.time != self.world.limit:
            self.limit = self.time
        return GOES_ON

    def _check_finite(self, pair: int) -> None:
        if len({outcome.state for outcome in self.counts[pair]}) > 0.95 * self.tries[pair]:
            raise endless(f"{self.place(pair)} led somewhere new nearly every time")

    def place(self, pair: int) -> str:
        state, move = divmod(pair, self.table.width)
        return f"action {self.world.actions.names[move]} in state {brief(self.table.obs[state])}"

    def pairs(self, state: int) -> range:
        """The pairs that matter in a state."""
        first, advice = state * self.table.width, self.table.policy[state]
        if self.following:
            return range(first + advice, first + advice + 1)
        return range(first, first + self.table.width)

    def outcomes(self, pair: int) -> Weighted:
        """What the move has done, and how often."""
        counts = self.counts.get(pair, {})
        total = sum(counts.values())
        return [(count / total, outcome) for outcome, count in counts.items() if count]

    def missing(self, pair: int) -> bool:
        """Whether the move is known to have an outcome that is still to be seen."""
        return False

    def mdp(self, outcomes: Mapping[int, Weighted]) -> Mdp:
        """The states found so far, with these outcomes for their pairs."""
        table = self.table
        lists: Iterable[Weighted] = [outcomes.get(p, []) for p in range(len(table) * table.width)]
        rows = np.array([(p, *outcome) for some in lists for p, outcome in some]).reshape(-1, 5)
        return Mdp(
            table.width,
            tuple(table.letters),
            np.cumsum([0, *map(len, lists)]),
            rows[:, 0].copy(),
            rows[:, 1].astype(np.int32),
            rows[:, 2].astype(np.int32),
            rows[:, 3].copy(),
            rows[:, 4].astype(np.int8),
            np.array(table.policy, np.int32),
            np.array(table.state_letter, np.int32),
            tuple(table.obs),
            tuple(self.words.get(state, "") for state in range(len(table))),
            tuple(self.cells.get(s, (0, 0)) for s in range(len(table))) if self.cells else None,
        )


def endless(evidence: str) -> Error:
    return doubts.RandomEnvironment(
        f"The environment is random, and its states are continuous or too many to estimate: "
        f"{evidence}. Turn the noise off, or pass `state=`, a function that maps observations to "
        "finitely many values, with a policy that acts on those."
    )
