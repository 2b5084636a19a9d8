"""Origins, units and weightless rows change no answer, except where the model says they should."""

import inspect

import numpy as np
import pytest

from tests.catalogue import (
    CALLABLES,
    ESTIMATORS,
    arrays_in,
    assert_same,
    build,
    make,
    read,
    table,
    y_for,
)

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

# On a grid, so that the shift is exact, and with the blobs overlapping, so that answers can differ.
ROWS, QUERIES = np.split(np.round(table(330, 4) % 9 * 2**20) / 2**23, [270])

# Counts have a true zero, LinearSVC penalises its intercept, and descent starts from the origin.
FIXED_ORIGIN = "MultinomialNB", "LinearSVC", "SGD", "MLP"
# These have a penalty, or a step, in the units of the data.
FIXED_UNITS = *FIXED_ORIGIN, "Ridge", "RidgeCV", "Lasso", "ElasticNet", "LogisticRegression"
IN_UNITS = "transform", "score", "score_samples", "kneighbors/0"


def estimators(*, without=(), taking="X"):
    chosen = [
        cls
        for cls in ESTIMATORS
        if cls in CALLABLES.values()
        and not cls.__name__.startswith(without)
        and taking in inspect.signature(cls.fit).parameters
    ]
    return pytest.mark.parametrize("cls", chosen)


def readings(cls, change):
    model = build(cls, change(ROWS), n_components=2)
    return arrays_in({"labels": getattr(model, "labels_", 0), "": read(model, change(QUERIES))})


@estimators(without=FIXED_ORIGIN)
def test_a_shift_changes_nothing(cls):
    shifted = readings(cls, lambda rows: rows + np.array([1e9, 0, -3e4, 0]))
    assert_same(shifted, readings(cls, np.copy), 1e-4)


@estimators(without=FIXED_UNITS)
@pytest.mark.parametrize("unit", [2.0**-40, 2.0**40])
def test_other_units_change_no_label_or_probability(cls, unit):
    found, expected = (
        {path: array for path, array in each.items() if not path.endswith(IN_UNITS)}
        for each in (readings(cls, lambda rows: rows * unit), readings(cls, np.copy))
    )
    assert_same(found, expected, 1e-6)


@estimators(taking="sample_weight")
def test_weightless_rows_change_nothing(cls):
    def reading(rows, y, weights):
        model = make(cls, n_components=2).fit(rows, y, sample_weight=weights)
        return arrays_in(read(model, QUERIES) | {"kneighbors": None})  # It names rows by number.

    y, weights = y_for(make(cls), ROWS), 1.0 + np.arange(len(ROWS)) % 2
    at = [0, 7, 7, 100, len(ROWS)]
    padded = np.insert(ROWS, at, 1e4, axis=0), np.insert(y, at, y[0]), np.insert(weights, at, 0)
    assert_same(reading(*padded), reading(ROWS, y, weights), 1e-6)
