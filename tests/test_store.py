"""A loaded result is the one that was saved, and a damaged file gets a clear error."""

import contextlib
import json
import math
import os
import pickle
import signal
import subprocess
import sys
import warnings
import zlib
from base64 import b64decode
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from saved import Corridor, damaged, play
from tables import TableEnv, ask, load_case, small_cases
from test_store_values import Colour, Point, Spot, same

import cfpdsl
from cfpdsl import RETURN, SURVIVE, Budget, Error, load_result, machine, query
from cfpdsl.core.training import Training
from cfpdsl.envs import Cliffwalking
from cfpdsl.errors import LimitError
from cfpdsl.store import deterministic, document, from_data, to_data

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "result.json"


def reloaded(result, path):
    result.save(path)
    json.loads(path.read_text(encoding="ascii"), parse_constant=pytest.fail)
    return load_result(path)


def assert_alike(loaded, result):
    assert loaded == result
    assert str(loaded) == str(result)
    assert (loaded.conflicts, loaded.rule) == (result.conflicts, result.rule)
    for ours, theirs in zip([loaded.reference, *loaded], [result.reference, *result]):
        assert same(ours.observations, theirs.observations)
        assert same(ours.actions, theirs.actions)
        assert same(ours.run.rewards, theirs.run.rewards)
        assert str(ours.diff()) == str(theirs.diff())
        assert str(ours.diff(loaded.reference).to_dict()) == str(theirs.diff().to_dict())


def rich_result():
    """Every kind of preference, on a map where two of them conflict."""
    env = Cliffwalking("unsafe-treasure")
    toll = machine([(0, 0, ~cfpdsl.props("safe"), -0.5)], missing="stay", name="toll")
    prefs = cfpdsl.parse("F treasure").named("trésor"), "G safe", "soft(G !did(up))", toll, RETURN
    return query(env, env.reference, *prefs, require="G !(reward <= -100)", goal="goal")


def test_a_loaded_result_equals_prints_and_diffs_as_the_original(path):
    result = rich_result()
    loaded = reloaded(result, path)
    assert_alike(loaded, result)
    assert loaded.conflicts
    assert loaded.satisfying("G safe") == result.satisfying("G safe")
    assert to_data(loaded) == to_data(result)
    for answer in loaded:
        assert play(Cliffwalking("unsafe-treasure"), answer.start()) == answer.actions


@pytest.mark.filterwarnings("ignore::cfpdsl.CfpWarning")
@pytest.mark.parametrize("whole", [True, False], ids=["whole table", "needed part"])
def test_generated_cases_survive(path, monkeypatch, whole):
    monkeypatch.setattr(deterministic, "WHOLE_TABLE_BYTES", 10**9 * whole)
    for case in small_cases()[:25]:
        result = ask(case)
        loaded = reloaded(result, path)
        assert_alike(loaded, result)
        assert [play(TableEnv(case), a.start(), most=a.steps) for a in loaded] == [
            a.actions for a in result
        ]


def test_of_a_huge_table_only_the_needed_part_is_kept(path, monkeypatch):
    monkeypatch.setattr(deterministic, "WHOLE_TABLE_BYTES", 100_000)
    env, budget = gym.make("CartPole-v1", max_episode_steps=60), Budget(states=3000)
    result = query(env, lambda o: int(o[2] + o[3] / 2 > 0), "F !upright", "F left", budget=budget)
    loaded = reloaded(result, path)
    assert not loaded.exact
    assert len(loaded.question.table) < len(result.question.table) / 4
    assert_alike(loaded, result)
    assert play(env, loaded[-1].start()) == result[-1].actions


def test_a_loaded_agent_acts_off_its_run_as_the_original_does(path):
    env = Cliffwalking()
    result = query(env, env.reference, "F treasure", "G safe")
    for ours, theirs in zip(reloaded(result, path), result):
        for forced in ([0, 0, 0, 1, 1], [1, 0, 1, 1], [3, 3]):
            assert play(env, ours.start(), forced) == play(env, theirs.start(), forced)


@pytest.mark.parametrize(
    "show",
    [
        lambda a, b: np.int64(4 * a + b),
        lambda a, b: (a, float(b), math.nan, "é"),
        lambda a, b: np.array([[a, b], [np.nan, -np.inf]], np.float32),
        lambda a, b: {"image": np.full((9, 9, 3), b, np.uint8), "lane": (np.int8(a), b"\xff")},
        lambda a, b: Point(a, b),
        lambda a, b: Spot(b, list(Colour)[a]),
        lambda a, b: frozenset({f"lane {a}", b}),
    ],
)
def test_observations_of_any_type(path, show):
    result = query(Corridor(show), lambda _: 0, "F far")
    loaded = reloaded(result, path)
    assert_alike(loaded, result)
    assert play(Corridor(show), loaded[1].start()) == result[1].actions
    assert play(Corridor(show), loaded[1].start(), [0]) == play(
        Corridor(show), result[1].start(), [0]
    )


