"""DFAs that other tools wrote as DOT.

A double circle accepts. The initial state is the one that an unlabelled arrow enters from nowhere.
An edge's label is its guard, and a letter that matches no guard rejects (or stays, if asked).
"""

from __future__ import annotations

import re
import unicodedata
from functools import cache

from cfpdsl.errors import Error, printable, shorten
from cfpdsl.ops import MachineSpec
from cfpdsl.rm.automaton import Automaton
from cfpdsl.rm.coverage import overlapping_guards
from cfpdsl.rm.dfa import DFA
from cfpdsl.rm.direct import direct_machine
from cfpdsl.rm.dotgraph import Attributes, Graph, read_graph
from cfpdsl.rm.product import minimal
from cfpdsl.rm.textformat import read_guard


def read_dot(text: str, path: str, name: str, missing: str) -> DFA:
    graph = read_graph(unicodedata.normalize("NFC", text), path)
    try:
        return _automaton(graph, missing).named(name)
    except Error as error:
        raise type(error)(f"{path}: {error}") from None


def _automaton(graph: Graph, missing: str) -> DFA:
    nodes = graph.nodes
    arrows = [(s, t, attributes.get("label", "").strip()) for s, t, attributes in graph.edges]
    labels = "".join(label for _, _, label in arrows)
    if "X" in labels and re.fullmatch(r"[01X,\s]+", labels):
        raise Error(
            "the labels are MONA's rows of 0, 1 and X, which name no propositions. Write each "
            "as a formula, as ltlf2dfa does. Put a proposition named X in quotes."
        )
    used = {end for s, t, label in arrows for end in ((s, t) if label else (t,))}
    starts = {target for source, target, _ in arrows if source not in used}
    if len(starts) != 1:
        raise Error(
            f"{len(starts)} states are marked as initial. Mark one with an arrow that has no "
            "label, as in `init [shape=point]; init -> 0;`."
        )
    guard, edges = cache(read_guard), []
    for source, target, label in arrows:
        if source in used:
            try:
                edges.append((source, target, guard(label), 0.0))
            except Error as error:
                where = printable(shorten(f"{source} -> {target} [label={label!r}]", 100))
                raise Error(f"{where}: {error}.") from None
    spec = MachineSpec(None, starts.pop(), tuple(edges), (), missing)
    for state, winner, loser, letters, _ in overlapping_guards(spec, otherwise=False):
        raise Error(
            f"the automaton is not deterministic: on {shorten(str(letters))}, state {state!r} goes "
            f"to both {edges[winner][1]!r} and {edges[loser][1]!r}."
        )
    names, table = list(map(str, spec.leaving())), direct_machine(spec).table
    accepting = [*(_accepts(nodes[name]) for name in names), False]  # the machine's end rejects
    # ltlf2dfa and our own diagrams mark acceptance as we read it, even where no state accepts.
    drawn = "doublecircle" in graph.shapes or all(nodes[n].get("class") == "state" for n in names)
    if not any(accepting) and not drawn:
        raise Error(
            "no state is marked as accepting. Give each one that accepts `shape=doublecircle` or "
            "`peripheries=2`."
        )
    return DFA.of(spec.atoms, minimal(Automaton(table.nodes, table.roots, accepting)))


def _accepts(node: Attributes) -> bool:
    return node.get("shape", "").lower().startswith("double") or node.get("peripheries") == "2"
