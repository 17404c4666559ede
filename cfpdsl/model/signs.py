"""What an environment's table `P` declares: that it is stochastic, or that it is not."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Any

from cfpdsl.model.table import TERMINATED, Table
from cfpdsl.sim.simulator import Simulator
from cfpdsl.sim.wrappers import may_hold_state

_NO_TABLE = AttributeError, LookupError, TypeError, ValueError  # something else is named `P`


def declares_randomness(simulator: Simulator) -> bool:
    """Whether the environment says that some action has two effects, however rare one of them."""
    table = _own_table(simulator)
    try:
        return bool(simulator.profile.redraw) or any(
            len(entries) > 1 and len(_effects(entries)) > 1
            for row in table.values()
            for entries in row.values()
        )
    except _NO_TABLE:
        return False


def declares_determinism(simulator: Simulator, table: Table) -> bool:
    """Whether `P` gives each action one effect, real steps agree, and nothing adds noise to it."""
    declared, wrapped = _own_table(simulator), any(map(may_hold_state, simulator.layers[:-1]))
    if not declared or table.unsteady or simulator.profile.redraw or wrapped:
        return False
    names = [_name(key, declared) for key in table.index]
    try:
        if any(
            len({tuple(entry[1:4]) for entry in entries if entry[0]}) > 1
            for row in declared.values()
            for entries in row.values()
        ):
            return False
        for edge, after in enumerate(table.next):
            state, index = divmod(edge, table.width)
            if after >= 0:
                ((name, ends, _),) = _effects(
                    declared[names[state]][simulator.actions.plain[index]]
                )
                if (name, ends) != (names[after], table.end[edge] == TERMINATED):
                    return False
    except _NO_TABLE:
        return False
    return True


def _own_table(simulator: Simulator) -> Mapping[Any, Any]:
    """`P`, unless the environment inherits it and steps in a way of its own."""
    inner = simulator.layers[-1]
    table = getattr(inner, "P", None)
    steps = [kind for kind in type(inner).__mro__ if "step" in vars(kind)]
    own = "step" in getattr(inner, "__dict__", ()) or sum(k.__name__ != "Env" for k in steps) > 1
    return table if isinstance(table, Mapping) and not own else {}


def _effects(entries: Any) -> set[tuple[Any, bool, bool]]:
    """Noise in a reward alone is no other effect, unless it decides whether a task is finished."""
    return {(to, bool(ends), bool(ends and paid > 0)) for p, to, paid, ends, *_ in entries if p}


def _name(key: Any, declared: Mapping[Any, Any]) -> Hashable:
    """The table's name for a state, whose key may have a memory or an observation beside it."""
    while key not in declared and isinstance(key, tuple) and key:
        key = key[0]
    return key  # type: ignore[no-any-return]
