"""`verify`: does the policy, as it is, satisfy these preferences?"""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from cfpdsl.answers.result import Result
from cfpdsl.answers.verification import Verification
from cfpdsl.api import simulator_of
from cfpdsl.core.budget import Budget, Meter, budget_of
from cfpdsl.core.ending import Goal
from cfpdsl.core.episode import Episode
from cfpdsl.core.evaluation import Evaluation, Sample
from cfpdsl.core.guarantee import Guarantee, Stop
from cfpdsl.core.monitor import Monitor
from cfpdsl.core.policy import FOLLOW
from cfpdsl.core.problem import Candidate, Problem, Question, Solution
from cfpdsl.core.step import Letter, Valuation
from cfpdsl.core.task import task_of
from cfpdsl.core.values import brief, identity
from cfpdsl.errors import CfpWarning, Error, whole
from cfpdsl.model.diagnostics import StochasticPolicy, TooManyStates
from cfpdsl.model.signs import declares_randomness
from cfpdsl.ops import LAST, F, Formula, Rule, props
from cfpdsl.pipeline import Model
from cfpdsl.pipeline.problems import check_first_letter, policy_draws, problem_of
from cfpdsl.repairs import patched
from cfpdsl.rm import RewardMachine, to_rm
from cfpdsl.sim.environments import environment
from cfpdsl.sim.profile import Labels, on_step
from cfpdsl.sim.rollout import rollout
from cfpdsl.sim.simulator import Simulator

_EPISODES, _STEPS = (100, 1_000), 200_000  # by default: as many as fit these steps, within bounds
_TERMINATED = "<terminated>"
_TABLES = 8  # the seeds whose `P` is compared, since that may be large
_MOST_EPISODES = 20_000  # that a high `min_probability`, or many listed starts, may ask for


def verify(
    env: Any,
    policy: Any,
    *prefs: Any,
    labels: Labels | None = None,
    horizon: int | None = None,
    seed: int | None = None,
    state: Callable[[Any], Hashable] | None = None,
    actions: Any = None,
    min_probability: float | None = None,
    model: Any = None,
    episodes: int | None = None,
    budget: Budget | None = None,
) -> Verification:
    """How often the policy, as it is, satisfies each preference, and an episode that breaks it.

    Args:
        env, policy, *prefs, labels, horizon, state, actions, model: As `query` takes them. The
            policy may be stochastic. A spec's required formulas and goal are checked too, and
            its rules are applied to the policy.
        seed: Asks about this seed's start alone. By default the seeds 0, 1, ... cover them all.
        min_probability: The probability with which each must hold; by default, always.
        episodes: How many to play; by default from 100 to 1,000, as the horizon allows.
        budget: Ends the episodes early; by default nothing does.
    """
    rules: list[Rule] = []
    task = task_of(prefs, horizon=horizon, min_probability=min_probability, rules=rules)
    goals = [task.goal] if isinstance(task.goal, Formula) else []
    at_goal = [to_rm(F(LAST & props(_TERMINATED) & goal)).named("goal") for goal in goals]
    task = replace(task, prefs=(*task.prefs, *task.required, *at_goal), required=(), goal=Goal.ANY)
    if not task.prefs:
        raise Error("There is nothing to verify. Pass at least one preference.")
    if rules:
        env = environment(env)[0]  # the patch's labels read the environment that is played
        policy = patched(env, policy, rules, labels=labels, actions=actions)
    simulator = simulator_of(env, policy, labels, state, actions)
    if at_goal:
        simulator.labeller.define(_TERMINATED, on_step(lambda step: step.terminated))
    simulator.labeller.prepare(task.atoms, simulator.actions)
    question: Question = "starts" if seed is None else "start"
    seed = 0 if seed is None else whole("seed", seed, 0)
    budget = budget_of(budget, Budget(None, None, None))
    with simulator, Meter(budget, simulator).running() as meter:
        problem = problem_of(simulator, task, seed, question)
        count = _count(problem) if episodes is None else whole("episodes", episodes, 1)
        result, runs = _computed(problem, model, count, meter) or _sampled(problem, count, meter)
    for atom in result.unseen:
        if not simulator.labeller.declares(atom.name):
            text = f"{atom} is never true on the policy's run. Is it a name that the labels give?"
            warnings.warn(text, CfpWarning, stacklevel=2)
    return Verification(result.reference, runs)


