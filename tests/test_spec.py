"""Reading formulas and spec files."""

import json
import pickle
import random
import re
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from formula_strategies import any_atoms, formulas
from hypothesis import given, settings
from tables import CASES

from cfpdsl import query
from cfpdsl.envs import Cliffwalking
from cfpdsl.errors import Error, LimitError, SpecError
from cfpdsl.ops import RETURN, TRUE, WX, F, G, U, X, machine, props, soft
from cfpdsl.spec import MAX_TEXT, format_trace, labels_of, load, loads, parse, parse_trace

SPECS = Path(__file__).parent.parent / "specs"
a, b, c = props("a b c")


@settings(max_examples=300, derandomize=True, deadline=None)
@given(formulas(any_atoms))
def test_printing_reads_back(f):
    assert parse(str(f)) == parse(f.unicode()) == f
    assert parse(str(soft(G(f)))) == soft(G(f))
    assert loads(f"{f}\npref p: {f}\n").prefs == (f, f)


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("not a and b or c", "(!a & b) | c"),
        ("~a && b || c", "(!a & b) | c"),
        ("¬a ∧ b ∨ c", "(!a & b) | c"),
        ("a => b ⇒ c", "a -> (b -> c)"),
        ("a -> b <=> c", "(a -> b) <-> c"),
        ("a | b ^ c & d", "a | (b ^ (c & d))"),
        ("a & b U c U d", "a & (b U (c U d))"),
        ("a R b U c", "(a R b) U c"),
        ("!a U X b", "(!a) U (X(b))"),
        ("[]<>a", "G(F(a))"),
        ("□◇○a", "G(F(X(a)))"),
        ("GF a & XWX b", "G(F(a)) & X(WX(b))"),
        ("GX[!]a", "G(X(a))"),
        ("F[<=3] a & b", "F(a, within=3) & b"),
        ("!x == 'up' | x != 2", "!(x = up) | !(x = 2)"),
        ("x in {G, 2}", 'x = "G" | x = 2'),
        ("reward<-1 -> did(0,1)", "(reward < -1.0) -> did((0, 1))"),
        ("True | LAST | 0", "true | last | false"),
        ("W(a, b) # why\n & c", "(a W b) & c"),
        ("F cafe\u0301", "F café"),
        ("stay-safe->b", '"stay-safe" -> b'),
    ],
)
def test_spellings_and_precedence(text, meant):
    assert parse(text) == parse(meant)


@pytest.mark.parametrize("name", ["Goal", "last_room", "true_north", "Fire", "Up", "nothing", "é"])
def test_names_that_begin_like_keywords(name):
    assert parse(f"F {name}") == F(props(name))


def test_dialects():
    assert parse("X a & X[!] b", "spot") == WX(a) & X(b)
    assert parse("X a & X[!] b", "cfpdsl") == X(a) & X(b)
    assert parse("GFa M b", "spot") == U(b, G(F(a)) & b)
    assert parse("a R b U c -> a <-> b", "spot") == parse("(a R (b U c)) -> (a <-> b)")
    assert parse("a -> b -> c", "ltlf2dfa") == a.implies(b).implies(c)
    assert parse("a <-> b <-> c", "ltlf2dfa") == a.iff(b) & b.iff(c)
    with pytest.raises(SpecError, match="needs parentheses"):
        parse("a <-> b <-> c")
    with pytest.raises(SpecError, match="--dialect spot"):
        loads("X a\nX[!] b")
    with pytest.raises(Error, match="Unknown dialect"):
        parse("a", "nope")


def test_we_group_as_ltlf2dfa_does():
    theirs = pytest.importorskip("ltlf2dfa.parser.ltlf").LTLfParser()
    rng = random.Random(0)
    for _ in range(150):
        signs = rng.sample(["<->", "=>", "||", "&", "U", "R"], 4)
        terms = [rng.choice(["", "!", "G ", "WX ", "~F ", "XX "]) + x for x in "abcde"]
        text = terms[0] + "".join(f" {sign} {term}" for sign, term in zip(signs, terms[1:]))
        assert parse(text) == parse(str(theirs(text))), text


@pytest.mark.parametrize("text", ["specs/tour.cfp", "pref loot: F treasure"])
def test_a_spec_given_as_a_formula(text):
    with pytest.raises(SpecError, match=r"cfpdsl\.load"):
        parse(text)


