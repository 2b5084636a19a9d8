"""Order statistics on vectors: the value that sorting would put at a given rank."""

import math

from ..runtime import Floats, jit
from ..simd import (
    Vector,
    bitmask,
    compress,
    count_bits,
    fetch,
    iota,
    lane_max,
    lanes,
    load,
    load_as,
    splat,
    store,
    where,
    zeros,
)

SELECT_PADDING = 32
"""Room past the last value that `select` may read, or write in its scratch."""
FEW, HALF = 32, 16


@jit(inline=True)
def first_bits(count: int) -> int:
    """A bitmask of the first `count` lanes."""
    return -1 if count >= 64 else (1 << count) - 1


@jit(inline=True)
def select_in_lanes(few: Vector, values: Floats, at: int, count: int, rank: int) -> float:
    """The value of a given rank among the first `count` lanes, which `values` also holds `at`."""
    n_below = splat(few, 0)
    for i in range(at, at + count):
        n_below = where(few > fetch(values, i), n_below + 1, n_below)
    value: float = lane_max(where((n_below <= rank) & (iota(few) < count), few, -math.inf))
    return value


@jit(inline=True)
def next_seed(seed: int) -> int:
    return seed * 6364136223846793005 + 1442695040888963407


@jit(inline=True)
def median_place(values: Floats, at: int, count: int, seed: int) -> int:
    """Where the median of three scattered values lies, so that no input order is slow."""
    i = at + ((seed >> 44 & 0xFFFFF) * count >> 20)
    j = at + ((seed >> 24 & 0xFFFFF) * count >> 20)
    k = at + ((seed >> 4 & 0xFFFFF) * count >> 20)
    a, b, c = fetch(values, i), fetch(values, j), fetch(values, k)
    place: int = where((a < b) == (b < c), j, where((a < b) == (a < c), k, i))
    return place


@jit
def select(values: Floats, at: int, count: int, rank: int, scratch: Floats) -> tuple[float, int]:
    """The value of a given rank among `count` values from `at`, and how many are below it.

    Each round packs the values on either side of a pivot into the two rows of `scratch`, and goes
    on with the side that holds the rank.
    """
    upper, n_dropped, seed = scratch.shape[1], 0, count
    source = values
    while count > FEW:
        seed = next_seed(seed)
        pivot, n_below, n_above = fetch(source, median_place(source, at, count, seed)), 0, 0
        for i in range(0, count, lanes(source)):
            vector, present = load(source, at + i), first_bits(count - i)
            below, above = bitmask(vector < pivot) & present, bitmask(vector > pivot) & present
            store(scratch, n_below, compress(vector, below))
            store(scratch, upper + n_above, compress(vector, above))
            n_below += count_bits(below)
            n_above += count_bits(above)
        source = scratch
        if rank - n_dropped < n_below:
            at, count = 0, n_below
        elif rank - n_dropped < count - n_above:
            return pivot, n_dropped + n_below
        else:
            at, count, n_dropped = upper, n_above, n_dropped + count - n_above
    few = load_as(zeros(source, FEW), source, at)
    if count > HALF:
        value = select_in_lanes(few, source, at, count, rank - n_dropped)
    else:
        half = load_as(zeros(source, HALF), source, at)
        value = select_in_lanes(half, source, at, count, rank - n_dropped)
    return value, n_dropped + count_bits(bitmask(few < value) & first_bits(count))
