"""Machines written edge by edge."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from cfpdsl.ops import Atom, Formula, MachineSpec
from cfpdsl.rm.bdd import Node
from cfpdsl.rm.limits import MAX_STATES, bounded_depth, too_many_states
from cfpdsl.rm.machine import RewardMachine
from cfpdsl.rm.progression import Compiler
from cfpdsl.rm.table import TransitionTable, cutter

Choice = tuple[Iterable[tuple[Formula, int]], int]
"""A state's (guard, leaf) pairs, where the first match wins, and the leaf if none matches."""


def tabulate(atoms: tuple[Atom, ...], choices: Sequence[Choice]) -> TransitionTable:
    """The table that makes each state's choice."""
    if len(choices) > MAX_STATES:
        raise too_many_states()
    compiler = Compiler(atoms)
    bdd, depth = compiler.bdd, len(atoms)
    nodes: dict[Node, int] = {}
    cut = cutter(bdd, depth, lambda f: bdd.nodes[f][0] - depth, nodes)
    roots = []
    with bounded_depth():
        for guarded, otherwise in choices:
            choice = bdd.node(depth + otherwise)
            for guard, leaf in reversed(list(guarded)):
                choice = bdd.ite(compiler.condition(guard), bdd.node(depth + leaf), choice)
            roots.append(cut(choice))
    return TransitionTable(atoms, list(nodes), roots)


def direct_machine(spec: MachineSpec) -> RewardMachine:
    """State 0 is the initial one. If the machine can end, its last state is that end."""
    listed = dict.fromkeys([spec.initial, *(state for edge in spec.edges for state in edge[:2])])
    number = {state: i for i, state in enumerate(listed)}
    end = len(number)
    outcomes = [(state, 0.0) for state in range(end)]
    leaves = {outcome: leaf for leaf, outcome in enumerate([*outcomes, (end, 0.0)])}
    guarded: list[list[tuple[Formula, int]]] = [[] for _ in number]
    terminal = {number.get(state) for state in spec.terminal}
    for source, target, guard, paid in spec.edges:
        if number[source] not in terminal:
            leaf = leaves.setdefault((number[target], paid), len(leaves))
            guarded[number[source]].append((guard, leaf))
    stays = spec.missing == "stay"
    choices = [(edges, s if stays or s in terminal else end) for s, edges in enumerate(guarded)]
    table, outcomes, names = tabulate(spec.atoms, choices), list(leaves), list(map(str, number))
    if end in table.leaves():
        table = TransitionTable(table.atoms, table.nodes, [*table.roots, ~end])
        names.append("(ended)")
    else:
        outcomes[end] = (0, 0.0)  # no letter selects this leaf
    ends = (0.0,) * len(names)
    return RewardMachine("numeric", table, tuple(outcomes), ends, spec, spec.name, None, (*names,))
