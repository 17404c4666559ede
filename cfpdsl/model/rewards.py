"""Whether an environment's rewards are steady enough for what a task reads of them."""

from __future__ import annotations

import numpy as np

from cfpdsl.core.task import Task
from cfpdsl.errors import Error
from cfpdsl.model.table import TERMINATED, Table
from cfpdsl.ops import Return


def check_rewards(table: Table, task: Task, timed: bool = False) -> None:
    """Refuse a task that reads rewards where they are not one number that each step always pays."""
    tests = [atom for atom in task.atoms if atom.kind == "reward"]
    summed = any(isinstance(pref, Return) for pref in task.prefs)
    if (tests or summed) and np.isnan(table.reward).any():
        raise Error(
            "The rewards are vectors or NaN, so they can't be compared or summed. Use a label such "
            "as `on_step(lambda step: step.reward[0] > 0)`, or a wrapper that makes them numbers."
        )
    if timed and (tests or summed or task.ending.kind == "reference"):
        raise Error(
            "This environment's rewards depend on the step count, so they can't be compared or "
            "summed, and don't show which runs finish the task. Pass `goal=`, and bound the steps "
            "with `horizon=` or `F(..., within=n)`."
        )
    for edge, (low, high) in table.unsteady.items():
        varies = f"The same step has paid both {low:g} and {high:g}"
        values = np.array([low, high, table.reward[edge]])
        if summed or any(len(set(atom.holds_for_reward(values))) > 1 for atom in tests):
            raise Error(
                f"{varies}, so a preference can't depend on its reward. If the reward depends on "
                "the time or on something hidden, add that to `state=`."
            )
        finishes = task.ending.finishes(
            table.end[edge] == TERMINATED, True, table.next[edge], values
        )
        if task.ending.kind == "reference" and len(set(finishes)) > 1:
            raise Error(
                f"{varies}, so rewards don't show which runs finish the task. Pass `goal=`."
            )
