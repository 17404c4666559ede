"""Machines that pay -1 for each position at which a formula fails.

Each position starts a run of the formula's DFA. A state is how many undecided runs are in each
state of that DFA, and a run is paid for when it fails, or when the episode ends.

A formula that looks at the past can't start afresh. Its DFA reads one more atom, which marks the
position to judge: one run reads the trace unmarked, and each position's run branches off from it.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from cfpdsl.errors import Error, LimitError
from cfpdsl.ops import Atom, Formula, Soft, U
from cfpdsl.rm.bdd import Node
from cfpdsl.rm.dfa import DFA, compile_formula
from cfpdsl.rm.limits import MAX_NODES, MAX_STATES, bounded_depth
from cfpdsl.rm.machine import RewardMachine
from cfpdsl.rm.table import TransitionTable

Runs = tuple[tuple[int, int], ...]
"""Sorted pairs: a reference into the DFA's table, and how many runs are there."""

_MAX_WORK = 2 * MAX_NODES


def _gather(runs: Iterable[tuple[int, int]]) -> Runs:
    counts: dict[int, int] = {}
    for at, count in runs:
        counts[at] = counts.get(at, 0) + count
    return tuple(sorted(counts.items()))


def _automaton(body: Formula) -> tuple[DFA, list[tuple[int, int]]]:
    """The DFA, and for each state where an unmarked and a marked letter are read."""
    if not body.past:
        dfa = compile_formula(body)
        return dfa, [(~0, root) for root in dfa.table.roots]
    mark = Formula("atom", atom=Atom("prop", ""))  # level 0, and no proposition has this name
    dfa = compile_formula(U(~mark, mark & body))
    tests, roots = dfa.table.nodes, dfa.table.roots
    return dfa, [tests[at][1:] if at >= 0 and not tests[at][0] else (at, at) for at in roots]


def soft_machine(soft: Soft) -> RewardMachine:
    dfa, forks = _automaton(soft.body)
    tests, starts, marks = dfa.table.nodes, dfa.table.roots, len(dfa.atoms) - len(soft.atoms)
    failed = {~sink for sink in dfa.sinks - dfa.accepting}
    nodes: list[Node] = []
    waiting: list[tuple[int, Runs]] = [(~0, ())]  # the unmarked run, and the others
    numbers = {waiting[0]: 0}
    outcomes: dict[tuple[int, float], int] = {}
    done: dict[tuple[int, Runs], int] = {}
    roots, unexplored, work = [0], [0], 0

    def arrive(unmarked: int, runs: Runs) -> int:
        state = unmarked, tuple(run for run in runs if ~run[0] not in dfa.sinks)
        if state not in numbers:
            if any(count > len(starts) for _, count in state[1]):
                raise Error(
                    f"{soft} can't be counted: any number of steps may be waiting for their "
                    "verdict, and a finite machine can't remember them all. Give each F a "
                    "deadline, as in F(p, within=5), or use the strict form."
                )
            numbers[state] = len(waiting)
            unexplored.append(len(waiting))
            waiting.append(state)
            roots.append(0)
        paid = float(-sum(count for at, count in runs if at in failed))
        return ~outcomes.setdefault((numbers[state], paid), len(outcomes))

    def read(unmarked: int, runs: Runs) -> int:
        nonlocal work
        key = unmarked, runs
        if key not in done:
            work += len(runs) + 4
            if len(waiting) > MAX_STATES or work > _MAX_WORK:
                raise LimitError(
                    f"counting the violations of {soft} is past the limit of {MAX_STATES:,} states "
                    "or of their total size: it must remember each step that still awaits its "
                    "verdict. Shorten the look-ahead, or use the strict form."
                )
            level = min((tests[at][0] for at, _ in ((unmarked, 1), *runs) if at >= 0), default=None)
            if level is None:
                done[key] = arrive(unmarked, runs)
            else:
                low = read(*_branch(tests, unmarked, runs, level, 1))
                high = read(*_branch(tests, unmarked, runs, level, 2))
                if low != high:
                    nodes.append((level - marks, low, high))
                done[key] = low if low == high else len(nodes) - 1
        return done[key]

    with bounded_depth():
        while unexplored:  # depth first, which finds an endless queue soonest
            state = unexplored.pop()
            unmarked, marked = forks[~waiting[state][0]]
            moved = [(forks[~at][1], n) for at, n in waiting[state][1]]
            roots[state] = read(unmarked, _gather([(marked, 1), *moved]))
    ends = [float(-sum(n for at, n in runs if ~at not in dfa.accepting)) for _, runs in waiting]
    table = TransitionTable(soft.atoms, nodes, roots)
    return RewardMachine("soft", table, tuple(outcomes), tuple(ends), soft, soft.name)


def _branch(
    tests: Sequence[Node], unmarked: int, runs: Runs, level: int, side: int
) -> tuple[int, Runs]:
    """Where the runs go if the atom at `level` is false (side 1) or true (side 2)."""
    (unmarked, _), *moved = [
        (tests[at][side] if at >= 0 and tests[at][0] == level else at, n)
        for at, n in ((unmarked, 1), *runs)
    ]
    return unmarked, _gather(moved)
