"""Bottom-up clustering as a function: choosing the route, and returning SciPy's matrix."""

import math
from collections.abc import Callable

import numpy as np

from fastml._core.gate import (
    Data,
    Floats,
    Indices,
    as_floats,
    as_measured_matrix,
    check_finite,
    locate,
)
from fastml._core.memory import require_memory
from fastml._core.parameters import check_choice, check_flag
from fastml._core.progress import progress, warn
from fastml._search.indexes import FEW_FEATURES, TreeIndex, make_index
from fastml._search.spaces import Sample, Space, make_space
from fastml.kernels import distances, hierarchy, kdtree, primitives, runtime

from ._seeding import scaled

type Report = Callable[[int], None]

METHODS = {method.name.lower(): method for method in hierarchy.Method}
EUCLIDEAN = ("euclidean", "l2")
LARGEST_VALUE = 1e250
# Where a tree is no help, Ward's linkage takes a matrix of up to this many rows: 134 MB.
SMALL_MATRIX = 4096
# Beyond a few features, listing this many neighbours at once is cheaper than searching each round.
LISTED_NEIGHBOURS = 6


def linkage(
    y: Data,
    method: str = "single",
    metric: str = "euclidean",
    optimal_ordering: bool = False,
    *,
    verbose: bool = False,
) -> Floats:
    """Merge the two nearest clusters until one is left, as SciPy's `linkage` does.

    Parameters
    ----------
    y : array-like of shape (n_samples, n_features) or (n_samples * (n_samples - 1) // 2,)
        Points, or the condensed distances between them that `pdist` returns.
    method : str, default="single"
        "single", "complete", "average", "weighted", "ward", "centroid" or "median". The last
        three need Euclidean distances.
    metric : str, default="euclidean"
        As for `pairwise_distances`, or "precomputed" if `y` is a square matrix of distances, of
        which the part above the diagonal is read. Condensed distances need none.
    optimal_ordering : bool, default=False
        Only False is supported.
    verbose : bool, default=False
        Draw a progress bar.

    Returns
    -------
    ndarray of shape (n_samples - 1, 4)
        Row i makes cluster `n_samples + i`. It holds the two clusters that merge, the distance
        between them, and the number of samples in their union.

    Raises
    ------
    MemoryError
        At once, if the method needs a matrix of distances that does not fit.

    Examples
    --------
    >>> linkage([[0], [1], [5]], "complete")
    array([[0., 1., 1., 2.],
           [2., 3., 5., 3.]])
    """
    check_choice("method", method, METHODS)
    if check_flag("optimal_ordering", optimal_ordering):
        raise ValueError(
            "optimal_ordering is not supported. Pass the result to SciPy's optimal_leaf_ordering."
        )
    values = as_floats(y, "y", dtype=np.float64)
    if values.ndim == 1 and values.size:
        return link(values, check_finite(values, "y"), method, "precomputed", verbose)
    values, magnitude = as_measured_matrix(values, "y")
    if metric != "precomputed" and _looks_like_distances(values):
        warn('y looks like a matrix of distances, but is read as points. Use metric="precomputed".')
    return link(values, magnitude, method, metric, verbose)


def link(values: Floats, magnitude: float, name: str, metric: str, verbose: object) -> Floats:
    """The linkage matrix of float64 points or distances that have passed the gate."""
    method, is_precomputed = METHODS[name], metric == "precomputed"
    n = _count_samples(values, is_precomputed)
    if method.is_geometric and not is_precomputed and metric not in EUCLIDEAN:
        raise ValueError(f"{name} linkage needs the euclidean metric; got metric={metric!r}.")
    _refuse_overflow(magnitude, LARGEST_VALUE)
    scale = primitives.safe_scale(magnitude, values.dtype) if method.is_geometric else 1.0
    with progress(verbose, n - 1, "merges") as report:
        if n <= hierarchy.FEW_ROWS:
            cells = _all_costs(method, values, magnitude, scale, metric, n)
            matrix = hierarchy.link_few(method, cells)
            matrix[:, 2] /= scale
            report(n - 1)
            return matrix
        if is_precomputed:
            _require_matrix(method, n)
            cells = hierarchy.square_matrix(values, n, scale, method.is_geometric)
            merges = hierarchy.merge_matrix(method, cells, report)
        elif method.is_geometric:
            merges = _merge_by_geometry(method, scaled(values, scale), report)
        else:
            merges = _merge_by_metric(method, *_embed(values, magnitude, metric), report)
    if method.is_geometric:
        merges = merges._replace(heights=np.sqrt(np.maximum(merges.heights, 0)) / scale)
    return hierarchy.linkage_matrix(merges, sort=method.is_reducible)


