"""The base of every estimator, on scikit-learn's public protocol."""

import functools
from collections.abc import Callable
from typing import Any, cast
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import DTypeLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from .gate import Data, Floats, as_measured_matrix, refuse_lazy
from .persistence import Persistent

# scikit-learn reads them from the signature at each call, which can outlast a small fit.
_parameter_names: WeakKeyDictionary[type, list[str]] = WeakKeyDictionary()


class Estimator(Persistent, BaseEstimator):  # type: ignore[misc]
    """Passes `X` through the gate, and holds its columns to those seen in `fit`.

    Both methods return the matrix and its largest magnitude.
    """

    n_features_in_: int

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters by name, and with `deep` those of the estimators among them."""
        if (names := _parameter_names.get(type(self))) is None:
            names = _parameter_names[type(self)] = list(super().get_params(deep=False))
        plain = {name: getattr(self, name) for name in names}
        is_nested = deep and any(hasattr(value, "get_params") for value in plain.values())
        return dict(super().get_params(deep)) if is_nested else plain

    def _read_for_fit(self, X: Data, dtype: DTypeLike | None = None) -> tuple[Floats, float]:
        matrix, magnitude = as_measured_matrix(X, dtype=dtype)
        self._read_names(X, reset=True)
        self.n_features_in_ = matrix.shape[1]
        return matrix, magnitude

    def _read_fitted(self, X: Data, dtype: DTypeLike | None = None) -> tuple[Floats, float]:
        self._require_fitted()
        self._read_names(X, reset=False)
        matrix, magnitude = as_measured_matrix(X, dtype=dtype)
        self._require_width(matrix.shape[1])
        return matrix, magnitude

    def _read_names(self, X: Data, *, reset: bool) -> None:
        """Keep or check the columns' names. `validate_data` can outlast a small prediction."""
        fitted = getattr(self, "feature_names_in_", None)
        columns: Any = getattr(X, "columns", None)
        if fitted is None:
            if columns is None or getattr(columns, "dtype", None) == np.int64:  # Mere positions.
                return
        elif not reset:
            names = columns.tolist() if hasattr(columns, "tolist") else columns
            if isinstance(names, list) and names == fitted.tolist():
                return
        refuse_lazy(X, "X")
        validate_data(self, X, reset=reset, skip_check_array=True, ensure_2d=False)

    def _require_width(self, n_features: int) -> None:
        if n_features != self.n_features_in_:
            raise ValueError(
                f"X has {n_features} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )

    def _require_fitted(self) -> None:
        if not hasattr(self, "n_features_in_"):
            check_is_fitted(self, "n_features_in_")


def all_or_nothing[F: Callable[..., Any]](fit: F) -> F:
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
