"""Ready profiles agree with what the environments really do."""

import random
import subprocess
import sys
from itertools import pairwise

import gymnasium as gym
import pytest
from gymnasium.utils.env_checker import data_equivalence

from cfpdsl.core.values import freeze
from cfpdsl.envs import ready
from cfpdsl.sim.profile import Step, profile_of

TAXI = next(name for name in gym.registry if name.startswith("Taxi"))
STOCK = [TAXI, "CliffWalking-v1", "FrozenLake-v1", "FrozenLake8x8-v1", "CartPole-v1"]
STOCK += ["MountainCar-v0", "Acrobot-v1", "Pendulum-v1"]
GRIDS = ["MiniGrid-DoorKey-5x5-v0", "MiniGrid-LavaCrossingS9N1-v0", "MiniGrid-FourRooms-v0"]
TASKS = ["MiniGrid-ObstructedMaze-1Dlh-v0", "MiniGrid-MemoryS7-v0", "BabyAI-OpenRedBlueDoors-v0"]


def make(name, seed=0):
    if name.startswith(("MiniGrid", "BabyAI")):
        pytest.importorskip("minigrid")
    env = gym.make(name, **({"is_slippery": False} if "Lake" in name else {}))
    profile = profile_of(env, ready(env))
    env.action_space.seed(0)
    return env, profile, env.reset(seed=seed)[0]


def wander(env, steps):
    """Random steps, each given while the environment is in its state; None marks a reset."""
    for _ in range(steps):
        action = env.action_space.sample()
        obs, reward, terminated, truncated, info = env.step(action)
        yield Step(obs, action, reward, terminated, info)
        if terminated or truncated:
            yield Step(env.reset(seed=0)[0], None, 0, False, {})


@pytest.mark.parametrize("name", STOCK + GRIDS)
def test_a_snapshot_continues_as_plain_stepping_does(name):
    env, profile, _ = make(name)
    assert profile.stepper is env.unwrapped
    trail = [(s, profile.snapshot(), set(profile.labels(s.obs))) for s in wander(env, 300)]
    pairs = [pair for pair in pairwise(trail) if pair[1][0].action is not None]
    random.Random(0).shuffle(pairs)
    env.reset(seed=1)
    for (_, snapshot, _), (step, _, labels) in pairs * 2:
        profile.restore(snapshot)
        obs, reward, terminated, truncated, info = profile.stepper.step(step.action)
        assert data_equivalence((obs, info), (step.obs, step.info), exact=True)
        assert (terminated, truncated) == (step.terminated, False)
        assert reward == step.reward or (profile.timed_rewards and reward > step.reward > 0)
        assert set(profile.labels(obs)) == labels


@pytest.mark.parametrize("name", STOCK + GRIDS + TASKS)
def test_the_state_key_fixes_what_happens_next(name):
    env, profile, obs = make(name)
    key, seen = profile.state_key(obs), {}
    for step in wander(env, 600):
        labels = frozenset(profile.labels(step.obs))
        assert labels <= set(profile.propositions)
        assert profile.describe(step.obs)
        before, key = key, profile.state_key(step.obs)
        if step.action is not None:
            outcome = key, freeze(step.obs), step.terminated, labels
            assert seen.setdefault((before, freeze(step.action)), outcome) == outcome
    assert len(seen) > 10


@pytest.mark.parametrize("name", STOCK[:4])
def test_toy_text_labels_agree_with_the_transition_table(name):
    env, profile, _ = make(name)
    toy = env.unwrapped
    for state, actions in toy.P.items():
        toy.s = state
        if {"goal", "hole"} & profile.labels(None):
            continue
        row, col = profile.locate(None)
        for action, [(_, toy.s, reward, terminated)] in actions.items():
            labels = profile.labels(None)
            assert terminated == bool({"goal", "hole"} & labels)
            assert "row={}".format(*profile.locate(None)) in labels
            way = profile.action_names[action]
            moved = profile.locate(None)[0] - row, profile.locate(None)[1] - col
            if moved != (0, 0) and reward > -100:
                ways = {(-1, 0): "up north", (1, 0): "down south", (0, -1): "left west"}
                assert way in ways.get(moved, "right east")
            if way == "east" and col < 4:
                assert (moved == (0, 0)) == (((row, col), (row, col + 1)) in profile.grid_walls())


