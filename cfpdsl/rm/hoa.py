"""DFAs in the Hanoi Omega-Automata format."""

from __future__ import annotations

from cfpdsl.ops import Formula
from cfpdsl.rm.dfa import DFA
from cfpdsl.rm.guards import edges

MAX_EDGES = 50_000


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def to_hoa(dfa: DFA, max_edges: int = MAX_EDGES) -> str:
    """The format has no finite words, so accepting states are marked as Büchi's, as in Spot."""
    labels = dfa.table.labels
    numbers = {label: str(i) for i, label in enumerate(labels)}

    def write(node: Formula, args: list[str]) -> str:
        if not args:
            return numbers[node.atom.label] if node.atom else node.op[0]
        parts = [f"({text})" if len(arg.args) > 1 else text for arg, text in zip(node.args, args)]
        return (
            "!" + parts[0] if node.op == "not" else {"and": "&", "or": " | "}[node.op].join(parts)
        )

    lines = [
        "HOA: v1",
        f"name: {_quoted(dfa.name)}",
        f"States: {len(dfa.states)}",
        f"Start: {dfa.initial}",
        " ".join(["AP:", str(len(labels)), *map(_quoted, labels)]),
        "acc-name: Buchi",
        "Acceptance: 1 Inf(0)",
        "properties: trans-labels explicit-labels state-acc complete deterministic",
        "--BODY--",
    ]
    source = None
    for edge in edges(dfa, max_edges, every=True):
        if edge.source != source:
            source = edge.source
            lines.append(f"State: {source}" + " {0}" * (source in dfa.accepting))
        lines.append(f"[{edge.guard.fold(write)}] {edge.target}")
    return "\n".join([*lines, "--END--", ""])
