"""A job is one stretch of search for one target. Its result depends on nothing but the job."""

from __future__ import annotations

import random
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any, NamedTuple

from cfpdsl.core.budget import Budget, Meter
from cfpdsl.core.problem import Problem
from cfpdsl.learn.search.beam import Beam
from cfpdsl.learn.search.local import Chain, LocalSearch
from cfpdsl.learn.search.player import Player
from cfpdsl.learn.search.runs import Run, Target
from cfpdsl.sim.environments import registering
from cfpdsl.sim.masks import MasksNeeded
from cfpdsl.sim.simulator import Simulator


class Job(NamedTuple):
    target: Target
    known: Sequence[Run]
    seed: str
    steps: int
    weights: Sequence[str] = ()
    """For a beam, as `Beam` takes them. With none, it is a local search."""
    length: int = 0
    centre: Run | None = None
    chain: Chain | None = None


class JobResult(NamedTuple):
    runs: list[Run]
    centre: Run | None = None
    chain: Chain | None = None


def work(problem: Problem, job: Job, meter: Meter) -> JobResult:
    """What a job has found when its steps, or the meter's, run out."""
    player, rng = Player(problem, meter, bool(job.weights)), random.Random(job.seed)
    if job.weights:
        beam = Beam(player, job.target, job.known, rng, job.weights, job.centre)
        with meter.spending():
            beam.search(0.95 * job.steps, job.length)
        return JobResult(beam.found.runs, centre=beam.last)
    local = LocalSearch(player, job.target, job.known, rng)
    with meter.spending():
        local.search(job.steps, job.chain)
    return JobResult(local.found.runs, chain=local.chain)


def spread(problem: Problem, jobs: Sequence[Job], meter: Meter, n_jobs: int) -> list[JobResult]:
    """Do the jobs here, or on copies of the environment, whose steps count as well."""
    simulator = problem.live
    if n_jobs == 1 or simulator.make_env is None:
        return [work(problem, job, meter.part(steps=job.steps)) for job in jobs]
    from joblib import Parallel, delayed

    make_env = registering(simulator.make_env)
    learnt = simulator.limit, simulator.masks.on
    shared = replace(problem, simulator=None), make_env, simulator.arguments, *learnt
    deadline = time.time() + meter.seconds_left
    calls = (delayed(_remote)(job, meter.budget, deadline, *shared) for job in jobs)
    try:
        with simulator.unwatched():  # workers that are threads seed the same global generators
            done = Parallel(n_jobs)(calls)
    except MasksNeeded:
        simulator.masks.on = True
        raise
    for _, steps, best_step, best_ending in done:
        simulator.steps += steps
        simulator.paid(best_step, False)
        simulator.paid(best_ending, True)
    return [report for report, *_ in done]


def _remote(
    job: Job,
    budget: Budget,
    deadline: float,
    problem: Problem,
    make_env: Callable[[], Any],
    arguments: dict[str, Any],
    limit: int | None,
    masked: bool,
) -> tuple[JobResult, int, float, float]:
    simulator = Simulator(make_env, **arguments)
    simulator.limit, simulator.masks.on = limit, masked
    simulator.labeller.prepare(problem.task.atoms, simulator.actions)
    seconds = budget.seconds and max(deadline - time.time(), 1e-9)
    with closing(simulator.env), simulator:
        meter = Meter(replace(budget, steps=job.steps, seconds=seconds), simulator)
        report = work(replace(problem, simulator=simulator), job, meter)
    return report, meter.steps, simulator.best_step, simulator.best_ending
