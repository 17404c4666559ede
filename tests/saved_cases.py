"""A small query of every kind that can be saved, and all that its result says, as plain data.

The files in `fixtures/v1` are these cases as release 0.1 saved them, and `facts.json` there is what
that release said of each. So this module uses only what that release's manual has.
"""

import json
import warnings
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from saved import Corridor, play

from cfpdsl import RETURN, SURVIVE, Budget, Error, explore, machine, on_step, props, query
from cfpdsl.envs import Cliffwalking
from cfpdsl.learn import Online

LAKE_POLICY = [0, 3, 3, 3, 0, 0, 0, 0, 3, 1, 0, 0, 0, 2, 1, 0]


class Case(NamedTuple):
    make: Any
    policy: Any
    prefs: tuple
    options: dict = {}  # noqa: RUF012

    def ask(self):
        with warnings.catch_warnings(action="ignore"):
            return query(self.make(), self.policy, *self.prefs, **self.options)

    @property
    def world(self):
        return {k: v for k, v in self.options.items() if k in ("labels", "actions", "model")}

    def explore(self):
        more = {k: v for k, v in self.options.items() if k in ("horizon", "budget")}
        return explore(self.make(), self.policy, **self.world, **more)

    def ask_of(self, model):
        more = {k: v for k, v in self.options.items() if k in ("goal", "require")}
        return model.query(*self.prefs, **more)


class Crossings:
    """A policy with memory: after one crossing, it crosses back."""

    def remember(self, memory, action, obs):
        return 0 if memory is None else min(2, memory + action)

    def act(self, memory, obs):
        return int(memory == 1)


class Slider(Corridor):
    action_space = gym.spaces.Box(-1, 1, (1,))
    action_names = None

    def step(self, action):
        return super().step(int(action[0] < 0))


class Gusty(Corridor):
    """A step on sometimes goes across instead. It has no `P`."""

    def step(self, action):
        return super().step(int(action or self.np_random.random() < 0.25))


class Ditch(Corridor):
    """The far lane ends at once in its second cell, with a reward of 0."""

    def step(self, action):
        obs, reward, over, *rest = super().step(action)
        return (obs, 0, True, *rest) if obs == 5 else (obs, reward, over, *rest)


def small_cliff():
    return Cliffwalking("T...\n....\nSCCG", max_steps=20)


def lake():
    return gym.make("FrozenLake-v1", max_episode_steps=25)


def on(obs):
    return 0


CLIFF = small_cliff().reference
TOLL = machine([(0, 0, ~props("safe"), -0.5)], missing="stay", name="toll")
FAR = "F far", "G !far"
CASES = {
    "plain": Case(small_cliff, CLIFF, ("F treasure", "G safe")),
    "counts": Case(small_cliff, CLIFF, ("soft(G !did(up))", "F treasure", TOLL, RETURN)),
    "reward-atoms": Case(
        small_cliff, CLIFF, ("F(reward <= -100)", "F treasure"), {"goal": "goal | cliff"}
    ),
    "required": Case(small_cliff, CLIFF, ("G !did(left)",), {"require": "F treasure"}),
    "capped": Case(small_cliff, CLIFF, ("F(treasure & X F treasure)",), {"max_deviations": 1}),
    "short": Case(small_cliff, CLIFF, ("F treasure",), {"horizon": 5}),
    "trimmed": Case(small_cliff, CLIFF, ("F treasure", "G !did(up)", "G safe"), {"horizon": 6}),
    "survive": Case(Corridor, on, ("F far",), {"goal": SURVIVE, "horizon": 5}),
    "no-answers": Case(Corridor, on, ("F far",), {"require": "G !end"}),
    "strong-next": Case(Corridor, on, ("G(end -> X end)", "F far & G !far")),
    "inferred": Case(Ditch, on, ("F far", "F(far & X far)")),
    "not-exact": Case(Cliffwalking, Cliffwalking().reference, ("F treasure",), {
        "budget": Budget(states=20)
    }),
    "online": Case(Corridor, on, ("F far", "F wet"), {"learner": Online(steps=300), "goal": "end"}),
    "memory": Case(Corridor, Crossings(), ("F(far & end)", "F far"), {"goal": "end"}),
    "step-labels": Case(Corridor, on, ("F back",), {
        "labels": {"back": on_step(lambda step: step.action == 1 and step.obs < 4)},
    }),
    "vector-rewards": Case(
        lambda: Corridor(pay=lambda at: np.array([at, -1], np.float32)), on, FAR, {"goal": "end"}
    ),
    "float-labels": Case(Corridor, on, ("F(lane = 0.5)",), {
        "labels": {"lane": lambda obs: obs // 4 / 2}, "goal": "end",
    }),
    "continuous": Case(Slider, lambda obs: 1.0, ("F did(back)",), {
        "actions": {"back": -1.0, "ahead": 1.0}, "goal": "end",
    }),
    "stochastic": Case(lake, LAKE_POLICY, ("F(row = 0 & col = 2)", "G !goal")),
    "mixed": Case(lake, LAKE_POLICY, ("F(row = 0 & col = 2)",), {"min_probability": 0.08}),
    "sampled": Case(Gusty, on, ("F(far & end)", "G !far"), {
        "goal": "end", "horizon": 8, "budget": Budget(steps=6000),
    }),
}  # fmt: skip
MODELS = (
    "plain", "not-exact", "memory", "step-labels", "vector-rewards", "float-labels", "continuous",
    "stochastic", "sampled",
)  # fmt: skip
_FIGURES = "satisfied target scores violations probability finishes deviations steps total_reward"
_OF_POLICIES = "probabilities reference_probability best_probability shares"


def plain(data):
    return json.loads(json.dumps(data, default=lambda array: array.tolist()))


def answer_facts(answer, case, random):
    names = f"{_FIGURES} actions observations proven {_OF_POLICIES * random}".split()
    facts = {name: getattr(answer, name) for name in names}
    facts["trace"] = [sorted(letter) for letter in answer.trace]
    facts["diff"] = answer.diff().to_dict()
    if random:
        facts["intervals"] = answer.intervals
        facts["curve"] = answer.curve().points
    for name, forced in (("agent", ()), ("pushed agent", (1, 0))):
        if forced and isinstance(case.policy, Crossings):
            continue  # its memory would be of the actions that it chose, and not of those taken
        options = {"seed": 1} if random else {}
        forced = [[-1.0], [1.0]] if forced and case.make is Slider else forced
        try:
            with warnings.catch_warnings(action="ignore"):
                agent = answer.start(case.policy if forced else None, **options)
                facts[name] = play(case.make(), agent, forced, most=8)
        except Error:
            facts[name] = "refuses"
    return plain(facts)


def result_facts(result, case):
    names = ("names", "exact", "exact_up_to", "stopped", "horizon", "rule", "random", "notes")
    return plain(
        {name: getattr(result, name) for name in names}
        | {
            "conflicts": [(c.names, c.cause, c.horizon, c.text) for c in result.conflicts],
            "training": result.training and vars(result.training),
            "answers": [answer_facts(a, case, result.random) for a in (result.reference, *result)],
        }
    )
