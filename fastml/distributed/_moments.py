"""The estimators that need only the moments of the rows."""

from functools import partial
from typing import Self

import numpy as np

from fastml import decomposition, linear_model, preprocessing
from fastml._core.estimator import all_or_nothing
from fastml._core.gate import Data, Floats, is_lazy
from fastml._core.labels import as_targets
from fastml._core.memory import require_memory
from fastml.decomposition._dimension import as_request
from fastml.kernels import linear, primitives, runtime

from ._blocks import FAN_IN
from ._lazy import Distributed, DistributedTransformer, lazily, weighted_sums
from ._table import Table

TOO_LARGE = "X has values so large that their products overflow. Rescale it."


def _finite(moments: primitives.Moments) -> primitives.Moments:
    if not moments.is_finite():
        raise ValueError(TOO_LARGE)
    return moments


class StandardScaler(DistributedTransformer, preprocessing.StandardScaler):
    """`fastml.preprocessing.StandardScaler` for Dask arrays and frames. It fits in one pass.

    Examples
    --------
    >>> import dask.array as da
    >>> StandardScaler().fit_transform(da.from_array([[1], [3]], chunks=1)).compute()
    array([[-1.],
           [ 1.]])
    """

    inverse_transform = lazily("inverse_transform")

    def _measure(self, X: Data, sample_weight: Data, *, reset: bool) -> primitives.Moments:
        if not is_lazy(X):
            return super()._measure(X, sample_weight, reset=reset)
        table = self._table(X, None, sample_weight, reset=reset, allows_nan=True)
        return _finite(table.measure(partial(primitives.measure, skip_nan=True)))


class PCA(DistributedTransformer, decomposition.PCA):
    """`fastml.decomposition.PCA` for Dask arrays and frames, with the same parameters.

    It fits in one pass, and one or two more if small components need them. Each block gives a
    square matrix with a side for each column. `partial_fit` takes data in memory.

    Examples
    --------
    >>> import dask.array as da
    >>> PCA(1).fit(da.from_array([[0, 0], [3, 4], [6, 8]], chunks=2)).components_
    array([[0.6, 0.8]])
    """

    @all_or_nothing
    def fit(self, X: Data, y: Data = None, sample_weight: Data = None) -> Self:
        """Find the components. A weight counts as so many copies of its row; `y` is ignored."""
        if not is_lazy(X):
            return super().fit(X, y, sample_weight)
        self._check_parameters()
        table = _with_room_for_squares(self._table(X, None, sample_weight))
        try:
            axes = linear.principal.tall_axes(
                table.measure,
                linear.principal.precisions(table.dtype, table.n_columns),
                lambda: as_request(self.n_components, table.n_rows, table.n_columns),
            )
        except primitives.NotFiniteError:
            raise ValueError(TOO_LARGE) from None
        return self._adopt(axes, table.n_rows, table.dtype)

    inverse_transform, score_samples = lazily("inverse_transform"), lazily("score_samples")

    def score(self, X: Data, y: Data = None) -> float:
        """The mean of `score_samples`."""
        if not is_lazy(X):
            return super().score(X)
        total, count = weighted_sums(self.score_samples(X), None)
        return total / count


class Ridge(Distributed, linear_model.Ridge):
    """`fastml.linear_model.Ridge` for Dask arrays and frames. It fits in one pass.

    Each block gives a square matrix with a side for each column.

    Examples
    --------
    >>> import dask.array as da
    >>> Ridge(alpha=2).fit(da.from_array([[0], [1], [2]], chunks=2), [1, 3, 5]).coef_
    array([1.])
    """

    @all_or_nothing
    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Learn from the rows of `X`. `y` and the weights may be lazy or in memory."""
        if not is_lazy(X):
            return super().fit(X, y, sample_weight)
        y = y if is_lazy(y) else as_targets(y, len(y) if np.ndim(y) else 0)
        if y.ndim > 2:
            raise ValueError(f"y must be a vector or a matrix; got shape {y.shape}.")
        table = _with_room_for_squares(self._table(X, y, sample_weight))
        moments = _finite(table.measure(partial(primitives.measure, scatter=np.float64)))
        return self._fit_moments(moments, y.shape[1:], table.dtype)

    predict = lazily("predict")

    def score(self, X: Data, y: Data, sample_weight: Data = None) -> float:
        """The coefficient of determination, R², averaged over the targets."""
        if not is_lazy(X):
            return float(super().score(X, y, sample_weight))
        predictions = self.predict(X)
        table = Table(
            predictions[:, None] if predictions.ndim == 1 else predictions, y, sample_weight
        )
        moments = table.measure(_measure_errors)
        (errors, _), (_, totals) = (
            np.split(squares[0], 2)
            for squares in (moments.squares + moments.weights * moments.means**2, moments.squares)
        )
        unexplained = np.divide(errors, totals, out=np.sign(errors), where=totals > 0)
        return float(1 - unexplained.mean())


def _measure_errors(predictions: Floats, weights: Floats, beside: Floats) -> primitives.Moments:
    if predictions.shape != beside.shape:
        raise ValueError(f"y must have {predictions.shape[1]} column(s); got {beside.shape[1]}.")
    return primitives.measure(runtime.readonly(beside - predictions), weights, beside=beside)


def _with_room_for_squares(table: Table) -> Table:
    require_memory(8 * (FAN_IN + 4) * table.n_columns**2, "Merging the scatter matrices")
    return table
