"""Linear models that learn a row at a time."""

from dataclasses import KW_ONLY, dataclass, field
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import log_expit, log_softmax
from sklearn.utils.metaestimators import available_if

from fastml._core.estimator import all_or_nothing
from fastml._core.gate import Data, Floats, Indices
from fastml._core.labels import weigh_classes
from fastml._core.one_read import log_or_minus_infinity
from fastml._core.parallel import threads_for_jobs
from fastml.kernels import linear, runtime

from ._base import LinearRegressor
from ._classifier import LinearClassifier, against_the_rest
from ._stochastic import CLASSIFICATION_LOSSES, REGRESSION_LOSSES, StochasticModel, sgd


def _has_probabilities(model: SGDClassifier) -> bool:
    if model.loss not in ("log_loss", "modified_huber"):
        raise AttributeError(f"Probabilities are not available for loss={model.loss!r}.")
    return True


@dataclass(repr=False, eq=False)
class SGDClassifier(StochasticModel, LinearClassifier):
    """A linear classifier, by stochastic gradient descent. Each class is set against the rest.

    It descends mean (w loss) + alpha Σ (l1_ratio |coef| + ½ (1 - l1_ratio) coef²).

    Parameters
    ----------
    loss : str, default="hinge"
        "hinge", "log_loss", "modified_huber", "squared_hinge", "perceptron", or a loss of
        `SGDRegressor` on targets of 1 and -1.
    penalty : {"l2", "l1", "elasticnet", None}, default="l2"
    alpha : float, default=1e-4
        The strength of the penalty.
    l1_ratio : float, default=0.15
        The share of an "elasticnet" penalty that is L1.
    fit_intercept : bool, default=True
    max_iter : int, default=1000
        The most epochs in `fit`.
    tol : float or None, default=1e-3
        The least fall in an epoch's objective that counts as progress. None runs every epoch.
    shuffle : bool, default=True
        Whether each epoch visits the rows in a new order.
    verbose : bool, default=False
        Whether to draw a progress bar.
    epsilon : float, default=0.1
        Where the Huber loss turns straight, or the error that an insensitive loss ignores.
    random_state : int, RandomState or Generator, optional
    learning_rate : str, default="optimal"
        "constant" is `eta0`, and "invscaling" is `eta0 / t**power_t` at step t. "optimal" is
        `1 / (alpha * (t + t0))`. "adaptive" starts at `eta0`, and is divided by 5 when progress
        stops. "pa1" and "pa2" are passive-aggressive, with `eta0` as their C.
    eta0 : float, default=0.01
    power_t : float, default=0.5
    early_stopping : bool, default=False
        Whether to judge progress by the score on `validation_fraction` of the rows.
    validation_fraction : float, default=0.1
    n_iter_no_change : int, default=5
        The epochs without progress after which to stop.
    warm_start : bool, default=False
        Whether `fit` starts from the last coefficients.
    average : bool or int, default=False
        Whether the model is the average over all steps, or the step from which it is.
    class_weight : dict or "balanced", optional
        As in `LinearSVC`.
    n_jobs : int, optional
        The number of threads, which share out the classes. By default, all usable cores.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
    intercept_ : ndarray of shape (1,) or (n_classes,)
    n_iter_ : int
        The epochs of the last call.
    t_ : float
        The number of steps so far, plus 1.
    n_features_in_, feature_names_in_
        The number of columns, and their names if `X` was a frame.

    Examples
    --------
    >>> SGDClassifier(random_state=0).fit([[-2], [-1], [1], [2]], list("aabb")).predict([[3]])
    array(['b'], dtype='<U1')
    """

    _losses: ClassVar[dict[str, int]] = CLASSIFICATION_LOSSES
    _aggressive_loss: ClassVar[str] = "hinge"

    loss: str = field(default="hinge", kw_only=False)
    _: KW_ONLY
    learning_rate: str = "optimal"
    power_t: float = 0.5
    class_weight: Any = None
    n_jobs: int | None = None

    @all_or_nothing
    def fit(
        self,
        X: Data,
        y: Data,
        coef_init: Data = None,
        intercept_init: Data = None,
        sample_weight: Data = None,
    ) -> Self:
        """Learn from the rows of `X` and their labels, starting from the given coefficients."""
        X, weights, codes = self._read_labelled(X, y, sample_weight, reset=True)
        self._class_totals(codes, weights)
        self._restart(self._count_scores(), coef_init, intercept_init)
        return self._learn(X, weights, codes, is_partial=False)

    @all_or_nothing
    def partial_fit(
        self, X: Data, y: Data, classes: Data = None, sample_weight: Data = None
    ) -> Self:
        """Run one epoch on a batch. The first call lists every label in `classes`."""
        if self.class_weight == "balanced":
            raise ValueError("class_weight='balanced' needs all of y, so partial_fit needs a dict.")
        is_first = self._is_first_batch(classes)
        X, weights, codes = self._read_labelled(
            X, y, sample_weight, reset=is_first, classes=classes
        )
        if len(self.classes_) < 2:
            raise ValueError(f"At least two classes are needed; got one class, {self.classes_}.")
        if is_first:
            self._restart(self._count_scores())
        return self._learn(X, weights, codes, is_partial=True)

    def _learn(self, X: Any, weights: Floats, codes: Indices, *, is_partial: bool) -> Self:
        given = weights if len(weights) else None
        class_weights = weigh_classes(self.class_weight, self.classes_, codes, given)
        weights, positives = against_the_rest(weights, class_weights, codes)
        targets, negative = (
            runtime.readonly(codes.astype(np.float64)),
            0.0 if self.loss == "log_loss" else -1.0,
        )
        problems = [
            sgd.Labels(targets, weights, float(code), negative, weight)
            for code, weight in positives
        ]
        with threads_for_jobs(self.n_jobs):
            self._descend(X, problems, is_partial)
        return self

    @available_if(_has_probabilities)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Data) -> Floats:
        """The probability of each class, under "log_loss" or "modified_huber"."""
        if self.loss == "log_loss":
            return np.exp(self._log_probabilities(X))
        shares = (np.clip(self._scores(X), -1, 1) + 1) / 2
        if shares.ndim == 1:
            return np.column_stack([1 - shares, shares])
        shares[~shares.any(axis=1)] = 1
        return np.asarray(shares / shares.sum(axis=1, keepdims=True))

    @available_if(_has_probabilities)  # type: ignore[untyped-decorator]
    def predict_log_proba(self, X: Data) -> Floats:
        """The logarithm of `predict_proba`."""
        if self.loss == "log_loss":
            return self._log_probabilities(X)
        return log_or_minus_infinity(self.predict_proba(X))

    def _log_probabilities(self, X: Data) -> Floats:
        self._require_fitted()
        if len(self.classes_) == 2:
            return self._softmax(X, linear.LOG_PROBABILITIES)
        return np.asarray(log_softmax(log_expit(self._scores(X)), axis=1))


