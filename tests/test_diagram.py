"""Guards say what the machine does, and diagrams show them in every format."""

import itertools
import os
import subprocess
import sys
import time
from xml.etree import ElementTree

import pytest
from sampling import formulas, letters

from cfpdsl.errors import Error, LimitError
from cfpdsl.ops import WX, F, G, U, X, all_of, any_of, did, machine, props, reward, var
from cfpdsl.rm import edges, to_dfa, to_rm
from cfpdsl.show.diagram import is_current, render

a, b, safe = props("a b safe")
left = var("left", "waiting served dirty")
FIGURE_2 = to_rm(G(safe | WX(safe)))
SVG = "{http://www.w3.org/2000/svg}"


def guards(f):
    return [str(edge.guard) for edge in edges(to_dfa(f))]


def texts(svg):
    return [text.text for text in ElementTree.fromstring(svg).iter(SVG + "text")]


def test_each_possible_letter_matches_the_one_edge_that_is_taken():
    atoms = [
        a,
        b,
        *(left == value for value in left.values),
        did(0),
        did(1),
        reward < 0,
        reward < 1,
    ]
    parts = (
        letters("ab"),
        [{f"left={value}"} for value in left.values],
        [set(), {"did(0)"}, {"did(1)"}],
        [set(), {"reward<1"}, {"reward<0", "reward<1"}],
    )
    alphabet = [frozenset().union(*choice) for choice in itertools.product(*parts)]
    tangled = [f for f in formulas(3000, 4, atoms) if not f.temporal and len(f.atoms) > 3]
    for f in formulas(60, 3, atoms) + [F(f) for f in tangled[:20]]:
        machine = to_rm(f)
        found = edges(machine)
        for state, letter in itertools.product({e.source for e in found}, alphabet[::5]):
            leaving = (e for e in found if e.source == state and e.guard.holds([letter]))
            assert [(e.target, e.reward) for e in leaving] == [machine.step(state, letter)], f


def test_guards_are_short():
    one_each = F(left == "waiting") & G((left == "served").implies(WX(left == "dirty")))
    assert set(guards(one_each)) <= {
        "true",
        *(form.format(v) for v in left.values for form in ("left = {}", "!(left = {})")),
    }
    assert guards(F((reward < 0) & (reward < 1)))[1] == "reward < 0"
    many = props([f"p{i}" for i in range(1, 13)])
    assert guards(F(any_of(many)))[:2] == [str(all_of(~p for p in many)), str(any_of(many))]
    pairs = all_of(p | q for p, q in zip(many[::2], many[1::2]))
    assert guards(G(pairs))[0] == str(pairs)
    assert guards(F(safe & a | safe & b))[1] == "safe & (a | b)"


def test_guards_are_sympy_expressions():
    import sympy

    x, y = sympy.symbols("a b")
    assert [e.expression for e in edges(to_dfa(U(a, b)))][:4] == [x & ~y, ~x & ~y, y, sympy.true]


def test_rewards_sinks_and_ends_are_shown():
    shown = texts(to_rm(G(safe | X(safe))).to_svg())
    assert {"G(safe | X(safe))", "reward -1", "end: -1", "!safe"} <= set(shown)
    assert "end: -1" not in texts(FIGURE_2.to_svg())
    assert "reward -1" not in texts(to_dfa(G(safe))._repr_svg_())


def test_states_have_stable_ids():
    groups = ElementTree.fromstring(FIGURE_2.to_svg(prefix="m2-")).iter(SVG + "g")
    classes = {group.get("id"): group.get("class").split() for group in groups}
    assert [i for i in classes if "state" in classes[i]] == [f"m2-state-{n}" for n in range(3)]
    assert all(i.startswith("m2-") for i in classes)
    assert ["edge", "from-1", "to-2"] in classes.values()


def test_a_trace_is_highlighted():
    dot = FIGURE_2.to_dot([{"safe"}, {"safe"}, set()])
    assert '0 -> 0 [label="safe\\nt = 0, 1"' in dot
    assert '0 -> 1 [label="!safe\\nt = 2"' in dot
    assert dot.count("t = ") == 2
    with pytest.raises(Error, match="Letter 0"):
        to_dfa(F((left == "dirty") & (left == "served"))).to_dot([{"left=dirty", "left=served"}])


