"""Action masks. A masked action is never put in place of the reference's."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from cfpdsl.core.actions import Actions
from cfpdsl.errors import Error, said

Mask = tuple[bool, ...]


class MasksNeeded(Error):
    """The environment rejected an action that its `info` masks. Masks are on now: begin again."""


class Masks:
    """`action_masks()` is always in force. `info["action_mask"]` is, once the policy reads it or
    the environment rejects a masked action: Taxi has one, and takes any action all the same.
    """

    def __init__(self, layers: Sequence[Any], actions: Actions) -> None:
        methods = (getattr(layer, "action_masks", None) for layer in layers)
        self._method = next(filter(callable, methods), None)
        self._space, self._actions = layers[0].action_space, actions
        self.on = self._method is not None
        self._allowed: dict[Mask | None, Sequence[int]] = {None: range(len(actions))}

    def read(self, info: Mapping[str, Any]) -> Mask | None:
        """The mask in the state that the environment is in; None if masks are not in force."""
        if not self.on:
            return None
        try:
            mask: Any = self._method() if self._method else info["action_mask"]
            return tuple(np.hstack(mask).astype(bool).tolist())
        except Exception as error:
            raise Error(
                "The action mask can't be read from `env.action_masks()` or from "
                f"`info['action_mask']`: {said(error)}"
            ) from error

    def allowed(self, mask: Mask | None) -> Sequence[int]:
        """The indices of the listed actions that a mask leaves."""
        if mask not in self._allowed:
            assert mask is not None
            listed = enumerate(self._actions.values)
            self._allowed[mask] = [i for i, action in listed if self.allows(mask, action)]
        return self._allowed[mask]

    def allows(self, mask: Mask, action: Any) -> bool:
        """As in sb3-contrib, a mask has an entry for each value of each part of an action."""
        digits = np.ravel(action) - np.ravel(getattr(self._space, "start", 0))
        sizes = getattr(self._space, "nvec", 2 if self._space.shape else self._space.n)
        sizes = np.broadcast_to(np.ravel(sizes), digits.shape)
        if len(mask) != sizes.sum():
            raise Error(f"The action mask has {len(mask)} entries, and needs {sizes.sum()}.")
        return all(mask[i] for i in np.cumsum(sizes) - sizes + digits)

    def explain(self, info: Mapping[str, Any], action: Any) -> bool:
        """Whether a mask that was not in force rules out a failed action. If so, it now is."""
        if self.on or "action_mask" not in (info or ()):
            return False
        self.on = True
        self.on = not self.allows(self.read(info) or (), action)
        return self.on
