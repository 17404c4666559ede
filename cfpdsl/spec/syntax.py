"""A place in the tokens of one statement, what is read there at once, and syntax errors."""

from __future__ import annotations

import json
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NoReturn, TypeVar

from cfpdsl.errors import Error, Finding, Source, Span, SpecError, did_you_mean, shorten
from cfpdsl.ops import MAX_DEPTH, MAX_SIZE, Formula
from cfpdsl.ops.recursion import deep_recursion
from cfpdsl.ops.values import plain_number, plain_value
from cfpdsl.spec.tokens import CLOSERS, DIALECTS, HEADS, OPENERS, Token, fail, rejection

T = TypeVar("T")
_OPERATORS = ("PREFIX", "BINARY", "COMPARE")
_VALUES = ("NAME", "NUMBER", "PREFIX", "BINARY", "CONSTANT", "LPAR")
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


@dataclass(slots=True)
class Item:
    """What some tokens stand for, and where they are."""

    value: Any
    start: int
    end: int


class Cursor:
    """`line` has a statement's tokens, and `line[at]` is the next to read.

    `closers` gives each opening bracket's closing one, by their places in `line`. `parts` locates
    each formula of the statement, by its `id`.
    """

    def __init__(self, source: Source, dialect: str | None) -> None:
        if dialect is not None and dialect not in DIALECTS:
            raise Error(f"Unknown dialect {dialect!r}. The dialects are {', '.join(DIALECTS)}.")
        self.source, self.dialect = source, dialect
        self.line: list[Token] = []
        self.at = 0
        self.closers: dict[int, int] = {}
        self._located: list[Item] = []

    @contextmanager
    def reading(self, tokens: list[Token], whole: bool = True) -> Iterator[None]:
        """Read a statement, or its beginning, from after the first token, which gives its kind."""
        end = Token("END", "", tokens[-1].end, tokens[-1].end)
        self.line, self.at, self._located = [*tokens, end, end], 1, []
        self.closers = _brackets(self.source, tokens, whole)
        try:
            with deep_recursion():
                yield
        except SpecError:
            raise
        except Error as error:  # a limit, mostly
            span = self.span(self.line[self.at - 1])
            raise rejection([Finding.of(error, "E103", span)]) from None

    def located(self, value: Any, start: int, end: int) -> Item:
        self._located.append(item := Item(value, start, end))
        return item

    @property
    def parts(self) -> dict[int, Span]:
        found = (item for item in reversed(self._located) if isinstance(item.value, Formula))
        return {id(item.value): self.span(item) for item in found}

    def span(self, item: Item | Token) -> Span:
        return Span(self.source, item.start, item.end)

    def fail(self, code: str, message: str, item: Item | Token, help: str = "") -> NoReturn:
        fail(code, message.rstrip("."), self.span(item), help)

    def make(self, build: Callable[..., T], where: Item | Token, *args: Any) -> T:
        """`build(*args)`, or the error that refuses it, located."""
        try:
            return build(*args)
        except Error as error:
            raise rejection([Finding.of(error, "E103", self.span(where))]) from None

    def within_limit(self, count: int, what: str) -> None:
        if count > MAX_DEPTH:
            self.fail("E104", f"this is past the limit of {MAX_DEPTH:,} {what}", self.line[self.at])

    def unexpected(self, wanted: str = "") -> NoReturn:
        """Refuse the next token. `wanted` is "formula" or "operator" if one could stand there."""
        _explain(self.source, self.line[:-2], self.at, wanted)

    def take(self, *kinds: str, text: str | None = None) -> Token:
        token = self.line[self.at]
        if token.type not in kinds or text not in (None, token.value):
            self.unexpected()
        self.at += 1
        return token

    def skip(self, kind: str, text: str | None = None) -> bool:
        """Take the next token if it is of this kind."""
        token = self.line[self.at]
        found = token.type == kind and text in (None, token.value)
        self.at += found
        return found

    def end(self, wanted: str = "") -> None:
        if self.line[self.at].type != "END":
            self.unexpected(wanted)

    def text(self, item: Item | Token) -> str:
        """A name, without its quotes."""
        text = self.source.text[item.start : item.end]
        if text[0] != '"':
            return text[1:-1] if text[0] == "'" else unicodedata.normalize("NFC", text)
        try:
            return str(json.loads(text, strict=False))
        except ValueError:
            self.fail("E101", "bad escape in a quoted name", item, r"Write \\ for a backslash.")

    def number(self, token: Token) -> int | float:
        whole = len(token.value) < 100 and token.value.lstrip("+-").isdigit()
        try:
            return plain_number(int(token.value) if whole else float(token.value))
        except Error:
            self.fail("E103", "this number is too large", token)

    def whole_number(self, token: Token) -> int:
        number = self.number(token)
        if not isinstance(number, int) or number < 0:
            self.fail("E103", "expected a whole number, 0 or more", token)
        return number

    def value(self) -> Item:
        """A name, a number, or a tuple of values."""
        token = self.take(*_VALUES)
        if token.type == "LPAR":
            values, comma = [item.value for item in self.values()], self.skip("_COMMA")
            where = Item(None, token.start, self.take("RPAR").end)
            written = values if comma or len(values) > 1 else values[0]
            return Item(self.make(plain_value, where, written), where.start, where.end)
        if token.type not in ("NAME", "NUMBER") and not (text := self.span(token).text).isalpha():
            self.fail("E101", f"expected a name or a number, found `{text}`", token)
        value = self.number(token) if token.type == "NUMBER" else self.text(token)
        return Item(value, token.start, token.end)

    def values(self) -> list[Item]:
        """One or more values, with commas or spaces between them."""
        items = [self.value()]
        while True:
            comma = self.line[self.at].type == "_COMMA"
            if self.line[self.at + comma].type not in _VALUES:
                return items
            self.at += comma
            items.append(self.value())

    def value_set(self) -> list[Item]:
        _, items, _ = self.take("LBRACE"), self.values(), self.skip("_COMMA")
        self.take("RBRACE")
        return items


