"""Checks that the state key hides nothing, by reaching known states through new histories."""

from __future__ import annotations

import copy
import random
import time
from collections.abc import Iterator
from contextlib import suppress

from cfpdsl.errors import Error
from cfpdsl.model.budget import Budget, Meter
from cfpdsl.model.doubts import HiddenState
from cfpdsl.model.explorer import Explorer
from cfpdsl.model.probe import Probe
from cfpdsl.model.table import TERMINATED, UNKNOWN

_LEAST_STEPS, _MOST_STEPS = 300, 10_000


def audit(explorer: Explorer, horizon: int | None, meter: Meter) -> None:
    """Check what has been learnt since the last audit. A contradiction raises."""
    merges, explorer.probe.merges = explorer.probe.merges, 0
    if not merges:  # no two histories have met, so no key can have mixed them up
        return
    steps = _LEAST_STEPS if meter.stopped else max(_LEAST_STEPS, min(2 * merges, 1000), merges)
    most = _MOST_STEPS // 5 if explorer.probe.world.own_key else _MOST_STEPS
    _wander(explorer.probe, horizon, min(steps, most), max(1, meter.elapsed / 4))
    if not meter.stopped:
        _cross_examine(explorer, horizon, max(2, 3 * meter.elapsed))


def _wander(probe: Probe, horizon: int | None, steps: int, seconds: float) -> None:
    """Walk at random over known edges, with a leaning to those not yet crossed."""
    table, draw, crossed = probe.table, random.Random(0).random, set()
    deadline = time.monotonic() + seconds
    probe.restart()
    for _ in range(steps):
        first = probe.state * table.width
        known = [e for e in range(first, first + table.width) if table.next[e] != UNKNOWN]
        if probe.over or probe.time == horizon or not known:
            probe.restart()
        elif time.monotonic() > deadline:
            return
        else:
            edge = known[int(draw() * len(known))]
            if edge in crossed:
                edge = known[int(draw() * len(known))]
            crossed.add(edge)
            probe.take(edge - first, True)


def _cross_examine(explorer: Explorer, horizon: int | None, seconds: float) -> None:
    """Explore again with the suspect attributes in the key, and replay where the tables differ."""
    probe, world = explorer.probe, explorer.probe.world
    suspects, probe.attributes = probe.attributes.suspects() if probe.attributes else [], None
    if not suspects:
        return
    finer = copy.copy(world)
    finer.key = lambda obs: (world.key(obs), *(suspect.read() for suspect in suspects))
    second = Explorer(Probe(finer))
    second.probe.attributes = None
    meter = Meter(Budget(None, 50_000 + 20 * probe.table.known, seconds), second.probe)
    with meter.spending(), suppress(Error):  # say, an attribute that outlives a reset
        second.probe.restart()
        second.explore(max(0, explorer.known(horizon)), horizon, meter)
    names = " or ".join(f"`{suspect.name}`" for suspect in suspects[:4])
    for moves in _disagreements(probe, second.probe):
        try:
            probe.retrace(moves, thorough=True)
        except HiddenState as error:
            raise HiddenState(f"{error}\nWhat is missing may be {names}.") from None


def _disagreements(ours: Probe, finer: Probe) -> Iterator[list[int]]:
    """The shortest histories whose last step the two tables record differently."""
    a, b = ours.table, finer.table
    remembers = ours.world.policy.remember is not None
    twin = [a.index.get((key[0][0], key[1]) if remembers else key[0]) for key in b.index]  # type: ignore[index]
    came = {finer.start: UNKNOWN}
    for state in (queue := [finer.start]):
        for move in range(a.width if (same := twin[state]) is not None else 0):
            mine, theirs = same * a.width + move, state * a.width + move  # type: ignore[operator]
            to = b.next[theirs]
            if to == UNKNOWN or a.next[mine] == UNKNOWN:
                continue
            if (
                twin[to] != a.next[mine]
                or (a.end[mine] == TERMINATED) != (b.end[theirs] == TERMINATED)
                or a.letters[a.letter[mine]] != b.letters[b.letter[theirs]]
                or (not b.end[theirs] and a.policy[a.next[mine]] != b.policy[to])
            ):
                moves, edge = [], theirs
                while edge != UNKNOWN:
                    moves.append(edge % a.width)
                    edge = came[edge // a.width]
                yield moves[::-1]
            elif to not in came and not b.end[theirs]:
                came[to] = theirs
                queue.append(to)
