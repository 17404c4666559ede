"""Real environments and policies, and the ways in which they could make an answer wrong."""

import collections
import os
import pty
import random
import signal
import subprocess
import sys
import types

import gymnasium as gym
import numpy as np
import pytest
from tables import SnapshotEnv, TableEnv, Unseen, arguments, ask, expected, load_case, rows

import cfpdsl
from cfpdsl import (
    SURVIVE,
    Budget,
    CfpWarning,
    Error,
    F,
    G,
    did,
    explore,
    on_step,
    query,
    reward,
    why_not,
)
from cfpdsl.envs import Cliffwalking
from cfpdsl.model.diagnostics import HiddenState

CASE = load_case("staying-safe")
POLICY, LABELS = CASE["policy"], CASE["labels"]


def front(env, policy, **options):
    return rows(query(env, policy, *CASE["prefs"], **arguments(CASE) | options))


class Predictor:
    """Like a Stable-Baselines3 model: it samples unless told not to, and takes batches."""

    observation_space = None

    def __init__(self):
        self.calls = 0

    def predict(self, obs, state=None, episode_start=None, deterministic=False):
        self.calls += 1
        return np.array(np.array(POLICY)[obs] if deterministic else random.randrange(4)), None


@pytest.mark.parametrize(
    "policy",
    [
        POLICY.__getitem__,
        lambda obs: np.array([POLICY[obs]]),
        dict(enumerate(POLICY)),
        np.array(POLICY),
        np.eye(4)[POLICY],
        np.eye(4)[POLICY].tolist(),
        dict(enumerate(np.eye(4)[POLICY])),
        {s: {m: float(m == best) for m in range(4)} for s, best in enumerate(POLICY)},
        Predictor(),
    ],
)
def test_forms_of_policy(policy):
    assert front(TableEnv(CASE), policy) == expected(CASE)


def test_a_default_dict_is_left_as_it_was():
    table = collections.defaultdict(lambda: 1, {s: m for s, m in enumerate(POLICY) if m != 1})
    size = len(table)
    assert front(TableEnv(CASE), table) == expected(CASE)
    assert len(table) == size


def test_predict_is_batched_with_snapshots_and_its_own_rounding_wins():
    class Rounding(Predictor):
        batches = 0

        def predict(self, obs, deterministic=False):
            self.batches += np.ndim(obs)
            return np.where((obs == 37) & (np.ndim(obs) == 1), 0, np.array(POLICY)[obs]), None

    policy = Rounding()
    assert front(SnapshotEnv(CASE), policy) == expected(CASE)
    assert 0 < policy.batches < len(POLICY) / 2


@pytest.mark.parametrize("kind", ["random", "counter"])
def test_a_policy_that_is_no_function_of_the_state_is_refused(kind):
    rng, calls = random.Random(0), iter(range(10**9))

    policy = {
        "random": lambda obs: rng.randrange(4) if rng.random() < 0.02 else POLICY[obs],
        "counter": lambda obs: POLICY[obs] if next(calls) < 13 else 0,
    }[kind]
    with pytest.raises(Error, match=r"remember\(memory, action, obs\)"):
        front(TableEnv(CASE), policy)


def test_an_answer_can_be_the_next_reference():
    env = Cliffwalking("staying-safe")
    loot = query(env, env.reference, "F treasure")[-1]
    for policy in (loot, loot.start()):
        result = query(env, policy, "F treasure", "G safe")
        assert result.reference.actions == loot.actions
        # It must step up twice more to keep off the edge; then it fetches the treasure by itself.
        assert (result[-1].satisfied, result[-1].deviations) == ((True, True), 2)


