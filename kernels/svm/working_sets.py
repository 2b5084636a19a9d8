"""Solving a large dual problem, a few hundred coefficients at a time.

Each round takes the points that most violate the optimality conditions, improves them on their own
small kernel matrix, and then updates every gradient with one product on the tile. Once many points
look settled at a bound, the rest become a problem of their own, after which all are checked again.
"""

import math

import numpy as np

from ..primitives import SELECT_PADDING, select
from ..runtime import Floats, Indices, jit
from ..simd import bitmask, count_bits, lanes, load, lowest_bit, store, where
from .cache import Rows
from .dual import (
    Dual,
    copy_back,
    copy_points,
    empty_dual,
    extremes,
    if_can_fall,
    if_can_rise,
    new_workspace,
    optimise,
)

WORKING_SET = 384
LARGEST_SET = 512
"""If no more points than this are in play, they are all taken at once."""
ROUND_SHARE = 0.1
"""A round ends when its own gap has fallen to this share of the whole problem's."""
MOVES_A_CALL = 100_000
SHRINKS_AT = 2 / 3


@jit(compact=True)
def _list_in_play(dual: Dual, highest: float, lowest: float, listed: Indices) -> int:
    """List and count the points that belong to some pair that violates the conditions."""
    count = 0
    for at in range(0, len(dual.gradient), lanes(dual.gradient)):
        gradient = load(dual.gradient, at)
        rises = if_can_rise(dual, at, gradient, -math.inf) >= lowest
        bits = bitmask(rises | (if_can_fall(dual, at, gradient, math.inf) <= highest))
        for _ in range(count_bits(bits)):
            listed[count] = at + lowest_bit(bits)
            bits &= bits - 1
            count += 1
    return count


@jit(compact=True)
def _add_worst(
    dual: Dual, sign: int, limit: float, chosen: Indices, count: int, stop: int, scratch: Floats
) -> int:
    """Fill `chosen[count:stop]` with points that should rise, or fall if `sign` is -1."""
    n, scores = len(dual.gradient), scratch[2]
    for at in range(0, n, lanes(scores)):
        excess = (load(dual.gradient, at) - limit) * sign
        excess = (
            if_can_rise(dual, at, excess, 0.0) if sign > 0 else if_can_fall(dual, at, excess, 0.0)
        )
        store(scores, at, where(excess > 0, excess, 0))
    for i in range(count):
        scores[chosen[i]] = 0
    threshold, _ = select(scratch, 2 * len(scores), n, n - (stop - count), scratch)
    for takes_ties in range(2 if threshold > 0 else 1):
        for at in range(0, n, lanes(scores)):
            values = load(scores, at)
            bits = bitmask(values == threshold) if takes_ties else bitmask(values > threshold)
            while bits and count < stop:
                chosen[count] = at + lowest_bit(bits)
                bits &= bits - 1
                count += 1
    return count


@jit(compact=True)
def _choose(
    dual: Dual, highest: float, lowest: float, before: Indices, chosen: Indices, scratch: Floats
) -> int:
    """Fill `chosen`, and count it. Keeping free points from `before` prevents zigzags."""
    count = 0
    for i in range(len(before) - 1, -1, -1):
        point = before[i]
        is_free = dual.lower[point] < dual.coefficients[point] < dual.upper[point]
        if is_free and count < len(chosen) // 2:
            chosen[count] = point
            count += 1
    count = _add_worst(dual, 1, lowest, chosen, count, (count + len(chosen)) // 2, scratch)
    return _add_worst(dual, -1, highest, chosen, count, len(chosen), scratch)


def solve(dual: Dual, rows: Rows, tol: float, budget: int, *, shrinks: bool = True) -> int:
    """Improve `dual` until its gap is at most `tol`, or for `budget` moves. Count the moves."""
    n_points, n_moves = len(rows.points), 0
    in_play, moved, steps = *np.empty((2, n_points), np.int64), np.empty(n_points)
    scratch = np.empty((3, len(dual.gradient) + SELECT_PADDING))
    side = min(n_points, LARGEST_SET)
    (small, square, diagonal), chosen = new_workspace(side, rows.gram.dtype), in_play[:0]

    while n_moves < budget:
        highest, lowest = extremes(dual)
        if not highest - lowest > tol:
            break
        n_in_play = _list_in_play(dual, highest, lowest, in_play)
        if shrinks and not rows.keeps_all and LARGEST_SET < n_in_play < n_points * SHRINKS_AT:
            points, part = in_play[:n_in_play], empty_dual(n_in_play)
            copy_points(dual, points, part)
            n_moves += solve(part, rows.subset(points), tol, budget - n_moves)
        else:
            if n_in_play <= LARGEST_SET:
                points, enough = in_play[:n_in_play], tol
            else:
                before, chosen = chosen, np.empty(WORKING_SET, np.int64)
                points = chosen = chosen[: _choose(dual, highest, lowest, before, chosen, scratch)]
                enough = max(tol, ROUND_SHARE * (highest - lowest))
            copy_points(dual, points, part := small)
            rows.fill_square(points, square)
            allowed = min(MOVES_A_CALL, budget - n_moves)
            n_moves += optimise(part, square, diagonal, len(points), enough, allowed)
        if not (n_moved := copy_back(part, points, dual, moved, steps)):
            break  # What is left of the gap is rounding.
        rows.subtract(moved[:n_moved], steps[:n_moved], dual.gradient)
    return n_moves
