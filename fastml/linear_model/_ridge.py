"""Least squares, plain and with an L2 penalty."""

from functools import cached_property
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from fastml._core.estimator import all_or_nothing
from fastml._core.gate import Data, Floats, as_floats
from fastml._core.memory import require_memory
from fastml._core.parallel import threads_for_jobs
from fastml._core.parameters import Seed, check_choice, check_flag, check_integer, check_real
from fastml._core.progress import warn_not_converged
from fastml.kernels import linear, primitives

from ._base import LinearRegressor

SOLVERS = ["auto", "svd", "cholesky", "lsqr", "sparse_cg", "sag", "saga", "lbfgs"]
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


class LinearRegression(LeastSquares):
    """Ordinary least squares: minimises Σ w (y - x · coef - intercept)².

    Where columns are dependent, it gives the solution of least norm.

    Parameters
    ----------
    fit_intercept : bool, default=True
    copy_X : bool, default=True
        A hint. `X` is never changed.
    tol : float, default=1e-6
        The relative gradient norm at which to stop, for wide sparse data or with `positive`.
    n_jobs : int, optional
        The number of threads. By default, all usable cores.
    positive : bool, default=False
        Whether to allow no negative coefficient.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
    intercept_ : float or ndarray of shape (n_targets,)
    rank_ : int
        The rank of the centred `X`, whatever its columns' units. For dense data without `positive`.
    singular_ : ndarray of shape (min(n_samples, n_features),)
        The singular values of the centred `X`. For dense data without `positive`.
    n_features_in_, feature_names_in_
        The number of columns, and their names if `X` was a frame.

    Examples
    --------
    >>> model = LinearRegression().fit([[0], [1], [2]], [1, 3, 5])
    >>> model.coef_, model.predict([[3]])
    (array([2.]), array([7.]))
    """

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        tol: float = 1e-6,
        n_jobs: int | None = None,
        positive: bool = False,
    ) -> None:
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.tol = tol
        self.n_jobs = n_jobs
        self.positive = positive

    @all_or_nothing
    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Learn from the rows of `X` and their targets. A weight counts as copies of its row."""
        with threads_for_jobs(self.n_jobs):
            rows, is_vector = self._read_regression(X, y, sample_weight)
            with self._naming_bad_values(rows.X):
                method = self._method(rows)
                rank, _ = self._solve(method, np.zeros(1), primitives.float_type(rows.X))
        self._shape_as_target(is_vector, keeps_row=True)
        for name in ("rank_", "singular_", "_find_singular"):
            self.__dict__.pop(name, None)
        if rows.is_dense and not self.positive:
            self.rank_, self._find_singular = rank, (method.singular_values_later(), len(rows.Y))
        return self

    @cached_property
    def singular_(self) -> Floats:
        """They can cost more than the fit, so they are found when first read."""
        find, n_rows = self._find_singular
        return np.asarray(find()[:n_rows], self.coef_.dtype)

    def __getstate__(self) -> dict[str, Any]:
        getattr(self, "singular_", None)  # A pickle holds the values, not the way to find them.
        state = super().__getstate__()
        state.pop("_find_singular", None)
        return state


class Ridge(LeastSquares):
    """Least squares with an L2 penalty: minimises Σ w (y - f(x))² + alpha Σ coef².

    Parameters
    ----------
    alpha : float or array-like of shape (n_targets,), default=1.0
        The strength of the penalty.
    fit_intercept : bool, default=True
        The intercept has no penalty.
    copy_X, solver, random_state
        Hints. `X` is never changed, and the method follows from its shape.
    max_iter : int, optional
        The most steps, for wide sparse data or with `positive`. By default 15,000.
    tol : float, default=1e-4
        The relative gradient norm at which those stop. Other fits are exact.
    positive : bool, default=False
        Whether to allow no negative coefficient.
    penalty_weights : array-like of shape (n_features,), optional
        What each coefficient's penalty is multiplied by. 0 leaves it free.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
    intercept_ : float or ndarray of shape (n_targets,)
    n_iter_ : ndarray of shape (n_targets,)
        The steps taken: 1 for a direct method.
    solver_ : str
        "cholesky", "sparse_cg" or "coordinate_descent".
    n_features_in_, feature_names_in_
        The number of columns, and their names if `X` was a frame.

    Examples
    --------
    >>> Ridge(alpha=2).fit([[0], [1], [2]], [1, 3, 5]).coef_
    array([1.])
    """

    def __init__(
        self,
        alpha: Data = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float = 1e-4,
        solver: str = "auto",
        positive: bool = False,
        random_state: Seed = None,
        penalty_weights: Data = None,
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.max_iter = max_iter
        self.tol = tol
        self.solver = solver
        self.positive = positive
        self.random_state = random_state
        self.penalty_weights = penalty_weights

    @all_or_nothing
    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Learn from the rows of `X` and their targets. A weight counts as copies of its row."""
        rows, is_vector = self._read_regression(X, y, sample_weight)
        with self._naming_bad_values(rows.X):
            return self._fit_by(self._method(rows), is_vector, primitives.float_type(rows.X))

    def _fit_moments(
        self, moments: primitives.Moments, target_shape: tuple[int, ...], dtype: DTypeLike
    ) -> Self:
        """Fit with no rows, from finite `primitives.measure(X, w, scatter=float64, beside=Y)`.

        `target_shape` is `y.shape[1:]`, and `dtype` is that of the coefficients.
        """
        n_targets = target_shape[0] if target_shape else 1
        self.n_features_in_ = moments.means.shape[1] - n_targets
        check_flag("positive", self.positive)
        equations = solvers.NormalEquations(moments, n_targets, self._has_intercept())
        return self._fit_by(equations, not target_shape, dtype)

    def _limits(self) -> tuple[float, int]:
        tol, most = super()._limits()
        max_iter = most if self.max_iter is None else self.max_iter
        return tol, check_integer("max_iter", max_iter, at_least=1)

    def _fit_by(self, method: Any, is_vector: bool, dtype: DTypeLike) -> Self:
        check_choice("solver", self.solver, SOLVERS)
        _, n_iter = self._solve(method, as_alphas(self.alpha, "alpha"), dtype)
        iterative = "coordinate_descent" if self.positive else "sparse_cg"
        self.solver_ = "cholesky" if n_iter is None else iterative
        self.n_iter_ = np.ones(len(self.coef_), int) if n_iter is None else n_iter
        self._shape_as_target(is_vector)
        return self
