"""A patch as a policy: against the definition of its guards, and in each form that it takes."""

import random
import runpy
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from cfpdsl import Error, did, historically, once, patched, previously, props, query, since, var
from cfpdsl import verify as verified
from cfpdsl.ops import Do, Rule
from cfpdsl.spec import loads


class Noise(gym.Env):
    """Random observations, whatever is done."""

    def __init__(self, observations=None, actions=None):
        self.observation_space = observations or spaces.Box(-1, 1, (3,))
        self.action_space = actions or spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(seed)
        self.time = 0
        return self.observation_space.sample(), {}

    def step(self, action):
        self.time += 1
        return self.observation_space.sample(), float(self.time % 3), False, self.time == 12, {}


LABELS = {"x": lambda obs: obs[0], "y": lambda obs: obs[1], "high": lambda obs: bool(obs[2] > 0)}


def sign(obs):
    return int(obs[0] > 0)


def exported(agent, tmp_path):
    agent.to_python(tmp_path / "patch.py")
    return runpy.run_path(str(tmp_path / "patch.py"))["patched"]


def episode(env, agent, seed):
    """The observations, and the action taken on each."""
    obs, seen, over, reward = env.reset(seed=seed)[0], [], False, None
    while not over:
        seen.append((obs, agent(obs, reward), reward))
        obs, reward, terminated, truncated, _ = env.step(seen[-1][1])
        over = terminated or truncated
    return seen


def guard(rng, depth):
    x, y = var("x"), var("y")
    if not depth:
        atoms = [x > 0.2, abs(y) <= 0.5, x - 2 * y < 0.1, props("high"), did(2), var("reward") > 1]
        return rng.choice(atoms)
    f, g = guard(rng, depth - 1), guard(rng, rng.randrange(depth))
    past = [previously(f), once(f), historically(f), since(f, g)]
    return rng.choice([~f, f & g, f | g, f ^ g, f.implies(g), f.iff(g), *past])


@pytest.mark.parametrize("seed", range(40))
def test_the_first_rule_that_holds_by_the_definition_acts(seed, tmp_path):
    from cfpdsl import LAST, F

    rng, env = random.Random(seed), Noise()
    guards = [guard(rng, 3) & (var("proposed") == 1), guard(rng, 3)]
    agent = patched(env, sign, [Rule(guards[0], Do(2)), Rule(guards[1], Do(3))], labels=LABELS)
    function = exported(patched(env, sign, str(agent.rules), labels=LABELS), tmp_path)
    trace, memory, last = [], {}, None
    for obs, action, reward in episode(env, agent.start(), seed):
        letter = {"x": float(obs[0]), "y": float(obs[1]), "high": bool(obs[2] > 0)}
        trace.append(letter | {"proposed": sign(obs), "did": last, "reward": reward})
        holding = [F(LAST & each).holds(trace) for each in guards]
        assert action == (2 if holding[0] else 3 if holding[1] else sign(obs))
        more = {"memory": memory, "labels": letter, "reward": reward, "action": last}
        wanted = function.__code__.co_varnames[2 : function.__code__.co_argcount]
        assert function(obs, sign, *map(more.get, wanted)) == action
        last = action


def test_clamps_and_continuous_actions(tmp_path):
    env = Noise(actions=spaces.Box(-1, 1, (2,)))
    rules = """
        when x > 0.5: do (1, -1)
        when proposed[1] > 0.6: clamp action to [0, 0.1]
        when y < 0: clamp action[0] to [-0.2, 0.3]
    """.replace("        ", "")
    agent = patched(env, lambda obs: obs[1:], rules, labels=LABELS)
    function = exported(agent, tmp_path)
    for obs, action, _ in (step for seed in range(5) for step in episode(env, agent.start(), seed)):
        x, y, z = obs
        want = [1, -1] if x > 0.5 else obs[1:].clip(0, 0.1) if z > 0.6 else obs[1:]
        want = [max(y, -0.2), z] if x <= 0.5 and z <= 0.6 and y < 0 else want
        assert np.allclose(action, want) and env.action_space.contains(action)
        assert np.array_equal(function(obs, lambda obs: obs[1:]), action)


