"""An explored model as plain data. `cfpdsl.reload` checks one against the live environment."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from cfpdsl.core.actions import Actions
from cfpdsl.core.budget import Budget
from cfpdsl.errors import Error
from cfpdsl.files import StrPath
from cfpdsl.model.stale import Prints, prints_of
from cfpdsl.model.table import FAR, TERMINATED, UNKNOWN, Table
from cfpdsl.store import tables
from cfpdsl.store.document import Node, header, write_document
from cfpdsl.store.values import column_at, encode_column

if TYPE_CHECKING:
    from cfpdsl.api import Model

_BUDGET = "states", "steps", "seconds", "memory"


@dataclass(frozen=True)
class SavedModel:
    horizon: int | None
    limit: int | None
    """The environment's time limit, as far as exploration found it out."""
    budget: Budget
    stopped: str | None
    covered: dict[int, int]
    """As in `Explorer`."""
    actions: Actions
    fingerprints: Prints
    table: Table
    """State 0 is the start."""


def save_model(model: Model, path: StrPath) -> None:
    world, table, budget = model.world, model.probe.table, model.budget
    with world:
        prints = prints_of(world, table, model.horizon or world.limit)
    keys, covered = list(table.index), model.explorer.covered
    data = header("model", "deterministic") | {
        "environment": world.title,
        "seed": world.seed,
        "horizon": model.horizon,
        "limit": world.limit,
        "budget": {name: _limit(getattr(budget, name)) for name in _BUDGET},
        "stopped": model.stopped,
        "covered": [[None if n >= FAR else n for n in pair] for pair in covered.items()],
        "actions": tables.actions_data(world.actions),
        "fingerprints": list(map(list, prints.items())),
        "keys": encode_column(keys),
        "table": tables.table_data(table),
    }
    for key in keys[0], keys[-1]:
        if not _survives(key):
            raise Error(
                f"The state key or the policy's memory, {key!r}, would not be the same once "
                "loaded. Make it of numbers, strings, arrays, enums, tuples or dataclasses."
            )
    write_document(path, data)


def _limit(value: Any) -> float | None:
    return None if value in (None, math.inf) else float(value)


def _survives(key: Any) -> bool:
    return column_at(Node(encode_column([key]), ""), 1)[0] in {key}


def model_at(root: Node) -> SavedModel:
    actions = tables.actions_at(root["actions"])
    table = tables.table_at(root["table"], len(actions))
    leads = np.asarray(table.next)
    onward = leads[(leads != UNKNOWN) & (np.asarray(table.end) != TERMINATED)]
    advised = (np.asarray(table.policy)[np.append(onward, 0)] != UNKNOWN).all()
    root["table"]["policy"].need(advised, "a move in each state where an episode goes on")
    restore_keys(root["keys"], table)
    with root["budget"].reading():
        limits: dict[str, Any] = {name: _limit(root["budget"][name].value) for name in _BUDGET}
        budget = Budget(**limits)
    covered = (pair.each(2) for pair in root["covered"].each())
    return SavedModel(
        root["horizon"].whole(1) if root["horizon"] else None,
        root["limit"].whole(1) if root["limit"] else None,
        budget,
        root["stopped"].text() if root["stopped"] else None,
        {h.whole(1) if h else FAR: k.whole(-1, FAR) if k else FAR for h, k in covered},
        actions,
        prints_at(root["fingerprints"]),
        table,
    )


def restore_keys(node: Node, table: Table) -> None:
    with node.reading():
        index = dict(zip(column_at(node, len(table)), range(len(table))))
    node.need(len(index) == len(table), "a different key for each state")
    table.index = index


def prints_at(node: Node) -> Prints:
    pairs = (pair.each(2) for pair in node.each())
    return {name.text(): digest.text() if digest else None for name, digest in pairs}
