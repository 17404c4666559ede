"""A model that the environment or the user declares, held against real steps.

The model gives only the probabilities. Observations, labels and the reference's actions come from
real visits, since each of them may read the environment.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from cfpdsl.core.values import brief, freeze
from cfpdsl.errors import Error
from cfpdsl.model.mdp import Outcome
from cfpdsl.model.sampler import Sampler, Weighted
from cfpdsl.model.table import GOES_ON, TERMINATED, TRUNCATED, UNKNOWN
from cfpdsl.sim.simulator import World

Effect = tuple[Hashable, float, bool]
"""The model's name for the next state, the reward, and whether the episode terminates."""
FALSE_ALARM = 1e-6
"""The most that the chance can be of rejecting a true model, however often it is tested."""
_MOST_TRIES = 2_000  # for an outcome that doesn't show up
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


def declared(sampler: Sampler, given: Any) -> Declared | None:
    """The user's model, or else the environment's `P` if it has one."""
    world = sampler.world
    inner = world.layers[-1]
    own = getattr(inner, "P", None)
    if given is False or (given is None and not isinstance(own, Mapping | list)):
        return None
    model = own if given is None else given

    def name(obs: Any) -> Hashable:
        if model is own and hasattr(inner, "s"):
            return freeze(inner.s)
        return freeze(world.state(obs) if world.state and model is not own else obs)

    title = "env.unwrapped.P" if given is None else "the model that was passed"
    return Declared(sampler, model, name, title, model is own and _plays_p(world))


def _plays_p(world: World) -> bool:
    """Whether this is one of Gymnasium's own environments, under no wrapper that changes it."""
    inner = world.layers[-1]
    stock = type(inner).__module__.startswith("gymnasium.") and "step" not in vars(inner)
    return stock and world.profile.stepper is inner and not world.profile.redraw


