"""Choosing the points that shape a 1-nearest-neighbour class boundary."""

import numpy as np

from fastml._core.gate import Floats, Indices
from fastml._search.indexes import make_index
from fastml._search.spaces import Space
from fastml.kernels import neighbors, runtime

# Hart's rule searches the prototypes once for each stretch of points, and scans within it.
STRETCH = 2048
# Thinner than this share of its length, a cloud counts as flat.
FLAT = 1e-12


def hart_prototypes(space: Space, X: Floats, codes: Indices, algorithm: str) -> Indices:
    """Sweep the rows in order, keeping each that those kept so far mislabel, until none is."""
    points = space.embed(X)
    embedded = Space(space.metric)
    is_kept = np.arange(len(X)) == 0
    n_clean, first = 0, 0
    while n_clean < len(X):
        stretch = np.arange(first, min(first + max(STRETCH, is_kept.sum() // 16), len(X)))
        kept, rows = np.flatnonzero(is_kept), stretch[~is_kept[stretch]]
        queries = runtime.readonly(points[rows])
        index = make_index(embedded, runtime.readonly(points[kept]), algorithm, 1, len(rows))
        distances, nearest = index.nearest(queries, 1, np.float64)
        guesses = codes[kept[nearest[:, 0]]]
        if (guesses == codes[rows]).all():
            n_clean += len(stretch)
        else:
            n_clean = 0
            is_kept[rows] = neighbors.absorb(
                space.metric, queries, codes[rows], distances[:, 0], guesses
            )
        first = (stretch[-1] + 1) % len(X)
    return np.flatnonzero(is_kept)


def voronoi_prototypes(X: Floats, codes: Indices) -> Indices:
    """The rows whose Voronoi cell touches a cell of another class. No two rows may be equal."""
    if (codes == codes[0]).all():
        return np.arange(1)
    simplices, unplaced = _triangulate(_in_own_span(X))
    is_kept = np.zeros(len(X), np.bool_)
    is_mixed = (codes[simplices] != codes[simplices[:, :1]]).any(axis=1)
    # Qhull leaves out a point too close to a vertex to place. Keep it, and all cells around both.
    is_mixed |= np.isin(simplices, unplaced).any(axis=1)
    is_kept[simplices[is_mixed]] = is_kept[unplaced] = True
    return np.flatnonzero(is_kept)


def _in_own_span(X: Floats) -> Floats:
    """The points near the origin at unit size, on fewer axes if they lie in a line or plane."""
    points = X - X[0].astype(np.float64)
    points /= np.abs(points).max()
    points -= points.mean(axis=0)
    _, extents, axes = np.linalg.svd(points, full_matrices=False)
    spanning = axes[extents > FLAT * extents[0]]
    return np.asarray(points if len(spanning) == X.shape[1] else points @ spanning.T)


def _triangulate(points: Floats) -> tuple[Indices, Indices]:
    """The Delaunay simplices, and each point that is in none together with its nearest vertex."""
    from scipy.spatial import Delaunay  # Hart's rule skips the import.

    n, n_axes = points.shape
    if n_axes == 1:
        order = np.argsort(points[:, 0], kind="stable")
        return np.c_[order[:-1], order[1:]], order[:0]
    triangulation = Delaunay(points, qhull_options="Qbb Qc Qz Q12")
    simplices, unplaced = triangulation.simplices, triangulation.coplanar[:, [0, 2]].ravel()
    # Qz adds a point at infinity, numbered n.
    return simplices[(simplices < n).all(axis=1)], unplaced[unplaced < n]
