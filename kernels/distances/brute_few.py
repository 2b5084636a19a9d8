"""The k nearest points by brute force, a query at a time, for queries too few to fill a tile.

Points are measured where they lie, and only if a rough figure could beat the k-th best so far: the
16-bit score of a filter or, for want of one, a sum of squares taken along the row.
"""

import math
from typing import NamedTuple

import numpy as np

from ..primitives import (
    Shortlists,
    append,
    is_crowded,
    shortlist_capacity,
    sort_list,
    trim,
)
from ..runtime import Floats, Indices, jit
from ..simd import (
    TILE_REGISTERS,
    bitmask,
    dot_pairs,
    fetch,
    lane_sum,
    lanes,
    load,
    load_as,
    lowest_bit,
    prefetch,
    put,
    registers,
    splat,
)
from .metrics import SQUARES, Metric, sums_squares, unscaled
from .quantise import Filter, highest_score, round_row
from .results import Neighbours, write_sorted
from .scan import MEASURED_AT_ONCE, measure_rows

STRIDE = 4 * MEASURED_AT_ONCE
SINGLE_ROUNDING, SINGLE_TINY, SINGLE_HUGE = 2.0**-23, 2.0**-126, 2.0**127
ELEMENTS_AHEAD = 512
NARROWEST_SCREENED = 8
# In nanoseconds: what the tile's drivers cost before they start, and the longest for one call.
BATCH_OVERHEAD, LONGEST_CALL = 60e3, 50e6


class Workspace(NamedTuple):
    shortlist: Shortlists
    scratch: Floats
    totals: Floats
    panel: Floats


class Best(NamedTuple):
    size: int
    limit: float
    """The total to beat."""


@jit(inline=True)
def _consider(
    metric: Metric,
    points: Floats,
    first: int,
    rows: Indices,
    query: Floats,
    k: int,
    best: Best,
    work: Workspace,
) -> Best:
    """Measure the points at `first + rows`. They rise, so a tie has already lost."""
    size, limit = best
    measure_rows(metric, points[first:], rows, query, work.panel, work.totals)
    for i in range(len(rows)):
        append(work.shortlist, size, fetch(work.totals, i), first + fetch(rows, i))
        size += fetch(work.totals, i) < limit
    if is_crowded(size, k):
        return Best(k, trim(work.shortlist, 0, size, k, work.scratch)[0])
    return Best(size, limit)


@jit(inline=True)
def _workspace(memory: Floats, panel: Floats) -> Workspace:
    """Views of one array, which takes less time to make and pass than several."""
    return Workspace(Shortlists(memory[:1], memory[1:2]), memory[2:4], memory[4], panel)


@jit(inline=True)
def _list_hopeful(points: Floats, first: int, query: Floats, limit: float, rows: Indices) -> int:
    """List those of the next points whose sum of squares might be under `limit`, and count them."""
    zero, depth, count = registers(query, 1), len(query), 0
    # Each step rounds once, whether it is normal or not. Beyond float32, all points are hopeful.
    reach = limit * (1 + (depth + 4) * SINGLE_ROUNDING) + depth * SINGLE_TINY
    reach = reach if reach < SINGLE_HUGE else math.inf
    for i in range(min(STRIDE, len(points) - first)):
        total, start = zero, (first + i) * depth
        for at in range(0, depth, lanes(zero)):
            prefetch(points, start + at + ELEMENTS_AHEAD)
            others = load_as(zero, points, start + at, depth - at)
            total = SQUARES.accumulate(total, load(query, at, depth - at), others, at)
        put(rows, count, i)
        count += lane_sum(total) <= reach
    return count


@jit(compact=True)
def _search_plainly(
    metric: Metric,
    points: Floats,
    screens: bool,
    queries: Floats,
    found: Neighbours,
    memory: Floats,
    panel: Floats,
) -> None:
    k, work, listed = found.indices.shape[1], _workspace(memory, panel), memory[5].view(np.int64)
    for row in range(len(queries)):
        best = Best(0, math.inf)
        for first in range(0, len(points), STRIDE):
            count = min(STRIDE, len(points) - first)
            if screens and best.limit < math.inf:
                count = _list_hopeful(points, first, queries[row], best.limit, listed)
            else:
                for i in range(count):
                    put(listed, i, i)
            best = _consider(metric, points, first, listed[:count], queries[row], k, best, work)
        sort_list(work.shortlist, 0, best.size, work.scratch)
        write_sorted(metric, work.scratch, found, row)


@jit(compact=True)
def _search_filtered(
    metric: Metric,
    points: Floats,
    sieve: Filter,
    queries: Floats,
    found: Neighbours,
    memory: Floats,
    panel: Floats,
    rounded: Indices,
) -> None:
    k, work, rows = found.indices.shape[1], _workspace(memory, panel), memory[5].view(np.int64)
    like, pairs = registers(sieve.panels, TILE_REGISTERS), rounded[0].view(np.int32)
    for row in range(len(queries)):
        squared_norm, error, _ = round_row(queries[row:], 0, sieve.ball, -1.0, rounded)
        best, n_waiting = Best(0, math.inf), 0
        highest = highest_score(sieve, squared_norm, error, best.limit)
        for first in range(0, len(points), lanes(like)):
            scores = load_as(like, sieve.half_norms, first)
            for t in range(len(pairs)):
                others = load_as(like, sieve.panels, first * len(pairs) + t * lanes(like))
                scores = scores + dot_pairs(splat(like, fetch(pairs, t)), others)
            wanted = bitmask(scores <= highest)
            while wanted or (n_waiting and first + lanes(like) >= len(points)):
                if wanted:
                    put(rows, n_waiting, first + lowest_bit(wanted))
                    n_waiting, wanted = n_waiting + 1, wanted & wanted - 1
                    if n_waiting < MEASURED_AT_ONCE:
                        continue
                best = _consider(metric, points, 0, rows[:n_waiting], queries[row], k, best, work)
                n_waiting, highest = 0, highest_score(sieve, squared_norm, error, best.limit)
                wanted &= bitmask(scores <= highest)
        sort_list(work.shortlist, 0, best.size, work.scratch)
        write_sorted(metric, work.scratch, found, row)


def are_few(n_queries: int, points: Floats, sieve: Filter | None) -> bool:
    each = 0.3 * points.size if sieve is None else 0.03 * points.size + 100 * points.shape[1]
    return bool(n_queries * (each + 300) < (LONGEST_CALL if n_queries == 1 else BATCH_OVERHEAD))


def nearest_to_few(
    metric: Metric, points: Floats, sieve: Filter | None, queries: Floats, found: Neighbours
) -> None:
    depth, memory = points.shape[1], np.empty((6, shortlist_capacity(found.indices.shape[1])))
    panel = np.empty((depth, MEASURED_AT_ONCE), points.dtype)
    if sieve is None:
        screens = depth >= NARROWEST_SCREENED and queries.itemsize >= points.itemsize
        screens = screens and sums_squares(metric) and unscaled(metric) is metric
        _search_plainly(metric, points, screens, queries, found, memory, panel)
    else:
        rounded = np.empty((1, depth + depth % 2), np.int16)
        _search_filtered(metric, points, sieve, queries, found, memory, panel, rounded)
