"""ltlf2dfa's formulas, and its route through MONA as a second compiler to verify ours."""

from __future__ import annotations

import re
import subprocess
import tempfile
from collections.abc import Callable
from functools import reduce
from itertools import pairwise
from pathlib import Path
from typing import Any

from cfpdsl import ops
from cfpdsl.errors import Error, LimitError
from cfpdsl.ops import FALSE, LAST, TRUE, Atom, F, Formula, U, all_of, any_of, previously, since
from cfpdsl.ops.formula import PAST
from cfpdsl.rm.automaton import Automaton
from cfpdsl.rm.build import to_dfa
from cfpdsl.rm.dfa import DFA
from cfpdsl.rm.limits import bounded_depth
from cfpdsl.rm.product import minimal, product
from cfpdsl.rm.search import Letters, witness

MAX_SIZE = 20_000
MAX_DEPTH = 250
TIMEOUT = 60

_CONSTANTS = {"True": TRUE, "False": FALSE, "Last": LAST, "End": FALSE}
_UNARY = {"Not": "not", "Next": "X", "WeakNext": "WX", "Eventually": "F", "Always": "G"}
_CONSTANTS["Start"] = ~previously(TRUE)
_UNARY |= {"Before": "previously", "Once": "once", "Historically": "historically"}
_CHAINS: dict[str, Callable[[Formula, Formula], Formula]] = {
    "Until": U,
    "Release": ops.R,
    "Since": since,
    "PastRelease": lambda f, g: ~since(~f, ~g),
}
_CLASSES = {op: name for name, op in _UNARY.items()}
_CLASSES |= {"and": "And", "or": "Or", "U": "Until", "R": "Release", "since": "Since"}
_CLASSES |= {"true": "True", "false": "False", "last": "Last"}


def from_ltlf2dfa(formula: Any) -> Formula:
    """An ltlf2dfa formula as ours, with ltlf2dfa's meaning.

    There, `a -> b -> c` groups left, and a formula about the past is read at the last step.
    """
    with bounded_depth():
        made = _imported(formula)
    return F(LAST & made) if type(formula).__name__.startswith("PPLTL") else made


def _imported(formula: Any) -> Formula:
    kind = type(formula).__name__.removeprefix("LTLf").removeprefix("PPLTL")
    if kind in _CONSTANTS:
        return _CONSTANTS[kind]
    if kind == "Atomic":
        atom: Formula = ops.props([str(formula.s).strip('"')])[0]
        return atom
    if kind in _UNARY:
        return Formula(_UNARY[kind], (_imported(formula.f),))
    if kind == "WeakBefore":
        return ~previously(~_imported(formula.f))
    if kind not in ("And", "Or", "Implies", "Equivalence", *_CHAINS):
        raise Error(f"Only ltlf2dfa's LTLf and PPLTL formulas can be used, and this is a {kind}.")
    args = [_imported(operand) for operand in formula.formulas]
    if kind == "Implies":
        return reduce(Formula.implies, args)
    if kind == "Equivalence":
        return all_of(f.iff(g) for f, g in pairwise(args))
    if kind in _CHAINS:
        return reduce(lambda g, f: _CHAINS[kind](f, g), reversed(args))
    return all_of(args) if kind == "And" else any_of(args)


def _basic(node: Formula, args: list[Formula]) -> Formula:
    """The node in operators that ltlf2dfa hands to MONA directly."""
    op, bound = node.op, node.bound
    if bound is not None and bound > MAX_DEPTH:
        raise _too_large()
    if op in ("implies", "iff", "xor", "W"):
        f, g = args
        if op == "W":
            return U(f, g) | Formula("G", (f,))
        return ~f | g if op == "implies" else (f & g | ~f & ~g) if op == "iff" else f & ~g | ~f & g
    if bound is None:
        return node.with_args(args)
    made = body = args[0]
    if op in ("F", "G"):
        for _ in range(bound):
            made = body | Formula("X", (made,)) if op == "F" else body & Formula("WX", (made,))
        return made
    made = TRUE
    for i in range(bound + (op == "at_most")):
        made = Formula("F", (body & Formula("X", (made,)) if i else body,))
    return made if op == "at_least" else ~made


