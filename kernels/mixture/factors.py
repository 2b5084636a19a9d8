"""Inverse Cholesky factors, a component to a thread.

LAPACK would do, but its threads keep spinning afterwards, which halved the speed of the next pass.
"""

import math
from functools import partial

import numpy as np

from ..runtime import Floats, jit, map_blocks
from ..simd import fetch, fma, lanes, load_as, registers, store


@jit(inline=True)
def _subtract_rows(
    row: Floats, start: int, matrix: Floats, first: int, coefficients: Floats
) -> None:
    """From column `start` on, subtract a combination of the rows of `matrix` from `first`."""
    like, depth = registers(row, 4), len(row)
    for at in range(start, depth, lanes(like)):
        total = load_as(like, row, at, depth - at)
        for i, coefficient in enumerate(coefficients):
            total = fma(
                load_as(like, matrix, (first + i) * depth + at, depth - at), -coefficient, total
            )
        store(row, at, total, depth - at)


@jit(compact=True)
def _fill_factors(matrices: Floats, factors: Floats, start: int, stop: int) -> bool:
    depth = matrices.shape[1]
    for c in range(start, stop):
        root, inverse = matrices[c], factors[c]
        for i in range(depth):
            _subtract_rows(root[i], i, root, 0, root[:i, i])
            if not root[i, i] > 0:
                return False
            shrink = 1 / math.sqrt(root[i, i])
            for column in range(i, depth):
                root[i, column] *= shrink
        for i in range(depth - 1, -1, -1):
            inverse[i, i], shrink = 1, 1 / fetch(root, i * depth + i)
            _subtract_rows(inverse[i], i + 1, inverse, i + 1, root[i, i + 1 :])
            for column in range(i, depth):
                inverse[i, column] *= shrink
    return True


def inverse_factors(matrices: Floats) -> Floats:
    """The upper triangular U with U U' the inverse of each matrix, or `LinAlgError`."""
    factors, depth = np.zeros(matrices.shape), matrices.shape[1]
    task = partial(_fill_factors, np.array(matrices, np.float64, order="C"), factors)
    if not all(map_blocks(task, len(matrices), depth**2 * (1 + depth / 60))):
        raise np.linalg.LinAlgError("A matrix is not positive definite.")
    return factors
