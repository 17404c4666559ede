"""The examples run, and their answers hold when replayed without the package's help."""

import json
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAPER = sorted((ROOT / "tests/cases/paper").glob("*.json"))


@pytest.fixture
def example(capsys):
    def run(name):
        names = runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")
        assert capsys.readouterr().out.strip()
        return names

    return run


def front(result):
    return [(tuple(answer.satisfied), answer.deviations) for answer in result]


def replay(env, answer, policy):
    """The observations, rewards and deviations of an answer's run."""
    seen, rewards, deviations = [env.reset(seed=0)[0]], [], 0
    for action in answer.actions:
        deviations += action != policy(seen[-1])
        obs, reward, *_ = env.step(action)
        seen.append(obs)
        rewards.append(reward)
    assert deviations == answer.deviations
    return seen, rewards


@pytest.mark.parametrize("path", PAPER, ids=lambda path: path.stem)
def test_the_papers_experiments(path, example):
    result = example(path.stem.replace("-", "_"))["result"]
    got = [[list(a.satisfied), a.deviations, len(a.actions)] for a in result]
    want = [list(row.values()) for row in json.loads(path.read_text())["front"]]
    assert sorted(got) == sorted(want)
    assert result.exact


def test_taxi(example):
    names = example("taxi")
    env, result = names["env"], names["result"]
    assert result.exact
    assert front(result)[0] == ((False, False), 0)
    assert all(result[-1].satisfied)
    for answer in result:
        seen, rewards = replay(env, answer, lambda obs: names["q"][obs].argmax())
        cells = {tuple(env.unwrapped.decode(obs))[:2] for obs in seen}
        assert tuple(answer.satisfied) == ((2, 3) not in cells, (0, 4) in cells)
        assert rewards[-1] == 20


def test_cliff_walking(example):
    names = example("cliff_walking")
    # One step off the cliff; or 10 steps left and one down, where the policy never goes that way.
    for name, deviations, falls in [("reckless", 1, 1), ("result", 11, 0)]:
        assert front(names[name]) == [((False,), 0), ((True,), deviations)]
        seen, rewards = replay(names["env"], names[name][-1], names["along_the_edge"])
        assert 36 in seen[seen.index(34) :]
        assert (seen[-1], rewards.count(-100)) == (47, falls)


def test_door_key(example):
    pytest.importorskip("minigrid")
    names = example("door_key")
    env, result = names["env"], names["result"]
    assert result.exact
    assert front(result)[0] == ((False, False), 0)
    assert all(result[-1].satisfied)
    for answer in result:
        _, rewards = replay(env, answer, names["planner"])
        [door] = [thing for thing in env.unwrapped.grid.grid if thing and thing.type == "door"]
        assert tuple(answer.satisfied) == (not door.is_open, env.unwrapped.carrying is None)
        assert rewards[-1] > 0


def test_cart_pole_sb3(example):
    pytest.importorskip("stable_baselines3")
    names = example("cart_pole_sb3")
    result, agent, normal = names["result"], names["agent"], names["training"].normalize_obs
    assert agent.num_timesteps >= 20_000
    assert result.satisfying(0)  # what the agent learns, and so the count, varies with the machine
    for answer in result:
        seen, rewards = replay(
            names["env"], answer, lambda obs: agent.predict(normal(obs), deterministic=True)[0]
        )
        assert len(rewards) == 500
        assert answer.satisfied[0] == any(obs[0] < -0.3 for obs in seen)


def test_retrain(example):
    names = example("retrain")
    assert (names["info"]["satisfied"], names["steps"]) == ((True,), 14)


def test_the_mountain_car_agent_is_trained_and_repaired(example):
    training = runpy.run_path(str(ROOT / "examples" / "train_mountain_car.py"))
    names = example("mountain_car")
    env = names["env"]
    assert training["mean_return"](env, names["net"], range(20)) > -120
    before, after = (training["train"](generations, seed=2) for generations in (0, 3))
    assert training["mean_return"](env, before, range(10)) == -200  # it never arrives
    assert training["mean_return"](env, after, range(10)) > -180
    gentle = []
    for seed in range(50):
        obs, terminated, truncated, fastest = env.reset(seed=seed)[0], False, False, 0
        act = names["patch"].start()
        while not (terminated or truncated):
            obs, _, terminated, truncated, _ = env.step(act(obs))
            fastest = max(fastest, obs[1] * (obs[0] > 0.45))
        gentle.append(terminated and fastest < 0.03)
    assert sum(gentle) >= 45 and names["patch"].reference_probability < 0.5
