"""Sparse rows. No cell is stored twice, and work and memory follow the stored values.

Only a column that is nearly full can have a mean that dwarfs its spread, so only such columns are
centred.
"""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from ...primitives import NotFiniteError, transposed
from ...runtime import Floats, Indices, aligned_empty, jit, readonly
from ...simd import copy_transposed, fetch, fma, lanes, load, put, splat, store
from .samples import Samples, weigh
from .tables import Table, add_up

type Stored = tuple[Floats, Indices, Indices]
"""The values, columns and row starts of a CSR array."""

OUTPUT_MULTIPLE = 8


def stored_arrays(X: Any) -> Stored:
    return readonly(X.data.astype(np.float64, copy=False)), readonly(X.indices), readonly(X.indptr)


@jit(inline=True)
def _add_term(total: float, rows: Stored, entry: int, vector: Floats) -> float:
    value = np.float64(fetch(rows[0], entry))
    return float(fma(value, fetch(vector, fetch(rows[1], entry)), total))


@jit(inline=True)
def row_dot(rows: Stored, row: int, vector: Floats) -> float:
    starts, even, odd = rows[2], 0.0, 0.0
    start, stop = fetch(starts, row), fetch(starts, row + 1)
    for entry in range(start, stop - 1, 2):
        even = _add_term(even, rows, entry, vector)
        odd = _add_term(odd, rows, entry + 1, vector)
    if (stop - start) & 1:
        even = _add_term(even, rows, stop - 1, vector)
    return even + odd


@jit(inline=True)
def add_row(rows: Stored, row: int, scale: float, vector: Floats) -> None:
    values, columns, starts = rows
    for entry in range(fetch(starts, row), fetch(starts, row + 1)):
        column = fetch(columns, entry)
        put(vector, column, fma(scale, fetch(values, entry), fetch(vector, column)))


@jit(compact=True)
def _add_single_output(
    rows: Stored,
    span: tuple[int, int],
    samples: Samples,
    coefs: Floats,
    one: float,
    scores: Floats,
    out: Floats,
) -> float:
    n_rows, length, last, loss = len(rows[2]) - 1, scores.size, len(coefs) - 1, 0.0
    for first in range(span[0] * length, span[1] * length, length):
        count = min(length, n_rows - first)
        for row in range(count):
            put(scores, row, row_dot(rows, first + row, coefs) + one * fetch(coefs, last))
        loss += weigh(samples, first, scores)
        for row in range(count):
            if fetch(scores, row) != 0:
                add_row(rows, first + row, fetch(scores, row), out)
                put(out, last, fetch(out, last) + one * fetch(scores, row))
    return loss


@jit(compact=True)
def _add_many_outputs(
    rows: Stored,
    span: tuple[int, int],
    samples: Samples,
    coefs: Floats,
    one: float,
    scratch: tuple[Floats, Floats],
    out: Floats,
) -> float:
    """Here `coefs` and `out` have a padded row for each column."""
    (values, columns, starts), (scores, by_row), loss = rows, scratch, 0.0
    (n_outputs, length), step = scores.shape, coefs.shape[1]
    last = coefs.size - step
    for first in range(span[0] * length, span[1] * length, length):
        count = min(length, len(starts) - 1 - first)
        for row in range(count):
            for at in range(0, n_outputs, lanes(coefs)):
                total = load(coefs, last + at) * one
                for entry in range(starts[first + row], starts[first + row + 1]):
                    cell = fetch(columns, entry) * step + at
                    total = fma(load(coefs, cell), fetch(values, entry), total)
                store(by_row, row * step + at, total)
        copy_transposed(by_row, 0, count, n_outputs, scores, 0)
        loss += weigh(samples, first, scores)
        copy_transposed(scores, 0, n_outputs, count, by_row, 0)
        for row in range(count):
            for at in range(0, n_outputs, lanes(coefs)):
                slopes = load(by_row, row * step + at)
                store(out, last + at, fma(slopes, splat(out, one), load(out, last + at)))
                for entry in range(starts[first + row], starts[first + row + 1]):
                    cell = fetch(columns, entry) * step + at
                    store(out, cell, fma(slopes, fetch(values, entry), load(out, cell)))
    return loss


@jit(compact=True)
def _add_powers(rows: Stored, start: int, stop: int, weights: Floats, out: Floats) -> None:
    """Add each column's weighted sum and sum of squares to its row of `out`."""
    values, columns, starts = rows
    for row in range(start, stop):
        weight = weights[row]
        for entry in range(starts[row], starts[row + 1] if weight != 0 else 0):
            value, cell = fetch(values, entry), 2 * fetch(columns, entry)
            put(out, cell, fma(weight, value, fetch(out, cell)))
            put(out, cell + 1, fma(weight * value, value, fetch(out, cell + 1)))


@jit(compact=True)
def _add_grams(
    rows: Stored,
    chunks: tuple[int, int],
    weights: Floats,
    places: Indices,
    one: float,
    kept: tuple[Floats, Indices],
    out: Floats,
) -> None:
    """`places` has each column's position in `out`, or -1."""
    (values, columns, starts), (n_sets, count, length), size = rows, weights.shape, out.shape[1]
    kept_values, kept_places = kept
    for index in range(count):
        first = (chunks[0] + index * chunks[1]) * length
        for row in range(first, min(first + length, len(starts) - 1)):
            n_kept = 0
            for entry in range(starts[row], starts[row + 1]):
                kept_values[n_kept], kept_places[n_kept] = values[entry], places[columns[entry]]
                n_kept += kept_places[n_kept] >= 0
            kept_values[n_kept], kept_places[n_kept] = one, places[-1]
            n_kept += places[-1] >= 0
            for which in range(n_sets):
                weight = weights[which, index, row - first]
                for a in range(n_kept if weight != 0 else 0):
                    scaled, corner = weight * kept_values[a], (which * size + kept_places[a]) * size
                    for b in range(a, n_kept):
                        cell = corner + fetch(kept_places, b)
                        put(out, cell, fma(scaled, fetch(kept_values, b), fetch(out, cell)))


