"""`load_model`: a saved model, once it is sure that it still describes the environment."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any

from cfpdsl.api import EXPLORING, Model, world_of
from cfpdsl.core.budget import Budget
from cfpdsl.core.task import request
from cfpdsl.core.values import brief
from cfpdsl.errors import CfpWarning, printable
from cfpdsl.files import StrPath
from cfpdsl.model.recorder import Probe
from cfpdsl.model.signs import declares_chance
from cfpdsl.model.stale import StaleModel, changes, compare
from cfpdsl.sim.profile import Labels
from cfpdsl.sim.simulator import World
from cfpdsl.store.document import opened, read_json
from cfpdsl.store.models import SavedModel, model_at

if TYPE_CHECKING:
    from cfpdsl.chance import ChanceModel


def load_model(
    path: StrPath,
    env: Any,
    policy: Any,
    *,
    labels: Labels | None = None,
    state: Callable[[Any], Hashable] | None = None,
    actions: Any = None,
    budget: Budget | None = None,
    recheck: bool | None = None,
    model: Any = None,
) -> Model | ChanceModel:
    """Read what `model.save` wrote, given what `explore` was. Raise if any of that has changed.

    The policy and the labels are checked in every stored state, and the environment on a few
    hundred steps. Where code or data differs in a way that those checks can't clear, the model is
    explored again and compared. `recheck=True` always does that, and `recheck=False` never.
    """
    root = opened(read_json(path), str(path), "model", ["deterministic", "chance"])
    world = world_of(env, policy, labels, state, actions, root["seed"].whole())
    if root["kind"].value == "chance":
        from cfpdsl.chance import ChanceModel

        declared = root["evidence"]["source"] and not root["passed"].flag()
        if declared and model is None and not declares_chance(world):
            raise _stale(path, "the environment's `P` was random, and no longer is")
        return ChanceModel.load(root, world, budget or EXPLORING, model, recheck)
    return _checked(path, model_at(root), world, budget, recheck)


def _checked(
    path: StrPath, saved: SavedModel, world: World, budget: Budget | None, recheck: bool | None
) -> Model:
    try:
        if world.actions.plain != saved.actions.plain:
            now, then = (
                f"{len(a)} actions, {brief(a.plain)}" for a in (world.actions, saved.actions)
            )
            raise StaleModel(f"it has {now}, and had {then}")
        with world:
            changed = changes(saved.table, saved.fingerprints, saved.horizon or saved.limit, world)
        if recheck or (changed and recheck is None):
            if not recheck:
                more = f" and {len(changed) - 3} more" * (len(changed) > 3)
                text = (
                    f"{path} is being explored again, to see whether a change in "
                    f"{', '.join(changed[:3])}{more} matters. Save it again afterwards, or pass "
                    "recheck=False if you know that it doesn't."
                )
                warnings.warn(printable(text), CfpWarning, stacklevel=3)
            model = Model(world, budget or saved.budget)
            model.learn(request((), horizon=saved.horizon))
            compare(saved.table, model.probe.table, world)
            return model
    except StaleModel as error:
        raise _stale(path, error) from None
    world.limit = world.limit or saved.limit
    model = Model(world, budget or saved.budget, Probe(world, saved.table))
    model.horizon, model.stopped = saved.horizon, saved.stopped
    model.explorer.covered = saved.covered
    return model


def _stale(path: StrPath, cause: object) -> StaleModel:
    return StaleModel(
        printable(f"{path} doesn't describe what it is loaded with: {cause}. ")
        + "Pass the arguments that it was explored with, or explore again."
    )
