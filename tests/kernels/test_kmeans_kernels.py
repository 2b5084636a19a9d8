"""Seeding and Lloyd's iterates against plain NumPy in float64."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastml.kernels import kmeans
from fastml.kernels.runtime import readonly
from tests.reference import cloud, true_distances

SHAPES = [(1, 1, 1), (33, 1, 2), (700, 3, 7), (1031, 9, 13), (2100, 33, 31)]


def problem(kind, n, depth):
    weights = np.random.default_rng(n).uniform(0.5, 2, n)
    return readonly(cloud(kind, n, depth).astype(np.float32)), readonly(weights)


def plain_labels(X, centres):
    return true_distances(X, centres, "sqeuclidean").argmin(axis=1)


@pytest.mark.parametrize("kind", ["normal", "planar", "sorted", "outliers"])
def test_lloyd_follows_the_plain_iterates(kind):
    for n, depth, k in SHAPES:
        X, weights = problem(kind, n, depth)
        start = centres = X[np.linspace(0, n - 1, k).astype(int)].astype(np.float64)
        for _ in range(12):
            labels = plain_labels(X, centres)
            empty, errors = np.setdiff1d(range(k), labels), ((X - centres[labels]) ** 2).sum(axis=1)
            labels[np.argsort(-errors)[: len(empty)]] = empty
            centres = centres.copy()
            for j in np.unique(labels):
                centres[j] = np.average(X[labels == j], 0, weights[labels == j])
        found = kmeans.Lloyd(
            kmeans.prepare_points(X, filtered=True), weights, kmeans.Rules(12, 0.0)
        ).run(start)
        assert_allclose(found.centres, centres, rtol=1e-7, atol=1e-12)
        assert_array_equal(found.labels, plain_labels(X, found.centres))
        assert_allclose(
            found.inertia, weights @ ((X - found.centres[found.labels]) ** 2).sum(axis=1)
        )


@pytest.mark.parametrize("kind", ["lattice", "duplicates", "outliers"])
def test_ties_go_to_the_lowest_label(kind):
    for n, depth, k in [*SHAPES, (900, 20, 200)]:
        X, _ = problem(kind, n, depth)
        centres = cloud(kind, k, depth, seed=1)
        assert_array_equal(kmeans.nearest_centres(X, centres), plain_labels(X, centres))


@pytest.mark.parametrize("n_trials", [1, 4, 7])
def test_seeding_picks_what_the_plain_rule_picks(n_trials):
    for n, depth, k in SHAPES:
        X, weights = problem("normal", n, depth)
        shares, chosen = np.random.default_rng(0).random((k - 1, n_trials)), [n // 2]
        for draws in shares:
            errors = true_distances(X, X[chosen], "sqeuclidean").min(axis=1)
            candidates = np.cumsum(weights * errors).searchsorted(draws * (weights @ errors))
            after = np.minimum(errors, true_distances(X[candidates], X, "sqeuclidean")) @ weights
            chosen.append(candidates[after.argmin()])
        assert_array_equal(kmeans.kmeans_plusplus(X, weights, n // 2, shares), chosen)


@pytest.mark.parametrize("wanted", [1, 7, 500])
def test_picks_from_parts_merge_to_the_highest_positive_scores(wanted):
    X, scores = cloud("normal", 300, 2), np.random.default_rng(0).integers(40, size=300) * 1.0
    picks = kmeans.pick(X[:99], scores[:99], wanted).merged(
        kmeans.pick(X[99:], scores[99:], wanted, 99)
    )
    expected = np.argsort(-scores, kind="stable")[: min(wanted, np.count_nonzero(scores))]
    assert_array_equal(picks.rows, expected)
    assert_array_equal(picks.points, X[expected])
