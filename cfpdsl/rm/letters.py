"""Which letters can occur. Atoms are numbered, and a set of them is a bit mask."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import accumulate, islice
from math import inf, nextafter
from operator import xor

from cfpdsl.ops import PROPOSED, Atom
from cfpdsl.ops.linear import Point, comparisons, holds_at, solve
from cfpdsl.rm.bdd import Bdd
from cfpdsl.rm.limits import MAX_NODES, too_many_nodes
from cfpdsl.rm.product import independent


class Group:
    """Atoms that depend on each other, by bit, and each set of them that can be true together."""

    def __init__(self, atoms: dict[int, Atom], options: Iterable[int] = ()) -> None:
        self.atoms, self.mask, self.options = atoms, sum(atoms), tuple(dict.fromkeys(options))

    def option(self, true: int, false: int) -> int | None:
        """A set that can be true, with all of the group's atoms in `true` and none in `false`."""
        true &= self.mask
        return next((o for o in self.options if o & true == true and not o & false), None)

    def allows(self, true: int, false: int) -> bool:
        return self.option(true, false) is not None


class Related(Group):
    """Comparisons of several terms that share variables. Their options are found on demand."""

    def __init__(self, atoms: dict[int, Atom], compared: dict[int, Atom]) -> None:
        super().__init__(atoms)
        self._compared = compared
        self._absent = self.mask & ~sum(compared)  # the atoms that are false
        self._declared = sum(bit for bit, atom in compared.items() if atom.term.domains)
        self._point = cache(self._solve)

    def option(self, true: int, false: int) -> int | None:
        point = self._point(true & self.mask, false & self.mask, self.mask)
        if point is None:
            return None
        return sum(bit for bit, atom in self._compared.items() if holds_at(atom, point))

    def allows(self, true: int, false: int) -> bool:
        return self._point(true & self.mask, false & self.mask, self._declared) is not None

    def _solve(self, true: int, false: int, others: int) -> Point | None:
        """Numbers that make these atoms true and false, and that `others` can read too."""
        fixed, asked = true | false, true | false | others
        read = ((bit, atom) for bit, atom in self._compared.items() if bit & asked)
        wanted = {atom: bool(bit & true) if bit & fixed else None for bit, atom in read}
        return None if true & self._absent else solve(wanted)


def groups(atoms: Sequence[Atom], first: bool = False) -> list[Group]:
    """The constraints on the first letter, or on any later one, that concern one term each.

    A variable has one value, a step takes one action, thresholds are ordered, and no step leads to
    the first letter. An action's name may stand for an action's number, so the two aren't tied.
    """
    members: dict[object, dict[int, Atom]] = {}
    for i, atom in enumerate(atoms):
        if atom.kind == "prop":
            continue
        about: object = atom.name if atom.kind == "value" else atom.term.variable or atom.term
        if atom.kind == "did" or (atom.kind, atom.name) == ("value", PROPOSED):
            about = "did" if atom.kind == "did" else PROPOSED, isinstance(atom.value, str)
        members.setdefault(about, {})[1 << i] = atom
    found = []
    for group in members.values():
        absent = sum(bit for bit, atom in group.items() if first and atom.of_step)
        found.append(Group(group, (option & ~absent for option in _options(group))))
    return found


def _options(group: dict[int, Atom]) -> Sequence[int]:
    atoms = list(group.values())
    if all(atom.kind != "compare" for atom in atoms):
        declared = {str(value) for domain in {atom.domain for atom in atoms} for value in domain}
        all_named = declared and declared <= {str(atom.value) for atom in atoms}
        return (*group,) if all_named else (0, *group)
    numeric = comparisons(atoms)
    values = {v for c in numeric.values() if c.term.variable for _, d in c.term.domains for v in d}
    cuts = [atom.value for atom in numeric.values()]
    samples = sorted(values or {*cuts, *(nextafter(c, side) for c in cuts for side in (-inf, inf))})
    flips = [0] * (len(samples) + 1)  # the atoms whose truth changes at each sample
    for bit, atom in group.items():
        if atom in numeric:
            low, high = bisect_left(samples, atom.value), bisect_right(samples, atom.value)
            ends = {"<": (0, low), "<=": (0, high), "=": (low, high), ">=": (low, -1)}
            for end in ends.get(atom.relation, (high, -1)):
                flips[end] ^= bit
    return sorted(set(accumulate(flips[:-1], xor)), key=lambda option: (option.bit_count(), option))


