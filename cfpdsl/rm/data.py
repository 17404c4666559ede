"""Reward machines as plain data, for saved results."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from math import isfinite
from typing import Any

from cfpdsl.errors import Error
from cfpdsl.ops import COMPARISONS, Atom, Formula, MachineSpec, Soft, Term
from cfpdsl.ops.terms import rounded
from cfpdsl.ops.values import plain_name, plain_value
from cfpdsl.rm.dfa import DFA
from cfpdsl.rm.machine import RewardMachine, reward_machine
from cfpdsl.rm.table import TransitionTable

_ARITY = (
    dict.fromkeys(("true", "false", "last", "atom"), 0)
    | dict.fromkeys(("not", "X", "WX", "F", "G", "at_least", "at_most"), 1)
    | dict.fromkeys(("previously", "once", "historically"), 1)
    | dict.fromkeys(("and", "or", "xor", "implies", "iff", "U", "R", "W", "since"), 2)
)


def to_data(machine: RewardMachine) -> dict[str, Any]:
    table, source = (machine.dfa or machine).table, machine.source
    levels = {label: level for level, label in enumerate(table.labels)}
    data: dict[str, Any] = {
        "name": machine.given_name,
        "kind": machine.kind,
        "atoms": list(map(_atom_data, table.atoms)),
        "nodes": [list(node) for node in table.nodes],
        "roots": list(table.roots),
    }
    if machine.boolean:
        data["accepting"] = sorted(machine.accepting)
    else:
        data["outcomes"] = _listed(machine.outcomes)
        data["end_rewards"] = list(machine.end_rewards)
        data["state_names"] = list(machine.state_names)
    if isinstance(source, MachineSpec):
        edges = [[s, t, _rows(guard, levels), paid] for s, t, guard, paid in source.edges]
        data["source"] = [source.initial, edges, list(source.terminal), source.missing]
    elif source is not None:
        data["source"] = _rows(source.body if isinstance(source, Soft) else source, levels)
    return data


def _atom_data(atom: Atom) -> list[Any]:
    if atom.kind == "compare":
        return [atom.kind, atom.relation, atom.value, _term_data(atom.term)]
    return [atom.kind, atom.name, _listed(atom.value), _listed(atom.domain)]


def _term_data(term: Term) -> list[Any]:
    """The constant, then [part, coefficient] for each part."""
    return [
        term.constant,
        *([p if isinstance(p, str) else _term_data(p), w] for p, w in term.parts),
    ]


def _listed(value: Any) -> Any:
    return list(map(_listed, value)) if isinstance(value, tuple) else value


def _rows(formula: Formula, levels: Mapping[str, int]) -> list[list[Any]]:
    """Each node as [operator, earlier rows, its atom's level or its bound]."""
    rows: list[list[Any]] = []

    def add(node: Formula, args: list[int]) -> int:
        rows.append([node.op, args, levels[node.atom.label] if node.atom else node.bound])
        return len(rows) - 1

    formula.fold(add)
    return rows


def from_data(data: Mapping[str, Any]) -> RewardMachine:
    try:
        return _machine(data)
    except (ArithmeticError, LookupError, RecursionError, TypeError, ValueError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise Error(f"The saved machine is damaged: {cause}.") from None


def _need(condition: object, what: str) -> None:
    if not condition:
        raise ValueError(f"bad {what}")


def _index(value: Any, start: int, stop: int, what: str) -> int:
    _need(type(value) is int and start <= value < stop, what)
    return int(value)


def _number(value: Any) -> float:
    _need(type(value) in (int, float) and isfinite(value), "number")
    return float(value)


def _atom(kind: Any, name: Any, value: Any, more: Any) -> Atom:
    if kind == "reward":  # as the first version of the format has it
        kind, more = "compare", [0, ["reward", 1]]
    _need(isinstance(name, str) and (kind != "compare" or name in COMPARISONS), "atom")
    if kind == "compare":
        return Atom.comparison(_term(more), name, rounded(_number(value)))
    return Atom(
        kind, name, None if kind == "prop" else plain_value(value), (*map(plain_value, more),)
    )


def _term(data: Any) -> Term:
    constant, *parts = data
    _need(parts, "term")
    read = (
        (_term(p) if isinstance(p, list) else plain_name(p), rounded(_number(w))) for p, w in parts
    )
    return Term(tuple(read), rounded(_number(constant)))


def _formula(rows: Any, atoms: tuple[Atom, ...], name: str | None = None) -> Formula:
    made: list[Formula] = []
    for op, indices, extra in rows:
        args = [made[_index(i, 0, len(made), "formula")] for i in indices]
        _need(len(args) == _ARITY.get(op) or (op in ("and", "or") and len(args) > 2), "formula")
        if op == "atom":
            made.append(Formula(op, atom=atoms[_index(extra, 0, len(atoms), "atom")]))
        elif op in ("at_least", "at_most") or (op in ("F", "G") and extra is not None):
            made.append(Formula(op, args, bound=_index(extra, 0, 1 << 30, "bound")))
        else:
            made.append(Formula(op, args))
    return made[-1] if name is None else made[-1].named(name)


def _table(data: Mapping[str, Any], leaves: int) -> TransitionTable:
    atoms = tuple(_atom(*atom) for atom in data["atoms"])
    _need(len(set(atoms)) == len(atoms), "atoms")
    nodes: list[tuple[int, int, int]] = []
    for level, low, high in data["nodes"]:
        _index(level, 0, len(atoms), "node")
        for child in (low, high):
            _need(_index(child, -leaves, len(nodes), "node") < 0 or nodes[child][0] > level, "node")
        nodes.append((level, low, high))
    _need(data["roots"], "states")
    return TransitionTable(
        atoms, nodes, [_index(at, -leaves, len(nodes), "state") for at in data["roots"]]
    )


def _machine(data: Mapping[str, Any]) -> RewardMachine:
    name, kind, count = data["name"], data["kind"], len(data["roots"])
    _need(name is None or isinstance(name, str), "name")
    if kind not in ("soft", "numeric"):
        table = _table(data, count)
        accepting = frozenset(_index(s, 0, count, "accepting state") for s in data["accepting"])
        dfa = DFA(table, accepting, None, name)
        _need(dfa.kind == kind, "kind")
        if "source" in data:
            dfa = replace(dfa, formula=_formula(data["source"], table.atoms, name))
        return reward_machine(dfa)
    outcomes = tuple((_index(s, 0, count, "state"), _number(r)) for s, r in data["outcomes"])
    table, ends = _table(data, len(outcomes)), tuple(map(_number, data["end_rewards"]))
    names = tuple(data["state_names"])
    _need(len(ends) == count, "end rewards")
    _need(len(names) in (0, count) and all(isinstance(n, str) for n in names), "state names")
    source: Soft | MachineSpec
    if kind == "soft":
        source = Soft(_formula(data["source"], table.atoms), name)
    else:
        initial, edges, terminal, missing = data["source"]
        _need(all(isinstance(state, int | str) for state in [initial, *terminal]), "state")
        read = tuple((s, t, _formula(guard, table.atoms), paid) for s, t, guard, paid in edges)
        source = MachineSpec(name, initial, read, tuple(terminal), missing)
    return RewardMachine(kind, table, outcomes, ends, source, name, None, names)
