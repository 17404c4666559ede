"""The rules about a machine written edge by edge."""

from __future__ import annotations

from collections.abc import Iterator

from cfpdsl.errors import Finding, Span, shorten
from cfpdsl.ops import MachineSpec, X
from cfpdsl.rm import missing_guards, overlapping_guards, witness
from cfpdsl.spec import Entry

_ENDS = (
    "The machine ends there, and pays nothing more. Add an edge, make the state terminal, or "
    "choose with `missing stay` or `missing end` (for a machine file, --missing)."
)


def guard_findings(entry: Entry, machine: MachineSpec) -> Iterator[Finding]:
    """Guards that overlap or leave a gap, and edges that are never taken."""
    edges = machine.edges
    spans = entry.edges or (entry.span,) * len(edges)

    def edge(i: int) -> str:
        return f"`{edges[i][0]} -> {edges[i][1]}: {shorten(str(edges[i][2]))}`"

    leaving = machine.leaving()
    entered: dict[int | str, Span] = {machine.initial: entry.span}
    queue = [machine.initial]
    for state in queue:
        for i in () if state in machine.terminal else leaving[state]:
            if edges[i][1] not in entered:
                entered[edges[i][1]] = spans[i]
                queue.append(edges[i][1])

    for state, found in leaving.items():
        idle = all(edges[i][1::2] == (state, 0) for i in found)  # a sink's loop, spelt out
        if found and (state not in entered or (state in machine.terminal and not idle)):
            why = "terminal" if state in entered else "never reached"
            yield Finding("W213", f"`{state}` is {why}, so it takes no edge", spans[found[0]])
    for overlap in overlapping_guards(machine):
        loser, winner = edge(overlap.loser), edge(overlap.winner)
        if overlap.never:
            hint = f"The first guard that holds wins, and {winner} comes before it."
            yield Finding("W213", f"the edge {loser} is never taken", spans[overlap.loser], hint)
        else:
            hint = (
                f"On `{shorten(str(overlap.letters))}` the earlier one wins. To say so, add "
                f"`& {shorten(str(~edges[overlap.winner][2]))}` to this one."
            )
            yield Finding("W211", f"{loser} overlaps {winner}", spans[overlap.loser], hint)
    if machine.missing == "stay" or entry.says_missing:
        return
    for state, letters in missing_guards(machine):
        # Only the initial state reads the first letter, in which no action or reward holds.
        if state == machine.initial or (state in entered and witness(X(letters))):
            when = "" if letters.op == "true" else f" on `{shorten(str(letters))}`"
            span = spans[leaving[state][0]] if leaving[state] else entered[state]
            yield Finding("W212", f"no edge leaves `{state}`{when}", span, _ENDS)
