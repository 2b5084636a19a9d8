"""Reading a node's codes, and closing the gaps between them without sorting."""

from ..runtime import Array, Indices, jit
from ..simd import (
    bitmask,
    convert,
    count_bits,
    fetch,
    gather,
    iota,
    lane_max,
    lane_min,
    lanes,
    load,
    load_as,
    lowest_bit,
    maximum,
    minimum,
    put,
    splat,
    store,
    where,
    zeros,
)
from .coding import BIAS, FIRST_CODE, WIDTH, Table, about
from .layout import Scratch, whole

HIGHEST = 2**31 - 1
GATHERED = 8


@jit(inline=True)
def _gather(
    codes: Array, first: int, bias: int, rows: Indices, start: int, size: int, keys: Indices
) -> tuple[int, int]:
    column, blank = codes[first:], zeros(keys, GATHERED)
    low, high = splat(blank, HIGHEST), blank
    for at in range(0, size, GATHERED):
        these = convert(gather(column, load_as(blank, rows, start + at)), keys) + bias
        store(keys, at, these)
        is_inside = iota(blank) < size - at
        low = where(is_inside, minimum(low, these), low)
        high = where(is_inside, maximum(high, these), high)
    return whole(lane_min(low)), whole(lane_max(high))


@jit(inline=True)
def gather_keys(
    table: Table, feature: int, rows: Indices, start: int, size: int, keys: Indices
) -> tuple[int, int]:
    """Copy a feature's codes for a stretch of `rows`. Return the least and the greatest."""
    width = about(table, feature, WIDTH)
    first = about(table, feature, FIRST_CODE)
    bias = about(table, feature, BIAS)
    if width == 1:
        return _gather(table.narrow, first, bias, rows, start, size, keys)
    if width == 2:
        return _gather(table.medium, first, bias, rows, start, size, keys)
    return _gather(table.wide, first, bias, rows, start, size, keys)


@jit(inline=True)
def rank_by_comparing(keys: Indices, size: int, bins: Indices) -> int:
    """Give each of a few keys the number of smaller ones as its bin. Return the last bin."""
    last = splat(keys, 0)
    for at in range(0, size, lanes(keys)):
        these, below = load(keys, at), splat(keys, 0)
        for i in range(size):
            below = where(these > fetch(keys, i), below + 1, below)
        store(bins, at, below)
        last = where((iota(keys) < size - at) & (below > last), below, last)
    return int(whole(lane_max(last)))


@jit(compact=True)
def rank_by_bitmap(keys: Indices, size: int, low: int, high: int, scratch: Scratch) -> int:
    """Give each key the number of distinct smaller ones as its bin. Return the last bin.

    Each key sets a bit, so its rank is a count of bits. Marks lead to the words that have any.
    """
    bitmap, marks, ranks, used = scratch.bitmap, scratch.marks, scratch.ranks, scratch.listed
    for i in range(size):
        key = fetch(keys, i)
        put(bitmap, key >> 6, fetch(bitmap, key >> 6) | 1 << (key & 63))
        put(marks, key >> 6, 1)
    n_distinct, n_used, blank = 0, 0, zeros(marks, 64)
    for first in range(low >> 6, (high >> 6) + 1, 64):
        marked = bitmask(load_as(blank, marks, first) != 0)
        store(marks, first, blank)
        while marked:
            word = first + lowest_bit(marked)
            marked &= marked - 1
            put(ranks, word, n_distinct)
            put(used, n_used, word)
            n_distinct += count_bits(fetch(bitmap, word))
            n_used += 1
    for i in range(size):
        key = fetch(keys, i)
        below = fetch(bitmap, key >> 6) & (1 << (key & 63)) - 1
        put(scratch.bins, i, fetch(ranks, key >> 6) + count_bits(below))
    for i in range(n_used):
        put(bitmap, fetch(used, i), 0)
    return n_distinct - 1
