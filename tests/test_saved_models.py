"""A model is explored once, and is refused when what it describes has changed."""

import contextlib
import copy
import json
import subprocess
import sys
import warnings
from dataclasses import dataclass
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from saved import Corridor, damaged
from tables import SnapshotEnv, TableEnv, arguments, expected, load_case, rows

from cfpdsl import SURVIVE, Budget, CfpWarning, Error, explore, load_model, on_step
from cfpdsl.envs import Cliffwalking
from cfpdsl.model.fingerprint import fingerprint

pytestmark = pytest.mark.filterwarnings("error::cfpdsl.CfpWarning")
FIXTURES = Path(__file__).parent / "fixtures"
MAP = "\n".join(["T" + "." * 29, *["." * 30] * 28, "S..G" + "." * 26])
REMOTE = 5 * 30 + 28  # a cell that no answer, and no sample of steps, comes near


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.json"


@pytest.fixture(scope="module")
def grid(tmp_path_factory):
    env, file = Cliffwalking(MAP), tmp_path_factory.mktemp("grid") / "model.json"
    explore(env, env.reference, labels={"wet": lambda obs: obs == 3}).save(file)
    return file


def load_grid(file, env=None, policy=None, wet=lambda obs: obs == 3, **options):
    env = env or Cliffwalking(MAP)
    return load_model(
        file, env, policy or Cliffwalking(MAP).reference, labels={"wet": wet}, **options
    )


@pytest.mark.parametrize("kind", [TableEnv, SnapshotEnv])
def test_a_loaded_model_answers_without_exploring(path, kind):
    case = load_case("grid20-3")
    explore(first := kind(case), case["policy"], **arguments(case)).save(path)
    model = load_model(path, env := kind(case), case["policy"], labels=arguments(case)["labels"])
    assert env.count < 300 < first.count / 5
    before = env.count
    result = model.query(*case["prefs"])
    assert (rows(result), result.exact) == (expected(case), True)
    assert 0 <= env.count - before - sum(answer.steps for answer in result) < 300


def test_it_loads_in_another_process(path):
    code = """if True:
        import sys, gymnasium, minigrid, cfpdsl
        for number, (name, steps) in enumerate([("MiniGrid-Empty-5x5-v0", 100), ("Taxi-v4", 60)]):
            env, file = gymnasium.make(name, max_episode_steps=steps), f"{sys.argv[1]}{number}"
            known = {"a", "b", "c"}
            policy = lambda obs: len(known) - 1
            if sys.argv[2] == "save":
                model = cfpdsl.explore(env, policy)
                model.save(file)
            else:
                model = cfpdsl.load_model(file, env, policy)
            print(model.query("G !did(0)", goal="goal"))
    """
    saved, loaded = (
        subprocess.run([sys.executable, "-c", code, path, verb], capture_output=True, text=True)
        for verb in ("save", "load")
    )
    pytest.importorskip("minigrid")
    assert "Exact" in saved.stdout
    assert (loaded.stdout, loaded.stderr) == (saved.stdout, saved.stderr)


def test_a_policy_or_label_that_changed_far_off_the_runs_is_refused(grid):
    reference = Cliffwalking(MAP).reference
    with pytest.raises(Error, match=f"in state {REMOTE} the policy chooses up, and chose down"):
        load_grid(grid, policy=lambda obs: 0 if obs == REMOTE else reference(obs))
    with pytest.raises(Error, match=f"wet now holds in state {REMOTE}"):
        load_grid(grid, wet=lambda obs: obs in (3, REMOTE))
    with pytest.raises(Error, match="wet now doesn't hold in state 3"):
        load_grid(grid, wet=lambda obs: False)


def test_a_rewritten_policy_that_acts_the_same_is_accepted_at_once(grid):
    table = [Cliffwalking(MAP).reference(obs) for obs in range(900)]
    model = load_grid(grid, policy=np.eye(4)[table].tolist(), wet=lambda obs: 2 < obs < 4)
    assert model.probe.steps == 0
    assert model.query("F wet").exact


class Spy(Corridor):
    """A corridor with a side room that few walks reach."""

    def __init__(self, trap=None, toll=-1):
        self.trap, self.toll, self.calls = trap, toll, 0

    def reset(self, *, seed=None, options=None):
        self.lane = self.place = 0
        return 0, {}

    def step(self, action):
        self.calls += 1
        self.lane = self.lane + 1 if action else 0
        self.place = 0 if action else 3
        over = not action or self.lane in (30, self.trap)
        return self.lane or 99, self.toll if self.lane == 25 else -1, over, False, {}

    def labels(self, _):
        return []


class Recoded(Spy):
    def step(self, action):
        obs, *rest = super().step(action)
        return (20 if obs == 30 else obs), *rest


Recoded.__name__ = Recoded.__qualname__ = "Spy"


@pytest.mark.parametrize(
    ("env", "part", "cause"),
    [
        (Spy(trap=25), "env.trap", "action across in state 24 now terminates"),
        (Spy(toll=5), "env.toll", "action across in state 24 pays 5, and paid -1"),
        (Recoded(), "env.<class>", "in state 29 leads to 20, and led to 30"),
    ],
)
def test_an_environment_that_changed_far_off_the_runs_is_refused(path, env, part, cause):
    explore(Spy(), lambda _: 0).save(path)
    load_model(path, Spy(), lambda _: 0)
    with pytest.warns(CfpWarning, match=part), pytest.raises(Error, match=cause):
        load_model(path, env, lambda _: 0)
    load_model(path, env, lambda _: 0, recheck=False)


