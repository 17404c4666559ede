"""A patch as the source of a Python function. The user's names appear in it only as literals."""

from __future__ import annotations

import keyword
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from cfpdsl.errors import Error, printable
from cfpdsl.files import StrPath, write_atomic
from cfpdsl.ops import PROPOSED, AsIf, Atom, Clamp, Formula, Term, variable_path
from cfpdsl.sim.patch import Patch, atoms_of, is_proposed, names_of

_TAKEN = {"obs", "policy", "memory", "labels", "reward", "action", "mask", PROPOSED, "chosen"}
_TAKEN |= {"np", "copy", "abs", "min", "max", "float", "bool", "seen", "patched", "numbers"}
_RELATIONS = {"xor": "!=", "iff": "==", "implies": "<="}
_ARGUMENTS = {
    "memory": "an empty dict, made anew for each episode",
    "labels": "the value of each of these labels, by name: {}",
    "reward": "the last step's reward, or None at reset",
    "action": "the last action taken, or None at reset",
    "mask": "for each action, whether it may be taken",
}
_WITH = """\
def _with(whole, keys, value):
    if not keys:
        return round(value) if isinstance(whole, numbers.Integral) else value
    parts = list(whole) if isinstance(whole, tuple) else copy.copy(whole)
    parts[keys[0]] = _with(whole[keys[0]], keys[1:], value)
    return tuple(parts) if isinstance(whole, tuple) else parts
"""


def to_python(patch: Patch, path: StrPath | None = None) -> str:
    """The function `patched(obs, policy, ...)`, with only those further arguments that it needs."""
    text = _Writer(patch).source()
    if path is not None:
        write_atomic(path, text)
    return text


def _index(keys: Sequence[Any]) -> str:
    return "".join(f"[{key!r}]" for key in keys)


