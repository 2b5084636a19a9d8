"""Choosing the strength of a penalty by cross-validation, with the work shared."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import get_scorer

from fastml._core.estimator import all_or_nothing
from fastml._core.gate import Data, Floats
from fastml._core.memory import require_memory
from fastml._core.parameters import check_choice, check_flag
from fastml._core.selection import RULES, choose_model
from fastml.kernels import linear, primitives

from ._folds import make_folds
from ._least_squares import LeastSquares, as_alphas, require_room_for_products

least_squares = linear.solvers.least_squares


class _Echo(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Lets a scorer judge predictions that are already made."""

    def predict(self, X: Floats) -> Floats:
        return X


class RidgeCV(LeastSquares):
    """`Ridge`, with `alpha` chosen by cross-validation.

    By default each row is left out in turn, exactly, at the cost of about two fits.

    Parameters
    ----------
    alphas : array-like of shape (n_alphas,), default=(0.1, 1.0, 10.0)
        The candidates. They must be positive unless `cv` is given.
    fit_intercept : bool, default=True
    scoring : str or callable, optional
        A scorer of predictions. By default, minus the mean squared error, or R² if `cv` is given.
    cv : int, splitter or iterable, optional
        The folds, in place of leaving one row out.
    gcv_mode : {"auto", "svd", "eigen"}, optional
        A hint.
    store_cv_results : bool, default=False
        Whether to keep `cv_results_`. Not with `cv`.
    alpha_per_target : bool, default=False
        Whether each target gets its own alpha. Not with `cv`.
    rule : {"min", "one_se"}, default="min"
        Take the least error, or the largest alpha within one standard error of it.
    penalty_weights : array-like of shape (n_features,), optional
        What each coefficient's penalty is multiplied by. 0 leaves it free.

    Attributes
    ----------
    alpha_, best_score_ : float or ndarray of shape (n_targets,)
        The choice, and its score.
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
    intercept_ : float or ndarray of shape (n_targets,)
    cv_results_ : ndarray of shape (n_samples, n_alphas) or (n_samples, n_targets, n_alphas)
        Each row's weighted squared error when left out or, with `scoring`, its prediction.
    n_features_in_, feature_names_in_
        The number of columns, and their names if `X` was a frame.

    Examples
    --------
    >>> RidgeCV().fit([[0], [1], [2], [3]], [0, 1, 2, 3]).alpha_
    0.1
    """

    positive, tol = False, 1e-5
    alpha_: Any
    best_score_: Any

    def __init__(
        self,
        alphas: Data = (0.1, 1.0, 10.0),
        *,
        fit_intercept: bool = True,
        scoring: Any = None,
        cv: Any = None,
        gcv_mode: str | None = None,
        store_cv_results: bool = False,
        alpha_per_target: bool = False,
        rule: str = "min",
        penalty_weights: Data = None,
    ) -> None:
        self.alphas = alphas
        self.fit_intercept = fit_intercept
        self.scoring = scoring
        self.cv = cv
        self.gcv_mode = gcv_mode
        self.store_cv_results = store_cv_results
        self.alpha_per_target = alpha_per_target
        self.rule = rule
        self.penalty_weights = penalty_weights

    @all_or_nothing
    def fit(self, X: Data, y: Data, sample_weight: Data = None, groups: Data = None) -> Self:
        """Choose `alpha_`, and fit all rows with it. `groups` goes to the splitter."""
        alphas = self._candidates()
        rows, is_vector = self._read_regression(X, y, sample_weight)
        require_room_for_products(rows, is_direct=self.cv is None)
        self.__dict__.pop("cv_results_", None)
        with self._naming_bad_values(rows.X):
            if self.cv is None:
                method, errors = self._leave_one_out(rows, alphas, is_vector)
            else:
                method, errors = self._cross_validate(rows, alphas, is_vector, groups)
            order = np.argsort(-alphas, kind="stable")
            chosen = [order[choose_model(each[order], self.rule)] for each in errors]
            self._solve(method, alphas[chosen], primitives.float_type(rows.X))
        scores = [-float(each[index].mean()) for each, index in zip(errors, chosen, strict=True)]
        self.alpha_, self.best_score_ = alphas[chosen], np.array(scores)
        if len(chosen) == 1:
            self.alpha_, self.best_score_ = float(self.alpha_[0]), scores[0]
        self._shape_as_target(is_vector)
        return self

    def _candidates(self) -> Floats:
        alphas = as_alphas(self.alphas, "alphas")
        check_choice("rule", self.rule, RULES)
        check_choice("gcv_mode", self.gcv_mode or "auto", ["auto", "svd", "eigen"])
        for name in ("store_cv_results", "alpha_per_target"):
            if check_flag(name, getattr(self, name)) and self.cv is not None:
                raise ValueError(f"cv!=None and {name}=True are incompatible.")
        if self.cv is None and not alphas.all():
            raise ValueError("alphas must be above 0 unless cv is given.")
        if self.cv is None and self.scoring is not None and self.rule == "one_se":
            raise ValueError(
                "rule='one_se' with scoring needs cv: one score has no standard error."
            )
        return alphas

    def _errors(self, predicted: Floats, Y: Floats, weights: Floats, is_vector: bool) -> Floats:
        """Minus the score of each alpha's predictions, which are (n_rows, n_targets, n_alphas)."""
        scorer, target = get_scorer(self.scoring or "r2"), 0 if is_vector else slice(None)
        options = {"sample_weight": weights} if len(weights) else {}
        by_alpha = np.moveaxis(predicted[:, target], -1, 0)
        return -np.array([scorer(_Echo(), each, Y[:, target], **options) for each in by_alpha])

    def _leave_one_out(
        self, rows: linear.solvers.Regression, alphas: Floats, is_vector: bool
    ) -> tuple[Any, list[Floats]]:
        """The method, and errors of shape (n_alphas, n_folds) for each choice to be made."""
        (n_rows, n_targets), weights = rows.Y.shape, self._penalty_weights()
        require_memory(24 * rows.Y.size * len(alphas), "The left-out residuals")
        method = least_squares.ridge_method(rows, weights, is_direct=True)
        results = least_squares.RidgeSolver(method, weights).leave_one_out(alphas)
        parts = (
            [slice(t, t + 1) for t in range(n_targets)] if self.alpha_per_target else [slice(None)]
        )
        if self.scoring is not None:
            results = rows.Y[:, :, None] - results
            is_single = is_vector or self.alpha_per_target
            errors = [
                self._errors(results[:, part], rows.Y[:, part], rows.weights, is_single)[:, None]
                for part in parts
            ]
        else:
            results *= results
            counted = results
            if len(rows.weights):
                results *= rows.weights[:, None, None]
                counted = results[rows.weights > 0]
            kept = "ar" if self.rule == "one_se" else "a"
            errors = [
                np.einsum(f"rta->{kept}", counted[:, part]).reshape(len(alphas), -1)
                for part in parts
            ]
            errors = [each * (each.size * len(parts) / counted.size) for each in errors]
        if self.store_cv_results:
            stored = results.astype(primitives.float_type(rows.X))
            self.cv_results_ = stored.reshape(n_rows, -1) if is_vector else stored
        return method, errors

    def _cross_validate(
        self, rows: linear.solvers.Regression, alphas: Floats, is_vector: bool, groups: Data
    ) -> tuple[Any, list[Floats]]:
        folds, weights = make_folds(self.cv, rows, groups), self._penalty_weights()
        shared = least_squares.FoldMoments(rows, folds) if least_squares.is_tall(rows) else None
        whole = shared.whole if shared else self._method(rows)  # It checks every value.

        def errors_of(index: int) -> Floats:
            train, test = folds[index]
            method = (
                shared.train(index) if shared else self._method(least_squares.take(rows, train))
            )
            coefs = least_squares.RidgeSolver(method, weights).path(alphas)
            if shared and self.scoring is None and len(test) > 1:
                equations = shared.test(index)
                spreads = equations.moments.squares[0, len(weights) :]
                if spreads.all():
                    errors = equations.squared_errors(coefs, method.centre, method.offsets)
                    return np.asarray((errors / spreads).mean(axis=1) - 1)
            part = least_squares.take(rows, test)
            predicted = least_squares.predictions(part, coefs, method.centre, method.offsets)
            return self._errors(predicted.swapaxes(1, 2), part.Y, part.weights, is_vector)

        errors = np.column_stack([errors_of(index) for index in range(len(folds))])
        return whole, [errors]
