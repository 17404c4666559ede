"""Diffs, pictures, pages, files and commands, for results in random environments."""

import json
import pickle
from collections import Counter
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import gymnasium as gym
import pytest
from lakes import greedy, near, play

from cfpdsl import Budget, CfpWarning, Error, explore, load_model, load_result, query
from cfpdsl.answers.words import percent
from cfpdsl.cli import main
from cfpdsl.store import from_data, to_data

LAKE = gym.make("FrozenLake-v1")
POLICY = greedy(LAKE)
PREFS = "G !(row == 1 & col == 2)", "F(row == 0 & col == 3)"


@pytest.fixture(scope="module", params=["exact", "sampled"])
def result(request):
    options = {}
    if request.param == "sampled":
        options = {"model": False, "budget": Budget(steps=16_000)}
    return query(LAKE, POLICY, *PREFS, horizon=60, **options)


def test_no_probability_is_rounded_to_certainty():
    shown = map(percent, [0, 1e-6, 0.5, 0.9996, 1])
    assert list(shown) == ["0%", "<0.1%", "50.0%", ">99.9%", "100%"]


def test_the_diff_accounts_for_every_deviation(result):
    answer = result[-1]
    states = answer.diff().states
    visits = [difference.visits for difference in states]
    assert visits == sorted(visits, reverse=True)
    assert sum(visits) == pytest.approx(answer.deviations)
    names = ["left", "down", "right", "up"]
    assert all(d.other_action == names[POLICY[d.observation]] != d.action for d in states)
    assert answer.diff(answer).states == result.reference.diff().states == ()
    assert states[0].state in str(answer.diff())
    assert states[0].state in answer.diff().to_markdown()
    assert json.loads(answer.diff().to_json())["states"][0]["visits"] == visits[0]


def test_the_diff_names_what_is_required():
    answer = query(LAKE, POLICY, require=PREFS[1], horizon=30)[0]
    assert "finishes with F(row = 0 & col = 3) satisfied in" in str(answer.diff())


def test_visits_are_those_of_real_episodes():
    answer = query(LAKE, POLICY, *PREFS)[-1]
    first, counts = answer.diff().states[0], []
    for seen, *_ in play(LAKE, answer, POLICY, 120):
        agent = answer.start(seed=0)
        counts.append(Counter((obs, agent(obs)) for obs in seen[:-1])[first.observation, 3])
    assert first.action == "up"
    assert near(first.visits, counts)


def test_saving_and_pickling_keep_everything(result, tmp_path):
    result.save(tmp_path / "lake.json")
    for copy in (load_result(tmp_path / "lake.json"), pickle.loads(pickle.dumps(result))):
        assert (copy, str(copy), copy.exact) == (result, str(result), result.exact)
        assert str(copy[-1].diff()) == str(result[-1].diff())
        assert (copy[-1].intervals, copy[-1].curve()) == (result[-1].intervals, result[-1].curve())
        ours, theirs = copy[-1].start(seed=1), result[-1].start(seed=1)
        seen = result[-1].observations[:-1]
        assert list(map(ours, seen)) == list(map(theirs, seen))
    assert pickle.loads(pickle.dumps(result[-1])) == result[-1]


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data["model"].update(words=data["model"]["words"][:3]),
        lambda data: data["model"].update(next=data["model"]["first"]),
        lambda data: data["model"].update(chance=data["model"]["reward"]),
        lambda data: data["answers"][0].update(probability=1.5),
        lambda data: data["answers"][0].update(plans=[]),
        lambda data: data.update(horizon=None),
        lambda data: data.update(exact=not data["exact"]),
    ],
)
def test_a_damaged_file_is_refused(result, damage):
    data = json.loads(json.dumps(to_data(result)))
    damage(data)
    with pytest.raises(Error, match="damaged"):
        from_data(data)


def test_pictures_and_the_page(result, tmp_path):
    result.plot(tmp_path / "curves.svg")
    texts = "".join(ElementTree.parse(tmp_path / "curves.svg").getroot().itertext())
    assert ("estimated" in texts) == result.sampled
    assert f"{len(result) - 1}: finish, " in texts
    for drawing in (result[-1].curve().plot(), result.draw(), result[-1].diff().draw()):
        assert ElementTree.fromstring(drawing.svg).tag.endswith("svg")
    page = result.to_html()
    assert percent(result[-1].probability) in page
    assert page.count("of those to the state") == sum(a.deviations > 0 for a in result)


def test_a_file_of_the_first_format_still_loads():
    loaded = load_result(Path(__file__).parent / "fixtures/v1/lake.json")
    fresh = query(LAKE, POLICY, *PREFS, horizon=60)
    assert (loaded.exact, loaded.names) == (True, fresh.names)
    for ours, theirs in zip(loaded, fresh, strict=True):
        assert ours.target == theirs.target
        figures = [(a.probability, a.deviations, *a.probabilities) for a in (ours, theirs)]
        assert figures[0] == pytest.approx(figures[1], rel=1e-3)
    assert list(map(loaded[-1].start(seed=1), loaded[-1].observations[:4])) == list(
        loaded[-1].actions[:4]
    )


def test_the_command_line(tmp_path, monkeypatch, capsys):
    def run(*words):
        with pytest.raises(SystemExit) as ended:
            main(list(words))
        return SimpleNamespace(returncode=ended.value.code, stdout=capsys.readouterr().out)

    monkeypatch.chdir(tmp_path)
    (tmp_path / "policy.json").write_text(json.dumps(POLICY))
    asked = (
        "--env=FrozenLake-v1",
        "--policy",
        "policy.json",
        "--pref",
        PREFS[0],
        "--min-probability",
    )
    summary = json.loads(run("query", *asked, "0.74", "--json", "--save", "lake.json").stdout)
    assert [answer["probability"] for answer in summary["answers"]] == [pytest.approx(0.74)]
    assert "finishes in 74.0% of episodes" in run("diff", "lake.json", "last").stdout
    assert [run("verify", *asked, least).returncode for least in ("0.6", "0.7")] == [0, 1]


def test_an_estimated_model_is_loaded_and_not_sampled_again(tmp_path):
    path, labels = tmp_path / "lake.json", {"thin": lambda obs: obs == 6}
    options = {"labels": labels, "budget": Budget(steps=2_000)}
    saved = explore(LAKE, POLICY, horizon=30, model=False, **options)
    saved.save(path)
    loaded = load_model(path, LAKE, POLICY, **options)
    assert loaded.survey.sampler.steps == 0
    ours, theirs = loaded.query("G !thin"), saved.query("G !thin")
    assert (ours.horizon, ours.exact) == (30, False)
    assert ours.curve(0).points == theirs.curve(0).points
    assert loaded.query(horizon=40).horizon == 40
    for env, policy in [(LAKE, [1] * 16), (gym.make("FrozenLake-v1", success_rate=0.8), POLICY)]:
        with pytest.warns(CfpWarning, match="sampled again"):
            assert load_model(path, env, policy, **options).survey.sampler.steps > 0


def test_a_declared_model_is_tested_again_on_loading(tmp_path):
    path = tmp_path / "lake.json"
    explore(LAKE, POLICY, horizon=20).save(path)
    other = gym.make("FrozenLake-v1", success_rate=0.8)
    loaded = load_model(path, other, POLICY).query()
    assert (loaded, loaded.exact) == (query(other, POLICY, horizon=20), True)
    explore(LAKE, POLICY, horizon=20, model=LAKE.unwrapped.P, budget=Budget(steps=2_000)).save(path)
    with pytest.raises(Error, match="Pass that again"):
        load_model(path, LAKE, POLICY)
