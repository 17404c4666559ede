"""`repair`: its patches are judged here without the package, and so are its intervals."""

import itertools
import os
import pickle
import random
import signal
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from cfpdsl import RETURN, Budget, Error, load_result, patched, query, repair, verify
from cfpdsl.check import check_text


class Road(gym.Env):
    """A cart that accelerates along a line to x = 10, from a random start and in a wind."""

    observation_space = spaces.Box(np.float32([-5, -3]), np.float32([15, 3]))

    def __init__(self, continuous=False):
        self.action_space = spaces.Box(-1, 1, (1,)) if continuous else spaces.Discrete(3)
        self.seeds, self.steps = [], 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.seeds.append(seed)
        self.x, self.v, self.time = self.np_random.uniform(0, 2), 0.0, 0
        return np.float32([self.x, self.v]), {}

    def step(self, action):
        push = action[0] if np.ndim(action) else action - 1
        self.v = min(max(self.v + 0.2 * push + self.np_random.uniform(-0.02, 0.02), -1), 1)
        self.x, self.time, self.steps = max(self.x + self.v, -5), self.time + 1, self.steps + 1
        return np.float32([self.x, self.v]), -1.0, self.x >= 10, self.time == 40, {}


ROAD = {"x": lambda obs: obs[0], "v": lambda obs: obs[1], "goal": lambda obs: bool(obs[0] >= 10)}
GENTLE, BACK = "G(x > 9 -> v < 0.6)", "F(x < -1)"
MEANING = {GENTLE: lambda seen: all(v < 0.6 for x, v in seen if x > 9)}
MEANING[BACK] = lambda seen: any(x < -1 for x, _ in seen)


def forward(obs):
    return 2


def steps(count):
    return Budget(steps=count, seconds=None)


def play(env, agent, seed):
    """The observations, and whether the episode terminated."""
    seen, terminated, truncated = [env.reset(seed=seed)[0]], False, False
    while not (terminated or truncated):
        obs, _, terminated, truncated, _ = env.step(agent(seen[-1]))
        seen.append(obs)
    return seen, terminated


def succeeds(start, seed, prefs, continuous=False):
    seen, arrived = play(Road(continuous), start(), seed)
    return arrived and all(MEANING[pref](seen) for pref in prefs)


def rate(start, prefs, continuous=False):
    return np.mean([succeeds(start, seed, prefs, continuous) for seed in range(300)])


@pytest.fixture(scope="module")
def both():
    env = Road()
    return env, repair(env, forward, GENTLE, BACK, labels=ROAD, budget=steps(100_000))


def test_each_subset_gets_a_patch_that_works_in_another_instance(both):
    env, result = both
    assert env.steps <= 100_000 and result.question == "starts" and not result.exact
    for prefs in ([GENTLE], [BACK], [GENTLE, BACK]):
        answer = result.satisfying(*prefs)[0]
        assert 1 <= len(answer.rules) <= 4 and answer.reference_probability == 0
        assert rate(answer.start, prefs) >= 0.93


def test_every_rule_buys_something(both):
    answer = both[1].satisfying(GENTLE, BACK)[0]
    for i, use in enumerate(answer.evaluation.rule_uses):
        rest = patched(Road(), forward, answer.rules[:i] + answer.rules[i + 1 :], labels=ROAD)
        assert use.fires > 0 and use.without < 0.9
        assert use.without == pytest.approx(rate(rest.start, [GENTLE, BACK]), abs=0.2)


def test_a_patch_prints_as_a_file_that_checks_and_verifies(both):
    from cfpdsl.spec import loads

    answer = both[1].satisfying(GENTLE, BACK)[0]
    text = f"pref gentle: {GENTLE}\npref back: {BACK}\n{answer.rules}\n"
    assert tuple(loads(text).rules) == answer.rules
    assert not [finding for finding in check_text(text).findings if finding.severity == "error"]
    assert verify(Road(), forward, loads(text), labels=ROAD, min_probability=0.8, episodes=100)


