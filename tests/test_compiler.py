"""DFAs and reward machines agree with the definition of LTLf."""

import csv
import json
import pickle
import random
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from sampling import formulas, letters, traces

from cfpdsl.errors import Error, LimitError
from cfpdsl.ops import FALSE, TRUE, WX, F, G, U, X, all_of, any_of, at_least, at_most, props, var
from cfpdsl.rm import PolicyMachine, RewardMachine, progression, to_dfa, to_rm
from cfpdsl.rm.dfa import compile_formula
from cfpdsl.spec import parse

a, b, safe = props("a b safe")
ALPHABET = letters("ab")
with open(Path(__file__).parent / "cases" / "formulas.tsv") as file:
    CASES = list(csv.DictReader(file, delimiter="\t"))


def some_traces(rng):
    longer = [rng.choices(ALPHABET, k=rng.randrange(3, 12)) for _ in range(25)]
    return traces(ALPHABET, 2) + longer


def fewest_states(dfa, alphabet=ALPHABET):
    """Moore's algorithm on explicit letters, for each verdict on the empty trace."""
    moves = {s: [dfa.step(s, letter) for letter in alphabet] for s in dfa.states}
    moves["start"] = moves[0]
    reached = ["start"]
    for state in reached:
        reached += [t for t in dict.fromkeys(moves[state]) if t not in reached]
    counts = []
    for empty in (False, True):
        block = {s: empty if s == "start" else s in dfa.accepting for s in reached}
        for _ in reached:
            keys = {s: (block[s], *(block[t] for t in moves[s])) for s in reached}
            numbers = {key: i for i, key in enumerate(keys.values())}
            block = {s: numbers[keys[s]] for s in reached}
        counts.append(len(set(block.values())))
    return min(counts)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_known_state_counts(case):
    assert len(to_dfa(case["formula"]).states) == int(case["states"])


@pytest.fixture(params=["as usual", "by products"])
def compiled(request, monkeypatch):
    """Small formulas compile in one piece, so they try the products only if that is turned off."""
    if request.param == "by products":
        monkeypatch.setattr(progression, "_TINY", 0)
        monkeypatch.setattr(progression, "_SMALL", 0)
    return compile_formula


def test_dfas_are_right_and_minimal(compiled):
    rng = random.Random(0)
    for f in formulas(400, depth=4):
        dfa = compiled(f)
        for trace in some_traces(rng):
            assert dfa.accepts(trace) == f.holds(trace), (f, trace)
        if len(dfa.states) < 60:
            assert len(dfa.states) == fewest_states(dfa), f


def test_conjunctions_with_no_atom_in_common_are_right_and_minimal(compiled):
    """Such parts still meet in the trace's length, so their product need not be minimal."""
    rng, alphabet = random.Random(0), letters("abcd")
    parts = [formulas(300, 2, props(list(names)), ord(names[0])) for names in ("ab", "c", "d")]
    even = "a & G(a <-> WX !a | last & a) & F(last & !a)"
    odd = "c & G(c <-> WX !c | last & c) & F(last & c)"
    by_length = [f"({even}) & F({odd})", f"G({even} | b) & ({odd})", "F(a & last | b) & X X c"]
    by_length += [f"G(a -> X(a | last)) & F G b & {other}" for other in ("F c", "F(c & X F d)")]
    for f in [*map(all_of, zip(*parts)), *map(any_of, zip(*parts)), *map(parse, by_length)]:
        dfa = compiled(f)
        for trace in (rng.choices(alphabet, k=length) for length in (1, 2, 3, 4, 6)):
            assert dfa.accepts(trace) == f.holds(trace), (f, trace)
        if len(dfa.states) < 30:
            assert len(dfa.states) == fewest_states(dfa, alphabet), f


