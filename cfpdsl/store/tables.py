"""A table of states and transitions, and its actions, as plain data."""

from __future__ import annotations

from array import array
from collections.abc import Iterable, Sequence

import numpy as np

from cfpdsl.core.actions import Actions
from cfpdsl.core.values import brief
from cfpdsl.model.table import TRUNCATED, UNKNOWN, Table
from cfpdsl.store.document import Data, Node
from cfpdsl.store.values import array_at, column_at, encode, encode_column, pack, value_at

_BY_STATE = {"state_letter": "i", "policy": "i"}
_BY_EDGE = {"next": "i", "letter": "i", "reward": "d", "end": "b"}


def actions_data(actions: Actions) -> Data:
    named = actions.names != [brief(plain) for plain in actions.plain]
    return {"values": list(map(encode, actions.values)), "names": actions.names if named else None}


def actions_at(node: Node) -> Actions:
    values = [value_at(value) for value in node["values"].each()]
    with node.reading():
        return Actions(values, node["names"].texts(len(values)) if node["names"] else None)


def table_data(table: Table) -> Data:
    """All but the keys, which only a live environment can be asked for."""
    return {
        "states": len(table),
        "letters": [sorted(letter) for letter in table.letters],
        **{name: pack(np.asarray(getattr(table, name))) for name in _BY_STATE | _BY_EDGE},
        "unsteady": [[edge, *map(encode, map(float, r))] for edge, r in table.unsteady.items()],
        "observations": encode_column(table.obs),
        "memory": encode_column(table.memory),
    }


def table_at(node: Node, width: int) -> Table:
    """A table in which each state's key is its number."""
    table, count = Table(width), node["states"].whole(1)
    table.letters = [frozenset(letter.texts()) for letter in node["letters"].each()]
    table.letter_ids = {letter: i for i, letter in enumerate(table.letters)}
    letters = len(table.letters)
    ranges = {
        "state_letter": (0, letters),
        "policy": (UNKNOWN, width),
        "next": (UNKNOWN, count),
        "letter": (UNKNOWN, letters),
        "end": (0, TRUNCATED + 1),
    }
    read = {}
    for name, code in (_BY_STATE | _BY_EDGE).items():
        values, size = array_at(node[name]), count * (width if name in _BY_EDGE else 1)
        fits = values.shape == (size,) and values.dtype.kind == np.dtype(code).kind
        node[name].need(fits, f"{size} numbers")
        if name in ranges:
            low, stop = ranges[name]
            fits = low <= values.min() and int(values.max()) < stop
            node[name].need(fits, f"numbers from {low} to {stop - 1}")
        read[name] = values
        setattr(table, name, array(code, values.astype(code).tobytes()))
    known = read["next"] != UNKNOWN
    node["letter"].need((read["letter"][known] >= 0).all(), "a letter for each known transition")
    table.known = int(known.sum())
    for item in node["unsteady"].each():
        edge, least, most = item.each(3)
        table.unsteady[edge.whole(0, count * width)] = number_at(least), number_at(most)
    table.obs = column_at(node["observations"], count)
    table.memory = column_at(node["memory"], count)
    table.index = dict(zip(range(count), range(count)))
    return table


def number_at(node: Node) -> float:
    value = value_at(node)
    node.need(type(value) in (int, float), "a number")
    with node.reading():
        return float(value)


def continuations(table: Table, starts: Iterable[int]) -> list[int]:
    """These states, and all that the reference is known to reach from them, in order."""
    kept: set[int] = set()
    for state in starts:
        while state != UNKNOWN and state not in kept:
            kept.add(state)
            move = table.policy[state]
            state = move if move == UNKNOWN else table.next[state * table.width + move]
    return sorted(kept)


def part(table: Table, states: Sequence[int]) -> Table:
    """Some states, numbered anew, with the transitions among them. `index` maps old to new."""
    made, width = Table(table.width), table.width
    made.letters, made.letter_ids = table.letters, table.letter_ids
    made.index = dict(zip(states, range(len(states))))
    made.obs, made.memory = ([column[s] for s in states] for column in (table.obs, table.memory))
    kept = np.array(states)
    number = np.full(len(table) + 1, UNKNOWN)  # its last entry is for UNKNOWN itself
    number[kept] = np.arange(len(kept))
    edges = (kept[:, None] * width + np.arange(width)).ravel()
    leads = number[np.asarray(table.next)[edges]]
    for name, code in (_BY_STATE | _BY_EDGE).items():
        values = np.asarray(getattr(table, name))[kept if name in _BY_STATE else edges]
        if name in _BY_EDGE:
            values = leads if name == "next" else np.where(leads == UNKNOWN, 0, values)
        setattr(made, name, array(code, values.astype(code).tobytes()))
    for edge, paid in table.unsteady.items():
        if edge // width in made.index and table.next[edge] in made.index:
            made.unsteady[made.index[edge // width] * width + edge % width] = paid
    made.known = int((leads != UNKNOWN).sum())
    return made
