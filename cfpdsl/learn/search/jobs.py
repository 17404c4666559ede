"""A job is one stretch of search for one target. Its result depends on nothing but the job."""

from __future__ import annotations

import random
import time
from collections.abc import Sequence
from contextlib import closing, nullcontext
from dataclasses import replace
from typing import NamedTuple

from cfpdsl.core.budget import Budget, Meter
from cfpdsl.core.problem import Problem
from cfpdsl.learn.search.beam import Beam, Kind
from cfpdsl.learn.search.copies import Copies, Recipe
from cfpdsl.learn.search.local import Chain, LocalSearch
from cfpdsl.learn.search.player import Player
from cfpdsl.learn.search.runs import Run, Target
from cfpdsl.sim.environments import registering
from cfpdsl.sim.masks import MasksNeeded


class Job(NamedTuple):
    target: Target
    known: Sequence[Run]
    seed: str
    steps: int
    kind: Kind | None = None
    """That of a beam. With none, it is a local search."""
    length: int = 0
    focus: Sequence[int] = ()
    centre: Run | None = None
    chain: Chain | None = None
    lanes: int = 1
    """The trials of a local search that go on at once."""


class JobResult(NamedTuple):
    runs: list[Run]
    centre: Run | None = None
    chain: Chain | None = None


def work(problem: Problem, job: Job, meter: Meter, copies: Copies) -> JobResult:
    """What a job has found when its steps, or the meter's, run out."""
    rng = random.Random(job.seed)
    if job.kind:
        beam = Beam(Player(problem, meter, True), job.target, job.known, rng, job.kind, job.centre)
        with meter.spending():
            beam.search(0.95 * job.steps, job.length, job.focus)
        return JobResult(beam.found.runs, centre=beam.last)
    with copies.using(job.lanes) if job.lanes > 1 else nullcontext([problem]) as problems:
        players = [Player(each, meter, False) for each in problems]
        local = LocalSearch(players, job.target, job.known, rng)
        with meter.spending():
            local.search(job.steps, job.chain)
    return JobResult(local.found.runs, chain=local.chain)


def spread(
    problem: Problem, jobs: Sequence[Job], meter: Meter, copies: Copies, n_jobs: int
) -> list[JobResult]:
    """Do the jobs here, or in workers with copies of the environment, whose steps count as well."""
    try:
        if n_jobs == 1 or problem.live.make_env is None:
            return [work(problem, job, meter.part(steps=job.steps), copies) for job in jobs]
        return _in_workers(problem, jobs, meter, n_jobs)
    except MasksNeeded:  # perhaps a copy has found that out
        problem.live.masks.on = True
        raise


def _in_workers(
    problem: Problem, jobs: Sequence[Job], meter: Meter, n_jobs: int
) -> list[JobResult]:
    from joblib import Parallel, delayed

    simulator, recipe = problem.live, Recipe.of(problem)
    recipe = recipe._replace(make_env=registering(recipe.make_env))
    deadline = time.time() + meter.seconds_left
    calls = (delayed(_remote)(job, meter.budget, deadline, recipe) for job in jobs)
    with simulator.unwatched():  # workers that are threads seed the same global generators
        done = Parallel(n_jobs)(calls)
    for _, steps, best_step, best_ending in done:
        simulator.steps += steps
        simulator.paid(best_step, False)
        simulator.paid(best_ending, True)
    return [report for report, *_ in done]


def _remote(
    job: Job, budget: Budget, deadline: float, recipe: Recipe
) -> tuple[JobResult, int, float, float]:
    problem = recipe.make()
    simulator, seconds = problem.live, budget.seconds and max(deadline - time.time(), 1e-9)
    with closing(simulator.env), closing(Copies(problem)) as copies, simulator:
        meter = Meter(replace(budget, steps=job.steps, seconds=seconds), simulator)
        report = work(problem, job, meter, copies)
    return report, meter.steps, simulator.best_step, simulator.best_ending
