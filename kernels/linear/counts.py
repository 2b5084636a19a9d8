"""Weighted totals of each column by class, for dense or sparse counts."""

import math
from typing import Any

import numpy as np

from ..primitives.pieces import csr_piece, pieces
from ..primitives.stripes import accumulate, class_and_weight
from ..runtime import Floats, Indices, jit
from ..simd import fetch, fma, lane_min, lanes, load, load_as, minimum, put, registers, store
from .gaussian import PADDING

# In both kernels, a negative count poisons the totals as NaN would, so one check finds either.


@jit(compact=True)
def _count_dense(X: Floats, codes: Indices, weights: Floats, totals: Floats) -> None:
    depth, least = X.shape[1], registers(totals, 1)
    for row in range(len(codes)):
        code, weight = class_and_weight(codes, weights, row)
        for column in range(0, depth, lanes(least)):
            counts = load_as(least, X, row * depth + column, depth - column)
            at = code * totals.shape[1] + column
            store(totals, at, fma(counts, weight, load(totals, at)))
            least = minimum(counts, least)
    if lane_min(least) < 0:
        put(totals, 0, math.nan)


@jit(compact=True)
def _count_sparse(
    rows: tuple[Floats, Indices, Indices],
    codes: Indices,
    weights: Floats,
    totals: Floats,
) -> None:
    (counts, columns, starts), any_negative = rows, False
    for row in range(len(codes)):
        code, weight = class_and_weight(codes, weights, row)
        for entry in range(starts[row], starts[row + 1]):
            at, count = code * totals.shape[1] + fetch(columns, entry), fetch(counts, entry)
            put(totals, at, fma(weight, count, fetch(totals, at)))
            any_negative |= count < 0
    if any_negative:
        put(totals, 0, math.nan)


def count_by_class(X: Any, weights: Floats, codes: Indices, n_classes: int) -> Floats:
    """Totals of shape (n_classes, n_columns), all finite only if counts are finite and >= 0."""
    (n_rows, n_columns), is_dense = X.shape, isinstance(X, np.ndarray)

    def add_rows(totals: Floats, start: int, stop: int) -> None:
        if is_dense:
            for rows, piece in pieces(X, start, stop):
                _count_dense(piece, codes[rows], weights[rows], totals)
        else:
            rows, stored = csr_piece(X, start, stop)
            _count_sparse(stored, codes[rows], weights[rows], totals)

    totals, *others = accumulate(
        add_rows,
        lambda: np.zeros((n_classes, n_columns + -n_columns % PADDING)),
        n_rows,
        2 + (n_columns / 5 if is_dense else X.nnz / n_rows),
        n_classes * n_columns,
    )
    with np.errstate(invalid="ignore", over="ignore"):
        for more in others:
            totals += more
    return np.ascontiguousarray(totals[:, :n_columns])
