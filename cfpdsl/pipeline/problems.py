"""From a task and a simulator to a problem: the horizon in force, and the rule for finishing."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Any

from cfpdsl.core.budget import Meter
from cfpdsl.core.ending import ANY_END, SURVIVE, Ending, Goal, infer, surviving
from cfpdsl.core.episode import Episode
from cfpdsl.core.policy import FOLLOW, Agent
from cfpdsl.core.problem import ASSUMED_HORIZON, Problem, Question
from cfpdsl.core.step import Step, Valuation
from cfpdsl.core.task import Task
from cfpdsl.errors import Error
from cfpdsl.ops import Formula, props, variable_path
from cfpdsl.sim.rollout import rollout
from cfpdsl.sim.simulator import Simulator

_EPISODES = 5, 100, 5_000  # that show the task: the fewest, the most, and the steps that suffice
_APART = 1 << 40  # their seeds and noises, from those of any search or evaluation


def problem_of(
    simulator: Simulator, task: Task, seed: int, question: Question, stochastic: bool = False
) -> Problem:
    """The problem with its horizon, and no ending yet. No run outlasts the time limit."""
    horizon = min(filter(None, (task.horizon, simulator.limit)), default=None)
    assumed = stochastic and horizon is None
    task = replace(task, horizon=ASSUMED_HORIZON if assumed else horizon)
    grid = simulator.grid(seed)
    if grid and question == "starts":  # episodes of any seed are drawn on it
        others = (simulator.grid(seed + i) for i in range(1, 9))
        grid = grid if all(_layout(other) == _layout(grid) for other in others) else None
    return Problem(
        task,
        simulator.actions,
        simulator.title,
        seed,
        question,
        stochastic,
        assumed,
        grid,
        simulator,
        bool(simulator.profile.timed_rewards),
    )


def _layout(grid: Any) -> Any:
    return [row.replace("S", ".") for row in grid.rows], grid.walls


def with_ending(
    problem: Problem,
    references: Callable[[], Sequence[Episode]],
    seen: Collection[Valuation] = (),
) -> Problem:
    """The problem with its rule for finishing, as all that has been seen so far decides it.

    `references` gives the reference's episodes, if they are needed.
    """
    task, simulator = problem.task, problem.live
    ending = declared_ending(simulator, task)
    if ending is None:
        episodes = references()
        seen = [*seen, *(valuation for e in episodes for valuation in e.valuations)]
        if any("goal" in valuation.labels for valuation in seen) or _is_label(simulator, seen):
            ending = Ending("goal", props("goal"))
        else:
            ending = infer(episodes, task.horizon, simulator.best_step, simulator.best_ending)
    failure = simulator.profile.failure
    if failure and task.goal is not Goal.ANY:
        named = set(task.atoms).intersection(simulator.labeller.failure_atoms)
        ending = ending if named else replace(ending, avoid=failure)
    return problem if ending == task.ending else replace(problem, task=replace(task, ending=ending))


def declared_ending(simulator: Simulator, task: Task) -> Ending | None:
    """The rule that `goal=` gives, or else the environment."""
    goal = simulator.profile.default_goal if task.goal is None else task.goal
    if isinstance(goal, Formula):
        return Ending("goal", goal)
    if isinstance(goal, str):
        return Ending("goal", place=goal)
    return surviving(task.horizon) if goal is SURVIVE else goal and ANY_END


def _is_label(simulator: Simulator, seen: Collection[Valuation]) -> bool:
    """Whether the labelling defines `goal`, and as a proposition."""
    return simulator.labeller.declares("goal") and not any(
        any(label.startswith(("goal=", "goal[")) for label in valuation.labels)
        or any(variable_path(name)[0] == "goal" for name, _ in valuation.values)
        for valuation in seen
    )


def reference_episodes(problem: Problem, meter: Meter) -> list[Episode]:
    """Enough episodes of the reference to show the task, where one doesn't."""
    episodes, (fewest, most, steps) = list[Episode](), _EPISODES
    steps, spare = int(min(steps, meter.steps_left / 10)), max(0.8 * meter.seconds_left, 0)
    while len(episodes) < fewest or (len(episodes) < most and sum(map(len, episodes)) < steps):
        number = _APART + len(episodes)
        start = (number % 2**31, None) if problem.question == "starts" else (problem.seed, number)
        episodes.append(rollout(problem, FOLLOW, *start))
        if len(episodes) > 1 and (meter.interrupted or meter.seconds_left < spare):
            break
    return episodes


def sampled_problem(
    simulator: Simulator, task: Task, seed: int, question: Question, meter: Meter
) -> Problem:
    """A stochastic problem whose rule for finishing needs no model."""
    problem = problem_of(simulator, task, seed, question, stochastic=True)
    return with_ending(problem, lambda: reference_episodes(problem, meter))


def policy_draws(problem: Problem) -> bool:
    """Whether the reference draws random numbers in the seed's episode."""

    def ask(step: Step, agent: Agent) -> None:
        if agent.time == problem.live.time:  # it is not shown the last step
            problem.live.consult(lambda: agent.proposed)

    rollout(problem, FOLLOW, problem.seed, watch=ask)
    return problem.live.policy_drew


def check_first_letter(problem: Problem, episode: Episode) -> None:
    """Refuse a preference that fails at once only because `info` lacks a variable at reset."""
    if not any(atom.variables for atom in problem.task.atoms):
        return
    first, second = (valuation.numbers() for valuation in episode.valuations[:2])
    late = {name for name in second.keys() - first.keys() if name.startswith("info[")}
    letter = problem.monitor.letter(episode.valuations[0])
    for machine in problem.task.machines if late else ():
        atoms = [atom for atom in machine.atoms if late.intersection(atom.variables)]
        now, then = (
            machine.step(machine.initial, letter | extra)
            for extra in (frozenset[str](), {atom.label for atom in atoms})
        )
        if machine.kind != "numeric" and now[1] < 0 <= then[1]:
            raise Error(
                f"`reset` gives no {min(late.intersection(atoms[0].variables))}, so {atoms[0]} is "
                f"false before the first step, and {machine.name} fails there. Begin one step "
                "later with `WX(...)`, or write `G !(...)` of what must not happen."
            )
