"""An explored model as plain data. `cfpdsl.reload` checks one against the live environment."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from cfpdsl.errors import Error
from cfpdsl.files import StrPath, strict_json
from cfpdsl.model.deterministic import DeterministicModel
from cfpdsl.model.stale import stock_of
from cfpdsl.model.table import MASKED, TERMINATED, UNKNOWN, Table
from cfpdsl.store import schema, tables
from cfpdsl.store.document import Data, need, sealed, write_document
from cfpdsl.store.problems import actions_data
from cfpdsl.store.values import decode_column, encode_column

if TYPE_CHECKING:
    from cfpdsl.pipeline import Model


def save_model(known: Model, path: StrPath) -> None:
    simulator, model, doubts = known.simulator, known.model, known.doubts
    with simulator:
        stock = stock_of(simulator, known.seed)
    data: Data
    varying = known.varying
    if isinstance(model, DeterministicModel):
        table, doubts, covered = model.table, (*doubts, *model.doubts), model.explorer.covered
        if model.recorder.markov:
            varying += tuple(attribute.name for attribute in model.recorder.markov.varying)
        data = {"type": "deterministic", "covered": list(covered.items()), "stop": known.stopped}
    elif model is not None and model.mdp is not None:
        table, passed = model.sampler.table, bool(model.given is not None and model.declared)
        data = {"type": "stochastic", "mdp": tables.mdp_data(model.mdp), "covered": model.horizon}
        data |= {"guarantee": model.guarantee, "passed": passed}
    else:
        raise Error("A query has refuted this model, so there is nothing to save.")
    keys = list(table.index)
    for key in keys[0], keys[-1]:
        if decode_column(strict_json(encode_column([key])), 1)[0] not in {key}:
            raise Error(
                f"The state key or the policy's memory, {key!r}, would not be the same once "
                "loaded. Make it of numbers, strings, arrays, enums, tuples or dataclasses."
            )
    body = {
        "environment": simulator.title,
        "stock": None if any(doubt.assumption == "current" for doubt in doubts) else stock,
        "seed": known.seed,
        "horizon": known.horizon,
        "limit": simulator.limit,
        "budget": {name: None if x == math.inf else x for name, x in vars(known.budget).items()},
        "doubts": [doubt for doubt in dict.fromkeys(doubts) if doubt.assumption != "current"],
        "actions": actions_data(simulator.actions),
        "variables": simulator.labeller.adopted,
        "keys": encode_column(keys),
        "table": tables.table_data(table),
        "model": data,
        "varying": varying,
    }
    write_document(path, sealed("model", body))


def keyed_table(saved: schema.SavedModel) -> Table:
    """The model's table, whose state 0 is the start."""
    table = tables.table_of(saved.table, len(saved.actions.values))
    table.index = dict(zip(decode_column(saved.keys, len(table)), range(len(table))))
    need(len(table) == saved.table.states, "a different key for each state")
    leads, ends = np.asarray(table.next), np.asarray(table.end)
    onward = np.append(leads[(leads != UNKNOWN) & (ends != TERMINATED) & (ends != MASKED)], 0)
    need((np.asarray(table.policy)[onward] != UNKNOWN).all(), "an action wherever a run goes on")
    return table
