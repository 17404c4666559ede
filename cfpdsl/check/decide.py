"""Questions about formulas, each answered with a trace where one exists."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from cfpdsl.rm import witness
from cfpdsl.spec import Spec


@dataclass(frozen=True, repr=False)
class Decision:
    """True or false, with the shortest trace that shows it, if it takes a trace to show."""

    holds: bool
    trace: list[frozenset[str]] | None

    def __bool__(self) -> bool:
        return self.holds

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Decision):
            return (self.holds, self.trace) == (other.holds, other.trace)
        return self.holds == other

    def __hash__(self) -> int:
        return hash(self.holds)

    def __repr__(self) -> str:
        if self.trace is None:
            return str(self.holds)
        letters = ("{" + ", ".join(map(repr, sorted(letter))) + "}" for letter in self.trace)
        return f"{self.holds}, as shown by [{', '.join(letters)}]"


def satisfiable(*prefs: Any) -> Decision:
    """Whether some trace satisfies all of these formulas, texts, DFAs or specs. `.trace` is one."""
    listed = [p for x in prefs for p in ((*x.prefs, *x.requires) if isinstance(x, Spec) else [x])]
    trace = witness(*listed)
    return Decision(trace is not None, trace)


def implies(f: Any, g: Any) -> Decision:
    """Whether every trace that satisfies `f` satisfies `g`. If not, `.trace` shows it."""
    trace = witness(f, failing=[g])
    return Decision(trace is None, trace)


def equivalent(f: Any, g: Any) -> Decision:
    """Whether the same traces satisfy both. If not, `.trace` satisfies only one."""
    found = [t for t in (witness(f, failing=[g]), witness(g, failing=[f])) if t]
    return Decision(not found, min(found, key=len, default=None))