def shortest_links(X: Floats) -> Indices:
    """The pairs of rows in the Euclidean minimum spanning tree, shortest first."""
    embedded = _embed(*as_measured_matrix(X, dtype=np.float64), "euclidean")
    pairs, lengths = _merge_by_metric(hierarchy.Method.SINGLE, *embedded, lambda _: None)
    return pairs[lengths.argsort(kind="stable")]


def _looks_like_distances(values: Floats) -> bool:
    is_hollow = len(values) == values.shape[1] > 2 and not values.diagonal().any()
    return bool(is_hollow and values.min() >= 0 and np.allclose(values, values.T, atol=0))


def _count_samples(values: Floats, is_precomputed: bool) -> int:
    if values.ndim == 1:
        n = (1 + math.isqrt(1 + 8 * len(values))) // 2
        if n * (n - 1) // 2 != len(values):
            raise ValueError(
                f"y has {len(values)} values, but condensed distances number n * (n - 1) / 2. "
                "If these are points of one feature, reshape them to (-1, 1)."
            )
        return n
    if is_precomputed and len(values) != values.shape[1]:
        raise ValueError(f"Precomputed distances must be square; got shape {values.shape}.")
    if not 2 <= len(values) <= kdtree.MAX_POINTS:
        raise ValueError(
            f"Linkage takes from 2 to {kdtree.MAX_POINTS:,} samples; got {len(values)} sample(s)."
        )
    return len(values)


def _refuse_overflow(magnitude: float, limit: float) -> None:
    if magnitude > limit:
        raise ValueError(f"The data holds {magnitude:.3g}, and its distances could overflow.")


def _embed(X: Floats, magnitude: float, metric: str) -> tuple[Space, Floats]:
    """The points as the metric measures them, and a space that moves them no further."""
    space = make_space(metric, {}, Sample((X,), magnitude))
    _refuse_overflow(magnitude, space.largest_query)
    points = space.embed(X)
    if space.embed is not space.embed_queries and distances.has_blank_rows(points):
        is_blank = (points != space.embed_queries(X)).any(axis=1)
        raise ValueError(
            f"The {metric} distance is undefined {locate(is_blank)}: it has no direction."
        )
    return Space(space.metric), points


def _require_matrix(method: hierarchy.Method, n: int) -> None:
    require_memory(
        8 * n * n, f"The matrix of distances for {method.name.lower()} linkage of {n:,} rows"
    )


def _all_costs(
    method: hierarchy.Method, values: Floats, magnitude: float, scale: float, metric: str, n: int
) -> Floats:
    """The matrix of distances between few rows, scaled and squared for a geometric method."""
    if metric == "precomputed":
        return hierarchy.square_matrix(values, n, scale, method.is_geometric)
    if method.is_geometric:
        space, points = Space(distances.SquaredEuclidean()), scaled(values, scale)
    else:
        space, points = _embed(values, magnitude, metric)
    distances.pairwise(space.metric, points, points, cells := np.empty((n, n)))
    return cells


def _merge_all_pairs(
    method: hierarchy.Method, metric: distances.Metric, points: Floats, report: Report
) -> hierarchy.Merges:
    _require_matrix(method, n := len(points))
    cells = runtime.aligned_empty((n, n), np.float64)
    distances.pairwise(metric, points, points, cells)
    return hierarchy.merge_matrix(method, cells, report)


def _merge_by_metric(
    method: hierarchy.Method, space: Space, points: Floats, report: Report
) -> hierarchy.Merges:
    if method != hierarchy.Method.SINGLE:
        return _merge_all_pairs(method, space.metric, points, report)
    if points.shape[1] <= 3:
        index, lists = make_index(space, points, "kd_tree", 1), np.empty((len(points), 0), np.int64)
    else:
        k = min(LISTED_NEIGHBOURS, len(points))
        index = make_index(space, points, "auto", k)
        lists = index.nearest(points, k, np.float64).indices
    tree = index.tree if isinstance(index, TreeIndex) else None
    return hierarchy.spanning_tree(space.metric, points, tree, lists, report)


def _merge_by_geometry(
    method: hierarchy.Method, points: Floats, report: Report
) -> hierarchy.Merges:
    space, (n, depth) = Space(distances.SquaredEuclidean()), points.shape
    tree_prunes = (
        depth <= FEW_FEATURES
        or TreeIndex(space, points).visits_per_search(points, 1) * kdtree.LEAF < n / 4
    )
    if tree_prunes or (method.is_reducible and n > SMALL_MATRIX):
        return hierarchy.merge_centres(method, points, tree_prunes, report)
    return _merge_all_pairs(method, space.metric, points, report)
