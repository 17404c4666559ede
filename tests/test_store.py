"""A loaded result is the one that was saved, and a damaged file gets a clear error."""

import contextlib
import json
import math
import os
import pickle
import random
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
from saved import Corridor, damaged, play, resealed
from saved_cases import CASES, CLIFF, LAKE_POLICY, Case, lake, on, result_facts, small_cliff
from tables import TableEnv, ask, load_case, small_cases
from test_store_values import Colour, Point, Spot, same

import cfpdsl
from cfpdsl import RETURN, SURVIVE, Budget, Error, load_result, query
from cfpdsl.envs import Cliffwalking
from cfpdsl.errors import LimitError
from cfpdsl.store import document, from_data, to_data

pytestmark = pytest.mark.filterwarnings("ignore::cfpdsl.CfpWarning")
V1, V2 = (Path(__file__).parent / "fixtures" / name for name in ("v1", "v2"))
FACTS = json.loads((V1 / "facts.json").read_text())


def pump(obs):
    return 2 if obs[1] >= 0 else 0


def car():
    return gym.make("MountainCar-v0")


def paying_vectors():
    return Corridor(pay=lambda at: np.array([at, -1], np.float32))


SLOW = {"labels": {"v": lambda obs: obs[1]}, "budget": Budget(steps=8_000, seconds=None)}
NEW_CASES = {
    "numbers": Case(small_cliff, CLIFF, ("F(obs < 1 & previously(obs >= 4))", "G once(safe)")),
    "components": Case(paying_vectors, on, (RETURN[0].named("gain"), "F far"), {
        "goal": "end", "horizon": 6,
    }),
    "searched": Case(car, pump, ("G(v < 0.045)",), SLOW),
    "any-action": Case(
        lambda: gym.make("Pendulum-v1", max_episode_steps=15),
        lambda obs: np.float32([0.1]),
        ("F(action[0] > 1)",),
        {"budget": Budget(steps=1_500, seconds=None)},
    ),
    "hindsight": Case(lake, LAKE_POLICY, ("F(col = 3)",), {
        "hindsight": True, "budget": Budget(steps=3_000, seconds=None),
    }),
}  # fmt: skip
# The rule for finishing that release 0.1 inferred for "inferred" is now refused as unclear.
LIVE = {name: case for name, case in (CASES | NEW_CASES).items() if name != "inferred"}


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
    for name in ("conflicts", "rule", "guarantee", "question", "training"):
        assert getattr(loaded, name) == getattr(result, name)
    for ours, theirs in zip([loaded.reference, *loaded], [result.reference, *result]):
        for name in ("observations", "actions", "deviations", "steps", "finishes", "total_reward"):
            assert same(getattr(ours, name), getattr(theirs, name)), name
        for a, b in zip(ours.evaluation.examples, theirs.evaluation.examples, strict=True):
            for run, original in ((a.episode, b.episode), (a.baseline, b.baseline)):
                assert repr(run and run.words) == repr(original and original.words)
                assert same(run and run.rewards, original and original.rewards)
        assert [letter.numbers for letter in ours.trace] == [x.numbers for x in theirs.trace]
        assert str(ours.diff()) == str(theirs.diff())
        assert str(ours.diff().to_dict()) == str(theirs.diff().to_dict())


def content(result):
    return to_data(result) | {"checksum": None}  # which tells -1 from -1.0


def assert_has(facts, expected, place=""):
    """Everything that is expected is there. More may be."""
    if isinstance(expected, dict):
        for key, part in expected.items():
            assert_has(facts[key], part, f"{place}.{key}")
    elif isinstance(expected, list) and len(facts) == len(expected):
        for i, pair in enumerate(zip(facts, expected)):
            assert_has(*pair, f"{place}[{i}]")
    else:
        assert facts == (pytest.approx(expected) if type(expected) is float else expected), place


@pytest.mark.parametrize("name", LIVE)
def test_a_loaded_result_is_the_one_that_was_saved(path, name):
    case = LIVE[name]
    loaded = reloaded(result := case.ask(), path)
    assert_alike(loaded, result)
    assert content(loaded) == content(result)
    assert loaded.to_html().count("<") > 50
    if name in CASES:
        assert result_facts(loaded, case) == result_facts(result, case)
    for answer in () if result.random else loaded:
        assert same(play(case.make(), answer.start(), most=answer.steps), answer.actions)


