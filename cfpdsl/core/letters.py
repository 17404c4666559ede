"""From what is known of a step to the letter that the machines read."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterable, Sequence
from operator import itemgetter
from typing import Any

import numpy as np

from cfpdsl.core.actions import Actions
from cfpdsl.core.episode import Episode
from cfpdsl.core.step import FAILURE, GOAL, Letter, Valuation
from cfpdsl.errors import Error
from cfpdsl.ops import COMPARISONS, Atom, Term, variable_path


class Position(frozenset[str]):
    """A letter of `answer.trace`: all its labels, and in `numbers` its variables' values."""

    numbers: dict[str, float]


class Reader:
    """Decides some atoms. A comparison is false where one of its variables has no value."""

    def __init__(self, atoms: Iterable[Atom], actions: Actions) -> None:
        self.atoms, self.actions = tuple(atoms), actions
        self._labels = frozenset(atom.label for atom in self.atoms) | {GOAL, FAILURE}
        self._compared = [
            (a.label, COMPARISONS[a.relation], _reading(a.term), a.value)
            for a in self.atoms
            if a.variables
        ]
        self._equal = [a for a in self.atoms if a.kind == "value" and type(a.value) in (int, float)]
        self._did = [(a.label, self._key(a.value)) for a in self.atoms if a.kind == "did"]
        self.variables = tuple(dict.fromkeys(v for atom in self.atoms for v in atom.variables))
        paths = {name: variable_path(name) for name in self.variables}
        self._of_action = [(name, keys) for name, (root, keys) in paths.items() if root == "action"]
        self.reads_reward = "reward" in self.variables
        self.reads_action = bool(self._did or self._of_action)
        self._last: tuple[Episode, list[Letter]] | None = None

    def _key(self, action: Any) -> Any:
        index = self.actions.find(action)
        return self.actions.key(action) if index is None else self.actions.plain[index]

    def covering(self, atoms: Collection[Atom]) -> Reader:
        """A reader that decides these atoms."""
        known = all(atom.label in self._labels for atom in atoms)
        return self if known else Reader(atoms, self.actions)

    def numbers(self, valuation: Valuation, action: Any, reward: Any) -> dict[str, float]:
        """The values of the variables. At reset, `action` and `reward` are None."""
        numbers = valuation.numbers() if valuation.labels else dict(valuation.values)
        if self.reads_reward and reward is not None:
            if np.size(reward) != 1:
                raise Error(
                    "The rewards are vectors. Compare one component, as in `reward[0] > 0`."
                )
            numbers["reward"] = float(reward)
            if reward != reward:
                raise Error("A reward is NaN, so it can't be compared with a number.")
        if action is not None:
            for name, keys in self._of_action:
                numbers.setdefault(name, component(name, action, keys))
        return numbers

    def letter(self, valuation: Valuation, action: Any = None, reward: Any = None) -> Letter:
        """The labels of the atoms that hold after a step, or at reset."""
        letter, holding = self._labels & valuation.labels, []
        if self._compared or (self._equal and valuation.values):
            numbers = self.numbers(valuation, action, reward)
            for label, compare, read, threshold in self._compared:
                try:
                    if compare(read(numbers), threshold):
                        holding.append(label)
                except KeyError:
                    continue
            for atom in self._equal:
                if numbers.get(atom.name) == atom.value:
                    holding.append(atom.label)
        if self._did and action is not None:
            key = self.actions.key(action)
            holding += [label for label, wanted in self._did if key == wanted]
        return letter.union(holding) if holding else letter

    def letters(self, episode: Episode) -> list[Letter]:
        last = self._last  # an episode is judged, and then asked for its margins and events
        if last is None or last[0] is not episode:
            last = self._last = episode, list(map(self.letter, *_columns(episode)))
        return last[1]

    def trace(self, episode: Episode) -> list[Letter]:
        """The letters with all that the labelling says, whether or not an atom reads it."""
        trace: list[Letter] = []
        for valuation, action, reward in zip(*_columns(episode)):
            labels = valuation.labels | self.letter(valuation, action, reward)
            trace.append(position := Position(labels - {GOAL, FAILURE}))
            position.numbers = self.numbers(valuation, action, reward)
            if reward is not None and np.size(reward) == 1:
                position.numbers["reward"] = float(reward)
        return trace

    def signals(self, episode: Episode, names: Iterable[str] | None = None) -> dict[str, Any]:
        """Each variable's values over an episode, with NaN where it has none."""
        rows = list(map(self.numbers, *_columns(episode)))
        wanted = self.variables if names is None else names
        return {name: np.array([row.get(name, math.nan) for row in rows]) for name in wanted}

    def alphabet(
        self, valuations: Sequence[Valuation], valuation: Any, action: Any, reward: Any
    ) -> tuple[list[Letter], Any]:
        """The distinct letters of a model's edges, and which of them each edge has.

        The arrays give each edge's position in `valuations`, action index and reward. An `action`
        of None stands for all the indices in turn, again and again.
        """
        numbers: dict[Letter, int] = {}
        if not (self.reads_action or self.reads_reward):
            found = [numbers.setdefault(self.letter(v), len(numbers)) for v in valuations]
            return list(numbers), np.array(found, np.int32)[valuation]
        action = np.arange(len(valuation)) % len(self.actions) if action is None else action
        kind = valuation.astype(np.int64) * len(self.actions) + action * self.reads_action
        if self.reads_reward:
            paid, which = np.unique(reward, return_inverse=True)
            kind = kind * len(paid) + which
        _, examples, kind = np.unique(kind, return_index=True, return_inverse=True)
        letters = (
            self.letter(valuations[valuation[e]], self.actions.values[action[e]], reward[e])
            for e in examples
        )
        found = [numbers.setdefault(letter, len(numbers)) for letter in letters]
        return list(numbers), np.array(found, np.int32)[kind]


def _reading(term: Term) -> Callable[[dict[str, float]], Any]:
    return itemgetter(term.variable) if term.variable else term.at


def _columns(episode: Episode) -> tuple[Sequence[Valuation], Sequence[Any], Sequence[Any]]:
    return episode.valuations, (None, *episode.actions), (None, *episode.rewards)


def component(name: str, whole: Any, keys: Sequence[Any]) -> float:
    """The number that a variable such as `action[1]` names."""
    try:
        for key in keys:
            whole = whole[key]
        return float(np.asarray(whole).item())
    except (LookupError, TypeError, ValueError) as error:
        raise Error(f"`{name}` doesn't name a number: {error}.") from None
