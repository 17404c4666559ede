"""Chooses the runs that a beam keeps: extreme points, and weighted farthest-point sampling."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import cycle, islice
from typing import Any

import numpy as np

_DIMENSIONS = 32
"""Larger observations are projected at random, which keeps distances roughly as they are."""
APART = 1e4
"""A squared distance beyond any between two whitened observations."""


def features(observations: Any) -> Any:
    """A row of numbers for each observation; none where their sizes differ."""
    if observations.dtype.kind in "fiub" and observations[0].size <= _DIMENSIONS:
        return observations.reshape(len(observations), -1)
    rows = [_flat(obs) for obs in observations]
    rows = [row if len(row) <= _DIMENSIONS else row @ _projection(len(row)) for row in rows]
    return np.array(rows) if len({row.shape for row in rows}) == 1 else np.zeros((len(rows), 0))


def _flat(obs: Any) -> Any:
    if isinstance(obs, Mapping | tuple | list):
        parts = obs.values() if isinstance(obs, Mapping) else obs
        return np.concatenate([np.zeros(0, np.float32), *map(_flat, parts)])
    array = np.ravel(obs)
    return array.astype(np.float32) if array.dtype.kind in "fiub" else np.zeros(0, np.float32)


@lru_cache(maxsize=1)
def _projection(size: int) -> Any:
    return np.random.default_rng(0).standard_normal((size, _DIMENSIONS // 2), np.float32)


def standardised(rows: Any) -> Any:
    share = np.full(len(rows), 1 / len(rows))
    if not math.isfinite((mean := share @ rows).sum()):
        return standardised(np.nan_to_num(rows, nan=0, posinf=0, neginf=0))
    rows = rows - mean
    return rows / np.sqrt(share @ (rows * rows) + 1e-24)


def whitened(rows: Any) -> Any:
    """Runs of one policy lie in a thin sheet, and their differences across it matter as much."""
    rows = standardised(rows)
    variances, axes = np.linalg.eigh(rows.T @ rows / len(rows))
    return rows @ (axes / np.sqrt(variances + 0.1))


def squared_distances(rows: Any) -> Any:
    """A little above the true ones, so that only those on the diagonal are 0."""
    norms, ones = (rows * rows).sum(1, keepdims=True) + 1e-4, np.ones((len(rows), 1))
    left = np.concatenate([rows, norms, ones], 1, dtype=np.float32)
    distances = left @ np.concatenate([-2 * rows, ones, norms], 1, dtype=np.float32).T
    distances.flat[:: len(rows) + 1] = 0
    return distances


def directions(rng: np.random.Generator, count: int, size: int) -> Any:
    """Unit vectors, each followed by minus a price for a standard deviation of cost."""
    vectors = rng.standard_normal((count, size))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.column_stack([vectors, -rng.lognormal(-0.5, 1, count)]).astype(np.float32)


def extremes(directions: Any, rows: Any, costs: Any, groups: Any) -> list[int]:
    """For each direction, the point that gets furthest for its cost. The groups take turns.

    As in optimal control, a cheapest run keeps to the boundary of what its cost can reach.
    """
    points = np.concatenate([rows, standardised(costs[:, None])], 1, dtype=np.float32)
    scores = directions @ points.T
    if groups is not None:
        scores -= APART * (np.resize(np.unique(groups), (len(scores), 1)) != groups)
    return list(scores.argmax(1).tolist())


def farthest(distances: Any, weights: Sequence[Any], count: int, first: list[int]) -> list[int]:
    """The first points, and up to `count` in all: each is the farthest from those before it,
    under the next of the weights.
    """
    chosen, gaps = first.copy(), distances[first].min(0)
    for weight in islice(cycle(weights), min(count, len(gaps)) - len(first)):
        chosen.append(point := (gaps * weight).argmax())
        np.minimum(gaps, distances[point], out=gaps)
    return chosen
