"""One row at a time, dense or sparse, against a float64 vector that is padded to whole registers.

Solvers that visit rows in a random order are written once, over these two kinds of rows.
"""

from typing import Any, NamedTuple

import numpy as np

from ...primitives import float_type, integer_below
from ...runtime import Array, Floats, Indices, aligned_empty, jit, readonly, strategy
from ...simd import (
    Vector,
    fetch,
    fma,
    lane_sum,
    lanes,
    load,
    load_as,
    maximum,
    minimum,
    prefetch,
    put,
    splat,
    store,
    where,
)
from .sparse import add_row, row_dot, stored_arrays

PADDING = 8
AHEAD = 6  # Rows between a prefetch and its use.
LINES_AHEAD = 16


@jit(compact=True)
def shuffle(stream: Array, order: Indices, count: int) -> None:
    """Draw the first `count` items at random from all."""
    for first in range(count):
        other = first + integer_below(stream, len(order) - first)
        item = fetch(order, other)
        put(order, other, fetch(order, first))
        put(order, first, item)


@jit(inline=True)
def _truncated(coef: Vector, owed: Vector, paid: Vector) -> Vector:
    """Move towards zero by what the L1 penalty owes, net of the signed amount already paid."""
    above, below = maximum(coef - (owed + paid), 0), minimum(coef + (owed - paid), 0)
    return where(coef > 0, above, where(coef < 0, below, coef))


@strategy
class DenseRows(NamedTuple):
    X: Floats

    def prefetch_row(self, row: int) -> None:
        width, line = self.X.shape[1], 64 // self.X.itemsize
        for at in range(0, min(width + line - 1, LINES_AHEAD * line), line):
            prefetch(self.X, row * width + at)

    def row_product(self, row: int, vector: Floats) -> float:
        width, step = self.X.shape[1], lanes(vector)
        even = odd = splat(vector, 0)
        for at in range(0, width, step):
            values = load_as(even, self.X, row * width + at, width - at)
            even, odd = odd, fma(values, load(vector, at), even)
        return float(lane_sum(even + odd))

    def row_square(self, row: int) -> float:
        width, total = self.X.shape[1], splat(self.X, 0)
        for at in range(0, width, lanes(total)):
            values = load(self.X, row * width + at, width - at)
            total = fma(values, values, total)
        return float(np.float64(lane_sum(total)))

    def add_row_to(self, row: int, scale: float, vector: Floats) -> None:
        width, factor = self.X.shape[1], splat(vector, scale)
        for at in range(0, width, lanes(vector)):
            values = load_as(factor, self.X, row * width + at, width - at)
            store(vector, at, fma(values, factor, load(vector, at)))

    def truncate(self, row: int, owed: float, scale: float, mass: float, vectors: Floats) -> None:
        coefs, lags, paid, inverse = vectors[0], vectors[1], vectors[2], 1 / scale
        for at in range(0, self.X.shape[1], lanes(coefs)):
            before = load(coefs, at)
            after = _truncated(before * scale, splat(before, owed), load(paid, at)) * inverse
            store(coefs, at, after)
            store(paid, at, fma(after - before, scale, load(paid, at)))
            store(lags, at, fma(after - before, mass, load(lags, at)))


@strategy
class SparseRows(NamedTuple):
    values: Floats
    columns: Indices
    starts: Indices

    def prefetch_row(self, row: int) -> None:
        start = fetch(self.starts, row)
        for entry in range(start, min(fetch(self.starts, row + 1), start + 8 * LINES_AHEAD), 8):
            prefetch(self.values, entry)
            prefetch(self.columns, entry)

    def row_product(self, row: int, vector: Floats) -> float:
        return row_dot((self.values, self.columns, self.starts), row, vector)

    def row_square(self, row: int) -> float:
        total = 0.0
        for entry in range(self.starts[row], self.starts[row + 1]):
            total += fetch(self.values, entry) ** 2
        return total

    def add_row_to(self, row: int, scale: float, vector: Floats) -> None:
        add_row((self.values, self.columns, self.starts), row, scale, vector)

    def truncate(self, row: int, owed: float, scale: float, mass: float, vectors: Floats) -> None:
        coefs, lags, paid, inverse = vectors[0], vectors[1], vectors[2], 1 / scale
        for entry in range(self.starts[row], self.starts[row + 1]):
            at = fetch(self.columns, entry)
            before = fetch(coefs, at)
            after = _truncated(before * scale, owed, fetch(paid, at)) * inverse
            put(coefs, at, after)
            put(paid, at, fma(after - before, scale, fetch(paid, at)))
            put(lags, at, fma(after - before, mass, fetch(lags, at)))


type Rows = DenseRows | SparseRows


def as_rows(X: Any) -> tuple[Rows, float]:
    """The rows, and the work in each, counted in dense values."""
    if isinstance(X, np.ndarray):
        return DenseRows(readonly(np.require(X, float_type(X), ["C", "A"]))), X.shape[1]
    return SparseRows(*stored_arrays(X)), 4 * X.nnz / X.shape[0]


def padded_vectors(count: int, width: int) -> Floats:
    vectors = aligned_empty((count, width + -width % PADDING), np.float64)
    vectors.fill(0)
    return vectors
