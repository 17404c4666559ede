"""Which letters can occur. Atoms are numbered, and a set of them is a bit mask."""

from __future__ import annotations

from collections.abc import Sequence
from math import inf, nextafter
from typing import NamedTuple

from cfpdsl.ops import COMPARISONS, PROPOSED, Atom
from cfpdsl.ops.linear import comparisons, holds_at, solve
from cfpdsl.rm.bdd import Bdd
from cfpdsl.rm.limits import MAX_NODES, too_many_nodes


class Group(NamedTuple):
    """Atoms that depend on each other, and each set of them that can be true together."""

    mask: int
    options: tuple[int, ...]

    def option(self, true: int, false: int) -> int | None:
        """A set that can be true, with all of the group's atoms in `true` and none in `false`."""
        true &= self.mask
        return next((o for o in self.options if o & true == true and not o & false), None)


class Related:
    """Comparisons of several terms that share variables. Their options are found on demand."""

    options: tuple[int, ...] = ()

    def __init__(self, mask: int, compared: dict[int, Atom]) -> None:
        self.mask, self._compared = mask, compared  # the other atoms of the mask are false
        self._known: dict[tuple[int, int], int | None] = {}

    def option(self, true: int, false: int) -> int | None:
        key = true, false = true & self.mask, false & self.mask
        if key not in self._known:
            self._known[key] = self._solve(true, false)
        return self._known[key]

    def _solve(self, true: int, false: int) -> int | None:
        compared, fixed = self._compared, true | false
        wanted = {atom: bool(bit & true) if bit & fixed else None for bit, atom in compared.items()}
        point = None if true & ~sum(compared) else solve(wanted)
        if point is None:
            return None
        return sum(bit for bit, atom in compared.items() if holds_at(atom, point))


def groups(atoms: Sequence[Atom], first: bool = False) -> list[Group]:
    """The constraints on the first letter, or on any later one, that concern one term each.

    A variable has one value, a step takes one action, thresholds are ordered, and no step leads to
    the first letter. An action's name may stand for an action's number, so the two aren't tied.
    """
    members: dict[object, dict[int, Atom]] = {}
    for i, atom in enumerate(atoms):
        about: object = atom.name if atom.kind == "value" else atom.term.variable or atom.term
        if atom.kind == "did" or (atom.kind, atom.name) == ("value", PROPOSED):
            about = "did" if atom.kind == "did" else PROPOSED, isinstance(atom.value, str)
        if atom.kind != "prop":
            members.setdefault(about, {})[1 << i] = atom
    found = []
    for group in members.values():
        absent = sum(bit for bit, atom in group.items() if first and atom.of_step)
        found.append(Group(sum(group), tuple(dict.fromkeys(o & ~absent for o in _options(group)))))
    return found


def _options(group: dict[int, Atom]) -> Sequence[int]:
    atoms = list(group.values())
    declared = [value for atom in atoms for value in atom.domain]
    if all(atom.kind != "compare" for atom in atoms):
        all_named = declared and set(map(str, declared)) <= {str(atom.value) for atom in atoms}
        return (*group,) if all_named else (0, *group)
    numeric = comparisons(atoms)
    samples = [v for c in numeric.values() if c.term.variable for _, d in c.term.domains for v in d]
    if not samples:
        cuts = [atom.value for atom in numeric.values()]
        samples = [*cuts, *(nextafter(cut, side) for cut in cuts for side in (-inf, inf))]
    tests = [(bit, COMPARISONS[a.relation], a.value) for bit, a in group.items() if a in numeric]
    met = {sum(bit for bit, test, cut in tests if test(x, cut)) for x in set(samples)}
    return sorted(met, key=lambda option: (option.bit_count(), option))


def constraints(atoms: Sequence[Atom], first: bool = False) -> list[Group | Related]:
    """`groups`, with those that share a variable or take an absolute value solved together."""
    numeric = comparisons(atoms)
    found: list[Group | Related] = []
    clusters: list[tuple[set[str], list[Group]]] = []
    for group in groups(atoms, first):
        members = (atom for i, atom in enumerate(atoms) if group.mask >> i & 1)
        names = {name for atom in members if atom in numeric for name in numeric[atom].variables}
        if not names:
            found.append(group)
            continue
        linked = [cluster for cluster in clusters if names & cluster[0]]
        clusters = [cluster for cluster in clusters if not names & cluster[0]]
        joined = [other for cluster in linked for other in cluster[1]]
        clusters.append((names.union(*(cluster[0] for cluster in linked)), [*joined, group]))
    for _, joined in clusters:
        mask = sum(group.mask for group in joined)
        inside = {1 << i: a for i, a in enumerate(atoms) if mask >> i & 1 and a in numeric}
        if len(joined) == 1 and all(numeric[atom].term.variable for atom in inside.values()):
            found += joined
        else:
            read = {bit: numeric[a] for bit, a in inside.items() if not (first and a.of_step)}
            found.append(Related(mask, read))
    return found


def solvable(bdd: Bdd, letters: int, related: Sequence[Related]) -> bool:
    """Whether some numbers lead through the diagram to true. Level i tests the atom of bit i."""
    tied = {
        1 << i: group
        for group in related
        for i in range(group.mask.bit_length())
        if group.mask >> i & 1
    }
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
            pending += [
                m for m in moves if m[0] and (not group or group.option(*m[1:]) is not None)
            ]
    return False


def possible(atoms: Sequence[Atom], bdd: Bdd) -> dict[int, int]:
    """For each group's mask, what can occur anywhere in a trace. Level i tests `atoms[i]`."""
    allowed = {}
    for group, at_first in zip(groups(atoms), groups(atoms, first=True)):
        levels = [i for i in reversed(range(len(atoms))) if group.mask >> i & 1]
        cubes = []
        for option in sorted({*group.options, *at_first.options}):
            cube = 1
            for i in levels:
                cube = bdd.node(i, 0, cube) if option >> i & 1 else bdd.node(i, cube, 0)
            cubes.append(cube)
        allowed[group.mask] = bdd.connect("or", cubes)
    return allowed
