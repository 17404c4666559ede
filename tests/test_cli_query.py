"""`cfpdsl query`, `repair`, `verify` and `diff`, as a shell runs them."""

import json
import os
import random
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import gymnasium as gym
import numpy as np
import pytest
from saved import Corridor, damaged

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


@pytest.fixture(autouse=True)
def _this_copy(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(cfpdsl.__file__).parent.parent))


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
    assert not loaded & {
        "msgspec",
        "numba",
        "scipy",
        "sympy",
        "rich",
        "minigrid",
        "mo_gymnasium",
        "pygame",
    }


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


def test_a_model_file_is_exact_if_it_is_stock_or_vouched_for(run):
    words = "query", *PAPER, "--model-file", "m.json"
    assert run(*words) == run(*words) == run("query", *PAPER)
    Path("own.py").write_text("from cfpdsl.envs import Cliffwalking")
    words = "query", SPEC, "--env", "own.py:Cliffwalking", "--model-file", "own.json"
    first, second = run(*words), run(*words)
    assert "Exact." in first.out
    assert "`--recheck` to explore again, or `--no-recheck`" in second.out
    assert run(*words, "--recheck") == run(*words, "--no-recheck") == first


def test_a_model_of_an_earlier_release_is_saved_again(run):
    shutil.copy(Path(__file__).parent / "fixtures/v1/Taxi-v4.model.json", "m.json")
    Path("down.json").write_text(str([0] * 500))
    words = "query", "-e", "F did(1)", "--env", "Taxi-v4", "--env-arg", "max_episode_steps=6"
    words += "--policy", "down.json", "--survive", "--model-file", "m.json"
    first, second = run(*words), run(*words)
    assert (first.out, "earlier release" in first.err, second.err) == (second.out, True, "")


def test_hindsight_and_vouching_reach_the_query(run):
    Path("p.json").write_text(json.dumps(LAKE_POLICY))
    words = "query", "-e", "F col == 3", "--env", "FrozenLake-v1", "--policy", "p.json"
    data = json.loads(run(*words, "--hindsight", "--max-steps", 2000, "--json").out)
    assert (data["question"], data["random"]) == ("hindsight", False)
    assert "`--deterministic` is not true of it" in run(*words, "--deterministic").err


def test_workers_make_their_own_environments(run):
    Path("pump.py").write_text("act = lambda obs: 2 if obs[1] >= 0 else 0")
    words = "query", "-e", "G(v < 0.045)", "--env", "MountainCar-v0", "--policy", "pump.py:act"
    assert front(run(*words, "--jobs", 2, "--max-steps", 30_000, "--json"))[-1][0] == [True]


def test_a_random_environment(run):
    Path("p.json").write_text(json.dumps([0, 3, 3, 3, 0, 0, 0, 0, 3, 1, 0, 0, 0, 2, 1, 0]))
    words = "query", "-e", "F col == 3 & F goal", "--env", "FrozenLake-v1", "--policy", "p.json"
    done = run(*words, "-e", "F(row == 0 & col == 3)", "--min-probability", 0.4, "--json")
    answer = json.loads(done.out)["answers"][-1]
    assert (answer["satisfied"], answer["probability"]) == ([True, True], pytest.approx(0.4))
    saving, loading = (run(*words, "--model-file", "m.json") for _ in range(2))
    assert saving.out.splitlines()[:4] == loading.out.splitlines()[:4] != []
    frozen = run(*words, "--model-file", "m.json", "--env-arg", "is_slippery=false")
    assert "was random, and no longer is" in frozen.err


def test_verify_exits_with_1_when_a_preference_is_broken(run):
    broken = run("verify", *PAPER, "--json")
    assert (broken.code, json.loads(broken.out)["holds"]) == (1, False)
    assert run("verify", *PAPER[1:], "-e", "G !cliff", "-e", "F goal").code == 0


def test_verify_covers_every_start_unless_it_is_given_one(run):
    Path("pump.py").write_text("act = lambda obs: 2 if obs[1] >= 0 else 0")
    words = (
        "verify",
        "-e",
        "G !wall",
        "--env",
        "MountainCar-v0",
        "--policy",
        "pump.py:act",
        "--json",
    )
    done = run(*words, "--episodes", 20)
    data = json.loads(done.out)
    assert (done.code, data["question"], data["episodes"]) == (1, "starts", 20)
    assert run(*words, "--seed", data["preferences"][0]["seed"]).code == 1
    assert run(*words, "--seed", 0).code == 0


