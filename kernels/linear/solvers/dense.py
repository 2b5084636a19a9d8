"""Dense rows, centred and transposed a chunk at a time, so that every lane is a sample.

However few the columns, no lane is then idle. One pass finds a chunk's scores, losses and gradient
while the chunk is in cache.
"""

import numpy as np

from ...primitives import Moments
from ...primitives.pieces import float_type, pieces
from ...runtime import Floats, Indices, aligned_empty, jit, map_blocks
from ...simd import (
    TILE_REGISTERS,
    TILE_ROWS,
    Product,
    Vector,
    copy_transposed,
    fetch,
    flush_denormals,
    fma,
    lane_sum,
    lanes,
    load,
    load_as,
    put,
    registers,
    restore_denormals,
    row_starts,
    splat,
    store,
    tile,
)
from .algebra import dot
from .samples import Samples, weigh
from .tables import LONGEST_CHUNK, Table, add_up

type Three = tuple[Vector, Vector, Vector]

PRODUCT = Product()
CACHED_BYTES, WIDE_CHUNK = 1 << 20, 128  # A chunk is read twice, so wide ones are shorter.


@jit(compact=True)
def _pack(X: Floats, first: int, centre: Floats, one: float, chunks: Floats) -> None:
    """Fill in rows from `first`. Subtracting `centre` from float32 rounds once."""
    (_, width, length), row, wide = chunks.shape, 0, registers(centre, 1)
    while row < len(X):
        index, place = divmod(first + row, length)
        chunk, count = chunks[index], min(length - place, len(X) - row)
        copy_transposed(X, row * (width - 1), count, width - 1, chunk, place)
        for column in range(width):
            for at in range(0, count, lanes(wide)):
                cell, values = column * length + place + at, splat(wide, one)
                if column < width - 1:
                    values = load_as(wide, chunk, cell, count - at) - fetch(centre, column)
                store(chunk, cell, values, count - at)
        row += count


@jit(inline=True)
def _add_three(sums: Three, a: Vector, b: Three) -> Three:
    return fma(a, b[0], sums[0]), fma(a, b[1], sums[1]), fma(a, b[2], sums[2])


@jit(compact=True)
def _add_products(
    left: Floats, n_left: int, right: Floats, columns: Indices, skip: int, out: Floats
) -> None:
    """Add to `out[i, j]` the product of `left[i]` and `right[columns[j]]`, for j from `skip`."""
    length, last, zero = left.shape[1], len(columns) - 1, splat(left, 0)
    for j in range(skip, last + 1, 3):
        p, q, r = columns[j], columns[min(j + 1, last)], columns[min(j + 2, last)]
        for i in range(0, n_left, 4):
            starts = row_starts(i, n_left, length)
            a = b = c = d = (zero, zero, zero)
            for at in range(0, length, lanes(zero)):
                values = (
                    load(right, p * length + at),
                    load(right, q * length + at),
                    load(right, r * length + at),
                )
                a = _add_three(a, load(left, starts[0] + at), values)
                b = _add_three(b, load(left, starts[1] + at), values)
                c = _add_three(c, load(left, starts[2] + at), values)
                d = _add_three(d, load(left, starts[3] + at), values)
            cell = i * out.shape[1] + j
            for sums in (a, b, c, d):
                if cell < n_left * out.shape[1]:
                    put(out, cell, fetch(out, cell) + lane_sum(sums[0]))
                    if j < last:
                        put(out, cell + 1, fetch(out, cell + 1) + lane_sum(sums[1]))
                    if j + 1 < last:
                        put(out, cell + 2, fetch(out, cell + 2) + lane_sum(sums[2]))
                cell += out.shape[1]


@jit(compact=True)
def _add_single_output(
    chunks: Floats, first: int, samples: Samples, coefs: Floats, scores: Floats, out: Floats
) -> float:
    (_, width, length), loss, zero = chunks.shape, 0.0, registers(chunks, 4)
    for index in range(len(chunks)):
        chunk = chunks[index]
        for at in range(0, length, lanes(zero)):
            store(scores, at, zero)
        for top in range(0, width, 8):  # A few columns at a time keep the reads nearly in order.
            for at in range(0, length, lanes(zero)):
                total = load_as(zero, scores, at)
                for column in range(top, min(top + 8, width)):
                    values = load_as(zero, chunk, column * length + at)
                    total = fma(values, fetch(coefs, column), total)
                store(scores, at, total)
        loss += weigh(samples, (first + index) * length, scores)
        for column in range(width):
            put(out, column, fetch(out, column) + dot(scores, 0, chunk, column * length, length))
    return loss


