"""Directed exploration: each transition once, those nearest to the reference first."""

from __future__ import annotations

from contextlib import suppress
from heapq import heappop, heappush
from typing import Any

import numpy as np

from cfpdsl.core.budget import Meter
from cfpdsl.core.task import FAR
from cfpdsl.core.values import weigh
from cfpdsl.errors import Error
from cfpdsl.model.recorder import Recorder
from cfpdsl.model.table import UNKNOWN


class Explorer:
    """Learns, round by round, every run with at most so many deviations.

    With snapshots it jumps to each untried action. Without, it walks on to the nearest one.
    """

    def __init__(self, recorder: Recorder) -> None:
        self.recorder, self.table = recorder, recorder.table
        self.jumps = recorder.simulator.profile.snapshot is not None
        self.covered: dict[int, int] = {}
        """By horizon, the deviations up to which every run is known; FAR if all are."""
        self._looked = False
        self._saved: dict[int, tuple[object, int, Any]] = {}
        self._stride, self._detours = 1, 0
        self._free = True  # whether it may pass the round's bound on deviations
        self._last_round = 0  # the edges known after it
        # For each state, upper bounds that a survey makes exact, and the last edge of a short path.
        self._cost: list[int] = []
        self._depth: list[int] = []
        self._via: list[int] = []
        self._surveyed: Any = None  # the edges as they were when the depths were last made exact
        self._unfinished: list[int] = []
        self._bound = self._horizon = FAR

    def known(self, horizon: int | None) -> int:
        """Every run within the horizon with at most this many deviations is in the table."""
        return max((k for h, k in self.covered.items() if h >= (horizon or FAR)), default=-1)

    def doubt(self) -> None:
        """Forget what rests on counts of deviations, after the table was put right."""
        self.covered = {horizon: k for horizon, k in self.covered.items() if k == FAR}

    def widen(self, horizon: int | None, most: int, meter: Meter) -> bool:
        """Explore one more round, within `most` deviations. False if there was nothing left."""
        known = self.known(self.reach(horizon))
        if known >= most:
            return False
        self._free = most == FAR
        self.explore(min(known + self._stride, most), horizon, meter)
        edges, self._last_round = self._last_round, self.table.known
        # Narrow rounds waste steps on the way out; wide ones overshoot where the space branches.
        self._stride = min(2 * self._stride, FAR) if self.table.known < 5 * edges else 1
        return True

    def explore(self, bound: int, horizon: int | None, meter: Meter) -> None:
        """Learn every run within the horizon that has at most `bound` deviations."""
        self._bound, self._meter = bound, meter
        meter.size, meter.status = (
            self.recorder.size,
            lambda: f"exploring: {len(self.table):,} states",
        )
        while True:
            self._horizon = self.reach(horizon)
            targets, nearest, beyond = self._survey()
            if not targets:
                break
            (self._jump if self.jumps else self._walk)(targets)
        self.covered[self._horizon if beyond else FAR] = nearest - 1 if nearest < FAR else FAR
        if self.known(None) == FAR:
            self._saved.clear()

    def look_beyond(self, horizon: int | None, meter: Meter) -> None:
        """Explore a little past the horizon, to be able to say what a longer one would allow."""
        if self._looked or not horizon or self.known(horizon) < FAR or self.known(None) == FAR:
            return
        self._looked, stage = True, meter.part(steps=max(20_000, self.table.known))
        # No answer lies out there, so the environment or the policy may well fail there.
        with suppress(Error), self.recorder.simulator.unlimited(), stage.spending():
            self.explore(FAR, None, stage)
        self.recorder.over = True

    def reach(self, horizon: int | None) -> int:
        """How deep to go: a walk can't pass the time limit, and a jump can."""
        return min(horizon or FAR, FAR if self.jumps else self.recorder.simulator.limit or FAR)

    def _pad(self) -> None:
        for column in (self._cost, self._depth, self._via):
            column += [FAR] * (len(self.table) + 256 - len(column))

    def _survey(self) -> tuple[list[int], int, bool]:
        """Work out each state's depth and cost.

        Gives the states with an action to try, shallowest first; the fewest deviations that reach
        an untried action; and whether the horizon hides one.
        """
        table, start = self.table, self.recorder.start
        width, policy = table.width, table.policy
        leads = np.where(table.end, UNKNOWN - 1, table.next)
        onward = leads.tolist()
        if not np.array_equal(leads, self._surveyed):
            self._surveyed, self._unfinished = leads, self._find_depths(onward)
        depth, unfinished = self._depth, self._unfinished
        within = [state for state in unfinished if depth[state] < self._horizon]
        self._cost = cost = [0 if self._bound == FAR else FAR] * len(table)
        level, deviations = [start] if within and self._bound < FAR else [], 0
        while level:
            following: list[int] = []
            for state in level:
                while state >= 0 and cost[state] == FAR:
                    cost[state] = deviations
                    following += onward[state * width : (state + 1) * width]
                    state = onward[state * width + policy[state]]
            level, deviations = following, deviations + 1
        nearest = min(
            (cost[s] + (onward[s * width + policy[s]] != UNKNOWN) for s in within), default=FAR
        )
        targets = [s for s in within if cost[s] <= self._bound and self._untried(s) != UNKNOWN]
        return targets, nearest, len(within) < len(unfinished)

    def _find_depths(self, onward: list[int]) -> list[int]:
        """Search breadth first. Gives the states that have an unknown edge."""
        start, width = self.recorder.start, self.table.width
        self._depth = depth = [FAR] * len(self.table)
        self._via = via = [FAR] * len(self.table)
        depth[start], via[start] = 0, UNKNOWN
        order, unfinished = [start], []
        for state in order:
            row = onward[state * width : (state + 1) * width]
            if UNKNOWN in row:
                unfinished.append(state)
            for to in row:
                if to >= 0 and depth[to] == FAR:
                    depth[to], via[to] = depth[state] + 1, state * width + row.index(to)
                    order.append(to)
        return unfinished

    def _untried(self, state: int) -> int:
        """An action that this round has yet to try in the state."""
        cost, table = self._cost[state], self.table
        if cost > self._bound or self._depth[state] >= self._horizon:
            return UNKNOWN
        first = state * table.width
        if cost == self._bound:
            action = table.policy[state]
            return action if table.next[first + action] == UNKNOWN else UNKNOWN
        row = table.next[first : first + table.width]
        return row.index(UNKNOWN) if UNKNOWN in row else UNKNOWN

    def _take(self, action: int) -> bool:
        """Take a step, and say whether it found a better way to where it led."""
        recorder, cost, depth = self.recorder, self._cost, self._depth
        if recorder.simulator.steps >= self._meter.due:
            self._meter.check()
        state = recorder.state
        edge = recorder.take(action)
        to = recorder.state
        if to >= len(cost):
            self._pad()
        if self.table.end[edge]:
            return False
        better = False
        if depth[state] + 1 < depth[to]:
            depth[to], self._via[to], better = depth[state] + 1, edge, True
        if (spent := cost[state] + (action != self.table.policy[state])) < cost[to]:
            cost[to], better = spent, True
        return better

    def _jump(self, wave: list[int]) -> None:
        recorder = self.recorder
        with recorder.batching():
            while wave:
                reached = []
                for state in wave:
                    while (action := self._untried(state)) != UNKNOWN:
                        if self._try(state, action):
                            reached.append(recorder.state)
                recorder.propose_waiting()
                wave = reached

    def _try(self, state: int, action: int) -> bool:
        """Take an action from a snapshot of the state, and keep one of where it leads."""
        recorder, saved = self.recorder, self._saved
        if state not in saved:
            self._fetch(state)
        recorder.restore(state, saved[state])
        better = self._take(action)
        if not recorder.over and recorder.state not in saved:
            saved[recorder.state] = recorder.save()
        return better

    def _fetch(self, state: int) -> None:
        """Make a snapshot of a state that was found without one."""
        recorder, saved = self.recorder, self._saved
        if not saved:
            start = recorder.restart()
            saved[start] = recorder.save()
            recorder.snapshot_bytes = 150 + weigh(saved[start][0])
        edges = []
        while state not in saved:
            edges.append(self._via[state])
            state = edges[-1] // self.table.width
        for edge in reversed(edges):
            self._try(*divmod(edge, self.table.width))

    def _walk(self, targets: list[int]) -> None:
        """Try actions until none is in sight, or the paths are due for a survey."""
        recorder, table, depth = self.recorder, self.table, self._depth
        waiting = [(depth[state], state) for state in targets]
        revisions, due = table.revisions, recorder.simulator.steps + table.known + 500
        recorder.over = recorder.over or not recorder.real
        while table.revisions == revisions:
            going = not recorder.over and recorder.time < self._horizon
            if going and (action := self._untried(recorder.state)) != UNKNOWN:
                path, self._detours = [action], 0
            else:
                while waiting and self._untried(waiting[0][1]) == UNKNOWN:
                    heappop(waiting)
                if not waiting:
                    return
                path = self._onward(waiting[0][0]) if going else []
                if not path:
                    if recorder.simulator.steps > due:
                        return
                    path = table.route(self._via, waiting[0][1])
                    recorder.restart()
            for action in path:
                if self._take(action):
                    heappush(waiting, (depth[recorder.state], recorder.state))
                if recorder.over:
                    break

    def _onward(self, rival: int) -> list[int]:
        """Where to walk from here, if not to reset and take `rival` steps.

        Deep in a long episode, a few transitions that this round doesn't need are cheaper than a
        reset: one of them usually leads back. Without them a round takes quadratic time.
        """
        table, most = self.table, 4 * self.table.width
        if self._free and rival > 2 * most and self._detours < most:
            first = self.recorder.state * table.width
            row = table.next[first : first + table.width]
            if UNKNOWN in row:
                self._detours += 1
                return self._nearest(2) or [row.index(UNKNOWN)]
        return self._nearest(rival)

    def _nearest(self, rival: int) -> list[int]:
        """The path to the nearest untried action, unless a reset and `rival` steps are as good."""
        table, width = self.table, self.table.width
        here = self.recorder.state
        came = {here: UNKNOWN}
        level = [here]
        for _ in range(min(rival + 1, self._horizon - self.recorder.time - 1)):
            following = []
            for state in level:
                for edge in range(state * width, (state + 1) * width):
                    to = table.next[edge]
                    if to in came or to == UNKNOWN or table.end[edge]:
                        continue
                    came[to] = edge
                    following.append(to)
                    if self._untried(to) != UNKNOWN:
                        return table.route(came, to)
            level = following
            if not level or len(came) > 4 * rival + 30:
                break
        return []
