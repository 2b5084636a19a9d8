"""Distance matrices, the tree and brute force against SciPy in float64, on awkward sizes."""

import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastml.kernels import distances, kdtree, neighbors
from fastml.kernels.distances import brute_few, brute_nearest, brute_radius
from fastml.kernels.runtime import readonly
from tests.reference import CLOUDS, cloud, true_distances, true_neighbours

EUCLIDEAN = distances.Euclidean()


def points(kind, n, depth, dtype=np.float32, seed=0):
    return readonly(cloud(kind, n, depth, seed).astype(dtype))


def ones(depth):
    return readonly(np.ones(depth))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_matrices_of_every_shape(dtype):
    for n, m, depth in [
        (1, 1, 1),
        (5, 70, 3),
        (70, 5, 9),
        (25, 65, 17),
        (193, 385, 2),
        (31, 99, 1500),
    ]:
        X, Y = points("normal", n, depth, dtype), points("normal", m, depth, dtype, seed=1)
        out, square = np.empty((n, m), dtype), np.empty((m, m), dtype)
        flat = np.empty(m * (m - 1) // 2, dtype)
        distances.pairwise(EUCLIDEAN, X, Y, out)
        distances.pairwise(EUCLIDEAN, Y, Y, square)
        distances.condensed(EUCLIDEAN, Y, Y, flat)
        assert_allclose(out, true_distances(X, Y), rtol=30 * np.finfo(dtype).eps)
        assert_allclose(square, true_distances(Y, Y), rtol=30 * np.finfo(dtype).eps)
        assert_array_equal(flat, square[np.triu_indices(m, 1)])


def assert_true_neighbours(found, X, queries):
    expected = true_neighbours(X, queries, found.indices.shape[1])
    assert_array_equal(found.indices, expected[1])
    assert_allclose(found.distances, expected[0], rtol=1e-6)


@pytest.mark.parametrize("kind", CLOUDS)
def test_tree_finds_the_nearest(kind):
    for n, depth in (1, 1), (31, 2), (33, 3), (257, 9), (2049, 1), (4500, 8):
        X, queries = points(kind, n, depth), points(kind, 70, depth, seed=1)
        tree = kdtree.build(X, ones(depth))
        assert_array_equal(kdtree.original_points(tree), X)
        for k in {min(n, k) for k in (1, 2, 10, 40, 600)}:
            found = distances.empty_neighbours(len(queries), k, np.float32)
            kdtree.nearest(EUCLIDEAN, tree, queries, found)
            assert_true_neighbours(found, X, queries)


@pytest.mark.parametrize("kind", CLOUDS)
def test_tree_finds_all_within_each_radius(kind):
    for n, depth in (1, 1), (33, 3), (2049, 2), (700, 9):
        X, queries = points(kind, n, depth), points(kind, 70, depth, seed=1)
        tree, radii = kdtree.build(X, ones(depth)), readonly(np.r_[np.arange(69) % 5, np.inf])
        matrix = true_distances(queries, X)
        in_reach = matrix <= radii[:, None]
        starts, reaches = np.zeros(71, np.int64), distances.largest_totals(EUCLIDEAN, radii)
        kdtree.within(
            EUCLIDEAN,
            tree,
            queries,
            reaches,
            distances.Neighbourhoods(starts, starts[:0], np.empty(0)),
        )
        assert_array_equal(starts[1:], in_reach.sum(axis=1))
        starts = starts.cumsum()
        bare = distances.Neighbourhoods(starts, np.empty(starts[-1], np.int64), np.empty(0))
        full = distances.Neighbourhoods(
            starts, np.empty(starts[-1], np.int64), np.empty(starts[-1])
        )
        for found in bare, full:
            kdtree.within(EUCLIDEAN, tree, queries, reaches, found)
        assert_array_equal(bare.indices, full.indices)
        distances.sort_neighbourhoods(full)
        rows, columns = np.nonzero(in_reach)
        order = np.lexsort((columns, matrix[in_reach], rows))
        assert_array_equal(full.indices, columns[order])
        assert_allclose(full.distances, matrix[in_reach][order], rtol=1e-14)


@pytest.mark.parametrize("kind", CLOUDS)
def test_brute_force_finds_the_nearest_with_and_without_the_filter(kind, monkeypatch):
    monkeypatch.setattr(sys.modules["fastml.kernels.distances.scan"], "SLAB_BYTES", 20_000)
    monkeypatch.setattr(brute_nearest, "BATCH_BYTES", 1)
    for n, depth, k in (1, 1, 1), (65, 3, 65), (7601, 4, 1), (2500, 17, 10), (3000, 33, 100):
        X, queries = points(kind, n, depth), points(kind, 101, depth, seed=1)
        for sieve in None, distances.make_filter(X, ones(depth)):
            found = distances.empty_neighbours(len(queries), k, np.float32)
            distances.nearest(EUCLIDEAN, X, sieve, queries, found)
            lone = distances.empty_neighbours(len(queries), k, np.float32)
            brute_few.nearest_to_few(EUCLIDEAN, X, sieve, queries, lone)
            assert_array_equal(lone, found)
            assert_true_neighbours(found, X, queries)


@pytest.mark.parametrize("kind", CLOUDS)
def test_brute_force_finds_all_within_each_radius(kind, monkeypatch):
    monkeypatch.setattr(brute_radius, "BATCH_BYTES", 1)
    for n, depth in (1, 1), (65, 3), (700, 9):
        X, queries = points(kind, n, depth), points(kind, 70, depth, seed=1)
        radii, matrix = readonly(np.r_[np.arange(69) % 5, np.inf]), true_distances(queries, X)
        in_reach = matrix <= radii[:, None]
        for sieve in None, distances.make_filter(X, ones(depth)):
            starts, indices, values = zip(
                *distances.within(EUCLIDEAN, X, sieve, queries, radii), strict=True
            )
            assert_array_equal(np.concatenate(list(map(np.diff, starts))), in_reach.sum(axis=1))
            assert_array_equal(np.concatenate(indices), np.nonzero(in_reach)[1])
            assert_allclose(np.concatenate(values), matrix[in_reach], rtol=1e-14)


def test_the_filter_proves_most_answers_despite_outliers(monkeypatch):
    X, queries = points("outliers", 3000, 64), points("normal", 200, 64, seed=1)
    unproved = []
    monkeypatch.setattr(brute_nearest, "_search_plainly", lambda *args: unproved.extend(args[2]))
    found = distances.empty_neighbours(len(queries), 5, np.float32)
    distances.nearest(EUCLIDEAN, X, distances.make_filter(X, ones(64)), queries, found)
    assert len(unproved) < 5


@pytest.mark.parametrize("depth", [1, 2, 7, 8, 9, 17])
def test_unit_rows(depth):
    X = cloud("normal", 9, depth).astype(np.float32)
    X[4] = 3
    directions = distances.Directions(np.ones(depth), np.ones(depth) / depth, np.zeros(depth))
    units = distances.unit_rows(readonly(X), directions, 1, np.float32)
    centred = X - X.mean(axis=1, keepdims=True, dtype=np.float64)
    lengths = np.linalg.norm(centred, axis=1, keepdims=True)
    expected = np.c_[centred / np.where(lengths, lengths, 1), np.zeros(9), lengths == 0]
    assert_allclose(units, expected, atol=1e-7)


def test_votes_and_self_removal():
    indices, weights = np.array([[0, 1, 2], [2, 3, 1]]), np.array([[1.0, 3.0], [2.0, 2.0]])
    codes, targets = readonly(np.int32([1, 0, 1, 1])), readonly(np.arange(8.0).reshape(4, 2))
    assert_array_equal(neighbors.tally(indices, weights, codes, 2), [[3, 1], [0, 4]])
    assert_array_equal(neighbors.average(indices, weights, targets), [[1.5, 2.5], [5, 6]])
    others = neighbors.without_self(distances.Neighbours(indices / 2, indices), np.array([1, 0]))
    assert_array_equal(others, [[[0, 1], [1, 1.5]], [[0, 2], [2, 3]]])


def test_absorb_keeps_what_the_earlier_points_would_mislabel():
    X, codes = readonly(np.arange(40.0)[:, None]), np.int32(np.arange(40) // 7 % 2)
    is_kept = neighbors.absorb(EUCLIDEAN, X, codes, np.arange(1.0, 41), np.zeros(40, np.int32))
    assert_array_equal(np.flatnonzero(is_kept), [7, 14, 21, 28, 35])
