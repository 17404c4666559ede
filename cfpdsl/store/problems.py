"""A problem as plain data: its task, with the compiled machines, and its actions."""

from __future__ import annotations

from dataclasses import fields
from typing import Any

from cfpdsl.core.actions import Actions
from cfpdsl.core.ending import SURVIVE, Ending
from cfpdsl.core.problem import Problem
from cfpdsl.core.task import Objective, Task
from cfpdsl.core.values import brief
from cfpdsl.ops import Formula, Return
from cfpdsl.rm import RewardMachine, to_rm
from cfpdsl.store import schema
from cfpdsl.store.document import Data, need
from cfpdsl.store.values import decode, encode


def data_of(made: Any, **written: Any) -> Data:
    """The fields of a dataclass, with these in place of those that are not plain data."""
    names = (field.name for field in fields(made) if field.name != "simulator")
    return {name: getattr(made, name) for name in names} | written


def problem_data(problem: Problem) -> Data:
    task, ending = problem.task, problem.task.ending
    places = list(map(encode, ending.observations))
    task_data = data_of(
        task,
        prefs=list(map(_objective_data, task.prefs)),
        required=list(map(_objective_data, task.required)),
        goal="survive" if task.goal is SURVIVE else _goal_data(task.goal),
        ending=data_of(ending, goal=_goal_data(ending.goal), observations=places),
    )
    return data_of(problem, task=task_data, actions=actions_data(problem.actions))


def problem_of(saved: schema.SavedProblem) -> Problem:
    task, ending = saved.task, saved.task.ending
    places = tuple(map(decode, ending.observations))
    made = task.make(
        Task,
        prefs=tuple(map(_objective_of, task.prefs)),
        required=tuple(map(_objective_of, task.required)),
        goal=SURVIVE if isinstance(task.goal, str) else _goal_of(task.goal),
        ending=ending.make(Ending, goal=_goal_of(ending.goal), observations=places),
    )
    need(all(machine.boolean for machine in made.required), "required formulas")
    need(not saved.grid or (saved.grid.rows and all(saved.grid.rows)), "a map with cells")
    return saved.make(Problem, task=made, actions=actions_of(saved.actions))


def _objective_data(pref: Objective) -> Data:
    if isinstance(pref, Return):
        return {"name": pref.name, "text": None, "machine": None, "component": pref.component}
    text = None if pref.kind == "numeric" or pref.source is None else str(pref.source)
    return {"name": pref.name, "text": text, "machine": pref.to_data()}


def _objective_of(saved: schema.SavedObjective) -> Objective:
    if saved.machine is None:
        return Return(saved.name, saved.component)
    return RewardMachine.from_data(saved.machine)


def _goal_data(goal: Any) -> Data | None:
    return _objective_data(to_rm(goal)) if isinstance(goal, Formula) else None


def _goal_of(saved: schema.SavedObjective | None) -> Formula | None:
    goal = getattr(_objective_of(saved), "formula", None) if saved else None
    need(not saved or (goal is not None and not goal.temporal), "a goal about one state")
    return goal


def actions_data(actions: Actions) -> Data:
    named = actions.names != [brief(plain) for plain in actions.plain]
    return {
        "values": list(map(encode, actions.values)),
        "names": actions.names if named else None,
        "like": None if actions.values else encode(actions.like),
        "bounds": encode(actions.bounds),
        "columns": [int(column) for column in actions.columns],
    }


def actions_of(saved: schema.SavedActions) -> Actions:
    need(saved.names is None or len(saved.names) == len(saved.values), "a name for each action")
    values, like, bounds = list(map(decode, saved.values)), decode(saved.like), decode(saved.bounds)
    return Actions(values, saved.names, like=like, bounds=bounds, columns=saved.columns)
