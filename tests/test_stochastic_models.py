"""Where a stochastic model comes from: a declared table that real steps test, or samples."""

import signal
import time

import gymnasium as gym
import numpy as np
import pytest
from lakes import TableWorld, greedy, lake_of, near, play

from cfpdsl import SURVIVE, Budget, Error, explore, query

pytestmark = pytest.mark.filterwarnings("ignore::cfpdsl.CfpWarning")

LAKE = gym.make("FrozenLake-v1")
POLICY = greedy(LAKE)
PREFS = "G !thin", "F corner"
LABELS = {"thin": lambda obs: obs == 6, "corner": lambda obs: obs == 3}
QUICK = Budget(steps=8_000)


class Saving(TableWorld):
    def snapshot(self):
        return self.at

    def restore(self, saved):
        self.at = saved


def slippery(rate):
    return gym.make("FrozenLake-v1", success_rate=rate).unwrapped.P


def gamble(win):
    return [(win, 1, 1.0, True), (1 - win, 2, 0.0, True)]


@pytest.mark.parametrize(
    ("env", "why"),
    [
        (gym.wrappers.StickyAction(LAKE, 0.1), "rules out"),
        (gym.wrappers.TransformReward(LAKE, lambda r: r - 0.1), "reward -0.1, which it rules out"),
        (gym.make("Taxi-v4", is_rainy=True, fickle_passenger=True), "rules out"),
        (TableWorld(slippery(0.45), LAKE.unwrapped.P, 100), "shares"),
    ],
    ids=["sticky", "reward", "fickle", "other odds"],
)
def test_a_p_that_lies_is_not_believed(env, why):
    policy = greedy(env)
    result = query(env, policy, seed=1, budget=QUICK)
    assert (result.exact, result.sampled) == (False, True)
    assert why in result.guarantee.rejected
    assert result.guarantee.rejected in str(result)


def test_a_p_that_is_a_little_off_in_one_place_is_not_believed():
    def table(win):  # the other actions take most of an even share of the steps
        return {0: {a: gamble(0.5 - a / 999) for a in range(49)} | {0: gamble(win)}, 1: {}, 2: {}}

    result = query(Saving(table(0.62), table(0.7)), [1], horizon=1, budget=Budget(steps=12_000))
    assert "tries of action 0 in state 0" in result.guarantee.rejected


def test_a_last_reward_that_is_random_in_sign_is_noise():
    table = {0: {0: [(0.6, 1, 1.0, True), (0.4, 1, -1.0, True)]}, 1: {}}
    result = query(lake_of(table, "SG"), [0], horizon=1, goal="reward > 0")
    assert result[0].probability == pytest.approx(0.6)


def test_a_state_that_was_never_visited_is_never_labelled():
    rare = {0: {0: [(0.5, 1, 1.0, True), (1e-9, 2, 1.0, True), (0.5 - 1e-9, 0, 0.0, False)]}}
    labelled = set()
    result = query(lake_of(rare, "SGG"), [0], labels=lambda s: labelled.add(s), horizon=3)
    assert (labelled, result.exact) == ({0, 1}, False)
    assert result.guarantee.stop.reason == "unreached"


def test_a_model_that_the_user_passes():
    table = LAKE.unwrapped.P
    env, patient = TableWorld(table, limit=100), Budget(seconds=None)
    result = query(env, POLICY, model=lambda s, a: table[s][a], budget=patient)
    assert result.exact
    assert result[0].best_probability == query(LAKE, POLICY)[0].best_probability
    for model, why in [
        (slippery(0.5), "had shares of"),
        ({0: table[0]}, "can't be read"),
        (lambda s, a: table[s][a][:2], "rules out|sum to"),
        ("P", "takes a table"),
    ]:
        with pytest.raises(Error, match=why):
            query(LAKE, POLICY, model=model, budget=QUICK)


def test_a_deterministic_p_proves_determinism_only_if_nothing_can_add_noise():
    def make():
        return gym.make("FrozenLake-v1", is_slippery=False)

    def rarely(env):
        return gym.wrappers.TransformAction(
            env, lambda a: a if env.np_random.random() > 1e-9 else 0, None
        )

    policy = greedy(make())
    assert query(make(), policy, "F(row = 0 & col = 3)").exact
    assert not query(rarely(make()), policy, "F(row = 0 & col = 3)").exact
    assert not query(make(), policy, model=False).random


# Estimated models


def test_sampled_answers_are_near_the_exact_ones():
    env = TableWorld(LAKE.unwrapped.P, limit=100)
    result = query(env, POLICY, *PREFS, labels=LABELS, budget=Budget(steps=36_000))
    assert (result.exact, result.horizon) == (False, 100)  # the time limit is found, not declared
    assert env.count <= 36_000
    (answer,) = result.satisfying(*PREFS)
    (exact,) = query(LAKE, POLICY, *PREFS, labels=LABELS).satisfying(*PREFS)
    outcomes = [3 in s and 6 not in s and 15 in s for s, *_ in play(env, answer, POLICY, 300)]
    assert np.mean(outcomes) > exact.probability - 0.1
    assert not any(a.dominates(b) for a in result for b in result)
    assert "95% intervals" in str(result)


