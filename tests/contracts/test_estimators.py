"""What every estimator promises."""

import pickle
import pickletools
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import parametrize_with_checks
from sklearn.utils.validation import check_is_fitted

from fastml.decomposition import PCA
from fastml.preprocessing import StandardScaler
from tests.catalogue import (
    CLASSES,
    ESTIMATORS,
    LABELS,
    X,
    answers,
    arrays_in,
    assert_same,
    fitted,
    make,
    read,
    y_for,
)

every_estimator = pytest.mark.parametrize("cls", ESTIMATORS)
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


SAMPLE_OR_VOTE = "(Bagging|RandomForest|SGD|KNeighbors)(Classifier|Regressor)|(Bisecting)?KMeans"
REPEATED_ROWS = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]


def waivers(estimator):
    reason = "For an estimator that samples or votes, a weight is not a repeated row."
    is_waived = re.fullmatch(SAMPLE_OR_VOTE, type(estimator).__name__)
    return dict.fromkeys(REPEATED_ROWS, reason) if is_waived else {}


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks(
    list(map(make, ESTIMATORS)), expected_failed_checks=waivers, xfail_strict=True
)
def test_scikit_learn_checks(estimator, check):
    if check.func.__name__ in REPEATED_ROWS:
        # It compares to 1e-7, and by default PCA keeps as many components as there are rows.
        settings = {"n_components": 2} if isinstance(estimator, PCA) else {"tol": 1e-12}
        estimator = make(type(estimator), **settings)
    check(estimator)


@every_estimator
def test_a_grid_search_over_a_pipeline_ends_as_a_plain_fit(cls):
    pipeline = Pipeline([("scale", StandardScaler(with_mean=False)), ("model", make(cls))])
    search = GridSearchCV(
        pipeline,
        {"scale__with_std": [True, False]},
        scoring=lambda *_: 0,
        error_score="raise",
        cv=2,
    )
    best = search.fit(X, y_for(make(cls), X)).best_estimator_
    scaled = best[0].transform(X)
    assert_array_equal(answers(best[-1], scaled), answers(fitted(cls, scaled), scaled))


@every_estimator
def test_a_clone_is_unfitted_and_fits_the_same(cls):
    model = fitted(cls)
    with pytest.raises(NotFittedError):
        check_is_fitted(twin := clone(model))
    assert_array_equal(answers(twin.fit(X, y_for(twin, X)), X), answers(model, X))


@pytest.mark.parametrize("cls", [cls for cls in ESTIMATORS if hasattr(cls, "transform")])
@pytest.mark.parametrize("library", [pd, pl], ids=["pandas", "polars"])
def test_set_output_gives_a_named_frame(cls, library):
    frame = library.DataFrame(dict(zip("abc", X.T, strict=True)))
    model = make(cls).set_output(transform=library.__name__)
    for output in model.fit_transform(frame, y_for(model, X)), model.transform(frame):
        assert isinstance(output, library.DataFrame)
        assert list(output.columns) == list(model.get_feature_names_out())
        assert_allclose(output.to_numpy(), fitted(cls).transform(X), atol=1e-12)


@every_estimator
@pytest.mark.parametrize("library", [pd, pl], ids=["pandas", "polars"])
def test_columns_are_held_to_their_names(cls, library):
    frame = library.DataFrame(dict(zip("abc", X.T, strict=True)))
    model = make(cls)
    model.fit(frame, library.Series(y_for(model, X)))
    assert list(model.feature_names_in_) == list("abc")
    assert_same(arrays_in(read(model, frame)), arrays_in(read(fitted(cls), X)))
    if read(model, frame):
        with pytest.raises(ValueError, match="same order"):
            read(model, frame[list("cab")])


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