class Declared:
    """Watches a sampler, and raises `Disagreement` at a step that the model rules out."""

    def __init__(
        self, sampler: Sampler, model: Any, name: Callable[[Any], Hashable], title: str, stock: bool
    ) -> None:
        self.sampler, self.title, self.stock = sampler, title, stock
        self._model, self._name = model, name
        sampler.restart()
        self._names = {sampler.state: name(sampler.obs)}
        self._listed: dict[int, dict[Effect, float]] = {}
        self._seen: dict[int, dict[Effect, Outcome]] = defaultdict(dict)
        # While every arrival at a name looks the same, one visit speaks for all the ways there.
        world = sampler.world
        self._alike = not (world.labeller.step_tests or world.policy.remember)
        self._arrivals: dict[tuple[Hashable, bool], tuple[int, int]] = {}
        self.patience = _MOST_TRIES
        self.quotas: dict[int, int] = {}
        """The tries that would settle a doubt about a pair."""
        sampler.watch = self._watch

    def listed(self, pair: int) -> dict[Effect, float]:
        """The model's effects for a pair, with duplicates summed."""
        if pair in self._listed:
            return self._listed[pair]
        state, move = divmod(pair, self.sampler.table.width)
        name, action = self._names[state], self.sampler.world.actions.plain[move]
        effects: dict[Effect, float] = {}
        try:
            model = self._model
            entries = model(name, action) if callable(model) else model[name][action]
            for chance, after, reward, terminated in entries:
                if not chance >= 0:
                    raise ValueError(f"{chance} is no probability")
                if chance:
                    effect = freeze(after), _rounded(float(reward)), bool(terminated)
                    effects[effect] = effects.get(effect, 0) + float(chance)
        except Exception as error:
            raise Disagreement(
                f"it can't be read for {self.sampler.place(pair)} "
                f"({type(error).__name__}: {error}), where {_FORM}"
            ) from error
        total = sum(effects.values())
        if not abs(total - 1) <= 1e-6:
            raise Disagreement(f"its probabilities for {self.sampler.place(pair)} sum to {total:g}")
        self._listed[pair] = {effect: chance / total for effect, chance in effects.items()}
        return self._listed[pair]

    def _watch(self, pair: int, outcome: Outcome) -> None:
        after, letter, reward, end = outcome
        name = self._name(self.sampler.obs)
        if self._names.setdefault(after, name) != name:
            raise Disagreement(f"its states {self._names[after]} and {name} have one state key")
        effect = name, _rounded(reward), end == TERMINATED
        known = self._seen[pair].get(effect)
        if known == outcome:
            return
        if known or end == TRUNCATED or effect not in self.listed(pair):
            verb = {TERMINATED: "terminated in", TRUNCATED: "was truncated in"}.get(end, "led to")
            fault = "in two ways that it doesn't tell apart" if known else "which it rules out"
            raise Disagreement(
                f"{self.sampler.place(pair)} {verb} {brief(name)} with reward {reward:g}, {fault}"
            )
        self._seen[pair][effect] = outcome
        if self._arrivals.setdefault((name, effect[2]), (after, letter)) != (after, letter):
            self._alike = False

    def outcomes(self, pair: int) -> Weighted:
        seen = self._seen[pair]
        return [
            (chance, seen.get(effect) or self._unseen(effect))
            for effect, chance in self.listed(pair).items()
        ]

    def _unseen(self, effect: Effect) -> Outcome:
        name, reward, terminated = effect
        arrival = self._arrivals.get((name, terminated)) if self._alike else None
        return Outcome(*(arrival or (UNKNOWN, 0)), reward, TERMINATED if terminated else GOES_ON)

    def missing(self, pair: int) -> bool:
        seen, tries, listed = self._seen[pair], self.sampler.tries[pair], self.listed(pair)
        if tries < self.quotas.get(pair, 0):
            return True
        if len(seen) == len(listed) or tries >= self.patience:
            return False
        arrivals = self._arrivals if self.stock and self._alike else ()
        return any(
            effect not in seen and (effect[0], effect[2]) not in arrivals and tries * chance < 50
            for effect, chance in listed.items()
        )

    def test(self) -> set[int]:
        """Raise unless the counts fit: pair by pair, and pooled where pairs are alike.

        Gives the pairs whose counts are odd, but too few to reject the model.
        """
        pools: dict[Any, dict[int, list[int]]] = defaultdict(dict)
        width = self.sampler.table.width
        for pair, counts in self.sampler.counts.items():
            seen, listed = self._seen[pair], self.listed(pair)
            chances = tuple(listed.values())
            tally = [counts[seen[effect]] if effect in seen else 0 for effect in listed]
            for pool in (pair, chances, (pair % width, chances)) if len(tally) > 1 else ():
                pools[pool][pair] = tally
        bar, odd = math.log(max(len(pools), 1) / FALSE_ALARM), set[int]()
        for tallies in pools.values():
            pair, total = next(iter(tallies)), tuple(map(sum, zip(*tallies.values())))
            chances = tuple(self.listed(pair).values())
            if _surprise(total, chances) > bar:
                where = self.sampler.place(pair) + " and moves like it" * (len(tallies) > 1)
                shares = ", ".join(f"{count / sum(total):.3f}" for count in total)
                raise Disagreement(
                    f"in {sum(total):,} tries of {where}, the outcomes had shares of {shares}, "
                    f"where it says {', '.join(f'{chance:.3f}' for chance in chances)}"
                )
            if _is_odd(total, chances):
                odd.update(tallies)
        return odd


@lru_cache(maxsize=4096)
def _is_odd(tally: tuple[int, ...], chances: tuple[float, ...]) -> bool:
    """A G-test, which true probabilities fail about once in a hundred."""
    fit = sum(n * math.log(n / (chance * sum(tally))) for n, chance in zip(tally, chances) if n)
    return fit > len(tally) + 1.5


@lru_cache(maxsize=4096)
def _surprise(tally: tuple[int, ...], chances: tuple[float, ...]) -> float:
    """The log of how much likelier the counts are under unknown probabilities than under these.

    Under these the ratio is a martingale, so it ever passes x with a chance of at most 1/x.
    """
    anyhow = sum(math.lgamma(count + 1) for count in tally) + math.lgamma(len(tally))
    anyhow -= math.lgamma(sum(tally) + len(tally))
    return anyhow - sum(count * math.log(chance) for count, chance in zip(tally, chances))


@lru_cache(maxsize=4096)
def _rounded(reward: float) -> float:
    """A reward as a wrapper that casts it would pay it."""
    return float(str(np.float32(reward)))
