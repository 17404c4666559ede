"""Queries on an explored model: their replays, and the episodes that they build on first use."""

import copy
import dataclasses
import pickle

import pytest

from cfpdsl import Error, explore, over_starts, query
from cfpdsl.envs import Cliffwalking

PREFS = "F treasure", "G safe"


def fields(episode):
    return [getattr(episode, field.name) for field in dataclasses.fields(episode)]


@pytest.mark.parametrize(
    "through",
    [lambda run: run, copy.copy, dataclasses.replace, lambda run: pickle.loads(pickle.dumps(run))],
)
def test_an_episode_that_is_read_late_is_the_one_that_was_played(through):
    env = Cliffwalking()
    model = explore(env, env.reference)
    result = model.query(*PREFS)
    model.query("F(obs < 12)")  # which gives every state another valuation
    played = query(env, env.reference, *PREFS)
    assert [fields(through(a.run)) for a in result] == [fields(a.run) for a in played]


@pytest.mark.parametrize("step", [0, 1, 9, 20])
def test_a_policy_that_has_changed_on_an_answers_run_is_noticed(step):
    env = Cliffwalking()
    policy = list(map(env.reference, range(env.observation_space.n)))
    model = explore(env, lambda obs: policy[obs])
    state = model.query(*PREFS)[-1].observations[step]
    policy[state] = (policy[state] + 1) % 4
    with pytest.raises(Error, match="policy"):
        model.query(*PREFS)


@pytest.mark.parametrize("step", [1, 9, 21])
def test_a_label_that_has_changed_on_an_answers_run_is_noticed(step):
    env, wet = Cliffwalking(), {0}
    model = explore(env, env.reference, labels={"wet": lambda obs: obs in wet})
    wet.add(model.query(*PREFS)[-1].observations[step])
    with pytest.raises(Error, match="label"):
        model.query(*PREFS)


class Islands(Cliffwalking):
    """Odd seeds start in a part of the map that the others can't reach."""

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.restore([8, 13, 9, 14, 0, 5, 1, 6][seed % 8])
        return self.observe(), {}


def test_a_shared_model_is_explored_further_from_a_start_that_it_lacks():
    env, options = Islands([".T.#T...", "S.G#...G"]), {"state": int}
    survey = over_starts(env, env.reference, "F treasure", seeds=8, share=True, **options)
    alone = [query(env, env.reference, "F treasure", seed=seed, **options) for seed in range(8)]
    assert survey.exact and list(survey.values()) == alone
    assert all(result.satisfying("F treasure") for result in alone)
