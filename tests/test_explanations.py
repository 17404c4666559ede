"""What a result says about itself, and the narrower questions."""

import itertools
import random
import re
from dataclasses import replace
from typing import get_args

import pytest
from gymnasium.wrappers import TimeLimit, TransformReward
from tables import SnapshotEnv, TableEnv, arguments, ask, load_case

from cfpdsl import CfpWarning, Error, F, G, X, props, query, soft, verify, why_not
from cfpdsl.answers.result import Result
from cfpdsl.core.guarantee import Doubt, Guarantee, Reason, Stop
from cfpdsl.core.problem import Analysis
from cfpdsl.envs import Cliffwalking

safe, treasure = props("safe treasure")


def on(name, *prefs, **options):
    env = Cliffwalking(name)
    return query(env, env.reference, *prefs, **options)


def test_the_table_has_a_row_for_each_answer_and_names_its_rule():
    result = on("staying-safe", F(treasure).named("loot"), G(safe | X(safe)))
    lines = str(result).splitlines()
    assert lines[0].split()[:2] == ["answer", "loot"]
    assert lines[4].split() == ["2", "yes", "yes", "4", "21", "-21", "terminates"]
    assert "Exact. Horizon: 30 steps." in lines
    assert result.rule in str(result)


def claiming(result, guarantee, **changes):
    """The same answers, with another guarantee and no model."""
    solution = replace(result.solution, guarantee=guarantee, analysis=Analysis())
    return Result(replace(result.problem, **changes), solution)


@pytest.mark.parametrize("reason", get_args(Reason))
def test_a_result_that_stopped_says_why_and_calls_nothing_impossible(reason):
    stop = Stop(reason, 1200, "an old file says so" * (reason == "recorded"))
    result = claiming(on("unsafe-treasure", F(treasure), G(safe)), Guarantee(1, stop))
    text = str(result)
    assert f"Exact only up to 1 deviation: {result.stopped}." in text
    assert len(result.stopped.split()) > 2 and "{" not in result.stopped
    assert "can't" not in text and "impossible" not in text.replace("not proven impossible", "")
    assert f"{result[-1].deviations}; at least 2" in text


@pytest.mark.parametrize(
    ("doubt", "words"),
    [
        (Doubt("determinism"), ["random generator", "`deterministic=True`"]),
        (Doubt("markov", ("env.fuel",)), ["`env.fuel`, which varies", "`state=`"]),
        (Doubt("current"), ["out of date", "`recheck=True`"]),
    ],
)
def test_a_doubt_names_the_argument_that_settles_it_but_not_to_a_reader(doubt, words):
    result = claiming(on("unsafe-treasure", F(treasure), G(safe)), Guarantee(-1, None, (doubt,)))
    assert all(part in str(result) for part in words) and "can't" not in str(result)
    assert words[0] in result.to_html() and words[1] not in result.to_html()


def test_every_result_says_which_question_it_answers():
    result = on("staying-safe", G(safe), seed=3)
    assert "From the start of seed 3, runs must" in str(result) and "alone" not in str(result)
    late = claiming(result, result.guarantee, question="hindsight")
    assert "In hindsight, with the luck of seed 3" in str(late)
    for text in (str(late), " ".join(str(late[-1].diff()).split()), late.to_html()):
        assert "holds for that episode alone" in text


def test_finding_nothing_is_the_headline():
    result = on("staying-safe", F(treasure), "G !cliff", horizon=16)
    headline = "No change to the reference was found that satisfies F(treasure)."
    assert str(result).startswith(headline) and f"<h1>{headline}</h1>" in result.to_html()
    assert str(on("staying-safe", "G !cliff")).startswith("answer")


def test_a_requirement_is_advised_only_if_it_can_be_used():
    case = load_case("staying-safe")
    case["reward"][60] = [-5, *case["reward"][60][1:]]
    (advised,) = re.findall('require="(.*)"', str(ask(case, "G safe")))
    assert all(min(a.run.rewards) == -1 for a in ask(case, "G safe", require=advised))
    inner = TableEnv(case)
    timed = ask(case, "G safe", env=TransformReward(inner, lambda paid: paid - inner.time % 2 / 10))
    assert "pays worse than any" in str(timed) and "require=" not in str(timed)


def test_answers_compare_by_value():
    first, second = (on("staying-safe", F(treasure), G(safe)) for _ in range(2))
    assert first == second
    assert len({*first, *second}) == 4
    assert first.reference == first[0]
    assert first.satisfying(F(treasure), "G safe") == [first[3]]
    assert first.satisfying(1) == [first[1], first[3]]
    forced = on("staying-safe", F(treasure), G(safe), require="F did(left)")
    assert first[3].dominates(forced[-1])
    assert not first[3].dominates(first[3])
    with pytest.raises(Error, match="different preferences"):
        first[0].dominates(on("staying-safe", G(safe))[0])
    with pytest.raises(Error, match="not one of this query's preferences"):
        first.satisfying("G cliff")


