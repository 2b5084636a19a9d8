"""One pass of EM: each chunk's responsibilities go straight into the sums that the M step needs.

Sums are float64, and measured from an anchor near each component's mean, so little cancels.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from ..distances import pack_panels
from ..runtime import REGISTER_BITS, Floats, aligned_empty, jit, map_blocks
from ..simd import (
    TILE_REGISTERS,
    TILE_ROWS,
    bitmask,
    copy_transposed,
    fetch,
    fma,
    lane_sum,
    lanes,
    load,
    load_as,
    lowest_bit,
    put,
    registers,
    row_starts,
    store,
    tile,
    where,
)
from .expectation import (
    CHUNK,
    PRODUCT,
    Gaussians,
    Workspace,
    empty_workspace,
    expect,
    nanoseconds_a_point,
)

# A smaller responsibility is far below the rounding of any sum that it would join.
NEGLIGIBLE = 1e-20
# The blocks of one batch hold at most this much in partial sums.
BATCH_BYTES = 1 << 27

type Responsibilities = Callable[[int, int], Floats]


class Moments(NamedTuple):
    """Weighted sums for each component, of the gaps from its anchor."""

    totals: Floats
    """Each component's weight, and last the weighted sum of the log densities."""
    gaps: Floats
    squares: Floats
    """(components, features, features), valid on and above the diagonal; or one row of squares."""

    def merged(self, other: Moments) -> Moments:
        return Moments(*map(np.add, self, other, strict=True))


@jit(inline=True)
def _add_products(squares: Floats, gaps: Floats, weighted: Floats, count: int) -> None:
    zero, (depth, padded) = registers(gaps, 2), squares.shape
    for row in range(0, depth, TILE_ROWS):
        features = row_starts(row, depth, 1)
        for column in range(row - row % lanes(zero), depth, lanes(zero)):
            products = tile(PRODUCT, zero, weighted, features, padded, gaps, column, padded, count)
            for r in range(TILE_ROWS):
                if row + r < depth:
                    here = (row + r) * padded + column
                    store(squares, here, load_as(zero, squares, here) + products[r])


@jit(inline=True)
def _add_scatter(
    chunk: Floats, shares: Floats, anchor: Floats, sums: Moments, c: int, rows: Floats
) -> None:
    """Add only the points that component `c` has a share in. `rows` is scratch for their gaps."""
    depth, padded, gaps, weighted, count = chunk.shape[1], rows.shape[2], rows[0], rows[1], 0
    for first in range(0, len(chunk), lanes(shares)):
        sharing = bitmask(load(shares, first) > 0)
        while sharing:
            point, sharing = first + lowest_bit(sharing), sharing & sharing - 1
            for at in range(0, depth, lanes(rows)):
                gap = load_as(rows, chunk, point * depth + at, depth - at) - load(anchor, at)
                store(gaps, count * padded + at, gap)
                store(weighted, count * padded + at, gap * fetch(shares, point))
            count += 1
    for at in range(0, depth, lanes(rows)):
        total = load(sums.gaps, c * padded + at)
        for here in range(at, count * padded, padded):
            total += load(weighted, here)
        store(sums.gaps, c * padded + at, total)
    if count:
        _add_products(sums.squares[c], gaps, weighted, count)


@jit(inline=True)
def _add_squares(
    panels: Floats, count: int, shares: Floats, anchor: Floats, sums: Moments, c: int
) -> None:
    """A diagonal is so cheap that all the packed points go through."""
    zero, depth = registers(panels, TILE_REGISTERS), panels.shape[1]
    for feature in range(depth):
        firsts = seconds = zero
        for at in range(0, count, lanes(zero)):
            gap = load_as(zero, panels, at * depth + feature * lanes(zero)) - fetch(anchor, feature)
            weighted = gap * load_as(zero, shares, at)
            firsts, seconds = firsts + weighted, fma(weighted, gap, seconds)
        here = c * len(anchor) + feature
        put(sums.gaps, here, fetch(sums.gaps, here) + lane_sum(firsts))
        put(sums.squares, here, fetch(sums.squares, here) + lane_sum(seconds))


