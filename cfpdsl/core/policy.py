"""Policies, and the agents that run them. The reference and every answer are of this one type."""

from __future__ import annotations

import random
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from cfpdsl.core.episode import Episode
from cfpdsl.core.step import Step
from cfpdsl.core.values import brief, keep, same
from cfpdsl.errors import CfpWarning, Error


class Policy:
    """A policy with explicit memory, which may consult the reference. This one always follows it.

    Both methods are pure, so that a solver can branch an episode by keeping a memory.
    """

    stateful = False
    """Whether `remember` gives anything but None."""
    masked = False
    """Whether it reads `step.mask`."""
    batch: Callable[[Sequence[Any], Sequence[Any]], Sequence[Any]] | None = None
    """For a reference, `(memories, observations) -> actions`, where that is quicker than `act`."""

    def remember(self, memory: Any, step: Step) -> Any:
        """The memory after a step. At reset, `memory` and `step.action` are None."""
        return None

    def act(self, memory: Any, obs: Any, agent: Any = None) -> Any:
        """The action, as `env.step` takes it. The `Agent` stands for the reference."""
        return agent.proposed

    @property
    def components(self) -> tuple[tuple[float, Policy], ...]:
        """A mixed policy follows one of several, drawn for each episode with these shares."""
        return ((1.0, self),)

    def draw(self, rng: random.Random) -> Policy:
        """The component for one episode."""
        shares, policies = zip(*self.components)
        return rng.choices(policies, shares)[0]  # type: ignore[no-any-return]

    @property
    def rules(self) -> Sequence[Any]:
        """A patch's rules."""
        return ()


FOLLOW = Policy()


class Script(Policy):
    """Overrides the reference at some steps. Given the run that this makes, it keeps to that run.

    Its memory is the number of steps taken, or None once it has left the run.
    """

    stateful = True

    def __init__(self, overrides: Mapping[int, Any], episode: Episode | None = None) -> None:
        self.overrides, self.episode = dict(overrides), episode

    @classmethod
    def of(cls, episode: Episode) -> Script:
        return cls(episode.overrides, episode)

    def remember(self, memory: Any, step: Step) -> Any:
        time = 0 if step.action is None else None if memory is None else memory + 1
        if time is None or self.episode is None:
            return time
        run = self.episode.observations
        return time if time < len(run) and same(run[time], step.obs) else None

    def act(self, memory: Any, obs: Any, agent: Any = None) -> Any:
        if self.episode is None:
            return keep(self.overrides[memory]) if memory in self.overrides else agent.proposed
        if memory is not None and memory < len(self.episode):
            return keep(self.episode.actions[memory])
        action = agent.proposed
        agent.warn("has left its run, so it follows the reference")
        return action


class Agent:
    """A policy for one episode: call it with each observation, from the one at reset."""

    def __init__(self, policy: Policy, reference: Policy | None, quiet: bool = False) -> None:
        self.policy, self.reference = policy, reference
        self.memory: Any = None
        self.reference_memory: Any = None
        self.obs: Any = None
        self.time = -1
        """The steps taken so far."""
        self._action: Any = None
        self._proposed: Any = None
        self._quiet = quiet

    def __call__(self, obs: Any, reward: Any = None, info: Any = None, *, mask: Any = None) -> Any:
        """The action to take.

        Args:
            obs: The observation.
            reward: The last step's reward, where a label is about a step that `obs` doesn't show.
            info: The last step's `info`, where a label reads that.
            mask: The action mask, for a reference that takes one.
        """
        mask = (info or {}).get("action_mask") if mask is None else mask
        mask = None if mask is None else tuple(map(bool, mask))
        self.observe(Step(obs, self._action, reward, info=info or {}, mask=mask))
        self._action = self.policy.act(self.memory, obs, self)
        return self._action

    def observe(self, step: Step) -> None:
        self.obs, self._proposed, self.time = step.obs, None, self.time + 1
        if self.reference is not None and self.reference.stateful:
            self.reference_memory = self.reference.remember(self.reference_memory, step)
        if self.policy.stateful:
            self.memory = self.policy.remember(self.memory, step)

    @property
    def proposed(self) -> Any:
        """The reference's action here. It is asked once, since it may be stochastic."""
        if self._proposed is None:
            self._proposed = self.ask(self.obs)
        return self._proposed

    def ask(self, obs: Any) -> Any:
        """What the reference, with the memory that it has now, does on any observation."""
        if self.reference is None:
            raise Error(
                f"The agent needs the reference in state {brief(self.obs)}, and a loaded answer "
                "doesn't have it. Pass it: `answer.start(reference=policy)`."
            )
        return self.reference.act(self.reference_memory, obs)

    def warn(self, caveat: str) -> None:
        """Say, once in an episode, that the policy is not known to be right here."""
        if not self._quiet:
            self._quiet = True
            text = f"In state {brief(self.obs)} the agent {caveat}."
            warnings.warn(text, CfpWarning, stacklevel=4)

    def as_policy(self) -> Policy:
        """The policy together with its reference, to be the reference of another question."""
        return _Combined(self.policy, self.reference)


class _Combined(Policy):
    stateful = True

    def __init__(self, policy: Policy, reference: Policy | None) -> None:
        self._policy, self._reference = policy, reference
        self.masked = reference is not None and reference.masked

    def _agent(self, memory: Any) -> Agent:
        agent = Agent(self._policy, self._reference, quiet=True)
        agent.memory, agent.reference_memory = memory or (None, None)
        return agent

    def remember(self, memory: Any, step: Step) -> Any:
        agent = self._agent(memory)
        # The step's labels are those of the other question.
        agent.observe(Step(step.obs, step.action, step.reward, info=step.info, mask=step.mask))
        return agent.memory, agent.reference_memory

    def act(self, memory: Any, obs: Any, agent: Any = None) -> Any:
        inner = self._agent(memory)
        inner.obs, inner.time = obs, 0
        return self._policy.act(inner.memory, obs, inner)
