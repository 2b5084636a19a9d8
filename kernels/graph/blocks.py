"""Products of tall, thin matrices, whose width is a multiple of WIDTH.

A stack of shape (m, n, width) stands for its m matrices side by side. BLAS is slow at these shapes,
and its threads would spin against ours.
"""

from functools import partial

import numpy as np

from ..runtime import Floats, aligned_empty, jit, map_blocks
from ..simd import TILE_ROWS, Product, load_as, row_starts, store, tile, zeros

WIDTH = 8
# So many rows stay in the level-1 cache while the tile passes over their columns.
ROWS_AT_ONCE = 16 * TILE_ROWS
PRODUCT = Product()


def padded(width: int) -> int:
    return width + -width % WIDTH


def zero_stack(m: int, n: int, width: int) -> Floats:
    stack = aligned_empty((m, n, width), np.float64)
    stack.fill(0)
    return stack


@jit(compact=True)
def _add_inner_products(stack: Floats, other: Floats, out: Floats, start: int, stop: int) -> None:
    (m, n, width), zero = stack.shape, zeros(np.float64, WIDTH)
    for top in range(start, stop, ROWS_AT_ONCE):
        count = min(ROWS_AT_ONCE, stop - top)
        for first in range(0, m * width, TILE_ROWS):
            a, b, c, d, e, f = row_starts(first, m * width, 1)
            starts = (
                _place(a, top, n, width),
                _place(b, top, n, width),
                _place(c, top, n, width),
                _place(d, top, n, width),
                _place(e, top, n, width),
                _place(f, top, n, width),
            )
            for at in range(0, width, WIDTH):
                sums = tile(
                    PRODUCT, zero, stack, starts, width, other, top * width + at, width, count
                )
                for r in range(min(TILE_ROWS, m * width - first)):
                    to = (first + r) * width + at
                    store(out, to, load_as(zero, out, to) + sums[r])


@jit(inline=True)
def _place(column: int, row: int, n: int, width: int) -> int:
    return (column // width * n + row) * width + column % width


def inner_products(stack: Floats, other: Floats) -> Floats:
    """The stack, transposed, times one matrix."""
    m, n, width = stack.shape

    def partial_sum(start: int, stop: int) -> Floats:
        out = np.zeros((m * width, width))
        _add_inner_products(stack, other, out, start, stop)
        return out

    return np.asarray(sum(map_blocks(partial_sum, n, m * width * width / 32)))


@jit(compact=True)
def _combine(
    stack: Floats, weights: Floats, out: Floats, rows: Floats, start: int, stop: int
) -> None:
    (m, n, width), zero = stack.shape, zeros(np.float64, WIDTH)
    depth, n_out = weights.shape
    for top in range(start, stop, ROWS_AT_ONCE):
        count = min(ROWS_AT_ONCE, stop - top)
        for part in range(m):
            for at in range(0, width, WIDTH):
                for i in range(count):
                    values = load_as(zero, stack, (part * n + top + i) * width + at)
                    store(rows, i * depth + part * width + at, values)
        for column in range(0, n_out, WIDTH):
            corner = _place(column, top, n, width)
            for i in range(0, count, TILE_ROWS):
                sums = tile(
                    PRODUCT,
                    zero,
                    rows,
                    row_starts(i, count, depth),
                    1,
                    weights,
                    column,
                    n_out,
                    depth,
                )
                targets = row_starts(i, count, width)
                for r in range(TILE_ROWS):
                    store(out, corner + targets[r], sums[r])


def combine(stack: Floats, weights: Floats, out: Floats) -> None:
    """Put the stack times `weights` in another stack, which may be part of the first."""
    weights = np.ascontiguousarray(weights)

    def task(start: int, stop: int) -> None:
        _combine(
            stack,
            weights,
            out,
            aligned_empty((ROWS_AT_ONCE, len(weights)), np.float64),
            start,
            stop,
        )

    map_blocks(task, stack.shape[1], weights.size / 32)


@jit(compact=True)
def _multiply(square: Floats, x: Floats, out: Floats, start: int, stop: int) -> None:
    (n, width), zero = x.shape, zeros(np.float64, WIDTH)
    for row in range(start, stop, TILE_ROWS):
        starts, targets = row_starts(row, stop, n), row_starts(row, stop, width)
        for at in range(0, width, WIDTH):
            sums = tile(PRODUCT, zero, square, starts, 1, x, at, width, n)
            for r in range(TILE_ROWS):
                store(out, targets[r] + at, sums[r])


def multiply(square: Floats, x: Floats, out: Floats) -> None:
    map_blocks(partial(_multiply, square, x, out), len(x), x.size / 32, multiple=TILE_ROWS)
