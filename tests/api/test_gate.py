"""Data as users hold it passes the gate unchanged in value, and bad data is named."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.exceptions import DataConversionWarning

from fastml._core.gate import as_matrix, as_weights
from fastml._core.labels import as_labels, encode_labels
from fastml._core.parameters import check_integer, check_random_state, check_real

CLEAN = np.array([[0.0, 1, 1], [1, 0, 1], [1, 1, 0], [0, 0, 1]])


def misaligned(array):
    copy = np.ndarray(array.shape, array.dtype, bytearray(array.nbytes + 1), offset=1)
    copy[:] = array
    return copy


FORMS = {
    "lists": lambda X: X.tolist(),
    "rows of arrays": tuple,
    "int8": lambda X: X.astype(np.int8),
    "uint64": lambda X: X.astype(np.uint64),
    "bool": lambda X: X.astype(bool),
    "float16": lambda X: X.astype(np.float16),
    "longdouble": lambda X: X.astype(np.longdouble),
    "big-endian": lambda X: X.astype(">f8"),
    "objects": lambda X: X.astype(object),
    "decimals": lambda X: [[Decimal(value) for value in row] for row in X],
    "Fortran order": np.asfortranarray,
    "strided": lambda X: X.repeat(2, axis=1)[:, ::2],
    "reversed": lambda X: X[::-1].copy()[::-1],
    "misaligned": misaligned,
    "nothing masked": lambda X: np.ma.masked_array(X, X > 1),
    "pandas": pd.DataFrame,
    "mixed pandas": lambda X: pd.DataFrame(X).astype({0: bool, 1: "Int64", 2: "float32"}),
    "pandas categories": lambda X: pd.DataFrame(X).astype({0: "category"}),
    "polars": pl.DataFrame,
    "mixed polars": lambda X: pl.DataFrame(X).cast({"column_0": pl.Boolean, "column_1": pl.UInt8}),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_every_form_becomes_the_clean_array(form):
    matrix = as_matrix(form(CLEAN))
    assert_array_equal(matrix, CLEAN, strict=True)
    assert type(matrix) is np.ndarray
    assert (matrix.flags.c_contiguous, matrix.flags.aligned, matrix.flags.writeable) == (
        True,
        True,
        False,
    )


@pytest.mark.parametrize(
    "form", [np.asarray, np.asfortranarray, lambda X: X.astype(">f4"), pd.DataFrame, pl.DataFrame]
)
def test_float32_stays_float32(form):
    single = CLEAN.astype(np.float32)
    assert_array_equal(as_matrix(form(single)), single, strict=True)


def test_clean_arrays_are_neither_copied_nor_frozen(tmp_path):
    np.save(tmp_path / "X.npy", CLEAN)
    for array in CLEAN, np.load(tmp_path / "X.npy", mmap_mode="r"):
        assert np.shares_memory(as_matrix(array), array)
    assert CLEAN.flags.writeable


def with_value(value, dtype=float):
    array = CLEAN.astype(dtype)
    array[2, 1] = array[3, 0] = value
    return array


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (with_value(np.nan), "Y contains NaN at row 2, column 1"),
        (np.asfortranarray(with_value(-np.inf)), "Y contains infinity.* at row 2, column 1"),
        (with_value(None, object), "NaN at row 2, column 1"),
        (with_value("1.5", object).tolist(), "text at row 2, column 1: '1.5'"),
        (with_value(10**400, object), "too large for float64 at row 2, column 1"),
        (CLEAN.astype(str), "text at row 0, column 0"),
        (np.ma.masked_invalid(with_value(np.nan)), "masked value at row 2, column 1"),
        (pd.DataFrame({"a": [1, 2], "b": pd.array([1, None], "Int64")}), "NaN at row 1, column 1"),
        (pd.DataFrame({"a": [1, 2], "b": ["x", "y"]}), r"text at row 0, column 1 \('b'\)"),
        (pd.DataFrame({"a": [1], "b": pd.to_datetime(["2020-01-01"])}), "column 'b'"),
        (pl.DataFrame({"a": [1, 2], "b": [1, None]}), "NaN at row 1, column 1"),
        (pl.DataFrame({"a": [1, 2], "b": ["x", "y"]}), r"text at row 0, column 1 \('b'\)"),
        (pl.DataFrame({"a": [1], "b": [datetime.date(2020, 1, 1)]}), "Date values in column 'b'"),
        (CLEAN + 1j, "Complex data not supported"),
        (np.zeros((2, 2), "M8[s]"), "dtype datetime64"),
        ([[1, 2], [3, 4], [5]], "ragged: row 2"),
        ([], "0 sample"),
        (np.empty((0, 3)), "0 sample"),
        (np.empty((3, 0)), "0 feature"),
        ([1, 2, 3], r"Y must be 2-D.*got shape \(3,\). Reshape your data"),
        (np.zeros((2, 2, 2)), r"got shape \(2, 2, 2\)"),
        (None, "must be 2-D"),
    ],
)
def test_bad_data_is_named(data, message):
    with pytest.raises(ValueError, match=message):
        as_matrix(data, "Y")


def test_other_kinds_of_thing_are_type_errors():
    with pytest.raises(TypeError, match="X is sparse"):
        as_matrix(sparse.csr_array(CLEAN))
    with pytest.raises(TypeError, match="a dict at row 2, column 1"):
        as_matrix(with_value({}, object))


def test_weights():
    assert_array_equal(as_weights(None, 2), [1, 1])
    assert_array_equal(as_weights(3, 2), [3, 3])
    for weights, message in (
        ([1, -1], "negative value at row 1"),
        ([0, 0], "all zero"),
        ([1], "shape"),
    ):
        with pytest.raises(ValueError, match=message):
            as_weights(weights, 2)


@pytest.mark.parametrize("form", [list, np.array, pd.Series, pd.Categorical, pl.Series])
@pytest.mark.parametrize(
    "labels", [["b", "a", "b"], [7, -1, 7], [True, False, True], [2.0, 1.0, 2.0]]
)
def test_labels_are_coded_in_sorted_order(form, labels):
    classes, codes = encode_labels(as_labels(form(labels), 3))
    assert (classes.tolist(), codes.tolist()) == (sorted(set(labels)), [1, 0, 1])


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([1, 1.5, 2], "continuous, with a fraction at row 1"),
        ([1, 2, np.nan], "NaN or infinity at row 2"),
        (["a", np.nan, "b"], "missing label at row 1"),
        (pd.Series(["a", "b", None]), "missing label at row 2"),
        (["1", "1", 1], "at row 2: y must be all text or all whole numbers"),
        ([1, 2], "each of the 3 samples"),
        (None, "requires y"),
    ],
)
def test_bad_labels_are_named(labels, message):
    with pytest.raises(ValueError, match=message):
        encode_labels(as_labels(labels, 3))


def test_a_column_of_labels_warns_at_the_callers_line():
    with pytest.warns(DataConversionWarning) as caught:
        assert as_labels([[1], [2]], 2).shape == (2,)
    assert caught[0].filename == __file__


@pytest.mark.parametrize("value", [True, 1.0, "1", None, 0, 2**70])
def test_integer_parameters(value):
    with pytest.raises(ValueError, match=r"^k must"):
        check_integer("k", value, at_least=1)


@pytest.mark.parametrize("value", [np.nan, np.inf, "1", 0, 10**400])
def test_real_parameters(value):
    with pytest.raises(ValueError, match=r"^tol must be a finite number, above 0"):
        check_real("tol", value, above=0)


def test_a_generator_is_advanced_like_a_random_state():
    generator = np.random.default_rng(0)
    first, second = (check_random_state(generator).random_sample() for _ in range(2))
    assert first == check_random_state(np.random.default_rng(0)).random_sample() != second


@pytest.mark.parametrize("weights", [None, np.arange(6)])
@pytest.mark.parametrize(
    "y", [np.array(list("aabbab")), pd.Series(list("aabbab")), np.array([0, 0, 1, 1, 0, 1.0])]
)
def test_scores_are_scikit_learns(y, weights):
    from sklearn.metrics import accuracy_score, r2_score

    from fastml.neighbors import KNeighborsClassifier, KNeighborsRegressor

    X = np.arange(6.0)[:, None]
    model = KNeighborsClassifier(3).fit(X, y)
    expected = accuracy_score(y, model.predict(X), sample_weight=weights)
    assert model.score(X, y, weights) == pytest.approx(expected)
    with pytest.raises(ValueError, match=r"continuous|[Mm]ix"):
        model.score(X, X[:, 0] / 4)
    model = KNeighborsRegressor(2).fit(X, X[:, 0])
    for truth in np.arange(6, dtype="u1"), np.ones(6):
        expected = r2_score(truth, model.predict(X), sample_weight=weights)
        assert model.score(X, truth, weights) == pytest.approx(expected)