@dataclass(repr=False, eq=False)
class SGDRegressor(StochasticModel, LinearRegressor):
    """A linear regression, by stochastic gradient descent.

    It descends mean (w loss) + alpha Σ (l1_ratio |coef| + ½ (1 - l1_ratio) coef²). A step is cut
    short of overshooting its row. If steps are still too long at the end, `fit` raises an error.

    Parameters
    ----------
    loss : str, default="squared_error"
        "squared_error", which is halved, "absolute_error", "huber", "epsilon_insensitive" or
        "squared_epsilon_insensitive".
    learning_rate : str, default="invscaling"
    power_t : float, default=0.25
    penalty, alpha, l1_ratio, fit_intercept, max_iter, tol, shuffle, verbose, epsilon, random_state
        As in `SGDClassifier`.
    eta0, early_stopping, validation_fraction, n_iter_no_change, warm_start, average
        Likewise.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
    intercept_ : ndarray of shape (1,)
    n_iter_, t_, n_features_in_, feature_names_in_
        As in `SGDClassifier`.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).normal(size=(500, 2))
    >>> SGDRegressor(random_state=0).fit(X, X @ [1, -2]).coef_.round(1)
    array([ 1., -2.])
    """

    _losses: ClassVar[dict[str, int]] = REGRESSION_LOSSES
    _aggressive_loss: ClassVar[str] = "epsilon_insensitive"
    _cuts_steps: ClassVar[bool] = True
    _takes_many_targets = False

    loss: str = field(default="squared_error", kw_only=False)
    _: KW_ONLY
    learning_rate: str = "invscaling"
    power_t: float = 0.25

    @all_or_nothing
    def fit(
        self,
        X: Data,
        y: Data,
        coef_init: Data = None,
        intercept_init: Data = None,
        sample_weight: Data = None,
    ) -> Self:
        """Learn from the rows of `X` and their targets, starting from the given coefficients."""
        rows, _ = self._read_regression(X, y, sample_weight)
        self._restart(1, coef_init, intercept_init)
        return self._learn(rows, is_partial=False)

    @all_or_nothing
    def partial_fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Run one epoch on a batch."""
        is_first = not hasattr(self, "t_")
        rows, _ = self._read_regression(X, y, sample_weight, reset=is_first)
        if is_first:
            self._restart(1)
        return self._learn(rows, is_partial=True)

    def _learn(self, rows: linear.solvers.Regression, *, is_partial: bool) -> Self:
        self._descend(rows.X, [sgd.Labels(rows.Y.ravel(), rows.weights)], is_partial)
        self.coef_ = self.coef_[0]
        return self
