"""Policies from files: Python, NumPy tables, JSON mappings and Stable-Baselines3."""

from __future__ import annotations

import importlib
import math
import os
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces

from cfpdsl.api import world_of
from cfpdsl.cli.inputs import literal, python_object, running
from cfpdsl.cli.states import by_state, read_entries, sizes_of
from cfpdsl.errors import Error, LimitError, did_you_mean, printable, shorten

MAX_TABLE_BYTES = 2_000_000_000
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
    states, actions = sizes_of(getattr(env, "observation_space", None)), env.action_space
    if states and isinstance(actions, spaces.Discrete):
        shapes = (*states, int(actions.n)), states
        if table.shape not in shapes:
            raise Error(
                f"{path}: the table has shape {table.shape}. For this environment, Q-values have "
                f"shape {shapes[0]}, and actions have shape {shapes[1]}."
            )
    return table


def _json_policy(path: str, env: Any) -> Any:
    data = read_entries(path)
    if isinstance(data, list) and len(sizes_of(getattr(env, "observation_space", None))) > 1:
        try:
            return _fitted(np.array(data), path, env)
        except ValueError:
            raise Error(f"{path}: the lists are not all equally long.") from None
    table = {}
    for state, entry in by_state(data, path, env).items():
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
