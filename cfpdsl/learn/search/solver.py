"""The search as a solver: rounds of jobs on every open target, and then pruning."""

from __future__ import annotations

import random
from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cache, cached_property

from cfpdsl.core.budget import Meter
from cfpdsl.core.episode import Episode
from cfpdsl.core.evaluation import Evaluation
from cfpdsl.core.guarantee import INTERRUPTED, Guarantee, Stop
from cfpdsl.core.policy import Script
from cfpdsl.core.problem import Candidate, Problem, Solution
from cfpdsl.core.subsets import satisfiable
from cfpdsl.core.task import FAR, strict
from cfpdsl.errors import counted
from cfpdsl.learn.search.copies import Copies
from cfpdsl.learn.search.jobs import Job, JobResult, spread
from cfpdsl.learn.search.local import Chain
from cfpdsl.learn.search.player import Player
from cfpdsl.learn.search.pruning import pruned, shortened
from cfpdsl.learn.search.runs import Front, Run, Target, targets

_FIRST, _GROWTH, _MOST = 16, 1.5, 1_000
"""A beam's steps in its first round, their growth and their limit, in episodes."""
_LOCAL = 25  # a local search's steps in each round, in episodes
_LANES = 4  # its trials at once, where there are copies and the reference takes batches
_PATIENCE = 2_000, 6_000
"""The episodes without improvement after which a target is closed: with an answer, and without."""
_TARGETS = 16  # in one round


@dataclass
class _Progress:
    """Of the search for one target."""

    rounds: int = 0
    idle: float = 0
    """The episodes' worth of steps since it last improved."""
    vectors: frozenset[tuple[float, ...]] = frozenset()
    centre: list[Run] = field(default_factory=list)
    """Other runs that are as good as the best, around which to search next."""
    chains: dict[int, Chain | None] = field(default_factory=dict)


@dataclass(frozen=True)
class Search:
    """Finds close runs, and proves nothing of them.

    Args:
        known: The reference's episode, then the answers that are known.
        lower_bound: No run with fewer deviations is better than those.
        n_jobs: The processes to use, if the simulator can make copies of the environment.
    """

    known: Sequence[Episode]
    lower_bound: int = 1
    n_jobs: int = 1

    def solve(self, problem: Problem, meter: Meter) -> Solution:
        search = _Search(self, problem, meter)
        meter.status = search.status
        with closing(search.copies):
            while True:
                stop = search.rounds()
                if not search.prune() or stop.reason == "converged":
                    break
        runs = search.answers()
        stop = INTERRUPTED if meter.interrupted else stop
        unpruned = any(map(search.is_new, runs))
        guarantee = Guarantee(-1, (unpruned and search.cut) or stop, unpruned=unpruned)
        found = [run for run in runs if not any(run is known for known in search.known)]
        return Solution([Candidate(Script(run.overrides)) for run in found], guarantee)