@pytest.mark.parametrize(
    "pay", [lambda at: np.array([at, -1], np.float32), lambda at: -math.inf if at == 1 else 0.1]
)
def test_vector_and_infinite_rewards(path, pay):
    result = query(Corridor(pay=pay), lambda _: 0, "F far", goal="end")
    assert_alike(reloaded(result, path), result)


def test_no_answers_and_survival(path):
    for options in ({"require": "G !end"}, {"goal": SURVIVE, "horizon": 5, "max_deviations": 4}):
        result = query(Corridor(), lambda _: 0, "F far", **options)
        assert_alike(reloaded(result, path), result)


def test_many_conflicts_are_left_to_the_table(path, monkeypatch):
    monkeypatch.setattr(deterministic, "_FEW_CONFLICTS", 0)
    result = rich_result()
    loaded = reloaded(result, path)
    assert json.loads(path.read_text())["conflicts"] is None
    assert loaded.conflicts == result.conflicts != []


def test_a_training_record_survives(path):
    result = query(Corridor(), lambda _: 0, "F far")
    point = {"policy": -math.inf, "F(far)": 0.0}
    result.training = Training(40, 4, 12, (point,), point, ((0, 0.0), (12, 1.5)))
    assert reloaded(result, path).training == result.training


def test_pickling_gives_what_saving_gives():
    result = query(Corridor(), lambda _: 0, "F far", "G !far")
    assert_alike(pickle.loads(pickle.dumps(result)), result)
    answer = pickle.loads(pickle.dumps(result[1]))
    assert (answer, str(answer.diff())) == (result[1], str(result[1].diff()))


def test_the_bytes_are_the_same_in_any_process(path):
    ask(load_case("other-side")).save(path)
    code = "import sys, tables as t; t.ask(t.load_case('other-side')).save(sys.argv[1])"
    environ = os.environ | {"PYTHONHASHSEED": "7", "PYTHONPATH": str(Path(__file__).parent)}
    subprocess.run([sys.executable, "-c", code, f"{path}2"], env=environ, check=True)
    assert Path(f"{path}2").read_bytes() == path.read_bytes()


def test_version_1_still_opens():
    """These files are never written again. A new version of the format adds its own."""
    result = load_result(FIXTURES / "result-v1.json")
    assert result.names[:2] == ("trésor", "G(safe)")
    assert [(a.scores, a.deviations) for a in result] == [
        (a.scores, a.deviations) for a in rich_result()
    ]
    assert [(c.names, c.cause) for c in result.conflicts][-1] == (result.names[:2], "environment")
    assert "row 5, column 0" in str(result[-1].diff())
    assert play(Cliffwalking("unsafe-treasure"), result[-1].start()) == result[-1].actions

    first = load_result(FIXTURES / "result-v1-observations.json")[1].observations[0]
    assert same(first["image"], np.zeros((9, 9, 3), np.uint8))
    assert same(first["rest"], (np.float32(0), math.nan, -math.inf, b"\xff", 2**70, Point(0, 0)))


@pytest.mark.parametrize("name", sorted(file.name for file in FIXTURES.glob("result-*.json")))
def test_nothing_in_an_old_file_is_dropped_or_read_differently(name):
    def unpacked(data):
        """Another build of zlib may pack the same bytes differently."""
        return data | {"zlib": zlib.decompress(b64decode(data["zlib"]))} if "zlib" in data else data

    old = json.loads((FIXTURES / name).read_text(), object_hook=unpacked)
    new = json.loads(json.dumps(to_data(load_result(FIXTURES / name))), object_hook=unpacked)
    assert {key: new[key] for key in old} == old


def test_version_1_holds_all_that_a_result_shows():
    result = load_result(FIXTURES / "result-v1-online.json")
    assert (result.exact, result.training.steps) == (False, 300)
    assert result.question.warnings == ["wet is never true in any explored state."]
    assert result.question.warnings[0] in str(result)
    assert [(c.names, c.cause) for c in result.conflicts] == [(("F(wet)",), "environment")]
    assert play(Corridor(), result[-1].start()) == result[-1].actions


def test_files_as_editors_save_them(path):
    result = rich_result()
    text = json.dumps(to_data(result), indent="\t", sort_keys=True, ensure_ascii=False)
    path.write_bytes(("\ufeff\n" + text).replace("\n", "\r\n").encode())
    assert_alike(load_result(path), result)


