"""Soft machines, machines written directly, and the files that hold machines."""

import contextlib
import json
import random

import pytest
from sampling import formulas, letters, traces

from cfpdsl.errors import Error, LimitError
from cfpdsl.ops import TRUE, F, G, U, X, did, machine, props, reward, soft, var
from cfpdsl.rm import (
    RewardMachine,
    load_machine,
    missing_guards,
    overlapping_guards,
    to_dfa,
    to_rm,
    witness,
)

a, b, c = props("a b c")
ALPHABET = letters("ab")
OFFICE = """\
7 # initial state
[2, 40] # terminal states

(7,7,'!F&!n',ConstantRewardFunction(0))
(7,-1,'F&!n',ConstantRewardFunction(0.5))  # coffee
(-1, 2, "g|é", 1)
(-1,40,'g|n',ConstantRewardFunction(-2e1)),
(-1,-1,'True',0)
"""
# What ltlf2dfa writes for G(a -> X b).
LTLF2DFA = """\
digraph MONA_DFA {
 rankdir = LR;
 size = "7.5,10.5";
 edge [fontname = Courier];
 node [height = .5, width = .5];
 node [shape = doublecircle]; 1;
 node [shape = circle]; 1;
 init [shape = plaintext, label = ""];
 init -> 1;
 1 -> 1 [label="~a"];
 1 -> 2 [label="a"];
 2 -> 3 [label="~b"];
 2 -> 1 [label="b & ~a"];
 2 -> 2 [label="a & b"];
 3 -> 3 [label="true"];
}"""


def load(tmp_path, text, name="m.txt", **options):
    (tmp_path / name).write_bytes(text.encode())
    return load_machine(tmp_path / name, **options)


def same(f, g):
    return witness(f, failing=[g]) is None and witness(g, failing=[f]) is None


def test_soft_machines_count_exactly():
    rng, counted = random.Random(0), 0
    for body in formulas(250, seed=4):
        preference = soft(G(body))
        try:
            counter = to_rm(preference)
        except Error as error:
            assert "can't be counted" in str(error)
            assert any(n.args and n.bound is None and n.op in "FGURW" for n in body.walk()) or (
                "at_" in str(body)
            )
            continue
        counted += 1
        for trace in (rng.choices(ALPHABET, k=rng.randrange(1, 12)) for _ in range(20)):
            assert counter.total(trace) == -len(preference.violations(trace)), (body, trace)
    assert counted > 80


def test_soft_machines_with_long_or_endless_look_ahead():
    assert len(to_rm(soft(G(a))).states) == 1
    assert to_rm(soft(G(F(a, within=300)))).total([set()] * 310 + [{"a"}]) == -10
    assert to_rm(soft(G((a & X(~a)).implies(X(U(~a, b)))))).total([{"a"}, set()] * 3) == -3
    with pytest.raises(Error, match="deadline"):
        to_rm(soft(G(a.implies(F(b)))))
    with pytest.raises(LimitError, match="look-ahead"):
        to_rm(soft(G(a.implies(F(b, within=40)))))


def interpret(spec, trace):
    state, total = spec.initial, 0
    for letter in trace:
        edge = next((e for e in spec.edges if e[0] == state and e[2].holds([letter])), None)
        if state in spec.terminal or (edge is None and spec.missing == "end"):
            break
        if edge:
            state, total = edge[1], total + edge[3]
    return total


def test_direct_machines_follow_their_edges():
    rng = random.Random(0)
    guards = [f for f in formulas(300, depth=2) if not f.temporal]
    for _ in range(60):
        states = ["x", 0, 5, "0"]
        edges = [
            (*rng.choices(states, k=2), rng.choice(guards), rng.randint(-2, 2)) for _ in "1234567"
        ]
        terminal = [edges[-1][1]] * rng.randrange(2)
        spec = machine(edges, terminal=terminal, missing=rng.choice(["end", "stay"]))
        built = to_rm(spec)
        copy = RewardMachine.from_data(json.loads(json.dumps(built.to_data())))
        assert copy.source == spec
        for trace in traces(ALPHABET, 3):
            assert built.total(trace) == copy.total(trace) == interpret(spec, trace)


