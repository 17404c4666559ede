"""The retraining wrapper pays what the preferences mean."""

import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from cfpdsl.envs import Cliffwalking, WithPreferences
from cfpdsl.errors import Error
from cfpdsl.rm import to_rm
from cfpdsl.spec import loads, parse

pytestmark = pytest.mark.filterwarnings("ignore:.*is different from the unwrapped version")
MAP = "S.T\n..G\n.C."


def test_rewards_and_verdicts_agree_with_the_definition_on_random_runs():
    texts = ["F(treasure)", "G(safe)", "G(safe | X(safe))", "!safe", "G(F(safe))", "true"]
    texts += ["F(did(up) & X(reward <= -100 | did(down)))", "soft(G(safe))"]
    weights = range(1, len(texts) + 1)
    env = WithPreferences(Cliffwalking(MAP, max_steps=8), *texts, weights=weights)
    grid = env.unwrapped
    env.action_space.seed(0)
    for _ in range(200):
        obs, _ = env.reset()
        trace, total, own, done = [set(grid.labels(obs["observation"]))], 0, 0, False
        while not done:
            action = env.action_space.sample()
            obs, reward, terminated, truncated, info = env.step(action)
            about = [f"did({grid.action_names[action]})"]
            about += ["reward<=-100"] * (info["env_reward"] == -100)
            trace.append({*grid.labels(obs["observation"]), *about})
            total, own, done = total + reward, own + info["env_reward"], terminated or truncated
            assert obs in env.observation_space
        assert info["satisfied"] == (*(parse(text).holds(trace) for text in texts[:-1]), None)
        assert total == own + sum(w * to_rm(text).total(trace) for w, text in zip(weights, texts))
        assert obs["machines"].tolist() == [to_rm(text).run(trace)[-1] for text in texts]