def test_declared_memory_is_part_of_the_state():
    class UpTwiceFirst:
        def remember(self, memory, action, obs):
            return 0 if action is None else min(2, memory + 1)

        def act(self, memory, obs):
            return 0 if memory < 2 else POLICY[obs]

    result = query(TableEnv(CASE), UpTwiceFirst(), "G safe", **arguments(CASE))
    assert result.reference.actions[:3] == (0, 0, 1)
    assert result.reference.deviations == 0


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        (lambda obs: 7 if obs == 48 else POLICY[obs], "illegal action 7 in state 48"),
        (lambda obs: 1.5 if obs == 48 else POLICY[obs], "illegal action 1.5 in state 48"),
        (lambda obs: POLICY[obs] // (obs != 48), "policy failed in state 48: ZeroDivisionError"),
        ({s: m for s, m in enumerate(POLICY) if s != 48}, "state 48: it has no entry"),
        (np.zeros((72, 5)), "5 Q-values for 4 actions"),
        (np.full((72, 4), np.nan), "NaN"),
        ("up", "not a policy"),
    ],
)
def test_a_faulty_policy_is_named_with_the_state(policy, message):
    with pytest.raises(Error, match=message):
        front(TableEnv(CASE), policy)


def test_labels():
    tests = {name: lambda obs, name=name: name in LABELS[obs] for name in ("safe", "treasure")}
    assert front(TableEnv(CASE), POLICY, labels=tests) == expected(CASE)
    with pytest.raises(Error, match="labels failed in state 48: ZeroDivisionError"):
        ask(CASE, labels=lambda obs: LABELS[obs // (obs != 48)])
    for labels in (tests, LABELS.__getitem__):
        with pytest.raises(Error, match="Did you mean 'treasure'"):
            ask(CASE, "G !tresure", labels=labels)
    with pytest.raises(Error, match="No labelling defines 'safe'"):
        ask(CASE, "G safe", labels=None)
    with pytest.raises(Error, match="gives values"):
        ask(CASE, "G !row", labels={"row": lambda obs: obs // 12})
    with pytest.warns(CfpWarning, match="lava is never true"):
        assert ask(CASE, "G !lava")[0].satisfied == (True,)


def test_a_label_of_the_users_replaces_the_environments():
    env = Cliffwalking("staying-safe")
    for labels in ({"safe": lambda obs: obs != 50}, lambda obs: ["safe"] * (obs != 50)):
        assert [a.deviations for a in query(env, env.reference, "G safe", labels=labels)] == [0, 1]
        assert 50 not in query(env, env.reference, "G safe", labels=labels)[1].observations


class Dressed(gym.Wrapper):
    """The case, with other observations and actions. It reuses one buffer, as simulators do."""

    def __init__(self, dress, space, undo):
        super().__init__(TableEnv(CASE))
        self.dress, self.action_space, self.undo, self.buffer = dress, space, undo, np.zeros(2)

    def show(self, obs):
        self.buffer[:] = divmod(obs, 12)
        return self.dress(self.buffer)

    def reset(self, **options):
        return self.show(self.env.reset(**options)[0]), {}

    def step(self, action):
        assert self.action_space.contains(action)
        obs, *rest = self.env.step(self.undo(action))
        return self.show(obs), *rest


@pytest.mark.parametrize("dress", [lambda b: b, tuple, list, lambda b: {"at": b, "mission": "go"}])
@pytest.mark.parametrize(
    ("space", "do", "undo", "actions"),
    [
        (gym.spaces.Discrete(4, start=-1), lambda m: m - 1, lambda a: a + 1, None),
        (gym.spaces.MultiDiscrete([2, 2]), lambda m: divmod(m, 2), lambda a: 2 * a[0] + a[1], None),
        (gym.spaces.Box(0, 1), lambda m: [m / 10], lambda a: round(a[0] * 10), [0, 0.1, 0.2, 0.3]),
    ],
)
def test_kinds_of_observation_and_action(dress, space, do, undo, actions):
    env = Dressed(dress, space, undo)  # the policy and labels close over the user's own object
    at = lambda: env.unwrapped.at  # noqa: E731
    result = query(
        env,
        lambda _: do(POLICY[at()]),
        *CASE["prefs"],
        labels=lambda _: LABELS[at()],
        horizon=30,
        actions=actions,
    )
    assert rows(result) == expected(CASE)
    agent, (obs, _), seen, done = result[-1].start(), env.reset(), set(), False
    while not done:
        obs, _, done, _, _ = env.step(agent(obs))
        seen.update(LABELS[at()])
    assert {"treasure", "goal"} <= seen


def test_what_is_no_single_gymnasium_environment_says_what_to_pass():
    class Old(TableEnv):
        def reset(self):
            return 0

    for env, message in [
        (gym.make_vec("CartPole-v1", 2), "Pass a single one"),
        (Old(CASE), "old `gym` API"),
        ("CartPole-v1", r"gymnasium.make\('CartPole-v1'\)"),
    ]:
        with pytest.raises(Error, match=message):
            query(env, lambda obs: 0, "F goal", labels=lambda obs: [])


def test_vector_rewards_ask_for_a_goal():
    mo = pytest.importorskip("mo_gymnasium")
    env = mo.make("deep-sea-treasure-v0")
    options = {
        "labels": {
            "sunk": on_step(lambda step: step.reward[0] > 0),
            "deep": lambda obs: obs[0] >= 4,
        }
    }
    with pytest.raises(Error, match=r"vectors.*goal="):
        query(env, lambda obs: 1, "F deep", **options)
    result = query(env, lambda obs: 1, "F deep", goal="sunk", **options)
    assert [(a.deviations, a.steps) for a in result] == [(0, 1), (3, 7)]
    assert result[1].total_reward == pytest.approx([14, -7])
    assert "(14, -7)" in str(result)
    with pytest.raises(Error, match="vectors"):
        query(env, lambda obs: 1, cfpdsl.RETURN, goal="sunk", **options)
    gold = query(env, lambda obs: 1, cfpdsl.RETURN[0], "F(reward[0] > 20)", goal="sunk", **options)
    assert gold[-1].scores == pytest.approx((23.7, 1))


@pytest.mark.parametrize("kind", [TableEnv, SnapshotEnv])
def test_time_limits_wherever_they_sit(kind):
    for env in (gym.wrappers.TimeLimit(kind(CASE), 16), kind(CASE, limit=16)):
        result = ask(CASE, env=env, horizon=None)
        assert (rows(result), result.horizon, result.exact) == (expected(CASE)[:2], 16, True)
        assert "Horizon: 16 steps" in str(result)
    assert ask(CASE, env=kind(CASE), horizon=None).horizon is None


@pytest.mark.parametrize("kind", [TableEnv, SnapshotEnv])
def test_lasting_to_a_hidden_limit_counts_as_surviving(kind):
    case = {
        "start": 0,
        "terminal": [2],
        "next": [[1, 3], [2, 2], [2, 2], [3, 3]],
        "reward": [[1, 1]] * 4,
    }
    case |= {"labels": [[], [], [], ["loop"]], "policy": [0] * 4, "horizon": None}
    assert rows(ask(case, "F loop", env=kind(case, limit=900))) == [
        ([False], 0, 2),
        ([True], 1, 900),
    ]


@pytest.mark.parametrize("kind", [TableEnv, SnapshotEnv])
def test_truncation_by_a_state_is_no_time_limit(kind):
    class Fenced(kind):
        def step(self, action):
            obs, paid, terminated, _, info = super().step(action)
            return obs, paid, terminated, obs in (36, 37), info

        snapshot = getattr(kind, "snapshot", None)

    result = ask(CASE, env=Fenced(CASE))
    assert result.horizon == 30
    assert [a.satisfied for a in result] == [(False, False), (True, False)]


def test_a_reference_that_never_finishes_is_refused_with_the_ways_out():
    def no_goal(obs):
        return set(LABELS[obs]) - {"goal"}

    for horizon in (30, None):
        with pytest.raises(Error, match=r"never finishes.*goal=.*SURVIVE"):
            front(TableEnv(CASE), lambda obs: 0, horizon=horizon, labels=no_goal)
    options = arguments(CASE)
    result = query(TableEnv(CASE), lambda obs: 0, "G safe", **options)
    assert [a.deviations for a in result] == [12, 13]
    assert not result.reference.finishes
    assert "reference is no answer" in str(result)
    assert rows(query(TableEnv(CASE), lambda obs: 0, "G safe", goal=SURVIVE, **options)) == [
        ([True], 0, 30)
    ]


def cliff_policy(obs):
    return 0 if obs == 36 else 2 if obs % 12 == 11 else 1


def test_the_cliff_that_is_no_state_is_avoided_unless_the_question_names_it():
    env, there_and_back = gym.make("CliffWalking-v1"), "F(col = 9 & F(col = 0))"
    result = query(env, cliff_policy, there_and_back)
    assert (result.exact, result[-1].deviations, min(result[-1].run.rewards)) == (True, 9, -1)
    named = query(env, cliff_policy, there_and_back, "G !cliff")
    assert [(a.satisfied, a.deviations) for a in named][1:] == [
        ((True, False), 1),
        ((True, True), 9),
    ]
    fell = {"fell": on_step(lambda step: step.reward == -100)}
    for rule in ("G !(reward < -1)", "G !cliff", "G !fell", G(~(reward <= -100))):
        answer = query(env, cliff_policy, there_and_back, require=rule, labels=fell)[-1]
        assert (answer.satisfied, min(answer.run.rewards)) == ((True,), -1)


def test_why_not_may_name_one_fall_from_the_cliff():
    found = why_not(gym.make("CliffWalking-v1"), cliff_policy, 30, "down")
    assert (found.finishes, found.answer.total_reward, found.diff().asked) == (True, -120, 7)


def test_a_reference_that_falls_from_the_cliff_does_not_finish():
    class FallsFirst:
        def remember(self, memory, action, obs):
            return action is not None

        def act(self, memory, obs):
            return cliff_policy(obs) if memory else 1

    result = query(gym.make("CliffWalking-v1"), FallsFirst())
    assert (result.reference.run.end, result.reference.finishes) == ("terminated", False)
    assert [a.deviations for a in result] == [1]


def test_did_takes_actions_and_their_names():
    env = Cliffwalking("staying-safe")
    assert (
        query(env, env.reference, F(did("left")))[-1].actions
        == query(env, env.reference, F(did(3)))[-1].actions
    )
    assert 3 in query(env, env.reference, F(did("left")))[-1].actions
    with pytest.raises(Error, match="Did you mean 'left'"):
        query(env, env.reference, F(did("lefft")))


class Slippery(TableEnv):
    def __init__(self, source, chance, where=None):
        super().__init__(CASE, limit=30)
        self.source, self.chance, self.where = source, chance, where

    def reset(self, *, seed=None, options=None):
        self.own = random.Random(seed)
        if self.source == "global":
            np.random.seed(seed)
        return super().reset(seed=seed)

    def step(self, action):
        draw = {"np_random": self.np_random, "own": self.own, "global": np.random}[self.source]
        slips = draw.random() < self.chance and self.where in (None, self.at)
        return super().step((action + slips) % 4)


@pytest.mark.parametrize("source", ["np_random", "own", "global"])
@pytest.mark.parametrize(("chance", "where"), [(1e-6, None), (1e-4, 6), (0.02, None)])
def test_noise_is_never_exact_however_rare_and_wherever_it_comes_from(source, chance, where):
    result = ask(CASE, env=Slippery(source, chance, where), budget=Budget(steps=20_000))
    assert not result.exact
    assert result.random or "deterministic=True" in result.stopped
    assert result.random or chance < 0.01


def test_a_draw_that_changes_nothing_is_in_doubt_until_it_is_vouched_for():
    np.random.seed(1)
    env, before = Slippery("global", 0), np.random.get_state()[1].copy()
    result = ask(CASE, env=env)
    assert (rows(result), result.exact, result.random) == (expected(CASE), False, False)
    assert (np.random.get_state()[1] == before).all()
    assert ask(CASE, env=env, deterministic=True).exact
    with pytest.raises(Error, match="not true of it"):
        ask(CASE, env=Slippery("own", 0.3), deterministic=True)


def test_a_table_p_vouches_for_the_draws_of_the_environment_that_plays_it():
    lake = gym.make("FrozenLake-v1", is_slippery=False)
    policy = {s: 2 if s % 4 < 2 or s == 14 else 1 for s in range(16)}
    assert query(lake, policy, "F(row = 2 & col = 0)").exact
    unvouched = query(lake, policy, "F(row = 2 & col = 0)", model=False)
    assert not (unvouched.exact or unvouched.random)


class Door(gym.Env):
    """A corridor. The key at one end opens a side door, and the observation doesn't show it."""

    observation_space, action_space = gym.spaces.Discrete(9), gym.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        self.at, self.has_key = 2, False
        return self.at, {}

    def step(self, action):
        if self.at == 8:
            self.at = 4
        elif action == 2:
            self.at = 8 if self.at == 4 and self.has_key else self.at
        else:
            self.at = max(0, self.at + 2 * action - 1)
        self.has_key |= self.at == 0
        return self.at, -1, self.at == 6, False, {}


def test_hidden_state_shows_two_histories_and_the_fix():
    env, labels = Door(), {"vault": lambda obs: obs == 8}
    with pytest.raises(HiddenState, match=r"(?s)After .*leads to 4.*state=") as caught:
        query(env, lambda obs: 1, "F vault", labels=labels)
    assert str(caught.value).count("After ") == 2
    result = query(
        env, lambda obs: 1, "F vault", labels=labels, state=lambda obs: (obs, env.has_key)
    )
    assert rows(result) == [([False], 0, 4), ([True], 3, 10)]
    with pytest.raises(HiddenState, match="labels read: key"):
        query(env, lambda obs: 1, "F key", labels={"key": lambda obs: env.has_key})


class Vault(gym.Env):
    """An open grid with a vault that opens from one side, to whoever has been to the key."""

    observation_space, action_space = gym.spaces.Discrete(144), gym.spaces.Discrete(4)

    def __init__(self, key, vault):
        self.key, self.vault = key, vault

    def reset(self, *, seed=None, options=None):
        self.at, self.clock, self.agent = 0, 0, types.SimpleNamespace(bag=set())
        return 0, {}

    def step(self, action):
        row, column = np.clip(
            np.add(divmod(self.at, 12), [(-1, 0), (0, 1), (1, 0), (0, -1)][action]), 0, 11
        )
        if 12 * row + column != self.vault or (self.agent.bag and action == 1):
            self.at = int(12 * row + column)
        if self.at == self.key:
            self.agent.bag.add("key")
        self.clock += 1
        return self.at, -1, self.at == 11, self.clock == 70, {}


@pytest.mark.parametrize(("key", "vault"), [(130, 30), (50, 138), (96, 70), (14, 125)])
def test_a_flag_that_matters_at_one_door_is_found_and_named(key, vault):
    with pytest.raises(HiddenState, match=r"env\.unwrapped\.agent"):
        query(Vault(key, vault), lambda obs: 1, "F rich", labels={"rich": lambda obs: obs == vault})


def test_an_attribute_that_varies_and_changes_nothing_is_cleared_by_exploring_with_it():
    class Untimed(Vault):
        def step(self, action):
            self.clock = -1
            return super().step(action)

    labels = {"low": lambda obs: obs == 132}
    result = query(Untimed(50, -1), lambda obs: 1, "F low", labels=labels)
    assert (rows(result)[-1], result.exact) == (([True], 22, 33), True)


def test_minigrids_observations_are_caught_hiding_the_state():
    pytest.importorskip("minigrid")
    env = gym.make("MiniGrid-DoorKey-8x8-v0")
    with pytest.raises(HiddenState):
        query(env, lambda obs: 2, "F far", goal="far", labels=lambda obs: [], state=lambda obs: obs)


def test_a_snapshot_that_leaves_something_out_is_caught():
    class Forgetful(Door):
        def snapshot(self):
            return self.at

        def restore(self, at):
            self.at = at

        step, reset = Door.step, Door.reset

    env = Forgetful()
    with pytest.raises(HiddenState):
        query(
            env,
            lambda obs: 1,
            "F vault",
            labels={"vault": lambda obs: obs == 8},
            state=lambda obs: (obs, env.has_key),
        )


def test_a_replay_that_disagrees_with_the_model_is_an_error():
    case = load_case("staying-safe")
    model = explore(TableEnv(case), POLICY, **arguments(case))
    case["next"][60][0] = 61
    with pytest.raises(Error, match="disagrees"):
        model.query("G safe")


def test_rewards_that_vary_are_refused_only_where_they_matter():
    class Hurried(TableEnv):
        def step(self, action):
            obs, paid, *rest = super().step(action)
            return obs, paid - self.time / 100, *rest

    result = ask(CASE, env=Hurried(CASE))
    assert rows(result) == expected(CASE)
    assert result[0].total_reward == pytest.approx(-13 - 0.91)
    assert "one replay" in str(result)
    with pytest.raises(Error, match="has paid both"):
        ask(CASE, cfpdsl.RETURN, env=Hurried(CASE))


def test_a_start_that_ignores_the_seed_is_refused():
    class Restless(TableEnv):
        def reset(self, **options):
            super().reset(**options)
            self.at = 48 if self.count else 60
            return self.at, {}

    with pytest.raises(Error, match="two different starts"):
        ask(CASE, env=Restless(CASE))


class Tree(gym.Env):
    """Endless: no two histories meet. The state is the actions so far."""

    observation_space, action_space = gym.spaces.Text(99), gym.spaces.Discrete(2)
    count, interrupt = Unseen(), -1

    def reset(self, *, seed=None, options=None):
        self.path = ""
        return self.path, {}

    def step(self, action):
        self.path, self.count = self.path + str(action), self.count + 1
        if self.count == self.interrupt:
            signal.raise_signal(signal.SIGINT)
        return self.path, 1, False, len(self.path) == 40, {}


def ones(*counts):
    return [f"F(ones = {n})" for n in counts]


ONES = {"labels": {"ones": lambda obs: obs.count("1")}}


def test_exploration_stops_once_the_front_is_proven():
    env = Tree()
    result = query(env, lambda obs: 0, *ones(1, 2), **ONES)
    assert ([a.deviations for a in result], result.exact) == ([0, 1, 2], True)
    assert env.count < 100_000


@pytest.mark.filterwarnings("ignore::cfpdsl.CfpWarning")
@pytest.mark.parametrize("limit", ["steps", "states", "memory", "seconds", "interrupt"])
def test_a_spent_budget_or_an_interrupt_gives_what_is_proven(limit):
    env, limits = Tree(), {"steps": 9000, "states": 5000, "memory": 3e6, "seconds": 0.3}
    env.interrupt = 9000 if limit == "interrupt" else -1
    budget = Budget(**{limit: limits[limit]}) if limit in limits else None
    result = query(env, lambda obs: 0, *ones(1, 41), budget=budget, **ONES)
    assert not result.exact
    assert 1 <= result.exact_up_to <= 3
    assert [(a.deviations, a.proven) for a in result] == [(0, True), (1, True)]
    assert limit in str(result)
    assert result.conflicts[0].cause == "budget"


def test_an_interrupt_at_any_step_of_exploring_or_checking_loses_no_answer():
    class Interrupted(TableEnv):
        def step(self, action):
            if self.count == self.when:
                signal.raise_signal(signal.SIGINT)
            return super().step(action)

    for when in range(200, 1100, 100):
        env = Interrupted(CASE)
        env.when = when
        result = ask(CASE, "G safe", env=env)
        found = [a.deviations for a in result if a.proven]
        assert found == [0, 2] if result.exact or result.exact_up_to >= 2 else found[0] == 0


def test_a_space_too_big_to_prove_still_gives_real_runs_marked_as_unproven():
    result = query(Tree(), lambda obs: 0, *ones(9), budget=Budget(states=8000), **ONES)
    assert (result[-1].satisfied, result[-1].proven, result.exact) == ((True,), False, False)
    assert f"{result[-1].deviations}; at least {result.exact_up_to + 1}" in str(result)


def test_a_terminal_shows_progress():
    script = """
import time
from cfpdsl import Budget, query
from cfpdsl.envs import Cliffwalking
env = Cliffwalking("fear-of-the-void")
slow = lambda obs: time.sleep(0.02) or env.reference(obs)
query(env, slow, "F cliff", budget=Budget(seconds=2), goal="goal")
"""
    reader, writer = pty.openpty()
    subprocess.run(
        [sys.executable, "-c", script],
        stderr=writer,
        check=True,
        env={**os.environ, "TERM": "xterm"},
    )
    os.close(writer)
    assert b"exploring" in os.read(reader, 100_000)
