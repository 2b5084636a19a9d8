"""Trees and ensembles against scikit-learn's, on data without ties that float32 holds exactly."""

import pickle
from functools import partial

import numpy as np
import pytest
import sklearn.ensemble
import sklearn.tree
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

import fastml

RANDOM = np.random.default_rng(0)
X, NEW = RANDOM.normal(size=(2, 600, 4)).astype(np.float32)
Y = X[:, 0] * X[:, 1] + X[:, 2] + RANDOM.normal(size=600)
LABELS, WEIGHTS = np.digitize(Y, [-1, 0, 1]), RANDOM.uniform(0.5, 2, 600)
TREES = [
    ("DecisionTreeClassifier", {}, LABELS),
    ("DecisionTreeClassifier", {"criterion": "entropy", "class_weight": {0: 1, 1: 3}}, Y > 0),
    ("DecisionTreeRegressor", {}, Y),
    ("DecisionTreeRegressor", {}, np.c_[Y, X[:, 3]]),
]


def pair(module, name, *args, **params):
    return [getattr(getattr(each, module), name)(*args, **params) for each in (fastml, sklearn)]


@pytest.mark.parametrize(("name", "params", "y"), TREES)
@pytest.mark.parametrize(
    "limits",
    [
        {"max_depth": 3},
        {"min_samples_split": 0.2},
        {"min_weight_fraction_leaf": 0.04},
        {"max_leaf_nodes": 13},
        {"min_impurity_decrease": 0.006},
        {"ccp_alpha": 0.008},
    ],
    ids=str,
)
def test_trees_agree(name, params, y, limits):
    models = pair("tree", name, min_samples_leaf=12, random_state=0, **params, **limits)
    ours, theirs = (model.fit(X, y, WEIGHTS) for model in models)
    ours = pickle.loads(pickle.dumps(ours))
    method = "predict_proba" if hasattr(ours, "classes_") else "predict"
    assert_allclose(getattr(ours, method)(NEW), getattr(theirs, method)(NEW), atol=1e-12)
    assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-12)
    assert (ours.get_depth(), ours.get_n_leaves()) == (theirs.get_depth(), theirs.get_n_leaves())
    visited = [model.decision_path(NEW).indices for model in (ours, theirs)]
    for field in "impurity", "threshold", "value", "n_node_samples", "weighted_n_node_samples":
        mine, other = getattr(ours.tree_, field), getattr(theirs.tree_, field)
        assert_allclose(mine[visited[0]], other[visited[1]], atol=1e-9)
    options = {"max_depth": 2, "spacing": 2, "decimals": 3, "show_weights": True}
    assert fastml.tree.export_text(ours, **options) == sklearn.tree.export_text(theirs, **options)


@pytest.mark.parametrize(("name", "params", "y"), TREES)
def test_pruning_paths_agree(name, params, y):
    models = pair("tree", name, min_samples_leaf=12, **params)
    ours, theirs = (model.cost_complexity_pruning_path(X, y, WEIGHTS) for model in models)
    is_real = ~np.isclose(theirs.ccp_alphas, 0, atol=1e-14)  # Its rounding can split a pure node.
    is_real[0] = True
    assert_allclose(ours.ccp_alphas, theirs.ccp_alphas[is_real], atol=1e-12)
    assert_allclose(ours.impurities, theirs.impurities[is_real], atol=1e-12)


@pytest.mark.parametrize("y", [LABELS, Y > 0])
@pytest.mark.parametrize("member", [None, sklearn.tree.DecisionTreeClassifier(max_depth=2)])
def test_boosting_agrees_at_every_stage(y, member):
    models = pair("ensemble", "AdaBoostClassifier", member, n_estimators=15, learning_rate=0.7)
    ours, theirs = (model.fit(X, y, WEIGHTS) for model in models)
    for field in "estimator_weights_", "estimator_errors_", "feature_importances_":
        assert_allclose(getattr(ours, field), getattr(theirs, field), atol=1e-12)
    for method in "predict", "predict_proba", "decision_function":
        stages = [np.array([*getattr(model, f"staged_{method}")(NEW)], float) for model in models]
        assert_allclose(*stages, atol=1e-12)
        assert_array_equal(getattr(ours, method)(NEW), stages[0][-1])


@pytest.mark.parametrize("weights", [None, [2, 1, 1.5]])
@pytest.mark.parametrize("voting", ["hard", "soft", None])
def test_votes_agree(voting, weights):
    if voting:
        members = [("a", GaussianNB()), ("b", LogisticRegression()), ("c", KNeighborsClassifier())]
        models = pair("ensemble", "VotingClassifier", members, voting=voting, weights=weights)
    else:
        members = [("a", "drop"), ("b", LinearRegression()), ("c", KNeighborsRegressor())]
        models = pair("ensemble", "VotingRegressor", members, weights=weights)
    ours, theirs = (model.fit(X.astype(float), LABELS * 3 + 1) for model in models)
    for method in ["predict", "transform"] + ["predict_proba"] * (voting == "soft"):
        assert_allclose(getattr(ours, method)(NEW), getattr(theirs, method)(NEW), rtol=1e-6)
    assert_array_equal(ours.get_feature_names_out(), theirs.get_feature_names_out())


@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("RandomForestClassifier", {}),
        ("RandomForestClassifier", {"max_depth": 7, "class_weight": "balanced_subsample"}),
        ("RandomForestRegressor", {"max_features": 0.2}),
    ],
)
def test_a_forest_is_as_accurate_in_a_third_of_the_pickle(name, params):
    data, y = load_digits(return_X_y=True)
    y = y + np.random.default_rng(1).random(len(y)) if "Regressor" in name else y
    models = pair("ensemble", name, 30, random_state=0, **params)
    ours, theirs = (model.fit(data[::2], y[::2]) for model in models)
    assert ours.score(data[1::2], y[1::2]) > theirs.score(data[1::2], y[1::2]) - 0.02
    assert len(pickle.dumps(ours)) < len(pickle.dumps(theirs)) / 3


@pytest.mark.parametrize("name", ["DecisionTreeClassifier", "DecisionTreeRegressor"])
def test_scikit_learn_draws_our_tree_as_its_own(name):
    rows, y = [[0], [1], [2], [3], [4]], [0, 0, 0, 1, 1]
    ours, theirs = (getattr(module, name)().fit(rows, y) for module in (fastml.tree, sklearn.tree))
    draw = partial(sklearn.tree.export_graphviz, filled=True, feature_names=["age"])
    assert draw(ours) == draw(theirs)
