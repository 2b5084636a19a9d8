"""Each linear model against a tightly converged scikit-learn fit, on every route to a solution."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import linear_model as theirs
from sklearn import svm
from sklearn.model_selection import ShuffleSplit

from fastml import linear_model as ours
from fastml.svm import LinearSVC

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


def labelled(shape, n_classes):
    X, dense, y, weights = problem(shape, n_classes)
    y = (y - y.mean(axis=0) + np.random.default_rng(1).normal(size=y.shape)).argmax(axis=1)
    return X, dense, y, weights


@every_shape
@either_intercept
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("l1_ratio", [0, 0.6])
def test_logistic_regression(l1_ratio, n_classes, shape, fit_intercept):
    X, dense, y, weights = labelled(shape, n_classes)
    settings = {"alpha": 3, "l1_ratio": l1_ratio, "fit_intercept": fit_intercept, "tol": 1e-9}
    settings |= {"class_weight": "balanced", "solver": "saga" if l1_ratio else "newton-cg"}
    model = ours.LogisticRegression(**settings).fit(X, y, weights)
    expected = theirs.LogisticRegression(**settings, max_iter=10**5, random_state=0)
    assert_same_model(model, expected.fit(dense, y, weights), 1e-5)
    assert model.gradient_norm_ < 1e-7
    for method in "predict_proba", "predict_log_proba", "decision_function", "predict":
        assert_allclose(
            getattr(model, method)(X), getattr(expected, method)(X), atol=1e-4, strict=True
        )


@every_shape
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"loss": "hinge"},
        {"penalty": "l1", "intercept_scaling": 3},
        {"loss": "hinge", "fit_intercept": False},
    ],
    ids=str,
)
def test_linear_svc(settings, n_classes, shape):
    X, dense, y, weights = labelled(shape, n_classes)
    settings = settings | {"C": 0.2, "class_weight": {0: 2, 1: 0.5}, "tol": 1e-7}
    expected = svm.LinearSVC(**settings, max_iter=10**6, random_state=0).fit(dense, y, weights)
    model = LinearSVC(**settings).fit(X, y, weights)
    assert_allclose(model.decision_function(X), expected.decision_function(X), atol=1e-3)


@pytest.mark.parametrize("shape", ["tall", "thin"])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"loss": "log_loss", "penalty": "elasticnet", "alpha": 0.01, "class_weight": {1: 2}},
        {"loss": "modified_huber", "learning_rate": "constant", "average": 50},
        {"loss": "squared_hinge", "learning_rate": "invscaling", "penalty": "l1", "alpha": 0.05},
        {"loss": "perceptron", "penalty": None, "fit_intercept": False},
        {"learning_rate": "pa1", "eta0": 0.1},
        {"learning_rate": "pa2", "eta0": 0.1},
        {"loss": "squared_error", "average": True},
        {"loss": "huber", "learning_rate": "constant", "alpha": 5},
        {"loss": "epsilon_insensitive", "learning_rate": "optimal", "alpha": 0.1},
        {"loss": "squared_epsilon_insensitive"},
    ],
    ids=str,
)
def test_gradient_descent_takes_the_same_steps(settings, shape):
    is_regression = settings.get("loss") in ours.SGDRegressor._losses
    X, _, y, weights = problem(shape) if is_regression else labelled(shape, 3)
    name = "SGDRegressor" if is_regression else "SGDClassifier"
    model, expected = (
        getattr(library, name)(**settings, shuffle=False, tol=None, max_iter=3).fit(
            X, y, sample_weight=weights + 0.25
        )
        for library in (ours, theirs)
    )
    if is_regression or "average" not in settings:  # scikit-learn would lose an intercept.
        model.partial_fit(X[:70], y[:70]), expected.partial_fit(X[:70], y[:70])
    assert_same_model(model, expected, 1e-6)
    assert model.t_ == expected.t_
    if hasattr(expected, "predict_proba"):
        assert_allclose(model.predict_proba(X), expected.predict_proba(X), atol=1e-6)


@every_shape
@pytest.mark.parametrize(
    "settings",
    [
        {"store_cv_results": True},
        {"store_cv_results": True, "alpha_per_target": True, "fit_intercept": False},
        {"store_cv_results": True, "scoring": "neg_mean_absolute_error"},
        {"cv": 3},
        {"cv": ShuffleSplit(2, random_state=0), "scoring": "neg_mean_absolute_error"},
    ],
    ids=str,
)
def test_ridge_cv(settings, shape):
    X, dense, y, weights = problem(shape, 2)
    for target, each in (y, None), (y[:, 0], weights + 0.5):
        model, expected = (
            library.RidgeCV([0.1, 300, 3, 30], **settings).fit(rows, target, each)
            for library, rows in [(ours, X), (theirs, dense)]
        )
        assert_same_model(model, expected, 1e-4)
        for name in {"alpha_", "best_score_", "cv_results_"} & set(vars(expected)):
            assert_allclose(getattr(model, name), getattr(expected, name), atol=1e-5, strict=True)


@every_shape
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("LassoCV", {"alphas": 6, "eps": 0.02, "cv": 3}),
        (
            "LassoCV",
            {"alphas": [0.02, 0.5], "cv": ShuffleSplit(2, random_state=0), "fit_intercept": False},
        ),
        ("ElasticNetCV", {"alphas": 4, "eps": 0.02, "l1_ratio": [0.3, 0.9], "positive": True}),
    ],
)
def test_lasso_cv(name, settings, shape):
    X, dense, y, weights = problem(shape)
    kept = weights > 0 if isinstance(settings.get("cv", 5), int) else slice(None)
    model, expected = (
        getattr(library, name)(**settings, tol=1e-10, max_iter=10**5).fit(*data)
        for library, data in [
            (ours, (X, y, weights)),
            (theirs, (dense[kept], y[kept], weights[kept])),
        ]
    )
    assert_same_model(model, expected, 1e-5)
    for name in "alpha_", "alphas_", "mse_path_":
        assert_allclose(getattr(model, name), getattr(expected, name), rtol=1e-5, strict=True)
