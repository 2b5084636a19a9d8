"""Each point's nearest centre, skipping every point whose label cannot have changed.

A point's *slack* is a lower bound on how much farther its second-nearest centre is than its
nearest (Hamerly's two bounds, as one number). When centres move, slack falls by their drift.
Points that run out of it are packed together, and go through the tile in 16-bit integers. Those
that this leaves in doubt go through it again in float64. So every label is exact.
"""

from typing import NamedTuple

import numpy as np

from ..distances import RADIUS, PairProduct, SquaredEuclidean
from ..primitives import first_bits
from ..runtime import Array, Floats, Indices, aligned_empty, jit, map_blocks, readonly
from ..simd import (
    TILE_ROWS,
    Accumulator,
    Vector,
    bitmask,
    compress,
    convert,
    count_bits,
    fetch,
    gather,
    iota,
    lanes,
    load,
    load_as,
    lowest_bit,
    maximum,
    minimum,
    pack_rows,
    put,
    row_starts,
    splat,
    sqrt,
    store,
    tile,
    tile_width,
    where,
    zeros,
)
from .centres import Centres, Points, empty_centres, move_centres

# Half the full tile's width, which leaves registers for the running minima.
ROUNDED_LANES, EXACT_LANES = max(8, tile_width(np.int32) // 2), max(8, tile_width(np.float64) // 2)
HALF_TILE = TILE_ROWS // 2
PAIR_PRODUCT, SQUARES = PairProduct(), SquaredEuclidean()
# Slack is float32, so each step gives up a little more than rounding could add.
SHRINK = 1 - 2.0**-21


class Assignment(NamedTuple):
    """Each array is padded to whole registers."""

    labels: Indices
    slacks: Floats
    """In the units of the rounded points."""
    queue: Indices
    """Scratch for the rows that need a look."""


@jit(inline=True)
def _two_nearest(
    rule: Accumulator, like: Vector, centres: Array, offsets: Array, panel: Array
) -> tuple[Vector, Vector, Vector]:
    """For each point in the panel: its nearest centre, that total, and the next total."""
    depth, padding = centres.shape[1], fetch(offsets, len(offsets) - 1)
    label, least, second = like, splat(like, padding), splat(like, padding)
    for first in range(0, len(centres), TILE_ROWS):
        starts = row_starts(first, first + TILE_ROWS, depth)
        if fetch(offsets, first + HALF_TILE) == padding:  # LLVM drops the sums that go unused.
            some = tile(rule, like, centres, starts, 1, panel, 0, lanes(like), depth)
            totals = some[0], some[1], some[2], like, like, like
        else:
            totals = tile(rule, like, centres, starts, 1, panel, 0, lanes(like), depth)
        for r in range(TILE_ROWS):
            total = totals[r] + fetch(offsets, first + r)
            label = where(total < least, first + r, label)
            second = minimum(second, maximum(total, least))
            least = minimum(total, least)
    return label, least, second


@jit(inline=True)
def _record(
    state: Assignment, at: int, count: int, labels: Vector, slacks: Vector, spill: Floats
) -> None:
    """Give the rows `queue[at : at + count]` their labels and slacks."""
    store(spill, 0, labels)
    store(spill, lanes(labels), minimum(slacks * SHRINK, 1e30))
    for i in range(count):
        row = fetch(state.queue, at + i)
        put(state.labels, row, fetch(spill, i))
        put(state.slacks, row, fetch(spill, lanes(labels) + i))


@jit(inline=True)
def _queue_exhausted(state: Assignment, drifts: Floats, start: int, stop: int) -> int:
    """Charge each point its centre's drift, queue those left with no slack, and return the end."""
    end, like = start, splat(state.labels, 0)
    for at in range(start, stop, lanes(like)):
        slacks = (load(state.slacks, at) - gather(drifts, load(state.labels, at))) * SHRINK
        store(state.slacks, at, slacks)
        exhausted = bitmask(~(slacks > 0)) & first_bits(stop - at)
        store(state.queue, end, compress(at + iota(like), exhausted))
        end += count_bits(exhausted)
    return end


@jit
def _assign_rounded(
    points: Points,
    centres: Centres,
    state: Assignment,
    start: int,
    stop: int,
    panel: Indices,
    spill: Floats,
) -> tuple[int, int]:
    """Return how many rows were queued, and how many are still in doubt and now lead the queue."""
    end = _queue_exhausted(state, centres.drifts, start, stop)
    if not len(points.rounded):
        return end - start, end - start
    like, n_doubtful = zeros(np.int32, ROUNDED_LANES), 0
    # Pulling a centre into the ball brings it no farther from any point: only rounding counts.
    others_error = centres.errors[-1]
    for at in range(start, end, ROUNDED_LANES):
        count = min(ROUNDED_LANES, end - at)
        pack_rows(points.rounded, state.queue, at, end, panel)
        label, least, second = _two_nearest(
            PAIR_PRODUCT, like, centres.rounded, centres.rounded_offsets, panel
        )
        norms = gather(points.squared_norms, load_as(like, state.queue, at, count))
        upper = sqrt(norms + 2 * convert(least, norms) + 1) + gather(centres.errors, label)
        lower = sqrt(maximum(0, norms + 2 * convert(second, norms))) - others_error
        slacks = maximum(lower - upper - 2 * points.error, 0)
        _record(state, at, count, label, slacks, spill)
        doubtful = bitmask(slacks == 0) & first_bits(count)
        while doubtful:
            put(state.queue, start + n_doubtful, fetch(state.queue, at + lowest_bit(doubtful)))
            doubtful &= doubtful - 1
            n_doubtful += 1
    return end - start, n_doubtful


@jit
def _assign_exactly(
    points: Points,
    centres: Centres,
    state: Assignment,
    start: int,
    stop: int,
    panel: Floats,
    spill: Floats,
) -> None:
    like = zeros(np.float64, EXACT_LANES)
    for at in range(start, stop, EXACT_LANES):
        pack_rows(points.exact, state.queue, at, stop, panel)
        label, least, second = _two_nearest(
            SQUARES, like, centres.exact, centres.exact_offsets, panel
        )
        slacks = (sqrt(second) * (1 - 1e-10) - sqrt(least)) * (RADIUS / points.ball.radius)
        _record(state, at, min(EXACT_LANES, stop - at), label, slacks, spill)


class Assigner:
    """The labels of fixed points under centres that move."""

    def __init__(self, points: Points, centres: Floats) -> None:
        n, (k, depth) = len(points.exact), centres.shape
        self.points, self._centres = points, empty_centres(k, depth)
        self._halves = self._centres.rounded.view(np.int16)
        self._state = Assignment(
            np.zeros(n + 16, np.int32), np.zeros(n + 16, np.float32), np.empty(n + 16, np.int32)
        )
        self.centres = readonly(self._centres.exact[:k])
        self.labels, self.slacks = self._state.labels[:n], self._state.slacks[:n]
        self._n_queued, self._has_moved = n, False
        self._idle_scratch: list[tuple[Floats, Indices, Floats]] = []
        self.move(np.array(centres, np.float64))

    def move(self, targets: Floats) -> float:
        """Move the centres, and return their summed squared move."""
        if self._has_moved:  # The last move's drift was never charged.
            self.assign()
        self._has_moved = True
        return move_centres(targets, self.points.ball, self._centres, self._halves)

    def assign(self) -> Indices:
        if self._has_moved:
            cost = self.nanoseconds_a_row()
            self.count_pass(map_blocks(self.assign_rows, len(self.labels), cost, multiple=64))
        return self.labels

    def count_pass(self, n_queued: list[int]) -> None:
        """Note that `assign_rows` has covered every row."""
        self._n_queued, self._has_moved = sum(n_queued), False

    def assign_rows(self, start: int, stop: int) -> int:
        """Bring the labels up to date from a multiple of 64. Return how many rows were queued."""
        arguments = self.points, self._centres, self._state, start
        try:
            scratch = self._idle_scratch.pop()
        except IndexError:
            panel = aligned_empty((self.centres.shape[1], EXACT_LANES), np.float64)
            scratch = (
                panel,
                panel.view(np.int32).reshape(-1, ROUNDED_LANES),
                np.empty(2 * ROUNDED_LANES),
            )
        panel, pairs, spill = scratch
        n_queued, n_doubtful = _assign_rounded(*arguments, stop, pairs, spill)
        if n_doubtful or start == stop:
            _assign_exactly(*arguments, start + n_doubtful, panel, spill)
        self._idle_scratch.append(scratch)
        return n_queued

    def nanoseconds_a_row(self) -> float:
        """Judged by the last pass. No label depends on where blocks end."""
        (k, depth), rate = self.centres.shape, 260 if len(self.points.rounded) else 65
        return float(
            0.5 + self._n_queued / len(self.labels) * (5 + depth / 8 + k * (depth + 6) / rate)
        )
