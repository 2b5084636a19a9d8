"""Linear support vector machines: the hinge loss or its square, plus an L2 penalty.

Coordinate descent on the dual is quickest where rows are nearly orthogonal, as in text, and crawls
where columns differ in scale. So it gets a budget, and Newton's method takes over from there. For
that, the hinge's corner is rounded over a width that shrinks until the duality gap is small.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ...primitives.losses import SMOOTH_HINGE, SQUARED_HINGE
from ...runtime import Array, Floats, Indices, jit, map_blocks, map_jobs, readonly
from ...runtime.threads import SHORTEST_BLOCK
from ...simd import fetch, prefetch
from .newton import newton
from .penalties import Penalty, elastic_net
from .proximal import proximal_newton
from .regression import make_table
from .risk import Fit, Risk
from .rows import AHEAD, Rows, as_rows, padded_vectors, shuffle
from .tables import Table

FEW_COLUMNS = 300
EPOCHS_ALLOWED = 40  # In rows visited.
WORK_PER_CALL = 2e7  # Dense values.
MARGIN = 0.1  # The gap aimed for, as a share of the one that `tol` allows.
NARROWING, NARROWEST = 0.2, 1e-9


class Dual(NamedTuple):
    """Minimises ½|w|² + ½ b² / one + Σ costs · loss, where w = Σ duals · signs · x."""

    signs: Floats
    costs: Floats
    is_squared: bool
    one: float
    """The square of the intercept's constant column."""
    duals: Floats
    squares: Floats
    """Of each row, once it has been needed."""
    coefs: Floats
    intercept: Floats


@jit(compact=True)
def _visit(
    rows: Rows, dual: Dual, order: Indices, span: tuple[int, int, int], bounds: Floats
) -> int:
    """Update `order[start:stop]`, and move those that stay active to follow the `kept` before them.

    `bounds` has the least and the largest projected gradient: of the last epoch, then of this one.
    A row leaves if its dual is at a limit, and pushed against it harder than any was pulled.
    """
    (signs, costs, is_squared, one, duals, squares, coefs, intercept), (kept, start, stop) = (
        dual,
        span,
    )
    for position in range(start, stop):
        upcoming = fetch(order, min(position + AHEAD, stop - 1))
        rows.prefetch_row(upcoming)
        for array in (signs, costs, duals, squares):
            prefetch(array, upcoming)
        row = order[position]
        sign, before = signs[row], duals[row]
        ridge, limit = (0.5 / costs[row], math.inf) if is_squared else (0.0, costs[row])
        slope = sign * (rows.row_product(row, coefs) + intercept[0]) - 1 + ridge * before
        if (before == 0 and slope > bounds[1]) or (before == limit and slope < bounds[0]):
            continue
        order[position], order[kept], kept = order[kept], row, kept + 1
        if (before == 0 and slope >= 0) or (before == limit and slope <= 0) or slope == 0:
            continue
        bounds[2], bounds[3] = min(bounds[2], slope), max(bounds[3], slope)
        if squares[row] < 0:
            squares[row] = rows.row_square(row) + one
        duals[row] = min(max(before - slope / (squares[row] + ridge), 0.0), limit)
        change = (duals[row] - before) * sign
        rows.add_row_to(row, change, coefs)
        intercept[0] += change * one
    return kept


@jit(compact=True)
def _run(
    rows: Rows,
    dual: Dual,
    order: Indices,
    stream: Array,
    counts: Indices,
    bounds: Floats,
    tol: float,
    n_steps: int,
) -> bool:
    """Take about `n_steps`, and say whether all rows are within `tol` of optimal."""
    while n_steps > 0:
        kept, start, n_active = counts[0], counts[1], counts[2]
        stop = min(n_active, start + n_steps)
        shuffle(stream, order[start:n_active], stop - start)
        counts[0], counts[1] = _visit(rows, dual, order, (kept, start, stop), bounds), stop
        n_steps -= stop - start + 1
        if stop < n_active:
            continue
        is_settled = bounds[3] - bounds[2] <= tol
        if is_settled and n_active == len(order) and bounds[1] == math.inf:
            return True
        counts[0], counts[1], counts[2] = 0, 0, len(order) if is_settled else counts[0]
        bounds[0] = bounds[2] if bounds[2] < 0 and not is_settled else -math.inf
        bounds[1] = bounds[3] if bounds[3] > 0 and not is_settled else math.inf
        bounds[2] = bounds[3] = 0
    return False


@jit(compact=True)
def _hinge_gap(rows: Rows, dual: Dual, start: int, stop: int) -> float:
    gap = 0.0
    for row in range(start, stop):
        shortfall = 1 - dual.signs[row] * (rows.row_product(row, dual.coefs) + dual.intercept[0])
        gap += shortfall * ((dual.costs[row] if shortfall > 0 else 0.0) - dual.duals[row])
    return gap


