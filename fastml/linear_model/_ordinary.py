"""Ordinary least squares."""

from functools import cached_property
from typing import Any, Self

import numpy as np

from fastml._core.estimator import all_or_nothing
from fastml._core.gate import Data, Floats
from fastml._core.parallel import threads_for_jobs
from fastml.kernels import primitives

from ._least_squares import LeastSquares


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
        """The singular values. They can cost more than the fit, so are found when first read."""
        find, n_rows = self._find_singular
        return np.asarray(find()[:n_rows], self.coef_.dtype)

    def __getstate__(self) -> dict[str, Any]:
        getattr(self, "singular_", None)  # A pickle holds the values, not the way to find them.
        state = super().__getstate__()
        state.pop("_find_singular", None)
        return state
