"""A steady-state evolutionary search for one target, which races patches on common starts.

It begins with many lineages on a few starts, and ends with one lineage on many. A mutant is first
screened on the starts that are hardest for its parent, and only a run of improvements there is
played on all of them.
"""

from __future__ import annotations

import math
import random
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from statistics import fmean

import numpy as np

from cfpdsl.learn.rules.features import Clauses
from cfpdsl.learn.rules.mutations import Mutations, shape
from cfpdsl.learn.rules.simpler import simpler
from cfpdsl.learn.rules.trials import DEVIATIONS, Individual, Trials

_LINEAGES = 12
_FEWEST, _AMPLE, _MOST = 3, 200, 2_000  # starts
_EVALUATIONS = 17  # on all the last starts, that the whole budget would pay for
_BROOD = 12  # mutants screened before one is played on all the starts
_EXPLORING = 0.15  # the share of the budget in which most mutants are single new rules
_FUTILE = 0.01  # a smaller share of the loss is not worth a race to the end
_MUTATION = 10  # the work of making a mutant, in steps
_TRIMS = 60  # mutants in each round of trading success for deviations
_FITTED = 50  # the episodes to which a simpler guard is fitted
_PATIENCE = 3_000  # mutants without an improvement


class Evolution:
    """`progress` tells the share of the budget that some work has used."""

    def __init__(
        self, trials: Trials, mutations: Mutations, progress: Callable[[float], float]
    ) -> None:
        self.trials, self.mutations, self._progress = trials, mutations, progress
        self.rng: random.Random = mutations.rng
        self.population = [trials.reference]
        self.others: list[Individual] = []
        """Patches that may have fewer rules or fewer deviations than the best."""
        self.count = 0
        """The starts in use."""
        self.most = _MOST
        self._seen: set[Clauses] = set()
        self._refuted: dict[int, int] = {}  # for a start, when a mutant last failed on it alone
        self._mutants = self._improved = 0
        self._patient = False

    @property
    def best(self) -> Individual:
        return self.population[0]

    @property
    def progress(self) -> float:
        return self._progress(self.trials.work)

    @property
    def _affordable(self) -> float:
        """The starts to end with."""
        count = self.trials.work / max(self.progress, 1e-9) / self.trials.cost / _EVALUATIONS
        return min(count, max(_AMPLE, count / 4))

    def success(self, individual: Individual) -> float:
        return fmean([run.succeeds for run in individual.runs.values()] or [0])

    def deviations(self, individual: Individual, other: Individual | None = None) -> float:
        """The mean, over the starts that the other has played too."""
        starts = individual.runs.keys() & (other or individual).runs.keys()
        return fmean([individual.runs[start].deviations for start in starts] or [0])

    def run(self, guesses: Sequence[Clauses], least: float | None) -> None:
        """Find the likeliest patch; then those with fewer rules, and with fewer deviations."""
        trials, end = self.trials, 0.78 if least is None else 0.7
        trials.calibrate(range(min(self.most, _FEWEST + 1)))
        self._grow(min(max(_FEWEST, int(min(200 / trials.cost, self._affordable / 8))), self.most))
        failed = [run for run in trials.reference.runs.values() if run.violated]
        for clauses in (*guesses, *(self.mutations.guesses(failed[0]) if failed else ())):
            self._admit(trials.individual(clauses), trials.reference, _LINEAGES)
        for stop in (0.55, end):  # simplifying costs less while the starts are few
            self._evolve(stop, end)
            self.population[0] = self._simplified(self.best, self._matches, stop + 0.05)
        best = fewer = self.best
        needed = set(map(shape, best.clauses))  # of other rules, none is known to buy anything
        self.others = [
            other
            for other in self.others
            if len(other.clauses) == 1 or needed.issuperset(map(shape, other.clauses))
        ]
        while len(clauses := fewer.clauses) > 1 and self.success(fewer) > self.success(best) / 2:
            shorter = [clauses[:i] + clauses[i + 1 :] for i in range(len(clauses))]
            tried = [self._played(each, fewer, range(self.count // 6 + 1)) for each in shorter]
            fewer = min(tried, key=lambda each: trials.score(each, len(each.runs)))
            self._score(fewer)
            self.others.append(fewer)
        # Each step gains little now, so the race is patient, and margins are left out as noise.
        self._patient, trials.widths, size = True, [], max(self.count // 4 + 1, 12)
        best = self._tightened(best, self._order(best)[:size], 2, end + 0.13)
        # The hardest starts allow no failure, so success is traded on random ones.
        usual = list(range(self.count))[: None if least else size]
        floor = least + math.sqrt(least * (1 - least) / self.count) if least else 0
        self.others += [best, self._tightened(best, usual, 100 if least else 5, 0.99, floor)]
        if least is None and 0 < self.success(self.best) < 1:  # what is left goes to success alone
            self.others.append(self.best)
            self._patient = False
            self._seen.clear()
            self._evolve(0.99, end, DEVIATIONS / 6)

    def pruned(self, individual: Individual) -> Individual:
        """Without whatever made no difference in any of its episodes."""
        pruned = self._simplified(
            individual, lambda child, _: self.trials.equals(child, individual)
        )
        return replace(pruned, runs=individual.runs)

    def _tightened(
        self, parent: Individual, screen: list[int], factor: float, stop: float, floor: float = 0
    ) -> Individual:
        """With tighter guards, where deviations weigh `factor` times as much as usual."""
        self.trials.weight = factor * DEVIATIONS
        self._seen.clear()
        chain = [self._played(parent.clauses, parent, screen)]
        for _ in range(_TRIMS if parent.clauses else 0):
            if self.progress < stop:
                self._mutate(chain, screen[0], screen, self.rng.choice(["tighten", "narrow"]))
                chain[1:] = [each for each in chain[1:] if self.success(each) >= floor]
        return chain[-1]

    def _score(self, individual: Individual) -> float:
        """One failure among many starts is weak evidence, and easier to mend than deviations."""
        return self.trials.score(individual, self.count, forgiven=self.count >= 8)

    def _played(self, clauses: Clauses, parent: Individual, starts: Iterable[int]) -> Individual:
        individual = self.trials.individual(clauses)
        for start in starts:
            self.trials.run(individual, start, parent)
        return individual

    def _grow(self, count: int) -> None:
        """Play the population on more starts, and forget which mutants were tried on fewer."""
        for individual in self.population:
            for start in range(count):
                self.trials.run(individual, start)
        self.count = count
        self.population.sort(key=self._score)
        self.trials.adapt(self.population[0])
        self._seen.clear()

    def _evolve(self, stop: float, end: float, weight: float = DEVIATIONS) -> None:
        """Up to this progress. Starts are added and lineages dropped towards the `end`."""
        trials, rng = self.trials, self.rng
        while (progress := self.progress) < stop:
            size = max(1, round(_LINEAGES ** (1 - progress / (0.65 * end))))
            while len(self.population) > size:
                self._retire(self.population[-1], self.population[0])
            best, success = self.population[0], self.success(self.population[0])
            # A patch that needs no rule, or that nothing improves, is put to the test at once.
            settled = success == 1 and not best.clauses
            settled |= success > 0 and self._mutants - self._improved > _PATIENCE
            share = 1 if settled else (progress / end) ** (2.5 - 1.5 * success)
            count = min(self.most, 2 * self.count, int(_FEWEST + share * self._affordable))
            if success and count > 1.25 * self.count and progress < 0.93 * end:
                self._grow(count)
                continue
            if settled:
                return
            # Success comes first: deviations count in full once it is high on enough starts.
            sure = (success * self.count + 1) / (self.count + 2)
            trials.weight = weight * float(np.interp(sure, (0.85, 0.97), (0.6, 1)))
            room = len(self.population) < size
            chance = 0.7 if progress < _EXPLORING or room else 0.3 * (1 - success) * (size > 1)
            rank = int(len(self.population) * rng.random() ** 2)
            parent = trials.reference if rng.random() < chance else self.population[rank]
            self._score(parent)
            chain = self._breed(parent, stop)
            if chain and not self._admit(chain[-1], parent, size) and len(chain) > 1:
                self._admit(chain[len(chain) // 2 - 1], parent, size)  # it went too far

    def _breed(self, parent: Individual, stop: float) -> list[Individual]:
        """A chain of mutants, each better than the last on the hardest starts."""
        screen = self._order(parent)[: max(4, self.count // 12)]
        brood = max(_BROOD, self.count // 2) if parent.clauses and len(screen) < self.count else 1
        chain, mending = [parent], min(0.8, 0.2 + 4 * (1 - self.success(parent)))
        for _ in range(brood):
            if self.progress > stop:
                break
            runs = chain[-1].runs
            failed = [start for start in screen if not runs[start].succeeds and runs[start].blame]
            if failed and self.rng.random() < mending:
                start = self.rng.choice(failed)
                self._mutate(chain, start, [start, *(other for other in screen if other != start)])
            else:
                self._mutate(chain, self.rng.choice(screen), screen)
        return chain[1:]

    def _mutate(
        self, chain: list[Individual], start: int, screen: list[int], change: str = ""
    ) -> None:
        """Try a change that is drawn from the episode of one start, and what it suggests next."""
        trials, mutations, rng = self.trials, self.mutations, self.rng
        runs = [*(chain[0].runs | chain[-1].runs).values()]
        change = change or mutations.draw(chain[-1].clauses, chain[-1].runs[start])
        clauses = mutations.mutate(change, chain[-1].clauses, chain[-1].runs[start], runs)
        while True:
            trials.overhead += _MUTATION // 3
            self._mutants += 1
            if clauses in self._seen or clauses == chain[-1].clauses:
                return
            self._seen.add(clauses)
            trials.overhead += _MUTATION
            child, current = trials.individual(clauses), chain[-1]
            if self._race(child, current, current, screen):
                chain.append(child)
                return
            last, added = list(child.runs.values())[-1], len(clauses) > len(current.clauses)
            overshoots = not (last.finishes or last.violated)
            if overshoots and change in ("add", "effect", "halve") and rng.random() < 0.8:
                change = "halve"  # it avoids the violation but stalls, so it fires too much
            elif change == "add" and added and rng.random() < 0.2:
                change = "add"  # it may help only together with one that deals with where it leads
            elif change in ("add", "effect") and current.clauses and rng.random() < 0.5:
                change = "effect"
            else:
                chain += [child] * (not chain[0].clauses and self.progress < _EXPLORING)
                return
            new = [at for at, clause in enumerate(clauses) if clause not in current.clauses]
            clauses = mutations.mutate(change, clauses, last, [last], *new[:1])

    def _admit(self, child: Individual, parent: Individual, size: int) -> bool:
        """Let it in if it beats its rival: the patch of its shape, its parent, or the worst."""
        shapes = set(map(shape, child.clauses))
        alike = (other for other in self.population if set(map(shape, other.clauses)) == shapes)
        crowded = not parent.clauses and len(self.population) >= size
        rival = next(alike, self.population[-1] if crowded else parent)
        order = sorted(self._order(rival), key=lambda start: start not in child.runs)
        if self._race(child, parent, rival, order):
            if rival in self.population and (rival.clauses or crowded):
                self._retire(rival, child)
            self.population.append(child)
            self.population.sort(key=self._score)
            self._improved = self._mutants if self.population[0] is child else self._improved
        return child in self.population

    def _retire(self, individual: Individual, better: Individual) -> None:
        self.population.remove(individual)
        leaner = self.deviations(individual) < self.deviations(better, individual)
        if leaner and self.success(individual) > self.success(better) / 2:
            self.others = [*self.others[-3:], individual]

    def _order(self, individual: Individual) -> list[int]:
        """The starts: by turns its worst, and those that last refuted a mutant."""
        starts, runs, rng = list(range(self.count)), individual.runs, self.rng
        rng.shuffle(starts)
        noisy = {
            i: self.trials.loss(runs[i]) + rng.random() * 0.3 ** (1 + 3 * runs[i].succeeds)
            for i in starts
        }
        worst = sorted(starts, key=lambda start: -noisy[start])
        refuting = sorted(starts, key=lambda start: -self._refuted.get(start, 0))
        return list(dict.fromkeys(start for pair in zip(worst, refuting) for start in pair))

    def _race(
        self, child: Individual, parent: Individual, rival: Individual, starts: Sequence[int]
    ) -> bool:
        """Whether the child beats the rival on these starts. It is dropped once it is behind."""
        trials, extra = self.trials, self.trials.parsimony * (child.size - rival.size)
        total = played = noise = scatter = 0.0
        futile = _FUTILE * fmean(trials.loss(rival.runs[start]) for start in starts[:50])
        for done, start in enumerate(starts, 1):
            ours, theirs = trials.run(child, start, parent, self.count >= 6), rival.runs[start]
            gap = trials.loss(ours) - trials.loss(theirs)
            total += gap
            if theirs.succeeds and not ours.succeeds:
                self._refuted[start] = self._mutants
                noise += gap**2
            if ours is not parent.runs.get(start):
                played += 1
                scatter += gap**2 * (self._patient and ours.succeeds and theirs.succeeds)
                allowed = 0.02 / played if played < 3 else -futile * played
                if total + extra * done > allowed + math.sqrt(2 * scatter):
                    return False
        # Under noise a change trades failures for failures. A larger patch must gain more.
        return total + extra * len(starts) + (extra > 0) * math.sqrt(2 * noise) < 0

    def _simplified(
        self, best: Individual, matches: Callable[..., bool], stop: float = math.inf
    ) -> Individual:
        """Take each simplification that matches the patch. Past `stop`, only drop rules."""
        tried, episodes = {best.clauses}, [run.rows for run in best.runs.values()][:_FITTED]
        while True:
            for clauses in simpler(self.trials.features, best.clauses, episodes):
                child = self.trials.individual(clauses)
                if clauses in tried or child.size >= best.size:
                    continue
                if self.progress > stop and len(clauses) == len(best.clauses):
                    return best
                tried.add(clauses)
                if matches(child, best):
                    best = child
                    break
            else:
                return best

    def _matches(self, child: Individual, parent: Individual) -> bool:
        """Whether it costs less than it saves, or than noise would explain."""
        trials, total, noise = self.trials, 0.0, 0.0
        saved = trials.parsimony * (parent.size - child.size) * self.count
        for start in self._order(parent):
            ours, theirs = trials.run(child, start, parent, cut=True), parent.runs[start]
            total += (gap := trials.loss(ours) - trials.loss(theirs))
            noise += gap**2 * (ours.succeeds and not theirs.succeeds)
            if total > saved + math.sqrt(2 * noise):
                return False
        return True
