"""Exact search over reference points that are spread across workers."""

from functools import partial
from typing import Any, Self

import dask
import numpy as np
from sklearn.base import clone

from fastml import neighbors
from fastml._core.estimator import all_or_nothing
from fastml._core.gate import Data, Floats, Indices, as_floats, as_matrix, is_lazy
from fastml.kernels import distances
from fastml.kernels import neighbors as kernels
from fastml.neighbors._base import effective_metric, require_given_options

from ._blocks import (
    blocks_of,
    delay,
    example_row,
    in_task,
    lengths_of,
    merge_in_order,
    merge_tree,
    stack,
)
from ._lazy import Distributed


class Part:
    """A block's own one-machine search, or None if it has no rows."""

    def __init__(self, prototype: Any, dtype: Any, index: int, block: Data) -> None:
        self.index, self.n_points, self.search = index, len(block), None
        if len(block):
            with in_task(index):
                self.search = clone(prototype).fit(as_floats(block, "X", dtype=dtype))

    def __sizeof__(self) -> int:
        return 0 if self.search is None else 3 * self.search._points.nbytes

    def nearest(self, first_row: int, queries: Floats, k: int) -> distances.Neighbours | None:
        if self.search is None:
            return None
        with in_task(self.index):
            if not len(queries):
                return distances.empty_neighbours(0, min(k, self.n_points), np.float64)
            embedded, _ = self.search._read_queries(queries)
            found = self.search._search(embedded, min(k, self.n_points), np.float64, None)
        return distances.Neighbours(found.distances, found.indices + first_row)

    def within(self, first_row: int, queries: Floats, radius: Data) -> Any:
        if self.search is None:
            return None
        with in_task(self.index):
            found = self.search._within(queries, radius)
        return found._replace(indices=found.indices + first_row)


def _merge_nearest(
    k: int, a: distances.Neighbours, b: distances.Neighbours
) -> distances.Neighbours:
    """A stable sort leaves ties with the earlier block, and so with the lowest index."""
    lengths, indices = np.hstack((a.distances, b.distances)), np.hstack((a.indices, b.indices))
    order = np.argsort(lengths, axis=1, kind="stable")[:, :k]
    return distances.Neighbours._make(np.take_along_axis(x, order, 1) for x in (lengths, indices))


def _merge_within(a: Any, b: Any) -> distances.Neighbourhoods:
    owners = np.concatenate(
        [np.arange(len(x.starts) - 1).repeat(np.diff(x.starts)) for x in (a, b)]
    )
    indices, lengths = np.r_[a.indices, b.indices], np.r_[a.distances, b.distances]
    order = np.lexsort((lengths, owners))
    return distances.Neighbourhoods(a.starts + b.starts, indices[order], lengths[order])


def _read_block(index: int, block: Data) -> Floats:
    with in_task(index):
        return as_matrix(block) if len(block) else np.empty(block.shape)


def _finish(
    found: distances.Neighbours, first_own: int | None, dtype: Any
) -> tuple[Floats, Indices]:
    if first_own is not None:
        found = distances.Neighbours._make(map(np.array, found))  # It is changed in place.
        found = kernels.without_self(found, first_own + np.arange(len(found.indices)))
    return found.distances.astype(dtype), found.indices


