"""Coordinate descent on a penalised quadratic whose matrix G is at hand.

An update costs one row of G. Descent soon finds which coefficients are not zero, but crawls where
columns are correlated. So once its sweeps have cost as much as a factorisation would, one Newton
step solves for those coefficients exactly.
"""

from typing import NamedTuple

import numpy as np

from ...runtime import Array, Floats, Indices, jit
from .algebra import add_scaled, decouple, factorise, solve_factored
from .penalties import Penalty, best_coefficient, duality_gap

WORK_PER_CALL = 1e8  # Multiply-adds.
LARGEST_FACTOR = 1500
DAMPING = 1e-13


class State(NamedTuple):
    """For least squares, `pulls` is Xᵀr and `residual` holds |r|²."""

    gram: Floats
    coefs: Floats
    pulls: Floats
    residual: Floats


class Path(NamedTuple):
    """A row for each strength of the penalty."""

    coefs: Floats
    gaps: Floats
    n_iter: Array


@jit(compact=True)
def _move(state: State, j: int, coef: float) -> None:
    gram, coefs, pulls, residual = state
    change, coefs[j] = coef - coefs[j], coef
    residual[0] += change * (change * gram[j, j] - 2 * pulls[j])
    add_scaled(pulls, 0, -change, gram, j * len(coefs), len(coefs))


@jit(compact=True)
def _sweep(state: State, penalty: Penalty, squares: Floats, support: Indices) -> int:
    """Update each coefficient once. List those not at zero or a limit, and return their number."""
    (_, coefs, pulls, _), (l1, l2, floors, ceilings), size = state, penalty, 0
    for j in range(len(coefs)):
        pull = pulls[j] + squares[j] * coefs[j]
        coef = min(best_coefficient(pull, squares[j], l1[j], l2[j], floors[j]), ceilings[j])
        if coef != coefs[j]:
            _move(state, j, coef)
        if coef != 0 and coef < ceilings[j]:
            support[size], size = j, size + 1
    return size


@jit(compact=True)
def _solve_support(
    state: State, penalty: Penalty, support: Indices, factor: Floats, vectors: Floats
) -> None:
    """Head for the minimum with the present signs, fixing each coefficient that meets a limit."""
    (gram, coefs, pulls, _), (l1, l2, floors, ceilings), size = state, penalty, len(support)
    step, slopes, reached = vectors[0], vectors[1], vectors[2]
    for a in range(size):
        j = support[a]
        for b in range(a, size):
            factor[a, b] = gram[j, support[b]]
        factor[a, a] = factor[a, a] * (1 + DAMPING * size) + l2[j]
        reached[a] = coefs[j]
        slopes[a] = pulls[j] - l2[j] * coefs[j] - (l1[j] if coefs[j] > 0 else -l1[j])
    if not factorise(factor, size):
        return
    for _ in range(min(size, int(2 * WORK_PER_CALL / (1 + size * size)))):
        for a in range(size):
            step[a] = slopes[a]
        solve_factored(factor, size, step)
        length, blocking, limit = 1.0, -1, 0.0
        for a in range(size):
            j, end = support[a], reached[a] + length * step[a]
            if (l1[j] > 0 or floors[j] == 0) and reached[a] * end < 0:
                length, blocking, limit = -reached[a] / step[a], a, 0.0
            elif end > ceilings[j]:
                length, blocking, limit = (ceilings[j] - reached[a]) / step[a], a, ceilings[j]
        for a in range(size):
            reached[a] += length * step[a]
            slopes[a] *= 1 - length
        if blocking < 0:
            break
        reached[blocking], slopes[blocking] = limit, 0
        decouple(factor, size, blocking)
    for a in range(size):
        j = support[a]
        _move(state, j, min(max(reached[a], floors[j]), ceilings[j]))


@jit(compact=True)
def _follow(
    state: State,
    unit: Penalty,
    strengths: Floats,
    limits: tuple[float, float, int],
    path: Path,
    position: int,
    scratch: tuple[Floats, Floats, Indices, Floats],
) -> int:
    """Work along the path from `position` for a while, and return the position reached."""
    (total, aim, max_iter), (vectors, factor, support, unpaid) = limits, scratch
    squares, penalty = vectors[0], Penalty(vectors[1], vectors[2], unit.floors, unit.ceilings)
    width, work = len(squares), 0.0
    while position < len(strengths) and work < WORK_PER_CALL:
        for j in range(width):
            squares[j] = state.gram[j, j]
            penalty.l1[j] = strengths[position] * unit.l1[j]
            penalty.l2[j] = strengths[position] * unit.l2[j]
        size = _sweep(state, penalty, squares, support)
        path.n_iter[position] += 1
        work += (size + 100) * width
        unpaid[0] += (size + 100) * width
        # However large the support, a few factorisations come before `max_iter`.
        cost = size**3 / 8 + 2 * size * width
        if size <= len(factor) and (unpaid[0] >= cost or path.n_iter[position] % 128 == 0):
            _solve_support(state, penalty, support[:size], factor, vectors[3:])
            work, unpaid[0] = work + cost, 0
        gap = duality_gap(penalty, state.coefs, state.pulls, squares, state.residual[0], total)
        if gap <= aim or path.n_iter[position] >= max_iter:
            path.gaps[position] = gap
            add_scaled(path.coefs, position * width, 1.0, state.coefs, 0, width)
            position += 1
    return position


def descend(
    state: State, unit: Penalty, strengths: Floats, total: float, aim: float, max_iter: int
) -> Path:
    """Minimise for each of `strengths` times `unit`, starting each where the last ended.

    Each stops at a duality gap of `aim`. `total` is |y|², the scale for rounding errors.
    """
    count, width, position = len(strengths), len(state.coefs), 0
    path = Path(np.zeros((count, width)), np.zeros(count), np.zeros(count, np.int64))
    limits, side = (float(total), float(aim), max_iter), min(width, LARGEST_FACTOR)
    scratch = np.empty((6, width)), np.zeros((side, side)), np.empty(width, np.intp), np.zeros(1)
    while position < count:
        position = _follow(state, unit, strengths, limits, path, position, scratch)
    return path
