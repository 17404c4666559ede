"""Numeric atoms and the past, from an environment to its answers."""

import math

import gymnasium as gym
import pytest
from mazes import Maze, paying, summary

from cfpdsl import Error, explore, parse, query, verify

pytestmark = pytest.mark.filterwarnings("ignore::cfpdsl.CfpWarning")
ROWS = "k....", ".....", "S.d.E"
HEIGHT = {"height": lambda obs: (2 - obs // 5) / 4, "column": lambda obs: obs % 5}


class Counted(Maze):
    steps = 0

    def step(self, action):
        Counted.steps += 1
        return *super().step(action)[:4], {"cost": float(self.cells[self.cell] == "d")}


@pytest.mark.parametrize(
    ("numeric", "test"),
    [
        ("height > 0.3", lambda obs: obs < 5),
        ("height = 0.25", lambda obs: 5 <= obs < 10),
        ("column >= 3 & height > 0", lambda obs: obs in (3, 4, 8, 9)),
        ("abs(column - 8 * height) < 0.5 & obs < 9", lambda obs: obs in (4, 7)),
    ],
)
def test_a_comparison_is_the_label_that_it_spares(numeric, test):
    maze = Maze(*ROWS)
    plain = maze.ask("F here", labels={"here": test})
    assert list(maze.ask(f"F({numeric})", labels=HEIGHT)) == list(plain)
    assert plain[-1].deviations > 0


def test_a_model_explored_once_answers_any_threshold():
    maze = Counted(*ROWS)
    model = explore(maze, maze.heading("E"), labels=HEIGHT, horizon=12)
    for text, deviations in [("height > 0.1", 1), ("height > 0.4", 2), ("obs < 1", 2)]:
        before, result = Counted.steps, model.query(f"F({text})")
        assert (result[-1].deviations, result.exact) == (deviations, True)
        assert Counted.steps - before <= 4 + sum(answer.steps for answer in result)
    assert summary(model.query('G !(info["cost"] > 0)')) == [((False,), 0), ((True,), 1)]


def test_a_trace_keeps_numbers_as_numbers():
    trace = Maze(*ROWS).ask("F k", labels=HEIGHT)[-1].trace
    assert [letter.numbers["height"] for letter in trace[:3]] == [0, 0.25, 0.5]
    assert not any("height" in label for letter in trace for label in letter)
    assert parse("F(height > 0.49)").holds(trace) and not parse("F(height > 0.5)").holds(trace)


def test_a_variable_that_reset_lacks_does_not_fail_a_preference_in_silence():
    maze = Counted(*ROWS)
    with pytest.raises(Error, match="`reset` gives no info"):
        maze.ask('G(info["cost"] <= 0)')
    assert summary(maze.ask('WX G(info["cost"] <= 0)'))[-1] == ((True,), 1)


def test_nan_is_an_error_that_names_the_step():
    maze, labels = Maze(*ROWS), {"x": lambda obs: math.nan if obs == 12 else 0.0}
    for ask in (query, verify):
        with pytest.raises(Error, match="x is NaN at step 2"):
            ask(maze, maze.heading("E"), "G(x < 1)", labels=labels, horizon=9)
    assert maze.ask("F k", labels=labels).exact
    with pytest.raises(Error, match="x is NaN"):
        explore(maze, maze.heading("E"), labels=labels, horizon=9).query("G(x < 1)")


def test_what_gives_no_number_is_not_compared():
    with pytest.raises(Error, match="gives no number"):
        Maze(*ROWS).ask("F(k > 0)")
    with pytest.raises(Error, match="Did you mean 'height'"):
        Maze(*ROWS).ask("F(heigth > 0)", labels=HEIGHT)


def test_one_part_of_an_action_and_the_reward_are_variables():
    maze = Maze(*ROWS, pay=paying(-1, exit=10))
    space = gym.spaces.MultiDiscrete([2, 2])
    env = gym.wrappers.TransformAction(maze, lambda a: 2 * a[0] + a[1], space)
    policy = [divmod(action, 2) for action in maze.heading("E")]
    result = query(env, policy, "F(action[0] = 1 & reward > 0)", horizon=9)
    assert (result[-1].deviations, tuple(result[-1].actions[-1])) == (1, (1, 0))


def test_the_past_in_a_query():
    maze = Maze(*ROWS)
    past = maze.ask("F d", "G(d -> once(k))", "soft(G(obs > 10 -> previously(obs < 10)))")
    future = maze.ask("F d", "!d W k", "soft(G(X(obs > 10) -> obs < 10))")
    assert [(a.scores, a.deviations) for a in past] == [(a.scores, a.deviations) for a in future]
