"""Preferences read aloud, so that their writer can tell whether they say what was meant."""

from __future__ import annotations

from cfpdsl.errors import counted
from cfpdsl.ops import Atom, Clamp, Do, Effect, Formula, G, Return, Rule, Soft
from cfpdsl.ops.printing import ASCII

MAX_WORDED = 80  # past this many operators and names, prose is harder to read than the formula
_COMPARED = {"<": "below ", "<=": "at most ", ">": "above ", ">=": "at least ", "=": ""}
_PAST = {
    "previously": "{} at the step before",
    "once": "{} then or earlier",
    "historically": "at every step so far, {}",
    "since": "{1} then or earlier, and at every step since, {0}",
}
_CONSTANTS = {
    "true": ("anything goes", "the impossible happens"),
    "false": ("the impossible happens", "anything goes"),
    "last": ("the episode ends there", "the episode goes on"),
}


def english(pref: object) -> str:
    """One sentence that says what a preference or a rule asks. Parentheses group its parts."""
    if isinstance(pref, Return):
        part = "" if pref.component is None else f"[{pref.component}]"
        return f"The more reward{part} from the environment, the better."
    formula = pref.body if isinstance(pref, Soft) else pref
    formula = pref.guard if isinstance(pref, Rule) else formula
    if not isinstance(formula, Formula):
        return "A machine given by its edges."
    if formula.size > MAX_WORDED:
        return "(Too long to put into words.)"
    if isinstance(pref, Rule):
        where = (
            "Where no earlier rule fires" if formula.op == "true" else f"Where {_clause(formula)}"
        )
        return f"{where}, {_effect(pref.effect)}."
    if isinstance(pref, Soft):
        return f"Count one violation for each step at which {_clause(~formula)}."
    text = _clause(formula, first=True)
    if formula.op not in ("F", "G", "at_least", "at_most") or (
        formula.bound is not None and formula.op == "F"
    ):
        return f"From the start, {text}." if _spans(formula) else f"At the first step, {text}."
    return f"{text[0].upper()}{text[1:]}."


def _effect(effect: Effect) -> str:
    if isinstance(effect, Do):
        return f"take the action {ASCII.value(effect.action)}"
    if isinstance(effect, Clamp):
        part = "each part" if effect.index is None else f"part {effect.index}"
        return f"keep {part} of the action between {effect.low} and {effect.high}"
    changes = (f"{ASCII.variable(name)} were {term}" for name, term in effect.changes)
    return f"do what the policy would if {' and '.join(changes)}"


def _spans(formula: Formula) -> bool:
    return any(node.op in ("F", "G", "U", "R", "W") for node in formula.walk())


def _atom(atom: Atom, negated: bool) -> str:
    verb = "is not" if negated else "is"
    if atom.kind == "prop":
        return f"{atom} {'does not hold' if negated else 'holds'}"
    if atom.kind == "compare":
        subject = f"the {atom.name}" if atom.name in ("reward", "action") else atom.name
        return f"{subject} {verb} {_COMPARED[atom.relation]}{atom.value}"
    subject = "the action" if atom.kind == "did" else ASCII.name(atom.name)
    return f"{subject} {verb} {ASCII.value(atom.value)}"


def _simple(f: Formula) -> bool:
    return not f.args or (f.op == "not" and _simple(f.args[0]))


def _part(f: Formula, first: bool = False) -> str:
    """A clause that can stand beside another."""
    text = _clause(f, first)
    return text if _simple(f) else f"({text})"


def _clause(f: Formula, first: bool = False) -> str:
    """`first` is whether the formula is read at the first step, so that "then" has no meaning."""
    op, args = f.op, f.args
    if _simple(f):
        negated = False
        while f.args:
            f, negated = f.args[0], not negated
        return _atom(f.atom, negated) if f.atom else _CONSTANTS[f.op][negated]
    if op == "not" and args[0].op == "implies":
        return f"{_part(args[0].args[0], first)} but {_part(~args[0].args[1], first)}"
    if op == "not" and args[0].op == "U":
        (a, b), on = map(_part, args[0].args), "" if first else " from then on"
        return f"there is no step{on} at which {b} and before which {a} throughout"
    if op == "not" and args[0].op == "F" and args[0].bound is None:
        return _clause(G(~args[0].args[0]), first)
    if op == "not" and args[0].op == "once":
        return f"there is no step so far at which {_clause(args[0].args[0])}"
    if op == "not":
        return f"it is not so that {_part(args[0], first)}"
    if op in ("and", "or"):
        return f" {op} ".join(_part(arg, first) for arg in args)
    if op in ("implies", "iff", "xor"):
        form = {"implies": "if {} then {}", "iff": "{} exactly when {}"}
        return form.get(op, "either {} or {}, but not both").format(
            *(_part(a, first) for a in args)
        )
    if op in ("U", "W", "R"):
        a, b = map(_part, args)
        if op == "R":
            return f"{b} up to and including the first step at which {a}, or else to the end"
        return f"{a} until {b}, " + ("which must happen" if op == "U" else "or else to the end")
    if op in _PAST:
        return _PAST[op].format(*map(_part, args))
    if op == "X" and args[0].op == "F" and args[0].bound is None:
        return f"at some later step, {_clause(args[0].args[0])}"
    if op == "WX" and args[0].op == "G" and args[0].bound is None:
        return f"at every later step, {_clause(args[0].args[0])}"
    if op in ("X", "WX"):
        n, inner = 0, f
        while inner.op == op:
            n, inner = n + 1, inner.args[0]
        when = "at the next step" if n == 1 else f"{n} steps later"
        weak = ", unless the episode ends first" * (op == "WX")
        if _simple(inner):
            return f"{_clause(inner)} {when}{weak}"
        return f"{when}{weak}, {_clause(inner)}"
    return _over_time(f, first)


def _over_time(f: Formula, first: bool) -> str:
    """F, G and the counts."""
    (body,), on = f.args, "" if first else " from then on"
    if f.op in ("at_least", "at_most"):
        count = f"{f.bound} or {'more' if f.op == 'at_least' else 'fewer'} steps"
        return f"there are {count}{on} at which {_clause(body)}"
    if f.bound is not None:
        now, span = "at the start" if first else "at that step", counted(f.bound, "step")
        if f.op == "F":
            return f"{_part(body)} at once or within {span}"
        return f"{now} and for {span} more, as far as the episode goes, {_clause(body)}"
    if {f.op, body.op} == {"F", "G"} and body.bound is None:
        return f"at the last step, {_clause(body.args[0])}"  # on a finite trace, both mean this
    if f.op == "F" and _simple(body) and not first:
        return f"{_clause(body)} then or later"
    if f.op == "F":
        return f"{'at some step' if first else 'then or later'}, {_clause(body)}"
    if body.op == "not":
        return f"there is no step{on} at which {_clause(body.args[0])}"
    if body.op == "implies":
        return f"{'' if first else 'from then on, '}whenever {_part(body.args[0])}, " + _clause(
            body.args[1]
        )
    return f"at every step{on}, {_clause(body)}"
