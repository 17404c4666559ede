"""The common text format of reward machines, read without `eval`.

0      # the initial state
[2]    # the terminal states
(0, 1, 'a&!b', ConstantRewardFunction(1))
"""

from __future__ import annotations

import math
import re
import unicodedata
from functools import cache

from cfpdsl.errors import Error, SpecError, printable, shorten
from cfpdsl.ops import FALSE, TRUE, Formula, MachineSpec, all_of, any_of, props

_STATE = r"[-+]?[0-9]{1,18}"
_TERMINAL = re.compile(rf"\[((?:\s*{_STATE}\s*,)*(?:\s*{_STATE})?)\s*\]")
_EDGE = re.compile(
    rf"""\(\s*({_STATE})\s*,\s*({_STATE})\s*,\s*('[^']*'|"[^"]*")\s*,(.*)\)(?:\s*,)?"""
)
_CODE = re.compile(r"""(?:'[^']*'|"[^"]*"|[^#'"]+|['"])*+""")
_CONSTANT = re.compile(r"ConstantRewardFunction\s*\((?:\s*c\s*=)?(.*)\)")
_LITERAL = re.compile(r'\s*+(!?)\s*+(\w+|"\w+")\s*')
# Here only True and False are constants. A word that starts with a digit is an event.
_NUMERAL = re.compile(r"((?:^|[!~&|]|(?<![\w(])\(+)\s*+)(\d\w*+)(?=\s*+(?:[&|)]|$))")
_EXAMPLE = "(0, 1, 'a&!b', ConstantRewardFunction(1))"


def read_machine(text: str, path: str, name: str, missing: str) -> MachineSpec:
    initial, terminal = None, None
    edges = []
    guard = cache(lambda text: read_guard(_NUMERAL.sub(r'\1"\2"', text)))
    for number, whole in enumerate(unicodedata.normalize("NFC", text).split("\n"), 1):
        code = _CODE.match(whole)
        line = code[0].strip() if code else ""
        try:
            if not line:
                continue
            if initial is None:
                if not re.fullmatch(_STATE, line):
                    raise Error("expected the initial state, a whole number")
                initial = int(line)
            elif edge := _EDGE.fullmatch(line):
                edges.append((int(edge[1]), int(edge[2]), guard(edge[3][1:-1]), _reward(edge[4])))
            elif terminal is None and not edges and not line.startswith("("):
                if not (listed := _TERMINAL.fullmatch(line)):
                    raise Error("expected the list of terminal states, such as [2, 3] or []")
                terminal = tuple(map(int, re.findall(_STATE, listed[1])))
            else:
                raise Error(f"expected an edge, such as {_EXAMPLE}")
        except Error as error:
            reason, found = str(error).rstrip("."), printable(shorten(line))
            raise type(error)(f"{path}:{number}: {reason}. Found: {found}") from None
    if initial is None or not edges:
        raise Error(f"{path}: the machine needs an initial state, then edges such as {_EXAMPLE}.")
    if all(edge[0] != initial for edge in edges):
        raise Error(f"{path}: no edge leaves the initial state {initial}.")
    return MachineSpec(name, initial, tuple(edges), terminal or (), missing)


def _reward(text: str) -> float:
    text = text.strip().removesuffix(",").strip()
    constant = _CONSTANT.fullmatch(text)
    try:
        paid = float(constant[1] if constant else text)
    except ValueError:
        paid = math.nan
    if not math.isfinite(paid):
        raise Error("a reward is a finite number, or ConstantRewardFunction of one")
    return paid


def read_guard(text: str) -> Formula:
    """In the format's own guards any word is a proposition, even `F` or `X`. Others are parsed."""
    terms = [[_LITERAL.fullmatch(part) for part in term.split("&")] for term in text.split("|")]
    if all(all(term) for term in terms):
        return any_of(all_of(_literal(*part.groups()) for part in term if part) for term in terms)
    return _parsed(text)


def _literal(negation: str, word: str) -> Formula:
    constants = {"true": TRUE, "1": TRUE, "false": FALSE, "0": FALSE}
    made: Formula = constants.get(word.lower(), props([word.strip('"')])[0])
    return ~made if negation else made


def _parsed(text: str) -> Formula:
    """A formula that speaks of one step."""
    from cfpdsl.spec import parse

    try:
        guard = parse(text)
    except SpecError as error:
        raise Error(f"can't read the guard: {error.findings[0].message}") from None
    if not isinstance(guard, Formula) or guard.temporal:
        raise Error("a guard speaks of one step, so it can't have a temporal operator")
    return guard
