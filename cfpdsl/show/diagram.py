"""Diagrams of DFAs and reward machines, as SVG, PNG, PDF, DOT or Mermaid."""

from __future__ import annotations

import cmath
import hashlib
import os
import re
import threading
from collections import Counter
from functools import cache
from pathlib import Path
from typing import Any

from cfpdsl.errors import Error, did_you_mean
from cfpdsl.files import StrPath, write_atomic
from cfpdsl.ops import Trace
from cfpdsl.rm import DFA, RewardMachine, hoa, to_dfa, to_rm
from cfpdsl.show.picture import Picture, picture, with_few_loops
from cfpdsl.show.png import commented

MAX_EDGES = 300
"""The default limit for a picture that is laid out. Text has `cfpdsl.rm.hoa.MAX_EDGES`."""

SUFFIXES = {
    ".svg": "svg", ".png": "png", ".pdf": "pdf", ".dot": "dot", ".gv": "dot",
    ".mmd": "mermaid", ".mermaid": "mermaid", ".hoa": "hoa",
}  # fmt: skip

_LAID_OUT = ("svg", "png", "pdf")
_INK = {"plain": "#39424e", "good": "#1a7f37", "bad": "#c62828", "ended": "#7d8590"}
_FILL = {"plain": "#f6f8fa", "good": "#d7f5dd", "bad": "#ffdedb", "ended": "#e4e7eb"}
_TRACE, _CURRENT = "#0b62d6", "#ffe98a"
_FONT = "Helvetica"
_GRAPHVIZ = threading.Lock()  # its layout has global state


def render(
    machine: Any,
    format: str = "svg",
    *,
    trace: Trace | None = None,
    title: str | None = None,
    prefix: str = "",
    max_edges: int | None = None,
) -> bytes:
    """The diagram of a DFA, or of the reward machine of any preference.

    `format` is "svg", "png", "pdf", "dot", "mermaid" or "hoa". `trace` is highlighted, and `title`
    replaces the name. In an SVG, each state has the class `state` and the id `{prefix}state-{n}`,
    and each edge has the class `from-{n} to-{m}`. More than `max_edges` edges is a `LimitError`.
    """
    formats = dict.fromkeys(SUFFIXES.values())
    if format not in formats:
        hint = did_you_mean(str(format), formats)
        raise Error(f"Unknown format {format!r}. The formats are {', '.join(formats)}.{hint}")
    if format == "hoa":
        return hoa.to_hoa(to_dfa(machine), max_edges or hoa.MAX_EDGES).encode(errors="replace")
    drawn = _picture(machine, format, trace, title, max_edges)
    if format == "mermaid":
        return _mermaid(drawn).encode()
    source = _dot(drawn, prefix)
    return source.encode() if format == "dot" else _lay_out(source, format)


def save(machine: Any, path: StrPath, **options: Any) -> None:
    """Write the diagram in the format that the suffix names. The options are those of `render`."""
    write_atomic(path, render(machine, _format_of(path), **options))


def is_current(machine: Any, path: StrPath, **options: Any) -> bool:
    """Whether the file shows what `save` would draw now, whatever fonts it was laid out with."""
    format = _format_of(path)
    try:
        saved = Path(path).read_bytes()
    except OSError:
        return False
    if format in _LAID_OUT:
        options["max_edges"] = options.get("max_edges") or MAX_EDGES
        return saved.find(_stamp(render(machine, "dot", **options))) >= 0
    return saved.replace(b"\r\n", b"\n") == render(machine, format, **options)


def _format_of(path: StrPath) -> str:
    suffix = Path(path).suffix.lower()
    if suffix not in SUFFIXES:
        raise Error(f"{path}: end the name with one of {', '.join(SUFFIXES)}, to say the format.")
    return SUFFIXES[suffix]


def _picture(
    machine: Any, format: str, trace: Trace | None, title: str | None, max_edges: int | None
) -> Picture:
    drawn: DFA | RewardMachine = machine if isinstance(machine, DFA) else to_rm(machine)
    limit = MAX_EDGES if format in _LAID_OUT else hoa.MAX_EDGES
    return picture(drawn, trace, title, max_edges or limit)


