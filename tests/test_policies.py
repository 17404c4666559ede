"""A policy in any form acts as it does in its owner's hands."""

import itertools
import pickle
from contextlib import nullcontext

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from cfpdsl import SURVIVE, Budget, Error, normalized, query, vectorized, verify
from cfpdsl.core.policy import FOLLOW, Agent
from cfpdsl.sim.policies import policy_of
from cfpdsl.sim.spaces import actions_of

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
TWO = actions_of(spaces.Discrete(2), None, None)


def adapted(policy, env):
    return policy_of(policy, actions_of(env.action_space, None, None), env.observation_space)


@pytest.mark.parametrize(("start", "length"), [(0, 4), (3, 7), (-2, 4), (-6, 6)])
@pytest.mark.parametrize("q_values", [False, True])
def test_a_table_is_indexed_by_the_observation(start, length, q_values):
    space, rng = spaces.Discrete(4, start=start), np.random.default_rng(0)
    line, square = rng.integers(2, size=length), rng.integers(2, size=(3, length))
    form = (lambda table: np.eye(2)[table]) if q_values else np.ndarray.tolist
    alone = policy_of(form(line), TWO, space)
    assert [alone.act(None, obs) for obs in range(start, start + 4)] == [
        line[obs] for obs in range(start, start + 4)
    ]
    both = spaces.Tuple([spaces.Discrete(3), space]), spaces.MultiDiscrete([3, 4], start=[0, start])
    for whole in both:
        policy = policy_of(form(square), TWO, whole)
        whole.seed(0)
        for obs in (whole.sample() for _ in range(30)):
            assert policy.act(None, obs) == square[tuple(obs)]


@pytest.mark.parametrize(
    ("shape", "space", "message"),
    [
        (4, spaces.Discrete(4, start=1), r"needs 5.*table\[obs - 1\]"),
        (3, spaces.Discrete(4, start=-2), "length 3.*from -2 to 1, so it needs 4"),
        (64, spaces.Discrete(16), "length 64.*needs 16"),
        (0, spaces.Discrete(16), "length 0"),
        ((2, 3), spaces.Tuple([spaces.Discrete(2), spaces.Discrete(3, start=1)]), "axis 1"),
    ],
)
def test_a_table_of_the_wrong_length_is_refused(shape, space, message):
    with pytest.raises(Error, match=message):
        policy_of(np.zeros(shape, int), TWO, space)


def test_a_vectorized_function_gets_only_batches():
    sizes = set()

    def pump(observations):
        sizes.add(len(observations))
        return 2 * (observations[:, 1] >= 0)

    env, options = (
        gym.make("MountainCar-v0"),
        {"max_deviations": 1, "seed": 2, "horizon": 30, "goal": SURVIVE},
    )
    one = query(env, lambda obs: 2 * int(obs[1] >= 0), "G(v < 0.01)", **options)
    many = query(env, vectorized(pump), "G(v < 0.01)", **options)
    assert [answer.actions for answer in many] == [answer.actions for answer in one]
    assert min(sizes) == 1 < max(sizes)


# These need PyTorch.


@pytest.fixture
def torch():
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    return torch


def networks(torch):
    nn = torch.nn

    class Wrapping(nn.Module):
        def __init__(self, after, before=lambda x: x):
            super().__init__()
            self.layer, self.before, self.after = layer, before, after

        def forward(self, x):
            return self.after(self.layer(self.before(x)))

    layer = nn.Linear(4, 2)
    return layer, {
        "scores": layer,
        "needs a batch": nn.Sequential(nn.Flatten(), layer, nn.Softmax(1), nn.Dropout()).eval(),
        "takes no batch": Wrapping(lambda y: y.argmax().item()),
        "takes arrays": Wrapping(lambda y: y.argmax(), torch.from_numpy),
        "distribution": Wrapping(lambda y: torch.distributions.Categorical(logits=y)),
        "two outputs": Wrapping(lambda y: (y, y.sum())),
        "mixes its batch": Wrapping(lambda y: y.softmax(0)),
        "training": nn.Sequential(layer, nn.Dropout()),
    }


