"""The rules about one formula."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache, reduce

from cfpdsl import ops
from cfpdsl.errors import Finding, Span, shorten
from cfpdsl.ops import FALSE, LAST, TRUE, WX, F, Formula, G, Soft, X, polarities, weaken
from cfpdsl.ops.linear import OPPOSITE
from cfpdsl.rm import to_dfa, witness
from cfpdsl.rm.product import independent
from cfpdsl.rm.search import WitnessSearch
from cfpdsl.spec import Entry, format_trace

MAX_STEPS = 200_000
"""Of the search for parts with no effect. Each trial also counts the size of its machine."""

Path = tuple[int, ...]
_NO_STEP = (
    "No step leads to the first letter, so did(), `action` and `reward` atoms are false there."
)


def mention(entry: Entry) -> str:
    """The entry, as a message names it."""
    return "the goal" if entry.role == "goal" else f"`{shorten(entry.title)}`"


def conjuncts(formula: Formula) -> tuple[Formula, ...]:
    return formula.args if formula.op == "and" else (formula,)


def lasting(length: int) -> Formula:
    """That the trace has exactly so many letters."""
    long_enough = G(~LAST, within=length - 2) if length > 1 else TRUE
    return long_enough & F(LAST, within=length - 1)


def unsatisfiable(entry: Entry, formula: Formula | None) -> Finding:
    """The error for a preference that no trace satisfies, at the narrowest place to blame."""
    message = f"no trace satisfies {mention(entry)}"
    if formula is None:
        return Finding("E201", message, entry.span)
    part = next((part for part in conjuncts(formula) if not witness(part)), formula)
    hint = _first_letter_fix(part)
    if not hint and witness(weaken(formula)):
        hint = f"Every episode ends, and X fails at its last step. Try {_quoted(weaken(formula))}."
    elif not hint and part.op == "G":
        hint = "G includes the last step, where nothing can be left for later."
        hint *= part.args[0].future
    return Finding("E201", message, _place(entry, part), hint)


def always_true(entry: Entry, formula: Formula | None) -> Finding:
    hint = "It rules nothing out."
    if formula is not None and _of_steps(formula) and witness(X(~formula)):
        hint = f"{_NO_STEP} To start after it, write {_quoted(X(formula))}."
    return Finding("W201", f"every trace satisfies {mention(entry)}", entry.span, hint)


def soft_findings(entry: Entry, soft: Soft) -> Iterator[Finding]:
    if not witness(soft.body) and _of_steps(soft.body) and witness(X(soft.body)):
        opposite = _opposite(soft.body)
        fix = "what must not happen, as in `soft(G !did(up))`"
        if opposite is not None:
            fix = _quoted(ops.soft(G(opposite)))
        message = f"{mention(entry)} counts a violation at the first step of every run"
        yield Finding("W207", message, entry.span, f"{_NO_STEP} Write {fix}.")
    elif not witness(soft.body):
        message = f"every step of every run violates {mention(entry)}"
        yield Finding("E201", message, entry.span)
    else:
        yield from strong_next(entry, G(soft.body))


def first_state_only(entry: Entry, formula: Formula) -> Finding:
    kind = "future" if formula.past else "temporal"
    hint = f"For every step write {_quoted(G(formula))}, and for some step {_quoted(F(formula))}."
    message = f"{mention(entry)} has no {kind} operator, so it speaks only of the first state"
    return Finding("W206", message, entry.span, hint)


def strong_next(entry: Entry, formula: Formula) -> Iterator[Finding]:
    """Where a strong X fails a trace only because it ends.

    A part that asks for something to be achieved, like F(a & X b), means just that, and is left be.
    """
    parts = conjuncts(formula)
    for i, part in enumerate(parts):
        weak = weaken(part)
        if weak is part or to_dfa(part).kind in ("co-safe", "both"):
            continue
        if trace := witness(weak, *parts[:i], *parts[i + 1 :], failing=[part]):
            nexts = (node for _, node, sign in _occurrences(part) if (node.op, sign) == ("X", 1))
            span = next((entry.parts[id(n)] for n in nexts if id(n) in entry.parts), entry.span)
            message = f"{mention(entry)} can fail only because the episode ends"
            hint = (
                f"X needs a next step, so {shorten(format_trace(trace, formula.atoms))} fails. "
                "If the episode may end there, write WX."
            )
            yield Finding("N201", message, span, hint)
            return


def idle_parts(entry: Entry, formula: Formula) -> Iterator[Finding]:
    """Operands that a constant can replace with no change of meaning, the largest ones only."""
    parts, search = list(conjuncts(formula)), WitnessSearch(MAX_STEPS)
    groups = independent(range(len(parts)), lambda i: to_dfa(parts[i]).subjects)
    linked = {i: group for group in groups for i in group}
    can_last = cache(lambda length: search.witness(formula, lasting(length)))

    def escapes(i: int, holding: Formula, failing: Formula) -> bool:
        """Whether a trace tells the two apart while the other parts hold.

        Those that share no name with this one can only object to the trace's length.
        """
        for others in (linked[i], range(len(parts))):
            search.spend(len(others))
            given = (parts[j] for j in others if j != i)
            trace = search.witness(holding, *given, failing=[failing])
            if not trace or len(others) == len(parts) or can_last(len(trace)):
                break
        return bool(trace)

    for i in reversed(range(len(parts))):
        idle = set[Path]()
        cost = len(to_dfa(parts[i]).table.nodes) + parts[i].size
        cost += parts[i].size * parts[i].depth // 10  # each level may rework all those below it
        for path, node, sign in _occurrences(parts[i]):
            if path[:-1] in idle or (path and id(node) not in entry.parts):
                idle.add(path)  # reported already, or written elsewhere under a `let`
                continue
            parent = reduce(lambda f, k: f.args[k], path[:-1], parts[i]) if path else formula
            if len(parent.args) < 2 or node is formula or node.op in ("true", "false"):
                continue
            for constant in {"and": [TRUE], "or": [FALSE]}.get(parent.op, [TRUE, FALSE]):
                search.spend(cost)
                changed = _replace(parts[i], path, constant)
                looser = sign * (1 if constant is TRUE else -1)  # 0 if it may go either way
                if (looser >= 0 and escapes(i, changed, parts[i])) or (
                    looser <= 0 and escapes(i, parts[i], changed)
                ):
                    continue
                hint = f"It means the same with `{constant}` in its place."
                hint += f" {_first_letter_fix(node)}".rstrip()
                message = f"this part of {mention(entry)} has no effect"
                yield Finding("W205", message, _place(entry, node), hint)
                parts[i] = changed
                idle.add(path)
                break


def _occurrences(formula: Formula) -> Iterator[tuple[Path, Formula, int]]:
    """Each subformula with its path and polarity: parents first, and later operands first."""
    stack: list[tuple[Path, Formula, int]] = [((), formula, 1)]
    while stack:
        yield (found := stack.pop())
        path, node, sign = found
        for i, (arg, polarity) in enumerate(zip(node.args, polarities(node))):
            stack.append(((*path, i), arg, sign * polarity))


def _replace(formula: Formula, path: Path, new: Formula) -> Formula:
    above = [formula, *(formula := formula.args[i] for i in path)]
    for node, i in reversed(list(zip(above, path))):
        new = node.with_args([*node.args[:i], new, *node.args[i + 1 :]])
    return new


def _place(entry: Entry, part: Formula) -> Span:
    return entry.parts.get(id(part), entry.span)


def _quoted(pref: Formula | Soft) -> str:
    return f"`{shorten(str(pref), 100)}`"


def _of_steps(formula: Formula) -> bool:
    return any(atom.of_step for atom in formula.atoms)


def _opposite(formula: Formula) -> Formula | None:
    """For `reward > n`, the form that also holds in the first letter: `!(reward <= n)`."""
    atom = formula.atom
    if atom is None or not atom.of_step or atom.relation == "=":
        return None
    opposite = ops.Atom.comparison(atom.term, OPPOSITE[atom.relation], atom.value)
    return ~Formula("atom", atom=opposite)


def _first_letter_fix(formula: Formula) -> str:
    """The way out, if the formula is false only because it asks for a step before the first."""
    if not _of_steps(formula) or witness(formula) or not witness(X(formula)):
        return ""
    if formula.op != "G":
        return f"{_NO_STEP} To start after it, write {_quoted(X(formula))}."
    opposite = _opposite(formula.args[0])
    other = f"{_quoted(formula.with_args([opposite]))} or " if opposite is not None else ""
    return f"{_NO_STEP} Write {other}{_quoted(WX(formula))}."
