"""Neighbour search as an estimator."""

from typing import Any, Self

import numpy as np

from fastml._core.estimator import all_or_nothing
from fastml._core.gate import Array, Data
from fastml._core.parallel import threads_for_jobs
from fastml._core.parameters import check_flag, check_integer, check_real
from fastml.kernels import distances

from ._base import _NeighborSearch
from ._results import as_graph, as_radii, as_rows, wants_distances


class NearestNeighbors(_NeighborSearch):
    """Exact neighbour search. Every algorithm gives the same neighbours in the same order.

    Parameters
    ----------
    n_neighbors : int, default=5
    radius : float, default=1.0
    algorithm : {"auto", "kd_tree", "ball_tree", "brute"}, default="auto"
        "auto" tries a few searches on the data to see whether a tree prunes. "ball_tree" uses the
        KD-tree too.
    leaf_size : int, default=30
        Accepted for compatibility.
    metric : str, default="minkowski"
        Any metric of `fastml.metrics.pairwise_distances`.
    p : float, default=2
        The power of the Minkowski metric.
    metric_params : dict, optional
        The metric's options, such as feature weights `w`.
    n_jobs : int, optional
        The number of threads. By default, as `fastml.threads` sets it.

    Attributes
    ----------
    effective_metric_ : str
    effective_metric_params_ : dict
    n_samples_fit_ : int
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if `X` had text column names.

    Examples
    --------
    >>> NearestNeighbors(n_neighbors=2).fit([[0], [1], [5]]).kneighbors([[4]])
    (array([[1., 3.]]), array([[2, 1]]))
    """

    def __init__(
        self,
        *,
        n_neighbors: int = 5,
        radius: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: str = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.radius = radius
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs

    @all_or_nothing
    def fit(self, X: Data, y: Data = None) -> Self:
        """Index a copy of `X`, of shape (n_samples, n_features). `y` is ignored."""
        if self.radius is not None:
            check_real("radius", self.radius, at_least=0, allow_infinite=True)
        k = (
            5
            if self.n_neighbors is None
            else check_integer("n_neighbors", self.n_neighbors, at_least=1)
        )
        self._fit_points(self._read_for_fit(X)[0], k)
        return self

    def radius_neighbors(
        self,
        X: Data = None,
        radius: Data = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> Array | tuple[Array, Array]:
        """The fitted points within a radius of each row of `X`, by distance and then index.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features), optional
            By default the fitted points, and then none is its own neighbour.
        radius : float, or array-like of shape (n_queries,), optional
            By default the estimator's. Points at exactly this distance are included.
        return_distance : bool, default=True
        sort_results : bool, default=False
            Accepted for compatibility. Results are always sorted.

        Returns
        -------
        distances : object ndarray of shape (n_queries,)
            An array for each query. Only if `return_distance`.
        indices : object ndarray of shape (n_queries,)
        """
        found = self._within(X, radius)
        indices = as_rows(found, found.indices)
        return (as_rows(found, found.distances), indices) if return_distance else indices

    def radius_neighbors_graph(
        self,
        X: Data = None,
        radius: Data = None,
        mode: str = "connectivity",
        sort_results: bool = False,
    ) -> Any:
        """As `radius_neighbors`, but as a CSR matrix of ones or, by `mode`, of distances."""
        measure, (starts, indices, values) = wants_distances(mode), self._within(X, radius)
        return as_graph(
            starts, indices, values if measure else None, self.n_samples_fit_, values.dtype
        )

    def _within(self, X: Data, radius: Data) -> distances.Neighbourhoods:
        with threads_for_jobs(self.n_jobs):
            queries, dtype = self._read_queries(X)
            radii = as_radii(self.radius if radius is None else radius, "radius", len(queries))
            starts, indices, values = self._index.within(queries, radii, measure=True, sort=True)
        if X is None:
            is_other = indices != np.repeat(np.arange(len(queries)), np.diff(starts))
            starts = starts - np.searchsorted(np.flatnonzero(~is_other), starts)
            indices, values = indices[is_other], values[is_other]
        return distances.Neighbourhoods(starts, indices, values.astype(dtype, copy=False))


def kneighbors_graph(
    X: Data,
    n_neighbors: int,
    *,
    mode: str = "connectivity",
    metric: str = "minkowski",
    p: float = 2,
    metric_params: dict[str, Any] | None = None,
    include_self: bool | str = False,
    n_jobs: int | None = None,
) -> Any:
    """The graph that joins each row of `X` to its nearest rows.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
    n_neighbors : int
    mode : {"connectivity", "distance"}, default="connectivity"
        Whether to store ones or distances.
    metric, p, metric_params, n_jobs
        As for `NearestNeighbors`.
    include_self : bool or "auto", default=False
        Whether each row is its own first neighbour. "auto" means only for "connectivity".

    Returns
    -------
    scipy.sparse.csr_matrix of shape (n_samples, n_samples)

    Examples
    --------
    >>> kneighbors_graph([[0], [1], [5]], 1).toarray()
    array([[0., 1., 0.],
           [1., 0., 0.],
           [0., 1., 0.]])
    """
    measure = wants_distances(mode)
    include_self = (
        not measure if include_self == "auto" else check_flag("include_self", include_self)
    )
    n_others = check_integer("n_neighbors", n_neighbors, at_least=1) - include_self
    search = NearestNeighbors(
        n_neighbors=n_neighbors, metric=metric, p=p, metric_params=metric_params, n_jobs=n_jobs
    ).fit(X)
    if not include_self:
        return search.kneighbors_graph(mode=mode)
    # Searching for itself is not enough: among duplicates, lower rows would crowd a row out.
    n, dtype = search.n_samples_fit_, search._points.dtype
    values, indices = np.zeros((n, 1), dtype), np.arange(n)[:, None]
    if n_others:
        other_values, others = search.kneighbors(n_neighbors=n_others)
        values, indices = np.c_[values, other_values], np.c_[indices, others]
    return as_graph(np.arange(n + 1) * n_neighbors, indices, values if measure else None, n, dtype)
