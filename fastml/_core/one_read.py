"""Bases for estimators whose kernels check the data in the same read that uses it."""

from typing import Any, NoReturn

import numpy as np

from fastml.kernels import linear, primitives, runtime

from .gate import (
    Array,
    Data,
    Floats,
    Indices,
    as_array,
    as_unchecked_matrix,
    as_vector,
    as_weights,
    check_finite,
    is_sparse,
)
from .labels import as_labels, encode_labels
from .packing import PackingEstimator
from .scoring import ClassifierMixin
from .sparse import as_dense_or_csr

CONVERTED_WHOLE = 1 << 15  # Larger tables go to the kernels in any order and dtype, uncopied.


def as_priors(priors: Data, name: str, n_classes: int) -> Floats:
    """One non-negative number for each class, not all zero."""
    if np.shape(priors) != (n_classes,):
        raise ValueError(
            f"Number of priors must match number of classes: {name} needs {n_classes}."
        )
    return np.array(as_weights(as_vector(priors, name, n_classes), n_classes, name))


def log_or_minus_infinity(values: Floats) -> Floats:
    with np.errstate(divide="ignore"):
        return np.log(values)


class OneReadEstimator(PackingEstimator):
    """Hands unchecked rows to a kernel, and looks for the cause only if the kernel objects."""

    _takes_nan = False
    _takes_sparse = False

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan, tags.input_tags.sparse = self._takes_nan, self._takes_sparse
        if tags.transformer_tags is not None:
            tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _as_rows(self, X: Data) -> Any:
        if self._takes_sparse and is_sparse(X):
            return as_dense_or_csr(X, allow_nan=self._takes_nan)[0]
        table = X if type(X) is np.ndarray else as_array(X, "X")
        if table.dtype.kind not in "fiub":
            return as_unchecked_matrix(X)
        if table.size > CONVERTED_WHOLE and table.ndim == 2 and table.itemsize <= 8:
            return runtime.readonly(table)
        return as_unchecked_matrix(table)

    def _check_values(self, X: Any) -> None:
        """Name the first bad value. The gate has already done so for sparse data."""
        if not is_sparse(X) and X.dtype.kind == "f":
            check_finite(as_unchecked_matrix(X), "X", allow_nan=self._takes_nan)

    def _read(self, X: Data, *, reset: bool = False) -> Any:
        """`X` as a matrix or CSR array, with the columns seen before unless `reset`."""
        if not reset:
            self._require_fitted()
        self._read_names(X, reset=reset)
        rows = self._as_rows(X)
        if reset:
            self.n_features_in_ = rows.shape[1]
        self._require_width(rows.shape[1])
        return rows

    def _read_weights(self, sample_weight: Data, X: Any) -> Floats:
        if sample_weight is None:
            return primitives.UNWEIGHTED
        weights = as_weights(sample_weight, X.shape[0])
        # Kernels pass over rows of zero weight.
        if not (
            weights.all()
            or is_sparse(X)
            or primitives.measure(X, skip_nan=self._takes_nan).is_finite()
        ):
            self._check_values(X)
        return weights

    def _refuse(self, X: Any) -> NoReturn:
        """Name what a kernel objected to."""
        self._check_values(X)
        raise ValueError("X has values so large that their products overflow. Rescale it.")

    def _checked(self, moments: primitives.Moments, X: Any) -> primitives.Moments:
        if not moments.is_finite():
            self._refuse(X)
        return moments

    def _apply(self, model: linear.Scorer, X: Any, want: int = linear.SCORES) -> Array:
        result, is_valid = linear.score(model, X, want)
        if not is_valid:
            self._refuse(X)
        return result


class LabelledEstimator(OneReadEstimator):
    """Reads class labels, all at once or in batches."""

    classes_: Array

    def _read_labelled(
        self, X: Data, y: Data, sample_weight: Data, *, reset: bool, classes: Data = None
    ) -> tuple[Any, Floats, Indices]:
        """The rows, weights and class codes. `reset` sets `classes_`, from `classes` or `y`."""
        rows = self._read(X, reset=reset)
        found, codes = encode_labels(as_labels(y, rows.shape[0]))
        if classes is not None:
            classes = encode_labels(as_labels(classes, len(classes)))[0]
            if not (reset or np.array_equal(classes, self.classes_)):
                raise ValueError(f"classes={classes} is not the same as before: {self.classes_}.")
        if reset:
            self.classes_ = found if classes is None else classes
        if self.classes_ is not found:
            codes = runtime.readonly(self._positions_of(found)[codes])
        return rows, self._read_weights(sample_weight, rows), codes

    def _positions_of(self, labels: Array) -> Indices:
        positions = {label: code for code, label in enumerate(self.classes_.tolist())}
        if unknown := [label for label in labels.tolist() if label not in positions]:
            raise ValueError(
                f"y has labels {unknown[:10]} that are not in classes={self.classes_}."
            )
        return np.array([positions[label] for label in labels.tolist()], np.int32)

    def _is_first_batch(self, classes: Data) -> bool:
        is_first = not hasattr(self, "classes_")
        if is_first and classes is None:
            raise ValueError("classes must be passed on the first call to partial_fit.")
        return is_first


class ScoringClassifier(ClassifierMixin, LabelledEstimator):
    """A classifier whose scores are log probabilities, up to a constant for each row."""

    def _scorer(self) -> linear.Scorer:
        raise NotImplementedError

    def predict(self, X: Data) -> Array:
        """The likeliest class of each row. Ties go to the first in `classes_`."""
        codes = self._score(X, linear.LABELS)
        return self.classes_.take(codes)

    def predict_proba(self, X: Data) -> Floats:
        """The probability of each class, of shape (n_samples, n_classes)."""
        return self._score(X, linear.PROBABILITIES)

    def predict_log_proba(self, X: Data) -> Floats:
        """The logarithm of `predict_proba`, exact even where that rounds to zero."""
        return self._score(X, linear.LOG_PROBABILITIES)

    def _score(self, X: Data, want: int) -> Array:
        rows = self._read(X)
        return self._apply(self._scorer(), rows, want)
