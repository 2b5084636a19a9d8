import pickle

import numpy as np
import pytest
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist, squareform
from sklearn import cluster as theirs
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score

import fastml
from fastml.cluster import AgglomerativeClustering, BisectingKMeans, linkage

METHODS = ["single", "complete", "average", "weighted", "ward", "centroid", "median"]


def normal(n, depth):
    return np.random.default_rng(n).normal(size=(n, depth))


def assert_always_merges_a_cheapest_pair(Z, X, method):
    """With ties there are many right trees. Replay this one on the definitions."""
    n = len(X)
    D = np.full((2 * n, 2 * n), np.inf)
    D[:n, :n] = squareform(pdist(X)) ** (2 if method in METHODS[4:] else 1) + np.diag([np.inf] * n)
    sizes = np.ones(2 * n)
    for new, (a, b, height, size) in enumerate(Z, start=n):
        a, b = int(a), int(b)
        x, y, between, p, q = D[a], D[b], D[a, b], sizes[a], sizes[b]
        assert between <= D.min() + 1e-9
        assert height ** (2 if method in METHODS[4:] else 1) == pytest.approx(between, abs=1e-9)
        D[new] = D[:, new] = {
            "single": np.minimum(x, y),
            "complete": np.maximum(x, y),
            "average": (p * x + q * y) / size,
            "weighted": (x + y) / 2,
            "ward": ((p + sizes) * x + (q + sizes) * y - sizes * between) / (size + sizes),
            "centroid": (p * x + q * y) / size - p * q * between / size**2,
            "median": (x + y) / 2 - between / 4,
        }[method]
        D[[a, b]] = D[:, [a, b]] = np.inf
        sizes[new] = p + q


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("shape", [(2, 1), (33, 2), (900, 2), (700, 5), (600, 20)])
def test_linkage_equals_scipy(method, shape):
    X = normal(*shape)
    expected = hierarchy.linkage(X, method)
    np.testing.assert_allclose(linkage(X, method), expected, rtol=1e-10)
    np.testing.assert_allclose(linkage(pdist(X), method), expected, rtol=1e-10)
    np.testing.assert_allclose(
        linkage(squareform(pdist(X)), method, "precomputed"), expected, rtol=1e-10
    )


@pytest.mark.parametrize(("method", "metric"), [("single", "cityblock"), ("average", "cosine")])
@pytest.mark.parametrize("n", [50, 400])
def test_other_metrics(method, metric, n):
    X = normal(n, 3)
    np.testing.assert_allclose(
        linkage(X, method, metric), hierarchy.linkage(X, method, metric), atol=1e-12
    )


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("depth", "n_values"), [(2, 14), (12, 2)])
@pytest.mark.parametrize("n", [90, 350])
def test_ties_and_duplicates(method, depth, n_values, n):
    X = np.random.default_rng(0).integers(n_values, size=(n, depth))
    assert_always_merges_a_cheapest_pair(linkage(X, method), X, method)


@pytest.mark.parametrize("method", METHODS)
def test_chain_of_growing_gaps(method):
    X = 1.05 ** np.arange(700)[:, None]
    np.testing.assert_allclose(linkage(X, method), hierarchy.linkage(X, method), rtol=1e-10)


@pytest.mark.parametrize("method", ["single", "ward", "centroid"])
def test_many_rows_of_two_points(method):
    heights = linkage(np.tile([[0.0, 0.0], [3.0, 4.0]], (75_000, 1)), method)[:, 2]
    assert not heights[:-1].any()
    assert heights[-1] == pytest.approx(5 * 75_000**0.5 if method == "ward" else 5)


@pytest.mark.parametrize("method", METHODS)
def test_origin_and_units_do_not_matter(method):
    X = np.round(normal(400, 3) * 2**20) / 2**20
    expected = linkage(X, method)
    np.testing.assert_allclose(linkage(np.add(X, [1.7e9, 0, 0]), method), expected, rtol=1e-11)
    if method in METHODS[4:]:
        for unit in (1e-200, 1e200):
            np.testing.assert_allclose(
                linkage(X * unit, method) / [1, 1, unit, 1], expected, rtol=1e-11
            )


