"""The dual problem of a two-class machine, and its solution where the kernel matrix is at hand.

With labels y = ±1 and coefficients β that carry the label's sign, it is

    maximise yᵀβ - βᵀKβ / 2    subject to    Σβ = 0,    min(0, yC) ≤ β ≤ max(0, yC).

The gradient is g = y - Kβ. The **KKT gap** is the highest g whose β can rise, less the lowest g
whose β can fall, and the solution has a gap of at most zero.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from ..runtime import Floats, Indices, aligned_empty, jit
from ..simd import (
    Vector,
    fetch,
    fma,
    iota,
    lane_max,
    lane_min,
    lanes,
    load,
    load_as,
    maximum,
    minimum,
    put,
    splat,
    store,
    where,
)
from .grams import padded

FLATTEST = 1e-12
"""The least curvature, as a share of the largest K(x, x). Duplicates have none at all."""


class Dual(NamedTuple):
    """Past the last point, all are zero up to a padded length, and so can neither rise nor fall."""

    coefficients: Floats
    gradient: Floats
    lower: Floats
    upper: Floats


def empty_dual(n_points: int) -> Dual:
    table = aligned_empty((4, padded(n_points)), np.float64)
    table.fill(0)
    return Dual(*table)


def new_workspace(n_points: int, dtype: DTypeLike) -> tuple[Dual, Floats, Floats]:
    """The `dual`, `square` and `diagonal` that `optimise` takes, for up to `n_points`."""
    side = padded(n_points)
    square = aligned_empty((side, side + 16), dtype)  # Rows a power of two apart would collide.
    square.fill(0)
    return empty_dual(side), square, np.zeros(side)


@jit
def start_dual(dual: Dual, first_costs: Floats, second_costs: Floats) -> None:
    """Set β = 0, for the points of a positive class and then those of a negative one."""
    for i in range(len(dual.gradient)):
        dual.coefficients[i] = dual.gradient[i] = dual.lower[i] = dual.upper[i] = 0
    for i in range(len(first_costs)):
        dual.gradient[i], dual.upper[i] = 1, first_costs[i]
    for i in range(len(second_costs)):
        dual.gradient[len(first_costs) + i], dual.lower[len(first_costs) + i] = -1, -second_costs[i]


@jit
def copy_points(source: Dual, points: Indices, target: Dual) -> None:
    """Make `target` the problem in `points` alone, with all other coefficients held still."""
    for i in range(len(points)):
        target.coefficients[i] = source.coefficients[points[i]]
        target.gradient[i] = source.gradient[points[i]]
        target.lower[i], target.upper[i] = source.lower[points[i]], source.upper[points[i]]
    for i in range(len(points), len(target.gradient)):
        target.coefficients[i] = target.gradient[i] = target.lower[i] = target.upper[i] = 0


@jit
def copy_back(part: Dual, points: Indices, whole: Dual, moved: Indices, steps: Floats) -> int:
    """Adopt the coefficients of `part`. List the points that moved and how far, and count them."""
    count = 0
    for i in range(len(points)):
        step = part.coefficients[i] - whole.coefficients[points[i]]
        if step != 0:
            whole.coefficients[points[i]] = part.coefficients[i]
            moved[count], steps[count] = points[i], step
            count += 1
    return count


@jit(inline=True)
def if_can_rise(dual: Dual, at: int, values: Vector, otherwise: float) -> Vector:
    return where(load(dual.coefficients, at) < load(dual.upper, at), values, otherwise)


@jit(inline=True)
def if_can_fall(dual: Dual, at: int, values: Vector, otherwise: float) -> Vector:
    return where(load(dual.coefficients, at) > load(dual.lower, at), values, otherwise)


@jit(compact=True)
def extremes(dual: Dual) -> tuple[float, float]:
    """The two gradients whose difference is the KKT gap. Both are NaN if any has overflowed."""
    highest, lowest = splat(dual.gradient, -math.inf), splat(dual.gradient, math.inf)
    poison = splat(dual.gradient, 0)
    for at in range(0, len(dual.gradient), lanes(dual.gradient)):
        gradient = load(dual.gradient, at)
        highest = maximum(highest, if_can_rise(dual, at, gradient, -math.inf))
        lowest = minimum(lowest, if_can_fall(dual, at, gradient, math.inf))
        poison = where(gradient - gradient == 0, poison, 1)
    return (math.nan, math.nan) if lane_max(poison) else (lane_max(highest), lane_min(lowest))


@jit(compact=True)
def intercept_and_gap(dual: Dual) -> tuple[float, float]:
    """A point strictly inside its bounds lies on the margin, so its gradient is the intercept."""
    total, count = 0.0, 0
    for i in range(len(dual.gradient)):
        if dual.lower[i] < dual.coefficients[i] < dual.upper[i]:
            total += dual.gradient[i]
            count += 1
    highest, lowest = extremes(dual)
    return total / count if count else (highest + lowest) / 2, highest - lowest


@jit(inline=True)
def _first_best(best: Vector, places: Vector) -> int:
    return int(lane_min(where(best == lane_max(best), places, 2.0**52)))


@jit(inline=True)
def _move(dual: Dual, square: Floats, n: int, i: int, j: int, step: float) -> tuple[int, float]:
    """Update the gradient for a step from β[j] to β[i]. Return the next i, and the lowest g."""
    highest, lowest = splat(dual.gradient, -math.inf), splat(dual.gradient, math.inf)
    places, here = splat(highest, 0), iota(highest)
    for at in range(0, n, lanes(highest)):
        row_i = load_as(highest, square, i * square.shape[1] + at)
        row_j = load_as(highest, square, j * square.shape[1] + at)
        gradient = fma(row_j - row_i, step, load(dual.gradient, at))
        store(dual.gradient, at, gradient)
        rising = if_can_rise(dual, at, gradient, -math.inf)
        places, highest = where(rising > highest, here, places), maximum(rising, highest)
        lowest = minimum(if_can_fall(dual, at, gradient, math.inf), lowest)
        here += lanes(highest)
    return _first_best(highest, places), lane_min(lowest)


@jit(inline=True)
def _partner(dual: Dual, square: Floats, diagonal: Floats, n: int, i: int, flattest: float) -> int:
    """The j that would gain the most, were there no bounds: Fan, Chen and Lin's rule."""
    best = splat(dual.gradient, 0)
    places, here = best, iota(best)
    for at in range(0, n, lanes(best)):
        slope = if_can_fall(dual, at, fetch(dual.gradient, i) - load(dual.gradient, at), 0.0)
        row_i = load_as(best, square, i * square.shape[1] + at)
        curvature = fma(row_i, -2, load(diagonal, at) + fetch(diagonal, i))
        gain = slope * abs(slope) / maximum(curvature, flattest)
        places, best = where(gain > best, here, places), maximum(gain, best)
        here += lanes(best)
    return _first_best(best, places)