def _dot(drawn: Picture, prefix: str) -> str:
    import graphviz

    if not re.fullmatch(r"[\w-]*", prefix):
        raise Error(f"A prefix of ids has only letters, digits, _ and -, unlike {prefix!r}.")

    def label(lines: list[str]) -> str:
        # Graphviz reads backslashes and HTML entities even in plain labels.
        plain = (re.sub(r"&(?=[#\w])", "&amp;", line.replace("\\", "\\\\")) for line in lines)
        return "\\n".join(plain)

    text = graphviz.nohtml
    dot = graphviz.Digraph("machine")
    # Graphviz leaves no room beside a loop for a wide label.
    loops = [arrow.lines for arrow in drawn.arrows if arrow.source == arrow.target]
    widest = max((len(line) for lines in loops for line in lines), default=0)
    gap = f"{max(0.4, 0.1 * min(widest, 40) - 1.2):.1f}"
    dot.attr(rankdir="LR", id=f"{prefix}machine", pad="0.15", nodesep="0.35", ranksep=gap)
    # Ranks take minutes when many edges cross many of them, as with a long deadline.
    size = len(drawn.states)
    tangled = size * (len(drawn.arrows) - len(loops) - size) > (1500 if size > 32 else 6000)
    places = _wheel(drawn) if tangled else {}
    if tangled:
        dot.attr(layout="neato", outputorder="edgesfirst")
    if drawn.title:
        dot.attr(
            label=text(label([*drawn.title, " "])), labelloc="t", fontname=_FONT, fontsize="13"
        )
    dot.attr("node", style="filled", fontname=_FONT, fontsize="12", margin="0.03", width="0.5")
    dot.attr("edge", fontname=_FONT, fontsize="11", arrowsize="0.7")
    dot.node("start", "", shape="point", style="invis", width="0.01", pos=places.get(-1))
    for state in drawn.states:
        wide = len(state.lines[0]) > 8
        dot.node(
            str(state.number),
            text(label(state.lines)),
            shape="doublecircle" if state.accepting else "ellipse" if wide else "circle",
            color=_TRACE if state.visited else _INK[state.tone],
            fillcolor=_CURRENT if state.current and state.tone == "plain" else _FILL[state.tone],
            penwidth="3" if state.current else "1.8" if state.visited else None,
            fontsize="10" if len(state.lines) > 1 else None,
            pos=places.get(state.number),
            id=f"{prefix}state-{state.number}",
            **{"class": "state"},
        )
    dot.edge("start", str(drawn.initial), color=_INK["plain"])
    looped = set()
    for arrow in with_few_loops(drawn.arrows, 2):
        pays = arrow.tone in ("good", "bad")
        side = "s" if arrow.source == arrow.target and arrow.source in looped else None
        if arrow.source == arrow.target:
            looped.add(arrow.source)
        dot.edge(
            str(arrow.source),
            str(arrow.target),
            text(label(arrow.lines)),
            color=_TRACE if arrow.taken else _INK[arrow.tone],
            fontcolor=_TRACE if arrow.taken and not pays else _INK[arrow.tone],
            penwidth="2.2" if arrow.taken else "1.7" if pays else None,
            tailport=side,
            headport=side,
            **{"class": f"from-{arrow.source} to-{arrow.target}"},
        )
    return str(dot.source)


def _wheel(drawn: Picture) -> dict[int, str]:
    """Fixed places: the most entered state is the hub, and -1 is where the start arrow begins."""
    ((hub, _),) = Counter(arrow.target for arrow in drawn.arrows).most_common(1)
    rim = [state.number for state in drawn.states if state.number != hub]
    radius = max(len(rim) * 0.25, len(drawn.arrows) * 0.05)
    turn = -2 * cmath.pi / (len(rim) + 1)
    places = {state: -cmath.rect(radius, turn * (i + 1)) for i, state in enumerate(rim)} | {hub: 0j}
    places[-1] = places[drawn.initial] - 1.5
    return {state: f"{z.real:z.2f},{z.imag:z.2f}!" for state, z in places.items()}


def _stamp(source: bytes) -> bytes:
    return b"cfpdsl " + hashlib.sha256(source).hexdigest()[:16].encode()


@cache
def _load_fonts() -> None:
    """pygraphviz's own fontconfig prints warnings about newer system settings when it starts."""
    import pygraphviz

    with open(os.devnull, "w") as nowhere, open(os.dup(2), "w") as stderr:
        os.dup2(nowhere.fileno(), 2)
        try:
            pygraphviz.AGraph(string="digraph { a }").draw(format="svg", prog="dot")
        finally:
            os.dup2(stderr.fileno(), 2)


def _lay_out(source: str, format: str) -> bytes:
    """The image, stamped with a digest of its DOT for `is_current`."""
    import pygraphviz

    with _GRAPHVIZ:
        _load_fonts()
        graph = pygraphviz.AGraph(string=source)
        if format == "png":
            graph.graph_attr.update(dpi="144", size="56,56")  # at most 8,064 pixels a side
        image: bytes = graph.draw(format=format, prog="dot")
        graph.close()
    stamp = _stamp(source.encode())
    if format == "svg":
        element = image[image.index(b"<svg") :]
        element = re.sub(rb"<g [^>]*>", lambda tag: tag[0].replace(b"&#45;", b"-"), element)
        return element.replace(b">", b">\n<!-- " + stamp + b" -->", 1)
    if format == "pdf":
        return image + b"%" + stamp + b"\n"
    return commented(image, stamp)


def _mermaid(drawn: Picture) -> str:
    def label(lines: list[str]) -> str:
        safe = (re.sub(r"[^\w !()=+,.-]|\b_|_\b", lambda m: f"#{ord(m[0])};", s) for s in lines)
        return '"' + ("<br>".join(safe) or " ") + '"'

    lines = ["flowchart LR", f"    start[{label(drawn.title)}] --> s{drawn.initial}"]
    styles = ["    style start fill:none,stroke:none"]
    for state in drawn.states:
        rings = 3 if state.accepting else 2
        lines.append(f"    s{state.number}{'(' * rings}{label(state.lines)}{')' * rings}")
        fill = _CURRENT if state.current and state.tone == "plain" else _FILL[state.tone]
        stroke = f"{_TRACE},stroke-width:3px" if state.visited else _INK[state.tone]
        styles.append(f"    style s{state.number} fill:{fill},color:#000,stroke:{stroke}")
    for i, arrow in enumerate(with_few_loops(drawn.arrows, 1), 1):
        lines.append(f"    s{arrow.source} -->|{label(arrow.lines)}| s{arrow.target}")
        if arrow.taken or arrow.tone in ("good", "bad"):
            stroke = _TRACE if arrow.taken else _INK[arrow.tone]
            styles.append(f"    linkStyle {i} stroke:{stroke},stroke-width:3px")
    return "\n".join([*lines, *styles, ""])