def test_the_stock_cliff_is_a_step():
    env, profile, obs = make("CliffWalking-v1")
    assert profile.labels(obs) == {"row=3", "col=0", "start"}
    for action, fell in [(1, True), (3, False), (0, False)]:
        obs, reward, terminated, _, info = env.step(action)
        assert (
            profile.step_labels["cliff"].test(Step(obs, action, reward, terminated, info)) == fell
        )
    assert profile.labels(obs) == {"row=2", "col=0", "safe"}


def test_taxi_in_words():
    env, profile, _ = make(TAXI)
    env.unwrapped.s = env.unwrapped.encode(2, 3, 0, 3)
    assert profile.describe(None) == "taxi at (2, 3), passenger at R, going to B"
    assert profile.grid_map() == ("r...g", ".....", "...S.", ".....", "y..b.")


def test_cart_pole_ends_where_its_labels_say():
    env, profile, _ = make("CartPole-v1")
    for step in wander(env, 200):
        assert step.terminated == bool({"fallen", "off_track"} & set(profile.labels(step.obs)))


def test_door_key_labels():
    env, profile, obs = make("MiniGrid-DoorKey-5x5-v0")
    assert profile.grid_map() == ("#####", "#.d.#", "#k#.#", "#S#G#", "#####")
    assert (profile.time_limit, profile.default_goal) == (250, "goal")
    seen = []
    for name in "right pickup forward forward right toggle forward forward".split():  # noqa: SIM905
        obs = env.step(profile.action_names.index(name))[0]
        seen.append({label for label in profile.labels(obs) if label[:3] not in "rowcolfac"})
    key, door = {"has_key", "carrying=key"}, {"door_open", "yellow_door_open"}
    assert seen[0] == {"room=0"}
    assert seen[1] == seen[4] == {"room=0"} | key
    assert seen[5:] == [{place} | key | door for place in ("room=0", "doorway", "room=1")]
    assert profile.describe(obs) == (
        "row 1, column 3 (room 1), facing east, with the yellow key, yellow door open"
    )


def test_no_two_states_of_door_key_read_alike():
    env, profile, obs = make("MiniGrid-DoorKey-5x5-v0")
    assert profile.describe(obs) == "row 3, column 1 (room 0), facing west, yellow door locked"
    keys, waiting = {profile.state_key(None)}, [profile.snapshot()]
    words = {profile.describe(None)}
    for snapshot in waiting:
        for action in range(6):
            profile.restore(snapshot)
            over = env.step(action)[2]
            if (key := profile.state_key(None)) not in keys:
                keys.add(key)
                words.add(profile.describe(None))
                waiting += [] if over else [profile.snapshot()]
    assert len(words) == len(keys) > 100
    assert "row 3, column 3 (goal), facing south, yellow door shut, yellow key at (1, 1)" in words


@pytest.mark.parametrize("seed", range(5))
def test_four_rooms_are_numbered_in_reading_order(seed):
    env, profile, _ = make("MiniGrid-FourRooms-v0", seed)
    for room, cell in enumerate([(1, 1), (17, 1), (1, 17), (17, 17)]):
        env.unwrapped.agent_pos = cell
        assert f"room={room}" in profile.labels(None)


def test_the_key_holds_what_a_babyai_mission_remembers():
    env, profile, _ = make("BabyAI-OpenRedBlueDoors-v0")
    before = profile.state_key(None)
    env.unwrapped.instrs.a_done = "success"
    assert profile.state_key(None) != before
    assert (profile.default_goal, profile.snapshot) == ("success", None)


def test_subclasses_of_gymnasium_environments_are_not_guessed_at():
    class Mine(type(gym.make("CartPole-v1").unwrapped)):
        pass

    assert ready(Mine()) is None
    assert ready(object()) is None


def test_minigrid_is_not_imported_for_others():
    code = (
        "import sys, gymnasium, cfpdsl.envs\n"
        "assert cfpdsl.envs.ready(gymnasium.make('CartPole-v1'))\n"
        "assert not {'minigrid', 'numba', 'sympy', 'lark'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
