"""Diffs: their facts against replays and the definitions, and how they read."""

import json
import re
from dataclasses import replace
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from tables import TableEnv, ask, finishing_rule, load_case, small_cases

import cfpdsl
from cfpdsl import RETURN, load_result, parse, query, why_not
from cfpdsl.core.problem import Analysis
from cfpdsl.envs import Cliffwalking, Restaurant

pytestmark = pytest.mark.filterwarnings("ignore::cfpdsl.CfpWarning")


def cliff(*prefs, map="staying-safe", **options):
    env = Cliffwalking(map)
    return query(env, env.reference, *(prefs or ("F(treasure)", "G(safe)")), **options)


def views(diff):
    """Every form of a diff, each of which must be made without error."""
    assert json.loads(diff.to_json()) == diff.to_dict()
    return str(diff), diff.to_markdown(), diff._repr_html_()


@pytest.fixture(scope="module")
def results():
    return [(case, ask(case)) for case in small_cases()[:120]]


def test_the_text_of_a_diff_is_that_in_the_docs():
    page = (Path(__file__).parent.parent / "docs" / "explanations.md").read_text()
    assert f"```text\n{cliff()[-1].diff()}\n```" in page


def test_what_a_deviation_buys_is_what_following_the_reference_loses(results):
    checked = unfinished = 0
    for case, result in results:
        only = {
            k: [[row[a]] for row, a in zip(case[k], case["policy"])] for k in ("next", "reward")
        }
        finishes = finishing_rule(case | only | {"policy": [0] * len(case["policy"])})
        formulas = list(map(parse, case["prefs"]))
        for answer in result:
            for deviation in answer.diff().deviations:
                states, moves, paid = [case["start"]], [], []
                while (
                    not (moves and states[-1] in case["terminal"]) and len(moves) < case["horizon"]
                ):
                    own = len(moves) < deviation.step
                    moves.append(answer.actions[len(moves)] if own else case["policy"][states[-1]])
                    paid.append(case["reward"][states[-1]][moves[-1]])
                    states.append(case["next"][states[-1]][moves[-1]])
                trace = [set(case["labels"][state]) for state in states]
                lost = [met and not f.holds(trace) for met, f in zip(answer.satisfied, formulas)]
                assert deviation.buys == tuple(n for n, gone in zip(result.names, lost) if gone)
                assert deviation.needed_to_finish == (not finishes(states, moves, paid))
                assert deviation.buys or deviation.needed_to_finish  # or the answer is dominated
                checked, unfinished = checked + 1, unfinished + deviation.needed_to_finish
    assert checked > 100 and unfinished > 5


def test_stretches_cover_both_runs_and_agree_where_they_say(results):
    rejoined = 0
    for _, result in results:
        for a in result:
            for b in (*result, result.reference):
                diff = a.diff(b)
                views(diff)
                assert [i for s in diff.stretches for i in s.steps] == list(range(a.steps))
                assert [j for s in diff.stretches for j in s.other_steps] == list(range(b.steps))
                ours, theirs = ([*zip(x.observations, [*x.actions, None])] for x in (a, b))
                for s in diff.stretches:
                    if s.together:
                        assert [ours[i] for i in s.steps] == [theirs[j] for j in s.other_steps]
                    else:
                        assert not {ours[i] for i in s.steps} & {theirs[j] for j in s.other_steps}
                        assert s.rejoins == (ours[s.steps.stop] == theirs[s.other_steps.stop])
                        rejoined += s.rejoins
                pairs = list(zip(result.names, a.satisfied, b.satisfied))
                assert diff.gained == tuple(name for name, x, y in pairs if x and not y)
                assert diff.lost == tuple(name for name, x, y in pairs if y and not x)
    assert rejoined > 50


