"""Plays a policy in the real environment: one episode, or a sample of them."""

from __future__ import annotations

import random
from collections.abc import Callable, Iterable
from typing import Any

from cfpdsl.core.budget import Meter
from cfpdsl.core.episode import End, Episode
from cfpdsl.core.evaluation import Sample
from cfpdsl.core.policy import Agent, Policy
from cfpdsl.core.problem import Problem
from cfpdsl.core.step import Step
from cfpdsl.core.values import keep
from cfpdsl.errors import Error, named
from cfpdsl.sim.labels import Labeller

LONGEST = 200_000
"""The steps after which an episode with no horizon is given up."""
Start = tuple[int, int | None]
"""A seed and a noise, as `Simulator.reset` takes them."""
Watcher = Callable[[Step, Agent], object]
"""Is called at reset and after each step, while the environment is in that state. It ends the
episode by returning something true."""


def rollout(
    problem: Problem,
    policy: Policy,
    seed: int,
    noise: int | None = None,
    *,
    meter: Meter | None = None,
    watch: Watcher | None = None,
    labeller: Labeller | None = None,
) -> Episode:
    """One episode, up to the horizon. A mixed policy draws its component from the start's numbers.

    With a `labeller` of its own, such as `simulator.labeller.only(atoms)`, the episode is for a
    solver alone: it has no words and no cells.
    """
    simulator, horizon = problem.live, problem.task.horizon
    if len(policy.components) > 1:
        policy = policy.draw(random.Random(f"{seed} {noise}"))
    agent, step = Agent(policy, simulator.reference, quiet=True), simulator.reset(seed, noise)
    described, located = labeller is None, labeller is None and simulator.profile.locate
    actions, proposed, rewards, deviating = (list[Any]() for _ in range(4))
    observations, valuations, words, cells = (list[Any]() for _ in range(4))
    while True:
        observations.append(keep(step.obs))
        valuations.append(simulator.label(step, labeller))
        if described:
            words.append(simulator.words(step.obs))
        if located:
            cells.append(simulator.cell(step.obs))
        over = step.terminated or step.truncated or len(actions) == horizon
        if not over:
            agent.observe(step)
        if (watch and watch(step, agent) and actions) or over:
            break
        if meter and simulator.steps >= meter.due:
            meter.check()
        if len(actions) == LONGEST and horizon is None:
            raise endless()
        own = agent.proposed
        action = policy.act(agent.memory, step.obs, agent)
        if action is not own and step.mask and not simulator.masks.allows(step.mask, action):
            action = own
        if action is not own and problem.actions.differ(action, own):
            deviating.append(len(actions))
        else:
            action = own
        actions.append(action)
        proposed.append(own)
        step = simulator.step(action)
        rewards.append(step.reward)
    cut = step.truncated and len(actions) != simulator.limit
    end: End = "terminated" if step.terminated else "truncated" if cut else "horizon"
    return Episode(
        actions=tuple(actions),
        proposed=tuple(proposed),
        rewards=tuple(rewards),
        observations=tuple(observations),
        valuations=tuple(valuations),
        words=tuple(words),
        cells=tuple(cells) or None,
        end=end,
        deviating=tuple(deviating),
        seed=seed,
        noise=noise,
    )


def endless() -> Error:
    return Error(
        f"The policy is still going after {LONGEST:,} steps, and a verdict needs an end. "
        f"Pass a {named('horizon')} of fewer."
    )


def evaluate(
    problem: Problem,
    policy: Policy,
    starts: Iterable[Start],
    *,
    meter: Meter | None = None,
    sample: Sample | None = None,
    watch: Watcher | None = None,
) -> Sample:
    """An episode from each start. Pass a `sample` to keep those played before a meter stops it."""
    sample = Sample(problem.monitor) if sample is None else sample
    for seed, noise in starts:
        sample.add(rollout(problem, policy, seed, noise, meter=meter, watch=watch))
    return sample
