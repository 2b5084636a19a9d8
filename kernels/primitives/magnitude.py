"""The largest magnitude in an array, which shows in one read whether all of it is finite."""

import math

import numpy as np

from ..runtime import Floats, jit, map_blocks
from ..simd import from_bits, lane, lane_max, lanes, load_as, maximum, registers, splat, to_bits

# Magnitudes whose squares can be summed over any real data set, and whose gaps square to more
# than zero, by item size.
SAFE_RANGES = {4: (2.0**-20, 2.0**50), 8: (2.0**-400, 2.0**400)}
ELEMENTS_INLINE = 1 << 20


@jit
def largest_between(values: Floats, start: int, stop: int) -> float:
    # As integers, magnitudes keep their order, with infinity and then NaN above all the rest.
    like = registers(values, 4)
    largest, whole = to_bits(like), stop - (stop - start) % lanes(like)
    for at in range(start, whole, lanes(like)):
        largest = maximum(largest, to_bits(abs(load_as(like, values, at))))
    largest = maximum(largest, to_bits(abs(load_as(like, values, whole, stop - whole))))
    return float(lane(from_bits(like, splat(largest, lane_max(largest))), 0))


def largest_magnitude(values: Floats) -> float:
    """`abs(values).max()`, which is NaN or infinite if any value is. `values` is read-only."""
    flat = values.ravel()
    if flat.size <= ELEMENTS_INLINE:
        return largest_between(flat, 0, flat.size)
    parts = map_blocks(lambda start, stop: largest_between(flat, start, stop), flat.size, 0.1)
    return float(np.max(parts))


def safe_scale(magnitude: float, dtype: np.dtype[np.floating]) -> float:
    """A power of two that keeps squared distances within `dtype`'s range: 1 for ordinary data.

    Scaling by a power of two is exact. It aims for the top of the safe range, to leave the most
    room for small gaps.
    """
    low, high = SAFE_RANGES[dtype.itemsize]
    if magnitude == 0 or low <= magnitude <= high:
        return 1.0
    exponent = math.frexp(high)[1] - 1 - math.frexp(magnitude)[1]
    return math.ldexp(1.0, min(exponent, np.finfo(dtype).maxexp - 2))
