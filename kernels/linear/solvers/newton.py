"""Newton's method for a smooth loss and an L2 penalty, at whatever curvature it can afford.

An iteration factorises a model of the Hessian: the whole, a block for each output, one block for
all, or the diagonal. L-BFGS steps then correct that model, until they have cost as much as a new
one. The model grows richer as the passes add up, so easy problems never pay for a Hessian, and hard
ones get plain Newton steps. Every model follows the columns' units, so those do not matter.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from ...runtime import Floats, jit, serial_blas
from .algebra import add_scaled, dot, factorise, solve_factored
from .penalties import Penalty
from .risk import Fit, Risk
from .search import Objective, Stopping

MEMORY = 10
MOST_STEPS = 30  # On one model.
LARGEST_MODEL = 1 << 24  # Elements.
CALL_TIME = 25e3  # Nanoseconds of Python in one step.
SMALL_MATRIX = 128


class Model(NamedTuple):
    factors: Floats
    """Cholesky factors that take turns along the diagonal, or (1, 1, size) for its inverse."""
    is_whole: bool
    n_steps: int


@jit(compact=True)
def _damp(block: Floats, floor: Floats, damping: float, out: Floats) -> bool:
    """Copy with a larger diagonal. If it is small, factorise it too, and say if that worked."""
    for row in range(len(block)):
        for column in range(row, len(block)):
            out[row, column] = block[row, column]
        out[row, row] = block[row, row] * (1 + damping) + floor[row % len(floor)]
    return len(block) <= SMALL_MATRIX and factorise(out, len(out))


def _factorised(blocks: Floats, floor: Floats, rounding: float) -> Floats:
    """Factors of `blocks` plus a diagonal, damped as little as makes them positive definite."""
    factors = np.zeros(blocks.shape)
    for index in range(len(blocks)):
        factor, damping = factors[index], 16 * rounding
        while not _damp(blocks[index], floor, damping, factor) and damping < 1e6:
            if (
                len(factor) > SMALL_MATRIX
                and not lapack.dpotrf(factor.T, lower=1, clean=0, overwrite_a=1)[1]
            ):
                break
            damping *= 100
    return factors


class Modeller:
    """Builds the richest model of the Hessian that the passes made so far would have paid for."""

    def __init__(self, risk: Risk, l2: Floats) -> None:
        table, n_outputs, width = risk.table, risk.n_outputs, risk.table.width
        self._risk, self._columns = risk, np.arange(width)
        self._pass_time = (
            table.n_rows * table.pass_time(n_outputs) + CALL_TIME + 20 * n_outputs * width
        )
        self._gram_time = table.n_rows * table.gram_time(width)
        # Columns of zeros get any curvature, and others a trace, for when no row bends the loss.
        self._floor = l2 + np.where(table.squares > 0, risk.rounding**2 * table.squares, 1)
        # For each kind, richest first: the Gram matrices that it needs, its blocks, and their size.
        self._kinds = [(max(1, n_outputs * (n_outputs - 1) // 2), 1, n_outputs * width)]
        if n_outputs > 1:
            self._kinds += [(n_outputs, n_outputs, width), (1, 1, width)]

    def build(self, n_passes: int) -> Model:
        risk, floor, spent = self._risk, self._floor, self._pass_time * (1 + n_passes)
        widest = risk.widest_stride(len(floor))
        for rank, (n_grams, n_blocks, size) in enumerate(self._kinds):
            stride = min(widest, math.ceil(4 * n_grams * self._gram_time / spent))
            time = n_grams * self._gram_time / stride + n_blocks * size**2 * (6 + size / 100)
            if time > spent + 3 * self._pass_time or n_blocks * size**2 > LARGEST_MODEL:
                continue
            if rank == 0:
                blocks = risk.hessian(self._columns, stride)[None]
            else:
                blocks = risk.blocks(self._columns, stride, shared=n_blocks == 1)
            if stride > 1:
                floor = floor + risk.missed_curvature(stride)
            n_steps = min(MOST_STEPS, max(1, int(time / self._pass_time)))
            return Model(_factorised(blocks, floor, risk.rounding), rank == 0, n_steps)
        inverse = 1 / (risk.diagonal() + floor)
        return Model(inverse.reshape(1, 1, -1), False, min(MOST_STEPS, 2 + n_passes))


@jit(compact=True)
def _precondition(factors: Floats, n_outputs: int, vector: Floats) -> None:
    """Solve with the model. Several outputs stay summing to zero, as they do at the minimum."""
    n_blocks, size, _ = factors.shape
    if size == 1:
        for j in range(len(vector)):
            vector[j] *= factors[0, 0, j]
    else:
        for block in range(len(vector) // size):
            solve_factored(factors[block % n_blocks], size, vector[block * size :])
    width = len(vector) // n_outputs
    for j in range(width if n_outputs > 1 else 0):
        total = 0.0
        for at in range(j, len(vector), width):
            total += vector[at]
        for at in range(j, len(vector), width):
            vector[at] -= total / n_outputs


@jit(compact=True)
def _fill_step(
    factors: Floats, history: Floats, n_pairs: int, gradient: Floats, scratch: Floats, step: Floats
) -> float:
    """L-BFGS's two loops around the model. Return the fall that the slope along `step` promises."""
    size, oldest, scale = len(step), max(0, n_pairs - MEMORY), 1.0
    shares, bends, spare = scratch[:MEMORY], scratch[MEMORY : 2 * MEMORY], scratch[2 * MEMORY :]
    add_scaled(step, 0, -1.0, gradient, 0, size)
    for pair in range(n_pairs - 1, oldest - 1, -1):
        slot = pair % MEMORY
        move, change = history[slot, 0], history[slot, 1]
        if pair == n_pairs - 1:
            bends[slot] = dot(move, 0, change, 0, size)
            for j in range(size):
                spare[j] = change[j]
            _precondition(factors, len(gradient), spare)
            scale = bends[slot] / dot(spare, 0, change, 0, size) if bends[slot] > 0 else 1.0
        shares[slot] = dot(step, 0, move, 0, size) / bends[slot] if bends[slot] > 0 else 0.0
        add_scaled(step, 0, -shares[slot], change, 0, size)
    _precondition(factors, len(gradient), step)
    for j in range(size):
        step[j] *= scale
    for pair in range(oldest, n_pairs):
        slot = pair % MEMORY
        if bends[slot] > 0:
            share = shares[slot] - dot(step, 0, history[slot, 1], 0, size) / bends[slot]
            add_scaled(step, 0, share, history[slot, 0], 0, size)
    return -dot(step, 0, gradient, 0, size)


