import pickle

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import cluster, semi_supervised
from sklearn.datasets import make_blobs, make_moons
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import kneighbors_graph

import fastml
from fastml.cluster import SpectralClustering
from fastml.semi_supervised import LabelSpreading

BLOBS, KINDS = make_blobs(400, centers=[[0, 0], [4, 0], [0, 5]], random_state=0)
FEW_LABELS = np.where(np.arange(400) % 10 == 0, KINDS, -1)


def assert_same_clusters(a, b):
    assert adjusted_rand_score(a, b) == 1


def linked_rings(rng):
    angles = rng.uniform(0, 2 * np.pi, 500)
    ring = np.column_stack([np.cos(angles), np.sin(angles), 0 * angles])
    return np.vstack([ring, ring[:, [0, 2, 1]] + [1, 0, 0]]) + rng.normal(0, 0.05, (1000, 3))


def core_in_shell(rng):
    X = rng.normal(size=(1000, 3))
    X[500:] *= 20 / np.linalg.norm(X[500:], axis=1, keepdims=True)
    return X


@pytest.mark.parametrize("make", [linked_rings, core_in_shell])
def test_defaults_recover_shapes(make):
    labels = SpectralClustering(2).fit_predict(make(np.random.default_rng(0)))
    assert_same_clusters(labels, np.arange(1000) // 500)


@pytest.mark.parametrize("assign_labels", ["kmeans", "discretize", "cluster_qr"])
@pytest.mark.parametrize("affinity", ["nearest_neighbors", "rbf"])
def test_spectral_equals_scikit_learn(affinity, assign_labels):
    options = {"affinity": affinity, "assign_labels": assign_labels, "random_state": 0}
    model, expected = (
        SpectralClustering(3, **options).fit(BLOBS),
        cluster.SpectralClustering(3, **options).fit(BLOBS),
    )
    assert_same_clusters(model.labels_, expected.labels_)
    weights = sparse.csr_array(expected.affinity_matrix_).toarray() - np.eye(400)
    np.testing.assert_allclose(
        sparse.csr_array(model.affinity_matrix_).toarray(), weights, atol=1e-12
    )
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict(BLOBS), model.labels_)


@pytest.mark.parametrize("form", [np.asfortranarray, sparse.coo_array])
def test_precomputed(form):
    expected, weights = (
        SpectralClustering(3, gamma=1).fit(BLOBS),
        np.exp(-(cdist(BLOBS, BLOBS) ** 2)),
    )
    model = SpectralClustering(3, affinity="precomputed").fit(form(weights * 1e200))
    np.testing.assert_allclose(model.eigenvalues_, expected.eigenvalues_, rtol=1e-4)
    assert model.predict(form([weights[7], np.zeros(400)])).tolist() == [model.labels_[7], -1]


def test_precomputed_neighbours():
    expected = SpectralClustering(3).fit(BLOBS)
    for distances in (
        cdist(BLOBS, BLOBS),
        kneighbors_graph(BLOBS, 12, mode="distance", include_self=True),
    ):
        model = SpectralClustering(3, affinity="precomputed_nearest_neighbors").fit(distances)
        assert (model.affinity_matrix_ != expected.affinity_matrix_).nnz == 0
        np.testing.assert_array_equal(model.predict(distances), model.labels_)


