"""The default solver against brute force, on random graphs, formulas and machines."""

import random

import gymnasium as gym
import numpy as np
import pytest
import sampling
from gymnasium.spaces import Discrete, MultiDiscrete
from tables import (
    SnapshotEnv,
    TableEnv,
    all_runs,
    ask,
    brute_front,
    deviations,
    load_case,
)

from cfpdsl import (
    RETURN,
    SURVIVE,
    TRUE,
    WX,
    Budget,
    Error,
    F,
    G,
    X,
    did,
    machine,
    props,
    query,
    reward,
    soft,
)
from cfpdsl.learn import Online, jit

pytestmark = pytest.mark.filterwarnings("ignore::cfpdsl.CfpWarning")
a, b, goal = props("a b goal")


@pytest.fixture(
    params=["interpreted", "compiled"],
)
def kernel(request):
    with jit.forced(request.param == "compiled"):
        yield


def random_case(rng):
    size, width = rng.randint(3, 9), rng.randint(2, 3)
    pays = rng.choice([[0], [1], [-1, -1, -3], [0, 0, 1, 2], [0.1, 0.2, 0.3, -0.3]])
    return {
        "start": 0,
        "horizon": rng.randint(2, 6),
        "terminal": rng.sample(range(1, size), rng.randint(1, 2)),
        "next": [[rng.randrange(size) for _ in range(width)] for _ in range(size)],
        "reward": [[rng.choice(pays) for _ in range(width)] for _ in range(size)],
        "labels": [[p for p in ("a", "b", "goal") if rng.random() < 0.5] for _ in range(size)],
        "policy": [rng.randrange(width) for _ in range(size)],
    }


def trace(case, states, actions, rewards):
    steps = [set()] + [
        {f"did({m})"} | ({"reward<0"} if r < 0 else set()) for m, r in zip(actions, rewards)
    ]
    return [set(case["labels"][state]) | step for state, step in zip(states, steps)]


def random_machine(rng):
    edges = [
        (state, rng.randrange(3), guard, rng.choice([-2, -1, 0, 0.5, 1]))
        for state in (0, 1)
        for guard in (a & b, a, did(0), TRUE)
    ]
    return machine([*edges, (2, 2, TRUE, 0)], name="m")


def score(pref, letters, rewards):
    """By the definition, with no compiled machine."""
    if pref is RETURN:
        return round(sum(rewards), 6)
    if hasattr(pref, "violations"):
        return -len(pref.violations(letters))
    if not hasattr(pref, "edges"):
        return int(pref.holds(letters))
    state, total = pref.initial, 0
    for letter in letters:
        state, paid = next((t, r) for s, t, g, r in pref.edges if s == state and g.holds([letter]))
        total += paid
    return total


def questions(seed, count, numeric=False):
    """Random cases, each with preferences, options, and its front by brute force."""
    rng = random.Random(seed)
    while count:
        case, atoms = random_case(rng), [a, b, a, b, did(1), reward < 0]
        prefs = [sampling.formula(rng, 3, atoms) for _ in range(rng.randint(1 - numeric, 3))]
        if numeric:
            others = [
                soft(G(a)),
                soft(G(b | X(a))),
                soft(G(a | WX(WX(b)))),
                RETURN,
                random_machine(rng),
            ]
            prefs += rng.sample(others, rng.randint(1, 2))
            rng.shuffle(prefs)
        required = [sampling.formula(rng, 2, atoms) for _ in range(rng.random() < 0.3)]
        options = {"require": required, "goal": rng.choice([TRUE, TRUE, goal, SURVIVE])}

        def finishes(states, *_, case=case, rule=options["goal"]):
            if states[-1] not in case["terminal"]:
                return rule is SURVIVE
            return rule is not SURVIVE and rule.holds([set(case["labels"][states[-1]])])

        def counts(*run, case=case, finishes=finishes, required=required):
            return finishes(*run) and all(f.holds(trace(case, *run)) for f in required)

        def scores(*run, case=case, prefs=prefs):
            return tuple(score(pref, trace(case, *run), run[2]) for pref in prefs)

        count -= 1
        options["env"] = rng.choice([TableEnv, SnapshotEnv])(case)
        yield case, prefs, options, counts, scores


