"""From the rule solver's patches to a result, with figures from starts that it never saw."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np

from cfpdsl.answers.result import Result
from cfpdsl.core.budget import Meter
from cfpdsl.core.ending import ambiguous_episodes
from cfpdsl.core.evaluation import Evaluation, RuleUse, Sample
from cfpdsl.core.monitor import dominates
from cfpdsl.core.policy import FOLLOW, Agent
from cfpdsl.core.problem import Analysis, Candidate, Cause, Problem, Solution
from cfpdsl.core.step import Step
from cfpdsl.errors import Error
from cfpdsl.learn.cmdp.optimum import optimum
from cfpdsl.learn.rules.solver import RuleSearch, start_of
from cfpdsl.pipeline.results import result_of
from cfpdsl.sim.masks import MasksNeeded
from cfpdsl.sim.patch import Patch, atoms_of
from cfpdsl.sim.rollout import rollout

_SEARCH = 0.75  # the search's share of the budget
_EPISODES = 200, 5_000, 30_000  # for each patch: usually, at most, and the steps that suffice
_FEW = 100  # episodes for each, below which fewer patches are measured
_WITHOUT = 20, 50  # the episodes of a patch without a rule: the fewest that count, and usually
_FOUND, _ENOUGH = 0.05, 0.95  # by default, the success that lists a patch, and the reference


class _Measured:
    """The episodes of one patch."""

    def __init__(self, problem: Problem, candidate: Candidate) -> None:
        assert isinstance(candidate.policy, Patch) and candidate.target is not None
        self.problem, self.patch, self.target = problem, candidate.policy, candidate.target
        self.patch.deploy(problem)
        self.sample, self.fires = Sample(problem.monitor), list[list[int]]()
        self.without = [list[bool]() for _ in self.patch.rules]

    def play(self, number: int, meter: Meter | None) -> None:
        fires, horizon = [0] * len(self.patch.rules), self.problem.task.horizon

        def count(step: Step, agent: Agent) -> None:
            if not (step.terminated or step.truncated or self.problem.live.time == horizon):
                position = self.patch.fired(agent.memory, agent)
                if position is not None:
                    fires[position] += 1

        start = start_of(self.problem, number, fresh=True)
        self.sample.add(rollout(self.problem, self.patch, *start, meter=meter, watch=count))
        self.fires.append(fires)

    def play_without(self, number: int, meter: Meter) -> None:
        """Without each rule in turn. An episode in which it never fired stays as it was."""
        problem, rules = self.problem, self.patch.rules
        labeller = problem.live.labeller.only([*problem.task.atoms, *atoms_of(rules)])
        for position, successes in enumerate(self.without):
            outcome = self.sample.outcomes[number]
            if self.fires[number][position]:
                patch = self.patch.with_rules(rules[:position] + rules[position + 1 :])
                start = start_of(problem, number, fresh=True)
                episode = rollout(problem, patch, *start, meter=meter, labeller=labeller)
                outcome = problem.monitor.judge(episode)
            successes.append(outcome.meets(self.target))

    @cached_property
    def merits(self) -> tuple[float, float, float]:
        figures = self.sample.evaluation(self.target).figures
        return figures.probability, -figures.deviations, -len(self.patch.rules)

    def dominated(self, others: Sequence[_Measured]) -> bool:
        return any(o.target == self.target and dominates(o.merits, self.merits) for o in others)

    def evaluation(self, reference: Sample, confidence: float) -> Evaluation:
        without = [
            sum(each) / len(each) if len(each) >= _WITHOUT[0] else math.nan for each in self.without
        ]
        without = [reference.share(self.target)] if len(without) == 1 else without
        fires = [sum(column) / len(column) for column in zip(*self.fires)]
        evaluation = self.sample.evaluation(self.target, confidence)
        examples = tuple(
            e._replace(baseline=rollout(self.problem, FOLLOW, e.episode.seed, e.episode.noise))
            for e in evaluation.examples
        )
        return replace(evaluation, examples=examples, rule_uses=tuple(map(RuleUse, fires, without)))


class _Sampled(Analysis):
    """What the reference's episodes tell."""

    def __init__(self, causes: dict[int, Cause], reference: Sample) -> None:
        super().__init__(causes)
        self._failures = [outcome.failed for outcome in reference.outcomes]

    def holds(self, target: int) -> float:
        return sum(not failed & target for failed in self._failures) / len(self._failures)


def solve_rules(problem: Problem, meter: Meter, max_rules: int = 4) -> Result:
    """Search for patches, and measure them. The intervals of a result hold together at 95%."""
    if sums := [pref.name for pref in problem.task.prefs if pref.kind == "numeric"]:
        raise Error(
            f"A patch is judged by how often it succeeds, and {sums[0]} is a sum with no verdict. "
            "State what must hold, as in `G(reward > -100)`."
        )
    with suppress(MasksNeeded):  # masks are in force from then on
        return _solve(problem, meter, max_rules)
    return _solve(problem, meter, max_rules)


def _solve(problem: Problem, meter: Meter, max_rules: int) -> Result:
    solution = RuleSearch(max_rules).solve(problem, meter.part(_SEARCH))
    found = [c for c in solution.candidates if c.policy.rules]
    proposed = [c for c in found if not any(_covers(other, c) for other in found)]
    if meter.interrupted:  # there is time for the best of each target alone
        proposed = list({c.target: c for c in reversed(proposed)}.values())
    optima = _optima(problem, {0, *(c.target or 0 for c in solution.candidates)}, meter)
    reference, patches = Sample(problem.monitor), [_Measured(problem, c) for c in proposed]
    _measure(problem, reference, patches, meter)
    stop = meter.stopped if meter.interrupted else solution.guarantee.stop
    solution = replace(solution, guarantee=replace(solution.guarantee, stop=stop))
    played = (episode for _, episode in reference.kept)  # some of each outcome
    return result_of(problem, _listed(problem, solution, reference, patches, optima), played)


