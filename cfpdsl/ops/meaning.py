"""What a formula means on a trace, from the definition and with no automaton."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping
from itertools import accumulate
from typing import Any

from cfpdsl.errors import Error
from cfpdsl.ops.atoms import Atom, plain_value
from cfpdsl.ops.formula import Formula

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
    letters = [_as_letter(letter, atoms) for letter in trace]
    if not letters:
        raise Error("A trace is never empty: its first letter is the reset observation's.")
    return letters


def _labels(name: str, value: Any, atoms: Collection[Atom]) -> list[str]:
    """What one item of a letter written as a dict makes true."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if value is None or isinstance(value, bool):
        return [name] if value else []
    value = plain_value(value)
    if name == "did":
        return [Atom("did", name, value).label]
    if name == "reward" and isinstance(value, int | float):
        return [a.label for a in atoms if a.kind == "reward" and a.holds_for_reward(value)]
    return [Atom("value", name, value).label, *([name] if value == 1 else [])]


def _as_letter(letter: Any, atoms: Collection[Atom]) -> frozenset[str]:
    if isinstance(letter, Mapping):  # {"safe": True, "left": "dirty"}, and the empty {}
        letter = [label for k, v in letter.items() for label in _labels(k, v, atoms)]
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
