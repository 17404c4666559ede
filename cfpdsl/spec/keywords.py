"""Words that are keywords only where a name can't stand, so that they can be names too."""

from __future__ import annotations

import re
from collections.abc import Callable, Container, Sequence

from cfpdsl.spec.tokens import Token

_WORDS = {"do": "DO", "clamp": "CLAMP", "ask": "ASK", "to": "_TO", "as": "_AS", "if": "_IF"}
_PREFIXES = ("previously", "once", "historically")
# ltlf2dfa's letters, which may be run together. WY is the weak `previously`, and P its release.
_LETTERS = {"Y": "previously", "O": "once", "H": "historically", "WY": "WY"}
_LETTERS |= {op: op for op in ("X", "WX", "F", "G")}
_LETTER = re.compile("W?[XY]|[FGHO]")
_GLUED = re.compile(f"(?:{_LETTER.pattern})+")
_INFIXES = {"since": "since"}
_LTLF2DFA_INFIXES = _INFIXES | {"S": "since", "P": "P"}
_STARTS = ("NAME", "NUMBER", "CONSTANT", "LPAR", "PREFIX", "DID", "COUNT")


def in_context(
    token: Token, after: Sequence[Token], choices: Callable[[], Container[str]], dialect: str | None
) -> Sequence[Token]:
    """What the token stands for, given the next one, if any, and what the parser can take."""
    kind, text, start, end = token
    if kind == "NUMBER" and text[0] in "+-" and "SIGN" in choices() and kind not in choices():
        return Token("SIGN", text[0], start, start + 1), Token(kind, text[1:], start + 1, end)
    if kind != "NAME":
        return (token,)
    infixes = _LTLF2DFA_INFIXES if dialect == "ltlf2dfa" else _INFIXES
    if text in infixes and "BINARY" in choices() and "ABS" not in choices():
        return (Token("BINARY", infixes[text], start, end),)
    if text in _WORDS and _WORDS[text] in choices() and kind not in choices():
        return (token._replace(type=_WORDS[text]),)
    if not after or after[0].type not in _STARTS or after[0].value[0] in "+-":
        return (token,)
    if text == "abs" and after[0].type == "LPAR" and "ABS" in choices():
        return (token._replace(type="ABS"),)
    if text == "since" and after[0].type == "LPAR" and "DID" in choices():
        return (token._replace(type="BINARY"),)  # as in Python: since(p, q)
    if after[0].value in infixes or "DID" not in choices():
        return (token,)
    if text in _PREFIXES:
        return (token._replace(type="PREFIX"),)
    if dialect == "ltlf2dfa" and _GLUED.fullmatch(text):
        found = _LETTER.finditer(text)
        return [Token("PREFIX", _LETTERS[m[0]], start + m.start(), start + m.end()) for m in found]
    return (token,)
