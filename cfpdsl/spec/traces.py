"""Traces as users write them: `[{}, {treasure, left = dirty, did(up), reward = -1} * 3]`."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from itertools import groupby, pairwise

from cfpdsl.ops import Atom

Steps = tuple[tuple[Atom, ...], ...]


def labels_of(steps: Steps, atoms: Collection[Atom]) -> list[frozenset[str]]:
    """The written trace as sets of labels, with each of `atoms` that a `reward = n` makes true."""
    compared = [atom for atom in atoms if atom.kind == "reward"]
    trace = []
    for step in steps:
        paid = [atom.value for atom in step if atom.kind == "reward"]
        true = [atom for atom in compared if paid and atom.holds_for_reward(paid[0])]
        trace.append(frozenset(atom.label for atom in (*step, *true)))
    return trace


def format_trace(trace: Iterable[Collection[str]], atoms: Collection[Atom]) -> str:
    """The trace, as far as it concerns `atoms`, in the form that `expect` reads."""
    variables = {atom.name: atom.domain for atom in atoms if atom.domain}
    values = [Atom("value", name, value) for name in variables for value in variables[name]]
    atoms, written = dict.fromkeys([*atoms, *values]), []
    for letter, run in groupby(_format_letter(letter, atoms) for letter in trace):
        count = sum(1 for _ in run)
        written += [f"{letter} * {count}"] if count > 3 else [letter] * count
    return f"[{', '.join(written)}]"


def _format_letter(letter: Collection[str], atoms: Collection[Atom]) -> str:
    items = [str(atom) for atom in atoms if atom.label in letter and atom.kind != "reward"]
    compared = [atom for atom in atoms if atom.kind == "reward"]
    if any(atom.label in letter for atom in compared):
        marks = sorted({atom.value for atom in compared})
        near = [mark + step for mark in marks for step in (0, 1, -1)]
        between = [a / 2 + b / 2 for a, b in pairwise(marks)]
        far = [mark + sign * abs(mark) for mark in marks for sign in (1, -1)]
        for paid in near + between + far:
            if all(atom.holds_for_reward(paid) == (atom.label in letter) for atom in compared):
                items.append(f"reward = {paid}")
                break
        else:
            items += [str(atom) for atom in compared if atom.label in letter]
    return "{" + ", ".join(items) + "}"