def test_repair_writes_a_patch_that_check_and_verify_take(run):
    Path("pump.py").write_text("act = lambda obs: 2 if obs[1] >= 0 else 0")
    asked = "-e", "G !wall", "--env", "MountainCar-v0", "--policy", "pump.py:act"
    words = "repair", *asked, "--max-rules", 1, "--max-steps", 60_000, "--max-seconds", 0
    done = run(*words, "--patch", "patch.cfp", "--save", "r.json", "--json")
    best = max(json.loads(done.out)["answers"], key=lambda a: (a["satisfied"], a["probability"]))
    assert (done.code, Path("patch.cfp").read_text()) == (0, f"{best['rules'][0]}\n")
    assert best["rules"][0] in run("diff", "r.json").out
    assert run("check", "patch.cfp").code == 0
    more = "--episodes", 60, "--min-probability", 0.75
    assert [run("verify", *patch, *asked, *more).code for patch in ((), ["patch.cfp"])] == [1, 0]


def test_repair_says_so_if_there_is_no_patch_to_write(run):
    done = run("repair", *PAPER[1:], "-e", "G !goal", "--max-steps", 3000, "--patch", "p.cfp")
    assert (done.code, "p.cfp is not written" in done.err) == (1, True)
    assert "G(!goal)" in done.out and not Path("p.cfp").exists()
    shutil.copy(SPEC, "p.cfp")
    assert "would replace the input" in run("repair", "p.cfp", *PAPER[1:], "--patch", "p.cfp").err


def test_every_form_of_policy_gives_the_same_answers(run):
    names, q = ["left", "down", "right", "up"], np.eye(4)[LAKE_POLICY]
    np.save("q.npy", np.asfortranarray(q, ">f4"))
    np.save("actions.npy", LAKE_POLICY)
    np.savez_compressed("one.npz", q)
    np.savez("two.npz", visits=1 - q, q=q)
    np.savetxt("q.txt", q, header="Q-values")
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
    files = [
        "one.npz",
        "two.npz:q",
        "q.txt",
        "q.npy",
        "actions.npy",
        "lake_agent.py:act",
        "lake_agent:act",
    ]
    for given in [*files, *(f"{name}.json" for name in mappings)]:
        done = run("query", *LAKE, "-e", "F(row == 1 & col == 2)", "--policy", given, "--json")
        assert front(done) == [([True, False], 0), ([True, True], 1)], given


def lake_table(text, env="FrozenLake-v1"):
    """The action in each state, as a file with this text gives it."""
    Path("q.csv").write_bytes(text.encode())
    table = policies.policy_from("q.csv", gym.make(env) if env else Corridor(), None, None, None)
    return {s: int(np.argmax(entry)) if np.ndim(entry) else entry for s, entry in table.items()}


def lines(row, header=None, order=range(16)):
    """Text with `row(state, its Q-values, its action)` for each state."""
    q = np.eye(4)[LAKE_POLICY] * 10.25 - 1.5
    rows = [row(s, list(map(str, q[s])), LAKE_POLICY[s]) for s in order]
    return "\n".join([header] * (header is not None) + rows) + "\n"


NAMES = ["left", "down", "right", "up"]


@pytest.mark.parametrize(
    "text",
    [
        *(lines(lambda s, q, a, by=by: by.join(q)) for by in (",", ";", "\t", "|", "  ", ", ")),
        lines(lambda s, q, a: ",".join(q), "0,1,2,3"),
        lines(lambda s, q, a: ",".join(q), "Q1,Q2,Q3,Q4"),
        lines(lambda s, q, a: ",".join([str(s), *q]), ",0,1,2,3"),
        lines(lambda s, q, a: ",".join([str(s), *q]), order=range(15, -1, -1)),
        lines(lambda s, q, a: ",".join(q[::-1]), "Up,Right,Down,Left"),
        lines(lambda s, q, a: ",".join(q[::-1]), "3,2,1,0"),
        lines(lambda s, q, a: " ".join(q[::-1]), "# 9000 episodes\n# up right down left"),
        lines(lambda s, q, a: ",".join([f"{s}.0", *q[::-1]]), "state,q_up,q_right,q_down,q_left"),
        lines(lambda s, q, a: ";".join(q).replace(".", ",") + ";;", "sep=;"),
        lines(lambda s, q, a: ",".join(f'"{x}"' for x in [s, *q]), "My agent,,\n\ns,a,b,c,d"),
        "\ufeff" + lines(lambda s, q, a: "\t".join(q) + "\r\n\r"),
        lines(lambda s, q, a: ",".join([*q, "7", str(s)]), "left,down,right,up,visits,State"),
        lines(lambda s, q, a: f"{NAMES[a]};{s}", "action;state"),
        lines(lambda s, q, a: f"{s:.18e} {a:.18e}"),
        lines(lambda s, q, a: str(a), "action"),
        lines(lambda s, q, a: NAMES[a]),
        lines(lambda s, q, a: f"{s},{NAMES[a].upper()}", "state,action"),
    ],
)
def test_tables_as_people_save_them(run, text):
    assert lake_table(text) == dict(enumerate(LAKE_POLICY))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (lines(lambda s, q, a: ",".join(q), order=range(15)), "15 rows for 16 states"),
        (lines(lambda s, q, a: ",".join(q), "0,1,2,3", range(15)), "csv:1: .*may be a header"),
        (lines(lambda s, q, a: ",".join([str(s), *q[1:]])), "may be states or Q-values"),
        (lines(lambda s, q, a: ",".join(q[: 4 - (s == 5)])), "csv:6: this row has 3 values"),
        (lines(lambda s, q, a: ",".join([str(s + 1), *q])), "csv:16: '16' is not an observation"),
        (lines(lambda s, q, a: ",".join([str(s % 9), *q])), "csv:10: the state 0 is on line 1"),
        (lines(lambda s, q, a: ",".join(q), "up,right,down,west"), "doesn't name each action"),
        (lines(lambda s, q, a: ",".join([*q[:3], "nan"])), "csv:1: 'nan' is not a Q-value"),
        (lines(lambda s, q, a: "1,250;999;0;0"), "decimals or thousands"),
        (lines(lambda s, q, a: f"{s},4"), "csv:1: '4' is not an action"),
        (lines(lambda s, q, a: f"{s or 'n/a'},{a}", "s,a"), "csv:2: 'n/a' is not an observation"),
        (lines(lambda s, q, a: ",".join([q[0] if s else "?", *q[1:]])), "csv:1: '.' is not a Q"),
        ("\n", "is empty"),
    ],
)
def test_a_table_that_is_wrong_or_has_two_readings_is_refused(run, text, message):
    with pytest.raises(cfpdsl.Error, match=message):
        lake_table(text)


