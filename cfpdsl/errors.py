"""The errors and warnings that a user's input can cause, and the wording of messages."""

from __future__ import annotations

import json
import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Integral
from typing import Any
from unicodedata import combining, east_asian_width


class Error(Exception):
    """The root of every error that the user's input can cause."""


class LimitError(Error):
    """The input is past a stated limit of size, nesting or memory."""


class CfpWarning(UserWarning):
    """Something that is legal, and probably not what was meant."""


SPELLING: ContextVar[Callable[[str, Any], str | None]] = ContextVar("spelling")
"""Set by the command line, which has options where Python has arguments."""


def argument(name: str, value: Any = None, python: str | None = None) -> str:
    """An argument as a message names it: `horizon=` or `horizon=9`, and in a shell `--horizon 9`.

    A limit of the budget is named as "budget.steps". `python` is an example to give in Python only.
    """
    spell = SPELLING.get(None)
    if option := spell and spell(name, value):
        return option
    shown = python or ("" if value is None else repr(value))
    if name.startswith("budget."):
        return f"Budget({name.partition('.')[2]}={'...' if value is None else f'{value:_.10g}'})"
    return f"{name}={shown}"


def named(name: str, value: Any = None, python: str | None = None) -> str:
    """The same in backticks."""
    return f"`{argument(name, value, python)}`"


def whole(name: str, value: Any, least: int) -> int:
    """An argument that must be a whole number."""
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise Error(f"`{name}=` takes a whole number, at least {least}, not {value!r}.")
    return int(value)


def said(error: BaseException) -> str:
    """An exception's message, after its type unless it is one of ours."""
    return str(error) if isinstance(error, Error) else f"{type(error).__name__}: {error}"


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence that suggests the known name closest to `name`, after a space; or nothing."""
    from difflib import get_close_matches

    folded = {k.casefold(): k for k in sorted(known)}
    close = get_close_matches(name.casefold(), folded, n=1)
    return f" Did you mean {folded[close[0]]!r}?" if close else ""


def printable(text: str) -> str:
    """The text with an escape for each character that a terminal would obey or hide."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else json.dumps(c)[1:-1] for c in text)


def shorten(text: str, width: int = 60) -> str:
    """The text, cut to fit in a message."""
    return text if len(text) <= width else text[: width - 3] + "..."


def counted(number: int, noun: str, spec: str = "") -> str:
    """As in "1 step" and "2 steps". `spec` formats the number."""
    return f"{number:{spec}} {noun}{'s' * (number != 1)}"


def listing(names: Sequence[str]) -> str:
    """As in "a, b and c"."""
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def columns_of(text: str) -> int:
    """How wide the text is in a terminal."""
    if text.isascii():
        return len(text)
    return sum(1 + (east_asian_width(c) in "WF") for c in text if not combining(c))


@dataclass(frozen=True)
class Source:
    """Text that a user wrote, and where it came from."""

    path: str
    text: str = field(default="", repr=False)

    @cached_property
    def line_starts(self) -> list[int]:
        return [0, *(match.end() for match in re.finditer("\n", self.text))]

    def locate(self, offset: int) -> tuple[int, int]:
        """The line and column of an offset, both from 1."""
        line = bisect_right(self.line_starts, offset)
        return line, offset - self.line_starts[line - 1] + 1


@dataclass(frozen=True)
class Span:
    """A stretch of a source. An empty one gives a place, with nothing to underline."""

    source: Source
    start: int = 0
    end: int = 0

    @property
    def text(self) -> str:
        return self.source.text[self.start : self.end]

    @property
    def line(self) -> int:
        return self.source.locate(self.start)[0]

    def __str__(self) -> str:
        line, column = self.source.locate(self.start)
        return f"{self.source.path}:{line}:{column}"

    def excerpt(self) -> list[str]:
        """The span's first line with carets under it, cut to a window if the line is long."""
        text, (line, column) = self.source.text, self.source.locate(self.start)
        before = "..." * (column > 61) + text[self.start - min(column - 1, 60) : self.start]
        rest = shorten(text[self.start : self.start + 200].split("\n")[0], 120 - len(before))
        before, marked, after = (
            printable(part.expandtabs(1))
            for part in (before, rest[: self.end - self.start], rest[self.end - self.start :])
        )
        gutter = " " * len(str(line)) + " |"
        carets = " " * columns_of(before) + "^" * max(1, columns_of(marked))
        return [gutter, f"{line} | {before}{marked}{after}".rstrip(), f"{gutter} {carets}"]


@dataclass(frozen=True)
class Finding:
    """Something to say about a place in a user's text. The code's letter gives its severity."""

    code: str
    message: str
    span: Span
    help: str = ""

    @classmethod
    def of(cls, error: Error, code: str, span: Span) -> Finding:
        """The error at a place. Its first sentence is the message, and the rest is the help."""
        message, _, hint = str(error).partition(". ")
        message = re.sub(r"^(The|A) ", lambda word: word[0].lower(), message).rstrip(".")
        return cls("E104" if isinstance(error, LimitError) else code, message, span, hint)

    @property
    def severity(self) -> str:
        return {"E": "error", "W": "warning", "N": "note"}[self.code[0]]

    def __str__(self) -> str:
        lines = [printable(f"{self.span}: {self.code} {self.message}")]
        if self.span.end > self.span.start:
            lines += self.span.excerpt()
        if self.help:
            lines.append(" " * len(str(self.span.line)) + f" = help: {printable(self.help)}")
        return "\n".join(lines)


class SpecError(Error):
    """A formula or a spec file can't be read. `findings` locates each cause."""

    def __init__(self, findings: Sequence[Finding]) -> None:
        super().__init__(tuple(findings))
        self.findings = tuple(findings)

    def __str__(self) -> str:
        return "\n\n".join(map(str, self.findings))


class SpecLimitError(SpecError, LimitError):
    """A formula or a spec file is past a stated limit."""
