"""Checks on the whole table: that no edge is random, and that the state key hides nothing."""

from __future__ import annotations

import copy
import random
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from operator import itemgetter
from typing import Any

from cfpdsl.core.budget import INTERRUPTED, Budget, Meter
from cfpdsl.errors import Error
from cfpdsl.model.diagnostics import REPLAYS, HiddenState, RandomEnvironment
from cfpdsl.model.explorer import Explorer
from cfpdsl.model.markov import Attribute
from cfpdsl.model.recorder import Probe
from cfpdsl.model.table import TERMINATED, UNKNOWN

UNCLEARED = "the checks could not rule out that the state key misses"
_LEAST_STEPS, _MOST_STEPS = 300, 10_000


def audit(explorer: Explorer, horizon: int | None, meter: Meter, exact: bool) -> str | None:
    """Check what has been learnt since the last audit. A contradiction raises.

    The check is brief if the budget is spent and nothing will be called exact. Gives a reason not
    to call anything exact, if there is one.
    """
    probe, seconds = explorer.probe, max(2, 3 * meter.elapsed)
    brief = meter.stopped == INTERRUPTED or (meter.stopped and not exact)
    probe.timer.recheck()
    if probe.table.known == probe.audited[0]:
        return None
    doubt = None
    if probe.merges:  # until two histories have met, no key can have mixed them up
        most = _LEAST_STEPS if brief else _MOST_STEPS // (5 if probe.world.stock else 1)
        steps = max(_LEAST_STEPS, min(2 * probe.merges, 1000), probe.merges)
        _wander(probe, horizon, min(steps, most), max(1, meter.elapsed / 4))
    if not (brief or probe.world.stock):
        _retry_draws(explorer, horizon, seconds)
        if probe.merges:
            doubt = _cross_examine(explorer, horizon, seconds)
    probe.merges, probe.drawing = 0, []
    probe.audited = probe.table.known, probe.world.dice.elsewhere()
    return doubt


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


def _retry_draws(explorer: Explorer, horizon: int | None, seconds: float) -> None:
    """Learn the edges that drew random numbers again and again, and see that nothing changes."""
    probe, table = explorer.probe, explorer.table
    edges, deadline = probe.drawing, time.monotonic() + seconds

    def relearn(forgotten: list[int], closely: bool = False) -> Probe:
        second = Probe(probe.world, table.without(forgotten))
        second.sense = probe.world.dice.position if closely else second.sense
        _explore_again(explorer, second, horizon, max(1e-3, deadline - time.monotonic()))
        for moves in _disagreements(probe, second, lambda key: key):
            for _ in range(REPLAYS):
                probe.retrace(moves, thorough=True)
            raise RandomEnvironment("The environment is random: a step had more than one effect.")
        return second

    if probe.world.dice.elsewhere() != probe.audited[1]:  # find out whether any step draws there
        every = [edge for edge, to in enumerate(table.next) if to != UNKNOWN]
        edges = sorted({*edges, *relearn(every, closely=True).drawing}.intersection(every))
    for _ in range(min(REPLAYS, 6 + 1_000 // len(edges)) if edges else 0):
        if time.monotonic() < deadline:
            relearn(edges)


def _cross_examine(explorer: Explorer, horizon: int | None, seconds: float) -> str | None:
    """Look into the suspect attributes. Say so if one could not be cleared."""
    probe = explorer.probe
    suspects, probe.attributes = probe.attributes.suspects() if probe.attributes else [], None
    flags = [suspect for suspect in suspects if not suspect.is_clock]
    if flags and not _examine(explorer, flags, horizon, max(10, seconds)):
        return f"{UNCLEARED} {_names(flags)}, which varies within a state. Add it to `state=`"
    if flags != suspects:  # every state at every time is seldom within reach: this is a sample
        _examine(explorer, suspects, horizon, seconds)
    return None


def _examine(
    explorer: Explorer, suspects: list[Attribute], horizon: int | None, seconds: float
) -> bool:
    """Explore again with these in the key, and replay where the tables differ. True if whole."""
    probe, world, whole = explorer.probe, explorer.probe.world, True
    finer = copy.copy(world)
    finer.key = lambda obs: (world.key(obs), *(suspect.read() for suspect in suspects))
    second = Probe(finer)
    with suppress(Error):  # say, an attribute that outlives a reset
        # A jump stops the clock, and a snapshot may leave out the very thing in question.
        whole = _explore_again(explorer, second, horizon, seconds, jumps=False)
    coarser = (lambda key: (key[0][0], key[1])) if world.policy.remember else itemgetter(0)
    for moves in _disagreements(probe, second, coarser):
        try:
            probe.retrace(moves, thorough=True)
        except HiddenState as error:
            raise HiddenState(f"{error}\nWhat is missing may be {_names(suspects)}.") from None
    return whole


def _names(suspects: list[Attribute]) -> str:
    return " or ".join(f"`{suspect.name}`" for suspect in suspects[:4])


def _explore_again(
    first: Explorer, probe: Probe, horizon: int | None, seconds: float, jumps: bool = True
) -> bool:
    probe.attributes, explorer = None, Explorer(probe)
    explorer.jumps &= jumps
    meter = Meter(Budget(None, 100_000 + 30 * first.table.known, seconds), probe)
    with meter.spending():
        probe.restart()
        explorer.explore(max(0, first.known(horizon)), horizon, meter)
    if meter.stopped == INTERRUPTED:
        raise KeyboardInterrupt
    return not meter.stopped


def _disagreements(
    ours: Probe, second: Probe, our_key: Callable[[Any], Any]
) -> Iterator[list[int]]:
    """The shortest histories whose last step the two tables record differently."""
    a, b = ours.table, second.table
    twin = [a.index.get(our_key(key), UNKNOWN) for key in b.index]
    routes = b.routes(second.start) if second.start != UNKNOWN else {}
    for state in routes:
        for move in range(a.width if twin[state] != UNKNOWN else 0):
            mine, theirs = twin[state] * a.width + move, state * a.width + move
            to = b.next[theirs]
            if to == UNKNOWN or a.next[mine] == UNKNOWN:
                continue
            a.paid(mine, b.reward[theirs])
            if (
                twin[to] != a.next[mine]
                or (a.end[mine] == TERMINATED) != (b.end[theirs] == TERMINATED)
                or a.letters[a.letter[mine]] != b.letters[b.letter[theirs]]
                or (not b.end[theirs] and a.policy[a.next[mine]] not in (b.policy[to], UNKNOWN))
            ):
                yield [*b.route(routes, state), move]
