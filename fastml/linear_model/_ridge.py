"""Least squares with an L2 penalty."""

from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from fastml._core.estimator import all_or_nothing
from fastml._core.gate import Data
from fastml._core.parameters import Seed, check_choice, check_flag, check_integer
from fastml.kernels import linear, primitives

from ._least_squares import LeastSquares, as_alphas

SOLVERS = ["auto", "svd", "cholesky", "lsqr", "sparse_cg", "sag", "saga", "lbfgs"]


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
        equations = linear.solvers.NormalEquations(moments, n_targets, self._has_intercept())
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