def test_a_torch_module_outside_sb3(torch):
    layer, forms = networks(torch)
    env = gym.make("CartPole-v1")
    observations = list(np.random.default_rng(0).normal(size=(50, 4)).astype(np.float32))
    wanted = [int(layer(torch.tensor(obs)).argmax()) for obs in observations]
    assert set(wanted) == {0, 1}
    refused = {"two outputs": "several", "mixes its batch": "in a batch", "training": r"eval\(\)"}
    for name, module in forms.items():
        if name in refused:
            with pytest.raises(Error, match=refused[name]):
                adapted(module, env).act(None, observations[0])
            continue
        policy = adapted(module, env)
        assert [policy.act(None, obs) for obs in observations] == wanted, name
        assert policy.batch([None] * 50, observations) == wanted, name
    with pytest.raises(Error, match="Pass a function"):  # one-hot or not, there is no telling
        adapted(torch.nn.Linear(16, 4), gym.make("FrozenLake-v1")).act(None, 0)
    actor, obs = torch.nn.Linear(3, 1), np.float32([1, 0, 0.5])
    action = adapted(actor, gym.make("Pendulum-v1")).act(None, obs)
    assert action == pytest.approx(actor(torch.tensor(obs)).detach().numpy())


class Noise(gym.Env):
    """Its observations are random, and it notes each with the action that followed."""

    def __init__(self, observation_space, action_space=None):
        self.observation_space = observation_space
        self.action_space = action_space or spaces.Discrete(5)
        self.log = []

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(len(self.log))
        self.obs, self.time = self.observation_space.sample(), 0
        return self.obs, {}

    def action_masks(self):
        return np.arange(5) % 3 != self.time % 3

    def step(self, action):
        self.log.append((self.time, self.obs, self.action_masks(), action))
        self.obs, self.time = self.observation_space.sample(), self.time + 1
        return self.obs, 0.0, self.time == 12, False, {}


VECTOR = spaces.Box(0, 9, (3,))
UNBOUNDED = spaces.Box(-np.inf, np.inf, (3,), np.float64)
IMAGE = spaces.Box(0, 255, (36, 36, 3), np.uint8)
MIXED = spaces.Dict({"image": IMAGE, "vector": VECTOR})
PUSH = spaces.Box(-5, 2, (2,))


def build(algorithm, space, wrappers, actions=None):
    """A model with random weights, its environment, and what it did there for two episodes."""
    library = pytest.importorskip("stable_baselines3")
    if not hasattr(library, algorithm):
        library = pytest.importorskip("sb3_contrib")
    import torch
    from stable_baselines3.common import vec_env

    env = Noise(space, actions)
    outer = vec_env.DummyVecEnv([lambda: env])
    for name in wrappers.split():
        options = {"VecFrameStack": {"n_stack": 3}, "VecExtractDictObs": {"key": "vector"}}
        if isinstance(outer.observation_space, spaces.Dict):
            options["VecNormalize"] = {"norm_obs_keys": ["vector"]}
        outer = getattr(vec_env, name)(outer, **options.get(name, {}))
    outer.reset()
    for _ in range(10):  # for the statistics
        outer.step([env.action_space.sample()])
    if normal := vec_env.unwrap_vec_normalize(outer):
        normal.training = False
    seen = outer.observation_space
    kind = "MultiInput" if isinstance(seen, spaces.Dict) else "Cnn" if seen.shape[1:] else "Mlp"
    kind += "Lstm" * (algorithm == "RecurrentPPO") + "Policy"
    small = {"buffer_size": 50} if algorithm in ("DQN", "SAC", "TD3") else {"n_steps": 8}
    model = getattr(library, algorithm)(kind, outer, seed=0, device="cpu", **small)
    for weights in model.policy.parameters():  # so that the action depends on all of the input
        with torch.no_grad():
            weights.normal_(0, 2 / weights[0].numel() ** 0.5 if weights.ndim > 1 else 0.01)
    env.log, state, done = [], None, np.array([True])
    obs = model.env.reset()
    for _ in range(24):
        masks = {"action_masks": env.action_masks()} if algorithm == "MaskablePPO" else {}
        action, state = model.predict(obs, state, done, deterministic=True, **masks)
        obs, _, done, _ = model.env.step(action)
    return model, env, list(env.log)


