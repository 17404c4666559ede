"""Text to tokens, in every spelling that people use, and tokens to statements."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import islice
from typing import NoReturn

from cfpdsl.errors import Finding, Source, Span, SpecError, SpecLimitError

MAX_TEXT = 1_000_000


def _precedence(*levels: tuple[str, str]) -> dict[str, tuple[int, str]]:
    return {op: (i, side) for i, (names, side) in enumerate(levels) for op in names.split()}


# Binary operators from the loosest to the tightest, and the side to which each level groups.
_MIDDLE = ("or", "left"), ("xor", "left"), ("and", "left")
_UNTILS = ("U W since S", "right"), ("R P", "right")
DIALECTS = {
    "cfpdsl": _precedence(("iff", "left"), ("implies", "right"), *_MIDDLE, *_UNTILS),
    "ltlf2dfa": _precedence(("iff", "left"), ("implies", "left"), *_MIDDLE, *_UNTILS),
    "spot": _precedence(("iff implies", "right"), *_MIDDLE, ("U W R M since", "right")),
}

# The kind of each token and its meaning, by spelling. Words here are read in any case.
_SPELLINGS = {
    ("PREFIX", "not"): "! ~ ¬ not",
    ("PREFIX", "G"): "[] □ ◻ ☐",
    ("PREFIX", "F"): "<> ◇ ◊ ♢ ⋄",
    ("PREFIX", "X"): "○ ◯",
    ("PREFIX", "X!"): "X[!]",
    ("PREFIX", "WX"): "●",
    ("BINARY", "and"): "& && ∧ /\\ and",
    ("BINARY", "or"): "| || ∨ \\/ or",
    ("BINARY", "xor"): "^ ⊕ xor",
    ("BINARY", "implies"): "-> --> => ==> ⇒ → ⟹ implies",
    ("BINARY", "iff"): "<-> <--> <=> ⇔ ↔ ⟺ iff",
    ("CONSTANT", "true"): "⊤ true",
    ("CONSTANT", "false"): "⊥ false",
    ("CONSTANT", "last"): "last",
    ("EQUALS", "="): "= ==",
    ("EQUALS", "!="): "!= ≠",
    ("COMPARE", "<"): "<",
    ("COMPARE", "<="): "<= ≤",
    ("COMPARE", ">"): ">",
    ("COMPARE", ">="): ">= ≥",
    ("LPAR", "("): "(",
    ("RPAR", ")"): ")",
    ("LSQB", "["): "[",
    ("RSQB", "]"): "]",
    ("LBRACE", "{"): "{",
    ("RBRACE", "}"): "}",
    ("_COMMA", ","): ",",
    ("_COLON", ":"): ":",
    ("TIMES", "*"): "*",
    ("TIMES", "/"): "/",
}
_MEANING = {text: meaning for meaning, texts in _SPELLINGS.items() for text in texts.split()}
_SIGNS = sorted((text for text in _MEANING if not text.isalpha()), key=len, reverse=True)
_MEANING |= {op: ("PREFIX" if op in "FGX" else "BINARY", op) for op in "FGXURW"}
_MEANING["WX"] = "PREFIX", "WX"
_SPOT_MEANING = {text: meaning for text, meaning in _MEANING.items() if text != "last"}
_SPOT_MEANING |= {text: ("BINARY", op) for text, op in zip("MV+*", ("M", "R", "or", "and"))}
_REST = r"[\w\u0300-\u036f]"
_TOKEN = rf"""(?P<skipped>\s*+(?:(?:\#.*COMMENT)\s*+)*+)
    (?P<text>[()]|X\[!\]
    |(?P<chain>(?:WX|[FGX])+?(?=X\[!\]|(?!{_REST}|[JOINER]\w)))
    |(?P<word>[^\W\d]{_REST}*(?:[JOINER]{_REST}+)*)
    |OPEN|{"|".join(map(re.escape, _SIGNS))}
    |(?P<number>[-+]?(?>[0-9]+(?:_[0-9]{{3}})*(?:\.[0-9]*)?|\.[0-9]+)(?>[eE][-+]?[0-9]+)?+(?!\w))
    |(?P<quoted>"(?:[^"\\\n]|\\.)*+"|'[^'\n]*')
    |\w+|["'].*|.|\Z)"""
_OPERATORS = re.compile(r"WX|[FGX]")
_SPOT_GLUED = re.compile(r"(?:(?!(?i:false)$)[FGX])+(?=[^\W\d])")  # Spot reads GFa as G(F(a))
# Words that are keywords only before this kind of token, and names anywhere else.
_BEFORE = {
    ("did", "LPAR"): "DID",
    ("soft", "LPAR"): "SOFT",
    ("at_least", "LPAR"): "COUNT",
    ("at_most", "LPAR"): "COUNT",
    ("in", "LBRACE"): "_IN",
    ("pays", "NUMBER"): "_PAYS",
}
_KEYWORDS = frozenset(word for word, _ in _BEFORE)
HEADS = (
    "props", "var", "let", "pref", "require", "goal", "expect",
    "machine", "initial", "terminal", "missing", "const", "when",
)  # fmt: skip
OPENERS = {"LPAR": "RPAR", "LSQB": "RSQB", "LBRACE": "RBRACE"}
CLOSERS = frozenset(OPENERS.values())
_JOINING = frozenset({"BINARY", "COMPARE", "EQUALS", "TIMES", "_COMMA"})
_UNFINISHED = _JOINING | {"PREFIX", "SIGN", "_COLON"}
_CONTINUING = _JOINING | CLOSERS | {"_IN", "_PAYS", "LSQB", "LBRACE"}


@dataclass(slots=True)
class Token:
    type: str
    value: str  # its meaning: "and" for each of &, && and ∧
    start: int
    end: int


def rejection(findings: Sequence[Finding]) -> SpecError:
    """The exception that carries these findings."""
    past_limit = any(finding.code == "E104" for finding in findings)
    return (SpecLimitError if past_limit else SpecError)(findings)


def fail(code: str, message: str, span: Span, help: str = "") -> NoReturn:
    raise rejection([Finding(code, message, span, help)]) from None


@cache
def _pattern(spot: bool) -> re.Pattern[str]:
    """Spot has dots in names, and comments as in C. One that is left open runs to the end."""
    parts = {"COMMENT": r"|/\*(?s:.*?)\*/", "OPEN": r"/\*(?s:.*)", "JOINER": "-."}
    parts = parts if spot else {"COMMENT": "", "OPEN": "(?!)", "JOINER": "-"}
    return re.compile(re.sub("|".join(parts), lambda part: parts[part[0]], _TOKEN), re.VERBOSE)


def tokenize(source: Source, spot: bool, most: int = MAX_TEXT) -> list[Token]:
    """The text's tokens, up to `most`. What can't be one is BAD, for the parser to report."""
    if len(source.text) > MAX_TEXT:
        fail("E104", f"the text is longer than the limit of {MAX_TEXT:,} characters", Span(source))
    tokens: list[Token] = []
    meanings, before, end = _SPOT_MEANING if spot else _MEANING, "", 0
    # Each match gives its groups in turn, which is far quicker than a match object for each.
    groups = iter(_pattern(spot).split(source.text, most))
    for _, skipped, text, chain, word, number, quoted in zip(*[groups] * 7):
        start = end + len(skipped)
        end = start + len(text)
        if text not in meanings:
            if spot and word and (glued := _SPOT_GLUED.match(word)):
                chain = glued[0]
            if chain:
                for op in islice(_OPERATORS.finditer(chain), most):
                    tokens.append(Token("PREFIX", op[0], start + op.start(), start + op.end()))
                text, start, before = text[len(chain) :], start + len(chain), ""
            if not text:
                continue
        if text in meanings:
            kind, text = _MEANING[text] if before == "}" and text == "*" else meanings[text]
        elif word:
            kind, text = meanings.get(text.lower()) or ("NAME", text)
        elif text.startswith("/*"):
            kind, end = "BAD", start + 2
        else:
            kind = "NUMBER" if number else "NAME" if quoted else "SIGN" if text in "+-" else "BAD"
        if before in _KEYWORDS:
            tokens[-1].type = _BEFORE.get((before, kind), tokens[-1].type)
        tokens.append(Token(kind, text, start, end))
        before = text
    return tokens


def _head(line: list[Token]) -> str | None:
    """The kind of statement that this line begins, if it can't be a part of a formula."""
    types = [token.type for token in line[:4]]
    if types[3:] == ["_COLON"] and line[1].value == "implies":
        return "EDGE"
    word = line[0].value
    if word not in HEADS or len(line) == 1:
        return None
    if word == "const":
        return "CONST" if types[2:3] == ["EQUALS"] and types[1] not in _CONTINUING else None
    if types[2:3] == ["_COLON"] or (word == "when" and any(t.type == "_COLON" for t in line)):
        return word.upper()
    operand = line[1].value in ("since", "S") and word in ("goal", "pref", "require")
    return None if operand or types[1] in _CONTINUING or types[1] == "SIGN" else word.upper()


def statements(source: Source, tokens: list[Token]) -> Iterator[list[Token]]:
    """Group lines into statements, each starting with a token that gives its kind.

    A line goes on with the one before if a bracket is open, if an operator joins them, or if it is
    indented under a keyword. A line that starts with a keyword never does, so that one unclosed
    bracket can't hide the faults after it.
    """
    lines: dict[int, list[Token]] = {}
    for token in tokens:
        lines.setdefault(source.locate(token.start)[0], []).append(token)
    current: list[Token] = []
    depth = indent = 0
    for line in lines.values():
        first, head = line[0], _head(line)
        column = source.locate(first.start)[1]
        listing = current and current[0].type in ("PROPS", "VAR", "TERMINAL")
        named = (
            listing and head == "WHEN" and all(t.type in ("NAME", "_COMMA", "RBRACE") for t in line)
        )
        if current and (not head or named) and (
            depth > 0
            or current[-1].type in _UNFINISHED
            or first.type in _CONTINUING
            or (column > indent and current[0].type not in ("FORMULA", "MACHINE"))
        ):  # fmt: skip
            current += line
        else:
            if current:
                yield current
            depth, indent = 0, column
            if head and head != "EDGE":
                current = [Token(head, first.value, first.start, first.end), *line[1:]]
            else:
                current = [Token(head or "FORMULA", "", first.start, first.start), *line]
        depth += sum((t.type in OPENERS) - (t.type in CLOSERS) for t in line)
    if current:
        yield current
