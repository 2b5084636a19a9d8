"""What all neighbour estimators share: their points, an index, and the k-nearest search."""

from functools import cached_property
from typing import Any

import numpy as np

from fastml._core.estimator import Estimator
from fastml._core.gate import Data, Floats, Indices, as_measured_matrix
from fastml._core.parallel import threads_for_jobs
from fastml._core.parameters import check_choice, check_integer, check_real
from fastml._search.indexes import ALGORITHMS, Index, make_lasting_index
from fastml._search.spaces import BUILDERS, Sample, make_space, minkowski, plain_options
from fastml.kernels import distances, neighbors, runtime

from ._results import as_graph, wants_distances

MINKOWSKI_NAMES = {1: "manhattan", 2: "euclidean", np.inf: "chebyshev"}


def effective_metric(estimator: Any) -> tuple[str, dict[str, Any]]:
    """The metric's name and options, from an estimator's `metric`, `p` and `metric_params`."""
    metric = check_choice("metric", estimator.metric, BUILDERS)
    options = plain_options({} if estimator.metric_params is None else estimator.metric_params)
    if BUILDERS[metric] is not minkowski:
        return metric, options
    p = check_real("p", options.pop("p", estimator.p), above=0, allow_infinite=True)
    return (MINKOWSKI_NAMES[p], options) if p in MINKOWSKI_NAMES else (metric, options | {"p": p})


def require_given_options(metric: str, options: dict[str, Any]) -> None:
    """For a search over parts of the data, each of which would estimate a metric of its own."""
    needed = {"seuclidean": "V", "mahalanobis": "VI"}.get(metric)
    if needed and options.get(needed) is None:
        raise ValueError(f"The {metric} metric needs {needed} in metric_params.")


class _NeighborSearch(Estimator):
    algorithm: str
    leaf_size: int
    metric: str
    p: float | None
    metric_params: dict[str, Any] | None
    n_jobs: int | None
    n_neighbors: Any

    _derived: tuple[str, ...] = ("_index",)

    def _fit_points(self, X: Floats, k: int, rows: Indices | None = None) -> None:
        """Keep a copy of `X`, and index its `rows`, or all, for searches of about k neighbours."""
        check_choice("algorithm", self.algorithm, ALGORITHMS)
        check_integer("leaf_size", self.leaf_size, at_least=1)
        self.effective_metric_, self.effective_metric_params_ = effective_metric(self)
        self.n_samples_fit_ = len(X)
        with threads_for_jobs(self.n_jobs):
            self._points, self._rows, self._usual_k = runtime.copy(X), rows, k
            _ = self._index

    @cached_property
    def _index(self) -> Index:
        points, magnitude = as_measured_matrix(
            self._points if self._rows is None else self._points[self._rows]
        )
        space = make_space(
            self.effective_metric_, self.effective_metric_params_, Sample((points,), magnitude)
        )
        return make_lasting_index(space, points, self.algorithm, self._usual_k)

    @property
    def _k(self) -> Any:
        return self.n_neighbors

    @property
    def _n_points(self) -> int:
        return self._index.n_points

    def _read_queries(self, X: Data) -> tuple[Floats, np.dtype[Any]]:
        """`X`, or the fitted points, ready for the index; and the dtype of their distances."""
        self._require_fitted()
        X, magnitude = as_measured_matrix(self._points) if X is None else self._read_fitted(X)
        return self._index.embed(X, magnitude), np.promote_types(X.dtype, self._points.dtype)

    def _check_k(self, k: object, excludes_self: bool) -> int:
        k, n_points = check_integer("n_neighbors", k, at_least=1), self._n_points
        if k > n_points - excludes_self:
            raise ValueError(
                f"n_neighbors is {k}, but there are only {n_points - excludes_self} samples to "
                f"choose from (n_samples = {n_points})."
            )
        return k

    def _search(
        self, queries: Floats, k: int, dtype: Any, first_row: int | None
    ) -> distances.Neighbours:
        """If the queries are the fitted rows from `first_row` on, each leaves itself out."""
        found = self._index.nearest(queries, k + (first_row is not None), dtype)
        if self._rows is not None:
            found = found._replace(indices=self._rows[found.indices])
        if first_row is None:
            return found
        return neighbors.without_self(found, np.arange(first_row, first_row + len(queries)))

    def kneighbors(
        self, X: Data = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> tuple[Floats, Indices] | Indices:
        """The nearest fitted points to each row of `X`, nearest first, ties to the lowest index.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features), optional
            By default the fitted points, and then none is its own neighbour.
        n_neighbors : int, optional
            By default the estimator's.
        return_distance : bool, default=True

        Returns
        -------
        distances : ndarray of shape (n_queries, n_neighbors)
            Only if `return_distance`.
        indices : ndarray of shape (n_queries, n_neighbors)
        """
        with threads_for_jobs(self.n_jobs):
            queries, dtype = self._read_queries(X)
            k = self._check_k(self._k if n_neighbors is None else n_neighbors, X is None)
            found = self._search(queries, k, dtype, 0 if X is None else None)
        return (found.distances, found.indices) if return_distance else found.indices

    def kneighbors_graph(
        self, X: Data = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Any:
        """As `kneighbors`, but as a sparse matrix.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features), optional
        n_neighbors : int, optional
        mode : {"connectivity", "distance"}, default="connectivity"
            Whether to store ones or distances. A distance of zero is stored explicitly.

        Returns
        -------
        scipy.sparse.csr_matrix of shape (n_queries, n_samples_fit_)
        """
        measure, (values, indices) = wants_distances(mode), self.kneighbors(X, n_neighbors)
        starts = np.arange(0, indices.size + 1, indices.shape[1])
        return as_graph(
            starts, indices, values if measure else None, self.n_samples_fit_, values.dtype
        )