def test_with_two_actions_a_header_tells_states_from_q_values(run):
    rows = "0,0\n1,1\n2,1\n"
    with pytest.raises(cfpdsl.Error, match="may be states or Q-values"):
        lake_table(rows, None)
    assert lake_table("state,action\n" + rows, None) == {0: 0, 1: 1, 2: 1}
    assert lake_table("on,across\n" + rows, None) == {0: 0, 1: 0, 2: 0}
    hands = "sum,dealer,ace,stick,hit\n12,3,0,0.1,0.2\n20,3,1,0.9,-1\n"
    assert lake_table(hands, "Blackjack-v1") == {(12, 3, 0): 1, (20, 3, 1): 0}


def test_a_table_starts_at_the_first_state_of_its_space(run):
    env = Corridor()
    env.observation_space = gym.spaces.Discrete(3, start=-1)
    np.save("a.npy", [1, 0, 0])
    Path("a.csv").write_text("1\n0\n0")
    for name in ("a.npy", "a.csv"):
        assert policies.policy_from(name, env, None, None, None) == {-1: 1, 0: 0, 1: 0}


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
    rest = "-e", "F far", "--policy", "own_env.py:act", "--goal", "end", "--json"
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


def test_a_normalised_model_needs_its_statistics(run):
    sb3 = pytest.importorskip("stable_baselines3")
    from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

    normal = VecNormalize(DummyVecEnv([lambda: gym.make("MountainCar-v0")]))
    model = sb3.PPO("MlpPolicy", normal, n_steps=64, n_epochs=1, seed=0).learn(64)
    model.save("m.zip")
    normal.save("stats.pkl")
    words = "query", "--require", "true", "--env", "MountainCar-v0", "--policy", "m.zip", "--json"
    words += "--sb3", "ppo", "--survive", "--horizon", 30, "--max-deviations", 0
    assert "--vec-normalize FILE" in run(*words).err
    env, actions = gym.make("MountainCar-v0"), []
    obs = env.reset(seed=0)[0]
    for _ in range(30):
        actions.append(int(model.predict(normal.normalize_obs(obs), deterministic=True)[0]))
        obs = env.step(actions[-1])[0]
    given, raw = (json.loads(run(*words, "--vec-normalize", x).out) for x in ("stats.pkl", "none"))
    assert given["reference"]["actions"] == actions != raw["reference"]["actions"]


@pytest.mark.parametrize("link", [None, os.symlink, os.link])
@pytest.mark.parametrize(
    "victim", ["mine.cfp", "loot.rm", "q.npy", "l.json", "kept.py", "kept_too.py", "map.txt"]
)
def test_an_output_never_replaces_an_input(run, monkeypatch, victim, link):
    Path("mine.cfp").write_text('pref near: F x\nmachine loot from "loot.rm"')
    Path("loot.rm").write_text("0\n[1]\n(0,1,'x',ConstantRewardFunction(1))")
    np.save("q.npy", [1] * 4)
    Path("l.json").write_text('{"x": [1]}')
    Path("kept.py").write_text("from kept_too import *")
    Path("kept_too.py").write_text("from cfpdsl.envs import Cliffwalking")
    Path("map.txt").write_text("S.TG")
    for name in ("kept", "kept_too"):
        monkeypatch.delitem(sys.modules, name, raising=False)
    words = "query", "mine.cfp", "--env", "kept.py:Cliffwalking", "--env-arg", "map=@map.txt"
    words += "--policy", "q.npy", "--labels", "l.json"
    before = Path(victim).read_bytes()
    if link:
        link(victim, "out")
    for option in ("--save", "--html"):
        done = run(*words, option, "out" if link else victim)
        assert (done.code, done.out, "would replace the input" in done.err) == (1, "", True)
    assert Path(victim).read_bytes() == before


