"""Tables, diffs, pictures, files and commands, for results in stochastic environments."""

import json
import pickle
import re
from collections import Counter
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import gymnasium as gym
import numpy as np
import pytest
from lakes import greedy, near, play
from scipy.stats import binomtest
from tables import TableEnv

from cfpdsl import Budget, load_result, query, verify
from cfpdsl.cli import main
from cfpdsl.show.words import percent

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


def test_pictures_and_the_page(result, tmp_path):
    result.plot(tmp_path / "curves.svg")
    texts = "".join(ElementTree.parse(tmp_path / "curves.svg").getroot().itertext())
    assert ("estimated" in texts) == result.sampled
    assert f"{len(result) - 1}: finish, " in texts
    for drawing in (result[-1].curve().plot(), result.draw(), result[-1].diff().draw()):
        assert ElementTree.fromstring(drawing.svg).tag.endswith("svg")


def test_a_success_and_a_failure_are_shown_with_their_shares_and_places(result):
    answer = result[-1]
    text, drawn = " ".join(str(answer.diff()).split()), answer.diff().draw().svg
    for example in answer.evaluation.examples:
        kind, share = ("success", answer.probability)
        kind, share = (kind, share) if example.succeeds else ("failure", 1 - share)
        row, column = example.episode.cells[-1]
        place = {b"H": " (hole)", b"G": " (goal)"}.get(LAKE.unwrapped.desc[row, column], "")
        assert f"{kind} ({percent(share)} of episodes)" in drawn
        assert re.search(
            re.escape(f"A {kind} ({percent(share)} of episodes)")
            + f'[^"]* {len(example.episode)} steps, in state "'
            + re.escape(f'row {row}, column {column}{place}"'),
            text,
        )
    assert text.count("With the same luck the reference") == 2
    assert "H hole" in text and " C " not in text and ">hole<" in drawn


def test_a_policys_states_are_never_arrays():
    class Slippery(TableEnv):
        def step(self, action):
            return super().step(action if self.np_random.random() < 0.9 else 0)

    line = {"next": [[2, 1], [2, 2], [2, 2]], "reward": [[0, 0]] * 3, "start": 0, "terminal": [2]}
    env = gym.wrappers.TransformObservation(Slippery(line), lambda s: np.full((5, 5), s), None)
    options = {"labels": {"place": lambda obs: int(obs[0, 0])}, "goal": "true", "horizon": 3}
    diff = query(env, lambda obs: 0, "F(place = 1)", budget=Budget(steps=2_000), **options)[
        -1
    ].diff()
    assert f"place={diff.states[0].observation[0, 0]}" in str(diff) and "array" not in str(diff)


def test_one_row_is_called_the_reference():
    result = query(LAKE, POLICY, *PREFS, horizon=60, min_probability=0.2)
    assert [answer.deviations for answer in result[:2]] == [0, 0]
    assert re.findall(r"^\d \((.*?)\)", str(result), re.M) == ["reference", "no change"]


def test_only_an_environment_whose_episodes_differ_is_called_random(result):
    assert "The environment is random. From the start of seed 0" in str(result)
    env = gym.make("FrozenLake-v1", is_slippery=False)
    steady = query(env, greedy(env), PREFS[0], model=False, budget=Budget(steps=4_000))
    assert "is random" not in str(steady)


def test_verify_gives_each_rate_with_its_interval_and_a_failing_seed():
    env, pump = gym.make("MountainCar-v0"), lambda obs: 2 * int(obs[1] >= 0)
    found = verify(env, pump, "G(x > -1.19)", "G(v < 0.08)", budget=Budget(steps=4_000))
    broken, held = str(found).splitlines()[2:4]
    hits = round(found.probabilities[0] * found.episodes)
    low, high = binomtest(hits, found.episodes).proportion_ci()
    assert f"({100 * low:.1f}-{100 * high:.1f})" in broken
    seed, step = map(int, re.search(r"seed (\d+), step (\d+): x = ", broken).groups())
    assert verify(env, pump, "G(x > -1.19)", seed=seed).fails_at == (step,)
    speeds = [obs[1] for obs in found.runs[1].observations]
    assert f"closest call: v = {max(speeds):.4g} at step {speeds.index(max(speeds))}" in held
    assert "From any start" in str(found) and "random" not in str(found)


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
