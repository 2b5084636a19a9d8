"""Exact search by measuring every pair on the tile, without ever storing the matrix.

The plain route scans in float64. For Euclidean totals, a scan in 16-bit integers (`quantise.py`)
first lists a few more than k candidates, and only those are measured in float64. If its lower bound
on all the rest does not prove the answer, as among many ties, the query takes the plain route.
"""

import math
from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from ..primitives import (
    Shortlists,
    append,
    empty_shortlists,
    is_crowded,
    shortlist_scratch,
    sort_list,
    trim,
)
from ..runtime import Array, Floats, Indices, aligned_empty, jit, map_blocks, readonly
from ..simd import (
    TILE_REGISTERS,
    TILE_ROWS,
    Accumulator,
    Vector,
    bitmask,
    fetch,
    lane_min,
    lanes,
    load_as,
    lowest_bit,
    pack_rows,
    put,
    registers,
    row_starts,
    splat,
    store,
    tile,
    tile_width,
    zeros,
)
from .metrics import Metric, sums_squares
from .pairwise import PACKED_BYTES, pack_panels
from .quantise import RADIUS, Filter, PairProduct, Rounded, round_points
from .results import Neighbours, empty_neighbours, write_sorted

# These bound the workspace, and the length of one kernel call.
SLAB_BYTES = 1 << 23
BATCH_BYTES = 1 << 24
RECHECKED_AT_ONCE = 16


class Slab(NamedTuple):
    """Packed reference points, numbered from `first`."""

    panels: Array
    initial_totals: Array
    """Out of reach for lanes that hold no point."""
    first: int


class Candidates(NamedTuple):
    """For each query of a batch: a list of about k, its length, and the total to beat."""

    k: int
    lists: Shortlists
    sizes: Indices
    limits: Array


@jit
def _trim(best: Candidates, query: int, scratch: Floats) -> None:
    at = query * best.lists.totals.shape[1]
    limit, _ = trim(best.lists, at, fetch(best.sizes, query), best.k, scratch)
    put(best.sizes, query, best.k)
    put(best.limits, query, limit)


@jit(inline=True)
def _collect(totals: Vector, first: int, best: Candidates, query: int, scratch: Floats) -> None:
    # Points come in rising order, so a tie with the limit has already lost.
    wanted = bitmask(totals < fetch(best.limits, query))
    if not wanted:
        return
    at, size = query * best.lists.totals.shape[1], fetch(best.sizes, query)
    if best.k == 1:
        least = lane_min(totals)
        append(best.lists, at, least, first + lowest_bit(bitmask(totals == least)))
        put(best.limits, query, least)
        put(best.sizes, query, 1)
        return
    store(scratch, 0, totals)
    while wanted:
        slot = lowest_bit(wanted)
        append(best.lists, at + size, fetch(scratch, slot), first + slot)
        wanted &= wanted - 1
        size += 1
    put(best.sizes, query, size)
    if is_crowded(size, best.k):
        _trim(best, query, scratch)


