"""A few vectors times XᵀWX, in one read of X and without forming it.

Each row's products with the vectors are found and then, while the row is in cache, used. Vectors
go in pairs.
"""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..runtime import Floats, aligned_empty, jit, readonly
from ..simd import (
    Vector,
    fetch,
    fma,
    lane_sum,
    lanes,
    load,
    load_as,
    prefetch,
    row_starts,
    splat,
    store,
    zeros,
)
from .solvers.sparse import Stored, stored_arrays
from .solvers.tables import add_up

type Four = tuple[Vector, Vector, Vector, Vector]

DEPTH = 1024  # Rows whose shares are summed in the dtype of the products, the rest being float64.


@jit(inline=True)
def _four_rows(zero: Vector, X: Floats, starts: Any, at: int) -> Four:
    left = X.shape[1] - at
    return (
        load_as(zero, X, starts[0] + at, left),
        load_as(zero, X, starts[1] + at, left),
        load_as(zero, X, starts[2] + at, left),
        load_as(zero, X, starts[3] + at, left),
    )


@jit(inline=True)
def _add_times(sums: Four, rows: Four, vector: Vector) -> Four:
    return (
        fma(rows[0], vector, sums[0]),
        fma(rows[1], vector, sums[1]),
        fma(rows[2], vector, sums[2]),
        fma(rows[3], vector, sums[3]),
    )


@jit(inline=True)
def _weighted(sums: Four, weights: Floats, first: int) -> tuple[float, float, float, float]:
    """Past the last row, zero."""
    left = len(weights) - first
    return (
        lane_sum(sums[0]) * fetch(weights, first),
        lane_sum(sums[1]) * fetch(weights, first + 1) if left > 1 else 0.0,
        lane_sum(sums[2]) * fetch(weights, first + 2) if left > 2 else 0.0,
        lane_sum(sums[3]) * fetch(weights, first + 3) if left > 3 else 0.0,
    )


@jit(inline=True)
def _add_mix(out: Floats, at: int, left: int, rows: Four, amounts: Any) -> None:
    total = fma(rows[1], amounts[1], fma(rows[0], amounts[0], load(out, at, left)))
    store(out, at, fma(rows[3], amounts[3], fma(rows[2], amounts[2], total)), left)


@jit(compact=True)
def _add_dense(X: Floats, weights: Floats, vectors: Floats, out: Floats) -> None:
    width, zero = X.shape[1], splat(out, 0)
    for first in range(0, len(X), 4):
        starts = row_starts(first, len(X), width)
        for pair in range(0, vectors.size, 2 * width):
            ahead = (first + 4) * width + pair  # Each loop asks for one of the rows to come.
            even = odd = (zero, zero, zero, zero)
            for at in range(0, width, lanes(zero)):
                rows = _four_rows(zero, X, starts, at)
                prefetch(X, ahead + at)
                even = _add_times(even, rows, load(vectors, pair + at, width - at))
                odd = _add_times(odd, rows, load(vectors, pair + width + at, width - at))
            evens, odds = _weighted(even, weights, first), _weighted(odd, weights, first)
            for at in range(0, width, lanes(zero)):
                rows = _four_rows(zero, X, starts, at)
                prefetch(X, ahead + width + at)
                _add_mix(out, pair + at, width - at, rows, evens)
                _add_mix(out, pair + width + at, width - at, rows, odds)


@jit(compact=True)
def _add_sparse(rows: Stored, weights: Floats, pair: Floats, out: Floats) -> None:
    """Here `pair` and `out` have a row for each column."""
    (values, columns, starts), zero = rows, zeros(np.float64, 2)
    for row in range(len(weights)):
        start, stop, total, other = fetch(starts, row), fetch(starts, row + 1), zero, zero
        for entry in range(start, stop):
            terms = load_as(zero, pair, 2 * fetch(columns, entry))
            total, other = other, fma(terms, fetch(values, entry), total)
        total = (total + other) * fetch(weights, row)
        for entry in range(start, stop):
            cell = 2 * fetch(columns, entry)
            store(out, cell, fma(total, fetch(values, entry), load_as(zero, out, cell)))


def product_time(X: Any) -> float:
    """Rough nanoseconds of one thread for each vector."""
    return float(X.nbytes / 100 if isinstance(X, np.ndarray) else X.nnz * 0.6 + X.shape[0] * 5)


def times_gram(vectors: Floats, X: Any, weights: Floats, dtype: DTypeLike = np.float64) -> Floats:
    """`vectors @ (X.T * weights) @ X`, for an even number of vectors and C-order or CSR rows.

    Dense rows are multiplied in `dtype`.
    """
    weights, time = readonly(weights), product_time(X) / X.shape[0]
    if isinstance(X, np.ndarray):
        rows, given = readonly(X), aligned_empty(vectors.shape, dtype)
        given[:] = vectors

        def add(out: Floats, start: int, stop: int) -> None:
            part = aligned_empty(given.shape, dtype)
            for first in range(start, max(stop, 1), DEPTH):
                run = slice(first, min(first + DEPTH, stop))
                part.fill(0)
                _add_dense(rows[run], weights[run], given, part)
                out += part

        return add_up(add, vectors.shape, len(X), time * len(vectors))
    (values, columns, starts), result = stored_arrays(X), np.empty(vectors.shape)
    for first in range(0, len(vectors), 2):
        pair = np.stack(list(vectors[first : first + 2]), axis=1)

        def add_pair(out: Floats, start: int, stop: int, pair: Floats = pair) -> None:
            _add_sparse((values, columns, starts[start:]), weights[start:stop], pair, out)

        result[first : first + 2] = add_up(add_pair, pair.shape, len(weights), 2 * time).T
    return result