class _Search:
    def __init__(self, settings: Search, problem: Problem, meter: Meter) -> None:
        self.settings, self.problem, self.meter, self.task = settings, problem, meter, problem.task
        self.known = [self._run(episode) for episode in settings.known]
        self.front, self.copies = Front(self.known), Copies(problem)
        self.minimal = [run for run in self.known if len(run.overrides) <= settings.lower_bound]
        """The runs from which no single deviation can be dropped."""
        self.cut: Stop | None = None
        """What ended the last pruning early."""
        self.length = max(self.known[0].steps, self.task.ending.least, 10)
        """The steps of a typical episode."""
        self.progress: dict[Target, _Progress] = defaultdict(_Progress)
        self._steps, self._elapsed = meter.steps, meter.elapsed
        self._whole = meter.steps_left, meter.seconds_left
        self._possible = cache(self._satisfiable)

    def _run(self, episode: Episode) -> Run:
        outcome = self.problem.monitor.judge(episode)
        distance = Evaluation.of(self.problem.monitor, episode, outcome).figures.distance
        return Run(episode.overrides, outcome, len(episode), distance)

    def _satisfiable(self, mask: int) -> bool:
        aimed = [strict(pref) for i, pref in enumerate(self.task.prefs) if mask >> i & 1]
        declared = any(atom.domain for atom in self.task.atoms)  # labels may not keep to those
        return declared or satisfiable([*self.task.required, *aimed])

    @property
    def snapshots(self) -> bool:
        self.problem.live.drew()
        return self.problem.live.snapshots

    @cached_property
    def lanes(self) -> int:
        simulator, reference = self.problem.live, self.settings.known[0]
        able = simulator.make_env and simulator.reference.batch
        if not able or self.meter.steps_left < 8 * _LOCAL * self.length:
            return 1
        return _LANES if self.copies.independent(_LANES, reference, self.meter.part()) else 1

    def status(self) -> str:
        found = [len(run.overrides) for run in self.front.runs if run.overrides]
        if len(found) == 1:
            return f"searching: an answer with {counted(found[0], 'deviation')}"
        return f"searching: {counted(len(found), 'answer')}"

    def rounds(self) -> Stop:
        """Search until every target is closed, or what is left is needed to finish."""
        meter = self.meter
        least = min(self._whole[0] / 8, _FIRST * self.length)
        while chosen := self._open():
            steps, seconds = self._spare()
            if meter.interrupted or seconds <= 0 or steps < least:
                return meter.ran_out("seconds" if seconds <= 0 else "steps")
            jobs = [job for target in chosen for job in self._jobs(target)]
            wanted = sum(job.steps for job in jobs)
            if steps < 2 * wanted:  # a further round would be smaller, so this one takes all
                jobs = [job._replace(steps=max(1, int(job.steps * steps / wanted))) for job in jobs]
            budget = replace(meter.budget, steps=None, seconds=meter.budget.seconds and seconds)
            stage = Meter(budget, meter.simulator, meter)
            reports = spread(self.problem, jobs, stage, self.copies, self.settings.n_jobs)
            for target in chosen:
                self._absorb(target, [done for done in zip(jobs, reports) if done[0][0] == target])
        return Stop("converged")

    def _open(self) -> list[Target]:
        """The targets of the next round: of those that may yet improve, the least searched."""
        found = []
        for target in targets(self.task, self.front.runs):
            best = target.best(self.front.runs, self.task)
            least = not target.trades and any(-v[0] <= self.settings.lower_bound for v in best)
            patient = self.progress[target].idle < _PATIENCE[not best]
            if patient and not least and self._possible(target.mask):
                found.append(target)
        return sorted(found, key=lambda target: self.progress[target].rounds)[:_TARGETS]

    def _spare(self) -> tuple[float, float]:
        """The steps and seconds that are left, less those for pruning and reporting."""
        meter, runs = self.meter, self.front.runs
        replays = sum(len(run.overrides) * run.steps for run in runs)
        suffixes = sum(run.steps - time for run in runs for time in run.overrides)
        pruning = (1.2 * suffixes if self.snapshots else 2 * replays) + 6 * self.length
        pace = (meter.elapsed - self._elapsed) / max(meter.steps - self._steps, self.length)
        # The report replays a run once for each deviation, to say what that buys.
        kept = pruning + max(0, replays - meter.whole.reserve), 1.3 * pace * (pruning + replays)
        left = meter.steps_left, meter.seconds_left
        steps, seconds = (x - min(k, whole / 2) for x, k, whole in zip(left, kept, self._whole))
        return steps, seconds

    def _jobs(self, target: Target) -> list[Job]:
        progress, runs = self.progress[target], self.front.runs
        seed = f"{self.problem.seed} {target} {progress.rounds}"
        best = list(target.best([*runs, *progress.centre], self.task).values())
        job = Job(target, runs, seed, _LOCAL * self.length)
        local = [job._replace(seed=f"{seed} {i}", chain=progress.chains.get(i)) for i in range(2)]
        if not self.snapshots:
            steps = job.steps * min(self.lanes, 2)
            return [job._replace(steps=steps, lanes=self.lanes) for job in local]
        horizon = self.task.horizon or FAR
        rounds = min(progress.rounds, 20)
        episodes = _FIRST * (_GROWTH**rounds if best else 2 ** (rounds + 1))
        job = job._replace(steps=int(self.length * min(episodes, _MOST)))
        if progress.rounds % 2 == 0 and self._can_wait(target):
            job = job._replace(focus=range(self.length * 7 // 8, self.length))
        if not best:  # an answer may take longer than the reference, or need the margins
            length = min(horizon, self.length * (3, 8)[progress.rounds % 3 == 2] // 2)
            # A steady run takes many deviations and is slow to improve, so it is a last resort.
            steady = self.task.ending.kind == "survive" and progress.rounds % 2 == 0
            steady &= not runs or progress.rounds > 3
            job = job._replace(kind="steady" if steady else "spread", length=length)
            return [job, local[0]._replace(steps=job.steps // 3)][: 1 + (progress.rounds > 2)]
        centre = random.Random(seed).choice(best)
        job = job._replace(length=min(horizon, max(centre.steps, self.length) * 9 // 8))
        return [
            job._replace(kind="spread", steps=job.steps * 4 // 3),
            job._replace(
                kind="near", centre=centre, focus=list(centre.overrides), seed=f"{seed} near"
            ),
        ]

    def _can_wait(self, target: Target) -> bool:
        """Whether the reference survives, and the target's formulas, once met, stay met.

        Then a run that meets them at the very end is spared the way back to safety.
        """
        aimed = [strict(pref).dfa for i, pref in enumerate(self.task.prefs) if target.mask >> i & 1]
        survives = self.task.ending.kind == "survive" and self.known[0].outcome.meets()
        return survives and not target.trades and all(d and d.kind == "co-safe" for d in aimed)

    def _absorb(self, target: Target, done: list[tuple[Job, JobResult]]) -> None:
        """Take in what the jobs found, as it replays here: a batch or a copy may differ."""
        progress, player = self.progress[target], Player(self.problem, self.meter, False)
        runs = Front(run for _, report in done for run in report.runs).runs
        with self.meter.closing():
            for run in sorted(runs, key=lambda run: not run.outcome.meets(target.mask)):
                if self.front.admits(run) and self.meter.steps_left >= run.steps:
                    self._add(player.replay(run.overrides))
        local = [report.chain for job, report in done if not job.kind]
        progress.chains |= dict(enumerate(local))
        progress.centre = [report.centre for _, report in done if report.centre]
        vectors = frozenset(target.best(self.front.runs, self.task))
        spent = sum(job.steps for job, _ in done) / self.length
        progress.idle = progress.idle + spent if vectors == progress.vectors else 0
        progress.rounds, progress.vectors = progress.rounds + 1, vectors

    def _add(self, run: Run | None) -> None:
        most = self.task.max_deviations
        if run and (most is None or len(run.overrides) <= most):
            self.front.add(run)

    def prune(self) -> bool:
        """Prune the runs on the front that are new. True if there were any, and it finished."""
        whole, before = self.meter.whole, len(self.minimal)
        meter = whole.part()
        meter.reserve = -(whole.reserve // 2)  # this matters more than what each deviation buys
        player = Player(self.problem, meter, self.snapshots)
        with meter.closing() if meter.interrupted else meter.spending():
            while run := next(filter(self.is_new, self._ranked()), None):
                for run in pruned(player, run):  # noqa: B020
                    self.front.add(run)
                self.minimal.append(run)
            for run in self.minimal[before:] if not self.problem.actions.values else ():
                *_, run = run, *shortened(player, run)
                *_, run = run, *pruned(player, run)
                self.front.add(run)
                self.minimal.append(run)
            return len(self.minimal) > before
        self.cut = meter.stopped
        return False

    def is_new(self, run: Run) -> bool:
        return not any(run is other for other in self.minimal)

    def _ranked(self) -> list[Run]:
        """The front, starting with the closest run for each set of preferences."""
        closest = self._closest()
        return sorted(self.front.runs, key=lambda run: closest[run.outcome.failed] is not run)

    def _closest(self) -> dict[int, Run]:
        runs = sorted(self.front.runs, key=lambda run: -len(run.overrides))
        return {run.outcome.failed: run for run in runs}

    def answers(self) -> list[Run]:
        """The pruned runs. Where pruning was cut short, also the closest for each set."""
        closest = self._closest()
        return [r for r in self._ranked() if closest[r.outcome.failed] is r or not self.is_new(r)]
