"""A model that the environment or the user declares, held against real steps.

The model gives only the probabilities. Observations, labels and the reference's actions come from
real visits, since each of them may read the environment.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from cfpdsl.core.values import brief, freeze
from cfpdsl.errors import Error
from cfpdsl.model.sampler import Distribution, Sampler, Transition
from cfpdsl.model.table import GOES_ON, TERMINATED, TRUNCATED, UNKNOWN

Effect = tuple[Hashable, float, bool]
"""The model's name for the next state, the reward, and whether the episode terminates."""
FALSE_ALARM = 1e-6
"""The most that the probability can be of rejecting a true model, however often it is tested."""
_MOST_TRIES = 4_000  # for a transition that doesn't show up
_FORM = "`model[state][action]` lists `(probability, next_state, reward, terminated)`"


class Disagreement(Exception):
    """Real steps contradict the model."""


def check_form(model: Any) -> None:
    tabular = isinstance(model, Mapping | Sequence) and not isinstance(model, str)
    if not (model is None or model is False or tabular or callable(model)):
        raise Error(
            f"`model=` takes a table in which {_FORM}, or a function of state and action that "
            f"gives such a list, or False to sample. It can't take a {type(model).__name__}."
        )


def declared(sampler: Sampler, given: Any) -> DeclaredModel | None:
    """The user's model, or else the environment's `P` if it has one."""
    own = getattr(sampler.simulator.layers[-1], "P", None)
    if given is False or (given is None and not isinstance(own, Mapping | list)):
        return None
    if given is None:
        return DeclaredModel(sampler, own, "env.unwrapped.P")
    return DeclaredModel(sampler, given, "the model that was passed")


