"""The score x · w + b of a model with one output, straight from its coefficients.

Sums are in float64. As in `maps`, a NaN or infinity in a row reaches its score.
"""

from typing import Any, NamedTuple

import numpy as np

from ..runtime import Array, Floats, jit
from ..simd import fma, lane_sum, lanes, load_as, put, zeros
from .scores import LABELS, SCORES
from .solvers.sparse import Stored, row_dot


class Plane(NamedTuple):
    """Gives SCORES, or as LABELS whether each is positive."""

    coefs: Floats
    bias: float
    n_outputs: int = 1

    def nanoseconds(self, X: Any) -> float:
        return float(1 + (X.shape[1] / 6 if isinstance(X, np.ndarray) else X.nnz / X.shape[0]))

    def fill(self, X: Any, want: int, out: Array, labels: Array) -> bool:
        result = labels if want == LABELS else out.ravel()
        kernel = fill_dense if isinstance(X, np.ndarray) else fill_sparse
        return kernel(X, self.coefs, self.bias, want, result)


@jit(compact=True)
def fill_dense(X: Floats, coefs: Floats, bias: float, want: int, out: Array) -> bool:
    width, zero, wide, check = X.shape[1], zeros(np.float64, 8), zeros(np.float64, 32), 0.0
    whole = width & -lanes(wide)
    for row in range(len(X)):
        total, score = zero, bias
        if whole:
            sums = wide
            for at in range(0, whole, lanes(wide)):
                sums = fma(load_as(wide, X, row * width + at), load_as(wide, coefs, at), sums)
            score += lane_sum(sums)
        for at in range(whole, width, lanes(zero)):
            values = load_as(zero, X, row * width + at, width - at)
            total = fma(values, load_as(zero, coefs, at, width - at), total)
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
