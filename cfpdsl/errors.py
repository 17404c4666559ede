"""The errors and warnings that a user's input can cause."""

from __future__ import annotations

from collections.abc import Iterable


class Error(Exception):
    """The root of every error that the user's input can cause."""


class LimitError(Error):
    """The input is past a stated limit of size, nesting or memory."""


class CfpWarning(UserWarning):
    """Something that is legal, and probably not what was meant."""


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence that suggests the known name closest to `name`, after a space; or nothing."""
    from difflib import get_close_matches

    folded = {k.casefold(): k for k in sorted(known)}
    close = get_close_matches(name.casefold(), folded, n=1)
    return f" Did you mean {folded[close[0]]!r}?" if close else ""