class DeclaredModel:
    """Watches a sampler, and raises `Disagreement` at a step that the model rules out."""

    def __init__(self, sampler: Sampler, model: Any, title: str) -> None:
        simulator, inner = sampler.simulator, sampler.simulator.layers[-1]
        self.sampler, self.title, self._model = sampler, title, model
        self._own = model is getattr(inner, "P", None)
        plain = simulator.profile.stepper is inner and "step" not in vars(inner)
        self.stock = self._own and simulator.stock and plain and not simulator.profile.redraw
        """Whether this is one of Gymnasium's own environments, which play `P` itself."""
        self._names = {sampler.restart(): self._name() for _ in sampler.seeds}
        self._listed: dict[int, dict[Effect, float]] = {}
        self._seen: dict[int, dict[Effect, Transition]] = defaultdict(dict)
        # While every arrival at a name looks the same, one visit speaks for all the ways there.
        self._alike = not (simulator.labeller.reads_steps or simulator.reference.stateful)
        self._arrivals: dict[tuple[Hashable, bool], tuple[int, int]] = {}
        self.quotas: dict[int, int] = {}
        """The tries that would settle a doubt about a pair."""
        sampler.watch = self._watch

    def _name(self) -> Hashable:
        """The model's name for the state that the environment is in."""
        simulator = self.sampler.simulator
        if self._own and hasattr(simulator.layers[-1], "s"):
            return freeze(simulator.layers[-1].s)
        obs = simulator.last.obs
        return freeze(simulator.state(obs) if simulator.state and not self._own else obs)

    def listed(self, pair: int) -> dict[Effect, float]:
        """The model's effects for a pair, with duplicates summed."""
        if pair in self._listed:
            return self._listed[pair]
        state, index = divmod(pair, self.sampler.table.width)
        name, action = self._names[state], self.sampler.simulator.actions.plain[index]
        effects: dict[Effect, float] = {}
        try:
            model = self._model
            entries = model(name, action) if callable(model) else model[name][action]
            for p, after, reward, terminated in entries:
                if not p >= 0:
                    raise ValueError(f"{p} is no probability")
                if p:
                    effect = freeze(after), _rounded(float(reward)), bool(terminated)
                    effects[effect] = effects.get(effect, 0) + float(p)
        except Exception as error:
            raise Disagreement(
                f"it can't be read for {self.sampler.place(pair)} "
                f"({type(error).__name__}: {error}), where {_FORM}"
            ) from error
        total = sum(effects.values())
        if not abs(total - 1) <= 1e-6:
            raise Disagreement(f"its probabilities for {self.sampler.place(pair)} sum to {total:g}")
        self._listed[pair] = {effect: p / total for effect, p in effects.items()}
        return self._listed[pair]

    def _watch(self, pair: int, transition: Transition) -> None:
        after, valuation, reward, end = transition
        name = self._name()
        if self._names.setdefault(after, name) != name:
            raise Disagreement(f"its states {self._names[after]} and {name} have one state key")
        effect = name, _rounded(reward), end == TERMINATED
        known = self._seen[pair].get(effect)
        if known == transition:
            return
        if known or end == TRUNCATED or effect not in self.listed(pair):
            verb = {TERMINATED: "terminated in", TRUNCATED: "was truncated in"}.get(end, "led to")
            fault = "in two ways that it doesn't tell apart" if known else "which it rules out"
            raise Disagreement(
                f"{self.sampler.place(pair)} {verb} {brief(name)} with reward {reward:g}, {fault}"
            )
        self._seen[pair][effect] = transition
        if self._arrivals.setdefault((name, effect[2]), (after, valuation)) != (after, valuation):
            self._alike = False

    def distribution(self, pair: int) -> Distribution:
        seen = self._seen[pair]
        return [
            (p, seen.get(effect) or self._unseen(effect)) for effect, p in self.listed(pair).items()
        ]

    def _unseen(self, effect: Effect) -> Transition:
        name, reward, terminated = effect
        arrival = self._arrivals.get((name, terminated)) if self._alike else None
        return Transition(*(arrival or (UNKNOWN, 0)), reward, TERMINATED if terminated else GOES_ON)

    def missing(self, pair: int) -> bool:
        seen, tries, listed = self._seen[pair], self.sampler.tries[pair], self.listed(pair)
        if tries < self.quotas.get(pair, 0):
            return True
        if len(seen) == len(listed) or tries >= _MOST_TRIES:
            return False
        arrivals = self._arrivals if self.stock and self._alike else ()
        return any(
            effect not in seen and (effect[0], effect[2]) not in arrivals and tries * p < 50
            for effect, p in listed.items()
        )

    def test(self) -> set[int]:
        """Raise unless the counts fit: pair by pair, and pooled where pairs are alike.

        Gives the pairs whose counts are odd, but too few to reject the model.
        """
        pools: dict[Any, dict[int, list[int]]] = defaultdict(dict)
        width = self.sampler.table.width
        for pair, counts in self.sampler.counts.items():
            seen, listed = self._seen[pair], self.listed(pair)
            probabilities = tuple(listed.values())
            tally = [counts[seen[effect]] if effect in seen else 0 for effect in listed]
            alike = pair, probabilities, (pair % width, probabilities)
            for pool in alike if len(tally) > 1 else ():
                pools[pool][pair] = tally
        bar, odd = math.log(max(len(pools), 1) / FALSE_ALARM), set[int]()
        for tallies in pools.values():
            pair, total = next(iter(tallies)), tuple(map(sum, zip(*tallies.values())))
            probabilities = tuple(self.listed(pair).values())
            if _surprise(total, probabilities) > bar:
                where = self.sampler.place(pair) + " and others like it" * (len(tallies) > 1)
                shares = ", ".join(f"{count / sum(total):.3f}" for count in total)
                raise Disagreement(
                    f"in {sum(total):,} tries of {where}, the outcomes had shares of {shares}, "
                    f"where it says {', '.join(f'{p:.3f}' for p in probabilities)}"
                )
            if _is_odd(total, probabilities):
                odd.update(tallies)
        return odd


@lru_cache(maxsize=4096)
def _is_odd(tally: tuple[int, ...], probabilities: tuple[float, ...]) -> bool:
    """A G-test, which true probabilities fail about once in a hundred."""
    fit = sum(n * math.log(n / (p * sum(tally))) for n, p in zip(tally, probabilities) if n)
    return fit > len(tally) + 1.5


@lru_cache(maxsize=4096)
def _surprise(tally: tuple[int, ...], probabilities: tuple[float, ...]) -> float:
    """The log of how much likelier the counts are under unknown probabilities than under these.

    Under these the ratio is a martingale, so it ever passes x with a probability of at most 1/x.
    """
    anyhow = sum(math.lgamma(count + 1) for count in tally) + math.lgamma(len(tally))
    anyhow -= math.lgamma(sum(tally) + len(tally))
    return anyhow - sum(count * math.log(p) for count, p in zip(tally, probabilities))


@lru_cache(maxsize=4096)
def _rounded(reward: float) -> float:
    """A reward as a wrapper that casts it would pay it."""
    return float(str(np.float32(reward)))