def test_overlapping_and_missing_guards():
    hand = var("hand", "left right")
    spec = machine(
        [
            (0, 1, a, 1),
            (0, 2, b, 0),
            (0, 2, a & c, 0),
            (1, 1, hand == "left", 0),
            (1, 2, hand == "right", 0),
            (2, 3, a, 0),
            (2, 2, TRUE, 0),
        ],
        terminal=3,
    )
    assert overlapping_guards(spec) == [(0, 0, 1, a & b, False), (0, 0, 2, a & c, True)]
    assert missing_guards(spec) == [(0, ~a & ~b)]


def test_the_text_format(tmp_path):
    spec = load(tmp_path, OFFICE)
    office = to_rm(spec)
    assert office.name == "m"
    assert office.total([{"F"}, set(), {"g", "n"}, {"n"}]) == 1.5
    assert office.total([{"F"}, {"n"}, {"g"}]) == -19.5
    assert office.total([{"n"}, {"F"}, {"é"}]) == 0
    assert to_rm(load(tmp_path, OFFICE, missing="stay")).total([{"n"}, {"F"}, {"é"}]) == 1.5
    untidy = "\ufeff\n" + OFFICE.replace("\n", "\t\r\n").replace("é", "e\u0301")
    assert load(tmp_path, untidy) == spec
    rich = load(tmp_path, "0\n[]\n(0,0,'!(a | b) & room = 2',1)")
    assert to_rm(rich).total([{"room=2"}, {"room=2", "a"}]) == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "needs an initial state"),
        ("start", "m.txt:1: expected the initial state"),
        ("0\n2\n", "m.txt:2: expected the list"),
        ("0\n[]\n\n(0,1,a,1)", "m.txt:4: expected an edge"),
        ("0\n[]\n(0,1,'a',print(1))", "m.txt:3: a reward is a finite number"),
        ("0\n[]\n(0,1,'a',nan)", "m.txt:3: a reward is a finite number"),
        ("0\n[]\n(0,1,'a&',1)", "m.txt:3: can't read the guard"),
        ("0\n[]\n(0,1,'F(a)',1)", "m.txt:3: a guard speaks of one step"),
        ("3\n[]\n(0,1,'a',1)", "no edge leaves the initial state 3"),
        pytest.param("#" * 1_000_001, "limit of 1,000,000 bytes", id="large"),
    ],
)
def test_bad_text_is_located(tmp_path, text, message):
    with pytest.raises(Error, match=message):
        load(tmp_path, text)


def test_dot_from_other_tools(tmp_path):
    assert same(load(tmp_path, LTLF2DFA, "m.dot"), G(a.implies(X(b))))
    spot = """digraph "" { node [shape="circle"]; I [label="", style=invis]; I -> 5
        subgraph cluster_a { 0 [label=<0>, peripheries=2] }
        5 -> 5 [label=<a &amp; !b>]; 5:e -> "0" [label=<b>]; 0 -> 0 [label=<1>]
        9 -> 0 [label=a] }"""
    assert same(load(tmp_path, spot, "m.gv"), U(a, b))
    assert same(load(tmp_path, spot, "m.gv", missing="stay"), F(b))


def test_dot_as_graphviz_reads_it(tmp_path):
    text = """STRICT DiGraph { /* a U b */ rankdir = LR
        won, spare [shape=doublecircle; color=red][width=1]
        # a comment
        i -> wait; wait -> wait [label="a & " + "!\\
b"]; wait -> { won } [label=b]; {won spare} -> won:n:e [label=true] }"""
    assert same(load(tmp_path, text, "m.dot"), U(a, b))
    never = (
        "digraph { node [shape=doublecircle]; node [shape=circle]; i -> 1; 1 -> 1 [label=true] }"
    )
    assert witness(load(tmp_path, never, "m.dot")) is None


