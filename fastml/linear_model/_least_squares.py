"""What least squares shares, with or without an L2 penalty."""

from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from fastml._core.gate import Data, Floats, as_floats
from fastml._core.memory import require_memory
from fastml._core.parameters import check_flag, check_real
from fastml._core.progress import warn_not_converged
from fastml.kernels import linear

from ._base import LinearRegressor

MOST_STEPS = 15_000

solvers = linear.solvers


def as_alphas(data: Data, name: str) -> Floats:
    """One or more finite strengths, none negative."""
    if isinstance(data, Real):
        return np.array([check_real(name, data, at_least=0)])
    alphas = np.array(as_floats(data, name, dtype=np.float64)).ravel()
    if not (len(alphas) and np.isfinite(alphas).all() and alphas.min() >= 0):
        raise ValueError(f"{name} must hold finite numbers, each at least 0; got {data!r}.")
    return alphas


def require_room_for_products(rows: linear.solvers.Regression, is_direct: bool = False) -> None:
    if rows.is_dense or is_direct:
        side = min(rows.X.shape) + rows.Y.shape[1]
        require_memory(48 * side**2, "The matrix of products")


class LeastSquares(LinearRegressor):
    """Minimises Σ w (y - f(x))² + alpha Σ penalty_weights β², for an alpha of each target."""

    positive: bool
    tol: float

    def _limits(self) -> tuple[float, int]:
        return check_real("tol", self.tol, at_least=0), MOST_STEPS

    def _method(self, rows: linear.solvers.Regression) -> Any:
        require_room_for_products(rows)
        if not check_flag("positive", self.positive):
            return solvers.least_squares.ridge_method(rows, self._penalty_weights())
        if solvers.least_squares.is_tall(rows):
            return solvers.NormalEquations.of_rows(rows)
        return solvers.least_squares.lasso_method(rows)

    def _solve(self, method: Any, alphas: Floats, dtype: DTypeLike) -> tuple[int, Any]:
        """Set the coefficients. Return the rank, and the steps for each target if it iterated."""
        n_targets, weights, (tol, max_iter) = (
            len(method.offsets),
            self._penalty_weights(),
            self._limits(),
        )
        if len(alphas) not in (1, n_targets):
            raise ValueError(
                "Number of targets and number of penalties do not correspond: "
                f"{len(alphas)} != {n_targets}."
            )
        coefs, rank, n_iter = np.empty((n_targets, len(weights))), 0, None
        if self.positive:
            unit, n_iter = (
                solvers.elastic_net(0.0, 1.0, weights, positive=True),
                np.zeros(n_targets, int),
            )
            for target, alpha in enumerate(np.resize(alphas, (n_targets, 1))):
                path = method.lasso_path(target, unit, alpha, 0 * weights, tol, max_iter)
                coefs[target], n_iter[target] = path.coefs[0], path.n_iter[0]
                if n_iter[target] >= max_iter:
                    self._warn_capped(f"a duality gap of {path.gaps[0]:.3g}")
        else:
            solver = solvers.least_squares.RidgeSolver(method, weights, tol, max_iter)
            for alpha in set(alphas.tolist()):
                solved, rank, n_iter, residual = solver.solve(alpha)
                np.copyto(coefs, solved, where=(alphas == alpha)[:, None])
                if residual > max(tol, 1e-12):
                    self._warn_capped(f"a relative gradient norm of {residual:.3g}")
        self._adopt(coefs, method.centre, method.offsets, np.dtype(dtype))
        return rank, n_iter

    def _warn_capped(self, figure: str) -> None:
        warn_not_converged(
            f"{type(self).__name__} stopped with {figure}, short of tol={self.tol}. "
            "The columns are nearly dependent; a larger penalty helps."
        )