@jit(compact=True)
def optimise(dual: Dual, square: Floats, diagonal: Floats, n: int, tol: float, budget: int) -> int:
    """Move two coefficients at a time until the gap is at most `tol`, and count the moves.

    `square` holds the kernel matrix of the `n` points, and finite numbers in its padding.
    `diagonal` is scratch of the same padded length.
    """
    flattest = 1e-290
    for i in range(n):
        diagonal[i] = square[i, i]
        flattest = max(flattest, FLATTEST * abs(diagonal[i]))
    i, j, step = 0, 0, 0.0
    for n_moves in range(budget):
        i, lowest = _move(dual, square, n, i, j, step)
        if not fetch(dual.gradient, i) - lowest > tol or dual.coefficients[i] == dual.upper[i]:
            return n_moves
        j = _partner(dual, square, diagonal, n, i, flattest)
        curvature = max(flattest, diagonal[i] + diagonal[j] - 2 * square[i, j])
        room_i, room_j = dual.upper[i] - dual.coefficients[i], dual.coefficients[j] - dual.lower[j]
        step = min((dual.gradient[i] - dual.gradient[j]) / curvature, room_i, room_j)
        if not step > 0:
            return n_moves
        # Landing exactly on a bound keeps rounding from leaving a point a hair inside it.
        put(dual.coefficients, i, dual.upper[i] if step == room_i else dual.coefficients[i] + step)
        put(dual.coefficients, j, dual.lower[j] if step == room_j else dual.coefficients[j] - step)
    _move(dual, square, n, i, j, step)
    return budget
