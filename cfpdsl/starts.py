"""One question asked of many starts."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from typing import Any

from cfpdsl.answers.result import Result
from cfpdsl.answers.survey import Survey
from cfpdsl.api import Model, query, world_of
from cfpdsl.core.budget import INTERRUPTED, Budget
from cfpdsl.core.task import Request, request
from cfpdsl.errors import CfpWarning, Error
from cfpdsl.learn.pareto.solver import Exact
from cfpdsl.model.diagnostics import HiddenState, RandomEnvironment
from cfpdsl.model.recorder import Probe
from cfpdsl.model.signs import declares_chance
from cfpdsl.model.table import Table
from cfpdsl.sim.profile import Labels
from cfpdsl.sim.simulator import World, whole

_FULLY_CHECKED = 3  # starts whose runs are replayed many times; later ones add a replay each


def over_starts(
    env: Any,
    policy: Any,
    *prefs: Any,
    seeds: int | Iterable[int],
    share: bool | None = None,
    labels: Labels | None = None,
    goal: Any = None,
    require: Any = (),
    horizon: int | None = None,
    state: Callable[[Any], Hashable] | None = None,
    max_deviations: int | None = None,
    actions: Any = None,
    budget: Budget | None = None,
) -> Survey:
    """`query` from the start of each seed, or of the first so many.

    With `share`, the starts use one model, which is right only if the state key tells apart all
    that differs between seeds. By default that is believed of an environment's own key alone.
    """
    listed = seeds if isinstance(seeds, Iterable) else range(whole("seeds", seeds, 1))
    chosen = [whole("seeds", seed, 0) for seed in listed]
    if not chosen:
        raise Error("`seeds=` is empty.")
    asked = request(prefs, require, goal, horizon, max_deviations)
    world = world_of(env, policy, labels, state, actions, chosen[0])
    world.labeller.check(asked.atoms, world.actions)

    def alone(seed: int) -> Result:
        return query(
            env, policy, *prefs, labels=labels, goal=goal, require=require, horizon=horizon,
            seed=seed, state=state, max_deviations=max_deviations, actions=actions, budget=budget,
        )  # fmt: skip

    outcomes, unshareable = {}, (HiddenState, RandomEnvironment)
    share = share or (share is None and world.own_key)
    if share and not declares_chance(world):
        with suppress(*unshareable):
            outcomes = _each(chosen, _sharing(world, asked, budget), unshareable)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", CfpWarning)
        survey = Survey(outcomes or _each(chosen, alone, ()))
    for text in sorted(set.intersection(*(set(r.question.warnings) for r in survey.values()))):
        warnings.warn(text, CfpWarning, stacklevel=2)
    return survey


def _each(
    seeds: list[int], ask: Callable[[int], Result], fatal: tuple[type[Error], ...]
) -> dict[int, Result | Error]:
    outcomes: dict[int, Result | Error] = {}
    for seed in seeds:
        try:
            outcomes[seed] = result = ask(seed)
            if result.stopped == INTERRUPTED:
                break
        except fatal:
            raise
        except Error as error:
            outcomes[seed] = error
    return outcomes


def _sharing(world: World, asked: Request, budget: Budget | None) -> Callable[[int], Result]:
    table = Table(len(world.actions))
    by_start: dict[int, Result] = {}

    def ask(seed: int) -> Result:
        with world.seeded(seed) as seeded:
            probe = Probe(seeded, table)
            start = probe.restart()
        if start not in by_start:
            model = Model(seeded, budget, probe)
            model.replayer.trusting = len(by_start) >= _FULLY_CHECKED
            by_start[start] = model.answer(asked, Exact())
        elif not seeded.stock:
            with seeded:
                for answer in by_start[start]:
                    probe.retrace(answer.run.moves, thorough=True)
        return by_start[start]

    return ask