@pytest.mark.parametrize(
    ("pref", "trace", "step"),
    [
        ("G(a)", "a a - a", 2),
        ("G(a)", "- a", 0),
        ("G(a)", "a a", None),
        ("F(a)", "- - -", 2),
        ("F(a, within=1)", "- - a a", 1),
        ("G(a -> X(b))", "- a", 1),
        ("a U b", "a - b", 1),
        ("soft(G(a))", "a - - a", 1),
        ("soft(G(a))", "a a", None),
        ("soft(G(a -> X(b)))", "- - a", 2),
    ],
)
def test_breaks_at(pref, trace, step):
    labels = [set(word) - {"-"} for word in trace.split()]
    states = range(len(labels))
    line = {"next": [[s + 1] for s in states], "reward": [[0]] * len(labels), "start": 0}
    env = TableEnv(line | {"terminal": [states[-1]]})
    result = query(env, lambda obs: 0, pref, labels=labels.__getitem__, goal="true")
    assert result[0].diff().changes[0].answer.breaks_at == step


def test_counts_sums_and_required_formulas():
    result = cliff("soft(G(safe))", RETURN, require="F(treasure)")
    diff = result[-1].diff()
    assert (diff.gained, diff.lost) == (("soft(G(safe))",), ("return",))
    first = diff.deviations[0]
    assert (first.buys, first.margins) == (("soft(G(safe))", "F(treasure)"), (9, None))
    text = views(diff)[0]
    assert "9 violations, from step 1" in text and "soft(G(safe)) (9 fewer)" in text
    assert len(re.findall("^return", text, re.M)) == 1


def test_a_required_formula_is_compared_too():
    env = Cliffwalking()
    diff = query(env, env.reference, require="G(safe)")[0].diff()
    assert [(c.name, c.answer.satisfied, c.other.breaks_at) for c in diff.required] == [
        ("G(safe)", True, 1)
    ]
    text = views(diff)[0]
    assert text.startswith("With 2 deviations, this answer meets the required G(safe).")
    assert "required: G(safe)  no: broken at step 1" in text


def contrast(*question, **options):
    env = Cliffwalking()
    return why_not(env, env.reference, *question, **options)


def test_why_not_marks_the_action_and_the_way_to_it():
    found = contrast(6, "up", "F(treasure)")
    diff = found.diff()
    assert (diff.asked, diff.answer.observations[11], diff.answer.actions[11]) == (11, 6, 0)
    assert [d.needed_to_arrive for d in diff.deviations] == [True] * 4 + [False]
    assert [d.buys for d in diff.deviations] == [("F(treasure)",)] * 4 + [()]
    text = views(diff)[0]
    assert text.startswith("The closest run takes up at step 11 (row 0, column 6); it gains F(")
    assert "getting to step 11" in text and "up (as asked)" in text and "Taking" not in text
    assert found.summary in found._repr_html_() and "as asked" in found._repr_html_()
    assert contrast(60, "up").diff().asked == 0


def test_why_not_judges_a_run_that_gives_up_by_the_real_task():
    found = contrast(52, "down")
    assert not found.answer.finishes
    assert "it doesn't finish the task" in str(found) and "unfinished" in str(found)


@pytest.mark.parametrize(
    ("question", "options", "words"),
    [
        ((6, "up"), {"max_deviations": 1}, "happens in no run that was found. The search was not"),
        ((49, "down"), {"require": "G(safe)"}, "happens in no run under `require=`"),
        ((49, "up"), {"require": "G(!goal)"}, "no way to finish the task under `require=`"),
        ((49, "down"), {"horizon": 13}, "within 13 steps (it needs 15)"),
        ((60, "left"), {"require": "F(treasure)", "max_deviations": 1}, "that was found"),
    ],
)
def test_why_not_claims_no_more_than_it_knows(question, options, words):
    assert words in contrast(*question, **options).summary


def test_why_not_does_not_call_impossible_what_takes_more_deviations():
    env, policy = Cliffwalking(["S.G", "..."]), {0: 1, 1: 1, 3: 3, 4: 3, 5: 3}
    assert why_not(env, policy, 0, "down", horizon=9).answer.deviations == 2
    summary = why_not(env, policy, 0, "down", horizon=9, max_deviations=1).summary
    assert "finishes the task in no run that was found" in summary


