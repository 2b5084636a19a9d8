"""What the estimators add to scikit-learn's: each remedy, and each way that a fit can end."""

import _thread
import signal
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss

import fastml
from fastml.neural_network import GaussianNoise, ImageFlip, ImageShift, MLPClassifier, MLPRegressor

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X, y = load_digits(return_X_y=True)
X = X / 16


def classifier(**options):
    return MLPClassifier(**{"hidden_layer_sizes": 20, "max_iter": 5, "random_state": 0} | options)


def parameters(model):
    return np.concatenate(model.coefs_ + model.intercepts_, axis=None)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"solver": "sgd", "dropout": 0.2, "augment": GaussianNoise()},
        {"n_init": 3, "early_stopping": True, "pretrain_epochs": 1},
    ],
)
def test_threads_change_no_bit(options, dtype):
    results = []
    for threads in 1, 2, 5:
        with fastml.threads(threads):
            model = classifier(hidden_layer_sizes=(150, 70), max_iter=8, **options)
            model.fit(X.astype(dtype), y)
            figures = model.loss_curve_, model.gradient_norms_, model.predict_proba(X.astype(dtype))
            results.append(np.concatenate([parameters(model), *figures], axis=None))
    assert_array_equal(results[0], results[1])
    assert_array_equal(results[0], results[2])


def test_lbfgs_finds_the_ridge_solution():
    targets = np.c_[y, y**2 / 9]
    model = MLPRegressor(hidden_layer_sizes=(), solver="lbfgs", alpha=50, tol=0, random_state=0)
    centred = X - X.mean(axis=0)
    exact = np.linalg.solve(centred.T @ centred + 50 * np.eye(64), centred.T @ targets)
    assert_allclose(model.fit(X, targets).coefs_[0], exact, atol=2e-3)
    assert model.loss_curve_ == sorted(model.loss_curve_, reverse=True)


@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
def test_early_stopping_restores_the_least_validation_loss(solver):
    noisy = np.where(np.arange(len(y)) % 3, y, y[::-1])
    model = classifier(early_stopping=True, max_iter=500, learning_rate_init=0.02, solver=solver)
    weights = np.arange(400) % 3
    model.fit(X[:150], noisy[:150], X_val=X[-400:], y_val=noisy[-400:], sample_weight_val=weights)
    best = np.argmin(model.validation_loss_curve_)
    assert best + 1 < model.n_iter_ <= best + 12
    found = log_loss(noisy[-400:], model.predict_proba(X[-400:]), sample_weight=weights)
    assert found == pytest.approx(model.validation_loss_curve_[best])
    assert model.score(X[-400:], noisy[-400:], weights) == pytest.approx(
        model.best_validation_score_
    )
    assert model.t_ == 150 * model.n_iter_


def test_validation_rows_alone_only_watch():
    watched = classifier().fit(X, y, X_val=X[:50], y_val=y[:50])
    assert_array_equal(parameters(watched), parameters(classifier().fit(X, y)))
    assert len(watched.validation_loss_curve_) == 5


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"early_stopping": True},
        {"augment": GaussianNoise()},
        {"pretrain_epochs": 1},
        {"class_weight": "balanced"},
    ],
)
def test_a_row_of_weight_zero_is_absent(options):
    weights = np.arange(len(X)) % 3
    kept, wild = weights > 0, np.where(weights[:, None] > 0, X, 1e30)
    expected = classifier(**options).fit(X[kept], y[kept], weights[kept])
    assert_array_equal(
        parameters(classifier(**options).fit(wild, y, weights)), parameters(expected)
    )


def test_class_weights_are_sample_weights():
    labels = np.where(y == 0, "zero", "other")
    rare = labels == "zero"
    balanced = np.where(rare, 0.5 / rare.mean(), 0.5 / (1 - rare.mean()))
    for class_weight, weights in [({"zero": 4}, 1 + 3 * rare), ("balanced", balanced)]:
        model = classifier(class_weight=class_weight).fit(X, labels)
        assert_allclose(parameters(model), parameters(classifier().fit(X, labels, weights)))


def test_gradient_norms_are_those_of_the_steps():
    options = {"solver": "sgd", "momentum": 0, "learning_rate_init": 0.1, "batch_size": len(X)}
    model = classifier(warm_start=True, max_iter=1, **options).fit(X, y)
    before = [np.vstack(layer) for layer in zip(model.coefs_, model.intercepts_, strict=True)]
    model.fit(X, y)
    after = [np.vstack(layer) for layer in zip(model.coefs_, model.intercepts_, strict=True)]
    steps = [np.linalg.norm(a - b) for a, b in zip(after, before, strict=True)]
    assert model.gradient_norms_.shape == (2, 2)
    assert_allclose(0.1 * model.gradient_norms_[1], steps)


def test_dropout_acts_in_training_alone():
    plain, dropped = (classifier(dropout=rate, max_iter=20).fit(X, y) for rate in (0, [0.5]))
    assert dropped.loss_ > plain.loss_ + 0.1
    hidden = np.maximum(X @ dropped.coefs_[0] + dropped.intercepts_[0], 0)
    scores = hidden @ dropped.coefs_[1] + dropped.intercepts_[1]
    assert_array_equal(dropped.predict(X), scores.argmax(axis=1))


