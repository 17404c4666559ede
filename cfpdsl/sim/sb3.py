"""A Stable-Baselines3 model as a policy: with its wrappers, its masks and its hidden state."""

from __future__ import annotations

import os
import pickle
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cfpdsl.core.policy import Policy
from cfpdsl.core.step import Step
from cfpdsl.core.values import freeze
from cfpdsl.errors import Error, said
from cfpdsl.sim.vec_wrappers import Normalize, Preprocessing, by_name

_TIE = 1e-3  # `predict` compares probabilities, and logits closer than this may round to equal ones


@dataclass(frozen=True)
class Normalized:
    """A model with the statistics that the user gave for it, or their word that it has none."""

    model: Any
    statistics: Normalize | None


def normalized(model: Any, statistics: Any) -> Normalized:
    """A Stable-Baselines3 model that was trained under `VecNormalize`, as a policy.

    Args:
        model: The model, as `PPO.load` gives it.
        statistics: The `VecNormalize`, or the file that its `save` wrote. That is a pickle, which
            can run code, so it must be one that you trust. None says that the model's
            observations were not normalised.
    """
    if not is_model(model):
        raise Error(f"`normalized` takes a Stable-Baselines3 model, not a {type(model).__name__}.")
    from stable_baselines3.common.vec_env import VecNormalize

    if statistics is None:
        return Normalized(model, None)
    where = ""
    if isinstance(statistics, str | os.PathLike):
        where = f"{os.fspath(statistics)}: "
        try:
            with open(statistics, "rb") as file:
                statistics = pickle.load(file)
        except OSError as error:
            raise Error(f"{where}can't read the file: {error.strerror}.") from None
        except Exception as error:
            raise Error(
                f"{where}this is no file that `VecNormalize.save` wrote ({said(error)})."
            ) from error
    if not isinstance(statistics, VecNormalize):
        raise Error(f"{where}expected a VecNormalize, and found a {type(statistics).__name__}.")
    return Normalized(model, Normalize(statistics))


def is_model(policy: Any) -> bool:
    """Whether it is one of Stable-Baselines3's algorithms or policy networks."""
    return _derives(policy, "stable_baselines3", "BaseAlgorithm", "BasePolicy")


def _derives(thing: Any, library: str, *names: str) -> bool:
    kinds = type(thing).__mro__
    return any(kind.__name__ in names and kind.__module__.startswith(library) for kind in kinds)


class Sb3Policy(Policy):
    """Its memory is the last frames, the mask and the hidden state, each None where there is none.

    The hidden state comes as the one before the current observation, then that observation's key,
    and the action and the hidden state that it gives. So a step runs the network once.
    """

    def __init__(self, given: Any, space: Any, may_follow: Any) -> None:
        self._model = model = given.model if isinstance(given, Normalized) else given
        network = getattr(model, "policy", model)
        self._inputs = Preprocessing(model)
        if isinstance(given, Normalized):
            self._inputs.normalize(given.statistics)
        self._inputs.check(space)
        known = isinstance(given, Normalized) or self._inputs.statistics
        if not known and _needs_statistics(model, may_follow):
            raise Error(
                "This model may have been trained under VecNormalize, and its statistics are not "
                "here. Pass `cfpdsl.normalized(model, FILE)`, or in a shell `--vec-normalize "
                "FILE`, with the file that `VecNormalize.save` wrote. If its observations were "
                "not normalised, give None (`none`) as the file."
            )
        self.masked = _derives(network, "sb3_contrib", "MaskableActorCriticPolicy")
        self._recurrent = _derives(network, "sb3_contrib", "RecurrentActorCriticPolicy")
        self.stateful = self.masked or self._recurrent or self._inputs.frames > 1
        self.batch = None if self._recurrent else self._batch
        self._quick = _quick(model, network)

    def remember(self, memory: Any, step: Step) -> Any:
        frames, _, hidden = memory or (None, None, None)
        if self._inputs.frames > 1:
            frames = self._inputs.pushed(frames, step.obs)
        if self._recurrent:
            before = hidden and hidden[-1]
            hidden = before, freeze(step.obs), *self._recur(frames, before, step.obs)
        return frames, step.mask if self.masked else None, hidden

    def act(self, memory: Any, obs: Any, agent: Any = None) -> Any:
        if not self._recurrent:
            return self._batch([memory], [obs])[0]
        frames, _, (before, key, action, _) = memory
        return action if freeze(obs) == key else self._recur(frames, before, obs)[0]

    def _recur(self, frames: Any, hidden: Any, obs: Any) -> tuple[Any, Any]:
        actions, hidden = self._model.predict(
            self._inputs([frames], [obs]), state=hidden, deterministic=True
        )
        return _plain(actions)[0], hidden

    def _batch(self, memories: Sequence[Any], observations: Sequence[Any]) -> Any:
        frames = [memory[0] for memory in memories] if self.stateful else ()
        inputs, options = self._inputs(frames, observations), {}
        if self.masked:
            if any(memory[1] is None for memory in memories):
                raise Error("it needs the action mask: call `agent(obs, mask=env.action_masks())`")
            options["action_masks"] = np.array([memory[1] for memory in memories])
        if self._quick:
            return _plain(self._quick(inputs))
        return _plain(self._model.predict(inputs, deterministic=True, **options)[0])


