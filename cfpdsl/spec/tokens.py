"""Text to tokens, in every spelling that people use, and tokens to statements."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple, NoReturn

from cfpdsl.errors import Finding, Source, Span, SpecError, SpecLimitError

MAX_TEXT = 1_000_000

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
    ("COMPARE", "="): "= ==",
    ("COMPARE", "!="): "!= ≠",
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
    ("_STAR", "*"): "*",
}
_MEANING = {text: meaning for meaning, texts in _SPELLINGS.items() for text in texts.split()}
_SIGNS = sorted((text for text in _MEANING if not text.isalpha()), key=len, reverse=True)
_REST = r"[\w\u0300-\u036f]"
_TOKEN = re.compile(
    rf"""(?P<skip>\s+|\#.*)
    |(?P<sign>{"|".join(map(re.escape, _SIGNS))})
    |(?P<chain>(?:WX|[FGX])+?(?=X\[!\]|(?!{_REST}|-\w)))
    |(?P<word>[^\W\d]{_REST}*(?:-{_REST}+)*)
    |(?P<NUMBER>[-+]?(?>[0-9]+(?:_[0-9]{{3}})*(?:\.[0-9]*)?|\.[0-9]+)(?>[eE][-+]?[0-9]+)?+(?!\w))
    |(?P<NAME>"(?:[^"\\\n]|\\.)*+"|'[^'\n]*')
    |(?P<BAD>\w+|["'].*|.)""",
    re.VERBOSE,
)
_OPERATORS = re.compile(r"WX|[FGX]")
_SPOT_GLUED = re.compile(r"(?:(?!(?i:false)$)[FGX])+(?=[^\W\d])")  # Spot reads GFa as G(F(a))
_SPOT_WORDS = {"M": ("BINARY", "M"), "V": ("BINARY", "R"), "+": ("BINARY", "or")}
# Words that are keywords only before this kind of token, and names anywhere else.
_BEFORE = {
    ("did", "LPAR"): "DID",
    ("soft", "LPAR"): "SOFT",
    ("at_least", "LPAR"): "COUNT",
    ("at_most", "LPAR"): "COUNT",
    ("in", "LBRACE"): "_IN",
    ("pays", "NUMBER"): "_PAYS",
}
HEADS = (
    "props", "var", "let", "pref", "require", "goal", "expect",
    "machine", "initial", "terminal", "missing",
)  # fmt: skip
OPENERS = {"LPAR": "RPAR", "LSQB": "RSQB", "LBRACE": "RBRACE"}
CLOSERS = frozenset(OPENERS.values())
_UNFINISHED = frozenset({"BINARY", "PREFIX", "COMPARE", "_COLON", "_COMMA"})
_CONTINUING = frozenset({"BINARY", "COMPARE", "_IN", "_PAYS", "_COMMA", "LSQB", "LBRACE"}) | CLOSERS


class Token(NamedTuple):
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


def tokenize(source: Source, spot: bool, most: int = MAX_TEXT) -> list[Token]:
    """The text's tokens, up to `most`. What can't be one is BAD, for the parser to report."""
    if len(source.text) > MAX_TEXT:
        fail("E104", f"the text is longer than the limit of {MAX_TEXT:,} characters", Span(source))
    tokens: list[Token] = []
    for match in _TOKEN.finditer(source.text):
        kind, text, start = match.lastgroup, match[0], match.start()
        if kind == "skip":
            continue
        if len(tokens) >= most:
            break
        glued = _SPOT_GLUED.match(text) if spot and kind == "word" else None
        if chain := text if kind == "chain" else glued and glued[0]:
            for op in islice(_OPERATORS.finditer(chain), most):
                tokens.append(Token("PREFIX", op[0], start + op.start(), start + op.end()))
            text, start = text[len(chain) :], start + len(chain)
            if not text:
                continue
        if kind == "sign":
            kind, text = _MEANING[text]
        elif text in ("U", "R", "W"):
            kind = "BINARY"
        elif spot and (text in _SPOT_WORDS or text.lower() == "last"):
            kind, text = _SPOT_WORDS.get(text, ("NAME", text))
        elif kind == "word":
            kind, text = _MEANING.get(text.lower(), ("NAME", text))
        assert kind
        if tokens and (keyword := _BEFORE.get((tokens[-1].value, kind))):
            tokens[-1] = tokens[-1]._replace(type=keyword)
        tokens.append(Token(kind, text, start, match.end()))
    return tokens


def _head(line: list[Token]) -> str | None:
    """The kind of statement that this line begins, if it can't be a part of a formula."""
    types = [token.type for token in line[:4]]
    if types[3:] == ["_COLON"] and line[1].value == "implies":
        return "EDGE"
    keyword = line[0].value in HEADS and len(line) > 1
    if keyword and (types[1] not in _CONTINUING or types[2:3] == ["_COLON"]):
        return line[0].value.upper()
    return None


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
        if current and not head and (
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
                current = [first._replace(type=head), *line[1:]]
            else:
                current = [Token(head or "FORMULA", "", first.start, first.start), *line]
        depth += sum((t.type in OPENERS) - (t.type in CLOSERS) for t in line)
    if current:
        yield current
