"""Cutting a linkage matrix into flat clusters."""

import heapq

import numpy as np

from fastml._core.gate import Floats, Indices, as_floats
from fastml._core.parameters import check_integer, check_real
from fastml.kernels import hierarchy


def cut_tree(matrix: Floats, n_clusters: int | None, height: float | None) -> Indices:
    """Each leaf's cluster, once the last merges are undone, or all those that reach `height`."""
    if (n_clusters is None) == (height is None):
        raise ValueError("Give exactly one of n_clusters and height.")
    matrix = as_floats(matrix, "linkage_matrix_", dtype=np.float64)
    children, n = read_children(matrix), len(matrix) + 1
    if height is None:
        n_undone = check_integer("n_clusters", n_clusters, at_least=1, at_most=n) - 1
        undone = np.arange(n - 1 - n_undone, n - 1)
    else:
        height = check_real("height", height, allow_infinite=True)
        undone = np.flatnonzero(hierarchy.subtree_heights(children, matrix[:, 2]) >= height)
    return hierarchy.label_leaves(children, _roots(children, undone))


def read_children(matrix: Floats) -> Indices:
    """The matrix is a public attribute, and the kernels trust these indices."""
    if matrix.ndim == 2 and matrix.shape[1] == 4:
        n = len(matrix) + 1
        if all(((side >= 0) & (side < np.arange(n, 2 * n - 1))).all() for side in matrix.T[:2]):
            return matrix[:, :2].astype(np.int64, order="C")
    raise ValueError("linkage_matrix_ is not a valid linkage matrix.")


def _roots(children: Indices, undone: Indices) -> Indices:
    """The nodes left on top, in the order of a heap, which numbers them as scikit-learn does."""
    n = len(children) + 1
    heap, whole, is_undone = [-(2 * n - 2)], [], set((undone + n).tolist())
    for left, right in children[undone[::-1]].tolist():
        while -heap[0] not in is_undone:
            whole.append(heapq.heappop(heap))
        heapq.heappush(heap, -left)
        heapq.heappushpop(heap, -right)
    return -np.array(whole + heap)
