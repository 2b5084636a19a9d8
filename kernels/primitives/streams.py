"""Random numbers inside kernels: Steele, Lea and Flood's SplitMix64, the same on every CPU."""

import numpy as np

from ..runtime import Array, Floats, jit
from ..simd import fetch


def new_stream(source: np.random.RandomState) -> Array:
    """The state of a stream. It belongs to one thread at a time."""
    return source.randint(2**64, size=1, dtype=np.uint64)


@jit(inline=True)
def uniform(stream: Array) -> float:
    """A multiple of 2^-53 from 0 up to, but not including, 1."""
    bits = stream[0] = stream[0] + np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float(np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(11))) * 2.0**-53


@jit(inline=True)
def integer_below(stream: Array, count: int) -> int:
    return int(uniform(stream) * count)


@jit(inline=True)
def weighted_position(stream: Array, running_sums: Floats, start: int, stop: int) -> int:
    """A position from `start` to `stop`, as likely as its weight, given their running sums."""
    count = stop - start
    if count == 1:
        return start
    threshold = uniform(stream) * fetch(running_sums, stop - 1)
    while count > 1:
        half = count >> 1
        start += half if fetch(running_sums, start + half - 1) <= threshold else 0
        count -= half
    return start