def test_rewards_that_are_declared_to_depend_on_the_time_get_no_note(path):
    pytest.importorskip("minigrid")
    env = gym.make("MiniGrid-Empty-5x5-v0")
    result = query(env, lambda obs: 1 if obs["image"][3, 5, 0] == 2 else 2, "F(row = 3 & col = 1)")
    assert reloaded(result, path).notes == result.notes == []


def repaired():
    options = {"max_rules": 2, "budget": Budget(steps=40_000, seconds=None)}
    return cfpdsl.repair(car(), pump, "G !wall", **options)


def test_patches_survive(path):
    loaded = reloaded(result := repaired(), path)
    assert_alike(loaded, result)
    assert content(loaded) == content(result)
    assert loaded.satisfying("G !wall")[0].rules
    for ours, theirs in zip(loaded, result):
        for name in ("rules", "intervals", "failing_seed"):
            assert getattr(ours, name) == getattr(theirs, name)
        assert ours.evaluation.rule_uses == theirs.evaluation.rule_uses
        assert not ours.rules or ours.to_python() == theirs.to_python()
        assert play(car(), ours.start(pump), most=200) == play(car(), theirs.start(), most=200)


def test_a_loaded_patch_knows_that_its_reference_has_a_memory(path):
    class Counting:
        def remember(self, memory, action, obs):
            return 0 if action is None else memory + 1

        def act(self, memory, obs):
            return pump(obs)

    options = {"max_rules": 1, "budget": cfpdsl.Budget(steps=20_000, seconds=None)}
    result = cfpdsl.repair(car(), Counting(), "G !wall", **options)
    assert reloaded(result, path).satisfying("G !wall")[0].policy.remembering
    assert not reloaded(repaired(), path).satisfying("G !wall")[0].policy.remembering


@pytest.mark.parametrize("name", CASES)
def test_format_1_says_all_that_its_release_said(path, name):
    expected = json.loads(json.dumps(FACTS[name]))
    for answer in expected["answers"]:
        if answer.get("intervals", 0) is None:  # those of exact figures now have no width
            del answer["intervals"]
        if name == "online":  # no deviation is now known to be the fewest
            del answer["proven"]
    expected["notes"] = len(expected["notes"])  # their words may change, as may a conflict's
    expected["conflicts"] = [conflict[:3] for conflict in expected["conflicts"]]
    result = load_result(V1 / f"{name}.json")
    for loaded in (result, reloaded(result, path)):
        facts = result_facts(loaded, CASES[name])
        facts["conflicts"] = [conflict[:3] for conflict in facts["conflicts"]]
        for each in (facts, expected):  # answers that tie may come in another order
            each["answers"].sort(key=lambda answer: (answer["deviations"], answer["target"]))
        assert_has(facts | {"notes": len(facts["notes"])}, expected)


@pytest.mark.parametrize("file", sorted(set(V2.glob("*.json")) - set(V2.glob("*.model.json"))))
def test_nothing_in_a_file_of_format_2_is_dropped_or_read_differently(file):
    """These files are never written again. A new version of the format adds its own."""

    def unpacked(data):
        """Another build of zlib may pack the same bytes differently."""
        return data | {"zlib": zlib.decompress(b64decode(data["zlib"]))} if "zlib" in data else data

    texts = file.read_text(), json.dumps(to_data(load_result(file)))
    old, new = (json.loads(text, object_hook=unpacked) | {"checksum": ""} for text in texts)
    assert_has(new, old)


@pytest.mark.parametrize("name", ["plain", "sampled"])
def test_pickles_of_release_0_1(name):
    result, answer = pickle.loads((V1 / f"{name}.pickle").read_bytes())
    assert_alike(result, load_result(V1 / f"{name}.json"))
    assert (answer, answer.proven) == (result[-1], result[-1].proven)
    assert str(answer.diff()) == str(result[-1].diff())


def test_format_1_keeps_names_and_the_types_of_observations():
    result = load_result(V1 / "rich.json")
    assert result.names[:2] == ("trésor", "G(safe)")
    assert [(c.names, c.cause) for c in result.conflicts][-1] == (result.names[:2], "environment")
    assert play(Cliffwalking("unsafe-treasure"), result[-1].start()) == result[-1].actions
    first = load_result(V1 / "observations.json")[1].observations[0]
    assert same(first["image"], np.zeros((9, 9, 3), np.uint8))
    assert same(first["rest"], (np.float32(0), math.nan, -math.inf, b"\xff", 2**70, Point(0, 0)))


