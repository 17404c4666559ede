"""`repair` on published agents, beside the best patches known and beside retraining with PPO.

    python benchmarks/repair.py FOLDER [--quick] [--seed N] [--steps N] [--only TASK ...]
    python benchmarks/repair.py FOLDER --race repair ppo [--steps N]

A row is one call's patch with the fewest deviations of those that it measured at 95% or more on
fresh seeds, or else its likeliest. "check" plays the exported function on 200 further seeds,
and the folder's own code judges those. Times are CPU seconds.
`--race` gives the steps that each side needs for 95% on those seeds, PPO with each of SETTINGS.
"""

import inspect
import sys
import time
from functools import partial

import agents
import gymnasium as gym
import numpy as np
from grids import main, timed

from cfpdsl import Budget, repair
from cfpdsl.envs import WithPreferences

CHECKS = range(500_000, 500_200)  # `repair` takes its seeds from 1,000,000 up
STAGES = [100 * round(25 * 2 ** (n / 2)) for n in range(20)]
# PPO starts from the agent's weights, or has an action that follows it. Then the preference's
# weight, and the penalty for a deviation.
SETTINGS = (("weights", 20, 0), ("weights", 60, 0.1), ("follow", 20, 0.01), ("follow", 60, 0.1))
# RL Baselines3 Zoo's hyperparameters. CartPole's two schedules are held at their means.
CAR = {"n_envs": 16, "n_steps": 16, "gae_lambda": 0.98, "gamma": 0.99, "n_epochs": 4}
CART = {"n_envs": 8, "n_steps": 32, "gae_lambda": 0.8, "gamma": 0.98, "n_epochs": 20}
CART |= {"batch_size": 256, "learning_rate": 5e-4, "clip_range": 0.1}
# Each condition's margin, in units of the agent's usual violation.
MARGINS = {
    "car-wall": lambda o: (o[0] + 0.95) / 0.15,
    "car-gentle": lambda o: (0.015 - o[1]) / 0.025 if o[0] > 0.45 else 1,
    "cart-stay": lambda o: (0.12 - abs(o[0])) / 0.12,
    "cart-visit": lambda o: (-0.8 - o[0]) / 0.8,
}


def exported(answer, policy):
    """Makes an agent for one episode from the patch's own source."""
    exec(answer.to_python(), names := {})
    function = names["patched"]
    more = list(inspect.signature(function).parameters)[2:]
    if more not in ([], ["memory"]):
        return answer.start
    return lambda: partial(function, policy=policy, **{name: {} for name in more})


def judged(task, start, seeds):
    env, policy, _ = task.build()
    return np.mean([task.play(start(), seed, env, policy) for seed in seeds], axis=0)


def patch_row(name, task, steps, seed):
    env, policy = agents.build(task)
    options = {"budget": Budget(steps=steps, seconds=None) if steps else None, "seed": seed}
    seconds, result = timed(partial(repair, env, policy, task.pref, **options))
    print(f"{name}\n{result}\n", file=sys.stderr, flush=True)
    row = dict.fromkeys(("success", "interval", "deviations", "rules", "check"))
    found = result.satisfying(0)
    good = sorted((a for a in found if a.probability >= 0.95), key=lambda a: a.deviations)
    for answer in (good or found)[:1]:
        row["success"] = f"{answer.probability:.1%} of {answer.evaluation.episodes}"
        row["interval"] = "{:.1%} to {:.1%}".format(*answer.intervals["probability"])
        row |= {"deviations": answer.deviations, "rules": len(answer.rules)}
        if answer.rules and not name.startswith(("pendulum", "walker")):
            checked = judged(task, exported(answer, task.build()[1]), CHECKS)
            row["check"] = "{:.1%}, {:.1f}".format(*checked)
    known = "{:.1%}, {}, {}".format(*task.patch) if task.patch else None
    agent = f"{result.reference.probabilities[0]:.0%}"
    row = {"task": name, "agent": agent, **row, "known": known, "seconds": seconds}
    print(row, file=sys.stderr, flush=True)
    return row


class Retraining(gym.Wrapper):
    """What PPO learns from: the observation with the machine's state, and a shaped reward.

    The machine's verdict and each gain in the margin pay `weight`, and a deviation costs `penalty`.
    With the start "follow", action 0 is the agent's own and action i + 1 is action i.
    """

    def __init__(self, name, task, start, weight, penalty):
        env, self.policy, _ = task.build()
        super().__init__(WithPreferences(env, task.pref, weights=weight))
        self.margin, self.weight, self.penalty = MARGINS[name], weight, penalty
        self.always, self.survival = task.pref[0] == "G", name.startswith("cart")
        self.follows, net = start == "follow", np.load(task.file)
        self.mean, self.std = net.get("mean", 0), net.get("std", 1)
        self.action_space = gym.spaces.Discrete(env.action_space.n + self.follows)
        size = env.observation_space.shape[0] + 1
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (size,))

    def seen(self, obs):
        self.obs = obs["observation"]
        return np.append((self.obs - self.mean) / self.std, obs["machines"]).astype(np.float32)

    def reset(self, **options):
        seen, self.deviations = self.seen(self.env.reset(**options)[0]), 0
        self.robustness = min(self.margin(self.obs), 0)
        return seen, {}

    def step(self, action):
        own = int(self.policy(self.obs))
        action = own if self.follows and action == 0 else int(action) - self.follows
        obs, reward, terminated, truncated, info = self.env.step(action)
        seen, before = self.seen(obs), self.robustness
        self.robustness = (min if self.always else max)(before, min(self.margin(self.obs), 0))
        reward += self.weight * (self.robustness - before) - self.penalty * (action != own)
        self.deviations += action != own
        self.succeeds = all(info.get("satisfied", [False])) and terminated != self.survival
        terminated |= self.survival and self.always and self.robustness < 0  # as if it fell
        return seen, reward, terminated, truncated, {}