def test_a_saved_patch_runs_with_the_reference_alone(both, tmp_path):
    both[1].save(tmp_path / "result.json")
    for loaded in (load_result(tmp_path / "result.json"), pickle.loads(pickle.dumps(both[1]))):
        assert str(loaded) == str(both[1])
        ours, theirs = (r.satisfying(GENTLE, BACK)[0] for r in (both[1], loaded))
        runs = [play(Road(), agent, 5)[0] for agent in (ours.start(), theirs.start(forward))]
        assert np.array_equal(*runs) and ours.to_python() == theirs.to_python()


def test_the_same_seed_gives_the_same_result():
    first, again = (repair(Road(), forward, GENTLE, labels=ROAD, budget=steps(4000)) for _ in "ab")
    assert first == again and first.satisfying(GENTLE)


def test_a_continuous_action_is_clamped_or_taken_from_the_list():
    full = lambda obs: np.float32([1])  # noqa: E731
    result = repair(Road(True), full, GENTLE, labels=ROAD, budget=steps(20_000), max_rules=1)
    answer = result.satisfying(GENTLE)[0]
    assert "clamp" in str(answer.rules) and rate(answer.start, [GENTLE], True) >= 0.93
    listed = {"brake": [-1], "coast": [0]}
    result = repair(Road(True), full, GENTLE, labels=ROAD, budget=steps(20_000), actions=listed)
    assert {rule.effect.action for rule in result.satisfying(GENTLE)[0].rules} <= {*listed}


@pytest.mark.parametrize("seed", range(3))
def test_a_controller_is_led_to_a_place_within_a_few_episodes(seed):
    def centring(obs):
        return int(obs @ [0.1, 0.2, 1.5, 0.4] > 0)

    env, far, budget = gym.make("CartPole-v1"), "F(x < -0.8)", Budget(steps=20_000, seconds=None)
    patch = repair(env, centring, far, horizon=200, seed=seed, budget=budget).satisfying(far)[0]
    for start in range(10):
        agent, seen = patch.start(), [env.reset(seed=start)[0]]
        for _ in range(200):
            obs, _, fallen, *_ = env.step(agent(seen[-1]))
            seen.append(obs)
            assert not fallen
        assert min(obs[0] for obs in seen) < -0.8


def test_a_stochastic_policy():
    rng = random.Random(0)
    shaky = lambda obs: 2 if rng.random() < 0.9 else 1  # noqa: E731
    answer = repair(Road(), shaky, GENTLE, labels=ROAD, budget=steps(20_000)).satisfying(GENTLE)[0]
    assert rate(answer.start, [GENTLE]) >= 0.85


def test_a_policy_that_fails_on_made_up_observations_is_not_asked():
    env = Road()

    def strict(obs):
        assert obs[0] == np.float32(env.x) and obs[1] == np.float32(env.v)
        return 2

    answer = repair(env, strict, GENTLE, labels=ROAD, budget=steps(20_000)).satisfying(GENTLE)[0]
    assert answer.probability >= 0.93 and "as if" not in str(answer.rules)


@pytest.mark.parametrize(
    ("pref", "remembers"),
    [("G(did(2) -> WX !did(2))", "did"), ("G(x > 4 & x < 6 -> F(v < 0.4))", "")],
)
def test_a_preference_with_memory(pref, remembers):
    result = repair(Road(), forward, pref, labels=ROAD, budget=steps(20_000))
    answer = result.satisfying(pref)[0]
    assert remembers in str(answer.rules)
    assert verify(Road(), answer, pref, labels=ROAD, episodes=100, min_probability=0.8)


def test_a_patch_that_reads_the_environment_is_refused_in_another_instance():
    class Blind(Road):
        observation_space = spaces.Discrete(41)

        def reset(self, **options):
            return 0 * len(super().reset(**options)), {}

        def step(self, action):
            return self.time + 1, *super().step(action)[1:]

    env = Blind()
    labels = {"v": lambda _: env.v, "goal": lambda _: bool(env.x >= 10)}
    answer = repair(env, forward, "G(v < 0.7)", labels=labels, budget=steps(8000)).satisfying(0)[0]
    assert answer.policy.needs == ("v",) and play(env, answer.start(), 0)[1]
    with pytest.raises(Error, match="another is being played"):
        play(Blind(), answer.start(), 0)


