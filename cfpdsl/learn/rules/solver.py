"""Proposes patches for each set of preferences, and shares the budget among those sets."""

from __future__ import annotations

import itertools
import math
import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from cfpdsl.core.budget import Meter
from cfpdsl.core.episode import Episode
from cfpdsl.core.guarantee import Guarantee, Stop
from cfpdsl.core.policy import FOLLOW, Policy
from cfpdsl.core.problem import Candidate, Problem, Solution
from cfpdsl.core.subsets import satisfiable
from cfpdsl.core.task import strict
from cfpdsl.core.values import identity
from cfpdsl.learn.rules.features import Clauses, Features
from cfpdsl.learn.rules.mutations import Mutations
from cfpdsl.learn.rules.search import Evolution
from cfpdsl.learn.rules.trials import Individual, Trials
from cfpdsl.sim.rollout import Start, rollout

MAX_TARGETS = 15
_MOST_PATCHES = 4  # for a target, since each takes steps to measure
_UNLIMITED = 2_000_000  # the steps to plan for, where the budget has no limit
_SAMPLE = 2_000  # the steps from which the features are taken
_LEANER = 0.98  # a patch with as many rules is listed if it has at most this share of deviations


def start_of(problem: Problem, number: int, fresh: bool = False) -> Start:
    """A start for the search; or a fresh one, which no search with this seed has."""
    offset = 1_000_000 * (2 * (problem.seed % 1_000) + 1 + fresh) + number
    return (offset, None) if problem.question == "starts" else (problem.seed, offset)


class _Wandering(Policy):
    """Follows the reference, but for some random actions, to show what else the labels can say."""

    def __init__(self, problem: Problem, rng: random.Random) -> None:
        self.actions, self.rng = problem.actions, rng

    def act(self, memory: Any, obs: Any, agent: Any = None) -> Any:
        if not self.actions.values or self.rng.random() > 0.3:
            return agent.proposed
        return self.actions.values[self.rng.randrange(len(self.actions))]


@dataclass(frozen=True)
class RuleSearch:
    """Each target's candidates come likeliest first. `FOLLOW` is the patch of no rule."""

    max_rules: int = 4

    def solve(self, problem: Problem, meter: Meter) -> Solution:
        rng, targets = random.Random(f"{problem.seed} rules"), list(_targets(problem))
        found: dict[int, Clauses] = {}
        candidates: list[Candidate] = []
        features, alike = None, False
        with meter.spending():
            meter.status = lambda: "watching the agent"
            features, alike = _features(problem, meter, rng)
        shares = [max(target.bit_count(), 0.5) for target in targets]
        for position, target in enumerate(targets if features else ()):
            assert features is not None
            if meter.interrupted:
                break
            part = meter.part(shares[position] / sum(shares[position:]))
            trials = Trials(problem, features, target, lambda i: start_of(problem, i), part)
            atoms = {atom: None for _, machine in trials.machines for atom in machine.atoms}
            literals = [features.literals[atom] for atom in atoms if atom in features.literals]
            mutations = Mutations(features, literals, self.max_rules, rng)
            search = Evolution(trials, mutations, _progress(part))
            search.most = 1 if alike else search.most
            part.status = lambda search=search: _status(search)  # type: ignore[misc]
            with part.spending():
                search.run(list(self._guesses(target, found)), problem.task.min_probability)
            found[target] = search.best.clauses
            for individual in _front(search, problem.task.min_probability):
                policy = features.patch(individual.clauses) if individual.clauses else FOLLOW
                candidates.append(Candidate(policy, target))
        stop = (
            Stop("targets", len(targets)) if len(targets) == MAX_TARGETS < _count(problem) else None
        )
        return Solution(candidates, Guarantee(-1, stop or Stop("sampled")))

    def _guesses(self, target: int, found: dict[int, Clauses]) -> Iterator[Clauses]:
        """The patches of smaller targets, alone and in pairs."""
        parts = {mask: clauses for mask, clauses in found.items() if clauses and not mask & ~target}
        yield from parts.values()
        for first, second in itertools.permutations(parts, 2):
            if first | second == target:
                yield tuple(dict.fromkeys(parts[first] + parts[second]))[: self.max_rules]


def _count(problem: Problem) -> int:
    return int(2 ** len(problem.task.prefs) - 1)


def _targets(problem: Problem) -> Iterator[int]:
    """The satisfiable sets of preferences, smallest first. Past the limit, the whole set too."""
    task = problem.task
    bits = [1 << i for i in range(len(task.prefs))]
    sets = (sum(c) for size in range(1, len(bits)) for c in itertools.combinations(bits, size))
    chosen = [*itertools.islice(sets, MAX_TARGETS - 1), sum(bits)]
    for target in [0] * bool(task.required and bits) + chosen:
        members = [strict(pref) for bit, pref in zip(bits, task.prefs) if bit & target]
        if satisfiable([*task.required, *members]):
            yield target


def _features(problem: Problem, meter: Meter, rng: random.Random) -> tuple[Features, bool]:
    """The features, and whether all starts are alike and nothing is drawn, so that one will do."""
    episodes, usual = list[Episode](), 0
    for policy in (FOLLOW, _Wandering(problem, rng)):
        usual, steps = len(episodes), 0
        for number in range(200):
            episodes.append(rollout(problem, policy, *start_of(problem, number), meter=meter))
            steps += len(episodes[-1])
            hurried = meter.elapsed > meter.seconds_left / 10
            if number >= 2 and (hurried or steps >= min(_SAMPLE, meter.steps_left / 50)):
                break
    runs = {tuple(map(identity, episode.observations)) for episode in episodes[:usual]}
    alike = len(runs) == 1 and usual >= 20 and not problem.live.drew()
    return Features(problem, episodes, usual), alike


def _progress(meter: Meter) -> Callable[[float], float]:
    """The share of the budget that is used. The clock counts only once it is well ahead."""
    steps, seconds = meter.budget.steps, meter.budget.seconds or math.inf
    planned, lead = (steps, 0.15) if steps else (_UNLIMITED if seconds == math.inf else math.inf, 0)
    return lambda work: max(work / planned, (meter.elapsed / seconds - lead) / (1 - lead))


def _status(search: Evolution) -> str:
    best = search.best
    return (
        f"best patch: {search.success(best):.0%} of {len(best.runs)} starts, "
        f"{search.deviations(best):.1f} deviations"
    )


def _front(search: Evolution, least: float | None) -> list[Individual]:
    """The best patch, and those that give up some success for fewer rules or deviations."""
    # A search that was cut short has not simplified its patches.
    best, *others = map(search.pruned, (search.best, *search.others))
    success, deviations = search.success, search.deviations
    floor = least or (success(best) + success(search.trials.reference)) / 2
    kept = [best]
    for other in sorted(others, key=lambda individual: -success(individual)):
        tested = 4 * len(other.runs) > search.count
        better = (
            len(other.clauses) < len(one.clauses)
            or deviations(other, one) < _LEANER * deviations(one, other)
            for one in kept
        )
        if other.clauses and tested and success(other) >= floor and all(better):
            kept.append(other)
    return kept[:_MOST_PATCHES]
