"""The findings about the rules of a patch."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from cfpdsl.errors import Finding, listing
from cfpdsl.ops import F, Formula, all_of
from cfpdsl.rm import witness
from cfpdsl.spec import Entry


def rule_findings(entry: Entry, earlier: Sequence[Entry]) -> Iterator[Finding]:
    """A rule that never fires: its guard can't hold, or an earlier rule always takes its turn."""
    guard: Formula = entry.value.guard
    span = entry.parts.get(id(guard), entry.span)

    def fires(before: Sequence[Entry]) -> bool:
        return witness(F(all_of([guard, *(~other.value.guard for other in before)]))) is not None

    if not fires([]):
        yield Finding("E205", "this guard never holds", span)
    elif earlier and not fires(earlier):
        needed = list(earlier)
        for other in reversed(earlier):
            if not fires(rest := [one for one in needed if one is not other]):
                needed = rest
        lines = listing([str(other.span.line) for other in needed])
        which = "one of lines" if len(needed) > 1 else "the one on line"
        hint = f"The first guard that holds wins. Wherever this one holds, so does {which} {lines}."
        yield Finding("W214", "this rule never fires", span, hint)