def _optima(problem: Problem, targets: set[int], meter: Meter) -> dict[int, float]:
    """The most that any policy achieves, in one of Gymnasium's tabular environments."""
    simulator, seeds = problem.live, {problem.seed: problem.seed}
    weights = np.asarray(getattr(simulator.layers[-1], "initial_state_distrib", ()))
    if not simulator.stock or len({*weights[weights > 0]}) != 1 or meter.interrupted:
        return {}
    if problem.question == "starts":  # a seed for each, since they are equally likely
        seeds, count = {}, np.count_nonzero(weights)
        for seed in range(50 * count):
            simulator.reset(seed)
            seeds.setdefault(int(simulator.layers[-1].s), seed)
            if len(seeds) == count:
                break
        else:
            return {}
    found = optimum(problem, seeds.values(), sorted(targets), meter.part(0.5))
    return {target: probability for target, (probability, _) in found.items()}


def _covers(one: Candidate, other: Candidate) -> bool:
    """Whether it is the same patch, found for more preferences."""
    ours, theirs = one.target or 0, other.target or 0
    return one.policy.rules == other.policy.rules and theirs != ours == ours | theirs


def _measure(problem: Problem, reference: Sample, patches: list[_Measured], meter: Meter) -> None:
    """Play all on the same fresh starts, by turns, so that any stop leaves them comparable."""

    def play(number: int, meter: Meter | None) -> None:
        episode = rollout(problem, FOLLOW, *start_of(problem, number, fresh=True), meter=meter)
        reference.add(episode)
        for patch in patches:
            patch.play(number, meter)

    # The number of episodes is fixed beforehand, from the length of some that don't count.
    before, began = meter.steps, meter.elapsed
    for policy in (FOLLOW, *(patch.patch for patch in patches)) * (not meter.interrupted):
        rollout(problem, policy, *start_of(problem, 0))
    spent, took = max(meter.steps - before, 1), max(meter.elapsed - began, 1e-9)
    length = spent / (1 + len(patches))
    episodes = min(meter.steps_left / spent, meter.seconds_left / took) * (1 + len(patches))
    for patch in reversed(patches):  # a target's less likely patches must not crowd out its first
        if episodes / (1 + len(patches)) < _FEW and any(
            other.target == patch.target for other in patches[: patches.index(patch)]
        ):
            patches.remove(patch)
    each = length * (1 + len(patches))
    meter.reserve = math.ceil(3 * len(patches) * length + 2 * length)  # for the baselines
    usual, most, steps = _EPISODES
    several = [patch for patch in patches if len(patch.without) > 1]
    rounds = min(episodes / (1 + len(patches)), meter.steps_left / each)
    count = min(max(usual, steps / length), most, rounds * (0.65 if several else 0.92))
    count = usual if meter.interrupted else max(1, int(count))
    meter.status = lambda: f"measuring on fresh starts: {len(reference):,} of {count:,}"
    play(0, None)
    with meter.closing(1.2):
        for number in range(1, count):
            if meter.steps_left < each:
                break
            play(number, meter)
    meter.status = lambda: "measuring without each rule"
    with meter.spending():
        for number in range(min((len(patch.sample) for patch in several), default=0)):
            if number >= max(_WITHOUT[1], steps / length):
                break
            for patch in several:
                patch.play_without(number, meter)
    meter.reserve = 0


def _listed(
    problem: Problem,
    solution: Solution,
    reference: Sample,
    patches: Sequence[_Measured],
    optima: dict[int, float],
) -> Solution:
    """The patches that beat the reference, and the reference where it needs none."""
    least, confidence = problem.task.min_probability, 1 - 0.05 / (1 + len(patches))
    targets = [c.target or 0 for c in solution.candidates]
    floors = {0: _FOUND} | {t: max(_FOUND, _ENOUGH * optima.get(t, 1)) for t in targets}
    met = [
        target for target, floor in floors.items() if reference.share(target) >= (least or floor)
    ]
    met = [t for t in met if not any(t != other == t | other for other in met)]
    candidates, own = list[Candidate](), list[Candidate]()
    for target in met or [0]:
        evaluation = reference.evaluation(target, confidence)
        own.append(
            Candidate(FOLLOW, target, evaluation, reference.share(target), optima.get(target))
        )
    best = {target: reference.share(target) for target in (0, *targets)}
    for patch in patches:
        share, before = patch.sample.share(patch.target), reference.share(patch.target)
        best[patch.target] = max(best[patch.target], share)
        if share > before and share >= (least or _FOUND) and not patch.dominated(patches):
            if unclear := patch.sample.ambiguous:
                raise ambiguous_episodes(reference.examples()[0].episode, unclear)
            evaluation = patch.evaluation(reference, confidence)
            bound = optima.get(patch.target)
            candidates.append(Candidate(patch.patch, patch.target, evaluation, before, bound))
    causes = {target: Cause("budget", share) for target, share in best.items()}
    causes |= {t: Cause("environment", p, False) for t, p in optima.items() if p < (least or 1e-12)}
    analysis = _Sampled(causes, reference)
    return Solution([*own[: len(met)], *candidates], solution.guarantee, analysis, own[0])