def assert_acts_as_logged(policy, env, log):
    reference, memories, agent = adapted(policy, env), [], None
    for time, obs, mask, action in log:
        agent = agent if time else Agent(FOLLOW, reference)
        assert np.array_equal(agent(obs, mask=mask), action)
        memories.append(agent.reference_memory)
    _, observations, _, actions = zip(*log)
    assert len(np.unique(actions)) > 1
    if reference.batch:
        assert np.allclose(reference.batch(memories, observations), actions, atol=1e-4)
    # Asked as if it saw something else, and then again, it is unchanged.
    assert any(np.any(agent.ask(obs) != actions[-1]) for obs in observations)
    assert np.array_equal(agent.ask(observations[-1].copy()), actions[-1])


@pytest.mark.parametrize(
    ("algorithm", "space", "wrappers", "actions"),
    [
        ("PPO", VECTOR, "", None),
        ("PPO", VECTOR, "VecMonitor VecNormalize", PUSH),
        ("A2C", VECTOR, "VecNormalize VecFrameStack", PUSH),
        ("PPO", VECTOR, "VecFrameStack VecNormalize", spaces.MultiDiscrete([3, 3])),
        ("PPO", IMAGE, "", PUSH),
        ("PPO", IMAGE, "VecFrameStack", PUSH),
        ("PPO", IMAGE, "VecTransposeImage VecFrameStack", PUSH),
        ("PPO", MIXED, "VecNormalize VecFrameStack", PUSH),
        ("PPO", MIXED, "VecExtractDictObs VecNormalize", None),
        ("DQN", VECTOR, "VecNormalize", None),
        ("SAC", VECTOR, "VecNormalize VecFrameStack", PUSH),
        ("MaskablePPO", VECTOR, "VecNormalize", None),
        ("RecurrentPPO", VECTOR, "", PUSH),
        ("RecurrentPPO", VECTOR, "VecNormalize VecFrameStack", None),
    ],
)
def test_an_sb3_model_acts_as_in_its_own_vectorised_environment(
    algorithm, space, wrappers, actions
):
    model, env, log = build(algorithm, space, wrappers, actions)
    assert_acts_as_logged(model, env, log)


@pytest.mark.parametrize(
    ("algorithm", "space", "actions"),
    [("PPO", VECTOR, None), ("SAC", VECTOR, PUSH), ("TD3", UNBOUNDED, PUSH)],
)
def test_a_loaded_sb3_model_needs_its_statistics(algorithm, space, actions, tmp_path):
    model, env, log = build(algorithm, space, "VecNormalize", actions)
    model.get_vec_normalize_env().save(statistics := tmp_path / "statistics.pkl")
    weights = pickle.dumps(model.policy.state_dict())
    model.learn(8).policy.load_state_dict(pickle.loads(weights))
    model.save(tmp_path / "model.zip")
    loaded = type(model).load(tmp_path / "model.zip")
    with pytest.raises(Error, match=r"cfpdsl.normalized\(model, FILE\).*--vec-normalize"):
        adapted(loaded, env)
    assert_acts_as_logged(normalized(loaded, statistics), env, log)
    assert_acts_as_logged(normalized(loaded, model.get_vec_normalize_env()), env, log)
    assert_acts_as_logged(type(model).load(tmp_path / "model.zip", model.env).predict, env, log)
    raw = adapted(normalized(loaded, None), env).act(None, log[0][1])
    assert np.array_equal(raw, loaded.predict(log[0][1], deterministic=True)[0])
    for file, message in [("model.zip", "no file that"), ("none.pkl", "can't read")]:
        with pytest.raises(Error, match=message):
            normalized(loaded, tmp_path / file)


@pytest.mark.parametrize(
    ("algorithm", "space"), [("PPO", IMAGE), ("PPO", VECTOR), ("DQN", VECTOR), ("DQN", UNBOUNDED)]
)
def test_a_loaded_sb3_model_that_needs_nothing(algorithm, space, tmp_path):
    model, env, _ = build(algorithm, space, "")
    model.learn(8).save(tmp_path / "model.zip")
    loaded = type(model).load(tmp_path / "model.zip")
    if algorithm == "DQN" and space.dtype == np.float32:  # its file can't show that
        with pytest.raises(Error, match="give None"):
            adapted(loaded, env)
        loaded = normalized(loaded, None)
    policy = adapted(loaded, env)
    for _, obs, _, _ in env.log:
        assert policy.act(None, obs) == model.predict(obs, deterministic=True)[0]


