"""Naive Bayes for measurements: each feature is normal within each class."""

from typing import Any, Self

import numpy as np

from fastml._core.estimator import all_or_nothing
from fastml._core.gate import Data, Floats
from fastml._core.one_read import as_priors, log_or_minus_infinity
from fastml._core.packing import packed
from fastml._core.parameters import check_real
from fastml.kernels import linear, primitives

from ._base import _NaiveBayes

LEAST_SMOOTHING = 1e-30  # Keeps a feature that is constant within one class from dividing by zero.


class GaussianNB(_NaiveBayes):
    """Gaussian naive Bayes. NaN marks a missing value, which fitting and predicting skip.

    Parameters
    ----------
    priors : array-like of shape (n_classes,), optional
        The probability of each class. By default, its share of the data.
    var_smoothing : float, default=1e-9
        The share of each feature's own overall variance that is added to its variances.

    Attributes
    ----------
    classes_, class_count_, class_prior_ : ndarray of shape (n_classes,)
        The labels, the weight of rows with each, and their probabilities.
    theta_, var_ : ndarray of shape (n_classes, n_features)
        Means and smoothed variances. A feature that never varies has variance 0, and is ignored.
    epsilon_ : ndarray of shape (n_features,)
        What smoothing added to the variances.
    n_features_in_, feature_names_in_
        The number of columns, and their names if `X` was a frame.

    Examples
    --------
    >>> model = GaussianNB().fit([[0, 1], [1, 2], [8, 1], [9, 3]], ["a", "a", "b", "b"])
    >>> model.predict([[7, float("nan")]]).tolist()
    ['b']
    """

    _takes_nan = True
    _moments: tuple[Any, ...]
    class_count_: Floats

    def __init__(self, *, priors: Data = None, var_smoothing: float = 1e-9) -> None:
        self.priors = priors
        self.var_smoothing = var_smoothing

    @all_or_nothing
    def _learn(self, X: Data, y: Data, sample_weight: Data, classes: Data, *, reset: bool) -> Self:
        smoothing = check_real("var_smoothing", self.var_smoothing, at_least=0)
        rows, weights, codes = self._read_labelled(
            X, y, sample_weight, reset=reset, classes=classes
        )
        n_classes = len(self.classes_)
        moments = self._checked(
            primitives.measure(rows, weights, codes, n_classes, skip_nan=True), rows
        )
        counts = np.bincount(codes, weights if len(weights) else None, n_classes).astype(float)
        if not reset:
            moments = primitives.Moments(*self._moments).merged(moments)
            counts += self.class_count_
        self._moments, self.class_count_ = tuple(moments), counts
        self.class_prior_ = self._priors()

        # Where a class has no value of a feature, the feature's overall distribution stands in.
        overall, is_seen = self._checked(moments.pooled(), rows), moments.weights > 0
        self.epsilon_ = max(smoothing, LEAST_SMOOTHING) * overall.variances[0]
        self.theta_ = np.where(is_seen, moments.means, overall.means)
        self.var_ = np.where(is_seen, moments.variances, overall.variances) + self.epsilon_
        return self

    def _priors(self) -> Floats:
        if self.priors is None:
            return np.asarray(self.class_count_ / self.class_count_.sum())
        priors = as_priors(self.priors, "priors", len(self.classes_))
        if not np.isclose(priors.sum(), 1):
            raise ValueError(f"The sum of the priors should be 1; got {priors.sum()}.")
        if not priors[self.class_count_ > 0].any():
            raise ValueError("priors is zero for every class that has samples.")
        return priors

    @packed("theta_", "var_", "class_prior_", "class_count_")
    def _scorer(self) -> linear.Gaussians:
        varies = (self.var_ >= np.finfo(np.float64).tiny).all(axis=0)
        variances = np.where(varies, self.var_, 1)
        return linear.Gaussians.of(
            self.theta_,
            -0.5 * varies / variances,
            -0.5 * varies * np.log(2 * np.pi * variances),
            log_or_minus_infinity(self.class_prior_ * (self.class_count_ > 0)),
        )
