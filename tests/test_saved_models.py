"""A saved model is refused if a few steps refute it, and exact only if known to be current."""

import contextlib
import json
import subprocess
import sys
import warnings
from dataclasses import dataclass
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from saved import Corridor, damaged, resealed
from saved_cases import CASES, LAKE_POLICY, MODELS, Gusty, on
from tables import SnapshotEnv, TableEnv, arguments, expected, load_case, rows

from cfpdsl import SURVIVE, Budget, CfpWarning, Error, explore, load_model, on_step
from cfpdsl.envs import Cliffwalking

pytestmark = pytest.mark.filterwarnings("ignore:.*from an earlier release")
V1 = Path(__file__).parent / "fixtures" / "v1"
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
    env, labels = kind(case), arguments(case)["labels"]
    model = load_model(path, env, case["policy"], labels=labels, recheck=False)
    assert env.count < 300 < first.count / 5
    before = env.count
    result = model.query(*case["prefs"], goal="true")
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
            print(model.query("G !did(0)", "F did(1) & F did(0)", goal="goal"))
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


def doubts(result):
    return [doubt.assumption for doubt in result.guarantee.doubts]


def test_a_model_that_nothing_proves_current_is_not_exact(grid, path):
    for recheck, exact in ((None, False), (False, True), (True, True)):
        result = load_grid(grid, recheck=recheck).query("F treasure")
        assert (result.exact, doubts(result)) == (exact, ["current"] * (not exact))
    assert "recheck=True" in load_grid(grid).query("F treasure").stopped
    load_grid(grid).save(path)
    assert doubts(load_grid(path).query("F treasure")) == ["current"]


def big_lake(**options):
    return gym.make("FrozenLake-v1", **{"map_name": "8x8", "is_slippery": False} | options)


def test_a_stock_environment_is_current_if_the_functions_read_only_the_observation(path):
    table, labels = [2 if s % 8 < 7 else 1 for s in range(64)], {"corner": lambda s: s == 56}
    explore(big_lake(), table, labels=labels).save(path)

    def exact(env, policy=table, labels=labels):
        return load_model(path, env, policy, labels=labels).query("F corner", goal="true").exact

    env = big_lake()
    assert exact(env) and exact(env, np.eye(4)[table]) and exact(env, lambda s: table[s])
    assert exact(env, labels={"corner": lambda s: divmod(s, 8) == (7, 0)})
    assert not exact(env, lambda s: 0 if env.unwrapped.s == 61 else table[s])
    assert not exact(env, labels={"corner": lambda s: s == 56 or env.unwrapped.s == 61})
    assert not exact(env, labels=labels | {"late": on_step(lambda step: step.obs == 61)})
    rows = ["".join(row) for row in env.unwrapped.desc.astype(str)]
    assert not exact(big_lake(desc=rows))
    assert not exact(gym.wrappers.TransformReward(big_lake(), lambda reward: reward))


def test_built_in_variables_survive(path):
    env = gym.make("Taxi-v4")
    model = explore(env, on, horizon=4)
    result = model.query("F(obs < 200)", goal=SURVIVE)
    model.save(path)
    assert load_model(path, env, on).query("F(obs < 200)", goal=SURVIVE) == result


class Fenced(Corridor):
    def action_masks(self):
        return [True, self.place != 1]

    def step(self, action):
        assert self.action_masks()[action]
        return super().step(action)


def test_masks_survive_and_are_compared(path):
    (model := explore(Fenced(), on)).save(path)
    loaded = load_model(path, Fenced(), on, recheck=False)
    assert loaded.query("F far", goal="end") == model.query("F far", goal="end")
    explore(Corridor(), on).save(path)
    with pytest.raises(Error, match="across in state 1 now is masked"):
        load_model(path, Fenced(), on)


class Spy(Corridor):
    """A corridor with a side room that few walks reach."""

    def __init__(self, trap=None, toll=-1, last=30):
        self.trap, self.toll, self.last = trap, toll, last

    def reset(self, *, seed=None, options=None):
        self.lane = 0
        return 0, {}

    def step(self, action):
        self.lane = self.lane + 1 if action else 99
        over = not action or self.lane in (30, self.trap)
        obs = self.last if self.lane == 30 else self.lane
        return obs, self.toll if self.lane == 25 else -1, over, False, {}

    def labels(self, _):
        return []


def test_a_change_far_off_the_runs_is_in_doubt_until_it_is_explored_again(path):
    env, never = Spy(), on_step(lambda step: False)
    for old, new, cause in [
        ({}, {"env": Spy(trap=25)}, "action across in state 24 now terminates"),
        ({}, {"env": Spy(toll=5)}, "action across in state 24 pays 5, and paid -1"),
        ({}, {"env": Spy(last=20)}, "in state 29 leads to 20, and led to 30"),
        ({"labels": {"x": lambda _: False}}, {"labels": {"x": lambda _: env.lane == 25}}, "x now"),
        ({}, {"policy": lambda _: int(env.lane == 25)}, "in state 25 the policy chooses across"),
        (
            {"labels": {"x": never}},
            {"labels": {"x": on_step(lambda step: step.obs == 25)}},
            "x now holds after action across in state 24",
        ),
    ]:
        explore(env, on, **old).save(path)
        given = {"env": env, "policy": on} | new
        result = load_model(path, **given).query("F(obs = 7)", goal="true")
        assert (result.exact, doubts(result)) == (False, ["current"])
        with pytest.raises(Error, match=cause):
            load_model(path, **given, recheck=True)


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
    loaded = load_model(path, *first, **more, recheck=False)
    prefs = "F(far & end)", "F far"
    assert loaded.query(*prefs, goal="end") == model.query(*prefs, goal="end")


