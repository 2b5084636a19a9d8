"""Data as users hold it, bad input, and fitted models that are copied, edited or shared."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from fastml.neural_network import ImageFlip, ImageShift, MLPClassifier, MLPRegressor, _pretraining

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X = np.random.default_rng(0).poisson(0.5, (90, 20)).astype(np.float64)
y = X[:, :3].argmax(axis=1)


def classifier(**options):
    usual = {"hidden_layer_sizes": (17, 4), "max_iter": 3, "batch_size": 16, "random_state": 0}
    return MLPClassifier(**usual | options)


@pytest.mark.parametrize(
    "form",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        np.int8,
        pd.DataFrame,
        pl.DataFrame,
        lambda X: X.astype(">f8"),
    ],
)
def test_any_form_gives_the_same_model(form):
    model = classifier().fit(form(X), pd.Series(y).map("abc".__getitem__).astype("category"))
    assert_array_equal(model.predict_proba(form(X)), classifier().fit(X, y).predict_proba(X))
    assert model.classes_.tolist() == ["a", "b", "c"]


def unsorted_csr(X):
    backwards = sparse.csr_array(X[:, ::-1])
    return sparse.csr_array((backwards.data, 19 - backwards.indices, backwards.indptr), X.shape)


@pytest.mark.parametrize(
    "form", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array, unsorted_csr]
)
@pytest.mark.parametrize(
    "options",
    [
        {"activation": "logistic", "dropout": 0.1, "pretrain_epochs": 1},
        {"early_stopping": True, "hidden_layer_sizes": ()},
        {"solver": "lbfgs"},
        {"augment": lambda X, y, rng: (X + np.ones(X.shape), y)},
    ],
)
def test_sparse_rows_give_the_same_model(form, options, monkeypatch):
    monkeypatch.setattr(_pretraining, "BLOCK_ELEMENTS", 700)
    found = classifier(**options).fit(form(X), y, 1 + y).predict_proba(form(X))
    assert_allclose(found, classifier(**options).fit(X, y, 1 + y).predict_proba(X))


def broken_csr():
    matrix = sparse.csr_array(X)
    matrix.indices[5] = 10**6
    return matrix


@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [
        ({"hidden_layer_sizes": (5, 0)}, {}, "hidden_layer_sizes"),
        ({"hidden_layer_sizes": "55"}, {}, "hidden_layer_sizes"),
        ({"activation": "gelu"}, {}, "activation"),
        ({"batch_size": 0}, {}, "batch_size"),
        ({"dropout": 1}, {}, "dropout"),
        ({"dropout": [0.1]}, {}, "each of the 2 hidden layers"),
        ({"dropout": 0.1, "solver": "lbfgs"}, {}, "dropout needs"),
        ({"augment": "flip"}, {}, "augment must be a callable"),
        ({"augment": lambda X, y, rng: X}, {}, "must return a pair"),
        ({"augment": lambda X, y, rng: (X[:, 1:], y)}, {}, "augment has 19 features"),
        ({"augment": lambda X, y, rng: (X * np.nan, y)}, {}, "augment contains NaN"),
        ({"augment": lambda X, y, rng: (X, y + 1)}, {}, r"augment returned: y has classes \[3\]"),
        ({"augment": lambda X, y, rng: (X[1:], y[1:])}, {"sample_weight": 1 + y}, "keep the rows"),
        ({"augment": ImageShift((5, 5))}, {}, "25 values, but X has 20"),
        ({"augment": ImageFlip(20)}, {}, "shape must be"),
        ({"class_weight": {7: 2}}, {}, "not among the classes"),
        ({"class_weight": {0: -1}}, {}, "class_weight has a negative"),
        ({"class_weight": "balanced"}, {"y": X[:, :2] > 0}, "multilabel"),
        ({"early_stopping": True, "validation_fraction": 0}, {}, "holds out 0 of 90"),
        ({"warm_start": True, "hidden_layer_sizes": 4}, {}, "cannot continue"),
        ({"warm_start": True}, {"y": y + 1}, "not in classes_"),
        ({"solver": "sgd"}, {"X": X * 1e200}, "Scale X"),
        ({"solver": "lbfgs"}, {"X": X * 1e307}, "Scale X"),
        ({}, {"y": X[:, :2]}, "must hold 0 or 1"),
        ({}, {"X_val": X}, "together"),
        ({}, {"X_val": X[:, 1:], "y_val": y}, "X_val has 19 features"),
        ({}, {"X_val": X, "y_val": y[1:]}, "validation rows"),
        ({}, {"X_unlabeled": X}, "pretrain_epochs is 0"),
        ({}, {"X": sparse.csr_array(np.diag([1, np.nan]))}, "row 1, column 1"),
        ({}, {"X": broken_csr()}, "indices"),
    ],
)
def test_bad_input_is_named_and_leaves_the_model_whole(options, arguments, message):
    model = classifier().fit(X, y)
    before = model.predict_proba(X)
    with pytest.raises(ValueError, match=message):
        model.set_params(**options).fit(**{"X": X, "y": y} | arguments)
    assert_array_equal(model.set_params(activation="relu").predict_proba(X), before)


def test_other_refusals():
    with pytest.raises(MemoryError, match="parameters"):
        classifier(hidden_layer_sizes=(10**6, 10**6)).fit(X, y)
    with pytest.raises(ValueError, match="negative at row 0"):
        MLPRegressor("poisson").fit(X, y - 5)
    with pytest.raises(ValueError, match="classes must be passed"):
        classifier().partial_fit(X, y)
    with pytest.raises(ValueError, match="overflows float32"):
        classifier().fit(np.float32(X), y).predict(X * 1e100)
    frame = pd.DataFrame(X).add_prefix("x")
    with pytest.raises(ValueError, match="feature names"):
        classifier().fit(frame, y, X_val=frame.iloc[:, ::-1], y_val=y)
    assert not hasattr(classifier(solver="lbfgs"), "partial_fit")


def test_one_class():
    model = classifier().fit(X, ["only"] * len(X))
    assert set(model.predict(X)) == {"only"}
    assert_array_equal(model.predict_proba(X), np.ones((len(X), 1)))


@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
def test_float32_stays_float32(solver):
    model = classifier(solver=solver).fit(np.float32(X), y)
    assert {a.dtype for a in [*model.coefs_, model.predict_proba(np.float32(X))]} == {
        np.dtype("f4")
    }


def test_a_pickle_is_plain_and_carries_on_training():
    model = classifier(dropout=0.1).partial_fit(X, y, classes=[0, 1, 2])
    data = pickle.dumps(model)
    assert data.count(b"fastml.") == data.count(b"fastml.neural_network\x94") == 1
    copy = pickle.loads(data)
    assert_array_equal(*(m.partial_fit(X, y).predict_proba(X) for m in (model, copy)))


def test_edited_weights_take_effect():
    fitted = MLPRegressor(hidden_layer_sizes=3, max_iter=1).fit(X, y)
    for value, model in enumerate([fitted, pickle.loads(pickle.dumps(fitted))]):
        model.predict(X)
        model.coefs_[1][:], model.intercepts_[1][:] = 0, value
        assert set(model.predict(X)) == {value}
    model.intercepts_[1] = np.array([-1.0])
    assert set(model.predict(X)) == {-1}
    model.coefs_[0] = np.zeros((19, 3))
    with pytest.raises(ValueError, match="coefs_ has shapes"):
        model.predict(X)


def test_threads_can_share_a_model():
    model = classifier().fit(X, y)
    with ThreadPoolExecutor(4) as pool:
        rows = list(pool.map(model.predict_proba, X[:, None]))
    assert_array_equal(np.concatenate(rows), model.predict_proba(X))