def front(result):
    return sorted((x.deviations, x.steps, tuple(round(s, 6) for s in x.scores)) for x in result)


@pytest.mark.parametrize("numeric", [False, True], ids=["formulas", "sums"])
def test_the_front_is_that_of_brute_force(numeric, kernel):
    several = 0
    for case, prefs, options, counts, scores in questions(1, 200, numeric):
        result = ask(case, *prefs, **options)
        assert front(result) == brute_front(case, counts, scores), (case, prefs, options)
        assert result.exact
        for answer in result:
            run = list(answer.observations), list(answer.actions), list(answer.run.rewards)
            assert counts(*run)
            assert answer.finishes
            assert scores(*run) == pytest.approx(answer.scores)
            assert not any(other.dominates(answer) for other in result)
        several += len(result) > 1
    assert several > 15


def claims_only_what_is_true(result, truth):
    upto = 99 if result.exact else result.exact_up_to
    assert [r for r in front(result) if r[0] <= upto] == [r for r in truth if r[0] <= upto]
    for answer in result:
        rivals = [d for d, _, s in truth if all(x >= y - 1e-6 for x, y in zip(s, answer.scores))]
        assert min(rivals) == answer.deviations or not answer.proven
        assert answer.lower_bound <= min(rivals) <= answer.deviations


@pytest.mark.parametrize("numeric", [False, True], ids=["formulas", "sums"])
def test_a_cap_on_deviations_claims_only_what_is_true(numeric, kernel):
    rng, partial = random.Random(2), 0
    for case, prefs, options, counts, scores in questions(2, 100, numeric):
        most = rng.randrange(3)
        result = ask(case, *prefs, **options, max_deviations=most)
        claims_only_what_is_true(result, brute_front(case, counts, scores))
        assert result.exact or result.exact_up_to >= most
        assert all(answer.deviations <= most for answer in result)
        partial += not result.exact
    assert partial > 10


class Tree(TableEnv):
    """A case with each action five times over, whose runs never meet: too many to explore."""

    def __init__(self, case):
        super().__init__(case)
        self.width = self.action_space.n
        self.action_space, self.observation_space = Discrete(5 * self.width), Discrete(2**60)

    def reset(self, **options):
        self.history = 1
        return super().reset(**options)[0] + 16, {}

    def step(self, action):
        at, *rest = super().step(action % self.width)
        self.history = 16 * self.history + int(action)
        return 16 * self.history + at, *rest


KINDS = {
    "formula": lambda rng: sampling.formula(rng, 3, [a, b, reward < 0]),
    "soft": lambda rng: soft(G(rng.choice([a, b | X(a), a | WX(WX(b))]))),
    "machine": lambda rng: machine(
        [(0, 1, a, 0), (1, 2, b, 1), *((state, state, TRUE, 0) for state in range(3))]
    ),
    "return": lambda rng: RETURN,
}


@pytest.mark.parametrize("kind", KINDS)
def test_exploration_that_stops_early_claims_only_what_is_true(kind):
    rng, exact, partial = random.Random(kind), 0, 0
    for _ in range(12):
        case = random_case(rng) | {"horizon": 6}
        prefs = [KINDS[kind](rng), *[F(a & X(b))][: rng.randrange(2)]]
        rule = SURVIVE if rng.random() < 0.5 else TRUE
        result = query(
            Tree(case),
            lambda obs, case=case: case["policy"][obs % 16],
            *prefs,
            labels=lambda obs, case=case: case["labels"][obs % 16],
            horizon=6,
            goal=rule,
            state=lambda obs: obs,
            budget=Budget(steps=9_000),
        )
        truth = brute_front(
            case,
            lambda s, *_, c=case, rule=rule: (s[-1] in c["terminal"]) == (rule is TRUE),
            lambda *run, c=case, prefs=prefs: [score(p, trace(c, *run), run[2]) for p in prefs],
        )
        claims_only_what_is_true(result, truth)
        exact += result.exact and not result.analysis.whole
        partial += not result.exact
    assert partial and (exact or kind == "return")


