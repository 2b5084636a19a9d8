"""The points and centres of a k-means problem, in the forms that the assignment reads."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from ..distances import RADIUS, Ball, empty_rounded, fit_ball, round_row, round_rows
from ..runtime import Floats, Indices, jit, map_blocks, readonly
from ..simd import TILE_ROWS, fma, lane_sum, lanes, load, splat, store


class Points(NamedTuple):
    exact: Floats
    ball: Ball
    rounded: Indices
    """Pairs of int16. It has no rows if the integer pass would not pay."""
    squared_norms: Floats
    """Of the rounded points. NaN for one outside the ball, which the integer pass cannot place."""
    error: float
    """The farthest that rounding moved any."""


class Centres(NamedTuple):
    """Padded to whole tiles with rows whose offsets put them out of reach."""

    exact: Floats
    exact_offsets: Floats
    rounded: Indices
    rounded_offsets: Indices
    errors: Floats
    """How far rounding, and pulling into the ball, moved each. Last, the most that rounding did."""
    drifts: Floats
    """How much slack the last move took from each centre's points."""


def prepare_points(X: Floats, *, filtered: bool) -> Points:
    """`X`, and if `filtered` its copy in 16-bit integers."""
    n, depth = X.shape
    ones = readonly(np.ones(depth))
    if not filtered:
        return Points(X, Ball(ones, ones, RADIUS), np.empty((0, 0), np.int32), np.empty(0), 0.0)
    ball, rounded = fit_ball(X, ones), empty_rounded(n, depth)
    errors = map_blocks(partial(round_rows, X, ball, 1.0, math.nan, rounded), n, 6 + depth / 4)
    return Points(X, ball, rounded.coordinates.view(np.int32), rounded.squared_norms, max(errors))


def empty_centres(k: int, depth: int) -> Centres:
    padded = k + -k % TILE_ROWS
    centres = Centres(
        exact=np.zeros((padded, depth)),
        exact_offsets=np.zeros(padded + 1),
        rounded=np.zeros((padded, math.ceil(depth / 2)), np.int32),
        rounded_offsets=np.empty(padded + 1, np.int32),
        errors=np.empty(k + 1),
        drifts=np.empty(k, np.float32),
    )
    centres.exact_offsets[k:], centres.rounded_offsets[k:] = np.inf, 2**31 - 1
    return centres


@jit(compact=True)
def move_centres(targets: Floats, ball: Ball, centres: Centres, halves: Indices) -> float:
    """Move the centres, and return the summed squared move. `halves` is `rounded` seen as int16."""
    (k, depth), total, largest, runner_up, most_error = targets.shape, 0.0, 0.0, 0.0, 0.0
    for centre in range(k):
        squares = splat(targets, 0)
        for at in range(0, depth, lanes(targets)):
            target = load(targets, centre * depth + at, depth - at)
            gap = target - load(centres.exact, centre * depth + at, depth - at)
            squares = fma(gap, gap, squares)
            store(centres.exact, centre * depth + at, target, depth - at)
        total += lane_sum(squares)
        centres.drifts[centre] = math.sqrt(lane_sum(squares)) * RADIUS / ball.radius
        move = centres.drifts[centre]
        largest, runner_up = max(largest, move), max(runner_up, min(largest, move))
        squared_norm, error, overshoot = round_row(targets, centre, ball, -1.0, halves)
        centres.rounded_offsets[centre], centres.errors[centre] = (
            squared_norm / 2,
            error + overshoot,
        )
        most_error = max(most_error, error)
    centres.errors[k] = most_error
    for centre in range(k):
        move = centres.drifts[centre]
        centres.drifts[centre] = (move + (runner_up if move == largest else largest)) * (1 + 1e-6)
    return total
