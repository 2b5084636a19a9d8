"""(x - mean) / scale and its inverse, worked in float64, in one read and one write."""

import math
from copy import copy
from typing import Any

import numpy as np

from ..primitives.pieces import float_type, is_ready, pieces
from ..runtime import Floats, Indices, jit, map_blocks, readonly
from ..simd import fetch, fma, lane_max, lanes, load, load_as, maximum, put, registers, store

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


@jit
def _scale_stored(
    values: Floats,
    columns: Indices,
    factors: Floats,
    out: Floats,
    kept: Indices,
    start: int,
    stop: int,
) -> None:
    for entry in range(start, stop):
        put(kept, entry, fetch(columns, entry))
        put(out, entry, fetch(values, entry) * fetch(factors, fetch(columns, entry)))


def scale_columns(X: Any, factors: Floats) -> Any:
    """A CSR matrix times a factor for each column, sharing no memory with it."""
    scaled = copy(X)
    scaled.data, scaled.indices = np.empty_like(X.data), np.empty_like(X.indices)
    scaled.indptr = X.indptr.copy()
    arrays = readonly(X.data), X.indices, factors, scaled.data, scaled.indices
    map_blocks(lambda start, stop: _scale_stored(*arrays, start, stop), len(X.data), 0.4)
    return scaled
