"""An explored model as plain data. `cfpdsl.reload` checks one against the live environment."""

from __future__ import annotations

import math
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from cfpdsl.answers.store import tables
from cfpdsl.answers.store.document import Node, header, opened, read_json, write_document
from cfpdsl.answers.store.values import column_at, encode_column
from cfpdsl.errors import Error
from cfpdsl.files import StrPath
from cfpdsl.model.actions import Actions
from cfpdsl.model.budget import Budget
from cfpdsl.model.table import FAR, TERMINATED, UNKNOWN, Table


@dataclass(frozen=True)
class SavedModel:
    environment: str
    seed: int
    horizon: int | None
    limit: int | None
    """The environment's time limit, as far as exploration found it out."""
    budget: Budget
    stopped: str | None
    covered: dict[int, int]
    """As in `Explorer`."""
    actions: Actions
    fingerprints: dict[str, str | None]
    """None for a part that changes from one episode to the next."""
    table: Table
    """State 0 is the start."""


def write_model(path: StrPath, model: SavedModel) -> None:
    keys = list(model.table.index)
    data = header("model", "deterministic") | {
        "environment": model.environment,
        "seed": model.seed,
        "horizon": model.horizon,
        "limit": model.limit,
        "budget": {name: _limit(x) for name, x in asdict(model.budget).items()},
        "stopped": model.stopped,
        "covered": [[None if n >= FAR else n for n in pair] for pair in model.covered.items()],
        "actions": tables.actions_data(model.actions),
        "fingerprints": list(map(list, model.fingerprints.items())),
        "keys": encode_column(keys),
        "table": tables.table_data(model.table),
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


def read_model(path: StrPath) -> SavedModel:
    root = opened(read_json(path), str(path), "model", ["deterministic"])
    actions = tables.actions_at(root["actions"])
    table = tables.table_at(root["table"], len(actions))
    count, leads = len(table), np.asarray(table.next)
    onward = leads[(leads != UNKNOWN) & (np.asarray(table.end) != TERMINATED)]
    advised = (np.asarray(table.policy)[np.append(onward, 0)] != UNKNOWN).all()
    root["table"]["policy"].need(advised, "a move in each state where an episode goes on")
    with root["keys"].reading():
        table.index = dict(zip(column_at(root["keys"], count), range(count)))
    root["keys"].need(len(table.index) == count, "a different key for each state")
    with root["budget"].reading():
        nodes = {name: root["budget"][name] for name in ("states", "steps", "seconds", "memory")}
        limits: dict[str, Any] = {k: _limit(n.value) for k, n in nodes.items()}
        budget = Budget(**limits)
    covered = (pair.each(2) for pair in root["covered"].each())
    prints = (pair.each(2) for pair in root["fingerprints"].each())
    return SavedModel(
        root["environment"].text(),
        root["seed"].whole(),
        root["horizon"].whole(1) if root["horizon"] else None,
        root["limit"].whole(1) if root["limit"] else None,
        budget,
        root["stopped"].text() if root["stopped"] else None,
        {h.whole(1) if h else FAR: k.whole(-1, FAR) if k else FAR for h, k in covered},
        actions,
        {name.text(): digest.text() if digest else None for name, digest in prints},
        table,
    )