class NearestNeighbors(Distributed, neighbors.NearestNeighbors):
    """`fastml.neighbors.NearestNeighbors` over reference points in a Dask array or frame.

    Each block gets its own index, which stays on the workers. A search asks every block, and merges
    their answers. Indices count rows across all blocks, and ties go to the lowest.

    `kneighbors` is lazy for Dask queries, and for `X=None`. The other methods take queries in
    memory. "seuclidean" and "mahalanobis" need their `V` or `VI`. The model is the data on the
    cluster, so it does not pickle.

    Examples
    --------
    >>> import dask.array as da
    >>> search = NearestNeighbors(n_neighbors=2).fit(da.from_array([[0], [1], [5]], chunks=2))
    >>> search.kneighbors([[4]])
    (array([[1., 3.]]), array([[2, 1]]))
    """

    _derived = (*neighbors.NearestNeighbors._derived, "_parts", "_reference")

    @all_or_nothing
    def fit(self, X: Data, y: Data = None) -> Self:
        """Index each block of `X`. `y` is ignored."""
        if not is_lazy(X):
            return super().fit(X)
        self._dtype = self._read_for_fit(example_row(X))[0].dtype
        self.effective_metric_, self.effective_metric_params_ = effective_metric(self)
        require_given_options(self.effective_metric_, self.effective_metric_params_)
        prototype = neighbors.NearestNeighbors(**self.get_params()).set_params(n_jobs=None)
        build = delay(partial(Part, prototype, self._dtype), "index")
        self._parts = dask.persist(*(build(*numbered) for numbered in enumerate(blocks_of(X))))
        self._lengths = dask.compute(*(part.n_points for part in self._parts))
        self._reference, self.n_samples_fit_ = X, sum(self._lengths)
        if not self.n_samples_fit_:
            raise ValueError("X has no rows.")
        return self

    def kneighbors(
        self, X: Data = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """The nearest reference points to each row of `X`, nearest first.

        Parameters
        ----------
        X : array-like or Dask collection of shape (n_queries, n_features), optional
            By default the reference points, and then none is its own neighbour.
        n_neighbors : int, optional
        return_distance : bool, default=True

        Returns
        -------
        distances, indices : arrays of shape (n_queries, n_neighbors)
            Or the indices alone. Compute both in one `dask.compute`, to search once.
        """
        if not hasattr(self, "_parts"):
            return super().kneighbors(X, n_neighbors, return_distance)
        k = self._check_k(self._k if n_neighbors is None else n_neighbors, X is None)
        if X is None or is_lazy(X):
            found = self._search_lazily(X, k)
        else:
            queries, _ = self._read_fitted(X)
            shipped = dask.delayed(queries, pure=False)
            found = self._nearest(shipped, k, None, queries.dtype).compute()
        return found if return_distance else found[1]

    def kneighbors_graph(
        self, X: Data = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Any:
        """As `kneighbors` for queries in memory, but as a sparse matrix."""
        self._require_queries_in_memory(X)
        return super().kneighbors_graph(X, n_neighbors, mode)

    def __getstate__(self) -> dict[str, Any]:
        if hasattr(self, "_parts"):
            raise TypeError("This search's points are on a cluster, so it cannot be pickled.")
        return super().__getstate__()

    @property
    def _n_points(self) -> int:
        return self.n_samples_fit_

    def _ask_all(self, question: Any, merge: Any, *arguments: Any) -> Any:
        starts, ask = np.cumsum([0, *self._lengths]).tolist(), delay(question, "search")
        answers = [ask(*placed, *arguments) for placed in zip(self._parts, starts, strict=False)]
        merge = partial(merge_in_order, merge)
        return delay(merge, "merge")(*merge_tree(merge, answers))

    def _nearest(self, queries: Any, k: int, first_own: int | None, dtype: Any) -> Any:
        k += first_own is not None
        found = self._ask_all(Part.nearest, partial(_merge_nearest, k), queries, k)
        return dask.delayed(_finish)(found, first_own, np.promote_types(dtype, self._dtype))

    def _search_lazily(self, X: Data, k: int) -> tuple[Any, Any]:
        queries = self._reference if X is None else X
        dtype = np.promote_types(self._read_fitted(example_row(queries))[0].dtype, self._dtype)
        lengths = self._lengths if X is None else lengths_of(X)
        firsts = np.cumsum([0, *lengths]).tolist() if X is None else [None] * len(lengths)
        found = [
            self._nearest(dask.delayed(_read_block)(index, block), k, firsts[index], dtype)
            for index, block in enumerate(blocks_of(queries))
        ]
        return (
            stack([each[0] for each in found], lengths, np.empty((0, k), dtype)),
            stack([each[1] for each in found], lengths, np.empty((0, k), np.int64)),
        )

    def _within(self, X: Data, radius: Data) -> distances.Neighbourhoods:
        if not hasattr(self, "_parts"):
            return super()._within(X, radius)
        self._require_queries_in_memory(X)
        shipped = dask.delayed(self._read_fitted(X)[0], pure=False)
        radius = self.radius if radius is None else radius
        return distances.Neighbourhoods(
            *self._ask_all(Part.within, _merge_within, shipped, radius).compute()
        )

    def _require_queries_in_memory(self, X: Data) -> None:
        if hasattr(self, "_parts") and (X is None or is_lazy(X)):
            raise TypeError(
                "This result is not lazy, so it needs queries in memory. See kneighbors."
            )
