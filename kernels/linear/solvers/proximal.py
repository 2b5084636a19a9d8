"""Proximal Newton's method, for a smooth loss with an L1 penalty or a sign constraint.

Each iteration picks a working set: the coefficients that are not zero, and those of the rest that
pull hardest. Coordinate descent minimises the loss's quadratic model on that set, from its Hessian
if that is cheap, and otherwise from its columns.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...primitives import integer_below
from ...runtime import Array, Floats, Indices, jit
from ...simd import fetch, fma, put
from .coordinates import Descent, State
from .penalties import Penalty, best_coefficient
from .risk import Fit, Risk
from .search import Objective, Point, Stopping

FEWEST_NEW = 48
LARGEST_HESSIAN = 3000
MOST_SWEEPS = 200
SWEEPS_EXPECTED = 15
WORK_PER_CALL = 1e7  # Stored values.


class Columns(NamedTuple):
    """For each coefficient in a working set, its output and the stored values of its column."""

    values: Floats
    rows: Indices
    starts: Indices
    stops: Indices
    outputs: Indices


class Changes(NamedTuple):
    """How the step so far has moved each row's scores.

    With curvatures h, the slope of the model has then moved by h · scores or, under the softmax
    with weights w and probabilities p, by w p (scores - Σ p · scores).
    """

    bends: Floats
    """h, or w p."""
    probabilities: Floats
    """Empty unless under the softmax."""
    scores: Floats
    means: Floats


@jit(compact=True)
def _update_columns(
    columns: Columns,
    order: Indices,
    changes: Changes,
    penalty: Penalty,
    pulls: Floats,
    squares: Floats,
    coefs: Floats,
) -> float:
    """Update these coefficients once each, and return twice the least gain that this has made."""
    (values, rows, starts, stops, outputs), (bends, probabilities, scores, means) = columns, changes
    is_softmax, gain = len(probabilities) > 0, 0.0
    for j in order:
        corner, pull = outputs[j] * len(means), pulls[j]
        if squares[j] < 0:
            square = 0.0
            for entry in range(starts[j], stops[j]):
                cell = corner + fetch(rows, entry)
                rest = 1 - fetch(probabilities, cell) if is_softmax else 1.0
                square += fetch(bends, cell) * rest * fetch(values, entry) ** 2
            squares[j] = square * (1 + 1e-12)
        for entry in range(starts[j], stops[j]):
            row = fetch(rows, entry)
            moved = fetch(scores, corner + row) - (fetch(means, row) if is_softmax else 0.0)
            pull -= fetch(values, entry) * fetch(bends, corner + row) * moved
        pull += squares[j] * coefs[j]
        coef = best_coefficient(pull, squares[j], penalty.l1[j], penalty.l2[j], penalty.floors[j])
        change, coefs[j] = coef - coefs[j], coef
        gain += change * change * (squares[j] + penalty.l2[j])
        for entry in range(starts[j], stops[j] if change != 0 else 0):
            row, moved = fetch(rows, entry), change * fetch(values, entry)
            put(scores, corner + row, fetch(scores, corner + row) + moved)
            if is_softmax:
                put(means, row, fma(moved, fetch(probabilities, corner + row), fetch(means, row)))
    return gain


@jit(compact=True)
def shuffle(stream: Array, order: Indices, count: int) -> None:
    """Put the first `count` items in a random order."""
    for last in range(count - 1, 0, -1):
        other = integer_below(stream, last + 1)
        order[last], order[other] = order[other], order[last]


def _descend_by_column(
    risk: Risk, cells: tuple[Indices, Indices], penalty: Penalty, pulls: Floats, coefs: Floats
) -> None:
    outputs, features = cells
    distinct, places = np.unique(features, return_inverse=True)
    values, rows, starts, stops = risk.table.by_column(distinct)
    columns = Columns(values, rows, starts[places], stops[places], outputs)
    stored = risk.samples.curvatures.astype(np.float64, copy=False)
    bends = stored * risk.table.weights if risk.is_softmax else stored
    probabilities = stored if risk.is_softmax else stored[:0]
    changes = Changes(bends, probabilities, np.zeros(bends.shape), np.zeros(bends.shape[1]))
    squares, order, stream = np.full(len(coefs), -1.0), np.arange(len(coefs)), np.zeros(1, "u8")
    piece = max(1, int(len(order) * WORK_PER_CALL / (1 + (columns.stops - columns.starts).sum())))
    total = 0.0
    for _ in range(MOST_SWEEPS):
        shuffle(stream, order, len(order))  # A fixed order crawls if all columns are correlated.
        gain = sum(
            _update_columns(
                columns, order[at : at + piece], changes, penalty, pulls, squares, coefs
            )
            for at in range(0, len(order), piece)
        )
        total += gain
        if gain <= 1e-3 * total:
            return


def _working_set(objective: Objective, point: Point) -> Indices:
    """Flat positions among the coefficients, ascending."""
    l1, _, floors = objective.penalty
    excess = ((abs(np.maximum(-point.gradient, floors)) - l1) * objective.scales).ravel()
    is_chosen = ((point.coefs != 0) | ((l1 == 0) & (floors < 0) & (objective.scales > 0))).ravel()
    n_new = max(FEWEST_NEW, int(np.count_nonzero(is_chosen)))
    new = np.flatnonzero((excess > 0) & ~is_chosen)
    if len(new) > n_new:
        new = new[np.argpartition(-excess[new], n_new)[:n_new]]
    is_chosen[new] = True
    return np.flatnonzero(is_chosen)


def _plan(objective: Objective, point: Point, accuracy: float) -> tuple[Floats, float]:
    """The step to the model's minimum, and the fall that the slope along it promises."""
    risk, table = objective.risk, objective.risk.table
    chosen = _working_set(objective, point)
    outputs, features = np.divmod(chosen, table.width)
    penalty, before = objective.penalty.take(features), point.coefs.ravel()[chosen]
    gradient = point.gradient.ravel()[chosen]
    coefs, pulls = before.copy(), penalty.l2 * before - gradient
    distinct, places = np.unique(features, return_inverse=True)
    stride = 1 if risk.is_quadratic else risk.widest_stride(5 * len(distinct))
    n_grams = max(1, risk.n_outputs * (risk.n_outputs - 1) // 2)
    size = risk.n_outputs * len(distinct)
    time = n_grams * table.gram_time(len(distinct)) / stride + 10 * size**2 / table.n_rows
    is_cheap = time < SWEEPS_EXPECTED * table.sweep_time(len(chosen))
    if len(chosen) and size <= LARGEST_HESSIAN and (is_cheap or size <= 100):
        cells = outputs * len(distinct) + places
        hessian = risk.hessian(distinct, stride)
        if len(cells) < size:
            hessian = hessian[cells].take(cells, axis=1)
        hessian.flat[:: len(cells) + 1] *= 1 + 4 * risk.rounding
        if stride > 1:  # A rare column may have missed the sample, so add a row that has it.
            hessian.flat[:: len(cells) + 1] += table.squares[features] * stride / table.n_rows
        state = State(hessian, coefs, pulls, np.array([2 * point.loss]))
        scale = point.objective
        Descent(state, penalty, np.ones(1), 2 * scale, accuracy * scale, MOST_SWEEPS).finish()
    elif len(chosen):
        _descend_by_column(risk, (outputs, features), penalty, pulls, coefs)
    step = np.zeros(point.coefs.shape)
    step.ravel()[chosen] = coefs - before
    slope = (gradient * (coefs - before) + penalty.l1 * (abs(coefs) - abs(before))).sum()
    return step, -float(slope)


def proximal_newton(
    risk: Risk,
    penalty: Penalty,
    coefs: Floats,
    tol: float,
    max_iter: int,
    advance: Callable[..., None],
    is_done: Callable[[Point], bool] | None = None,
) -> Fit:
    """`is_done` replaces the test on the gradient."""
    objective = Objective(risk, penalty)
    point = objective.at(coefs)
    stopping = Stopping(0.0 if is_done else tol, risk, point)
    if is_done and is_done(point):
        return Fit(coefs, 0, point.error, True)
    for n_iter in range(1, max_iter + 1):
        accuracy = tol * 1e-3 if is_done else min(1e-4, 0.1 * point.error**2)
        step, promise = _plan(objective, point, max(accuracy, 1e-14))
        if stopping.is_met(point, promise):
            return Fit(point.coefs, n_iter, point.error, True)
        found = objective.search(point, step, promise)
        if found is None:
            return Fit(point.coefs, n_iter, point.error, point.error <= tol)
        point = found
        advance(gradient=point.error)
        if is_done and is_done(point):
            return Fit(point.coefs, n_iter, point.error, True)
    return Fit(point.coefs, max_iter, point.error, False)