class Field(gym.Env):
    """From one bottom corner to the other. The far corner pays 200, once."""

    action_space, observation_space = Discrete(4), MultiDiscrete([40, 40, 2])

    def reset(self, *, seed=None, options=None):
        self.at = 0, 0, 0
        return self.at, {}

    def step(self, action):
        (x, y, paid), (dx, dy) = self.at, [(1, 0), (0, -1), (-1, 0), (0, 1)][action]
        x, y = min(max(x + dx, 0), 39), min(max(y + dy, 0), 39)
        pays = (x, y, paid) == (0, 39, 0)
        self.at = x, y, paid + pays
        return self.at, 200 * pays - 1, (x, y) == (39, 0), False, {}


@pytest.mark.parametrize(
    ("pref", "near", "far"),
    [
        (F(a), 0, 1),
        (soft(G(goal.implies(b))), -1, 0),
        (machine([(0, 1, a, 0), (1, 2, goal, 3)], terminal=[2], missing="stay"), 0, 3),
        (RETURN, -39, 200 - 3 * 39),
    ],
    ids=KINDS,
)
def test_a_gain_that_lies_far_from_the_reference_is_found(pref, near, far):
    labels = {"a": lambda s: s[:2] == (0, 39), "b": lambda s: s[2] == 1}
    labels["goal"] = lambda s: s[:2] == (39, 0)
    result = query(Field(), lambda s: int(s[0] == 39), pref, labels=labels)
    assert result.exact and front(result) == [(0, 39, (near,)), (39, 3 * 39, (far,))]


def test_an_answer_that_is_minimal_ends_the_search():
    """Any one deviation satisfies it, and there are millions of steps' worth of those."""

    class Wide(gym.Env):
        action_space, observation_space, count = Discrete(200), MultiDiscrete([201, 2**40]), 0

        def reset(self, *, seed=None, options=None):
            self.at = 0, 0
            return self.at, {}

        def step(self, action):
            time, past = self.at
            self.at = time + 1, (211 * past + action * (time + 1)) % (2**40 - 87)
            Wide.count += 1
            return self.at, -1, time == 199, False, {}

    labels = {"a": lambda s: s[1] > 0}
    result = query(Wide(), lambda s: 0, F(a), labels=labels, goal=TRUE, state=tuple)
    assert [(x.deviations, x.proven) for x in result] == [(0, True), (1, True)]
    assert Wide.count < 500_000


def test_each_component_of_a_vector_reward_is_an_objective(kernel):
    rng, several = random.Random(5), 0
    for _ in range(40):
        case = random_case(rng)
        case["reward"] = [
            [np.array(rng.choices([-1.0, 0, 2], k=3)) for _ in r] for r in case["next"]
        ]
        prefs = RETURN[2], soft(G(a)), RETURN[0]

        def scores(states, actions, rewards, case=case):
            unsafe = sum("a" not in case["labels"][state] for state in states)
            return sum(rewards)[2], -unsafe, sum(rewards)[0]

        result = ask(case, *prefs, goal=TRUE)
        truth = brute_front(case, lambda s, *_, case=case: s[-1] in case["terminal"], scores)
        assert result.exact and front(result) == truth
        several += len(truth) > 2
    assert several > 10


@pytest.mark.parametrize("learner", [None, Online(600)], ids=["exact", "online"])
def test_a_masked_action_is_never_taken(learner):
    class Masked(TableEnv):
        def action_masks(self):
            return np.array(self.case["mask"][self.at])

        def step(self, action):
            assert self.case["mask"][self.at][action], "a masked action"
            return super().step(action)

    rng, changed = random.Random(6), 0
    for _ in range(30):
        case, pref = random_case(rng), F(a & X(b))
        case["mask"] = [
            [i == usual or rng.random() < 0.5 for i in range(len(row))]
            for usual, row in zip(case["policy"], case["next"])
        ]

        def ends(states, *_, case=case):
            return states[-1] in case["terminal"]

        def allowed(states, actions, _, case=case):
            return ends(states) and all(case["mask"][s][i] for s, i in zip(states, actions))

        def scores(*run, case=case, pref=pref):
            return [pref.holds(trace(case, *run))]

        truth = brute_front(case, allowed, scores)
        assert front(ask(case, pref, env=Masked(case), goal=TRUE, learner=learner)) == truth
        changed += truth != brute_front(case, ends, scores)
    assert changed > 3