@pytest.mark.parametrize(
    ("name", "pref"),
    [
        ("cfpdsl/Restaurant-v0", "G(!(left = dirty))"),
        ("CliffWalking-v1", "G(!cliff)"),
        ("CartPole-v1", "G(centre)"),
        ("Pendulum-v1", "F(upright)"),
        ("minigrid:MiniGrid-DoorKey-5x5-v0", "F(has_key)"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*(Box observation space|symmetric and normalized)")
def test_check_env(name, pref):
    if ":" in name:
        pytest.importorskip("minigrid")
    check_env(WithPreferences(gym.make(name), pref), skip_render_check=True)


def test_labels_add_to_the_ready_ones():
    labels = {"high": lambda obs: obs < 36}
    env = WithPreferences(gym.make("CliffWalking-v1"), "G(!cliff)", "F(high)", labels=labels)
    env.reset()
    assert [env.step(a)[4]["preference_rewards"] for a in (1, 0)] == [(-1, 0), (0, 1)]


def test_a_spec_and_weights_by_name():
    spec = loads("pref loot: F(treasure)\npref: return\nrequire: G(safe)")
    env = WithPreferences(Cliffwalking(MAP), spec, weights={"loot": 10})
    env.reset()
    assert env.weights == (10, 1)
    assert [env.step(1)[1] for _ in range(2)] == [-1, 9]


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_reads_its_own_environment(clone):
    env = clone(WithPreferences(gym.make("CliffWalking-v1"), "F(row = 2)"))
    env.reset()
    assert env.step(0)[4]["preference_rewards"] == (1,)


@pytest.mark.parametrize(
    ("prefs", "options", "message"),
    [
        ([], {}, "at least one"),
        (["F(tresure)"], {}, "Did you mean 'treasure'"),
        (["F(did(jump))"], {}, "not an action"),
        (["F(safe)"], {"weights": [1, 2]}, "each of the 1"),
        (["F(safe)"], {"weights": np.nan}, "finite"),
        (["F(safe)"], {"weights": {"F(saf)": 2}}, "Did you mean"),
    ],
)
def test_bad_arguments(prefs, options, message):
    with pytest.raises(Error, match=message):
        WithPreferences(Cliffwalking(), *prefs, **options)


def test_a_misspelt_label_of_a_function_stops_the_first_episode():
    env = WithPreferences(Cliffwalking("SG"), "F(tresure)", labels=lambda obs: ["treasure"])
    env.reset()
    with pytest.raises(Error, match="Did you mean 'treasure'"):
        env.step(1)


def test_vector_rewards_are_refused():
    env = gym.wrappers.TransformReward(Cliffwalking(), lambda reward: np.array([reward, 0]))
    env = WithPreferences(env, "G(safe)")
    env.reset()
    with pytest.raises(Error, match="vector"):
        env.step(0)


def test_sb3_trains_on_it():
    sb3 = pytest.importorskip("stable_baselines3")
    from stable_baselines3.common.env_checker import check_env as check_for_sb3

    env = WithPreferences(Cliffwalking("TSG", max_steps=6), "F(treasure)", weights=10)
    check_for_sb3(env)
    options = {"n_steps": 128, "learning_rate": 0.003, "seed": 0, "device": "cpu"}
    agent = sb3.PPO("MultiInputPolicy", env, **options).learn(1024)
    obs, _ = env.reset()
    for _ in range(3):
        obs, _, terminated, _, info = env.step(agent.predict(obs, deterministic=True)[0])
    assert terminated
    assert info["satisfied"] == (True,)


def test_preferences_come_in_lists_and_by_name_as_in_a_query():
    prefs = ["G safe", {"loot": "F treasure"}]
    env = WithPreferences(Cliffwalking(MAP), prefs, weights={"loot": 3})
    assert [machine.name for machine in env.machines] == ["G(safe)", "loot"]
    assert env.weights == (1, 3)


def play(env, actions):
    env.reset(seed=0)
    return [env.step(action)[1:] for action in actions]


def test_a_time_limit_outside_pays_as_one_inside_does():
    limit, flat = gym.wrappers.TimeLimit, gym.wrappers.FlattenObservation
    prefs = "G(F(treasure))", "F(G(safe))"
    inside = WithPreferences(limit(Cliffwalking(MAP), 3), *prefs)
    outside = limit(flat(WithPreferences(Cliffwalking(MAP), *prefs)), 3)
    for _ in range(2):
        steps = play(outside, [0, 0, 0])
        assert steps == play(inside, [0, 0, 0])
        assert steps[-1][-1]["satisfied"] == (False, True)
        assert steps[-1][-1]["preference_rewards"] != (0, 0)


def test_a_time_limit_that_may_count_other_steps_is_refused():
    class Twice(gym.Wrapper):
        def step(self, action):
            self.env.step(action)
            return self.env.step(action)

    env = gym.wrappers.TimeLimit(Twice(WithPreferences(Cliffwalking(MAP), "F(treasure)")), 3)
    with pytest.raises(Error, match="Put the TimeLimit inside"):
        env.reset()


def test_numbers_and_the_past():
    texts = "G(obs[0] < 0.05)", "F(obs[2] > 0.1 & once(obs[3] < -0.2))", "F(previously(did(left)))"
    env, seen = WithPreferences(gym.make("CartPole-v1"), *texts), set()
    env.action_space.seed(0)
    for seed in range(30):
        run, actions, done = [env.reset(seed=seed)[0]["observation"]], [], False
        while not done:
            actions.append(env.action_space.sample())
            obs, _, done, _, info = env.step(actions[-1])
            run.append(obs["observation"])
        x, _, angle, spin = np.array(run, float).T
        swung = (angle > 0.1) & (np.minimum.accumulate(spin) < -0.2)
        assert info["satisfied"] == ((x < 0.05).all(), swung.any(), 0 in actions[:-1])
        seen.add(info["satisfied"][:2])
    assert {verdicts[0] for verdicts in seen} == {verdicts[1] for verdicts in seen} == {True, False}