def test_a_partial_model_stays_inexact(path):
    env = Cliffwalking(MAP)
    (model := explore(env, env.reference, budget=Budget(states=200))).save(path)
    loaded = load_model(path, env, env.reference, recheck=False)
    ours, theirs = (each.query("F treasure") for each in (loaded, model))
    assert (ours, ours.exact, ours.stopped) == (theirs, False, theirs.stopped)


def test_the_doubts_of_a_model_are_saved_with_it(path):
    class Restless(Spy):
        def step(self, action):
            self.np_random.random()
            return super().step(action)

    (model := explore(Restless(), on)).save(path)
    assert doubts(model.query("F(obs = 27)", goal="true")) == ["determinism"]
    for vouched in (False, True):
        loaded = load_model(path, Restless(), on, recheck=False, deterministic=vouched)
        assert loaded.query("F(obs = 27)", goal="true").exact == vouched


def test_an_estimate_is_kept_unless_the_policy_has_changed(path):
    explore(Gusty(), on, horizon=8, budget=Budget(steps=6000)).save(path)
    model = load_model(path, Gusty(), on)
    assert model.simulator.steps < 100
    assert doubts(model.query("F far", goal="end")) == ["current"]
    with pytest.warns(CfpWarning, match="sampled again"):
        model = load_model(path, Gusty(), lambda obs: int(obs == 5))
    assert model.simulator.steps > 1000


def test_a_declared_model_is_tested_anew(path):
    explore(gym.make("FrozenLake-v1"), LAKE_POLICY).save(path)
    env = gym.make("FrozenLake-v1", success_rate=0.5)
    fresh = explore(env, LAKE_POLICY).query("F(col = 3)")
    assert (load_model(path, env, LAKE_POLICY).query("F(col = 3)"), fresh.exact) == (fresh, True)
    with pytest.raises(Error, match="was random, and no longer is"):
        load_model(path, gym.make("FrozenLake-v1", is_slippery=False), LAKE_POLICY)


@pytest.mark.parametrize("name", MODELS)
def test_format_1_gives_what_its_release_gave(name):
    case, facts = CASES[name], json.loads((V1 / "facts.json").read_text())[f"{name}.model"]
    for recheck in (None, False):
        file = V1 / f"{name}.model.json"
        result = case.ask_of(
            load_model(file, case.make(), case.policy, **case.world, recheck=recheck)
        )
        assert result.exact == facts["exact"] or doubts(result) == ["markov"] * (recheck is False)
        tolerance = 0.15 if name == "sampled" else 1e-3
        found = sorted((list(a.satisfied), a.deviations, a.probability) for a in result)
        for ours, theirs in zip(found, sorted(facts["answers"]), strict=True):
            assert (ours[0], ours[1:]) == (theirs[0], pytest.approx(theirs[1:], abs=tolerance))


@pytest.mark.parametrize("name", ["plain", "sampled"])
def test_format_2_still_opens(name):
    case, file = CASES[name], V1.with_name("v2") / f"{name}.model.json"
    model = load_model(file, case.make(), case.policy, recheck=False)
    assert [a.target for a in case.ask_of(model)] == [a.target for a in case.ask()]


def test_format_1_is_still_refused_if_the_policy_has_changed():
    with pytest.raises(Error, match="the policy chooses down, and chose up"):
        load_model(V1 / "plain.model.json", CASES["plain"].make(), lambda _: 2)


@pytest.mark.parametrize(
    ("name", "pref"), [("MiniGrid-DoorKey-5x5-v0", "F has_key"), ("Taxi-v4", "F did(1)")]
)
def test_format_1_opens_whatever_has_become_of_the_ready_keys_and_labels(name, pref):
    if name.startswith("MiniGrid"):
        pytest.importorskip("minigrid")
    env = gym.make(name, max_episode_steps=6)
    model = load_model(V1 / f"{name}.model.json", env, on, recheck=False)
    assert [a.deviations for a in model.query(pref, goal=SURVIVE)] == [0, 1]


def test_format_1_pins_the_keys_of_observations():
    env = Corridor(lambda lane, place: {"at": np.array([place], np.float32), "lane": [lane, 0.5]})
    model = load_model(V1 / "observations.model.json", env, on, recheck=False)
    assert [answer.deviations for answer in model.query("F far", goal="end")] == [0, 1]


def fuzz_model(path, kind, count, seed=0):
    env, opened = kind(), 0
    explore(env, on, horizon=8, budget=Budget(steps=600)).save(path)
    for data in damaged(json.loads(path.read_text()), count, seed):
        path.write_text(json.dumps(resealed(data)))
        with warnings.catch_warnings(action="ignore"):
            try:
                model = load_model(path, env, on, budget=Budget(steps=600))
            except Error as error:
                assert str(error).startswith(str(path))
                continue
            opened += 1
            with contextlib.suppress(Error):
                str(model.query("F far", "G !far", goal="end"))
    return opened


@pytest.mark.parametrize("kind", [Corridor, Gusty])
def test_a_damaged_file_raises_nothing_but_an_error_that_names_it(path, kind):
    assert 0 < fuzz_model(path, kind, 100) < 70
