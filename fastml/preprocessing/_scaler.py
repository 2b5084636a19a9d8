"""Z-scores."""

from functools import partial
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_matrix, isspmatrix
from sklearn.base import OneToOneFeatureMixin, TransformerMixin

from fastml._core.estimator import all_or_nothing
from fastml._core.gate import Data, Floats, is_sparse
from fastml._core.one_read import OneReadEstimator
from fastml._core.parameters import check_flag
from fastml.kernels import linear, primitives

EPSILON = np.finfo(np.float64).eps


class StandardScaler(OneToOneFeatureMixin, TransformerMixin, OneReadEstimator):  # type: ignore[misc]
    """Subtract each column's mean, and divide by its standard deviation.

    NaN is left out when fitting, and passes through `transform`.

    Parameters
    ----------
    copy : bool, default=True
        A hint. The input is never written to.
    with_mean : bool, default=True
        Whether to subtract the mean. Sparse data needs False.
    with_std : bool, default=True
        Whether to divide by the standard deviation.

    Attributes
    ----------
    mean_ : ndarray of shape (n_features,) or None
        None if there is neither centring nor scaling.
    var_, scale_ : ndarray of shape (n_features,) or None
        The variance, and its square root or 1 for a constant column. None without `with_std`.
    n_samples_seen_ : number or ndarray of shape (n_features,)
        The count or total weight of rows: one for each column if NaN makes them differ.
    n_features_in_, feature_names_in_
        The number of columns, and their names if `X` was a frame.

    Examples
    --------
    >>> StandardScaler().fit_transform([[1, 5], [3, 5]])
    array([[-1.,  0.],
           [ 1.,  0.]])
    """

    _takes_nan = _takes_sparse = True
    _moments: tuple[Any, ...]
    var_: Floats | None
    scale_: Floats | None

    def __init__(self, *, copy: bool = True, with_mean: bool = True, with_std: bool = True) -> None:
        self.copy = copy
        self.with_mean = with_mean
        self.with_std = with_std

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = not self.with_mean
        return tags

    def fit(self, X: Data, y: Data = None, sample_weight: Data = None) -> Self:
        """Find the mean and scale of each column. `y` is ignored."""
        return self._learn(X, sample_weight, reset=True)

    def partial_fit(self, X: Data, y: Data = None, sample_weight: Data = None) -> Self:
        """Add a batch of rows to those seen so far."""
        return self._learn(X, sample_weight, reset=not hasattr(self, "_moments"))

    def transform(self, X: Data, copy: bool | None = None) -> Any:
        """The z-scores of `X`. `copy` is a hint."""
        return self._rescale(self._read(X), inverse=False)

    def inverse_transform(self, X: Data, copy: bool | None = None) -> Any:
        """Turn z-scores back into the original units. `copy` is a hint."""
        self._require_fitted()
        rows = self._as_rows(X)
        self._require_width(rows.shape[1])
        return self._rescale(rows, inverse=True)

    def _as_rows(self, X: Data) -> Any:
        if not is_sparse(X):
            return super()._as_rows(X)
        if self.with_mean:
            raise ValueError("Cannot center sparse matrices: pass with_mean=False instead.")
        rows = super()._as_rows(X)
        return csr_matrix(rows) if isspmatrix(X) else rows

    @all_or_nothing
    def _learn(self, X: Data, sample_weight: Data, *, reset: bool) -> Self:
        for name in ("copy", "with_mean", "with_std"):
            check_flag(name, getattr(self, name))
        moments = self._measure(X, sample_weight, reset=reset)
        if not reset:
            moments = primitives.Moments(*self._moments).merged(moments)
        self._moments = tuple(moments)

        seen = moments.weights[0]
        mean, variance = np.where(seen > 0, [moments.means[0], moments.variances[0]], np.nan)
        deviation = np.sqrt(variance)
        # A spread within the spacing of floats is rounding, as between 0.3 and 0.1 + 0.2.
        scale = np.where(deviation <= 2 * EPSILON * abs(mean), 1, deviation)
        self.mean_ = mean if self.with_mean or self.with_std else None
        self.var_, self.scale_ = (variance, scale) if self.with_std else (None, None)
        counts = seen.astype(np.int64 if sample_weight is None and not (seen % 1).any() else float)
        self.n_samples_seen_ = counts[0] if counts.min() == counts.max() else counts
        return self

    def _measure(self, X: Data, sample_weight: Data, *, reset: bool) -> primitives.Moments:
        rows = self._read(X, reset=reset)
        measure = (
            primitives.measure_sparse
            if is_sparse(rows)
            else partial(primitives.measure, skip_nan=True)
        )
        return self._checked(measure(rows, self._read_weights(sample_weight, rows)), rows)

    def _rescale(self, rows: Any, *, inverse: bool) -> Any:
        width = rows.shape[1]
        scale = self._by_column("scale_", width) if self.with_std else np.ones(width)
        if is_sparse(rows):
            return linear.scale_columns(rows, scale if inverse else 1 / scale)
        mean = self._by_column("mean_", width) if self.with_mean else np.zeros(width)
        result, is_valid = linear.standardise(rows, mean, scale, inverse)
        if not is_valid:
            self._refuse(rows)
        return result

    def _by_column(self, name: str, width: int) -> Floats:
        """Users set these by hand, and the kernel checks no bounds."""
        values = np.array(getattr(self, name), np.float64)
        if values.shape != (width,):
            raise ValueError(f"{name} must have shape ({width},). Call fit with these settings.")
        return values
