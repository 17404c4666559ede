"""Whether a table that was explored earlier still describes an environment and a policy.

A few steps can only refute that. It is proven for a stock environment that is made as it was, if
the user's own functions give what they gave on every stored observation.
"""

from __future__ import annotations

import json
import random
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from importlib.metadata import version
from itertools import islice
from typing import Any

from cfpdsl.core.step import Valuation
from cfpdsl.core.task import FAR
from cfpdsl.core.values import brief
from cfpdsl.errors import Error
from cfpdsl.model.recorder import Recorder
from cfpdsl.model.table import MASKED, TERMINATED, UNKNOWN, Table
from cfpdsl.sim.labels import Labeller
from cfpdsl.sim.profile import Profile
from cfpdsl.sim.simulator import Simulator

_WALKS, _WALK_STEPS, _SUSPECTS, _BATCH = 4, 50, 2, 4096
Suspects = Iterator[tuple[int, bool | None]]
"""The states on whose stored observation a function gives something else (False), or fails."""


class StaleModel(Error):
    """A saved model is of another environment, policy or labelling than it is loaded with."""


class Relabelled(StaleModel):
    """Its labels or its keys differ, as a release's ready ones may from an earlier release's."""


def stock_of(simulator: Simulator, seed: int) -> str | None:
    """All that makes a stock environment what it is, with the names of the user's labels."""
    spec, given = getattr(simulator.env, "spec", None), simulator.labeller.given
    package = type(simulator.layers[-1]).__module__.partition(".")[0]
    if spec is None or not (simulator.stock or package == "cfpdsl"):
        return None
    wrappers = [(wrapper.entry_point, wrapper.kwargs) for wrapper in spec.additional_wrappers]
    if not all(name.startswith("gymnasium.") and kwargs is not None for name, kwargs in wrappers):
        return None
    grid, modules = simulator.grid(seed), {package, "gymnasium"} - {"cfpdsl"}
    parts = {
        "id": spec.id,
        "arguments": {name: x for name, x in spec.kwargs.items() if name != "render_mode"},
        "limit": spec.max_episode_steps,
        "wrappers": wrappers,
        "map": grid and grid.rows,
        "versions": {m: sys.modules[m].__version__ for m in modules}
        | {"cfpdsl": version("cfpdsl")},
        "labels": sorted(given) if isinstance(given, Mapping) else given is not None,
        "state": simulator.state is not None,
    }
    try:
        return json.dumps(parts, sort_keys=True)
    except TypeError:  # an argument is an object, which may have changed in any way
        return None


def reapplied(table: Table, simulator: Simulator) -> bool | None:
    """Whether the user's policy, labels and key give what the table holds; None if that is unknown.

    They are asked about each stored observation, with the environment's attributes hidden, since
    what reads those can't be asked about a state that the environment is not in.
    """
    labeller = Labeller(simulator.labeller.given, Profile())
    with _hidden(simulator.layers):
        firsts = [next(states, (0, True))[1] for states in _suspects(table, simulator, labeller)]
    unknown = None in firsts or simulator.reference.stateful or labeller.step_tests
    return False if False in firsts else None if unknown else True


@contextmanager
def _hidden(layers: Sequence[Any]) -> Iterator[None]:
    attributes = [dict(vars(layer)) for layer in layers]
    try:
        for layer in layers:
            vars(layer).clear()
        yield
    finally:
        for layer, own in zip(layers, attributes):
            vars(layer).update(own)


def _suspects(table: Table, simulator: Simulator, labeller: Labeller) -> list[Suspects]:
    """Those of the policy, of these labels, and of the user's key."""
    obs, memory, policy, ahead = table.obs, table.memory, simulator.reference, dict[int, Any]()

    def acts(state: int) -> bool:
        if table.policy[state] == UNKNOWN:
            return True
        if policy.batch and state not in ahead:
            batch = slice(state, state + _BATCH)
            ahead.update(enumerate(policy.batch(memory[batch], obs[batch]), state))
        action = ahead.pop(state) if policy.batch else policy.act(memory[state], obs[state])
        return simulator.actions.find(action) == table.policy[state]

    def labels(state: int) -> bool:
        stored = table.valuations[table.bare.get(state, table.state_valuation[state])]
        now = labeller.of_state(obs[state])
        return now == stored or not any(map(defines, _difference(now, stored)))

    @cache
    def defines(label: str) -> bool:
        name = label.partition("=")[0].partition("[")[0]
        return labeller.declares(name) or (labeller.open and name != "obs")

    def keys(state: int) -> bool:
        return table.index.get(simulator.full_key(obs[state], memory[state])) == state

    def failing(test: Callable[[int], bool]) -> Suspects:
        for state in range(len(table)):
            try:
                same: bool | None = test(state)
            except Exception:  # a visit to the state shows whether that is a real failure
                same = None
            if not same:
                yield state, same

    labelled = labeller is simulator.labeller or labeller.given is not None
    return list(map(failing, [acts, *[labels] * bool(labelled), *[keys] * bool(simulator.state)]))


