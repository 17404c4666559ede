"""Tells a time limit that the environment doesn't declare from a state that truncates."""

from __future__ import annotations

import random
from typing import TYPE_CHECKING

from cfpdsl.model.table import FAR, GOES_ON, TRUNCATED

if TYPE_CHECKING:
    from cfpdsl.model.recorder import Probe

_WITNESSES = 6  # the different states that must be truncated at one time, for want of better proof


class Clock:
    """A limit taken on weak evidence would hide longer runs, so in doubt the state is blamed."""

    def __init__(self, probe: Probe) -> None:
        self.probe = probe
        self.lasted = 0
        """The most steps after which an episode has gone on."""
        self.jumped: set[int] = set()
        """The edges that were truncated after a snapshot, where the time means nothing."""
        self._unsure: dict[int, int] = {}  # edges blamed on the state, with the time of it

    def truncated(self, edge: int, known: bool) -> None:
        probe, table, time = self.probe, self.probe.table, self.probe.time
        if time == probe.world.limit or table.end[edge] == TRUNCATED:
            return
        if time > self.lasted and self._is_limit(edge):
            self._set_limit(time)
        else:
            self._unsure[edge], table.end[edge] = time, TRUNCATED
            table.revisions += known

    def excuses(self, edge: int) -> bool:
        """Whether a time limit explains that an edge was truncated once, and is not now."""
        time = self._unsure.get(edge, 0)
        if time > max(self.lasted, self.probe.time):
            self._set_limit(time)
        return self.probe.table.end[edge] == GOES_ON

    def recheck(self) -> None:
        """Take each doubtful edge again in a real episode, by the shortest way that is known."""
        probe, table = self.probe, self.probe.table
        doubtful = self.jumped | {edge for edge, time in self._unsure.items() if time > self.lasted}
        routes = table.routes(probe.start) if doubtful else {}
        for state in routes:
            for edge in doubtful.intersection(
                range(state * table.width, (state + 1) * table.width)
            ):
                moves = [*table.route(routes, state), edge % table.width]
                if len(moves) < min(self._unsure.get(edge, FAR), probe.world.limit or FAR):
                    probe.retrace(moves, thorough=False)
                    if edge in self.jumped and not probe.over:  # its snapshots don't stop the clock
                        self.jumped.clear()
                        return self.recheck()
        self.jumped.clear()

    def _set_limit(self, time: int) -> None:
        table = self.probe.table
        self.probe.world.limit = time
        table.revisions += 1
        for edge in [edge for edge, then in self._unsure.items() if then == time]:
            table.end[edge] = GOES_ON
            del self._unsure[edge]

    def _is_limit(self, edge: int) -> bool:
        table, history = self.probe.table, self.probe.history()
        sooner = table.route(table.routes(self.probe.start), edge // table.width)
        if len(sooner) + 1 < len(history):
            return self._end([*sooner, history[-1]]) is None
        rng, ends = random.Random(0), set()
        for attempt in range(4 * _WITNESSES):
            step = len(history) - 1 if attempt < 2 else rng.randrange(len(history))
            other = [*history[:step], rng.randrange(table.width), *history[step + 1 :]]
            if (end := self._end(other)) is None:
                return False
            if end[0] == len(history):
                ends.add(end[1])
            if len(ends) == _WITNESSES:
                return True
        return False

    def _end(self, moves: list[int]) -> tuple[int, object] | None:
        """When and where these moves are truncated; time 0 if they terminate; None if neither."""
        world = self.probe.world
        world.reset()
        for time, move in enumerate(moves, 1):
            obs, _, terminated, truncated, _ = world.env.step(world.actions.values[move])
            if terminated or truncated:
                return 0 if terminated else time, world.key(obs)
        return None
