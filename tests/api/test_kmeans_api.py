"""KMeans against scikit-learn, on hard inputs, and on bad ones."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import cluster
from sklearn.exceptions import ConvergenceWarning

import fastml
from fastml.cluster import KMeans, kmeans_plusplus
from tests.reference import cloud, true_distances

X = cloud("normal", 2000, 5)
WEIGHTS = np.random.default_rng(0).integers(1, 4, len(X))


@pytest.mark.parametrize("weights", [None, WEIGHTS])
@pytest.mark.parametrize(
    "options", [{}, {"init": "random", "n_init": 3}, {"tol": 0}, {"init": X[:9]}]
)
def test_the_same_seed_gives_scikit_learns_fit(options, weights):
    ours, theirs = (
        library.KMeans(9, random_state=3, **options).fit(X, sample_weight=weights)
        for library in (fastml.cluster, cluster)
    )
    assert_array_equal(ours.labels_, theirs.labels_, strict=True)
    assert_allclose(ours.cluster_centers_, theirs.cluster_centers_, atol=1e-12)
    assert_allclose(ours.transform(X), theirs.transform(X))
    assert_allclose(
        [ours.inertia_, ours.score(X[:99], None, WEIGHTS[:99])],
        [theirs.inertia_, theirs.score(X[:99], None, WEIGHTS[:99])],
    )
    assert ours.n_iter_ == theirs.n_iter_


def test_seeding_alone_matches_too():
    ours, theirs = (
        each(X, 70, sample_weight=WEIGHTS, random_state=1)
        for each in (kmeans_plusplus, cluster.kmeans_plusplus)
    )
    assert_array_equal(ours[1], theirs[1])
    assert_array_equal(ours[0], theirs[0])


def test_float32_decides_as_float64_does():
    single = cloud("normal", 5000, 30).astype(np.float32)
    model, double = (
        KMeans(20, init=single[:20]).fit(data) for data in (single, single.astype(float))
    )
    assert model.cluster_centers_.dtype == model.transform(single).dtype == np.float32
    assert_allclose(model.cluster_centers_, double.cluster_centers_, rtol=1e-7)
    assert_array_equal(model.labels_, model.predict(single))


@pytest.mark.parametrize("depth", [3, 200])
def test_one_thread_and_two_give_the_same_bits(depth):
    points, fits = cloud("normal", 20_000, depth), []
    for n_threads in 1, 2:
        with fastml.threads(n_threads):
            fits.append(KMeans(20, tol=0, max_iter=15, random_state=0).fit(points))
    assert_array_equal(fits[0].cluster_centers_, fits[1].cluster_centers_)
    assert fits[0].inertia_ == fits[1].inertia_


@pytest.mark.parametrize(("unit", "shift"), [(1, 1.7e9), (2.0**900, 0), (2.0**-900, 0), (1e-7, 0)])
def test_shifts_and_units_change_no_label(unit, shift):
    points = (X * 1024).round() / 1024
    moved = points * unit + shift * np.eye(5)[0]
    model = KMeans(6, random_state=0).fit(moved)
    assert_array_equal(model.labels_, KMeans(6, random_state=0).fit_predict(points))
    assert_array_equal(model.predict(moved), model.labels_)


def test_an_outlier_that_passes_through_a_cluster_leaves_no_trace():
    points = np.r_[X, [[1e15] * 5]]
    model = KMeans(3, init=X[:3], tol=0).fit(points)
    means = [points[model.labels_ == label].mean(axis=0) for label in range(3)]
    assert_allclose(model.cluster_centers_, means, rtol=1e-9)


@pytest.mark.parametrize("options", [{}, {"init": "random"}, {"init": X[:7]}, {"refine": True}])
def test_fewer_distinct_rows_than_clusters(options):
    with pytest.warns(ConvergenceWarning, match=r"distinct clusters \(4\)"):
        model = KMeans(7, random_state=0, **options).fit(X[np.arange(999) % 4] + 0.1)
    assert model.inertia_ == 0
    assert model.n_iter_ < 10


def test_an_empty_cluster_takes_the_farthest_point_that_has_weight():
    model = KMeans(2, init=[[4], [-50]]).fit(
        [[0], [1], [10], [11], [1e4]], sample_weight=[1, 1, 1, 1, 0]
    )
    assert_array_equal(model.cluster_centers_, [[0.5], [10.5]])
    assert_array_equal(model.labels_, [0, 0, 1, 1, 1])


def test_integer_weights_are_repeated_rows():
    weighted = KMeans(5, init=X[:5]).fit(X, sample_weight=WEIGHTS - 1)
    repeated = KMeans(5, init=X[:5]).fit(X.repeat(WEIGHTS - 1, axis=0))
    assert_allclose(weighted.cluster_centers_, repeated.cluster_centers_, atol=1e-12)
    assert_allclose(weighted.inertia_, repeated.inertia_)


def test_cosine_is_a_fixed_point_on_the_sphere():
    lengths = np.geomspace(1e-3, 1e3, len(X))[:, None]
    model = KMeans(6, metric="cosine", tol=0, random_state=0).fit(X * lengths)
    units = X / np.linalg.norm(X, axis=1, keepdims=True)
    sums = np.array([units[model.labels_ == label].sum(axis=0) for label in range(6)])
    assert_allclose(model.cluster_centers_, sums / np.linalg.norm(sums, axis=1, keepdims=True))
    matrix = true_distances(X, model.cluster_centers_, "cosine")
    assert_allclose(model.transform(X), matrix)
    assert_array_equal(model.predict(X), matrix.argmin(axis=1))
    assert_allclose([model.inertia_, -model.score(X)], matrix.min(axis=1).sum())


def test_refine_finds_every_blob_from_a_poor_start():
    blobs = np.argwhere(np.ones((7, 7))) * 10.0
    points = blobs.repeat(40, axis=0) + cloud("normal", 49 * 40, 2)
    best = KMeans(49, init=blobs).fit(points).inertia_
    options = {"init": "random", "n_init": 1, "random_state": 0}
    assert KMeans(49, **options).fit(points).inertia_ > 1.5 * best
    assert_allclose(KMeans(49, refine=True, **options).fit(points).inertia_, best)


def test_reaching_the_cap_warns_and_verbose_draws_a_bar(capsys):
    with pytest.warns(ConvergenceWarning, match="max_iter=2"):
        KMeans(9, max_iter=2, verbose=True).fit(X)
    assert "k-means steps: 2it" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "data", "message"),
    [
        ({"n_clusters": 4}, X[:3], "n_samples=3 should be >= n_clusters=4"),
        ({"n_clusters": 0}, X, "n_clusters must be"),
        ({"init": X[:3]}, X, r"shape of init must be \(8, 5\)"),
        ({"init": "best"}, X, "init must be one of"),
        ({"init": X[:8] * 1e300}, X, "would overflow"),
        ({"n_init": 0}, X, "n_init must be"),
        ({"tol": -1}, X, "tol must be"),
        ({"metric": "cosine"}, np.r_[X[:9], 0 * X], "all zero at row 9"),
    ],
)
def test_bad_input_names_its_cause(options, data, message):
    with pytest.raises(ValueError, match=message):
        KMeans(**options).fit(data)
