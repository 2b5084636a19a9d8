"""Cross-validation and model selection, against scikit-learn's."""

import pickle
import threading
import warnings

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import model_selection as peer
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.datasets import load_iris
from sklearn.exceptions import FitFailedWarning
from sklearn.linear_model import Ridge, SGDRegressor
from sklearn.metrics import make_scorer, mean_absolute_error
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

import fastml
from fastml._core.selection import choose_model
from fastml.cluster import KMeans
from fastml.model_selection import cross_validate, select_model
from fastml.naive_bayes import GaussianNB
from fastml.neighbors import KNeighborsClassifier
from fastml.preprocessing import StandardScaler

X, LABELS = load_iris(return_X_y=True)
Y = X @ [1, -2, 0.5, 3] + np.random.default_rng(0).normal(size=150)
WEIGHTS, GROUPS = 1 + np.arange(150) % 4, np.arange(150) % 7
CASES = {
    "pipeline": (make_pipeline(StandardScaler(), KNeighborsClassifier()), X, LABELS, {}),
    "lists": (GaussianNB(), X.tolist(), [f"kind {label}" for label in LABELS], {"cv": 3}),
    "pandas": (GaussianNB(), pd.DataFrame(X, index=-np.arange(150)), pd.Series(LABELS), {}),
    "polars": (GaussianNB(), pl.DataFrame(X), pl.Series(LABELS), {}),
    "sparse": (Ridge(), sparse.coo_array(X), Y, {"scoring": ["r2", "neg_max_error"]}),
    "weights": (Ridge(), X, Y, {"params": {"sample_weight": WEIGHTS.tolist()}}),
    "groups": (Ridge(), X, Y, {"cv": peer.GroupKFold(3), "groups": GROUPS}),
    "masks": (Ridge(), X, Y, {"cv": [(GROUPS > 1, GROUPS <= 1)]}),
    "precomputed": (SVC(kernel="precomputed"), X @ X.T, LABELS, {}),
    "unsupervised": (KMeans(3, random_state=0), X, None, {}),
}


def assert_same_scores(ours, theirs):
    assert set(ours) == set(theirs)
    for name in theirs:
        if name.startswith(("test_", "train_")):
            assert_allclose(ours[name], theirs[name], rtol=1e-9)


@pytest.mark.parametrize("case", CASES)
def test_scores_match(case):
    *arguments, options = CASES[case]
    assert_same_scores(
        cross_validate(*arguments, return_train_score=True, **options),
        peer.cross_validate(*arguments, return_train_score=True, **options),
    )


def test_metadata_is_routed():
    with sklearn.config_context(enable_metadata_routing=True):
        options = {
            "scoring": make_scorer(mean_absolute_error).set_score_request(sample_weight=True),
            "cv": peer.GroupKFold(3),
            "params": {"sample_weight": WEIGHTS, "groups": GROUPS},
        }
        model = Ridge().set_fit_request(sample_weight=True)
        assert_same_scores(
            cross_validate(model, X, Y, **options), peer.cross_validate(model, X, Y, **options)
        )


@pytest.mark.filterwarnings("ignore:Number of classes")
@pytest.mark.parametrize("method", ["predict", "predict_proba"])
@pytest.mark.parametrize("cv", [5, peer.KFold(3)], ids=["stratified", "each lacks a class"])
def test_predictions_come_from_the_fit_that_left_the_row_out(method, cv):
    found = cross_validate(GaussianNB(), X, LABELS, cv=cv, return_predictions=method)
    expected = peer.cross_val_predict(GaussianNB(), X, LABELS, cv=cv, method=method)
    assert_array_equal(found["predictions"], expected)


def test_estimators_and_indices_belong_together():
    found = cross_validate(Ridge(), X, Y, return_estimator=True, return_indices=True)
    for model, train in zip(found["estimator"], found["indices"]["train"], strict=True):
        assert_allclose(model.coef_, Ridge().fit(X[train], Y[train]).coef_)


