"""Answers for stochastic environments, against a linear program, Storm and real episodes."""

import itertools
import runpy
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from lakes import greedy, lake_of, near, optimum, play, small_world

import cfpdsl
from cfpdsl import Budget, CfpWarning, Error, explore, parse, query, verify
from cfpdsl.core.budget import Meter
from cfpdsl.envs import Cliffwalking
from cfpdsl.learn import jit
from cfpdsl.learn.cmdp.optimum import optimum as over_starts_optimum

ROOT = Path(__file__).parent.parent
LAKE = gym.make("FrozenLake-v1")
POLICY = greedy(LAKE)
PREFS = "G !thin", "F corner"
LABELS = {"thin": lambda obs: obs == 6, "corner": lambda obs: obs == 3}


@pytest.fixture(scope="module")
def lake():
    return query(LAKE, POLICY, *PREFS, labels=LABELS)


def subsets(items):
    masks = itertools.product([False, True], repeat=len(items))
    return [(mask, list(itertools.compress(items, mask))) for mask in masks]


@pytest.mark.filterwarnings("ignore::cfpdsl.CfpWarning")
@pytest.mark.parametrize("seed", range(14))
def test_the_front_is_that_of_a_linear_program_over_histories(seed):
    table, policy, names = small_world(seed)
    prefs = ["F(a & X b)", "G(a -> WX !a)", "!b U a", "F b", "G !a"][seed % 3 :][:3]
    required, least = ["G(b -> WX !b)"] * (seed % 4 == 3), [None, 0.3][seed % 2]
    result = query(
        *(lake_of(table, "SFFFHG"), policy, *prefs),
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
            bound = least or (best if best > 1 - 1e-9 else best - 0.01)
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
def test_storm_and_rollouts_agree(name, options, first, second, script):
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
    storm, labels = script("stochastic"), dict(zip(LABELS, tests))
    for answer in result:
        prefs = list(itertools.compress(PREFS, answer.target))
        model = storm.storm_model(env.unwrapped.P, policy, prefs, labels, env.reset(seed=0)[0])
        best = storm.storm_best(model, result.horizon)
        assert answer.best_probability == pytest.approx(best, abs=1e-9)
        if answer.deviations and best < 1 - 1e-9:
            fewest = storm.storm_fewest(model, result.horizon, best - 0.01)
            assert answer.deviations == pytest.approx(fewest, rel=1e-3, abs=1e-3)


def test_compiled_kernels_give_the_same_figures():
    results = []
    for compiled in (False, True):
        with jit.forced(compiled):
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


def test_an_answer_is_a_mixed_policy_where_that_saves_deviations():
    def ask(least):
        return query(lake_of(GAMBLE, "SGH"), [0], horizon=1, min_probability=least)[0]

    answer = ask(0.9)
    assert (answer.probability, answer.deviations, *answer.shares) == pytest.approx(
        (0.9, 0.8, 0.8, 0.2)
    )
    assert answer.probability >= 0.9
    drawn = [answer.start()(0) for _ in range(400)]
    assert near(0.8, drawn)
    again = ask(0.9)
    assert drawn == [again.start()(0) for _ in range(400)]
    seeded = [answer.start(seed=seed)(0) for seed in range(400)]
    assert near(0.8, seeded)
    assert seeded == [answer.start(seed=seed)(0) for seed in range(400)]
    with pytest.raises(Error, match="mixed policy"):
        answer.as_policy()
    assert (ask(1).shares, ask(1).deviations, ask(0.5).deviations) == ((1,), 1, 0)
    assert (ask(None).probability, ask(None).deviations) == (1, 1)  # certainty gets no slack
    assert answer.curve().points == ((0, 0.5), (1, 1))


def test_the_policy_depends_on_the_time_left():
    # Waiting is safe and slow. A leap is quick, and worth its risk only on the last step.
    wait, leap = [(0.2, 1, 1.0, True), (0.8, 0, 0.0, False)], GAMBLE[0][0]
    table = {0: {0: wait, 1: leap}, 1: {}, 2: {}}
    best = 1 - 0.8**4 * 0.5
    (answer,) = query(lake_of(table, "SGH"), [0], horizon=5, min_probability=best)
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


def test_the_curve_is_what_min_probability_gives(lake):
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


def test_free_and_impossible_preferences_do_not_multiply_the_subsets():
    free = [f"at_most({n}, goal)" for n in range(1, 15)]
    impossible = [f"F(hole & col == {n})" for n in range(4)]
    result = query(LAKE, POLICY, "F corner", *free, *impossible, labels=LABELS, horizon=30)
    assert [sum(answer.target) for answer in result] == [14, 15]
    assert result.exact  # of 2 ** 19 subsets, more than 1,024 would make it inexact
    assert [conflict.cause for conflict in result.conflicts] == ["environment"] * 4


def test_absences_are_explained():
    result = query(LAKE, POLICY, "G X !hole", "F hole", "F goal & G !goal", horizon=20)
    assert [c.cause for c in result.conflicts] == ["strong-next", "environment", "logic"]
    nothing = query(LAKE, POLICY, horizon=5)
    with pytest.raises(IndexError, match="can't be finished within 5 steps"):
        nothing[0]
    assert "reference" in str(nothing)


def test_surviving_and_named_goals():
    assert query(LAKE, POLICY, goal=cfpdsl.SURVIVE)[0].best_probability == pytest.approx(1)
    falling = query(LAKE, POLICY, goal="hole", horizon=2)
    assert falling[0].best_probability == pytest.approx(2 / 9)
    costly = {0: {0: [(0.5, 1, -1.0, True), (0.5, 0, -1.0, False)]}, 1: {}}
    result = query(lake_of(costly, "SG"), [0])
    assert (result.horizon, result[0].steps) == (1000, pytest.approx(2))
    assert "no time limit" in str(result)


def test_a_step_that_the_observation_hides_needs_the_reward():
    env = gym.make("CliffWalkingSlippery-v1")
    policy = greedy(env)
    (answer,) = query(env, policy, "F cliff", horizon=60).satisfying(0)
    episodes = list(play(env, answer, policy, 100, rewards=True))
    assert near(answer.probability, [-100 in paid and ended for _, paid, ended, _ in episodes])
    assert near(answer.deviations, [e[3] for e in episodes])
    with pytest.warns(CfpWarning, match=r"agent\(obs, reward\)"):
        list(play(env, answer, policy, 10))


def test_labels_and_policies_that_read_the_environment(lake):
    labels = {"thin": lambda _: LAKE.unwrapped.s == 6, "corner": lambda _: LAKE.unwrapped.s == 3}
    assert query(LAKE, lambda _: POLICY[LAKE.unwrapped.s], *PREFS, labels=labels) == lake


def test_p_holds_under_a_wrapper_that_renames_observations(lake):
    env = gym.wrappers.TransformObservation(LAKE, lambda obs: 15 - obs, LAKE.observation_space)
    labels = {"thin": lambda obs: obs == 9, "corner": lambda obs: obs == 12}
    result = query(env, POLICY[::-1], *PREFS, labels=labels, budget=Budget(seconds=None))
    assert result.exact
    assert [a.deviations for a in result] == pytest.approx([a.deviations for a in lake])


def test_what_has_no_meaning_is_refused():
    rng = np.random.default_rng(0)
    for env, policy, prefs, options, why in [
        (LAKE, POLICY, ["soft(G safe)"], {}, "at_most"),
        (LAKE, POLICY, [cfpdsl.RETURN], {}, "count or a sum"),
        (LAKE, POLICY, [], {"max_deviations": 2}, "min_probability"),
        (LAKE, POLICY, [], {"min_probability": 90}, "at most 1"),
        (LAKE, POLICY, ["F gaol"], {}, "Did you mean 'goal'"),
        (LAKE, lambda obs: int(rng.integers(4)), [], {}, "policy is random"),
    ]:
        with pytest.raises(Error, match=why):
            query(env, policy, *prefs, **options)


def test_deterministic_answers_have_a_target_and_a_probability():
    env = Cliffwalking("staying-safe")
    result = query(env, env.reference, "F treasure", min_probability=0.9)
    assert [(a.target, a.probability) for a in result] == [((False,), 1), ((True,), 1)]


def test_the_environment_draws_as_before_after_a_query():
    env = gym.make("FrozenLake-v1")
    query(env, POLICY, horizon=8)
    env.reset(seed=3)
    assert env.unwrapped.np_random.random() == np.random.default_rng(3).random(2)[1]


def test_verify_gives_probabilities_and_a_real_failure(lake):
    found = verify(LAKE, POLICY, *PREFS, "G !(col == 3 & row == 0)", labels=LABELS)
    assert (found.satisfied, found.exact, bool(found)) == ((False, False, True), True, False)
    assert found.probabilities == pytest.approx((*lake.reference.probabilities, 1))
    assert found.runs[0].observations.index(6) == found.fails_at[0]
    assert found.to_dict()["preferences"][0]["state"] == "row 1, column 2"
    assert verify(LAKE, POLICY, PREFS[0], labels=LABELS, min_probability=0.6)
    sampled = verify(LAKE, POLICY, PREFS[0], labels=LABELS, horizon=20, model=False)
    assert "Not exact" in str(sampled)


def test_an_agent_can_be_verified():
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


def test_an_example_has_the_references_episode_with_the_same_draws(lake):
    for example in lake[-1].evaluation.examples:
        own, other = example.episode, example.baseline
        shared = own.deviating[0] + 1
        assert own.observations[:shared] == other.observations[:shared]
        assert list(other.actions) == [POLICY[obs] for obs in other.observations[:-1]]


def test_the_slippery_cliff_is_no_teleport():
    env = gym.make("CliffWalkingSlippery-v1")
    policy, pref = greedy(env), "F(col = 6 & F start)"
    (answer,) = query(env, policy, pref, horizon=200).satisfying(pref)
    episodes = list(play(env, answer, policy, 150, rewards=True))
    back = [
        any(s % 12 == 6 and 36 in seen[i:] for i, s in enumerate(seen)) for seen, *_ in episodes
    ]
    clean = [ended and -100 not in paid for _, paid, ended, _ in episodes]
    assert answer.probability > 0.5
    assert near(answer.probability, np.logical_and(back, clean))
    assert near(answer.finishes, clean)
    along = [(2 if s % 12 == 11 else 1) if s < 36 else 0 for s in range(48)]
    reference = query(env, along, horizon=200).reference
    episodes = play(env, reference, along, 150)
    assert near(reference.finishes, [end and -100 not in paid for _, paid, end, _ in episodes])


def test_the_optimum_over_starts_is_the_mean_of_each_starts():
    env = gym.make("Taxi-v4", is_rainy=True)
    policy, pref, seeds = greedy(env), "G !(row = 2 & col = 3)", [0, 1, 2, 3, 1]
    results = [query(env, policy, pref, seed=seed, horizon=25) for seed in seeds]
    ends = [result.curve(pref).points[-1] for result in results]
    problem = results[0].problem
    with problem.live as simulator:
        found = over_starts_optimum(problem, seeds, [1], Meter(Budget(), simulator))
    assert found[1][::-1] == pytest.approx(np.mean(ends, axis=0))
    assert 0.1 < found[1][0] < 0.99


def test_starts_count_with_their_probabilities(lake):
    share = cfpdsl.over_starts(LAKE, POLICY, *PREFS, labels=LABELS, seeds=1).shares[1]
    best = lake.satisfying(1)[0]
    assert (share.reference, share.achievable) == (0, best.probability)
    assert share.mean_deviations == best.deviations
