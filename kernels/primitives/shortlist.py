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
    registers,
    splat,
    store,
    to_bits,
    where,
)
from .select import SELECT_PADDING, first_bits, median_place, next_seed, select

MOST_AT_ONCE = 64
"""How many pairs may be appended between two looks at `is_crowded`."""
REGISTERS_RANKED = 6  # A run that fills more is quicker to partition.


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


@jit(inline=True)
def _rank(lists: Shortlists, at: int, start: int, stop: int, scratch: Floats) -> None:
    """Sort a short run into `scratch`: a pair's place is the number of pairs that it follows."""
    (totals, indices), like = lists, registers(lists.totals, 2)
    for first in range(at + start, at + stop, lanes(like)):
        some_totals, some_indices = load_as(like, totals, first), load_as(like, indices, first)
        places = splat(to_bits(like), start)
        for other in range(at + start, at + stop):
            follows = _follows(
                some_totals, some_indices, fetch(totals, other), fetch(indices, other)
            )
            places = where(follows, places + 1, places)
        for i in range(min(lanes(like), at + stop - first)):
            put(scratch, lane(places, i), fetch(totals, first + i))
            put(scratch, scratch.shape[1] + lane(places, i), fetch(indices, first + i))


@jit(inline=True)
def _partition(
    lists: Shortlists, at: int, start: int, stop: int, pivot: int, scratch: Floats
) -> int:
    """Part a run about one of its pairs, which goes to its place in `scratch`. Return that."""
    (totals, indices), second, last = lists, scratch.shape[1], stop - 1
    total, index = fetch(totals, at + pivot), fetch(indices, at + pivot)
    append(lists, at + pivot, fetch(totals, at + last), fetch(indices, at + last))
    lower = upper = start
    for i in range(start, last, lanes(totals)):
        some_totals, some_indices = load(totals, at + i), load(indices, at + i)
        present = first_bits(min(last - i, lanes(totals)))
        above = bitmask(_follows(some_totals, some_indices, total, index)) & present
        store(totals, at + lower, compress(some_totals, ~above), stop - lower)
        store(indices, at + lower, compress(some_indices, ~above), stop - lower)
        store(scratch, upper, compress(some_totals, above), stop - upper)
        store(scratch, second + upper, compress(some_indices, above), stop - upper)
        lower, upper = lower + count_bits(present & ~above), upper + count_bits(above)
    for i in range(0, upper - start, lanes(totals)):
        store(totals, at + lower + 1 + i, load(scratch, start + i), upper - start - i)
        store(indices, at + lower + 1 + i, load(scratch, second + start + i), upper - start - i)
    put(scratch, lower, total)
    put(scratch, second + lower, index)
    return lower


@jit(compact=True)
def sort_list(lists: Shortlists, at: int, count: int, scratch: Floats) -> None:
    """Write the list into `scratch` in rising order. The list itself is spent.

    It is a quicksort with no stack: each pivot's empty slot holds the end of the run after it.
    """
    start, stop, seed = 0, count, count
    while True:
        while stop - start > REGISTERS_RANKED * lanes(scratch):
            seed = next_seed(seed)
            pivot = median_place(lists.totals, at + start, stop - start, seed) - at
            place = _partition(lists, at, start, stop, pivot, scratch)
            put(lists.totals, at + place, stop)
            stop = place
        _rank(lists, at, start, stop, scratch)
        if stop == count:
            return
        start, stop = stop + 1, int(fetch(lists.totals, at + stop))
