"""The tree and the neighbour estimators on hard inputs, and on bad ones."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import fastml
from fastml._search.indexes import BruteIndex, TreeIndex
from fastml.kernels import distances, kdtree
from fastml.neighbors import (
    CondensedNeighborsClassifier,
    KDTree,
    KNeighborsClassifier,
    KNeighborsClassifierCV,
    KNeighborsRegressor,
    NearestNeighbors,
    kneighbors_graph,
)
from tests.reference import CLOUDS, cloud, true_neighbours

both_searches = pytest.mark.parametrize("algorithm", ["kd_tree", "brute"])
X = cloud("normal", 200, 3)
y = (X[:, 0] > 0).astype(int)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    kind=st.sampled_from(CLOUDS),
    n=st.integers(1, 3000),
    depth=st.integers(1, 24),
    k=st.integers(1, 70),
    dtype=st.sampled_from([np.float32, np.float64]),
    algorithm=st.sampled_from(["auto", "kd_tree", "brute"]),
)
def test_searches_match_sorting_all_distances(kind, n, depth, k, dtype, algorithm):
    points, k = cloud(kind, n, depth).astype(dtype), min(k, n)
    queries = np.r_[points[:9], cloud(kind, 9, depth, 1), 999 + cloud(kind, 3, depth)].astype(dtype)
    found = NearestNeighbors(algorithm=algorithm).fit(points).kneighbors(queries, k)
    expected = true_neighbours(points, queries, k)
    assert found[0].dtype == dtype
    assert_allclose(found[0], expected[0], rtol=4 * np.finfo(dtype).eps)
    assert_array_equal(found[1], expected[1])
    model = NearestNeighbors(algorithm=algorithm).fit(points)
    # A few at a time, before and after the index is built.
    for rows in [[0], [9, -1], *np.arange(len(queries)).reshape(-1, 1), [3, 10, -2]]:
        assert_array_equal(model.kneighbors(queries[rows], k), np.array(found)[:, rows])


@both_searches
@pytest.mark.parametrize("n", [200, 3000])
def test_unix_seconds_in_one_column(algorithm, n):
    points = cloud("normal", n, 16) + 1.7e9 * np.eye(16)[0]
    found = NearestNeighbors(algorithm=algorithm).fit(points).kneighbors(points[:200])
    assert_array_equal(found[1], true_neighbours(points, points[:200], 5)[1])


@both_searches
@pytest.mark.parametrize("unit", [2.0**900, 2.0**-900])
def test_extreme_units(algorithm, unit):
    points = cloud("normal", 3000, 16)
    found = NearestNeighbors(algorithm=algorithm).fit(points * unit).kneighbors(points[:50] * unit)
    expected = true_neighbours(points, points[:50], 5)
    assert_array_equal(found[1], expected[1])
    assert_allclose(found[0], expected[0] * unit, rtol=1e-14)


def test_two_distinct_points_take_few_visits():
    points = np.tile([[0.0, 0.0], [3.0, 4.0]], (75_000, 1))
    tree = KDTree(points)
    found = tree.query([[0, 0], [3, 4], [1.5, 2]], k=3)
    assert_array_equal(found, [[[0] * 3, [0] * 3, [2.5] * 3], [[0, 2, 4], [1, 3, 5], [0, 1, 2]]])
    results = distances.empty_neighbours(len(points), 3, np.float64)
    assert kdtree.nearest(distances.Euclidean(), tree._index.tree, tree.data, results) < 20 * len(
        points
    )


def test_one_thread_and_two_give_the_same_bits():
    points, results = cloud("lattice", 20_000, 9), []
    for n_threads in 1, 2:
        with fastml.threads(n_threads):
            tree, brute = KDTree(points), NearestNeighbors(algorithm="brute").fit(points)
            graph = tree.radius_graph(points[:2000], 1.5)
            results.append(
                [*tree.query(points[:2000], 7), *brute.kneighbors(points[:500]), graph.indices]
            )
    for one, two in zip(*results, strict=True):
        assert_array_equal(one, two)


def test_auto_follows_the_intrinsic_dimension():
    flat = cloud("normal", 20_000, 2) @ cloud("normal", 2, 30)
    assert isinstance(NearestNeighbors().fit(flat)._index.built, TreeIndex)
    assert isinstance(NearestNeighbors().fit(cloud("normal", 20_000, 30))._index.built, BruteIndex)


@pytest.mark.parametrize("metric", ["euclidean", "haversine"])
def test_a_tree_keeps_its_own_points_and_pickles(metric):
    points = (X[:, :2] / 4).astype(np.float32)
    given = points.copy()
    tree = KDTree(given, metric=metric)
    given[:] = 0
    copy = pickle.loads(pickle.dumps(tree))
    assert copy.data.dtype == np.float32
    assert_array_equal(copy.data, points)
    assert_array_equal(copy.query(points, 3), tree.query(points, 3))


@both_searches
def test_changing_the_callers_arrays_leaves_a_model_alone(algorithm):
    points, targets, weights = X.copy(), X[:, 0].copy(), np.arange(1.0, 201)
    model = KNeighborsRegressor(algorithm=algorithm).fit(points, targets, weights)
    before = model.predict(X)
    points[:], targets[:], weights[:] = 0, 0, 1
    assert_array_equal(model.predict(X), before)


def test_among_duplicates_no_row_is_its_own_neighbour():
    indices = NearestNeighbors(n_neighbors=2).fit(np.zeros((5, 1))).kneighbors()[1]
    assert_array_equal(indices, [[1, 2], [0, 2], [0, 1], [0, 1], [0, 1]])
    assert kneighbors_graph(np.zeros((5, 1)), 2, include_self=True).diagonal().all()


def test_sample_weight_multiplies_votes():
    points = [[0], [1], [2], [3]]
    model = KNeighborsClassifier(3).fit(points, ["a", "a", "b", "b"], [1, 1, 6, 1])
    assert_allclose(model.predict_proba([[0]]), [[0.25, 0.75]])
    assert KNeighborsRegressor(2).fit(points, [0, 4, 9, 9], [1, 3, 1, 1]).predict([[0]]) == 3


@pytest.mark.parametrize("model", [KNeighborsClassifier(), KNeighborsClassifierCV()])
def test_a_weightless_row_is_absent(model):
    counts = np.arange(200) % 3 > 0
    expected = model.fit(X[counts], y[counts]).predict_proba(X), model.kneighbors(X)[1]
    assert_array_equal(model.fit(X, y, counts).predict_proba(X), expected[0])
    assert_array_equal(model.kneighbors(X)[1], np.flatnonzero(counts)[expected[1]])


def plain_hart(points, labels):
    kept, n_before = [0], 0
    while len(kept) > n_before:
        n_before = len(kept)
        for row, point in enumerate(points):
            if labels[kept[((points[kept] - point) ** 2).sum(axis=1).argmin()]] != labels[row]:
                kept.append(row)
    return sorted(kept)


def test_hart_keeps_what_the_plain_rule_keeps():
    points = cloud("normal", 4500, 4)
    labels = np.digitize(points[:, 0] * points[:, 1], [-0.3, 0.3])
    model = CondensedNeighborsClassifier().fit(points, labels)
    assert_array_equal(model.prototype_indices_, plain_hart(points, labels))


@pytest.mark.parametrize("kind", CLOUDS)
@pytest.mark.parametrize("method", ["hart", "voronoi"])
def test_condensing_keeps_the_first_label_of_each_point(kind, method):
    points, labels = cloud(kind, 600, 3), np.random.default_rng(0).choice(["a", "b", "c"], 600)
    model = CondensedNeighborsClassifier(method).fit(points, labels)
    assert_array_equal(model.predict(points), labels[true_neighbours(points, points, 1)[1][:, 0]])


@pytest.mark.parametrize("depth", [1, 2, 3])
@pytest.mark.parametrize("kind", [*CLOUDS, "tilted line", "few"])
def test_voronoi_keeps_the_decision_boundary(kind, depth):
    points = cloud(kind, 3 if kind == "few" else 500, depth)
    if kind == "tilted line":
        points = points[:, :1] * np.arange(1, depth + 1)
    labels = points[:, 0] > np.sort(points[:, 0])[len(points) // 2 - 1]
    model = CondensedNeighborsClassifier("voronoi").fit(points + 1e3, labels)
    queries = cloud("normal", 3000, depth, seed=5) * np.geomspace(0.1, 100, 3000)[:, None]
    expected = labels[true_neighbours(points, queries, 1)[1][:, 0]]
    assert_array_equal(model.predict(queries + 1e3), expected)
    if kind == "normal":
        assert len(model.prototypes_) < len(points) / 2


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: KDTree(np.where(np.arange(200)[:, None] % 20 == 7, np.nan, X)), "NaN at row 7"),
        (lambda: KDTree(X, metric="hamming"), "metric must be one of"),
        (lambda: KDTree(X, w=[1, 1, -1]), "w has a negative value"),
        (lambda: KDTree(X).query(X, k=201), "k is 201, but the tree has only 200"),
        (lambda: KDTree(X).query(X, k=0), "k must be an integer, at least 1"),
        (lambda: KDTree(X).query(X[:, :2]), "X has 2 columns, but the tree has 3"),
        (lambda: KDTree(X).query(X * 1e200), "would overflow"),
        (lambda: KDTree(X).query_radius(X, -1), "r must not be negative"),
        (lambda: KDTree(X).query_radius(X[:2], [1, np.nan]), "or NaN at row 1"),
        (lambda: KDTree(X).query_radius(X, [1, 2]), "r must be one number, or 200"),
        (lambda: KDTree(X).radius_graph(X, 1, "weights"), "mode must be one of"),
        (lambda: NearestNeighbors(radius=-1).fit(X), "radius must be"),
        (lambda: NearestNeighbors(algorithm="hash").fit(X), "algorithm must be one of"),
        (lambda: NearestNeighbors().fit(X).kneighbors(n_neighbors=200), "only 199 samples"),
        (lambda: KNeighborsClassifier(201).fit(X, y).predict(X), "n_neighbors is 201"),
        (lambda: KNeighborsClassifier().fit(X, y, -y), "sample_weight has a negative value"),
        (lambda: KNeighborsClassifier(weights=np.negative).fit(X, y).predict(X), "not be negative"),
        (lambda: KNeighborsClassifier(weights=np.sum).fit(X, y).predict(X), "must have shape"),
        (lambda: KNeighborsRegressor().fit(X, ["a"] * 200), "y contains text at row 0"),
        (lambda: KNeighborsClassifierCV([]).fit(X, y), "at least one candidate"),
        (lambda: KNeighborsClassifierCV([150], cv=2).fit(X, y), "only 100 samples"),
        (lambda: CondensedNeighborsClassifier("voronoi").fit(np.c_[X, X], y), "up to 3 features"),
        (lambda: CondensedNeighborsClassifier("voronoi", p=1).fit(X, y), "plain Euclidean"),
        (lambda: CondensedNeighborsClassifier(metric="seuclidean").fit(X, y), "needs V"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("scale", [1e-30, 3e-23, 1, 1e18, 1e30])
def test_a_lone_query_tells_apart_what_float32_cannot(scale, dtype):
    random = np.random.default_rng(0)
    directions = random.normal(size=(700, 37))
    sphere = (directions / np.linalg.norm(directions, axis=1)[:, None] * scale).astype(dtype)
    query = np.zeros((1, 37), dtype)
    search = NearestNeighbors(n_neighbors=3, algorithm="brute").fit(sphere)
    found = search.kneighbors(query, return_distance=False)[0]
    totals = np.square(sphere, dtype=np.float64).sum(axis=1)
    assert_allclose(totals[found], np.sort(totals)[:3], rtol=1e-14)
