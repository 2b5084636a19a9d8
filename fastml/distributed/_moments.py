"""The estimators that need only the moments of the rows."""

from functools import partial
from typing import Self

from fastml import decomposition, preprocessing
from fastml._core.estimator import all_or_nothing
from fastml._core.gate import Data, is_lazy
from fastml._core.memory import require_memory
from fastml.decomposition._dimension import as_request
from fastml.kernels import linear, primitives

from ._blocks import FAN_IN
from ._lazy import DistributedTransformer, lazily, weighted_sums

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
        table = self._table(X, None, sample_weight)
        require_memory(_square_bytes(table.n_columns), "Merging the scatter matrices")
        try:
            axes = linear.principal.tall_axes(
                table.measure,
                linear.principal.precisions(table.dtype, table.n_columns),
                lambda: as_request(self.n_components, table.n_rows, table.n_columns),
            )
        except linear.principal.NotFiniteError:
            raise ValueError(TOO_LARGE) from None
        return self._adopt(axes, table.n_rows, table.dtype)

    inverse_transform, score_samples = lazily("inverse_transform"), lazily("score_samples")

    def score(self, X: Data, y: Data = None) -> float:
        """The mean of `score_samples`."""
        if not is_lazy(X):
            return super().score(X)
        total, count = weighted_sums(self.score_samples(X), None)
        return total / count


def _square_bytes(side: int) -> int:
    return 8 * (FAN_IN + 4) * side**2
