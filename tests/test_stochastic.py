"""Answers for random environments, against a linear program, Storm and real episodes."""

import itertools
import runpy
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from lakes import TableWorld, greedy, near, optimum, play, small_world

import cfpdsl
from cfpdsl import Budget, CfpWarning, Error, explore, parse, query, verify
from cfpdsl.api import world_of
from cfpdsl.core.budget import Meter
from cfpdsl.envs import Cliffwalking
from cfpdsl.learn.cmdp import kernel
from cfpdsl.learn.cmdp.targets import solve_targets
from cfpdsl.model.declared import Disagreement
from cfpdsl.model.estimator import Survey
from cfpdsl.model.gather import gather

ROOT = Path(__file__).parent.parent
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


class Stock(Saving):
    """Its `P` gets only the short test that Gymnasium's own environments get."""

    __module__ = "gymnasium.tests"


@pytest.fixture
def short_tests(monkeypatch):
    """For tests of something else than how well a declared model is tested."""
    monkeypatch.setattr("cfpdsl.model.estimator._CHECKS", 2_000)
    monkeypatch.setattr("cfpdsl.model.estimator._STOCK_CHECKS", 200)
    monkeypatch.setattr("cfpdsl.model.estimator._RARE_CHECKS", 100)
    monkeypatch.setattr("cfpdsl.chance._CHECK_STEPS", 2_000)
    monkeypatch.setattr("cfpdsl.chance._EXAMPLE_STEPS", 300)


@pytest.fixture(scope="module")
def lake():
    return query(LAKE, POLICY, *PREFS, labels=LABELS)


def subsets(items):
    masks = itertools.product([False, True], repeat=len(items))
    return [(mask, list(itertools.compress(items, mask))) for mask in masks]


@pytest.mark.filterwarnings("ignore::cfpdsl.CfpWarning")
@pytest.mark.parametrize("seed", range(14))
def test_the_front_is_that_of_a_linear_program_over_histories(seed, short_tests):
    pytest.importorskip("scipy")
    table, policy, names = small_world(seed)
    prefs = ["F(a & X b)", "G(a -> WX !a)", "!b U a", "F b", "G !a"][seed % 3 :][:3]
    required, least = ["G(b -> WX !b)"] * (seed % 4 == 3), [None, 0.3][seed % 2]
    result = query(
        *(Stock(table, table), policy, *prefs),
        labels=names.__getitem__,
        horizon=4,
        require=required,
        min_probability=least,
    )
    rows = []
    for target, chosen in subsets(prefs):
        problem = table, policy, names, chosen + required, 4
        best = optimum(*problem)
        if best >= (least or 0.01):
            bound = least or best - 0.01
            own = optimum({s: {policy[s]: table[s][policy[s]]} for s in table}, *problem[1:])
            rows.append((target, max(bound, own), optimum(*problem, bound), best, own))
    front = {
        row[0]: row[1:]
        for row in rows
        if not any(
            other is not row
            and all(map(bool.__ge__, other[0], row[0]))
            and other[1] >= row[1] - 1e-7
            and other[2] <= row[2] + 1e-6
            for other in rows
        )
    }
    assert result.exact
    assert {answer.target for answer in result} == front.keys()
    for a in result:
        got = a.probability, a.deviations, a.best_probability, a.reference_probability
        assert got == pytest.approx(front[a.target], abs=1e-6)


@pytest.mark.parametrize(
    ("name", "options", "first", "second"),
    [
        ("FrozenLake-v1", {}, {6}, {3}),
        ("FrozenLake8x8-v1", {}, {15, 23}, {56}),
        ("Taxi-v4", {"is_rainy": True}, range(260, 280), range(80, 100)),
    ],
)
def test_storm_and_rollouts_agree(name, options, first, second, short_tests, script):
    env = gym.make(name, **options)
    policy, tests = greedy(env), [first.__contains__, second.__contains__]
    result = query(env, policy, *PREFS, labels=dict(zip(LABELS, tests)))
    (answer,) = result.satisfying(*PREFS)
    assert result.exact
    episodes = list(play(env, answer, policy, 120))
    holds = np.array([[not any(map(tests[0], e[0])), any(map(tests[1], e[0]))] for e in episodes])
    finishes = np.array([paid[-1] > 0 for _, paid, _, _ in episodes])
    assert near(answer.probability, holds.all(axis=1) & finishes)
    assert near(answer.finishes, finishes)
    assert all(map(near, answer.probabilities, holds.T))
    assert near(answer.deviations, [e[3] for e in episodes])
    assert near(answer.steps, [len(e[1]) for e in episodes])
    assert near(answer.total_reward, [sum(e[1]) for e in episodes])

    pytest.importorskip("stormpy")
    storm = script("chance")
    model = storm.storm_model(env.unwrapped.P, policy, tests, env.reset(seed=0)[0])
    for answer in result:
        path = storm.success(PREFS, answer.claim.target, result.horizon)
        best = storm.storm_check(model, f"Pmax=? [{path}]")
        assert answer.best_probability == pytest.approx(best, abs=1e-9)
    fewest = storm.storm_cheapest(model, path, result.horizon, best - 0.01)
    assert answer.deviations == pytest.approx(fewest, rel=1e-3)