class _Writer:
    def __init__(self, patch: Patch) -> None:
        self.patch = patch
        self.imports: set[str] = set()
        self.arguments: set[str] = set()
        self.lines: list[str] = []
        self.past: dict[Formula, str] = {}
        self.locals = {
            name: name
            for name in patch.places
            if name.isascii() and name.isidentifier() and name[0] != "_"
            if not (keyword.iskeyword(name) or name in _TAKEN)
        }

    def source(self) -> str:
        patch = self.patch
        read = {name for atom in atoms_of(patch.rules) for name in names_of(atom)}
        for name in filter(read.__contains__, self.locals):
            self.lines.append(f"{name} = float(obs{_index(patch.places[name].keys)})")
        self.lines.append(f"{PROPOSED} = policy(obs)")
        guards = [rule.guard.fold(self.node) for rule in patch.rules]
        for rule, guard, taken in zip(patch.rules, guards, patch.taken):
            guard = guard[1:-1] if rule.guard.op in ("and", "or") else guard
            self.lines += [f"# {printable(str(rule))}", f"if {guard}:"]
            self.lines += [f"    {line}" for line in self.effect(rule.effect, taken)]
        self.lines.append(f"return {PROPOSED}")
        more = [name for name in _ARGUMENTS if name in self.arguments]
        names = printable(ascii(patch.labelled))
        notes = [f"# {name}: {_ARGUMENTS[name].format(names)}" for name in more]
        body = ['"""The action of `policy`, unless a rule overrides it."""', *notes, *self.lines]
        imports = "".join(f"import {name}\n" for name in sorted(self.imports))
        head = f"def patched({', '.join(['obs', 'policy', *more])}):\n"
        parts = [imports, head + "".join(f"    {line}\n" for line in body)]
        return "\n\n".join(filter(None, [*parts, _WITH * ("copy" in self.imports)]))

    def variable(self, name: str) -> str:
        root, keys = variable_path(name)
        if name in self.patch.places:
            return self.locals.get(name) or f"float(obs{_index(self.patch.places[name].keys)})"
        if root in (PROPOSED, "action", "reward"):
            self.arguments.add(root)
            return f"float({root}{_index(keys)})"
        self.arguments.add("labels")
        return f"labels[{name!r}]"

    def term(self, term: Term) -> str:
        text = ""
        for part, weight in term.parts:
            inner = self.variable(part) if isinstance(part, str) else f"abs({self.term(part)})"
            factor = "" if abs(weight) == 1 else f"{abs(weight)!r} * "
            text += f" {'-' if weight < 0 else '+'} {factor}{inner}"
        if term.constant or not text:
            text += f" {'-' if term.constant < 0 else '+'} {abs(term.constant)!r}"
        return "-" * (text[1] == "-") + text[3:]

    def literal(self, action: Any) -> str:
        if not isinstance(action, np.ndarray):
            if not isinstance(action, int):
                raise Error("Only actions that are numbers or arrays can be exported.")
            return repr(action)
        self.imports.add("numpy as np")
        return f"np.array({action.tolist()!r}, {action.dtype.name!r})"

    def atom(self, atom: Atom) -> str:
        if atom.kind == "prop":
            return f"bool({self.variable(atom.name)})"
        if atom.kind == "compare":
            relation = "==" if atom.relation == "=" else atom.relation
            text = f"{self.term(atom.term)} {relation} {atom.value!r}"
            roots = {variable_path(name)[0] for name in atom.variables} & {"reward", "action"}
            return "".join(f"{root} is not None and " for root in sorted(roots)) + text
        if atom.kind == "value" and not is_proposed(atom) and atom.name != "action":
            return f"{self.variable(atom.name)} == {atom.value!r}"
        subject = PROPOSED if is_proposed(atom) else "action"
        self.arguments.add(subject)
        action = self.literal(self.patch.action(atom.value))
        return (
            f"np.array_equal({subject}, {action})" if "np" in action else f"{subject} == {action}"
        )

    def node(self, node: Formula, args: list[str]) -> str:
        op = node.op
        if node.atom:
            text = self.atom(node.atom)
            return f"({text})" if " and " in text else text
        if not args:
            return str(op == "true")
        if op == "not":
            return f"not {args[0]}"
        if op in ("and", "or"):
            return f"({f' {op} '.join(args)})"
        if op in _RELATIONS:
            return f"(({args[0]}) {_RELATIONS[op]} ({args[1]}))"
        if node not in self.past:
            self.arguments.add("memory")
            slot = len(self.past)
            name = self.past[node] = f"_{op}{slot}"
            was = f"memory.get({slot}, {op == 'historically'})"
            self.lines.append(
                f"{name}, memory[{slot}] = {was}, {args[0]}"
                if op == "previously"
                else f"{name} = memory[{slot}] = "
                + {
                    "once": f"{args[0]} or {was}",
                    "historically": f"{args[0]} and {was}",
                    "since": f"{args[-1]} or ({args[0]} and {was})",
                }[op]
            )
        return self.past[node]

    def effect(self, effect: Any, taken: Any) -> list[str]:
        lines = []
        if isinstance(effect, Clamp):
            self.imports.add("numpy as np")
            part, action = ":" if effect.index is None else effect.index, "chosen"
            lines = [
                f"chosen = np.array({PROPOSED}, np.result_type({PROPOSED}, 'float32'))",
                f"chosen.flat[{part}] = np.clip(chosen.flat[{part}], {effect.low}, {effect.high})",
            ]
        elif isinstance(effect, AsIf):
            if self.patch.remembering:
                raise Error(
                    f"`{effect}` would call `policy` twice in a step, and this one has a memory, "
                    "which would then be a step ahead. Run the patch with `start()`."
                )
            self.imports |= {"copy", "numbers"}
            action, seen = "policy(seen)", "obs"
            for name, term in effect.changes:
                (keys, low, high), value = self.patch.places[name], self.term(term)
                value = f"max({value}, {low!r})" if math.isfinite(low) else value
                value = f"min({value}, {high!r})" if math.isfinite(high) else value
                lines.append(f"seen = _with({seen}, {list(keys)!r}, {value})")
                seen = "seen"
        else:
            action = self.literal(taken)
        if not self.patch.masked:
            return [*lines, f"return {action}"]
        if not isinstance(self.patch.actions.like, int):
            raise Error("A patch with action masks can be exported only for a `Discrete` space.")
        self.arguments.add("mask")
        start = min(self.patch.actions.columns or self.patch.actions.values)
        allowed = f"mask[chosen{f' - {start}' * bool(start)}]"
        return [*lines, f"chosen = {action}", f"return chosen if {allowed} else {PROPOSED}"]
