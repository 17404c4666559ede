"""A deterministic environment and a policy, from one start: what is known, and replays of it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from functools import partial
from itertools import compress, count
from operator import gt, itemgetter
from typing import Any

import numpy as np

from cfpdsl.core.budget import Meter
from cfpdsl.core.episode import End, Episode
from cfpdsl.core.guarantee import Doubt
from cfpdsl.core.step import Cell, Step, Valuation
from cfpdsl.core.task import FAR
from cfpdsl.core.values import keep
from cfpdsl.errors import Error
from cfpdsl.model import checks
from cfpdsl.model.explorer import Explorer
from cfpdsl.model.markov import MarkovCheck
from cfpdsl.model.recorder import Recorder
from cfpdsl.model.table import TERMINATED, TRUNCATED, UNKNOWN, Table
from cfpdsl.sim.rollout import LONGEST, endless
from cfpdsl.sim.simulator import Simulator

_HIDDEN_LIMIT = 10_000  # how long a looping reference is followed, in case a time limit ends it
_ENDS: dict[int, End] = {TERMINATED: "terminated", TRUNCATED: "truncated"}


class DeterministicModel:
    """It may go on from a table that a file holds, or that other starts have explored."""

    def __init__(self, simulator: Simulator, seed: int, table: Table | None = None) -> None:
        self.simulator, self.seed = simulator, seed
        self.recorder = Recorder(simulator, seed, table)
        self.table, self.explorer = self.recorder.table, Explorer(self.recorder)
        if simulator.unkeyed:
            self.recorder.markov = MarkovCheck(simulator)
        self.doubts: tuple[Doubt, ...] = ()
        self.trusting = False
        """Whether other starts have had the checks that can only refute."""
        self._checked, self._followed = self.table.known, False
        self._scope = 0, -1  # the horizon and the deviations within which the key was checked
        self._words: dict[int, str] = {}
        self._cells: dict[int, Cell] = {}
        self._references: dict[int | None, Episode] = {}
        rewards, ends = np.array(self.table.reward), np.array(self.table.end)
        for end in (0, TERMINATED):
            paid = rewards[(ends == end) & (np.array(self.table.next) != UNKNOWN)]
            simulator.paid(paid.max(initial=-np.inf), bool(end))

    def from_seed(self, seed: int) -> DeterministicModel:
        """The model from another start, which shares this one's table and its Markov check."""
        other = DeterministicModel(self.simulator, seed, self.table)
        if self.recorder.markov:
            other.recorder.markov, other._checked = self.recorder.markov, -1
        return other

    def indices(self, episode: Episode) -> list[int]:
        return list(map(self.simulator.actions.index, episode.actions))

    def reference(self, horizon: int | None, meter: Meter) -> Episode:
        """The reference's own run, checked for noise and hidden memory before much is spent."""
        if horizon not in self._references:
            episode = self._follow(horizon)
            if not (self._followed or self.trusting):
                with meter.spending():
                    with meter.at_most(share=0.05):
                        checks.check_policy(self.recorder, meter)
                    with meter.at_most(share=0.15):
                        checks.replay(self.recorder, [self.indices(episode)], meter)
            self._references[horizon], self._followed = episode, True
        return self._references[horizon]

    def _follow(self, horizon: int | None) -> Episode:
        recorder, policy = self.recorder, self.table.policy
        unbounded, lap = horizon is None and self.simulator.limit is None, 0

        def proposed() -> Iterator[int]:
            nonlocal lap
            seen = set()
            while recorder.time != horizon and not (
                unbounded and lap and recorder.time > lap + _HIDDEN_LIMIT
            ):
                if recorder.time > LONGEST:
                    raise endless()
                if not lap and recorder.state in seen:
                    lap = recorder.time
                seen.add(recorder.state)
                yield policy[recorder.state]

        episode = self.play(proposed())
        if unbounded and not recorder.over:
            return self.play(self.indices(episode)[:lap], "loops")
        return episode

    def play(self, indices: Iterable[int], unfinished: End = "horizon") -> Episode:
        """Take these actions from the start, checking each step against the table."""
        recorder, table, words = self.recorder, self.table, self._words
        start = recorder.restart()
        recorder.check_policy(start, table.memory[start], recorder.obs)
        edges, rewards, observations = [], [], [keep(recorder.obs)]
        coarse = self.simulator.state is not None  # the table's observation may differ from this
        if start not in words:
            self._describe(start, recorder.obs)
        for index in indices:
            edges.append(recorder.take(index, True))
            rewards.append(recorder.reward)
            if coarse:
                observations.append(keep(recorder.obs))
            if recorder.state not in words:
                self._describe(recorder.state, recorder.obs)
            if recorder.over:
                break
        if np.ndarray in map(type, rewards) and len(set(map(np.shape, rewards))) > 1:
            raise Error("The environment's rewards differ in shape. Give them all the same.")
        fields = self._fields(table, edges)
        if coarse:
            fields["observations"] = tuple(observations)
        return Episode(
            rewards=tuple(rewards),
            end=_ENDS.get(table.end[edges[-1]], unfinished),
            deviating=_positions(map(table.deviates, edges)),
            seed=self.seed,
            **fields,
        )

    def replays(self, runs: Iterable[Sequence[int]], checked: bool) -> Iterator[Episode]:
        """Play runs of the table, each given by its edges.

        If the model has been `checked`, no generator is watched, and the labels and the reference
        are asked once for each edge, and not on each run that has it.
        """
        simulator, table, deviates = self.simulator, self.table, dict[int, bool]()
        plain = checked and not (simulator.state or simulator.reference.stateful)
        then = table.frozen() if plain else table
        with simulator.unwatched() if checked else nullcontext():
            for edges in runs:
                if self.trusting and (own := self._own_run(edges)):
                    yield own
                elif plain and not table.unsteady and self._bears_out(edges, deviates):
                    yield Episode.deferred(
                        partial(self._fields, then, edges),
                        rewards=_pick(table.reward, edges),
                        end=_ENDS.get(table.end[edges[-1]], "horizon"),
                        deviating=_positions(_pick(deviates, edges)),
                        seed=self.seed,
                    )
                else:
                    yield self.play([edge % table.width for edge in edges])

    def _own_run(self, edges: Sequence[int]) -> Episode | None:
        """The reference's episode, if these edges are its run."""
        runs = (run for run in self._references.values() if len(run) == len(edges))
        return None if any(map(self.table.deviates, edges)) else next(runs, None)

    def _bears_out(self, edges: Sequence[int], deviates: dict[int, bool]) -> bool:
        """Whether a run goes as the table has it. If not, `play` can name the cause.

        `deviates` has the edges whose labels and reference action are confirmed, and gains these.
        """
        simulator, table, labeller = self.simulator, self.table, self.simulator.labeller
        self.recorder.over, obs = True, simulator.restart(self.seed).obs
        advance, key, act = simulator.advance, simulator.key, simulator.reference.act
        values, width, number = simulator.actions.values, table.width, table.index.get
        leads, pays, ends, policy = table.next, table.reward, table.end, table.policy
        of_state, reads_steps, words = labeller.of_state, labeller.reads_steps, self._words
        valuations, valuation, actions = table.valuations, table.valuation, simulator.actions
        state, time, limit = edges[0] // width, 0, simulator.limit
        try:
            if state not in words or number(key(obs)) != state:
                return False
            for time, edge in enumerate(edges, 1):
                index = edge % width
                if new := edge not in deviates:
                    usual = act(None, obs)
                    usual = actions.indices[usual] if type(usual) is int else actions.find(usual)
                    if usual != policy[state]:
                        return False
                obs, reward, terminated, truncated, info = advance(values[index])
                state = leads[edge]
                if reward != pays[edge] or number(key(obs)) != state:
                    return False
                if terminated or truncated or ends[edge] or time == limit:
                    cut = TRUNCATED * (bool(truncated) != (time == limit))
                    if ends[edge] != (TERMINATED if terminated else cut):
                        return False
                if new:
                    labels = of_state(obs)
                    if terminated or reads_steps:
                        step = Step(obs, values[index], pays[edge], bool(terminated), info)
                        labels = labeller.of_step(step, labels)
                    if labels != valuations[valuation[edge]]:
                        return False
                    if state not in words:
                        self._describe(state, obs)
                    deviates[edge] = index != usual
        except Exception:
            return False
        finally:
            simulator.steps += time
        return True

    def _fields(self, table: Table, edges: Sequence[int]) -> dict[str, Any]:
        """What the table tells of the episode of a run that has been played."""
        width, values = table.width, self.simulator.actions.values
        states = edges[0] // width, *_pick(table.next, edges)
        numbers = table.state_valuation[states[0]], *_pick(table.valuation, edges)
        return {
            "actions": _pick(values, [edge % width for edge in edges]),
            "proposed": _pick(values, _pick(table.policy, states[:-1])),
            "observations": _pick(table.obs, states),
            "valuations": _pick(table.valuations, numbers),
            "words": _pick(self._words, states),
            "cells": _pick(self._cells, states) if self._cells else None,
        }

    def _describe(self, state: int, obs: Any) -> None:
        if self.simulator.profile.locate:
            self._cells[state] = self.simulator.cell(obs)
        self._words[state] = self.simulator.words(obs)

    def check(self, horizon: int | None, runs: Sequence[Episode], meter: Meter) -> None:
        """Test what is new since the last check, and set `doubts`. A contradiction raises."""
        recorder = self.recorder
        recorder.clock.recheck()
        scope = horizon or FAR, self.explorer.known(horizon)
        wider = recorder.markov and recorder.markov.varying and any(map(gt, scope, self._scope))
        if self.table.known == self._checked and not wider:
            return
        noisy = checks.in_doubt(recorder, search=True)
        with meter.spending():
            if noisy and not self.trusting:
                checks.replay(recorder, list(map(self.indices, runs)), meter)
            checks.walk(recorder, horizon, meter)
        doubts = [Doubt("determinism")] * checks.in_doubt(recorder)
        if self.explorer.known(horizon) > 0:  # the reference's run needs no key
            doubts += filter(None, [checks.markov_doubt(self.explorer, horizon, meter)])
        self.doubts, self._checked, recorder.merges = tuple(doubts), self.table.known, 0
        self._scope = scope

    def extend(self, more: Callable[[Any], Valuation]) -> None:
        """Give the model more variables of the observation."""
        self.table.extend(more)
        self._references.clear()

    def whole(self, horizon: int | None) -> bool:
        return self.explorer.known(horizon) == FAR

    def outlast(self, horizon: int | None) -> None:
        """Take the longest walk that is known, in case a hidden time limit ends it."""
        recorder, table = self.recorder, self.table
        onward = np.where(np.array(table.end) == 0, table.next, UNKNOWN).reshape(-1, table.width)
        lasts, length = np.zeros(len(table) + 1, int), min(horizon or _HIDDEN_LIMIT, _HIDDEN_LIMIT)
        lasts[UNKNOWN] = -1
        alive = len(table)
        for steps in range(1, length + 1):  # until no more states turn out to be dead ends
            lasts[:-1] = lasts[onward].max(axis=1) + 1
            before, alive = alive, int((lasts == steps).sum())
            if alive == before:
                break
        recorder.restart()
        while not recorder.over and recorder.time < length and lasts[recorder.state] > 0:
            recorder.take(int(lasts[onward[recorder.state]].argmax()))


def _positions(flags: Iterable[bool]) -> tuple[int, ...]:
    return tuple(compress(count(), flags))


def _pick(items: Any, keys: Sequence[int]) -> tuple[Any, ...]:
    return itemgetter(*keys)(items) if len(keys) > 1 else (items[keys[0]],)