def test_compiled_kernels_give_the_same_figures(monkeypatch, short_tests):
    results = []
    for credit in (10**12, 0):
        monkeypatch.setattr(kernel, "_credit", credit)
        results.append(query(LAKE, POLICY, *PREFS, labels=LABELS, horizon=30))
    assert results[0] == results[1]


def test_the_default_lake_needs_no_numba_and_reads_the_same_in_any_process(capsys):
    code = "import runpy, sys; runpy.run_path(sys.argv[1]); assert 'numba' not in sys.modules"
    command = [sys.executable, "-c", code, str(ROOT / "examples/frozen_lake.py")]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as other:
        names = runpy.run_path(str(ROOT / "examples/frozen_lake.py"))
        assert (other.stdout.read(), other.wait()) == (capsys.readouterr().out, 0)
    assert near(names["both"].probability, np.arange(200) < names["successes"])


GAMBLE = {
    0: {0: [(0.5, 1, 1.0, True), (0.5, 2, 0.0, True)], 1: [(1.0, 1, 1.0, True)]},
    1: {},
    2: {},
}


def test_an_answer_tosses_a_coin_where_that_saves_deviations(short_tests):
    def ask(least):
        return query(Stock(GAMBLE, GAMBLE), [0], horizon=1, min_probability=least)[0]

    answer = ask(0.9)
    assert (answer.probability, answer.deviations, *answer.shares) == pytest.approx(
        (0.9, 0.8, 0.8, 0.2)
    )
    assert answer.probability >= 0.9
    tosses = [answer.start()(0) for _ in range(400)]
    assert near(0.8, tosses)
    again = ask(0.9)
    assert tosses == [again.start()(0) for _ in range(400)]
    seeded = [answer.start(seed=seed)(0) for seed in range(400)]
    assert near(0.8, seeded)
    assert seeded == [answer.start(seed=seed)(0) for seed in range(400)]
    with pytest.raises(Error, match="tosses a coin"):
        answer.as_policy()
    assert (ask(1).shares, ask(1).deviations, ask(0.5).deviations) == ((1,), 1, 0)
    assert answer.curve().points == ((0, 0.5), (1, 1))


def test_the_policy_depends_on_the_time_left(short_tests):
    # Waiting is safe and slow. A leap is quick, and worth its risk only on the last step.
    wait, leap = [(0.2, 1, 1.0, True), (0.8, 0, 0.0, False)], GAMBLE[0][0]
    table = {0: {0: wait, 1: leap}, 1: {}, 2: {}}
    best = 1 - 0.8**4 * 0.5
    (answer,) = query(Stock(table, table), [0], horizon=5, min_probability=best)
    agent = answer.start()
    assert [agent(0) for _ in range(5)] == [0, 0, 0, 0, 1]
    assert (answer.best_probability, answer.deviations) == pytest.approx((best, 0.8**4))


def test_a_lost_run_follows_the_reference(lake):
    (answer,) = lake.satisfying(*PREFS)
    after = 0
    for seen, *_ in play(LAKE, answer, POLICY, 60):
        agent = answer.start(seed=0)
        actions = [agent(obs) for obs in seen[:-1]]
        for step in range(seen.index(6) if 6 in seen else len(seen), len(actions)):
            after += 1
            assert actions[step] == POLICY[seen[step]]
    assert after > 100


def test_the_curve_is_what_min_probability_gives(lake, short_tests):
    curve = lake.curve(*PREFS)
    (answer,) = lake.satisfying(*PREFS)
    assert curve == answer.curve()
    assert (curve.points[0], curve.points[-1][1]) == ((0, 0), answer.best_probability)
    model = explore(LAKE, POLICY, labels=LABELS)
    for least in (0.1, 0.45):
        (other,) = model.query(*PREFS, min_probability=least).satisfying(*PREFS)
        assert other.probability == pytest.approx(least)
        assert least - 1e-3 <= curve.probability_at(other.deviations) <= least + 1e-6
    result = model.query(*PREFS, min_probability=0.55)
    assert not result.satisfying(*PREFS)
    assert "at most 0.506, below min_probability=0.55" in str(result.conflicts[0])