def test_a_boolean_label_that_is_an_entry_of_the_observation():
    class Coin(Lottery):
        observation_space = spaces.MultiBinary(1)

        def reset(self, **options):
            return np.int8([super().reset(**options)[0] % 2]), {}

        def step(self, action):
            return np.int8([self.state % 2]), float(action == self.state % 2), True, False, {}

    options = {"labels": {"heads": lambda obs: bool(obs[0])}, "goal": "true", "budget": steps(2000)}
    answer = repair(Coin(0), lambda obs: 0, "F(reward > 0)", **options).satisfying(0)[0]
    assert (str(answer.rules), answer.probability) == ("when heads: do 1", 1)


def test_giving_up_is_no_patch_and_none_found_is_said():
    result = repair(Road(), forward, "G(x < 8)", labels=ROAD, budget=steps(5000))
    assert not result.satisfying("G(x < 8)")
    assert (result.conflicts[0].cause, result.conflicts[0].why.amount) == ("budget", 0)
    assert "no patch found" in str(result)


def test_an_agent_that_complies_gets_no_rule():
    result = repair(Road(), forward, "G(v > -0.5)", labels=ROAD, budget=steps(20_000))
    assert list(result) == [result.reference] == result.satisfying(0)


def test_a_label_that_few_episodes_show_is_not_called_unseen():
    labels = lambda obs: ["goal"] * int(obs[0] >= 10) + ["behind"] * int(obs[0] < 0.2)  # noqa: E731
    assert not repair(Road(), forward, "G !behind", labels=labels, budget=steps(5000)).warnings


def test_required_formulas_alone():
    result = repair(Road(), forward, require=GENTLE, labels=ROAD, budget=steps(20_000))
    assert result.reference not in result and rate(result.satisfying()[0].start, [GENTLE]) >= 0.93


def test_query_turns_to_rules_under_noise():
    result = query(Road(), forward, GENTLE, labels=ROAD, seed=3, budget=steps(30_000))
    answer = max(result.satisfying(GENTLE), key=lambda answer: answer.probability)
    assert result.question == "start" and answer.rules and answer.probability >= 0.9


def test_an_interrupt_gives_the_best_so_far_measured():
    class Interrupted(Road):
        def step(self, action):
            if self.steps == 15_000:
                signal.raise_signal(signal.SIGINT)
            return super().step(action)

    result = repair(Interrupted(), forward, GENTLE, labels=ROAD, budget=steps(10**7))
    (answer,) = result.satisfying(GENTLE)
    low, high = answer.intervals["probability"]
    assert result.guarantee.stop.reason == "interrupt" and answer.evaluation.episodes > 10
    assert low - 0.05 <= rate(answer.start, [GENTLE]) <= high + 0.05


@pytest.mark.parametrize("count", [1, 50, 300, 1000])
def test_a_tiny_budget_gives_a_result(count):
    assert str(repair(Road(), forward, GENTLE, BACK, labels=ROAD, budget=steps(count)))


class Lottery(gym.Env):
    """One step, from one of 60 states, whose success is a fixed random table: easy to overfit."""

    observation_space, action_space = spaces.Discrete(60), spaces.Discrete(3)

    def __init__(self, number):
        self.wins = np.random.default_rng(number).random((60, 3)) < [0.3, 0.5, 0.6]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = int(self.np_random.integers(60))
        return self.state, {}

    def step(self, action):
        return self.state, float(self.wins[self.state, action]), True, False, {}