class SparseTable(Table):
    _row_size: float

    def __init__(self, X: Any, weights: Floats, has_intercept: bool, centred: bool) -> None:
        super().__init__(X.shape, weights, np.dtype(np.float64))
        self._one, self.centre = float(has_intercept), np.zeros(X.shape[1])
        self._adopt(X)
        if not np.isfinite(self.squares).all():
            raise NotFiniteError
        is_offset = self.sums[:-1] / self.total_weight * self.sums[:-1] > 0.8 * self.squares[:-1]
        if centred and is_offset.any():
            counts = np.bincount(X.indices, minlength=X.shape[1])
            columns = np.flatnonzero(is_offset & (2 * counts > self.n_rows))
            # A value of its own leaves a constant column with exact zeros.
            self.centre[columns] = self.X[[self.weights.argmax()]].toarray()[0, columns]
            ones = sparse.csr_array(np.ones((self.n_rows, 1)))
            self._adopt(self.X - (ones @ sparse.csr_array(self.centre[None])).sorted_indices())
            shift = np.zeros_like(self.centre)
            shift[columns] = self.sums[columns] / self.total_weight
            self.centre += shift
            self._adopt(self.X - (ones @ sparse.csr_array(shift[None])).sorted_indices())

    def _adopt(self, X: Any) -> None:
        self.X, self._rows, self._row_size = X, stored_arrays(X), 1 + X.nnz / self.n_rows
        self.sums, self.squares = self.powers(self.weights)

    def powers(self, weights: Floats) -> Floats:
        """Each column's weighted sum, and its weighted sum of squares."""

        def add(out: Floats, start: int, stop: int) -> None:
            _add_powers(self._rows, start, stop, weights, out)

        powers = add_up(add, (self.width, 2), self.n_rows, self._row_size)
        powers[-1] = self._one * weights.sum()
        return np.ascontiguousarray(powers.T)

    def products(self) -> Floats:
        """XᵀWX, without the intercept's column."""
        by_chunk, columns = self.weights.reshape(1, self.n_chunks, -1), np.arange(self.width - 1)
        return np.asarray(self.grams(lambda chunks: by_chunk[:, chunks], 1, columns)[0])

    def scatter(self) -> Floats:
        """`products`, about the means."""
        gram, sums = self.products(), self.sums[:-1]
        gram -= np.outer(sums / self.total_weight, sums)
        return np.asarray(gram)

    def pass_time(self, n_outputs: int) -> float:
        return self._row_size * (1 + 0.15 * n_outputs) + 2 * n_outputs + 5

    def gram_time(self, n_columns: int) -> float:
        return 5 + self._row_size + 0.5 * min(self._row_size, n_columns) ** 2

    def sweep_time(self, n_columns: int) -> float:
        return 2 * min(self._row_size, n_columns) + 40 * n_columns / self.n_rows

    def loss_and_gradient(self, samples: Samples, coefs: Floats) -> tuple[float, Floats]:
        n_outputs, time = len(coefs), self.length * self.pass_time(len(coefs))
        step = 1 if n_outputs == 1 else n_outputs + -n_outputs % OUTPUT_MULTIPLE
        packed = aligned_empty((self.width, step), np.float64)
        packed[:, :n_outputs], packed[:, n_outputs:] = coefs.T, 0

        def add(out: Floats, start: int, stop: int) -> None:
            job = self._rows, (start, stop), samples, packed, self._one
            scores = np.zeros((n_outputs, self.length))
            if n_outputs == 1:
                out[-1, 0] += _add_single_output(*job, scores, out)
            else:
                out[-1, 0] += _add_many_outputs(*job, (scores, np.empty((self.length, step))), out)

        total = add_up(add, (self.width + 1, step), self.n_chunks, time)
        return float(total[-1, 0]), np.ascontiguousarray(total[:-1, :n_outputs].T)

    def diagonals(self, weights: Floats) -> Floats:
        if len(weights) == 1:
            return self.powers(weights[0])[1:]
        # The outputs share one, which saves a pass for each.
        return np.tile(self.powers(weights.mean(axis=0))[1], (len(weights), 1))

    @cached_property
    def _columns(self) -> tuple[Floats, Indices, Indices]:
        X = transposed(self.X)
        return (
            np.concatenate([X.data, np.full(self.n_rows, self._one)]),
            np.concatenate([X.indices, np.arange(self.n_rows, dtype=X.indices.dtype)]),
            np.concatenate([X.indptr, [X.nnz + self.n_rows]], dtype=np.intp),
        )

    def by_column(self, columns: Indices) -> tuple[Floats, Indices, Indices]:
        values, rows, starts = self._columns
        return values, rows, np.column_stack([starts[columns], starts[columns + 1]])

    def _add_grams(self, chunks: slice, weights: Floats, columns: Indices, out: Floats) -> None:
        places = np.full(self.width, -1)
        places[columns] = np.arange(len(columns))
        kept = np.empty(len(columns) + 1), np.empty(len(columns) + 1, np.intp)
        _add_grams(self._rows, (chunks.start, chunks.step), weights, places, self._one, kept, out)