def test_threads_parse_at_once():
    with ThreadPoolExecutor(8) as pool:
        read = list(pool.map(parse, [f"F(t{i} U a)" for i in range(200)]))
    assert read == [F(U(props(f"t{i}"), a)) for i in range(200)]


def test_a_file():
    spec = loads(
        """
        expect both pays 1 [{a}]
        let either = a |
            b
        pref one: G(either
          -> c)
          & F goal
        goal U a   # a bare formula may start with a keyword's name
        pref last: soft(G a)
        pref gain: return
        machine both:
          missing stay
          terminal 1
          0 -> 1: a pays 1
          0 -> 0: otherwise
        require: G c
        goal: goal
        props a b, c, goal
        """
    )
    goal = props("goal")
    edges = [(0, 1, a, 1), (0, 0, TRUE, 0)]
    assert spec.prefs == (
        G((a | b).implies(c)) & F(goal),
        U(goal, a),
        soft(G(a)),
        RETURN,
        machine(edges, terminal=[1], missing="stay"),
    )
    assert [pref.name for pref in spec.prefs] == ["one", None, "last", "gain", "both"]
    assert (spec.requires, spec.goal, spec["last"]) == ((G(c),), goal, soft(G(a)))
    assert pickle.loads(pickle.dumps(spec)).prefs == spec.prefs


@pytest.mark.parametrize(
    ("text", "place", "says"),
    [
        ("G X G", "1:5: E101", "needs a formula after it"),
        ("\nF(a & (b | c)", "2:2: E101", "never closed"),
        ("always a", "1:8: E101", "operator `G`"),
        ("perf x: F a", "1:6: E101", "Did you mean 'pref'"),
        ("pref x: F a\n   G b", "2:4: E101", "expected an operator"),
        ("F “a”", "1:3: E101", "left double quotation mark"),
        ("props safe\nF saef", "2:3: E102", "Did you mean 'safe'"),
        ("var x in {up}\nF x = upp", "2:7: E102", "Did you mean 'up'"),
        ("var x in {up}\nF x", "2:3: E103", "x = up"),
        ("F y\nlet y = a", "1:3: E102", "before its `let`"),
        ("let y = !y", "1:10: E102", "before its `let`"),
        ("let G = a", "1:5: E101", "double quotes"),
        ("pref x: F a\npref x: F b", "2:6: E103", "already defined on line 1"),
        ("F door = true", "1:10: E103", "`!door`"),
        ("require r: soft(G a)", "1:12: E103", "whole preference"),
        ("goal: F a", "1:7: E103", "temporal"),
        ("pref loot: F a\nexpect lot accepts [{}]", "2:8: E102", "Did you mean 'loot'"),
        ("pref x: F a\nexpect x accepts []", "2:18: E101", "never empty"),
        ("pref x: F a\nexpect x accepts [{did(up)}]", "2:19: E103", "first letter"),
        ("pref x: F a\nexpect x accepts [{v = 1, v = 2}]", "2:27: E103", "can't both hold"),
        ("0 -> 1: a", "1:1: E101", "belongs in a machine"),
        ("machine m:\n 0 -> 1: F a", "2:10: E103", "temporal"),
        ("machine m:", "1:9: E103", "at least one edge"),
        ('machine m from "absent.txt"', "1:16: E106", "can't read"),
        ("F(reward > 1e999)", "1:12: E103", "too large"),
    ],
)
def test_errors_are_located(text, place, says):
    with pytest.raises(SpecError) as caught:
        loads(text)
    assert len(caught.value.findings) == 1
    assert f"<spec>:{place}" in str(caught.value) and says in str(caught.value)


@pytest.mark.parametrize("case", sorted(CASES.glob("paper/*.json")), ids=lambda path: path.stem)
def test_the_shipped_specs_are_the_papers_experiments(case):
    texts = json.loads(case.read_text())["prefs"]
    with_variables = [re.sub(r"(left|right)_", r"\1 = ", text) for text in texts]
    assert load(SPECS / f"{case.stem}.cfp").prefs == tuple(map(parse, with_variables))


def test_the_tour_runs_as_a_query():
    env, spec = Cliffwalking("staying-safe"), load(SPECS / "tour.cfp")
    result = query(env, env.reference, spec)
    assert result.exact and [answer.deviations for answer in result] == [0, 1, 2, 4, 5]


