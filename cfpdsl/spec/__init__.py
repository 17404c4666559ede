"""Text to preferences: formulas, traces and `.cfp` files."""

from __future__ import annotations

import re
from functools import lru_cache

from cfpdsl.errors import Source, Span
from cfpdsl.files import StrPath, read_text
from cfpdsl.ops import Formula, Soft
from cfpdsl.spec.data import Entry, Expectation, Spec
from cfpdsl.spec.formulas import DIALECTS, Reader
from cfpdsl.spec.statements import read_spec
from cfpdsl.spec.tokens import MAX_TEXT, fail, rejection
from cfpdsl.spec.traces import Steps, format_trace, labels_of

__all__ = [
    "DIALECTS", "MAX_TEXT", "Entry", "Expectation", "Spec", "Steps", "format_trace", "labels_of",
    "load", "loads", "parse", "parse_trace", "read_spec",
]  # fmt: skip


def parse(text: str, dialect: str | None = None) -> Formula | Soft:
    """Read a formula, or `soft(G(...))`. `dialect` is "cfpdsl", "ltlf2dfa" or "spot"."""
    if not isinstance(text, str):
        raise TypeError(f"parse() takes the text of a formula, not {text!r}.")
    return _parse(text, dialect)


@lru_cache(maxsize=512)
def _parse(text: str, dialect: str | None) -> Formula | Soft:
    source = Source("<formula>", text)
    if re.fullmatch(r"[^#\n]*\.cfp\s*", text) or re.match(r"\s*(pref|require) +\w*:", text):
        hint = "Read a spec file with cfpdsl.load(path), and its text with cfpdsl.spec.loads(text)."
        fail("E101", "this is a spec, not a formula", Span(source, 0, len(text)), hint)
    made = Reader(source, dialect).whole("FORMULA")
    if not isinstance(made, Formula | Soft):
        hint = "Pass cfpdsl.RETURN to a query, or write `pref: return` in a .cfp file."
        fail("E101", "`return` is an objective, not a formula", Span(source, 0, len(text)), hint)
    return made


def parse_trace(text: str) -> Steps:
    """Read a trace as `expect` takes it, such as `[{}, {treasure, did(up)}]`."""
    steps: Steps = Reader(Source("<trace>", text), None).whole("TRACE")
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
