"""The k nearest points by brute force.

For Euclidean totals, a scan in 16-bit integers first lists a few more than k candidates, and only
those are measured in float64. If its lower bound on all the rest does not prove the answer, as
among many ties, the query is scanned again in float64.
"""

from collections.abc import Iterable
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
from ..runtime import Array, Floats, Indices, jit, map_blocks, readonly, strategy
from ..simd import Accumulator, Vector, bitmask, fetch, lane_min, lowest_bit, put, store
from .brute_few import are_few, nearest_to_few
from .metrics import Metric, sums_squares
from .quantise import Filter, PairProduct, highest_scores, round_points
from .results import Neighbours, empty_neighbours, write_sorted
from .scan import (
    BATCH_BYTES,
    Slab,
    float_slabs,
    integer_slabs,
    measure_rows,
    measuring_panel,
    scan,
)


@strategy
class Candidates(NamedTuple):
    """For each query of a batch: a list of about k, its length, and the total to beat."""

    k: int
    lists: Shortlists
    sizes: Indices
    limits: Array

    def collect(self, totals: Vector, first: int, query: int, scratch: Floats) -> None:
        wanted = bitmask(totals < fetch(self.limits, query))  # A later tie has already lost.
        if not wanted:
            return
        at, size = query * self.lists.totals.shape[1], fetch(self.sizes, query)
        if self.k == 1:
            least = lane_min(totals)
            append(self.lists, at, least, first + lowest_bit(bitmask(totals == least)))
            put(self.limits, query, least)
            put(self.sizes, query, 1)
            return
        store(scratch, 0, totals)
        while wanted:
            slot = lowest_bit(wanted)
            append(self.lists, at + size, fetch(scratch, slot), first + slot)
            wanted &= wanted - 1
            size += 1
        put(self.sizes, query, size)
        if is_crowded(size, self.k):
            _trim(self, query, scratch)


@jit
def _trim(best: Candidates, query: int, scratch: Floats) -> None:
    at = query * best.lists.totals.shape[1]
    limit, _ = trim(best.lists, at, fetch(best.sizes, query), best.k, scratch)
    put(best.sizes, query, best.k)
    put(best.limits, query, limit)


def _list_candidates(
    rule: Accumulator, queries: Array, slabs: Iterable[Slab], k: int
) -> Candidates:
    n, out_of_reach = len(queries), np.inf if queries.dtype.kind == "f" else 2**31 - 1
    best = Candidates(
        k, empty_shortlists(n, k), np.zeros(n, np.int64), np.full(n, out_of_reach, queries.dtype)
    )
    scan(rule, queries, slabs, best, k)
    return best


@jit
def _write_lists(
    metric: Metric, best: Candidates, found: Neighbours, start: int, stop: int, scratch: Floats
) -> None:
    for query in range(start, stop):
        sort_list(best.lists, query * best.lists.totals.shape[1], best.sizes[query], scratch)
        write_sorted(metric, scratch, found, query)


def _search_plainly(metric: Metric, points: Floats, queries: Floats, found: Neighbours) -> None:
    k = found.indices.shape[1]
    if are_few(len(queries), points, None):
        nearest_to_few(metric, points, None, queries, found)
        return
    best = _list_candidates(metric, np.array(queries, np.float64), float_slabs(points), k)
    map_blocks(
        lambda start, stop: _write_lists(metric, best, found, start, stop, shortlist_scratch(k)),
        len(queries),
        15 * k,
    )


@jit
def _recheck(
    metric: Metric,
    points: Floats,
    queries: Floats,
    best: Candidates,
    found: Neighbours,
    kth_totals: Floats,
    start: int,
    stop: int,
    workspace: tuple[Indices, Floats, Floats],
) -> None:
    """Replace the candidates' scores with their true totals, and write out the nearest."""
    rows, panel, scratch = workspace
    for query in range(start, stop):
        _trim(best, query, scratch)
        at = query * best.lists.totals.shape[1]
        for i in range(best.k):
            put(rows, i, fetch(best.lists.indices, at + i))
        measure_rows(metric, points, rows, queries[query], panel, best.lists.totals[query])
        sort_list(best.lists, at, best.k, scratch)
        write_sorted(metric, scratch, found, query)
        put(kth_totals, query, fetch(scratch, found.indices.shape[1] - 1))


def _search_filtered(
    metric: Metric, points: Floats, sieve: Filter, queries: Floats, found: Neighbours
) -> Array:
    """Fill `found`, and return which of its rows are proved right."""
    depth, kth_totals = points.shape[1], np.empty(len(queries))
    n_listed = _n_candidates(found.indices.shape[1], depth)
    rounded, error = round_points(queries, sieve.ball, -1.0)
    best = _list_candidates(
        PairProduct(), rounded.coordinates.view(np.int32), integer_slabs(sieve), n_listed
    )

    def recheck(start: int, stop: int) -> None:
        workspace = (
            np.empty(n_listed, np.int64),
            measuring_panel(points),
            shortlist_scratch(n_listed),
        )
        _recheck(metric, points, queries, best, found, kth_totals, start, stop, workspace)

    map_blocks(recheck, len(queries), n_listed * (20 + depth / 3))
    return np.asarray(best.limits > highest_scores(sieve, rounded, error, kth_totals))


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
    if are_few(len(queries), points, sieve):
        nearest_to_few(metric, points, sieve, queries, found)
        return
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
