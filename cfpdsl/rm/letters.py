"""Which letters can occur. Atoms are numbered, and a set of them is a bit mask."""

from __future__ import annotations

from collections.abc import Sequence
from math import inf, nextafter
from typing import NamedTuple

from cfpdsl.ops import Atom
from cfpdsl.rm.bdd import Bdd


class Group(NamedTuple):
    """Atoms that depend on each other, and each set of them that can be true together."""

    mask: int
    options: tuple[int, ...]


def groups(atoms: Sequence[Atom], first: bool = False) -> list[Group]:
    """The constraints on the first letter, or on any later one.

    A variable has one value, a step takes one action and pays one reward, and no step leads to
    the first letter. An action's name may stand for an action's number, so the two aren't tied.
    """
    members: dict[object, dict[int, Atom]] = {}
    for i, atom in enumerate(atoms):
        if atom.kind != "prop":
            about = atom.name if atom.kind == "value" else isinstance(atom.value, str)
            members.setdefault((atom.kind, about), {})[1 << i] = atom
    return [Group(sum(group), _options(group, first)) for group in members.values()]


def _options(group: dict[int, Atom], first: bool) -> tuple[int, ...]:
    atoms = list(group.values())
    if first and atoms[0].of_step:
        return (0,)
    if atoms[0].kind == "reward":
        cuts = [atom.value for atom in atoms]
        samples = [*cuts, *(nextafter(cut, side) for cut in cuts for side in (-inf, inf))]
        met = {sum(bit for bit, a in group.items() if a.holds_for_reward(x)) for x in samples}
        return tuple(sorted(met, key=lambda option: (option.bit_count(), option)))
    declared = {str(value) for atom in atoms for value in atom.domain}
    all_named = declared and declared <= {str(atom.value) for atom in atoms}
    return (*group,) if all_named else (0, *group)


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