def test_conjunctions_of_patterns_are_right_and_minimal(compiled):
    rng, alphabet = random.Random(3), letters("abcd")
    patterns = [
        "F {0}", "G !{0}", "!{0} U {1}", "G({0} -> F {1})", "G({0} | WX {0})", "F G({0} | {1})",
        "G({0} -> F[<=2] {1})", "F({0} & X F({1} & X F {2}))", "F {0} -> !{0} U {1}",
    ]  # fmt: skip
    for _ in range(80):
        parts = (rng.choice(patterns).format(*rng.sample("abcd", 3)) for _ in range(5))
        f = parse(rng.choice(["&", "&", "|"]).join(f"({part})" for part in parts))
        dfa = compiled(f)
        for trace in (rng.choices(alphabet, k=rng.randint(1, 6)) for _ in range(30)):
            assert dfa.accepts(trace) == f.holds(trace), (f, trace)
        assert len(dfa.states) == fewest_states(dfa, alphabet), f


@pytest.mark.parametrize("first", ["a", "a & !b", "false", "X a", "a & WX b", "previously a"])
def test_a_sequence_starts_at_its_first_chance_only_where_that_is_safe(first):
    for rest in ("F b", "X F b", "WX F b", "X b", "X X F b", "X F[<=1] b", "X F(!b & X F a)"):
        f = parse(f"F({first} & {rest})")
        assert all(to_dfa(f).accepts(t) == f.holds(t) for t in traces(ALPHABET, 4)), f


def test_long_chains_are_minimal():
    for f in formulas(25, depth=2, seed=3):
        for g in (G(a.implies(F(f, within=9))), at_least(9, f) | at_most(7, b)):
            dfa = to_dfa(g)
            if len(dfa.states) < 100:
                assert len(dfa.states) == fewest_states(dfa), g


def test_the_total_tells_the_verdict_and_the_kind_is_right():
    rng = random.Random(1)
    for f in formulas(200, seed=1):
        machine, totals = to_rm(f), {True: set(), False: set()}
        for trace in some_traces(rng):
            holds = f.holds(trace)
            totals[holds].add(machine.total(trace))
            assert machine.holds(trace) == holds
            assert {machine.verdict(s) for s in machine.run(trace)} <= {None, holds}
            if len(trace) > 1 and holds != f.holds(trace[:-1]):
                assert machine.kind in ("neither", "co-safe" if holds else "safe"), f
        assert len(totals[True]) <= 1 and len(totals[False]) <= 1, f
        assert all(good > bad for good in totals[True] for bad in totals[False]), f


@pytest.mark.parametrize(
    ("f", "kind"),
    [
        (F(a), "co-safe"),
        (U(a, b), "co-safe"),
        (X(a), "co-safe"),
        (G(a), "safe"),
        (WX(a), "safe"),
        (at_most(2, a), "safe"),
        (a, "both"),
        (TRUE, "both"),
        (FALSE, "both"),
        (G(F(a)), "neither"),
        (F(a) & G(b), "neither"),
    ],
    ids=str,
)
def test_kinds(f, kind):
    assert to_rm(f).kind == kind


def test_the_papers_figure_2():
    weak, strong = to_rm(G(safe | WX(safe))), to_rm(G(safe | X(safe)))
    for machine in (weak, strong):
        assert [[machine.step(s, letter) for letter in ({"safe"}, ())] for s in machine.states] == [
            [(0, 0), (1, 0)],
            [(0, 0), (2, -1)],
            [(2, 0), (2, 0)],
        ]
    assert (weak.end_rewards, strong.end_rewards) == ((0, 0, 0), (0, -1, 0))


def test_the_end_of_the_trace():
    assert to_dfa(G(a.implies(WX(b)))).accepts([set(), {"a"}])
    assert not to_dfa(G(a.implies(X(b)))).accepts([{"a"}])
    never = to_dfa(G(F(a) & F(~a)))
    assert (len(never.states), never.accepting) == (1, frozenset())


def test_large_bounds_and_long_sequences():
    places = props([f"p{i}" for i in range(20)])
    tour = F(places[-1])
    for place in reversed(places[:-1]):
        tour = F(place & X(tour))
    assert len(to_dfa(tour).states) == 21
    response = to_dfa(G(a.implies(F(b, within=700))))
    assert len(response.states) == 702
    assert response.accepts([{"a"}] * 700 + [{"b"}])
    assert not response.accepts([{"a"}] * 701 + [{"b"}])
    assert len(to_dfa(G(a.implies(G(b, within=500)))).states) == 502
    assert len(to_dfa(at_most(5000, a)).states) == 5002
    assert len(to_dfa(F(any_of(props([f"p{i}" for i in range(400)])))).states) == 2


