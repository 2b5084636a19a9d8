"""The KD-tree as a plain index, outside the estimator protocol."""

from typing import Any, ClassVar

import numpy as np

from fastml._core.gate import Array, Data, Floats, Indices, as_measured_matrix
from fastml._core.parameters import check_choice, check_integer
from fastml._core.persistence import Persistent
from fastml._search.indexes import TreeIndex
from fastml._search.spaces import BUILDERS, Sample, make_space, plain_options
from fastml.kernels import kdtree, runtime

from ._results import as_graph, as_radii, as_rows, wants_distances


class KDTree(Persistent):
    """An exact index for points of few dimensions. It keeps its own copy of them.

    Distances are compared in float64, and ties go to the lowest index. They are returned as
    float32 if both the tree's points and the queries are.

    Parameters
    ----------
    X : array-like of shape (n_points, n_features)
    leaf_size : int, default=40
        Accepted for compatibility. Leaves always hold 32 points.
    metric : str, default="minkowski"
        One of `valid_metrics`: any metric of `fastml.metrics.pairwise_distances` but "hamming".
    **options
        The metric's options, such as `p` and `w`.

    Examples
    --------
    >>> tree = KDTree([[0, 0], [3, 4], [6, 8]])
    >>> tree.query([[3, 5]], k=2, return_distance=False)
    array([[1, 2]])
    >>> tree.query_radius([[0, 0]], r=5, count_only=True)
    array([2])
    """

    valid_metrics: ClassVar = [name for name in BUILDERS if name != "hamming"]
    _derived = ("_index",)

    def __init__(
        self, X: Data, leaf_size: int = 40, metric: str = "minkowski", **options: Any
    ) -> None:
        check_integer("leaf_size", leaf_size, at_least=1)
        self._metric = check_choice("metric", metric, self.valid_metrics)
        self._options = plain_options(options)
        self._build(X)

    def _build(self, X: Data) -> None:
        X, magnitude = as_measured_matrix(X)
        space = make_space(self._metric, self._options, Sample((X,), magnitude))
        points = space.embed(X)
        self._index = TreeIndex(space, points)
        # The tree itself holds the points, unless the metric mapped them.
        self._points = None if points is X else X.copy()
        self._n_features, self._dtype = X.shape[1], X.dtype

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_points": self.data}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._build(self._points)

    @property
    def data(self) -> Floats:
        """The points, in their original order. Each access copies them: keep the result."""
        points = kdtree.original_points(self._index.tree) if self._points is None else self._points
        return runtime.readonly(points)

    def query(
        self,
        X: Data,
        k: int = 1,
        return_distance: bool = True,
        dualtree: bool = False,
        breadth_first: bool = False,
        sort_results: bool = True,
    ) -> tuple[Floats, Indices] | Indices:
        """The k nearest points to each row of `X`, nearest first.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features)
        k : int, default=1
        return_distance : bool, default=True
        dualtree, breadth_first, sort_results : bool
            Accepted for compatibility. They change nothing.

        Returns
        -------
        distances : ndarray of shape (n_queries, k)
            Only if `return_distance`.
        indices : ndarray of shape (n_queries, k)
        """
        queries, dtype = self._read(X)
        if (k := check_integer("k", k, at_least=1)) > self._index.n_points:
            raise ValueError(f"k is {k}, but the tree has only {self._index.n_points} points.")
        distances, indices = self._index.nearest(queries, k, dtype)
        return (distances, indices) if return_distance else indices

    def query_radius(
        self,
        X: Data,
        r: Data,
        return_distance: bool = False,
        count_only: bool = False,
        sort_results: bool = False,
    ) -> Array | tuple[Array, Array]:
        """The points at distance `r` or less from each row of `X`.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features)
        r : float, or array-like of shape (n_queries,)
        return_distance : bool, default=False
        count_only : bool, default=False
            Return only how many there are.
        sort_results : bool, default=False
            Order them by distance, then index. Otherwise they come in the tree's order.

        Returns
        -------
        indices : object ndarray of shape (n_queries,)
            An array for each query. With `count_only`, an integer for each instead.
        distances : object ndarray of shape (n_queries,)
            Only if `return_distance`.
        """
        queries, dtype = self._read(X)
        radii = as_radii(r, "r", len(queries))
        if count_only:
            if return_distance:
                raise ValueError("count_only and return_distance cannot both be True.")
            return self._index.count_within(queries, radii)
        found = self._index.within(queries, radii, measure=return_distance, sort=sort_results)
        indices = as_rows(found, found.indices)
        if return_distance:
            return indices, as_rows(found, found.distances.astype(dtype, copy=False))
        return indices

    def radius_graph(
        self, X: Data, r: Data, mode: str = "connectivity", sort_results: bool = False
    ) -> Any:
        """As `query_radius`, but as one sparse matrix, with no Python object for each row.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features)
        r : float, or array-like of shape (n_queries,)
        mode : {"connectivity", "distance"}, default="connectivity"
            Whether to store ones or distances. A distance of zero is stored explicitly.
        sort_results : bool, default=False
            Order each row's entries by distance, then index.

        Returns
        -------
        scipy.sparse.csr_matrix of shape (n_queries, n_points)
        """
        (queries, dtype), measure = self._read(X), wants_distances(mode)
        radii = as_radii(r, "r", len(queries))
        found = self._index.within(queries, radii, measure=measure, sort=sort_results)
        values = found.distances if measure else None
        return as_graph(found.starts, found.indices, values, self._index.n_points, dtype)

    def _read(self, X: Data) -> tuple[Floats, np.dtype[Any]]:
        """The queries, ready for the index, and the dtype of their distances."""
        X, magnitude = as_measured_matrix(X)
        if X.shape[1] != self._n_features:
            raise ValueError(f"X has {X.shape[1]} columns, but the tree has {self._n_features}.")
        return self._index.embed(X, magnitude), np.promote_types(X.dtype, self._dtype)
