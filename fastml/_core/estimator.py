"""The base of every estimator, on scikit-learn's public protocol."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import DTypeLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from .gate import Data, Floats, as_measured_matrix
from .persistence import Persistent

F = TypeVar("F", bound=Callable[..., Any])


class Estimator(Persistent, BaseEstimator):  # type: ignore[misc]
    """Passes `X` through the gate, and holds its columns to those seen in `fit`.

    Both methods return the matrix and its largest magnitude.
    """

    n_features_in_: int

    def _read_for_fit(self, X: Data, dtype: DTypeLike | None = None) -> tuple[Floats, float]:
        matrix, magnitude = as_measured_matrix(X, dtype=dtype)
        if self._names_matter(X):
            validate_data(self, X, reset=True, skip_check_array=True)
        self.n_features_in_ = matrix.shape[1]
        return matrix, magnitude

    def _read_fitted(self, X: Data, dtype: DTypeLike | None = None) -> tuple[Floats, float]:
        self._require_fitted()
        if self._names_matter(X):
            validate_data(self, X, reset=False, skip_check_array=True, ensure_2d=False)
        matrix, magnitude = as_measured_matrix(X, dtype=dtype)
        self._require_width(matrix.shape[1])
        return matrix, magnitude

    def _require_width(self, n_features: int) -> None:
        if n_features != self.n_features_in_:
            raise ValueError(
                f"X has {n_features} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )

    def _require_fitted(self) -> None:
        if not hasattr(self, "n_features_in_"):
            check_is_fitted(self, "n_features_in_")

    def _names_matter(self, X: Data) -> bool:
        """`validate_data` takes longer than a small prediction, so plain arrays go past it."""
        return hasattr(self, "feature_names_in_") or not isinstance(X, np.ndarray | list)


def all_or_nothing(fit: F) -> F:
    """Decorate a method that fits: if it fails or is interrupted, the estimator stays as it was.

    The method must replace fitted arrays, not write into them.
    """

    @functools.wraps(fit)
    def guarded(self: Estimator, *args: Any, **kwargs: Any) -> Any:
        before = dict(vars(self))
        try:
            self.__dict__ = {name: before[name] for name in before if name not in self._derived}
            return fit(self, *args, **kwargs)
        except BaseException:
            self.__dict__ = before
            raise

    return cast(F, guarded)