def test_other_files_that_must_not_be_written(run):
    run("query", *PAPER, "--save", "r.json")
    assert "would replace the input r.json" in run("diff", "r.json", "--html", "./r.json").err
    assert "Two options name" in run("query", *PAPER, "--save", "x", "--html", "x").err
    assert "Two options name" in run("query", *PAPER, "--save", "x", "--model-file", "x").err
    os.chmod("r.json", 0o444)
    assert run("query", *PAPER, "--save", "r.json")[:2] == (1, "")
    assert len(cfpdsl.load_result("r.json")) == 4


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
@pytest.mark.parametrize("words", [("query", *PAPER, "--save", "r.json"), ("check", SPEC), ("-h",)])
def test_a_full_disk_on_standard_output(tmp_path, words):
    with open("/dev/full", "w") as full:
        done = subprocess.run([*COMMAND, *words], stdout=full, stderr=subprocess.PIPE, cwd=tmp_path)
    error = b"error: can't write to standard output: No space left on device.\n"
    assert (done.returncode, done.stderr) == (1, error)
    assert (tmp_path / "r.json").exists() == ("--save" in words)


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
        ((*LAKE, "--policy", "gap.json"), 1, "it has no entry for this state"),
        ((*LAKE, "--policy", "typo.json"), 1, "typo.json: 'dwon' is not an action. Did you mean"),
        ((*LAKE, "--policy", "seven.npy"), 1, "seven.npy: 7 is not an action"),
        ((*LAKE, "--policy", "two.npz"), 1, "the arrays a and b. Name the policy's"),
        ((*LAKE, "--policy", "pickled.npz"), 1, "pickled.npz: this is not a whole .npz"),
        ((*LAKE, "--vec-normalize", "stats.pkl"), 2, "it needs --sb3"),
        (("-e", "F far", "--env", "saved:Corridor", "--policy", "stuck.json"), 1, "`--survive`"),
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
    Path("stuck.json").write_text(str([1] * 8))
    np.savez("two.npz", a=[0], b=[1])
    np.savez("pickled.npz", {0: 1})
    for name, limit in ("big.json", states.MAX_TEXT_BYTES), ("big.npy", policies.MAX_TABLE_BYTES):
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


@pytest.mark.parametrize("state", [60, 2])
def test_ctrl_c_prints_and_saves_what_was_found(run, state):
    Path(f"stop{state}.py").write_text(
        "import signal, cfpdsl.envs\nreference = cfpdsl.envs.Cliffwalking().reference\nonce = [1]\n"
        f"def act(obs):\n    if obs == {state} and once:\n        once.pop()\n"
        f"        signal.raise_signal({int(signal.SIGINT)})\n    return reference(obs)\n"
    )
    done = run("query", *PAPER, "--policy", f"stop{state}.py:act", "--save", "r.json")
    assert (done.code, "it was interrupted" in done.out, done.err) == (130, True, "")
    assert cfpdsl.load_result("r.json")[0].deviations == 0


def test_ctrl_c_saves_a_model_file_and_does_not_outlive_its_run(run):
    Path("halt.py").write_text(
        "import signal\nonce = [1]\ndef act(obs):\n    if obs == 2 and once:\n        once.pop()\n"
        f"        signal.raise_signal({int(signal.SIGINT)})\n    return {LAKE_POLICY}[obs]\n"
    )
    words = "query", *LAKE, "--policy", "halt.py:act", "--model-file", "m.json"
    assert [run(*words).code for _ in range(2)] == [130, 0]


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
        text, at = lines(lambda s, q, a: ",".join([str(s), *q]), ",0,1,2,3"), rng.randrange(60)
        Path("f.csv").write_text(text[:at] + rng.choice(',;"\n\t\0e-( ') + text[at + 1 :])
        for more in ["f.npy"], ["f.csv"], ["f.json"], ["p.json", "--labels", "l.json"]:
            done = run("query", *LAKE, "--policy", *more)
            assert "It failed" not in done.err
            assert done.code == 0 or any(place in done.err for place in (more[-1], "no entry"))
            codes.append(done.code)
    return codes


def test_damaged_tables_raise_nothing_but_an_error_that_names_the_place(run):
    assert set(fuzz_tables(run, 25)) == {0, 1}