def _brackets(source: Source, tokens: list[Token], whole: bool) -> dict[int, int]:
    """Pair the brackets. Report stray characters, and what is past a limit."""
    opened: list[int] = []
    closers, operators = {}, 0

    def at(i: int) -> Span:
        return Span(source, tokens[i].start, tokens[i].end)

    for i, token in enumerate(tokens):
        kind = token.type
        if kind in OPENERS:
            opened.append(i)
            if len(opened) > MAX_DEPTH:
                fail("E104", f"this nests deeper than the limit of {MAX_DEPTH:,} levels", at(i))
        elif kind in CLOSERS:
            if not opened:
                fail("E101", f"this `{token.value}` closes nothing", at(i))
            if OPENERS[tokens[opened[-1]].type] != kind:
                break
            closers[opened.pop()] = i
        elif kind == "BAD":
            _stray(at(i))
        elif kind in _OPERATORS and (operators := operators + 1) > MAX_SIZE:
            fail("E104", f"this is larger than the limit of {MAX_SIZE:,} operators", at(i))
    if opened and whole:
        fail("E101", f"this `{tokens[opened[-1]].value}` is never closed", at(opened[-1]))
    return closers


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


def _explain(source: Source, tokens: list[Token], i: int, wanted: str) -> NoReturn:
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
    if text == "/" and (prior == "/" or wanted):
        fail("E101", "unexpected character `/`", span, "A comment starts with #.")
    if text == "[]" and not in_formula:
        fail("E101", "a trace is never empty", span, "A trace of one empty letter is [{}].")
    if len(tokens) == 1:
        fail("E101", "there is nothing to read", span, hint or "Write a formula, such as `F goal`.")
    if in_formula and wanted == "formula":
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
    if in_formula and wanted == "operator":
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
