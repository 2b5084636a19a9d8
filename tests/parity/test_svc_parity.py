"""SVC against LIBSVM, and on the inputs where that goes wrong."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import svm as peer
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import make_blobs, make_classification
from sklearn.exceptions import ConvergenceWarning

import fastml
from fastml.svm import SVC


def table(n_classes, n_rows=150, n_features=6):
    return make_classification(
        n_rows, n_features, n_informative=4, n_classes=n_classes, random_state=0
    )


def inner_products(a, b):
    return a @ b.T


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"kernel": "linear", "C": 0.3},
        {"kernel": "poly", "coef0": 1, "gamma": "auto"},
        {"kernel": "sigmoid", "gamma": 0.01},
        {"kernel": inner_products, "C": 0.3},
        {"kernel": "precomputed", "C": 0.3},
        {"class_weight": {"d": 3}, "decision_function_shape": "ovo", "shrinking": False},
        {"class_weight": "balanced", "break_ties": True},
    ],
    ids=lambda options: str(options).partition(" at 0x")[0],
)
def test_the_model_is_libsvms(options, n_classes):
    X, y = table(n_classes)
    X, y, queries = X[:120], np.array(list("dcba"))[y[:120]], X[120:]
    if options.get("kernel") == "precomputed":
        X, queries = X @ X.T, queries @ X.T
    weights = None if "break_ties" in options else 1 + np.arange(120) % 3
    ours, repeated = (
        SVC(tol=1e-9, **options).fit(X, y, weights),
        X.repeat(1 if weights is None else weights, axis=0),
    )
    scale = {"gamma": 1 / (X.shape[1] * repeated.var())}  # Its own "scale" ignores the weights.
    theirs = peer.SVC(tol=1e-9, **scale | options).fit(X, y, weights)
    for name in "support_", "n_support_", "classes_", "class_weight_", "shape_fit_":
        assert_array_equal(getattr(ours, name), getattr(theirs, name))
    assert_allclose(ours.dual_coef_, theirs.dual_coef_, atol=2e-3)  # It caches in float32.
    assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-4)
    assert_allclose(ours.decision_function(queries), theirs.decision_function(queries), 1e-4, 1e-4)
    assert_array_equal(ours.predict(queries), theirs.predict(queries))
    assert hasattr(ours, "coef_") == hasattr(theirs, "coef_")
    assert_allclose(getattr(ours, "coef_", 0), getattr(theirs, "coef_", 0), atol=1e-4)


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
def test_sparse_and_dense_agree_in_fit_and_predict(kernel):
    X, y = table(3)
    X[X < 0] = 0
    forms = np.asarray, sparse.csc_array
    models = [SVC(kernel=kernel, tol=1e-10).fit(form(X), y) for form in forms]
    assert sparse.issparse(models[1].support_vectors_)
    for model in models:
        for form in forms:
            assert_allclose(
                model.decision_function(form(X)), models[0].decision_function(X), 0, 1e-7
            )


def test_a_weight_is_a_repeated_row():
    (X, y), counts = table(2), np.arange(150) % 3
    weighted = SVC(gamma=0.1, tol=1e-11).fit(X, y, counts)
    repeated = SVC(gamma=0.1, tol=1e-11).fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert_allclose(weighted.decision_function(X), repeated.decision_function(X), atol=1e-8)


def test_a_weightless_class_is_absent():
    X, y = make_blobs(90, centers=[[0, 0], [50, 0], [0, 50]], random_state=0)
    model = SVC().fit(X, y, y > 0)
    assert_array_equal(model.predict(X[y > 0]), y[y > 0])
    assert_array_equal(model.support_vectors_, X[model.support_])
    assert_allclose(model.decision_function(X), SVC().fit(X[y > 0], y[y > 0]).decision_function(X))
    with pytest.raises(ValueError, match="two classes with weight"):
        SVC().fit(X, y, y > 1)


def test_a_hopeless_problem_returns_with_a_warning():
    random = np.random.default_rng(0)
    X, y = 1000 + random.normal(size=(60, 2)), random.integers(2, size=60)
    with pytest.warns(ConvergenceWarning, match="Scale X"):
        assert SVC(kernel="poly").fit(X, y).fit_status_ == 1


def test_max_iter_caps_the_moves():
    with pytest.warns(ConvergenceWarning, match="after 5 moves"):
        assert SVC(max_iter=5).fit(*table(2, 700)).n_iter_ == [5]


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_a_column_of_unix_seconds_changes_nothing(kernel):
    X, y = table(2)
    X -= X.mean(axis=0)
    shifted = X + 1.7e9 * np.eye(6)[0]
    near, far = (SVC(kernel=kernel, tol=1e-7).fit(data, y) for data in (X, shifted))
    assert_allclose(far.decision_function(shifted), near.decision_function(X), atol=1e-4)


@pytest.mark.parametrize(("dtype", "scale"), [("f4", 1), ("f4", 1e25), ("f8", 1e-100)])
def test_units_and_precision_change_nothing(dtype, scale):
    X, y = table(2)
    scaled = (X * scale).astype(dtype)
    expected = SVC(tol=1e-6).fit(X, y).decision_function(X)
    assert_allclose(SVC(tol=1e-6).fit(scaled, y).decision_function(scaled), expected, atol=1e-4)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_threads_change_no_bit(n_classes):
    X, y = table(n_classes, 2500, 70)
    scores = []
    for n_threads in 1, 2:
        with fastml.threads(n_threads):
            scores.append(SVC().fit(X, y).decision_function(X))
    assert_array_equal(*scores)


def test_probabilities_come_from_calibration():
    X, y = table(3)
    ours, theirs = (
        CalibratedClassifierCV(cls(tol=1e-8), ensemble=False).fit(X, y) for cls in (SVC, peer.SVC)
    )
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-4)


@pytest.mark.parametrize(
    ("options", "scale", "message"),
    [
        ({"C": 0}, 1, "C must be"),
        ({"kernel": "cubic"}, 1, "kernel must be one of"),
        ({"kernel": "precomputed"}, 1, "square"),
        ({"kernel": lambda a, b: a}, 1, "kernel must return shape"),
        ({"gamma": -1}, 1, "gamma must be"),
        ({}, 1e200, "Rescale"),
        ({}, 1e-200, "Rescale"),
        ({"kernel": "poly", "gamma": 1}, 1e80, "overflow"),
    ],
)
def test_bad_input_is_named(options, scale, message):
    X, y = table(2)
    with pytest.raises(ValueError, match=message):
        SVC(**options).fit(X * scale, y)
