"""Reading a table whose columns may hold text or categories, as a matrix with NaN for missing."""

import math
import sys
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from fastml._core.gate import (
    Array,
    Data,
    Floats,
    as_array,
    as_unchecked_matrix,
    check_finite,
    is_missing,
    is_sparse,
)
from fastml._core.sparse import as_dense_or_csr

type Categories = dict[int, dict[Any, int]]
"""For the position of each categorical column, the code of each of its values."""


FEW_CELLS = 64  # Are read one by one sooner than by the frame's own library.


class Rows(NamedTuple):
    matrix: Any
    """Dense, or a CSR array."""
    has_nan: bool


def is_frame(X: Data, library: str) -> bool:
    return library in sys.modules and isinstance(X, sys.modules[library].DataFrame)


def learn_rows(X: Data, categorical_features: Data) -> tuple[Rows, Categories]:
    """Code text, category and declared columns by the sorted values that occur in them."""
    positions = set(_categorical_positions(X))
    if declares_columns(categorical_features):
        X = _with_columns(X)
        positions.update(_declared_positions(X, categorical_features))
    categories, coded = {}, {}
    for position in sorted(positions):
        places, values = _factorize(_column(X, position))
        ordered = sorted(set(values), key=lambda value: (_sort_of(value), value))
        categories[position] = {value: code for code, value in enumerate(ordered)}
        coded[position] = _look_up(places, values, categories[position])
    return _checked(_replace_columns(X, coded)), categories


def read_rows(X: Data, categories: Categories) -> Rows:
    """Code a table as one was learnt. An unseen category is missing."""
    if not categories:
        return _checked(X)
    X, coded = _with_columns(X), {}
    if not isinstance(X, np.ndarray) and X.shape[0] * X.shape[1] <= FEW_CELLS:
        X = X.to_numpy(object) if hasattr(X, "iloc") else np.array(X.rows(), object)
    for position, codes in categories.items():
        if len(X.shape) == 2 and position < X.shape[1]:  # Other shapes are refused later.
            places, values = _factorize(_column(X, position))
            _require_same_sort(values, codes, position)
            coded[position] = _look_up(places, values, codes)
    return _checked(_replace_columns(X, coded))


def declares_columns(categorical_features: Data) -> bool:
    is_default = isinstance(categorical_features, str) and categorical_features == "from_dtype"
    return not (is_default or categorical_features is None)


def _declared_positions(X: Data, declared: Data) -> list[int]:
    chosen, width = as_array(declared, "categorical_features"), X.shape[1]
    if chosen.ndim == 1:
        if chosen.dtype.kind == "b" and len(chosen) == width:
            return list(np.flatnonzero(chosen).tolist())
        places = {at: at for at in range(width)}
        if chosen.dtype.kind in "UTO":
            places = {name: at for at, name in enumerate(getattr(X, "columns", []))}
        if chosen.dtype.kind in "iuUTO" or not len(chosen):
            with suppress(KeyError, TypeError):
                return [places[each] for each in chosen.tolist()]
    raise ValueError(
        f'categorical_features must be "from_dtype", or the names, positions or a mask of some of '
        f"the {width} columns of X; got {declared!r}."
    )


def _with_columns(X: Data) -> Data:
    """A frame, or a matrix whose cells keep their own types."""
    if is_frame(X, "pandas") or is_frame(X, "polars"):
        return X
    if is_sparse(X):
        raise TypeError("X is sparse, but columns of categories need dense data. Use X.toarray().")
    array = np.array(X, dtype=object) if isinstance(X, list | tuple) else as_array(X, "X")
    return array if array.ndim == 2 else as_unchecked_matrix(X)  # Which says what is wrong.


def _checked(X: Data) -> Rows:
    if type(X) is not np.ndarray and is_sparse(X):
        return Rows(as_dense_or_csr(X)[0], False)
    matrix = as_unchecked_matrix(X)
    return Rows(matrix, math.isnan(check_finite(matrix, "X", allow_nan=True)))


def _categorical_positions(X: Data) -> list[int]:
    if not (is_frame(X, "pandas") or is_frame(X, "polars")):
        return []
    return [
        position
        for position, dtype in enumerate(X.dtypes)
        if _names_categories(dtype)
        or (_holds_objects(dtype) and any(isinstance(cell, str) for cell in _column(X, position)))
    ]


def _names_categories(dtype: Any) -> bool:
    """Whether this is a type of text or of categories, in pandas or polars."""
    is_text = getattr(dtype, "type", None) is str
    return is_text or type(dtype).__name__ in ("CategoricalDtype", "Categorical", "Enum", "String")


def _holds_objects(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.hasobject


def _column(X: Data, position: int) -> Any:
    if is_frame(X, "polars"):
        return X.to_series(position)
    return X[:, position] if isinstance(X, np.ndarray) else X.iloc[:, position]


def _factorize(column: Any) -> tuple[Array, list[Any]]:
    """A list of plain values, and the place in it of each cell, or just outside it if missing."""
    if len(column) > FEW_CELLS and hasattr(column, "factorize"):
        with suppress(TypeError):  # Cells that cannot be hashed are matched as text, below.
            places, values = column.factorize()
            return places, list(map(_plain, values.tolist()))
    if len(column) > FEW_CELLS and hasattr(column, "cast") and _names_categories(column.dtype):
        text = column.cast(str)
        values = text.drop_nulls().unique()
        places = text.cast(sys.modules["polars"].Enum(values)).to_physical().cast(int)
        return places.fill_null(-1).to_numpy(), values.to_list()
    if len(column) > FEW_CELLS and (numbers := np.asarray(column)).dtype.kind in "biuf":
        distinct = np.unique(numbers)
        distinct = distinct[~np.isnan(distinct)]
        return distinct.searchsorted(numbers), list(map(_plain, distinct))
    found: dict[Any, int] = {}
    places = [-1 if is_missing(v) else found.setdefault(_plain(v), len(found)) for v in column]
    return np.array(places, np.intp), list(found)


def _plain(value: Any) -> Any:
    """A builtin, so that it pickles for good. Intervals, dates and the like go by their text."""
    value = value.item() if isinstance(value, np.generic) else value
    return value if type(value) in (str, int, float, bool) else str(value)


def _sort_of(value: Any) -> str:
    return "text" if isinstance(value, str) else "numbers"


def _require_same_sort(values: list[Any], codes: dict[Any, int], position: int) -> None:
    """Numbers for text, or text for numbers, would silently count as missing throughout."""
    if values and codes and values[0] not in codes:
        known, given = ({_sort_of(v) for v in each} for each in (codes, values))
        if not known & given:
            raise ValueError(
                f"Column {position} of X holds {given.pop()}, such as {values[0]!r}, but its "
                f"categories in fit were {known.pop()}, such as {next(iter(codes))!r}."
            )


def _look_up(places: Array, values: list[Any], codes: dict[Any, int]) -> Floats:
    return np.array([*(codes.get(value, math.nan) for value in values), math.nan]).take(places)


def _replace_columns(X: Data, columns: dict[int, Floats]) -> Data:
    if not columns:
        return X
    if is_frame(X, "polars"):
        series = sys.modules["polars"].Series
        return X.with_columns(series(X.columns[at], codes) for at, codes in columns.items())
    if isinstance(X, np.ndarray):
        kept = np.float32 if X.dtype.char == "f" else np.float64
        X = X.astype(kept if X.dtype.kind in "biuf" else object, order="C")
        for position, codes in columns.items():
            X[:, position] = codes
        return X
    X = X.copy(deep=False)
    for position, codes in columns.items():
        X.isetitem(position, codes)
    return X
