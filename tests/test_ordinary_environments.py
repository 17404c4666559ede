"""Ordinary environments and policies on which a wrong result could pass unnoticed."""

import random

import gymnasium as gym
import numpy as np
import pytest

from cfpdsl import Budget, Error, explore, load_model, over_starts, query, repair, verify
from cfpdsl.spec import loads

BUDGET = Budget(steps=20_000, seconds=None)
LEFT, RIGHT, STAY = range(3)
END = 19
LAKE = [1, 2, 1, 0, 1, 0, 1, 0, 2, 1, 1, 0, 0, 2, 2, 0]


class Line(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(20), gym.spaces.Discrete(3)
    exit = 4

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.at = 0
        return 0, {}

    def step(self, action):
        self.at = max(0, self.at + (-1, 1, 0)[action])
        return self.at, -1.0, self.at == self.exit, False, {}


def right(obs):
    return RIGHT


def test_a_pit_that_shares_the_exits_observation_does_not_finish():
    class Absorbing(Line):
        def step(self, action):
            obs, reward, terminated, *rest = super().step(action)
            if action == STAY:
                reward, terminated = -100.0, True
            return END if terminated else obs, reward, terminated, *rest

    with pytest.raises(Error, match=r"paying -100(.|\n)*obs = 19 & reward > -100"):
        query(Absorbing(), right, "G !(obs = 2)", budget=BUDGET)
    goal = "obs = 19 & reward > -100"
    result = query(Absorbing(), right, "G !(obs = 2)", goal=goal, budget=BUDGET)
    assert (result.exact, [answer.deviations for answer in result]) == (True, [0])


def test_a_clock_that_the_key_drops_does_not_make_another_ending():
    class Timed(gym.wrappers.TimeAwareObservation):
        def observation(self, obs):
            return obs, self.timesteps

    env = Timed(gym.wrappers.TimeLimit(Line(), 9), flatten=False)
    result = query(env, right, "F did(2)", state=lambda obs: obs[0], budget=BUDGET)
    assert [(answer.deviations, answer.steps) for answer in result] == [(0, 4), (1, 5)]


@pytest.mark.parametrize("ask", [verify, query])
def test_a_time_limit_that_the_environment_does_not_keep_is_refused(ask):
    class Seconds(Line):
        time_limit = 2

    options = {"goal": "true"} if ask is query else {}
    with pytest.raises(Error, match=r"`time_limit` is 2, and an episode went on"):
        ask(Seconds(), right, "G !(obs = 3)", budget=BUDGET, **options)


def test_draws_are_seen_where_reset_seeds_numpy_unless_the_seed_is_0():
    class Trapdoor(Line):
        exit = 12

        def reset(self, *, seed=None, options=None):
            if seed:
                np.random.seed(seed)
            return super().reset(seed=seed)

        def step(self, action):
            if action == STAY and self.at == 0:
                return END - (np.random.rand() < 0.5), -1.0, True, False, {}
            return super().step(action)

    options = {"goal": "true", "horizon": 14, "budget": Budget(steps=4_000, seconds=None)}
    result = query(Trapdoor(), right, "F(obs >= 18)", seed=3, **options)
    assert not result.exact


def test_a_table_of_transitions_does_not_vouch_for_the_policy():
    def rarely(table):
        return lambda obs: random.randrange(4) if random.random() < 1e-7 else table[obs]

    firm, slippery = gym.make("FrozenLake-v1", is_slippery=False), gym.make("FrozenLake-v1")
    for env, table in (firm, LAKE), (slippery, [3] * 16):
        assert verify(env, table, "G !hole", horizon=10, episodes=5).exact
        assert not verify(env, rarely(table), "G !hole", horizon=10, episodes=5).exact
    assert not query(slippery, rarely([3] * 16), "G !hole", horizon=10).exact
    corner = "F(col = 3 & row = 0)"
    assert query(firm, LAKE, corner, budget=BUDGET).exact
    assert not query(firm, rarely(LAKE), corner, budget=BUDGET).exact
    assert query(firm, rarely(LAKE), corner, deterministic=True, budget=BUDGET).exact


@pytest.mark.parametrize("values", [(-1.0, -2.0), ({(-1, 0)}, {(-2, 0)})])
def test_hidden_values_with_equal_hashes_are_told_apart(values):
    class Lever(Line):
        """A lever at the start opens a door by the exit, for a run that has gone straight there."""

        exit = 12

        def reset(self, *, seed=None, options=None):
            self.lever = values[0]
            return super().reset(seed=seed)

        def step(self, action):
            if action == STAY and self.at == 11 and self.lever == values[1]:
                return END, -1.0, True, False, {}
            if action != RIGHT:
                self.lever = values[action == STAY and self.at == 0]
            return super().step(action)

    with pytest.raises(Error, match="hides something"):
        query(Lever(), right, "F(obs = 19)", goal="true", budget=BUDGET)


def test_a_run_that_is_cut_off_at_the_goal_has_not_reached_it():
    spec = loads("goal: obs >= 2")
    assert verify(Line(), right, spec, seed=0)
    assert not verify(Line(), right, spec, seed=0, horizon=3)


def test_preferences_that_exclude_each_other_never_hold_together():
    class Noise(gym.Env):
        observation_space, action_space = gym.spaces.Box(-1, 1, (1,)), gym.spaces.Box(-1, 1, (1,))

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            return np.zeros(1, np.float32), {}

        def step(self, action):
            return self.np_random.uniform(-1, 1, 1).astype(np.float32), 0.0, True, False, {}

    budget = Budget(steps=600, seconds=None)
    prefs = "F(obs[0] > 0)", "F(obs[0] < 0)"
    starts = over_starts(Noise(), lambda obs: [0.0], *prefs, seeds=1, goal="true", budget=budget)
    above, below, both = (share.reference for share in starts.shares)
    assert (above + below, both) == (pytest.approx(1), 0)


class Counting(Line):
    def reset(self, *, seed=None, options=None):
        self.count = 0
        return super().reset(seed=seed)

    def step(self, action):
        self.count += 1
        return super().step(action)


@pytest.mark.parametrize("limit", [12, 40])
def test_a_counter_that_only_truncates_leaves_no_doubt(limit):
    class Limited(Counting):
        exit = 7

        def step(self, action):
            return *super().step(action)[:3], self.count >= limit, {}

    result = query(Limited(), right, "F(obs = 2 & F(obs = 0))", budget=BUDGET)
    assert (result.exact, [answer.deviations for answer in result]) == (True, [0, 2])


def test_a_key_that_holds_within_one_horizon_is_checked_again_for_a_longer_one(tmp_path):
    class Gate(Counting):
        def step(self, action):
            if action == STAY and self.at == 0 and self.count >= 20:
                return END, -1.0, True, False, {}
            return super().step(action)

    model = explore(Gate(), right, horizon=10)
    assert model.query("F did(2)", goal="true").exact
    assert "within 10 steps" in model.query("F(obs = 19)", goal="true").conflicts[0].text
    model.save(tmp_path / "model.json")
    loaded = load_model(tmp_path / "model.json", Gate(), right, recheck=False)
    assert not loaded.query("F(obs = 19)", goal="true", horizon=30).exact
    with pytest.raises(Error, match="hides something"):
        model.query("F(obs = 19)", goal="true", horizon=30)


def test_a_limit_that_some_run_outlasts_is_no_time_limit():
    class ExtraTime(Counting):
        def step(self, action):
            self.count -= 9 * (action == STAY and self.at == self.count == 3)
            return *super().step(action)[:3], self.count >= 8, {}

    env = ExtraTime()
    asked, options = (env, lambda obs: LEFT, "F(obs = 3 & F(obs = 0))"), {"goal": "true"}
    assert not query(*asked, budget=BUDGET, **options).exact
    result = query(*asked, state=lambda obs: (obs, env.count), budget=BUDGET, **options)
    assert (result.exact, result.horizon, result.satisfying(0)[0].steps) == (True, None, 11)


def test_repair_keeps_to_a_mask_once_the_environment_rejects_an_action():
    class Strict(Line):
        def info(self):
            return {"action_mask": [self.at > 0, True, self.at == 2]}

        def reset(self, *, seed=None, options=None):
            return super().reset(seed=seed)[0], self.info()

        def step(self, action):
            assert self.info()["action_mask"][action]
            return *super().step(action)[:4], self.info()

    result = repair(Strict(), right, "F did(2)", horizon=10, budget=Budget(None, 6_000, None))
    assert result.satisfying(0)[0].probability == 1


@pytest.mark.parametrize("name", ["env", "failure"])
@pytest.mark.parametrize("value", ["out of fuel", "", np.zeros(3)])
def test_an_attribute_may_have_any_name(name, value):
    class Locked(Line):
        def reset(self, **options):
            self.key = False
            return super().reset(**options)

        def step(self, action):
            if action == STAY and self.at == 3 and self.key:
                return END, -1.0, True, False, {}
            self.key |= action == STAY and self.at == 0
            return super().step(action)

    env = Locked()
    setattr(env, name, value)
    with pytest.raises(Error, match="hides something"):
        query(env, right, "F(obs = 19)", goal="true", horizon=12)