def test_what_reads_the_environment_or_a_step_is_checked_too(path):
    env = Spy()
    for old, new, cause in [
        ({"labels": {"x": lambda _: False}}, {"labels": {"x": lambda _: env.lane == 25}}, "x now"),
        ({}, {"policy": lambda _: int(env.lane == 25)}, "in state 25 the policy chooses across"),
        (
            {"labels": {"x": on_step(lambda step: False)}},
            {"labels": {"x": on_step(lambda step: step.obs == 25)}},
            "x now holds after action across in state 24",
        ),
    ]:
        explore(env, lambda _: 0, **old).save(path)
        with pytest.warns(CfpWarning, match="explored again"), pytest.raises(Error, match=cause):
            load_model(path, env, **{"policy": lambda _: 0} | new)


def test_a_harmless_change_is_cleared_by_exploring_again(path):
    explore(Spy(), lambda _: 0).save(path)
    with pytest.warns(CfpWarning, match="env.trap"):
        assert len(load_model(path, Spy(trap=40), lambda _: 0).query("F did(across)")) == 2
    load_model(path, env := Spy(), lambda _: 0, recheck=True)
    assert env.calls > 30 * 29 / 2


def test_plain_mismatches(grid):
    for options, cause in [
        ({"env": Cliffwalking()}, "starts in 60, and did in 870"),
        ({"actions": [0, 1]}, r"it has 2 actions.*and had 4"),
        ({"state": str}, "the start's key"),
    ]:
        with pytest.raises(Error, match=f"model.json doesn't describe.*{cause}"):
            load_grid(grid, **options)


@dataclass(frozen=True)
class Tally:
    crossings: int


class Counting:
    def remember(self, memory, action, obs):
        return Tally(0 if memory is None else min(2, memory.crossings + action))

    def act(self, memory, obs):
        return int(memory.crossings == 1)


def test_keys_and_memory_survive(path):
    def parts():
        env = Corridor(lambda lane, place: np.array([place], np.float32))
        return (env, Counting()), {"state": lambda obs: (obs, {"lane": env.lane})}

    first, more = parts()
    (model := explore(*first, **more)).save(path)
    first, more = parts()
    loaded = load_model(path, *first, **more)
    assert loaded.probe.table.index == model.probe.table.index
    assert loaded.probe.table.memory == model.probe.table.memory
    assert loaded.query("F(far & end)", "F far") == model.query("F(far & end)", "F far")


def test_a_partial_model_stays_inexact(path):
    def policy(obs):
        return int(obs[2] + obs[3] / 2 > 0)

    envs = [gym.make("CartPole-v1", max_episode_steps=40) for _ in range(2)]
    (model := explore(envs[0], policy, budget=Budget(states=500))).save(path)
    ours, theirs = (
        m.query("G upright", "F !upright") for m in (load_model(path, envs[1], policy), model)
    )
    assert (ours, ours.exact, ours.stopped) == (theirs, False, theirs.stopped)


def test_version_1_still_opens():
    env = Cliffwalking()
    model = load_model(FIXTURES / "model-v1.json", env, env.reference, recheck=False)
    assert [a.deviations for a in model.query("F treasure", "G safe")] == [0, 2, 4, 5]


@pytest.mark.parametrize(
    ("name", "pref", "deviations"),
    [("MiniGrid-DoorKey-5x5-v0", "F has_key", [0, 1]), ("Taxi-v4", "F did(1)", [0, 1])],
)
def test_version_1_pins_the_ready_keys_and_labels(name, pref, deviations):
    """A change in a ready profile's state key or labels would make users' models stale."""
    if name.startswith("MiniGrid"):
        pytest.importorskip("minigrid")
    env = gym.make(name, max_episode_steps=6)
    model = load_model(FIXTURES / f"model-v1-{name}.json", env, lambda _: 0, recheck=False)
    assert [a.deviations for a in model.query(pref, goal=SURVIVE)] == deviations


def test_version_1_pins_the_keys_of_observations():
    env = Corridor(lambda lane, place: {"at": np.array([place], np.float32), "lane": [lane, 0.5]})
    model = load_model(FIXTURES / "model-v1-observations.json", env, lambda _: 0, recheck=False)
    assert [answer.deviations for answer in model.query("F far")] == [0, 1]


def test_fingerprints_see_data_and_code_and_not_comments():
    def make(source, **names):
        exec(source, names := names | {"__name__": "__main__"})
        return fingerprint("f", names["f"])[0]

    table = {"w": np.zeros(3), "sets": {frozenset("abc")}}
    base = make("def f(x): return [t['w'] for _ in x]", t=table)
    assert make("\n# why\ndef f(x):\n  return [t['w'] for _ in x]", t=copy.deepcopy(table)) == base
    assert make("def f(x): return x.t", t=1) == make("def f(x): return x.t", t=2)
    assert make("def f(x): return [t['v'] for _ in x]", t=table) != base
    assert make("def f(x): return [t['w'] for _ in x]", t=table | {"w": np.ones(3)}) != base


def fuzz_models(path, count, seed=0):
    env, opened = Corridor(), 0
    explore(env, lambda _: 0, horizon=8).save(path)
    for data in damaged(json.loads(path.read_text()), count, seed):
        path.write_text(json.dumps(data))
        with warnings.catch_warnings(action="ignore"):
            try:
                model = load_model(path, env, lambda _: 0)
            except Error as error:
                assert str(error).startswith(str(path))
                continue
            opened += 1
            with contextlib.suppress(Error):
                str(model.query("F far", "G !far"))
    return opened


def test_a_damaged_file_raises_nothing_but_an_error_that_names_it(path):
    assert 0 < fuzz_models(path, 150) < 100