@pytest.mark.parametrize("guard", ["1&!0", "!(0 | !1)", "((1) & !did(1)) & !0"])
def test_an_event_may_be_a_digit(tmp_path, guard):
    paying = to_rm(load(tmp_path, f"0\n[]\n(0,0,'{guard}',1)\n(0,0,'True',0)"))
    assert [paying.total([x]) for x in (set(), {"1"}, {"1", "0"})] == [0, 1, 0]


def test_our_own_dot_reads_back(tmp_path):
    odd = props(['say "hi" &amp; \\n <b>', "X"])
    atoms = [*odd, var("room") == 2, did("up"), reward <= -1.5]
    for f in formulas(15, atoms=atoms, seed=5):
        assert same(load(tmp_path, to_dfa(f).to_dot(), "m.dot"), f), f


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("digraph {\n a -> [", "m.dot:.*not DOT"),
        ("graph { a -- b }", "one digraph"),
        ("digraph { 0 -> 0 [label=a] }", "0 states are marked as initial"),
        ("digraph { i -> 0; 0 -> 1 }", "0 -> 1.*can't read the guard"),
        ('digraph { i -> 0; 0 -> 1 [label=a]; 0 -> 0 [label="true"] }', "not deterministic: on a"),
        ("digraph { i -> {0 1} }", "2 states are marked as initial"),
        ("digraph { i -> 0; 0 [shape=box]; 0 -> 0 [label=a] }", "no state is marked as accepting"),
        ('digraph { i -> 0; 0 -> 1 [label="X"]; 1 -> 1 [label="0 1\\nX,1"] }', "MONA's rows"),
        pytest.param("digraph " + "{" * 101 + "}" * 101, "limit of 100", id="deep"),
        pytest.param("digraph {" + "a," * 300 + "a -> b" + ",b" * 300 + "}", "50,000", id="dense"),
        pytest.param(" " * 200_001, "limit of 200,000 bytes", id="large"),
    ],
)
def test_bad_dot_is_explained(tmp_path, text, message):
    with pytest.raises(Error, match=message):
        load(tmp_path, text, "m.dot")


def mutated(rng, text):
    for _ in range(rng.randint(1, 3)):
        i, j = rng.randrange(len(text)), rng.randrange(len(text))
        piece = rng.choice(["", text[j : j + rng.randint(1, 12)], *"\"'\\{}[]<>(),#=-:\0\n9"])
        text = text[:i] + piece + text[i + rng.randrange(3) :]
    return text


def test_damaged_files_raise_only_errors_that_name_them(tmp_path):
    rng, refused = random.Random(0), 0
    for name, text, rounds in (("m.txt", OFFICE, 500), ("m.dot", LTLF2DFA, 60)):
        for _ in range(rounds):
            try:
                to_rm(load(tmp_path, mutated(rng, text), name))
            except Error as error:
                refused += 1
                assert name in str(error)
    assert refused > 200


def test_damaged_data_raises_only_errors(tmp_path):
    rng, refused = random.Random(0), 0
    junk = [None, -1, 0, 1, 7, 1.5, "x", "soft", [], [0], {}, True, 10**400]
    for source in (F(a & X(did((0, 1))), within=1), soft(G(a | X(b))), load(tmp_path, OFFICE)):
        text = json.dumps(to_rm(source).to_data())
        for _ in range(400):
            data = holder = json.loads(text)
            key = rng.choice(list(data))
            while holder[key] and isinstance(holder[key], list) and rng.random() < 0.8:
                holder, key = holder[key], rng.randrange(len(holder[key]))
            holder[key] = rng.choice(junk)
            refused += 1
            with contextlib.suppress(Error):
                copy = RewardMachine.from_data(data)
                copy.total(ALPHABET), copy.to_mermaid()
                refused -= 1
    assert refused > 600
