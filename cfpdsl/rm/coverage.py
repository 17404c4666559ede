"""Guards of a hand-written machine that overlap, and letters that no guard matches."""

from __future__ import annotations

from typing import NamedTuple

from cfpdsl.ops import Formula, MachineSpec
from cfpdsl.rm.guards import Guards
from cfpdsl.rm.limits import bounded_depth
from cfpdsl.rm.progression import Compiler


class Overlap(NamedTuple):
    """In `state`, on `letters`, the edge `winner` is taken though `loser` matches too.

    Both are indices into the machine's `edges`. `never` is whether `loser` is never taken at all.
    """

    state: int | str
    winner: int
    loser: int
    letters: Formula
    never: bool


class Gap(NamedTuple):
    """In `state` no guard matches `letters`, so the machine ends or stays, as `missing` says."""

    state: int | str
    letters: Formula


def _leaving(spec: MachineSpec) -> dict[int | str, list[int]]:
    """The edges of each state that is not terminal."""
    terminal = set(spec.terminal)
    return {state: found for state, found in spec.leaving().items() if state not in terminal}


@bounded_depth()
def overlapping_guards(spec: MachineSpec, otherwise: bool = True) -> list[Overlap]:
    """For each edge, the first earlier edge that takes some of its letters to another outcome.

    With `otherwise`, a guard `true` means "otherwise", and counts only if nothing is left for it.
    """
    compiler = Compiler(spec.atoms)
    bdd, guards, found = compiler.bdd, Guards(spec.atoms, bdd=compiler.bdd), []
    for state, indices in _leaving(spec).items():
        taken: dict[int, int] = {}
        matched = 0
        for loser in indices:
            _, target, guard, paid = spec.edges[loser]
            letters = compiler.condition(guard)
            own = bdd.ite(matched, 0, letters)
            never = not guards.can_occur(own)
            if own != letters and (never or not otherwise or guard.op != "true"):
                for winner, theirs in taken.items():
                    shared = bdd.both(letters, theirs)
                    if spec.edges[winner][1::2] != (target, paid) and guards.can_occur(shared):
                        found.append(Overlap(state, winner, loser, guards.formula(shared), never))
                        break
            if not never:
                taken[loser] = own
            matched = bdd.either(matched, letters)
    return found


@bounded_depth()
def missing_guards(spec: MachineSpec) -> list[Gap]:
    """Each state, other than a terminal one, where some letter that can occur matches no guard."""
    compiler = Compiler(spec.atoms)
    bdd, guards, found = compiler.bdd, Guards(spec.atoms, bdd=compiler.bdd), []
    for state, indices in _leaving(spec).items():
        matched = [compiler.condition(spec.edges[i][2]) for i in indices]
        rest = bdd.negate(bdd.connect("or", matched))
        if guards.can_occur(rest):
            found.append(Gap(state, guards.formula(rest)))
    return found
