"""Rows as unit vectors, which turns cosine and correlation distance into a squared chord."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from ..runtime import Floats, jit, map_blocks, readonly
from ..simd import fetch, fma, lane_max, lane_sum, lanes, load, load_as, maximum, splat, store

N_BLANK_AXES = 2


class Directions(NamedTuple):
    roots: Floats
    """The square root of each feature's weight."""
    shares: Floats
    """For correlation, each feature's share in the row's mean. Empty for cosine."""
    origin: Floats
    """Subtracted from each unit vector before rounding, so that float32 can tell small angles."""


@jit(inline=True)
def _centre_row(row: Floats, shares: Floats, anchor: int) -> None:
    """Measuring from one of its own values makes a constant row exactly zero."""
    base, total = fetch(row, anchor), splat(row, 0)
    for at in range(0, len(shares), lanes(row)):
        total = fma(load(row, at) - base, load(shares, at, len(shares) - at), total)
    mean = lane_sum(total)
    for at in range(0, len(shares), lanes(row)):
        store(row, at, load(row, at) - base - mean)


@jit
def _fill_directions(
    points: Floats, directions: Directions, anchor: int, blank_axis: int, row: Floats, out: Floats
) -> None:
    depth = points.shape[1]
    for i in range(len(points)):
        for at in range(0, depth, lanes(row)):
            store(row, at, load_as(row, points, i * depth + at, depth - at))
        if len(directions.shares):
            _centre_row(row, directions.shares, anchor)
        largest = squares = splat(row, 0)
        for at in range(0, depth, lanes(row)):
            values = load(row, at) * load(directions.roots, at, depth - at)
            store(row, at, values)
            largest = maximum(largest, abs(values))
        shrink = 1 / max(lane_max(largest), 2.0**-1020)  # So that no square overflows or vanishes.
        for at in range(0, depth, lanes(row)):
            squares = fma(load(row, at) * shrink, load(row, at) * shrink, squares)
        length = math.sqrt(lane_sum(squares))
        stretch = 1 / length if length else 0.0
        for at in range(0, depth, lanes(row)):
            unit = load(row, at) * shrink * stretch - load(directions.origin, at, depth - at)
            store(out, i * out.shape[1] + at, unit, depth - at)
        for axis in range(out.shape[1] - depth):
            out[i, depth + axis] = length == 0 and axis == blank_axis


def unit_rows(
    points: Floats, directions: Directions, blank_axis: int | None, dtype: DTypeLike
) -> Floats:
    """Each row's direction, with two added axes unless `blank_axis` is None.

    A row with no direction points along that added axis, at right angles to all others, or is zero.
    """
    (n, depth), n_added = points.shape, 0 if blank_axis is None else N_BLANK_AXES
    out, anchor = np.empty((n, depth + n_added), dtype), int(directions.roots.argmax())

    def fill(start: int, stop: int) -> None:
        row = np.empty(depth + 8)
        _fill_directions(
            points[start:stop], directions, anchor, blank_axis or 0, row, out[start:stop]
        )

    map_blocks(fill, n, 15 + depth / 2)
    return readonly(out)


def has_blank_rows(units: Floats) -> bool:
    return bool(units[:, -N_BLANK_AXES:].any())
