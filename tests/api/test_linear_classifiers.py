"""Logistic regression, LinearSVC, SGD and the cross-validated models, on hard inputs."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GroupKFold

import fastml
from fastml.linear_model import (
    ElasticNet,
    Lasso,
    LassoCV,
    LinearRegression,
    LogisticRegression,
    Ridge,
    RidgeCV,
    SGDClassifier,
    SGDRegressor,
)
from fastml.svm import LinearSVC

either_form = pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])


def sample(n_rows, width, n_classes=2, noise=1.0):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, width))
    return X, (X[:, :n_classes] + noise * rng.normal(size=(n_rows, n_classes))).argmax(axis=1)


@either_form
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_logistic_regression_ignores_units_and_offsets(l1_ratio, n_classes, form):
    X, y = sample(400, 5, n_classes)
    units = np.array([1e6, 0.1, 1e-6, 1, 20])
    moved = form(X * units + [0, 0, 0, 0, 1.7e9])
    plain = LogisticRegression(l1_ratio=l1_ratio).fit(X, y)
    model = LogisticRegression(l1_ratio=l1_ratio, penalty_weights=units ** (2 - l1_ratio))
    assert_allclose(model.fit(moved, y).predict_proba(moved), plain.predict_proba(X), atol=1e-3)
    assert model.gradient_norm_ <= model.tol


@pytest.mark.parametrize("n_classes", [2, 3])
def test_separable_classes_without_a_penalty(n_classes):
    X, y = sample(200, 3, n_classes, noise=0)
    with pytest.warns(ConvergenceWarning, match="separable"):
        model = LogisticRegression(C=np.inf).fit(X, y)
    assert model.score(X, y) == 1
    assert np.isfinite(model.predict_log_proba(X)).all()


@pytest.mark.parametrize(("alpha", "C"), [(4, 0.25), (0, np.inf)])
def test_alpha_is_the_inverse_of_c(alpha, C):
    X, y = sample(300, 3, 3)
    expected = LogisticRegression(C=C, l1_ratio=0.5).fit(X, y).coef_
    assert_allclose(LogisticRegression(alpha=alpha, l1_ratio=0.5).fit(X, y).coef_, expected)


def test_collinear_columns_without_a_penalty():
    X, y = sample(300, 3, 3)
    wider = np.c_[X, X[:, 0] - X[:, 1], np.ones(300)]
    expected = LogisticRegression(C=np.inf).fit(X, y).predict_proba(X)
    model = LogisticRegression(C=np.inf).fit(wider, y)
    assert_allclose(model.predict_proba(wider), expected, atol=1e-3)
    assert abs(model.coef_).max() < 10


@pytest.mark.parametrize("n_classes", [3, 4])
def test_a_weightless_class_is_as_if_absent(n_classes):
    X, y = sample(300, 4, n_classes)
    model = LogisticRegression().fit(X, y, y > 0)
    expected = LogisticRegression().fit(X[y > 0], y[y > 0]).predict_proba(X)
    assert_allclose(model.predict_proba(X), np.c_[np.zeros(300), expected], atol=1e-3)
    assert 0 not in LinearSVC().fit(X, y, y > 0).predict(X[y > 0])


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_a_rare_column_in_sorted_rows(l1_ratio):
    """Hessians come from a sample of the rows, which misses this column."""
    X, y = sample(30_000, 3)
    X, y = X[np.argsort(y)], np.sort(y)
    X[:, 2] = np.isin(np.arange(30_000), [400, 401, 402, 29_999])
    model = LogisticRegression(C=100, l1_ratio=l1_ratio).fit(X, y)
    best = clone(model).set_params(tol=1e-10).fit(X, y)
    assert model.n_iter_ < 20
    assert_allclose(model.coef_, best.coef_, atol=0.1)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_wide_rows_are_solved_in_their_span(n_classes):
    X, y = sample(40, 600, n_classes)
    model = LogisticRegression(penalty_weights=np.linspace(1, 2, 600), tol=1e-7)
    coefs = model.fit(X, y).coef_
    assert_allclose(model.fit(sparse.csr_array(X), y).coef_, coefs, atol=1e-5)


def test_logistic_warm_start_and_cap():
    X, y = sample(300, 4, 3, noise=0.2)
    with pytest.warns(ConvergenceWarning, match="gradient norm of"):
        model = LogisticRegression(max_iter=1, warm_start=True).fit(X + 9, y)
    assert model.set_params(max_iter=100).fit(X + 9, y).n_iter_ > model.fit(X + 9, y).n_iter_ == 1


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
@pytest.mark.parametrize(("shape", "spread"), [((600, 8), 1e3), ((300, 40), 3), ((500, 40), 1e3)])
def test_linear_svc_converges_on_unscaled_columns(shape, spread, loss):
    X, y = sample(*shape, noise=0.05)
    X *= np.geomspace(1, spread, shape[1])

    def objective(model):
        hinges = np.maximum(1 - (2 * y - 1) * model.decision_function(X), 0)
        total = 10 * np.sum(hinges ** (1 if loss == "hinge" else 2))
        return total + (np.sum(model.coef_**2) + model.intercept_[0] ** 2) / 2

    model = LinearSVC(loss=loss, C=10).fit(X, y)
    least = objective(LinearSVC(loss=loss, C=10, tol=1e-8).fit(X, y))
    assert objective(model) - least <= getattr(model, "dual_gap_", 1e-4 * least) + 1e-9
    assert getattr(model, "dual_gap_", 0) <= 1e-4 * least


@either_form
@pytest.mark.parametrize("average", [False, True, 250])
def test_batches_make_the_same_steps_as_an_epoch(average, form):
    X, y = sample(400, 9, 3)
    whole = SGDClassifier(shuffle=False, max_iter=1, tol=None, average=average)
    pieces = clone(whole)
    for rows in np.split(np.arange(400), 4):
        pieces = pickle.loads(pickle.dumps(pieces.partial_fit(form(X[rows]), y[rows], [0, 1, 2])))
    assert_allclose(pieces.decision_function(X), whole.fit(form(X), y).decision_function(X))


@pytest.mark.parametrize("penalty", ["l2", "l1"])
def test_the_average_is_that_of_the_steps(penalty):
    X, _ = sample(30, 3)
    settings = {"penalty": penalty, "alpha": 0.3, "shuffle": False}
    model = SGDRegressor(**settings, max_iter=1, tol=None)
    steps = [model.fit(X[:count], X[:count, 0]).coef_ for count in range(1, 31)]
    assert_allclose(model.set_params(average=True).fit(X, X[:, 0]).coef_, np.mean(steps, axis=0))


def test_the_absolute_loss_finds_the_median_line():
    X, _ = sample(2000, 2)
    y = X @ [1, -2] + 100 * (np.arange(2000) % 10 == 0)
    model = SGDRegressor("absolute_error", learning_rate="adaptive", random_state=0).fit(X, y)
    assert_allclose(np.r_[model.coef_, model.intercept_], [1, -2, 0], atol=0.01)


@pytest.mark.parametrize("early_stopping", [False, True])
@pytest.mark.parametrize("model", [SGDRegressor(), SGDClassifier("squared_error")], ids=repr)
def test_divergence_advises_scaling(model, early_stopping):
    X, y = sample(200, 3)
    with pytest.raises(ValueError, match=r"diverged.*Scale"):
        clone(model).set_params(early_stopping=early_stopping).fit(X * 1000, y)


@pytest.mark.parametrize("average", [False, True])
@pytest.mark.parametrize("cls", [SGDRegressor, SGDClassifier])
def test_sgd_ignores_a_far_offset(cls, average):
    X, y = sample(300, 3)
    X -= X.mean(axis=0)
    moved = X + np.array([1e4, 0, -100])
    near, far = (cls(random_state=0, average=average) for _ in range(2))
    for model, rows in (near, X), (far, moved):
        model.fit(rows, y).partial_fit(rows[:1], y[:1]).partial_fit(rows[:50], y[:50])
    assert_allclose(far.coef_, near.coef_, atol=1e-6)
    assert_allclose(far.predict(moved), near.predict(X), atol=1e-6)


def test_sgd_regression_survives_first_steps_that_overshoot():
    X, _ = sample(300, 1000)
    assert SGDRegressor(random_state=0).fit(X, X[:, 0]).score(X, X[:, 0]) > 0.99
    with pytest.raises(ValueError, match="times too long"):
        SGDRegressor().partial_fit(X * 100, X[:, 0])


def test_early_stopping_and_the_cap_on_epochs():
    X, y = sample(900, 4, 3, noise=0.1)
    model = SGDClassifier(early_stopping=True, random_state=0).fit(X, y)
    assert model.n_iter_ < 40
    assert model.score(X, y) > 0.85
    assert (
        SGDRegressor(early_stopping=True, random_state=0).fit(X, X[:, 0]).score(X, X[:, 0]) > 0.99
    )
    with pytest.warns(ConvergenceWarning, match="max_iter=2"):
        SGDClassifier(max_iter=2).fit(X, y)


def test_sgd_passes_over_weightless_rows():
    X, y = sample(100, 3)
    weights, model = np.arange(100) % 3, SGDClassifier(random_state=0)
    expected = model.fit(X[weights > 0], y[weights > 0], sample_weight=weights[weights > 0]).coef_
    assert_array_equal(model.fit(X, y, sample_weight=weights).coef_, expected)


@pytest.mark.parametrize("shape", [(25, 4), (20, 110)])
@pytest.mark.parametrize("n_alphas", [2, 7])
def test_leaving_one_out_is_exact_with_free_columns(shape, n_alphas):
    X, y = sample(*shape)
    X, alphas, free = (
        X * np.geomspace(1, 50, shape[1]),
        np.geomspace(0.1, 50, n_alphas),
        np.arange(shape[1]) > 1,
    )
    model = RidgeCV(alphas, penalty_weights=free, store_cv_results=True).fit(X, y)
    for row in 0, 7:
        kept = np.arange(len(X)) != row
        fits = [Ridge(alpha, penalty_weights=free).fit(X[kept], y[kept]) for alpha in alphas]
        errors = [(fit.predict(X[[row]])[0] - y[row]) ** 2 for fit in fits]
        assert_allclose(model.cv_results_[row], errors, rtol=1e-6)


@pytest.mark.parametrize(
    "model",
    [LassoCV(), RidgeCV(np.geomspace(0.01, 1e3, 30)), RidgeCV(np.geomspace(0.01, 1e3, 30), cv=5)],
)
def test_one_standard_error_takes_a_stronger_penalty(model):
    X, y = sample(120, 8)
    assert clone(model).set_params(rule="one_se").fit(X, y).alpha_ > model.fit(X, y).alpha_


@pytest.mark.parametrize("shape", [(90, 6), (60, 700)])
def test_the_path_starts_where_only_free_columns_are_left(shape):
    X, y = sample(*shape)
    free, groups = np.arange(shape[1]) > 0, np.arange(len(X)) % 3
    model = LassoCV(alphas=8, eps=0.1, cv=GroupKFold(3), penalty_weights=free, tol=1e-9).fit(
        X, y, groups=groups
    )
    for share, count in (1.001, 1), (0.99, 2):
        lasso = Lasso(model.alphas_[0] * share, penalty_weights=free, tol=1e-9)
        assert np.count_nonzero(lasso.fit(X, y).coef_) == count
    lasso.set_params(alpha=model.alphas_[-1]).fit(X[groups > 0], y[groups > 0])
    error = np.mean((lasso.predict(X) - y)[groups == 0] ** 2)
    assert abs(model.mse_path_[-1] - error).min() < 1e-5


@pytest.mark.parametrize(
    "model",
    [
        LinearRegression(),
        Ridge(),
        ElasticNet(1e-3),
        LassoCV(alphas=3, eps=0.3, cv=2),
        LogisticRegression(),
        LogisticRegression(l1_ratio=1),
        LinearSVC(),
        SGDClassifier(random_state=0),
    ],
    ids=repr,
)
def test_sparse_rows_stay_sparse(model):
    """Dense, these would take 32 GB."""
    X = sparse.random_array((20_000, 200_000), density=2e-6, rng=0, format="csr")
    y = X[:, :100_000].sum(axis=1) > 0.5
    if isinstance(model, LinearRegression):
        model.set_params(tol=1e-3)
    assert model.fit(X, y).predict(X).shape == y.shape


@either_form
@pytest.mark.parametrize(
    "model",
    [
        Ridge(),
        LassoCV(alphas=5),
        LogisticRegression(),
        LinearSVC(),
        SGDClassifier(random_state=0, max_iter=3, tol=None),
    ],
    ids=repr,
)
def test_threads_change_no_bit(model, form):
    X, y = sample(30_000, 12, 3)
    results = []
    for count in 1, 2:
        with fastml.threads(count):
            results.append(model.fit(form(X), y).coef_)
    assert_array_equal(*results)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (LogisticRegression(C=0), "C must be"),
        (LogisticRegression(alpha=-1), "alpha must be"),
        (LogisticRegression(alpha=2, C=2), "not both"),
        (LogisticRegression(class_weight={0: 0, 1: 1}), "two classes"),
        (LinearSVC(multi_class="crammer_singer"), "multi_class must be"),
        (LinearSVC("l1", "hinge"), "not supported"),
        (SGDClassifier(alpha=0), "alpha must be above 0"),
        (SGDClassifier("log_loss", learning_rate="pa1"), "needs loss='hinge'"),
        (SGDRegressor("hinge"), "loss must be"),
        (RidgeCV([0, 1]), "above 0 unless cv"),
        (LassoCV(rule="best"), "rule must be"),
        (LassoCV(cv=[([], [0, 1])]), "no weighted row to train"),
    ],
)
def test_refusals(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*sample(20, 2))