@jit(compact=True)
def _add_many_outputs(
    chunks: Floats,
    first: int,
    samples: Samples,
    coefs: Floats,
    scores: Floats,
    columns: Indices,
    out: Floats,
) -> float:
    (_, width, length), loss, zero = chunks.shape, 0.0, registers(chunks, TILE_REGISTERS)
    mode = flush_denormals()
    for index in range(len(chunks)):
        chunk = chunks[index]
        for at in range(0, length, lanes(zero)):
            for k in range(0, len(coefs), TILE_ROWS):
                starts = row_starts(k, len(coefs), width)
                sums = tile(PRODUCT, zero, coefs, starts, 1, chunk, at, length, width)
                for r in range(TILE_ROWS):
                    store(scores, (k + r) * length + at, sums[r])
        loss += weigh(samples, (first + index) * length, scores)
        _add_products(scores, len(coefs), chunk, columns, 0, out)
    restore_denormals(mode)
    return loss


@jit(compact=True)
def _add_grams(
    chunks: Floats, stride: int, weights: Floats, columns: Indices, scaled: Floats, out: Floats
) -> None:
    (n_sets, count, length), mode = weights.shape, flush_denormals()
    for index in range(count):
        chunk = chunks[index * stride]
        for which in range(n_sets):
            weight = weights[which, index]
            for top in range(0, len(columns), len(scaled)):
                n_scaled = min(len(scaled), len(columns) - top)
                for i in range(n_scaled):
                    for at in range(0, length, lanes(chunk)):
                        values = load(chunk, columns[top + i] * length + at)
                        store(scaled, i * length + at, values * load(weight, at))
                _add_products(scaled, n_scaled, chunk, columns, top, out[which, top:])
    restore_denormals(mode)


class DenseTable(Table):
    """`moments` are those of the columns of `X` under `weights`."""

    def __init__(
        self, X: Floats, weights: Floats, moments: Moments, has_intercept: bool, centred: bool
    ) -> None:
        is_wide = LONGEST_CHUNK * X.shape[1] * float_type(X).itemsize > CACHED_BYTES
        longest = WIDE_CHUNK if is_wide else LONGEST_CHUNK
        super().__init__((len(X), X.shape[1]), weights, float_type(X), longest)
        means = moments.means[0]
        self.centre = means if centred else np.zeros_like(means)
        squares = moments.variances[0] + (means - self.centre) ** 2
        self.squares = self.total_weight * np.concatenate([squares, [has_intercept]])
        self.sums = self.total_weight * np.concatenate([means - self.centre, [has_intercept]])
        self.chunks = aligned_empty((self.n_chunks, self.width, self.length), self.dtype)
        self.chunks[self.n_rows // self.length :] = 0
        self._columns = np.arange(self.width)

        def pack(start: int, stop: int) -> None:
            for rows, piece in pieces(X, start, stop):
                _pack(piece, rows.start, self.centre, float(has_intercept), self.chunks)

        map_blocks(pack, self.n_rows, self.width / 2, multiple=self.length)

    def pass_time(self, n_outputs: int) -> float:
        return (self.width * (0.15 + 0.04 * n_outputs) + 1.5 * n_outputs) * self.dtype.itemsize / 8

    def gram_time(self, n_columns: int) -> float:
        return 0.5 + n_columns * (n_columns + 12) * 0.0015 * self.dtype.itemsize

    def sweep_time(self, n_columns: int) -> float:
        return 2.0 * n_columns

    def loss_and_gradient(self, samples: Samples, coefs: Floats) -> tuple[float, Floats]:
        n_outputs, rounded = len(coefs), coefs.astype(self.dtype, copy=False)

        def add(out: Floats, start: int, stop: int) -> None:
            job = self.chunks[start:stop], start, samples, rounded
            if n_outputs == 1:
                out[-1, 0] += _add_single_output(*job, self.scratch(1), out)
            else:
                scores = self.scratch(n_outputs + TILE_ROWS)
                out[-1, 0] += _add_many_outputs(*job, scores, self._columns, out)

        time = self.length * self.pass_time(n_outputs)
        total = add_up(add, (n_outputs + 1, self.width), self.n_chunks, time)
        return float(total[-1, 0]), total[:-1]

    def diagonals(self, weights: Floats) -> Floats:
        """Rough: as if the weights did not depend on any column."""
        return np.outer(weights.sum(axis=1, dtype=np.float64) / self.total_weight, self.squares)

    def by_column(self, columns: Indices) -> tuple[Floats, Indices, Indices]:
        values = np.ascontiguousarray(self.chunks.swapaxes(0, 1)[columns], np.float64).ravel()
        length = self.n_chunks * self.length
        starts = length * np.arange(len(columns))
        rows = np.tile(np.arange(length, dtype=np.int32), len(columns))
        return values, rows, np.column_stack([starts, starts + self.n_rows])

    def _add_grams(self, chunks: slice, weights: Floats, columns: Indices, out: Floats) -> None:
        scaled = self.scratch(4 if len(columns) < 48 else 8)
        _add_grams(self.chunks[chunks.start :], chunks.step, weights, columns, scaled, out)