def test_many_preferences_cost_few_solves(short_tests):
    free = [f"at_most({n}, goal)" for n in range(1, 15)]
    impossible = [f"F(hole & col == {n})" for n in range(4)]
    result = query(LAKE, POLICY, "F corner", *free, *impossible, labels=LABELS, horizon=30)
    assert [sum(answer.target) for answer in result] == [14, 15]
    assert solve_targets(result.question.arena, None, None).solves == 6
    assert [conflict.cause for conflict in result.conflicts] == ["environment"] * 4


def test_absences_are_explained(short_tests):
    result = query(LAKE, POLICY, "G X !hole", "F hole", "F goal & G !goal", horizon=20)
    assert [c.cause for c in result.conflicts] == ["strong-next", "environment", "logic"]
    nothing = query(LAKE, POLICY, horizon=5)
    with pytest.raises(IndexError, match="can't be finished within 5 steps"):
        nothing[0]
    assert "reference" in str(nothing)


def test_surviving_and_named_goals(short_tests):
    assert query(LAKE, POLICY, goal=cfpdsl.SURVIVE)[0].best_probability == pytest.approx(1)
    falling = query(LAKE, POLICY, goal="hole", horizon=2)
    assert falling[0].best_probability == pytest.approx(2 / 9)
    costly = {0: {0: [(0.5, 1, -1.0, True), (0.5, 0, -1.0, False)]}, 1: {}}
    with pytest.raises(Error, match=r"positive reward.*`goal="):
        query(Stock(costly, costly), [0], horizon=3)
    result = query(Stock(costly, costly), [0], labels={"out": lambda s: s == 1}, goal="out")
    assert (result.horizon, result[0].steps) == (1000, pytest.approx(2))
    assert "no time limit" in str(result)


def test_a_step_that_the_observation_hides_needs_the_reward(short_tests):
    env = gym.make("CliffWalkingSlippery-v1")
    policy = greedy(env)
    (answer,) = query(env, policy, "F cliff", horizon=60).satisfying(0)
    episodes = list(play(env, answer, policy, 100, rewards=True))
    assert near(answer.probability, [-100 in paid and ended for _, paid, ended, _ in episodes])
    assert near(answer.deviations, [e[3] for e in episodes])
    with pytest.warns(CfpWarning, match=r"agent\(obs, reward\)"):
        list(play(env, answer, policy, 10))


def test_labels_and_policies_that_read_the_environment(lake, short_tests):
    labels = {"thin": lambda _: LAKE.unwrapped.s == 6, "corner": lambda _: LAKE.unwrapped.s == 3}
    assert query(LAKE, lambda _: POLICY[LAKE.unwrapped.s], *PREFS, labels=labels) == lake


def test_p_holds_under_a_wrapper_that_renames_observations(lake, short_tests):
    env = gym.wrappers.TransformObservation(LAKE, lambda obs: 15 - obs, LAKE.observation_space)
    labels = {"thin": lambda obs: obs == 9, "corner": lambda obs: obs == 12}
    result = query(env, POLICY[::-1], *PREFS, labels=labels)
    assert result.exact
    assert [a.deviations for a in result] == pytest.approx([a.deviations for a in lake])


@pytest.mark.parametrize(
    ("env", "why"),
    [
        (gym.wrappers.StickyAction(LAKE, 0.1), "rules out"),
        (gym.wrappers.TransformReward(LAKE, lambda r: r - 0.1), "reward -0.1, which it rules out"),
        (gym.make("Taxi-v4", is_rainy=True, fickle_passenger=True), "rules out"),
        (
            TableWorld(
                gym.make("FrozenLake-v1", success_rate=0.45).unwrapped.P, LAKE.unwrapped.P, 100
            ),
            "shares",
        ),
    ],
    ids=["sticky", "reward", "fickle", "other odds"],
)
def test_a_p_that_lies_is_not_believed(env, why):
    policy = greedy(env)
    result = query(env, policy, seed=1, budget=QUICK)
    assert (result.exact, result.sampled) == (False, True)
    assert why in result.notes[0]
    outcomes = [paid[-1] > 0 for _, paid, _, _ in play(env, result[0], policy, 100, seed=1)]
    low, high = result[0].intervals["probability"]
    assert low - 0.15 <= np.mean(outcomes) <= high + 0.15


