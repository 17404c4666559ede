"""Formulas as text: in ASCII, in Unicode and in LaTeX."""

from __future__ import annotations

import json
import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass

from cfpdsl.errors import printable
from cfpdsl.ops.atoms import Atom
from cfpdsl.ops.formula import PAST, Formula
from cfpdsl.ops.terms import Term, variable_path
from cfpdsl.ops.values import Value

_BARE = re.compile(r"[^\W\d]\w*")
_RESERVED = re.compile(
    r"(WX|[FGX])+|[URW]|(?i:true|false|last|not|and|or|xor|implies|iff)"
    r"|did|soft|at_least|at_most|reward|return|in"
)
_TEX = {c: "\\" + c for c in "_&%$#{} "} | {"\\": r"\backslash{}", "^": r"\hat{}", "~": r"\sim{}"}


def quote(name: str) -> str:
    """The name as `parse` reads it: bare if it can be, else in double quotes."""
    bare = _BARE.fullmatch(name) and unicodedata.is_normalized("NFC", name)
    if bare and not _RESERVED.fullmatch(name):
        return name
    return _quoted(name)


def _quoted(name: str) -> str:
    return printable(json.dumps(name, ensure_ascii=False))


def _tex(name: str) -> str:
    return r"\mathit{" + "".join(_TEX.get(c, c) for c in printable(name)) + "}"


@dataclass(frozen=True)
class Notation:
    """One way to write formulas. Binary operators inside others always get parentheses."""

    symbols: dict[str, str]
    name: Callable[[str], str] = quote
    bounded: str = ""  # a bounded operator; without it, operators are written as calls
    key: Callable[[str], str] = _quoted
    abs: str = "abs({})"

    def symbol(self, key: str) -> str:
        return self.symbols.get(key, key)

    def value(self, value: Value) -> str:
        if isinstance(value, tuple):
            return f"({', '.join(map(self.value, value))}{',' * (len(value) == 1)})"
        return self.name(value) if isinstance(value, str) else repr(value)

    def variable(self, name: str) -> str:
        root, keys = variable_path(name)
        indices = (self.key(key) if isinstance(key, str) else key for key in keys)
        written = self.symbol(root) if root == "reward" else self.name(root)
        return written + "".join(f"[{index}]" for index in indices)

    def term(self, term: Term) -> str:
        text = ""
        for part, weight in term.parts:
            factor = "" if abs(weight) == 1 else f"{abs(weight)!r} {self.symbol('*')} "
            text += f" {'-' if weight < 0 else '+'} {factor}"
            text += (
                self.variable(part) if isinstance(part, str) else self.abs.format(self.term(part))
            )
        if term.constant or not text:
            text += f" {'-' if term.constant < 0 else '+'} {abs(term.constant)!r}"
        return "-" * (text[1] == "-") + text[3:]

    def atom(self, atom: Atom) -> str:
        if atom.kind == "prop":
            return self.name(atom.name)
        if atom.kind == "did":
            return f"{self.symbol('did')}({self.value(atom.value)})"
        if atom.kind == "compare":
            return f"{self.term(atom.term)} {self.symbol(atom.relation)} {atom.value!r}"
        return f"{self.name(atom.name)} = {self.value(atom.value)}"

    def write(self, formula: Formula) -> str:
        return formula.fold(self._node)

    def _node(self, node: Formula, args: list[str]) -> str:
        op, bound, symbol = node.op, node.bound, self.symbol(node.op)
        if not args:
            return self.atom(node.atom) if node.atom else symbol
        if len(args) > 1:
            parts = [f"({t})" if len(a.args) > 1 else t for a, t in zip(node.args, args)]
            return f" {symbol} ".join(parts)
        (text,), (arg,) = args, node.args
        if op in ("at_least", "at_most"):
            return f"{symbol}({bound}, {text})"
        if op in PAST or (op != "not" and not self.bounded):
            return f"{symbol}({text})" if bound is None else f"{symbol}({text}, within={bound})"
        if bound is not None:
            symbol = self.bounded.format(symbol, bound)
        loose = len(arg.args) > 1 or (arg.atom and arg.atom.kind in ("value", "compare"))
        return f"{symbol}({text})" if loose else symbol + text


ASCII = Notation({"not": "!", "and": "&", "or": "|", "xor": "^", "implies": "->", "iff": "<->"})
UNICODE = Notation(
    {"not": "¬", "and": "∧", "or": "∨", "xor": "⊕", "implies": "⇒", "iff": "⇔", "true": "⊤"}
    | {"false": "⊥", "X": "○", "WX": "●", "F": "◇", "G": "□", "<=": "≤", ">=": "≥"},
    bounded="{}[≤{}]",
)
LATEX = Notation(
    {"not": r"\lnot ", "and": r"\land", "or": r"\lor", "xor": r"\oplus", "true": r"\top"}
    | {"implies": r"\Rightarrow", "iff": r"\Leftrightarrow", "false": r"\bot", "<=": r"\le"}
    | {">=": r"\ge", "X": r"\bigcirc ", "WX": r"\bullet ", "F": r"\Diamond ", "G": r"\Box "}
    | {op: rf"\mathbin{{\mathcal{{{op}}}}}" for op in "URW"}
    | {
        word: r"\mathrm{" + word.replace("_", r"\_") + "}"
        for word in ("last", "did", "reward", "at_least", "at_most", *PAST)
    }
    | {"since": r"\mathbin{\mathcal{S}}", "*": r"\cdot"},
    name=_tex,
    key=_tex,
    abs=r"\lvert {} \rvert",
    bounded=r"{}_{{\le {}}} ",
)