def _plain(actions: Any) -> Any:
    return actions.tolist() if actions.ndim == 1 else actions


def _needs_statistics(model: Any, may_follow: Any) -> bool:
    """Whether what a model saved of its training shows VecNormalize, or could not show it.

    An on-policy algorithm notes an original observation only under VecNormalize. An off-policy one
    always does: under VecNormalize the last one, and otherwise the one before. There the signs are
    in its last observation, which VecNormalize casts to 32 bits, and turns into one that the
    environment can't have given. Lying within the bounds shows nothing; only a ready profile knows.
    """
    from gymnasium.spaces import Box
    from stable_baselines3.common.preprocessing import is_image_space

    spaces = by_name(model.observation_space).items()  # a normalised image is a plain Box
    boxes = {name: box for name, box in spaces if isinstance(box, Box) and not is_image_space(box)}
    if getattr(model, "_last_original_obs", None) is None or not boxes:
        return False
    if not _derives(model, "stable_baselines3", "OffPolicyAlgorithm"):
        return True
    if model.env is not None or model._last_obs is None:  # the user has given it its wrappers
        return False
    if may_follow and not all(map(may_follow, model._last_original_obs, model._last_obs)):
        return True
    last, original = by_name(model._last_obs), by_name(model._last_original_obs)
    return any(
        last[name].dtype != original[name].dtype
        or ((last[name] < box.low) | (last[name] > box.high)).any()
        or (box.dtype == np.float32 and not may_follow)
        for name, box in boxes.items()
    )


def _quick(model: Any, network: Any) -> Callable[[Any], Any] | None:
    """For a stock MlpPolicy actor-critic: the tensor operations of `predict`, and nothing else."""
    import torch
    from gymnasium.spaces import Box
    from stable_baselines3.common import base_class, distributions, policies, torch_layers

    predict = getattr(model.predict, "__func__", None)
    if not (
        type(network) is policies.ActorCriticPolicy
        and predict in (base_class.BaseAlgorithm.predict, policies.BasePolicy.predict)
        and "predict" not in vars(network)
        and type(network.pi_features_extractor) is torch_layers.FlattenExtractor
        and type(network.mlp_extractor) is torch_layers.MlpExtractor
        and type(network.observation_space) is Box
        and len(network.observation_space.shape) == 1
        and not any(part._forward_hooks or part._forward_pre_hooks for part in network.modules())
    ):
        return None
    kind, device = type(network.action_dist), network.device
    space: Any = network.action_space
    discrete = kind is distributions.CategoricalDistribution
    if network.squash_output or not (discrete or kind is distributions.DiagGaussianDistribution):
        return None
    layers = [layer.forward for layer in (*network.mlp_extractor.policy_net, network.action_net)]

    def quick(inputs: Any) -> Any:
        if network.training:
            network.set_training_mode(False)
        with torch.no_grad():
            output = torch.from_numpy(inputs.astype(np.float32, copy=False)).to(device)
            for layer in layers:
                output = layer(output)
        values = output.cpu().numpy()
        if np.isnan(values).any():
            raise Error("its network gives NaN")
        if not discrete:
            return values.reshape(-1, *space.shape).clip(space.low, space.high)
        if np.count_nonzero(values >= values.max(1, keepdims=True) - _TIE) > len(values):
            values = (output - output.logsumexp(-1, keepdim=True)).softmax(-1).cpu().numpy()
        return values.argmax(1)

    return quick
