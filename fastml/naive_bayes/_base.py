"""What the naive Bayes classifiers share."""

from typing import Self

from fastml._core.gate import Data, Floats
from fastml._core.one_read import ScoringClassifier
from fastml.kernels import linear


class _NaiveBayes(ScoringClassifier):
    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Learn from the rows of `X` and their labels `y`."""
        return self._learn(X, y, sample_weight, None, reset=True)

    def partial_fit(
        self, X: Data, y: Data, classes: Data = None, sample_weight: Data = None
    ) -> Self:
        """Add a batch to those seen so far. The first call lists every label in `classes`."""
        return self._learn(X, y, sample_weight, classes, reset=self._is_first_batch(classes))

    def predict_joint_log_proba(self, X: Data) -> Floats:
        """log P(x, class), of shape (n_samples, n_classes)."""
        return self._score(X, linear.SCORES)

    def _learn(self, X: Data, y: Data, sample_weight: Data, classes: Data, *, reset: bool) -> Self:
        raise NotImplementedError
