"""Tells a time limit that the environment doesn't declare from a state that truncates."""

from __future__ import annotations

import random
from typing import TYPE_CHECKING

from cfpdsl.core.task import FAR
from cfpdsl.model.table import GOES_ON, TRUNCATED

if TYPE_CHECKING:
    from cfpdsl.model.recorder import Recorder

_WITNESSES = 6  # the different states that must be truncated at one time, for want of better proof


class Clock:
    """A limit taken on weak evidence would hide longer runs, so in doubt the state is blamed."""

    def __init__(self, recorder: Recorder) -> None:
        self.recorder = recorder
        self.lasted = 0
        """The most steps after which an episode has gone on."""
        self.jumped: set[int] = set()
        """The edges that were truncated after a snapshot, where the time means nothing."""
        self._unsure: dict[int, int] = {}  # edges blamed on the state, with the time of it

    def truncated(self, edge: int, known: bool) -> None:
        recorder, table, time = self.recorder, self.recorder.table, self.recorder.time
        if time == recorder.simulator.limit or table.end[edge] == TRUNCATED:
            return
        if time > self.lasted and self._is_limit(edge):
            self._set_limit(time)
        else:
            self._unsure[edge], table.end[edge] = time, TRUNCATED
            table.revisions += known

    def excuses(self, edge: int) -> bool:
        """Whether a time limit explains that an edge was truncated once, and is not now."""
        time = self._unsure.get(edge, 0)
        if time > max(self.lasted, self.recorder.time):
            self._set_limit(time)
        return self.recorder.table.end[edge] == GOES_ON

    def recheck(self) -> None:
        """Take each doubtful edge again in a real episode, by the shortest way that is known."""
        recorder, table = self.recorder, self.recorder.table
        doubtful = self.jumped | {edge for edge, time in self._unsure.items() if time > self.lasted}
        routes = table.routes(recorder.start) if doubtful else {}
        for state in routes:
            for edge in doubtful.intersection(
                range(state * table.width, (state + 1) * table.width)
            ):
                actions = [*table.route(routes, state), edge % table.width]
                if len(actions) < min(self._unsure.get(edge, FAR), recorder.simulator.limit or FAR):
                    recorder.retrace(actions, thorough=False)
                    if (
                        edge in self.jumped and not recorder.over
                    ):  # its snapshots don't stop the clock
                        self.jumped.clear()
                        return self.recheck()
        self.jumped.clear()

    def _set_limit(self, time: int) -> None:
        table = self.recorder.table
        self.recorder.simulator.limit = time
        table.revisions += 1
        for edge in [edge for edge, then in self._unsure.items() if then == time]:
            table.end[edge] = GOES_ON
            del self._unsure[edge]

    def _is_limit(self, edge: int) -> bool:
        table, history = self.recorder.table, self.recorder.history()
        sooner = table.route(table.routes(self.recorder.start), edge // table.width)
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

    def _end(self, actions: list[int]) -> tuple[int, object] | None:
        """When and where these actions are truncated; time 0 if they terminate; None if neither."""
        simulator = self.recorder.simulator
        simulator.restart(self.recorder.seed)
        for time, action in enumerate(actions, 1):
            if simulator.masks.on and action not in simulator.masks.allowed(simulator.last.mask):
                return 0, None
            step = simulator.step(simulator.actions.values[action])
            if step.terminated or step.truncated:
                return 0 if step.terminated else time, simulator.key(step.obs)
        return None
