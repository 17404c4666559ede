"""Policies and labels from files: Python, NumPy tables, JSON mappings and Stable-Baselines3."""

from __future__ import annotations

import importlib
import math
import os
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
from gymnasium import spaces

from cfpdsl.answers.store.document import read_json
from cfpdsl.api import world_of
from cfpdsl.cli.inputs import literal, python_object, running
from cfpdsl.errors import Error, LimitError, did_you_mean, printable, shorten

MAX_TABLE_BYTES = 2_000_000_000
MAX_JSON_BYTES = 200_000_000
_ALGORITHMS = ("A2C", "DDPG", "DQN", "PPO", "SAC", "TD3")


def policy_from(given: str | None, env: Any, algorithm: str | None, actions: Any) -> Any:
    suffix = os.path.splitext(given or "")[1].lower()
    if algorithm:
        return _baseline(given or "", algorithm)
    if given is None:
        own = getattr(env, "reference", getattr(getattr(env, "unwrapped", env), "reference", None))
        if own is None:
            raise Error(
                "This environment has no policy of its own. Pass yours: --policy FILE.py:NAME, a "
                ".npy Q-table, or a .json mapping of state to action."
            )
        return own
    if suffix == ".zip":
        raise Error(
            f"Loading {given} runs code that is stored in it. If you trust the file, name its "
            "Stable-Baselines3 algorithm, as in --sb3 PPO."
        )
    if suffix == ".npy":
        return _naming(given, _fitted(_array(given), given, env), env, actions)
    if suffix == ".json":
        return _naming(given, _json_policy(given, env), env, actions)
    return python_object(given, "--policy", ", a .npy table or a .json mapping")


def _naming(path: str, table: Any, env: Any, listed: Any) -> Callable[[Any], Any]:
    """The table as a policy whose errors, such as a missing entry, name its file."""
    world = world_of(env, table, None, None, listed, 0)
    if isinstance(getattr(env, "observation_space", None), spaces.Dict):
        raise Error(
            f"{path}: this environment's observations are dicts, which a table can't be indexed "
            "by. Pass a function: --policy FILE.py:NAME."
        )
    look_up, actions = world.policy.act, world.actions

    def act(obs: Any) -> Any:
        try:
            return actions.values[actions.move(look_up(obs))]
        except Error as error:
            raise Error(f"{path}: {error}") from None

    return act


def _baseline(path: str, algorithm: str) -> Any:
    """A model of Stable-Baselines3, or of the class that `module:name` names."""
    if not os.path.isfile(path):
        raise Error("--sb3 needs --policy FILE.zip, a model that Stable-Baselines3 saved.")
    if ":" not in algorithm and algorithm.upper() not in _ALGORITHMS:
        raise Error(
            f"--sb3 takes one of {', '.join(_ALGORITHMS)}, or MODULE:CLASS, not {algorithm!r}."
            + did_you_mean(algorithm, _ALGORITHMS)
        )
    with running(f"{path} can't be loaded as {algorithm}"):
        if ":" in algorithm:
            kind = python_object(algorithm, "--sb3")
        else:
            kind = getattr(importlib.import_module("stable_baselines3"), algorithm.upper())
        return kind.load(path, device="cpu")


def _array(path: str) -> Any:
    try:
        if os.stat(path).st_size > MAX_TABLE_BYTES:
            raise LimitError(
                f"{path}: the file is larger than the limit of {MAX_TABLE_BYTES:,} bytes."
            )
        # Mapping the file checks the header against its size, and never unpickles.
        with np.errstate(over="raise"):
            return np.asarray(np.lib.format.open_memmap(path, "r"))
    except OSError as error:
        raise Error(f"{path}: can't read the file: {error.strerror}.") from None
    except Error:
        raise
    except Exception as error:  # numpy's header parser raises many kinds
        raise Error(
            printable(
                f"{path}: this is not a whole .npy table of numbers ({shorten(str(error))}). "
            )
            + "Write one with `numpy.save`; save a dict as JSON."
        ) from None


def _fitted(table: Any, path: str, env: Any) -> Any:
    """The table, if it has an action or a row of Q-values for each state of the environment."""
    if table.dtype.kind not in "iuf" or not table.ndim or not table.size:
        raise Error(f"{path}: expected a table of numbers, and found {table.dtype} {table.shape}.")
    states, actions = _sizes(getattr(env, "observation_space", None)), env.action_space
    if states and isinstance(actions, spaces.Discrete):
        shapes = (*states, int(actions.n)), states
        if table.shape not in shapes:
            raise Error(
                f"{path}: the table has shape {table.shape}. For this environment, Q-values have "
                f"shape {shapes[0]}, and actions have shape {shapes[1]}."
            )
    return table


