"""The k least of a stream of (total, index) pairs. Equal totals go to the lower index.

Keeping a list in order costs a long dependent chain for each newcomer. So pairs are only appended,
and a list that has grown crowded is trimmed back to k by selection, which also gives the bound
that later pairs must meet. It is sorted once, at the end. All three steps run on vectors.
"""

import math
from typing import NamedTuple

import numpy as np

from ..runtime import Floats, aligned_empty, jit
from ..simd import (
    Vector,
    bitmask,
    compress,
    count_bits,
    fetch,
    lane,
    lanes,
    load,
    load_as,
    put,
    store,
    where,
    zeros,
)
from .select import SELECT_PADDING, first_bits, select

MOST_AT_ONCE = 64
"""How many pairs may be appended between two looks at `is_crowded`."""
LONGEST_RANKED = 512


class Shortlists(NamedTuple):
    """A list in each row. Kernels take the row's flat offset, `at`, and keep its count."""

    totals: Floats
    indices: Floats
    """In float64, so that one selection serves both."""


def shortlist_capacity(k: int) -> int:
    return 8 * math.ceil((1.5 * k + 4 + MOST_AT_ONCE + SELECT_PADDING) / 8)


def empty_shortlists(n_lists: int, k: int) -> Shortlists:
    return Shortlists(*aligned_empty((2, n_lists, shortlist_capacity(k)), np.float64))


def shortlist_scratch(k: int) -> Floats:
    """One thread's workspace. `sort_list` leaves totals and indices in its two rows."""
    return aligned_empty((2, shortlist_capacity(k)), np.float64)


@jit(inline=True)
def is_crowded(count: int, k: int) -> bool:
    return count >= k + k // 2 + 4


@jit(inline=True)
def append(lists: Shortlists, end: int, total: float, index: int) -> None:
    put(lists.totals, end, total)
    put(lists.indices, end, index)


@jit(inline=True)
def append_lanes(lists: Shortlists, end: int, totals: Vector, indices: Vector, wanted: int) -> int:
    """Append the lanes of one register that a bitmask selects, and return the new end."""
    wanted &= first_bits(lanes(totals))
    store(lists.totals, end, compress(totals, wanted))
    store(lists.indices, end, compress(indices, wanted))
    return end + int(count_bits(wanted))


@jit(inline=True)
def trim(lists: Shortlists, at: int, count: int, k: int, scratch: Floats) -> tuple[float, float]:
    """Keep the k least pairs. No pair above the returned one can join them."""
    totals, indices = lists
    bound, n_below = select(totals, at, count, k - 1, scratch)
    n_ties = 0
    for i in range(0, count, lanes(totals)):
        ties = bitmask(load(totals, at + i) == bound) & first_bits(count - i)
        store(scratch, n_ties, compress(load(indices, at + i), ties))
        n_ties += count_bits(ties)
    last = fetch(scratch, 0)
    if n_ties > 1:
        last, _ = select(scratch, 0, n_ties, k - 1 - n_below, scratch)
    end = at
    for i in range(0, count, lanes(totals)):
        some_totals, some_indices = load(totals, at + i), load(indices, at + i)
        kept = bitmask((some_totals < bound) | ((some_totals == bound) & (some_indices <= last)))
        end = append_lanes(lists, end, some_totals, some_indices, kept & first_bits(count - i))
    return bound, last


@jit(inline=True)
def _follows(total: Vector, index: Vector, other_total: float, other_index: float) -> Vector:
    return (total > other_total) | ((total == other_total) & (index > other_index))


@jit
def sort_list(lists: Shortlists, at: int, count: int, scratch: Floats) -> None:
    """Write the list into `scratch` in rising order. The list itself is spent."""
    totals, indices = lists
    if count > LONGEST_RANKED:
        row = at // totals.shape[1]
        _heapsort(totals[row, :count], indices[row, :count], scratch)
        return
    # A pair's place is the number of pairs that it follows.
    like = zeros(totals, 16)
    for first in range(at, at + count, lanes(like)):
        some_totals, some_indices = load_as(like, totals, first), load_as(like, indices, first)
        places = zeros(np.int64, 16)
        for other in range(at, at + count):
            follows = _follows(
                some_totals, some_indices, fetch(totals, other), fetch(indices, other)
            )
            places = where(follows, places + 1, places)
        for i in range(min(lanes(like), at + count - first)):
            put(scratch, lane(places, i), fetch(totals, first + i))
            put(scratch, scratch.shape[1] + lane(places, i), fetch(indices, first + i))


@jit(inline=True)
def _heapsort(totals: Floats, indices: Floats, scratch: Floats) -> None:
    for slot in range(len(totals) // 2 - 1, -1, -1):
        _sift_down(totals, indices, slot, len(totals), totals[slot], indices[slot])
    for size in range(len(totals) - 1, -1, -1):
        scratch[0, size], scratch[1, size] = totals[0], indices[0]
        _sift_down(totals, indices, 0, size, totals[size], indices[size])


@jit
def _sift_down(
    totals: Floats, indices: Floats, slot: int, size: int, total: float, index: float
) -> None:
    """Settle a pair into a max-heap, from `slot` down."""
    while 2 * slot + 1 < size:
        left, right = 2 * slot + 1, min(2 * slot + 2, size - 1)
        child = left + _follows(totals[right], indices[right], totals[left], indices[left])
        if _follows(total, index, totals[child], indices[child]):
            break
        totals[slot], indices[slot], slot = totals[child], indices[child], child
    totals[slot], indices[slot] = total, index
