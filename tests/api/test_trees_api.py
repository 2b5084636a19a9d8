"""Decision trees on hard numbers, raw tables and bad input."""

import pickle
import signal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastml
from fastml.kernels import trees
from fastml.tree import DecisionTreeClassifier, DecisionTreeRegressor, export_text

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(300, 4))
Y = X[:, 0] * X[:, 1] + RANDOM.normal(size=300) / 4
both_trees = pytest.mark.parametrize("cls", [DecisionTreeClassifier, DecisionTreeRegressor])


@both_trees
@pytest.mark.parametrize(
    "column",
    [
        1.7e9 + np.arange(60),
        1 + 1e-10 * np.arange(100),
        1 + np.arange(60) * np.finfo(float).eps,
        np.arange(60) * 5e-324,
        np.arange(-30, 30) * 5.9e306,
        (1 + np.arange(60) * np.finfo("f4").eps).astype("f4"),
    ],
    ids=["seconds", "close", "adjacent", "denormal", "huge", "float32"],
)
def test_distinct_values_are_told_apart(cls, column):
    for y in np.arange(len(column)) >= len(column) / 2, np.arange(len(column)) % 2:
        assert_array_equal(cls().fit(column[:, None], y).predict(column[:, None]), y)


@pytest.mark.parametrize(("scale", "shift"), [(1, 1e9), (1e-200, 0), (1e120, 0)])
@pytest.mark.parametrize("weight", [1e-250, 1, 1e250])
def test_the_units_of_targets_and_weights_change_no_split(scale, shift, weight):
    tree = DecisionTreeRegressor(min_samples_leaf=9, random_state=0)
    expected = tree.fit(X, Y).predict(X)
    found = tree.fit(X, Y * scale + shift, np.full(300, weight)).predict(X)
    assert_allclose((found - shift) / scale, expected, atol=1e-6)


@both_trees
def test_a_weight_is_a_repeated_row(cls):
    counts, y = np.random.default_rng(1).integers(3, size=300), Y > 0
    weighted = cls(max_depth=3, random_state=0).fit(X, y, counts)
    repeated = cls(max_depth=3, random_state=0).fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert_allclose(weighted.tree_.threshold, repeated.tree_.threshold)
    assert_allclose(weighted.tree_.value, repeated.tree_.value, atol=1e-12)


@both_trees
def test_weights_far_apart_still_fit_every_row(cls):
    weights = 10.0 ** np.random.default_rng(2).uniform(-250, 0, 300)
    assert_array_equal(cls().fit(X, Y > 0, weights).predict(X), Y > 0)


def test_missing_values_go_where_they_fit_or_else_to_the_heavier_side():
    column = np.array([[1], [2], [3], [np.nan]])
    for y in [0, 0, 1, 0], [0, 0, 1, 1], [0, 0, 0, 1]:
        tree = DecisionTreeClassifier(max_depth=1).fit(column, y)
        assert tree.predict([*column, [99]]).tolist() == [*y, y[2]]
    assert "is missing" in export_text(tree)
    for weights, heavier in ([1, 1, 1], 0), ([1, 1, 3], 1):
        assert tree.fit(column[:3], [0, 0, 1], weights).predict([[np.nan]]) == heavier


FORMS = {
    "object": pd.DataFrame,
    "string": lambda table: pd.DataFrame(table).astype({"pet": "string"}),
    "arrow": lambda table: pd.DataFrame(table).convert_dtypes(),
    "category": lambda table: pd.DataFrame(table).astype({"pet": "category"}),
    "polars": pl.DataFrame,
    "polars categorical": lambda table: pl.DataFrame(table).cast({"pet": pl.Categorical}),
    "polars enum": lambda table: pl.DataFrame(table).cast(
        {"pet": pl.Enum(["yak", "fox", "eel", "dog", "cat"])}
    ),
}


@pytest.mark.parametrize("asked", FORMS)
@pytest.mark.parametrize("fitted", FORMS)
@pytest.mark.parametrize("copies", [1, 30])
def test_categories_match_by_value_and_unseen_ones_are_missing(fitted, asked, copies):
    pets = ["cat", "dog", "eel", "fox", "fox", None] * copies
    frame = FORMS[fitted]({"age": [1.0] * len(pets), "pet": pets})
    tree = DecisionTreeClassifier(max_depth=1).fit(frame, [1, 0, 1, 0, 0, 1] * copies)
    assert list(frame["pet"][:2]) == ["cat", "dog"]
    assert tree.categories_ == {1: {"cat": 0, "dog": 1, "eel": 2, "fox": 3}}
    pets = ["fox", "yak", "eel", None, "dog"] * copies
    found = tree.predict(FORMS[asked]({"age": [2.0] * len(pets), "pet": pets}))
    assert found.tolist() == [0, 1, 1, 1, 0] * copies
    assert "pet in {'dog', 'fox'}\n|   |--- class: 0" in export_text(tree)


