"""From states and steps to their valuations: the labels that hold, and the numbers."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from cfpdsl.core.actions import Actions
from cfpdsl.core.letters import component
from cfpdsl.core.step import FAILURE, GOAL, Step, Valuation
from cfpdsl.core.values import keep
from cfpdsl.errors import Error
from cfpdsl.ops import Atom, Formula, props, variable_path
from cfpdsl.sim.profile import Labels, Profile, on_step
from cfpdsl.sim.vocabulary import Vocabulary, name_of

Test = tuple[str, Callable[[Any], object]]
_MOST_PARTS = 256  # of a label that gives a vector
_GROUPS = frozenset, set, list, tuple
_REAL = float, np.float32, np.float64
_new = tuple.__new__  # twice as quick as calling a named tuple's class


class Labeller(Vocabulary):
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
        listed = () if callable(labels) else profile.propositions or ()
        mine = set(labels) if isinstance(labels, Mapping) else set()
        kept = {label for label in listed if name_of(label) not in mine}
        open = self._function is not None and not listed
        super().__init__(set(tests), kept, open, profile.dropped)
        self._marks: list[tuple[str, Formula, dict[Valuation, bool]]] = []
        for mark, text in ((GOAL, profile.default_goal), (FAILURE, profile.failure)):
            if isinstance(text, str):
                self._marks.append((mark, _parsed(text), {}))
        self._mark_atoms = [atom for _, formula, _ in self._marks for atom in formula.atoms]
        # The declared task is in the environment's own words, whatever the user's labels say.
        self._own = self
        if labels and self._marks:
            self._own = Labeller(None, profile)._reading(self._mark_atoms)
        else:
            self._adopt(self._mark_atoms)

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

    def only(self, atoms: Iterable[Atom]) -> Labeller:
        """A labeller that leaves out what these atoms don't read. It still marks the task."""
        if self._own is self and self.profile.failure:  # which is read at each step
            return self._reading([*atoms, *self._mark_atoms])
        other = self._reading(list(atoms))
        other._own = self._reading(self._mark_atoms) if self._own is self else self._own
        return other

    def _reading(self, atoms: Sequence[Atom]) -> Labeller:
        read = {name for atom in atoms for name in atom.names}
        read |= {variable_path(name)[0] for atom in atoms for name in atom.variables}
        other = copy.copy(self)
        other.state_tests = [test for test in self.state_tests if test[0] in read]
        other.step_tests = [test for test in self.step_tests if test[0] in read]
        other._function = None if read <= self.names else self._function
        other._own = other
        return other

    def of_state(self, obs: Any) -> Valuation:
        if self._function is None:
            return _valuation(self.state_tests, obs, [], [])
        given = self._function(obs)
        plain = type(given) in _GROUPS
        if plain and not (self.names or self.state_tests):
            return _new(Valuation, (frozenset(given), ()))
        labels, values = given, list[tuple[str, float]]()
        if not plain:
            labels = [] if given is None else [given] if isinstance(given, str) else list(given)
            if isinstance(given, Mapping):
                labels = []
                for name, value in given.items():
                    _spell(name, value, labels, values)
        labels = [label for label in labels if name_of(label) not in self.names]
        values = [pair for pair in values if pair[0] not in self.names]
        return _valuation(self.state_tests, obs, labels, values)

    def of_step(self, step: Step, of_state: Valuation | None = None) -> Valuation:
        """The valuation of the state that a step leads to, unless given, with that of the step."""
        valuation = self.of_state(step.obs) if of_state is None else of_state
        taken, vector = step.action is not None, type(step.reward) is np.ndarray
        if self.built_in or vector or (taken and self.step_tests):
            tests = [*self.step_tests] if taken else []
            if self.built_in:
                given = {*map(name_of, valuation.labels), *dict(valuation.values)}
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
        self.check_atoms(atoms, actions)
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
        value: Any = test(subject)
        if value is True:
            labels.append(name)
        elif type(value) in _REAL and value == value:
            values.append((name, float(value)))
        elif value is not False:
            _spell(name, value, labels, values)
    values.sort()
    return _new(Valuation, (frozenset(labels), tuple(values)))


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
