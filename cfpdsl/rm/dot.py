"""DFAs that other tools wrote as DOT.

A double circle accepts. The initial state is the one that an unlabelled arrow enters from nowhere.
An edge's label is its guard, and a letter that matches no guard rejects (or stays, if asked).
"""

from __future__ import annotations

import html
import re
import threading
import unicodedata
from collections.abc import Iterator
from functools import cache
from typing import Any

from cfpdsl.errors import Error, LimitError, printable, shorten
from cfpdsl.ops import MachineSpec
from cfpdsl.rm.coverage import overlapping_guards
from cfpdsl.rm.dfa import DFA
from cfpdsl.rm.direct import tabulate
from cfpdsl.rm.minimise import Automaton, minimise, reachable
from cfpdsl.rm.textformat import read_guard

MAX_NESTING = 4  # the parser's time more than doubles with each level
MAX_WORDS = 20_000

Attributes = dict[str, str]
_PARSER = threading.Lock()
_QUOTED = re.compile(r'"(?:[^"\\]|\\.)*+"|//[^\n]*|/\*.*?(?:\*/|\Z)', re.S)


def read_dot(text: str, path: str, name: str, missing: str) -> DFA:
    nodes: dict[str, Attributes] = {}
    graph = _parse(unicodedata.normalize("NFC", text), path)
    try:
        return _automaton(nodes, list(_walk(graph, {}, {}, nodes)), missing).named(name)
    except Error as error:
        raise type(error)(f"{path}: {error}") from None


def _parse(text: str, path: str) -> Any:
    from pydot.dot_parser import graphparser
    from pyparsing import ParseBaseException

    depth = words = 0
    for word in re.findall(r"[{}]|\w+", _QUOTED.sub(lambda m: " q " * (m[0][0] == '"'), text)):
        depth += (word == "{") - (word == "}")
        words += 3 ** max(0, depth - 1)
        if depth > MAX_NESTING:
            raise LimitError(f"{path}: braces nest deeper than the limit of {MAX_NESTING}.")
        if words > MAX_WORDS:
            raise LimitError(
                f"{path}: the graph is past the limit of {MAX_WORDS:,} names and attributes, "
                "where each subgraph around one counts it three times."
            )
    try:
        with _PARSER:
            graphs = list(graphparser.parse_string(text, parse_all=True))
    except ParseBaseException as error:
        found = printable(shorten(error.line.strip()))
        raise Error(f"{path}:{error.lineno}:{error.column}: this is not DOT: {found}") from None
    except (AssertionError, RecursionError, TypeError):  # pydot's way with odd attributes
        raise Error(f"{path}: this is not DOT that pydot can read.") from None
    if len(graphs) != 1 or graphs[0].get_type() != "digraph":
        raise Error(f"{path}: expected exactly one digraph.")
    return graphs[0]


def _text(raw: Any) -> str:
    """An identifier or a label as Graphviz would show it, on one line."""
    text = str(raw)
    if text.startswith("<"):
        text = re.sub(r"<[^<>]*>", " ", text[1:-1])
    elif text.startswith('"'):
        text = re.sub(r'\\([\\"nlr])', lambda m: " " if m[1] in "nlr" else m[1], text[1:-1])
    return re.sub(r"&#?\w{1,8};", lambda entity: html.unescape(entity[0]), text)


def _node(raw: Any) -> str:
    if not isinstance(raw, str):
        raise Error("an edge joins a group of nodes. Write an edge for each pair.")
    port_free = re.match(r'"(?:[^"\\]|\\.)*"|[^:]*', raw, re.S)
    return _text(port_free[0] if port_free else raw)


def _walk(
    graph: Any, node_default: Attributes, edge_default: Attributes, nodes: dict[str, Attributes]
) -> Iterator[tuple[str, str, str]]:
    """The edges, as (source, target, label). A node takes the defaults where it first appears."""
    import pydot

    items = [*graph.get_nodes(), *graph.get_edges(), *graph.get_subgraphs()]
    for item in sorted(items, key=lambda item: item.get_sequence()):
        given = {_text(key): _text(value) for key, value in item.get_attributes().items()}
        if isinstance(item, pydot.Edge):
            source, target = _node(item.get_source()), _node(item.get_destination())
            for end in (source, target):
                nodes.setdefault(end, dict(node_default))
            yield source, target, (edge_default | given).get("label", "").strip()
        elif not isinstance(item, pydot.Node):
            yield from _walk(item, node_default, edge_default, nodes)
        elif (word := item.get_name().lower()) == "node":
            node_default = node_default | given
        elif word == "edge":
            edge_default = edge_default | given
        elif word != "graph":
            nodes.setdefault(_node(item.get_name()), dict(node_default)).update(given)


def _automaton(
    nodes: dict[str, Attributes], arrows: list[tuple[str, str, str]], missing: str
) -> DFA:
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
    names = [name for name in nodes if name in used]
    number = {name: i for i, name in enumerate(names, 1)}  # 0 is the start, and the last rejects
    leaving: list[list[Any]] = [[] for _ in range(len(names) + 2)]
    for source, target, formula, _ in edges:
        leaving[number[source]].append((formula, number[target]))
    choices = [(e, s if missing == "stay" else len(names) + 1) for s, e in enumerate(leaving)]
    table = tabulate(spec.atoms, [choices[number[str(spec.initial)]], *choices[1:]])
    accepting = [False, *(_accepts(nodes[name]) for name in names), False]
    return DFA.of(spec.atoms, minimise(reachable(Automaton(table.nodes, table.roots, accepting))))


def _accepts(node: Attributes) -> bool:
    return node.get("shape", "").lower().startswith("double") or node.get("peripheries") == "2"
