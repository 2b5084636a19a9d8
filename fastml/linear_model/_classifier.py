"""What linear classifiers share."""

from typing import Any

import numpy as np

from fastml._core.gate import Array, Data, Floats, Indices
from fastml._core.one_read import LabelledEstimator
from fastml._core.progress import warn_not_converged
from fastml._core.scoring import ClassifierMixin
from fastml.kernels import linear, runtime

from ._base import LinearModel

# Turns the log odds of two classes into a score for each.
TWO_SCORES = linear.affine_map(0.0, np.array([[0.0], [1.0]]), 0.0)


class LinearClassifier(ClassifierMixin, LinearModel, LabelledEstimator):
    """Two classes share one score, which is positive for the second. More have one each."""

    max_iter: int
    tol: Any

    def decision_function(self, X: Data) -> Floats:
        """The scores, of shape (n_samples,) for two classes, or else (n_samples, n_classes)."""
        return self._scores(X)

    def predict(self, X: Data) -> Array:
        """The class of highest score. Ties go to the first in `classes_`."""
        codes = self._scores(X, linear.LABELS)
        return self.classes_.take(codes)

    def _softmax(self, X: Data, want: int) -> Floats:
        self._require_fitted()
        if len(self.classes_) > 2:
            return self._scores(X, want)
        if want == linear.PROBABILITIES:
            return linear.chances(self._scores(X))
        return self._apply(TWO_SCORES, runtime.readonly(self._scores(X)[:, None]), want)

    def _count_scores(self) -> int:
        return len(self.classes_) if len(self.classes_) > 2 else 1

    def _class_totals(self, codes: Indices, weights: Floats) -> Floats:
        """The weight of each class, of which at least two must have some."""
        totals = np.bincount(codes, weights if len(weights) else None, len(self.classes_))
        if np.count_nonzero(totals) < 2:
            raise ValueError(
                f"At least two classes are needed; only one class, or none, has any weight: "
                f"{self.classes_[totals > 0]}."
            )
        return totals.astype(np.float64)

    def _warn_capped(self, figure: str) -> None:
        warn_not_converged(
            f"{type(self).__name__} stopped with {figure} before it converged to tol={self.tol}. "
            f"Raise max_iter, which is {self.max_iter}, or strengthen the penalty."
        )


def weigh_rows(weights: Floats, class_weights: Floats, codes: Indices) -> Floats:
    """Sample weights, which may be empty for none, times those of each row's class."""
    if (class_weights == 1).all():
        return weights
    return runtime.readonly(class_weights[codes] * (weights if len(weights) else 1))


def against_the_rest(
    weights: Floats, class_weights: Floats, codes: Indices
) -> tuple[Floats, list[tuple[int, float]]]:
    """Weights for all two-class problems, and each one's positive class with a factor for it."""
    if len(class_weights) == 2:
        return weigh_rows(weights, class_weights, codes), [(1, 1.0)]
    return weights, list(enumerate(class_weights.tolist()))


def near_one(weights: Floats) -> tuple[Floats, float]:
    """The weights over a unit that keeps them within float32's range, and that unit."""
    unit = float(weights.mean()) if len(weights) else 1.0
    return runtime.readonly(weights / unit), unit
