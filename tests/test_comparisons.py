"""Comparisons of numbers: reading them, deciding them, and their margins."""

import itertools
import json
import math
import random

import numpy as np
import pytest
from sampling import formula

from cfpdsl.check import check_text, implies, satisfiable
from cfpdsl.errors import Error, LimitError, SpecError
from cfpdsl.ops import RETURN, F, G, X, all_of, as_trace, margin, props, reward, var, variable_path
from cfpdsl.rm import RewardMachine, edges, to_dfa, to_rm, witness
from cfpdsl.show.english import english
from cfpdsl.spec import format_trace, labels_of, loads, parse, parse_trace

x, y, obs, a = var("x"), var("y"), var("obs"), props("a")


@pytest.mark.parametrize(
    ("text", "made", "printed"),
    [
        ("x>0.45", x > 0.45, "x > 0.45"),
        ("abs(-x) ≤ .2", abs(x) <= 0.2, "abs(x) <= 0.2"),
        ("x -2*y < 1.5", x - 2 * y < 1.5, "x - 2 * y < 1.5"),
        ("0 < x < 1", (x > 0) & (x < 1), "x > 0 & x < 1"),
        ("(x+0.1) * 2 < 0.6 + y / 4", 2 * x - y / 4 < 0.4, "2 * x - 0.25 * y < 0.4"),
        ("1 - x >= abs(y - 2)", 1 - x >= abs(2 - y), "x + abs(y - 2) <= 1"),
        ("x + 1 = 4", x == 3, "x = 3"),
        ("obs[3] != 1", obs[3] != 1, "!(obs[3] = 1)"),
        ("obs['k'][0] > 0", var("obs['k'][0]") > 0, 'obs["k"][0] > 0'),
        ("info[lives] >= 2", var("info")["lives"] >= 2, 'info["lives"] >= 2'),
        ("action[0] = 1", var("action[0]") == 1, "action[0] = 1"),
        ("reward[1] < 0", reward[1] < 0, "reward[1] < 0"),
        ('abs + "G" > once', var("abs") + var("G") > var("once"), 'abs + "G" - once > 0'),
    ],
)
def test_text_and_python_agree(text, made, printed):
    assert parse(text) == made == parse(printed) == parse(made.unicode())
    assert str(made) == printed
    saved = json.loads(json.dumps(to_rm(F(made)).to_data()))
    loaded = RewardMachine.from_data(saved)
    assert str(loaded.source) == f"F({printed})" and loaded.to_data() == saved


def test_an_atom():
    atom = (abs(x) - 2 * var("info")["lives"] <= 1).atom
    assert atom.variables == ("x", 'info["lives"]') and not atom.of_step
    assert [variable_path(name) for name in atom.variables] == [("x", ()), ("info", ("lives",))]
    values = {"x": np.array([-4.0, 3.0, 0.0]), 'info["lives"]': 1.0}
    assert atom.holds(values).tolist() == [False, True, True]
    assert atom.margin(values).tolist() == pytest.approx([-1, 0, 3]) and atom.margin(values)[1] > 0
    assert (x < 1).atom.margin({"x": 1.0}) < 0
    assert (x + reward[0] > 0).atom.of_step and (var("action") > 0).atom.of_step
    assert english(G((x > 0.45).implies(reward < 0))) == (
        "Whenever x is above 0.45, the reward is below 0."
    )


def test_a_reward_atom_in_the_first_format():
    data = to_rm(F(reward <= -100)).to_data() | {"atoms": [["reward", "<=", -100, []]]}
    assert RewardMachine.from_data(data).source == F(reward <= -100)


def test_letters_as_dicts():
    f = F((obs[1] > 0.5) & (var("info")["lives"] == 2))
    trace = [{"obs": np.array([0, v]), "info": {"lives": 2}} for v in (0.1, 0.7)]
    assert f.holds(trace) and to_dfa(f).accepts(trace) and not f.holds(trace[:1])
    with pytest.raises(Error, match="x is NaN at step 1"):
        G(x < 1).holds([{"x": 0}, {"x": math.nan}])
    with pytest.raises(Error, match="no value for x at step 0"):
        G(x < 1).holds([{"y": 0}])