def newton(
    risk: Risk,
    penalty: Penalty,
    coefs: Floats,
    tol: float,
    max_iter: int,
    advance: Callable[..., None] = lambda **_: None,
) -> Fit:
    objective = Objective(risk, penalty)
    point = objective.at(coefs)
    stopping = Stopping(tol, risk, point)
    history, scratch = np.empty((MEMORY, 2, coefs.size)), np.empty(2 * MEMORY + coefs.size)
    modeller, n_pairs = Modeller(risk, penalty.l2), 0

    def plan(model: Model) -> tuple[Floats, float]:
        step = np.zeros(coefs.shape)
        promise = _fill_step(model.factors, history, n_pairs, point.gradient, scratch, step.ravel())
        return step, promise

    with serial_blas(coefs.size > SMALL_MATRIX):
        for n_iter in range(1, max_iter + 1):
            model = modeller.build(objective.n_passes)
            n_pairs = 0 if model.is_whole else n_pairs
            for n_steps in range(model.n_steps + 1):
                if n_steps == model.n_steps and point.error > tol:
                    break
                step, promise = plan(model)
                if stopping.is_met(point, promise):
                    return Fit(point.coefs, n_iter, point.error, True)
                if n_steps == model.n_steps:
                    break
                found = objective.search(point, step, promise) if promise > 0 else None
                if found is None:
                    n_pairs = 0
                    break
                move, change = history[n_pairs % MEMORY].reshape(2, *coefs.shape)
                np.subtract(found.coefs, point.coefs, out=move)
                np.subtract(found.gradient, point.gradient, out=change)
                point, n_pairs = found, n_pairs + 1
            advance(gradient=point.error)
    return Fit(point.coefs, max_iter, point.error, point.error <= tol)
