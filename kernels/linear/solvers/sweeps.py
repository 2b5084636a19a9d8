"""A start for the lasso on a dense table, by plain coordinate descent on its residuals.

Where columns are nearly independent, a few sweeps find the minimum for less than Newton's method
would spend on growing its working set. Elsewhere they let in too many columns, and are abandoned.
"""

import math

import numpy as np

from ...runtime import Floats, Indices, jit
from ...simd import fma, lanes, load, splat, store
from .algebra import dot
from .dense import DenseTable
from .penalties import Penalty, best_coefficient

WORK_PER_CALL = 2e7  # Values.
SUPPORT_SWEEPS = 3  # After each full one.
FALL = 30  # The least factor by which such a round must lower the gain.


@jit(compact=True)
def _sweep(
    chunks: Floats,
    weights: Floats,
    squares: Floats,
    penalty: Penalty,
    columns: Indices,
    residuals: Floats,
    coefs: Floats,
) -> float:
    """Update these coefficients and the weighted residuals. Return twice the least gain made."""
    (n_chunks, width, length), gain = chunks.shape, 0.0
    for j in columns:
        pull = squares[j] * coefs[j]
        for chunk in range(n_chunks):
            pull += dot(residuals, chunk * length, chunks, (chunk * width + j) * length, length)
        coef = best_coefficient(pull, squares[j], penalty.l1[j], penalty.l2[j], penalty.floors[j])
        change, coefs[j] = coef - coefs[j], coef
        gain += change * change * (squares[j] + penalty.l2[j])
        for chunk in range(n_chunks if change != 0 else 0):
            for at in range(0, length, lanes(chunks)):
                row = chunk * length + at
                values = load(chunks, (chunk * width + j) * length + at) * load(weights, row)
                store(residuals, row, fma(values, splat(values, -change), load(residuals, row)))
    return gain


def sweep_from_zero(table: DenseTable, targets: Floats, penalty: Penalty, enough: float) -> Floats:
    """Coefficients for centred columns and targets. It stops at a gain of `enough` in a sweep."""
    coefs, residuals = np.zeros(table.width - 1), table.padded(targets) * table.weights

    def gain_of(columns: Indices) -> float:
        length, fixed = math.ceil(WORK_PER_CALL / table.n_rows), (table.weights, table.squares)
        return sum(
            _sweep(table.chunks, *fixed, penalty, columns[at : at + length], residuals, coefs)
            for at in range(0, len(columns), length)
        )

    before, gain = math.inf, gain_of(everything := np.arange(len(coefs)))
    while enough < gain < before / FALL and len(support := np.flatnonzero(coefs)) < table.n_rows:
        for _ in range(SUPPORT_SWEEPS):
            gain_of(support)
        before, gain = gain, gain_of(everything)
    return coefs if 2 * np.count_nonzero(coefs) < table.n_rows else 0 * coefs
