"""The solver for a stochastic environment with finitely many states."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from cfpdsl.core.budget import Meter
from cfpdsl.core.ending import Verdict, ambiguous
from cfpdsl.core.evaluation import Evaluation, Example, Sample
from cfpdsl.core.guarantee import Stop
from cfpdsl.core.policy import FOLLOW, Policy
from cfpdsl.core.problem import ASSUMED_HORIZON, Candidate, Problem, Solution
from cfpdsl.core.task import SLACK, Task
from cfpdsl.errors import Error, named
from cfpdsl.learn.cmdp.analysis import CmdpAnalysis
from cfpdsl.learn.cmdp.episodes import PairedSamples
from cfpdsl.learn.cmdp.product import LabelledMdp
from cfpdsl.learn.cmdp.targets import MAX_TARGETS, TINY, Proposal, Targets, undominated
from cfpdsl.model.estimator import StochasticModel

EPISODES, EPISODE_STEPS = 1_000, 50_000
"""By default, a sampled result's episodes for each answer, or the steps that are enough for it."""
_CHECK_STEPS = 30_000  # of all exact answers together, to test the model where it matters
_EXAMPLES, _EXAMPLE_STEPS = 5, 3_000  # where it needs no test: to find a typical success in


def check(task: Task) -> None:
    """Refuse what has no meaning for a policy with a probability."""
    for pref in task.prefs:
        if not pref.boolean:
            raise Error(
                f"The environment is stochastic, so each preference gets a probability, and "
                f"{pref.name} is a count or a sum. Bound a count with `at_most(n, ...)`. The table "
                "shows the expected return anyway."
            )
    if task.max_deviations is not None:
        raise Error(
            "The environment is stochastic, so deviations are a mean, and "
            f"{named('max_deviations')} doesn't apply. Pass a lower {named('min_probability')} to "
            "get fewer; `answer.curve()` shows how many."
        )


