"""scikit-learn's mixins, with a `score` that takes plain vectors past its slow checks."""

import numpy as np
from sklearn import base, metrics

from .gate import Array, Data, as_weights


def _as_plain(y: Data, like: Array) -> Array | None:
    """`y` as a vector to match the predictions, if it is one."""
    vector = np.asarray(y) if hasattr(y, "dtype") and np.ndim(y) == 1 else None
    return vector if vector is not None and vector.shape == like.shape and len(like) > 1 else None


class ClassifierMixin(base.ClassifierMixin):  # type: ignore[misc]
    def score(self, X: Data, y: Data, sample_weight: Data = None) -> float:
        """The share of the rows, or of their weight, whose label is predicted exactly."""
        predicted = self.predict(X)
        truth = _as_plain(y, predicted)
        if truth is None or not _are_comparable(truth, predicted):
            return float(metrics.accuracy_score(y, predicted, sample_weight=sample_weight))
        if sample_weight is None:
            return np.count_nonzero(truth == predicted) / len(truth)
        return float(np.average(truth == predicted, weights=as_weights(sample_weight, len(truth))))


def _are_comparable(truth: Array, predicted: Array) -> bool:
    """Whether both are text, or both whole numbers. Anything else may hide a mistake."""
    kinds = {truth.dtype.kind, predicted.dtype.kind}
    if kinds == {"O"}:
        return {type(predicted[0]), *map(type, truth)} == {str}
    if kinds == {"f"}:
        return bool(np.isfinite(truth).all() and (truth == truth.round()).all())
    return kinds == {"U"} or kinds <= set("iub")


class RegressorMixin(base.RegressorMixin):  # type: ignore[misc]
    def score(self, X: Data, y: Data, sample_weight: Data = None) -> float:
        """The coefficient of determination, R², averaged over the targets."""
        predicted = self.predict(X)
        truth = _as_plain(y, predicted)
        if truth is not None and truth.dtype.kind in "fiu" and sample_weight is None:
            with np.errstate(all="ignore"):
                errors = np.subtract(truth, predicted, dtype=np.float64)
                gaps = truth - truth.mean(dtype=np.float64)
                unexplained = np.square(errors).sum() / np.square(gaps).sum()
            if np.isfinite(unexplained):
                return float(1 - unexplained)
        return float(metrics.r2_score(y, predicted, sample_weight=sample_weight))