def test_the_intervals_cover_the_truth_95_times_in_100():
    """Each action may stay, so steps vary. The truth of an answer follows from its first action."""
    wins, covered, runs = [0.3, 0.75, 0.5, 0.7], np.zeros(4), 100
    rows = {a: [(0.5, 0, 0.0, False), *((p / 2, *rest) for p, *rest in gamble(win))]
            for a, win in enumerate(wins)}  # fmt: skip
    env, horizon = Saving({0: rows, 1: {}, 2: {}}), 6
    options = {
        "labels": {"goal": lambda s: s == 1},
        "horizon": horizon,
        "budget": Budget(steps=600),
    }
    for seed in range(runs):
        result = query(env, [0], seed=seed, **options)
        answer, reach = result[0], 0.5 ** np.arange(horizon)
        truth = np.zeros(2)
        for share, policy in answer.policy.components:
            agent = type(answer.start())(policy, result.problem.live.reference)
            taken = np.array([agent(0) for _ in reach])
            truth += share * np.array([reach @ np.take(wins, taken) / 2, reach @ (taken != 0)])
        for i, (whose, name, true) in enumerate([
            (answer, "probability", truth[0]),
            (answer, "deviations", truth[1]),
            (answer, "steps", reach.sum()),
            (result.reference, "probability", reach.sum() * wins[0] / 2),
        ]):  # fmt: skip
            low, high = whose.intervals[name]
            covered[i] += low <= true <= high
    # At a true rate of 95%, fewer than 88 of 100 has a probability of 0.0015.
    assert covered.min() >= 88
    assert covered.sum() < 4 * runs


def test_a_sampled_answer_does_not_chase_the_noise_in_its_model():
    """All ten actions are alike, so some always look better than the reference's."""
    table = {s: {a: [(0.95, s + 1, float(s == 7), s == 7), (0.05, 9, 0.0, True)] for a in range(10)}
             for s in range(10)}  # fmt: skip
    options = {"labels": {"goal": lambda s: s == 8}, "horizon": 8, "budget": Budget(steps=5_000)}
    answers = [query(Saving(table), [0] * 10, seed=seed, **options)[0] for seed in range(8)]
    assert sum(answer.deviations > 0 for answer in answers) <= 1
    assert all(answer.probability >= answer.reference_probability for answer in answers)


def test_never_bust_is_certain():
    env = gym.make("Blackjack-v1")
    result = query(env, lambda obs: int(obs[0] < 17), "G !bust", goal="true", budget=QUICK)
    (answer,) = result.satisfying("G !bust")
    assert (answer.probability, answer.shares) == (1, (1,))
    assert answer.reference_probability < 0.9
    for total in range(12, 21):
        agent = answer.start()
        assert [agent((11, 10, 0)), agent((total, 10, 0))] == [1, 0]


def test_the_slack_is_not_spent_on_breaking_a_preference():
    env, never = gym.make("Blackjack-v1"), "G(player > 11 -> WX !did(hit))"
    (answer,) = query(env, lambda obs: int(obs[0] < 17), never, budget=QUICK).satisfying(never)
    assert answer.probabilities == (1,)
    assert 0.3 < answer.probability < 0.6


def test_a_policy_that_never_succeeded_is_no_answer():
    pytest.importorskip("minigrid")
    env, budget = gym.make("MiniGrid-Dynamic-Obstacles-5x5-v0"), Budget(steps=100)
    result = query(env, lambda obs: 0, "F did(1)", horizon=3, goal=SURVIVE, budget=budget)
    assert len(result)
    assert all(answer.probability for answer in result)


def test_masked_actions_are_never_tried():
    class Masked(TableWorld):
        def action_masks(self):
            return [True, False, True]

        def step(self, action):
            assert action != 1
            return super().step(action)

    table = {0: {0: gamble(0.2), 1: gamble(1.0), 2: gamble(0.7)}, 1: {}, 2: {}}
    result = query(Masked(table), [0], horizon=1, budget=Budget(steps=2_000))
    assert result[0].start(seed=1)(0) == 2
    assert near(0.7, np.arange(300) < 300 * result[0].probability)


def test_an_ending_that_may_or_may_not_finish_is_refused_only_where_an_answer_has_it():
    def ask(other):
        ends = [(1.0, 2, -1.0, True)] if other else [(1.0, 0, -1.0, False)]
        go = [(0.5, 1, -1.0, True), (0.5, 0, -1.0, False)]
        return query(Saving({0: {0: go, 1: ends}, 1: {}, 2: {}}), [0], horizon=3, budget=QUICK)

    assert near(7 / 8, np.arange(500) < 500 * ask(False)[0].probability)
    with pytest.raises(Error, match=r"(?s)state 1.*state 2.*goal='obs = 1'"):
        ask(True)