def test_a_machine_written_directly(tmp_path):
    (tmp_path / "m.cfp").write_text(
        "machine toll:\n    a -> a: !safe pays -2\n    a -> a: otherwise\n"
    )
    diff = cliff(cfpdsl.load(tmp_path / "m.cfp"))[-1].diff()
    assert [d.margins for d in diff.deviations] == [(18,), (16,)]
    assert "toll (+18)" in views(diff)[0]


def test_thousands_of_deviations():
    answer = cliff("F(treasure)", map=["T" + "." * 1999 + "SG"])[-1]
    assert [d.buys for d in answer.diff().deviations] == [("F(treasure)",)] * 2000
    lines = str(answer.diff()).splitlines()
    assert (
        len(lines) < 45
        and "15-1996    diff.deviations has 1982 more deviations: left x1982" in lines
    )


def test_a_deviation_that_buys_return():
    env = Cliffwalking(["S.G", "..."])
    long_way = {0: 2, 3: 1, 4: 1, 5: 0, 1: 1}
    (deviation,) = query(env, long_way, RETURN)[-1].diff().deviations
    assert (deviation.buys, deviation.margins) == (("return",), (2,))


def test_answers_of_different_results():
    loot, careful = cliff("F(treasure)")[-1], cliff("G(safe)", "G(!did(left))")[-1]
    diff = loot.diff(careful)
    assert (diff.gained, diff.lost) == (("F(treasure)",), ("G(safe)",))
    together = [s for s in diff.stretches if s.together]
    assert [list(s.steps) for s in together] == [[19, 20]]
    assert "against the other's 2" in views(diff)[0]


def test_runs_rejoin_though_the_reference_remembers_how_they_came():
    diff = query(Cliffwalking(), cliff("F(treasure)")[-1].as_policy(), "G(safe)")[-1].diff()
    assert [(s.together, s.steps) for s in diff.stretches] == [
        (False, range(8)),
        (True, range(8, 21)),
    ]


def test_actions_without_names_are_not_taken_for_counts():
    assert "both runs: action 2" in str(ask(load_case("staying-safe"))[-1].diff())


def test_answers_of_different_environments():
    env = Restaurant()
    waiter = query(env, env.reference, 'F(left == "dirty")')[0]
    diff = cliff()[-1].diff(waiter)
    assert diff.gained == diff.lost == ()
    assert [(c.answer is None, c.other is None) for c in diff.changes] == [
        (False, True),
        (False, True),
        (True, False),
    ]
    text = views(diff)[0]
    assert "not judged" in text and "The runs start apart" in text


def test_a_loaded_answer_says_the_same(tmp_path):
    result = cliff()
    result.save(tmp_path / "r.json")
    loaded = load_result(tmp_path / "r.json")
    assert views(loaded[-1].diff()) == views(result[-1].diff())
    assert str(loaded[-1].diff(result[1])) == str(result[-1].diff(result[1]))


def test_nothing_is_guessed_without_a_table():
    answer = cliff()[-1]
    diff = replace(answer, analysis=Analysis()).diff()
    assert {(d.buys, d.needed_to_finish) for d in diff.deviations} == {(None, None)}
    assert "A deviation buys" not in views(diff)[0]


@pytest.mark.parametrize("horizon", [None, 12])
def test_a_reference_that_does_not_finish(horizon):
    env = Cliffwalking(["S.T.G"])
    result = query(
        env, lambda obs: 3 if obs == 1 else 1, "F(treasure)", goal="goal", horizon=horizon
    )
    diff = result[0].diff()
    assert [d.needed_to_finish for d in diff.deviations] == [True]
    assert "this answer finishes the task" in views(diff)[0] and "unfinished" in str(diff)


def test_the_reference_against_itself_and_an_empty_result():
    result = cliff("G(safe)", require="F(cliff)")
    assert not result
    assert views(result.reference.diff())[0].startswith("This is the same run as the reference's.")


