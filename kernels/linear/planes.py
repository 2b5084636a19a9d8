"""The score x · w + b of a model with one output, straight from its coefficients.

Sums are in float64. As in `maps`, a NaN or infinity in a row reaches its score.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..runtime import Array, Floats, jit, map_blocks
from ..simd import (
    fetch,
    fma,
    iota,
    lane_sum,
    lanes,
    load,
    load_as,
    logistic,
    put,
    store,
    where,
    zeros,
)
from .scores import LABELS, SCORES
from .solvers.sparse import Stored, row_dot


class Plane(NamedTuple):
    """Gives SCORES, or as LABELS whether each is positive."""

    coefs: Floats
    bias: float
    n_outputs: int = 1

    def nanoseconds(self, X: Any) -> float:
        return float(2 + (X.shape[1] / 6 if isinstance(X, np.ndarray) else X.nnz / X.shape[0]))

    def fill(self, X: Any, want: int, out: Array, labels: Array) -> bool:
        result = labels if want == LABELS else out.ravel()
        kernel = fill_dense if isinstance(X, np.ndarray) else fill_sparse
        return kernel(X, self.coefs, self.bias, want, result)


@jit(compact=True)
def fill_dense(X: Floats, coefs: Floats, bias: float, want: int, out: Array) -> bool:
    width, zero, wide, check = X.shape[1], zeros(np.float64, 4), zeros(np.float64, 32), 0.0
    whole, tail = width & -lanes(wide), width & -lanes(zero)
    last_coefs, is_inside = load_as(zero, coefs, tail, width - tail), iota(zero) < width - tail
    for row in range(len(X)):
        score, start = bias, row * width
        # Reading on into the next row is faster than a masked load.
        total = where(is_inside, load_as(zero, X, start + tail, X.size - start - tail), 0)
        total *= last_coefs
        if whole:
            sums = wide
            for at in range(0, whole, lanes(wide)):
                sums = fma(load_as(wide, X, start + at), load_as(wide, coefs, at), sums)
            score += lane_sum(sums)
        for at in range(whole, tail, lanes(zero)):
            total = fma(load_as(zero, X, start + at), load_as(zero, coefs, at), total)
        score += lane_sum(total)
        put(out, row, score if want == SCORES else 1.0 * (score > 0))
        check += score * 0
    return check == 0


@jit(compact=True)
def fill_sparse(rows: Stored, coefs: Floats, bias: float, want: int, out: Array) -> bool:
    check = 0.0
    for row in range(len(out)):
        score = row_dot(rows, row, coefs) + bias
        put(out, row, score if want == SCORES else 1.0 * (score > 0))
        check += score * 0
    return check == 0


@jit
def _fill_chances(log_odds: Floats, out: Floats, start: int, stop: int) -> None:
    for row in range(start, stop):
        put(out, 2 * row, -fetch(log_odds, row))
        put(out, 2 * row + 1, fetch(log_odds, row))
    for at in range(2 * start, 2 * stop, lanes(out)):
        store(out, at, logistic(load(out, at, 2 * stop - at)), 2 * stop - at)


def chances(log_odds: Floats) -> Floats:
    """The probabilities of two classes, as columns."""
    out = np.empty((len(log_odds), 2), log_odds.dtype)
    map_blocks(partial(_fill_chances, log_odds, out), len(out), log_odds.itemsize / 2)
    return out
