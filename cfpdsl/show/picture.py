"""What a machine's diagram shows, in any format."""

from __future__ import annotations

import re
from itertools import pairwise
from typing import NamedTuple

from cfpdsl.errors import Error, printable, shorten
from cfpdsl.ops import Trace, as_trace
from cfpdsl.rm import DFA, RewardMachine, edges


class State(NamedTuple):
    """`tone` is "good" or "bad" for a final verdict, "ended" for any other sink, else "plain"."""

    number: int
    lines: list[str]
    accepting: bool
    tone: str
    visited: bool
    current: bool


class Arrow(NamedTuple):
    """`tone` is "good" or "bad" by the reward's sign, "ended" for a sink's loop, else "plain"."""

    source: int
    target: int
    lines: list[str]
    tone: str
    taken: bool


class Picture(NamedTuple):
    title: list[str]
    initial: int
    states: list[State]
    arrows: list[Arrow]


def picture(
    machine: DFA | RewardMachine, trace: Trace | None, title: str | None, max_edges: int
) -> Picture:
    """The states and edges that some run can reach, with the trace's marked."""
    found = edges(machine, max_edges)
    visits, moves = _follow(machine, trace)
    for move in moves.keys() - {(e.source, e.target, e.reward) for e in found}:
        raise Error(
            f"Letter {moves[move][0]} of the trace (from 0) can't occur: a variable has exactly "
            "one of its values, and a step has one action and one reward."
        )
    sinks = {e.source for e in found if e.source == e.target and e.guard.op == "true"}
    sinks -= {e.source for e in found if e.reward}
    paying = machine if isinstance(machine, RewardMachine) else None
    states = []
    for s in dict.fromkeys(edge.source for edge in found):
        name = paying.state_names[s] if paying and paying.state_names else str(s)
        end = paying.end_reward(s) if paying else 0
        lines = [printable(shorten(name)), *([f"end: {_signed(end)}"] if end else [])]
        accepting = s in machine.accepting
        verdict = "ended" if paying and not paying.boolean else "good" if accepting else "bad"
        tone = verdict if s in sinks else "plain"
        states.append(State(s, lines, accepting, tone, s in visits, visits[-1:] == [s]))
    arrows = []
    for source, target, guard, paid in found:
        lines = _wrap(str(guard))
        if paid:
            lines.append(f"reward {_signed(paid)}")
        steps = moves.get((source, target, paid), [])
        if steps:
            lines.append("t = " + ", ".join(map(str, steps[:6])) + ", ..." * (len(steps) > 6))
        tone = "good" if paid > 0 else "bad" if paid else "ended" if source in sinks else "plain"
        arrows.append(Arrow(source, target, lines, tone, bool(steps)))
    return Picture(_title(machine, title), machine.initial, states, arrows)


def with_few_loops(arrows: list[Arrow], most: int) -> list[Arrow]:
    """A state has room for `most` loops, so the last of them stands for all the rest."""
    kept: list[Arrow] = []
    loops: dict[int, list[int]] = {}
    for arrow in arrows:
        mine = loops.setdefault(arrow.source, []) if arrow.source == arrow.target else []
        if len(mine) < most:
            mine.append(len(kept))
            kept.append(arrow)
        else:
            last = kept[mine[-1]]
            kept[mine[-1]] = last._replace(
                lines=[*last.lines, "— or —", *arrow.lines],
                tone=last.tone if last.tone == arrow.tone else "plain",
                taken=last.taken or arrow.taken,
            )
    return kept


def _follow(
    machine: DFA | RewardMachine, trace: Trace | None
) -> tuple[list[int], dict[tuple[int, int, float], list[int]]]:
    """The states that the trace visits, and at which letters it takes each edge."""
    if trace is None:
        return [], {}
    letters = as_trace(trace, machine.atoms)
    visits = [machine.initial, *machine.run(letters)]
    moves: dict[tuple[int, int, float], list[int]] = {}
    for i, (source, target) in enumerate(pairwise(visits)):
        paid = machine.step(source, letters[i])[1] if isinstance(machine, RewardMachine) else 0.0
        moves.setdefault((source, target, paid), []).append(i)
    return visits, moves


def _title(machine: DFA | RewardMachine, given: str | None) -> list[str]:
    if given is not None:
        return [printable(shorten(line, 200)) for line in given.splitlines()]
    source = machine.formula if isinstance(machine, DFA) else machine.source
    texts = [machine.name]
    if machine.given_name and source is not None and machine.kind != "numeric":
        texts.append(str(source))
    return [line for t in texts for line in _wrap(printable(shorten(t, 240)), 72)]


def _signed(reward: float) -> str:
    return f"{reward:+.12g}"


def _wrap(text: str, width: int = 30) -> list[str]:
    """Lines that give the text back when joined by spaces."""
    lines: list[str] = []
    for piece in re.split(r" (?=[&|] )", text):
        if lines and len(lines[-1]) + len(piece) < width:
            lines[-1] += " " + piece
        else:
            lines.append(piece)
    return lines
