"""From states and steps to the propositions that hold in them."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from difflib import SequenceMatcher
from typing import Any

import numpy as np

from cfpdsl.core.actions import Actions
from cfpdsl.errors import Error, did_you_mean
from cfpdsl.ops import Atom
from cfpdsl.sim.profile import Labels, Profile, Step, on_step

Letter = frozenset[str]

OWN_GOAL = "<goal>"
"""The label of letters that satisfy the environment's own goal."""


class Labeller:
    """The user's labels and the environment's.

    A mapping adds to the environment's labels, and wins where a name is in both. A function
    replaces them, since there is no telling which names it means to define.
    """

    def __init__(self, labels: Labels | None, profile: Profile) -> None:
        if not (labels is None or isinstance(labels, Mapping) or callable(labels)):
            raise Error(
                "`labels=` takes a function from observation to names, or a mapping of name to "
                f"`obs -> bool`, not a {type(labels).__name__}."
            )
        self.profile, self.given = profile, labels
        own = [s for s in (profile.labels, profile.step_labels) if s is not None]
        sources = [labels] if callable(labels) else [*own, labels or {}]
        self._function = next((s for s in sources if not isinstance(s, Mapping)), None)
        tests = {k: v for s in sources if isinstance(s, Mapping) for k, v in s.items()}
        for name, test in tests.items():
            if not (isinstance(name, str) and (callable(test) or isinstance(test, on_step))):
                raise Error(f"`labels=` must map names to functions, and has {name!r}: {test!r}.")
        self._state_tests = [(k, v) for k, v in tests.items() if not isinstance(v, on_step)]
        self.step_tests = [(k, v.test) for k, v in tests.items() if isinstance(v, on_step)]
        self._names = set(tests)
        listed = () if callable(labels) else profile.propositions or ()
        self._mine = set(labels) if isinstance(labels, Mapping) else set()
        self._listed = {label for label in listed if _name(label) not in self._mine}
        self._open = self._function is not None and not listed
        self._own = Labeller(None, profile) if labels and profile.default_goal else None
        self._goal: Any = None
        self._is_goal: dict[Letter, bool] = {}
        if profile.default_goal:
            from cfpdsl.spec import parse

            self._goal = parse(profile.default_goal)

    def define(self, name: str, test: Callable[[Any], object]) -> None:
        """Add a label, before any state is labelled."""
        self._state_tests.append((name, lambda obs: bool(test(obs))))
        self._names.add(name)

    def declares(self, atom: Atom) -> bool:
        """Whether the labelling is known to define the proposition."""
        return atom.label in self._listed or atom.name in self._names

    def of_state(self, obs: Any) -> Letter:
        if self._function is None:
            return frozenset(_apply(self._state_tests, obs))
        given = self._function(obs)
        if type(given) not in (frozenset, set, list, tuple):
            given = _spell_all(given)
        if not self._names:
            return frozenset(given)
        kept = [label for label in given if _name(label) not in self._names]
        return frozenset(kept + _apply(self._state_tests, obs))

    def of_step(self, step: Step, of_state: Letter | None = None) -> Letter:
        """The labels of the state that a step leads to, unless given, with those about the step."""
        letter = self.of_state(step.obs) if of_state is None else of_state
        letter = letter.union(_apply(self.step_tests, step))
        if self._goal is None or not step.terminated:
            return letter
        if self._own:
            return letter | (self._own.of_step(step) & {OWN_GOAL})
        if letter not in self._is_goal:
            self._is_goal[letter] = self._goal.holds([letter])
        return letter | {OWN_GOAL} if self._is_goal[letter] else letter

    def check(self, atoms: Iterable[Atom], actions: Actions) -> None:
        """Refuse a proposition that the labelling is known not to define."""
        for atom in atoms:
            if atom.kind == "did":
                actions.move(atom.value)
            elif atom.kind != "reward" and not self._open and atom.label not in self._listed:
                listed_values = any(label.startswith(f"{atom.name}=") for label in self._listed)
                if atom.name not in self._names or listed_values:
                    raise self._undefined(atom.label, self._names | self._listed)

    def unseen(
        self, atoms: Iterable[Atom], letters: Collection[Letter], whole: bool = True
    ) -> list[Atom]:
        """The propositions that no letter holds. One that can only be a slip is an error.

        Unless the model is whole, it is no surprise to miss one that the environment lists.
        """
        seen = set().union(*letters) - {OWN_GOAL}
        for label in seen:
            if not isinstance(label, str):
                raise Error(f"The labels gave {label!r}, which is not a name. Give strings.")
        atoms = [atom for atom in atoms if not atom.of_step]
        for name in dict.fromkeys(atom.name for atom in atoms if atom.kind == "value"):
            read = {atom.label for atom in atoms if atom.name == name and atom.kind == "value"}
            if both := next((sorted(read & x) for x in letters if len(read & x) > 1), None):
                raise Error(
                    f"The labels give {both[0]} and {both[1]} at once, and a variable has one "
                    "value at a time. Give each a name of its own."
                )
        for atom in atoms:
            if atom.label in self._listed:
                continue
            if atom.kind == "value" and atom.name in seen and atom.label not in seen:
                raise Error(f"{atom.name!r} is true or false: write it without `= {atom.value}`.")
            values = sorted(label for label in seen if label.startswith(f"{atom.name}="))
            if (
                atom.kind == "prop"
                and values
                and (atom.name in self._names or atom.name not in seen)
            ):
                raise Error(
                    f"The label {atom.name!r} gives values, as in `{values[0]}`. Compare it with "
                    "one, or wrap what its function returns in `bool(...)`."
                )
            unknown = atom.label not in seen and atom.label not in self._names
            if unknown and any(_slip(atom.label, label) for label in seen):
                raise self._undefined(atom.label, seen)
        return [a for a in atoms if a.label not in seen and (whole or a.label not in self._listed)]

    def _undefined(self, label: str, known: Collection[str]) -> Error:
        names = sorted({_name(label) for label in known})
        values = sorted(k for k in known if k.startswith(f"{_name(label)}="))
        shown = values or names
        listing = ", ".join(shown[:15]) + (", ..." if len(shown) > 15 else "")
        return Error(
            f"No labelling defines {label!r}.{did_you_mean(label, known)} "
            + (f"There are: {listing}. " if known else "")
            + (
                self.profile.dropped
                or f"To define it, pass `labels={{{_name(label)!r}: lambda obs: ...}}`."
            )
        )


