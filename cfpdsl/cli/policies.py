"""Policies from files: Python, tables and Stable-Baselines3."""

from __future__ import annotations

import math
import os
import re
import zipfile
from typing import Any

import numpy as np
from gymnasium import spaces

from cfpdsl.cli.inputs import literal, python_object, running
from cfpdsl.cli.states import by_state, every_state, read_entries, sizes_of, starts_of
from cfpdsl.core.actions import Actions
from cfpdsl.envs import ready
from cfpdsl.errors import Error, LimitError, did_you_mean, listing, printable, shorten
from cfpdsl.files import note_input, reading
from cfpdsl.sim.environments import environment
from cfpdsl.sim.profile import profile_of
from cfpdsl.sim.spaces import actions_of

MAX_TABLE_BYTES = 2_000_000_000
_ALGORITHMS = dict.fromkeys(("A2C", "DDPG", "DQN", "PPO", "SAC", "TD3"), "stable_baselines3")
_ALGORITHMS |= dict.fromkeys(
    ("ARS", "CrossQ", "MaskablePPO", "QRDQN", "RecurrentPPO", "TQC", "TRPO"), "sb3_contrib"
)


def policy_from(
    given: str | None, env: Any, algorithm: str | None, statistics: str | None, listed: Any
) -> Any:
    if algorithm:
        return _baseline(given or "", algorithm, statistics)
    if given is None:
        own = getattr(env, "reference", getattr(getattr(env, "unwrapped", env), "reference", None))
        if own is None:
            raise Error(
                "This environment has no policy of its own. Pass yours: --policy FILE.py:NAME, or "
                "a table in a .npy, .npz, .csv or .json file."
            )
        return own
    archive = re.fullmatch(r"(.*\.npz):(\w+)", given, re.IGNORECASE)
    path, name = archive.groups() if archive else (given, None)
    suffix = os.path.splitext(path)[1].lower()
    if suffix == ".zip":
        raise Error(
            f"Loading {given} runs code that is stored in it. If you trust the file, name its "
            "Stable-Baselines3 algorithm, as in --sb3 PPO."
        )
    if suffix not in (".npy", ".npz", ".json", ".csv", ".tsv", ".txt"):
        return python_object(given, "--policy", ", or a .npy, .npz, .csv or .json table")
    env = environment(env)[0]
    if isinstance(getattr(env, "observation_space", None), spaces.Dict):
        raise Error(
            f"{path}: this environment's observations are dicts, which a table can't be indexed "
            "by. Pass a function: --policy FILE.py:NAME."
        )
    names = profile_of(env, ready(env)).action_names
    actions = actions_of(env.action_space, names, listed)
    if suffix in (".npy", ".npz"):
        return _fitted(_array(path, name), path, env, actions)
    if suffix == ".json":
        return _json_policy(path, env, actions)
    from cfpdsl.cli.delimited import read_table

    return read_table(path, env, actions_of(env.action_space, names, None) or actions)


def _baseline(path: str, algorithm: str, statistics: str | None) -> Any:
    """A model of Stable-Baselines3, or of the class that `module:name` names."""
    if not os.path.isfile(path):
        raise Error("--sb3 needs --policy FILE.zip, a model that Stable-Baselines3 saved.")
    known = {name.upper(): f"{package}:{name}" for name, package in _ALGORITHMS.items()}
    if ":" not in algorithm and algorithm.upper() not in known:
        raise Error(
            f"--sb3 takes one of {', '.join(_ALGORITHMS)}, or MODULE:CLASS, not {algorithm!r}."
            + did_you_mean(algorithm, _ALGORITHMS)
        )
    note_input(path)
    with running(f"{path} can't be loaded as {algorithm}"):
        kind = python_object(known.get(algorithm.upper(), algorithm), "--sb3")
        model = kind.load(path, device="cpu")
    if statistics is None:
        return model
    from cfpdsl.sim.sb3 import normalized

    return normalized(model, None if statistics == "none" else statistics)


