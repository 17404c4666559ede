"""`load_model`: a saved model, with whether it is known to describe the environment still."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import Any

from cfpdsl.api import EXPLORING, simulator_of
from cfpdsl.core.budget import Budget, budget_of
from cfpdsl.core.guarantee import Doubt
from cfpdsl.core.values import brief
from cfpdsl.errors import CfpWarning, Error, named, printable
from cfpdsl.files import StrPath, read_json
from cfpdsl.model import stale
from cfpdsl.model.deterministic import DeterministicModel
from cfpdsl.model.stale import Relabelled, StaleModel
from cfpdsl.model.table import MASKED, Table
from cfpdsl.ops import var
from cfpdsl.pipeline import Model
from cfpdsl.sim.profile import Labels
from cfpdsl.sim.simulator import Simulator
from cfpdsl.store import schema
from cfpdsl.store.document import MAX_FILE_BYTES, blaming, need, opened
from cfpdsl.store.models import keyed_table
from cfpdsl.store.problems import actions_of
from cfpdsl.store.tables import mdp_of


def load_model(
    path: StrPath,
    env: Any,
    policy: Any,
    *,
    labels: Labels | None = None,
    state: Callable[[Any], Hashable] | None = None,
    actions: Any = None,
    budget: Budget | None = None,
    recheck: bool | None = None,
    model: Any = None,
    deterministic: bool = False,
) -> Model:
    """Read what `model.save` wrote. Raise if a few steps show that it is out of date.

    Args:
        path: The file. The seed and the horizon come from it.
        env, policy, labels, state, actions, model, deterministic: What `explore` was given.
        budget: For queries, and for exploring again; by default the one that it was explored with.
        recheck: True explores again, and raises at any difference. False vouches that nothing has
            changed. With neither, results are exact only for a stock environment that is made as it
            was, with a policy and labels that read nothing but the observation.
    """
    simulator = simulator_of(env, policy, labels, state, actions, deterministic)
    return reloaded(path, simulator, budget, recheck, model)[0]


def reloaded(
    path: StrPath,
    simulator: Simulator,
    budget: Budget | None = None,
    recheck: bool | None = None,
    given: Any = None,
) -> tuple[Model, bool]:
    """The model, and whether it was explored again."""
    saved = opened(read_json(path, MAX_FILE_BYTES), str(path), "model", schema.SavedModel)
    with blaming(str(path)):
        table, actions = keyed_table(saved), actions_of(saved.actions)
        own = Budget(**saved.budget) if saved.budget else EXPLORING
        atoms = [atom for name in saved.variables for atom in (var(name) == 0).atoms]
        simulator.labeller.prepare(atoms, simulator.actions)
    known = Model(simulator, saved.seed, budget_of(budget, own), given)
    known.horizon = saved.horizon
    try:
        if simulator.actions.plain != actions.plain:
            now, then = (
                f"{len(a)} actions, {brief(a.plain)}" for a in (simulator.actions, actions)
            )
            raise StaleModel(f"it has {now}, and had {then}")
        with simulator:
            resume = (
                _deterministic if isinstance(saved.model, schema.SavedExplored) else _stochastic
            )
            return known, not resume(known, saved, table, recheck, str(path))
    except StaleModel as error:
        raise StaleModel(
            printable(f"{path} doesn't describe what it is loaded with: {error}. ")
            + "Pass the arguments that it was explored with, or explore again."
        ) from None


def _current(known: Model, saved: schema.SavedModel, table: Table) -> bool:
    stock = saved.stock and saved.stock == stale.stock_of(known.simulator, known.seed)
    return bool(stock and stale.reapplied(table, known.simulator))


def _deterministic(known: Model, saved: Any, table: Table, recheck: bool | None, path: str) -> bool:
    """Give the model the saved table. If it is explored again instead, return False."""
    simulator, again = known.simulator, recheck or (saved.migrated and recheck is None)
    simulator.masks.on |= MASKED in table.end
    if known.stochastic:
        raise StaleModel("the environment is random, and was not")
    proven = not again and _current(known, saved, table)
    try:
        stale.spot_check(table, simulator, known.seed, saved.horizon, thorough=not proven)
    except Relabelled:
        if not saved.migrated:
            raise
        again = True
    if again:
        if not recheck:
            _warn(f"{path} is from an earlier release, and is being explored again.")
        model = known.learn(saved.horizon).model
        if not isinstance(model, DeterministicModel):
            raise StaleModel("the environment is random, and was not")
        with suppress(*[Relabelled] * saved.migrated):
            stale.compare(table, model.table, simulator, labels=not saved.migrated)
        return False
    simulator.limit = simulator.limit or saved.limit
    known.model = DeterministicModel(simulator, known.seed, table)
    known.model.explorer.covered, known.stopped = dict(saved.model.covered), saved.model.stop
    known.varying = saved.varying if simulator.unkeyed else ()
    doubts = [*saved.doubts, *[Doubt("markov")] * (saved.migrated and bool(simulator.unkeyed))]
    doubts += [Doubt("current")] * (recheck is None and not proven)
    vouched = "determinism" if simulator.deterministic else None
    known.doubts = tuple(doubt for doubt in doubts if doubt.assumption != vouched)
    return True


def _stochastic(known: Model, saved: Any, table: Table, recheck: bool | None, path: str) -> bool:
    """Keep only an estimate. A declared model is tested anew, so `exact` never rests on a file."""
    from cfpdsl.model.estimator import StochasticModel

    simulator, guarantee = known.simulator, saved.model.guarantee
    with blaming(path):
        mdp = mdp_of(saved.model.mdp, table.width)
        need(len(mdp) <= len(table), "a key for each state")
        need(guarantee.source or not guarantee.exact, "an estimate not to be exact")
    if saved.model.passed and known.given is None:
        raise Error(printable(f"{path} was explored with {named('model')}. Pass that again."))
    if guarantee.source and not known.stochastic:
        raise StaleModel("the environment's `P` was random, and no longer is")
    known.model = model = StochasticModel(simulator, known.seed, known.given)
    resumed = not (recheck or guarantee.source or (known.given is not None and model.declared))
    if resumed:
        resumed = stale.reapplied(table, simulator) is not False
        resumed = resumed and model.resume(table, mdp, saved.model.covered, guarantee, saved.limit)
        if not resumed:
            _warn(f"{path} is being sampled again: the start, the policy or the labels differ.")
        elif recheck is None and not _current(known, saved, table):
            known.doubts = (Doubt("current"),)
    known.learn(saved.horizon)
    return resumed


def _warn(text: str) -> None:
    warnings.warn(printable(text), CfpWarning, stacklevel=5)
