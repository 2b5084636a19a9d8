"""What every estimator promises."""

import pickle
import pickletools
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import parametrize_with_checks

from tests.catalogue import CLASSES, ESTIMATORS, LABELS, X, answers, fitted, make

every_estimator = pytest.mark.parametrize("cls", ESTIMATORS)
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def waivers(estimator):
    reason = "For an estimator that samples or votes, a weight is not a repeated row."
    samples_or_votes = {"random_state", "n_neighbors"} & set(estimator.get_params())
    checks = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
    waived = dict.fromkeys(checks, reason) if samples_or_votes else {}
    if type(estimator).__name__ == "SGDRegressor":
        unscaled = "check_fit_idempotent", "check_fit_check_is_fitted", "check_n_features_in"
        waived |= dict.fromkeys(unscaled, "It diverges on columns near 100, which is an error.")
    return waived


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks(list(map(make, ESTIMATORS)), expected_failed_checks=waivers)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@every_estimator
@pytest.mark.parametrize("form", [np.ndarray.tolist, np.asfortranarray, pd.DataFrame, pl.DataFrame])
def test_any_form_of_data_gives_the_same_answers(cls, form):
    assert_array_equal(answers(fitted(cls, form(X)), form(X)), answers(fitted(cls), X))


@every_estimator
def test_a_failed_fit_leaves_the_model_as_it_was(cls):
    model = fitted(cls)
    before = pickle.dumps(model)
    bad = np.inf if get_tags(model).input_tags.allow_nan else np.nan
    with pytest.raises(ValueError, match=r"(NaN|infinity.*) at row 0, column 3"):
        model.fit(np.c_[X, X + bad], LABELS)
    assert pickle.dumps(model) == before


@every_estimator
def test_a_pickle_names_only_public_things_and_predicts_the_same(cls):
    model = fitted(cls)
    expected, pickled = answers(model, X), pickle.dumps(model)
    texts = {text for _, text, _ in pickletools.genops(pickled) if isinstance(text, str)}
    modules = {each.__module__ for each in [model, *getattr(model, "estimators_", [])]}
    assert {text for text in texts if text.startswith(("fastml.", "sklearn."))} == modules
    assert_array_equal(answers(pickle.loads(pickled), X), expected)


@pytest.mark.parametrize("name", CLASSES)
def test_classes_go_by_their_public_names(name):
    assert f"{CLASSES[name].__module__}.{CLASSES[name].__name__}" == name


def test_a_pickle_from_a_later_format_is_refused():
    model = ESTIMATORS[0]()
    with pytest.raises(ValueError, match="format 99"):
        model.__setstate__(model.__getstate__() | {"_fastml_format": 99})


def test_plain_functions_do_not_import_scikit_learn():
    script = (
        "import sys, fastml\n"
        "fastml.metrics.pairwise_distances, fastml.neighbors.KDTree, fastml.mdp.value_iteration\n"
        "assert 'sklearn' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