def step_labels(atoms: Iterable[Atom], actions: Actions, move: int, reward: Any) -> list[str]:
    """The labels of the `did` and `reward` atoms that hold of a step."""
    return [
        atom.label
        for atom in atoms
        if (atom.kind == "did" and actions.find(atom.value) == move)
        or (atom.kind == "reward" and atom.holds_for_reward(reward))
    ]


def _apply(tests: Sequence[tuple[str, Callable[[Any], object]]], subject: Any) -> list[str]:
    found = []
    for name, test in tests:
        value = test(subject)
        if value is True:
            found.append(name)
        elif value is not False:
            found += _spell(name, value)
    return found


def _spell(name: str, value: Any) -> list[str]:
    if isinstance(value, np.ndarray | np.generic):
        value = value.item()
    if value is None or isinstance(value, bool):
        return [name] if value else []
    if not isinstance(value, str | int | float):
        raise Error(f"{name!r} gave a {type(value).__name__}, not a bool, a number or a string")
    return [f"{name}={int(value) if isinstance(value, float) and value.is_integer() else value}"]


def _spell_all(given: Any) -> Iterable[str]:
    if isinstance(given, Mapping):
        return [label for name, value in given.items() for label in _spell(name, value)]
    return [] if given is None else [given] if isinstance(given, str) else list(given)


def _name(label: str) -> str:
    return label.partition("=")[0]


def _slip(typed: str, label: str) -> bool:
    """Whether two names differ as a misspelling does, and not as `room_a` and `room_b` do."""
    ours, theirs = (re.findall(r"[^\W\d_]+|.", text.casefold()) for text in (typed, label))
    if len(ours) != len(theirs):
        return False
    differing = [(a, b) for a, b in zip(ours, theirs) if a != b]
    return (len(typed) > 2 and not differing) or (
        len(differing) == 1
        and all(
            min(len(a), len(b)) >= 3
            and abs(len(a) - len(b)) <= 1
            and SequenceMatcher(None, a, b).ratio() >= 0.85
            for a, b in differing
        )
    )