def learned(model, envs, env):
    """The greedy policy's success and deviations. It is given up after 20 failures."""
    layers = [*model.policy.mlp_extractor.policy_net[::2], model.policy.action_net]
    *hidden, last = [(x.weight.detach().numpy(), x.bias.detach().numpy()) for x in layers]
    outcomes = []
    for seed in CHECKS:
        obs, ends = env.reset(seed=seed)[0], ()
        while not any(ends):
            x = envs.normalize_obs(obs)
            for weights, bias in hidden:
                x = np.tanh(weights @ x + bias)
            obs, _, *ends, _ = env.step((last[0] @ x + last[1]).argmax())
        outcomes.append((env.succeeds, env.deviations))
        if sum(not succeeds for succeeds, _ in outcomes) == 20:
            break
    return np.mean(outcomes, axis=0)


def ppo(name, task, seed, setting):
    """For each of STAGES, the success and deviations. Playing the checks costs it no steps."""
    import torch
    from stable_baselines3 import PPO
    from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

    torch.set_num_threads(1)
    torch.distributions.Distribution.set_default_validate_args(False)
    make = partial(Retraining, name, task, *setting)
    options = dict(CART if name.startswith("cart") else CAR)
    envs, check = DummyVecEnv([make] * options.pop("n_envs")), make()
    # The agent's weights go with its own normaliser.
    envs = VecNormalize(envs, norm_obs=check.follows, gamma=options["gamma"])
    model = PPO("MlpPolicy", envs, seed=seed, **options)
    layers = [*model.policy.mlp_extractor.policy_net[::2], model.policy.action_net]
    if check.follows:
        layers[-1].bias.data[0] = 2
    else:
        net = np.load(task.file)
        for i, layer in enumerate(layers):
            weights = np.pad(net[f"w{i}"], ((0, i == 0), (0, 0)))
            layer.weight.data[:], layer.bias.data[:] = map(torch.tensor, (weights.T, net[f"b{i}"]))
    for steps in STAGES:
        model.learn(steps - model.num_timesteps, reset_num_timesteps=False)
        yield learned(model, envs, check)


def repairs(task, seed):
    """The same for `repair`, with a call for each stage. Its steps include its own measuring."""
    for steps in STAGES:
        budget = Budget(steps=steps, seconds=None)
        found = repair(*agents.build(task), task.pref, budget=budget, seed=seed).satisfying(0)
        yield judged(task, found[0].start, CHECKS) if found else (0, np.nan)


def race_row(name, solver, stages, most):
    """The first stage with 95% on the checks, or else the best."""
    began, tried = time.process_time(), []
    for steps, (success, deviations) in zip([n for n in STAGES if n <= most], stages):
        tried.append((success, steps, deviations))
        if success >= 0.95:
            break
    success, steps, deviations = max(tried)
    row = {"task": name, "solver": solver, "steps to 95%": steps if success >= 0.95 else None}
    row |= {"success": f"{success:.0%}", "deviations": float(deviations)}
    row |= {"seconds": time.process_time() - began}
    print(row, [f"{success:.0%}" for success, *_ in tried], file=sys.stderr, flush=True)
    return row


def run(folder, quick=False, seed=0, steps=1_000_000, only=None, race=None):
    zoo = agents.load(folder)
    tasks = zoo.TASKS | agents.held_out(zoo)
    if quick:
        only, steps = only or ["car-wall", "throttle-gentle"], 100_000
    if not race:
        return [patch_row(name, tasks[name], steps, seed) for name in only or tasks]
    rows = []
    for name in only or MARGINS:
        if "repair" in race:
            rows.append(race_row(name, "repair", repairs(tasks[name], seed), steps))
        for setting in SETTINGS if "ppo" in race else ():
            stages = ppo(name, tasks[name], seed, setting)
            rows.append(race_row(name, f"PPO {setting}", stages, steps))
    return rows


if __name__ == "__main__":
    steps = {"type": int, "default": 1_000_000, "help": "0 for the default budget"}
    options = {"folder": {}, "--steps": steps, "--only": {"nargs": "+"}}
    options["--race"] = {"nargs": "+", "choices": ["repair", "ppo"]}
    main(run, about=__doc__, options=options)  # run.py leaves it out, since it needs the folder