def test_generated_cases_survive(path):
    for case in small_cases()[:25]:
        try:
            result = ask(case)
        except Error:
            result = ask(case, goal="true")
        loaded = reloaded(result, path)
        assert_alike(loaded, result)
        assert [play(TableEnv(case), a.start(), most=a.steps) for a in loaded] == [
            a.actions for a in result
        ]


class Field(gym.Env):
    """24 by 24 cells. An observation takes 40 kB, and so the table more than a result keeps."""

    action_space = gym.spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        self.at = 0, 0
        return (*self.at, bytes(40_000)), {}

    def step(self, action):
        move = [(0, 1), (1, 0), (0, -1), (-1, 0)][action]
        self.at = tuple(min(max(x + by, 0), 23) for x, by in zip(self.at, move))
        return (*self.at, bytes(40_000)), -1, self.at == (0, 3), False, {}


def test_of_a_huge_table_only_the_needed_part_is_kept(path):
    env = Field()
    model = cfpdsl.explore(env, lambda obs: 3 * (obs[0] > 0), horizon=60)
    result = model.query("F(obs[0] = 1)", "F(obs[0] = 23)", horizon=9)
    loaded = reloaded(result, path)
    assert json.loads(path.read_text())["model"]["table"]["states"] < 20
    assert_alike(loaded, result)
    assert [(c.cause, c.horizon) for c in loaded.conflicts] == [("horizon", 49)]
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
    result = query(Corridor(show), on, "F far", goal="end")
    loaded = reloaded(result, path)
    assert_alike(loaded, result)
    for forced in ((), [0]):
        ours, theirs = (play(Corridor(show), r[1].start(), forced) for r in (loaded, result))
        assert ours == theirs


def test_infinite_rewards(path):
    env = Corridor(pay=lambda at: -math.inf if at == 1 else 0.1)
    result = query(env, on, "F far", goal="end")
    assert_alike(reloaded(result, path), result)


def test_pickling_gives_what_saving_gives():
    result = CASES["vector-rewards"].ask()
    assert_alike(pickle.loads(pickle.dumps(result)), result)
    for original in (result[1], result.reference, CASES["required"].ask().reference):
        answer = pickle.loads(pickle.dumps(original))
        assert (answer, str(answer.diff())) == (original, str(original.diff()))


def test_results_that_share_a_table_keep_their_own_starts(path):
    env = gym.make("Taxi-v4")
    survey = cfpdsl.over_starts(env, on, "F(row == 0)", goal=SURVIVE, horizon=6, seeds=3)
    for seed, result in survey.items():
        loaded = reloaded(result, path)
        assert_alike(loaded, result)
        assert loaded[-1].start()(env.reset(seed=seed)[0]) == result[-1].actions[0]


def test_the_bytes_are_the_same_in_any_process(path):
    ask(load_case("other-side"), goal="true").save(path)
    code = (
        "import sys, tables as t; t.ask(t.load_case('other-side'), goal='true').save(sys.argv[1])"
    )
    folders = os.pathsep.join(map(str, Path(__file__).parents[:2]))
    environ = os.environ | {"PYTHONHASHSEED": "7", "PYTHONPATH": folders}
    subprocess.run([sys.executable, "-c", code, f"{path}2"], env=environ, check=True)
    assert Path(f"{path}2").read_bytes() == path.read_bytes()


def test_files_as_editors_save_them(path):
    result = load_result(V1 / "rich.json")
    text = json.dumps(to_data(result), indent="\t", sort_keys=True, ensure_ascii=False)
    path.write_bytes(("\ufeff\n" + text).replace("\n", "\r\n").encode())
    assert_alike(load_result(path), result)


@pytest.mark.parametrize("name", ["plain", "mixed"])
def test_any_changed_digit_is_refused(path, name):
    load_result(V1 / f"{name}.json").save(path)
    text, rng = path.read_text(), random.Random(0)
    for at in rng.sample([at for at, c in enumerate(text) if c.isdigit()], 120):
        changed = text[:at] + rng.choice("0123456789".replace(text[at], "")) + text[at + 1 :]
        with contextlib.suppress(ValueError):
            if json.loads(changed) == json.loads(text):  # past the precision of a float
                continue
        path.write_text(changed)
        with pytest.raises(Error, match=r"result.json"):
            load_result(path)


