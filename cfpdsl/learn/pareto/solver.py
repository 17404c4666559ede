"""The default learner: explore by deviations, and back up to the fixed point."""

from __future__ import annotations

import random
from contextlib import suppress
from dataclasses import dataclass, replace

from cfpdsl.core.budget import Meter
from cfpdsl.core.subsets import minimal_sets, satisfiable
from cfpdsl.core.task import Task
from cfpdsl.errors import Error
from cfpdsl.learn.pareto.front import Front, Plan
from cfpdsl.learn.pareto.product import Product
from cfpdsl.model.explorer import Explorer
from cfpdsl.model.table import FAR

FIRST_LOOK = 2_500, 0.25
"""The steps and seconds explored before the first sweep, so that a small model is known whole."""


@dataclass(frozen=True)
class Exact:
    """PQL-RM with directed exploration. It stops once nothing unexplored can change the front."""

    def learn(self, explorer: Explorer, task: Task, meter: Meter) -> Front:
        most = FAR if task.max_deviations is None else task.max_deviations
        table, front, solved = explorer.table, Front([]), 0

        def settled(growth: int) -> bool:
            """Sweep again if the table has grown enough, and say whether the front is proven."""
            nonlocal front, solved
            if not front.exact and table.known > growth * solved:
                front, solved = solve(explorer, task, meter), table.known
            return front.exact

        def deepen() -> None:
            while not settled(2) and explorer.widen(task.horizon, most, meter):
                pass

        with meter.spending():
            with meter.at_most(*FIRST_LOOK):
                while explorer.widen(task.horizon, most, meter):
                    pass
            with meter.at_most(share=0.5):
                deepen()
            # Where runs seldom meet, the other half of the budget won't finish the round either.
            branching = len(table) > 0.6 * table.known and explorer.known(task.horizon) < most
            if branching and not settled(1):
                with meter.at_most(share=0.95):
                    _scout(explorer, task, meter, front)
            deepen()
        if not front.exact:
            front = solve(explorer, task, meter)
        if front.exact and all(plan.failed for plan in front.plans) and most == FAR:
            look_beyond(explorer, task.horizon, meter)
        return front


@dataclass(frozen=True)
class Known:
    """The same backups on the table as it stands, with no step in the environment."""

    def learn(self, explorer: Explorer, task: Task, meter: Meter) -> Front:
        return solve(explorer, task, meter)


def solve(explorer: Explorer, task: Task, meter: Meter) -> Front:
    product = Product(explorer.table, explorer.probe.world.actions, task, meter.budget.memory)
    front = product.front(explorer.probe.start, explorer.known(task.horizon))
    return (
        replace(front, proven=FAR)
        if not front.exact and _all_that_logic_allows(task, front)
        else front
    )


def _all_that_logic_allows(task: Task, front: Front) -> bool:
    """Whether every set of preferences that no proven answer meets is a contradiction."""
    machines = task.machines
    if (
        sum(machine.boolean for machine in machines) < len(task.prefs) + len(task.required)
        or any(plan.deviations > front.proven for plan in front.plans)
        or any(atom.domain for atom in task.atoms)  # the labels may not keep to declared values
    ):
        return False
    absent = minimal_sets(plan.failed for plan in front.plans)
    return not any(satisfiable([*task.required, *(machines[i] for i in s)]) for s in absent)


def look_beyond(explorer: Explorer, horizon: int | None, meter: Meter) -> None:
    """Explore a little past the horizon, to be able to say what a longer one would allow."""
    if (
        explorer.looked
        or not horizon
        or explorer.known(horizon) < FAR
        or explorer.known(None) == FAR
    ):
        return
    explorer.looked, limits = True, (max(20_000, explorer.table.known), max(1, meter.elapsed))
    # No answer lies out there, so the environment or the policy may well fail there.
    with (
        suppress(Error),
        explorer.probe.world.unlimited(),
        meter.spending(),
        meter.at_most(*limits),
    ):
        explorer.explore(FAR, None, meter)
    explorer.probe.over = True


def _scout(explorer: Explorer, task: Task, meter: Meter, front: Front) -> None:
    """Try runs with many deviations.

    They prove nothing, but may satisfy what no nearer run does. Some hold one action for a while,
    and the others leave out deviations of the runs found so far.
    """
    rng, table = random.Random(0), explorer.table
    length = task.horizon or 2 * max((len(plan.moves) for plan in front.plans), default=250)
    for _ in range(200):
        found = [
            _script(explorer, plan) for plan in front.plans if plan.deviations > front.proven + 1
        ]
        scripts = []
        for i in range(32):
            if found and (i % 4 or not all(plan.failed for plan in front.plans)):
                steps = list(rng.choice(found).items())
                keep, first = rng.uniform(0.3, 0.95), rng.randrange(len(steps))
                if i % 2:
                    scripts.append({t: move for t, move in steps if rng.random() < keep})
                else:
                    scripts.append(
                        dict(steps[:first] + steps[first + 1 + rng.randrange(len(steps)) // 2 :])
                    )
            else:
                first, move = int(length * rng.random() ** 3), rng.randrange(table.width)
                last, rate = first + int(length ** rng.uniform(0.3, 1)), 50 ** -rng.random()
                scripts.append({t: move for t in range(first, last + 1) if rng.random() < rate})
        explorer.follow(scripts, length, meter)
        front = solve(explorer, task, meter)


def _script(explorer: Explorer, plan: Plan) -> dict[int, int]:
    """A plan's deviations, by step."""
    table, state, script = explorer.table, explorer.probe.start, {}
    for step, move in enumerate(plan.moves):
        if move != table.policy[state]:
            script[step] = move
        state = table.next[state * table.width + move]
    return script
