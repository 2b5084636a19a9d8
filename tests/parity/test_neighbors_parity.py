"""The neighbour estimators against scikit-learn's, on data without tied distances."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from sklearn import neighbors as theirs
from sklearn.model_selection import GridSearchCV, GroupKFold, LeaveOneOut, ShuffleSplit

from fastml import neighbors as ours
from fastml.neighbors import _supervised
from tests.reference import cloud

X = cloud("normal", 300, 4)
QUERIES = np.r_[cloud("normal", 50, 4), X[:5]]
TARGETS = X[:, :2] + cloud("normal", 300, 2)
LABELS = np.array(["ant", "bee", "cat"])[np.digitize(TARGETS, [-0.5, 0.5])]
WEIGHTINGS = ["uniform", "distance", lambda distances: np.exp(-distances)]


def test_tree():
    tree, expected = ours.KDTree(X), theirs.KDTree(X)
    assert_allclose(tree.query(QUERIES, 4), expected.query(QUERIES, 4))
    radii = np.linspace(0, 2, len(QUERIES))
    counts = tree.query_radius(QUERIES, radii, count_only=True)
    assert_array_equal(counts, expected.query_radius(QUERIES, radii, count_only=True))
    found, wanted = (
        each.query_radius(QUERIES, radii, return_distance=True, sort_results=True)
        for each in (tree, expected)
    )
    for rows, wanted_rows in zip(found, wanted, strict=True):
        assert_allclose(np.concatenate(rows), np.concatenate(wanted_rows))


@pytest.mark.parametrize("mode", ["connectivity", "distance"])
@pytest.mark.parametrize("queries", [None, QUERIES])
def test_graphs(mode, queries):
    search, expected = ours.NearestNeighbors().fit(X), theirs.NearestNeighbors().fit(X)
    for method in "kneighbors_graph", "radius_neighbors_graph":
        graph, wanted = (getattr(each, method)(queries, mode=mode) for each in (search, expected))
        assert (type(graph), graph.nnz) == (type(wanted), wanted.nnz)
        assert_allclose(graph.toarray(), wanted.toarray())
    if queries is not None:
        assert_allclose(ours.KDTree(X).radius_graph(queries, 1, mode).toarray(), wanted.toarray())
    for include_self in True, False, "auto":
        graphs = (
            each.kneighbors_graph(X, 3, mode=mode, include_self=include_self)
            for each in (ours, theirs)
        )
        assert_allclose(*(graph.toarray() for graph in graphs))


@pytest.mark.parametrize("weights", WEIGHTINGS)
@pytest.mark.parametrize("outputs", [0, slice(None)])
@pytest.mark.parametrize("queries", [None, QUERIES])
def test_predictions(weights, outputs, queries, monkeypatch):
    monkeypatch.setattr(_supervised, "ENTRIES_A_BATCH", 200)
    classifiers = [
        each.KNeighborsClassifier(4, weights=weights).fit(X, LABELS[:, outputs])
        for each in (ours, theirs)
    ]
    regressors = [
        each.KNeighborsRegressor(4, weights=weights).fit(X, TARGETS[:, outputs])
        for each in (ours, theirs)
    ]
    assert_equal(*(model.classes_ for model in classifiers))
    assert_array_equal(*(model.predict(queries) for model in classifiers))
    assert_allclose(*(model.predict_proba(queries) for model in classifiers))
    assert_allclose(*(model.predict(queries) for model in regressors))


@pytest.mark.parametrize(
    ("cv", "weights"),
    [
        (None, "uniform"),
        (4, "uniform"),
        (ShuffleSplit(3, random_state=0), "distance"),
        (GroupKFold(3), WEIGHTINGS[2]),
    ],
)
@pytest.mark.parametrize(
    ("kind", "y", "scoring", "perfect", "compare"),
    [
        ("Classifier", LABELS[:, 0], "accuracy", 1, assert_array_equal),
        ("Regressor", TARGETS, "neg_mean_squared_error", 0, assert_allclose),
    ],
)
def test_choice_of_k_equals_a_grid_search(cv, weights, kind, y, scoring, perfect, compare):
    n, candidates = 40 if cv is None else 300, [9, 1, 2, 5]
    groups = np.arange(n) % 7 if isinstance(cv, GroupKFold) else None
    model = getattr(ours, f"KNeighbors{kind}CV")(candidates, cv=cv, weights=weights)
    model.fit(X[:n], y[:n], groups=groups)
    grid = GridSearchCV(
        getattr(theirs, f"KNeighbors{kind}")(weights=weights),
        {"n_neighbors": candidates},
        cv=cv or LeaveOneOut(),
        scoring=scoring,
    ).fit(X[:n], y[:n], groups=groups)
    assert_allclose(model.cv_errors_, perfect - grid.cv_results_["mean_test_score"])
    assert model.n_neighbors_ == grid.best_params_["n_neighbors"]
    compare(model.predict(QUERIES), grid.predict(QUERIES))


def test_default_candidates_are_odd_and_fit_the_data():
    assert_array_equal(ours.KNeighborsRegressorCV().fit(X, TARGETS).candidates_, range(1, 32, 2))
    assert_array_equal(
        ours.KNeighborsRegressorCV(cv=2).fit(X[:12], TARGETS[:12]).candidates_, [1, 3, 5]
    )
