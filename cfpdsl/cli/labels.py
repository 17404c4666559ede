"""Labels from a Python file or a JSON mapping."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np

from cfpdsl.cli.inputs import python_object
from cfpdsl.cli.states import by_state, read_entries, state_of
from cfpdsl.errors import Error, shorten


def labels_from(given: str | None, env: Any) -> Any:
    """Labels in JSON map each name to its states, or each state to its names."""
    if given is None or not given.lower().endswith(".json"):
        return given and python_object(given, "--labels", ", or a .json mapping")
    data = read_entries(given)
    entries = list(data.items() if isinstance(data, dict) else enumerate(data))
    for key, entry in entries:
        if not isinstance(entry, list):
            raise Error(f"{given}: the entry for {key!r} must be a list, of states or of names.")
    holds: dict[str, set[Hashable]] = {}
    if all(isinstance(key, str) and key.strip().isidentifier() for key, _ in entries):
        holds = {
            key.strip(): {state_of(s, given, env) for s in states} for key, states in data.items()
        }
    else:
        for state, names in by_state(data, given, env).items():
            for name in names:
                if not (isinstance(name, str) and name.strip().isidentifier()):
                    raise Error(f"{given}: {shorten(repr(name))}, in state {state!r}, is no name.")
                holds.setdefault(name.strip(), set()).add(state)
    return {
        name: lambda obs, states=states: _plain(obs) in states for name, states in holds.items()
    }


def _plain(obs: Any) -> Any:
    return tuple(np.ravel(obs).tolist()) if isinstance(obs, np.ndarray | list) else obs
