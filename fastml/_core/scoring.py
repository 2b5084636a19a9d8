"""scikit-learn's mixins, with a `score` that takes plain arrays past its slow checks."""

from functools import partial

import numpy as np
from sklearn import base, metrics

from .gate import Array, Data, as_weights, is_sparse


def _as_plain(y: Data, like: Array) -> Array | None:
    """`y` as an array to match the predictions, if it is one."""
    array = np.asarray(y) if hasattr(y, "dtype") and not is_sparse(y) else None
    return array if array is not None and array.shape == like.shape and len(like) > 1 else None


def _are_comparable(truth: Array, predicted: Array) -> bool:
    """Whether both are text, or both whole numbers. Anything else may hide a mistake."""
    kinds = {truth.dtype.kind, predicted.dtype.kind}
    if kinds == {"O"}:
        return {type(predicted[0]), *map(type, truth)} == {str}
    if kinds == {"f"}:
        return bool(np.isfinite(truth).all() and (truth == truth.round()).all())
    return kinds == {"U"} or kinds <= set("iub")


def accuracy(y: Data, predicted: Array, sample_weight: Data = None) -> float:
    truth = _as_plain(y, predicted)
    if truth is None or truth.ndim > 1 or not _are_comparable(truth, predicted):
        return float(metrics.accuracy_score(y, predicted, sample_weight=sample_weight))
    if sample_weight is None:
        return np.count_nonzero(truth == predicted) / len(truth)
    return float(np.average(truth == predicted, weights=as_weights(sample_weight, len(truth))))


def r_squared(y: Data, predicted: Array, sample_weight: Data = None) -> float:
    truth = _as_plain(y, predicted)
    if truth is not None and truth.dtype.kind in "fiu":
        weights, truth = as_weights(sample_weight, len(truth)), truth.astype(np.float64)
        total = partial(np.einsum, "i,i...->...", weights)
        with np.errstate(all="ignore"):
            gaps = truth - truth[weights.argmax()]  # So that a constant target has no spread.
            gaps -= total(gaps) / weights.sum()
            unexplained = (total(np.square(truth - predicted)) / total(np.square(gaps))).mean()
        if np.isfinite(unexplained):
            return float(1 - unexplained)
    return float(metrics.r2_score(y, predicted, sample_weight=sample_weight))


class ClassifierMixin(base.ClassifierMixin):  # type: ignore[misc]
    def score(self, X: Data, y: Data, sample_weight: Data = None) -> float:
        """The share of the rows, or of their weight, whose label is predicted exactly."""
        return accuracy(y, self.predict(X), sample_weight)


class RegressorMixin(base.RegressorMixin):  # type: ignore[misc]
    def score(self, X: Data, y: Data, sample_weight: Data = None) -> float:
        """The coefficient of determination, R², averaged over the targets."""
        return r_squared(y, self.predict(X), sample_weight)
