"""Least squares by passes over a table, where no matrix of products is affordable."""

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from ...primitives.losses import SQUARED
from ...runtime import Floats, serial_blas
from .coordinates import LARGEST_FACTOR, Path, State, descend
from .dense import DenseTable
from .penalties import Penalty, duality_gap
from .proximal import proximal_newton
from .regression import Regression, Ridged, make_table
from .risk import Risk
from .search import Point
from .sweeps import sweep_from_zero

# The gap that descent aims for, as a share of the one that `tol` allows.
MARGIN = 0.1
STRETCH = 6  # Strengths on a path that share a working set.


class Passes:
    def __init__(self, rows: Regression) -> None:
        table = make_table(rows.X, rows.weights, rows.has_intercept, rows.has_intercept)
        self._table, self.total_weight = table, table.total_weight
        self.offsets = rows.target_means()
        self._targets = rows.Y - self.offsets
        # What the table's own centring has left of the means.
        self._shifts = table.sums[:-1] / table.total_weight * rows.has_intercept
        self._squares = np.maximum(table.squares[:-1] - table.total_weight * self._shifts**2, 0)
        self.centre = table.centre + self._shifts
        self._risks = [Risk(table, SQUARED, target) for target in self._targets.T]

    def _with_intercept(self, coefs: Floats) -> Floats:
        return np.concatenate([coefs, [-(coefs * self._shifts).sum()]])[None]

    def _pulls(self, gradient: Floats) -> Floats:
        """Xᵀr for centred columns."""
        return np.asarray(gradient[0, -1] * self._shifts - gradient[0, :-1])

    def pulls(self, target: int, coefs: Floats) -> Floats:
        """XᵀW times the residuals."""
        return self._pulls(self._risks[target].evaluate(self._with_intercept(coefs))[1])

    def squares_of_target(self, target: int) -> float:
        return float(
            (self._table.weights[: len(self._targets)] * self._targets[:, target] ** 2).sum()
        )

    def ridge(self, l2: Floats, tol: float, max_iter: int) -> Ridged:
        """Conjugate gradients on the normal equations, in standardised columns."""
        squares, bare = self._squares + l2, Risk(self._table, SQUARED, 0.0)
        if not l2.any() and len(l2) >= self._table.n_rows:  # Scaling would change the least norm.
            squares = np.where(squares > 0, squares.mean(), 0)
        scales, steps = np.where(squares > 0, squares, np.inf) ** -0.5, []

        def multiply(vector: Floats) -> Floats:
            coefs = vector * scales
            pulls = self._pulls(bare.evaluate(self._with_intercept(coefs))[1])
            return np.asarray((l2 * coefs - pulls) * scales)

        matrix = LinearOperator((len(l2), len(l2)), multiply, dtype=np.float64)
        solutions, worst = [], 0.0
        with serial_blas():
            for target in range(len(self._risks)):
                cross = self.pulls(target, 0 * scales) * scales
                count: list[None] = []
                solution, _ = cg(
                    matrix,
                    cross,
                    rtol=max(tol * (MARGIN if l2.any() else 0.9), 1e-15),
                    maxiter=max_iter,
                    callback=lambda _, count=count: count.append(None),  # type: ignore[misc]
                )
                if cross.any():
                    left = np.linalg.norm(multiply(solution) - cross) / np.linalg.norm(cross)
                    worst = max(worst, float(left))
                solutions.append(solution * scales)
                steps.append(len(count))
        return Ridged(np.array(solutions), 0, np.array(steps), worst)

    def _guesses(
        self, target: int, unit: Penalty, strengths: Floats, coefs: Floats, aim: float
    ) -> Floats:
        """Solutions for a stretch of a path, among the columns that already pull hard enough."""
        risk, width = self._risks[target], len(coefs)
        loss, gradient = risk.evaluate(self._with_intercept(coefs))
        pulls = self._pulls(gradient)
        is_near = abs(np.maximum(pulls, unit.floors)) >= 0.95 * strengths[-1] * unit.l1
        chosen = np.flatnonzero(is_near | (coefs != 0))
        time = self._table.gram_time(len(chosen)) + 10 * len(chosen) ** 2 / self._table.n_rows
        if not 0 < len(chosen) <= LARGEST_FACTOR or time > 50 * self._table.sweep_time(len(chosen)):
            return np.empty((0, width))
        shifts = self._shifts[chosen]
        gram = risk.hessian(chosen) - self.total_weight * np.outer(shifts, shifts)
        gram.flat[:: len(chosen) + 1] *= 1 + 4 * risk.rounding
        state, guesses = (
            State(gram, coefs[chosen], pulls[chosen], np.array([2 * loss])),
            np.zeros((len(strengths), width)),
        )
        guesses[:, chosen] = descend(state, unit.take(chosen), strengths, 2 * loss, aim, 200).coefs
        return guesses

    def lasso_path(
        self,
        target: int,
        unit: Penalty,
        strengths: Floats,
        start: Floats,
        tol: float,
        max_iter: int,
    ) -> Path:
        risk, total, count = self._risks[target], self.squares_of_target(target), len(strengths)
        path = Path(np.zeros((count, len(start))), np.zeros(count), np.zeros(count, np.int64))
        coefs, guesses = self._with_intercept(start), path.coefs[:0]
        if count == 1 and isinstance(self._table, DenseTable) and not start.any():
            targets, enough = self._targets[:, target], min(MARGIN * tol, 1) ** 2 * total
            found = sweep_from_zero(self._table, targets, unit.times(strengths[0]), enough)
            coefs = self._with_intercept(found)
        for position, strength in enumerate(strengths):
            penalty = unit.times(strength)
            if count > 1 and position % STRETCH == 0:
                stretch = strengths[position : position + STRETCH]
                guesses = self._guesses(
                    target, unit, stretch, coefs[0, :-1], MARGIN**2 * tol * total
                )
            if len(guesses):
                coefs = self._with_intercept(guesses[position % STRETCH])

            def is_done(point: Point, penalty: Penalty = penalty, position: int = position) -> bool:
                """Judge the point as if its intercept were the best for its coefficients."""
                slopes = point.coefs[0, :-1]
                pulls = self._pulls(point.gradient) + penalty.l2 * slopes
                residual = 2 * point.loss - point.gradient[0, -1] ** 2 / self.total_weight
                path.gaps[position] = duality_gap(
                    penalty, slopes, pulls, self._squares, residual, total
                )
                return bool(path.gaps[position] <= MARGIN * tol * total)

            fit = proximal_newton(
                risk, penalty.with_intercept(), coefs, tol, max_iter, is_done=is_done
            )
            coefs, path.n_iter[position] = fit.coefs, max(fit.n_iter, 1)
            path.coefs[position] = coefs[0, :-1]
        return path