@pytest.mark.parametrize(
    ("space", "name", "read"),
    [
        (spaces.Box(-1, 1, (3,)), "x", lambda obs: obs[1]),
        (spaces.Box(-1, 1, (2, 2)), "obs[1][0]", lambda obs: obs[1][0]),
        (spaces.Dict(a=spaces.Discrete(3), b=spaces.Box(-1, 1, (2,))), "x", lambda o: o["b"][1]),
        (spaces.Tuple([spaces.Discrete(3), spaces.Discrete(3, start=-1)]), "x", lambda o: o[1]),
    ],
)
def test_asking_as_if_stays_in_bounds_and_leaves_the_observation(space, name, read, tmp_path):
    env, asked = Noise(space), []

    def policy(obs):
        assert space.contains(obs)
        asked.append(read(obs))
        return int(read(obs) > 0.9)

    agent = patched(env, policy, f"when true: ask as if {name} = {name} + 1", labels={"x": read})
    function = exported(agent, tmp_path)
    for obs, action, _ in episode(env, agent.start(), 0):
        before = read(obs)
        assert action == function(obs, policy) == int(before + 1 > 0.9)
        assert read(obs) == before and asked[-1] == pytest.approx(min(before + 1, 1))


def test_the_export_needs_no_cfpdsl_and_names_stay_text(tmp_path):
    names = ["x'); raise SystemExit(3) #", "class", "policy", "a\nraise SystemExit(4)"]
    labels = {name: lambda obs, i=i: obs[i % 3] * (1 + i // 3) for i, name in enumerate(names)}
    rules = [Rule(var(name) > 0.5, Do(2)) for name in names]
    text = patched(Noise(), sign, rules, labels=labels).to_python()
    call = f"print(patched([0, 0, 0.6], lambda obs: 0, {{{names[3]!r}: 0}}), 'cfpdsl' in modules)"
    code = f"from sys import modules\n{text}\n{call}"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stdout == "2 False\n"


def test_ready_labels_hold_in_another_instance():
    agent = patched(gym.make("Taxi-v4"), [0] * 500, "when row = 2 & !carrying: do east")
    other = gym.make("Taxi-v4").unwrapped
    assert agent.needs == ()
    for obs in range(500):
        row, _, passenger, _ = other.decode(obs)
        assert agent.start()(obs) == (2 if row == 2 and passenger != 4 else 0)


def test_a_deployed_patch_needs_no_reward_for_the_declared_task():
    agent = patched(gym.make("CliffWalking-v1"), [1] * 48, "when row = 3: do up").start()
    assert [agent(obs) for obs in (36, 24, 25)] == [0, 1, 1]


def test_it_says_what_it_needs_beyond_the_observation():
    env = Noise()
    labels = LABELS | {"late": lambda _: env.time > 5}
    agent = patched(env, sign, "when late & high: do 2\nwhen reward > 1: do 3", labels=labels)
    assert agent.needs == ("late", "reward")
    running = agent.start()
    running(env.reset(seed=0)[0])
    with pytest.raises(Error, match="needs reward"):
        running(env.step(0)[0])


def test_a_label_that_reads_the_environment_is_refused_in_another_instance():
    env = Noise()
    labels = {"late": lambda _: env.time > 5}
    agent = patched(env, sign, "when late: do 2", labels=labels)
    for seed in range(3):
        actions = [action for _, action, _ in episode(env, agent.start(), seed)]
        assert [action == 2 for action in actions] == [False] * 6 + [True] * 6
    assert verified(env, agent, "F did(2)", episodes=3)
    with pytest.raises(Error, match="reads late from the environment object"):
        episode(Noise(), agent.start(), 0)
    with pytest.raises(Error, match="reads late from the environment object"):
        verified(Noise(), agent, "F did(2)", episodes=3)
    batch = np.float32([env.reset(seed=0)[0], [0, 0, 0]])
    state = agent.predict(batch)[1]
    with pytest.raises(Error, match="reads late from the environment object"):
        agent.predict(np.float32([env.step(0)[0], [1, 0, 0]]), state)


def test_a_policy_with_a_memory_is_not_exported_to_be_asked_twice():
    inner = patched(Noise(), sign, "when once(high): do 2", labels=LABELS)
    assert patched(Noise(), inner, "when x > 0: do 3", labels=LABELS).to_python()
    with pytest.raises(Error, match="twice in a step"):
        patched(Noise(), inner, "when x > 0: ask as if x = -1", labels=LABELS).to_python()


def test_a_masked_action_is_not_taken(tmp_path):
    class Masked(Noise):
        def action_masks(self):
            return [True, True, self.time % 2 == 0, True]

        def step(self, action):
            assert self.action_masks()[action]
            return super().step(action)

    env, obs = Masked(), np.zeros(3, np.float32)
    agent = patched(env, sign, "when true: do 2")
    assert verified(env, agent, "F did(2)", episodes=3)
    for act in (
        lambda m: agent.start()(obs, mask=m),
        lambda m: exported(agent, tmp_path)(obs, sign, m),
    ):
        assert [act([1, 1, allowed, 1]) for allowed in (1, 0)] == [2, 0]


def test_verify_and_query_take_a_patched_agent():
    env, edge = gym.make("CliffWalking-v1"), [1] * 35 + [2, 0] + [0] * 11
    edge[11] = edge[23] = 2
    rule, pref = "when !once(row = 0): do up\n", "pref top: F(row = 0)\n"
    assert not verified(env, edge, loads(pref), episodes=2)
    assert verified(env, edge, loads(pref + rule), episodes=2)
    result = query(env, patched(env, edge, rule), "F(row = 0)", horizon=20)
    assert (result[0].deviations, result[0].steps, result[0].satisfied) == (0, 17, (True,))
    with pytest.raises(Error, match="patched"):
        query(env, edge, loads(pref + rule))


def test_stable_baselines_evaluates_it_in_several_environments():
    sb3 = pytest.importorskip("stable_baselines3")
    from stable_baselines3.common.evaluation import evaluate_policy
    from stable_baselines3.common.vec_env import DummyVecEnv

    model = sb3.PPO("MlpPolicy", gym.make("CartPole-v1"), seed=0, device="cpu")
    rules = "when !once(angle > 0.05): do right\nwhen spin < 0: do left"
    agent = patched(gym.make("CartPole-v1"), model, rules)
    envs = DummyVecEnv([lambda: gym.make("CartPole-v1")] * 3)
    envs.seed(7)
    _, lengths = evaluate_policy(agent, envs, 6, return_episode_rewards=True, warn=False)
    want = []
    for seed in (7, 8, 9):
        env = gym.make("CartPole-v1")
        want += [len(episode(env, agent.start(), each)) for each in (seed, None)]
    assert sorted(lengths) == sorted(want)
    with pytest.raises(Error, match="remembers its episode"):
        agent.predict(env.reset()[0])


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ("when hihg: do 1", "Did you mean"),
        ("when x > 0: do 9", "not an action"),
        ("when proposed = up: do 1", "not an action"),
        ("when x > 0: clamp action[0] to [0, 1]", "continuous"),
        ("when x > 0: ask as if twice = 0", "entry of the observation"),
        ("when once(proposed = 1): do 0", "did"),
        ("when obs[7] > 0: do 0", r"obs\[7\]"),
        ("when x: do 0", "Compare it"),
        ("rules.cfp", "looks like a file"),
        (3, "`rules` takes"),
    ],
)
def test_bad_rules_are_refused(rules, message):
    with pytest.raises(Error, match=message):
        patched(Noise(), sign, rules, labels=LABELS | {"twice": lambda obs: 2 * obs[0]})


@pytest.mark.parametrize(
    "effect", ["do (2, 0)", "do 1", "clamp action[2] to [0, 1]", "clamp action to [2, 3]"]
)
def test_an_effect_outside_a_continuous_space_is_refused(effect):
    with pytest.raises(Error):
        patched(Noise(actions=spaces.Box(-1, 1, (2,))), lambda o: o[1:], f"when true: {effect}")
