"""Trees on sparse matrices, which differ from those on dense ones only in their random draws."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from fastml.ensemble import AdaBoostClassifier, BaggingRegressor, RandomForestClassifier
from fastml.kernels import trees
from fastml.tree import DecisionTreeClassifier, DecisionTreeRegressor
from tests.tree_reference import assert_every_split_is_best


def table(seed, n_rows, n_features):
    """Columns from empty to full, with ties and both signs."""
    random = np.random.default_rng(seed)
    is_stored = random.random((n_rows, n_features)) < np.geomspace(1e-3, 1, n_features) ** 1.3
    X = random.normal(size=is_stored.shape).round(seed % 3) * random.permutation(is_stored, axis=1)
    return X, X @ random.normal(size=(n_features, 2)) + (X != 0) @ random.normal(
        size=(n_features, 2)
    )


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kind", ["gini", "entropy", "one output", "two outputs"])
def test_every_split_is_the_best_there_is(kind, seed):
    X, Y = table(seed, [130, 2, 160, 100][seed], 14)
    weights = np.random.default_rng(seed).choice([0, 0.3, 2], len(X)) + (np.arange(len(X)) == 0)
    if "output" in kind:
        tree, y = DecisionTreeRegressor(), Y[:, : 1 + ("two" in kind)]
    else:
        tree, y = DecisionTreeClassifier(criterion=kind), (Y[:, 0] % (2 + seed)).astype(int)
    tree.set_params(min_samples_leaf=1 + seed // 2, random_state=0)
    leaves = tree.fit(sparse.csr_array(X), y, weights).apply(sparse.csr_array(X))
    assert_array_equal(leaves, tree.apply(X))
    assert_every_split_is_best(
        tree.tree_.children_left, leaves, X, y, weights, tree.criterion, min_leaf=1 + seed // 2
    )


@pytest.mark.parametrize("n_outputs", [1, 3])
def test_long_sparse_columns_give_the_tree_of_the_dense_table(n_outputs, monkeypatch):
    monkeypatch.setattr(trees.sparse, "ENTRIES_AT_ONCE", 50_000)
    random = np.random.default_rng(0)
    X = random.normal(size=(9000, 900)) * (random.random((9000, 900)) < 0.02)
    y = X[:, :30] @ random.normal(size=(30, n_outputs)) + random.normal(size=(9000, 1))
    tree = DecisionTreeRegressor(max_depth=8, min_samples_split=30, min_samples_leaf=5)
    expected = tree.fit(X, y).predict(X)
    assert_allclose(tree.fit(sparse.csr_array(X), y).predict(X), expected, atol=1e-12)


@pytest.mark.parametrize(
    "model",
    [
        RandomForestClassifier(60, oob_score=True, random_state=0),
        BaggingRegressor(n_estimators=30, max_features=0.5, oob_score=True, random_state=0),
        AdaBoostClassifier(random_state=0),
    ],
)
def test_an_ensemble_does_as_well_as_on_the_dense_table(model):
    X, Y = table(1, 900, 60)
    X, y = np.float32(X), Y[:, 0] > np.median(Y[:, 0])
    scores = [
        (model.fit(form(X), y).score(form(X), y), getattr(model, "oob_score_", 0))
        for form in (np.asarray, sparse.csc_matrix)
    ]
    assert_allclose(*scores, atol=0.03)
    assert_array_equal(model.predict(sparse.coo_array(X)), model.predict(X))


def test_empty_columns_count_among_the_features_that_are_drawn():
    X = np.c_[np.random.default_rng(0).random((40, 9)), np.arange(40) < 20, np.zeros((40, 90))]
    forest = RandomForestClassifier(400, max_features=50, max_depth=1, random_state=0)
    forest.fit(sparse.csr_array(X), X[:, 9])
    assert np.mean([tree.tree_.feature[0] == 9 for tree in forest]) == pytest.approx(0.5, abs=0.08)


def test_repeated_cells_add_up_and_stored_zeros_are_zeros():
    X = sparse.csr_array(([1, 2, 0, 2], [0, 0, 0, 0], [0, 2, 3, *[4] * 198]), (200, 1))
    tree = DecisionTreeRegressor().fit(X, X.toarray()[:, 0])
    assert tree.get_n_leaves() == 3
    assert X.nnz == 4
    assert tree.predict(X)[:4].tolist() == [3, 0, 2, 0]


def test_memory_follows_what_is_stored():
    n = 50_000
    X = sparse.eye_array(n, format="csr")
    tree = DecisionTreeClassifier().fit(X[:9], np.arange(9) == 7)
    tree.predict(X[:9])
    tracemalloc.start()
    predicted = tree.fit(X, np.arange(n) == 7).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.flatnonzero(predicted).tolist() == [7]
    assert peak < 2000 * n


def test_what_sparse_data_cannot_do_is_named():
    X, y = sparse.eye_array(4, format="csr"), [0, 1, 0, 1]
    with pytest.raises(TypeError, match="oob_importances needs dense"):
        RandomForestClassifier(oob_importances=True).fit(X, y)
    with pytest.raises(ValueError, match="NaN or infinity at row 0, column 0"):
        DecisionTreeClassifier().fit(X * np.nan, y)
    with pytest.raises(TypeError, match="categories need dense data"):
        DecisionTreeClassifier().fit(pd.DataFrame({0: list("abab")}), y).predict(X[:, :1])
    X.indices[2] = 4
    with pytest.raises(ValueError, match="not a valid sparse matrix"):
        DecisionTreeClassifier().fit(X, y)
