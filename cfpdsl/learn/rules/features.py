"""What a guard may test, as the columns of a matrix; and rules as the search edits them."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import permutations
from typing import Any, Literal, NamedTuple

import numpy as np

from cfpdsl.core.episode import Episode
from cfpdsl.core.problem import Problem
from cfpdsl.core.step import FAILURE, GOAL
from cfpdsl.core.task import Task
from cfpdsl.ops import PROPOSED, AsIf, Atom, Clamp, Do, Formula, Rule, Term, all_of, once
from cfpdsl.ops.builders import previously, since
from cfpdsl.ops.meaning import truth
from cfpdsl.ops.terms import is_of_step, variable_path
from cfpdsl.ops.variables import compare
from cfpdsl.sim.patch import Patch, names_of
from cfpdsl.sim.places import Observed, table

MAX_TESTS = 3
_MOST_FLAGS = 200
_OPPOSITE = {"<": ">", ">": "<", "=": "!=", "!=": "="}
_RAW, _UNOBSERVED = 1.0, 2.0  # the extra cost of such a column, counted in conditions


class Column(NamedTuple):
    """A number, or with a `formula` whether that holds. Only "real" and "integer" have an order."""

    name: str
    kind: Literal["real", "integer", "category", "flag"]
    term: Term = Term()
    formula: Formula | None = None
    cost: float = 0.0


class Test(NamedTuple):
    """A condition on `column + weight * other`, or on its absolute value."""

    column: int
    relation: str
    """One of > < = !=. On an integer, the first two include the value itself."""
    value: float
    other: int = 0
    weight: float = 0.0
    absolute: bool = False
    past: int = 0
    """1 for "it has once held", and -1 for "it never has"."""

    def term(self, rows: Any) -> Any:
        total = rows[..., self.column]
        total = total + self.weight * rows[..., self.other] if self.weight else total
        return abs(total) if self.absolute else total

    def negated(self) -> Test:
        return self._replace(relation=_OPPOSITE[self.relation])

    def implies(self, other: Test) -> bool:
        """Whether it is the same bound, but tighter."""
        tighter = ">" if self.value > other.value else "<" if self.value < other.value else None
        return (
            not self.past and self.relation == tighter and other == self._replace(value=other.value)
        )


class Effect(NamedTuple):
    """Do action `index`; clamp its part `index` to [a, b]; or ask as if a column were a x + b."""

    kind: Literal["do", "clamp", "ask"]
    target: int
    a: float = 0.0
    b: float = 0.0


class Clause(NamedTuple):
    """A rule whose guard is a conjunction."""

    tests: tuple[Test, ...]
    effect: Effect

    @classmethod
    def of(cls, tests: Sequence[Test], effect: Effect) -> Clause:
        """In a canonical form: sorted, and with no test that another implies."""
        needed = {test for test in tests if not any(other.implies(test) for other in tests)}
        return cls(tuple(sorted(needed)), effect)


Clauses = tuple[Clause, ...]


def rounded(number: float, scale: float) -> float:
    """To the decimal place that tells apart at least 25 values within `scale`."""
    return round(float(number), -math.floor(math.log10(scale / 25))) + 0.0


def digits(number: float) -> int:
    """How many significant digits it prints with."""
    return len(f"{abs(number):g}".replace(".", "").strip("0"))


def _varies(values: Any) -> bool:
    return bool(np.nanmin([*values, np.inf]) < np.nanmax([*values, -np.inf]))


def _variable(name: str) -> Term:
    return Term(((name, 1),))


def _signed(term: Term) -> Term:
    """The term inside, if this one is an absolute value and no more."""
    inner = term.parts[0][0]
    return inner if isinstance(inner, Term) and inner.absolute() == term else term


def _holding(atom: Atom) -> Formula:
    return Formula("atom", atom=atom)


def _memories(task: Task) -> Iterator[Formula]:
    """What the task's machines may remember: the last action, and what is still unanswered."""
    for machine in task.machines:
        atoms = [atom for atom in machine.atoms if atom.kind == "did" or not atom.of_step]
        yield from (_holding(atom) for atom in atoms if atom.of_step)
        if sum(machine.verdict(state) is None for state in machine.states) > 1:
            formulas = list(map(_holding, atoms[:MAX_TESTS]))
            yield from map(previously, formulas)
            yield from (since(~b, a) for a, b in permutations(formulas, 2))


