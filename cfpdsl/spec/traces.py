"""Traces as users write them: `[{}, {treasure, left = dirty, did(up), reward = -1} * 3]`."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import cache
from itertools import groupby

from cfpdsl.errors import Error
from cfpdsl.ops import Atom
from cfpdsl.ops.linear import comparisons, solve
from cfpdsl.ops.meaning import compared
from cfpdsl.ops.printing import ASCII
from cfpdsl.ops.terms import rounded

Steps = tuple[tuple[Atom, ...], ...]


def labels_of(steps: Steps, atoms: Collection[Atom]) -> list[frozenset[str]]:
    """The written trace as sets of labels, with each of `atoms` that its numbers make true."""
    trace = []
    for i, step in enumerate(steps):
        values = {
            a.term.variable or a.name: a.value for a in step if a.kind in ("value", "compare")
        }
        listed = (atom.label for atom in step if atom.kind != "compare")
        trace.append(frozenset([*listed, *compared(values, i, atoms)]))
    return trace


def format_trace(trace: Iterable[Collection[str]], atoms: Collection[Atom]) -> str:
    """The trace, as far as it concerns `atoms`, in the form that `expect` reads."""
    numeric = comparisons(atoms)
    others = [atom for atom in atoms if atom not in numeric]
    variables = {atom.name: atom.domain for atom in others if atom.domain}
    values = [Atom("value", name, value) for name in variables for value in variables[name]]
    listed, written = dict.fromkeys([*others, *values]), []

    @cache
    def write(letter: frozenset[str]) -> str:
        items = [str(atom) for atom in listed if atom.label in letter]
        return "{" + ", ".join(items + _numbers(letter, numeric)) + "}"

    for letter, run in groupby(write(frozenset(letter)) for letter in trace):
        count = sum(1 for _ in run)
        written += [f"{letter} * {count}"] if count > 3 else [letter] * count
    return f"[{', '.join(written)}]"


def _numbers(letter: Collection[str], numeric: dict[Atom, Atom]) -> list[str]:
    """Values that make just these comparisons true; failing that, the comparisons themselves."""
    stepped = any(atom.of_step and atom.label in letter for atom in numeric)
    wanted = {c: a.label in letter for a, c in numeric.items() if stepped or not a.of_step}
    with suppress(Error):
        if (point := solve(wanted)) is not None:
            names = dict.fromkeys(name for atom in wanted for name in atom.variables)
            return [f"{ASCII.variable(name)} = {rounded(point[name])}" for name in names]
    return [str(atom) for atom in numeric if atom.label in letter]
