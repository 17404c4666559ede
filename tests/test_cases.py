"""The fronts with known answers, through `reset` and `step` alone and through snapshots."""

import os
import subprocess
import sys

import pytest
from tables import SnapshotEnv, TableEnv, arguments, ask, expected, load_case, rows, small_cases

from cfpdsl import Budget, explore, query
from cfpdsl.envs import Cliffwalking, Restaurant

pytestmark = pytest.mark.filterwarnings("ignore::cfpdsl.CfpWarning")
PAPER = [
    "other-side",
    "staying-safe",
    "unsafe-treasure",
    "fear-of-the-void",
    "no-two-dirty-tables",
    "left-table-first",
]
LARGE = ["grid20-3", "grid20-6", "grid20-10", "grid100-3"]


@pytest.mark.parametrize("kind", [TableEnv, SnapshotEnv])
@pytest.mark.parametrize("name", PAPER + LARGE)
def test_named_case(name, kind):
    case = load_case(name)
    result = ask(case, env=kind(case))
    assert rows(result) == expected(case)
    assert result.exact


@pytest.mark.parametrize("kind", [TableEnv, SnapshotEnv])
@pytest.mark.parametrize("limit_in", ["argument", "environment"])
def test_small_cases(kind, limit_in):
    for case in small_cases():
        if limit_in == "argument":
            result = ask(case, env=kind(case))
        else:
            result = ask(case, env=kind(case, limit=case["horizon"]), horizon=None)
        assert (rows(result), result.exact) == (expected(case), True)


@pytest.mark.parametrize("name", [*PAPER, "grid100-3"])
def test_at_most_eight_steps_per_transition(name):
    case = load_case(name)
    env = TableEnv(case, limit=case["horizon"])
    result = ask(case, env=env)
    assert env.count <= 8 * result.analysis.table.known


@pytest.mark.parametrize(
    "make", [Restaurant, lambda: Cliffwalking(["." * 40, "S" + "." * 38 + "G"])]
)
def test_a_position_along_a_long_reference_is_not_taken_for_a_clock(make):
    model = explore(env := make(), env.reference)
    assert model.simulator.steps <= 8 * model.model.table.known


def test_a_known_model_only_replays_its_answers():
    case = load_case("staying-safe")
    env = TableEnv(case)
    model = explore(env, case["policy"], **arguments(case))
    for prefs in (case["prefs"], ["G(!safe -> WX safe)"]):
        before = env.count
        result = model.query(*prefs)
        assert env.count - before == sum(answer.steps for answer in result)
        assert result.exact
        assert result == ask(case, *prefs)


def test_any_process_gives_the_same_answers_and_a_small_query_stays_light():
    script = """
import sys
from cfpdsl import F, G, X, props, query
from cfpdsl.envs import Cliffwalking, Restaurant
safe, treasure = props("safe treasure")
env = Cliffwalking("unsafe-treasure")
result = query(env, env.reference, F(treasure), G(safe), G(safe | X(safe)))
print(result, [answer.actions for answer in result], result[-1].diff())
assert not {"numba", "sympy"} & set(sys.modules)
"""
    printed = {
        subprocess.check_output(
            [sys.executable, "-c", script], env={**os.environ, "PYTHONHASHSEED": seed}
        )
        for seed in "12"
    }
    assert len(printed) == 1


def test_twenty_places_under_a_tight_horizon_cost_only_what_fits():
    env = Cliffwalking(["abcdefghij", "." * 10, "klmnopqrst", "." * 10, "S........G"])
    prefs = [f"F {place}" for place in "abcdefghijklmnopqrst"]
    result = query(env, env.reference, *prefs, horizon=13, budget=Budget(memory=2e7))
    assert result.exact
    assert max(sum(answer.satisfied) for answer in result) == 10  # the whole lower row