def test_wrong_files_get_clear_errors(path):
    text = (FIXTURES / "result-v1.json").read_text()
    rows = json.dumps({"array": {"dtype": "|O", "shape": [10**9, 0], "values": []}})
    for content, message in [
        *((text[:end], "cut short") for end in range(30, len(text) - 2, 997)),
        ("", "is empty"),
        ("pref: F a", r"json:1:1: this is not JSON"),
        ("[1, 2]", "not a saved result"),
        ("[" * 100_000, "nested too deeply"),
        (text.replace('"version": 1', '"version": 2'), "version 2.*Upgrade"),
        (text.replace('"deterministic"', '"quantum"'), "'quantum'. Upgrade"),
        (text.replace('"deviations":0', '"deviations":1'), r"at answers\[0\].deviations"),
        (text.replace('"<=",-100,', f'"<=",{10**400},'), "damaged at preferences"),
        (text.replace('"values":[0,', f'"values":[{"[" * 51}{"]" * 51},'), "more than 50 deep"),
        (text.replace('"values":[0,', f'"values":[{rows},'), "array is larger than the limit"),
        ((FIXTURES / "model-v1.json").read_text(), "load_model"),
    ]:
        path.write_text(content)
        with pytest.raises(Error, match=message) as caught:
            load_result(path)
        assert str(path) in str(caught.value)
    os.truncate(path, document.MAX_FILE_BYTES + 1)
    with pytest.raises(LimitError, match="limit of 2,000,000,000 bytes"):
        load_result(path)


def test_an_interrupted_save_leaves_the_old_file(path, monkeypatch):
    path.write_text("old")

    def interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(os, "fsync", interrupt)
    with pytest.raises(KeyboardInterrupt):
        rich_result().save(path)
    assert [file.read_text() for file in path.parent.iterdir()] == ["old"]


def test_a_killed_save_leaves_the_old_file(path):
    path.write_text("old")
    code = """if True:
        import resource, signal, sys, cfpdsl
        result = cfpdsl.load_result(sys.argv[1])
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)  # the kernel kills it at the limit
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))
        result.save(sys.argv[2])
    """
    pytest.importorskip("resource")
    done = subprocess.run([sys.executable, "-B", "-c", code, FIXTURES / "result-v1.json", path])
    assert done.returncode == -signal.SIGXFSZ
    assert path.read_text() == "old"
    assert sorted(file.stat().st_size for file in path.parent.iterdir()) == [3, 5000]


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_written_to_and_not_replaced(path):
    os.mkfifo(path)
    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK)) as pipe:
        query(Corridor(), lambda _: 0, "F far").save(path)
        assert json.load(pipe)["format"] == "cfpdsl result"
    assert path.is_fifo()


@pytest.mark.parametrize("whole", [True, False], ids=["whole table", "needed part"])
def test_results_that_share_a_table_keep_their_own_starts(path, monkeypatch, whole):
    monkeypatch.setattr(deterministic, "WHOLE_TABLE_BYTES", 10**9 * whole)
    env, down = gym.make("Taxi-v4"), lambda _: 0
    survey = cfpdsl.over_starts(env, down, "F(row == 0)", goal=SURVIVE, horizon=6, seeds=3)
    assert all(survey[seed].reference.run.states[0] for seed in (1, 2))
    for seed, result in survey.items():
        loaded = reloaded(result, path)
        assert_alike(loaded, result)
        assert loaded.question.seed == seed
        assert loaded[-1].start()(env.reset(seed=seed)[0]) == result[-1].actions[0]


def fuzz_results(count, seed=0):
    env = Cliffwalking("T...\n....\nSCCG", max_steps=12)
    toll = machine([(0, 0, ~cfpdsl.props("safe"), -0.5)], missing="stay", name="toll")
    prefs = "F treasure", "G !did(up)", "soft(G safe)", toll, RETURN
    array = Corridor(lambda a, b: {"x": np.array([a, b], np.float32), "y": (Point(a, b), b"")})
    opened = 0
    for made, result in [
        (env, query(env, env.reference, *prefs, require="G !(reward < -50)", goal="goal")),
        (array, query(array, lambda _: 0, "F far", "G !far")),
    ]:
        for data in damaged(to_data(result), count, seed):
            try:
                loaded = from_data(data, file="f.json")
            except Error as error:
                assert str(error).startswith("f.json")
                continue
            opened += 1
            with warnings.catch_warnings(action="ignore"), contextlib.suppress(Error):
                str(loaded).encode()
                for answer in loaded[-2:]:
                    diff = answer.diff()
                    str(diff).encode(), diff.to_markdown(), diff.to_dict()
                    agent = answer.start()
                    play(made, lambda obs, agent=agent: agent(obs) == 1, [1, 0], most=6)
                loaded.to_html().encode()
    return opened


def test_a_damaged_file_raises_nothing_but_an_error_that_names_it():
    assert 0 < fuzz_results(200) < 200
