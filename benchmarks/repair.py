"""`repair` on published agents, beside the best patches known and beside retraining with PPO.

    python benchmarks/repair.py FOLDER [--quick] [--seed N] [--steps N] [--only TASK ...] [--ppo N]

A row is one call's patch with the fewest deviations of those that it measured at 95% or more on
fresh seeds, or else its likeliest. "check" plays the exported function on 100 further seeds,
and the folder's own code judges those. Times are CPU seconds.
`--ppo N` retrains for N steps instead, with each of SETTINGS.
"""

import inspect
import sys
from functools import partial

import agents
import gymnasium as gym
import numpy as np
from grids import main, timed

from cfpdsl import Budget, repair
from cfpdsl.envs import WithPreferences

CHECKS = range(5_000_000, 5_000_100)
# The preference's weight, the penalty for a deviation, and the entropy bonus.
SETTINGS = ((100, 0.1, 0.0), (30, 0.01, 0.01))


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
            row["check"] = f"{judged(task, exported(answer, task.build()[1]), CHECKS)[0]:.0%}"
    known = "{:.1%}, {}, {}".format(*task.patch) if task.patch else None
    agent = f"{result.reference.probabilities[0]:.0%}"
    row = {"task": name, "agent": agent, **row, "known": known, "seconds": seconds}
    print(row, file=sys.stderr, flush=True)
    return row


class Overriding(gym.Wrapper):
    """Action 0 follows the reference, and action i + 1 takes action i, at a price if it differs."""

    def __init__(self, env, policy, penalty):
        super().__init__(env)
        self.policy, self.penalty = policy, penalty
        self.action_space = gym.spaces.Discrete(env.action_space.n + 1)

    def chosen(self, action, obs):
        own = int(self.policy(obs["observation"]))
        return own if action == 0 else int(action) - 1, own

    def reset(self, **options):
        self.obs, info = self.env.reset(**options)
        return self.obs, info

    def step(self, action):
        action, own = self.chosen(action, self.obs)
        self.obs, reward, terminated, truncated, info = self.env.step(action)
        # The time limit ends the task, and pays the open verdicts, so nothing is bootstrapped.
        return (
            self.obs,
            reward - self.penalty * (action != own),
            terminated or truncated,
            False,
            info,
        )


def ppo_row(name, task, steps, seed, setting):
    """PPO begins as the reference nearly everywhere, so it need not learn the task again."""
    import torch
    from stable_baselines3 import PPO
    from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

    def make():
        env, policy, _ = task.build()
        return Overriding(WithPreferences(env, task.pref, weights=weight), policy, penalty)

    def agent():
        """Judged on the plain environment, with the machine's state from a twin."""
        obs = twin.reset(seed=next(seeds))[0]

        def act(_):
            nonlocal obs
            action = model.predict(envs.normalize_obs(obs), deterministic=True)[0]
            chosen, obs = twin.chosen(action, obs)[0], twin.step(action)[0]
            return chosen

        return act

    weight, penalty, entropy = setting
    torch.set_num_threads(1)
    envs, twin = VecNormalize(DummyVecEnv([make] * 32), norm_obs_keys=["observation"]), make()
    options = {"n_steps": 128, "batch_size": 512, "n_epochs": 4, "learning_rate": 1e-3}
    model = PPO("MultiInputPolicy", envs, ent_coef=entropy, gae_lambda=0.98, seed=seed, **options)
    model.policy.action_net.bias.data[0] = 2
    row, spent = {"task": name, "setting": setting}, 0
    for quarter in range(1, 5):
        spent += timed(partial(model.learn, steps // 4, reset_num_timesteps=False))[0]
        seeds = iter(CHECKS)
        row[f"{quarter * steps // 4:,} steps"] = "{:.0%}, {:.1f}".format(
            *judged(task, agent, CHECKS)
        )
    print(row, file=sys.stderr, flush=True)
    return row | {"seconds": spent}


def run(folder, quick=False, seed=0, steps=1_000_000, only=None, ppo=None):
    zoo = agents.load(folder)
    tasks = zoo.TASKS | agents.held_out(zoo)
    if quick:
        only, steps = only or ["car-wall", "throttle-gentle"], 100_000
    if ppo:
        discrete = [n for n, task in tasks.items() if not task.build()[0].action_space.shape]
        return [ppo_row(n, tasks[n], ppo, seed, s) for n in only or discrete for s in SETTINGS]
    return [patch_row(name, tasks[name], steps, seed) for name in only or tasks]


if __name__ == "__main__":
    whole = {"type": int}
    steps = whole | {"default": 1_000_000, "help": "0 for the default budget"}
    options = {"folder": {}, "--steps": steps, "--only": {"nargs": "+"}, "--ppo": whole}
    main(run, about=__doc__, options=options)  # run.py leaves it out, since it needs the folder