@jit(inline=True)
def _weigh(values: Floats, weights: Floats, least: float) -> float:
    """Multiply a chunk's values by its weights, and return their sum. The rest become zero."""
    total = registers(values, TILE_REGISTERS)
    for at in range(0, len(weights), lanes(total)):
        some, left = load_as(total, values, at, len(weights) - at), len(weights) - at
        weighted = where(some > least, some, 0) * load_as(total, weights, at, left)
        store(values, at, weighted)
        total += weighted
    return float(lane_sum(total))


@jit
def _add_block(
    X: Floats,
    weights: Floats,
    model: Gaussians,
    given: Floats,
    anchors: Floats,
    sums: Moments,
    work: Workspace,
    rows: Floats,
) -> None:
    k = len(anchors)
    for first in range(0, len(X), CHUNK):
        chunk, chunk_weights = X[first : first + CHUNK], weights[first : first + CHUNK]
        pack_panels(chunk, work.panels)
        if len(given):
            copy_transposed(given, first * k, len(chunk), k, work.shares, 0)
        else:
            expect(len(chunk), model, work)
            sums.totals[k] += _weigh(work.shares[k], chunk_weights, -math.inf)
        for c in range(k):
            total = _weigh(work.shares[c], chunk_weights, NEGLIGIBLE)
            sums.totals[c] += total
            if sums.squares.shape[1] > 1:
                _add_scatter(chunk, work.shares[c], anchors[c], sums, c, rows)
            elif total > 0:
                _add_squares(work.panels, len(chunk), work.shares[c], anchors[c], sums, c)


NO_MODEL = Gaussians(np.empty(0), np.empty((0, 0, 0)), *np.empty((3, 0, 0)))
NOT_GIVEN = np.empty((0, 0))


def sum_moments(
    X: Floats, weights: Floats, source: Gaussians | Responsibilities, anchors: Floats, *, full: bool
) -> Moments:
    """The moments under a model's responsibilities, or those that `source(start, stop)` returns.

    It is asked for consecutive batches of rows, in order.
    """
    (k, depth), width = anchors.shape, 2 * REGISTER_BITS // 64
    padded, model = depth + -depth % width, source if isinstance(source, Gaussians) else NO_MODEL
    wide_anchors = np.zeros((k, padded))
    wide_anchors[:, :depth] = anchors

    def zero_moments() -> Moments:
        return Moments(
            np.zeros(k + 1), np.zeros((k, padded)), np.zeros((k, depth if full else 1, padded))
        )

    def add_block(first: int, given: Floats, start: int, stop: int) -> Moments:
        sums, block = zero_moments(), slice(first + start, first + stop)
        rows = aligned_empty((2, min(CHUNK, stop - start), padded), np.float64)
        rows[:, :, padded - width :] = 0
        work = empty_workspace(stop - start, depth, k)
        _add_block(
            X[block], weights[block], model, given[start:stop], wide_anchors, sums, work, rows
        )
        return sums

    total = zero_moments()
    nanoseconds = nanoseconds_a_point(k, len(model.factors) + full, depth) + 2 * k
    batch = _batch_length(total, nanoseconds, k if model is NO_MODEL else 1)
    for first in range(0, len(X), batch):
        stop = min(first + batch, len(X))
        given = NOT_GIVEN if isinstance(source, Gaussians) else source(first, stop)
        for sums in map_blocks(
            partial(add_block, first, given), stop - first, nanoseconds, multiple=2 * CHUNK
        ):
            for whole, part in zip(total, sums, strict=True):
                whole += part
    return Moments(total.totals, total.gaps[:, :depth], total.squares[:, :, :depth])


def _batch_length(sums: Moments, nanoseconds: float, given_a_row: int) -> int:
    """Rows enough to share out, but not for more blocks' sums, or given shares, than fit."""
    n_blocks = BATCH_BYTES // sums.squares.nbytes
    length = (
        max(2, n_blocks) * 2 * CHUNK
        if n_blocks < 64
        else max(64 * 2 * CHUNK, math.ceil(6e8 / nanoseconds))
    )
    return min(length, max(CHUNK, BATCH_BYTES // 64 // given_a_row))
