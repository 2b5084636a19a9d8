"""Points as 16-bit integers, whose products give a proven lower bound on Euclidean distance.

Points are centred, pulled into a ball, stretched so that the ball's radius is RADIUS, and rounded.
Pulling points into a ball never moves two of them apart, and each rounding error is measured. So
with rounded points a and b, the true distance is at least

    (|a - b| - error(a) - error(b)) * radius / RADIUS,

and |a - b| is exact in 32-bit integers. One instruction does twice as many of these products as of
float32 ones. The ball only decides how tight the bound is: an outlier costs the others nothing.
"""

import math
from functools import partial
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
    put,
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
# A score that no point has.
EMPTY_LANE = 2**31 - 1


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


class Filter(NamedTuple):
    """Reference points for the tile, which scores them by |b|^2 / 2 - a.b, rounded down."""

    ball: Ball
    panels: Indices
    half_norms: Indices
    error: float
    """The most that rounding moved a point."""


@jit(inline=True)
def highest_score(sieve: Filter, squared_norm: float, error: float, total: float) -> int:
    """A score that no point exceeds if within squared distance `total` of a rounded query."""
    reach = min(math.sqrt(total) * (1 + 1e-9), 3 * sieve.ball.radius)
    apart = reach * (RADIUS / sieve.ball.radius) + (error + sieve.error)
    return math.ceil(min((apart * apart - squared_norm) / 2, EMPTY_LANE - 1))


@jit
def _fill_highest_scores(
    sieve: Filter, queries: Rounded, error: float, totals: Floats, out: Indices
) -> None:
    for query, total in enumerate(totals):
        out[query] = highest_score(sieve, queries.squared_norms[query], error, total)


def highest_scores(sieve: Filter, queries: Rounded, error: float, totals: Floats) -> Indices:
    _fill_highest_scores(sieve, queries, error, totals, out := np.empty(len(totals), np.int32))
    return out


@jit(inline=True)
def _centred(points: Floats, row: int, at: int, ball: Ball) -> Vector:
    count = points.shape[1] - at
    values = load_as(ball.centre, points, row * points.shape[1] + at, count)
    return (values - load(ball.centre, at, count)) * load(ball.scales, at, count)


@jit(inline=True)
def round_row(
    points: Floats, row: int, ball: Ball, sign: float, out: Array
) -> tuple[float, float, float]:
    """Return the rounded point's squared norm, and how far rounding and the ball each moved it.

    With a `sign` of -1 the point is negated, so that the tile subtracts its products.
    """
    depth, padded = points.shape[1], out.shape[1]
    squares = rounded_squares = error_squares = splat(ball.centre, 0)
    for at in range(0, depth, lanes(squares)):
        values = _centred(points, row, at, ball)
        squares = fma(values, values, squares)
    stretch, overshoot = sign * RADIUS / ball.radius, 0.0
    if lane_sum(squares) > ball.radius**2:
        length = math.sqrt(lane_sum(squares))
        stretch, overshoot = sign * RADIUS / length, (length / ball.radius - 1) * RADIUS
    for at in range(0, depth, lanes(squares)):
        values = _centred(points, row, at, ball) * stretch
        whole = values + ROUNDER - ROUNDER
        store(out, row * padded + at, whole, padded - at)
        rounded_squares = fma(whole, whole, rounded_squares)
        error_squares = fma(values - whole, values - whole, error_squares)
    # The small addition covers float64's own rounding.
    return lane_sum(rounded_squares), math.sqrt(lane_sum(error_squares)) + 1e-6, overshoot


@jit(compact=True)
def round_rows(
    points: Floats, ball: Ball, sign: float, mark: float, rounded: Rounded, start: int, stop: int
) -> float:
    """Return the largest error. `mark` is added to the norm of each point outside the ball."""
    largest = 0.0
    for row in range(start, stop):
        squared_norm, error, overshoot = round_row(points, row, ball, sign, rounded.coordinates)
        put(rounded.squared_norms, row, squared_norm + mark if overshoot else squared_norm)
        largest = max(largest, error)
    return largest


def empty_rounded(n: int, depth: int) -> Rounded:
    return Rounded(np.empty((n, depth + depth % 2), np.int16), np.empty(n))


def round_points(points: Floats, ball: Ball, sign: float) -> tuple[Rounded, float]:
    """The rounded points, and the largest rounding error."""
    rounded = empty_rounded(len(points), points.shape[1])
    task = partial(round_rows, points, ball, sign, 0.0, rounded)
    return rounded, max(map_blocks(task, len(points), 6 + points.shape[1] / 4))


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
    panels[-1], half_norms[n:] = 0, EMPTY_LANE

    def fill(start: int, stop: int) -> float:
        rounded, error = round_points(points[start:stop], ball, 1.0)
        pack_panels(rounded.coordinates.view(np.int32), panels[start // width :])
        half_norms[start:stop] = rounded.squared_norms / 2
        return error

    return Filter(ball, panels, half_norms, max(map_blocks(fill, n, 10 + depth / 2, multiple=64)))