@jit
def _scan(
    rule: Accumulator,
    queries: Array,
    slab: Slab,
    best: Candidates,
    start: int,
    stop: int,
    scratch: Floats,
) -> None:
    like = registers(slab.panels, TILE_REGISTERS)
    n_panels, depth, width = len(slab.panels), queries.shape[1], lanes(like)
    n_cached = max(1, PACKED_BYTES // (depth * width * queries.itemsize))
    for first_panel in range(0, n_panels, n_cached):
        for row in range(start, stop, TILE_ROWS):
            starts = row_starts(row, stop, depth)
            for at in range(
                first_panel * width, min(first_panel + n_cached, n_panels) * width, width
            ):
                initial = load_as(like, slab.initial_totals, at)
                totals = tile(
                    rule, initial, queries, starts, 1, slab.panels, at * depth, width, depth
                )
                for r in range(TILE_ROWS):
                    if row + r < stop:
                        _collect(totals[r], slab.first + at, best, row + r, scratch)


def _scan_slabs(rule: Accumulator, queries: Array, slabs: Iterable[Slab], k: int) -> Candidates:
    out_of_reach = np.inf if queries.dtype.kind == "f" else np.iinfo(queries.dtype).max
    n = len(queries)
    limits = np.full(n, out_of_reach, queries.dtype)
    best = Candidates(k, empty_shortlists(n, k), np.zeros(n, np.int64), limits)

    def scan(slab: Slab, start: int, stop: int) -> None:
        _scan(rule, queries, slab, best, start, stop, shortlist_scratch(k))

    for slab in slabs:
        nanoseconds = 30 * k + slab.panels.nbytes / 400
        # Each block reads the whole slab, so it takes enough queries to make that worth while.
        map_blocks(partial(scan, slab), n, nanoseconds, multiple=TILE_ROWS * min(8, 1 + n // 48))
    return best


def _float_slabs(points: Floats) -> Iterator[Slab]:
    (n, depth), width = points.shape, tile_width(np.float64)
    n_panels = min(math.ceil(n / width), max(1, SLAB_BYTES // (8 * depth * width)))
    panels = aligned_empty((n_panels, depth, width), np.float64)

    def pack(some: Floats, start: int, stop: int) -> None:
        pack_panels(some[start:stop], panels[start // width :])

    for first in range(0, n, n_panels * width):
        some = points[first : first + n_panels * width]
        used = panels[: math.ceil(len(some) / width)]
        initial_totals = np.zeros(len(used) * width)
        used[-1], initial_totals[len(some) :] = 0, np.inf
        map_blocks(partial(pack, some), len(some), depth / 4, multiple=64)
        yield Slab(used, initial_totals, first)


def _integer_slabs(sieve: Filter) -> Iterator[Slab]:
    width, n_panels = sieve.panels.shape[2], max(1, 4 * SLAB_BYTES // sieve.panels[0].nbytes)
    for at in range(0, len(sieve.panels), n_panels):
        yield Slab(sieve.panels[at : at + n_panels], sieve.half_norms[at * width :], at * width)


@jit
def _write_lists(
    metric: Metric, best: Candidates, found: Neighbours, start: int, stop: int, scratch: Floats
) -> None:
    for query in range(start, stop):
        sort_list(best.lists, query * best.lists.totals.shape[1], best.sizes[query], scratch)
        write_sorted(metric, scratch, found, query)


def _search_plainly(metric: Metric, points: Floats, queries: Floats, found: Neighbours) -> None:
    k = found.indices.shape[1]
    best = _scan_slabs(metric, np.array(queries, np.float64), _float_slabs(points), k)
    map_blocks(
        lambda start, stop: _write_lists(metric, best, found, start, stop, shortlist_scratch(k)),
        len(queries),
        15 * k,
    )


@jit(inline=True)
def _measure_list(
    metric: Metric,
    points: Floats,
    query: Floats,
    lists: Shortlists,
    at: int,
    size: int,
    rows: Indices,
    panel: Floats,
) -> None:
    """Replace each candidate's score with its true total."""
    for i in range(size):
        put(rows, i, fetch(lists.indices, at + i))
    for first in range(0, size, RECHECKED_AT_ONCE):
        pack_rows(points, rows, first, size, panel)
        totals = zeros(np.float64, RECHECKED_AT_ONCE)
        for feature in range(len(query)):
            others = load_as(totals, panel, feature * RECHECKED_AT_ONCE)
            totals = metric.accumulate(
                totals, splat(totals, fetch(query, feature)), others, feature
            )
        store(lists.totals, at + first, totals)


@jit
def _recheck(
    metric: Metric,
    points: Floats,
    queries: Floats,
    sieve: Filter,
    rounded: Rounded,
    best: Candidates,
    found: Neighbours,
    start: int,
    stop: int,
    rows: Indices,
    panel: Floats,
    scratch: Floats,
    is_proved: Array,
) -> None:
    for query in range(start, stop):
        _trim(best, query, scratch)
        at = query * best.lists.totals.shape[1]
        _measure_list(metric, points, queries[query], best.lists, at, best.k, rows, panel)
        sort_list(best.lists, at, best.k, scratch)
        write_sorted(metric, scratch, found, query)
        apart = math.sqrt(max(0.0, rounded.squared_norms[query] + 2.0 * best.limits[query]))
        least = (apart - sieve.error) * sieve.ball.radius / RADIUS
        is_proved[query] = math.sqrt(scratch[0, found.indices.shape[1] - 1]) < least * (1 - 1e-9)


def _search_filtered(
    metric: Metric, points: Floats, sieve: Filter, queries: Floats, found: Neighbours
) -> Array:
    """Fill `found`, and return which of its rows are proved right."""
    depth, is_proved = points.shape[1], np.empty(len(queries), np.bool_)
    n_listed = _n_candidates(found.indices.shape[1], depth)
    rounded, error = round_points(queries, sieve.ball, -1.0)
    sieve = sieve._replace(error=sieve.error + error)
    best = _scan_slabs(
        PairProduct(), rounded.coordinates.view(np.int32), _integer_slabs(sieve), n_listed
    )

    def recheck(start: int, stop: int) -> None:
        rows, panel = (
            np.empty(n_listed, np.int64),
            aligned_empty((depth, RECHECKED_AT_ONCE), points.dtype),
        )
        scratch = shortlist_scratch(n_listed)
        _recheck(
            metric,
            points,
            queries,
            sieve,
            rounded,
            best,
            found,
            start,
            stop,
            rows,
            panel,
            scratch,
            is_proved,
        )

    map_blocks(recheck, len(queries), n_listed * (20 + depth / 3))
    return is_proved


def _n_candidates(k: int, depth: int) -> int:
    """Distances crowd together as features are added, so a proof needs more room."""
    return k + 5 + k // 4 + depth // 256


def filter_pays(metric: Metric, n_points: int, depth: int, k: int) -> bool:
    is_large = n_points * depth > 30_000 and n_points > 12 * _n_candidates(k, depth)
    return sums_squares(metric) and depth >= 4 and is_large


def nearest(
    metric: Metric, points: Floats, sieve: Filter | None, queries: Floats, found: Neighbours
) -> None:
    """Fill `found`. `sieve` is `make_filter` of the points, where `filter_pays`."""
    k, depth = found.indices.shape[1], points.shape[1]
    batch = max(96, BATCH_BYTES // (8 * (depth + 4 * k + 200)))
    for first in range(0, len(queries), batch):
        rows = slice(first, first + batch)
        some, results = queries[rows], Neighbours(found.distances[rows], found.indices[rows])
        if sieve is None or not filter_pays(metric, len(points), depth, k):
            _search_plainly(metric, points, some, results)
        elif not (is_proved := _search_filtered(metric, points, sieve, some, results)).all():
            unproved = np.flatnonzero(~is_proved)
            again = empty_neighbours(len(unproved), k, found.distances.dtype)
            _search_plainly(metric, points, readonly(some[unproved]), again)
            results.distances[unproved], results.indices[unproved] = again
