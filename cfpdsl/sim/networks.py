"""A plain `torch.nn.Module` as a policy."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from cfpdsl.core.actions import Actions
from cfpdsl.core.policy import Policy
from cfpdsl.errors import Error, said

_WAY_OUT = "Pass a function from an observation to an action, which calls the network."


class _Rejected(Error):
    """The module failed on its input."""


class Network(Policy):
    """It gives an action, a score for each action, or a distribution, of which the mode is taken.

    Only an array of floats becomes a tensor: an index may be embedded or one-hot, and an image may
    be scaled and transposed, so those go to the module as they are.
    """

    def __init__(self, module: Any, actions: Actions) -> None:
        import torch

        modes = torch.nn.modules.dropout._DropoutNd, torch.nn.modules.batchnorm._BatchNorm
        if any(part.training and isinstance(part, modes) for part in module.modules()):
            raise Error(
                "The network is in training mode, in which its dropout or batch normalisation "
                "acts differently. Call `network.eval()` first."
            )
        self._module, self._actions, self._torch = module, actions, torch
        weights = next((p for p in module.parameters() if p.is_floating_point()), torch.zeros(0))
        self._kind: dict[str, Any] = {"dtype": weights.dtype, "device": weights.device}
        self._form: str | None = None
        self.batch = self._batch

    def act(self, memory: Any, obs: Any, agent: Any = None) -> Any:
        return self._batch([memory], [obs])[0]

    def _batch(self, _: Sequence[Any], observations: Sequence[Any]) -> Any:
        self._form = self._form or self._form_of(observations[0])
        if self._form == "batch":
            outputs = self._output(self._tensor(observations))
        else:
            given = map(self._tensor, observations) if self._form == "one" else observations
            outputs = map(self._output, given)
        return [self._action(output) for output in outputs]

    def _form_of(self, obs: Any) -> str:
        """Whether the module takes a "batch" of tensors, "one" tensor, or the "raw" observation.

        If it takes both of the first two, they must agree, or there is no telling which is meant.
        """
        alone = batched = None
        if isinstance(obs, np.ndarray) and obs.dtype.kind == "f":
            with suppress(_Rejected):
                alone = self._output(self._tensor(obs))
            with suppress(_Rejected):
                count = max(obs.shape) + 1  # no axis of an observation can pass for the batch's
                outputs = self._output(self._tensor([obs, *[obs / 2 + 0.1] * (count - 1)]))
                batched = outputs[0] if outputs.shape[:1] == (count,) else None
        if batched is None:
            return "raw" if alone is None else "one"
        if alone is not None and not (
            alone.size == batched.size and np.allclose(alone.ravel(), batched.ravel(), 1e-3, 1e-4)
        ):
            raise Error(f"its output differs for an observation alone and in a batch. {_WAY_OUT}")
        return "batch"

    def _tensor(self, values: Any) -> Any:
        return self._torch.tensor(np.asarray(values), **self._kind)

    def _output(self, given: Any) -> Any:
        torch = self._torch
        try:
            with torch.no_grad():
                output = self._module(given)
        except Exception as error:
            raise _Rejected(f"{said(error).rstrip('.')}. {_WAY_OUT}") from error
        if isinstance(output, torch.distributions.Distribution):
            output = output.mode
        if isinstance(output, tuple | list | dict):
            raise Error(f"the network gives several outputs. {_WAY_OUT}")
        return output.cpu().numpy() if isinstance(output, torch.Tensor) else np.asarray(output)

    def _action(self, output: Any) -> Any:
        if type(self._actions.like) is not int:
            return output
        return output.item() if output.size == 1 else self._actions.best(output)
