"""Runs in the real environment: the reference's, each answer's, and the checks on the table."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from cfpdsl.core.episode import End, Run
from cfpdsl.core.values import keep
from cfpdsl.errors import Error
from cfpdsl.model.diagnostics import REPLAYS
from cfpdsl.model.recorder import Probe
from cfpdsl.model.table import TERMINATED, TRUNCATED, UNKNOWN
from cfpdsl.sim.profile import Cell

LONGEST_REFERENCE = 200_000
"""The steps after which a reference that is still going is given up."""
_HIDDEN_LIMIT = 10_000  # how long a looping reference is followed, in case a time limit ends it
_RARE_STEPS = 1_500  # of replays, where the environment draws random numbers
_LEAST_CHECKS = 150  # steps along the reference's run on which the policy is asked again


class Replayer:
    def __init__(self, probe: Probe) -> None:
        self.probe = probe
        self.trusting = False
        """Whether other starts have shown that one replay of each run is enough."""
        self._words: dict[int, str] = {}
        self._cells: dict[int, Cell] = {}
        self._references: dict[int | None, Run] = {}

    def reference(self, horizon: int | None) -> Run:
        """The reference's own run, checked for chance and hidden memory before much is spent."""
        if horizon not in self._references:
            run = self._follow(horizon)
            if not (self._references or self.trusting):
                self._pester()
                self._recheck([run.moves], self.probe.world.dice.position(), _LEAST_CHECKS)
            self._references[horizon] = run
        return self._references[horizon]

    def _pester(self) -> None:
        """Ask the policy the same thing many times, for a few milliseconds."""
        probe, deadline = self.probe, time.monotonic() + 0.002
        start = probe.restart()
        for _ in range(5_000):
            probe.check_advice(start, probe.table.memory[start], probe.obs)
            if time.monotonic() > deadline:
                return

    def _follow(self, horizon: int | None) -> Run:
        probe, policy = self.probe, self.probe.table.policy
        endless, lap = horizon is None and probe.world.limit is None, 0

        def advised() -> Iterator[int]:
            nonlocal lap
            seen = set()
            while probe.time != horizon and not (
                endless and lap and probe.time > lap + _HIDDEN_LIMIT
            ):
                if probe.time > LONGEST_REFERENCE:
                    raise Error(
                        f"The reference is still going after {LONGEST_REFERENCE:,} steps. "
                        "Pass a `horizon=` of fewer."
                    )
                if not lap and probe.state in seen:
                    lap = probe.time
                seen.add(probe.state)
                yield policy[probe.state]

        run = self.play(advised())
        return self.play(run.moves[:lap], "loops") if endless and not probe.over else run

    def play(self, moves: Iterable[int], unfinished: End = "horizon") -> Run:
        """Take the moves from the start, checking each step against the table."""
        probe, table, words = self.probe, self.probe.table, self._words
        states, edges, rewards = [probe.restart()], [], []
        observations = [keep(probe.obs)]
        coarse = probe.world.state is not None  # the table's observation may differ from this one
        if probe.state not in words:
            self._note()
        for move in moves:
            edges.append(probe.take(move, True))
            states.append(probe.state)
            reward = probe.reward
            rewards.append(reward if type(reward) in (int, float) else _amount(reward))
            if coarse:
                observations.append(keep(probe.obs))
            if probe.state not in words:
                self._note()
            if probe.over:
                break
        if np.ndarray in map(type, rewards) and len(set(map(np.shape, rewards))) > 1:
            raise Error("The environment's rewards differ in shape. Give them all the same.")
        ends: dict[int, End] = {TERMINATED: "terminated", TRUNCATED: "truncated"}
        letters = [table.state_letter[states[0]], *map(table.letter.__getitem__, edges)]
        return Run(
            moves=tuple([edge % table.width for edge in edges]),
            advised=tuple(map(table.policy.__getitem__, states[:-1])),
            rewards=tuple(rewards),
            states=tuple(states),
            observations=tuple(observations if coarse else map(table.obs.__getitem__, states)),
            letters=tuple(map(table.letters.__getitem__, letters)),
            words=tuple(map(words.__getitem__, states)),
            cells=tuple(map(self._cells.__getitem__, states)) if self._cells else None,
            end=ends.get(table.end[edges[-1]], unfinished),
        )

    def _note(self) -> None:
        probe, locate = self.probe, self.probe.world.profile.locate
        if locate:
            try:
                row, column = map(int, locate(probe.obs))
            except Exception as error:
                raise probe.world.failure("`locate`", probe.obs, error) from error
            self._cells[probe.state] = row, column
        self._words[probe.state] = probe.world.words(probe.obs)

    def confirm(self, plans: Sequence[Sequence[int]], again: bool) -> list[Run]:
        """Replay each plan; and if `again`, many times where anything draws random numbers."""
        before = self.probe.world.dice.position() if again and not self.trusting else None
        played = {run.moves: run for run in self._references.values()} if self.trusting else {}
        runs = [played.get(tuple(moves)) or self.play(moves) for moves in plans]
        if again and not self.trusting:
            self._recheck(plans, before, 0)
        return runs

    def _recheck(self, runs: Sequence[Sequence[int]], before: object, least: int) -> None:
        """Replay for `least` steps, and go on if the dice have moved since `before`.

        A slow environment gets fewer replays.
        """
        probe, enough = self.probe, self.probe.steps + least
        began = time.monotonic()
        # Loaded dice don't reach every generator, and a short run seldom shows a rare slip.
        more = 0 if probe.world.stock else _RARE_STEPS // max(sum(map(len, runs)), 1)
        for _ in range(max(REPLAYS, more)):
            spent = time.monotonic() - began
            if spent > 5 or (
                (probe.steps >= enough or spent > 0.25) and probe.world.dice.position() == before
            ):
                return
            for moves in runs:
                probe.retrace(moves, thorough=probe.steps < enough)

    def outlast(self, horizon: int | None) -> None:
        """Take the longest walk that is known, in case a hidden time limit ends it."""
        probe, table = self.probe, self.probe.table
        onward = np.where(np.array(table.end) == 0, table.next, UNKNOWN).reshape(-1, table.width)
        lasts, length = np.zeros(len(table) + 1, int), min(horizon or _HIDDEN_LIMIT, _HIDDEN_LIMIT)
        lasts[UNKNOWN] = -1
        alive = len(table)
        for steps in range(1, length + 1):  # until no more states turn out to be dead ends
            lasts[:-1] = lasts[onward].max(axis=1) + 1
            before, alive = alive, int((lasts == steps).sum())
            if alive == before:
                break
        probe.restart()
        while not probe.over and probe.time < length and lasts[probe.state] > 0:
            probe.take(int(lasts[onward[probe.state]].argmax()))


def _amount(reward: Any) -> Any:
    """A reward as a float, or as a vector of its own."""
    vector = np.array(reward, float).ravel()
    return vector.item() if vector.size == 1 else vector
