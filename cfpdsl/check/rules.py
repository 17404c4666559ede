"""The findings about the rules of a patch."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from cfpdsl.errors import Finding, listing
from cfpdsl.ops import F, Formula, all_of
from cfpdsl.rm import DFA, past_dfa, to_dfa
from cfpdsl.rm.letters import Alphabet
from cfpdsl.rm.search import Letters, WitnessSearch
from cfpdsl.spec import Entry


def rule_findings(rules: Sequence[Entry]) -> Iterator[Finding]:
    """Rules that never fire: the guard can't hold, or an earlier rule always takes its turn."""
    alphabet = Alphabet(atom for rule in rules for atom in rule.value.guard.atoms)
    earlier: list[tuple[Formula, DFA]] = []
    for rule in rules:
        guard = rule.value.guard
        blocking = _blocking(guard, earlier, alphabet)
        earlier.append((guard, past_dfa(guard)))
        span = rule.parts.get(id(guard), rule.span)
        if blocking:
            lines = listing([str(rules[i].span.line) for i in blocking])
            which = "one of lines" if len(blocking) > 1 else "the one on line"
            hint = "The first guard that holds wins. Wherever this one holds, so does "
            yield Finding("W214", "this rule never fires", span, f"{hint}{which} {lines}.")
        elif blocking is not None:
            yield Finding("E205", "this guard never holds", span)


def _blocking(
    guard: Formula, earlier: Sequence[tuple[Formula, DFA]], alphabet: Alphabet
) -> list[int] | None:
    """A minimal set of earlier guards of which one holds wherever this one does, if there is one.

    A guard joins the search only once it holds at the end of a trace that the search has found.
    """

    def fires(despite: list[int]) -> Letters | None:
        firing = F(all_of([guard, *(~earlier[i][0] for i in despite)]))
        return WitnessSearch().solve(((to_dfa(firing), True),), alphabet=alphabet)

    needed: list[int] = []
    while trace := fires(needed):
        first = next((i for i, (_, dfa) in enumerate(earlier) if dfa.reads(trace)), None)
        if first is None:
            return None
        needed.append(first)
    for i in sorted(needed, reverse=True):
        if not fires(rest := [other for other in needed if other != i]):
            needed = rest
    return sorted(needed)
