"""Points as 16-bit integers, whose products give a proven lower bound on Euclidean distance.

Points are centred, pulled into a ball, stretched so that the ball's radius is RADIUS, and rounded.
Pulling points into a ball never moves two of them apart, and each rounding error is measured. So
with rounded points a and b, the true distance is at least

    (|a - b| - error(a) - error(b)) * radius / RADIUS,

and |a - b| is exact in 32-bit integers. One instruction does twice as many of these products as of
float32 ones. The ball only decides how tight the bound is: an outlier costs the others nothing.
"""

import math
from typing import NamedTuple

import numpy as np

from ..runtime import Array, Floats, Indices, aligned_empty, jit, map_blocks, readonly, strategy
from ..simd import (
    Vector,
    dot_pairs,
    fma,
    lane_sum,
    lanes,
    load,
    load_as,
    splat,
    store,
    tile_width,
)
from .pairwise import pack_panels

# Scores reach 1.5 * RADIUS^2, which must fit in 31 bits.
RADIUS = 32000.0
# Adding and subtracting this rounds a float64 to a whole number.
ROUNDER = 1.5 * 2.0**52
SAMPLE = 256


@strategy
class PairProduct(NamedTuple):
    """Makes the tile a product of int16 matrices, held two elements to an int32."""

    def accumulate(self, total: Vector, a: Vector, b: Vector, index: int) -> Vector:
        return total + dot_pairs(a, b)


class Ball(NamedTuple):
    centre: Floats
    scales: Floats
    radius: float


class Rounded(NamedTuple):
    coordinates: Array
    """int16, padded with zero to an even number of columns."""
    squared_norms: Floats
    errors: Floats
    """How far rounding moved each point."""
    overshoots: Floats
    """How far pulling it into the ball did."""


class Filter(NamedTuple):
    """Reference points for the tile, which scores them by |b|^2 / 2 - a.b, rounded down."""

    ball: Ball
    panels: Indices
    half_norms: Indices
    largest_error: float


@jit(inline=True)
def _centred(points: Floats, row: int, at: int, ball: Ball) -> Vector:
    count = points.shape[1] - at
    values = load_as(ball.centre, points, row * points.shape[1] + at, count)
    return (values - load(ball.centre, at, count)) * load(ball.scales, at, count)


@jit
def round_rows(
    points: Floats, ball: Ball, sign: float, rounded: Rounded, start: int, stop: int
) -> None:
    """With a `sign` of -1 the points are negated, so that the tile subtracts their products."""
    depth, padded = points.shape[1], rounded.coordinates.shape[1]
    for row in range(start, stop):
        squares = rounded_squares = error_squares = splat(ball.centre, 0)
        for at in range(0, depth, lanes(squares)):
            values = _centred(points, row, at, ball)
            squares = fma(values, values, squares)
        length = max(math.sqrt(lane_sum(squares)), ball.radius)
        stretch = sign * RADIUS / length
        rounded.overshoots[row] = (length / ball.radius - 1) * RADIUS
        for at in range(0, depth, lanes(squares)):
            values = _centred(points, row, at, ball) * stretch
            whole = values + ROUNDER - ROUNDER
            store(rounded.coordinates, row * padded + at, whole, padded - at)
            rounded_squares = fma(whole, whole, rounded_squares)
            error_squares = fma(values - whole, values - whole, error_squares)
        rounded.squared_norms[row] = lane_sum(rounded_squares)
        rounded.errors[row] = math.sqrt(lane_sum(error_squares)) + 1e-6  # Covers float64's own.


def empty_rounded(n: int, depth: int) -> Rounded:
    return Rounded(
        np.empty((n, depth + depth % 2), np.int16), np.empty(n), np.empty(n), np.empty(n)
    )


def round_points(points: Floats, ball: Ball, sign: float) -> Rounded:
    rounded = empty_rounded(len(points), points.shape[1])
    round_rows(points, ball, sign, rounded, 0, len(points))
    return rounded


def fit_ball(points: Floats, scales: Floats) -> Ball:
    """A ball around most of a sample, that no outlier can inflate."""
    sample = points[:: max(1, len(points) // SAMPLE)]
    few = sample[:: max(1, len(sample) // 24)]
    centre = np.sort(few, axis=0)[len(few) // 2].astype(np.float64)
    gaps = (sample - centre) * scales
    norms = np.sort(np.sqrt(np.einsum("ij,ij->i", gaps, gaps)))
    radius = min(1.25 * norms[-1], 6 * norms[len(norms) * 3 // 4])
    return Ball(readonly(centre), scales, radius if radius > 2.0**-500 else 1.0)


def make_filter(points: Floats, scales: Floats) -> Filter:
    (n, depth), width, ball = points.shape, tile_width(np.int32), fit_ball(points, scales)
    panels = aligned_empty((math.ceil(n / width), math.ceil(depth / 2), width), np.int32)
    half_norms = aligned_empty((len(panels) * width,), np.int32)
    panels[-1], half_norms[n:] = 0, np.iinfo(np.int32).max

    def fill(start: int, stop: int) -> float:
        rounded = round_points(points[start:stop], ball, 1.0)
        pack_panels(rounded.coordinates.view(np.int32), panels[start // width :])
        half_norms[start:stop] = rounded.squared_norms / 2
        return float(rounded.errors.max(initial=0))

    return Filter(ball, panels, half_norms, max(map_blocks(fill, n, 10 + depth / 2, multiple=64)))
