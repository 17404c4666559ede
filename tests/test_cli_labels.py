"""`cfpdsl labels` lists what a query accepts."""

import json
from pathlib import Path

import gymnasium as gym
import pytest

from cfpdsl import verify
from cfpdsl.cli import main


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)

    def run(*words, code=0):
        with pytest.raises(SystemExit) as stop:
            main(["labels", *words])
        assert stop.value.code == code
        return capsys.readouterr()[bool(code)]

    return run


@pytest.mark.filterwarnings("ignore::cfpdsl.CfpWarning")
@pytest.mark.parametrize("name", ["CartPole-v1", "Taxi-v4", "Blackjack-v1", "cfpdsl/Restaurant-v0"])
def test_all_that_is_listed_can_be_asked(run, name):
    found = json.loads(run("--env", name, "--json"))
    atoms = [f"did({action})" for action in found["actions"]]
    for label in found["labels"]:
        first = label["values"].replace(",", " ").split()[0]
        form = {"true": "{}", "number": "{} > 0", "whole": "{} > 0"}.get(first, f"{{}} = {first}")
        atoms.append(form.format(label["name"]))
    assert len(atoms) > 7
    prefs = [f"G({atom} | !({atom}))" for atom in atoms]
    assert verify(gym.make(name), lambda obs: 0, *prefs, horizon=3, seed=0)


def test_the_listing_of_a_stock_environment(run):
    lines = [" ".join(line.split()) for line in run("--env", "CliffWalking-v1").splitlines()]
    assert "col 0 to 11 from 0 at the left" in lines
    assert "cliff true or false (of a step) a fall, which leads back to the start" in lines
    assert lines[-3:] == [
        "Actions: up, right, down, left.",
        "Task: terminate where goal holds, with no cliff.",
        "Start of seed 0: row 3, column 0.",
    ]


def test_labels_of_ones_own(run):
    Path("listed.py").write_text(
        "more = {'row': lambda obs: obs / 4, 'odd\\x1b': lambda obs: obs % 2 == 1}\n"
        "instead = lambda obs: ['home'] * (obs == 0)\n"
    )
    lake = "--env", "FrozenLake-v1", "--env-arg", "is_slippery=false", "--labels"
    found = json.loads(run(*lake, "listed.py:more", "--json"))["labels"]
    kinds = {label["name"]: (label["values"], label["meaning"]) for label in found}
    assert (kinds["row"], kinds["col"][0]) == (("number", ""), "0 to 3")
    assert "\x1b" not in run(*lake, "listed.py:more")
    text = run(*lake, "listed.py:instead")
    assert "home" in text and "hole" not in text and "only those seen" in text


def test_an_unknown_id(run):
    assert "Did you mean 'CartPole-v1'" in run("--env", "Cartpole-v1", code=1)
