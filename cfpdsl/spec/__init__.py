"""Text to preferences: formulas, traces and `.cfp` files."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from cfpdsl.errors import Source, Span
from cfpdsl.files import StrPath, read_text
from cfpdsl.ops import Formula, Soft
from cfpdsl.spec.data import Entry, Expectation, Spec
from cfpdsl.spec.formulas import Parser
from cfpdsl.spec.statements import read_spec
from cfpdsl.spec.syntax import Item
from cfpdsl.spec.text import split
from cfpdsl.spec.tokens import DIALECTS, MAX_TEXT, Token, fail, rejection
from cfpdsl.spec.traces import Steps, format_trace, labels_of, read_trace

__all__ = [
    "DIALECTS", "MAX_TEXT", "Entry", "Expectation", "Spec", "Steps", "format_trace", "labels_of",
    "load", "loads", "parse", "parse_trace", "read_spec",
]  # fmt: skip

_SPEC = re.compile(r"[^#\n]*\.cfp\s*\Z|\s*(pref|require) +\w*:")


def parse(text: str, dialect: str | None = None) -> Formula | Soft:
    """Read a formula, or `soft(G(...))`. `dialect` is "cfpdsl", "ltlf2dfa" or "spot"."""
    if not isinstance(text, str):
        raise TypeError(f"parse() takes the text of a formula, not {text!r}.")
    return _parse(text, dialect)


@lru_cache(maxsize=512)
def _parse(text: str, dialect: str | None) -> Formula | Soft:
    source = Source("<formula>", text)
    if _SPEC.match(text):
        hint = "Read a spec file with cfpdsl.load(path), and its text with cfpdsl.spec.loads(text)."
        fail("E101", "this is a spec, not a formula", Span(source, 0, len(text)), hint)
    made = _whole(source, dialect, "FORMULA", Parser.preference)
    if not isinstance(made, Formula | Soft):
        hint = "Pass cfpdsl.RETURN to a query, or write `pref: return` in a .cfp file."
        fail("E101", "`return` is an objective, not a formula", Span(source, 0, len(text)), hint)
    return made


def _whole(source: Source, dialect: str | None, kind: str, read: Callable[[Parser], Item]) -> Any:
    """Read all of the source as one formula or trace."""
    reader = Parser(source, dialect)

    def attempt(tokens: list[Token], whole: bool = True) -> Any:
        with reader.reading(tokens, whole):
            return read(reader).value

    return attempt(split(source, dialect, attempt, kind)[0])


def parse_trace(text: str) -> Steps:
    """Read a trace as `expect` takes it, such as `[{}, {treasure, did(up)}]`."""
    steps: Steps = _whole(Source("<trace>", text), None, "TRACE", read_trace)
    return steps


def load(path: StrPath, dialect: str | None = None) -> Spec:
    """Read a `.cfp` file. The error for a bad one locates every fault in it."""
    return loads(read_text(path, MAX_TEXT), dialect, str(path))


def loads(text: str, dialect: str | None = None, path: str = "<spec>") -> Spec:
    """Read the text of a `.cfp` file. Files that it names are looked for beside `path`."""
    spec, findings = read_spec(Source(path, text), dialect)
    if findings:
        raise rejection(findings)
    return spec
