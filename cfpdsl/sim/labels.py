"""From states and steps to their valuations: the labels that hold, and the numbers."""

from __future__ import annotations

import copy
import math
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from difflib import SequenceMatcher
from functools import partial
from typing import Any

import numpy as np

from cfpdsl.core.actions import Actions
from cfpdsl.core.letters import component
from cfpdsl.core.step import FAILURE, GOAL, Step, Valuation
from cfpdsl.core.values import keep
from cfpdsl.errors import Error, did_you_mean, named
from cfpdsl.ops import Atom, Formula, props, variable_path
from cfpdsl.sim.profile import Labels, Profile, on_step

Test = tuple[str, Callable[[Any], object]]
_MOST_PARTS = 256  # of a label that gives a vector
_BUILT_IN = ("obs", "info", "reward", "action")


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
        self.state_tests = [(k, v) for k, v in tests.items() if not isinstance(v, on_step)]
        self.step_tests = [(k, v.test) for k, v in tests.items() if isinstance(v, on_step)]
        self.built_in: dict[str, Callable[[Step], object]] = {}
        """The variables of a step that are in use and need no label, such as `info["lives"]`."""
        self.names = set(tests)
        listed = () if callable(labels) else profile.propositions or ()
        mine = set(labels) if isinstance(labels, Mapping) else set()
        self._listed = {label for label in listed if _name(label) not in mine}
        self.open = self._function is not None and not listed
        """Whether the labelling may give names that are not known in advance."""
        self._compared: set[str] = set()
        self._marks: list[tuple[str, Formula, dict[Valuation, bool]]] = []
        for mark, text in ((GOAL, profile.default_goal), (FAILURE, profile.failure)):
            if isinstance(text, str):
                self._marks.append((mark, _parsed(text), {}))
        # The declared task is in the environment's own words, whatever the user's labels say.
        self._own = self
        if labels and self._marks:
            self._own = Labeller(None, profile).only(())
        else:
            self._adopt(self._mark_atoms)

    @property
    def _mark_atoms(self) -> list[Atom]:
        return [atom for _, formula, _ in self._marks for atom in formula.atoms]

    @property
    def failure_atoms(self) -> tuple[Atom, ...]:
        return next((formula.atoms for mark, formula, _ in self._marks if mark == FAILURE), ())

    @property
    def reads_steps(self) -> bool:
        """Whether a step that goes on may have other labels than the state that it leads to."""
        return bool(self.step_tests or self.built_in or self.profile.failure)

    @property
    def adopted(self) -> list[str]:
        """The built-in variables that questions have used so far."""
        return [*self.built_in, *(name for name, _ in self.state_tests if name not in self.names)]

    def define(self, name: str, test: Callable[[Any], object] | on_step) -> None:
        """Add a label, before any state is labelled."""
        if isinstance(test, on_step):
            self.step_tests.append((name, test.test))
        else:
            self.state_tests.append((name, lambda obs: bool(test(obs))))
        self.names.add(name)

    def declares(self, name: str) -> bool:
        """Whether the labelling is known to define this label, or this variable."""
        return name in self.names or name in self._listed or name in map(_name, self._listed)

    def only(self, atoms: Iterable[Atom]) -> Labeller:
        """A labeller that leaves out what these atoms and the declared task don't read."""
        atoms = [*atoms, *(self._mark_atoms if self._own is self else ())]
        read = {name for atom in atoms for name in atom.names}
        read |= {variable_path(name)[0] for atom in atoms for name in atom.variables}
        other = copy.copy(self)
        other.state_tests = [test for test in self.state_tests if test[0] in read]
        other.step_tests = [test for test in self.step_tests if test[0] in read]
        other._function = None if read <= self.names else self._function
        other._own = other if self._own is self else self._own
        return other

    def of_state(self, obs: Any) -> Valuation:
        if self._function is None:
            return _valuation(self.state_tests, obs, [], [])
        given = self._function(obs)
        plain = type(given) in (frozenset, set, list, tuple)
        if plain and not (self.names or self.state_tests):
            return Valuation(frozenset(given))
        labels, values = given, list[tuple[str, float]]()
        if not plain:
            labels = [] if given is None else [given] if isinstance(given, str) else list(given)
            if isinstance(given, Mapping):
                labels = []
                for name, value in given.items():
                    _spell(name, value, labels, values)
        labels = [label for label in labels if _name(label) not in self.names]
        values = [pair for pair in values if pair[0] not in self.names]
        return _valuation(self.state_tests, obs, labels, values)

    def of_step(self, step: Step, of_state: Valuation | None = None) -> Valuation:
        """The valuation of the state that a step leads to, unless given, with that of the step."""
        valuation = self.of_state(step.obs) if of_state is None else of_state
        taken, vector = step.action is not None, type(step.reward) is np.ndarray
        if self.built_in or vector or (taken and self.step_tests):
            tests = [*self.step_tests] if taken else []
            if self.built_in:
                given = {*map(_name, valuation.labels), *dict(valuation.values)}
                tests += [test for test in self.built_in.items() if test[0] not in given]
            tests += [("reward", lambda step: step.reward)] if vector else []
            valuation = _valuation(tests, step, [*valuation.labels], [*valuation.values])
        if not (taken and self._marks and (step.terminated or self.profile.failure)):
            return valuation
        if self._own is not self:
            marks = self._own.of_step(step).labels & {GOAL, FAILURE}
        else:
            marks = frozenset(
                mark
                for mark, formula, known in self._marks
                if (mark == FAILURE or step.terminated) and _holds(formula, known, valuation, step)
            )
        return Valuation(valuation.labels | marks, valuation.values) if marks else valuation

    def prepare(self, atoms: Collection[Atom], actions: Actions) -> list[str]:
        """Refuse an atom that is known to be undefined. Gives the built-in variables new in use."""
        for atom in atoms:
            if atom.kind == "did" and not (
                actions.continuous and actions.legal(atom.value) is not None
            ):
                actions.index(atom.value)
            for name in atom.variables or ([atom.name] if atom.kind == "value" else []):
                root = variable_path(name)[0] if atom.variables else name
                if not (self.open or root in _BUILT_IN or self.declares(root)):
                    raise self._undefined(root, self.names | self._listed)
            if atom.kind in ("prop", "value") and not self.open and atom.label not in self._listed:
                listed_values = any(label.startswith(f"{atom.name}=") for label in self._listed)
                if listed_values or (atom.kind == "prop" and atom.name not in self.names):
                    raise self._undefined(atom.label, self.names | self._listed)
        self._compared = {name for atom in atoms for name in atom.variables}
        return self._adopt(atoms, actions)

    def _adopt(self, atoms: Iterable[Atom], actions: Actions | None = None) -> list[str]:
        new = []
        for atom in atoms:
            for name in atom.variables or ([atom.name] if atom.kind == "value" else []):
                root, keys = variable_path(name) if atom.variables else (name, ())
                wanted = root in ("obs", "info") or (name == "action" and not atom.variables)
                if not wanted or self.declares(root) or name in self.built_in:
                    continue
                if root != "obs":
                    self.built_in[name] = _built_in(name, root, keys, actions)
                    new.append(name)
                elif name not in dict(self.state_tests):
                    self.state_tests.append(
                        (name, partial(component, name, keys=keys) if keys else keep)
                    )
                    new.append(name)
        return new

    def of_observation(self, names: Collection[str]) -> Callable[[Any], Valuation] | None:
        """Gives these built-in variables from a stored observation; None if they need more."""
        tests = [test for test in self.state_tests if test[0] in names]
        return (lambda obs: _valuation(tests, obs, [], [])) if len(tests) == len(names) else None

    def check_numbers(self, valuation: Valuation, time: int | None) -> None:
        """Refuse a NaN in a variable that the question compares."""
        for name, value in valuation.values:
            if value != value and name in self._compared:
                when = "in an explored state" if time is None else f"at step {time}"
                raise Error(f"{name} is NaN {when}, so it can't be compared with a number.")

    def unseen(
        self, atoms: Iterable[Atom], valuations: Collection[Valuation], whole: bool = True
    ) -> list[Atom]:
        """The atoms of which no valuation says anything. One that can only be a slip is an error.

        Unless the model is whole, it is no surprise to miss a label that the environment lists.
        """
        letters = {valuation.labels for valuation in valuations}
        seen = set().union(*letters) - {GOAL, FAILURE}
        for label in seen:
            if not isinstance(label, str):
                raise Error(f"The labels gave {label!r}, which is not a name. Give strings.")
        atoms = [atom for atom in atoms if not atom.of_step]
        real = {pair for valuation in valuations for pair in valuation.values}
        numeric = {name for name, _ in real}
        self.check_numbers(Valuation(values=tuple(real)), None)
        for name in dict.fromkeys(atom.name for atom in atoms if atom.kind == "value"):
            read = {atom.label for atom in atoms if atom.name == name and atom.kind == "value"}
            if both := next((sorted(read & x) for x in letters if len(read & x) > 1), None):
                raise Error(
                    f"The labels give {both[0]} and {both[1]} at once, and a variable has one "
                    "value at a time. Give each a name of its own."
                )
        if any(atom.variables for atom in atoms):
            numeric |= Valuation(frozenset(seen)).numbers().keys()
        missing = []
        for atom in atoms:
            if atom.variables:
                absent = [name for name in atom.variables if name not in numeric]
                self._check_variables(absent, seen, numeric)
                missing += [atom] if absent else []
            elif atom.label not in self._listed:
                self._check_label(atom, seen, numeric)
                unmet = atom.label not in seen and (atom.name, atom.value) not in real
                missing += [atom] if unmet else []
            elif whole and atom.label not in seen:
                missing.append(atom)
        return missing

    def _check_variables(self, absent: list[str], seen: set[str], numeric: set[str]) -> None:
        for name in absent:
            if name in map(_name, seen):
                raise Error(
                    f"The label {name!r} gives no number, so it can't be compared with one."
                )
            if any(_slip(name, other) for other in numeric) and not self.declares(name):
                raise self._undefined(name, numeric)

    def _check_label(self, atom: Atom, seen: set[str], numeric: set[str]) -> None:
        if atom.kind == "value" and atom.name in seen and atom.label not in seen:
            raise Error(f"{atom.name!r} is true or false: write it without `= {atom.value}`.")
        values = sorted(label for label in seen if label.startswith(f"{atom.name}="))
        values += [f"{atom.name} > 0"] if atom.name in numeric else []
        if atom.kind == "prop" and values and (atom.name in self.names or atom.name not in seen):
            raise Error(
                f"The label {atom.name!r} gives values, as in `{values[0]}`. Compare it with "
                "one, or wrap what its function returns in `bool(...)`."
            )
        unknown = atom.label not in seen and atom.label not in self.names
        if unknown and any(_slip(atom.label, label) for label in seen):
            raise self._undefined(atom.label, seen)

    def _undefined(self, label: str, known: Collection[str]) -> Error:
        names = sorted({_name(label) for label in known})
        values = sorted(k for k in known if k.startswith(f"{_name(label)}="))
        shown = values or names
        listing = ", ".join(shown[:15]) + (", ..." if len(shown) > 15 else "")
        example = named("labels", python=f"{{{_name(label)!r}: lambda obs: ...}}")
        return Error(
            f"No labelling defines {label!r}.{did_you_mean(label, known)} "
            + (f"There are: {listing}. " if known else "")
            + (self.profile.dropped or f"To define it, pass {example}.")
        )


