"""Proximal Newton's method, for a smooth loss with an L1 penalty or a sign constraint.

Each iteration picks a working set: the coefficients that are not zero, and those of the rest that
pull hardest. Coordinate descent minimises the loss's quadratic model on that set, from its Hessian
if that is cheap, and otherwise from its columns.
"""

from collections.abc import Callable

import numpy as np

from ...runtime import Floats, Indices
from .columns import descend_by_column, distinct_columns
from .coordinates import State, descend
from .penalties import Penalty
from .risk import Fit, Risk
from .search import Objective, Point, Stopping

FEWEST_NEW = 64
ROUGH = 1e-2  # The relative gap that will do while the working set is still changing much.
LARGEST_HESSIAN = 3000
MOST_SWEEPS = 200
SWEEPS_EXPECTED, PATIENCE = 15, 8
CALL_TIME = 5e3  # Nanoseconds of Python in one sweep.


def _working_set(objective: Objective, point: Point) -> tuple[Indices, bool]:
    """Ascending flat positions among the coefficients, and whether few were left out."""
    l1, _, floors, _ = objective.penalty
    excess = ((abs(np.maximum(-point.gradient, floors)) - l1) * objective.scales).ravel()
    is_chosen = ((point.coefs != 0) | ((l1 == 0) & (floors < 0) & (objective.scales > 0))).ravel()
    n_new = max(FEWEST_NEW, int(np.count_nonzero(is_chosen)))
    new = np.flatnonzero((excess > 0) & ~is_chosen)
    is_complete = len(new) <= max(4, n_new // 8)
    if len(new) > n_new:
        new = new[np.argpartition(-excess[new], n_new)[:n_new]]
    is_chosen[new] = True
    return np.flatnonzero(is_chosen), is_complete


def _plan(
    objective: Objective, point: Point, accuracy: float, n_iter: int, n_sweeps: int
) -> tuple[Floats, float, int]:
    """The step to the model's minimum, the fall that its slope promises, and the next `n_sweeps`.

    That is how many sweeps by column the step is expected to take.
    """
    risk, table = objective.risk, objective.risk.table
    chosen, is_complete = _working_set(objective, point)
    outputs, features = np.divmod(chosen, table.width)
    penalty, before = objective.penalty.take(features), point.coefs.ravel()[chosen]
    gradient = point.gradient.ravel()[chosen]
    coefs, pulls = before.copy(), penalty.l2 * before - gradient
    distinct, places = distinct_columns(risk, features)
    # Iterations beyond those that the working set took to grow pay for a better model.
    effort = 2 ** min(max(0, n_iter - PATIENCE - (len(chosen) // FEWEST_NEW).bit_length()), 10)
    stride = 1 if risk.is_quadratic else risk.widest_stride(5 * len(distinct) * effort)
    n_grams = max(1, risk.n_outputs * (risk.n_outputs - 1) // 2)
    size = risk.n_outputs * len(distinct)
    time = n_grams * table.gram_time(len(distinct)) / stride + 10 * size**2 / table.n_rows
    is_cheap = time < effort * n_sweeps * (table.sweep_time(len(chosen)) + CALL_TIME / table.n_rows)
    if len(chosen) and size <= LARGEST_HESSIAN and (is_cheap or size <= 100):
        cells = outputs * len(distinct) + places
        hessian = risk.hessian(distinct, stride)
        if len(cells) < size:
            hessian = hessian[cells].take(cells, axis=1)
        hessian.flat[:: len(cells) + 1] *= 1 + 4 * risk.rounding
        if stride > 1:
            hessian.flat[:: len(cells) + 1] += risk.missed_curvature(stride)[features]
        state = State(hessian, coefs, pulls, np.array([2 * point.loss]))
        scale, accuracy = point.objective, accuracy if is_complete else max(accuracy, ROUGH)
        descend(state, penalty, np.ones(1), 2 * scale, accuracy * scale, MOST_SWEEPS)
    elif len(chosen):
        taken = descend_by_column(risk, (outputs, features), penalty, pulls, coefs, is_complete)
        n_sweeps = max(n_sweeps, taken)
    step = np.zeros(point.coefs.shape)
    step.ravel()[chosen] = coefs - before
    slope = (gradient * (coefs - before) + penalty.l1 * (abs(coefs) - abs(before))).sum()
    return step, -float(slope), n_sweeps


def proximal_newton(
    risk: Risk,
    penalty: Penalty,
    coefs: Floats,
    tol: float,
    max_iter: int,
    advance: Callable[..., None] = lambda **_: None,
    is_done: Callable[[Point], bool] | None = None,
) -> Fit:
    """`is_done` replaces the test on the gradient."""
    objective = Objective(risk, penalty)
    point = objective.at(coefs)
    stopping = Stopping(0.0 if is_done else tol, risk, point)
    if is_done and is_done(point):
        return Fit(coefs, 0, point.error, True)
    n_sweeps = SWEEPS_EXPECTED
    for n_iter in range(1, max_iter + 1):
        accuracy = tol * 1e-3 if is_done else min(1e-4, 0.1 * point.error**2)
        step, promise, n_sweeps = _plan(objective, point, max(accuracy, 1e-14), n_iter, n_sweeps)
        if stopping.is_met(point, promise):
            return Fit(point.coefs, n_iter, point.error, True)
        found = objective.search(point, step, promise)
        if found is None:
            return Fit(point.coefs, n_iter, point.error, point.error <= tol)
        point = found
        advance(gradient=point.error)
        if is_done and is_done(point):
            return Fit(point.coefs, n_iter, point.error, True)
    return Fit(point.coefs, max_iter, point.error, point.error <= tol)