def test_categories_may_be_numbers_or_intervals():
    frame = pd.DataFrame({"zip": pd.Categorical([10, 20, 30] * 4), "band": pd.cut(range(12), 3)})
    y = (frame["zip"] == 20) + 2.0 * (frame.index // 4 == 1)
    tree = pickle.loads(pickle.dumps(DecisionTreeRegressor(max_depth=2).fit(frame, y)))
    assert_array_equal(tree.predict(frame.astype({"zip": float})), y)
    with pytest.raises(ValueError, match="Column 0 of X holds text, such as '10'"):
        tree.predict(frame.astype({"zip": str}))


def test_a_row_may_be_asked_as_a_list():
    tree = DecisionTreeClassifier().fit(pd.DataFrame([["a", 1], ["b", 1]]), [0, 1])
    assert tree.predict([["b", 2], ["a", None]]).tolist() == [1, 0]
    with pytest.raises(ValueError, match="holds numbers"):
        tree.predict(np.zeros((1, 2)))
    with pytest.raises(ValueError, match="X has 1 features"):
        tree.predict([["a"]])


def test_thousands_of_categories_and_classes():
    names = np.random.default_rng(3).integers(3000, size=6000)
    frame = pd.DataFrame({"name": names.astype(str)})
    assert_array_equal(DecisionTreeRegressor().fit(frame, names).predict(frame), names)
    assert (
        DecisionTreeClassifier().fit(names[:, None], names // 3).score(names[:, None], names // 3)
        == 1
    )


def test_alternating_labels_make_a_chain():
    column, y = np.arange(3000.0)[:, None], np.arange(3000) % 2
    tree = DecisionTreeClassifier().fit(column, y)
    assert tree.get_depth() == 2999
    assert export_text(tree, max_depth=None, spacing=1).count("class") == 3000


def test_a_tree_100_000_levels_deep_works_and_pickles():
    """Growing one takes quadratic time, so this one is laid out directly."""
    depth, tree = 100_000, DecisionTreeClassifier().fit([[0], [1]], [0, 1])
    nodes = np.zeros(2 * depth + 1, trees.NODE)
    nodes["jump"][:-1:2], nodes["threshold"][:-1:2] = 1, np.arange(depth) + 0.5
    nodes["slot"], nodes["count"], nodes["weight"] = ~(np.arange(len(nodes)) // 2 % 2), 1, 1
    tree._tree = tree._tree._replace(nodes=nodes)
    tree = pickle.loads(pickle.dumps(tree))
    assert tree.get_depth() == depth
    assert tree.predict([[3], [depth - 1], [depth]]).tolist() == [1, 1, 0]
    assert tree.feature_importances_ == [1]
    assert "truncated branch of depth 99990" in export_text(tree)
    assert len(trees.prune(tree._tree, trees.GINI, 1.0).nodes) == 1


@both_trees
def test_threads_change_no_bit(cls):
    table = np.random.default_rng(4).integers(40, size=(20_000, 12)) / 7
    table[:, 5:8], y = table[:, :3], table[:, :4].sum(axis=1) // 3
    pickles = set()
    for count in 1, 2:
        with fastml.threads(count):
            pickles.add(pickle.dumps(cls(random_state=0).fit(table, y)))
    assert len(pickles) == 1


@pytest.mark.parametrize(
    "params",
    [
        {"criterion": "absolute_error"},
        {"splitter": "random"},
        {"monotonic_cst": [1, 0, 0, 0]},
        {"max_depth": 0},
        {"min_samples_split": 1},
        {"min_samples_leaf": 1.5},
        {"max_features": "all"},
        {"max_leaf_nodes": 1},
        {"ccp_alpha": -1},
        {"random_state": -1},
    ],
    ids=str,
)
def test_a_bad_parameter_is_named(params):
    with pytest.raises(ValueError, match=next(iter(params))):
        DecisionTreeRegressor(**params).fit(X, Y)


def test_bad_data_is_named():
    with pytest.raises(ValueError, match="column 'day'"):
        DecisionTreeRegressor().fit(pd.DataFrame({"day": pd.date_range("2020", periods=300)}), Y)
    with pytest.raises(ValueError, match="y contains NaN at row 0"):
        DecisionTreeRegressor().fit(X, Y * np.nan)
    with pytest.raises(ValueError, match="class_weight is all zero"):
        DecisionTreeClassifier(class_weight={0: 0}).fit(X[:2], [0, 1], [1, 0])


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="It needs POSIX timers.")
def test_ctrl_c_inside_a_kernel_is_only_an_exception():
    rows = np.random.default_rng(0).random((200_000, 6))
    DecisionTreeRegressor(max_depth=1).fit(rows, rows[:, 0])

    def fit_until(seconds):
        signal.setitimer(signal.ITIMER_REAL, seconds)
        while True:
            DecisionTreeRegressor().fit(rows, rows.sum(axis=1))

    usual = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        for seconds in np.linspace(0.02, 0.12, 8):
            with pytest.raises(KeyboardInterrupt):
                fit_until(seconds)
    finally:
        signal.signal(signal.SIGALRM, usual)