def test_the_best_probability_counts_no_ambiguous_ending():
    go = [(0.5, 1, -1.0, True), (0.5, 0, -1.0, False)]
    table = {0: {0: go, 1: [(1.0, 2, -1.0, True)]}, 1: {}, 2: {}}
    with pytest.raises(Error, match="goal='obs = 1'"):  # the reference itself reaches the bound
        query(Saving(table, table), [0], horizon=3, min_probability=0.5)


def test_episodes_head_for_a_state_by_a_way_that_the_horizon_allows():
    def to(state, share=1.0):
        return [(share, state, 0.0, False), (1 - share, 3, 0.0, True)]

    rare = [(0.98, 3, 0.0, True), (0.02, 4, 1.0, True)]
    table = {0: {0: to(1), 1: to(2, 0.3)}, 1: {0: to(2), 1: to(2)}, 2: {0: rare, 1: rare}}
    table |= {3: {}, 4: {}}
    asked = {"goal": "reward > 0", "horizon": 2, "min_probability": 0.001}
    result = query(TableWorld(table, table), [0] * 5, **asked, budget=Budget(steps=8_000))
    assert result.guarantee.stop.reason == "untested"  # and not "unreached"
    assert result.curve().points[-1] == pytest.approx((1, 0.3 * 0.02))


def test_truncation_by_a_state_is_no_time_limit():
    class Cutting(TableWorld):
        def step(self, action):
            obs, reward, *_ = super().step(action)
            return obs, reward, obs == 1, obs == 2, {}

    table = {0: {0: [(0.8, 0, 0.0, False), (0.05, 1, 1.0, True), (0.15, 2, 0.0, False)]}}
    for seed in range(3):
        env = Cutting(table | {1: table[0], 2: table[0]})
        assert query(env, [0] * 3, seed=seed, horizon=200, budget=QUICK).horizon == 200


def test_a_continuum_shows_within_a_few_hundred_steps():
    class Drifting(gym.Env):
        action_space, count = gym.spaces.Discrete(2), 0

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            self.x = 0.0
            return np.array([self.x]), {}

        def step(self, action):
            self.x += self.np_random.normal()
            Drifting.count += 1
            return np.array([self.x]), 1.0, False, False, {}

    with pytest.raises(Error, match="continuous"):
        explore(Drifting(), lambda obs: 0, horizon=100)
    assert Drifting.count < 1_000


def test_a_continuum_that_only_deviations_reach_shows_too():
    env = gym.wrappers.StickyAction(gym.make("MountainCar-v0"), 0.1)
    with pytest.raises(Error, match="continuous"):
        explore(env, lambda obs: 2 * int(obs[1] >= 0), budget=Budget(steps=10_000))


def test_episodes_try_the_actions_beside_a_long_known_path():
    """Only a deviation in the first state wins, and every later state has actions to try too."""
    table = {s: {a: [(1.0, s + 1, 0.0, s == 149)] for a in range(3)} for s in range(151)}
    table[0][2] = [(0.5, 151, 1.0, True), (0.5, 150, 0.0, True)]
    env, goal = TableWorld(table | {151: table[1]}), {"goal": lambda s: s == 151}
    options = {"labels": goal, "horizon": 150, "budget": Budget(steps=6_000)}
    assert query(env, [0] * 152, **options)[0].start()(0) == 2


# Budgets


@pytest.mark.parametrize("shown", [None, 1 / 3, 0.6])
def test_a_budget_of_steps_is_never_passed(shown):
    env = TableWorld(LAKE.unwrapped.P, shown and slippery(shown))
    options = {"labels": LABELS | {"goal": lambda s: s == 15}, "horizon": 30}
    query(env, POLICY, "G !thin", budget=Budget(steps=3_001), **options)
    assert 2_900 < env.count <= 3_001


def test_a_budget_too_small_for_a_model_proves_nothing():
    result = query(LAKE, POLICY, PREFS[1], labels=LABELS, budget=Budget(steps=20))
    assert not result.exact
    assert not result.satisfying(0)
    assert result.conflicts[0].cause == "budget"


class Slow(TableWorld):
    """Each step takes a millisecond, and one of them is interrupted."""

    def __init__(self, interrupt_at=None):
        super().__init__(LAKE.unwrapped.P, limit=100)
        self.interrupt_at = interrupt_at

    def step(self, action):
        time.sleep(0.001)
        if self.count == self.interrupt_at:
            signal.raise_signal(signal.SIGINT)
        return super().step(action)


def test_a_budget_of_seconds_bounds_the_whole_call():
    env = Slow()
    result = query(env, POLICY, *PREFS, labels=LABELS, budget=Budget(seconds=2))
    assert env.count < 3_000
    assert result.reference.evaluation.episodes > 0


@pytest.mark.parametrize("at", [1_000, 2_300, 3_500])
def test_an_interrupt_returns_what_is_known(at):
    env = Slow(at)
    result = query(env, POLICY, PREFS[0], labels=LABELS, budget=Budget(steps=4_000, seconds=None))
    assert result.guarantee.stop.reason == "interrupt"
    assert at < env.count < at + 1_000
    assert result.reference.evaluation.episodes > 0
