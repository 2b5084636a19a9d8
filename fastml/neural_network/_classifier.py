"""The classifier."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from sklearn.utils.metaestimators import available_if

from fastml._core.gate import Array, Data, Floats
from fastml._core.labels import as_labels, encode_labels, weigh_classes
from fastml._core.scoring import ClassifierMixin
from fastml.kernels import mlp

from ._base import Perceptron, is_stochastic
from ._reading import Extras
from ._settings import document
from ._targets import LOSSES, Classes, Coding, Indicators, choose_classes


@document
@dataclass(eq=False, repr=False)
class MLPClassifier(ClassifierMixin, Perceptron):
    """A multi-layer perceptron that minimises cross-entropy.

    `y` is a vector of labels or, for several labels a sample, a matrix of 0 and 1.

    Parameters
    ----------
    {parameters}
    class_weight : dict, "balanced" or None, default=None
        Multiplies the sample weights of each class, in validation too. "balanced" gives the
        classes equal total weights. Not for multilabel `y`.

    Attributes
    ----------
    classes_ : ndarray
        The sorted labels or, for multilabel `y`, the column numbers.
    {attributes}

    Examples
    --------
    >>> from fastml.neural_network import MLPClassifier
    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], ["same", "differ", "differ", "same"]
    >>> model = MLPClassifier(learning_rate_init=0.02, random_state=0).fit(X, y)
    >>> model.predict([[0, 1], [1, 1]]).tolist()
    ['differ', 'same']
    """

    _: KW_ONLY
    class_weight: Mapping[Any, float] | str | None = None

    @available_if(is_stochastic)  # type: ignore[untyped-decorator]
    def partial_fit(
        self, X: Data, y: Data, sample_weight: Data = None, classes: Data = None
    ) -> Self:
        """Train for one epoch, keeping the weights and the optimiser's state from the last call.

        Parameters
        ----------
        X, y, sample_weight
            As in `fit`.
        classes : array-like, optional
            Every label that will ever appear. The first call needs it, unless `y` is multilabel.

        Returns
        -------
        self
        """
        return self._fit(X, y, Extras(sample_weight, classes=classes, is_partial=True))

    def predict(self, X: Data) -> Array:
        """The likeliest class of each row or, if multilabel, a matrix of 0 and 1.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_labels)
        """
        X, magnitude = self._read(X, is_new=False)
        if self._is_multilabel():
            return (self._scores(X, magnitude) > 0).astype(np.int64)
        codes, n_classes = np.empty(X.shape[0], np.intp), len(self.classes_)
        self._scores(X, magnitude, lambda part, rows: choose_classes(part, n_classes, codes[rows]))
        return self.classes_.take(codes)

    def predict_proba(self, X: Data) -> Floats:
        """The probability of each class, in the order of `classes_`.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        self._require_fitted()
        if self.n_outputs_ > 1:
            return self._means(X)
        scores = self._scores(*self._read(X, is_new=False))
        if len(self.classes_) == 1:
            return np.ones_like(scores)
        # Taking one probability from 1 would lose the digits of a small other.
        return mlp.to_means(LOSSES["logistic"], np.concatenate((-scores, scores), axis=1))

    def predict_log_proba(self, X: Data) -> Floats:
        """The logarithm of `predict_proba`. It stays finite where a probability rounds to zero.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        from scipy import special

        scores = self._scores(*self._read(X, is_new=False))
        if self.out_activation_ == "softmax" or len(self.classes_) == 1:
            return special.log_softmax(scores, axis=1)
        if self.n_outputs_ == 1:
            scores = np.concatenate((-scores, scores), axis=1)
        return special.log_expit(scores)

    def _is_multilabel(self) -> bool:
        return self.out_activation_ == "logistic" and self.n_outputs_ > 1

    def _choose_coding(self, y: Array, extras: Extras, is_new: bool) -> Coding:
        if y.ndim == 2 if is_new else self._is_multilabel():
            if self.class_weight is not None:
                raise ValueError(
                    "class_weight is not supported for multilabel y; use sample_weight."
                )
            self.classes_: Array = np.arange(y.shape[1] if is_new else self.n_outputs_)
            return Indicators(len(self.classes_))
        if extras.is_partial and self.class_weight == "balanced":
            raise ValueError("class_weight='balanced' needs all of y, so partial_fit needs a dict.")
        if extras.classes is not None:
            classes, _ = encode_labels(as_labels(extras.classes, len(extras.classes)))
            if not is_new and classes.tolist() != self.classes_.tolist():
                raise ValueError(
                    f"classes={classes} differs from the fitted classes_, {self.classes_}."
                )
            self.classes_ = classes
        elif is_new and extras.is_partial:
            raise ValueError("classes must be passed on the first call to partial_fit.")
        elif is_new:
            self.classes_, _ = encode_labels(y)
        if self.class_weight is None:
            return Classes(self.classes_)
        codes = Classes(self.classes_).encode(y, np.dtype(np.float64))[:, 0].astype(np.intp)
        weights = weigh_classes(self.class_weight, self.classes_, codes, extras.sample_weight)
        return Classes(self.classes_, weights)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
