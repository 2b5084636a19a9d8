"""What the estimators that stand on Lloyd's algorithm share."""

from collections.abc import Callable

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.utils import Tags

from fastml._core.estimator import Estimator
from fastml._core.gate import Data, Floats, Indices, as_measured_matrix
from fastml._core.parameters import check_choice, check_flag, check_integer, check_real
from fastml._core.progress import warn_not_converged
from fastml.kernels import kmeans
from fastml.metrics import pairwise_distances

from ._seeding import SEEDERS, Dataset


class _CentreClusterer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, Estimator):  # type: ignore[misc]
    n_clusters: int
    init: str | Data | Callable[..., Data]
    max_iter: int
    tol: float
    copy_x: bool
    algorithm: str
    cluster_centers_: Floats
    _metric = "euclidean"

    def transform(self, X: Data) -> Floats:
        """The distance from each row of `X` to each centre."""
        return pairwise_distances(self._read_fitted(X)[0], self.cluster_centers_, self._metric)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)

    def _check_parameters(self) -> None:
        check_integer("n_clusters", self.n_clusters, at_least=1)
        check_integer("max_iter", self.max_iter, at_least=1)
        check_real("tol", self.tol, at_least=0)
        check_flag("copy_x", self.copy_x)
        check_choice("algorithm", self.algorithm, ("lloyd", "elkan"))
        if isinstance(self.init, str):
            check_choice("init", self.init, SEEDERS)

    def _start(self, data: Dataset, k: int, rng: np.random.RandomState) -> Floats:
        """k centres from `init`, at the scale of `data`."""
        if isinstance(self.init, str):
            return np.asarray(data.seeds(self.init, k, rng))
        given = data.seeds(self.init, k, rng) if callable(self.init) else self.init
        centres, magnitude = as_measured_matrix(given, "init", dtype=data.dtype)
        if centres.shape != (k, data.shape[1]):
            raise ValueError(
                f"The shape of init must be {(k, data.shape[1])}; got {centres.shape}."
            )
        centres, magnitude = self._in_own_space(centres, magnitude, "init")
        if magnitude * data.scale > 2.0**490:
            raise ValueError("init lies so far from the data that distances would overflow.")
        return centres.astype(np.float64) * data.scale

    def _in_own_space(self, X: Floats, magnitude: float, name: str = "X") -> tuple[Floats, float]:
        """The points as they are clustered, and their largest magnitude."""
        return X, magnitude

    def _warn_if_capped(self, best: kmeans.Clustering, rules: kmeans.Rules) -> None:
        if best.shift > rules.tolerance > 0:
            warn_not_converged(
                f"k-means reached max_iter={self.max_iter} with its centres still moving "
                f"{best.shift / rules.tolerance:.3g} times as much as tol allows."
            )


def warn_if_too_few(labels: Indices, n_clusters: int) -> None:
    if (n_found := np.count_nonzero(np.bincount(labels))) < n_clusters:
        warn_not_converged(
            f"Number of distinct clusters ({n_found}) found smaller than n_clusters "
            f"({n_clusters}). X may have too few distinct rows."
        )
