"""Traces as users write them: `[{}, {treasure, left = dirty, did(up), reward = -1} * 3]`."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import cache
from itertools import groupby

from cfpdsl.errors import Error
from cfpdsl.ops import MAX_BOUND, Atom
from cfpdsl.ops.linear import comparisons, solve
from cfpdsl.ops.meaning import compared
from cfpdsl.ops.printing import ASCII
from cfpdsl.ops.terms import rounded
from cfpdsl.spec.formulas import Parser
from cfpdsl.spec.syntax import Item

Steps = tuple[tuple[Atom, ...], ...]


def read_trace(reader: Parser) -> Item:
    """The `Steps` that the rest of a statement lists."""
    opening = reader.take("LSQB")
    runs = [_letter(reader)]
    while reader.skip("_COMMA") and reader.line[reader.at].type != "RSQB":
        runs.append(_letter(reader))
    where = Item(None, opening.start, reader.take("RSQB").end)
    reader.end()
    if sum(count for _, count in runs) > MAX_BOUND:
        reader.fail("E104", f"the trace is longer than the limit of {MAX_BOUND:,} letters", where)
    letters = [letter for letter, count in runs for _ in range(count)]
    if not letters:
        reader.fail("E103", "a trace is never empty", where)
    if early := [atom for atom in letters[0].value if atom.of_step]:
        hint = "It is the reset observation, before any step. Put {} before it."
        reader.fail("E103", f"`{early[0]}` can't hold in the first letter", letters[0], hint)
    return Item(tuple(letter.value for letter in letters), where.start, where.end)


def _letter(reader: Parser) -> tuple[Item, int]:
    """A letter's atoms, and how often it is repeated."""
    opening, atoms = reader.take("LBRACE"), dict[tuple[str, str], Atom]()
    while reader.skip("_COMMA") if atoms else reader.line[reader.at].type != "RBRACE":
        item = reader.term()
        atom = reader.formula(item).atom
        if atom is None or atom.relation != "=" or (atom.variables and not atom.term.variable):
            hint = "A letter lists what is true: {safe, left = dirty, did(up), x = 0.5}."
            reader.fail("E103", "this can't be listed in a letter", item, hint)
        if (other := atoms.setdefault((atom.kind, atom.name), atom)) != atom:
            reader.fail("E103", f"`{other}` and `{atom}` can't both hold in one letter", item)
    letter = Item(tuple(atoms.values()), opening.start, reader.take("RBRACE").end)
    return letter, reader.whole_number(reader.take("NUMBER")) if reader.skip("TIMES", "*") else 1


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
            values = {name: rounded(point[name]) for atom in wanted for name in atom.variables}
            if all(atom.holds(values) == truth for atom, truth in wanted.items()):  # in floats too
                return [f"{ASCII.variable(name)} = {value}" for name, value in values.items()]
    return [str(atom) for atom in numeric if atom.label in letter]
