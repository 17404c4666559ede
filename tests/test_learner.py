"""The learner against brute force, on random graphs, formulas and machines with tight horizons."""

import random

import pytest
import sampling
from tables import (
    SnapshotEnv,
    TableEnv,
    all_runs,
    ask,
    brute_front,
    deviations,
    finishing_rule,
    load_case,
)

from cfpdsl import RETURN, SURVIVE, TRUE, WX, Budget, Error, G, X, did, machine, props, reward, soft
from cfpdsl.errors import LimitError
from cfpdsl.learn import jit

pytestmark = pytest.mark.filterwarnings("ignore::cfpdsl.CfpWarning")
a, b, goal = props("a b goal")


@pytest.fixture(params=["interpreted", "compiled"], autouse=True)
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
        options = {"require": required, "goal": rng.choice([None, None, goal, SURVIVE])}
        ends = set(case["terminal"])
        finishes = {
            None: finishing_rule(case),
            goal: lambda s, *_, case=case, ends=ends: (
                s[-1] in ends and "goal" in case["labels"][s[-1]]
            ),
            SURVIVE: lambda s, *_, ends=ends: s[-1] not in ends,
        }[options["goal"]]
        if finishes is None:
            continue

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
def test_the_front_is_that_of_brute_force(numeric):
    several = 0
    for case, prefs, options, counts, scores in questions(1, 250, numeric):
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
    assert several > 20


@pytest.mark.parametrize("numeric", [False, True], ids=["formulas", "sums"])
def test_a_partial_search_claims_only_what_is_true(numeric, monkeypatch):
    monkeypatch.setattr("cfpdsl.learn.pareto.solver.FIRST_LOOK", (0, 0))
    rng, partial = random.Random(2), 0
    for case, prefs, options, counts, scores in questions(2, 150, numeric):
        cut = rng.choice(
            [
                {"max_deviations": rng.randrange(3)},
                {"budget": Budget(steps=rng.randint(150, 175))},
                {},
            ]
        )
        result, truth = ask(case, *prefs, **options, **cut), brute_front(case, counts, scores)
        upto = 99 if result.exact else result.exact_up_to
        assert [r for r in front(result) if r[0] <= upto] == [r for r in truth if r[0] <= upto]
        assert all(answer.proven == (answer.deviations <= upto) for answer in result)
        assert upto >= cut.get("max_deviations", 0)
        assert all(answer.deviations <= cut.get("max_deviations", 99) for answer in result)
        partial += not result.exact
    assert partial > 10


def test_ties_are_all_the_other_runs_with_that_vector():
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
        table = result.question.table
        starts = [s for s in table.obs if s not in case["terminal"]]
        if result.question.task.ending.kind == "survive" or table.known < len(starts) * table.width:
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


def test_a_product_past_the_memory_budget_is_refused_by_name():
    with pytest.raises(LimitError, match=r"Budget\(memory="):
        ask(load_case("grid20-10"), budget=Budget(memory=1e6))


def test_reward_that_can_be_collected_for_ever_asks_for_a_horizon():
    laps = machine([(0, 0, props("treasure"), 1), (0, 0, TRUE, 0)])
    with pytest.raises(Error, match="horizon="):
        ask(load_case("other-side"), laps, horizon=None)
