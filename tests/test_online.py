"""The online learner, against known fronts, brute force and the definition of its vectors."""

import dataclasses
import json
import pickle
from operator import ge

import pytest
from tables import (
    TableEnv,
    all_runs,
    ask,
    brute_front,
    deviations,
    expected,
    load_case,
    rows,
    small_cases,
)

from cfpdsl import RETURN, Budget, Error, F, G, load_result, machine, parse, props, soft, to_rm
from cfpdsl.learn import Online

pytestmark = pytest.mark.filterwarnings("ignore::cfpdsl.CfpWarning")
safe, treasure = props("safe treasure")
QUICK = Online(steps=2_500, decay_steps=300, final_epsilon=0.2)
SMALL = small_cases()
TINY = [case for case in SMALL if len(case["next"][0]) ** case["horizon"] <= 3_000]


def trace(case, states):
    return [set(case["labels"][state]) for state in states]


@pytest.mark.parametrize("scoring", ["hypervolume", "cardinality"])
@pytest.mark.parametrize(
    "name", ["other-side", "staying-safe", "unsafe-treasure", "fear-of-the-void"]
)
def test_finds_the_rows_of_cliffwalking(name, scoring):
    case = load_case(name)
    result = ask(case, learner=Online(steps=5_000, scoring=scoring))
    assert rows(result) == expected(case)
    assert not result.exact and not any(answer.proven for answer in result if answer.deviations)
    assert "Not exact: it was learnt from 5,000 steps" in str(result)


@pytest.mark.parametrize("name", ["no-two-dirty-tables", "left-table-first"])
def test_finds_the_rows_of_restaurant(name):
    case = load_case(name)
    assert rows(ask(case, learner=Online(12_000, 0.99, final_epsilon=0.05))) == expected(case)


def test_converges_to_the_front_of_small_graphs():
    for case in SMALL:
        assert sorted(rows(ask(case, learner=QUICK))) == sorted(expected(case)), case["name"]


def test_sums_requirements_and_a_cap_on_deviations_agree_with_brute_force():
    assert len(TINY) >= 8
    for i, case in enumerate(TINY[:12]):
        a, b = props(" ".join(sorted({name for names in case["labels"] for name in names})))[:2]
        toll = machine([(0, 1, a, 0.5), (0, 0, ~a, 0), (1, 0, b, -0.3), (1, 1, ~b, 0)])
        prefs = [RETURN, parse(case["prefs"][0]), soft(G(a)), toll][i % 2 :]
        required, most = [G(a | ~b), F(b), parse("true")][i % 3], [None, 2][i % 4 == 0]

        def finishes(states, *_, case=case):
            if any("goal" in labels for labels in case["labels"]):
                return states[-1] in case["terminal"] and "goal" in case["labels"][states[-1]]
            return states[-1] not in case["terminal"]

        def counts(states, actions, rewards, case=case, rule=finishes, must=required, most=most):
            near = most is None or deviations(case, states, actions) <= most
            return near and rule(states, actions, rewards) and must.holds(trace(case, states))

        def scores(states, actions, rewards, case=case, prefs=prefs):
            letters = trace(case, states)
            return [
                round(
                    sum(rewards)
                    if pref is RETURN
                    else (rm.holds if (rm := to_rm(pref)).boolean else rm.total)(letters),
                    6,
                )
                for pref in prefs
            ]

        result = ask(case, *prefs, require=required, max_deviations=most, learner=QUICK)
        got = [(x.deviations, x.steps, tuple(round(s, 6) for s in x.scores)) for x in result]
        assert sorted(got) == brute_front(case, counts, scores), case["name"]


def test_the_vectors_are_the_discounted_front():
    """One objective that can gain, and so is discounted, and one that can only lose."""
    case = {
        "next": [[1, 2], [2, 3], [3, 1], [3, 3]],
        "reward": [[-1, -1]] * 4,
        "labels": [["safe"], [], ["safe", "treasure"], ["safe"]],
        "policy": [0, 1, 0, 0],
        "terminal": [3],
        "start": 0,
        "horizon": 5,
    }
    vectors = set()
    for states, actions, _ in all_runs(case):
        if states[-1] == 3:
            paid = [1 if a == case["policy"][s] else -2 for s, a in zip(states, actions)]
            loot = 0.9 ** (states.index(2) - 1) if 2 in states else 0
            vectors.add((sum(x * 0.9**t for t, x in enumerate(paid)), loot, -(1 in states)))
    front = [v for v in vectors if not any(w != v and all(map(ge, w, v)) for w in vectors)]
    learner = Online(500, 0.9, c=2)
    training = ask(case, F(treasure).named("loot"), G(safe), learner=learner).training
    assert [list(v) for v in training.vectors] == [["policy", "loot", str(G(safe))]] * len(front)
    for got, want in zip(training.vectors, sorted(front, reverse=True)):
        assert tuple(got.values()) == pytest.approx(want)
    least = -2 * sum(0.9**t for t in range(5))
    assert list(training.reference_point.values()) == pytest.approx([least - 1, -1, -2])


