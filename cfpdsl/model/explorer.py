"""Directed exploration: each transition once, those nearest to the reference first."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from heapq import heappop, heappush

from cfpdsl.core.budget import Meter
from cfpdsl.core.values import weigh
from cfpdsl.model.recorder import Probe
from cfpdsl.model.table import FAR, UNKNOWN


class Explorer:
    """Learns, round by round, every run with at most so many deviations.

    With snapshots it jumps to each untried move. Without, it walks on to the nearest one.
    """

    def __init__(self, probe: Probe) -> None:
        self.probe, self.table = probe, probe.table
        self.jumps = probe.world.profile.snapshot is not None
        self.covered: dict[int, int] = {}
        """By horizon, the deviations up to which every run is known; FAR if all are."""
        self.looked = False
        """Whether it has tried to explore past the horizon."""
        self._saved: dict[int, tuple[object, int]] = {}
        self._stride = 1
        self._last_round = 0  # the edges known after it
        # For each state, upper bounds that a survey makes exact, and the last edge of a short path.
        self._cost: list[int] = []
        self._depth: list[int] = []
        self._via: list[int] = []
        self._bound = self._horizon = FAR

    def known(self, horizon: int | None) -> int:
        """Every run within the horizon with at most this many deviations is in the table."""
        return max((k for h, k in self.covered.items() if h >= (horizon or FAR)), default=-1)

    def doubt(self) -> None:
        """Forget what rests on counts of deviations, after the table was put right."""
        self.covered = {horizon: k for horizon, k in self.covered.items() if k == FAR}

    def widen(self, horizon: int | None, most: int, meter: Meter) -> bool:
        """Explore one more round, within `most` deviations. False if there was nothing left."""
        known = self.known(self._reach(horizon))
        if known >= most:
            return False
        self.explore(min(known + self._stride, most), horizon, meter)
        edges, self._last_round = self._last_round, self.table.known
        # Narrow rounds waste steps on the way out; wide ones overshoot where the space branches.
        self._stride = min(2 * self._stride, FAR) if self.table.known < 5 * edges else 1
        return True

    def explore(self, bound: int, horizon: int | None, meter: Meter) -> None:
        """Learn every run within the horizon that has at most `bound` deviations."""
        self._bound, self._meter = bound, meter
        while True:
            self._horizon = self._reach(horizon)
            targets, nearest, beyond = self._survey()
            if not targets:
                break
            (self._jump if self.jumps else self._walk)(targets)
        self.covered[self._horizon if beyond else FAR] = nearest - 1 if nearest < FAR else FAR
        if self.known(None) == FAR:
            self._saved.clear()

    def follow(self, scripts: Sequence[Mapping[int, int]], length: int, meter: Meter) -> None:
        """Run the reference once for each script, which overrides its move at some steps."""
        probe, table = self.probe, self.table
        self._meter = meter
        self._pad()
        for group in [scripts] if self.jumps else [[script] for script in scripts]:
            walkers = [(script, probe.restart()) for script in group]
            with probe.batching(self.jumps):
                for time in range(length):
                    going, walkers = walkers, []
                    for script, state in going:
                        move = script.get(time, table.policy[state])
                        edge = state * table.width + move
                        if not self.jumps:
                            self._take(move)
                        elif table.next[edge] == UNKNOWN:
                            self._try(state, move)
                        if not (table.end[edge] if self.jumps else probe.over):
                            walkers.append((script, table.next[edge]))
                    probe.advise_waiting()

    def _reach(self, horizon: int | None) -> int:
        """How deep to go: a walk can't pass the time limit, and a jump can."""
        return min(horizon or FAR, FAR if self.jumps else self.probe.world.limit or FAR)

    def _pad(self) -> None:
        for column in (self._cost, self._depth, self._via):
            column += [FAR] * (len(self.table) - len(column))

    def _survey(self) -> tuple[list[int], int, bool]:
        """Work out each state's depth and cost.

        Gives the states with a move to try, shallowest first; the fewest deviations that reach an
        untried move; and whether the horizon hides one.
        """
        table, start = self.table, self.probe.start
        width, policy = table.width, table.policy
        onward = [UNKNOWN - 1 if end else to for to, end in zip(table.next, table.end)]
        self._depth = depth = [FAR] * len(table)
        self._via = via = [FAR] * len(table)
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
        targets = [state for state in within if self._untried(state) != UNKNOWN]
        return targets, nearest, len(within) < len(unfinished)

    def _untried(self, state: int) -> int:
        """A move that this round has yet to try in the state."""
        cost, table = self._cost[state], self.table
        if cost > self._bound or self._depth[state] >= self._horizon:
            return UNKNOWN
        first = state * table.width
        if cost == self._bound:
            move = table.policy[state]
            return move if table.next[first + move] == UNKNOWN else UNKNOWN
        row = table.next[first : first + table.width]
        return row.index(UNKNOWN) if UNKNOWN in row else UNKNOWN

    def _take(self, move: int) -> bool:
        """Take a step, and say whether it found a better way to where it led."""
        probe, cost, depth = self.probe, self._cost, self._depth
        if probe.steps >= self._meter.due:
            self._meter.check()
        state = probe.state
        edge = probe.take(move)
        to = probe.state
        if to >= len(depth):
            self._pad()
        if self.table.end[edge]:
            return False
        better = False
        if depth[state] + 1 < depth[to]:
            depth[to], self._via[to], better = depth[state] + 1, edge, True
        if (spent := cost[state] + (move != self.table.policy[state])) < cost[to]:
            cost[to], better = spent, True
        return better

    def _jump(self, wave: list[int]) -> None:
        probe = self.probe
        with probe.batching(True):
            while wave:
                reached = []
                for state in wave:
                    while (move := self._untried(state)) != UNKNOWN:
                        if self._try(state, move):
                            reached.append(probe.state)
                probe.advise_waiting()
                wave = reached

    def _try(self, state: int, move: int) -> bool:
        """Take a move from a snapshot of the state, and keep one of where it leads."""
        probe, saved = self.probe, self._saved
        if state not in saved:
            self._fetch(state)
        probe.restore(state, saved[state])
        better = self._take(move)
        if not probe.over and probe.state not in saved:
            saved[probe.state] = probe.save()
        return better

    def _fetch(self, state: int) -> None:
        """Make a snapshot of a state that was found without one."""
        probe, saved = self.probe, self._saved
        if not saved:
            start = probe.restart()
            saved[start] = probe.save()
            probe.snapshot_bytes = 150 + weigh(saved[start][0])
        edges = []
        while state not in saved:
            edges.append(self._via[state])
            state = edges[-1] // self.table.width
        for edge in reversed(edges):
            self._try(*divmod(edge, self.table.width))

    def _walk(self, targets: list[int]) -> None:
        """Try moves until none is in sight, or the paths are due for a survey."""
        probe, table, depth = self.probe, self.table, self._depth
        waiting = [(depth[state], state) for state in targets]
        revisions, due = table.revisions, probe.steps + table.known + 500
        probe.over = probe.over or not probe.real
        while table.revisions == revisions:
            going = not probe.over and probe.time < self._horizon
            if going and (move := self._untried(probe.state)) != UNKNOWN:
                path = [move]
            else:
                while waiting and self._untried(waiting[0][1]) == UNKNOWN:
                    heappop(waiting)
                if not waiting:
                    return
                path = self._nearest(waiting[0][0]) if going else []
                if not path:
                    if probe.steps > due:
                        return
                    path = table.route(self._via, waiting[0][1])
                    probe.restart()
            for move in path:
                if self._take(move):
                    heappush(waiting, (depth[probe.state], probe.state))
                if probe.over:
                    break

    def _nearest(self, rival: int) -> list[int]:
        """The way to the nearest untried move, unless starting over in `rival` steps is as good."""
        table, width = self.table, self.table.width
        here = self.probe.state
        came = {here: UNKNOWN}
        level = [here]
        for _ in range(min(rival + 1, self._horizon - self.probe.time - 1)):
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
