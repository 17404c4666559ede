"""Machines written edge by edge."""

from __future__ import annotations

from cfpdsl.ops import MachineSpec
from cfpdsl.rm.bdd import Node
from cfpdsl.rm.limits import MAX_STATES, bounded_depth, too_many_states
from cfpdsl.rm.machine import RewardMachine
from cfpdsl.rm.progression import Compiler
from cfpdsl.rm.table import TransitionTable, cutter


@bounded_depth()
def direct_machine(spec: MachineSpec) -> RewardMachine:
    """State 0 is the initial one. If the machine can end, its last state is that end.

    The leaf k, for each state k, leads there and pays nothing.
    """
    leaving, terminal, compiler = spec.leaving(), set(spec.terminal), Compiler(spec.atoms)
    number, end = {state: i for i, state in enumerate(leaving)}, len(leaving)
    if end > MAX_STATES:
        raise too_many_states()
    leaves = {(state, 0.0): state for state in range(end + 1)}
    bdd, depth, nodes, roots = compiler.bdd, len(compiler.atoms), dict[Node, int](), []
    cut = cutter(bdd, depth, lambda f: bdd.nodes[f][0] - depth, nodes)
    for state, indices in leaving.items():
        stays = spec.missing == "stay" or state in terminal
        choice = bdd.node(depth + (number[state] if stays else end))
        for i in () if state in terminal else reversed(indices):  # the first match wins
            _, target, guard, paid = spec.edges[i]
            leaf = leaves.setdefault((number[target], paid), len(leaves))
            choice = bdd.ite(compiler.condition(guard), bdd.node(depth + leaf), choice)
        roots.append(cut(choice))
    table = TransitionTable(spec.atoms, list(nodes), roots)
    outcomes, names = list(leaves), list(map(str, number))
    if end in table.leaves():
        table = TransitionTable(table.atoms, table.nodes, [*roots, ~end])
        names.append("(ended)")
    else:
        outcomes[end] = (0, 0.0)  # no letter selects this leaf
    ends = (0.0,) * len(names)
    return RewardMachine("numeric", table, tuple(outcomes), ends, spec, spec.name, None, (*names,))
