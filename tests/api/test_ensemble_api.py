"""Bagging, forests, voting and boosting."""

import io
import pickle

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import fastml
from fastml.ensemble import (
    AdaBoostClassifier,
    BaggingClassifier,
    BaggingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
    VotingClassifier,
    VotingRegressor,
)
from fastml.tree import DecisionTreeClassifier, DecisionTreeRegressor

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(200, 5))
Y = 2 * X[:, 0] + X[:, 1] + RANDOM.normal(size=200) / 4
LABELS = np.array(["low", "mid", "top"])[np.digitize(Y, [-1, 1])]
WEIGHTS = RANDOM.choice([0, 0.5, 2], 200)
CSV = "island,bill,sex,kind\n" + "".join(
    f"{'ABC'[i % 3]},{'NA' if i % 11 == 0 else i % 7},{['f', 'm', 'NA'][i // 3 % 3]},"
    f"{'x' if i % 3 == 1 else 'y'}\n"
    for i in range(90)
)


@pytest.mark.parametrize(
    "read",
    [pd.read_csv, lambda text: pl.read_csv(text, null_values="NA")],
    ids=["pandas", "polars"],
)
@pytest.mark.parametrize(
    "model",
    [
        RandomForestClassifier(40, oob_score=True, oob_importances=True, random_state=0),
        BaggingClassifier(n_estimators=30, max_features=2, random_state=0),
        AdaBoostClassifier(),
        VotingClassifier(
            [("tree", DecisionTreeClassifier()), ("ada", AdaBoostClassifier())], weights="cv"
        ),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_raw_table_fits_and_predicts(read, model):
    table = read(io.StringIO(CSV))
    frame = table[["sex", "bill", "island"]]
    model = pickle.loads(pickle.dumps(model.fit(frame, table["kind"])))
    assert model.score(frame, table["kind"]) == 1


def test_a_pipeline_gets_its_columns_by_name():
    table = pd.read_csv(io.StringIO(CSV))
    member = make_pipeline(
        make_column_transformer((OneHotEncoder(), ["island"])), RidgeClassifier()
    )
    model = BaggingClassifier(member, random_state=0).fit(table, table["kind"])
    assert model.score(table, table["kind"]) == 1


@pytest.mark.parametrize("member", [None, KNeighborsClassifier(), LogisticRegression()], ids=str)
@pytest.mark.parametrize("options", [{}, {"bootstrap": False, "max_samples": 0.6}], ids=str)
def test_bagging_is_the_mean_of_members_on_their_samples(member, options):
    model = BaggingClassifier(member, 25, max_features=3, oob_score=True, random_state=0, **options)
    model.fit(X, LABELS)
    each = np.array(
        [m.predict_proba(X[:, f]) for m, f in zip(model, model.estimators_features_, strict=True)]
    )
    assert_allclose(model.predict_proba(X), each.mean(axis=0))
    assert_array_equal(model.predict(X), model.classes_[model.predict_proba(X).argmax(axis=1)])
    is_out = np.array([~np.isin(range(200), rows) for rows in model.estimators_samples_])[..., None]
    expected = (each * is_out).sum(axis=0) / is_out.sum(axis=0)
    assert_allclose(model.oob_decision_function_, expected)
    assert model.oob_score_ == np.mean(model.classes_[expected.argmax(axis=1)] == LABELS)

    rows, features = model.estimators_samples_[0], model.estimators_features_[0]
    assert len(rows) == (120 if options else 200)
    alone = model[0].__class__(**model[0].get_params()).fit(X[rows][:, features], LABELS[rows])
    assert_allclose(alone.predict_proba(X[rows][:, features]), each[0][rows], atol=1e-3)


@pytest.mark.parametrize("member", [DecisionTreeRegressor(), DummyRegressor()], ids=str)
@pytest.mark.parametrize("bootstrap", [True, False])
def test_a_row_of_weight_zero_is_absent(member, bootstrap):
    model = BaggingRegressor(
        member, 40, max_samples=0.5, bootstrap=bootstrap, oob_score=True, random_state=0
    )
    expected = (
        model.fit(X[WEIGHTS > 0], Y[WEIGHTS > 0], WEIGHTS[WEIGHTS > 0]).predict(X),
        model.oob_score_,
    )
    model.fit(X, np.where(WEIGHTS, Y, 1e6), WEIGHTS)
    assert_allclose(model.predict(X), expected[0])
    assert model.oob_score_ == pytest.approx(expected[1])


def test_members_draw_their_parameters():
    varied = {"max_depth": stats.randint(1, 4), "criterion": ["gini", "entropy"]}
    model = BaggingClassifier(n_estimators=40, param_distributions=varied, random_state=0).fit(
        X, LABELS
    )
    assert len({(tree.get_depth(), tree.criterion) for tree in model}) == 6
    with pytest.raises(ValueError, match="Invalid parameter 'depth'"):
        model.set_params(param_distributions={"depth": [1]}).fit(X, LABELS)


def test_members_may_miss_a_class_or_have_no_probabilities():
    y = np.r_[["a rare one"], LABELS[1:]]
    for member in KNeighborsClassifier(1), RidgeClassifier():
        model = BaggingClassifier(member, random_state=0).fit(sparse.csr_array(X), y)
        assert {len(each.classes_) for each in model} == {3, 4}
        assert_allclose(model.predict_proba(X).sum(axis=1), 1)
        assert model.score(X, y) > 0.7


class Failing(DummyClassifier):
    def fit(self, X, y, sample_weight=None):
        raise KeyError("its own")


@pytest.mark.parametrize(
    "model",
    [
        BaggingClassifier(Failing()),
        AdaBoostClassifier(Failing()),
        VotingClassifier([("fine", DummyClassifier()), ("bad", Failing())]),
        VotingClassifier([("bad", Failing())], weights="cv"),
    ],
)
def test_a_member_that_raises_stops_the_fit_with_its_own_error(model):
    with pytest.raises(KeyError, match="its own"):
        model.fit(X, LABELS)
    assert not hasattr(model, "classes_")


@pytest.mark.parametrize(
    "model",
    [
        RandomForestRegressor(31, oob_score=True, oob_importances=True, random_state=0),
        BaggingRegressor(LinearRegression(), 5, bootstrap_features=True, random_state=0),
    ],
)
def test_threads_and_processes_change_no_bit(model):
    many = np.tile(X, (9, 1))
    with fastml.threads(1):
        expected = model.fit(X, Y).predict(many), getattr(model, "oob_importances_", 0)
    for way in fastml.threads(2), joblib.parallel_config("loky", n_jobs=2):
        with way:
            assert_array_equal(model.fit(X, Y).predict(many), expected[0])
        assert_array_equal(getattr(model, "oob_importances_", 0), expected[1])


def test_a_warm_start_grows_the_same_forest_and_members_may_be_dropped():
    whole = RandomForestRegressor(9, random_state=0).fit(X, Y)
    warm = RandomForestRegressor(4, warm_start=True, random_state=0).fit(X, Y)
    first = warm.predict(X)
    assert_array_equal(warm.set_params(n_estimators=9).fit(X, Y).predict(X), whole.predict(X))
    del whole.estimators_[4:]
    assert_array_equal(whole.predict(X), first)


def test_shuffling_a_feature_costs_twice_the_variance_that_it_explains():
    random = np.random.default_rng(1)
    table = random.uniform(-1, 1, (3000, 3)) * 3**0.5
    forest = RandomForestRegressor(10, oob_importances=True, random_state=0)
    forest.fit(table, table @ [2, 1, 0])
    assert_allclose(forest.oob_importances_, [8, 2, 0], rtol=0.05, atol=0.02)
    assert not hasattr(forest.set_params(oob_importances=False).fit(X, Y), "oob_importances_")


def test_rows_that_no_member_left_out_are_not_scored():
    with pytest.warns(UserWarning, match="in every member's sample"):
        forest = RandomForestRegressor(2, oob_score=True, random_state=0).fit(X, np.c_[Y, -Y])
    assert np.isnan(forest.oob_prediction_).any()
    assert forest.oob_score_ > 0.7


@pytest.mark.parametrize("class_weight", ["balanced", "balanced_subsample"])
def test_balanced_classes_weigh_the_same(class_weight):
    forest = RandomForestClassifier(class_weight=class_weight, random_state=0).fit(0 * X, Y > 2)
    assert_allclose(forest.predict_proba(X[:1]), 0.5, atol=0.02)


def test_a_forest_reports_the_leaves_and_paths_of_its_trees():
    forest = RandomForestClassifier(3, random_state=0).fit(X, LABELS)
    assert_array_equal(forest.apply(X).T, [tree.apply(X) for tree in forest])
    paths, starts = forest.decision_path(X)
    assert (paths[:, starts[1] : starts[2]] != forest[1].decision_path(X)).nnz == 0


def test_learnt_weights_find_the_best_mixture():
    parts = [
        make_pipeline(make_column_transformer(("passthrough", [i])), LinearRegression())
        for i in range(2)
    ]
    members = [
        ("first", parts[0]),
        ("gone", "drop"),
        ("second", parts[1]),
        ("far", DummyRegressor(strategy="constant", constant=99)),
    ]
    table = np.random.default_rng(2).normal(size=(5000, 2))
    for unit in 1e-9, 1e9:
        members[-1][1].set_params(constant=99 * unit)
        model = VotingRegressor(members, weights="cv").fit(table, unit * table @ [2, 1])
        # The errors are independent, so weights go as the inverses of their variances.
        assert_allclose(model.weights_, [0.8, 0.2, 0], atol=0.02)


@pytest.mark.parametrize("voting", ["hard", "soft"])
def test_learnt_weights_outvote_a_majority_of_guessers(voting):
    guessers = [
        (f"guess{i}", DummyClassifier(strategy="stratified", random_state=0)) for i in range(3)
    ]
    model = VotingClassifier(
        [*guessers, ("good", LogisticRegression())], voting=voting, weights="cv"
    )
    assert model.fit(X, LABELS, WEIGHTS).weights_[-1] > 0.8
    assert model.score(X, LABELS) > 0.85


def test_a_grid_search_reaches_members_by_name():
    model = VotingClassifier(
        [("tree", DecisionTreeClassifier()), ("guess", DummyClassifier())], weights=[1, 2]
    )
    grid = {"tree__max_depth": [1, 4], "guess": ["drop", DummyClassifier()]}
    search = GridSearchCV(model, grid, cv=2).fit(X, LABELS)
    assert search.best_params_ == {"tree__max_depth": 4, "guess": "drop"}
    assert search.best_estimator_.named_estimators_.guess == "drop"


def test_boosting_survives_a_huge_rate_and_stops_when_it_cannot_go_on():
    assert np.isfinite(AdaBoostClassifier(learning_rate=1e3).fit(X, LABELS).predict_proba(X)).all()
    assert len(AdaBoostClassifier().fit(X, X[:, 2] > 0)) == 1
    with pytest.raises(ValueError, match="no better than random"):
        AdaBoostClassifier().fit(0 * X, np.arange(200) % 2)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (RandomForestClassifier(bootstrap=False, oob_score=True), "oob_score needs rows"),
        (RandomForestClassifier(bootstrap=False, oob_importances=True), "oob_importances needs"),
        (RandomForestClassifier(bootstrap=False, max_samples=9), "max_samples must be None"),
        (RandomForestClassifier(max_depth=0), "max_depth"),
        (BaggingClassifier(max_features=6), "max_features"),
        (BaggingClassifier(LinearRegression()), "should be a classifier"),
        (AdaBoostClassifier(KNeighborsClassifier()), "doesn't support sample_weight"),
        (VotingClassifier([DummyClassifier()]), r"list of \(name, estimator\)"),
        (VotingClassifier([("a", "drop")]), "All estimators are dropped"),
        (VotingClassifier([("a", RidgeClassifier())], voting="soft"), "has no predict_proba"),
        (VotingClassifier([("a", DummyClassifier())], weights=[1, 2]), "weights must have shape"),
    ],
)
def test_a_bad_setting_is_named(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, LABELS)