def constraints(atoms: Sequence[Atom], first: bool = False) -> list[Group]:
    """`groups`, with those that share a variable or take an absolute value solved together."""
    numeric = comparisons(atoms)

    def variables(group: Group) -> set[str]:
        return {name for a in group.atoms.values() if a in numeric for name in numeric[a].variables}

    found: list[Group] = []
    for joined in independent(groups(atoms, first), variables):
        members = dict(sorted(item for group in joined for item in group.atoms.items()))
        inside = {bit: atom for bit, atom in members.items() if atom in numeric}
        if len(joined) == 1 and all(numeric[atom].term.variable for atom in inside.values()):
            found += joined
        else:
            read = {bit: numeric[a] for bit, a in inside.items() if not (first and a.of_step)}
            found.append(Related(members, read))
    return found


class Alphabet:
    """The atoms of several automata, numbered together.

    `groups` and `tied` (each bit's group) are pairs: for the first letter, and for any later one.
    """

    def __init__(self, atoms: Iterable[Atom]) -> None:
        known: dict[str, Atom] = {}
        for atom in atoms:
            if atom.domain or atom.term.domains or atom.label not in known:
                known[atom.label] = atom
        self.atoms = list(known.values())
        self.bit = {label: 1 << i for i, label in enumerate(known)}
        self.groups = constraints(self.atoms, first=True), constraints(self.atoms)
        self.tied = [{bit: g for g in found for bit in g.atoms} for found in self.groups]

    def labels(self, mask: int) -> list[str]:
        return [atom.label for atom, digit in zip(self.atoms, f"{mask:b}"[::-1]) if digit == "1"]

    def letter(self, later: bool, true: int, false: int) -> frozenset[str]:
        """A letter that can occur with these atoms true and false, and little else."""
        unnamed: list[str] = []
        for group in self.groups[later]:
            option, members = group.option(true, false), group.atoms.values()
            assert option is not None
            true |= option
            if not option and all(atom.kind == "value" for atom in members):
                named = {str(atom.value) for atom in members}
                others = (f"{a.name}={v}" for a in members for v in a.domain if str(v) not in named)
                unnamed += islice(others, 1)
        return frozenset(unnamed + self.labels(true))


def solvable(bdd: Bdd, letters: int, related: Sequence[Related]) -> bool:
    """Whether some numbers lead through the diagram to true. Level i tests the atom of bit i."""
    tied = {bit: group for group in related for bit in group.atoms}
    pending, seen = [(letters, 0, 0)], set()
    while pending:
        at, true, false = place = pending.pop()
        if at == 1:
            return True
        if at and place not in seen:
            seen.add(place)
            if len(seen) > MAX_NODES:
                raise too_many_nodes()
            level, low, high = bdd.nodes[at]
            group = tied.get(1 << level)
            bit = 1 << level if group else 0
            moves = (low, true, false | bit), (high, true | bit, false)
            pending += [m for m in moves if m[0] and (not group or group.allows(*m[1:]))]
    return False


def possible(atoms: Sequence[Atom], bdd: Bdd) -> dict[int, int]:
    """For each group's mask, what can occur anywhere in a trace. Level i tests `atoms[i]`."""
    allowed = {}
    for group, at_first in zip(groups(atoms), groups(atoms, first=True)):
        levels = [bit.bit_length() - 1 for bit in reversed(group.atoms)]
        cubes = []
        for option in sorted({*group.options, *at_first.options}):
            cube = 1
            for i in levels:
                cube = bdd.node(i, 0, cube) if option >> i & 1 else bdd.node(i, cube, 0)
            cubes.append(cube)
        allowed[group.mask] = bdd.connect("or", cubes)
    return allowed
