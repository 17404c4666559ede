"""The rules of `check`, from Python."""

import itertools
import random
import re

import pytest
from formula_strategies import formulas
from hypothesis import given, settings
from hypothesis import strategies as st

from cfpdsl.check import check_text, equivalent, implies, satisfiable
from cfpdsl.ops import props
from cfpdsl.show.english import english
from cfpdsl.spec import labels_of, loads, parse, parse_trace

LETTERS = [set(), {"a"}, {"b"}, {"a", "b"}]
TRACES = [list(t) for n in range(1, 5) for t in itertools.product(LETTERS, repeat=n)]


def found(text):
    return [(finding.code, finding.span.text) for finding in check_text(text).findings]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("G(a -> WX b)\nF(a & X F b)\n!c U d", []),
        ("G(F tea & F !tea)", [("E201", "G(F tea & F !tea)")]),
        ("F goal & G(did(up))", [("E201", "G(did(up))")]),
        ("F(x = 1 & x = 2)", [("E201", "F(x = 1 & x = 2)")]),
        ("F(reward > 1 & reward < 0)", [("E201", "F(reward > 1 & reward < 0)")]),
        ("var x in {p, q}\nG x in {p, q}", [("W201", "G x in {p, q}")]),
        ("G x in {p, q}", []),
        ("safe", [("W206", "safe")]),
        ("G(safe | X safe)", [("N201", "X safe")]),
        ("F(a & X b) & G !c", []),
        ("G(X a -> b)", []),
        ("F a & F(a & b)", [("W205", "F a")]),
        ("X X a & (b U c | last)", [("W205", "last")]),
        ("F(a | b | a)", [("W205", "a")]),
        ("G(a -> (b | !b & c & !c))", [("W205", "!b & c & !c")]),
        ("let both = a & a\nF(both | c)", []),
        ("G !a\n!F a", [("W202", "!F a")]),
        ("F a\nG a", [("W203", "F a")]),
        ("var x in {p, q}\nG x = p\nG x != q", [("W202", "G x != q")]),
        ("G(reward < 0 -> a)\nG(reward < -5 -> a)", [("W203", "G(reward < -5 -> a)")]),
        ("X X a\nWX WX b | X X true", [("W201", "WX WX b | X X true")]),
        ("X X a\nb | X true", [("W203", "b | X true")]),
        ("X X a\nb & WX false", [("W204", "b & WX false")]),
        ("require r: G !a\npref p: G !(a & b)", [("W203", "G !(a & b)")]),
        ("require r: F a\npref p: G a", []),
        ("require r: G !home\ngoal: home", [("E203", "home")]),
        ("soft(G(reward > 0))", [("W207", "soft(G(reward > 0))")]),
        ("soft(G(a -> F b))", [("E204", "soft(G(a -> F b))")]),
        ("F(a, within=100000)", [("E104", "F(a, within=100000)")]),
        ("pref p: G(a -> WX b)\nexpect p accepts [{}, {a}]\nexpect p rejects [{a}, {}]", []),
        ("pref p: F a\nexpect p accepts [{}]", [("E202", "accepts [{}]")]),
        ("pref p: soft(G a)\nexpect p pays -1 [{}, {}]", [("E202", "-1 [{}, {}]")]),
        ("pref p: return\nexpect p accepts [{}]", [("E202", "accepts [{}]")]),
        ("goal: true\nF a", []),
        ("goal: a & !a", [("E201", "a & !a")]),
        ("# nothing", [("W208", "")]),
        ("F (a\nb\npref p: c", [("E101", "("), ("W206", "c")]),
    ],
)
def test_findings(text, expected):
    assert found(text) == found(text) == expected  # the second time, machines come from the cache


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ("0 -> 0: a pays 1; 0 -> 0: otherwise", []),
        ("0 -> 0: a pays 1", [("W212", "0 -> 0: a")]),
        ("0 -> 0: a pays 1; missing end", []),
        ("0 -> 0: a pays 1; 0 -> 0: b; missing stay", [("W211", "0 -> 0: b")]),
        ("0 -> 0: x = 1 pays 1; 0 -> 0: x = 2; missing stay", []),
        ("0 -> 0: true; 0 -> 0: a pays 1", [("W213", "0 -> 0: a")]),
        ("0 -> 0: true; 1 -> 0: a", [("W213", "1 -> 0: a")]),
        ("0 -> 1: true; 1 -> 1: reward < 0; 1 -> 1: reward >= 0 pays 1", []),
        ("0 -> 0: reward < 0; 0 -> 0: reward >= 0 pays 1", [("W212", "0 -> 0: reward < 0")]),
    ],
)
def test_guards(lines, expected):
    assert found("machine m:\n" + lines.replace("; ", "\n")) == expected


@pytest.mark.parametrize("text", ["G(reward > -100)", "G(did(up))", "F !did(up)", "G X a"])
def test_the_suggested_fixes_are_sound(text):
    (finding,) = check_text(text).findings
    fixes = re.findall(r"`([^`]*\([^`]*)`", finding.help)
    assert fixes and all(found(fix) == [] for fix in fixes)
    assert ("first letter" in finding.help) == (text != "G X a")


@pytest.mark.parametrize("padding", [0, 200])
def test_a_conflict_of_three_is_minimal(padding):
    others = "".join(f"G(y -> F p{i})\n" for i in range(padding))
    text = f"pref a: G(x -> y)\nF w\n{others}pref b: G(y -> z)\npref c: F(x & !z)"
    (conflict,) = [finding for finding in check_text(text).findings if finding.code == "W204"]
    assert re.findall("`(.*?)`", conflict.message) == ["c", "a", "b"]


