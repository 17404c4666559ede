"""What a formula means on a trace, from the definition and with no automaton."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping
from itertools import accumulate
from numbers import Real
from typing import Any

from cfpdsl.errors import Error
from cfpdsl.ops.atoms import Atom
from cfpdsl.ops.formula import Formula
from cfpdsl.ops.terms import is_of_step, variable_path
from cfpdsl.ops.values import plain_value

Trace = Iterable[Collection[str]]

_POINTWISE: dict[str, Callable[[tuple[bool, ...]], bool]] = {
    "not": lambda v: not v[0],
    "and": all,
    "or": any,
    "xor": lambda v: v[0] != v[1],
    "iff": lambda v: v[0] == v[1],
    "implies": lambda v: not v[0] or v[1],
}


def as_trace(trace: Trace, atoms: Collection[Atom]) -> list[frozenset[str]]:
    """The trace as a non-empty list of sets of labels, for something that reads these atoms."""
    letters = [_as_letter(letter, step, atoms) for step, letter in enumerate(trace)]
    if not letters:
        raise Error("A trace is never empty: its first letter is the reset observation's.")
    return letters


def _labels(name: str, value: Any) -> list[str]:
    """What one item of a letter written as a dict makes true, comparisons aside."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if value is None or isinstance(value, bool):
        return [name] if value else []
    value = plain_value(value)
    if name == "did":
        return [Atom("did", name, value).label]
    return [Atom("value", name, value).label, *([name] if value == 1 else [])]


def _number(letter: Mapping[str, Any], name: str, step: int) -> float | None:
    """A variable's value, under its own name or inside its root's. A step's may be left out."""
    root, keys = (name, ()) if name in letter else variable_path(name)
    if root not in letter and is_of_step(name):
        return None
    try:
        value = letter[root]
        for key in keys:
            value = value[key]
    except (LookupError, TypeError):
        raise Error(f"The trace gives no value for {name} at step {step}.") from None
    value = value.tolist() if hasattr(value, "tolist") else value
    if value is None and is_of_step(name):
        return None
    if not isinstance(value, Real) or value != value:
        shown = "NaN" if isinstance(value, Real) else repr(value)
        raise Error(f"{name} is {shown} at step {step}, so it can't be compared.")
    return value  # type: ignore[return-value]


def compared(letter: Mapping[str, Any], step: int, atoms: Iterable[Atom]) -> list[str]:
    """The labels of the comparisons that hold of a letter's values."""
    true = []
    for atom in atoms:
        if atom.kind == "compare":
            values = {name: _number(letter, name, step) for name in atom.variables}
            if None not in values.values() and atom.holds(values):
                true.append(atom.label)
    return true


def _as_letter(letter: Any, step: int, atoms: Collection[Atom]) -> frozenset[str]:
    if isinstance(letter, Mapping):  # {"safe": True, "left": "dirty", "x": 0.5}, and the empty {}
        read = {atom.name for atom in atoms if atom.kind != "compare"}
        items = (item for item in letter.items() if item[0] in read or isinstance(item[1], bool))
        named = (label for name, value in items for label in _labels(name, value))
        letter = [*compared(letter, step, atoms), *named]
    elif (numbers := getattr(letter, "numbers", None)) is not None:  # as in an answer's trace
        for name in (name for atom in atoms for name in atom.variables if step):
            if name not in numbers and is_of_step(name):
                raise Error(f"The trace gives no value for {name} at step {step}.")
        valued = (atom for atom in atoms if atom.kind == "value" and atom.name in numbers)
        equal = [atom.label for atom in valued if numbers[atom.name] == atom.value]
        letter = [*letter, *equal, *compared(numbers, step, atoms)]
    if isinstance(letter, Iterable) and not isinstance(letter, str):
        names = [x.atom.label if isinstance(x, Formula) and x.atom else x for x in letter]
        if all(isinstance(name, str) for name in names):
            return frozenset(names)
    raise Error(f'A trace is a list of sets of names, like [set(), {{"a"}}]. It has {letter!r}.')


def truth(formula: Formula, trace: Trace) -> list[bool]:
    """Whether the formula holds at each position of the trace."""
    letters = as_trace(trace, formula.atoms)
    n = len(letters)

    def at(node: Formula, args: list[list[bool]]) -> list[bool]:
        op, bound = node.op, node.bound
        if node.atom:
            return [node.atom.label in letter for letter in letters]
        if not args:
            return [op == "true"] * (n - 1) + [op != "false"]
        if op in _POINTWISE:
            return list(map(_POINTWISE[op], zip(*args)))
        if op in ("X", "WX"):
            return [*args[0][1:], op == "WX"]
        if op == "previously":
            return [False, *args[0][:-1]]
        if op in ("once", "historically"):
            return list(accumulate(args[0], max if op == "once" else min))
        if op == "since":
            earlier = [False]
            for f, g in zip(*args):
                earlier.append(g or (f and earlier[-1]))
            return earlier[1:]
        if op in ("U", "W", "R"):
            later = [op != "U"]
            for f, g in zip(reversed(args[0]), reversed(args[1])):
                later.append((g and (f or later[-1])) if op == "R" else (g or (f and later[-1])))
            return later[:0:-1]
        before = [0, *accumulate(args[0])]  # at how many earlier positions the argument holds
        if op in ("F", "G"):
            ends = [n if bound is None else min(n, i + bound + 1) for i in range(n)]
            return [
                before[j] - before[i] >= (1 if op == "F" else j - i) for i, j in enumerate(ends)
            ]
        assert bound is not None
        counts = [before[n] - before[i] for i in range(n)]
        return [count >= bound if op == "at_least" else count <= bound for count in counts]

    return formula.fold(at)


def polarities(node: Formula) -> tuple[int, ...]:
    """For each argument: 1 if its truth can only help the node, -1 if only hurt it, else 0."""
    if node.op == "implies":
        return (-1, 1)
    sign = {"not": -1, "at_most": -1, "xor": 0, "iff": 0}.get(node.op, 1)
    return (sign,) * len(node.args)


def weaken(formula: Formula) -> Formula:
    """The formula with WX for each strong X whose failure at the episode's end can falsify it."""

    def both(node: Formula, args: list[dict[int, Formula]]) -> dict[int, Formula]:
        made = {0: node}
        for sign in (1, -1):
            new = [arg[sign * p] for arg, p in zip(args, polarities(node))]
            op = "WX" if node.op == "X" and sign == 1 else node.op
            same = op == node.op and all(a is b for a, b in zip(new, node.args))
            made[sign] = node if same else Formula(op, new, node.atom, node.bound, node.name)
        return made

    return formula.fold(both)[1]
