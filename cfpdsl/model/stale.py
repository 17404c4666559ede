"""Whether a table that was explored earlier still describes an environment and a policy."""

from __future__ import annotations

import random
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any

from cfpdsl.core.values import brief
from cfpdsl.errors import Error
from cfpdsl.model.fingerprint import fingerprint
from cfpdsl.model.recorder import Probe
from cfpdsl.model.table import TERMINATED, UNKNOWN, Table
from cfpdsl.sim.simulator import World

_SAMPLE_STEPS = 200
_SUSPECTS = 2
_BATCH = 4096
_ON_STEP = "step label"

Prints = dict[str, str | None]
"""A digest for each part of a world; None for one that changes from one episode to the next."""


class StaleModel(Error):
    """A saved model is of another environment, policy or labelling than it is loaded with."""


def prints_of(world: World, table: Table, horizon: int | None) -> Prints:
    before = fingerprints(world)[0]
    Probe(world).retrace(_reference_moves(table, horizon), thorough=False)
    after = fingerprints(world)[0]
    return {name: digest if before.get(name) == digest else None for name, digest in after.items()}


def changes(table: Table, saved: Prints, horizon: int | None, world: World) -> list[str]:
    """Raise if a few steps show a difference. Else name what has changed and is not cleared."""
    probe, rng = Probe(world), random.Random(0)
    reference = _reference_moves(table, horizon)

    def try_out(moves: Sequence[int]) -> None:
        probe.retrace(moves, thorough=False)
        compare(table, probe.table, world)

    try_out(reference)
    cleared = set()
    for part, suspects in _suspects(table, world).items():
        found = list(islice(suspects, _SUSPECTS))
        for state in found:
            try_out(_path(table, state))
        if not found:
            cleared.add(part)
    for _ in range(4):
        start = reference[: rng.randrange(min(len(reference), _SAMPLE_STEPS // 4) + 1)]
        try_out([*start, *rng.choices(range(table.width), k=_SAMPLE_STEPS // 4 - len(start))])
    try_out(reference)

    now, read_env = fingerprints(world)
    cleared -= read_env  # what reads the environment can't be asked about a state it is not in
    if world.policy.remember:
        cleared.discard("policy")
    if any(name.startswith(_ON_STEP) for name in (*now, *saved)):
        cleared.discard("labels")
    return [
        name
        for name in now | saved
        if saved.get(name, "absent") not in (None, now.get(name))
        and name.partition(".")[0] not in cleared
    ]


def fingerprints(world: World) -> tuple[dict[str, str], set[str]]:
    """The digests at the start of an episode, and the arguments that refer to the environment."""
    world.reset()
    given = {"policy": world.policy, "labels": world.labeller.given, "state": world.state}
    digests = {f"{_ON_STEP} {name}": "" for name, _ in world.labeller.step_tests}
    read_env: set[str] = set()
    for depth, layer in enumerate(reversed(world.layers)):
        others = [other for other in world.layers if other is not layer]
        digests |= fingerprint(f"wrapper {depth}" if depth else "env", layer, others)[0]
    for name, value in given.items():
        parts, touches = fingerprint(name, value, world.layers)
        digests |= parts
        read_env |= {name} if touches else set()
    return digests, read_env


def _suspects(table: Table, world: World) -> dict[str, Iterator[int]]:
    """For each argument, the states whose stored observation now gives something else."""

    def differing(give: Callable[[int], Any], stored: Callable[[int], Any]) -> Iterator[int]:
        for state in range(len(table)):
            try:
                same = give(state) == stored(state)
            except Exception:  # the state is visited, and a real failure is reported there
                same = False
            if not same:
                yield state

    obs, memory, policy, ahead = table.obs, table.memory, world.policy, dict[int, Any]()

    def advice(state: int) -> int | None:
        if table.policy[state] == UNKNOWN:
            return UNKNOWN
        if not policy.batch:
            return world.advise(memory[state], obs[state])
        if state not in ahead:
            ahead.update(enumerate(policy.batch(obs[state : state + _BATCH]), state))
        return world.actions.find(ahead.pop(state))

    def number(state: int) -> int | None:
        return table.index.get(world.full_key(obs[state], memory[state]))

    return {
        "policy": differing(advice, table.policy.__getitem__),
        "labels": differing(
            lambda state: world.labeller.of_state(obs[state]),
            lambda state: table.letters[table.state_letter[state]],
        ),
        "state": differing(number, int),
    }


def _reference_moves(table: Table, horizon: int | None) -> list[int]:
    moves: dict[int, int] = {}
    state = 0
    while state != UNKNOWN and state not in moves and len(moves) != horizon:
        moves[state] = table.policy[state]
        edge = state * table.width + moves[state]
        state = UNKNOWN if table.end[edge] else table.next[edge]
    return list(moves.values())


def _path(table: Table, target: int) -> list[int]:
    """The fewest moves from the start to a state, by a step that goes on where there is one."""
    routes = table.routes(0)
    if target in routes:
        return table.route(routes, target)
    edges = (s * table.width + move for s in routes for move in range(table.width))
    last = next((edge for edge in edges if table.next[edge] == target), None)
    return [] if last is None else [*table.route(routes, last // table.width), last % table.width]


def compare(old: Table, new: Table, world: World) -> None:
    """Raise at the first state or transition that both tables know, and that they disagree on."""
    number, names = [old.index.get(key) for key in new.index], world.actions.names
    if number[0] != 0:
        starts = brief(new.obs[0]), brief(old.obs[0])
        if starts[0] == starts[1]:
            raise StaleModel("the start's key, or the policy's memory there, is not what it was")
        raise StaleModel("the environment starts in {}, and did in {}".format(*starts))

    def labels(where: str, ours: int, theirs: int) -> None:
        if gap := sorted(new.letters[ours] ^ old.letters[theirs]):
            now = "holds" if gap[0] in new.letters[ours] else "doesn't hold"
            raise StaleModel(f"the labels have changed: {gap[0]} now {now} {where}")

    for state, then in enumerate(number):
        if then is None:
            continue
        here = f"in state {brief(new.obs[state])}"
        labels(here, new.state_letter[state], old.state_letter[then])
        move, was = new.policy[state], old.policy[then]
        if move != was and UNKNOWN not in (move, was):
            raise StaleModel(f"{here} the policy chooses {names[move]}, and chose {names[was]}")
        for move in range(new.width):
            edge, before = state * new.width + move, then * new.width + move
            to, went = new.next[edge], old.next[before]
            if UNKNOWN in (to, went):
                continue
            step = f"action {names[move]} {here}"
            if number[to] != went:
                raise StaleModel(
                    f"{step} leads to {brief(new.obs[to])}, and led to {brief(old.obs[went])}"
                    if brief(new.obs[to]) != brief(old.obs[went])
                    else f"after {step}, the key or the policy's memory is not what it was"
                )
            if (new.end[edge] == TERMINATED) != (old.end[before] == TERMINATED):
                now = "now" if new.end[edge] == TERMINATED else "no longer"
                raise StaleModel(f"{step} {now} terminates")
            if (
                new.letter[edge] != new.state_letter[to]
                or old.letter[before] != old.state_letter[went]
            ):
                labels(f"after {step}", new.letter[edge], old.letter[before])
            pays, paid = new.reward[edge], old.reward[before]
            timed = world.profile.timed_rewards or edge in new.unsteady or before in old.unsteady
            if abs(pays - paid) > 0 and not timed:
                raise StaleModel(f"{step} pays {pays:g}, and paid {paid:g}")
