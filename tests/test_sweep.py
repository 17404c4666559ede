"""Products that outgrow the budget, and the compiled kernel in unfriendly surroundings."""

import os
import shutil
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest
from tables import ask, expected, load_case, rows

from cfpdsl import Budget
from cfpdsl.learn import jit

pytestmark = pytest.mark.filterwarnings("ignore::cfpdsl.CfpWarning")
PLACES = """
import random, time
from cfpdsl import Budget, explore, query
from cfpdsl.envs import Cliffwalking
PATIENT = Budget(seconds=None)
def places(count):
    names, cells = "abcdefghijklmnopqrstuv"[:count], ["."] * 400
    for name, cell in zip(names, random.Random(0).sample(range(380), count)):
        cells[cell] = name
    cells[380], cells[399] = "S", "G"
    env = Cliffwalking(["".join(cells[i : i + 20]) for i in range(0, 400, 20)])
    return env, env.reference, *(f"F {name}" for name in names)
"""
LARGE = "r = query(*places(10), budget=PATIENT); print(r.exact, [a.deviations for a in r])"


def python(script, **variables):
    return subprocess.Popen(
        [sys.executable, "-c", PLACES + textwrap.dedent(script)],
        env=os.environ | {name: str(value) for name, value in variables.items()},
        cwd=Path(__file__).parent.parent,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def output(script, **variables):
    out, err = (process := python(script, **variables)).communicate()
    assert process.returncode == 0, err
    return out, err


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    """The cache that the first large query leaves, and what that query printed."""
    cache = tmp_path_factory.mktemp("numba")
    return cache, *output(LARGE, NUMBA_CACHE_DIR=cache)


@pytest.mark.parametrize("memory", [1.5e6, 6e6])
def test_a_product_past_the_memory_budget_gives_its_finished_levels(memory):
    case = load_case("grid20-10")
    with jit.forced(True):
        result = ask(case, budget=Budget(memory=memory))
    upto, truth = result.exact_up_to, expected(case)
    assert result.guarantee.stop.reason == "memory" and 2 < upto < truth[-1][1]
    assert [r for r in rows(result) if r[1] <= upto] == [r for r in truth if r[1] <= upto]
    assert not any(other.dominates(answer) for answer in result for other in result)


def test_twenty_preferences_get_the_first_levels_and_a_run_that_meets_them_all(first):
    script = """
        question = places(20)
        result, near = query(*question, budget=PATIENT), query(*question, max_deviations=12)
        assert result.guarantee.stop.reason == "memory" and near.exact_up_to >= 12
        assert [answer for answer in result if answer.deviations <= 12] == list(near)
        assert any(all(answer.satisfied) for answer in result)
    """
    output(script, NUMBA_CACHE_DIR=first[0])


def test_compiling_is_announced_once(first):
    cache, out, err = first
    assert out.startswith("True [0, ") and "compiling" in err
    assert output(LARGE, NUMBA_CACHE_DIR=cache) == (out, "")


def test_the_answers_are_the_same_without_numba(first):
    assert output(LARGE, NUMBA_DISABLE_JIT=1) == (first[1], "")


def test_a_damaged_cache_is_made_anew(first, tmp_path):
    cache = shutil.copytree(first[0], tmp_path / "numba")
    next(cache.rglob("*sweep*.nbc")).write_bytes(b"")
    next(cache.rglob("*track*.nbi")).write_bytes(b"not a pickle")
    assert output(LARGE, NUMBA_CACHE_DIR=cache)[0] == first[1]
    assert output(LARGE, NUMBA_CACHE_DIR=cache) == (first[1], "")


@pytest.mark.parametrize("compiled", [False, True], ids=["first query", "compiled"])
def test_a_budget_of_seconds_stops_the_sweep(first, tmp_path, compiled):
    script = """
        question, began = places(20), time.monotonic()
        result = query(*question, max_deviations=99, budget=Budget(seconds=2))
        assert time.monotonic() - began < 4 and result.guarantee.stop.reason == "seconds"
        assert result.exact_up_to >= 0 and len(result) > 1
    """
    _, err = output(script, NUMBA_CACHE_DIR=first[0] if compiled else tmp_path)
    assert "compiling" not in err and not list(tmp_path.rglob("*.nbc"))


@pytest.mark.skipif(sys.platform != "linux", reason="it needs signals and a cap on addresses")
class TestOnLinux:
    def test_an_interrupt_stops_the_sweep(self, first):
        script = """
            env, policy, *prefs = places(20)
            model = explore(env, policy)
            model.query(*prefs[:10])
            print(flush=True)
            result = model.query(*prefs, max_deviations=99)
            print(result.guarantee.stop.reason, result.exact_up_to > 0, flush=True)
        """
        process = python(script, NUMBA_CACHE_DIR=first[0])
        process.stdout.readline()
        time.sleep(1)
        began = time.monotonic()
        process.send_signal(signal.SIGINT)
        assert process.stdout.readline() == "interrupt True\n" and time.monotonic() - began < 2
        process.communicate()

    def test_22_preferences_under_a_cap_on_addresses_get_a_run_that_meets_them_all(self, first):
        script = """
            import resource
            query(*places(10))
            size = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
            resource.setrlimit(resource.RLIMIT_AS, (size + 2**28, size + 2**28))
            result = query(*places(22), budget=PATIENT)
            assert result.guarantee.stop.reason == "memory" and result.exact_up_to > 5
            assert any(all(answer.satisfied) for answer in result)
        """
        output(script, NUMBA_CACHE_DIR=first[0])