@settings(max_examples=120, derandomize=True, deadline=None)
@given(st.lists(formulas(st.sampled_from(props("a b")), max_leaves=3), min_size=2, max_size=4))
def test_against_enumeration(prefs):
    """Short traces refute any false claim about formulas this small; a search settles the rest."""
    report = check_text("\n".join(map(str, prefs)))
    meets = [{i for i, trace in enumerate(TRACES) if f.holds(trace)} for f in prefs]
    codes = [{f.code for f in report.findings if f.span.line == n + 1} for n in range(len(prefs))]
    for finding in report.findings:
        mine = meets[finding.span.line - 1]
        others = [meets[int(n) - 1] for n in re.findall(r"\(line (\d+)\)", finding.message)]
        if finding.code == "W202":
            assert others[0] == mine
        elif finding.code == "W203":
            assert others[0] <= mine
        elif finding.code == "W204":
            assert not mine.intersection(*others)
    for f, met, summary in zip(prefs, meets, report.summaries):
        data = summary.to_data()
        for key, verdict in (("satisfying", True), ("violating", False)):
            lengths = [len(t) for i, t in enumerate(TRACES) if (i in met) == verdict]
            trace = data[key] and labels_of(parse_trace(data[key]), f.atoms)
            assert not lengths or len(trace) == min(lengths)
            assert not trace or f.holds(trace) == verdict
    live = [i for i in range(len(prefs)) if not codes[i] & {"E201", "W201"}]
    for i, j in itertools.permutations(live, 2):
        if implies(prefs[j], prefs[i]) and (j < i or not implies(prefs[i], prefs[j])):
            assert codes[i] & {"W202", "W203"}
    assert any("W204" in c for c in codes) != bool(satisfiable(*(prefs[i] for i in live)))


def test_decisions_come_with_a_trace():
    assert satisfiable("F a", "G b").trace == [{"a", "b"}]
    assert not satisfiable(loads("F a\nrequire: G !a"))
    assert implies("G a", "F a") and equivalent("G F a", "F G a")
    differ = equivalent("G(a -> X b)", "G(a -> WX b)")
    assert not differ and differ.trace == [{"a"}]
    assert repr(implies("F a", "G a")).startswith("False, as shown by [")


@pytest.mark.parametrize(
    ("text", "reading"),
    [
        ("G !(left = dirty)", "There is no step at which left is dirty."),
        ("G(ask -> F(give, within=1))", "Whenever ask holds, give holds at once or within 1 step."),
        ("F(a & X F b)", "At some step, a holds and (at some later step, b holds)."),
        ("!a U b", "From the start, a does not hold until b holds, which must happen."),
        ("!F a", "From the start, there is no step at which a holds."),
        (
            "!(a U b)",
            "From the start, there is no step at which b holds "
            "and before which a holds throughout.",
        ),
        ("F G home", "At the last step, home holds."),
        ("at & b", "At the first step, at holds and b holds."),
        (
            "soft(G(a -> b))",
            "Count one violation for each step at which a holds but b does not hold.",
        ),
    ],
)
def test_readings(text, reading):
    assert english(parse(text)) == reading


def test_long_formulas_and_many_preferences():
    places = "".join(f"F(w{i} & X " for i in range(19)) + "F w19" + ")" * 19
    report = check_text(places)
    assert len(report.summaries[0].machine.states) == 21 and not report.findings
    rng = random.Random(0)
    shapes = ["F {}", "G !{}", "G({} -> F {})", "!{} U {}", "F({} & X F {})", "G({} -> WX {})"]
    names = [f"x{i}" for i in range(30)]
    many = [rng.choice(shapes).format(*rng.sample(names, 2)) for _ in range(200)]
    assert len(check_text("\n".join(many)).summaries) == 200


def test_a_long_conflict_among_many_linked_preferences_is_found():
    ring = [f"G(p{i} -> X p{i + 1})" for i in range(9)]
    others = [f"G(q{i} -> F p{i % 9})" for i in range(30)]
    findings = check_text("\n".join([*others, *ring, "F p0", "G !p9"])).findings
    (conflict,) = [finding for finding in findings if finding.code in ("W204", "N202")]
    assert sorted(map(int, re.findall(r"line (\d+)", conflict.message))) == list(range(31, 41))


def test_a_search_for_conflicts_that_stops_early_says_so():
    """Sixty steps each for a, b and c don't fit in 171, but showing that takes too many steps."""
    counts = [f"at_least(60, {name})" for name in "abc"]
    report = check_text("\n".join([*counts, "G !(a & b | a & c | b & c)", "F(last, within=170)"]))
    (note,) = report.findings
    assert note.code == "N202" and re.search("conflicts.* 300,000 steps", note.message)


def test_a_search_for_idle_parts_that_stops_early_says_so():
    tour = "".join(f"F(w{i} & X " for i in range(150)) + "F home" + ")" * 150
    (note,) = check_text(tour).findings
    assert note.code == "N202" and re.search("no effect.* 200,000 steps", note.message)


def test_a_long_conjunction_is_searched_to_its_end():
    parts = [f"G(p{i} -> !q{i})" for i in range(300)]
    assert found(" & ".join(["G(p7 -> !q7 | z)", *parts])) == [("W205", "G(p7 -> !q7 | z)")]


def test_a_spec_stands_for_all_that_it_asks():
    spec = loads("F a\nrequire: G !b\ngoal: home")
    assert implies(spec, "F home") and not satisfiable(spec, "G !home")
    assert equivalent(spec, "F a & G !b & F G home")
    assert implies("F a & G !b", spec).trace == [{"a"}]
