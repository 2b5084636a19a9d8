"""Least squares with an L1 penalty, alone or with an L2 one."""

from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Self

import numpy as np
from scipy import sparse

from fastml._core.estimator import all_or_nothing
from fastml._core.gate import Data, Floats
from fastml._core.parameters import Seed, check_choice, check_flag, check_integer, check_real
from fastml._core.progress import warn_not_converged
from fastml.kernels import linear, primitives

from ._base import LinearRegressor


@dataclass(kw_only=True, repr=False, eq=False)
class SparseRegressor(LinearRegressor):
    """Minimises half the mean squared error plus alpha times an elastic net."""

    l1_ratio: Data = 0.5
    fit_intercept: bool = True
    precompute: Data = False
    max_iter: int = 1000
    copy_X: bool = True
    tol: float = 1e-4
    positive: bool = False
    random_state: Seed = None
    selection: str = "cyclic"
    penalty_weights: Data = None

    def _limits(self) -> tuple[float, int]:
        check_choice("selection", self.selection, ["cyclic", "random"])
        tol = check_real("tol", self.tol, at_least=0)
        return tol, check_integer("max_iter", self.max_iter, at_least=1)

    def _unit_penalty(self, l1_ratio: float, total_weight: float) -> linear.solvers.Penalty:
        """For an alpha of 1, beside a sum of losses."""
        l1 = total_weight * check_real("l1_ratio", l1_ratio, at_least=0, at_most=1)
        is_positive = check_flag("positive", self.positive)
        return linear.solvers.elastic_net(
            l1, total_weight - l1, self._penalty_weights(), is_positive
        )

    def _solve(
        self, method: Any, alpha: float, l1_ratio: float, starts: Floats, dtype: np.dtype[Any]
    ) -> None:
        """Fit each target, from its row of `starts`."""
        unit, limits = self._unit_penalty(l1_ratio, method.total_weight), self._limits()
        paths = [
            method.lasso_path(target, unit, np.array([alpha]), start, *limits)
            for target, start in enumerate(starts)
        ]
        self._warn_of(
            [
                self._shortfall(method, target, path.gaps[0], path.n_iter[0])
                for target, path in enumerate(paths)
            ]
        )
        self._adopt(
            np.array([path.coefs[0] for path in paths]), method.centre, method.offsets, dtype
        )
        gaps = np.array([path.gaps[0] for path in paths]) / method.total_weight
        n_iter = [int(path.n_iter[0]) for path in paths]
        self.dual_gap_ = gaps[0] if len(paths) == 1 else gaps
        self.n_iter_ = n_iter[0] if len(paths) == 1 else n_iter

    def _shortfall(self, method: Any, target: int, gap: float, n_iter: int) -> tuple[float, float]:
        """The gap and what `tol` allows, for the mean objective, or zeros if all is well."""
        allowed = max(self.tol, 1e-14) * method.squares_of_target(target)
        if gap <= allowed or n_iter < self.max_iter:
            return 0.0, 0.0
        return gap / method.total_weight, allowed / method.total_weight

    def _warn_of(self, shortfalls: list[tuple[float, float]]) -> None:
        gap, allowed = max(shortfalls)
        if gap:
            warn_not_converged(
                f"{type(self).__name__} reached max_iter={self.max_iter} with a duality gap of "
                f"{gap:.3g}, where tol allows {allowed:.3g}. Raise max_iter or alpha."
            )


@dataclass(repr=False, eq=False)
class ElasticNet(SparseRegressor):
    """Least squares with both penalties.

    It minimises ½ mean (y - f(x))² + alpha Σ (l1_ratio |coef| + ½ (1 - l1_ratio) coef²).

    Parameters
    ----------
    alpha : float, default=1.0
        The strength of the penalty.
    l1_ratio : float, default=0.5
        The share of it, from 0 to 1, that is L1.
    fit_intercept : bool, default=True
        The intercept has no penalty.
    precompute, copy_X, random_state, selection
        Hints. `X` is never changed, and the method follows from its shape.
    max_iter : int, default=1000
        The most sweeps over the coefficients or, for wide data, working sets.
    tol : float, default=1e-4
        The largest duality gap, as a share of the variance of `y`.
    warm_start : bool, default=False
        Whether to start from the last fit.
    positive : bool, default=False
        Whether to allow no negative coefficient.
    penalty_weights : array-like of shape (n_features,), optional
        What each coefficient's penalty is multiplied by. 0 leaves it free.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
    sparse_coef_ : sparse array of shape (n_targets, n_features)
    intercept_ : float or ndarray of shape (n_targets,)
    dual_gap_ : float or ndarray of shape (n_targets,)
        A bound on how far the objective is above its minimum.
    n_iter_ : int or list of int
    n_features_in_, feature_names_in_
        The number of columns, and their names if `X` was a frame.

    Examples
    --------
    >>> ElasticNet(alpha=1).fit([[-1, 0], [1, 0]], [-2, 2]).coef_
    array([1., 0.])
    """

    alpha: float = 1.0
    _: KW_ONLY
    warm_start: bool = False

    @all_or_nothing
    def fit(self, X: Data, y: Data, sample_weight: Data = None, check_input: bool = True) -> Self:
        """Learn from the rows of `X` and their targets. `check_input` is a hint."""
        alpha = check_real("alpha", self.alpha, at_least=0)
        rows, is_vector = self._read_regression(X, y, sample_weight)
        starts = self._starts((rows.Y.shape[1], self.n_features_in_))
        if self.positive:
            starts = np.maximum(starts, 0)
        with self._naming_bad_values(rows.X):
            method = linear.solvers.least_squares.lasso_method(rows)
            self._solve(method, alpha, self.l1_ratio, starts, primitives.float_type(rows.X))
        self._shape_as_target(is_vector)
        return self

    @property
    def sparse_coef_(self) -> Any:
        """`coef_` as a CSR array, with a row for each target."""
        return sparse.csr_array(np.atleast_2d(self.coef_))


@dataclass(repr=False, eq=False)
class Lasso(ElasticNet):
    """Least squares with an L1 penalty: minimises ½ mean (y - f(x))² + alpha Σ |coef|.

    Parameters
    ----------
    alpha : float, default=1.0
        The strength of the penalty.
    fit_intercept, precompute, copy_X, max_iter, tol, warm_start, positive, random_state, selection
        As in `ElasticNet`.
    penalty_weights : array-like of shape (n_features,), optional
        What each coefficient's penalty is multiplied by. 0 leaves it free.

    Attributes
    ----------
    coef_, sparse_coef_, intercept_, dual_gap_, n_iter_, n_features_in_, feature_names_in_
        As in `ElasticNet`.

    Examples
    --------
    >>> Lasso(alpha=0.5).fit([[-1, 0], [1, 0]], [-2, 2]).coef_
    array([1.5, 0. ])
    """

    l1_ratio: float = field(default=1.0, init=False)