def test_augment_sees_the_training_rows_afresh_each_epoch():
    calls, labels = [], y.astype(str)

    def doubled(X, y, rng):
        calls.append((len(X), y.dtype, X.flags.writeable, y.flags.writeable, rng.random()))
        return np.r_[X, X], np.r_[y, y]

    model = classifier(augment=doubled, early_stopping=True).fit(X[:1000], labels[:1000])
    assert {call[:4] for call in calls} == {(900, labels.dtype, False, False)}
    assert model.t_ == 5 * 1800
    model.set_params(early_stopping=False).partial_fit(X, labels).partial_fit(X, labels)
    assert len({call[4] for call in calls}) == 7


def test_augmented_rows_are_what_is_learnt():
    model = classifier(
        max_iter=50, augment=[lambda X, y, rng: (1 - X, y), lambda X, y, rng: (X, 9 - y)]
    )
    assert model.fit(X, y).score(1 - X, 9 - y) > 0.8


def test_ready_made_augmenters():
    rng, images = np.random.default_rng(0), np.zeros((2000, 5, 7, 2), np.float32)
    images[:, 2, 2] = 1, 2
    rows = images.reshape(2000, -1)
    noisy, same = GaussianNoise(0.3)(rows, y, rng)
    assert same is y
    assert noisy.dtype == np.float32
    assert (noisy - rows).std() == pytest.approx(0.3, 0.01)
    assert len(np.unique(noisy, axis=0)) == 2000
    shifted = ImageShift((5, 7, 2), 2)(rows, y, rng)[0].reshape(images.shape)
    assert_array_equal(shifted[..., 1], 2 * shifted[..., 0])
    assert_allclose(shifted[..., 0].mean(axis=0), np.tile([0.04] * 5 + [0, 0], (5, 1)), atol=0.02)
    flipped = ImageFlip((5, 7, 2), 0.25)(rows, y, rng)[0].reshape(images.shape)
    assert_allclose(flipped[:, 2, [2, 4]].mean(axis=0), [[0.75, 1.5], [0.25, 0.5]], atol=0.06)


def test_pretraining_rescues_a_deep_sigmoid_network():
    options = {"hidden_layer_sizes": (48,) * 4, "activation": "logistic", "solver": "sgd"}
    options |= {"learning_rate_init": 0.02, "batch_size": 32, "max_iter": 40}
    stalled = classifier(**options).fit(X, y)
    assert stalled.score(X, y) < 0.2
    assert stalled.gradient_norms_[0, 0] < 0.01 * stalled.gradient_norms_[0, -1]
    pretrained = classifier(pretrain_epochs=30, **options)
    assert pretrained.fit(X, y).score(X, y) > 0.9


def test_unlabelled_rows_pretrain_as_labelled_ones_do():
    options = {"hidden_layer_sizes": (20, 9), "pretrain_epochs": 2, "learning_rate_init": 1e-300}
    expected = classifier(**options).fit(X, y)
    model = classifier(**options).fit(X[:100], y[:100], np.full(100, 1.0), X_unlabeled=X[100:])
    assert_allclose(parameters(model), parameters(expected))
    assert not np.allclose(
        parameters(classifier(**options).fit(X[:100], y[:100])), parameters(model)
    )


def test_more_starts_escape_local_minima():
    corners, labels = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    options = {"hidden_layer_sizes": 3, "solver": "lbfgs", "max_iter": 50}
    one, many = (
        [
            classifier(n_init=n, random_state=seed, **options).fit(corners, labels).loss_
            for seed in range(6)
        ]
        for n in (1, 12)
    )
    assert all(np.less_equal(many, one))
    assert max(many) < 0.1 < max(one)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("spread", [100, 1000, 1e5])
@pytest.mark.parametrize("hidden", [(100,), (50, 50)])
@pytest.mark.parametrize("kind", [MLPClassifier, MLPRegressor])
def test_sgd_on_wide_inputs_fits_or_advises_scaling(kind, hidden, spread, dtype):
    inputs = np.random.default_rng(0).normal(0, spread, (200, 8)).astype(dtype)
    targets = inputs[:, 0] > 0 if kind is MLPClassifier else inputs[:, 0] / spread
    model = kind(hidden_layer_sizes=hidden, solver="sgd", random_state=0)
    try:
        outcome = model.fit(inputs, targets).score(inputs, targets)
    except ValueError as error:
        outcome = str(error)
    assert "Scale X" in outcome if isinstance(outcome, str) else outcome > 0.8


def test_large_targets_are_not_taken_for_divergence():
    assert MLPRegressor(max_iter=3, random_state=0).fit(X, 1e6 * y).loss_ > 1e12


@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
def test_reaching_the_cap_warns_and_the_bar_shows_the_loss(solver, capsys):
    with pytest.warns(ConvergenceWarning, match="converge"):
        model = classifier(solver=solver, verbose=True).fit(X, y)
    assert f"loss={model.loss_:.3g}" in capsys.readouterr().err


@pytest.fixture
def _ctrl_c_is_heard():
    """A job that a shell starts in the background ignores it."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.usefixtures("_ctrl_c_is_heard")
@pytest.mark.parametrize("n_init", [1, 3])
def test_ctrl_c_ends_an_endless_fit_and_keeps_the_old_model(n_init):
    model = classifier().fit(X, y)
    before = model.predict_proba(X)
    model.set_params(max_iter=10**5, n_iter_no_change=np.inf, n_init=n_init)
    threading.Timer(0.05, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        model.fit(X[:, :30], y)
    assert_array_equal(model.predict_proba(X), before)
