"""From points, or a user's matrix, to a graph."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastml._core.gate import Floats, Indices, is_sparse
from fastml._core.memory import require_memory
from fastml._core.progress import warn
from fastml._search.indexes import Index, make_index
from fastml._search.spaces import Sample, euclidean
from fastml.kernels import distances, graph, primitives, runtime

type Graph = graph.SparseGraph | graph.DenseGraph

# Peak use while a graph is built and solved.
BYTES_A_NEIGHBOUR = 100
LARGEST_FOR_RBF = 2.0**500


class RowGraph(NamedTuple):
    """A graph in which several rows may share a node."""

    links: Graph
    nodes: Indices
    """Each row's node."""
    rows: Indices
    """Each node's first row."""


def row_by_row(links: Graph) -> RowGraph:
    return RowGraph(links, np.arange(links.n_nodes), np.arange(links.n_nodes))


def index_of(X: Floats, k: int, n_queries: float = np.inf) -> Index:
    X = runtime.readonly(X)
    return make_index(
        euclidean(Sample((X,), primitives.largest_magnitude(X))), X, "auto", k, n_queries
    )


def lazy_index(X: Floats, rows: Indices, k: int) -> Callable[[], Index]:
    """Many models never predict, so the index of their nodes is built at the first call."""
    return functools.cache(lambda: index_of(X if len(rows) == len(X) else X[rows], k))


def neighbour_graph(X: Floats, k: int, one_way: float) -> RowGraph:
    """Link each distinct row to its k nearest, itself included. See `graph.from_lists`.

    If copies were nodes too, any row with k of them would be cut off from all the rest.
    """
    n, k = len(X), min(k, len(X))
    require_memory(BYTES_A_NEIGHBOUR * n * k, f"A graph of {k:,} neighbours of {n:,} rows")
    lists = index_of(X, k).nearest(X, k, X.dtype).indices
    is_first = lists[:, 0] == np.arange(n)  # Ties go to the lowest row.
    if is_first.all():
        return row_by_row(graph.from_lists(lists, one_way))
    rows, nodes = np.flatnonzero(is_first), (np.cumsum(is_first) - 1).take(lists[:, 0])
    k, X = min(k, len(rows)), X.take(rows, axis=0)
    lists = lists[:, :k].take(rows, axis=0)
    again, lists = np.flatnonzero(~is_first.take(lists).all(axis=1)), nodes.take(lists)
    if len(again):
        queries = runtime.readonly(X.take(again, axis=0))
        lists[again] = index_of(X, k, len(again)).nearest(queries, k, X.dtype).indices
    return RowGraph(graph.from_lists(lists, one_way), nodes, rows)


def squared_distances(X: Floats, Y: Floats) -> Floats:
    if max(map(primitives.largest_magnitude, (X, Y))) > LARGEST_FOR_RBF:
        raise ValueError("X holds values whose squared distances would overflow.")
    out = runtime.aligned_empty((len(X), len(Y)), np.float64)
    distances.pairwise(distances.SquaredEuclidean(), X, Y, out)
    return out


def rbf_graph(X: Floats, gamma: float) -> graph.DenseGraph:
    require_memory(16 * len(X) ** 2, f"An RBF graph of {len(X):,} rows")
    points = runtime.readonly(X.astype(np.float64, copy=False))
    weights = squared_distances(points, points)
    graph.fade(weights, gamma)
    np.fill_diagonal(weights, 0)
    return graph.DenseGraph(weights)


def given_graph(matrix: Any) -> Graph:
    """From a float64 array or CSR array of affinities that has passed the gate."""
    require_square(matrix)
    if not is_sparse(matrix):
        require_memory(24 * matrix.size, f"A dense graph of {len(matrix):,} rows")
    else:
        matrix = matrix.copy()  # SciPy sorts indices in place.
    if (least := matrix.min()) < -1e-9 * (largest := matrix.max()):
        raise ValueError(
            f"Negative values in data: affinities cannot be negative; got {least:.3g}."
        )
    halves = matrix * (primitives.safe_scale(largest, matrix.dtype) / 2)
    weights = halves + halves.T
    halves -= weights / 2
    if abs(halves).max() > 1e-6 * weights.max():
        warn("The affinities are not symmetric, so each pair gets the mean of its two.")
    if not is_sparse(weights):
        np.fill_diagonal(weights, 0)
        return graph.DenseGraph(np.maximum(weights, 0, order="C"))
    rows = np.repeat(np.arange(weights.shape[0]), np.diff(weights.indptr))
    weights.data[(weights.indices == rows) | (weights.data < np.finfo(np.float64).tiny)] = 0
    weights.eliminate_zeros()
    return graph.SparseGraph(
        weights.indptr.astype(np.int64), weights.indices.astype(np.int32), weights.data
    )


def require_square(matrix: Any) -> None:
    if matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"A precomputed matrix must be square; got shape {matrix.shape}.")


def least_in_rows(matrix: Any, k: int) -> Indices:
    """The columns of each row's k least stored entries. Ties go to the lowest."""
    if not is_sparse(matrix):
        step = 1 + (1 << 20) // matrix.shape[1]
        parts = (matrix[at : at + step] for at in range(0, len(matrix), step))
        nearly = [_up_to_kth(part, min(k, matrix.shape[1])) for part in parts]
        return least_in_rows(sparse.vstack(nearly, "csr"), min(k, matrix.shape[1]))
    if (counts := np.diff(matrix.indptr)).min() < k:
        raise ValueError(f"Row {counts.argmin()} stores {counts.min()} values, but {k} are needed.")
    order = np.lexsort((matrix.indices, matrix.data, np.repeat(np.arange(len(counts)), counts)))
    return np.asarray(matrix.indices[order[matrix.indptr[:-1, None] + np.arange(k)]], np.int64)


def _up_to_kth(part: Floats, k: int) -> Any:
    rows, columns = np.nonzero(part <= np.partition(part, k - 1, axis=1)[:, k - 1, None])
    return sparse.csr_array((part[rows, columns], (rows, columns)), part.shape)
