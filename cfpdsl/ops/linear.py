"""Numbers at which comparisons are true and false as asked, in exact arithmetic.

Fourier-Motzkin elimination solves linear inequalities. What isn't convex (an absolute value, a
disequality, a set of declared values) is split into two cases when a solution breaks it.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping
from fractions import Fraction
from itertools import count
from math import ceil, floor
from typing import NamedTuple

from cfpdsl.errors import LimitError
from cfpdsl.ops.atoms import COMPARISONS, Atom
from cfpdsl.ops.terms import Term, exact, rounded

MAX_WORK = 20_000
"""How many inequalities one question may derive."""

Point = dict[str | Term, Fraction]
"""A value for each variable. While solving, each absolute value is a variable too."""

OPPOSITE = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "=": "!="}


class _Row(NamedTuple):
    """The weighted sum plus the constant is below 0, or if not `strict` at most 0."""

    weights: Point
    constant: Fraction
    strict: bool = False

    def at(self, point: Point) -> Fraction:
        return self.constant + sum(w * point.get(key, 0) for key, w in self.weights.items())

    def times(self, factor: Fraction | int) -> _Row:
        weights = {key: weight * factor for key, weight in self.weights.items()}
        return _Row(weights, self.constant * factor, self.strict)

    def plus(self, other: _Row) -> _Row:
        both = self.weights | {k: self.weights.get(k, 0) + w for k, w in other.weights.items()}
        weights = {key: weight for key, weight in both.items() if weight}
        return _Row(weights, self.constant + other.constant, self.strict or other.strict)


def _row(term: Term, less: float = 0) -> _Row:
    return _Row({part: exact(w) for part, w in term.parts}, exact(term.constant) - exact(less))


def comparisons(atoms: Collection[Atom]) -> dict[Atom, Atom]:
    """Each comparison among the atoms, and as a comparison each `x = 3` whose `x` one reads."""
    read, found = {name for atom in atoms for name in atom.variables}, {}
    for atom in atoms:
        if atom.kind == "compare":
            found[atom] = atom
        elif atom.kind == "value" and atom.name in read and isinstance(atom.value, int | float):
            numbers = tuple(value for value in atom.domain if isinstance(value, int | float))
            term = Term(((atom.name, 1),), 0, ((atom.name, numbers),) if numbers else ())
            found[atom] = Atom.comparison(term, "=", rounded(atom.value))
    return found


def holds_at(atom: Atom, point: Point) -> bool:
    """Whether the comparison holds at a point that `solve` gave for it."""
    return bool(COMPARISONS[atom.relation](_row(atom.term, atom.value).at(point), 0))


def solve(wanted: Mapping[Atom, bool | None]) -> Point | None:
    """Short decimals that give each comparison its truth value (None for either), if any can."""
    rows, unequal = [], []
    for atom, truth in wanted.items():
        if truth is not None:
            row = _row(atom.term, atom.value)
            relation = atom.relation if truth else OPPOSITE[atom.relation]
            if relation == "!=":
                unequal.append(row._replace(strict=True))
                continue
            signs = {"<": [1], ">": [-1], "=": [1, -1]}[relation[0]]
            rows += [row.times(sign)._replace(strict="=" not in relation) for sign in signs]
    terms = dict.fromkeys(atom.term for atom in wanted)
    absolutes = dict.fromkeys(inner for term in terms for inner in _absolutes(term))
    domains = {name: values for atom in wanted for name, values in atom.term.domains}
    rows += [row.times(-1) for inner in absolutes for row in _sides(inner)]
    names = dict.fromkeys(name for term in terms for name in term.variables)
    keys: list[str | Term] = [*names, *absolutes]
    work, pending = count(), [rows]
    while pending:
        rows = pending.pop()
        point = _eliminate(rows, keys, work)
        if point is not None:
            cases = next(_splits(point, absolutes, unequal, domains), None)
            if cases is None:
                return point
            pending += [[*rows, case] for case in cases]
    return None


def _absolutes(term: Term) -> Iterator[Term]:
    for part, _ in term.parts:
        if isinstance(part, Term):
            yield from _absolutes(part)
            yield part


def _sides(inner: Term) -> list[_Row]:
    """That `abs(inner)` is at most `-inner`, and that it is at most `inner`."""
    return [_Row({inner: Fraction(1)}, Fraction(0)).plus(_row(inner).times(s)) for s in (1, -1)]


def _splits(
    point: Point,
    absolutes: Iterable[Term],
    unequal: Iterable[_Row],
    domains: Mapping[str, tuple[float, ...]],
) -> Iterator[list[_Row]]:
    """For each condition that the point breaks, cases that cover it and leave the point out."""
    for inner in absolutes:
        if point[inner] != abs(_row(inner).at(point)):
            yield _sides(inner)
    for name, declared in domains.items():
        values = sorted(map(exact, declared))
        if name in point and point[name] not in values:
            below = [_Row({name: Fraction(1)}, -v) for v in values if v < point[name]]
            above = [_Row({name: Fraction(-1)}, v) for v in values if v > point[name]]
            yield below[-1:] + above[:1]
    yield from ([row, row.times(-1)] for row in unequal if row.at(point) == 0)


def _eliminate(rows: list[_Row], keys: list[str | Term], work: Iterator[int]) -> Point | None:
    """A solution of the inequalities, if they have one."""
    stages = []
    for key in reversed(keys):
        bounds: tuple[list[_Row], list[_Row]] = [], []
        for row in rows:
            if key in row.weights:
                bounds[row.weights[key] > 0].append(row.times(1 / abs(row.weights[key])))
        lower, upper = map(_tightest, bounds)
        if any(next(work) > MAX_WORK for _ in range(len(lower) * len(upper) + 1)):
            raise LimitError(
                f"deciding the comparisons that share variables is past the limit of {MAX_WORK:,} "
                "inequalities. Give a label to each sum that they compare."
            )
        rows = [row for row in rows if key not in row.weights]
        rows += [low.plus(high) for low in lower for high in upper]
        stages.append((key, lower, upper))
    if any(row.constant > 0 or (row.strict and row.constant == 0) for row in rows):
        return None
    point: Point = {}
    for key, lower, upper in reversed(stages):
        low = max(((row.at(point), row.strict) for row in lower), default=None)
        high = max(((row.at(point), row.strict) for row in upper), default=None)
        point[key] = _between(low, high)
    return point


def _tightest(rows: list[_Row]) -> list[_Row]:
    """Of rows with the same weights, the one that implies the others."""
    ordered = sorted(rows, key=lambda row: (row.constant, row.strict))
    return list({frozenset(row.weights.items()): row for row in ordered}.values())


def _between(low: tuple[Fraction, bool] | None, high: tuple[Fraction, bool] | None) -> Fraction:
    """The number with the fewest decimals, nearest 0, from `low` up to minus `high`.

    Each bound comes with whether it is strict.
    """
    if low and high and low[0] == -high[0]:
        return low[0]
    scale = 1
    while True:
        least, most = (
            None if b is None else sign * (floor(b[0] * scale) + 1 if b[1] else ceil(b[0] * scale))
            for b, sign in ((low, 1), (high, -1))
        )
        if least is None or most is None or least <= most:
            nearest = 0 if least is None else max(least, 0)
            return Fraction(nearest if most is None else min(nearest, most), scale)
        scale *= 10
