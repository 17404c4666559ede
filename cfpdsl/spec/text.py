"""What is checked of a whole text before its statements are read."""

from __future__ import annotations

from collections.abc import Callable

from cfpdsl.errors import Finding, Source, Span, SpecError
from cfpdsl.spec.tokens import Token, fail, rejection, statements, tokenize

_GLANCE = 5_000  # tokens

Attempt = Callable[[list[Token], bool], object]
"""Reads one statement, given its tokens and whether they are all of it."""


def split(
    source: Source, dialect: str | None, attempt: Attempt, kind: str | None = None
) -> list[list[Token]]:
    """The text's statements; with `kind`, all of it as one statement of that kind."""

    def grouped(tokens: list[Token]) -> list[list[Token]]:
        return [[Token(kind, "", 0, 0), *tokens]] if kind else list(statements(source, tokens))

    if len(source.text) >= 20 * _GLANCE:
        _refuse_junk(grouped(tokenize(source, dialect == "spot", _GLANCE)[:_GLANCE]), attempt)
    tokens = tokenize(source, dialect == "spot")
    if dialect is None and "X[!]" in source.text:
        nexts = {token.value: token for token in reversed(tokens) if token.type == "PREFIX"}
        if "X" in nexts and "X!" in nexts:
            fail(
                "E105",
                "a bare `X` beside `X[!]` may be Spot's weak next, or our strong one",
                Span(source, nexts["X"].start, nexts["X"].end),
                'Name the dialect: --dialect spot (in Python, dialect="spot") makes a bare X weak, '
                "and --dialect cfpdsl makes it strong.",
            )
    return grouped(tokens)


def _refuse_junk(beginning: list[list[Token]], attempt: Attempt) -> None:
    """Refuse a long text at once if most of its beginning makes no sense."""
    faults, size = [], 0
    for tokens in beginning:
        whole = tokens is not beginning[-1]
        try:
            attempt(tokens, whole)
        except SpecError as error:
            fault = error.findings[0]
            # Where a statement is cut short, its last few tokens depend on those after them.
            if fault.code in ("E101", "E104") and (whole or fault.span.end < tokens[-8:][0].start):
                faults.append(fault)
                size += len(tokens)
    if size > _GLANCE / 2:
        last = faults[:10][-1].span
        stop = Finding("E101", "stopped reading here", Span(last.source, last.end))
        raise rejection([*faults[:10], stop] if len(beginning) > 1 else faults)
