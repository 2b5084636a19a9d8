"""Each route to the merges, against SciPy."""

import numpy as np
import pytest
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import pdist

from fastml.kernels import distances, hierarchy, kdtree
from fastml.kernels.hierarchy import Method
from fastml.kernels.runtime import readonly

POINTS = readonly(np.random.default_rng(0).normal(size=(611, 3)))


def assert_as_scipy(merges, method):
    if method.is_geometric:
        merges = merges._replace(heights=np.sqrt(merges.heights))
    found = hierarchy.linkage_matrix(merges, sort=method.is_reducible)
    np.testing.assert_allclose(found, linkage(POINTS, method.name.lower()), rtol=1e-11)


@pytest.mark.parametrize("method", Method)
def test_matrix(method):
    cells = hierarchy.square_matrix(readonly(pdist(POINTS)), len(POINTS), 1.0, method.is_geometric)
    assert_as_scipy(hierarchy.merge_matrix(method, cells, int), method)


@pytest.mark.parametrize("method", Method)
def test_few(method):
    cells = hierarchy.square_matrix(readonly(pdist(POINTS[:77])), 77, 1.0, method.is_geometric)
    expected = linkage(POINTS[:77], method.name.lower())
    np.testing.assert_allclose(hierarchy.link_few(method, cells), expected, rtol=1e-11)


@pytest.mark.parametrize("tree_prunes", [True, False])
@pytest.mark.parametrize("method", [Method.WARD, Method.CENTROID, Method.MEDIAN])
def test_centres(method, tree_prunes):
    assert_as_scipy(hierarchy.merge_centres(method, POINTS, tree_prunes, int), method)


@pytest.mark.parametrize("has_tree", [True, False])
@pytest.mark.parametrize("n_listed", [0, 4])
def test_spanning_tree(has_tree, n_listed):
    tree = kdtree.build(POINTS, readonly(np.ones(3))) if has_tree else None
    lists = np.linalg.norm(POINTS[:, None] - POINTS, axis=2).argsort()[:, :n_listed].copy()
    edges = hierarchy.spanning_tree(distances.Euclidean(), POINTS, tree, lists, int)
    assert_as_scipy(edges, Method.SINGLE)


def test_reading_a_tree():
    children = np.array([[0, 1], [3, 2]])
    assert hierarchy.subtree_heights(children, np.array([2.0, 1.0])).tolist() == [2, 2]
    assert hierarchy.label_leaves(children, np.array([2, 3])).tolist() == [1, 1, 0]
    centres, points = np.array([[0.0], [2], [9], [1], [4]]), np.array([[1.0], [4.9], [5.1]])
    assert hierarchy.descend(points, 1.0, children, centres).tolist() == [0, 1, 2]
