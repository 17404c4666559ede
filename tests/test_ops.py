"""Formulas: their meaning, their printing, and Python's operator traps."""

import copy
import enum
import pickle
import subprocess
import sys

import numpy as np
import pytest
from formula_strategies import formulas, traces
from hypothesis import given, settings

from cfpdsl.errors import Error, LimitError
from cfpdsl.ops import (
    MAX_BOUND,
    MAX_DEPTH,
    RETURN,
    TRUE,
    WX,
    F,
    G,
    U,
    X,
    all_of,
    at_most,
    did,
    machine,
    props,
    reward,
    soft,
    var,
    weaken,
)  # fmt: skip
from cfpdsl.rm import to_dfa, to_rm
from cfpdsl.spec import parse

a, b, c = props("a b c")
left = var("left", "served dirty")
quick = settings(max_examples=200, derandomize=True, deadline=None)


def textbook(f, trace, i):
    """The definition of LTLf with its quantifiers written out."""
    n = len(trace)

    def p(j):
        return textbook(f.args[0], trace, j)

    def q(j):
        return textbook(f.args[1], trace, j)

    def until():
        return any(q(j) and all(map(p, range(i, j))) for j in range(i, n))

    rest = range(i, n)
    window = rest if f.bound is None else rest[: f.bound + 1]
    return {
        "true": lambda: True,
        "false": lambda: False,
        "last": lambda: i == n - 1,
        "atom": lambda: f.atom.label in trace[i],
        "not": lambda: not p(i),
        "and": lambda: all(textbook(g, trace, i) for g in f.args),
        "or": lambda: any(textbook(g, trace, i) for g in f.args),
        "xor": lambda: p(i) != q(i),
        "iff": lambda: p(i) == q(i),
        "implies": lambda: not p(i) or q(i),
        "X": lambda: i + 1 < n and p(i + 1),
        "WX": lambda: i + 1 == n or p(i + 1),
        "F": lambda: any(map(p, window)),
        "G": lambda: all(map(p, window)),
        "U": until,
        "W": lambda: until() or all(map(p, rest)),
        "R": lambda: all(q(j) or any(map(p, range(i, j))) for j in rest),
        "previously": lambda: i > 0 and p(i - 1),
        "once": lambda: any(map(p, range(i + 1))),
        "historically": lambda: all(map(p, range(i + 1))),
        "since": lambda: any(q(j) and all(map(p, range(j + 1, i + 1))) for j in range(i + 1)),
        "at_least": lambda: sum(map(p, rest)) >= f.bound,
        "at_most": lambda: sum(map(p, rest)) <= f.bound,
    }[f.op]()


@quick
@given(formulas(), traces)
def test_holds_is_the_definition_and_weakening_only_helps(f, trace):
    assert f.holds(trace) is textbook(f, trace, 0)
    assert weaken(f).holds(trace) >= f.holds(trace)
    assert soft(G(f)).violations(trace) == [
        i for i in range(len(trace)) if not textbook(f, trace, i)
    ]


def test_strong_and_weak_next():
    assert G(a.implies(WX(b))).holds([{}, {"a"}])
    assert not G(a.implies(X(b))).holds([{"a"}])
    assert weaken(G(X(a).implies(X(b))) & ~X(c)) == G(X(a).implies(WX(b))) & ~X(c)


def test_traces_as_people_write_them():
    assert (a & ~b & (left == "dirty")).holds([{"a": np.True_, "b": False, "left": "dirty"}])
    assert X(a).holds([(), {a}])
    for bad in ([], ["a"], "a", [1], [{1}]):
        with pytest.raises(Error, match="A trace is"):
            a.holds(bad)


def test_three_notations():
    f = G((~a).implies(F(left == "dirty", within=2) | WX(b)))
    assert str(f) == "G(!a -> (F(left = dirty, within=2) | WX(b)))"
    assert f.unicode() == "□(¬a ⇒ (◇[≤2](left = dirty) ∨ ●b))"
    assert U(props("x_1"), X(a)).latex() == (
        r"\mathit{x\_1} \mathbin{\mathcal{U}} \bigcirc \mathit{a}"
    )
    assert [str(f) for f in (a & b & c, a & (b & c), ~~a)] == ["a & b & c", "a & (b & c)", "!!a"]


