"""Every metric against SciPy in float64, as a matrix and under both searches."""

import numpy as np
import pytest
import sklearn.metrics
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial import distance

from fastml.metrics import pairwise_distances, pairwise_distances_argmin_min, pdist
from fastml.neighbors import NearestNeighbors
from tests.reference import METRIC_IDS, METRICS, cloud, points_for, true_distances

every_metric = pytest.mark.parametrize(("metric", "options"), METRICS, ids=METRIC_IDS)


@every_metric
@pytest.mark.parametrize(("dtype", "rtol"), [(np.float32, 2e-5), (np.float64, 1e-10)])
def test_matrices(metric, options, dtype, rtol):
    X, Y = points_for(metric, 211).astype(dtype), points_for(metric, 67, seed=1).astype(dtype)
    across = pairwise_distances(X, Y, metric, **options)
    square = pairwise_distances(X, metric=metric, **options)
    assert across.dtype == square.dtype == dtype
    assert_allclose(across, true_distances(X, Y, metric, **options), rtol=rtol, atol=1e-15)
    assert_allclose(square, true_distances(X, X, metric, **options), rtol=rtol, atol=1e-15)
    assert_array_equal(square, distance.squareform(pdist(X, metric, **options)))


@every_metric
def test_searches(metric, options):
    X = points_for(metric, 700)[np.random.default_rng(0).integers(700, size=900)]
    X[::2, 1] = 0.5  # Half the points lie in a plane.
    far_off = points_for(metric, 10, seed=2) * (1 if metric == "haversine" else 1e3)
    queries = np.r_[X[:30], points_for(metric, 30, seed=1), far_off]
    matrix = true_distances(queries, X, metric, **options)
    tree, brute = (
        NearestNeighbors(metric=metric, metric_params=options, algorithm=algorithm).fit(X)
        for algorithm in ("kd_tree", "brute")
    )
    distances, indices = tree.kneighbors(queries, 12)
    assert_array_equal((distances, indices), brute.kneighbors(queries, 12))
    assert_allclose(distances, np.sort(matrix)[:, :12], rtol=1e-9, atol=1e-15)
    assert_allclose(distances, np.take_along_axis(matrix, indices, 1), rtol=1e-9, atol=1e-15)
    assert ((np.diff(distances) > 0) | (np.diff(indices) > 0)).all()
    for search in tree, brute:
        within = search.radius_neighbors(queries, distances[:, -1], return_distance=False)
        assert_array_equal([row[:12] for row in within], indices)


@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis"])
def test_missing_options_are_estimated_as_in_scipy(metric):
    X, Y = cloud("normal", 40, 3) * [1e6, 1, 1e-3], cloud("normal", 9, 3)
    assert_allclose(pairwise_distances(X, Y, metric), distance.cdist(X, Y, metric), rtol=1e-9)
    assert_allclose(pdist(X, metric), distance.pdist(X, metric), rtol=1e-9)


def test_rows_of_zeros_under_cosine_are_as_in_scikit_learn():
    X = np.array([[0, 0], [1, 2], [0, 0], [-3, 1.0]])
    for Y in None, X[:3]:
        expected = sklearn.metrics.pairwise_distances(X, Y, "cosine")
        assert_allclose(pairwise_distances(X, Y, "cosine"), expected, atol=1e-15)
    assert_allclose(pdist(X, "cosine")[:3], 1)


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("options", [{}, {"squared": True}])
@pytest.mark.parametrize("n", [9, 300])
def test_argmin_min(axis, options, n):
    X, Y = cloud("lattice", 900, 3), cloud("lattice", n, 3)
    indices, distances = pairwise_distances_argmin_min(X, Y, axis=axis, metric_kwargs=options)
    matrix = distance.cdist(X, Y) ** (2 if options else 1)
    assert_array_equal(indices, matrix.argmin(axis=axis))
    assert_allclose(distances, matrix.min(axis=axis), rtol=1e-12)
