"""A deterministic table and an MDP as plain data."""

from __future__ import annotations

import math
from array import array
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import numpy as np

from cfpdsl.core.step import Letter, Valuation
from cfpdsl.model.mdp import Mdp
from cfpdsl.model.table import MASKED, UNKNOWN, Table
from cfpdsl.store import schema
from cfpdsl.store.document import Data, need
from cfpdsl.store.values import decode_column, encode_column, pack, unpack

_BY_STATE = {"state_valuation": "i", "policy": "i"}
_BY_EDGE = {"next": "i", "valuation": "i", "reward": "d", "end": "b"}


@lru_cache(maxsize=4096)
def _sorted(labels: Letter) -> tuple[str, ...]:
    return tuple(sorted(labels))


def valuations_data(valuations: Iterable[Valuation]) -> list[Any]:
    return [(_sorted(labels), values) for labels, values in valuations]


def valuations_of(saved: schema.Valuations) -> list[Valuation]:
    """A valuation with a NaN equals another only if it is the one NaN object."""
    return [
        Valuation(frozenset(labels), tuple((k, x if x == x else math.nan) for k, x in values))
        for labels, values in saved
    ]


def table_data(table: Table) -> Data:
    """All but the keys, which only a live environment can be asked for."""
    return {
        "states": len(table),
        "valuations": valuations_data(table.valuations),
        **{name: pack(np.asarray(getattr(table, name))) for name in _BY_STATE | _BY_EDGE},
        "bare": list(table.bare.items()),
        "unsteady": [(edge, *paid) for edge, paid in table.unsteady.items()],
        "observations": encode_column(table.obs),
        "memory": encode_column(table.memory),
    }


def table_of(saved: schema.SavedTable, width: int) -> Table:
    """A table in which each state's key is its number."""
    table, count = Table(width), saved.states
    arrays = _arrays(saved, count, count * width, width)
    known = arrays["next"] != UNKNOWN
    need((arrays["valuation"][known] >= 0).all(), "a valuation for each known transition")
    for name, values in arrays.items():
        setattr(table, name, array(values.dtype.char, values.tobytes()))
    for valuation in valuations_of(saved.valuations):
        table.intern(valuation)
    need(len(table.valuations) == len(saved.valuations), "distinct valuations")
    table.known, table.bare = int((known & (arrays["end"] != MASKED)).sum()), dict(saved.bare)
    table.index = dict(zip(range(count), range(count)))
    table.unsteady = {edge: (least, most) for edge, least, most in saved.unsteady}
    need(all(edge < known.size for edge in table.unsteady), "`unsteady` to name transitions")
    table.obs = decode_column(saved.observations, count)
    table.memory = decode_column(saved.memory, count)
    return table


def mdp_data(mdp: Mdp) -> Data:
    names = "first", "probability", *_BY_STATE, *_BY_EDGE
    return {
        "valuations": valuations_data(mdp.valuations),
        **{name: pack(getattr(mdp, name)) for name in names},
        "observations": encode_column(mdp.observations),
        "words": mdp.words,
        "cells": mdp.cells,
    }


def mdp_of(saved: schema.SavedMdp, width: int) -> Mdp:
    states = len(saved.words)
    first = _array(saved, "first", "q", states * width + 1, 0, 2**31)
    need(first[0] == 0 <= np.diff(first).min(), "`first` to rise from 0")
    mdp = saved.make(
        Mdp,
        width=width,
        first=first,
        probability=_array(saved, "probability", "d", int(first[-1]), 0, 1 + 1e-9),
        valuations=tuple(valuations_of(saved.valuations)),
        observations=tuple(decode_column(saved.observations, states)),
        **_arrays(saved, states, int(first[-1]), width),
    )
    sums = np.bincount(mdp.pair, mdp.probability, states * width)[np.diff(first) > 0]
    need(np.allclose(sums, 1), "probabilities that sum to 1")
    need(mdp.cells is None or len(mdp.cells) == states, "a cell for each state")
    return mdp


def _arrays(
    saved: schema.SavedTable | schema.SavedMdp, states: int, edges: int, width: int
) -> Data:
    ranges = {
        "state_valuation": (0, len(saved.valuations)),
        "policy": (UNKNOWN, width),
        "next": (UNKNOWN, states),
        "valuation": (UNKNOWN, len(saved.valuations)),
        "reward": (),
        "end": (0, MASKED + 1),
    }
    return {
        name: _array(saved, name, code, edges if name in _BY_EDGE else states, *ranges[name])
        for name, code in (_BY_STATE | _BY_EDGE).items()
    }


def _array(saved: schema.Struct, name: str, code: str, count: int, *bounds: float) -> Any:
    values = unpack(getattr(saved, name))
    fits = values.shape == (count,) and values.dtype.kind == np.dtype(code).kind
    need(fits, f"{count} numbers in `{name}`")
    need(not bounds or ((bounds[0] <= values) & (values < bounds[1])).all(), f"`{name}` in range")
    return values.astype(code)


def trimmed(table: Table, starts: Iterable[int]) -> Table:
    """These states and the reference's runs from them, numbered anew. `index` maps old to new."""
    made, width = Table(table.width), table.width
    for state in starts:
        while state != UNKNOWN and state not in made.index:
            valuation = made.intern(table.valuations[table.state_valuation[state]])
            made.add(state, table.obs[state], table.memory[state], valuation)
            made.policy[-1] = action = table.policy[state]
            state = UNKNOWN if action == UNKNOWN else table.next[state * width + action]
    for number, state in enumerate(list[Any](made.index)):
        for old, new in ((state * width + a, number * width + a) for a in range(width)):
            if table.next[old] in made.index:
                made.next[new], made.end[new] = made.index[table.next[old]], table.end[old]
                made.valuation[new] = made.intern(table.valuations[table.valuation[old]])
                made.reward[new] = table.reward[old]
                made.unsteady |= {new: table.unsteady[old]} if old in table.unsteady else {}
    return made
