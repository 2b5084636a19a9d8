"""Naive Bayes for counts: each class draws features from a distribution of its own."""

from typing import Any, Self

import numpy as np

from fastml._core.estimator import all_or_nothing
from fastml._core.gate import Data, Floats, as_vector
from fastml._core.one_read import as_priors, log_or_minus_infinity
from fastml._core.packing import packed
from fastml._core.parameters import check_flag, check_real
from fastml._core.progress import warn
from fastml.kernels import linear

from ._base import _NaiveBayes

LEAST_ALPHA = 1e-10
IMPOSSIBLE = -1e200  # Stands for log 0, which a count of zero would turn into NaN.


class MultinomialNB(_NaiveBayes):
    """Multinomial naive Bayes, on dense or sparse counts.

    Parameters
    ----------
    alpha : float or array-like of shape (n_features,), default=1.0
        What is added to each class's count of each feature.
    force_alpha : bool, default=True
        If False, an `alpha` below 1e-10 is raised to that, with a warning.
    fit_prior : bool, default=True
        Whether classes are as likely as they are frequent, or all equally likely.
    class_prior : array-like of shape (n_classes,), optional
        The probability of each class. It overrides `fit_prior`.

    Attributes
    ----------
    classes_, class_count_, class_log_prior_ : ndarray of shape (n_classes,)
        The labels, the weight of rows with each, and their log probabilities.
    feature_count_, feature_log_prob_ : ndarray of shape (n_classes, n_features)
        The weighted counts, and log P(feature | class).
    n_features_in_, feature_names_in_
        The number of columns, and their names if `X` was a frame.

    Examples
    --------
    >>> MultinomialNB().fit([[5, 0], [1, 6]], ["ham", "spam"]).predict([[0, 2]]).tolist()
    ['spam']
    """

    _takes_sparse = True
    class_count_: Floats
    feature_count_: Floats

    def __init__(
        self,
        *,
        alpha: Data = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: Data = None,
    ) -> None:
        self.alpha = alpha
        self.force_alpha = force_alpha
        self.fit_prior = fit_prior
        self.class_prior = class_prior

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = tags.classifier_tags.poor_score = True
        return tags

    @all_or_nothing
    def _learn(self, X: Data, y: Data, sample_weight: Data, classes: Data, *, reset: bool) -> Self:
        rows, weights, codes = self._read_labelled(
            X, y, sample_weight, reset=reset, classes=classes
        )
        n_classes = len(self.classes_)
        totals = linear.count_by_class(rows, weights, codes, n_classes)
        if not np.isfinite(totals).all():
            self._refuse_negative(rows)
            self._refuse(rows)
        counts = np.bincount(codes, weights if len(weights) else None, n_classes).astype(float)
        if not reset:
            totals += self.feature_count_
            counts += self.class_count_
        self.feature_count_, self.class_count_ = totals, counts
        self.class_log_prior_ = log_or_minus_infinity(self._priors())

        with np.errstate(over="ignore"):
            shares = totals + self._alpha()
            sums = shares.sum(axis=1, keepdims=True)
        if sums.max() == np.inf:
            raise ValueError("The counts in X, with alpha, are so large that their sums overflow.")
        shares /= np.where(sums > 0, sums, 1)
        self.feature_log_prob_ = log_or_minus_infinity(shares)
        return self

    def _refuse_negative(self, rows: Any) -> None:
        if -np.inf < rows.min() < 0:
            row, column = np.unravel_index(rows.argmin(), rows.shape)
            raise ValueError(
                f"Negative values in data passed to MultinomialNB: X at row {row}, column {column}."
            )

    def _priors(self) -> Floats:
        fit_prior = check_flag("fit_prior", self.fit_prior)
        if self.class_prior is not None:
            return as_priors(self.class_prior, "class_prior", len(self.classes_))
        counts = self.class_count_ if fit_prior else np.ones(len(self.classes_))
        return np.asarray(counts / counts.sum())

    def _alpha(self) -> Any:
        if np.ndim(self.alpha) == 0:
            alpha: Any = check_real("alpha", self.alpha, at_least=0)
        else:
            alpha = as_vector(self.alpha, "alpha", self.n_features_in_)
            check_real("Each alpha", float(alpha.min()), at_least=0)
        if not check_flag("force_alpha", self.force_alpha) and np.min(alpha) < LEAST_ALPHA:
            warn(f"alpha is too small, so {LEAST_ALPHA} is used. force_alpha=True keeps it.")
            return np.maximum(alpha, LEAST_ALPHA)
        return alpha

    @packed("feature_log_prob_", "class_log_prior_")
    def _scorer(self) -> linear.AffineMap:
        weights = np.maximum(self.feature_log_prob_, IMPOSSIBLE)
        return linear.affine_map(0.0, weights, self.class_log_prior_)
