"""Which episodes of a random environment finish the task."""

from __future__ import annotations

import numpy as np

from cfpdsl.core.ending import SURVIVE, Ending, reaching, surviving
from cfpdsl.core.task import Request, Task
from cfpdsl.errors import Error
from cfpdsl.model.mdp import Mdp
from cfpdsl.model.table import GOES_ON, TERMINATED
from cfpdsl.ops import Formula


def task_of(asked: Request, mdp: Mdp, horizon: int, own_goal: str | None) -> Task:
    """The request with its rule for finishing. No single run of the reference can show it."""
    goal, paid = asked.goal, mdp.reward
    if isinstance(goal, Ending):
        ending, goal = goal, None
    elif isinstance(goal, Formula):
        ending = reaching(goal)
    elif goal is SURVIVE:
        ending = surviving(horizon)
    elif own_goal:
        ending = Ending("goal", f"terminate where {own_goal} holds")
    else:
        ending = Ending("reference", "terminate with a reward above 0")
        ends, going = paid[mdp.end == TERMINATED], paid[mdp.end == GOES_ON]
        for senseless, why in [
            (np.isnan(paid).any(), "The rewards are vectors"),
            (not (ends > 0).any(), "No step was seen to terminate with a positive reward"),
            (len(going) and (paid > 0).all(), "Every step pays a positive reward"),
        ]:
            if senseless:
                raise Error(
                    f"{why}, so the rewards of this random environment don't show what finishing "
                    "the task means. Say where a run must terminate, as in `goal='at_exit'`, or "
                    "accept any run that lasts to the horizon with `goal=cfpdsl.SURVIVE`."
                )
    if np.isnan(paid).any() and any(atom.kind == "reward" for atom in asked.atoms):
        raise Error(
            "The rewards are vectors or NaN, so they can't be compared. Use a label such as "
            "`on_step(lambda step: step.reward[0] > 0)`."
        )
    return Task(asked.prefs, asked.required, goal, horizon, None, ending=ending)
