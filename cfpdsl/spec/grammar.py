"""The one grammar, for formulas, traces and `.cfp` statements, and its syntax errors."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING, Any, NoReturn

from cfpdsl.errors import Finding, Source, Span, SpecError, did_you_mean, shorten
from cfpdsl.ops import MAX_DEPTH, MAX_SIZE
from cfpdsl.spec.keywords import in_context
from cfpdsl.spec.tokens import CLOSERS, HEADS, OPENERS, Token, fail

if TYPE_CHECKING:
    from lark import Lark, Tree

# A chain of binary operators is flat here, since dialects differ in how they group it.
GRAMMAR = """
start: FORMULA chain | TRACE trace
     | PROPS _COLON? _values | VAR value _IN set | VAR _values _COLON NAME
     | LET value EQUALS chain | CONST value EQUALS number | WHEN chain _COLON effect
     | PREF value? _COLON chain | REQUIRE value? _COLON chain | GOAL _COLON chain
     | EXPECT value NAME trace | EXPECT value _PAYS NUMBER NAME? trace
     | MACHINE value _COLON? | MACHINE value NAME NAME
     | INITIAL _COLON? value | TERMINAL _COLON? _values | MISSING _COLON? value
     | EDGE value BINARY value _COLON chain (_PAYS NUMBER)?

?chain: term (BINARY term)*
?term: sum
     | sum (COMPARE sum)+                                    -> compare
     | sum EQUALS sum                                        -> compare
     | NAME EQUALS value                                     -> equals
     | NAME _IN set                                          -> member
     | DID LPAR _values RPAR                                 -> did
     | PREFIX term                                           -> prefix
     | PREFIX LSQB COMPARE NUMBER RSQB term                  -> bounded
     | PREFIX LPAR chain _COMMA NAME EQUALS NUMBER RPAR      -> within
     | BINARY LPAR chain _COMMA chain RPAR                   -> call
     | COUNT LPAR NUMBER _COMMA chain RPAR                   -> count
     | SOFT LPAR chain RPAR                                  -> soft

?sum: factor ((SIGN | TIMES) factor)*
?factor: NAME                                                -> name
     | NAME (LSQB (NUMBER | NAME) RSQB)+                     -> indexed
     | (CONSTANT | NUMBER)                                   -> constant
     | LPAR chain RPAR                                       -> group
     | ABS LPAR chain RPAR                                   -> abs
     | SIGN factor                                           -> signed
number: sum

effect: DO value                                             -> do
     | CLAMP factor _TO LSQB sum _COMMA sum RSQB             -> clamp
     | ASK _AS _IF change (_COMMA change)*                   -> ask
change: factor EQUALS sum

value: NAME | NUMBER | PREFIX | BINARY | CONSTANT | LPAR _values _COMMA? RPAR -> tuple
_values: value | _values _COMMA? value
set: LBRACE _values _COMMA? RBRACE
trace: LSQB letter (_COMMA letter)* _COMMA? RSQB
letter: LBRACE (term (_COMMA term)*)? RBRACE (TIMES NUMBER)?