@pytest.mark.parametrize(
    ("name", "prefs", "options", "cause", "words"),
    [
        (
            "unsafe-treasure",
            ["F treasure", "G safe"],
            {},
            "environment",
            "on this map, not in logic",
        ),
        ("unsafe-treasure", ["F treasure", soft(G(safe))], {}, "environment", "not in logic"),
        ("staying-safe", ["F !safe", "G safe"], {}, "logic", "in any environment"),
        ("staying-safe", ["F !safe"], {"require": "G safe"}, "logic", "require="),
        ("staying-safe", ["G(reward > -100)"], {}, "logic", "false in the first state"),
        ("staying-safe", ["F treasure"], {"horizon": 16}, "horizon", "horizon of 21"),
        ("staying-safe", ["F cliff"], {}, "unfinished", "not finishing the task"),
        ("staying-safe", ["G(goal -> X safe)"], {}, "strong-next", "WX"),
        ("staying-safe", ["F treasure"], {"max_deviations": 1}, "budget", "not proven impossible"),
    ],
)
def test_each_cause_of_absence(name, prefs, options, cause, words):
    result = on(name, *prefs, **options)
    (conflict,) = result.conflicts
    assert (conflict.cause, conflict.names) == (cause, result.names)
    assert words in conflict.text
    assert conflict.text in str(result)


@pytest.mark.parametrize("kind", [TableEnv, SnapshotEnv])
def test_the_horizon_needed_is_the_least_that_works(kind):
    case = load_case("fear-of-the-void")
    (conflict,) = ask(case, "G(!safe -> X safe)", env=kind(case), horizon=14).conflicts
    for horizon, count in ((conflict.horizon, 2), (conflict.horizon - 1, 1)):
        assert len(ask(case, "G(!safe -> X safe)", horizon=horizon)) == count


def test_the_horizon_needed_is_found_past_a_time_limit_wrapper():
    case = load_case("grid20-3")
    env = TimeLimit(TableEnv(case), 22)
    result = ask(case, "F(a & F b)", env=env, horizon=None)
    needed = result.conflicts[0].horizon
    assert (result.horizon, env._max_episode_steps) == (22, 22)
    assert [len(ask(case, "F(a & F b)", horizon=h)) for h in (needed - 1, needed)] == [1, 2]


def test_conflicts_are_exactly_the_minimal_unmet_sets():
    case, rng = load_case("grid20-10"), random.Random(0)
    for horizon in (31, 45, 60):
        result = ask(case, *rng.sample(case["prefs"], 5), horizon=horizon)
        subsets = [s for n in range(6) for s in itertools.combinations(result.names, n)]
        unmet = [set(s) for s in subsets if not result.satisfying(*s)]
        minimal = [s for s in unmet if not any(other < s for other in unmet)]
        assert [set(conflict.names) for conflict in result.conflicts] == minimal


def test_an_empty_result_says_why():
    result = on("staying-safe", F(treasure), require="F cliff")
    assert (len(result), result.exact) == (0, True)
    with pytest.raises(IndexError, match="not finishing the task"):
        result[-1]


def test_a_failure_at_the_last_step_alone_suggests_the_weak_next():
    case = load_case("staying-safe")
    case["labels"][71] = ["goal"]  # so the last state is not safe
    result = ask(case, "G(safe | X safe) | F treasure")
    assert "only because X is false" not in str(result)
    result = ask(case, "G(safe | X safe) | F treasure", "G(safe | WX safe)")
    assert "Answer 1 fails G(safe | X(safe)) | F(treasure) only because X is false" in str(result)


def test_names_stay_text_on_a_terminal():
    assert "\x1b" not in str(on("unsafe-treasure", F(treasure).named("\x1b[2J"), G(safe)))


def test_an_agent_in_an_unknown_state_follows_the_reference_and_says_so_once():
    case = load_case("staying-safe")
    case["policy"] = dict(enumerate([*case["policy"], 3, 2]))
    case["labels"] += [[], []]
    agent = ask(case)[-1].start()
    with pytest.warns(CfpWarning, match="never seen") as caught:
        assert [agent(72), agent(73)] == [3, 2]
    assert len(caught) == 1


def test_verify_gives_the_step_of_each_failure():
    env = Cliffwalking("staying-safe")
    found = verify(env, env.reference, G(safe), "G !cliff", F(treasure), "G(safe | WX safe)")
    assert (found.satisfied, found.fails_at) == ((False, True, False, False), (1, None, 13, 4))
    assert not found
    assert "step 1: row 5, column 1" in str(found)
    assert found.to_dict()["preferences"][0]["fails_at"] == 1
    assert verify(env, env.reference, "G !cliff", "F goal")
    assert not verify(env, lambda obs: 0, "F goal")
    case = load_case("staying-safe")
    with pytest.warns(CfpWarning, match="lava"):
        verify(TableEnv(case), case["policy"], "G !lava", **arguments(case))


def test_why_not_gives_the_closest_run_with_that_action():
    env = Cliffwalking("staying-safe")
    for state in (52, lambda obs: obs == 52):
        up = why_not(env, env.reference, state, "up", G(safe))
        assert (up.finishes, up.answer.deviations, up.answer.steps) == (True, 1, 15)
        assert up.answer.actions[up.answer.observations.index(52)] == 0
    down = why_not(env, env.reference, 52, 2)
    assert (down.finishes, down.answer.total_reward) == (False, -105)
    assert "no way to finish" in str(down)
    assert "already does" in str(why_not(env, env.reference, 52, "right"))
    assert why_not(env, env.reference, treasure, "up").answer.deviations == 5
    with pytest.warns(CfpWarning, match="state 999"):
        assert why_not(env, env.reference, 999, "up").answer is None
