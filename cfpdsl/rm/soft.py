"""Machines that pay -1 for each position at which a formula fails.

Each position starts a run of the formula's DFA. A state is how many undecided runs are in each
state of that DFA, and a run is paid for when it fails, or when the episode ends.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from cfpdsl.errors import Error, LimitError
from cfpdsl.ops import Soft
from cfpdsl.rm.bdd import Node
from cfpdsl.rm.dfa import compile_formula
from cfpdsl.rm.limits import MAX_NODES, MAX_STATES, bounded_depth
from cfpdsl.rm.machine import RewardMachine
from cfpdsl.rm.table import Table

Runs = tuple[tuple[int, int], ...]
"""Sorted pairs: a reference into the DFA's table, and how many runs are there."""

_MAX_WORK = 2 * MAX_NODES


def _gather(runs: Iterable[tuple[int, int]]) -> Runs:
    counts: dict[int, int] = {}
    for at, count in runs:
        counts[at] = counts.get(at, 0) + count
    return tuple(sorted(counts.items()))


def soft_machine(soft: Soft) -> RewardMachine:
    dfa = compile_formula(soft.body)
    tests, starts = dfa.table.nodes, dfa.table.roots
    failed = {~sink for sink in dfa.sinks - dfa.accepting}
    nodes: list[Node] = []
    waiting: list[Runs] = [()]
    numbers: dict[Runs, int] = {(): 0}
    outcomes: dict[tuple[int, float], int] = {}
    done: dict[Runs, int] = {}
    roots, unexplored, work = [0], [0], 0

    def arrive(runs: Runs) -> int:
        undecided = tuple(run for run in runs if ~run[0] not in dfa.sinks)
        if undecided not in numbers:
            if any(count > len(starts) for _, count in undecided):
                raise Error(
                    f"{soft} can't be counted: any number of steps may be waiting for their "
                    "verdict, and a finite machine can't remember them all. Give each F a "
                    "deadline, as in F(p, within=5), or use the strict form."
                )
            numbers[undecided] = len(waiting)
            unexplored.append(len(waiting))
            waiting.append(undecided)
            roots.append(0)
        paid = float(-sum(count for at, count in runs if at in failed))
        return ~outcomes.setdefault((numbers[undecided], paid), len(outcomes))

    def read(runs: Runs) -> int:
        nonlocal work
        if runs not in done:
            work += len(runs) + 4
            if len(waiting) > MAX_STATES or work > _MAX_WORK:
                raise LimitError(
                    f"counting the violations of {soft} is past the limit of {MAX_STATES:,} states "
                    "or of their total size: it must remember each step that still awaits its "
                    "verdict. Shorten the look-ahead, or use the strict form."
                )
            level = min((tests[at][0] for at, _ in runs if at >= 0), default=None)
            if level is None:
                done[runs] = arrive(runs)
            else:
                low = read(_branch(tests, runs, level, 1))
                high = read(_branch(tests, runs, level, 2))
                if low != high:
                    nodes.append((level, low, high))
                done[runs] = low if low == high else len(nodes) - 1
        return done[runs]

    with bounded_depth():
        while unexplored:  # depth first, which finds an endless queue soonest
            state = unexplored.pop()
            moved = [(starts[~at], n) for at, n in waiting[state]]
            roots[state] = read(_gather([(starts[0], 1), *moved]))
    ends = [float(-sum(n for at, n in runs if ~at not in dfa.accepting)) for runs in waiting]
    table = Table(dfa.atoms, nodes, roots)
    return RewardMachine("soft", table, tuple(outcomes), tuple(ends), soft, soft.name)


def _branch(tests: Sequence[Node], runs: Runs, level: int, side: int) -> Runs:
    """Where the runs go if the atom at `level` is false (side 1) or true (side 2)."""
    moved = [(tests[at][side] if at >= 0 and tests[at][0] == level else at, n) for at, n in runs]
    return _gather(moved)
