"""GaussianMixture against scikit-learn, on hard inputs, and on bad ones."""

import numpy as np
import pytest
import sklearn.mixture
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning

import fastml
from fastml.mixture import GaussianMixture
from tests.reference import cloud

BLOBS = np.arange(900) % 3
X = cloud("normal", 900, 4) @ np.triu(np.ones((4, 4))) + 5 * BLOBS[:, None]
every_type = pytest.mark.parametrize("kind", ["full", "tied", "diag", "spherical"])
ATTRIBUTES = "weights_", "means_", "covariances_", "precisions_", "precisions_cholesky_", "n_iter_"


def assert_same_fit(ours, theirs):
    for name in (*ATTRIBUTES, "lower_bound_"):
        assert_allclose(
            getattr(ours, name), getattr(theirs, name), rtol=1e-7, atol=1e-10, err_msg=name
        )


@every_type
@pytest.mark.parametrize("start", ["kmeans", "k-means++", "random"])
def test_the_same_seed_gives_scikit_learns_fit(kind, start):
    if (kind, start) == ("tied", "k-means++"):
        pytest.skip("scikit-learn starts from the uncentred products of all rows, over k")
    options = {
        "covariance_type": kind,
        "init_params": start,
        "reg_covar": 1e-5,
        "n_init": 2 if start == "random" else 1,
    }
    ours, theirs = (
        each.GaussianMixture(3, random_state=1, **options).fit(X)
        for each in (fastml.mixture, sklearn.mixture)
    )
    assert_same_fit(ours, theirs)
    for method in "predict", "predict_proba", "score_samples", "score", "aic", "bic":
        assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), atol=1e-8)


@every_type
def test_given_starts_and_warm_starts_follow_scikit_learn(kind):
    rough = GaussianMixture(
        3, covariance_type=kind, init_params="random_from_data", random_state=0
    ).fit(X[:90])
    options = {
        "weights_init": rough.weights_,
        "means_init": rough.means_,
        "precisions_init": rough.precisions_,
        "covariance_type": kind,
        "reg_covar": 1e-6,
        "warm_start": True,
    }
    assert_same_fit(
        *(
            each.GaussianMixture(3, **options).fit(X).fit(X[:500])
            for each in (fastml.mixture, sklearn.mixture)
        )
    )


@every_type
def test_with_no_floor_the_likelihood_never_falls(kind):
    with pytest.warns(ConvergenceWarning, match="max_iter=60"):
        model = GaussianMixture(
            5, covariance_type=kind, reg_covar=0, tol=0, max_iter=60, random_state=0
        ).fit(X)
    assert np.diff(model.lower_bounds_).min() > -1e-12


@every_type
def test_one_float32_gaussian_far_from_the_origin(kind):
    points = (cloud("normal", 500, 2) + 3000).astype(np.float32)
    model = GaussianMixture(covariance_type=kind).fit(points)
    true = np.cov(points.T.astype(float), ddof=0)
    expected = {
        "full": [true],
        "tied": true,
        "diag": [true.diagonal()],
        "spherical": [true.trace() / 2],
    }
    assert model.covariances_.dtype == model.score_samples(points).dtype == np.float32
    assert_allclose(model.covariances_, expected[kind], rtol=1e-5)


@every_type
@pytest.mark.parametrize(("unit", "shift"), [(1e-5, 0), (1e100, 0), (1e-100, 0), (1, 1.7e9)])
def test_units_and_shifts_change_no_membership(kind, unit, shift):
    points = np.c_[X, np.zeros(len(X))]
    shares = [
        GaussianMixture(3, covariance_type=kind, random_state=0).fit(data).predict_proba(data)
        for data in (points, points * unit + shift)
    ]
    assert_allclose(*shares, atol=1e-4)


def test_the_floor_ignores_the_distance_between_clusters():
    points = cloud("normal", 900, 1) + 1e4 * BLOBS[:, None]
    model = GaussianMixture(3, random_state=0).fit(points)
    expected = [points[model.predict(points) == label].var() for label in range(3)]
    assert_allclose(model.covariances_.ravel(), expected, rtol=1e-3)


def test_a_start_far_from_the_data_loses_no_digits():
    with pytest.warns(ConvergenceWarning):
        model = GaussianMixture(means_init=[[1e9] * 4], max_iter=1, reg_covar=0).fit(X)
    assert_allclose(model.covariances_[0], np.cov(X.T, ddof=0), rtol=1e-9)


@every_type
def test_duplicates_and_dependent_columns_need_only_the_default_floor(kind):
    points = cloud("duplicates", 300, 2) @ [[1, 0, 1], [0, 1, 1]]
    model = GaussianMixture(9, covariance_type=kind, random_state=0).fit(points)
    assert_allclose(model.means_[model.predict(points)], points, atol=1e-9)


@every_type
def test_integer_weights_are_repeated_rows(kind):
    counts = np.random.default_rng(0).integers(0, 4, len(X))
    first = GaussianMixture(3, covariance_type=kind, random_state=0).fit(X[:90])
    start = {
        f"{name}_init": getattr(first, f"{name}_") for name in ("weights", "means", "precisions")
    }
    weighted, repeated = (
        GaussianMixture(3, covariance_type=kind, reg_covar=1e-6, **start) for _ in range(2)
    )
    assert_same_fit(weighted.fit(X, sample_weight=counts), repeated.fit(X.repeat(counts, axis=0)))
    assert_allclose(weighted.bic(X, counts), repeated.bic(X.repeat(counts, axis=0)))


@every_type
def test_samples_have_the_models_moments(kind):
    model = GaussianMixture(3, covariance_type=kind, random_state=0).fit(X)
    points, labels = model.sample(150_000)
    assert_allclose(np.bincount(labels) / len(labels), model.weights_, atol=0.01)
    assert_allclose(points[labels == 1].mean(axis=0), model.means_[1], atol=0.05)
    own = model.covariances_ if kind == "tied" else model.covariances_[1]
    assert_allclose(
        np.cov(points[labels == 1].T), own if own.ndim == 2 else own * np.eye(4), atol=0.1
    )


def test_one_thread_and_two_give_the_same_bits():
    points, fits = cloud("normal", 30_000, 9), []
    for n_threads in 1, 2:
        with fastml.threads(n_threads):
            fits.append(GaussianMixture(4, random_state=0).fit(points).covariances_)
    assert_array_equal(*fits)


@pytest.mark.parametrize(
    ("options", "data", "message"),
    [
        ({"n_components": 4}, X[:3], "n_samples=3 should be"),
        ({"covariance_type": "round"}, X, "covariance_type must be"),
        ({"reg_covar": -1}, X, "reg_covar must be"),
        ({"reg_covar": 0}, X * [1, 1, 1, 0], "singular"),
        ({"weights_init": [0.5]}, X, "must sum to 1"),
        ({"means_init": [[0, 0]]}, X, r"means_init must have shape \(1, 4\)"),
        ({"precisions_init": [-np.eye(4)]}, X, "positive definite"),
        ({"precisions_init": [np.triu(np.ones((4, 4)))]}, X, "symmetric"),
        ({}, X * 1e200, "float64 cannot hold"),
        ({}, (X * 1e25).astype(np.float32), "overflow float32"),
    ],
)
def test_bad_input_names_its_cause(options, data, message):
    with pytest.raises(ValueError, match=message):
        GaussianMixture(**options).fit(data)