def _too_large() -> LimitError:
    return LimitError(
        f"written out for MONA, the formula is past the limit of {MAX_SIZE:,} operators or "
        f"{MAX_DEPTH} levels. Verify it with smaller bounds."
    )


def to_ltlf2dfa(formula: Formula) -> Any:
    """The formula as ltlf2dfa's object, in which atom i of `formula.atoms` is named `p{i}`."""
    try:
        from ltlf2dfa import ltlf, ppltl
    except ImportError:
        raise Error("Verifying needs ltlf2dfa: pip install ltlf2dfa.") from None
    names = {atom: f"p{i}" for i, atom in enumerate(formula.atoms)}
    basic = formula.fold(_basic)
    if basic.size > MAX_SIZE or basic.depth > MAX_DEPTH:
        raise _too_large()

    def convert(node: Formula, args: list[Any]) -> Any:
        if node.atom:
            return ltlf.LTLfAtomic(names[node.atom])
        module, prefix = (ppltl, "PPLTL") if node.op in PAST else (ltlf, "LTLf")
        kind = getattr(module, prefix + _CLASSES[node.op])
        return kind(args) if len(args) > 1 else kind(*args)

    return basic.fold(convert)


def _run_mona(formula: Formula) -> str:
    # ltlf2dfa's own `to_dfa` writes to one fixed file, so threads would read each other's.
    converted = to_ltlf2dfa(formula)
    from ltlf2dfa.base import MonaProgram

    with bounded_depth():
        program = MonaProgram(converted)
        program.vars = [f"P{i}" for i in range(len(formula.atoms))]  # MONA tests them in this order
        text = program.mona_program().partition("\n")[2]  # less its comment, too long for MONA
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "formula.mona")
        path.write_text(text.replace("(", "(\n"), encoding="ascii")
        try:
            command = ["mona", "-q", "-u", "-xw", str(path)]
            done = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT)
        except FileNotFoundError:
            raise Error("Verifying needs the program `mona`: apt-get install mona.") from None
        except subprocess.TimeoutExpired:
            raise LimitError(f"MONA took longer than the limit of {TIMEOUT} seconds.") from None
    if done.returncode or "\nbdd:" not in done.stdout:
        raise Error(f"MONA gave up: {(done.stdout + done.stderr).strip()[-200:]}")
    return done.stdout


def mona_dfa(formula: Any) -> DFA:
    """The DFA that ltlf2dfa and MONA build for a formula."""
    source = formula if isinstance(formula, Formula) else to_dfa(formula).formula
    if source is None:
        raise Error("MONA compiles formulas, and this automaton has none.")
    head, body = _run_mona(source).split("\nbdd:")
    fields = {key: rest.split() for key, rest in re.findall(r"^(\w+):(.*)$", head, re.M)}
    levels = [int(name[1:]) for name in fields["variables"]]
    rows = [[int(n) for n in line.split()] for line in body.strip().splitlines()[:-1]]
    starts = [int(n) for n in fields["behaviour"]]
    first = starts[int(fields["initial"][0])]
    while rows[first][0] >= 0:  # MONA's initial state only reads a letter of padding
        first = rows[first][1]
    # Inner nodes keep their rows' numbers. State 0 becomes a copy of the true initial state.
    refs = [~(low + 1) if variable < 0 else i for i, (variable, low, _) in enumerate(rows)]
    nodes = [(levels[v], refs[low], refs[high]) if v >= 0 else (0, 0, 0) for v, low, high in rows]
    roots = [refs[row] for row in (starts[rows[first][1]], *starts)]
    accepting = [False, *(final == "1" for final in fields["final"])]
    with bounded_depth():
        return DFA.of(source.atoms, minimal(Automaton(nodes, roots, accepting)), source)


def verify(formula: Any) -> Letters | None:
    """None if our DFA is equivalent to MONA's, else a shortest trace on which they differ."""
    ours = to_dfa(formula)
    a, b = (
        Automaton(dfa.table.nodes, dfa.table.roots, [s in dfa.accepting for s in dfa.states])
        for dfa in (ours, mona_dfa(ours))
    )
    with bounded_depth():
        differ = minimal(product(a, b, differ=True))
    free = tuple(Atom("prop", atom.label) for atom in ours.atoms)  # any letter counts here
    return witness(DFA.of(free, differ))