class Features:
    """The columns that vary in some sample episodes, or that the task reads."""

    def __init__(self, problem: Problem, episodes: Sequence[Episode], usual: int) -> None:
        """The first `usual` episodes are the reference's own, and give each column's scale."""
        self.simulator, self.actions = problem.live, problem.actions
        valuations = [valuation for episode in episodes for valuation in episode.valuations]
        self.places, self.needs = Observed.of(self.simulator, episodes)
        atoms = [atom for atom in problem.task.atoms if not atom.of_step]
        numbers = {name: None for valuation in valuations for name in valuation.numbers()}
        labels = {label for valuation in valuations for label in valuation.labels}
        self._reader = problem.monitor.reader
        flags = [*self._flags(labels, numbers, atoms), *dict.fromkeys(_memories(problem.task))]
        self._arrange([*self._numbers(numbers, atoms), *map(self._flag, flags)])
        rows = np.concatenate([self.rows(episode) for episode in episodes])
        read = {name for atom in atoms for name in (*names_of(atom), atom.name)}
        # Rules would memorise states by their numbers, so labels replace those if they can.
        labelled = rows[:, [column.name != "obs" for column in self.columns]]
        numbered = len(set(map(bytes, labelled))) < len(set(map(bytes, rows)))
        self._arrange(
            [
                self._typed(column, values)
                for column, values in zip(self.columns[: self.proposed], rows.T)
                if column.name in read or (_varies(values) and (numbered or column.name != "obs"))
            ]
        )
        rows = np.concatenate([self.rows(episode) for episode in episodes])
        self.literals = {atom: test for atom in atoms if (test := self._literal(atom))}
        """The task's atoms, as tests."""
        self.scales = self._scales(rows, sum(map(len, episodes[:usual])))
        self.ordered = [i for i, c in enumerate(self.columns) if c.kind in ("real", "integer")]
        self.real = [i for i in self.ordered if self.columns[i].kind == "real"]
        self.askable = [i for i in self.real if self.columns[i].name in self.places]
        """The columns that a rule may ask the reference about."""
        if self.actions.continuous and self.actions.values:  # only those listed may override
            self.askable = []
        self.rule = lru_cache(4096)(self._rule)

    def _numbers(self, numbers: dict[str, None], atoms: list[Atom]) -> list[Column]:
        named = {self.places[name] for name in self.places if variable_path(name)[0] != "obs"}
        names = [name for name in numbers if not is_of_step(name)]
        names += [name for name, place in self.places.items() if place not in named]
        names.sort(key=lambda name: str(self.places[name].keys) if name in self.places else "~")
        terms = [*map(_variable, names), *(_signed(a.term) for a in atoms if a.variables)]
        return [
            Column(term.variable or str(term), "real", term, cost=self._cost(term.variables))
            for term in dict.fromkeys(terms)
        ]

    def _flags(self, labels: set[str], numbers: dict[str, None], own: list[Atom]) -> list[Formula]:
        atoms = [atom for atom in own if not atom.variables]
        for label in sorted(labels - {GOAL, FAILURE})[:_MOST_FLAGS]:
            name, _, value = label.partition("=")
            if not value.startswith("("):  # a tuple's parts are numbers
                atoms.append(Atom("value", name, value) if value else Atom("prop", name))
        return [_holding(atom) for atom in dict.fromkeys(atoms) if atom.name not in numbers]

    def _flag(self, formula: Formula) -> Column:
        """One about the past has no name."""
        names = [name for atom in formula.atoms for name in names_of(atom)]
        name = formula.atom.name if formula.atom and names else ""
        return Column(name, "flag", formula=formula, cost=self._cost(names))

    def _cost(self, names: Sequence[str]) -> float:
        hidden = any(n in self.needs or n.startswith("info[") for n in {*names} - {*self.places})
        return _UNOBSERVED if hidden else _RAW * any(variable_path(n)[0] == "obs" for n in names)

    def _typed(self, column: Column, values: Any) -> Column:
        if column.formula is not None or not (values == np.round(values))[~np.isnan(values)].all():
            return column
        if column.name == "obs":
            return column._replace(kind="category")
        return column._replace(kind="integer") if len({*values.tolist()}) > 1 else column

    def _arrange(self, columns: list[Column]) -> None:
        """Set the columns, and after them those of the proposed action."""
        self.columns, self.proposed = columns, len(columns)
        if self.actions.values:
            self.columns.append(Column(PROPOSED, "category"))
        else:
            parts = (f"{PROPOSED}[{i}]" for i in range(np.size(self.actions.like)))
            self.columns += [Column(name, "real", _variable(name)) for name in parts]
        own = columns[: self.proposed]
        names = dict.fromkeys(name for c in own for name in c.term.variables or [c.name])
        self._placed = [name for name in names if name in self.places]
        self._labelled = [n for c in own for n in c.term.variables if n not in self.places]
        self.atoms = [Atom("prop", name) for name in names if name not in self.places]
        """A labeller must read these."""
        self.atoms += [Atom.comparison(_variable(name), ">", 0) for name in self._labelled]

    def _literal(self, atom: Atom) -> Test | None:
        for i, column in enumerate(self.columns[: self.proposed]):
            if column.formula == _holding(atom):
                return Test(i, "=", 1)
            if atom.variables and column.term == _signed(atom.term):
                return Test(i, atom.relation[0], atom.value, absolute=column.term != atom.term)
            numeric = atom.kind == "value" and isinstance(atom.value, int | float)
            if numeric and column.term.variable == atom.name:
                return Test(i, "=", atom.value)
        return None

    def _scales(self, rows: Any, usual: int) -> list[float]:
        """Each column's spread, or its distance from a threshold that the reference stays off."""
        rows = np.nan_to_num(rows, posinf=0, neginf=0)
        scales = rows[:usual].std(0)
        for test in self.literals.values():
            gap = abs(test.term(rows[:usual]) - test.value).min()
            scales[test.column] = max(scales[test.column], gap / 2)
            for name in self.columns[test.column].term.variables:
                for i, column in enumerate(self.columns):
                    scales[i] = max(scales[i], gap / 2 * (column.name == name))
        return [float(own or other or 1) for own, other in zip(scales, rows.std(0))]

    def rows(self, episode: Episode) -> Any:
        """A row for each step, of the state in which it was taken."""
        valuations, rows = episode.valuations[:-1], np.empty((len(episode), len(self.columns)))
        placed = table([self.places[name] for name in self._placed], episode.observations[:-1])
        values = dict(zip(self._placed, placed.T))
        numbers = [valuation.numbers() for valuation in valuations] if self._labelled else []
        for name in self._labelled:
            values[name] = np.array([row.get(name, math.nan) for row in numbers])
        letters = None
        for i, (name, _, term, formula, _) in enumerate(self.columns[: self.proposed]):
            if name in values:
                rows[:, i] = values[name]
            elif formula is None:
                rows[:, i] = term.at(values)
            elif name:
                rows[:, i] = [formula.atoms[0].label in each.labels for each in valuations]
            else:
                letters = letters or self._reader.letters(episode)[:-1]
                rows[:, i] = truth(formula, letters)
        if self.actions.values:
            found = map(self.actions.find, episode.proposed)
            rows[:, -1] = [-1 if index is None else index for index in found]
        else:
            rows[:, self.proposed :] = np.reshape(episode.proposed, (len(episode), -1))
        return rows

    def holds(self, tests: Sequence[Test], rows: Any) -> Any:
        """At which of an episode's steps all the tests hold."""
        held = np.ones(len(rows), bool)
        for test in tests:
            gap, closed = test.term(rows) - test.value, self.columns[test.column].kind != "real"
            if "=" in test.relation:
                now = gap == 0 if test.relation == "=" else gap != 0
            else:
                gap = gap if test.relation == ">" else -gap
                now = gap >= 0 if closed else gap > 0
            held &= np.logical_or.accumulate(now) == (test.past > 0) if test.past else now
        return held

    def firing(self, clauses: Clauses, rows: Any) -> Any:
        """For each step, the position of the rule that applies; or -1."""
        positions = np.full(len(rows), -1)
        for position in reversed(range(len(clauses))):
            positions[self.holds(clauses[position].tests, rows)] = position
        return positions

    def patch(self, clauses: Clauses) -> Patch:
        rules, simulator = map(self.rule, clauses), self.simulator
        labeller, masks = simulator.labeller, simulator.masks
        return Patch(rules, self.actions, self.places, self.needs, labeller, masks)

    def _rule(self, clause: Clause) -> Rule:
        kind, target, a, b = clause.effect
        guard = all_of(map(self._formula, sorted(clause.tests, key=lambda t: (not t.past, t))))
        if kind == "do":
            return Rule(guard, Do(self._named(target)))
        if kind == "clamp":
            return Rule(guard, Clamp(target, a, b))
        column = self.columns[target]
        term = column.term.times(Term((), a)).plus(Term((), b))
        return Rule(guard, AsIf(((column.name, term),)))

    def _named(self, index: int) -> Any:
        name = self.actions.names[index]
        return name if name in self.actions.indices else self.actions.plain[index]

    def _formula(self, test: Test) -> Formula:
        column = self.columns[test.column]
        if column.formula is not None:
            formula = column.formula
        elif column.name == PROPOSED:
            formula = _holding(Atom("value", PROPOSED, self._named(int(test.value))))
        else:
            term = column.term.plus(self.columns[test.other].term.times(Term((), test.weight)))
            relation = test.relation[-1] + "=" * (test.relation in "<>" and column.kind != "real")
            value = Term((), test.value)
            formula = compare(term.absolute() if test.absolute else term, relation, value)
        formula = ~formula if test.relation == "!=" else formula
        return once(formula) if test.past > 0 else ~once(formula) if test.past else formula
