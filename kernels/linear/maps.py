"""The affine map (x - centre) W + bias, of dense or sparse rows.

Centring comes first, so data far from the origin keeps its precision. A NaN or infinity in a row
reaches every one of its products, so checking those checks the input in the same read.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from ..runtime import Array, Floats, Indices, aligned_empty, jit
from ..simd import (
    TILE_REGISTERS,
    TILE_ROWS,
    Product,
    Vector,
    fetch,
    fma,
    lane_sum,
    lanes,
    load,
    load_as,
    registers,
    row_starts,
    splat,
    store,
    tile,
    tile_width,
)
from .scores import CHUNK, deliver, new_scratch, split_scratch

PRODUCT = Product()


class AffineMap(NamedTuple):
    centre: Floats
    panels: Floats
    """W, as (n_panels, n_features, width)."""
    bias: Floats
    """Padded to whole panels."""
    n_outputs: int

    def nanoseconds(self, X: Any) -> float:
        terms = X.shape[1] if isinstance(X, np.ndarray) else 4 * X.nnz / X.shape[0]
        return float(3 + self.n_outputs / 2 + terms * (0.2 + self.bias.nbytes / 500))

    def fill(self, X: Any, want: int, out: Array, labels: Array) -> bool:
        centre, panels, bias, _ = self
        if isinstance(X, np.ndarray):
            scratch = new_scratch(len(X), len(centre), len(bias), bias.dtype)
            return _map_dense(X, centre, panels, bias, scratch, want, out, labels)
        scratch = new_scratch(0, 0, len(bias), bias.dtype)
        return _map_sparse(X, panels, bias, scratch, want, out, labels)


def affine_map(
    centre: Floats | float, weights: Floats, bias: Floats | float, dtype: DTypeLike = np.float64
) -> AffineMap:
    """Pack `weights`, which has a row for each output. Sparse rows need a centre of zero."""
    n_outputs, n_features = weights.shape
    register = tile_width(dtype) // TILE_REGISTERS
    width = register if n_outputs <= register else 2 * register
    n_panels = max(1, math.ceil(n_outputs / width))
    panels = aligned_empty((n_panels, n_features, width), dtype)
    panels[-1] = 0
    for panel, first in zip(panels, range(0, n_outputs, width), strict=False):
        panel[:, : n_outputs - first] = weights[first : first + width].T
    rounded, padded = np.full(n_features, centre, dtype), np.zeros(n_panels * width, dtype)
    padded[:n_outputs] = bias + np.einsum("ij,j->i", weights, rounded - centre)
    return AffineMap(rounded, panels, padded, n_outputs)


@jit(inline=True)
def _multiply(
    zero: Vector, rows: Floats, count: int, panels: Floats, bias: Floats, scores: Floats
) -> float:
    """Fill `scores`. Return 0, or NaN if any product is not finite."""
    (n_panels, depth, _), width, check = panels.shape, lanes(zero), zero
    for panel in range(n_panels):
        for row in range(0, count, TILE_ROWS):
            starts = row_starts(row, count, depth)
            sums = tile(PRODUCT, zero, rows, starts, 1, panels, panel * depth * width, width, depth)
            offsets = load_as(zero, bias, panel * width)
            for r in range(TILE_ROWS):
                store(scores, (row + r) * len(bias) + panel * width, sums[r] + offsets)
                check += sums[r] * 0
    return float(lane_sum(check))


@jit(compact=True)
def _multiply_chunk(
    rows: Floats, count: int, panels: Floats, bias: Floats, scores: Floats
) -> float:
    if panels.shape[2] == lanes(panels):
        return _multiply(registers(panels, 1), rows, count, panels, bias, scores)
    return _multiply(registers(panels, 2), rows, count, panels, bias, scores)


@jit(compact=True)
def _map_dense(
    X: Floats,
    centre: Floats,
    panels: Floats,
    bias: Floats,
    scratch: Floats,
    want: int,
    out: Floats,
    labels: Array,
) -> bool:
    scores, spare, centred = split_scratch(scratch, len(bias), out.shape[1])
    depth, check = len(centre), 0.0
    for first in range(0, len(X), CHUNK):
        count = min(CHUNK, len(X) - first)
        for row in range(count):
            for at in range(0, depth, lanes(centre)):
                values = load_as(centre, X, (first + row) * depth + at, depth - at)
                # A whole store is faster than a masked one, and the next row covers the excess.
                store(centred, row * depth + at, values - load(centre, at, depth - at))
        check += _multiply_chunk(centred, count, panels, bias, scores)
        deliver(scores, count, first, want, spare, out, labels)
    return check == 0


@jit(compact=True)
def _map_sparse(
    rows: tuple[Floats, Indices, Indices],
    panels: Floats,
    bias: Floats,
    scratch: Floats,
    want: int,
    out: Floats,
    labels: Array,
) -> bool:
    scores, spare, _ = split_scratch(scratch, len(bias), out.shape[1])
    (values, columns, starts), (_, depth, width) = rows, panels.shape
    check = zero = registers(bias, 1)
    for first in range(0, len(starts) - 1, CHUNK):
        count = min(CHUNK, len(starts) - 1 - first)
        for row in range(count):
            for at in range(0, out.shape[1], lanes(zero)):
                total, corner = zero, at // width * depth * width + at % width
                for entry in range(starts[first + row], starts[first + row + 1]):
                    weights = load(panels, corner + fetch(columns, entry) * width)
                    total = fma(splat(zero, fetch(values, entry)), weights, total)
                store(scores, row * len(bias) + at, total + load(bias, at))
                check += total * 0
        deliver(scores, count, first, want, spare, out, labels)
    return bool(lane_sum(check) == 0)