def test_wrong_files_get_clear_errors(path):
    load_result(V1 / "rich.json").save(path)
    text = path.read_text()
    rows = json.dumps({"array": {"dtype": "|O", "shape": [10**9, 0], "values": []}})

    def edited(old, new):
        assert old in text
        return json.dumps(resealed(json.loads(text.replace(old, new))))

    for content, message in [
        *((text[:end], "cut short") for end in range(30, len(text) - 2, 997)),
        ("", "is empty"),
        ("pref: F a", r"json:1:1: this is not JSON"),
        ("[1, 2]", "not a saved result"),
        ("[" * 100_000, "nested too deeply"),
        (text.replace('"version": 2', '"version": 3'), "version 3.*Upgrade"),
        (text.replace('"steps":13', '"steps":14'), "changed since it was saved"),
        (edited('"end":"terminated"', '"end":"over"'), r"at `\$.episodes\[0\].end`"),
        (edited('"<=",-100,', f'"<=",{10**400},'), "machine is damaged"),
        (edited('"values":[0,', f'"values":[{"[" * 51}{"]" * 51},'), "more than 50 deep"),
        (edited('"values":[0,', f'"values":[{rows},'), "array is larger than the limit"),
        ((V1 / "plain.model.json").read_text(), "load_model"),
    ]:
        path.write_text(content)
        with pytest.raises(Error, match=message) as caught:
            load_result(path)
        assert str(path) in str(caught.value)
    os.truncate(path, document.MAX_FILE_BYTES + 1)
    with pytest.raises(LimitError, match="limit of 2,000,000,000 bytes"):
        load_result(path)


def test_a_read_only_file_is_not_replaced(path):
    path.write_text("old")
    path.chmod(0o444)
    with pytest.raises(Error, match="read-only"):
        load_result(V1 / "plain.json").save(path)
    assert path.read_text() == "old"


def test_an_interrupted_save_leaves_the_old_file(path, monkeypatch):
    path.write_text("old")

    def interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(os, "fsync", interrupt)
    with pytest.raises(KeyboardInterrupt):
        load_result(V1 / "plain.json").save(path)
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
    done = subprocess.run([sys.executable, "-B", "-c", code, V1 / "rich.json", path])
    assert done.returncode == -signal.SIGXFSZ
    assert path.read_text() == "old"
    assert sorted(file.stat().st_size for file in path.parent.iterdir()) == [3, 5000]


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_written_to_and_not_replaced(path):
    os.mkfifo(path)
    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK)) as pipe:
        load_result(V1 / "plain.json").save(path)
        assert json.load(pipe)["format"] == "cfpdsl result"
    assert path.is_fifo()


def fuzz_result(original, other, count, seed=0):
    """How many damaged copies open. Those must show and run, or raise an `Error`."""
    opened = 0
    for data in damaged(original, count, seed):
        try:
            loaded = from_data(resealed(data), file="f.json")
        except Error as error:
            assert str(error).startswith("f.json")
            continue
        opened += 1
        with warnings.catch_warnings(action="ignore"), contextlib.suppress(Error):
            str(loaded)
            for answer in loaded[-2:]:
                diff, agent = answer.diff(), answer.start()
                str(diff), diff.to_markdown(), diff.to_dict()
                for obs in [*answer.observations[:2], *other.observations[:3]]:
                    agent(obs)
            loaded.to_html()
    return opened


@pytest.mark.parametrize("amount", ["NaN", "Infinity"])
def test_a_cause_needs_a_finite_amount(amount):
    data = to_data(load_result(V1 / "short.json"))
    data["causes"][0][1][1] = amount
    with pytest.raises(Error, match="finite causes"):
        from_data(resealed(data))


@pytest.mark.parametrize("name", ["counts", "sampled"])
def test_a_damaged_file_raises_nothing_but_an_error_that_names_it(name):
    old, result = json.loads((V1 / f"{name}.json").read_text()), load_result(V1 / f"{name}.json")
    for data in (old, to_data(result)):
        assert 0 < fuzz_result(data, result.reference, 60) < 60