@pytest.mark.parametrize(
    ("method", "shape"),
    [("single", (9000, 2)), ("ward", (9000, 2)), ("ward", (4200, 14)), ("average", (1500, 3))],
)
def test_threads_change_no_bit(method, shape):
    X = normal(*shape).round(1)
    with fastml.threads(1):
        alone = linkage(X, method)
    with fastml.threads(2):
        np.testing.assert_array_equal(linkage(X, method), alone)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1.0, 2.0],), "condensed"),
        (([[1.0]],), "1 sample"),
        (([1.0, np.nan, 2.0],), "NaN"),
        ((normal(4, 2), "ward", "cityblock"), "euclidean"),
        ((normal(4, 2), "single", "precomputed"), "square"),
        ((normal(4, 2), "single", "euclidean", True), "optimal_ordering"),
        (([[1, 2], [0, 0]], "single", "cosine"), "row 1"),
        (([[1e300], [-1e300]],), "overflow"),
        ((normal(4, 2), "nearest"), "method"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(ValueError, match=message):
        linkage(*arguments)


def test_distances_passed_as_points_warn():
    with pytest.warns(UserWarning, match="precomputed"):
        linkage(squareform(pdist(normal(5, 2))))


def test_a_matrix_too_large_is_refused_with_its_size():
    with pytest.raises(MemoryError, match=r"8,000\.0 GB"):
        linkage(np.zeros((1_000_000, 1)), "average")


@pytest.mark.parametrize("method", ["ward", "average", "complete"])
@pytest.mark.parametrize(
    "cut", [{"n_clusters": 7}, {"n_clusters": None, "distance_threshold": 1.5}]
)
def test_labels_equal_scikit_learns(method, cut):
    X = normal(200, 3)
    model = AgglomerativeClustering(linkage=method, **cut).fit(X)
    expected = theirs.AgglomerativeClustering(linkage=method, **cut).fit(X)
    np.testing.assert_array_equal(model.labels_, expected.labels_)
    np.testing.assert_array_equal(model.children_, expected.children_)
    assert model.n_clusters_ == expected.n_clusters_


def test_cuts_through_inversions():
    model = AgglomerativeClustering(linkage="centroid").fit(normal(60, 5))
    Z = model.linkage_matrix_
    assert not hierarchy.is_monotonic(Z)
    for k in range(1, 61):
        assert set(model.cut(k)) == set(range(k))
    for height in Z[:, 2] + 1e-9:
        assert (
            adjusted_rand_score(model.cut(height=height), hierarchy.fcluster(Z, height, "distance"))
            == 1
        )


@pytest.mark.parametrize("kind", [AgglomerativeClustering, BisectingKMeans])
def test_refusals_leave_the_model_whole(kind, capsys):
    model = kind(5, verbose=True).fit(normal(40, 2))
    assert "100%" in capsys.readouterr().err
    labels = model.labels_
    with pytest.raises(ValueError, match="n_clusters=5"):
        model.fit(normal(3, 4))
    for wrong in ({}, {"n_clusters": 41}, {"n_clusters": 2, "height": 1.0}):
        with pytest.raises(ValueError, match="n_clusters"):
            model.cut(**wrong)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).cut(5), labels)
    assert hierarchy.dendrogram(model.linkage_matrix_, no_plot=True)["leaves"]
    model.linkage_matrix_[0, 0] = 1e9
    with pytest.raises(ValueError, match="not a valid"):
        model.cut(2)


@pytest.mark.parametrize("strategy", ["biggest_inertia", "largest_cluster"])
@pytest.mark.parametrize("init", ["random", "k-means++"])
def test_bisecting_equals_scikit_learn(strategy, init):
    X, new = normal(500, 4), normal(50, 4)
    options = {
        "bisecting_strategy": strategy,
        "init": init,
        "tol": 0,
        "n_init": 2,
        "random_state": 0,
    }
    model, expected = (
        BisectingKMeans(9, **options).fit(X),
        theirs.BisectingKMeans(9, **options).fit(X),
    )
    np.testing.assert_array_equal(model.labels_, expected.labels_)
    np.testing.assert_array_equal(model.predict(new), expected.predict(new))
    np.testing.assert_allclose(model.cluster_centers_, expected.cluster_centers_, atol=1e-12)
    assert model.inertia_ == pytest.approx(expected.inertia_)
    assert model.score(X) == pytest.approx(-expected.inertia_)
    for k in (1, 4):
        np.testing.assert_array_equal(model.cut(k), BisectingKMeans(k, **options).fit(X).labels_)
    labels = model.cut(height=300)
    assert max(X[labels == c].var(axis=0).sum() * (labels == c).sum() for c in set(labels)) < 300


def test_bisecting_ignores_origin_units_and_weightless_rows():
    X = normal(300, 2)
    expected = BisectingKMeans(random_state=0).fit_predict(X)
    for moved in (X * 1e-5, X * 1e170, np.add(X, [1.7e9, 0])):
        np.testing.assert_array_equal(BisectingKMeans(random_state=0).fit_predict(moved), expected)
    model = BisectingKMeans(2).fit([[0], [1], [10], [11], [1e4]], sample_weight=[1, 1, 1, 1, 0])
    assert sorted(model.cluster_centers_.ravel()) == [0.5, 10.5]


@pytest.mark.parametrize("strategy", ["biggest_inertia", "largest_cluster"])
def test_bisecting_with_too_few_distinct_rows(strategy):
    X = np.repeat(normal(4, 3), [500, 5, 5, 5], axis=0)
    with pytest.warns(ConvergenceWarning, match=r"distinct clusters \(4\)"):
        model = BisectingKMeans(7, bisecting_strategy=strategy, random_state=0).fit(X)
    assert model.inertia_ == 0
