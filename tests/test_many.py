"""Many starts, and many queries at once."""

import functools
import os

import gymnasium as gym
import joblib
import numpy as np
import pytest
from lakes import greedy
from tables import TableEnv, arguments, load_case

from cfpdsl import CfpWarning, Error, batch, over_starts, query
from cfpdsl.envs import Cliffwalking

DRIVER = greedy(gym.make("Taxi-v4"))
PREFS = "G !(row = 2 & col = 1)", "F(at = G)"


def test_shared_starts_give_each_start_its_own_result():
    env = gym.make("Taxi-v4")
    survey = over_starts(env, DRIVER, *PREFS, seeds=25)
    alone = [query(env, DRIVER, *PREFS, seed=seed) for seed in range(25)]
    assert list(survey.values()) == alone
    share = survey.shares[0]
    costs = [r.satisfying(0)[0].deviations for r in alone if r.satisfying(0)]
    assert share.reference == np.mean([r.reference.satisfied[0] for r in alone])
    assert (share.achievable, share.mean_deviations) == (len(costs) / 25, np.mean(costs))
    assert f"{share.reference:.1%}" in str(survey)
    assert survey.exact


class Shuffled(TableEnv):
    """The seed picks the map, and the observation doesn't show which."""

    def reset(self, *, seed=None, options=None):
        self.case = load_case(["staying-safe", "unsafe-treasure"][seed % 2])
        self.terminal = set(self.case["terminal"])
        return super().reset(seed=seed)


@pytest.mark.parametrize("share", [None, True])
def test_a_model_is_not_shared_where_the_seed_changes_the_world(share):
    env = Shuffled(load_case("staying-safe"))
    survey = over_starts(
        env, lambda obs: env.case["policy"][obs], "F treasure", "G safe", seeds=[0, 1], share=share,
        labels=lambda obs: env.case["labels"][obs], horizon=30,
    )  # fmt: skip
    assert [len(result) for result in survey.values()] == [4, 3]
    assert survey.shares[-1].achievable == 0.5


def test_a_start_that_fails_loses_no_other():
    env = gym.make("Taxi-v4")
    stuck = env.reset(seed=1)[0]
    policy = lambda obs: 1 // int(obs != stuck) and DRIVER[obs]  # noqa: E731
    survey = over_starts(env, policy, *PREFS, seeds=3, max_deviations=0)
    assert (list(survey), list(survey.failures), survey.exact) == ([0, 2], [1], False)
    with pytest.raises(Error, match="policy failed"):
        survey[1]


def test_many_starts_of_a_random_environment_weigh_by_probability():
    env, policy = gym.make("FrozenLake-v1"), [0, 3, 3, 3, 0, 0, 0, 0, 3, 1, 0, 0, 0, 2, 1, 0]
    survey, one = (
        over_starts(env, policy, "F(row = 0 & col = 3)", seeds=2),
        query(env, policy, "F(row = 0 & col = 3)"),
    )
    assert survey.shares[0].reference == pytest.approx(one.reference.probabilities[0])
    assert survey.shares[0].achievable == pytest.approx(one.satisfying(0)[0].probability)


make = functools.partial(Cliffwalking, "staying-safe")


ITEMS = [
    {"prefs": ["F treasure", "G safe"]},
    {"prefs": "F tresure"},
    lambda env: {"prefs": "G !edge", "labels": {"edge": lambda obs: env.observe() == 50}},
    {"prefs": "G safe", "policy": lambda obs: 1 / 0},
]


def run_items(n_jobs):
    with pytest.warns(CfpWarning, match="failed"):
        return batch(make, ITEMS, policy=make().reference, n_jobs=n_jobs)


def same_as_serial(results):
    serial = run_items(1)
    assert [bool(result) for result in results] == [True, False, True, False]
    assert list(map(str, results)) == list(map(str, serial))
    assert [results[0], results[2]] == [serial[0], serial[2]]
    assert results[0] == query(make(), make().reference, "F treasure", "G safe")
    assert "Did you mean 'treasure'" in results[1].message


def test_a_batch_on_local_cores():
    same_as_serial(run_items(2))


def test_a_worker_that_dies_loses_no_other_item():
    case = load_case("other-side")
    items = [{"policy": case["policy"]}, {"policy": lambda obs: os._exit(1)}]
    with pytest.warns(CfpWarning, match="Query 1 failed"):
        results = batch(
            lambda: Cliffwalking("other-side"),
            items,
            prefs="F treasure",
            n_jobs=2,
            **arguments(case),
        )
    assert [bool(result) for result in results] == [True, False]


def test_a_batch_on_a_dask_cluster():
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with (
        distributed.LocalCluster(n_workers=2, **options) as cluster,
        distributed.Client(cluster),
        joblib.parallel_config(backend="dask"),
    ):
        results = run_items(-1)
    same_as_serial(results)


def test_an_environment_is_no_factory():
    with pytest.raises(Error, match="function that makes"):
        batch(make(), [])
