"""Real episodes of a strategy: the check on an exact answer, and the figures of a sampled one."""

from __future__ import annotations

import math
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cfpdsl.core.episode import End, Run
from cfpdsl.learn.cmdp.strategy import Strategy
from cfpdsl.learn.cmdp.targets import Figures
from cfpdsl.model.mdp import Outcome
from cfpdsl.model.sampler import Sampler
from cfpdsl.model.table import TERMINATED, TRUNCATED
from cfpdsl.sim.labels import step_labels

_Z = 1.959964  # 95% of a normal distribution lies within this many deviations of its mean
_FEWEST = 5  # episodes, whatever the budget


@dataclass(frozen=True)
class Episode:
    moves: list[int]
    outcomes: list[Outcome]
    deviations: int
    holds: int
    """A bit for each preference that it satisfies."""
    finishes: bool
    counts: bool
    """Whether it finishes with the required formulas satisfied."""

    def meets(self, target: int) -> bool:
        return self.counts and target & ~self.holds == 0


class Rollouts:
    """Episodes from the start, with fair dice."""

    def __init__(self, sampler: Sampler, strategy: Strategy) -> None:
        self._sampler, self._strategy, self._task = sampler, strategy, strategy.arena.task
        self._coin = random.Random(f"{sampler.world.seed} rollouts")
        self.episodes: list[Episode] = []
        self._always = -1

    def play(self, enough: Callable[[int, int], bool], steps: float) -> Rollouts:
        """Play until `enough(episodes, steps)`. Only the first few may go beyond `steps`."""
        sampler, episodes = self._sampler, self.episodes
        began = sampler.steps
        while len(episodes) < _FEWEST:
            episodes.extend(self._episode(math.inf))
        # A time limit that comes to light makes the whole answer void.
        while (sampler.limit or math.inf) >= self._strategy.arena.horizon and not (
            sampler.steps + 1 > began + steps or enough(len(episodes), sampler.steps - began)
        ):
            episodes.extend(self._episode(began + steps))
        return self

    def _episode(self, last: float) -> Iterator[Episode]:
        """An episode, unless it is still going when the sampler has taken `last` steps."""
        sampler, strategy, task = self._sampler, self._strategy, self._task
        table, plan = sampler.table, strategy.toss(self._coin)
        row = strategy.read(None, table.letters[table.state_letter[sampler.restart()]], None, 0)
        moves, outcomes, deviations = [], [], 0
        while not sampler.over and sampler.time != task.horizon:
            if sampler.steps + 1 > last:
                return
            advice = table.policy[sampler.state]
            move = strategy.move(plan, sampler.state, row, sampler.time)
            moves.append(advice if move < 0 else move)
            deviations += moves[-1] != advice
            outcomes.append(outcome := sampler.draw(moves[-1]))
            row = strategy.read(row, table.letters[outcome.letter], moves[-1], outcome.reward)
        ending, count = task.ending, len(task.prefs)
        steps = step_labels(ending.atoms, sampler.world.actions, moves[-1], outcome.reward)
        final = table.letters[outcome.letter].union(steps), outcome.state, outcome.reward
        finishes = ending.is_met(len(moves), outcome.end == TERMINATED, *final)
        holds = [at in machine.accepting for machine, at in zip(task.machines, row)]
        mask = sum(held << i for i, held in enumerate(holds[:count]))
        self._always &= mask
        yield Episode(moves, outcomes, deviations, mask, finishes, finishes and all(holds[count:]))

    def share(self, target: int) -> float:
        return sum(episode.meets(target) for episode in self.episodes) / len(self.episodes)

    def breaks(self, pref: int) -> bool:
        """Whether some episode breaks this preference."""
        return not self._always >> pref & 1

    def figures(self, target: int) -> tuple[Figures, Figures, Figures]:
        """The estimates, and the low and the high ends of their 95% confidence intervals."""
        episodes = self.episodes
        prefs = range(len(self._task.prefs))
        each = [_share([bool(e.holds >> pref & 1) for e in episodes]) for pref in prefs]
        columns: list[Any] = [
            _share([e.meets(target) for e in episodes]),
            [tuple(estimates[i] for estimates in each) for i in range(3)],
            _share([e.finishes for e in episodes]),
            _mean([e.deviations for e in episodes], 0),
            _mean([len(e.moves) for e in episodes], 0),
            _mean([sum(outcome.reward for outcome in e.outcomes) for e in episodes], -math.inf),
        ]
        middle, low, high = (Figures(*row) for row in zip(*columns))
        return middle, low, high

    def flow(self) -> Any:
        """How often each of the model's pairs was taken, on average."""
        mdp = self._strategy.arena.mdp
        pairs = [
            state * mdp.width + move
            for episode in self.episodes
            for state, move in zip((0, *(o.state for o in episode.outcomes)), episode.moves)
            if state < len(mdp)
        ]
        return np.bincount(pairs, minlength=len(mdp) * mdp.width) / len(self.episodes)

    def typical(self, wanted: Callable[[Episode], bool]) -> Run:
        """The episode with the median deviations and steps: of those wanted, if there are any."""
        episodes = list(filter(wanted, self.episodes)) or self.episodes
        episodes = sorted(episodes, key=lambda e: (e.deviations, len(e.moves)))
        episode, sampler = episodes[len(episodes) // 2], self._sampler
        after, letters, rewards, ends = zip(*episode.outcomes)
        table, states = sampler.table, (0, *after)
        names: dict[int, End] = {TERMINATED: "terminated", TRUNCATED: "truncated"}
        return Run(
            moves=tuple(episode.moves),
            advised=tuple(table.policy[state] for state in states[:-1]),
            rewards=rewards,
            states=states,
            observations=tuple(table.obs[state] for state in states),
            letters=tuple(table.letters[n] for n in (table.state_letter[0], *letters)),
            words=tuple(sampler.words[state] for state in states),
            cells=tuple(sampler.cells[state] for state in states) if sampler.cells else None,
            end=names.get(ends[-1], "horizon"),
        )


def _share(hits: Sequence[bool]) -> tuple[float, float, float]:
    """A share and its Wilson interval, which is sound next to 0 and 1 too."""
    count, share = len(hits), sum(hits) / len(hits)
    pull = _Z**2 / count
    centre, reach = share + pull / 2, math.sqrt(pull * (share * (1 - share) + pull / 4))
    low, high = (centre - reach) / (1 + pull), (centre + reach) / (1 + pull)
    return share, max(0.0, min(low, share)), min(1.0, max(high, share))


def _mean(values: Sequence[float], least: float) -> tuple[float, float, float]:
    """A mean and its Student interval, with the quantile as a series in 1 / (n - 1)."""
    free = len(values) - 1
    quantile = _Z + 2.372 / free + 2.823 / free**2 + 2.556 / free**3
    mean, reach = float(np.mean(values)), quantile * float(np.std(values)) / free**0.5
    return mean, max(mean - reach, least), mean + reach
