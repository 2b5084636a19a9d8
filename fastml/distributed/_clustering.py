"""k-means and Gaussian mixtures on Dask."""

from typing import Self

from fastml import cluster, mixture
from fastml._core.estimator import all_or_nothing
from fastml._core.gate import Data, is_lazy
from fastml.cluster._kmeans import directions
from fastml.cluster._seeding import Dataset

from ._dataset import Spread
from ._lazy import Distributed, DistributedTransformer, answer_lazily, lazily, weighted_sums


class KMeans(DistributedTransformer, cluster.KMeans):
    """`fastml.cluster.KMeans` for Dask arrays and frames, with the same parameters and attributes.

    On Dask input, `init="k-means++"` is its parallel form, k-means||. `refine`, and a function as
    `init`, are refused. `labels_` is a lazy array, which stands for the data and is not pickled.

    Examples
    --------
    >>> import dask.array as da
    >>> X = da.from_array([[0], [1], [10], [11]], chunks=2)
    >>> model = KMeans(2, init=[[0], [1]]).fit(X)
    >>> model.cluster_centers_.ravel(), model.predict(X).compute().tolist()
    (array([ 0.5, 10.5]), [0, 0, 1, 1])
    """

    @all_or_nothing
    def fit(self, X: Data, y: Data = None, sample_weight: Data = None) -> Self:
        """Find the centres, in one pass a step."""
        if not is_lazy(X):
            return super().fit(X, y, sample_weight)
        self._check_parameters()
        if self.refine:
            raise ValueError("refine is not supported on Dask input.")
        embed = directions if self._metric == "cosine" else None
        self._cluster(Spread(self._table(X, None, sample_weight, embed=embed), self.n_clusters))
        self.labels_ = self.predict(X)
        return self

    predict = lazily("predict")

    def score(self, X: Data, y: Data = None, sample_weight: Data = None) -> float:
        """Minus the inertia of `X` around the fitted centres."""
        if not is_lazy(X):
            return super().score(X, y, sample_weight)
        return -weighted_sums(answer_lazily(self, "_losses", X), sample_weight)[0]

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in super().__getstate__().items() if not is_lazy(value)}


class GaussianMixture(Distributed, mixture.GaussianMixture):
    """`fastml.mixture.GaussianMixture` for Dask arrays and frames, with the same parameters.

    On Dask input, starts that use k-means++ use its parallel form, k-means||.

    Examples
    --------
    >>> import dask.array as da
    >>> X = da.from_array([[0], [2], [100], [104]], chunks=3)
    >>> sorted(GaussianMixture(2, random_state=0).fit(X).means_.ravel().round(6).tolist())
    [1.0, 102.0]
    """

    predict, predict_proba = lazily("predict"), lazily("predict_proba")
    score_samples = lazily("score_samples")

    def _read_dataset(self, X: Data, sample_weight: Data, *, reset: bool) -> Dataset:
        if not is_lazy(X):
            return super()._read_dataset(X, sample_weight, reset=reset)
        return Spread(self._table(X, None, sample_weight, reset=reset), max(2, self.n_components))

    def _likelihood(self, X: Data, sample_weight: Data) -> tuple[float, float]:
        if not is_lazy(X):
            return super()._likelihood(X, sample_weight)
        return weighted_sums(answer_lazily(self, "_log_densities", X), sample_weight)