def test_a_p_that_is_a_little_off_in_one_place_is_not_believed():
    def table(risk):  # the other actions take most of an even share of the steps
        others = {
            a: [(0.5 + a / 999, 2, 0.0, True), (0.5 - a / 999, 1, 1.0, True)] for a in range(49)
        }
        return {0: others | {0: [(risk, 2, 0.0, True), (1 - risk, 1, 1.0, True)]}, 1: {}, 2: {}}

    result = query(Saving(table(0.38), table(0.3)), [1], horizon=1, budget=Budget(steps=12_000))
    assert "tries of action 0 in state 0" in result.notes[0]


def test_odd_counts_are_looked_into():
    def table(risk):
        return {0: {0: [(risk, 2, 0.0, True), (1 - risk, 1, 1.0, True)]}, 1: {}, 2: {}}

    world = world_of(Saving(table(0.4), table(0.3)), [0], None, None, None, 0)
    with world:
        survey = Survey(world, Budget())
        gather(survey.sampler, survey.declared, 1, 400, Meter(Budget(), survey.sampler))
        assert survey.declared.test() == {0}
        with pytest.raises(Disagreement, match=r"where it says 0\.300, 0\.700"):
            survey.retest(1)


def test_a_last_reward_that_is_random_in_sign_is_chance():
    table = {0: {0: [(0.6, 1, 1.0, True), (0.4, 1, -1.0, True)]}, 1: {}}
    assert query(Stock(table, table), [0], horizon=1)[0].probability == pytest.approx(0.6)


@pytest.mark.parametrize("shown", [None, 1 / 3, 0.6])
def test_a_budget_of_steps_is_never_passed(shown):
    table = shown and gym.make("FrozenLake-v1", success_rate=shown).unwrapped.P
    env = TableWorld(LAKE.unwrapped.P, table)
    options = {"labels": LABELS, "horizon": 30, "model": None if shown else False}
    query(env, POLICY, "G !thin", budget=Budget(steps=3_001), **options)
    assert 2_900 < env.count <= 3_001


def test_a_rare_event_that_p_omits_is_found():
    rare = {
        0: {0: [(1e-6, 2, 0.0, True), (0.5, 1, 1.0, True), (0.5 - 1e-6, 0, 0.0, False)]},
        1: {},
        2: {},
    }
    shown = {0: {0: [(0.5, 1, 1.0, True), (0.5, 0, 0.0, False)]}}
    assert "rules out" in query(TableWorld(rare, shown), [0], horizon=3, budget=QUICK).notes[0]


def test_a_state_that_was_never_visited_is_never_labelled():
    rare = {
        0: {0: [(0.5, 1, 1.0, True), (1e-9, 2, 1.0, True), (0.5 - 1e-9, 0, 0.0, False)]},
        1: {},
        2: {},
    }
    labelled = set()
    result = query(Stock(rare, rare), [0], labels=lambda s: labelled.add(s), horizon=3)
    assert (labelled, result.exact) == ({0, 1}, False)
    assert "never reached" in result.stopped


@pytest.mark.filterwarnings("ignore::cfpdsl.CfpWarning")
def test_sampled_figures_cover_the_truth_and_keep_to_the_budget(lake):
    env = TableWorld(LAKE.unwrapped.P, limit=100)
    result = query(env, POLICY, *PREFS, labels=LABELS, budget=Budget(steps=36_000))
    assert (result.exact, result.horizon) == (False, 100)  # the time limit is found, not declared
    assert env.count < 36_200  # a few steps show that it is random
    for name in ("probability", "finishes", "steps"):
        low, high = result.reference.intervals[name]
        assert 1.5 * low - high / 2 < getattr(lake.reference, name) < 1.5 * high - low / 2
    (answer,), (exact,) = result.satisfying(*PREFS), lake.satisfying(*PREFS)
    outcomes = [3 in s and 6 not in s and 15 in s for s, *_ in play(env, answer, POLICY, 300)]
    assert np.mean(outcomes) > exact.probability - 0.1
    assert answer.intervals["probability"][0] - 0.1 < np.mean(outcomes)
    assert not any(a.dominates(b) for a in result for b in result)
    assert "95% intervals" in str(result)


