"""The edges of a machine, with short guards. Letters that can't occur are don't-cares."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

from cfpdsl.errors import LimitError
from cfpdsl.ops import Atom, Formula, all_of, any_of
from cfpdsl.rm.bdd import Bdd
from cfpdsl.rm.dfa import DFA
from cfpdsl.rm.letters import Related, constraints, groups, possible, solvable
from cfpdsl.rm.limits import bounded_depth
from cfpdsl.rm.machine import RewardMachine

MAX_TERMS = 1024

Cube = tuple[tuple[int, bool], ...]
"""A conjunction of (level, truth value)."""


class Edge(NamedTuple):
    source: int
    target: int
    guard: Formula
    reward: float

    @property
    def expression(self) -> Any:
        """The guard as a sympy expression, whose symbols are named by the atoms' labels."""
        import sympy

        joins = {"and": sympy.And, "or": sympy.Or, "not": sympy.Not}

        def convert(node: Formula, args: list[Any]) -> Any:
            if node.atom:
                return sympy.Symbol(node.atom.label)
            return joins[node.op](*args) if args else sympy.S(node.op == "true")

        return self.guard.fold(convert)


def edges(
    machine: DFA | RewardMachine, limit: int | None = None, every: bool = False
) -> list[Edge]:
    """The edges that some run can take, by source. More than `limit` is a `LimitError`.

    With `every`, the atoms are taken as independent, so that each letter matches exactly one guard.
    """
    with bounded_depth():
        guards = Guards(machine.atoms, every)
        found: list[tuple[int, int, float, int]] = []
        memo: dict[int, dict[int, int]] = {}
        reached, known = [machine.initial], {machine.initial}
        for source in reached:  # grows meanwhile
            for leaf, letters in machine.table.conditions(source, guards.bdd, memo).items():
                target, paid = (leaf, 0.0) if isinstance(machine, DFA) else machine.outcomes[leaf]
                if guards.can_occur(letters):
                    found.append((source, target, paid, letters))
                    if target not in known:
                        known.add(target)
                        reached.append(target)
                if limit is not None and len(found) > limit:
                    raise LimitError(
                        f"the machine has {len(machine.states):,} states, and more edges than the "
                        f"limit of {limit:,}. Draw its parts apart, or raise max_edges."
                    )
        return [Edge(s, t, guards.formula(letters), paid) for s, t, paid, letters in sorted(found)]


class _TooLong(Exception):
    pass


class Guards:
    """Writes sets of letters, given as BDDs over these atoms, as short formulas."""

    def __init__(self, atoms: Sequence[Atom], every: bool = False, bdd: Bdd | None = None) -> None:
        self.bdd = bdd or Bdd()
        self._possible = {} if every else possible(atoms, self.bdd)
        self._care = self.bdd.connect("and", list(self._possible.values()))
        full = [] if every else [g for g in groups(atoms) if 0 not in g.options]
        self._one_of = [g for g in full if all(a.kind == "value" for a in g.atoms.values())]
        self._related = [  # for any later letter, and for the first
            [g for g in constraints(atoms, first) if isinstance(g, Related) and not every]
            for first in (False, True)
        ]
        true = [Formula("atom", atom=atom) for atom in atoms]
        self._literals = [(~f, f) for f in true]
        self._covers: dict[tuple[int, int], tuple[list[Cube], int]] = {}
        self.formula = cache(self._shortest)

    def can_occur(self, letters: int) -> bool:
        letters = self.bdd.both(letters, self._care)
        return any(solvable(self.bdd, letters, related) for related in self._related)

    def _shortest(self, letters: int) -> Formula:
        """The shorter of a disjunction of conjunctions and a conjunction of disjunctions."""
        bdd = self.bdd
        tested = self._support(letters) if self._possible else 0
        care = bdd.connect("and", [f for mask, f in self._possible.items() if mask & tested])
        yes, no = bdd.both(letters, care), bdd.ite(letters, 0, care)
        for longest in (1, 16, MAX_TERMS):
            found = []
            for positive, lower, excluded in ((True, yes, no), (False, no, yes)):
                try:
                    cubes = self._cover(lower, bdd.negate(excluded), longest)[0]
                except _TooLong:
                    continue
                found.append(self._write(cubes, positive))
            if found:
                return min(found, key=_length)
        raise LimitError(f"a guard needs more terms than the limit of {MAX_TERMS:,}.")

    def _support(self, f: int) -> int:
        nodes, mask, pending, seen = self.bdd.nodes, 0, [f], {0, 1}
        for at in pending:  # grows meanwhile
            if at not in seen:
                seen.add(at)
                mask |= 1 << nodes[at][0]
                pending += nodes[at][1:]
        return mask

    def _cover(self, lower: int, upper: int, longest: int) -> tuple[list[Cube], int]:
        """Minato's irredundant cover of a function between the two bounds, and that function."""
        if lower == 0:
            return [], 0
        if upper == 1:
            return [()], 1
        if (lower, upper) not in self._covers:
            bdd = self.bdd
            top = min(bdd.nodes[lower][0], bdd.nodes[upper][0])
            (l0, l1), (u0, u1) = (
                bdd.nodes[f][1:] if bdd.nodes[f][0] == top else (f, f) for f in (lower, upper)
            )
            ones, f1 = self._cover(bdd.ite(u0, 0, l1), u1, longest)
            zeros, f0 = self._cover(bdd.ite(u1, 0, l0), u0, longest)
            left = bdd.either(bdd.ite(f0, 0, l0), bdd.ite(f1, 0, l1))
            rest, f = self._cover(left, bdd.both(u0, u1), longest)
            halves = (True, ones), (False, zeros)
            cubes = [((top, truth), *cube) for truth, half in halves for cube in half] + rest
            self._covers[lower, upper] = cubes, bdd.node(top, bdd.either(f0, f), bdd.either(f1, f))
        if len(self._covers[lower, upper][0]) > longest:
            raise _TooLong
        return self._covers[lower, upper]

    def _write(self, cubes: list[Cube], positive: bool) -> Formula:
        """The cubes' disjunction, or its negation, with the literals common to all pulled out."""
        inner, outer = (all_of, any_of) if positive else (any_of, all_of)
        common = [lit for lit in cubes[0] if all(lit in c for c in cubes)] if cubes else []
        terms = self._terms(common, positive)
        if len(cubes) != 1:
            rest = ([lit for lit in cube if lit not in common] for cube in cubes)
            terms.append(outer(inner(self._terms(cube, positive)) for cube in rest))
        return inner(terms)

    def _terms(self, cube: list[tuple[int, bool]], positive: bool) -> list[Formula]:
        """The literals. Where a variable has fewer values left than ruled out, those left."""
        terms = {level: self._literals[level][truth == positive] for level, truth in cube}
        for group in self._one_of:
            out = [level for level, truth in cube if not truth and group.mask >> level & 1]
            left = [o.bit_length() - 1 for o in group.options if o.bit_length() - 1 not in out]
            if len(left) < len(out) + positive and left:
                terms = {level: term for level, term in terms.items() if level not in out}
                join = any_of if positive else all_of
                terms[left[0]] = join(self._literals[level][positive] for level in left)
        return [terms[level] for level in sorted(terms)]


def _length(formula: Formula) -> tuple[int, int]:
    """Fewer atoms are better, then fewer negations."""
    return formula.fold(lambda node, counts: sum(counts) + (node.op == "atom")), formula.size
