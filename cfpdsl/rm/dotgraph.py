"""The DOT language, read as far as a directed graph's nodes, edges and their attributes."""

from __future__ import annotations

import html
import re
from dataclasses import dataclass, field
from functools import cache
from itertools import pairwise, product
from typing import Any

from lark import Lark, UnexpectedInput

from cfpdsl.errors import Error, LimitError, printable, shorten

MAX_NESTING = 100
MAX_EDGES = 50_000

_GRAMMAR = r"""
start: graph*
graph: "strict"i? (DIGRAPH | GRAPH) [id] body
body: "{" (_statement | ";")* "}"
_statement: defaults | chain | setting
defaults: (GRAPH | NODE | EDGE) attributes
chain: _end (_ARROW _end)* [attributes]
_end: nodes | subgraph
subgraph: ("subgraph"i id?)? body
nodes: node ("," node)*
node: id (":" id)~0..2
attributes: ("[" (setting ("," | ";")?)* "]")+
setting: id "=" id
id: WORD | HTML | QUOTED ("+" QUOTED)*

DIGRAPH: "digraph"i
GRAPH: "graph"i
NODE: "node"i
EDGE: "edge"i
_ARROW: "->" | "--"
WORD: /(?![0-9])(\w|[^\s\x00-\x7f])+|-?(\.[0-9]+|[0-9]+(\.[0-9]*)?)/
HTML: /<([^<>]|<[^<>]*>)*+>/
QUOTED: /"([^"\\]|\\.)*+"/s
%ignore /\s+/
%ignore /(\/\/|#)[^\n]*/
%ignore /\/\*.*?\*\//s
"""

Attributes = dict[str, str]


@dataclass
class Graph:
    """`shapes` has each shape that the text makes the default, even if no node takes it."""

    nodes: dict[str, Attributes] = field(default_factory=dict)
    edges: list[tuple[str, str, Attributes]] = field(default_factory=list)
    shapes: set[str] = field(default_factory=set)


@cache
def _parser() -> Lark:
    return Lark(_GRAMMAR, parser="lalr", lexer="basic")


def read_graph(text: str, path: str) -> Graph:
    try:
        graphs: list[Any] = _parser().parse(text).children
    except UnexpectedInput as error:
        found = printable(shorten(text.split("\n")[max(error.line, 1) - 1].strip()))
        raise Error(f"{path}:{error.line}:{error.column}: this is not DOT: {found}") from None
    if len(graphs) != 1 or graphs[0].children[0].type != "DIGRAPH":
        raise Error(f"{path}: expected exactly one digraph.")
    graph = Graph()
    try:
        _read(graphs[0].children[-1], graph, {"NODE": {}, "EDGE": {}, "GRAPH": {}}, 1)
    except LimitError as error:
        raise LimitError(f"{path}: {error}") from None
    return graph


def _read(body: Any, graph: Graph, defaults: dict[str, Attributes], depth: int) -> list[str]:
    """Add a body's statements, and give its nodes. A node takes the defaults where it is new."""
    if depth > MAX_NESTING:
        raise LimitError(f"braces nest deeper than the limit of {MAX_NESTING}.")
    inside: list[str] = []
    for statement in body.children:
        if statement.data == "setting":
            continue
        *parts, listed = statement.children
        settings = (setting.children for setting in (listed.children if listed else ()))
        given = {_text(key): _text(value) for key, value in settings}
        if statement.data == "defaults":
            defaults = defaults | {parts[0].type: defaults[parts[0].type] | given}
            graph.shapes.add(given.get("shape", ""))
            continue
        ends = []
        for part in parts:
            if part.data == "subgraph":
                ends.append(_read(part.children[-1], graph, defaults, depth + 1))
            else:
                ends.append([_text(node.children[0]) for node in part.children])
                own = given if len(parts) == 1 else {}
                for name in ends[-1]:
                    graph.nodes.setdefault(name, dict(defaults["NODE"])).update(own)
            inside += ends[-1]
        for sources, targets in pairwise(ends):
            if len(graph.edges) + len(sources) * len(targets) > MAX_EDGES:
                raise LimitError(f"the graph has more edges than the limit of {MAX_EDGES:,}.")
            attributes = defaults["EDGE"] | given
            graph.edges += [(s, t, attributes) for s, t in product(sources, targets)]
    return list(dict.fromkeys(inside))


def _text(identifier: Any) -> str:
    """An identifier or a label as Graphviz would show it, on one line."""
    first = identifier.children[0]
    text = "".join(piece[1:-1] for piece in identifier.children)
    if first.type == "WORD":
        return str(first)
    if first.type == "HTML":
        text = re.sub(r"<[^<>]*>", " ", text)
    else:
        text = re.sub(r'\\([\\"nlr\n])', lambda m: " " if m[1] in "nlr" else m[1].strip(), text)
    return re.sub(r"&#?\w{1,8};", lambda entity: html.unescape(entity[0]), text)