class Cmdp:
    """For each target, the policy with the fewest expected deviations for a probability.

    Args:
        model: The environment's model, which is learnt as far as it has to be.
        reference_only: Whether to evaluate the reference alone, and try no other action.
    """

    def __init__(self, model: StochasticModel, reference_only: bool = False) -> None:
        self.model, self.reference_only = model, reference_only

    def solve(self, problem: Problem, meter: Meter) -> Solution:
        check(problem.task)
        while True:  # until the episodes bear out the model
            with self.model.testing():
                solution = self._solve(problem, meter)
                self.model.simulator.limit = self.model.sampler.limit or self.model.simulator.limit
                return solution

    def _solve(self, problem: Problem, meter: Meter) -> Solution:
        model, horizon = self.model, problem.task.horizon or ASSUMED_HORIZON
        labelled = LabelledMdp(problem, model.learn(horizon, meter, self.reference_only))
        targets, guarantee = Targets(labelled, model.sampler.table), model.guarantee
        meter.status = lambda: f"solving, {len(targets.found)} answers"
        labelled.meter = meter
        try:
            with meter.closing(0.4), meter.at_most(seconds=max(0.8 * meter.seconds_left, 0.5)):
                targets.solve(self.reference_only)
        finally:
            labelled.meter = None
        rows = [(proposal.target, proposal.figures) for proposal in targets.found]
        found = [targets.found[i] for i in undominated(rows)]
        # No episode that a model rests on has the noise of one that evaluates its answers.
        noises = itertools.count(model.revisions << 32)
        meter.status = lambda: f"playing {len(found)} answers"
        if guarantee.exact and targets.reference:
            reference, *candidates = self._computed(
                labelled, targets.reference, found, noises, meter
            )
        else:
            reference, *candidates = self._sampled(targets, found, noises, meter)
        model.retest(horizon, meter)
        stop = guarantee.stop
        if targets.waiting or (guarantee.exact and len(candidates) < len(found)):
            full = len(targets.found) + len(targets.beyond) == MAX_TARGETS
            stop = Stop("targets", MAX_TARGETS) if full else Stop("seconds", meter.budget.seconds)
        stop = meter.stopped if stop and meter.interrupted else stop
        steps = model.sampler.steps if guarantee.source else guarantee.steps
        analysis = CmdpAnalysis(labelled, targets.beyond, guarantee.exact)
        guarantee = replace(guarantee, exact_up_to=-1 if stop else None, stop=stop, steps=steps)
        return Solution(candidates, guarantee, analysis, reference)

    def _computed(
        self,
        labelled: LabelledMdp,
        reference: Proposal,
        found: list[Proposal],
        noises: Iterator[int],
        meter: Meter,
    ) -> Iterator[Candidate]:
        """The model's own figures. Episodes test it where the answers go, and give examples."""
        problem, declared = labelled.problem, self.model.declared
        taken = sum((each.visits + each.best_visits for each in found), 0 * reference.visits)
        if doubtful := _endings(labelled, Verdict.AMBIGUOUS, taken[labelled.mdp.pair] > 0):
            raise _ambiguous(labelled, doubtful)
        paired = PairedSamples(problem, self.model.sampler, [proposal.policy for proposal in found])
        aims = {proposal.policy: proposal.target for proposal in (reference, *found)}
        held = reference.figures.probabilities if self.reference_only else ()
        fallible = [i for i, probability in enumerate(held) if probability < 1 - TINY]

        def enough(policy: Policy) -> bool:
            sample = paired.samples[policy]
            if not (declared and declared.stock) and sample.steps < _CHECK_STEPS / len(aims):
                return False
            if self.reference_only:
                shown = len(_breaches(sample, fallible)) == len(fallible)
                return shown or sample.steps >= _CHECK_STEPS
            successes = sum(o.meets(aims[policy]) for o, _ in sample.kept)
            steps = _EXAMPLE_STEPS // (6 if successes else 1)
            return successes >= _EXAMPLES or sample.steps >= steps or len(sample) >= 500

        paired.play(noises, enough, meter, meter.steps_left, meter.seconds_left / 2)
        for proposal in (reference, *found):
            if sample := paired.samples[proposal.policy]:
                examples = paired.examples(proposal.policy, proposal.target)
                occupancy = labelled.mdp.occupancy(proposal.visits, problem.actions)
                examples += _breaches(sample, fallible)
                evaluation = Evaluation(
                    proposal.figures, examples, len(sample), occupancy=occupancy
                )
                own, best = proposal.reference_probability, proposal.best
                yield Candidate(proposal.policy, proposal.target, evaluation, own, best)

    def _sampled(
        self, targets: Targets, found: list[Proposal], noises: Iterator[int], meter: Meter
    ) -> list[Candidate]:
        """Figures from fresh episodes, which are fair even where the model is poor."""
        labelled, problem, mdp = targets.labelled, targets.labelled.problem, targets.labelled.mdp
        found = self._tried(problem, found, noises, meter)
        paired = PairedSamples(problem, self.model.sampler, [proposal.policy for proposal in found])
        own = paired.samples[FOLLOW]

        def enough(policy: Policy) -> bool:
            return not meter.budget.steps and _ample(paired.samples[policy])

        def candidate(policy: Policy, target: int, promised: float | None = None) -> Candidate:
            visits = paired.visits(policy, len(mdp) * mdp.width)
            breaches = _breaches(own, range(len(problem.task.prefs) * self.reference_only))
            evaluation = replace(
                paired.samples[policy].evaluation(target),
                examples=paired.examples(policy, target) + breaches,
                occupancy=mdp.occupancy(visits, problem.actions),
            )
            promised = None if policy is FOLLOW else promised
            return Candidate(policy, target, evaluation, own.share(target), None, promised)

        paired.play(noises, enough, meter, meter.steps_left, 0.8 * meter.seconds_left)
        played = [proposal for proposal in found if paired.samples[proposal.policy]]
        if doubtful := [e for o in played for e in paired.samples[o.policy].ambiguous]:
            raise _ambiguous(
                labelled, [(e.observations[-1], e.words[-1], e.rewards[-1]) for e in doubtful]
            )
        candidates = [candidate(o.policy, o.target, o.figures.probability) for o in played]
        # The reference stands in for an answer that does no better, and where there is none.
        least = problem.task.min_probability or SLACK
        for i, answer in enumerate(candidates):
            seen = _figures(answer).probability
            certain = min(seen, played[i].figures.probability) > 1 - TINY
            if own.share(played[i].target) >= max(least, seen) and not certain:
                candidates[i] = candidate(FOLLOW, played[i].target)
        for target in () if self.reference_only else {*targets.beyond, *targets.waiting}:
            candidates += [candidate(FOLLOW, target)] if own.share(target) >= least else []
        candidates = [c for c in candidates if _figures(c).probability]
        rows = [(c.target or 0, _figures(c)) for c in candidates]
        return [candidate(FOLLOW, 0), *(candidates[i] for i in undominated(rows))]

    def _tried(
        self, problem: Problem, found: list[Proposal], noises: Iterator[int], meter: Meter
    ) -> list[Proposal]:
        """The proposals, with the reference in place of each that a sign test doesn't prefer to it.

        The optimum of an estimated model deviates wherever the estimate is too high by luck. One
        that never fails in it is not tried, since the failures that it saves may be rare.
        """
        doubted = {
            o.policy: o.target
            for o in found
            if o.reference_probability and o.figures.deviations and o.figures.probability < 1 - TINY
        }
        if not doubted or meter.interrupted:
            return found
        paired = PairedSamples(problem, self.model.sampler, list(doubted))

        def ahead(policy: Policy, sigmas: float) -> bool:
            wins, losses = paired.lead(policy, doubted[policy])
            return wins - losses > sigmas * math.sqrt(wins + losses)

        def enough(policy: Policy) -> bool:
            sample = paired.samples[policy]
            if policy is FOLLOW or (not meter.budget.steps and _ample(sample, 0.5)):
                return True
            # Each look takes the whole sample, so look only when that has doubled.
            looks = len(sample).bit_count() == 1
            return looks and (ahead(policy, 3) or (len(sample) > 200 and not ahead(policy, 0)))

        paired.play(noises, enough, meter, meter.steps_left / 3, meter.seconds_left / 3)
        least, own = problem.task.min_probability or SLACK, paired.samples[FOLLOW]
        return [
            replace(o, policy=FOLLOW)
            if o.policy in doubted
            and own.share(o.target) >= least
            and not ahead(o.policy, 2 * bool(paired.lead(o.policy, o.target)[1]))
            else o
            for o in found
        ]


