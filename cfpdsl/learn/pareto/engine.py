"""Runs the kernel: interpreted while that is cheaper than loading numba, compiled from then on."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from cfpdsl.errors import Error, LimitError
from cfpdsl.learn.pareto import kernel

INTERPRETED_EDGES = 100_000
"""The largest product that is interpreted, in edges: about what loading compiled code costs."""
_FIRST_LABELS, _FIRST_JOINTS = 1 << 21, 1 << 15
_credit = 3 * INTERPRETED_EDGES  # many small products add up to a large one


@functools.cache
def compiled() -> tuple[Callable[..., Any], Callable[..., Any]]:
    """The compiled `sweep` and `track`. Once they are loaded, every query uses them."""
    from numba.extending import register_jitable

    global _credit
    for helper in kernel.HELPERS:
        register_jitable(inline="always" if helper is kernel.find else "never")(helper)
    _credit = 0
    return jit(kernel.sweep), jit(kernel.track)


@functools.cache
def jit(function: Callable[..., Any]) -> Any:
    """A kernel, compiled on first use and kept on disk."""
    import numba

    jitted = numba.njit(nogil=True)(function)
    with contextlib.suppress(RuntimeError):  # nowhere to write: each process compiles for itself
        jitted.enable_caching()
    return jitted


@dataclass
class Swept:
    """The labels and answers of a sweep."""

    model: tuple[Any, ...]
    width: int
    labels: Any
    arrivals: Any
    sums: Any
    """A row for each label."""
    joints: Any
    found: Any
    interpreted: bool

    @functools.cached_property
    def _work(self) -> tuple[Any, ...]:
        count = len(self.sums)
        work = (*(np.zeros(count, np.int32) for _ in range(4)), np.empty(count))
        return _views(work) if self.interpreted else work

    def track(self, ends: list[int]) -> list[int]:
        track = kernel.track if self.interpreted else compiled()[1]
        goals = ends if self.interpreted else np.array(ends)
        steps = track(self.model, self.labels, self.arrivals, self.width, goals, self._work)
        return self._work[0][:steps].tolist()  # type: ignore[no-any-return]


def sweep(
    model: tuple[Any, ...],
    machines: tuple[Any, ...],
    row: list[int],
    rules: list[int],
    most_joints: int,
    memory: float | None,
) -> Swept | None:
    """Sweep from the joint `row`, with more room each time that it runs out.

    None if an answer turns out longer than the last of the rules allows.
    """
    global _credit
    width, letters, size, _, dimensions, _, ticks = rules[2:9]
    states = len(model[2]) + 1
    label_bytes, joint_bytes = 76 + 8 * dimensions, 40 + 4 * (size + letters)
    room = int(min(max(2, (memory or np.inf) / label_bytes), 2**28))
    joint_room = int(min(max(2, (memory or np.inf) / 4 / joint_bytes), most_joints + 1, room))
    count = min(2 * states * most_joints * (ticks + 1) + 2 * width, _FIRST_LABELS, room)
    joint_count = min(_FIRST_JOINTS, joint_room)
    interpreted = _credit > 0 and states * width < INTERPRETED_EDGES
    while True:
        labels = min(INTERPRETED_EDGES // width + width, room) if interpreted else count
        store = _store(
            max(labels, 2), min(joint_count, labels + 2), width, letters, size, dimensions
        )
        store[5][:size] = row
        if interpreted:
            views = _views(model), _views(machines), rules, _views(store)
            status, made, joints, answers = kernel.sweep(*views)
            _credit -= made * width
        else:
            status, made, joints, answers = compiled()[0](model, machines, np.array(rules), store)
        if status == kernel.DONE:
            break
        if status == kernel.TOO_LONG:
            return None
        if status == kernel.UNBOUNDED:
            raise Error(
                "A run can loop and collect reward without end, so there is no best answer. "
                "Pass `horizon=`."
            )
        if interpreted:
            interpreted = False
        elif joints >= joint_count and joint_count < joint_room:
            joint_count = min(32 * joint_count, joint_room)
        elif joints < joint_count and count < room:
            count = min(32 * count, room)
            joint_count = min(32 * joint_count, joint_room)
        else:
            raise LimitError(
                f"The product of {states - 1:,} states and the machines ({joints:,} combinations "
                f"of their states so far) needs more than Budget(memory={memory or 0:.3g}) bytes. "
                "Raise it with `budget=`, pass `max_deviations=`, or ask about fewer preferences."
            )
        del store
    kept = (views[0], views[3]) if interpreted else (model, store)
    return Swept(
        kept[0],
        width,
        kept[1][0],
        kept[1][3],
        store[2][: made * dimensions].reshape(made, dimensions),
        store[7][: 4 * joints].reshape(-1, 4),
        store[9][: 4 * answers].reshape(-1, 4),
        interpreted,
    )


def _store(
    labels: int, joints: int, width: int, letters: int, size: int, dimensions: int
) -> tuple[Any, ...]:
    """The kernel's arrays. Memory that it doesn't reach is never touched."""
    return (
        np.empty(4 * labels, np.int32),
        np.empty(labels, np.int32),  # the next label of the same node
        np.empty(labels * dimensions),  # sums
        np.empty(3 * (3 * labels + width), np.int32),  # arrivals
        np.empty(1 << (labels + labels // 2).bit_length(), np.int32),  # the latest label, by node
        np.empty((joints + 1) * size, np.int32),  # the machines' states, by joint
        np.empty(joints * letters, np.int32),  # the joint that follows, by joint and letter
        np.empty(4 * joints, np.int64),
        np.zeros(2 * joints + 1, np.int32),  # joints, by their machines' states
        np.empty(4 * labels, np.int64),  # answers
        np.empty(dimensions),
    )


def _views(arrays: tuple[Any, ...]) -> tuple[Any, ...]:
    """Indexing a memoryview gives plain numbers, several times faster than indexing an array."""
    return tuple(map(memoryview, arrays))
