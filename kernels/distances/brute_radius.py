"""All points within a radius by brute force: a scan marks them, and the marked are measured."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..runtime import Array, Floats, Indices, jit, map_blocks, strategy
from ..simd import Vector, bitmask, fetch, lanes, load, lowest_bit, put, store, tile_width
from .metrics import Metric
from .quantise import Filter, PairProduct, highest_scores, round_points
from .results import Neighbourhoods, largest_totals
from .scan import BATCH_BYTES, float_slabs, integer_slabs, measure_rows, measuring_panel, scan


@strategy
class Marks(NamedTuple):
    limits: Array
    bits: Indices
    """(queries, panels): which lanes are within the query's limit."""

    def collect(self, totals: Vector, first: int, query: int, scratch: Floats) -> None:
        within = bitmask(totals <= fetch(self.limits, query))
        put(self.bits, query * self.bits.shape[1] + first // lanes(totals), within)


def _mark(
    metric: Metric, points: Floats, sieve: Filter | None, queries: Floats, reaches: Floats
) -> tuple[Indices, int]:
    """Bitmasks that hold every point within reach, and how many points each mask covers."""
    width = tile_width(np.float64 if sieve is None else np.int32)
    bits = np.empty((len(queries), math.ceil(len(points) / width)), np.int64)
    if sieve is None:
        scan(metric, np.array(queries, np.float64), float_slabs(points), Marks(reaches, bits), 0)
    else:
        rounded, error = round_points(queries, sieve.ball, -1.0)
        limits = highest_scores(sieve, rounded, error, reaches)
        scan(
            PairProduct(),
            rounded.coordinates.view(np.int32),
            integer_slabs(sieve),
            Marks(limits, bits),
            0,
        )
    return bits, width


@jit
def _measure_marked(
    metric: Metric,
    points: Floats,
    queries: Floats,
    bits: Indices,
    width: int,
    marked: Neighbourhoods,
    start: int,
    stop: int,
    panel: Floats,
) -> None:
    for query in range(start, stop):
        first = end = marked.starts[query]
        for at, lanes_marked in enumerate(bits[query]):
            while lanes_marked:
                put(marked.indices, end, at * width + lowest_bit(lanes_marked))
                lanes_marked &= lanes_marked - 1
                end += 1
        measure_rows(
            metric,
            points,
            marked.indices[first:end],
            queries[query],
            panel,
            marked.distances[first:end],
        )


@jit
def _keep_within(metric: Metric, reaches: Floats, marked: Neighbourhoods) -> int:
    """Drop the totals that are out of reach, finish the rest, and return how many those are."""
    totals, end, first = marked.distances, 0, 0
    for query, reach in enumerate(reaches):
        for at in range(first, marked.starts[query + 1]):
            put(marked.indices, end, fetch(marked.indices, at))
            put(totals, end, fetch(totals, at))
            end += fetch(totals, at) <= reach
        first, marked.starts[query + 1] = marked.starts[query + 1], end
    for at in range(0, end, lanes(totals)):
        store(totals, at, metric.finish(load(totals, at, end - at)), end - at)
    return end


def _search_batch(
    metric: Metric, points: Floats, sieve: Filter | None, queries: Floats, reaches: Floats
) -> Neighbourhoods:
    bits, width = _mark(metric, points, sieve, queries, reaches)
    starts = np.zeros(len(queries) + 1, np.int64)
    n_marked = np.cumsum(np.bitwise_count(bits.view(np.uint64)).sum(axis=1), out=starts[1:])[-1]
    marked = Neighbourhoods(starts, np.empty(n_marked, np.int64), np.empty(n_marked))

    def measure(start: int, stop: int) -> None:
        _measure_marked(
            metric, points, queries, bits, width, marked, start, stop, measuring_panel(points)
        )

    map_blocks(
        measure, len(queries), bits.shape[1] + n_marked / len(queries) * (4 + points.shape[1] / 3)
    )
    n_found = _keep_within(metric, reaches, marked)
    return Neighbourhoods(starts, marked.indices[:n_found], marked.distances[:n_found])


def within(
    metric: Metric, points: Floats, sieve: Filter | None, queries: Floats, radii: Floats
) -> Iterator[Neighbourhoods]:
    """The neighbours, in row order, of a batch of queries at a time.

    There is one radius, or one for each query.
    """
    reaches = np.broadcast_to(largest_totals(metric, radii), len(queries))
    batch = max(12, BATCH_BYTES // (4 * len(points) + 8 * points.shape[1]))
    for first in range(0, len(queries), batch):
        rows = slice(first, first + batch)
        yield _search_batch(metric, points, sieve, queries[rows], reaches[rows].copy())
