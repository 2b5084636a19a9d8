"""Least squares on hard inputs, against closed forms."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from fastml.kernels import primitives, runtime
from fastml.linear_model import ElasticNet, Lasso, LinearRegression, Ridge, RidgeCV

either_form = pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


@either_form
@pytest.mark.parametrize("spreads", [(1e6, 0.1), (1e12, 1e-12)])
@pytest.mark.parametrize("model", [LinearRegression(), Ridge(0), Lasso(0)], ids=repr)
def test_units_do_not_matter(model, spreads, form):
    X = normal(200, 2)
    assert_allclose(model.fit(form(X * spreads), X @ [2, 3]).coef_ * spreads, [2, 3], rtol=1e-9)


@either_form
@pytest.mark.parametrize("shape", [(200, 3), (40, 130), (250, 400)])
@pytest.mark.parametrize("model", [Ridge(tol=1e-10), ElasticNet(0.1, tol=1e-13)], ids=repr)
def test_an_offset_does_not_matter(model, shape, form):
    X = np.round(normal(*shape) * 20) * (normal(*shape, seed=1) > 1)
    y, moved = X[:, :3].sum(axis=1) + normal(len(X)), X + 1.7e9 * (np.arange(shape[1]) == 1)
    coefs, predicted = model.fit(form(X), y).coef_, model.predict(X)
    assert_allclose(model.fit(form(moved), y).coef_, coefs, atol=1e-6)
    assert_allclose(model.predict(form(moved)), predicted, atol=1e-4)


@pytest.mark.parametrize("degree", [6, 10, 14])
def test_powers_of_one_column_fit_as_well_as_orthogonal_polynomials(degree):
    x = np.linspace(0, 1, 300)
    y = np.sin(9 * x) + normal(300) / 10
    powers = x[:, None] ** np.arange(1, degree + 1)
    model = LinearRegression().fit(powers, y)
    assert model.rank_ == degree
    assert_allclose(model.predict(powers), np.polynomial.Legendre.fit(x, y, degree)(x), atol=1e-5)


@either_form
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_collinear_columns_get_the_least_norm(dtype, form):
    a, b, small = normal(3, 500)
    X = np.c_[a, b, a + 2 * b, np.eye(4)[np.arange(500) % 4], np.full(500, 83.37), small]
    y = a - b + np.arange(500) % 4 + small
    expected = np.linalg.pinv(X - X.mean(axis=0), 1e-9) @ (y - y.mean())
    units = np.r_[np.ones(8), 1e-9]
    model = LinearRegression().fit(form((X * units).astype(dtype)), y)
    assert_allclose(model.coef_ * units, expected, atol=1e-5)
    assert model.coef_.dtype == model.intercept_.dtype == dtype


def test_float32_products_are_replaced_if_too_coarse():
    X = (normal(900, 1) + 1e-3 * normal(900, 30, seed=1)).astype(np.float32)
    y = X.astype(float) @ np.arange(30)
    assert_allclose(LinearRegression().fit(X, y).coef_, np.arange(30), atol=1e-4)


def test_a_wide_table_with_one_huge_column():
    X, y = normal(30, 200) * np.r_[1e8, np.ones(199)], normal(30, seed=1)
    free = Ridge(penalty_weights=np.arange(200) > 0).fit(X, y)
    assert_allclose(Ridge().fit(X, y).predict(X), free.predict(X), atol=1e-6)


@either_form
@pytest.mark.parametrize("shape", [(60, 5), (30, 120), (260, 500)])
def test_penalty_weights_in_a_ridge(shape, form):
    X = normal(*shape) * (normal(*shape, seed=1) > 0.5)
    y, weights = normal(len(X), seed=2), np.r_[0, 0, np.linspace(0.5, 2, shape[1] - 2)]
    centred = X - X.mean(axis=0)
    expected = np.linalg.solve(centred.T @ centred + np.diag(2 * weights), centred.T @ y)
    model = Ridge(2, penalty_weights=weights, tol=1e-11).fit(form(X), y)
    assert_allclose(model.coef_, expected, atol=1e-8)


@either_form
@pytest.mark.parametrize("shape", [(300, 30), (50, 400), (900, 700)])
def test_the_gap_bounds_the_excess_on_correlated_unscaled_columns(shape, form):
    X = (normal(shape[0], 1) + 0.1 * normal(*shape, seed=1)) * np.geomspace(1, 1e3, shape[1])
    X *= normal(*shape, seed=3) > (-9 if shape[1] < 700 else 1)
    y, weights = X[:, :3].sum(axis=1) + normal(len(X), seed=2), np.arange(shape[1]) > 0

    def objective(model):
        return np.mean((model.predict(X) - y) ** 2) / 2 + 2 * abs(model.coef_) @ weights

    model = Lasso(2, penalty_weights=weights).fit(form(X), y)
    best = Lasso(2, penalty_weights=weights, tol=1e-10).fit(X, y)
    assert objective(model) - objective(best) - 1e-12 <= model.dual_gap_ <= 1e-4 * y.var()
    assert model.coef_[0] != 0


def test_a_ridge_from_merged_moments():
    X, Y = map(runtime.readonly, (normal(90, 4) + 50, normal(90, 2, seed=1)))
    a, b = (
        primitives.measure(X[part], scatter=np.float64, beside=Y[part])
        for part in (slice(30), slice(30, 90))
    )
    model = Ridge()._fit_moments(a.merged(b), (2,), np.float64)
    assert_allclose(model.predict(X), Ridge().fit(X, Y).predict(X))


def test_caps_warn_with_the_residual():
    X, y = sparse.random_array((300, 900), density=0.02, rng=0), normal(300)
    with pytest.warns(ConvergenceWarning, match="gradient norm of"):
        Ridge(1e-3, max_iter=2).fit(X, y)
    with pytest.warns(ConvergenceWarning, match="duality gap of"):
        Lasso(1e-4, max_iter=1).fit(X, y)


def test_a_warm_start_resumes():
    X, y = normal(40, 400), normal(40, seed=1)
    model = Lasso(0.02, warm_start=True).fit(X, y)
    assert model.n_iter_ > 1 >= model.fit(X, y).n_iter_
    with pytest.raises(ValueError, match="warm_start"):
        model.fit(X[:, :9], y)


@either_form
@pytest.mark.parametrize("model", [Ridge(), Lasso(), RidgeCV(), RidgeCV(cv=3)], ids=repr)
def test_bad_values_in_a_wide_table_are_named(model, form):
    X, y = normal(20, 700), normal(20)
    with pytest.raises(ValueError, match="overflow"):
        model.fit(form(X * 1e200), y)
    X[3, 2] = np.nan
    with pytest.raises(ValueError, match="at row 3, column 2"):
        model.fit(form(X), y)


def test_edited_coefficients_are_used():
    X = normal(9, 2)
    for y in X[:, 0], X:
        model = Ridge().fit(X, y)
        model.predict(X)
        model.coef_[:], model.intercept_ = 0, 7
        assert_array_equal(model.predict(X), np.full(y.shape, 7))
        model.coef_ = np.ones(3)
        with pytest.raises(ValueError, match="coef_ needs 2 columns"):
            model.predict(X)


@pytest.mark.parametrize(
    ("model", "scale", "message"),
    [
        (Ridge(-1), 1, "alpha must be"),
        (Ridge([1, 2]), 1, "Number of targets"),
        (Ridge(penalty_weights=[1, -1]), 1, "penalty_weights has a negative"),
        (Lasso(penalty_weights=[1]), 1, "penalty_weights must have shape"),
        (ElasticNet(l1_ratio=2), 1, "l1_ratio must be"),
        (LinearRegression(), 1e200, "overflow"),
    ],
)
def test_refusals(model, scale, message):
    with pytest.raises(ValueError, match=message):
        model.fit(normal(9, 2) * scale, normal(9))


@pytest.mark.parametrize("gap", [1, 1e-3])
def test_a_float32_lasso_is_as_good_as_float64(gap):
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(500, 1)) + gap * rng.normal(size=(500, 30))).astype("f")
    y = (X[:, 0] - X[:, 1]) / gap
    single, double = (Lasso(1e-3 * gap).fit(X.astype(dtype), y) for dtype in "fd")
    assert_allclose(single.coef_, double.coef_, atol=1e-4 / gap)


@pytest.mark.parametrize("seed", range(40))
def test_wide_tables_of_dependent_rows_get_the_least_norm(seed):
    random = np.random.default_rng(seed)
    n_rows, width = random.integers([20, 101], [120, 500])
    X = random.normal(0.5, 1, (n_rows, width))[random.integers(n_rows, size=n_rows)]
    y = random.normal(size=n_rows)
    expected = np.linalg.pinv(X - X.mean(axis=0), 1e-11) @ (y - y.mean())
    assert_allclose(LinearRegression().fit(X, y).coef_, expected, atol=1e-9)


@pytest.mark.parametrize("width", [1, 3, 4, 11, 32, 45])
def test_a_row_is_scored_alike_wherever_it_stands(width):
    X = normal(9, width) * 10.0 ** np.arange(0, 90, 10)[:, None]
    model = Ridge().fit(normal(99, width), normal(99, seed=1))
    assert_allclose(model.predict(X), X @ model.coef_ + model.intercept_, rtol=1e-9)
    assert_array_equal(model.predict(X), [model.predict(row[None])[0] for row in X])


@pytest.mark.parametrize("spread", [30, 300, 1000, 10_000])
def test_one_large_column_does_not_drown_a_wide_float32_table(spread):
    X, y = (normal(57, 284) * np.r_[spread, np.ones(283)]).astype("f4"), normal(57, seed=1)
    expected = Ridge().fit(X.astype("f8"), y).predict(X)
    assert_allclose(Ridge().fit(X, y).predict(X), expected, atol=1e-3)
