"""Chooses the runs that a beam keeps: farthest-point sampling, weighted towards the promising."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import cycle, islice
from typing import Any

import numpy as np

_DIMENSIONS = 32
"""Larger observations are projected at random, which keeps distances roughly as they are."""
APART = 1e4
"""A squared distance beyond any between two whitened observations."""


def features(observations: Sequence[Any]) -> Any:
    """A row of numbers for each observation; none where their sizes differ."""
    first = observations[0]
    if type(first) is np.ndarray and first.size <= _DIMENSIONS and first.dtype.kind in "fiub":
        rows = observations
    else:
        rows = [_projected(_flat(obs)) for obs in observations]
    if len({row.shape for row in rows}) > 1:
        return np.zeros((len(rows), 0))
    return np.array(rows, float).reshape(len(rows), rows[0].size)


def _flat(obs: Any) -> Any:
    if isinstance(obs, Mapping | tuple | list):
        parts = obs.values() if isinstance(obs, Mapping) else obs
        return np.concatenate([np.zeros(0, np.float32), *map(_flat, parts)])
    array = np.ravel(obs)
    return array.astype(np.float32) if array.dtype.kind in "fiub" else np.zeros(0, np.float32)


def _projected(row: Any) -> Any:
    return row if len(row) <= _DIMENSIONS else row @ _projection(len(row))


@lru_cache(maxsize=1)
def _projection(size: int) -> Any:
    return np.random.default_rng(0).standard_normal((size, _DIMENSIONS // 2), np.float32)


def standardised(rows: Any) -> Any:
    rows = np.where(np.isfinite(rows), rows, 0)
    rows -= rows.mean(0)
    return rows / (np.sqrt((rows * rows).mean(0)) + 1e-12)


def whitened(rows: Any) -> Any:
    """Runs of one policy lie in a thin sheet, and their differences across it matter as much."""
    rows = standardised(rows)
    variances, axes = np.linalg.eigh(rows.T @ rows / len(rows))
    return rows @ (axes / np.sqrt(variances + 0.1))


def squared_distances(rows: Any) -> Any:
    rows = rows.astype(np.float32)
    norms = (rows * rows).sum(1)
    return np.abs(norms[:, None] + norms - 2 * (rows @ rows.T))


def farthest(distances: Any, weights: Sequence[Any], count: int, first: int) -> list[int]:
    """Up to `count` points, each the farthest from those before it under the next of the weights.

    `distances[i, j]` is 0 if keeping i makes j needless, and then j is never chosen after it.
    """
    chosen, gaps = [first], distances[first].copy()
    for weight in islice(cycle(weights), count - 1):
        point = int((gaps * weight).argmax())
        if not gaps[point]:
            break
        chosen.append(point)
        np.minimum(gaps, distances[point], out=gaps)
    return chosen
