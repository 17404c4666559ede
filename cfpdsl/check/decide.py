"""Questions about formulas, each answered with a trace where one exists."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from cfpdsl.ops import LAST, F
from cfpdsl.rm.search import Letters, witness
from cfpdsl.spec import Spec


@dataclass(frozen=True, repr=False)
class Decision:
    """True or false, with the shortest trace that shows it, if it takes a trace to show."""

    holds: bool
    trace: Letters | None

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
    trace = witness(*(part for pref in prefs for part in _parts(pref)))
    return Decision(trace is not None, trace)


def implies(f: Any, g: Any) -> Decision:
    """Whether every trace that satisfies `f` satisfies `g`. If not, `.trace` shows it."""
    trace = _shortest(_escapes(f, g))
    return Decision(trace is None, trace)


def equivalent(f: Any, g: Any) -> Decision:
    """Whether the same traces satisfy both. If not, `.trace` satisfies only one."""
    trace = _shortest([*_escapes(f, g), *_escapes(g, f)])
    return Decision(trace is None, trace)


def _parts(pref: Any) -> tuple[Any, ...]:
    """A spec stands for all of its preferences, its requirements and its goal."""
    if not isinstance(pref, Spec):
        return (pref,)
    return (*pref.prefs, *pref.requires, *([] if pref.goal is None else [F(LAST & pref.goal)]))


def _escapes(f: Any, g: Any) -> list[Letters | None]:
    return [witness(*_parts(f), failing=[part]) for part in _parts(g)]


def _shortest(traces: list[Letters | None]) -> Letters | None:
    return min(filter(None, traces), key=len, default=None)