def test_labels_of_atoms():
    turn = enum.IntEnum("Turn", {"left": 0})
    made = [left == "dirty", var("room") == np.int64(2), did("up"), did(np.array([0, 1]))]
    made += [did(turn.left), reward <= -100.0, 0.5 < reward]  # noqa: SIM300
    assert [f.atom.label for f in made] == [
        "left=dirty", "room=2", "did(up)", "did((0, 1))", "did(0)", "reward<=-100", "reward>0.5",
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("code", "fix"),
    [
        ("a and b", "a & b"),
        ("a or b", r"a \| b"),
        ("not a", "~a"),
        ("a >> b", "implies"),
        ("G(a == b)", "misplaced =="),
        ("G(a == 'dirty')", "misplaced =="),
        ("True & a", "TRUE"),
        ("left == 'dirty' & a", "parentheses"),
        ("a & left == 'dirty'", "parentheses"),
        ("left == 'dirty' & left == 'served'", "parentheses"),
        ("reward <= -100 | a", "parentheses"),
        ("0 < reward < 5", "chain"),
        ("F('a')", "props"),
        ("F(props('a b'))", "Unpack"),
        ("G(left)", "Compare"),
        ("left == True", "props"),
        ("F(a, within=1.5)", "whole number"),
        ("at_most(a, 3)", "whole number"),
        ("soft(G(a)) & b", "of its own"),
        ("F(RETURN)", "of its own"),
    ],
)
def test_misuse_names_the_fix(code, fix):
    with pytest.raises(TypeError, match=fix):
        eval(code, globals() | {"at_most": at_most, "RETURN": RETURN})


def test_bad_values():
    with pytest.raises(Error, match="Did you mean 'dirty'"):
        left == "dirti"  # noqa: B015
    with pytest.raises(Error, match="form G"):
        soft(F(a))
    with pytest.raises(Error, match="temporal"):
        machine([(0, 1, F(a), 1)])
    with pytest.raises(Error, match="terminal state 7"):
        machine([(0, 1, TRUE, 1)], terminal=[7])


def test_a_formula_is_a_value():
    f = F(a).named("x")
    assert f == F(a) and hash(f) == hash(F(a)) and f != G(a) and f != F(a, within=1)
    assert pickle.loads(pickle.dumps(f)).name == "x"
    with pytest.raises(AttributeError):
        f.name = "y"


def test_a_pickle_hashes_right_in_another_process():
    code = "import pickle, sys; from cfpdsl.ops import F, props; "
    code += "assert pickle.load(sys.stdin.buffer) in {F(props('a'))}"
    subprocess.run([sys.executable, "-c", code], input=pickle.dumps(F(a)), check=True)


def test_nothing_recurses_up_to_the_limit():
    f = a
    for _ in range(MAX_DEPTH - 1):
        f = X(f)
    assert parse(str(f)) == parse(f.unicode()) == copy.deepcopy(f) == pickle.loads(pickle.dumps(f))
    assert not f.holds([{"a"}] * 50) and weaken(f).holds([{"a"}] * 50) and f.latex()
    with pytest.raises(LimitError, match="1,000"):
        X(f)


def test_size_and_bound_limits():
    assert all_of(props([f"p{i}" for i in range(5000)])).depth == 2
    with pytest.raises(LimitError, match="200,000"):
        f = a
        for _ in range(20):
            f = U(f, f)
    with pytest.raises(LimitError, match="100,000"):
        F(a, within=MAX_BOUND + 1)


@pytest.mark.parametrize(
    ("text", "letter", "holds"),
    [
        ("a", {"a": 1}, True),
        ("a", {"a": 0}, False),
        ("n = 1", {"n": 1.0}, True),
        ("n = (1, 2)", {"n": np.array([1, 2])}, True),
        ("did(up)", {"did": "up"}, True),
        ("reward < 0 & !(reward < -1)", {"reward": -1}, True),
    ],
)
def test_a_letter_may_be_a_dict(text, letter, holds):
    formula, trace = X(parse(text)), [{}, letter]
    assert formula.holds(trace) == to_dfa(formula).accepts(trace) == holds
    assert to_rm(formula).total(trace) == holds