def _parsed(text: str) -> Any:
    if text.isidentifier() and text not in ("true", "false"):  # spares loading the parser
        return props(text)
    from cfpdsl.spec import parse

    return parse(text)


def _holds(
    formula: Formula, known: dict[Valuation, bool], valuation: Valuation, step: Step
) -> bool:
    if any(atom.variables for atom in formula.atoms):
        paid = {} if type(step.reward) is np.ndarray else {"reward": step.reward}
        return formula.holds([dict.fromkeys(valuation.labels, True) | valuation.numbers() | paid])
    key = Valuation(valuation.labels)
    if key not in known:
        known[key] = formula.holds([valuation.labels])
    return known[key]


def _built_in(
    name: str, root: str, keys: Sequence[Any], actions: Actions | None
) -> Callable[[Step], object]:
    def read(step: Step) -> object:
        whole = getattr(step, root)
        if root == "action":
            return None if whole is None or actions is None else actions.key(whole)
        if root == "info" and keys and keys[0] not in whole:
            return None
        return component(name, whole, keys) if keys else whole

    return read


def _valuation(
    tests: Sequence[Test], subject: Any, labels: list[str], values: list[tuple[str, float]]
) -> Valuation:
    for name, test in tests:
        value = test(subject)
        if value is True:
            labels.append(name)
        elif type(value) is float and value == value:
            values.append((name, value))
        elif value is not False:
            _spell(name, value, labels, values)
    return Valuation(frozenset(labels), tuple(sorted(values)) if values else ())


def _spell(name: str, value: Any, labels: list[str], values: list[tuple[str, float]]) -> None:
    if isinstance(value, np.ndarray | np.generic):
        value = value.item() if value.size == 1 else value.tolist()
    if isinstance(value, float):
        values.append((name, value if value == value else math.nan))  # one NaN equals itself
    elif value is None or isinstance(value, bool):
        labels += [name] if value else []
    elif isinstance(value, str | int):
        labels.append(f"{name}={value}")
    elif isinstance(value, tuple | list) and len(value) <= _MOST_PARTS:
        for i, part in enumerate(value):
            _spell(f"{name}[{i}]", part, labels, values)
        if all(isinstance(part, int | np.integer) for part in value):
            labels.append(f"{name}={tuple(map(int, value))}")
    else:
        raise Error(f"{name!r} gave a {type(value).__name__}, not a bool, a number or a string")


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
