"""The search solver: against brute force where that is possible, and by replays where it isn't."""

import itertools
import signal
import tracemalloc
from dataclasses import replace
from functools import cache

import gymnasium as gym
import numpy as np
import pytest
from tables import SnapshotEnv, TableEnv, arguments, ask, small_cases

from cfpdsl import RETURN, SURVIVE, Budget, Error, G, query, soft, to_rm, var, vectorized, why_not
from cfpdsl.api import simulator_of
from cfpdsl.core.budget import Meter
from cfpdsl.core.policy import FOLLOW, Script
from cfpdsl.core.task import task_of
from cfpdsl.learn.search import Search
from cfpdsl.pipeline.runs import searched
from cfpdsl.sim.rollout import rollout

LABELS = {"x": lambda obs: obs[0], "v": lambda obs: obs[1]}


def steps(count):
    return Budget(steps=count, seconds=None)


class Puck(gym.Env):
    """A puck with friction, pushed from 0 to 1. It has continuous actions and no snapshots."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (2,))
    action_space = gym.spaces.Box(-1, 1, (1,))
    default_goal = "true"
    noise = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = 0.0, 0.0
        return self.seen(), {}

    def seen(self):
        return np.array(self.state, np.float32)

    def step(self, action):
        assert self.action_space.contains(action)
        x, v = self.state
        v = 0.9 * v + 0.02 * float(action[0])
        v += self.noise and self.noise * self.np_random.normal()
        self.state = x + v, v
        return self.seen(), -1.0, x + v >= 1, False, {}


class SavingPuck(Puck):
    def snapshot(self):
        return self.state

    def restore(self, saved):
        self.state = saved


class NoisyPuck(SavingPuck):
    noise = 0.003


def push(obs):
    return np.array([0.6 - obs[1]], np.float32)


def asked(env, *prefs, policy=push, budget=8_000, **options):
    options = {"labels": LABELS, "horizon": 40} | options
    return query(env, policy, *prefs, budget=steps(budget), **options)


def played(env, overrides, seed=0):
    """The trace of a run that finishes, played without cfpdsl; else None."""
    obs, trace = env.reset(seed=seed)[0], [{"x": 0.0, "v": 0.0}]
    for time in range(40):
        obs, _, terminated, _, _ = env.step(overrides.get(time, push(obs)))
        trace.append({"x": float(obs[0]), "v": float(obs[1])})
        if terminated:
            return trace
    return None


def check_minimal(env, answer, pref, seed=0):
    overrides, machine = answer.evaluation.examples[0].episode.overrides, to_rm(pref)
    assert len(overrides) == answer.deviations > 0
    assert machine.holds(played(env, overrides, seed))
    for dropped in overrides:
        trace = played(env, {t: a for t, a in overrides.items() if t != dropped}, seed)
        assert trace is None or not machine.holds(trace)


def search(case, env, *prefs, budget=4_000, **options):
    """A small case, answered by the search alone."""
    simulator = simulator_of(env, case["policy"], arguments(case)["labels"], None, None, False)
    task = task_of(prefs, horizon=case["horizon"], **options)
    simulator.labeller.prepare(task.atoms, simulator.actions)
    with simulator:
        meter = Meter(steps(budget), simulator)
        return searched(simulator, task, meter, seed=0, question="start", n_jobs=1)


def front(result):
    return sorted((a.deviations, a.evaluation.figures.scores) for a in result)


@pytest.mark.parametrize(("kind", "slack"), [(SnapshotEnv, 0), (TableEnv, 1)])
def test_small_problems_get_the_exact_front_or_by_replays_nearly(kind, slack):
    compared = 0
    for case in small_cases()[::6]:
        try:
            exact = ask(case, goal="true")
        except Error:
            continue
        found = search(case, kind(case), *case["prefs"], goal="true", budget=6_000)
        ours, best = ({scores: count for count, scores in front(r)} for r in (found, exact))
        assert best.keys() <= ours.keys() and (slack or ours == best), case
        assert all(0 <= ours[scores] - count <= slack for scores, count in best.items()), case
        compared += len(exact) > 1
    assert compared >= 3


@pytest.mark.parametrize("kind", [SavingPuck, Puck])
@pytest.mark.parametrize(
    "pref",
    ["G(x > 0.9 -> v < 0.05)", "F(x < -0.1)", "F(x > 0.4 & v < 0.01 & F(v > 0.08))", "G(v < 0.08)"],
)
def test_an_answer_is_a_real_run_that_needs_each_deviation(kind, pref):
    answer = asked(kind(), pref, budget=15_000).satisfying(pref)[0]
    check_minimal(kind(), answer, pref)


@pytest.mark.parametrize("kind", [SavingPuck, Puck])
def test_distance_breaks_ties(kind):
    pref = "F(v < -0.005)"
    answer = asked(kind(), pref).satisfying(pref)[0]
    run = answer.evaluation.examples[0].episode
    ((time, action),) = run.overrides.items()
    gap = action - run.proposed[time]
    assert answer.distance == pytest.approx(abs(gap[0]) / 2)
    assert not to_rm(pref).holds(played(kind(), {time: action - 0.2 * gap}))


def test_listed_actions_are_the_only_overrides():
    pref = "G(x > 0.9 -> v < 0.05)"
    answer = asked(SavingPuck(), pref, actions=[[-0.5], [0.0]]).satisfying(pref)[0]
    overrides = answer.evaluation.examples[0].episode.overrides
    assert {float(action[0]) for action in overrides.values()} <= {-0.5, 0.0}


@pytest.mark.parametrize("kind", [SavingPuck, Puck])
def test_every_subset_is_answered_under_a_required_formula(kind):
    prefs, bound = ["F(x < -0.03)", "G(x > 0.9 -> v < 0.07)"], "G(v > -0.04)"
    result = asked(kind(), *prefs, require=bound, budget=25_000)
    assert {answer.satisfied for answer in result} == {
        (a, b) for a in (False, True) for b in (False, True)
    }
    assert all(to_rm(bound).holds(answer.trace) for answer in result)


def test_a_soft_preference_trades_violations_for_deviations():
    result = asked(SavingPuck(), soft(G(var("v") < 0.065)), budget=20_000)
    rows = front(result)
    assert len(rows) >= 3 and rows[0][0] == 0 and rows[-1][1] == (0,)
    assert [scores for _, scores in rows] == sorted(scores for _, scores in rows)


def test_the_return_is_an_objective():
    result = asked(SavingPuck(), RETURN, budget=20_000)
    fastest = played(Puck(), dict.fromkeys(range(40), np.ones(1, np.float32)))
    assert max(answer.total_reward for answer in result) == 1 - len(fastest)


@pytest.mark.parametrize("kind", [SavingPuck, Puck])
def test_no_answer_has_more_deviations_than_allowed(kind):
    assert [a.deviations for a in asked(kind(), "F(x < -0.3)", max_deviations=3)] == [0]


def test_a_reference_that_fails_the_task_is_mended():
    result = asked(SavingPuck(), "G(v < 1)", policy=lambda obs: np.zeros(1, np.float32))
    assert [answer.deviations for answer in result] == [6]  # a push moves it by less than 0.2


def test_hindsight_keeps_the_draws_of_the_episode():
    pref = "G(x > 0.9 -> v < 0.05)"
    result = asked(NoisyPuck(), pref, hindsight=True, seed=3, budget=15_000)
    check_minimal(NoisyPuck(), result.satisfying(pref)[0], pref, seed=3)


@pytest.mark.parametrize("kind", [SavingPuck, Puck])
@pytest.mark.parametrize("budget", [300, 2_000, 9_000])
def test_the_budget_holds(kind, budget):
    class Counted(kind):
        def step(self, action):
            taken.append(None)
            return super().step(action)

    taken = []
    result = asked(Counted(), "G(x > 0.9 -> v < 0.05)", "F(x < -0.1)", budget=budget)
    assert result.guarantee.stop[:2] == ("steps", budget)
    assert len(taken) <= budget + 40 * (len(result) + 2)  # each answer is replayed at the end


@pytest.mark.parametrize("kind", [SavingPuck, Puck])
def test_an_answer_needs_each_deviation_unless_the_result_says_that_it_may_not(kind):
    pref, said = "F(x < -0.5)", set()
    for budget in (400, 550, 700, 850, 1_000, 1_500, 4_000):
        result = asked(kind(), pref, budget=budget)
        for answer in result.satisfying(pref):
            said.add("can do without" in str(result))
            if not result.guarantee.unpruned:
                check_minimal(kind(), answer, pref)
    assert said == {False, True}


def test_a_run_that_the_search_is_given_is_pruned_too():
    pref = "F(v < -0.005)"
    problem = asked(Puck(), pref, max_deviations=0).problem
    problem = replace(problem, task=replace(problem.task, max_deviations=None))
    wasteful = Script({time: np.array([x], np.float32) for time, x in enumerate([-1, 1])})
    with problem.live as simulator:
        known = [rollout(problem, policy, 0) for policy in (FOLLOW, wasteful)]
        solution = Search(known).solve(problem, Meter(steps(100), simulator))
    assert [list(c.policy.overrides) for c in solution.candidates] == [[0]]


def test_snapshots_that_miss_some_state_lose_no_answer_in_pruning():
    class Forgetful(Puck):
        def snapshot(self):
            return self.state[0]

        def restore(self, saved):
            self.state = saved, 0.0

    pref = "G(v < 0.06)"
    problem = asked(Forgetful(), pref, max_deviations=0).problem
    problem = replace(problem, task=replace(problem.task, max_deviations=None))
    run = asked(Puck(), pref).satisfying(pref)[0].evaluation.examples[0].episode
    with problem.live as simulator:
        known = [rollout(problem, policy, 0) for policy in (FOLLOW, Script(run.overrides))]
        solution = Search(known).solve(problem, Meter(steps(2_000), simulator))
    found = [run.overrides, *(candidate.policy.overrides for candidate in solution.candidates)]
    assert all(to_rm(pref).holds(played(Puck(), overrides)) for overrides in found)


class SharingPuck(Puck):
    def step(self, action):
        self.state = self.state[0], self.state[1] + 0.003 * np.random.normal()
        return super().step(action)


@pytest.mark.parametrize(
    ("make", "batched"),
    [(Puck, True), (NoisyPuck, True), (SharingPuck, False), (cache(lambda: Puck()), False)],
)
def test_copies_go_in_lockstep_unless_they_share_something(make, batched):
    def policy(many):
        sizes.append(len(many))
        return 0.6 - many[:, 1:]

    pref, sizes = "G(x > 0.9 -> v < 0.05)", []
    result = asked(make, pref, policy=vectorized(policy), hindsight=True, budget=10_000)
    assert (sum(sizes) > 2 * len(sizes)) == batched and sum(sizes) <= 10_200
    answer = result.satisfying(pref)[0]
    if make is not SharingPuck:
        check_minimal(make(), answer, pref)


def test_a_step_that_fails_deep_in_a_beam_names_its_state():
    class Fragile(SavingPuck):
        def step(self, action):
            if self.state[0] < -0.1:
                raise RuntimeError("off the table")
            return super().step(action)

    with pytest.raises(Error, match=r"`step` failed on action .* in state \(-0\.1.*off the table"):
        asked(Fragile(), "F(x < -0.3)")


@pytest.mark.parametrize("pref", ["F far", "F(zone = 1)", "F(x < -0.1 & action < 0)"])
def test_a_beam_reads_atoms_of_every_kind(pref):
    labels = LABELS | {"far": lambda obs: obs[0] < -0.1, "zone": lambda obs: int(obs[0] < -0.1)}
    answer = asked(SavingPuck(), pref, labels=labels).satisfying(pref)[0]
    assert min(obs[0] for obs in answer.observations) < -0.1 and answer.deviations <= 4


def test_it_stops_once_it_no_longer_improves():
    result = asked(SavingPuck(), "F(x < -0.05)", budget=10**8, horizon=30)
    assert result.guarantee.stop.reason == "converged" and len(result) == 2


@pytest.mark.parametrize("kind", [SavingPuck, Puck])
@pytest.mark.parametrize("policy", [push, vectorized(lambda many: 0.6 - many[:, 1:])])
def test_workers_give_the_same_answers(kind, policy):
    def actions(n_jobs):
        result = asked(kind, "G(x > 0.9 -> v < 0.05)", policy=policy, n_jobs=n_jobs, budget=6_000)
        return [np.ravel(answer.actions).tolist() for answer in result]

    from joblib import parallel_config

    with parallel_config("threading"):
        assert actions(2) == actions(1) and len(actions(1)) == 2


def test_processes_search_a_stock_environment():
    def ask(n_jobs):
        return query(
            lambda: gym.make("MountainCarContinuous-v0"),
            lambda obs: np.where(obs[1:] < 0, -1.0, 1.0),
            "G(x > 0.4 -> v < 0.03)",
            budget=steps(20_000),
            n_jobs=n_jobs,
        )

    alone, spread = ask(1), ask(2)
    assert len(alone) == 2 and np.array_equal(alone[1].actions, spread[1].actions)


def test_a_batch_that_disagrees_with_single_calls_gives_no_false_answer():
    def policy(many):
        return 0.6 - many[:, 1:] - 0.3 * (len(many) > 1)

    pref = "G(v < 0.08)"
    for answer in asked(SavingPuck(), pref, policy=vectorized(policy)).satisfying(pref):
        check_minimal(Puck(), answer, pref)


def test_images_take_no_more_memory_as_the_search_goes_on():
    class Camera(SavingPuck):
        observation_space = gym.spaces.Box(0, 255, (84, 84, 3), np.uint8)

        def seen(self):
            image = np.zeros((84, 84, 3), np.uint8)
            image[:, : int(40 + 30 * self.state[0])] = 200
            return image

    env = Camera()
    labels = {"x": lambda _: env.state[0], "v": lambda _: env.state[1]}
    tracemalloc.start()
    try:
        pref, policy = "G(x > 0.9 -> v < 0.05)", lambda obs: np.array([0.5], np.float32)
        result = asked(env, pref, policy=policy, labels=labels, budget=12_000)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert result.satisfying(pref) and peak < 12_000 * 84 * 84 * 3 / 8


def test_a_survival_task_keeps_what_exploration_proved():
    def balance(obs):
        return int(obs[2] + 0.3 * obs[3] > 0)

    env, pref = gym.make("CartPole-v1"), "F(x < -0.5)"
    result = query(env, balance, pref, goal=SURVIVE, horizon=50, budget=steps(25_000))
    answer = result.satisfying(pref)[0]
    assert answer.steps == 50 and f"{answer.deviations}; at least 2" in str(result)
    agent, obs, least = answer.start(), env.reset(seed=0)[0], 0
    for _ in range(50):
        obs, _, terminated, _, _ = env.step(agent(obs.astype(np.float64)))
        least = min(least, obs[0])
        assert not terminated
    assert least < -0.5


def test_why_not_is_answered_by_search():
    back = np.array([-1], np.float32)
    options = {"labels": LABELS, "horizon": 40, "budget": steps(3_000)}
    contrast = why_not(SavingPuck(), push, "x > 0.5", back, **options)
    run = contrast.answer.evaluation.examples[0].episode
    ((time, action),) = run.overrides.items()
    assert action == back and run.observations[time][0] > 0.5


def test_a_reference_that_falls_is_kept_up_to_the_horizon():
    result = query(gym.make("CartPole-v1"), lambda o: int(o[2] > 0), "true", budget=steps(20_000))
    assert result.reference.steps < 100 and [answer.steps for answer in result] == [500]


def test_an_interrupt_returns_what_was_found():
    calls = itertools.count()

    def policy(obs):
        if next(calls) == 6_000:
            signal.raise_signal(signal.SIGINT)
        return push(obs)

    pref = "G(x > 0.9 -> v < 0.05)"
    result = asked(SavingPuck(), pref, policy=policy, budget=10**8)
    assert result.guarantee.stop.reason == "interrupt" and result.satisfying(pref)


@pytest.mark.parametrize("kind", [SavingPuck, Puck])
def test_a_reference_with_memory_and_dict_observations(kind):
    class Named(kind):
        observation_space = gym.spaces.Dict(at=Puck.observation_space)

        def seen(self):
            return {"at": super().seen()}

    class Tires:
        def remember(self, memory, action, obs):
            return (memory or 0) + 1

        def act(self, memory, obs):
            return np.array([1 - memory / 50], np.float32)

    result = asked(Named(), 'G(obs["at"][1] < 0.1)', policy=Tires(), labels=None)
    run = result[-1].evaluation.examples[0].episode
    assert run.deviating and max(obs["at"][1] for obs in run.observations) < 0.1
    assert np.allclose(np.ravel(run.proposed), 1 - np.arange(1, len(run) + 1) / 50)


def test_a_walker_replays_in_a_used_environment():
    pytest.importorskip("Box2D")

    def gait(obs):
        return np.sin(9 * obs[[9, 11, 4, 6]])

    options = {"goal": SURVIVE, "horizon": 40, "budget": steps(600), "hindsight": True}
    result = query(gym.make("BipedalWalker-v3"), gait, "F(hull > 0.3)", **options)
    assert len(result)
    for answer in result:
        env = gym.make("BipedalWalker-v3")
        env.reset(seed=0)
        last = [env.step(action)[0] for action in answer.actions][-1]
        assert np.array_equal(last, answer.observations[-1])
