"""`cfpdsl check` as a user runs it."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from cfpdsl.cli import main
from cfpdsl.rm import to_rm
from cfpdsl.spec import load

ROOT = Path(__file__).parent.parent
COFFEE = """\
0  # the initial state
[2]
(0, 1, 'coffee', ConstantRewardFunction(0))
(0, 0, '!plant', ConstantRewardFunction(0))
(1, 2, 'office', ConstantRewardFunction(1))
(1, 1, '!office', ConstantRewardFunction(0))
"""


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(*args, **files):
        for name, text in files.items():
            Path(f"{name}.cfp").write_text(text, encoding="utf-8")
        with pytest.raises(SystemExit) as stopped:
            main(["check", *map(str, args)])
        return stopped.value.code, "".join(capsys.readouterr())

    return run


def files_under(folder):
    return sorted(p.relative_to(folder).as_posix() for p in Path(folder).rglob("*") if p.is_file())


def test_the_shipped_specs_are_clean_and_their_diagrams_current(run, monkeypatch):
    monkeypatch.chdir(ROOT)
    options = ["--out", "docs/img", "--check-stale"]
    code, out = run("specs", "--strict", "-q", *options)
    assert code == 0, out


def test_a_plain_check_loads_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "cfpdsl", "check", ROOT / "specs"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "typer" in loaded and not loaded & {
        "lark",
        "numpy",
        "sympy",
        "numba",
        "gymnasium",
        "graphviz",
    }


def test_a_finding_as_text_json_and_annotation(run):
    code, out = run("a,b.cfp", **{"a,b": "# é\n\tpref 宝: G X G\n"})
    assert code == 1
    assert out.splitlines()[:4] == [
        "a,b.cfp:2:14: E101 `G` needs a formula after it",
        "  |",
        "2 |  pref 宝: G X G",
        "  |               ^",
    ]
    (finding,) = json.loads(run("a,b.cfp", "--output-format", "json")[1])["findings"]
    assert [finding[k] for k in ("file", "line", "column", "code")] == ["a,b.cfp", 2, 14, "E101"]
    (line,) = run("a,b.cfp", "--output-format", "github")[1].splitlines()
    assert line.startswith("::error title=cfpdsl E101,file=a%2Cb.cfp,line=2,endLine=2,col=14,")


def test_names_stay_text_in_terminals_and_annotations(run):
    spec = r'pref "\u001b[2J\n::error::100%": safe'
    assert "\x1b" not in run("x.cfp", x=spec)[1]
    (line,) = run("x.cfp", "--output-format", "github")[1].splitlines()
    assert "100%25" in line


@pytest.mark.parametrize(
    ("args", "code"),
    [
        (["-e", "F a"], 0),
        (["-e", "a"], 0),
        (["-e", "a", "--strict"], 1),
        (["-e", "G(a | X a)", "--strict"], 0),
        (["-e", "G a & F !a"], 1),
        (["-e", "X a & X[!] b"], 1),
        (["-e", "X a & X[!] b", "--dialect", "spot"], 0),
        (["-e", "F"], 1),
        ([], 2),
        (["absent.cfp"], 2),
        (["."], 2),
        (["-e", "F a", "--dialect", "other"], 2),
        (["-e", "F a", "--format", "dot"], 2),
        (["-e", "F a", "--out", "img", "--trace", "[{a"], 2),
    ],
)
def test_exit_codes(run, args, code):
    assert run(*args)[0] == code


def test_each_of_several_formulas_is_read_whole(run):
    assert run("-e", "F", "-e", "a")[0] == 1
    assert "equivalent" in run("-e", "G !a", "-e", "!F a")[1]


def test_an_unreadable_file_does_not_hide_the_others(run):
    Path("old.cfp").write_bytes("F a\nF café".encode("latin-1"))
    code, out = run("old.cfp", "new.cfp", new="safe")
    assert code == 1 and "old.cfp:2:1: E106 this is not UTF-8" in out and "W206" in out


def test_awkward_names_draw_as_text_inside_the_folder(run):
    names = ['room:2 "east" <b>', "../x", "/x", "Goal", "goal", "nul", "y" * 300]
    spec = "".join(f"pref {json.dumps(name)}: F p{i}\n" for i, name in enumerate(names))
    assert run("s.cfp", "--out", "img", s=spec)[0] == 0
    drawn = files_under(".")[:-1]
    assert len({name.casefold() for name in drawn}) == 2 * len(names)
    assert all(Path(name).parent == Path("img/s") for name in drawn)
    texts = ["".join(ElementTree.parse(name).getroot().itertext()) for name in drawn]
    assert all(sum(name in text for text in texts) >= 2 for name in names[:-1])


def test_files_keep_their_own_pictures(run, monkeypatch):
    for folder in ("a", "b", "work"):
        Path(folder).mkdir()
    for path, text in (("a/x", "F a"), ("b/x", "F b")):
        run(f"{path}.cfp", "--out", "img", "-f", "dot", **{path: f"pref p: {text}"})
    assert files_under("img") == [f"{d}/x/p.{k}.dot" for d in "ab" for k in ("dfa", "rm")]
    monkeypatch.chdir("work")
    run("../a/x.cfp", "../b/x.cfp", "--out", "img", "-f", "dot")
    assert len(files_under("img")) == 4


def test_formats_traces_and_staleness(run):
    formats = [f"--format={f}" for f in ("svg", "png", "pdf", "dot", "mermaid", "hoa")]
    command = ["s.cfp", "--out", "img", *formats]
    assert run(*command, "--check-stale", s="pref p: F a\npref q: G b")[1].count("missing") == 22
    assert not Path("img").exists()
    assert run(*command)[0] == run(*command, "--check-stale")[0] == 0
    assert Path("img/s/p.rm.png").read_bytes().startswith(b"\x89PNG")
    assert run(*command, "--check-stale", "--trace", "[{}, {a}]")[0] == 1
    code, out = run(*command, "--check-stale", s="pref p: G a")
    assert (code, out.count("is stale"), out.count("belongs to no preference")) == (1, 11, 11)


def test_too_large_to_draw_is_named_and_never_stale(run):
    command = ["-e", " & ".join(f"F p{i}" for i in range(8)), "--out", "img"]
    code, out = run(*command)
    assert code == 0 and "W301" in out and "limit" in out
    assert run(*command, "--check-stale")[0] == 0


def test_output_is_the_same_in_any_process(tmp_path):
    shutil.copy(ROOT / "specs/tour.cfp", tmp_path)
    command = [sys.executable, "-m", "cfpdsl", "check", "tour.cfp", "-e", "F(x = é & b) & F b"]
    outputs = set()
    for seed in "12":
        env = os.environ | {"PYTHONHASHSEED": seed, "PYTHONIOENCODING": "ascii"}
        outputs.add(subprocess.check_output(command, cwd=tmp_path, env=env))
    assert len(outputs) == 1


def test_machine_files(run):
    Path("m").mkdir()
    Path("m/coffee.txt").write_text(COFFEE)
    code, out = run("m/coffee.txt")
    assert code == 0 and "coffee.txt:4:1: W211" in out and "coffee.txt:3:1: W212" in out
    assert "W212" not in run("m/coffee.txt", "--missing", "stay")[1]
    Path("m/a.dot").write_text(
        "digraph { init -> 1; init [shape=plaintext]; 2 [shape=doublecircle];"
        '1 -> 1 [label="~a"]; 1 -> 2 [label="a"]; 2 -> 2 [label="true"] }'
    )
    spec = """
        machine job from "coffee.txt"
            missing stay
        machine reach from "a.dot"
        pref same: F a
        expect job pays 1 on [{plant}, {coffee}, {office}]
        expect reach accepts [{}, {a}]
    """
    code, out = run("m/s.cfp", **{"m/s": spec})
    assert code == 0 and "`same` is equivalent to `reach`" in out
    assert [to_rm(pref).name for pref in load("m/s.cfp").prefs] == ["job", "reach", "same"]
    Path("bad.txt").write_text(COFFEE.replace("(1))", "(x))"))
    assert "bad.txt:5:1: E106" in run("bad.txt")[1]


@pytest.mark.skipif(not shutil.which("mona"), reason="needs the program mona")
def test_verify(run, monkeypatch):
    mona = pytest.importorskip("cfpdsl.rm.mona")
    pytest.importorskip("ltlf2dfa")
    code, out = run("-e", "G(a -> X b)", "--verify")
    assert code == 0 and "the same as MONA's" in out
    monkeypatch.setattr(mona, "mona_dfa", lambda _: to_rm("G(a -> WX b)").dfa)
    code, out = run("-e", "G(a -> X b)", "--verify")
    assert code == 1 and "differ on [{a}]" in out


def test_verify_says_what_to_install(run, monkeypatch):
    monkeypatch.setenv("PATH", "")
    code, out = run("-e", "F a", "--verify")
    assert code == 1 and "install" in out
