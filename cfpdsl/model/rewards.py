"""Reward consistency: whether each step always pays the same, as far as a task reads rewards."""

from __future__ import annotations

import numpy as np

from cfpdsl.core.task import Task
from cfpdsl.errors import Error, named
from cfpdsl.model.table import TERMINATED, Table
from cfpdsl.ops import Return


def check_rewards(table: Table, task: Task, timed: bool = False) -> None:
    """Refuse a task that reads rewards where they are not one number that each step always pays."""
    tests = [atom for atom in task.atoms if "reward" in atom.variables]
    summed = any(isinstance(pref, Return) and pref.component is None for pref in task.prefs)
    if (tests or summed) and np.isnan(table.reward).any():
        raise Error(
            "The rewards are vectors or NaN, so they can't be compared or summed as a whole. Name "
            "one component, as in `reward[0] > 0` or `RETURN[0]`."
        )
    if timed and (tests or summed or task.ending.kind == "reference"):
        raise Error(
            "This environment's rewards depend on the step count, so they can't be compared or "
            f"summed, and don't show which runs finish the task. Pass {named('goal')}, and bound "
            f"the steps with {named('horizon')} or `F(..., within=n)`."
        )
    for edge, ends in table.unsteady.items():
        varies = "The same step has paid both {:g} and {:g}".format(*ends)
        values = (*ends, table.reward[edge])
        numbers = table.valuations[table.valuation[edge]].numbers() if tests else {}
        read = [atom for atom in tests if {*numbers, "reward"}.issuperset(atom.variables)]
        verdicts = [{atom.holds(numbers | {"reward": x}) for x in values} for atom in read]
        if summed or len(read) < len(tests) or any(len(both) > 1 for both in verdicts):
            raise Error(
                f"{varies}, so a preference can't depend on its reward. If the reward depends on "
                f"the time or on something hidden, add that to {named('state')}."
            )
        if task.ending.inferred and table.end[edge] == TERMINATED:
            obs = table.obs[table.next[edge]]
            if len({task.ending.judge(0, True, frozenset(), obs, x) for x in values}) > 1:
                raise Error(
                    f"{varies}, so rewards don't show which runs finish the task. Pass "
                    f"{named('goal')}."
                )
