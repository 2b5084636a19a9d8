"""Graph kernels against dense linear algebra."""

import numpy as np
import pytest
from scipy.sparse import csgraph

from fastml.kernels import graph


def graphs(n):
    """The same two components of near neighbours, sparse and dense."""
    points = np.random.default_rng(0).random((n, 2)) + 5 * (np.arange(n) % 3 == 0)[:, None]
    lists = np.linalg.norm(points[:, None] - points, axis=2).argsort()[:, :8].copy()
    weights = np.zeros((n, n))
    np.put_along_axis(weights, lists[:, 1:], 0.5, axis=1)
    return graph.from_lists(lists, 0.5), graph.DenseGraph(weights + weights.T)


@pytest.mark.parametrize("kind", [0, 1])
@pytest.mark.parametrize(("n", "count"), [(61, 5), (403, 2), (403, 11)])
def test_eigenpairs(kind, n, count):
    links, weights = graphs(n)[kind], graphs(n)[1].weights
    components = links.components()
    np.testing.assert_array_equal(components, np.arange(n) % 3 > 0)
    found = graph.smallest_eigenpairs(links, components, count, 1e-12, int)
    laplacian, roots = csgraph.laplacian(weights, normed=True, return_diag=True)
    vectors = found.embedding * roots[:, None]
    assert found.shortfall <= 1
    np.testing.assert_allclose(found.values, np.linalg.eigvalsh(laplacian)[:count], atol=1e-11)
    np.testing.assert_allclose(laplacian @ vectors, vectors * found.values, atol=1e-6)
    np.testing.assert_allclose(vectors.T @ vectors, np.eye(count), atol=1e-9)


@pytest.mark.parametrize("kind", [0, 1])
@pytest.mark.parametrize("alpha", [0.2, 0.95])
def test_spreading(kind, alpha):
    links, weights = graphs(200)[kind], graphs(200)[1].weights
    given = np.eye(200, 11)
    found = graph.spread(links, given, alpha, graph.Stopping(1e-9, 10_000, int))
    adjacency = np.eye(200) - csgraph.laplacian(weights, normed=True)
    expected = np.linalg.solve(np.eye(200) - alpha * adjacency, given)
    np.testing.assert_allclose(found.distributions, expected / expected.sum(1)[:, None], atol=1e-7)


def test_joining_components():
    links = np.array([[0, 1], [2, 4], [1, 3], [0, 2]])
    assert graph.join_components(np.array([0, 0, 1, 2, 3]), links, 2).tolist() == [0, 0, 1, 0, 1]


def test_fading():
    values = np.array([0, 1, 2, 1e3, np.inf])
    graph.fade(values, 2.0)
    np.testing.assert_allclose(values, [1, np.exp(-2), np.exp(-4), 0, 0], rtol=1e-14)
