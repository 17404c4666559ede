"""The built-in environments equal the tables of the cases."""

import json
import pickle
import time
import warnings

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from tables import CASES

from cfpdsl.envs import MAPS, Cliffwalking, Restaurant
from cfpdsl.errors import Error, LimitError


def run(env, policy):
    obs, _ = env.reset()
    for steps in range(1, 10_000):
        obs, _, terminated, truncated, _ = env.step(policy(obs))
        if terminated or truncated:
            return steps, terminated
    return None


@pytest.mark.parametrize("path", sorted(CASES.glob("*/*.json")), ids=lambda path: path.stem)
def test_dynamics_labels_and_reference_equal_the_table(path):
    case = json.loads(path.read_text())
    if path.stem in MAPS:
        env = Cliffwalking(path.stem)
    else:
        env = Cliffwalking(case["map"]) if "map" in case else Restaurant()
    assert env.time_limit == (case["horizon"] if path.parent.name == "paper" else None)
    assert env.reset()[0] == case["start"]
    assert env.observation_space.n == len(case["next"])
    terminal = set(case["terminal"])
    for state, successors in enumerate(case["next"]):
        assert {name for name in env.labels(state) if "=" not in name} == set(case["labels"][state])
        assert env.labels(state) <= set(env.propositions)
        assert env.reference(state) == case["policy"][state]
        for action, after in enumerate(successors):
            env.restore(state)
            want = after, case["reward"][state][action], after in terminal, False, {}
            assert env.step(action) == want


def test_restaurant_labels_come_in_both_styles():
    env = Restaurant()
    for state in range(env.observation_space.n):
        values = {name.replace("=", "_") for name in env.labels(state) if "=" in name}
        assert len(values) == 2
        assert values == {name for name in env.labels(state) if "_" in name}
    assert len({env.describe(state) for state in range(326)}) == 326
    assert run(env, env.reference) == (27, True)


@pytest.mark.parametrize("name", ["cfpdsl/Cliffwalking-v0", "cfpdsl/Restaurant-v0"])
def test_registered_and_checked(name):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        check_env(gym.make(name, render_mode="ansi").unwrapped)


def test_rendering():
    env = gym.make("cfpdsl/Cliffwalking-v0", map="S.T\n.CG", render_mode="ansi")
    env.reset()
    env.step(np.array(1))
    assert env.render() == "S@T\n.CG\nrow 0, column 1\n"
    assert Restaurant().render() == "@.k\n...\nlbr\nwaiter at (0, 0), left waiting, right waiting\n"


def test_time_limits():
    assert run(Cliffwalking("staying-safe"), lambda _: 3) == (30, False)
    assert run(Restaurant(), lambda _: 0) == (30, False)
    assert run(Cliffwalking("SG", max_steps=4), lambda _: 3) == (4, False)
    assert run(Cliffwalking("SG"), lambda _: 3) is None
    assert run(Cliffwalking("other-side", max_steps=None), lambda _: 3) is None


def test_a_snapshot_leaves_out_the_clock():
    env = Cliffwalking("S..G", max_steps=2)
    env.reset()
    env.step(1)
    env.restore(env.snapshot())
    assert env.step(1) == (2, -1, False, False, {})


def test_walls_block():
    env = Cliffwalking("S#G\n...")
    assert env.step(1)[0] == 0
    assert run(env, env.reference) == (4, True)


@pytest.mark.parametrize("env", [Cliffwalking(), Restaurant()], ids=["cliff", "restaurant"])
def test_pickles(env):
    assert run(*pickle.loads(pickle.dumps((env, env.reference)))) == run(env, env.reference)


def test_a_map_as_people_write_it(tmp_path):
    text = "\ufeff\r\n\t S.a \r\n\r\n  .CG\r\n"
    (tmp_path / "map.txt").write_bytes(text.encode())
    for map in (text, tmp_path / "map.txt", ["S.a", ".CG"]):
        assert Cliffwalking(map).grid_map() == ("S.a", ".CG")


@pytest.mark.parametrize(
    ("map", "message"),
    [
        ("Staying_safe", "Did you mean 'staying-safe'"),
        ("maps/mine.txt", "pathlib.Path"),
        ("", "exactly one start S, and has 0"),
        ("SS.G", "exactly one start S, and has 2"),
        ("S...", "needs a goal"),
        ("S..\n.XG", "'X' at row 1, column 1"),
        ("Sé.G", "'é' at row 0, column 1"),
        ("S..\n.G", "Row 1 of the map has 2 cells, and row 0 has 3"),
        ("SCG", "No path"),
        ("S#G", "No path"),
        (7, "not int"),
    ],
)
def test_bad_maps(map, message):
    with pytest.raises(Error, match=message):
        Cliffwalking(map)


def test_bad_arguments():
    with pytest.raises(LimitError, match="4,000,000"):
        Cliffwalking("SG" + "." * 4_000_000)
    with pytest.raises(Error, match="max_steps"):
        Restaurant(max_steps=0)
    with pytest.raises(Error, match="ansi"):
        Restaurant(render_mode="rgb_array")
    for action in (-1, 4, "up", None, np.array([0, 1])):
        with pytest.raises(Error, match=r"not an action.*0 \(up\)"):
            Cliffwalking().step(action)


def test_a_million_cells():
    started = time.process_time()
    env = Cliffwalking(["S" + "." * 999, *["." * 1000] * 998, "." * 999 + "G"])
    assert time.process_time() - started < 10
    assert run(env, env.reference) == (1998, True)