def _figures(candidate: Candidate) -> Any:
    assert candidate.evaluation is not None
    return candidate.evaluation.figures


def _ample(sample: Sample, share: float = 1) -> bool:
    return len(sample) >= share * EPISODES or sample.steps >= share * EPISODE_STEPS


def _breaches(sample: Sample, prefs: Any) -> tuple[Example, ...]:
    """For each of these preferences, an episode that breaks it, as far as there is one."""
    found = (next((k for k in sample.kept if k[0].failed >> i & 1), None) for i in prefs)
    return tuple(Example(episode, outcome.meets()) for outcome, episode in filter(None, found))


def _endings(labelled: LabelledMdp, verdict: Verdict, among: Any) -> list[tuple[Any, str, float]]:
    mdp, chosen = labelled.mdp, among & (labelled.verdict == verdict)
    lasts = zip(mdp.next[chosen].tolist(), mdp.reward[chosen].tolist())
    return [(mdp.observations[state], mdp.words[state], paid) for state, paid in lasts]


def _ambiguous(labelled: LabelledMdp, doubtful: list[tuple[Any, str, float]]) -> Error:
    mdp, ending = labelled.mdp, labelled.problem.task.ending
    followed = mdp.pair % mdp.width == mdp.policy[mdp.pair // mdp.width]
    own = _endings(labelled, Verdict.FINISHES, followed)
    return ambiguous(own or [(ending.observations[0], ending.place, ending.floor)], doubtful)
