"""What if my RL agent had also cared about this?"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from cfpdsl.errors import CfpWarning, Error
from cfpdsl.ops import (
    FALSE,
    LAST,
    RETURN,
    TRUE,
    WX,
    F,
    Formula,
    G,
    R,
    U,
    W,
    X,
    all_of,
    any_of,
    at_least,
    at_most,
    did,
    historically,
    machine,
    once,
    previously,
    props,
    reward,
    since,
    soft,
    var,
)

if TYPE_CHECKING:
    from cfpdsl.api import explore, query
    from cfpdsl.contrasts import why_not
    from cfpdsl.core.budget import Budget
    from cfpdsl.core.ending import SURVIVE
    from cfpdsl.parallel import batch
    from cfpdsl.reload import load_model
    from cfpdsl.repairs import patched, repair
    from cfpdsl.rm import to_dfa, to_rm
    from cfpdsl.sim.policies import vectorized
    from cfpdsl.sim.profile import on_step
    from cfpdsl.sim.sb3 import normalized
    from cfpdsl.spec import load, parse
    from cfpdsl.starts import over_starts
    from cfpdsl.store import load_result
    from cfpdsl.verifying import verify

# These load on first use, so that `import cfpdsl` stays quick.
_LAZY = {
    "store": ("load_result",),
    "api": ("explore", "query"),
    "core.ending": ("SURVIVE",),
    "core.budget": ("Budget",),
    "sim.profile": ("on_step",),
    "sim.policies": ("vectorized",),
    "sim.sb3": ("normalized",),
    "parallel": ("batch",),
    "contrasts": ("why_not",),
    "repairs": ("patched", "repair"),
    "verifying": ("verify",),
    "starts": ("over_starts",),
    "reload": ("load_model",),
    "rm": ("to_dfa", "to_rm"),
    "spec": ("load", "parse"),
}

__all__ = [
    "FALSE", "LAST", "RETURN", "SURVIVE", "TRUE", "WX", "Budget", "CfpWarning", "Error", "F",
    "Formula", "G", "R", "U", "W", "X", "all_of", "any_of", "at_least", "at_most", "batch", "did",
    "explore", "historically", "load", "load_model", "load_result", "machine", "normalized",
    "on_step", "once", "over_starts", "parse", "patched", "previously", "props", "query", "repair",
    "reward", "since", "soft", "to_dfa", "to_rm", "var", "vectorized", "verify", "why_not",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    for module, names in _LAZY.items():
        if name in names:
            return globals().setdefault(name, getattr(import_module(f"cfpdsl.{module}"), name))
    raise AttributeError(f"module 'cfpdsl' has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