def _sizes(space: Any) -> tuple[int, ...]:
    """How many values each part of an observation has; nothing if they can't be counted."""
    if isinstance(space, spaces.MultiDiscrete):
        return tuple(space.nvec.ravel().tolist())
    parts: Any = space.spaces if isinstance(space, spaces.Tuple) else [space]
    counted = all(isinstance(part, spaces.Discrete) for part in parts)
    return tuple(int(part.n) for part in parts) if counted else ()


def _json(path: str) -> Any:
    def once(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for key, value in pairs:
            if key in found:
                raise Error(f"{path}: the key {shorten(key)!r} is given twice.")
            found[key] = value
        return found

    data = read_json(path, MAX_JSON_BYTES, object_pairs_hook=once)
    if not (data and isinstance(data, dict | list)):
        raise Error(f"{path}: expected a JSON object or list with an entry for each state.")
    return data


def _state(given: Any, path: str, env: Any) -> Hashable:
    """An observation as a file spells it: `12`, `"12"`, `[0, 1]` or `"(0, 1)"`."""
    space = getattr(env, "observation_space", None)
    value = given
    if isinstance(given, str) and not isinstance(space, spaces.Text):
        value = int(given) if given.strip().isdecimal() and len(given) < 99 else literal(given)
    parts = tuple(value) if isinstance(value, list | tuple) else (value,)
    fits = all(isinstance(part, int | float | str) for part in parts)
    if fits and (sizes := _sizes(space)):
        fits = len(parts) == len(sizes) and not any(isinstance(part, str) for part in parts)
    if fits and isinstance(space, spaces.Discrete):
        fits = parts[0] in range(space.start, space.start + space.n) and parts[0] is value
    if not fits:
        raise Error(f"{path}: {shorten(repr(given))} is not an observation in {space}.")
    return parts if isinstance(value, list | tuple) else value


def _by_state(data: Any, path: str, env: Any) -> dict[Hashable, Any]:
    if isinstance(data, list):
        space = getattr(env, "observation_space", None)
        if isinstance(space, spaces.Discrete) and len(data) != space.n:
            raise Error(f"{path}: the list has {len(data)} entries for {space.n} states.")
        return dict(enumerate(data, int(space.start) if isinstance(space, spaces.Discrete) else 0))
    entries = {_state(key, path, env): entry for key, entry in data.items()}
    if len(entries) < len(data):
        raise Error(f"{path}: a state is given twice, in different spellings.")
    return entries


def _json_policy(path: str, env: Any) -> Any:
    data = _json(path)
    if isinstance(data, list) and len(_sizes(getattr(env, "observation_space", None))) > 1:
        try:
            return _fitted(np.array(data), path, env)
        except ValueError:
            raise Error(f"{path}: the lists are not all equally long.") from None
    table = {}
    for state, entry in _by_state(data, path, env).items():
        if isinstance(entry, dict | list) and entry:
            numbers = entry.values() if isinstance(entry, dict) else entry
            fits = all(_is_number(number) for number in numbers)
        else:
            fits = entry is None or isinstance(entry, str) or _is_number(entry)
        if not fits:
            raise Error(
                f"{path}: the entry for state {state!r} is {shorten(repr(entry))}. Give an action, "
                "its name, a list of Q-values, or an object of action to Q-value."
            )
        if isinstance(entry, dict):
            entry = max(entry, key=entry.__getitem__)
        if entry is not None:
            table[state] = literal(entry.strip()) if isinstance(entry, str) else entry
    return table


def _is_number(value: Any) -> bool:
    return (type(value) is int and abs(value) < 1e300) or (
        type(value) is float and not math.isnan(value)
    )


def labels_from(given: str | None, env: Any) -> Any:
    """Labels in JSON map each name to its states, or each state to its names."""
    if given is None or not given.lower().endswith(".json"):
        return given and python_object(given, "--labels", ", or a .json mapping")
    data = _json(given)
    entries = list(data.items() if isinstance(data, dict) else enumerate(data))
    for key, entry in entries:
        if not isinstance(entry, list):
            raise Error(f"{given}: the entry for {key!r} must be a list, of states or of names.")
    holds: dict[str, set[Hashable]] = {}
    if all(isinstance(key, str) and key.strip().isidentifier() for key, _ in entries):
        holds = {
            key.strip(): {_state(s, given, env) for s in states} for key, states in data.items()
        }
    else:
        for state, names in _by_state(data, given, env).items():
            for name in names:
                if not (isinstance(name, str) and name.strip().isidentifier()):
                    raise Error(f"{given}: {shorten(repr(name))}, in state {state!r}, is no name.")
                holds.setdefault(name.strip(), set()).add(state)
    return {
        name: lambda obs, states=states: _plain(obs) in states for name, states in holds.items()
    }


def _plain(obs: Any) -> Any:
    return tuple(np.ravel(obs).tolist()) if isinstance(obs, np.ndarray | list) else obs