def test_a_file():
    spec = loads(
        """
        props a
        pref slow: G(a -> abs(x) < 2 * limit & y != limit)
        pref same: F(x = y & obs[0] > 0 & gold >= 2)
        pref second: return[1]
        var x, y: real
        var gold in {0, 1, 2}
        const limit = 1 / 4
        """
    )
    assert spec.prefs == (
        G(a.implies((abs(x) < 0.5) & (y != 0.25))),
        F((x - y == 0) & (obs[0] > 0) & (var("gold") >= 2)),
        RETURN[1],
    )
    assert RETURN[1] != RETURN and spec["second"].component == 1


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("F x * y < 1", "linear"),
        ("F x / 0 < 1", "by zero"),
        ("F x-y < 1", "`x - y`"),
        ("F(x + 1)", "is a number"),
        ("F -a", "Write ! for not"),
        ("F(a & b) < 1", "not a number"),
        ("F x = y + 1", "on the left"),
        ("F a // why", "starts with #"),
        ("F obs[0.5] < 1", "whole number"),
        ("F 1e308 * 10 * x < 1", "too large"),
        ("props a\nF x < 1", "var x: real"),
        ("props a\nF a < 1", "true or false"),
        ("var x: real\nF x = up", "with a number"),
        ("var x in {up}\nF x < 1", "not numbers"),
        ("const k = x", "found a variable"),
        ("let k = 0.5", "const"),
        ("F " + "abs(" * 9 + "x" + ")" * 9 + " < 1", "limit of 8"),
    ],
)
def test_errors(text, says):
    with pytest.raises(SpecError) as caught:
        loads(text)
    assert says in str(caught.value)


@pytest.mark.parametrize(
    ("text", "can"),
    [
        ("x > 3 & x < 2", False),
        ("x > 3 & x <= 3", False),
        ("x >= 3 & x <= 3", True),
        ("x >= 3 & x <= 3 & x != 3", False),
        ("x = 3 & x > 5", False),
        ("x = 6 & x > 5", True),
        ("abs(x) < 0", False),
        ("abs(x) < 1 & x > 2", False),
        ("abs(x) > 1 & x < 1 & x > -1.01", True),
        ("x < y & y < z & z < x", False),
        ("x + reward > 1 & x < 0", True),
    ],
)
def test_what_can_hold(text, can):
    f = F(parse(text))
    found = satisfiable(f)
    assert found.holds == can
    if can:
        assert f.holds(labels_of(parse_trace(format_trace(found.trace, f.atoms)), f.atoms))


def test_declared_values_bound_a_comparison():
    gold = var("gold", [0, 1, 5])
    assert implies(F(gold > 1), F(gold == 5)) and not satisfiable(F(gold > 5))
    assert not satisfiable(F((gold - x == 0) & (x > 1) & (x < 5)))


def test_satisfiability_is_that_of_a_grid():
    """With these coefficients, every face of the arrangement has a point on the grid."""
    rng, steps = random.Random(0), np.arange(-80, 81) / 8
    grid = dict(zip("xy", np.meshgrid(steps, steps)))
    terms = [x, y, x + y, x - y, abs(x), abs(x) + abs(y), abs(x - 1) - y]
    relations = ["__lt__", "__le__", "__gt__", "__ge__"]
    verdicts = []
    for _ in range(300):
        parts = [
            getattr(rng.choice(terms), rng.choice(relations))(rng.randint(-2, 2)) for _ in "abcd"
        ]
        there = np.logical_and.reduce([part.atom.holds(grid) for part in parts]).any()
        f = all_of(parts)
        found = witness(f)
        verdicts.append(there)
        assert (found is not None) == there, f
        if found:
            assert f.holds(labels_of(parse_trace(format_trace(found, f.atoms)), f.atoms))
    assert 50 < sum(verdicts) < 250


def test_too_many_related_terms_are_refused():
    rng, names = random.Random(0), [var(f"x{i}") for i in range(10)]
    f = all_of(sum(rng.randint(-9, 9) * v for v in names) < 1 for _ in range(60))
    with pytest.raises(LimitError, match="20,000"):
        witness(f)


def test_guards_drop_what_is_implied():
    guards = [str(edge.guard) for edge in edges(to_dfa(F((x > 3) & (x > 2))))]
    assert sorted(guards) == ["!(x > 3)", "true", "x > 3"]


