"""With the same seed, we follow scikit-learn's training step for step."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import neural_network as theirs

from fastml import neural_network as ours

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

RNG = np.random.default_rng(0)
X = RNG.standard_normal((157, 13))
WEIGHTS = RNG.uniform(0.1, 3, len(X))
PROBLEMS = {
    "binary": ("MLPClassifier", {}, np.where(X[:, 0] * X[:, 1] > 0, "yes", "no")),
    "multiclass": ("MLPClassifier", {}, 3 * X[:, :11].argmax(axis=1)),
    "multilabel": ("MLPClassifier", {}, (X[:, :3] > 0.3).astype(int)),
    "regression": ("MLPRegressor", {}, np.sin(X[:, 0]) + X[:, 1]),
    "several outputs": ("MLPRegressor", {}, X[:, :3] * X[:, 3:6]),
    "poisson": ("MLPRegressor", {"loss": "poisson"}, RNG.poisson(np.exp(X[:, 0]))),
}


def pair(problem, **options):
    name, own, y = PROBLEMS[problem]
    usual = {"hidden_layer_sizes": (37, 9), "batch_size": 50, "max_iter": 4, "alpha": 0.1}
    options = usual | own | options
    return *(getattr(library, name)(random_state=1, **options) for library in (ours, theirs)), y


def assert_same_model(model, peer, tolerance=1e-9):
    found, expected = (m.coefs_ + m.intercepts_ for m in (model, peer))
    for a, b in zip(found, expected, strict=True):
        assert a.dtype == b.dtype
        assert_allclose(a, b, atol=tolerance)
    if model.solver != "lbfgs":
        assert_allclose(model.loss_curve_, peer.loss_curve_, rtol=tolerance)
        assert model.t_ == peer.t_
    for name in "n_iter_", "n_layers_", "n_outputs_", "out_activation_":
        assert getattr(model, name) == getattr(peer, name)
    inputs = X.astype(model.coefs_[0].dtype)
    for method in "predict", "predict_proba", "predict_log_proba":
        if hasattr(peer, method):
            a, b = (getattr(m, method)(inputs) for m in (model, peer))
            assert (a.shape, a.dtype) == (b.shape, b.dtype)
            if b.dtype.kind == "f":
                assert_allclose(a, b, rtol=tolerance, atol=tolerance)
            else:
                assert_array_equal(a, b)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-4), (np.float64, 1e-9)])
@pytest.mark.parametrize("activation", ["relu", "logistic", "tanh", "identity"])
@pytest.mark.parametrize("problem", PROBLEMS)
def test_adam(problem, activation, dtype, tolerance):
    model, peer, y = pair(problem, activation=activation)
    assert_same_model(*(m.fit(X.astype(dtype), y, WEIGHTS) for m in (model, peer)), tolerance)


@pytest.mark.parametrize("nesterov", [False, True])
@pytest.mark.parametrize("schedule", ["constant", "invscaling", "adaptive"])
def test_sgd_schedules_and_stopping(schedule, nesterov):
    options = {"learning_rate": schedule, "nesterovs_momentum": nesterov, "max_iter": 60}
    model, peer, y = pair("multiclass", solver="sgd", tol=0.02, n_iter_no_change=2, **options)
    assert_same_model(model.fit(X, y), peer.fit(X, y))
    assert model.n_iter_ < 60


@pytest.mark.parametrize("problem", ["binary", "multiclass", "regression"])
def test_lbfgs(problem):
    model, peer, y = pair(problem, solver="lbfgs", activation="tanh", max_iter=8)
    assert_same_model(model.fit(X, y, WEIGHTS), peer.fit(X, y, WEIGHTS), 1e-7)
    assert model.loss_ == pytest.approx(peer.loss_)


@pytest.mark.parametrize("solver", ["adam", "sgd"])
def test_partial_fit(solver):
    model, peer, y = pair("multiclass", solver=solver, learning_rate="invscaling", batch_size=20)
    for rows in np.array_split(np.argsort(y), 4):
        for m in model, peer:
            m.partial_fit(X[rows], y[rows], classes=np.unique(y))
    assert_same_model(model, peer)


def test_warm_start_without_hidden_layers_or_shuffling():
    model, peer, y = pair("regression", warm_start=True, hidden_layer_sizes=(), shuffle=False)
    assert_same_model(model.fit(X, y).fit(X, y), peer.fit(X, y).fit(X, y))


@pytest.mark.parametrize("problem", PROBLEMS)
def test_early_stopping_holds_out_and_scores_the_same_rows(problem):
    model, peer, y = pair(problem, early_stopping=True)
    model.fit(X, y, WEIGHTS), peer.fit(X, y, WEIGHTS)
    assert_allclose(model.loss_curve_, peer.loss_curve_)
    assert_allclose(model.validation_scores_, peer.validation_scores_)


@pytest.mark.parametrize("name", ["MLPClassifier", "MLPRegressor"])
def test_defaults(name):
    assert (
        getattr(theirs, name)().get_params().items() <= getattr(ours, name)().get_params().items()
    )
