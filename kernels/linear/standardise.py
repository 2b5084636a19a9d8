"""(x - mean) / scale and its inverse, worked in float64, in one read and one write."""

import math

import numpy as np

from ..primitives.pieces import float_type, is_ready, pieces
from ..runtime import Floats, jit, map_blocks
from ..simd import fma, lane_max, lanes, load, load_as, maximum, registers, store

ROWS_AS_ONE = 16  # So many short rows end to end fill whole registers.


@jit(compact=True)
def _standardise(X: Floats, mean: Floats, scale: Floats, inverse: bool, out: Floats) -> bool:
    largest = zero = registers(mean, 1)
    for first in range(0, X.size, len(mean)):
        length = min(len(mean), X.size - first)
        for at in range(0, length, lanes(zero)):
            count = length - at
            values = load_as(zero, X, first + at, count)
            centre, unit = load(mean, at, count), load(scale, at, count)
            result = fma(values, unit, centre) if inverse else (values - centre) / unit
            store(out, first + at, result, count)
            largest = maximum(abs(values), largest)
    return bool(lane_max(largest) < math.inf)


def standardise(X: Floats, mean: Floats, scale: Floats, inverse: bool) -> tuple[Floats, bool]:
    """The result, and whether `X` is free of infinity. NaN passes through."""
    out, (n_rows, width) = np.empty(X.shape, float_type(X)), X.shape
    if n_rows == 1 and is_ready(X):
        return out, _standardise(X, mean, scale, inverse, out)
    if width < 64 and n_rows > 1000:
        mean, scale = np.tile(mean, ROWS_AS_ONE), np.tile(scale, ROWS_AS_ONE)

    def fill(start: int, stop: int) -> bool:
        parts = pieces(X, start, stop)
        return all(_standardise(piece, mean, scale, inverse, out[rows]) for rows, piece in parts)

    return out, all(map_blocks(fill, n_rows, width / 4))
