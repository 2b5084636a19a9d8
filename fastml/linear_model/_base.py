"""What all linear models share: reading data, keeping coefficients, and scoring rows."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from fastml._core.gate import (
    KERNEL_DTYPES,
    Array,
    Data,
    Floats,
    as_floats,
    as_vector,
    check_finite,
    is_sparse,
    locate,
)
from fastml._core.labels import as_labels, as_targets
from fastml._core.one_read import OneReadEstimator
from fastml._core.packing import packed
from fastml._core.parameters import check_flag
from fastml._core.scoring import RegressorMixin
from fastml.kernels import linear, primitives, runtime

FEW_VALUES = 1 << 15


class LinearModel(OneReadEstimator):
    """Scores are `X @ coef_.T + intercept_`. Those two attributes are the whole model."""

    _takes_sparse = True
    fit_intercept: bool
    warm_start: bool
    penalty_weights: Data = None
    coef_: Floats
    intercept_: Any

    def _has_intercept(self) -> bool:
        return check_flag("fit_intercept", self.fit_intercept)

    def _penalty_weights(self) -> Floats:
        if self.penalty_weights is None:
            return np.ones(self.n_features_in_)
        return as_penalty_weights(self.penalty_weights, self.n_features_in_)

    @contextmanager
    def _naming_bad_values(self, X: Any) -> Iterator[None]:
        try:
            yield
        except primitives.NotFiniteError:
            self._check_values(X)
            raise ValueError(
                "X or y has values so large that their products overflow. Rescale them."
            ) from None

    def _starts(self, shape: tuple[int, int]) -> Floats:
        """Coefficients to start from: zeros or, with `warm_start`, those of the last fit."""
        if not (check_flag("warm_start", self.warm_start) and hasattr(self, "coef_")):
            return np.zeros(shape)
        return as_start(self.coef_, "With warm_start, the last coef_", shape)

    def _adopt(self, coefs: Floats, centre: Floats, offsets: Floats, dtype: np.dtype[Any]) -> None:
        """Keep `offsets + (x - centre) @ coefs.T`. The intercept makes up for rounding `coefs`."""
        with np.errstate(over="ignore", invalid="ignore"):
            self.coef_ = coefs.astype(dtype, order="C")
            self.intercept_ = (offsets - (self.coef_ * centre).sum(axis=1)).astype(dtype)
        # A coefficient out of range reaches its intercept.
        if (np.isfinite(offsets) > np.isfinite(self.intercept_)).any():
            raise ValueError(f"The coefficients are too large for {dtype}. Rescale X or y.")

    def _scores(self, X: Data, want: int = linear.SCORES) -> Array:
        """What is wanted for each row. One output gives a vector, and its labels are signs."""
        state = self.__dict__
        is_plain = (
            type(X) is np.ndarray
            and X.shape[1:] == (state.get("n_features_in_"),)
            and 0 < X.size <= FEW_VALUES
            and X.dtype in KERNEL_DTYPES
            and X.flags.c_contiguous
            and "feature_names_in_" not in state
        )
        rows: Any = runtime.readonly(X) if is_plain else self._read(X)
        scorer = self._scorer()
        if type(scorer) is not linear.Plane:
            return self._apply(scorer, rows, want)
        if not (is_plain or (is_sparse(rows) and len(rows.data) <= FEW_VALUES)):
            return self._apply(scorer, rows, want).ravel()
        result = np.empty(rows.shape[0], rows.dtype if want == linear.SCORES else np.intp)
        fill = linear.fill_dense if is_plain else linear.fill_sparse
        stored: Any = rows if is_plain else (rows.data, rows.indices, rows.indptr)
        if not fill(stored, scorer.coefs, scorer.bias, want, result):
            self._refuse(rows)
        return result

    def _scorer(self) -> linear.Scorer:
        coefs, bias = np.asarray(self.coef_), self.intercept_
        if coefs.size != self.n_features_in_:
            return self._map()
        coefs = coefs.ravel() if coefs.dtype in KERNEL_DTYPES else coefs.astype(np.float64).ravel()
        return linear.Plane(
            coefs, float(bias if isinstance(bias, float) else np.asarray(bias).item())
        )

    @packed("coef_", "intercept_")
    def _map(self) -> linear.AffineMap:
        coefs = np.atleast_2d(as_floats(self.coef_, "coef_", dtype=np.float64))
        if coefs.shape[1:] != (self.n_features_in_,):
            raise ValueError(f"coef_ needs {self.n_features_in_} columns; got {coefs.shape}.")
        return linear.affine_map(0.0, coefs, self.intercept_)


class LinearRegressor(RegressorMixin, LinearModel):
    _takes_many_targets = True

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = self._takes_many_targets
        return tags

    def predict(self, X: Data) -> Floats:
        """The prediction for each row, with a column for each target if there are several."""
        scores = self._scores(X)
        return scores[:, None] if scores.ndim < np.ndim(self.coef_) else scores

    def _read_regression(
        self, X: Data, y: Data, sample_weight: Data, *, reset: bool = True
    ) -> tuple[linear.solvers.Regression, bool]:
        """The problem, and whether `y` is a vector."""
        rows = self._read(X, reset=reset)
        read = as_targets if self._takes_many_targets else as_labels
        targets = as_floats(read(y, rows.shape[0]), "y", dtype=np.float64)
        weights = self._read_weights(sample_weight, rows)
        try:
            check_finite(targets, "y")
        except ValueError:
            self._check_values(rows)
            raise
        Y = targets.reshape(len(targets), -1)
        return linear.solvers.Regression(rows, Y, weights, self._has_intercept()), targets.ndim == 1

    def _shape_as_target(self, is_vector: bool, keeps_row: bool = False) -> None:
        """Drop the axis of targets where scikit-learn does."""
        if len(self.coef_) == 1 and (is_vector or not keeps_row):
            self.coef_ = self.coef_[0]
        if is_vector:
            self.intercept_ = self.intercept_[0]
        if not self.fit_intercept:
            self.intercept_ = 0.0


def as_start(data: Data, name: str, shape: tuple[int, ...]) -> Floats:
    """A writable float64 copy of starting values, which may lack an axis of length 1."""
    values = as_floats(data, name, dtype=np.float64)
    if values.squeeze().shape != tuple(length for length in shape if length != 1):
        raise ValueError(f"{name} must have shape {shape} for this data; got {values.shape}.")
    check_finite(values, name)
    return values.reshape(shape).copy()


def as_penalty_weights(data: Data, n_features: int) -> Floats:
    weights = np.array(as_vector(data, "penalty_weights", n_features, dtype=np.float64))
    if weights.min() < 0:
        raise ValueError(f"penalty_weights has a negative value {locate(weights < 0)}.")
    return weights