class Fragile(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        if y[0] == Y[0]:
            raise KeyError("the first row")
        return self

    def predict(self, X):
        return X[:, 0]


def test_failures_are_scored_or_raised():
    with pytest.warns(FitFailedWarning, match="4 of 5 fits failed.*the first row"):
        scores = cross_validate(Fragile(), X, Y, error_score=-7)["test_score"]
    assert (scores == -7).tolist() == [False, True, True, True, True]
    for options in {"error_score": "raise"}, {"cv": [(range(9), range(9, 20))]}:
        with pytest.raises(KeyError, match="the first row"):
            cross_validate(Fragile(), X, Y, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"return_predictions": True, "cv": peer.ShuffleSplit()}, "each row in one test fold"),
        ({"return_predictions": "fit"}, "return_predictions must be one of"),
        ({"error_score": "ignore"}, "error_score"),
        ({"cv": []}, "no folds"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        cross_validate(Ridge(), X, Y, **options)


def test_folds_run_side_by_side_with_the_callers_settings():
    barrier = threading.Barrier(2, timeout=20)

    def scorer(model, X, y):
        return barrier.wait() + sklearn.get_config()["working_memory"]

    with sklearn.config_context(working_memory=70):
        scores = cross_validate(Ridge(), X, Y, cv=2, scoring=scorer, n_jobs=2)["test_score"]
    assert sorted(scores) == [70, 71]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_numpys_global_seed_fixes_the_result_wherever_the_folds_run():
    scores = []
    for setting in fastml.threads(1), fastml.threads(3), None:
        np.random.seed(0)  # noqa: NPY002
        with setting or joblib.parallel_config("loky", n_jobs=2):
            scores.append(cross_validate(SGDRegressor(max_iter=5), X, Y)["test_score"])
    assert_array_equal(scores[0], scores[1])
    assert_array_equal(scores[0], scores[2])


def test_selection_has_scikit_learns_curves_and_refits_the_choice():
    walk = {"param_name": "alpha", "param_range": np.logspace(4, -2, 13)}
    walk["cv"] = peer.KFold(shuffle=True, random_state=0)
    train, test = peer.validation_curve(Ridge(), X, Y, scoring="neg_mean_squared_error", **walk)
    least, simplest = (select_model(Ridge(), X, Y, rule=rule, **walk) for rule in ("min", "one_se"))
    assert_allclose(least.train_errors, -train)
    assert_allclose(least.validation_curve, -test.mean(axis=1))
    assert least.best_index == test.mean(axis=1).argmax() > simplest.best_index
    assert_allclose(least.best_estimator.coef_, Ridge(least.best_value).fit(X, Y).coef_)
    assert pickle.loads(pickle.dumps(simplest)).best_value == simplest.best_value


def test_the_rules():
    # The best mean is 2, with a standard error of 1.
    errors = np.array([[np.nan, 0], [3.1, 3.1], [2.9, 2.9], [1, 3], [2, 2]])
    assert choose_model(errors, "min") == 3
    assert choose_model(errors, "one_se") == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"param_range": []}, "at least one value"),
        ({"param_range": 3}, "must list"),
        ({"param_name": "gamma"}, "Invalid parameter 'gamma'"),
        ({"rule": "best"}, "rule must be"),
        ({"scoring": ["r2"]}, "single scorer"),
    ],
)
def test_bad_selections_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        select_model(Ridge(), X, Y, **{"param_name": "alpha", "param_range": [1]} | options)


def test_folds_that_swap_the_warning_filters_leave_them_as_they_were():
    meeting, before = threading.Barrier(2, timeout=10), list(warnings.filters)

    def scorer(model, X, y):
        warnings.filters = []
        return meeting.wait()

    cross_validate(Ridge(), X, Y, cv=2, scoring=scorer, n_jobs=2)
    assert warnings.filters == before
