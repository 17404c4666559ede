"""A profile keeps only what holds outside the wrappers."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import wrappers

from cfpdsl.envs import Cliffwalking, ready
from cfpdsl.sim.profile import Profile, may_hold_state, on_step, profile_of


class Bare(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(2)


class Unknown(gym.Wrapper):
    def step(self, action):
        return self.env.step(action)


def shifted(env):
    return wrappers.TransformObservation(env, lambda obs: obs + 1, None)


def narrowed(env):
    env = gym.Wrapper(env)
    env.action_space = gym.spaces.Discrete(2, start=1)
    return env


def test_attributes_are_read_through_pass_through_wrappers():
    env = wrappers.RecordEpisodeStatistics(gym.make("cfpdsl/Cliffwalking-v0", max_episode_steps=9))
    profile = profile_of(env)
    assert profile.labels(60) == {"safe"}
    assert (profile.time_limit, profile.action_names[0]) == (30, "up")
    assert profile.stepper is env.unwrapped


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("labels", ["cat", "dog"]),
        ("labels", {"cat": 0}),
        ("labels", lambda: []),
        ("labels", dict),
        ("propositions", "abc"),
        ("step_labels", {"a": len}),
        ("describe", lambda: "an environment"),
        ("describe", "an environment"),
        ("time_limit", 2.5),
        ("time_limit", True),
        ("time_limit", 0),
        ("default_goal", np.zeros(2)),
        ("action_names", ["only one"]),
        ("action_names", {"a", "b"}),
        ("grid_map", np.zeros((2, 2))),
        ("snapshot", lambda: 0),
        ("stepper", object()),
    ],
)
def test_an_attribute_of_the_wrong_kind_is_ignored(name, value):
    env = Bare()
    setattr(env, name, value)
    assert profile_of(env) == Profile()


def test_a_property_that_fails_is_ignored():
    class Env(Bare):
        labels = property(lambda self: 1 / 0)

    assert profile_of(Env()) == Profile()


def test_the_outermost_layer_wins_and_ready_fills_in():
    env = gym.Wrapper(gym.make("CliffWalking-v1"))
    env.labels = {"high": lambda obs: obs < 12}
    profile = profile_of(env, ready(env))
    assert profile.labels is env.labels
    assert profile.propositions is profile.default_goal is None  # they went with other labels
    assert profile.action_names[0] == "up"


def test_functions_get_the_observation_that_they_expect():
    env = shifted(Cliffwalking("ST.G"))
    profile = profile_of(env)
    obs, _ = env.reset()
    assert (obs, profile.labels(obs), profile.locate(obs)) == (1, {"safe"}, (0, 0))
    assert profile.snapshot is profile.restore is profile.stepper is None
    assert profile.action_names is not None


def test_functions_that_cannot_get_it_are_dropped():
    env = Bare()
    env.labels, env.propositions, env.state_key = lambda obs: ["a"], ["a"], lambda obs: obs
    profile = profile_of(shifted(env))
    assert profile.labels is profile.propositions is profile.state_key is None
    assert "observe()" in profile.dropped


@pytest.mark.parametrize(
    "wrap", [Unknown, narrowed, lambda env: wrappers.TransformAction(env, lambda a: 3 - a, None)]
)
def test_a_wrapper_that_may_remap_actions(wrap):
    env = wrap(gym.make("CliffWalking-v1"))
    profile = profile_of(env, ready(env))
    assert profile.action_names is None
    assert "start" in profile.labels(env.reset()[0])


def test_labels_about_rewards_do_not_outlive_a_change_of_rewards():
    env = Bare()
    env.step_labels = {"hurt": on_step(lambda step: step.reward < -5)}
    env.labels, env.default_goal, env.failure = {"home": bool}, "home", "hurt & !home"
    profile = profile_of(wrappers.ClipReward(env, -1, 1))
    assert (profile.step_labels, profile.failure, profile.default_goal) == (None, None, "home")
    assert "hurt" in profile.dropped


def test_a_wrapper_of_the_users_may_remember_things():
    class Tiring(gym.ActionWrapper):
        def action(self, action):
            return action

    env = Cliffwalking()
    for wrapper in (Tiring(env), shifted(env), wrappers.NormalizeReward(env), Unknown(env)):
        assert may_hold_state(wrapper)
        assert profile_of(wrapper).snapshot is None
    assert not may_hold_state(wrappers.FlattenObservation(env))


def test_the_key_tells_apart_what_a_wrapper_remembers():
    env = wrappers.FrameStackObservation(gym.make("CliffWalking-v1"), 2)
    key = profile_of(env, ready(env)).state_key
    at_rest = key(env.reset()[0])
    env.step(0)
    assert key(env.step(2)[0]) != at_rest
    assert key(env.step(2)[0]) == at_rest


def test_a_subclass_with_its_own_step_needs_its_own_snapshot():
    class Windy(Cliffwalking):
        def step(self, action):
            return super().step(action)

    class Saved(Windy):
        def snapshot(self):
            return super().snapshot()

    assert profile_of(Windy()).snapshot is None
    assert (profile_of(Windy()).key_covers, profile_of(Cliffwalking()).key_covers) == ((), None)
    assert profile_of(Saved()).snapshot is not None