def test_the_curve_rises_to_the_area_under_the_vectors():
    training = ask(load_case("other-side"), learner=Online(3_000)).training
    (x, y), area = training.reference_point.values(), 0
    for policy, loot in (vector.values() for vector in training.vectors):
        area, y = area + (policy - x) * (loot - y), loot
    steps, volumes = zip(*training.curve)
    assert steps[0] == 0 and list(steps) == sorted(set(steps))
    assert list(volumes) == sorted(volumes) and volumes[0] < volumes[-1] == pytest.approx(area)


def test_it_learns_from_its_own_steps():
    case = load_case("staying-safe")
    settled = ask(case, learner=Online(3_000)).training.settled
    assert rows(ask(case, learner=Online(settled))) == expected(case)
    assert rows(ask(case, learner=Online(settled // 2))) != expected(case)
    assert rows(ask(case, learner=Online(1))) == expected(case)[:1]


def test_epsilon_falls_in_a_line():
    assert [Online().epsilon_at(t) for t in (0, 600, 1_200, 9_999)] == [1, 0.55, 0.1, 0.1]


def test_a_seed_fixes_the_training():
    case = load_case("staying-safe")
    first, again, by_query, other = (
        ask(case, learner=Online(1_500, seed=own), seed=seed).training
        for own, seed in ((1, 0), (1, 0), (None, 1), (2, 0))
    )
    assert first == again == by_query != other


def test_the_record_is_plain_and_survives_saving(tmp_path):
    result = ask(load_case("other-side"), F(treasure), F(treasure), learner=Online(1_000))
    data = json.loads(json.dumps(dataclasses.asdict(result.training), allow_nan=False))
    assert len(data["reference_point"]) == 3 and data["steps"] == 1_000
    result.save(tmp_path / "result.json")
    assert load_result(tmp_path / "result.json").training == result.training
    assert pickle.loads(pickle.dumps(result)).training == result.training


@pytest.mark.parametrize("limit", [{"steps": 700}, {"memory": 100_000}, {"seconds": 0.05}])
def test_the_budget_stops_it(limit):
    case = load_case("staying-safe")
    result = ask(case, learner=Online(10**9), budget=Budget(**limit))
    assert result.stopped.startswith(f"Budget({next(iter(limit))}=")
    assert result.training.steps <= limit.get("steps", 10**6)
    assert rows(result)[0] == expected(case)[0]


def test_an_interrupt_keeps_what_was_learnt():
    class Interrupted(TableEnv):
        def step(self, action):
            if self.count == 4_000:
                self.count += 1
                raise KeyboardInterrupt
            return super().step(action)

    case = load_case("staying-safe")
    result = ask(case, env=Interrupted(case), learner=Online())
    assert rows(result) == expected(case) and result.stopped == "it was interrupted"


def test_a_hidden_time_limit_becomes_the_horizon():
    case = load_case("staying-safe")
    result = ask(case, env=TableEnv(case, limit=16), horizon=None, learner=Online(3_000))
    assert result.horizon == 16 and rows(result) == expected(case)[:2]


def test_states_that_truncate_cost_no_second_training():
    class Fenced(TableEnv):
        def step(self, action):
            obs, reward, terminated, _, info = super().step(action)
            return obs, reward, terminated, obs == 48, info

    case = load_case("staying-safe")
    env = Fenced(case)
    result = ask(case, env=env, learner=Online(6_000))
    assert rows(result) == rows(ask(case, env=Fenced(case))) and env.count < 9_000


def test_no_horizon_no_preference_and_atoms_of_a_step():
    case = load_case("staying-safe")
    assert rows(ask(case, horizon=None, learner=Online(4_000))) == expected(case)
    assert rows(ask(case, [], learner=Online(300))) == [([], 0, 13)]
    prefs = "F did(3)", "G !(reward < -1)"
    assert rows(ask(case, *prefs, learner=QUICK)) == rows(ask(case, *prefs))
    assert rows(ask(case, require="!safe", learner=Online(300))) == []


def test_many_preferences():
    case = load_case("staying-safe")
    prefs = [F(treasure, within=n) for n in range(9, 15)]
    assert rows(ask(case, *prefs, learner=Online(6_000))) == rows(ask(case, *prefs))
    with pytest.raises(Error, match="takes 30 at most"):
        ask(case, *[F(treasure)] * 31, learner=Online())


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("steps", 0),
        ("steps", 1.5),
        ("gamma", 0),
        ("gamma", float("nan")),
        ("epsilon", 2),
        ("final_epsilon", "0.1"),
        ("decay_steps", -1),
        ("c", -5),
        ("optimism", True),
        ("scoring", "hypervolum"),
        ("seed", -1),
    ],
)
def test_bad_options_are_named(name, value):
    with pytest.raises(Error, match=f"`{name}=` takes"):
        Online(**{name: value})
