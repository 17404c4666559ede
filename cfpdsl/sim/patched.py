"""A reference and its patch as one agent, in the forms that other tools take."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from cfpdsl.core.policy import Agent, Policy
from cfpdsl.errors import Error
from cfpdsl.files import StrPath
from cfpdsl.sim.export import to_python
from cfpdsl.sim.patch import Patch


class Patched:
    """What `cfpdsl.patched` gives. `verify` and `query` take it as a policy.

    `rules` are its rules, and `needs` names what they read beyond the observation.
    """

    def __init__(self, patch: Patch, reference: Policy, space: Any) -> None:
        self._patch, self._reference, self._space = patch, reference, space
        self.rules, self.needs = patch.rules, patch.needs

    def start(self) -> Agent:
        """A fresh agent, `agent(obs) -> action`, for one episode."""
        return Agent(self._patch, self._reference)

    def as_policy(self) -> Policy:
        return self.start().as_policy()

    def to_python(self, path: StrPath | None = None) -> str:
        """The patch as a Python function that doesn't import cfpdsl.

        Args:
            path: A file to write it to as well.
        """
        return to_python(self._patch, path)

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = True,
        action_masks: Any = None,
    ) -> tuple[Any, Any]:
        """The action and the next state, as a recurrent model of Stable-Baselines3 gives them.

        Args:
            observation: One observation, or a batch from a vectorised environment.
            state: What the last call returned, or None at first.
            episode_start: For each environment, whether its episode begins here.
            deterministic: Unused: the reference acts as it did when the patch was measured.
            action_masks: The action masks, where they are in force.
        """
        if state is None and episode_start is None and self._remembers():
            raise Error(
                "This agent remembers its episode. Call `predict(obs, state, episode_start)` with "
                "the state that it last returned, or use `start()`."
            )
        many = _split(observation, self._space)
        observations = [observation] if many is None else many
        count = len(observations)
        fresh = np.broadcast_to(False if episode_start is None else episode_start, count)
        agents = [self.start() if state is None or fresh[i] else state[i] for i in range(count)]
        masks = [None] * count if action_masks is None else np.reshape(action_masks, (count, -1))
        actions = [agent(obs, mask=mask) for agent, obs, mask in zip(agents, observations, masks)]
        return actions[0] if many is None else np.array(actions), agents

    def _remembers(self) -> bool:
        guards = [rule.guard for rule in self.rules]
        of_step = any(atom.of_step for guard in guards for atom in guard.atoms)
        return self._reference.stateful or of_step or any(guard.past for guard in guards)

    def __repr__(self) -> str:
        return str(self.rules)


def _split(observation: Any, space: Any) -> list[Any] | None:
    """The observations in a batch; None if this is a single one."""
    if isinstance(observation, Mapping):
        key = next(key for key in observation if space[key].shape is not None)
        if np.ndim(observation[key]) == len(space[key].shape):
            return None
        return [dict(zip(observation, parts)) for parts in zip(*observation.values())]
    if getattr(space, "shape", None) is None or np.ndim(observation) == len(space.shape):
        return None
    return list(observation) if space.shape else np.asarray(observation).tolist()