@pytest.mark.parametrize("name", ['room:2 "east" <b>', "../x", "<b>", "a\\", "\\N &amp; é -->"])
def test_names_stay_text(name):
    machine = to_rm(F(props([name])[0]).named(name))
    assert {name, str(machine.formula.args[0])} <= set(texts(machine.to_svg()))
    mermaid = machine.to_mermaid().replace("<br>", "")
    assert "<" not in mermaid
    assert all(line.count('"') in (0, 2) for line in mermaid.splitlines())


@pytest.mark.parametrize(
    ("suffix", "start"),
    {
        "svg": b"<svg",
        "png": b"\x89PNG",
        "pdf": b"%PDF",
        "dot": b"digraph",
        "mmd": b"flowchart",
        "hoa": b"HOA: v1",
    }.items(),
)
def test_every_format_with_no_dot_program(tmp_path, monkeypatch, suffix, start):
    monkeypatch.setenv("PATH", "")
    path = tmp_path / f"figure.{suffix}"
    assert not is_current(FIGURE_2, path)
    FIGURE_2.save(path)
    assert path.read_bytes().startswith(start)
    assert is_current(FIGURE_2, path)
    assert not is_current(to_rm(G(safe | X(safe))).named(FIGURE_2.name), path)


def test_a_long_deadline_draws_at_once():
    start = time.process_time()
    assert 'id="state-141"' in to_rm(G(a.implies(F(b, within=140)))).to_svg()
    assert time.process_time() - start < 10


def test_bad_requests_are_refused(tmp_path):
    with pytest.raises(Error, match=r"\.svg"):
        FIGURE_2.save(tmp_path / "figure.jpg")
    with pytest.raises(Error, match="mermaid"):
        render(FIGURE_2, "mermiad")
    tour = to_dfa(all_of(map(F, props("a b c d e f"))))
    with pytest.raises(LimitError, match=r"limit of 300.*max_edges"):
        tour.to_svg()
    assert tour._repr_svg_() is None
    assert tour.to_dot().count(" -> ") == 3**6 + 1
    with pytest.raises(LimitError):
        tour.to_dot(max_edges=3**6 - 1)


def test_text_is_the_same_in_any_process():
    code = """
from cfpdsl.show.diagram import render
f = "G((a & b | !a & c | !b & !c & v = x) -> X(v = y | did(up))) & F(reward > 0)"
print([render(f, format) for format in ("dot", "mermaid", "hoa", "svg")])"""
    first, second = (
        subprocess.run(
            [sys.executable, "-c", code],
            env=os.environ | {"PYTHONHASHSEED": seed},
            capture_output=True,
            check=True,
        )
        for seed in "12"
    )
    assert first.stdout == second.stdout
    assert first.stderr == b""


def test_hoa():
    assert to_dfa(U(a, props(['say "b"'])[0]).named("wait")).to_hoa().splitlines()[1:] == [
        'name: "wait"',
        "States: 3",
        "Start: 0",
        'AP: 2 "a" "say \\"b\\""',
        "acc-name: Buchi",
        "Acceptance: 1 Inf(0)",
        "properties: trans-labels explicit-labels state-acc complete deterministic",
        "--BODY--",
        *("State: 0", "[0&!1] 0", "[!0&!1] 1", "[1] 2"),
        *("State: 1", "[t] 1", "State: 2 {0}", "[t] 2", "--END--"),
    ]


def test_loops_on_one_state_keep_their_labels_apart():
    x, y = props("x y")
    loops = machine([(0, 0, x, 1), (0, 0, y, 2), (0, 0, ~x, 3)])
    svg = ElementTree.fromstring(to_rm(loops).to_svg())
    heights = {t.text: float(t.get("y")) for t in svg.iterfind(".//{*}text")}
    assert heights["reward +1"] < heights["0"] < heights["reward +2"] < heights["reward +3"]
    assert to_rm(loops).to_mermaid().count("s0 -->") == 1  # Mermaid draws one loop for a state
