"""Questions whose answers are single runs: on a model where one can be had, else by search."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from cfpdsl.answers.result import Result
from cfpdsl.core.budget import Meter
from cfpdsl.core.episode import Episode
from cfpdsl.core.guarantee import Doubt, Guarantee, Stop
from cfpdsl.core.policy import FOLLOW, Script
from cfpdsl.core.problem import ASSUMED_HORIZON, Analysis, Problem, Question, Solution
from cfpdsl.core.task import FAR, Task
from cfpdsl.core.values import identity
from cfpdsl.learn import Exact, jit
from cfpdsl.model.deterministic import DeterministicModel
from cfpdsl.model.diagnostics import Stochastic
from cfpdsl.model.rewards import check_rewards
from cfpdsl.pipeline.problems import problem_of, with_ending
from cfpdsl.pipeline.results import front_of, replayed, result_of_runs, run_of
from cfpdsl.sim.rollout import rollout
from cfpdsl.sim.simulator import Simulator

FIRST_LOOK = 2_500
"""The steps explored before anything is solved, so that a small model is known whole."""
_PROVING = 0.1, 30_000
"""Where runs never meet: the share of the budget, and the most steps, spent on a lower bound."""
_REPLAYS = 3  # of a searched run, with other draws, where something draws random numbers


def tabular(
    model: DeterministicModel,
    task: Task,
    meter: Meter,
    *,
    question: Question = "start",
    learner: Any = None,
    explore: bool = True,
    doubts: Sequence[Doubt] = (),
    n_jobs: int = 1,
) -> Result:
    """Solve on a model, and solve again if the checks or the exploration change the problem."""
    simulator, table = model.simulator, model.table
    exact, found = explore and isinstance(learner, Exact | None), None
    while True:
        problem = problem_of(simulator, task, model.seed, question)
        reference = model.reference(problem.task.horizon, meter)
        if simulator.limit and simulator.limit < (problem.task.horizon or FAR):
            continue  # its run met a hidden time limit
        horizon, believed = problem.task.horizon, (table.revisions, simulator.limit)
        _keep_reserve(meter, reference)
        if exact:
            _look(model, problem.task, meter)
        decided = with_ending(problem, lambda: [reference], table.valuations)  # noqa: B023
        check_rewards(table, decided.task, bool(simulator.profile.timed_rewards))
        if exact and found is None:
            solution, found = _solve_or_search(model, decided, reference, meter, n_jobs)
        else:
            solver = (learner or Exact()).solver(model, explore and not found)
            solution = solver.solve(decided, meter)
        model.check(horizon, list(map(run_of, solution.candidates)), meter)
        ending = decided.task.ending
        if ending.kind == "survive" and ending.may_terminate and not simulator.limit:
            model.outlast(horizon)
        check_rewards(table, decided.task)
        if (table.revisions, simulator.limit) != believed:
            model.explorer.doubt()  # say, a replay came upon a hidden time limit
        elif with_ending(decided, lambda: [reference], table.valuations) is decided:  # noqa: B023
            break
        if meter.stopped:
            exact = explore = False
    if simulator.state and decided.task.ending.observations:
        decided = _ending_by_key(model, decided, reference, solution)
    solution.analysis.past_horizon = not (model.recorder.markov and model.recorder.markov.varying)
    every = (*model.doubts, *doubts)
    noisy = any(doubt.assumption == "determinism" for doubt in every)
    guarantee = solution.guarantee.doubting(*every, known=-1 if noisy else 0)
    if found and not solution.guarantee.exact:
        episodes = [*found.episodes, reference, *map(run_of, solution.candidates)]
        candidates = front_of(decided, episodes, meter)
        if noisy:
            _check_replays(decided, list(map(run_of, candidates))[:_REPLAYS])
        known = -1 if noisy else max(guarantee.exact_up_to or 0, 0)
        stop = found.stop or guarantee.stop
        guarantee = replace(guarantee, exact_up_to=known, stop=stop, unpruned=found.unpruned)
        solution = Solution(candidates, guarantee, Analysis() if found.alone else solution.analysis)
    return result_of_runs(decided, replace(solution, guarantee=guarantee), reference)


def _ending_by_key(
    model: DeterministicModel, problem: Problem, reference: Episode, solution: Solution
) -> Problem:
    """The problem in which an answer that ends in the reference's last state finishes, though
    its observation differs in what `state=` drops.
    """

    def last(run: Episode) -> int:
        return model.table.next[model.table.edges(model.recorder.start, model.indices(run))[-1]]

    runs, ending = [reference, *map(run_of, solution.candidates)], problem.task.ending
    ends = [run.observations[-1] for run in runs if last(run) == last(reference)]
    ending = replace(ending, observations=tuple({identity(obs): obs for obs in ends}.values()))
    return replace(problem, task=replace(problem.task, ending=ending))


class _Found(NamedTuple):
    """What a search has found."""

    episodes: list[Episode]
    stop: Stop | None
    unpruned: bool = False
    alone: bool = True
    """Whether no model could be of any more use."""


def _solve_or_search(
    model: DeterministicModel, problem: Problem, reference: Episode, meter: Meter, n_jobs: int
) -> tuple[Solution, _Found | None]:
    """Explore for a share of the budget, and search if that leaves the front unproven."""
    task, stage, explores = problem.task, meter, True
    if diverges := _diverges(model, task, reference):
        stage = meter.part(_PROVING[0], min(_PROVING[1], 2e8 / model.recorder.state_bytes))
        explores = len(reference) ** 2 / 2 * (model.table.width - 1) <= stage.steps_left
    elif not model.whole(task.horizon):
        stage = meter.part(0.6)
    with jit.forced(False) if diverges else nullcontext():  # too short a stage to compile for
        solution = Exact().solver(model, explores).solve(problem, stage)
    known = solution.guarantee.exact_up_to
    if known is None or meter.interrupted or not (diverges or stage.stopped):
        return solution, None
    found = None
    resumes = not diverges and stage.stopped and stage.stopped.reason in ("steps", "seconds")
    if known < task.most and not model.whole(task.horizon):
        varies = model.recorder.markov and model.recorder.markov.varying
        runs = [reference, *map(run_of, solution.candidates)]
        part = meter.part(0.3 if resumes else 1)
        found = _search(problem, runs, 0 if varies else known, part, n_jobs)
        found = found if diverges else found._replace(stop=None, alone=False)
        model.recorder.over = True  # the search has moved the environment
    if resumes and stage is not meter:
        solution = Exact().solver(model, True).solve(problem, meter)
    return solution, found


def _keep_reserve(meter: Meter, reference: Episode) -> None:
    """Keep some of the steps for replays."""
    meter.reserve = min((meter.budget.steps or 0) // 10, 40 * len(reference))


def _look(model: DeterministicModel, task: Task, meter: Meter) -> None:
    with meter.spending(), meter.at_most(FIRST_LOOK - model.table.known // 2):
        while model.explorer.widen(task.horizon, task.most, meter):
            pass


def _diverges(model: DeterministicModel, task: Task, reference: Episode) -> bool:
    """Whether observations are real vectors or images, and runs seldom meet.

    Then each further deviation multiplies the states by hundreds, and no model will be whole.
    """

    def rich(obs: Any) -> bool:
        if isinstance(obs, dict | tuple | list):
            return any(map(rich, obs.values() if isinstance(obs, dict) else obs))
        return np.asarray(obs).dtype.kind == "f" or np.size(obs) > 1_000

    table = model.table
    if model.whole(task.horizon) or task.most < 2:
        return False
    return len(table) > 0.6 * table.known and rich(reference.observations[0])


def _search(problem: Problem, runs: list[Episode], known: int, meter: Meter, n_jobs: int) -> _Found:
    """The runs that a search finds, replayed, and why it stopped."""
    from cfpdsl.learn.search import Search

    if problem.task.horizon is None:  # a search may come upon a run that never ends
        longest = max(ASSUMED_HORIZON, 2 * max(map(len, runs)))
        problem = replace(problem, task=replace(problem.task, horizon=longest))
    solution = Search(runs, max(known, 0) + 1, n_jobs).solve(problem, meter)
    episodes = replayed(problem, solution.candidates, meter)
    return _Found(episodes, solution.guarantee.stop, solution.guarantee.unpruned)


def searched(
    simulator: Simulator, task: Task, meter: Meter, *, seed: int, question: Question, n_jobs: int
) -> Result:
    """Search with no model: where actions are continuous, or in hindsight under noise."""
    problem = problem_of(simulator, task, seed, question)
    reference = rollout(problem, FOLLOW, seed)
    _keep_reserve(meter, reference)
    _check_replays(problem, [reference])
    decided = with_ending(problem, lambda: [reference])
    found = _Found([], Stop("max_deviations", 0))
    if task.max_deviations != 0:
        found = _search(decided, [reference], 0, meter, n_jobs)
    episodes = found.episodes
    final = with_ending(decided, lambda: [reference], [v for e in episodes for v in e.valuations])
    candidates = front_of(final, [reference, *episodes], meter)
    noisy = _check_replays(final, [run_of(candidate) for candidate in candidates][-_REPLAYS:])
    guarantee = Guarantee(0, found.stop, unpruned=found.unpruned)
    guarantee = guarantee.doubting(*[Doubt("determinism")] * noisy, known=-1)
    return result_of_runs(final, Solution(candidates, guarantee), reference)


def _check_replays(problem: Problem, episodes: Sequence[Episode]) -> bool:
    """Raise unless these runs replay. True if they may still depend on their draws."""
    simulator, hindsight = problem.live, problem.question == "hindsight"
    noisy = not (hindsight or simulator.deterministic) and simulator.drew(search=True)
    for episode in episodes:
        for noise in range(_REPLAYS) if noisy else [None] * (not episode.deviating):
            again = rollout(problem, Script(episode.overrides), problem.seed, noise)
            if list(map(identity, again.observations)) != list(map(identity, episode.observations)):
                raise Stochastic(
                    f"The episode of seed {problem.seed} doesn't replay: the same actions had "
                    "other effects. Draw all random numbers from `self.np_random`."
                )
    return noisy