@pytest.mark.parametrize("learner", [None, Online(300)], ids=["exact", "online"])
@pytest.mark.parametrize(("paid", "rows"), [(1, []), (10, [(1, 1, (1,))])])
def test_only_a_bonus_finishes_a_survival_task_early(paid, rows, learner):
    case = {"start": 0, "horizon": 5, "terminal": [1], "policy": [0, 0], "labels": [[], ["a"]]}
    case |= {"next": [[0, 1], [1, 1]], "reward": [[1, paid], [0, 0]]}
    assert front(ask(case, F(a), learner=learner)) == [(0, 5, (0,)), *rows]


def test_an_ambiguous_ending_is_refused_only_if_it_changes_the_answers():
    case = {"start": 0, "horizon": 5, "terminal": [2, 3], "policy": [0] * 4}
    case |= {"labels": [[], ["a"], [], []], "reward": [[-1] * 3] * 4}
    case["next"] = [[2, 1, 1], [1, 3, 2], [2] * 3, [3] * 3]
    assert [answer.observations[-1] for answer in ask(case, F(a))] == [2, 2]
    case["next"][1] = [1, 3, 0]
    with pytest.raises(Error, match="goal="):
        ask(case, F(a))


def test_ties_are_all_the_other_runs_with_that_vector(kernel):
    found = 0
    for case, prefs, options, counts, scores in questions(3, 200):
        for answer in ask(case, *prefs, **options):
            equal = {
                tuple(run[1]): sum(run[2])
                for run in all_runs(case)
                if counts(*run)
                and (scores(*run), deviations(case, *run[:2]), len(run[1]))
                == (answer.scores, answer.deviations, answer.steps)
            }
            ties = answer.ties(1000)
            assert sorted(x.actions for x in [answer, *ties]) == sorted(equal)
            assert answer.total_reward == pytest.approx(max(equal.values()))
            found += len(ties)
    assert found > 10


def test_an_agent_started_anywhere_does_the_best_that_can_be_done():
    checked = 0
    for case, prefs, options, counts, scores in questions(4, 150):
        result = ask(case, *prefs, **options)
        table = result.analysis.table
        starts = [s for s in table.obs if s not in case["terminal"]]
        if options["goal"] is SURVIVE or table.known < len(starts) * table.width:
            continue
        for answer in result:
            for start in starts:

                def rank(*run, answer=answer, scores=scores, case=case):
                    missed = sum(x > y for x, y in zip(answer.scores, scores(*run)))
                    return missed, deviations(case, *run[:2]), len(run[1])

                ranks = [rank(*run) for run in all_runs(case, start) if counts(*run)]
                agent, states, actions, rewards = answer.start(), [start], [], []
                while len(actions) < case["horizon"] and states[-1] not in case["terminal"]:
                    actions.append(agent(states[-1]))
                    rewards.append(case["reward"][states[-1]][actions[-1]])
                    states.append(case["next"][states[-1]][actions[-1]])
                if ranks:
                    assert counts(states, actions, rewards)
                    assert rank(states, actions, rewards) == min(ranks)
                    checked += 1
    assert checked > 100


def test_many_preferences_that_exclude_each_other_stay_cheap():
    n = 40
    case = {
        "start": 0,
        "horizon": 5,
        "terminal": [n + 1],
        "next": [list(range(1, n + 1))] + [[n + 1] * n] * (n + 1),
        "reward": [[-1] * n] * (n + 2),
        "labels": [[]] + [[f"p{i}"] for i in range(n)] + [[]],
        "policy": [0] * (n + 2),
    }
    result = ask(case, *(f"F p{i}" for i in range(n)), budget=Budget(memory=5e6))
    assert [sum(answer.satisfied) for answer in result] == [1] * n
    assert "F(p0) and F(p1) conflict" in str(result)


def test_reward_that_can_be_collected_for_ever_asks_for_a_horizon():
    laps = machine([(0, 0, props("treasure"), 1), (0, 0, TRUE, 0)])
    with pytest.raises(Error, match="horizon="):
        ask(load_case("other-side"), laps, horizon=None)
