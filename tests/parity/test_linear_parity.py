"""Each linear model against a tightly converged scikit-learn fit, on every route to a solution."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import linear_model as theirs

from fastml import linear_model as ours

SHAPES = {
    "tall": (203, 7, 1),
    "wide": (41, 150, 1),
    "thin": (300, 9, 0.3),
    "vast": (230, 420, 0.05),
}
every_shape = pytest.mark.parametrize("shape", SHAPES)
either_intercept = pytest.mark.parametrize("fit_intercept", [True, False])


def problem(shape, n_targets=None):
    """Rows as we take them and as a dense matrix, targets, and weights with some zeros."""
    n_rows, width, density = SHAPES[shape]
    rng = np.random.default_rng(0)
    dense = rng.normal(0.5, 1, (n_rows, width)) * (rng.random((n_rows, width)) < density)
    dense[:, 0] = rng.normal(3, 1, n_rows)
    y = dense[:, :5] @ rng.normal(size=(5, n_targets or 1)) + rng.normal(size=(n_rows, 1))
    X = dense if density == 1 else sparse.csr_array(dense)
    return X, dense, y if n_targets else y[:, 0], rng.integers(4, size=n_rows) / 2


def assert_same_model(model, expected, atol):
    assert np.shape(model.coef_) == np.shape(expected.coef_)
    assert np.shape(model.intercept_) == np.shape(expected.intercept_)
    assert_allclose(model.coef_, expected.coef_, atol=atol)
    assert_allclose(model.intercept_, expected.intercept_, atol=5 * atol)


@every_shape
@either_intercept
@pytest.mark.parametrize("n_targets", [None, 1, 2])
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("LinearRegression", {}),
        ("Ridge", {"alpha": 3}),
        ("Lasso", {"alpha": 0.03, "max_iter": 10**5}),
        ("ElasticNet", {"alpha": 0.05, "positive": True, "max_iter": 10**5}),
    ],
)
def test_least_squares(name, settings, shape, fit_intercept, n_targets):
    X, dense, y, weights = problem(shape, n_targets)
    settings = settings | {"fit_intercept": fit_intercept, "tol": 1e-12}
    for each in None, weights:
        model = getattr(ours, name)(**settings).fit(X, y, each)
        expected = getattr(theirs, name)(**settings).fit(dense, y, each)
        assert_same_model(model, expected, 1e-6)
    assert_allclose(model.predict(X), expected.predict(dense), atol=1e-5, strict=True)


@pytest.mark.parametrize("shape", ["tall", "wide"])
def test_rank_and_singular_values(shape):
    X, _, y, _ = problem(shape)
    for table in X, np.c_[X, X[:, :2]], np.r_[X[:-3], X[:3]]:
        model, expected = (
            ours.LinearRegression().fit(table, y),
            theirs.LinearRegression().fit(table, y),
        )
        assert model.rank_ == expected.rank_
        assert_allclose(model.singular_, expected.singular_, atol=1e-6)
        assert_same_model(model, expected, 1e-9)


@every_shape
def test_ridge_with_an_alpha_for_each_target(shape):
    X, dense, y, _ = problem(shape, 2)
    model = ours.Ridge([0.5, 20], tol=1e-10).fit(X, y)
    assert_same_model(model, theirs.Ridge(np.array([0.5, 20])).fit(dense, y), 1e-7)


@pytest.mark.parametrize("shape", ["tall", "thin"])
def test_positive_least_squares(shape):
    X, dense, y, weights = problem(shape)
    expected = theirs.LinearRegression(positive=True).fit(dense, y, weights)
    assert_same_model(ours.LinearRegression(positive=True).fit(X, y, weights), expected, 1e-8)
    expected = theirs.Ridge(9, positive=True, tol=1e-12).fit(dense, y, weights)
    assert_same_model(ours.Ridge(9, positive=True).fit(X, y, weights), expected, 1e-5)