def _descend_dual(
    rows: tuple[Rows, float],
    width: int,
    signs: Floats,
    costs: Floats,
    is_squared: bool,
    one: float,
    tol: float,
) -> Fit:
    """The error is the duality gap under the plain hinge, and otherwise 0."""
    (stored, row_size), n_rows = rows, len(signs)
    vectors = np.zeros(n_rows), np.full(n_rows, -1.0), padded_vectors(1, width)[0], np.zeros(1)
    dual, order = Dual(signs, costs, is_squared, one, *vectors), np.flatnonzero(costs)
    state = np.zeros(1, "u8"), np.array([0, 0, len(order)]), np.array([-np.inf, np.inf, 0, 0])
    budget = EPOCHS_ALLOWED * len(order)
    n_calls = math.ceil(budget * (40 + row_size) / WORK_PER_CALL)
    converged = any(
        _run(stored, dual, order, *state, tol, budget // n_calls + 1) for _ in range(n_calls)
    )
    gaps = [0.0]
    if converged and not is_squared:
        gaps = map_blocks(lambda *span: _hinge_gap(stored, dual, *span), n_rows, 2 + row_size / 4)
    return Fit(np.append(dual.coefs[:width], dual.intercept)[None], 1, sum(gaps), converged)


def _minimise_rounded(
    table: Table,
    signs: Floats,
    weights: Floats,
    penalty: Penalty,
    coefs: Floats,
    tol: float,
    max_iter: int,
) -> Fit:
    """The error is the duality gap at the dual point that the rounded loss's slopes give."""
    width, n_iter, accuracy = 1.0, 0, 1e-2
    while True:
        risk = Risk(table, SMOOTH_HINGE, signs, width=width, weights=weights)
        coefs, n_more, _, _ = newton(risk, penalty, coefs, accuracy, max_iter - n_iter)
        loss, gradient = risk.evaluate(coefs)
        # Only rows on the rounded part add to the gap: each at most a quarter of its width.
        rounding = width**2 / 4 * float(risk.samples.curvatures.sum())
        unsolved = float(((gradient + penalty.l2 * coefs) ** 2 / penalty.l2).sum() / 2)
        allowed, n_iter = tol * (loss + penalty.value(coefs)), n_iter + n_more
        if rounding > MARGIN * allowed and width > NARROWEST:
            width, accuracy = width * NARROWING, max(accuracy * NARROWING, tol)
        elif unsolved > MARGIN * allowed and accuracy > 1e-12:
            accuracy *= 0.01
        else:
            return Fit(coefs, n_iter, rounding + unsolved, True)
        if n_iter >= max_iter:
            return Fit(coefs, n_iter, rounding + unsolved, rounding + unsolved <= allowed)


class Machine:
    """Fits two-class problems on the same rows: Σ weights · loss + penalty / cost.

    The intercept is the coefficient of a column whose value is `scaling`, which may be 0.
    """

    def __init__(
        self,
        X: Any,
        weights: Floats,
        *,
        cost: float,
        scaling: float,
        is_squared: bool,
        is_l1: bool,
        tol: float,
        max_iter: int,
    ) -> None:
        (n_rows, width), is_dense = X.shape, isinstance(X, np.ndarray)
        self._cost, self._scaling, self._is_squared = cost, scaling, is_squared
        self._tol, self._max_iter = tol, max_iter
        # A narrow corner needs more digits than float32 has.
        exact = X if is_squared or not is_dense else readonly(X.astype(np.float64, copy=False))
        self._table = make_table(exact, weights, scaling > 0, centred=False)
        l1, l2 = (1 / cost, 0.0) if is_l1 else (0.0, 1 / cost)
        unit = scaling or 1.0
        self._penalty = elastic_net(l1, l2, np.ones(width)).with_intercept(l1 / unit, l2 / unit**2)
        is_wide = width > (n_rows if is_dense else FEW_COLUMNS)
        is_narrow = is_dense and width <= FEW_COLUMNS // 3
        self._rows = (
            as_rows(X) if not is_l1 and (is_wide or not (is_squared or is_narrow)) else None
        )

    def fit(self, signs: Floats, weights: Floats) -> Fit:
        table, limits = self._table, (self._tol, self._max_iter)
        coefs: Floats = np.zeros((1, table.width))
        if self._rows is not None:
            problem = signs, self._cost * weights, self._is_squared, self._scaling**2
            fit = _descend_dual(self._rows, table.width - 1, *problem, self._tol)
            if fit.converged and not self._is_squared:
                return fit._replace(error=fit.error / self._cost)
            coefs = fit.coefs
        if not self._is_squared:
            return _minimise_rounded(table, signs, weights, self._penalty, coefs, *limits)
        minimise = newton if self._penalty.is_smooth() else proximal_newton
        return minimise(
            Risk(table, SQUARED_HINGE, signs, weights=weights), self._penalty, coefs, *limits
        )

    def map(self, job: Callable[[int], Fit], count: int) -> list[Fit]:
        """Problems run side by side, unless they are so small that Python would be most of it."""
        is_small = self._table.n_rows * self._table.pass_time(1) < SHORTEST_BLOCK
        return [job(index) for index in range(count)] if is_small else map_jobs(job, count)