def test_deadlines_spelt_out_with_next():
    rng, soon, during = random.Random(2), b, ~b
    for n in range(1, 61):
        soon, during = b | X(soon), ~b & WX(during)
        for f in (G(a.implies(soon)), G(a.implies(during))) * (n in (1, 2, 3, 60)):
            assert len(to_dfa(f).states) == n + 2
            assert all(to_dfa(f).accepts(t) == f.holds(t) for t in some_traces(rng))


def test_limits_are_named():
    with pytest.raises(LimitError, match="100,000 states"):
        to_dfa(F(a, within=100_000))
    with pytest.raises(LimitError, match="too many propositions"):
        to_dfa(G(~any_of(props([f"p{i}" for i in range(11_000)]))))
    with pytest.raises(LimitError, match="states"):
        to_dfa("F(a & " + "X " * 17 + "b)")


@pytest.mark.parametrize(
    ("text", "states"),
    [
        ("X " * 999 + "a", 1002),
        ("F a & (G b | (" * 499 + "F c" + "))" * 499, 6),
        ("G !(" + " | ".join(f"p{i}" for i in range(3000)) + ")", 2),
    ],
    ids=["nexts", "connectives", "propositions"],
)
def test_what_is_within_the_limit_on_nesting_compiles(text, states):
    before = sys.getrecursionlimit()
    assert len(to_dfa(text).states) == states
    assert sys.getrecursionlimit() == before


def test_threads_get_their_own_dfa():
    with ThreadPoolExecutor(8) as pool:
        sizes = pool.map(lambda n: len(to_dfa(at_least(n, a & safe)).states), range(1, 65))
        assert list(sizes) == list(range(2, 66))


def test_the_cache_keeps_names_and_domains_apart():
    assert [to_rm(F(a).named(name)).name for name in "xy"] == ["x", "y"]
    assert to_rm(F(a)).name == "F(a)"
    assert to_rm(F(var("v", "p q") == "p")).atoms[0].domain == ("p", "q")
    assert to_rm(F(var("v") == "p")).atoms[0].domain == ()
    assert to_rm(F(a)) is to_rm("F a")


def test_machines_survive_pickle_and_json():
    for f in formulas(30, seed=2):
        machine = to_rm(f.named("mine"))
        data = json.loads(json.dumps(machine.to_data()))
        for copy in (pickle.loads(pickle.dumps(machine)), RewardMachine.from_data(data)):
            assert (copy.name, copy.source, copy.to_data()) == ("mine", f, data)
            assert all(copy.total(t) == machine.total(t) for t in traces(ALPHABET, 2))


def test_what_has_no_machine_is_refused():
    with pytest.raises(Error, match="no machine"):
        to_rm(3)
    with pytest.raises(Error, match="to_rm"):
        to_dfa("soft(G a)")


def test_the_policy_machine():
    assert [PolicyMachine().reward(action, 1) for action in (1, 2)] == [0, -1]
    assert PolicyMachine(1, -5).total(steps=10, deviations=2) == -2
    with pytest.raises(Error):
        PolicyMachine(0, 1)


def test_a_counter_written_bit_by_bit():
    """Each step adds one to 9 bits, and at most one of 12 flags is up."""
    bits, flags = props([f"b{i}" for i in range(9)]), props([f"f{i}" for i in range(12)])
    flips = [all_of(bits[:i]) ^ bit for i, bit in enumerate(bits)]
    counts = [flip.implies(WX(bit)) & X(bit).implies(flip) for flip, bit in zip(flips, bits)]
    one = [~(f & g) for i, f in enumerate(flags) for g in flags[:i]]
    dfa = to_dfa(all_of(~bit for bit in bits) & G(all_of([*counts, *one])))
    run = [{f"b{i}" for i in range(9) if n >> i & 1} | {f"f{n % 12}"} for n in range(600)]
    assert len(dfa.states) == 2**9 + 1
    assert dfa.accepts(run) and not dfa.accepts(run[:300] + run[301:])
