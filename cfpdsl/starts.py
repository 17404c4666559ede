"""One question asked of many starts."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from typing import Any

from cfpdsl.answers.result import Result
from cfpdsl.answers.starts import Starts
from cfpdsl.api import simulator_of
from cfpdsl.core.budget import Budget, Meter, budget_of
from cfpdsl.core.task import FAR, Task, task_of
from cfpdsl.errors import CfpWarning, Error, whole
from cfpdsl.model.deterministic import DeterministicModel
from cfpdsl.model.diagnostics import HiddenState
from cfpdsl.pipeline import Model
from cfpdsl.sim.profile import Labels

_FULLY_CHECKED = 3  # starts whose runs are replayed many times; later ones add a replay each
Ask = Callable[[int, Meter], Result]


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
    min_probability: float | None = None,
    hindsight: bool = False,
    deterministic: bool = False,
) -> Starts:
    """`query` from the start of each of many seeds.

    Args:
        env, policy, *prefs: As `query` takes them.
        seeds: A list of seeds, or a count of them from 0.
        share: Whether the starts use one model, which is right only if the state key tells apart
            all that differs between seeds. By default that is believed of an environment's own key.
        budget: Bounds the whole call, and is divided evenly among the seeds.
        labels, goal, require, horizon, state, max_deviations, actions, min_probability, hindsight,
        deterministic: As `query` takes them.
    """
    listed = seeds if isinstance(seeds, Iterable) else range(whole("seeds", seeds, 1))
    chosen = list(dict.fromkeys(whole("seeds", seed, 0) for seed in listed))
    if not chosen:
        raise Error("`seeds=` is empty.")
    task = task_of(prefs, require, goal, horizon, max_deviations, min_probability)
    simulator = simulator_of(env, policy, labels, state, actions, deterministic)
    simulator.labeller.prepare(task.atoms, simulator.actions)
    budget, outcomes = budget_of(budget, Budget()), dict[int, Result | Error]()
    model = Model(simulator, chosen[0], budget, hindsight=hindsight).from_seed
    with simulator, Meter(budget, simulator).running() as meter:
        share = simulator.own_key if share is None else share
        if share and model(chosen[0]).method == "pareto":
            with suppress(HiddenState):
                outcomes = _each(chosen, _sharing(task, model), meter, HiddenState)
        outcomes = outcomes or _each(chosen, lambda seed, m: model(seed).answer(task, m), meter)
    starts = Starts(outcomes, [seed for seed in chosen if seed not in outcomes])
    for text in sorted(set.intersection(*(set(result.warnings) for result in starts.values()))):
        warnings.warn(text, CfpWarning, stacklevel=2)
    return starts


def _each(
    seeds: list[int], ask: Ask, meter: Meter, *fatal: type[Error]
) -> dict[int, Result | Error]:
    """Give each seed an even share, and ask again for those that it cut short if more is left."""
    outcomes: dict[int, Result | Error] = {}
    while seeds:
        before, cut = (meter.steps_left / len(seeds), meter.seconds_left / len(seeds)), []
        for done, seed in enumerate(seeds):
            if outcomes and (meter.interrupted or min(meter.steps_left, meter.seconds_left) <= 0):
                return outcomes
            try:
                outcomes[seed] = result = ask(seed, meter.part(1 / (len(seeds) - done)))
                stop = result.guarantee.stop
                cut += [seed] * bool(stop and stop.reason in ("steps", "seconds"))
            except fatal:
                raise
            except Error as error:
                outcomes[seed] = error
        left = meter.steps_left, meter.seconds_left
        seeds = cut if all(now >= 2 * len(cut) * was for now, was in zip(left, before)) else []
    return outcomes


def _sharing(task: Task, model_of: Callable[[int], Model]) -> Ask:
    last: DeterministicModel | None = None
    by_start: dict[int, Result] = {}

    def ask(seed: int, meter: Meter) -> Result:
        nonlocal last
        model = model_of(seed)
        if last is None:
            by_start.clear()
        shared = last.from_seed(seed) if last else DeterministicModel(model.simulator, seed)
        start = shared.recorder.restart()
        if start in by_start:
            for answer in () if model.simulator.stock else by_start[start]:
                shared.recorder.retrace(shared.indices(answer.run), thorough=True)
            return by_start[start]
        if shared.table.closed:
            shared.explorer.covered[FAR] = FAR
        shared.trusting, model.model = len(by_start) >= _FULLY_CHECKED, shared
        try:
            result = model.answer(task, meter)
        finally:
            last = shared if model.model is shared and not shared.doubts else None
        if not result.analysis.valuations:  # a search took over, so the table is of no use
            last = None
        if result.exact:
            by_start[start] = result
        return result

    return ask
