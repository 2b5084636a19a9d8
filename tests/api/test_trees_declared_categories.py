"""Columns that `categorical_features` names."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import tree as peer

from fastml import ensemble
from fastml.tree import DecisionTreeClassifier, DecisionTreeRegressor

RANDOM = np.random.default_rng(0)
X = RANDOM.integers(12, size=(400, 3))
ODD = X[:, 1] % 2  # No threshold separates these.
NAMES = ["a", "b", "c"]


@pytest.mark.parametrize("n_rows", [1, 400])
@pytest.mark.parametrize(
    ("table", "declared"),
    [
        (X, [1]),
        (np.asfortranarray(X, "f4"), [False, True, False]),
        (X.astype("u1"), np.array([1])),
        (X + 2**60, (1,)),
        (X.tolist(), [1]),
        ([[a, f"kind {b}", c] for a, b, c in X], [1]),
        (pd.DataFrame(X, columns=NAMES), pd.Index(["b"])),
        (pl.DataFrame(X, NAMES), ["b"]),
    ],
)
def test_one_split_parts_any_two_sets(table, declared, n_rows):
    before = np.array(table)
    stump = DecisionTreeClassifier(max_depth=1, categorical_features=declared).fit(table, ODD)
    assert_array_equal(stump.predict(table[:n_rows]), ODD[:n_rows])
    assert stump.is_categorical_.tolist() == [False, True, False]
    assert_array_equal(np.array(table), before)


@pytest.mark.parametrize("declared", [None, "from_dtype", []])
def test_numbers_stay_numbers_by_default(declared):
    assert DecisionTreeClassifier(categorical_features=declared).fit(X, ODD).is_categorical_ is None


def test_splits_are_those_of_scikit_learn():
    table = np.where(RANDOM.random(X.shape) < 0.1, np.nan, X)
    y = np.sin(X[:, 1] * 5) + X[:, 0] / 9 + RANDOM.normal(size=400) / 4
    settings = {"max_depth": 3, "categorical_features": [1, 2]}
    expected = peer.DecisionTreeRegressor(**settings).fit(table, y).predict(table)
    assert_allclose(DecisionTreeRegressor(**settings).fit(table, y).predict(table), expected)


@pytest.mark.parametrize("n_rows", [1, 100])
def test_an_unseen_code_is_missing(n_rows):
    table = np.where(X == 3, np.nan, X)
    model = DecisionTreeRegressor(categorical_features=[1]).fit(table, X[:, 1])
    for code in (np.nan, 3, 6.5, 99):
        assert_allclose(model.predict(np.tile([0, code, 0], (n_rows, 1))), 3)


STUMP = DecisionTreeClassifier(max_depth=1, categorical_features=[1])


@pytest.mark.parametrize(
    "model",
    [
        ensemble.RandomForestClassifier(
            5, max_depth=1, max_features=None, categorical_features=[1]
        ),
        ensemble.BaggingClassifier(STUMP),
        ensemble.AdaBoostClassifier(STUMP),
    ],
)
def test_ensembles_pass_them_on(model):
    assert model.fit(X, ODD).score(X, ODD) == model.estimators_[0].score(X, ODD) == 1


@pytest.mark.parametrize("declared", [[3], [-1], ["b"], "b", [True], [0.5], [[1]], 1, [None]])
def test_columns_that_do_not_exist(declared):
    with pytest.raises(ValueError, match="categorical_features must be"):
        DecisionTreeClassifier(categorical_features=declared).fit(X, ODD)


def test_what_cannot_be_honoured_is_refused():
    with pytest.raises(TypeError, match="sparse"):
        STUMP.fit(sparse.csr_array(X), ODD)
    varied = ensemble.BaggingClassifier(param_distributions={"categorical_features": [[0], [1]]})
    with pytest.raises(ValueError, match="cannot vary"):
        varied.fit(X, ODD)
    forest = ensemble.RandomForestClassifier(2, warm_start=True).fit(X, ODD)
    with pytest.raises(ValueError, match="cannot change"):
        forest.set_params(n_estimators=3, categorical_features=[1]).fit(X, ODD)
