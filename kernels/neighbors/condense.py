"""One stretch of Hart's rule: keep each point that the points kept so far would mislabel."""

import numpy as np

from ..distances import Metric
from ..runtime import Array, Floats, Indices, aligned_empty, jit
from ..simd import fetch, lanes, load_as, splat, store, where, zeros

STEP = 32


@jit
def _absorb(
    metric: Metric,
    columns: Floats,
    codes: Indices,
    distances: Floats,
    guesses: Floats,
    is_kept: Array,
) -> None:
    depth, stride = columns.shape
    zero = zeros(np.float64, STEP)
    for point, code in enumerate(codes):
        is_kept[point] = guesses[point] != code
        if not is_kept[point]:
            continue
        for first in range(point - point % STEP, stride, lanes(zero)):
            totals = zero
            for feature in range(depth):
                x = splat(zero, fetch(columns, feature * stride + point))
                totals = metric.accumulate(
                    totals, x, load_as(zero, columns, feature * stride + first), feature
                )
            new, old = metric.finish(totals), load_as(zero, distances, first)
            store(guesses, first, where(new < old, code, load_as(zero, guesses, first)))
            store(distances, first, where(new < old, new, old))


def absorb(
    metric: Metric, points: Floats, codes: Indices, distances: Floats, guesses: Indices
) -> Array:
    """Which points to keep, given the distance and class of each one's nearest prototype."""
    n, depth = points.shape
    state = aligned_empty((depth + 2, n + -n % STEP), np.float64)
    state[:, n:] = 0
    state[:depth, :n], state[-2, :n], state[-1, :n] = points.T, distances, guesses
    is_kept = np.empty(n, np.bool_)
    _absorb(metric, state[:depth], codes, state[-2], state[-1], is_kept)
    return is_kept
