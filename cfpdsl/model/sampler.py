"""Steps a stochastic environment, and counts what each action does in each state."""

from __future__ import annotations

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from cfpdsl.core.step import Cell, Step
from cfpdsl.core.values import brief, identity, keep
from cfpdsl.errors import named
from cfpdsl.model import diagnostics
from cfpdsl.model.mdp import Mdp
from cfpdsl.model.table import GOES_ON, TERMINATED, TRUNCATED, UNKNOWN, Table
from cfpdsl.sim.simulator import Simulator

_MOST_SUCCESSORS = 200  # of one pair, before they are checked for ever repeating


class Transition(NamedTuple):
    """One effect of an action. `state` is UNKNOWN if a model lists it and it was never seen."""

    state: int
    valuation: int
    reward: float
    end: int


Distribution = list[tuple[float, Transition]]


class Sampler:
    """A cursor in the environment. Its table holds the states, and `counts` the transitions.

    Episodes begin at the starts of the seeds, in turn.
    """

    def __init__(
        self, simulator: Simulator, seeds: Sequence[int], table: Table | None = None
    ) -> None:
        self.simulator, self.seeds, self.seed = simulator, seeds, seeds[0]
        self._turns = itertools.cycle(seeds)
        self.table = Table(len(simulator.actions)) if table is None else table
        self.starts = {self.seed: 0} if len(self.table) else {}
        """Each seed's first state."""
        self.state, self.over = UNKNOWN, True
        self.steps = 0
        self.counts: dict[int, dict[Transition, int]] = defaultdict(dict)
        self.tries: dict[int, int] = defaultdict(int)
        self.words: dict[int, str] = {}
        self.cells: dict[int, Cell] = {}
        self.saved: dict[int, tuple[Any, Step]] = {}
        """Each state's snapshot, and the step that first led there."""
        self.watch: Callable[[int, Transition], None] | None = None
        """Is told of each step, while the environment is still in the state that it led to."""
        self.limit: int | None = None
        """A hidden time limit: the time at which every episode that got so far was truncated."""
        self.reference_only = False
        self._reads_steps = simulator.labeller.reads_steps
        self._allowed: dict[int, Sequence[int]] = {}
        self._noise = itertools.count(-1, -1)  # evaluations count upwards from 0
        self._longest, self._jumped = 0, False
        self._cuts: Counter[int] = Counter()  # the truncations, by time

    def restart(self) -> int:
        """Go back to a start, with draws that no other episode has."""
        self.seed = next(self._turns)
        self.observe(self.simulator.reset(self.seed, next(self._noise)))
        return self.state

    def jump(self, state: int) -> None:
        snapshot, step = self.saved[state]
        self.simulator.jump(snapshot)
        self.simulator.time, self.simulator.last = 0, step
        self.state, self._jumped = state, True

    def draw(self, index: int) -> None:
        self.observe(self.simulator.step(self.simulator.actions.values[index]), index)

    def observe(self, step: Step, index: int | None = None) -> int:
        """Record the reset or the step just taken, by anyone. Gives the step's pair."""
        simulator, table, before = self.simulator, self.table, self.state
        memory, starts, vector = None, step.action is None, type(step.reward) is np.ndarray
        if simulator.reference.stateful:
            memory = simulator.reference.remember(None if starts else table.memory[before], step)
        key = simulator.full_key(step.obs, memory)
        state = table.index.get(key)
        if starts and self.starts.get(self.seed, state) != state:
            raise diagnostics.restless_start(self.seed, table.obs[self.starts[self.seed]], step.obs)
        plain = not (self._reads_steps or step.terminated or vector)
        if state and plain and simulator.own_key and not step.valuation and self.steps % 16:
            valuation = table.state_valuation[state]
        else:
            valuation = table.intern(step.valuation or simulator.label(step))
        if state is None:
            bare = starts or plain
            own = valuation if bare else table.intern(simulator.labeller.of_state(step.obs))
            state = table.add(key, keep(step.obs), memory, own)
        self.state, self._jumped = state, self._jumped and not starts
        self.over = step.terminated or (step.truncated and not self._jumped)
        if state not in self.words:
            self.words[state] = simulator.words(step.obs)
            if simulator.profile.locate:
                self.cells[state] = simulator.cell(step.obs)
        due = state not in self._allowed or self.steps < 500 or not self.steps % 16
        if due and not step.terminated:
            self._arrive(step, memory)
        if starts:
            self.starts[self.seed] = state
            return UNKNOWN
        pair = before * table.width + (self._index(step.action) if index is None else index)
        end = TERMINATED if step.terminated else GOES_ON if self._jumped else self._timed(step)
        paid = step.reward
        paid = math.nan if vector or paid != paid else paid  # one NaN, as a key
        transition = tuple.__new__(Transition, (state, valuation, paid, end))
        counts = self.counts[pair]
        counts[transition] = counts.get(transition, 0) + 1
        self.tries[pair] += 1
        self.steps += 1
        if self.tries[pair] == _MOST_SUCCESSORS and len(counts) > 0.95 * _MOST_SUCCESSORS:
            self._check_finite(pair)
        if self.watch:
            self.watch(pair, transition)
        return pair

    def _arrive(self, step: Step, memory: Any) -> None:
        """Ask the reference about a new state, and now and then about a known one."""
        simulator, table, state = self.simulator, self.table, self.state
        index = self._index(simulator.reference.act(memory, step.obs))
        if table.policy[state] not in (UNKNOWN, index):
            same = identity(step.obs) == identity(table.obs[state])
            raise diagnostics.other_action(simulator, table.obs[state], step.obs, same)
        table.policy[state] = index
        if state not in self._allowed:
            allowed = simulator.masks.allowed(step.mask)
            self._allowed[state] = allowed if index in allowed else [*allowed, index]
            profile = simulator.profile
            # A snapshot would fix what is hidden, or the draws, as they were on the first visit.
            if profile.snapshot and not (profile.redraw or simulator.rewinds):
                self.saved[state] = profile.snapshot(), step

    def _index(self, action: Any) -> int:
        index = self.simulator.actions.find(action)
        if index is None:
            raise diagnostics.unlisted(self.simulator.actions, action)
        return index

    def _timed(self, step: Step) -> int:
        """How a step that didn't terminate ends. A time limit is no part of a transition."""
        time = self.simulator.time
        if not step.truncated:
            self._longest = time if time > self._longest else self._longest
            self.limit = None if time == self.limit else self.limit
        elif time != self.simulator.limit:
            self._cuts[time] += 1
            # Where states truncate too, the longest episode may well have ended in one.
            last = max(self._cuts)
            plain = last > self._longest and (len(self._cuts) == 1 or self._cuts[last] > 4)
            self.limit = last if plain else None
        return TRUNCATED if step.truncated and time <= self._longest else GOES_ON

    def _check_finite(self, pair: int) -> None:
        if len({transition.state for transition in self.counts[pair]}) > 0.95 * self.tries[pair]:
            raise too_many(f"{self.place(pair)} led somewhere new nearly every time")

    def place(self, pair: int) -> str:
        state, index = divmod(pair, self.table.width)
        action = self.simulator.actions.names[index]
        return f"action {action} in state {brief(self.table.obs[state])}"

    def pairs(self, state: int) -> list[int]:
        """The pairs that matter in a state."""
        first, own = state * self.table.width, [self.table.policy[state]]
        return [first + i for i in (own if self.reference_only else self._allowed.get(state, own))]

    def distribution(self, pair: int) -> Distribution:
        """What the pair has done, and how often."""
        tries = self.tries[pair]
        return [(count / tries, seen) for seen, count in self.counts.get(pair, {}).items()]

    def missing(self, pair: int) -> bool:
        """Whether the pair is known to have a transition that is still to be seen."""
        return False

    def mdp(self, distributions: Mapping[int, Distribution]) -> Mdp:
        """The states found so far, with these distributions for their pairs."""
        table, states = self.table, range(len(self.table))
        lists = [distributions.get(pair, ()) for pair in range(len(table) * table.width)]
        flat = (x for some in lists for p, transition in some for x in (p, *transition))
        probability, after, valuation, reward, end = np.fromiter(flat, float).reshape(-1, 5).T
        return Mdp(
            table.width,
            tuple(table.valuations),
            np.cumsum([0, *map(len, lists)]),
            probability.copy(),
            after.astype(np.int32),
            valuation.astype(np.int32),
            reward.copy(),
            end.astype(np.int8),
            np.array(table.policy, np.int32),
            np.array(table.state_valuation, np.int32),
            tuple(table.obs),
            tuple(self.words.get(state, "") for state in states),
            tuple(self.cells.get(state, (0, 0)) for state in states) if self.cells else None,
        )


def too_many(evidence: str) -> diagnostics.TooManyStates:
    return diagnostics.TooManyStates(
        f"The environment is stochastic, and it is continuous or too large to estimate: "
        f"{evidence}. Pass {named('state')}, a function that maps observations to finitely many "
        "values, with a policy that acts on those."
    )
