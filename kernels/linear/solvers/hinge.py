"""Linear support vector machines: the hinge loss or its square, plus a penalty.

Where few rows lie near the margin, or rows are sparse, the dual is the smaller problem. Otherwise,
or if that stalls on columns of very different scales, Newton's method works on the coefficients.
For that, the hinge's corner is rounded over a width that shrinks until the duality gap is small.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ...primitives import centred, float_type
from ...primitives.losses import SMOOTH_HINGE, SQUARED_HINGE
from ...runtime import Floats, map_jobs, readonly
from ...runtime.threads import SHORTEST_BLOCK
from .dual import DualSolver
from .newton import newton
from .penalties import Penalty, elastic_net
from .proximal import proximal_newton
from .regression import make_table
from .risk import Fit, Risk
from .rows import Rows, as_rows
from .search import Objective
from .tables import Table

ROWS_PER_COLUMN = 60  # Beyond this, the dual is not tried on dense rows.
FEWEST_COLUMNS, FEW_COLUMNS = 16, 300  # Newton's method is cheap below these.
UNEVEN = 1e3  # The largest column's sum of squares over the median's.
FIRST_EPOCHS, MORE_EPOCHS, MOST_ROUNDS = 4, 6, 60
SPARSE_DESCENTS = 4  # Rounds before solving rows together: sparse ones are often nearly orthogonal.
MARGIN = 0.05  # The gap aimed for, as a share of the one that `tol` allows.
NARROWING, NARROWEST = 0.2, 1e-9


def _gap_and_objective(risk: Risk, penalty: Penalty, coefs: Floats) -> tuple[float, float]:
    """The duality gap at the dual point that the loss's slopes give, and the objective."""
    loss, gradient = risk.evaluate(coefs)
    pulls = gradient[0] + penalty.l2 * coefs[0]
    return float((pulls * pulls / penalty.l2).sum()) / 2, loss + penalty.value(coefs)


def _minimise_squared(
    risk: Risk, penalty: Penalty, coefs: Floats, tol: float, max_iter: int
) -> Fit:
    """If the classes nearly separate, rows about to leave the margin make Newton's model too stiff.

    It then sees little to gain, so the duality gap has the last word.
    """
    fit = newton(risk, penalty, coefs, tol, max_iter)
    for accuracy in tol * 1e-3, tol * 1e-6:
        if fit.n_iter >= max_iter or np.count_nonzero(risk.samples.curvatures) > 4 * coefs.size:
            break
        gap, objective = _gap_and_objective(risk, penalty, fit.coefs)
        if gap <= tol * objective:
            break
        more = newton(risk, penalty, fit.coefs, accuracy, max_iter - fit.n_iter)
        fit = Fit(
            more.coefs, fit.n_iter + more.n_iter, more.error, more.error <= tol or more.converged
        )
    return fit


def _minimise_rounded(
    table: Table,
    signs: Floats,
    weights: Floats,
    penalty: Penalty,
    coefs: Floats,
    tol: float,
    max_iter: int,
) -> Fit:
    """The error is the duality gap under the true hinge."""
    width, n_iter, accuracy = 1.0, 0, 1e-2
    while True:
        risk = Risk(table, SMOOTH_HINGE, signs, width=width, weights=weights)
        coefs, n_more, _, _ = newton(risk, penalty, coefs, accuracy, max_iter - n_iter)
        unsolved, objective = _gap_and_objective(risk, penalty, coefs)
        # Only rows on the rounded part add to the gap: each at most a quarter of its width.
        rounding = width**2 / 4 * float(risk.samples.curvatures.sum())
        allowed, n_iter = tol * objective, n_iter + n_more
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
        width, is_dense = X.shape[1], isinstance(X, np.ndarray)
        self._cost, self._scaling, self._is_squared = cost, scaling, is_squared
        self._tol, self._max_iter = tol, max_iter
        self._X = X
        l1, l2 = (1 / cost, 0.0) if is_l1 else (0.0, 1 / cost)
        unit = scaling or 1.0
        self._penalty = elastic_net(l1, l2, np.ones(width)).with_intercept(l1 / unit, l2 / unit**2)
        self._is_small = (X.size if is_dense else 4 * X.nnz) < 2 * SHORTEST_BLOCK
        # A narrow corner needs more digits than float32 has.
        is_coarse = is_dense and not is_squared and float_type(X) == np.float32
        exact = readonly(centred(X, np.float32(0), np.float64)) if is_coarse else X
        self._table = make_table(exact, weights, scaling > 0, centred=False)
        self._rows = as_rows(X) if not is_l1 and self._suits_dual() else None

    def _suits_dual(self) -> bool:
        (n_rows, width), squares = self._X.shape, self._table.squares[:-1]
        if width > FEW_COLUMNS:
            return bool(n_rows < ROWS_PER_COLUMN * width or not isinstance(self._X, np.ndarray))
        if width < FEWEST_COLUMNS or squares.max() > UNEVEN * np.median(squares):
            return False
        if isinstance(self._X, np.ndarray):
            return bool(n_rows < ROWS_PER_COLUMN * width)
        return not self._is_squared

    def _fit_dual(self, rows: tuple[Rows, float], signs: Floats, weights: Floats) -> Fit:
        """The error is the duality gap."""
        costs, width = self._cost * weights, self._X.shape[1]
        solver = DualSolver(self._X, rows, signs, costs, self._is_squared, self._scaling**2)
        solver.descend(FIRST_EPOCHS, self._tol)
        if self._is_squared and solver.count_free() > 8 * width:  # Most rows bend the loss.
            return Fit(np.zeros((1, width + 1)), 0, math.inf, False)
        n_stalls, n_descents = 0, 1 if isinstance(self._X, np.ndarray) else SPARSE_DESCENTS
        for n_iter in range(1, min(self._max_iter, MOST_ROUNDS) + 1):
            gap, objective = solver.assess()
            aim = max(MARGIN * self._tol, 1e-13) * objective
            if gap <= aim:
                return Fit(solver.coefs(), n_iter, gap / self._cost, True)
            if n_iter > n_descents and solver.can_solve_together():
                n_stalls += not solver.solve_together(max(aim / 2, gap / 300))
                if n_stalls > 1 and width <= FEW_COLUMNS:
                    break
            else:
                solver.descend(MORE_EPOCHS, self._tol / 100)
        return Fit(solver.coefs(), n_iter, math.inf, False)

    def fit(self, signs: Floats, weights: Floats) -> Fit:
        coefs: Floats = np.zeros((1, len(self._penalty.l2)))
        if self._rows is not None:
            fit = self._fit_dual(self._rows, signs, weights)
            if fit.converged and not self._is_squared:
                return fit
            coefs = fit.coefs
        table, limits = self._table, (self._tol, self._max_iter)
        if not self._is_squared:
            return _minimise_rounded(table, signs, weights, self._penalty, coefs, *limits)
        risk = Risk(table, SQUARED_HINGE, signs, weights=weights)
        if self._rows is not None and fit.converged:
            error = Objective(risk, self._penalty).at(coefs).error
            if error <= self._tol:
                return fit._replace(error=error)
        if not self._penalty.is_smooth():
            return proximal_newton(risk, self._penalty, coefs, *limits)
        return _minimise_squared(risk, self._penalty, coefs, *limits)

    def map(self, job: Callable[[int], Fit], count: int) -> list[Fit]:
        """Problems run side by side, unless they are so small that Python would be most of it."""
        return [job(index) for index in range(count)] if self._is_small else map_jobs(job, count)