def test_six_far_blobs():
    centres = [[0, 0], [50, 0], [1000, 0], [1050, 0], [0, 1000], [50, 1000]]
    X, y = make_blobs(300, centers=centres, random_state=0)
    model = SpectralClustering(6).fit(X)
    assert_same_clusters(model.labels_, y)
    assert not model.eigenvalues_.any()
    with pytest.warns(UserWarning, match="6 connected components"):
        assert_same_clusters(SpectralClustering(3).fit_predict(X), y // 2)
    with pytest.warns(UserWarning, match="smallest were joined"):
        labels = SpectralClustering(2, affinity="precomputed").fit_predict(
            np.eye(4)[[0, 1, 1, 3]][:, [0, 1, 1, 3]]
        )
    assert labels.tolist() == [1, 0, 0, 1]


def test_a_long_path_has_its_known_spectrum():
    n = 20_000
    path = sparse.diags_array([np.ones(n - 1)] * 2, offsets=[-1, 1])
    model = SpectralClustering(4, affinity="precomputed", n_init=1).fit(path)
    np.testing.assert_allclose(
        model.eigenvalues_, 1 - np.cos(np.pi * np.arange(4) / (n - 1)), rtol=1e-4
    )


def test_an_outlier_takes_its_neighbours_place_in_the_embedding():
    X = np.vstack([BLOBS, [[20, 0]]])
    model = SpectralClustering(3, gamma=1).fit(X)
    assert model.labels_[-1] == model.labels_[BLOBS[:, 0].argmax()]
    assert np.bincount(model.labels_).min() > 100


def test_units_origin_and_copies_change_no_label():
    def fit(X, y):
        return SpectralClustering(3, random_state=0).fit_predict(X), LabelSpreading().fit(
            X, y
        ).transduction_

    expected = fit(BLOBS, FEW_LABELS)
    for X in (BLOBS * 100, BLOBS * 1e-200, np.add(BLOBS, [1.7e9, 0])):
        np.testing.assert_array_equal(fit(X, FEW_LABELS), expected)
    clusters, classes = fit(BLOBS.repeat(20, axis=0), FEW_LABELS.repeat(20))
    assert_same_clusters(clusters, expected[0].repeat(20))
    np.testing.assert_array_equal(classes, expected[1].repeat(20))


def test_two_distinct_rows():
    X, y = np.tile([[0], [1]], (50, 1)), np.r_[4, 7, np.full(98, -1)]
    assert_same_clusters(SpectralClustering(2).fit_predict(X), X[:, 0])
    assert LabelSpreading().fit(X, y).predict(X).tolist() == [4, 7] * 50
    with pytest.warns(ConvergenceWarning, match="distinct"):
        SpectralClustering(3).fit(X)


def test_threads_change_no_bit():
    X, y = make_moons(8000, noise=0.15, random_state=0)
    y[100:], results = -1, []
    for n in (1, 2):
        with fastml.threads(n):
            model = SpectralClustering(3, n_init=1).fit(X)
            results.append(
                (model.embedding_, LabelSpreading(n_neighbors=10).fit(X, y).label_distributions_)
            )
    np.testing.assert_equal(*results)


@pytest.mark.parametrize(
    ("options", "X", "message"),
    [
        ({"n_clusters": 401}, BLOBS, "n_clusters=401"),
        ({"affinity": "poly"}, BLOBS, "affinity"),
        ({"affinity": "precomputed"}, BLOBS, "square"),
        ({"affinity": "precomputed"}, -np.ones((9, 9)), "negative"),
        ({"affinity": "precomputed_nearest_neighbors"}, sparse.eye_array(20), "Row 0 stores 1"),
        ({"gamma": 1}, BLOBS * 1e200, "overflow"),
    ],
)
def test_spectral_refuses(options, X, message):
    with pytest.raises(ValueError, match=message):
        SpectralClustering(**options).fit(X)


def test_a_dense_graph_too_large_is_refused():
    with pytest.raises(MemoryError, match="GB"):
        SpectralClustering(2, gamma=1).fit(np.zeros((1_000_000, 1)))


@pytest.mark.parametrize("kernel", ["rbf", lambda X, Y: np.exp(-(cdist(X, Y) ** 2))])
def test_spreading_equals_scikit_learn(kernel):
    options = {"gamma": 1, "alpha": 0.7, "tol": 1e-10, "max_iter": 1000}
    model = LabelSpreading(kernel, **options).fit(BLOBS, FEW_LABELS)
    expected = semi_supervised.LabelSpreading(kernel, **options).fit(BLOBS, FEW_LABELS)
    np.testing.assert_allclose(model.label_distributions_, expected.label_distributions_, atol=1e-7)
    np.testing.assert_allclose(
        model.predict_proba(BLOBS + 0.1), expected.predict_proba(BLOBS + 0.1), atol=1e-7
    )


@pytest.mark.parametrize(
    ("n", "options"), [(6000, {"n_neighbors": 3}), (400, {"gamma": 300, "alpha": 0.01})]
)
def test_labels_travel_beyond_underflow(n, options):
    y = np.r_[1, np.full(n - 2, -1), 2]
    model = LabelSpreading(**options).fit(np.arange(n)[:, None], y)
    np.testing.assert_array_equal(model.transduction_, 1 + np.arange(n) // (n // 2))


@pytest.mark.parametrize("options", [{}, {"gamma": 1}])
@pytest.mark.parametrize("labels", [[0, 3], ["a", "b"], np.array(["a", "b"], object)])
def test_unreached_rows_are_reported(options, labels):
    X, y = np.r_[0:10, 100:110, 200:210][:, None], [labels[0], *[-1] * 28, labels[1]]
    with pytest.warns(UserWarning, match="10 of the rows, the first at row 10"):
        model = LabelSpreading(**options).fit(X, y)
    assert model.transduction_.tolist() == [labels[0]] * 10 + [-1] * 10 + [labels[1]] * 10
    assert model.unreached_.tolist() == [False] * 10 + [True] * 10 + [False] * 10
    with pytest.warns(UserWarning, match="No label reaches"):
        assert model.predict([[-1000], [104.5]]).tolist() == [labels[0], -1]


def test_spreading_reports_trouble(capsys):
    with pytest.warns(ConvergenceWarning, match="max_iter=2"):
        LabelSpreading(max_iter=2, verbose=True).fit(BLOBS, FEW_LABELS)
    assert "sweeps" in capsys.readouterr().err
    with pytest.raises(ValueError, match="no label"):
        LabelSpreading().fit(BLOBS, np.full(400, -1))
    with pytest.raises(ValueError, match="row 2"):
        LabelSpreading().fit(BLOBS[:3], [-1, 0, np.nan])
