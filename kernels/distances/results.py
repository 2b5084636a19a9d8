"""What every search does with the totals it keeps: finish them, and write them out in order."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from ..primitives import Shortlists, append, empty_shortlists, shortlist_scratch, sort_list
from ..runtime import Floats, Indices, jit, map_blocks
from ..simd import fetch, from_bits, lanes, load, load_as, store, to_bits, where, zeros
from .metrics import Metric


class Neighbours(NamedTuple):
    """A row for each query, nearest first."""

    distances: Floats
    indices: Indices


class Neighbourhoods(NamedTuple):
    """Query i owns `starts[i]:starts[i + 1]` of the others, as in CSR. Distances may be empty."""

    starts: Indices
    indices: Indices
    distances: Floats


def empty_neighbours(n_queries: int, k: int, dtype: DTypeLike) -> Neighbours:
    return Neighbours(np.empty((n_queries, k), dtype), np.empty((n_queries, k), np.int64))


@jit(inline=True)
def write_sorted(metric: Metric, scratch: Floats, found: Neighbours, row: int) -> None:
    """Finish the head of what `sort_list` left in `scratch` into a row of the results."""
    k = found.indices.shape[1]
    for i in range(0, k, lanes(scratch)):
        store(found.distances, row * k + i, metric.finish(load(scratch, i, k - i)), k - i)
        store(found.indices, row * k + i, load(scratch, scratch.shape[1] + i, k - i), k - i)


@jit
def _fill_largest_totals(
    metric: Metric, radii: Floats, totals: Floats, start: int, stop: int
) -> None:
    like = zeros(np.float64, 16)
    for at in range(start, stop, lanes(like)):
        radius, total = load_as(like, radii, at, stop - at), like
        for bit in range(62, -1, -1):
            trial = from_bits(like, to_bits(total) | 1 << bit)
            total = where((trial < math.inf) & (metric.finish(trial) <= radius), trial, total)
        store(totals, at, total, stop - at)


def largest_totals(metric: Metric, radii: Floats) -> Floats:
    """The largest total whose distance is within each radius.

    Found bit by bit, so a point is in reach exactly when the distance reported for it is.
    """
    totals = np.empty(len(radii))
    map_blocks(partial(_fill_largest_totals, metric, radii, totals), len(radii), 40)
    return totals


@jit
def _sort_rows(
    found: Neighbourhoods, start: int, stop: int, lists: Shortlists, scratch: Floats
) -> None:
    for query in range(start, stop):
        at, count = found.starts[query], found.starts[query + 1] - found.starts[query]
        for i in range(count):
            append(lists, i, fetch(found.distances, at + i), fetch(found.indices, at + i))
        sort_list(lists, 0, count, scratch)
        for i in range(count):
            found.distances[at + i], found.indices[at + i] = scratch[0, i], scratch[1, i]


def sort_neighbourhoods(found: Neighbourhoods) -> None:
    """Order each query's neighbours by distance, then index."""
    counts = np.diff(found.starts)

    def sort_block(start: int, stop: int) -> None:
        longest = counts[start:stop].max(initial=0)
        _sort_rows(found, start, stop, empty_shortlists(1, longest), shortlist_scratch(longest))

    map_blocks(sort_block, len(counts), 20 + 30 * len(found.indices) / len(counts))
