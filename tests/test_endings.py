"""Which runs finish the task: the result is right, or the query is refused."""

import random

import gymnasium as gym
import pytest
from mazes import Maze, paying, shaped, summary

from cfpdsl import SURVIVE, Budget, Error, over_starts, query, why_not

pytestmark = pytest.mark.filterwarnings("ignore::cfpdsl.CfpWarning")
FORK = ".....", ".###.", "S.m.E", "P####"
"""The reference crosses m. One deviation jumps into the pit, and two go round."""
ROUND = [((False,), 0), ((True,), 2)]
STYLES = {
    "sparse": paying(0, exit=1),
    "dense": paying(-1),
    "costly pit": paying(-1, pit=-50),
    "free pit": paying(-1, exit=10, pit=0),
    "both": paying(-1, exit=10, pit=-10),
    "step bonus": paying(0.1, exit=10),
    "shaped": shaped(10),
}


def generated(rng, pay):
    while True:
        cells = rng.sample("SEPPab###" + "." * 16, 25)
        maze = Maze(*("".join(cells[i : i + 5]) for i in range(0, 25, 5)), pay=pay)
        if all(maze.distances(kind).get(cells.index("S"), 0) > 1 for kind in "EP"):
            return maze


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("aim", "EP")
def test_generated_mazes_get_the_true_goals_front_or_a_refusal(style, aim):
    if (style, aim) == ("dense", "P"):
        pytest.skip("nothing at all tells this pit from an exit")
    rng, answered = random.Random(f"{style} {aim}"), 0
    for _ in range(25):
        maze = generated(rng, STYLES[style])
        if maze.cells.index("S") not in maze.distances("E"):
            continue
        prefs, options = ("G !a", "F b"), {"policy": maze.heading(aim)}
        exit = {"out": lambda obs, maze=maze: maze.cells[obs] == "E"}
        truth = maze.ask(*prefs, goal="out", labels=exit, **options)
        try:
            result = maze.ask(*prefs, **options)
        except Error as error:
            assert "goal=" in str(error)
        else:
            assert list(result) == list(truth)
            answered += 1
    assert answered >= (0 if aim == "P" else 5 if style in ("dense", "free pit") else 25)


def test_an_ending_that_may_be_a_pit_is_shown_with_the_goal_for_each_reading():
    with pytest.raises(Error) as caught:
        Maze(*FORK).ask("G !m")
    assert all(part in str(caught.value) for part in ("state 14", "state 15", "goal='obs = 14'"))
    assert summary(Maze(*FORK).ask("G !m", goal="obs = 14")) == ROUND
    assert summary(Maze(*FORK).ask("G !m", goal="true")) == [((False,), 0), ((True,), 1)]


def test_an_ambiguous_ending_that_changes_nothing_is_no_reason_to_refuse():
    assert summary(Maze(*FORK).ask("F m")) == [((True,), 0)]


@pytest.mark.parametrize("as_function", [False, True])
def test_a_label_named_goal_decides_even_where_the_reference_never_gets_there(as_function):
    maze = Maze(*FORK)
    labels = {"goal": lambda obs: obs == 14, **maze.places}
    given = (lambda obs: [n for n, test in labels.items() if test(obs)]) if as_function else labels
    result = query(maze, maze.heading("P"), "G !m", labels=given, horizon=30)
    assert {answer.observations[-1] for answer in result} == {14}
    assert (result.reference.finishes, result.exact) == (False, True)


def test_a_step_bonus_is_no_reason_to_stall():
    assert summary(Maze("S.m.E", pay=paying(0.1, exit=10)).ask("G !m")) == [((False,), 0)]


def test_equal_positive_rewards_ask_to_last_as_long_unless_an_ending_pays_a_bonus():
    rows = "S....P", "e#####", "E#####"
    slow = Maze(*rows, pay=paying(1)).ask("F e & F(last & !e)", policy=Maze(*rows).heading("P"))
    assert [(a.deviations, a.steps) for a in slow] == [(0, 5), (1, 7)]
    rich = Maze(*rows, pay=paying(1, exit=9)).ask("F(obs = 12)", policy=lambda obs: 0)
    assert [(a.deviations, a.steps) for a in rich] == [(0, 30), (2, 2)]


def test_a_second_exit_finishes_if_it_pays_a_bonus_like_the_first():
    assert summary(Maze(*FORK, pay=paying(-1, exit=10, pit=10)).ask("G !m"))[-1] == ((True,), 1)
    with pytest.raises(Error, match="paying 2"):
        Maze(*FORK, pay=paying(-1, exit=10, pit=2)).ask("G !m")


def test_a_final_reward_is_no_bonus_if_some_other_step_pays_as_much():
    def pay(maze, old, new):
        return {"E": 5, "P": 5, "c": 5}.get(maze.cells[new], -1)

    with pytest.raises(Error, match="goal="):
        Maze("..c..", *FORK[1:], pay=pay).ask("G !m")


def test_a_declared_task_holds_whatever_the_reference_does():
    lake = gym.make("FrozenLake-v1", is_slippery=False)
    result = query(lake, lambda obs: 1, "F(col = 3)")
    assert [(a.deviations, a.observations[-1]) for a in result] == [(3, 15)]

    class Lasting(Maze):
        default_goal = SURVIVE

    assert [a.steps for a in Lasting(*FORK, pay=paying(0, exit=1)).ask("G !m")] == [30]


def test_why_not_and_over_starts_keep_the_same_rule():
    maze = Maze(*FORK, pay=paying(0.1, exit=10))
    assert not why_not(maze, maze.heading("E"), 10, 2, horizon=30).finishes
    starts = over_starts(maze, maze.heading("E"), "G !m", labels=maze.places, horizon=30, seeds=2)
    assert starts.shares[0].mean_deviations == 2


@pytest.mark.parametrize("style", ["sparse", "shaped", "step bonus", "dense"])
def test_under_noise_success_is_reaching_the_true_exit(style):
    maze = Maze(*FORK, pay=STYLES[style], slip=0.1)
    try:
        answer = maze.ask("G !m", budget=Budget(steps=20_000)).satisfying(0)[0]
    except Error as error:
        assert style == "dense" and "goal=" in str(error)
        return
    successes = 0
    for seed in range(400):
        (obs, _), agent, seen = maze.reset(seed=seed), answer.start(), ""
        while len(seen) < 30 and not seen.endswith(("E", "P")):
            obs = maze.step(agent(obs))[0]
            seen += maze.cells[obs]
        successes += seen.endswith("E") and "m" not in seen
    assert successes / 400 == pytest.approx(answer.probability, abs=0.07)
