"""`cfpdsl query`, `verify` and `diff`, as a shell runs them."""

import json
import os
import random
import signal
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from saved import damaged

import cfpdsl
from cfpdsl.cli import main, policies, states
from cfpdsl.envs import Cliffwalking

SPEC = str(Path(__file__).parent.parent / "specs" / "staying-safe.cfp")
PAPER = SPEC, "--env", "cfpdsl/Cliffwalking-v0"
LAKE = "-e", "F row == 3 & F col == 2", "--env", "FrozenLake-v1", "--env-arg", "is_slippery=false"
LAKE_POLICY = [1, 2, 1, 0, 1, 0, 1, 0, 2, 1, 1, 0, 0, 2, 2, 0]
COMMAND = sys.executable, "-m", "cfpdsl"


class Done(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def run(*words):
        with pytest.raises(SystemExit) as stop:
            main(list(map(str, words)))
        return Done(stop.value.code, *capsys.readouterr())

    return run


def front(done):
    assert done.code == 0, done.err
    return [(a["satisfied"], a["deviations"]) for a in json.loads(done.out)["answers"]]


def paper_result():
    env = Cliffwalking()
    return cfpdsl.query(env, env.reference, cfpdsl.load(SPEC))


def test_the_first_command_prints_the_result_and_loads_nothing_heavy():
    line = [sys.executable, "-X", "importtime", *COMMAND[1:], "query", *PAPER]
    done = subprocess.run(line, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, f"{paper_result()}\n")
    loaded = {row.split()[-1] for row in done.stderr.splitlines()}
    assert not loaded & {"numba", "sympy", "rich", "minigrid", "mo_gymnasium", "pygame"}


def test_query_saves_and_diff_reads(run):
    result = paper_result()
    done = run("query", *PAPER, "--diff", "last", "--save", "r.json", "--html", "r.html")
    assert str(result[-1].diff()) in done.out
    assert cfpdsl.load_result("r.json") == result
    assert "<html" in Path("r.html").read_text(encoding="utf-8")
    assert run("diff", "r.json", 3, 1).out.strip() == str(result[3].diff(result[1])).strip()
    assert (
        run("diff", "r.json", 2, "--markdown").out.strip() == result[2].diff().to_markdown().strip()
    )
    data = json.loads(json.dumps(result[1].diff().to_dict()))
    assert json.loads(run("diff", "r.json", 1, "--json").out) == data
    assert json.loads(run("query", *PAPER, "--json", "--diff", 1).out)["answers"][1]["diff"] == data
    assert all(str(answer.diff()).strip() in run("diff", "r.json").out for answer in result[1:])
    assert run("diff", "r.json", 4) == (
        1,
        "",
        "error: There is no answer 4: they go from 0 to 3.\n",
    )


def test_the_options_reach_the_query(run):
    def deviations(*more):
        return [count for _, count in front(run("query", *PAPER, "--json", *more))]

    assert deviations() == [0, 2, 4, 5]
    assert deviations("--max-deviations", 2) == deviations("--horizon", 15) == [0, 2]
    assert deviations("--require", "G safe") == [2, 5]
    assert deviations("--goal", "cliff")[0] == 1
    assert deviations("--actions", "[0, 1, 2]") == [0, 2, 4, 5]
    assert (
        deviations("--model-file", "m.json") == deviations("--model-file", "m.json") == [0, 2, 4, 5]
    )
    assert "--seed 0, not 1" in run("query", *PAPER, "--model-file", "m.json", "--seed", 1).err
    assert "last 30 steps" in run("query", *PAPER, "--survive").out
    assert "--max-states 20 ran out" in run("query", *PAPER, "--max-states", 20).out
    Path("map.txt").write_text("ST.G\n")
    assert deviations("--env-arg", "map=@map.txt") == [0]


def test_a_model_that_had_to_be_explored_again_is_saved_again(run):
    Path("still.py").write_text("act = lambda obs: 0")
    words = "query", "-e", "F far", "--policy", "still.py:act", "--model-file", "m.json", "--env"
    Path("tagged.py").write_text(
        "import saved\ndef make(tag):\n env = saved.Corridor()\n env.tag = tag\n return env"
    )
    first, changed, again = (run(*words, "tagged.py:make", "--env-arg", f"tag={n}") for n in "122")
    assert first.out == changed.out == again.out != ""
    assert changed.err.endswith("whether a change in env.tag matters.\n")
    assert first.err == again.err == ""


def test_a_random_environment(run):
    Path("p.json").write_text(json.dumps([0, 3, 3, 3, 0, 0, 0, 0, 3, 1, 0, 0, 0, 2, 1, 0]))
    words = "query", "-e", "F col == 3 & F goal", "--env", "FrozenLake-v1", "--policy", "p.json"
    done = run(*words, "-e", "F(row == 0 & col == 3)", "--min-probability", 0.4, "--json")
    answer = json.loads(done.out)["answers"][-1]
    assert (answer["satisfied"], answer["probability"]) == ([True, True], pytest.approx(0.4))
    saving, loading = (run(*words, "--model-file", "m.json") for _ in range(2))
    assert saving == loading == run(*words)
    frozen = run(*words, "--model-file", "m.json", "--env-arg", "is_slippery=false")
    assert "was random, and no longer is" in frozen.err


def test_verify_exits_with_1_when_a_preference_is_broken(run):
    broken = run("verify", *PAPER, "--json")
    assert (broken.code, json.loads(broken.out)["holds"]) == (1, False)
    assert run("verify", *PAPER[1:], "-e", "G !cliff", "-e", "F goal").code == 0


def test_every_form_of_policy_gives_the_same_answers(run):
    names, q = ["left", "down", "right", "up"], np.eye(4)[LAKE_POLICY]
    np.save("q.npy", np.asfortranarray(q, ">f4"))
    np.save("actions.npy", LAKE_POLICY)
    Path("lake_agent.py").write_text(f"print('hello')\nact = {LAKE_POLICY}.__getitem__")
    mappings = {
        "list": LAKE_POLICY,
        "rows": q.tolist(),
        "object": dict(enumerate(LAKE_POLICY)),
        "spelt": {f" {s}": str(a) for s, a in enumerate(LAKE_POLICY)},
        "named": {s: names[a] for s, a in enumerate(LAKE_POLICY)},
        "values": {s: dict(enumerate(row)) for s, row in enumerate(q.tolist())},
    }
    for name, data in mappings.items():
        text = "\ufeff" + json.dumps(data, indent="\t").replace("\n", "\r\n")
        Path(f"{name}.json").write_bytes(text.encode())
    files = ["q.npy", "actions.npy", "lake_agent.py:act", "lake_agent:act"]
    for given in [*files, *(f"{name}.json" for name in mappings)]:
        done = run("query", *LAKE, "-e", "F(row == 1 & col == 2)", "--policy", given, "--json")
        assert front(done) == [([True, False], 0), ([True, True], 1)], given


def test_labels_from_json_or_python(run):
    Path("by_name.json").write_text('{"corner": [0, "11"]}')
    Path("by_state.json").write_text('{"0": ["corner"], "11": ["corner"]}')
    Path("corners.py").write_text("labels = {'corner': lambda obs: obs in (0, 11)}")
    fronts = [
        front(run("query", *PAPER[1:], "-e", "F corner", "--labels", given, "--json"))
        for given in ("by_name.json", "by_state.json", "corners.py:labels")
    ]
    assert fronts[0] == fronts[1] == fronts[2]
    assert [met for met, _ in fronts[0]] == [[False], [True]]


def test_an_environment_in_a_file_is_the_one_that_its_functions_read(run):
    Path("own_env.py").write_text(
        "import gymnasium\nfrom saved import Corridor\nenv = Corridor(lambda lane, place: place)\n"
        "key = lambda obs: (obs, env.lane)\nact = lambda obs: 0\n"
        "gymnasium.register('OwnCorridor-v0', Corridor)\n"
    )
    rest = "-e", "F far", "--policy", "own_env.py:act", "--json"
    for env in (
        ("own_env.py:env", "--state", "own_env.py:key"),
        ("own_env.py:OwnCorridor-v0",),
        ("own_env:OwnCorridor-v0",),
        ("saved:Corridor",),
    ):
        assert front(run("query", *rest, "--env", *env)) == [([False], 0), ([True], 1)]
    assert "Pass `--state`" in run("query", *rest, "--env", "own_env.py:env").err


@pytest.mark.parametrize(
    ("package", "env", "more"),
    [
        ("minigrid", "MiniGrid-Empty-5x5-v0", ["--goal", "goal"]),
        ("mo_gymnasium", "deep-sea-treasure-v0", ["--goal", "true"]),
    ],
)
def test_other_packages_ids_need_no_ceremony(tmp_path, package, env, more):
    pytest.importorskip(package)
    (tmp_path / "agent.py").write_text("act = lambda obs: 1")
    line = [*COMMAND, "query", "-e", "F did(2)", "--env", env, "--policy", "agent.py:act", "--json"]
    done = subprocess.run([*line, *more], capture_output=True, text=True, cwd=tmp_path)
    assert front(Done(done.returncode, done.stdout, done.stderr))[-1][0] == [True]


def test_a_zip_is_loaded_only_when_its_algorithm_is_named(run):
    Path("model.zip").write_text("")
    Path("fake_sb3.py").write_text(
        "class Algo:\n"
        "    load = classmethod(lambda kind, path, device: kind())\n"
        f"    predict = lambda self, obs, deterministic: ({LAKE_POLICY}[obs], None)\n"
    )
    assert "--sb3 PPO" in run("query", *LAKE, "--policy", "model.zip").err
    assert run("query", *LAKE, "--policy", "model.zip", "--sb3", "fake_sb3.py:Algo").code == 0


@pytest.mark.parametrize(
    ("words", "code", "message"),
    [
        (PAPER[1:], 2, "give a spec file"),
        ((*PAPER, "--env-arg", "map"), 2, "KEY=VALUE"),
        ((*PAPER, "--goal", "goal", "--survive"), 2, "can't go with --goal"),
        ((*PAPER, "--save", "nowhere/r.json"), 2, "no folder nowhere"),
        ((*PAPER, "--diff", "best"), 2, "an answer's number"),
        ((*PAPER, "--env-arg", "mapp=x"), 1, "can't be made: TypeError"),
        ((*PAPER, "-e", "F ("), 1, "<formula>:1:"),
        ((*PAPER, "-e", "F treasur"), 1, "Did you mean 'treasure'?"),
        ((SPEC, "--env", "FrozenLak-v1"), 1, "Did you mean 'FrozenLake-v1'?"),
        ((SPEC, "--env", "nowhere:Env-v0"), 1, "No module named 'nowhere'"),
        (LAKE, 1, "no policy of its own"),
        ((*LAKE, "--policy", "bad.py"), 1, "FILE.py:NAME"),
        ((*LAKE, "--policy", "bad.py:act"), 1, "bad.py:2)"),
        ((*LAKE, "--policy", "absent.py:act"), 1, "no file absent.py"),
        ((*LAKE, "--policy", "math:sqr"), 1, "Did you mean 'sqrt'?"),
        ((*LAKE, "--policy", "turned.npy"), 1, "shape (4, 16). For this environment"),
        ((*LAKE, "--policy", "pickled.npy"), 1, "pickled.npy: this is not a whole .npy"),
        ((*LAKE, "--policy", "twice.json"), 1, "twice.json: the key '0' is given twice"),
        ((*LAKE, "--policy", "past.json"), 1, "past.json: '16' is not an observation"),
        ((*LAKE, "--policy", "gap.json"), 1, "gap.json: it has no entry for this state"),
        ((*LAKE, "--policy", "typo.json"), 1, "typo.json: 'dwon' is not an action. Did you mean"),
        ((*LAKE, "--policy", "seven.npy"), 1, "seven.npy: 7 is not an action"),
        ((*LAKE, "--policy", "stuck.json"), 1, "`--survive`"),
        ((*LAKE, "--policy", "big.json"), 1, "limit of 200,000,000 bytes"),
        ((*LAKE, "--policy", "big.npy"), 1, "limit of 2,000,000,000 bytes"),
    ],
)
def test_mistakes_get_a_message(run, words, code, message):
    Path("bad.py").write_text("\n1 / 0")
    np.save("turned.npy", np.zeros((4, 16)))
    np.save("pickled.npy", {0: 1})
    Path("twice.json").write_text('{"0": 1, "0": 2}')
    Path("past.json").write_text('{"16": 1}')
    Path("gap.json").write_text('{"0": 1}')
    Path("typo.json").write_text('{"0": "dwon"}')
    np.save("seven.npy", [7] * 16)
    Path("stuck.json").write_text(str([0] * 16))
    for name, limit in ("big.json", states.MAX_JSON_BYTES), ("big.npy", policies.MAX_TABLE_BYTES):
        if name in words:
            Path(name).touch()
            os.truncate(name, limit + 1)
    done = run("query", *words)
    assert (done.code, done.out) == (code, "")
    assert message in done.err


def test_a_table_is_refused_for_observations_that_are_dicts(run):
    pytest.importorskip("minigrid")
    Path("p.json").write_text("[0]")
    done = run("query", "-e", "F goal", "--env", "MiniGrid-Empty-5x5-v0", "--policy", "p.json")
    assert "p.json: this environment's observations are dicts" in done.err


def test_warnings_are_plain_lines(run):
    Path("never.json").write_text('{"wet": []}')
    done = run("query", *PAPER[1:], "-e", "G !wet", "--labels", "never.json")
    assert done.err.startswith("warning: wet is never true")
    assert done.err.count("\n") == 1


def test_a_closed_pipe_is_quiet_and_still_saves(tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    line = [*COMMAND, "query", *PAPER, "--save", tmp_path / "r.json"]
    done = subprocess.run(line, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert done.stderr == b""
    assert len(cfpdsl.load_result(tmp_path / "r.json")) == 4


@pytest.mark.parametrize(("state", "printed"), [(60, ""), (2, "it was interrupted")])
def test_ctrl_c_gives_what_was_found_and_no_traceback(run, state, printed):
    Path(f"stop{state}.py").write_text(
        "import signal, cfpdsl.envs\nreference = cfpdsl.envs.Cliffwalking().reference\nonce = [1]\n"
        f"def act(obs):\n    if obs == {state} and once:\n        once.pop()\n"
        f"        signal.raise_signal({int(signal.SIGINT)})\n    return reference(obs)\n"
    )
    done = run("query", *PAPER, "--policy", f"stop{state}.py:act")
    assert (done.code, printed in done.out, "Traceback" in done.err) == (130, True, False)


def fuzz_tables(run, count, seed=0):
    np.save("q.npy", np.eye(4)[LAKE_POLICY])
    rng, whole = random.Random(seed), Path("q.npy").read_bytes()
    mixed = {
        str(s): [a, np.eye(4)[a].tolist(), {str(a): 1}][s % 3] for s, a in enumerate(LAKE_POLICY)
    }
    Path("p.json").write_text(json.dumps(LAKE_POLICY))
    codes = []
    for policy, labels in zip(
        damaged(mixed, count, seed), damaged({"x": [1, "2"], "y": []}, count)
    ):
        at = rng.randrange(140)
        piece = rng.choice([b"", b"9", b"-", b"O", b"\xff", b"(", b"999999999999"])
        Path("f.npy").write_bytes(whole[:at] + piece + whole[at + rng.choice([1, 1, 1, 999]) :])
        Path("f.json").write_text(json.dumps(policy))
        Path("l.json").write_text(json.dumps(labels))
        for more in ["f.npy"], ["f.json"], ["p.json", "--labels", "l.json"]:
            done = run("query", *LAKE, "--policy", *more)
            assert "It failed" not in done.err
            assert done.code == 0 or any(place in done.err for place in (more[-1], "loop"))
            codes.append(done.code)
    return codes


def test_damaged_tables_raise_nothing_but_an_error_that_names_the_place(run):
    assert set(fuzz_tables(run, 25)) == {0, 1}