def test_the_intervals_of_a_result_cover_together():
    missed, errors, trials = 0, [], 60
    for number in range(trials):
        env = Lottery(number)
        labels = {"tens": lambda obs: obs // 10, "ones": lambda obs: obs % 10}
        options = {"labels": labels, "goal": "true", "seed": number, "budget": steps(700)}
        result = repair(env, lambda obs: 0, "F(reward > 0)", **options)
        covered = True
        for answer in result.satisfying(0):
            true = np.mean([env.wins[state, answer.start()(state)] for state in range(60)])
            low, high = answer.intervals["probability"]
            covered &= low <= true <= high
            errors.append(answer.probability - true)
            if answer.failing_seed is not None:
                state = env.reset(seed=answer.failing_seed)[0]
                assert not env.wins[state, answer.start()(state)]
        missed += not covered
    assert len(errors) >= 50 and missed <= 7  # 5% would exceed 7 in one run of 100
    assert abs(np.mean(errors)) < 3 * np.std(errors) / np.sqrt(len(errors))  # so nothing is overfit


def test_blackjack_hits_exactly_while_it_cannot_bust():
    env = gym.make("Blackjack-v1")
    options = {"goal": "true", "budget": steps(12_000)}
    result = repair(env, lambda obs: int(obs[0] < 17), "G(player <= 21)", **options)
    answer = result.satisfying(0)[0]
    assert answer.probability == 1 > answer.reference_probability
    for player, dealer in itertools.product(range(4, 22), range(1, 11)):
        assert answer.start()((player, dealer, 0)) == (player < 12)


def test_a_lower_probability_buys_fewer_deviations():
    env, options = gym.make("Blackjack-v1"), {"goal": "true", "seed": 4, "budget": steps(12_000)}
    result = repair(
        env, lambda obs: int(obs[0] < 17), "G(player <= 21)", min_probability=0.8, **options
    )
    likeliest, *_, leanest = result.satisfying(0)
    assert 0.8 <= leanest.probability < likeliest.probability
    assert leanest.deviations < 0.8 * likeliest.deviations
    assert any(leanest.start()((12, dealer, 0)) for dealer in range(1, 11))  # it risks a bust


def optimal(env):
    model, values = env.unwrapped.P, np.zeros(env.observation_space.n)
    for _ in range(40):
        q = [[sum(p * (r + 0.95 * values[s] * (not end)) for p, s, r, end in outcomes)
              for outcomes in row.values()] for row in model.values()]  # fmt: skip
        values = np.max(q, axis=1)
    return np.argmax(q, axis=1).tolist()


def test_a_seed_gives_the_same_patch_in_any_process():
    script = """
import gymnasium, cfpdsl
budget = cfpdsl.Budget(steps=10_000, seconds=None)
env = gymnasium.make("Taxi-v4", max_episode_steps=20)
print(cfpdsl.repair(env, lambda obs: 1, "F(row = 4)", goal=cfpdsl.SURVIVE, budget=budget))
"""
    printed = {
        subprocess.check_output(
            [sys.executable, "-c", script], env=os.environ | {"PYTHONHASHSEED": n}
        )
        for n in "123"
    }
    assert len(printed) == 1 and b"when" in printed.pop()


def test_taxi_over_all_starts_beside_the_optimum():
    env, pref = gym.make("Taxi-v4"), "G !(row = 1 & col = 2)"
    answer = repair(env, optimal(env), pref, budget=steps(60_000)).satisfying(pref)[0]
    taxi, good = gym.make("Taxi-v4").unwrapped, []
    starts = np.flatnonzero(taxi.initial_state_distrib)
    for state in starts:
        agent, cells = answer.start(), []
        for _ in range(200):
            cells.append(tuple(taxi.decode(state))[:2])
            _, state, _, done = taxi.P[state][agent(int(state))][0]
            if done:
                break
        good.append(done and (1, 2) not in cells)
    low, high = answer.intervals["probability"]
    assert low <= np.mean(good) <= high and np.mean(good) == pytest.approx(24 / 25)
    assert answer.best_probability == pytest.approx(24 / 25)  # one start in 25 is in that cell


@pytest.mark.parametrize(
    ("prefs", "options", "message"),
    [
        ([RETURN], {}, "sum"),
        ([GENTLE], {"max_rules": 0}, "max_rules"),
        ([GENTLE], {"max_rules": 1000}, "max_rules"),
        ([GENTLE], {"min_probability": 95}, "min_probability"),
        ([GENTLE], {"budget": 1000}, "Budget"),
        (["G(sped < 1)"], {}, "sped"),
    ],
)
def test_bad_arguments_are_refused(prefs, options, message):
    with pytest.raises(Error, match=message):
        repair(Road(), forward, *prefs, labels=ROAD, **options)