def _array(path: str, name: str | None) -> Any:
    """The array in a .npy file, or one of a .npz file's. Neither is ever unpickled."""
    try:
        with reading(path, MAX_TABLE_BYTES), np.errstate(over="raise"):
            if path.lower().endswith(".npy"):  # mapping it checks the header against its size
                return np.asarray(np.lib.format.open_memmap(path, "r"))
            with zipfile.ZipFile(path) as zipped, zipped.open(_member(zipped, path, name)) as file:
                return np.lib.format.read_array(file, allow_pickle=False)
    except Error:
        raise
    except Exception as error:  # numpy's header parser raises many kinds
        cause = (
            f"{path}: this is not a whole {path[-4:]} table of numbers ({shorten(str(error))}). "
        )
        raise Error(printable(cause) + "Write one with NumPy; save a dict as JSON.") from None


def _member(archive: zipfile.ZipFile, path: str, name: str | None) -> zipfile.ZipInfo:
    members = {member.filename.removesuffix(".npy"): member for member in archive.infolist()}
    if name is None and len(members) == 1:
        (name,) = members
    if name not in members:
        has = f"the arrays {shorten(listing([*members]), 200)}" if members else "no array"
        raise Error(printable(f"{path} has {has}. Name the policy's, as in --policy {path}:NAME."))
    if members[name].file_size > MAX_TABLE_BYTES:
        raise LimitError(f"{path}: {name} is larger than the limit of {MAX_TABLE_BYTES:,} bytes.")
    return members[name]


def _fitted(table: Any, path: str, env: Any, actions: Actions) -> Any:
    """The table, if it has an action or a row of Q-values for each state of the environment."""
    if table.dtype.kind not in "iuf" or not table.ndim or not table.size:
        raise Error(f"{path}: expected a table of numbers, and found {table.dtype} {table.shape}.")
    states, space = sizes_of(getattr(env, "observation_space", None)), env.action_space
    if states and isinstance(space, spaces.Discrete):
        shapes = (*states, int(space.n)), states
        if table.shape not in shapes:
            raise Error(
                f"{path}: the table has shape {table.shape}. For this environment, Q-values have "
                f"shape {shapes[0]}, and actions have shape {shapes[1]}."
            )
        for action in np.unique(table).tolist() if table.shape == states else ():
            _check_action(action, path, actions)
    if states and np.any(starts_of(env.observation_space)):  # the first row is the first state's
        rows = table.reshape(-1, *table.shape[len(states) :])
        return dict(zip(every_state(env.observation_space) or (), rows))
    return table


def _check_action(action: Any, path: str, actions: Actions) -> None:
    try:
        if actions.legal(action) is None and action not in actions.columns:
            actions.index(action)
    except Error as error:
        raise Error(f"{path}: {error}") from None


def _json_policy(path: str, env: Any, actions: Actions) -> Any:
    data = read_entries(path)
    if isinstance(data, list) and len(sizes_of(getattr(env, "observation_space", None))) > 1:
        try:
            return _fitted(np.array(data), path, env, actions)
        except ValueError:
            raise Error(f"{path}: the lists are not all equally long.") from None
    table, widths = {}, {len(actions), len(actions.columns), *np.shape(actions.like)}
    for state, entry in by_state(data, path, env).items():
        if isinstance(entry, dict | list) and entry:
            fits = all(map(_is_number, entry.values() if isinstance(entry, dict) else entry))
            fits = fits and (isinstance(entry, dict) or len(entry) in widths)
        else:
            fits = entry is None or isinstance(entry, str) or _is_number(entry)
        if not fits:
            raise Error(
                f"{path}: the entry for state {state!r} is {shorten(repr(entry))}. Give an action, "
                "its name, a Q-value for each action, or an object of action to Q-value."
            )
        if isinstance(entry, dict):
            entry = {_action(key, path, actions): value for key, value in entry.items()}
        elif not isinstance(entry, list | None):
            entry = _action(entry, path, actions)
        if entry is not None:
            table[state] = entry
    return table


def _action(given: Any, path: str, actions: Actions) -> Any:
    action = literal(given.strip()) if isinstance(given, str) else given
    _check_action(action, path, actions)
    return tuple(action) if isinstance(action, list) else action


def _is_number(value: Any) -> bool:
    return (type(value) is int and abs(value) < 1e300) or (
        type(value) is float and not math.isnan(value)
    )