def test_vector_rewards():
    env = gym.wrappers.TransformReward(Cliffwalking(), lambda paid: np.array([paid, 0.5]))
    diff = query(env, env.unwrapped.reference, "G(safe)", goal="goal")[-1].diff()
    assert diff.to_dict()["return_change"] == [-2, 1]
    assert "(-2, 1)" in views(diff)[0]


def test_a_long_run_with_no_grid_is_folded():
    env, policy = gym.make("CartPole-v1"), lambda o: int(o @ [0.1, 0.5, 10, 2] > 0)
    result = query(env, policy, "F(did(left) & X(did(left) & X(did(left))))", horizon=150)
    diff = result[-1].diff()
    assert [d.buys for d in diff.deviations] == [result.names] and diff.answer.steps == 150
    lines = views(diff)[0].splitlines()
    assert len(lines) < 25 and max(map(len, lines)) <= 100


def test_a_diff_with_nothing_found_says_so():
    diff = cliff("F(treasure)", "G(!cliff)", horizon=16)[-1].diff()
    assert "No change to it was found that does better on F(treasure)." in views(diff)[0]
    assert "No change" not in str(cliff()[0].diff())


def test_states_are_in_the_variables_of_the_preference_and_margins_are_shown():
    env, pump = gym.make("MountainCar-v0"), lambda obs: 2 * int(obs[1] >= 0)
    result = query(env, pump, "G(v < 0.05)", "G(x > -2)", max_deviations=0)
    x, v = np.transpose(result[0].observations)
    first, text = np.argmax(v >= 0.05), " ".join(views(result[0].diff())[1].split())
    assert f"broken at step {first} (v = {v[first]:.4g}, x = {x[first]:.4g})" in text
    assert f"worst: v = {v.max():.4g} at step {v.argmax()}" in text
    assert f"closest call: x = {x.min():.4g} at step {x.argmin()}" in text


@pytest.mark.parametrize(
    ("show", "words"),
    [
        (lambda obs: np.full((5, 5), obs), "(edge)"),
        (lambda obs: np.array([obs / 8, 0.5]), "(edge, obs[0] = 6.125, obs[1] = 0.5)"),
    ],
)
def test_a_state_is_never_an_array_or_bare_floats(show, words):
    case = load_case("staying-safe")
    states = {show(obs).tobytes(): obs for obs in range(72)}
    env = gym.wrappers.TransformObservation(TableEnv(case), show, None)
    labels = {"edge": lambda obs: states[obs.tobytes()] == 49}
    policy = lambda obs: case["policy"][states[obs.tobytes()]]  # noqa: E731
    text = views(query(env, policy, "G(!edge)", labels=labels, horizon=30)[-1].diff())[0]
    assert words in text and "array" not in text and not re.search(r"\(\d+\.\d+, ", text)


def test_a_run_that_doubles_back_has_a_map_for_each_leg():
    text = str(cliff("F(treasure)", map=["T.S.G"])[-1].diff())
    assert "steps 0-2" in text and "steps 2-6" in text
    assert "T@  <*S<* .  G" in text and "T>  > S>  > G@" in text


def test_users_text_stays_text():
    from markdown_it import MarkdownIt

    name = "<b>*a*|`b` [c](d) _e_ &amp; $f$ \\"
    env = Cliffwalking()
    env.describe = lambda obs: f"\x1b[31m{obs}\n{name}"
    text, markdown, html = views(query(env, env.reference, parse("G(safe)").named(name))[-1].diff())
    assert "\x1b" not in text + markdown + html and "<b>" not in html
    shown = MarkdownIt("commonmark").enable("table").render(markdown)
    assert "<td>&lt;b&gt;*a*|`b` [c](d) _e_ &amp;amp; $f$ \\</td>" in shown


def test_only_an_answer_is_compared():
    with pytest.raises(cfpdsl.Error, match=r"such as `result\[0\]`"):
        cliff()[-1].diff(0)
