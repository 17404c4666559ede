"""What every solver's solution goes through on its way to a result."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

from cfpdsl.answers.result import Result
from cfpdsl.core.budget import Meter
from cfpdsl.core.ending import Verdict, ambiguous_episodes
from cfpdsl.core.episode import Episode
from cfpdsl.core.evaluation import Evaluation
from cfpdsl.core.guarantee import Guarantee
from cfpdsl.core.monitor import Outcome, dominates
from cfpdsl.core.policy import FOLLOW, Script
from cfpdsl.core.problem import Candidate, Problem, Solution
from cfpdsl.core.subsets import all_that_logic_allows
from cfpdsl.core.task import Task
from cfpdsl.pipeline.problems import check_first_letter
from cfpdsl.sim.rollout import rollout


def run_of(candidate: Candidate) -> Episode:
    assert candidate.evaluation is not None
    return candidate.evaluation.examples[0].episode


def result_of(problem: Problem, solution: Solution, played: Iterable[Episode] = ()) -> Result:
    """The result of a solution whose reference and candidates all have their evaluations.

    `played` are further episodes, which may show labels that the examples don't.
    """
    assert solution.reference is not None
    check_first_letter(problem, run_of(solution.reference))
    labeller, atoms, seen = problem.live.labeller, problem.task.atoms, solution.analysis.valuations
    if solution.analysis.whole:
        return Result(problem, solution, labeller.unseen(atoms, seen))
    # Part of the states doesn't show that a label is never true; only that a name may be a slip.
    evaluations = (c.evaluation for c in (solution.reference, *solution.candidates))
    episodes = [*(example.episode for e in evaluations if e for example in e.examples), *played]
    seen = [*seen, *(valuation for episode in episodes for valuation in episode.valuations)]
    unseen = [a for a in labeller.unseen(atoms, seen, False) if not labeller.declares(a.name)]
    return Result(problem, solution, unseen)


def result_of_runs(problem: Problem, solution: Solution, reference: Episode) -> Result:
    """The result of a solution whose candidates are single runs."""
    monitor, runs = problem.monitor, list(map(run_of, solution.candidates))
    doubtful = runs if problem.task.ending.kind == "reference" else []
    if unclear := [run for run in doubtful if monitor.judge(run).verdict == Verdict.AMBIGUOUS]:
        raise ambiguous_episodes(reference, unclear)
    own = next((c for c, run in zip(solution.candidates, runs) if not run.deviating), None)
    own = own or Candidate(FOLLOW, evaluation=Evaluation.of(monitor, reference))
    guarantee = _completed(problem.task, solution.guarantee, solution.candidates)
    return result_of(problem, replace(solution, reference=own, guarantee=guarantee))


def _completed(task: Task, guarantee: Guarantee, candidates: Sequence[Candidate]) -> Guarantee:
    """If every run with k deviations is known, then an answer with k + 1 is minimal.

    So the front is exact once such answers meet every set of preferences that logic allows.
    """
    known = guarantee.exact_up_to
    if known is None or known < 0:
        return guarantee
    figures = [c.evaluation.figures for c in candidates if c.evaluation]
    if any(each.deviations > known + 1 for each in figures):
        return guarantee
    failures = [sum(1 << i for i, p in enumerate(each.probabilities) if not p) for each in figures]
    return Guarantee() if all_that_logic_allows(task, failures) else guarantee


def replayed(problem: Problem, candidates: Iterable[Candidate], meter: Meter) -> list[Episode]:
    """The run that each policy makes in the user's own environment."""
    episodes = []
    with meter.closing():
        for candidate in candidates:
            episodes.append(rollout(problem, candidate.policy, problem.seed))
            meter.check()
    return episodes


def front_of(problem: Problem, episodes: Iterable[Episode], meter: Meter) -> list[Candidate]:
    """The undominated runs that count, each with what its deviations buy."""
    monitor, most = problem.monitor, problem.task.most
    judged = [(episode, monitor.judge(episode)) for episode in episodes]
    found = [
        Evaluation.of(monitor, episode, outcome)
        for episode, outcome in judged
        if outcome.meets() and len(episode.deviating) <= most
    ]
    best: dict[tuple[float, ...], Evaluation] = {}
    for evaluation in sorted(found, key=lambda e: (e.figures.distance, e.figures.steps)):
        best.setdefault((*evaluation.figures.scores, -evaluation.figures.deviations), evaluation)
    return [
        Candidate(Script.of(run), evaluation=e, fallbacks=_fallbacks(problem, run, meter))
        for vector, e in best.items()
        if not any(dominates(other, vector) for other in best)
        for run in [e.examples[0].episode]
    ]


def _fallbacks(problem: Problem, episode: Episode, meter: Meter) -> list[Outcome | None]:
    """For each deviation, the outcome of a replay that follows the reference from there on."""
    overrides, outcomes = list(episode.overrides.items()), list[Outcome | None]()
    labeller = problem.live.labeller.only(problem.task.atoms)
    overrun = (meter.budget.seconds or math.inf) / 4  # of a stage, such as one start of many
    with meter.closing(0.5):
        for count in range(len(overrides)):
            steps = meter.steps_left + meter.reserve
            if steps < (problem.task.horizon or len(episode)) or meter.seconds_left < -overrun:
                break
            script = Script(dict(overrides[:count]))
            run = rollout(problem, script, problem.seed, meter=meter, labeller=labeller)
            outcomes.append(problem.monitor.judge(run))
    return outcomes + [None] * (len(overrides) - len(outcomes))