def spot_check(
    table: Table, simulator: Simulator, seed: int, horizon: int | None, thorough: bool
) -> None:
    """Raise if the reference's run or a few walks show a difference. `thorough` visits suspects."""
    recorder, rng, width = Recorder(simulator, seed), random.Random(0), table.width

    def walk(indices: Iterable[int]) -> None:
        recorder.restart()
        try:
            for index in indices:
                if recorder.over or recorder.time >= (horizon or FAR):
                    break
                if recorder.table.end[recorder.state * width + index] != MASKED:
                    recorder.take(index)
        finally:  # a difference says more than a failure that comes of it
            compare(table, recorder.table, simulator)

    steps = min(len(table), simulator.limit or FAR, 10_000)
    walk(recorder.table.policy[recorder.state] for _ in range(steps))
    each = _suspects(table, simulator, simulator.labeller) if thorough else ()
    suspects = [state for states in each for state, _ in islice(states, _SUSPECTS) if state]
    routes = table.routes(0) if suspects else {}
    for state in suspects:
        edges = (s * width + index for s in routes for index in range(width))
        if (last := next((e for e in edges if table.next[e] == state), None)) is not None:
            recorder.retrace([*table.route(routes, last // width), last % width], thorough=False)
            compare(table, recorder.table, simulator)
    for _ in range(_WALKS):
        walk(rng.randrange(width) for _ in range(_WALK_STEPS))


def _difference(ours: Valuation, theirs: Valuation) -> list[str]:
    """The labels, and the numbers as labels, that only one of the two has."""
    numbers = (f"{name}={x}" for name, x in set(ours.values) ^ set(theirs.values))
    return [] if ours == theirs else sorted({*(ours.labels ^ theirs.labels), *numbers})


def compare(old: Table, new: Table, simulator: Simulator, labels: bool = True) -> None:
    """Raise at the first state or transition that both tables know, and that they disagree on."""
    number, names = [old.index.get(key) for key in new.index], simulator.actions.names
    if number[0] != 0:
        if brief(new.obs[0]) == brief(old.obs[0]):
            raise Relabelled("the start's key, or the policy's memory there, is not what it was")
        starts = brief(new.obs[0]), brief(old.obs[0])
        raise StaleModel("the environment starts in {}, and did in {}".format(*starts))

    def same_labels(where: str, ours: int, theirs: int) -> None:
        now = new.valuations[ours]
        if labels and (gap := _difference(now, old.valuations[theirs])):
            holds = "holds" if gap[0] in _difference(now, Valuation()) else "doesn't hold"
            raise Relabelled(f"the labels have changed: {gap[0]} now {holds} {where}")

    for state, then in enumerate(number):
        if then is None:
            continue
        here = f"in state {brief(new.obs[state])}"
        same_labels(here, new.state_valuation[state], old.state_valuation[then])
        index, was = new.policy[state], old.policy[then]
        if index != was and UNKNOWN not in (index, was):
            raise StaleModel(f"{here} the policy chooses {names[index]}, and chose {names[was]}")
        for index in range(new.width):
            edge, before = state * new.width + index, then * new.width + index
            to, went, step = new.next[edge], old.next[before], f"action {names[index]} {here}"
            if UNKNOWN in (to, went) or new.end[edge] == old.end[before] == MASKED:
                continue
            for end, verb in ((MASKED, "is masked"), (TERMINATED, "terminates")):
                if (new.end[edge] == end) != (old.end[before] == end):
                    now = "now" if new.end[edge] == end else "no longer"
                    raise StaleModel(f"{step} {now} {verb}")
            if number[to] != went:
                raise StaleModel(
                    f"{step} leads to {brief(new.obs[to])}, and led to {brief(old.obs[went])}"
                    if brief(new.obs[to]) != brief(old.obs[went])
                    else f"after {step}, the key or the policy's memory is not what it was"
                )
            if (
                new.valuation[edge] != new.state_valuation[to]
                or old.valuation[before] != old.state_valuation[went]
            ):
                same_labels(f"after {step}", new.valuation[edge], old.valuation[before])
            pays, paid = new.reward[edge], old.reward[before]
            timed = (
                simulator.profile.timed_rewards or edge in new.unsteady or before in old.unsteady
            )
            if abs(pays - paid) > 0 and not timed:
                raise StaleModel(f"{step} pays {pays:g}, and paid {paid:g}")