def _count(problem: Problem) -> int:
    """It is fixed before any episode is played, so that the intervals are exact."""
    task, simulator = problem.task, problem.live
    count = min(max(_STEPS // (task.horizon or 1), _EPISODES[0]), _EPISODES[1])
    if task.min_probability and task.min_probability < 1:  # enough for the interval to reach it
        count = max(count, math.ceil(3 * math.log(0.025) / math.log(task.min_probability)))
    if problem.question == "starts" and (listed := _listed_starts(simulator)) > 1:
        seen: set[Hashable] = set()
        for seed, start in enumerate(_starts(simulator, _MOST_EPISODES), 1):
            if seen.add(start) or len(seen) == listed:  # type: ignore[func-returns-value]
                return max(count, seed)
    return min(count, _MOST_EPISODES)


def _listed_starts(simulator: Simulator) -> int:
    """How many starts one of Gymnasium's tabular environments has; 0 for any other."""
    listed = getattr(simulator.layers[-1], "initial_state_distrib", ())
    return int(np.count_nonzero(listed)) if simulator.stock else 0


def _starts(simulator: Simulator, count: int) -> Iterator[Hashable]:
    return (identity(simulator.reset(seed).obs) for seed in range(count))


def _has_one_start(simulator: Simulator, count: int) -> bool:
    """Whether the environment lists one start; or `reset` draws nothing, and these seeds agree."""
    if listed := _listed_starts(simulator):
        return listed == 1
    starts, tables = set[Hashable](), set[Hashable]()
    for seed, start in enumerate(_starts(simulator, count)):
        starts.add(start)
        if seed < _TABLES:
            tables.add(identity(getattr(simulator.layers[-1], "P", None)))
        if len(starts) > 1 or len(tables) > 1 or not simulator.generators.untouched(seed):
            return False
    return True


def _computed(
    problem: Problem, given: Any, count: int, meter: Meter
) -> tuple[Result, tuple[Episode, ...]] | None:
    """Exact probabilities, where the environment has one start and declares its noise."""
    simulator, task = problem.live, problem.task
    declared = declares_randomness(simulator) if given is None else given is not False
    if not (declared and simulator.actions and all(pref.boolean for pref in task.prefs)):
        return None
    if given is None and not hasattr(simulator.layers[-1], "P"):
        return None
    if policy_draws(problem_of(simulator, task, problem.seed, problem.question, True)):
        return None
    if problem.question == "starts" and not _has_one_start(simulator, count):
        return None
    with suppress(StochasticPolicy, TooManyStates):
        known = Model(simulator, problem.seed, meter.budget, given)
        result = known.constrained(task, meter, reference_only=True)
        if result.exact:
            runs = _Witnesses(result.problem.monitor)
            fallible = sum(
                1 << i for i, p in enumerate(result.reference.probabilities) if p < 1 - 1e-12
            )
            with meter.spending():  # a seed's own episode is the failure that a user can replay
                for seed in range(count) if problem.question == "starts" else [problem.seed]:
                    fallible &= ~runs.add(rollout(result.problem, FOLLOW, seed, meter=meter))
                    if not fallible:
                        break
            for example in result.reference.evaluation.examples:
                runs.add(example.episode)
            asked = replace(result.problem, question=problem.question)
            return Result(asked, result.solution, result.unseen), runs.chosen
    return None


def _sampled(problem: Problem, count: int, meter: Meter) -> tuple[Result, tuple[Episode, ...]]:
    """An episode for each seed; or from one seed's start, its own and then others."""
    simulator, monitor, one = problem.live, problem.monitor, problem.question == "start"
    sample, witnesses, seen = Sample(monitor), _Witnesses(monitor), set[Letter]()
    labeller, alike = simulator.labeller.only(problem.task.atoms), True
    first = rollout(problem, FOLLOW, problem.seed)
    check_first_letter(problem, first)
    course = _course(first, monitor)
    sample.add(first)
    witnesses.add(first)
    meter.status = lambda: f"verifying: {len(sample):,} of {count:,} episodes"
    with meter.spending():
        for number in range(1, 1 if one and _repeats(problem, course) else count):
            start = (problem.seed, number) if one else (number, None)
            episode = rollout(problem, FOLLOW, *start, meter=meter, labeller=labeller)
            sample.add(episode)
            if not (alike := alike and _course(episode, monitor) == course):
                witnesses.add(episode)
                seen.update(valuation.labels for valuation in episode.valuations)
    listed = _listed_starts(simulator)  # these draw a number even for a step with one outcome
    excused = listed and not (declares_randomness(simulator) or policy_draws(problem))
    single = alike and (not simulator.drew() or bool(excused))
    describe = cache(partial(_described, problem))
    evaluation, guarantee = Evaluation.of(monitor, first), Guarantee()
    if not (single and (one or listed == 1)):
        sampled, guarantee = sample.evaluation(), Guarantee(-1, meter.stopped or Stop("sampled"))
        examples = tuple(e._replace(episode=describe(e.episode)) for e in sampled.examples)
        figures = evaluation.figures if single else sampled.figures
        evaluation = replace(sampled, figures=figures, examples=examples)
    own = Candidate(FOLLOW, None if single else 0, evaluation)
    valuations = [*map(Valuation, seen), *first.valuations]
    unseen = simulator.labeller.unseen(problem.task.atoms, valuations, whole=False)
    result = Result(
        replace(problem, stochastic=not single), Solution([], guarantee, reference=own), unseen
    )
    return result, tuple(map(describe, witnesses.chosen))


def _described(problem: Problem, episode: Episode) -> Episode:
    """The episode with its words and all its labels, which most episodes are played without."""
    if episode.words:
        return episode
    again = rollout(problem, FOLLOW, episode.seed, episode.noise)
    if _course(again, problem.monitor) == _course(episode, problem.monitor):
        return again
    # It drew from something out of sight, so no seed replays it.
    return replace(episode, words=tuple(map(brief, episode.observations)), noise=-1)


def _repeats(problem: Problem, course: list[Hashable]) -> bool:
    """Whether nothing in sight has drawn, and the episode is the same when it is played again."""
    drew = problem.live.drew(search=True)
    return not drew and _course(rollout(problem, FOLLOW, problem.seed), problem.monitor) == course


def _course(episode: Episode, monitor: Monitor) -> list[Hashable]:
    return [
        *map(identity, (*episode.observations, *episode.actions)),
        *monitor.reader.letters(episode),
    ]


class _Witnesses:
    """For each preference: the first episode that breaks it, or else the one that comes closest."""

    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor
        self._best: dict[int, tuple[float, Episode]] = {}

    def add(self, episode: Episode) -> int:
        """Gives the mask of the preferences that the episode breaks."""
        failed = self._monitor.judge(episode).failed
        for i, pref in enumerate(self._monitor.task.prefs):
            least, rank = self._best.get(i, (math.inf,))[0], -math.inf
            if least > -math.inf and not failed >> i & 1:
                margin = isinstance(pref, RewardMachine) and self._monitor.margin(episode, pref)
                rank = margin.value if margin else math.inf
            if rank < least or i not in self._best:
                self._best[i] = rank, episode
        return failed

    @property
    def chosen(self) -> tuple[Episode, ...]:
        return tuple(episode for _, episode in self._best.values())