def test_guards_on_related_terms_overlap_and_leave_gaps_only_where_numbers_can():
    def codes(*guards):
        lines = (f"  0 -> 0: {guard} pays {i}" for i, guard in enumerate(guards))
        return [finding.code for finding in check_text("\n".join(["machine m:", *lines])).findings]

    assert codes("abs(x) <= 1", "x > 1", "x < -1") == []
    assert codes("abs(x) <= 1", "x >= 1", "x < -2") == ["W212", "W211"]
    assert len(edges(to_dfa(F((abs(x) < 1) & (x > 2))))) == 1


def test_check_gives_numbers_and_finds_conflicts():
    report = check_text(
        "pref near: G(abs(x) < 0.25)\npref far: F(x > 2)\n"
        "expect near accepts [{x = 0.1} * 5]\nexpect far accepts [{}]"
    )
    assert [finding.code for finding in report.findings] == ["W204", "E202"]
    assert "no value for x" in report.findings[1].message
    assert [s.to_data()["satisfying"] for s in report.summaries] == ["[{x = 0}]", "[{x = 3}]"]


def test_the_closest_call():
    gentle, letters = parse("G(x > 0.45 -> v < 0.015)"), [set()] * 4
    values = {"x": [0, 0.5, 0.6, 0.2], "v": [0.5, 0.01, 0.0149, 0.3]}
    found = margin(gentle, letters, values)
    assert found.value == pytest.approx(1e-4) and str(found) == "v = 0.0149 at step 2"
    assert margin(G(a), [{"a"}, set(), set()], {})[:3] == (-math.inf, 1, a.atom)
    assert margin(X(a), [{"a"}], {})[:3] == (-math.inf, 0, None)
    with pytest.raises(Error, match="v is NaN at step 2"):
        margin(gentle, letters, values | {"v": [0, 0, math.nan, 0]})


def test_the_margin_has_the_verdicts_sign_and_its_atoms_size():
    rng = random.Random(0)
    atoms = [x > 0, x >= 1, x - y < 1, abs(y) <= 1, reward == 1, reward < 1, a]
    for _ in range(3000):
        f, n = formula(rng, 3, atoms, past=True), rng.randint(1, 9)
        values = {name: [rng.randint(-2, 2) for _ in range(n)] for name in ("x", "y", "reward")}
        trace = [{k: v[i] for k, v in values.items()} | {"a": rng.random() < 0.5} for i in range(n)]
        trace[0]["reward"], values["reward"][0] = None, math.nan
        found = margin(f, as_trace(trace, f.atoms), values)
        assert found.value != 0 and (found.value > 0) == f.holds(trace), (f, trace)
        if math.isfinite(found.value):
            there = {name: numbers[found.step] for name, numbers in values.items()}
            assert abs(found.atom.margin(there)) == abs(found.value), (f, trace)


def test_margins_are_rtamts():
    rtamt = pytest.importorskip("rtamt")
    words = {"G": "always", "F": "eventually", "U": "until", "previously": "s_prev", "X": "s_next"}
    words |= {"WX": "next"} | {op: op for op in ["not", "and", "or", "implies"]}
    words |= {op: op for op in ["once", "historically", "since"]}

    def theirs(node, args):
        if node.atom:
            return f"({node})"
        word = words[node.op] + ("" if node.bound is None else f"[0,{node.bound}]")
        return f"({word} {args[0]})" if len(args) == 1 else f"({f' {word} '.join(args)})"

    rng, atoms = random.Random(0), [x > 0.1, y <= 0.3, abs(x) < 0.5, x - 2 * y >= 0]
    made = (formula(rng, 3, atoms, past=True) for _ in itertools.count())
    shared = (f for f in made if all(node.atom or node.op in words for node in f.walk()))
    for f in itertools.islice(shared, 150):
        values = {name: [rng.uniform(-1, 1) for _ in range(12)] for name in "xy"}
        spec = rtamt.StlDiscreteTimeOfflineSpecification()
        for name in values:
            spec.declare_var(name, "float")
        spec.spec = f.fold(theirs)
        spec.parse()
        wanted = spec.evaluate({"time": list(range(12)), **values})[0][1]
        assert margin(f, [set()] * 12, values).value == pytest.approx(wanted), f