%declare FORMULA TRACE PROPS VAR LET PREF REQUIRE GOAL EXPECT MACHINE INITIAL TERMINAL MISSING EDGE
%declare NAME NUMBER CONSTANT PREFIX BINARY COMPARE DID COUNT SOFT _IN _PAYS _COMMA _COLON
%declare LPAR RPAR LSQB RSQB LBRACE RBRACE EQUALS SIGN TIMES ABS
%declare CONST WHEN DO CLAMP ASK _TO _AS _IF
"""

FORMS = {
    "PROPS": "props safe, treasure",
    "VAR": "var left in {waiting, served}` or `var speed: real",
    "LET": "let unsafe = !safe",
    "CONST": "const limit = 0.5",
    "WHEN": "when x > 0.3: do left`, `: clamp action[0] to [-1, 1]` or `: ask as if x = x + 2",
    "PREF": "pref loot: F treasure",
    "REQUIRE": "require alive: G !cliff",
    "GOAL": "goal: home",
    "EXPECT": "expect loot accepts [{}, {treasure}]",
    "MACHINE": 'machine coffee:` or `machine coffee from "coffee.txt"',
    "INITIAL": "initial empty",
    "TERMINAL": "terminal done, failed",
    "MISSING": "missing stay",
    "EDGE": "holding -> done: office pays 1",
    "TRACE": "[{}, {treasure}]",
}
_MEANT = {"always": "G", "globally": "G", "eventually": "F", "finally": "F", "next": "X"}
_MEANT |= {"never": "G !", "until": "U", "release": "R", "unless": "W", "n": "WX"}
_MEANT |= {op.lower(): op for op in ("G", "F", "X", "WX", "U", "R", "W")}
_MEANT |= {"y": "previously", "o": "once", "h": "historically", "s": "since"}
_STRAY_HINTS = {"/*": "End the comment with */.", ";": "Put each statement on a line of its own."}
_STRAY_HINTS |= dict.fromkeys("\u2212\u2013", "Write - for minus, ! for not, and -> for implies.")
QUOTE_IT = 'If {0} is a name, put it in double quotes: "{0}".'


@cache
def _parser() -> Lark:
    from lark import Lark
    from lark.lexer import Lexer

    class Given(Lexer):
        def __init__(self, conf: object) -> None:
            pass

        def lex(self, tokens: list[Token]) -> Iterator[Any]:  # type: ignore[override]
            return iter(tokens)

    return Lark(GRAMMAR, parser="lalr", lexer=Given)


def parse_tokens(source: Source, tokens: list[Token], dialect: str | None) -> Tree[Any]:
    """The tree of one statement, whose first token gives its kind."""
    from lark import Token as LarkToken
    from lark import UnexpectedToken

    if opened := _check_shape(source, tokens):
        span = Span(source, opened.start, opened.end)
        fail("E101", f"this `{opened.value}` is never closed", span)
    parser, tokens = _fed(source, tokens, dialect)
    try:
        tree: Tree[Any] = parser.feed_token(LarkToken("$END", ""))
    except UnexpectedToken as error:
        _explain(source, tokens, len(tokens), error.expected)
    return tree


def faults_so_far(source: Source, tokens: list[Token], dialect: str | None) -> tuple[Finding, ...]:
    """The syntax error, if any, in the beginning of a statement."""
    try:
        _check_shape(source, tokens)
        _fed(source, tokens, dialect)
    except SpecError as error:
        return error.findings
    return ()


def _fed(source: Source, tokens: list[Token], dialect: str | None) -> tuple[Any, list[Token]]:
    """The parser after these tokens, and the tokens as it read them."""
    from lark import Token as LarkToken
    from lark import UnexpectedToken

    parser, fed = _parser().parse_interactive(""), []
    for i, written in enumerate(tokens):
        for token in in_context(written, tokens[i + 1 : i + 2], parser.choices, dialect):
            fed.append(token)
            try:
                parser.feed_token(
                    LarkToken(token.type, token.value, token.start, end_pos=token.end)
                )
            except UnexpectedToken as error:
                _explain(source, fed, len(fed) - 1, error.expected)
    return parser, fed


def _check_shape(source: Source, tokens: list[Token]) -> Token | None:
    """Report stray characters and what is past a limit. Gives a bracket that is left open."""
    opened: list[Token] = []
    prefixes = operators = 0

    def at(token: Token) -> Span:
        return Span(source, token.start, token.end)

    for token in tokens:
        kind = token.type
        prefixes = prefixes + 1 if kind == "PREFIX" else 0
        operators += kind in ("PREFIX", "BINARY")
        if kind == "BAD":
            _stray(at(token))
        elif kind in OPENERS:
            opened.append(token)
        elif kind in CLOSERS:
            if not opened:
                fail("E101", f"this `{token.value}` closes nothing", at(token))
            if OPENERS[opened[-1].type] != kind:
                break
            opened.pop()
        if max(len(opened), prefixes) > MAX_DEPTH:
            fail("E104", f"this nests deeper than the limit of {MAX_DEPTH:,} levels", at(token))
        if operators > MAX_SIZE:
            fail("E104", f"this is larger than the limit of {MAX_SIZE:,} operators", at(token))
    return opened[-1] if opened else None


def _stray(span: Span) -> NoReturn:
    text = shorten(span.text)
    if text[0] in "\"'":
        fail("E101", "this quoted name is never closed", span, f"End it with {text[0]}.")
    if text[0].isdigit():
        fail("E101", f"`{text}` is neither a name nor a number", span, QUOTE_IT.format(text))
    hint = 'A name with other characters goes in plain double quotes: "room:2".'
    hint = _STRAY_HINTS.get(text, hint)
    called = "" if text.isascii() else f" ({unicodedata.name(text[0], 'no name').lower()})"
    fail("E101", f"unexpected character `{text}`{called}", span, hint)


def _explain(source: Source, tokens: list[Token], i: int, expected: set[str]) -> NoReturn:
    """Say why the statement can't go on with token `i`, or end there."""
    kind, ended = tokens[0].type, i == len(tokens)
    before, token = tokens[i - 1], tokens[i - ended]
    span = Span(source, token.start, token.end)
    prior, text = (shorten(source.text[t.start : t.end]) for t in (before, token))
    hint = f"The form is `{FORMS[kind]}`." if kind in FORMS else ""
    begun = any(t.type in ("_COLON", "EQUALS") for t in tokens[:i])
    in_formula = kind == "FORMULA" or (kind in ("PREF", "REQUIRE", "GOAL", "LET", "EDGE") and begun)
    if kind == "WHEN":
        in_formula = all(t.type != "_COLON" and t.value != "do" for t in tokens[: i + 1])
    if text == "/" and ("SIGN" not in expected or prior == "/" or "NAME" in expected):
        fail("E101", "unexpected character `/`", span, "A comment starts with #.")
    if token.type in ("SIGN", "TIMES") and i > 1 and tokens[i - 2].type == "EQUALS" and in_formula:
        hint = "Put the arithmetic on the left, as in `x - y = 1`."
        fail("E101", "`=` after a name takes one value", span, hint)
    if text == "[]" and not in_formula:
        fail("E101", "a trace is never empty", span, "A trace of one empty letter is [{}].")
    if len(tokens) == 1:
        fail("E101", "there is nothing to read", span, hint or "Write a formula, such as `F goal`.")
    if in_formula and "DID" in expected:
        odd = [t for t in (before, token) if t.type in ("PREFIX", "BINARY")]
        words = [word for t in odd if (word := source.text[t.start : t.end]).isalpha()]
        hint = QUOTE_IT.format(words[0]) if words else ""
        if ended:
            fail("E101", f"`{prior}` needs a formula after it", span, hint)
        fail("E101", f"expected a formula, found `{text}`", span, hint)
    if in_formula and before.type == "BINARY":
        span = Span(source, before.start, before.end)
        hint = QUOTE_IT.format(prior) if prior.isalpha() else ""
        fail("E101", f"`{prior}` needs a formula before it", span, hint)
    if ended:
        fail("E101", f"something is missing after `{prior}`", span, hint)
    if in_formula and "BINARY" in expected and "NAME" not in expected:
        opening, meant = kind == "FORMULA" and i == 2, _MEANT.get(prior.lower())
        if opening and token.type == "_COLON":
            hint = f"To name a preference in a file, write `pref {prior}: ...`."
        elif opening and not meant and (close := did_you_mean(prior, HEADS)):
            hint = close.strip()
        elif token.type == "_COLON":
            hint = 'A name with a colon goes in double quotes: "room:2".'
        elif meant := meant or _MEANT.get(text.lower() if token.type == "NAME" else ""):
            hint = f"Did you mean the operator `{meant}`?"
        elif before.type == "NAME" and token.type == "LPAR":
            hint = (
                "The functions are did, abs, previously, once, historically, at_least, at_most "
                "and soft."
            )
        else:
            hint = "Join two formulas with &, |, -> or U. A name with spaces goes in double quotes."
        fail("E101", f"expected an operator between `{prior}` and `{text}`", span, hint)
    if in_formula and any(t.type == "PREFIX" for t in tokens[max(0, i - 4) : i]):
        hint = "A bound is written `F(p, within=3)` or `F[<=3] p`."
    fail("E101", f"unexpected `{text}` after `{prior}`", span, hint)