@pytest.mark.parametrize(("algorithm", "name"), [("DQN", "CartPole-v1"), ("SAC", "Pendulum-v1")])
def test_a_saved_off_policy_sb3_model_is_refused_just_if_it_was_normalised(
    algorithm, name, tmp_path
):
    kind = getattr(pytest.importorskip("stable_baselines3"), algorithm)
    from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

    for seed, wrap in itertools.product(range(4), (VecNormalize, lambda env: env)):
        outer = wrap(DummyVecEnv([lambda: gym.make(name, max_episode_steps=10)]))
        model = kind("MlpPolicy", outer, seed=seed, buffer_size=50).learn(20 + 4 * seed)
        model.save(tmp_path / "model.zip")
        asked = gym.make(name), kind.load(tmp_path / "model.zip"), "G(abs(angle) < 4)"
        with pytest.raises(Error, match="VecNormalize") if wrap is VecNormalize else nullcontext():
            assert verify(*asked, horizon=2, episodes=1)


def test_sb3_wrappers_that_cannot_be_told_are_refused(tmp_path):
    model, env, _ = build("PPO", VECTOR, "VecNormalize VecFrameStack")
    from stable_baselines3.common.vec_env import VecMonitor

    model.save(tmp_path / "model.zip")
    loaded = type(model).load(tmp_path / "model.zip")
    with pytest.raises(Error, match=r"shape \(9,\).*\(3,\).*VecFrameStack"):
        adapted(loaded, env)
    with pytest.raises(Error, match="not those of the model's observations"):
        adapted(normalized(loaded, model.get_vec_normalize_env()), env)
    model.env = type("Mine", (VecMonitor,), {})(model.env)
    with pytest.raises(Error, match="has a Mine"):
        adapted(model, env)


def test_an_sb3_model_breaks_a_near_tie_as_its_predict_does(torch):
    model, env, log = build("PPO", VECTOR, "")
    chosen, last = set(), model.policy.action_net
    for gap in (0, 1e-9, 1e-8, 1e-7, 1e-6, 1e-2):
        with torch.no_grad():
            last.weight.zero_()
            last.bias.copy_(torch.tensor([0, gap, 0, 0, 0]))
        chosen.add(action := adapted(model, env).act(None, log[0][1]))
        assert action == model.predict(log[0][1], deterministic=True)[0]
    assert chosen == {0, 1}


def test_a_deployed_maskable_sb3_model_is_never_left_without_its_mask():
    model, env, log = build("MaskablePPO", VECTOR, "")
    with pytest.raises(Error, match="mask="):
        Agent(FOLLOW, adapted(model, env))(log[0][1])


@pytest.mark.parametrize("algorithm", ["PPO", "RecurrentPPO"])
def test_answers_about_an_sb3_model_with_memory_replay_in_its_own_environment(algorithm):
    contrib, sb3 = pytest.importorskip("sb3_contrib"), pytest.importorskip("stable_baselines3")
    from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack

    outer = VecFrameStack(DummyVecEnv([lambda: gym.make("MountainCar-v0")]), 2)
    if algorithm == "PPO":
        model = sb3.PPO("MlpPolicy", outer, seed=0)
    else:
        model = contrib.RecurrentPPO("MlpLstmPolicy", outer, seed=0)
    env, options = gym.make("MountainCar-v0"), {"horizon": 8, "goal": SURVIVE, "seed": 3}
    pref = "F(did(left)) & F(did(coast)) & F(did(right))"
    answer = query(env, model, pref, budget=Budget(steps=3_000), **options)[-1]
    assert answer.satisfied == (True,)
    assert not verify(env, model, pref, horizon=8, seed=3)
    outer.seed(3)
    obs, state, deviations = outer.reset(), None, 0
    for action in answer.actions:
        own, state = model.predict(obs, state, deterministic=True)
        obs, deviations = outer.step([action])[0], deviations + (own[0] != action)
    assert deviations == answer.deviations > 0
