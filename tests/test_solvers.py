"""What holds for every solver: its answers replay, none beats brute force, it claims no more than
is true, and its result saves, loads, diffs and renders.
"""

import functools
import pickle

import gymnasium as gym
import numpy as np
import pytest
from mazes import Maze, paying

from cfpdsl import Budget, load_result, parse, query, repair
from cfpdsl.learn import Online

pytestmark = pytest.mark.filterwarnings("ignore::cfpdsl.CfpWarning")
ROWS, HORIZON, PREFS = ("b...", "S.aE", "...P"), 7, ("G !a", "F b")
MAZE = Maze(*ROWS)
POLICY, LABELS = MAZE.heading("E"), MAZE.places | {"goal": lambda obs: obs == 7}


class Tabled(Maze):
    """It declares its probabilities."""

    def __init__(self, slip):
        super().__init__(*ROWS, pay=paying(-1), slip=slip)
        self.P = {cell: {a: effects(cell, a, slip) for a in range(4)} for cell in range(12)}


def effects(cell, action, slip):
    shares = [(slip / 4 + (1 - slip) * (taken == action), taken) for taken in range(4)]
    cells = [(share, MAZE.neighbour(cell, taken)) for share, taken in shares if share]
    return [(share, to, -1, MAZE.cells[to] in "EP") for share, to in cells]


def steered(slip):
    """The same maze, with each action as a stretch of a continuous one."""
    space = gym.spaces.Box(0, 4, (1,))
    return gym.wrappers.TransformAction(Maze(*ROWS, slip=slip), lambda a: min(int(a[0]), 3), space)


def steering(obs):
    return np.float32([POLICY[obs] + 0.5])


SMALL = {"budget": Budget(steps=30_000, seconds=None)}
SOLVERS = {
    # The call, the environment, the reference, its slip, and other arguments.
    "pareto": (query, Maze(*ROWS), POLICY, 0, {}),
    "online": (query, Maze(*ROWS), POLICY, 0, {"learner": Online(steps=3_000)}),
    "search": (query, steered(0), steering, 0, SMALL),
    "cmdp": (query, Tabled(0.1), POLICY, 0.1, {}),
    "cmdp, estimated": (query, Maze(*ROWS, slip=0.1), POLICY, 0.1, SMALL),
    "rules": (repair, Maze(*ROWS, slip=0.1), POLICY, 0.1, SMALL),
    "rules, from one start": (query, steered(0.1), steering, 0.1, SMALL),
}


@functools.cache
def solved(name):
    call, env, policy, _, options = SOLVERS[name]
    return call(env, policy, *PREFS, labels=LABELS, horizon=HORIZON, **options)


@functools.cache
def best(target, slip, cell=4, time=0, visited=""):
    """By backward induction: the best probability, and minus the fewest deviations for it."""
    visited = "".join(sorted({*visited, MAZE.cells[cell]} & {"a", "b"}))
    if MAZE.cells[cell] in "EP" or time == HORIZON:
        met = all(
            holds or not aim for holds, aim in zip(("a" not in visited, "b" in visited), target)
        )
        return float(met and cell == 7), 0.0

    def value(action):
        after = [
            (p, best(target, slip, to, time + 1, visited))
            for p, to, *_ in effects(cell, action, slip)
        ]
        cost = sum(p * onward[1] for p, onward in after) - (action != POLICY[cell])
        return round(sum(p * onward[0] for p, onward in after), 12), cost

    return max(map(value, range(4)))


def play(name, answer, seed, reference=None):
    """An episode with no cfpdsl but the agent: whether it succeeds, and its deviations."""
    _, env, policy, _, _ = SOLVERS[name]
    agent, cells, deviations, over = answer.start(reference), [env.reset(seed=seed)[0]], 0, False
    while not over and len(cells) <= HORIZON:
        action = agent(cells[-1])
        deviations += not np.array_equal(
            action, (steering if callable(policy) else POLICY.__getitem__)(cells[-1])
        )
        obs, _, over, _, _ = env.step(action)
        cells.append(obs)
    trace = [{MAZE.cells[cell]} for cell in cells]
    met = all(parse(pref).holds(trace) for pref, aim in zip(PREFS, answer.target) if aim)
    return met and cells[-1] == 7, deviations


@pytest.fixture(params=SOLVERS)
def name(request):
    return request.param


def test_its_answers_replay(name):
    result = solved(name)
    assert result.satisfying(*PREFS)
    for answer in result:
        episodes = [play(name, answer, seed) for seed in range(300 if result.random else 1)]
        success, deviations = np.mean(episodes, axis=0)
        (low, high), (fewest, most) = (answer.intervals[k] for k in ("probability", "deviations"))
        noise = 0.08 * result.random
        assert low - noise <= success <= high + noise
        assert fewest - 3 * noise <= deviations <= most + 3 * noise


def test_it_beats_no_optimum_and_claims_no_more_than_is_true(name):
    result, slip = solved(name), SOLVERS[name][3]
    for answer in result:
        probability, cost = best(answer.target, slip)
        assert answer.intervals["probability"][0] <= probability + 1e-9
        assert answer.best_probability in (None, pytest.approx(probability))
        if not result.random:
            assert answer.lower_bound <= -cost <= answer.deviations
            assert not answer.proven or answer.deviations == -cost
        assert not any(other.dominates(answer) for other in result) or result.sampled
    assert result.exact == (name in ("pareto", "cmdp")) or name == "search"
    assert (result.stopped is None) == result.exact
    for target in [(False, False), (False, True), (True, False), (True, True)] * result.exact:
        wanted = [i for i, aim in enumerate(target) if aim]
        found = max((a.probability, -a.deviations) for a in result.satisfying(*wanted))
        assert (
            found == best(target, slip)
            or found[0] >= best(target, slip)[0] - 0.01 - 1e-9 > 0 < slip
        )


def test_it_saves_loads_diffs_and_renders(name, tmp_path):
    result = solved(name)
    result.save(tmp_path / "result.json")
    for loaded in (load_result(tmp_path / "result.json"), pickle.loads(pickle.dumps(result))):
        assert (loaded, str(loaded)) == (result, str(result))
        for ours, theirs in zip(result, loaded):
            assert ours.diff().to_json() == theirs.diff().to_json()
            assert str(ours.diff(result[0])) == str(theirs.diff(loaded[0]))
    page, diff = loaded.to_html(), loaded.satisfying(*PREFS)[0].diff()
    assert all("F(b)" in view for view in (page, diff.to_markdown(), diff._repr_html_()))
    assert loaded.plot().svg.startswith("<svg")