def test_every_error_in_one_run_and_none_twice():
    text = "props a\nlet u = (a\npref x: F u\npref y: F b\nexpect y accepts [{}]\npref z: a &"
    with pytest.raises(SpecError) as caught:
        loads(text)
    assert [finding.span.line for finding in caught.value.findings] == [2, 4, 6]
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_files_as_people_save_them(tmp_path):
    text = (SPECS / "tour.cfp").read_text(encoding="utf-8")
    path = tmp_path / "é.cfp"
    for variant in (
        "\ufeff" + text.replace("\n", " \r\n"),
        text.replace("\n", "\r"),
        text.replace("    ", "\t").replace("\n", "\n\n").rstrip(),
        text.replace(": ", ":\u00a0"),
    ):
        path.write_bytes(variant.encode())
        assert load(path).prefs == load(SPECS / "tour.cfp").prefs
    path.write_bytes(text.encode("utf-16"))
    with pytest.raises(Error, match="UTF-8"):
        load(path)


@pytest.mark.parametrize(
    "text",
    [
        "(" * 1001 + "a" + ")" * 1001,
        "!" * 1000 + "a",
        "a U " * 1000 + "a",
        "#" * (MAX_TEXT + 1),
        "F(a, within=100001)",
        "pref x: F a\nexpect x accepts [{} * 100001]",
        "let a0 = p\n" + "".join(f"let a{i + 1} = a{i} U a{i}\n" for i in range(40)),
        "F did(" + "(" * 10 + "1" + ",)" * 10 + ")",
        "a a\n" * 101,
    ],
    ids=lambda text: text[:12],
)
def test_just_past_a_limit(text):
    with pytest.raises(LimitError, match="limit of") as caught:
        loads(text)
    assert max(map(len, str(caught.value).splitlines())) < 200


def test_traces_read_back():
    f = parse("F(reward > 0 & reward < 1 & did(up) & x = 2 & a)")
    text = "[{}, {reward = 0.5, did(up), x = 2, a}, {a} * 5]"
    trace = labels_of(parse_trace(text), f.atoms)
    assert f.holds(trace) and len(trace) == 7
    assert labels_of(parse_trace(format_trace(trace, f.atoms)), f.atoms) == trace


def test_mangled_files_give_located_errors_and_nothing_else():
    rng = random.Random(0)
    lines = [
        x for x in (SPECS / "tour.cfp").read_text(encoding="utf-8").split("\n") if x[:1] != "#"
    ]
    pieces = [*" ".join(lines).split(), *'()[]{},:"\\\n*=<\0é', '""', "var", "in", "1e999", "(1,)"]
    refused = 0
    for _ in range(1500):
        start = rng.randrange(len(lines))
        words = "\n".join(lines[start : start + 4]).split(" ")
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(words) + 1)
            words[at : at + rng.randint(0, 1)] = rng.sample(pieces, rng.randint(0, 1))
        try:
            loads(" ".join(words))
        except SpecError as error:
            refused += 1
            assert str(error).startswith("<spec>:")
    assert 500 < refused < 1500


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("FALSE | GFalse", "false | G false"),
        ("F last", 'F "last"'),
        ("a=0 U b=1", "!a U b"),
        ("a V b + c", "(a R b) | c"),
        ("a * /* why\n */ p.x+Gq.0", 'a & "p.x" | G "q.0"'),
    ],
)
def test_spots_own_words(theirs, ours):
    assert parse(theirs, "spot") == parse(ours)


@pytest.mark.parametrize("piece", ["(", "$", "!", "x+", "x<", "1,2,3,4\n", "a ", '{"a": [1, 2]}, '])
@pytest.mark.parametrize("read", [parse, loads])
def test_a_megabyte_of_junk_is_refused_at_once(read, piece):
    text, start = piece * (999_000 // len(piece)), time.process_time()
    with pytest.raises(SpecError, match=r":1:\d+: E10[14]"):
        read(text)
    assert time.process_time() - start < 0.7


def test_a_long_file_with_a_few_faults_is_read_to_its_end():
    lines = [f"pref p{i}: G(a ->\n  F b)  # {'.' * 200}" for i in range(600)]
    assert len(loads("\n".join(lines)).prefs) == 600
    with pytest.raises(SpecError) as caught:
        loads("\n".join(["pref first: $", *lines, "pref other: F"]))
    assert [finding.span.line for finding in caught.value.findings] == [1, 1202]
