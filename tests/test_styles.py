"""The ways in which people write environments: none may hide state, or raise a false alarm."""

import collections
import dataclasses
import random
import threading
import time
import types

import gymnasium as gym
import numpy as np
import pytest
from tables import TableEnv, arguments, ask, expected, load_case, rows

from cfpdsl import Budget, explore, query
from cfpdsl.model.diagnostics import HiddenState

pytestmark = pytest.mark.filterwarnings("ignore::cfpdsl.CfpWarning")
CASE = load_case("staying-safe")
GATE, SWITCH = 6, 24


class Gated(TableEnv):
    """The treasure can be entered only from its right, and only when `is_open`."""

    def step(self, action):
        if self.at == SWITCH:
            self.press()
        if self.case["next"][self.at][action] == GATE and not (action == 3 and self.is_open()):
            action = 0 if self.at < 12 else 1
        return super().step(action)

    def press(self):
        pass


@dataclasses.dataclass(slots=True)
class Slotted:
    on: bool = False


Pair = collections.namedtuple("Pair", "on other")
HOLDERS = {
    "defaultdict": (lambda on: collections.defaultdict(lambda: 0, on=on), lambda x: x["on"]),
    "namedtuple": (lambda on: Pair(on, 0), lambda x: x.on),
    "deque": (lambda on: collections.deque([on]), lambda x: x[0]),
    "objects": (lambda on: [types.SimpleNamespace(on=on)], lambda x: x[0].on),
    "slots": (Slotted, lambda x: x.on),
    "array": (lambda on: np.full((32, 32), float(on)), lambda x: x[5, 5]),
}


@pytest.mark.parametrize(("make", "read"), HOLDERS.values(), ids=HOLDERS)
def test_a_flag_is_found_whatever_holds_it(make, read):
    class Env(Gated):
        def reset(self, **options):
            self.flag = make(False)
            return super().reset(**options)

        def press(self):
            self.flag = make(True)

        def is_open(self):
            return read(self.flag)

    with pytest.raises(HiddenState):
        ask(CASE, env=Env(CASE))


def test_a_flag_that_could_not_be_cleared_leaves_the_result_not_exact():
    class Env(Gated):
        def reset(self, **options):
            self.flag = False
            return super().reset(**options)

        def press(self):
            self.flag = True

        def is_open(self):
            return False

    assert ask(CASE, env=Env(CASE)).exact
    plain = TableEnv(CASE)
    ask(CASE, env=plain)
    result = ask(CASE, env=Env(CASE), budget=Budget(steps=plain.count + 50))
    assert (result.exact_up_to, result.conflicts[0].cause) == (0, "budget")
    assert "`env.unwrapped.flag`, which varies" in str(result)


def test_a_timed_gate_with_no_time_limit():
    class Env(Gated):
        def is_open(self):
            return self.time >= 19

    with pytest.raises(HiddenState):
        ask(CASE, env=Env(CASE))


@pytest.mark.parametrize(
    ("hold", "draw"),
    [
        (lambda rng: (rng, 0), lambda held: held[0].random()),
        (lambda rng: rng.random, lambda held: held()),
        (lambda rng: Slotted(rng), lambda held: held.on.random()),
    ],
    ids=["tuple", "method", "slot"],
)
@pytest.mark.parametrize("kind", [random.Random, np.random.default_rng])
def test_a_seeded_generator_is_found_whatever_holds_it(hold, draw, kind):
    class Env(TableEnv):
        def reset(self, *, seed=None, options=None):
            self.held = hold(kind(seed))
            return super().reset(seed=seed)

        def step(self, action):
            return super().step(action if draw(self.held) > 0.01 else 0)

    assert ask(CASE, "F goal", goal="goal", env=Env(CASE), budget=Budget(steps=3000)).random


class Reporting(TableEnv):
    def reset(self, **options):
        self.score = 0
        return super().reset(**options)

    def step(self, action):
        self.score += self.case["reward"][self.at][action]
        self.last_action = action
        *outcome, _ = super().step(action)
        return *outcome, {"steps": self.time}


@pytest.mark.parametrize("limit", [None, 30])
def test_a_clock_or_an_action_that_is_only_reported_costs_no_second_look(limit):
    inner = Reporting(CASE, limit)
    env = gym.wrappers.RecordEpisodeStatistics(gym.wrappers.TimeLimit(inner, 30))
    result = ask(CASE, env=env)
    assert (rows(result), env.episode_count) == (expected(CASE), 0)
    assert inner.count <= 8 * result.analysis.table.known


@pytest.mark.parametrize("seeds_globals", [False, True])
def test_the_global_generators_are_left_as_they_were(seeds_globals):
    class Env(TableEnv):
        def reset(self, *, seed=None, options=None):
            if seeds_globals:
                np.random.seed(seed)
            return super().reset(seed=seed)

    random.seed(5)
    np.random.seed(5)
    assert ask(CASE, env=Env(CASE)).exact
    assert random.random() == random.Random(5).random()
    assert np.random.random() == np.random.RandomState(5).random()


def test_threads_may_share_a_model():
    class Yielding(TableEnv):
        def step(self, action):
            time.sleep(0)
            return super().step(action)

    model, found = explore(Yielding(CASE), CASE["policy"], **arguments(CASE)), []
    work = lambda: found.extend(rows(model.query(*CASE["prefs"])) for _ in range(10))  # noqa: E731
    threads = [threading.Thread(target=work) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert found == [expected(CASE)] * 40


def test_predict_may_be_passed_by_itself_or_in_a_lambda():
    class Model:
        def predict(self, obs, deterministic=False):
            return np.array(CASE["policy"][obs] if deterministic else random.randrange(4)), None

    for policy in (Model().predict, lambda obs: Model().predict(obs, deterministic=True)):
        result = query(TableEnv(CASE), policy, *CASE["prefs"], **arguments(CASE))
        assert rows(result) == expected(CASE)


def test_a_time_limit_that_terminates_is_named():
    class Env(TableEnv):
        def step(self, action):
            obs, paid, terminated, truncated, info = super().step(action)
            return obs, paid, terminated or truncated, truncated, info

    with pytest.raises(HiddenState, match="horizon=29"):
        ask(CASE, env=Env(CASE, 30))


def test_an_inherited_table_of_chances_is_not_believed_of_other_moves():
    class Steady(type(gym.make("FrozenLake-v1").unwrapped)):
        def step(self, action):
            _, self.s, paid, terminated = self.P[self.s][action][len(self.P[self.s][action]) // 2]
            return int(self.s), paid, terminated, False, {}

    policy = [1, 2, 1, 0, 1, 0, 1, 0, 2, 1, 1, 0, 0, 2, 2, 0]
    result = query(Steady(), policy, "F top", labels={"top": lambda obs: obs == 2})
    assert (result.random, result.exact, result[-1].deviations) == (False, True, 1)
