"""The parts that results of every kind share, as plain data: the task, the map and runs."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, get_args

import numpy as np

from cfpdsl.answers.question import Grid
from cfpdsl.core.actions import Actions
from cfpdsl.core.ending import SURVIVE, Ending
from cfpdsl.core.episode import End, Run
from cfpdsl.core.task import MAX_PREFERENCES, Objective, Task
from cfpdsl.model.table import FAR
from cfpdsl.ops import RETURN, Formula, Return
from cfpdsl.rm import RewardMachine, to_rm
from cfpdsl.sim.profile import Cell
from cfpdsl.store.document import Data, Node
from cfpdsl.store.tables import number_at
from cfpdsl.store.values import column_at, encode, encode_column


def task_data(task: Task) -> Data:
    ending = task.ending
    return {
        "preferences": list(map(_objective_data, task.prefs)),
        "require": list(map(_objective_data, task.required)),
        "goal": "survive" if task.goal is SURVIVE else _goal_data(task.goal),
        "horizon": task.horizon,
        "max_deviations": task.max_deviations,
        "ending": {
            "kind": ending.kind,
            "text": ending.text,
            "goal": _goal_data(ending.goal),
            "least": ending.least,
            "may_terminate": ending.may_terminate,
            "state": ending.state,
            "reward": encode(float(ending.reward)),
        },
    }


def task_at(root: Node, actions: Actions) -> Task:
    rule, horizon, most = root["ending"], root["horizon"], root["max_deviations"]
    prefs, required = root["preferences"].each(), root["require"].each()
    root["preferences"].need(len(prefs) <= MAX_PREFERENCES, f"at most {MAX_PREFERENCES}")
    task = Task(
        tuple(_machine_at(p) if p["machine"] else RETURN for p in prefs),
        tuple(_machine_at(formula, boolean=True) for formula in required),
        SURVIVE if root["goal"].value == "survive" else _goal_at(root["goal"]),
        horizon.whole(1) if horizon else None,
        most.whole() if most else None,
        ending=Ending(
            rule["kind"].choice(("goal", "survive", "reference")),
            rule["text"].text(),
            _goal_at(rule["goal"]),
            rule["least"].whole(0, FAR),
            rule["may_terminate"].flag(),
            rule["state"].whole(-1, FAR),
            number_at(rule["reward"]),
        ),
    )
    rule["goal"].need(task.ending.goal in (None, task.goal), "the same formula as `goal`")
    with root["preferences"].reading():
        for atom in task.atoms:
            if atom.kind == "did":
                actions.move(atom.value)
            elif atom.kind == "reward":
                float(atom.value)  # one that is too large raises here
    return task


def _objective_data(pref: Objective) -> Data:
    """The name and the text are for people and other programs. The machine holds both."""
    if isinstance(pref, Return):
        return {"name": pref.name, "text": None, "machine": None}
    text = None if pref.kind == "numeric" or pref.source is None else str(pref.source)
    return {"name": pref.name, "text": text, "machine": pref.to_data()}


def _machine_at(node: Node, boolean: bool = False) -> RewardMachine:
    with node["machine"].reading():
        machine = RewardMachine.from_data(node["machine"].value)
        machine.name.encode()
    node.need(machine.boolean or not boolean, "a formula")
    return machine


def _goal_data(goal: Any) -> Data | None:
    return _objective_data(to_rm(goal)) if isinstance(goal, Formula) else None


def _goal_at(node: Node) -> Formula | None:
    goal = _machine_at(node).formula if node else None
    node.need(not node or (goal is not None and not goal.temporal), "a formula about one state")
    return goal


def grid_data(grid: Grid | None) -> Data | None:
    if grid is None:
        return None
    return {"rows": list(grid.rows), "walls": [cells_data(wall) for wall in grid.walls]}


def grid_at(node: Node) -> Grid | None:
    if not node:
        return None
    walls = [cells_at(wall, 2) for wall in node["walls"].each()]
    return Grid(node["rows"].texts(), tuple((a, b) for a, b in walls))


def cells_data(cells: Iterable[Cell]) -> list[list[int]]:
    return [[int(row), int(column)] for row, column in cells]


def cells_at(node: Node, count: int) -> tuple[Cell, ...]:
    pairs = (cell.each(2) for cell in node.each(count))
    return tuple((row.whole(-FAR, FAR), column.whole(-FAR, FAR)) for row, column in pairs)


def run_data(run: Run) -> Data:
    return {
        "moves": list(map(int, run.moves)),
        "advised": list(map(int, run.advised)),
        "rewards": encode_column(run.rewards),
        "states": list(map(int, run.states)),
        "observations": encode_column(run.observations),
        "labels": [sorted(letter) for letter in run.letters],
        "words": list(run.words),
        "cells": run.cells and cells_data(run.cells),
        "end": run.end,
    }


def run_at(node: Node, actions: Actions, states: int = FAR) -> Run:
    moves = node["moves"].wholes(None, len(actions))
    steps = len(moves)
    node["moves"].need(steps, "at least one step")
    rewards = column_at(node["rewards"], steps)
    with node["rewards"].reading():
        np.asarray(rewards, float)
        kinds = {np.asarray(reward).dtype.kind for reward in rewards}
    node["rewards"].need(kinds <= set("biuf"), "numbers")
    return Run(
        moves=moves,
        advised=node["advised"].wholes(steps, len(actions)),
        rewards=tuple(rewards),
        states=node["states"].wholes(steps + 1, states),
        observations=tuple(column_at(node["observations"], steps + 1)),
        letters=tuple(frozenset(letter.texts()) for letter in node["labels"].each(steps + 1)),
        words=node["words"].texts(steps + 1),
        cells=cells_at(node["cells"], steps + 1) if node["cells"] else None,
        end=node["end"].choice(get_args(End)),
    )