@pytest.mark.filterwarnings("ignore::cfpdsl.CfpWarning")
def test_a_budget_too_small_for_a_model_proves_nothing():
    result = query(LAKE, POLICY, PREFS[1], labels=LABELS, budget=Budget(steps=20))
    assert (list(result), result.exact) == ([result.reference], False)
    assert result.conflicts[0].cause == "budget"


def test_a_model_that_the_user_passes(lake, short_tests):
    table = LAKE.unwrapped.P
    result = query(TableWorld(table, limit=100), POLICY, model=lambda s, a: table[s][a])
    assert result.exact
    assert result[0].best_probability == lake.reference.best_probability
    for model, why in [
        (gym.make("FrozenLake-v1", success_rate=0.5).unwrapped.P, "had shares of"),
        ({0: table[0]}, "can't be read"),
        (lambda s, a: table[s][a][:2], "rules out|sum to"),
        ("P", "takes a table"),
    ]:
        with pytest.raises(Error, match=why):
            query(LAKE, POLICY, model=model, budget=QUICK)


def test_what_has_no_meaning_is_refused(short_tests):
    rng = np.random.default_rng(0)
    noisy = gym.wrappers.TransformObservation(
        gym.make("CartPole-v1"), lambda obs: obs + rng.normal(0, 0.01, 4) * (obs[1] < -0.1), None
    )
    for env, policy, prefs, options, why in [
        (LAKE, POLICY, ["soft(G safe)"], {}, "at_most"),
        (LAKE, POLICY, [cfpdsl.RETURN], {}, "count or a sum"),
        (LAKE, POLICY, [], {"max_deviations": 2}, "min_probability"),
        (LAKE, POLICY, [], {"min_probability": 90}, "at most 1"),
        (LAKE, POLICY, ["F gaol"], {}, "Did you mean 'goal'"),
        (LAKE, lambda obs: int(rng.integers(4)), [], {}, "policy is random"),
        (noisy, lambda obs: int(obs[2] + obs[3] > 0), [], {}, "continuous"),
    ]:
        with pytest.raises(Error, match=why):
            query(env, policy, *prefs, **options)


def test_deterministic_answers_have_a_target_and_a_probability():
    env = Cliffwalking("staying-safe")
    result = query(env, env.reference, "F treasure", min_probability=0.9)
    assert [(a.target, a.probability) for a in result] == [((False,), 1), ((True,), 1)]


def test_the_environment_gets_its_own_generator_back(short_tests):
    query(LAKE, POLICY, horizon=8)
    assert type(LAKE.unwrapped.np_random) is np.random.Generator
    assert LAKE.unwrapped.np_random.random() == np.random.default_rng(0).random(2)[1]


def test_verify_gives_probabilities_and_a_real_failure(lake):
    found = verify(LAKE, POLICY, *PREFS, "G !(col == 3 & row == 0)", labels=LABELS)
    assert (found.satisfied, found.exact, bool(found)) == ((False, False, True), True, False)
    assert found.probabilities == pytest.approx((*lake.reference.probabilities, 1))
    assert found.runs[0].observations.index(6) == found.fails_at[0]
    assert found.to_dict()["preferences"][0]["state"] == "row 1, column 2"
    assert verify(LAKE, POLICY, PREFS[0], labels=LABELS, min_probability=0.6)
    sampled = verify(LAKE, POLICY, PREFS[0], labels=LABELS, horizon=20, model=False)
    assert "Not exact" in str(sampled)


def test_an_agent_can_be_verified(short_tests):
    (answer,) = query(LAKE, POLICY, *PREFS, labels=LABELS, horizon=40).satisfying(*PREFS)
    found = verify(LAKE, answer.start(seed=0), *PREFS, labels=LABELS, horizon=40)
    assert found.probabilities == pytest.approx(answer.probabilities, abs=0.02)


def test_the_typical_run_is_real_and_meets_the_target(lake):
    for answer in lake:
        seen = answer.observations
        for before, action, after in zip(seen, answer.actions, seen[1:]):
            assert after in [entry[1] for entry in LAKE.unwrapped.P[before][action]]
        assert seen[-1] == 15
        assert all(parse(p).holds(answer.trace) for p in itertools.compress(PREFS, answer.target))


def test_starts_count_with_their_probabilities(lake, short_tests):
    share = cfpdsl.over_starts(LAKE, POLICY, *PREFS, labels=LABELS, seeds=1).shares[1]
    best = lake.satisfying(1)[0]
    assert (share.reference, share.achievable) == (0, best.probability)
    assert share.mean_deviations == best.deviations
