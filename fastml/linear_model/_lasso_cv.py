"""The lasso and the elastic net, with their penalty chosen by cross-validation."""

from dataclasses import dataclass, field
from numbers import Integral
from typing import Any, Self

import numpy as np

from fastml._core.estimator import all_or_nothing
from fastml._core.gate import Data, Floats
from fastml._core.memory import require_memory
from fastml._core.parallel import threads_for_jobs
from fastml._core.parameters import check_choice, check_integer, check_real
from fastml._core.progress import progress
from fastml._core.selection import RULES, choose_model
from fastml.kernels import linear, primitives, runtime

from ._folds import make_folds
from ._lasso import SparseRegressor
from ._least_squares import as_alphas

least_squares = linear.solvers.least_squares


@dataclass(kw_only=True, repr=False, eq=False)
class ElasticNetCV(SparseRegressor):
    """`ElasticNet`, with `alpha` and `l1_ratio` chosen by cross-validation.

    Parameters
    ----------
    l1_ratio : float or list of float, default=0.5
        The candidates for the share of the penalty that is L1.
    eps : float, default=1e-3
        The smallest alpha over the largest, which is the least that makes every coefficient zero.
    alphas : int or array-like, default=100
        The number of candidates, evenly spaced in their logarithms, or the candidates.
    fit_intercept, precompute, max_iter, tol, copy_X, positive, random_state, selection
        As in `ElasticNet`.
    cv : int, splitter or iterable, default=5
    verbose : bool, default=False
        Whether to draw a progress bar.
    n_jobs : int, optional
        The number of threads. By default, all usable cores.
    rule : {"min", "one_se"}, default="min"
        Take the least error or, for its `l1_ratio`, the largest alpha within one standard error.
    penalty_weights : array-like of shape (n_features,), optional
        What each coefficient's penalty is multiplied by. 0 leaves it free.

    Attributes
    ----------
    alpha_, l1_ratio_ : float
        The choice.
    alphas_ : ndarray of shape (n_alphas,) or (n_l1_ratios, n_alphas)
        The candidates, largest first.
    mse_path_ : ndarray of shape (n_alphas, n_folds) or (n_l1_ratios, n_alphas, n_folds)
    coef_, intercept_, dual_gap_, n_iter_, n_features_in_, feature_names_in_
        As in `ElasticNet`, for the fit to all rows.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).normal(size=(50, 3))
    >>> ElasticNetCV(l1_ratio=[0.5, 1]).fit(X, 2 * X[:, 0]).l1_ratio_
    1.0
    """

    _takes_many_targets = False

    eps: float = 1e-3
    alphas: Data = 100
    precompute: Data = "auto"
    cv: Any = None
    verbose: int = 0
    n_jobs: int | None = None
    rule: str = "min"

    @all_or_nothing
    def fit(self, X: Data, y: Data, sample_weight: Data = None, groups: Data = None) -> Self:
        """Choose the penalty, and fit all rows with it. `groups` goes to the splitter."""
        check_choice("rule", self.rule, RULES)
        ratios = as_alphas(self.l1_ratio, "l1_ratio").tolist()
        rows, _ = self._read_regression(X, y, sample_weight)
        folds = make_folds(self.cv, rows, groups)
        with threads_for_jobs(self.n_jobs), self._naming_bad_values(rows.X):
            shared = None
            if least_squares.suits_lasso_gram(rows, is_path=True):
                require_memory(8 * (len(folds) + 8) * rows.X.shape[1] ** 2, "The folds' moments")
                shared = least_squares.FoldMoments(rows, folds)
            whole = shared.whole if shared else least_squares.lasso_method(rows, is_path=True)
            grids = self._grids(whole, ratios)
            errors = self._errors(rows, folds, shared, ratios, grids)
            best = int(errors.mean(axis=2).min(axis=1).argmin())
            self.alpha_ = float(grids[best, choose_model(errors[best], self.rule)])
            start, dtype = np.zeros((1, self.n_features_in_)), primitives.float_type(rows.X)
            self._solve(whole, self.alpha_, ratios[best], start, dtype)
        self._shape_as_target(is_vector=True)
        self.l1_ratio_, self.mse_path_ = ratios[best], np.squeeze(errors)
        self.alphas_ = grids if len(ratios) > 1 and isinstance(self.alphas, Integral) else grids[0]
        return self

    def _grids(self, whole: Any, ratios: list[float]) -> Floats:
        """A row of falling alphas for each ratio."""
        if not isinstance(self.alphas, Integral):
            return np.tile(np.sort(as_alphas(self.alphas, "alphas"))[::-1], (len(ratios), 1))
        count = check_integer("alphas", self.alphas, at_least=1)
        require_memory(24 * count * self.n_features_in_, "The path of coefficients")
        if not all(ratios):
            raise ValueError("With l1_ratio=0, no alpha makes every coefficient zero. List alphas.")
        unit = self._unit_penalty(1.0, whole.total_weight)
        empty = np.zeros(self.n_features_in_)
        if not unit.l1.all():  # Columns with no penalty are in every model.
            empty = whole.lasso_path(0, unit, np.array([1e100]), empty, *self._limits()).coefs[0]
        pulls = abs(np.maximum(whole.pulls(0, empty), unit.floors))
        largest = (pulls / np.where(unit.l1 > 0, unit.l1, np.inf)).max() or 1e-15
        shares = check_real("eps", self.eps, above=0, at_most=1) ** np.linspace(0, 1, count)
        return np.outer(largest / np.array(ratios), shares)

    def _errors(
        self,
        rows: linear.solvers.Regression,
        folds: list[Any],
        shared: Any,
        ratios: list[float],
        grids: Floats,
    ) -> Floats:
        """Mean squared errors, as (n_ratios, n_alphas, n_folds)."""
        limits, start, shortfalls = self._limits(), np.zeros(self.n_features_in_), []

        def errors_of(index: int) -> list[Floats]:
            train, test = folds[index]
            if shared:
                method, judge = shared.train(index), shared.test(index)
            else:
                method = least_squares.lasso_method(least_squares.take(rows, train), is_path=True)
                judge = least_squares.HeldOut(least_squares.take(rows, test))
            errors = []
            for ratio, grid in zip(ratios, grids, strict=True):
                unit = self._unit_penalty(ratio, method.total_weight)
                path = method.lasso_path(0, unit, grid, start, *limits)
                worst = np.argmax(path.gaps * (path.n_iter >= limits[1]))
                shortfalls.append(self._shortfall(method, 0, path.gaps[worst], path.n_iter[worst]))
                squares = judge.squared_errors(path.coefs[:, None], method.centre, method.offsets)
                errors.append(squares[:, 0] / judge.total_weight)
            advance()
            return errors

        with (
            progress(self.verbose, len(folds), type(self).__name__) as advance,
            runtime.serial_blas(),
        ):
            errors = runtime.map_jobs(errors_of, len(folds))
        self._warn_of(shortfalls)
        return np.moveaxis(np.array(errors), 0, 2)


@dataclass(kw_only=True, repr=False, eq=False)
class LassoCV(ElasticNetCV):
    """`Lasso`, with `alpha` chosen by cross-validation.

    Parameters
    ----------
    eps, alphas, fit_intercept, precompute, max_iter, tol, copy_X, cv, verbose, n_jobs, positive
        As in `ElasticNetCV`.
    random_state, selection, rule, penalty_weights
        Likewise.

    Attributes
    ----------
    alpha_, alphas_, mse_path_, coef_, intercept_, dual_gap_, n_iter_
        As in `ElasticNetCV`.
    n_features_in_, feature_names_in_
        Likewise.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).normal(size=(50, 3))
    >>> LassoCV().fit(X, 2 * X[:, 0]).coef_.round(2)
    array([2., 0., 0.])
    """

    l1_ratio: float = field(default=1.0, init=False)
