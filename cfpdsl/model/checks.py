"""The assumptions of a deterministic model: each is refuted, discharged, or left in doubt."""

from __future__ import annotations

import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from operator import itemgetter
from typing import Any

from cfpdsl.core.budget import Meter
from cfpdsl.core.guarantee import Doubt
from cfpdsl.errors import Error
from cfpdsl.model.diagnostics import REPLAYS, HiddenState
from cfpdsl.model.explorer import Explorer
from cfpdsl.model.markov import Attribute
from cfpdsl.model.recorder import Recorder
from cfpdsl.model.signs import declares_determinism
from cfpdsl.model.table import MASKED, TERMINATED, UNKNOWN

_WALK = 300, 10_000  # the fewest and the most steps of the random walk
_NOISY_STEPS = 1_500  # of replays, where something draws random numbers
_POLICY_CALLS = 50, 2_000  # at the start: at least, and if it draws random numbers
_REFINING = 100_000, 30  # the steps with a finer key: this many, and more for each known edge


def check_policy(recorder: Recorder, meter: Meter) -> None:
    """Ask the reference the same thing many times. A contradiction raises."""
    start = recorder.restart()
    for call in range(_POLICY_CALLS[1]):
        if call == _POLICY_CALLS[0] and not recorder.simulator.drew():
            return
        if call % 10 == 9:
            meter.check()
        recorder.check_policy(start, recorder.table.memory[start], recorder.obs)


def in_doubt(recorder: Recorder, search: bool = False) -> bool:
    """Whether the steps so far are not known to be deterministic."""
    simulator = recorder.simulator
    if simulator.deterministic or not simulator.drew(search):
        return False
    trusted = recorder.trusts_p and not simulator.policy_drew
    return not (trusted and declares_determinism(simulator, recorder.table))


def replay(recorder: Recorder, runs: Sequence[Sequence[int]], meter: Meter) -> None:
    """Take these runs again: once, or many times with fresh draws if anything draws."""
    steps = max(sum(map(len, runs)), 1)
    for _ in range(max(REPLAYS, _NOISY_STEPS // steps) if in_doubt(recorder) else 1):
        for indices in runs:
            meter.check()
            recorder.retrace(indices, thorough=True)


def walk(recorder: Recorder, horizon: int | None, meter: Meter) -> None:
    """Cross known edges by new histories, with a leaning to those not yet crossed."""
    table, simulator = recorder.table, recorder.simulator
    steps = max(_WALK[0], min(2 * recorder.merges, 1000), recorder.merges)
    if in_doubt(recorder):
        steps = max(_NOISY_STEPS, 10 * table.known)
    elif not recorder.merges:  # until two histories have met, no key can have mixed them up
        return
    draw, crossed = random.Random(0).random, set()
    recorder.restart()
    for _ in range(min(steps, _WALK[1] // (5 if simulator.stock else 1))):
        first = recorder.state * table.width
        row = range(first, first + table.width)
        known = [e for e in row if table.next[e] != UNKNOWN and table.end[e] != MASKED]
        if simulator.steps >= meter.due:
            meter.check()
        if recorder.over or recorder.time == horizon or not known:
            recorder.restart()
        else:
            edge = known[int(draw() * len(known))]
            if edge in crossed:
                edge = known[int(draw() * len(known))]
            crossed.add(edge)
            recorder.take(edge - first, True)


def markov_doubt(explorer: Explorer, horizon: int | None, meter: Meter) -> Doubt | None:
    """Explore again with the varying attributes in the key, and replay where the models differ.

    A real contradiction raises. If that exploration doesn't finish, the key stays in doubt.
    """
    recorder, simulator = explorer.recorder, explorer.recorder.simulator
    if recorder.markov is None:
        return None
    recorder.markov.end_episode()
    if not (varying := list(recorder.markov.varying)):
        return None
    doubt, key = Doubt("markov", tuple(a.name for a in varying)), simulator.key
    second = Explorer(Recorder(simulator, recorder.seed))
    second.jumps = False  # a snapshot may leave out the very thing in question
    stage = meter.part(steps=_REFINING[0] + _REFINING[1] * recorder.table.known)
    stage.size, bound = second.recorder.size, max(0, explorer.known(horizon))
    simulator.key = _finer(key, varying)
    try:
        with suppress(Error), stage.spending():  # say, an attribute that outlives a reset
            second.recorder.restart()
            second.explore(bound, horizon, stage)
    finally:
        simulator.key, recorder.over = key, True
    coarser = (lambda key: (key[0][0], key[1])) if simulator.reference.stateful else itemgetter(0)
    agree = True
    for indices in _disagreements(recorder, second.recorder, coarser):
        try:
            recorder.retrace(indices, thorough=True)
        except HiddenState as error:
            names = " or ".join(f"`{name}`" for name in doubt.subjects[:4])
            raise HiddenState(f"{error}\nWhat is missing may be {names}.") from None
        agree = False
    return None if agree and second.known(second.reach(horizon)) >= bound else doubt


def _finer(key: Callable[[Any], Any], attributes: list[Attribute]) -> Callable[[Any], Any]:
    return lambda obs: (key(obs), *[attribute.read() for attribute in attributes])


def _disagreements(
    ours: Recorder, second: Recorder, our_key: Callable[[Any], Any]
) -> Iterator[list[int]]:
    """The shortest histories whose last step the two tables record differently."""
    a, b = ours.table, second.table
    twin = [a.index.get(our_key(key), UNKNOWN) for key in b.index]
    routes = b.routes(second.start) if second.start != UNKNOWN else {}
    for state in routes:
        for index in range(a.width if twin[state] != UNKNOWN else 0):
            mine, theirs = twin[state] * a.width + index, state * a.width + index
            to = b.next[theirs]
            if to == UNKNOWN or a.next[mine] == UNKNOWN:
                continue
            if MASKED in (a.end[mine], b.end[theirs]):
                if a.end[mine] != b.end[theirs]:
                    yield b.route(routes, state)
                continue
            a.paid(mine, b.reward[theirs])
            if (
                twin[to] != a.next[mine]
                or (a.end[mine] == TERMINATED) != (b.end[theirs] == TERMINATED)
                or a.valuations[a.valuation[mine]] != b.valuations[b.valuation[theirs]]
                or (not b.end[theirs] and a.policy[a.next[mine]] not in (b.policy[to], UNKNOWN))
            ):
                yield [*b.route(routes, state), index]
