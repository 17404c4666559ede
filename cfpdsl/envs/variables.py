"""A profile from a table of named variables."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from cfpdsl.sim.profile import Profile

Variables = Mapping[str, tuple[int | Callable[[Any], Any], str]]
"""Each name's index in the observation or its function of the observation, and its meaning."""


def profile_with(seen: Variables, hidden: Variables, shown: str) -> Profile:
    """The labels and the words for a state.

    The observation alone decides the variables in `seen`, and those in `hidden` read the
    environment. `shown` names those that describe a state; a Boolean one appears where it holds.
    """
    every = {**seen, **hidden}
    labels = {name: how if callable(how) else _at(how) for name, (how, _) in every.items()}
    parts = [(name, labels[name]) for name in shown.split()]

    def describe(obs: Any) -> str:
        values = ((name, read(obs)) for name, read in parts)
        return ", ".join(
            name if value is True else f"{name} = {value + 0:.3g}"  # + 0 turns -0.0 into 0.0
            for name, value in values
            if value is not False
        )

    return Profile(
        labels=labels,
        observed={name: None if callable(how) else how for name, (how, _) in seen.items()},
        meanings={name: meaning for name, (_, meaning) in every.items()},
        describe=describe,
    )


def _at(index: int) -> Callable[[Any], Any]:
    return lambda obs: float(obs[index])
