"""How far a run is from the other verdict: the robustness of signal temporal logic."""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence
from heapq import heappushpop
from math import inf
from typing import Any, NamedTuple

from cfpdsl.errors import Error
from cfpdsl.ops.atoms import Atom
from cfpdsl.ops.formula import PAST, Formula
from cfpdsl.ops.meaning import polarities
from cfpdsl.ops.terms import is_of_step

Signal = Any
"""An array with a margin for each position."""

# These are another operator on negated arguments, negated.
_DUAL = {"G": "F", "historically": "once", "R": "U", "WX": "X"}


class Margin(NamedTuple):
    """`value` is above 0 if the formula holds, and else below. It is `atom`'s margin at `step`.

    `atom` is None if a constant or an end of the run decides. `reading` is its term's value
    there, or None if no number decides, and then `value` is infinite.
    """

    value: float
    step: int
    atom: Atom | None
    reading: float | None

    def __str__(self) -> str:
        if self.atom is None or self.reading is None:
            return f"{self.atom or 'decided'} at step {self.step}"
        return f"{self.atom.name} = {self.reading:.4g} at step {self.step}"


def margin(
    formula: Formula, letters: Sequence[Container[str]], values: Mapping[str, Any]
) -> Margin:
    """The formula's margin on a run, and the step and the atom that decide it.

    `letters` has the labels of each position, for the atoms that compare no numbers. `values` has
    each variable's number at each position; NaN stands for a reward or an action in the first.
    """
    import numpy as np

    if not len(letters):
        raise Error("A trace is never empty: its first letter is the reset observation's.")
    names = dict.fromkeys(name for atom in formula.atoms for name in atom.variables)
    numbers = {name: _numbers(name, values, len(letters)) for name in names}
    signals: dict[int, Signal] = {}
    with np.errstate(invalid="ignore", over="ignore"):
        for node in formula.walk():
            args = [signals[id(arg)] for arg in node.args]
            signals[id(node)] = _signal(node, args) if args else _leaf(node, letters, numbers)
    value, node, step = float(signals[id(formula)][0]), formula, 0
    while node.args:
        cause, step = _cause(node, step, signals)
        if cause is None:
            return Margin(value, step, None, None)
        node = cause
    if node.atom is None or node.atom.kind != "compare":
        return Margin(value, step, node.atom, None)
    reading = node.atom.term.at({name: float(numbers[name][step]) for name in node.atom.variables})
    return Margin(value, step, node.atom, None if reading != reading else reading)


def _numbers(name: str, values: Mapping[str, Any], length: int) -> Signal:
    import numpy as np

    numbers = np.array(values.get(name, ()), np.float64)
    if numbers.shape != (length,):
        raise Error(f"The margin needs a value of {name} at each of the run's {length} letters.")
    missing = np.isnan(numbers)
    if is_of_step(name):
        numbers[0], missing[0] = np.nan, False
    if missing.any():
        raise Error(f"{name} is NaN at step {missing.argmax()}, so it can't be compared.")
    return numbers


def _leaf(node: Formula, letters: Sequence[Container[str]], numbers: Mapping[str, Any]) -> Signal:
    import numpy as np

    if node.atom is None:
        signal = np.full(len(letters), inf if node.op == "true" else -inf)
        signal[-1] = -inf if node.op == "false" else inf
        return signal
    if node.atom.kind == "compare":
        return np.fmax(node.atom.margin(numbers), -inf)  # which turns NaN into false
    label = node.atom.label
    return np.where([label in letter for letter in letters], inf, -inf)


def _signal(node: Formula, args: list[Signal]) -> Signal:
    if node.op in PAST:  # the past is the future of the run reversed
        return _operator(node.op, node.bound, [arg[::-1] for arg in args])[::-1]
    return _operator(node.op, node.bound, args)


def _operator(op: str, bound: int | None, args: list[Signal]) -> Signal:
    import numpy as np

    f, g = args[0], args[-1]
    if op in _DUAL:
        return -_operator(_DUAL[op], bound, [-arg for arg in args])
    if op == "not":
        return -f
    if op in ("and", "or"):
        return (np.minimum if op == "and" else np.maximum).reduce(args)
    if op == "implies":
        return np.maximum(-f, g)
    if op in ("iff", "xor"):
        return np.minimum(np.maximum(-f, g), np.maximum(f, -g)) * (1 if op == "iff" else -1)
    if op in ("X", "previously"):
        return np.append(f[1:], -inf)
    if op in ("F", "once") and bound is None:
        return np.maximum.accumulate(f[::-1])[::-1]
    if op in ("U", "W", "since"):
        return _until(f.copy(), g.copy(), op == "W")
    assert bound is not None
    if op == "F":
        return _within(f.copy(), bound + 1)
    return _ranked(f, bound) if op == "at_least" else -_ranked(f, bound + 1)


def _until(f: Signal, g: Signal, weak: bool) -> Signal:
    """By doubling: `f` becomes its least over `span` positions, and `g` the until over them."""
    import numpy as np

    span = 1
    while span < len(f):
        g[:-span] = np.maximum(g[:-span], np.minimum(f[:-span], g[span:]))
        f[:-span] = np.minimum(f[:-span], f[span:])
        span *= 2
    return np.maximum(f, g) if weak else g


def _within(f: Signal, width: int) -> Signal:
    """The greatest of `width` positions from each one on."""
    import numpy as np

    span = 1
    while span < min(width, len(f)):
        shift = min(span, width - span)
        f[:-shift] = np.maximum(f[:-shift], f[shift:])
        span += shift
    return f


def _ranked(f: Signal, rank: int) -> Signal:
    """The `rank`-th greatest from each position on."""
    import numpy as np

    if not 0 < rank <= len(f):
        return np.full(len(f), -inf if rank else inf)
    greatest, ranked = [-inf] * rank, []
    for value in f[::-1].tolist():
        heappushpop(greatest, value)
        ranked.append(greatest[0])
    return np.array(ranked[::-1])


def _cause(node: Formula, step: int, signals: Mapping[int, Signal]) -> tuple[Formula | None, int]:
    """The argument, and the nearest position, whose margin the node has at `step`."""
    op, own, way = node.op, signals[id(node)], -1 if node.op in PAST else 1
    if op in ("X", "WX", "previously"):
        return (node.args[0], step + way) if 0 <= step + way < len(own) else (None, step)
    value, window = own[step], slice(step, None, way)
    if op in ("U", "W", "R", "since"):
        sign = -1 if op == "R" else 1
        f, g, later = (sign * signals[id(part)][window] for part in (*node.args, node))
        value *= sign
        decided = (f <= value) | ((g == value) & (value > 0))
        decided[:-1] |= later[1:] != value
        decided[-1] = True
        at = int(decided.argmax())
        by_goal = g[at] == value and (value > 0 or f[at] != value)
        return node.args[int(by_goal)], step + way * at
    if op in ("F", "G", "once", "historically", "at_least", "at_most"):
        (arg,), (sign,) = node.args, polarities(node)
        ahead = sign * signals[id(arg)][window]
        ties = (ahead == value).nonzero()[0]
        skipped = 0
        if op in ("at_least", "at_most"):  # the occurrence that reaches the count
            beyond = int((sign * ahead > sign * value).sum())
            skipped = (node.bound or 0) - (op == "at_least") - beyond
        return (arg, step + way * int(ties[skipped])) if 0 <= skipped < len(ties) else (None, step)
    for arg, sign in zip(node.args, polarities(node)):
        there = signals[id(arg)][step]
        if (there * sign == value) if sign else (abs(there) == abs(value)):
            return arg, step
    return None, step
