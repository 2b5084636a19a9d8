"""The input gate. What passes is a read-only, C-order, native float32 or float64 array.

A clean array passes as a view. Anything else is converted once, and float32 stays float32. Some
messages keep a phrase that scikit-learn's estimator checks, and so users' code, look for.
"""

import math
import sys
from contextlib import suppress
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from fastml.kernels import primitives, runtime

from .parameters import saturating_float

type Array = runtime.Array
type Floats = runtime.Floats
type Indices = runtime.Indices

type Data = Any
"""Numbers as users hold them: an array, nested lists, or a pandas or polars frame or series."""

KERNEL_DTYPES = np.dtype(np.float64), np.dtype(np.float32)
FEW_ROWS = 64


def as_matrix(data: Data, name: str = "X", *, dtype: DTypeLike | None = None) -> Floats:
    """A finite matrix of at least one row and one column."""
    return as_measured_matrix(data, name, dtype=dtype)[0]


def as_measured_matrix(
    data: Data, name: str = "X", *, dtype: DTypeLike | None = None
) -> tuple[Floats, float]:
    """`as_matrix`, and the largest magnitude, which the check finds anyway."""
    matrix = as_unchecked_matrix(data, name, dtype=dtype)
    magnitude = primitives.largest_magnitude(matrix)
    return matrix, magnitude if magnitude < math.inf else check_finite(matrix, name)


def as_unchecked_matrix(data: Data, name: str = "X", *, dtype: DTypeLike | None = None) -> Floats:
    """`as_matrix` for a kernel that finds NaN and infinity itself, in the read it makes anyway."""
    matrix = as_floats(data, name, dtype=dtype)
    if matrix.ndim != 2 or matrix.size == 0:
        raise _not_a_matrix(matrix.shape, name)
    return matrix


def as_vector(data: Data, name: str, length: int, *, dtype: DTypeLike | None = None) -> Floats:
    """A finite vector of the given length."""
    vector = as_floats(data, name, dtype=dtype)
    if vector.shape != (length,):
        raise ValueError(f"{name} must have shape ({length},); got shape {vector.shape}.")
    check_finite(vector, name)
    return vector


def as_weights(data: Data, length: int, name: str = "sample_weight") -> Floats:
    """Non-negative float64 weights, not all zero. None or one number weighs everything equally."""
    if data is None:
        return runtime.readonly(np.ones(length))
    if isinstance(data, Real):
        data = np.full(length, data)
    weights = as_vector(data, name, length, dtype=np.float64)
    if weights.min() < 0:
        raise ValueError(f"{name} has a negative value {locate(weights < 0)}.")
    if not weights.any():
        raise ValueError(f"{name} is all zero; at least one weight must be non-zero.")
    return weights


def as_floats(data: Data, name: str, *, dtype: DTypeLike | None = None) -> Floats:
    """Real numbers in any shape, which may include NaN and infinity."""
    array = data if type(data) is np.ndarray else as_array(data, name)
    if dtype is None and array.dtype in KERNEL_DTYPES and array.flags.carray:
        return runtime.readonly(array)
    if array.dtype.kind not in "fiub":
        array = _from_objects(array, data, name)
    if dtype is None:
        dtype = np.float32 if array.dtype.char == "f" else np.float64
    if array.dtype != dtype or not (array.flags.c_contiguous and array.flags.aligned):
        with np.errstate(over="ignore"):  # What overflows is then reported as infinite.
            array = np.array(array, dtype, order="C")
    return runtime.readonly(array)


def as_array(data: Data, name: str) -> Array:
    """A plain array of any dtype, refusing what `np.asarray` would misread."""
    if is_sparse(data):
        raise TypeError(f"{name} is sparse, but dense data is required here. Use {name}.toarray().")
    refuse_lazy(data, name)
    if "numpy.ma" in sys.modules and isinstance(data, np.ma.MaskedArray) and np.ma.is_masked(data):
        raise ValueError(f"{name} has a masked value {locate(np.ma.getmaskarray(data))}.")
    if hasattr(type(data), "columns") and hasattr(type(data), "dtypes"):
        return _from_frame(data, name)
    try:
        return np.asarray(data)
    except ValueError as error:
        shapes = [np.array(row, dtype=object).shape for row in data]
        odd = next((row for row, shape in enumerate(shapes) if shape != shapes[0]), None)
        if odd is None:
            raise ValueError(f"{name} is not a rectangular array: {error}") from None
        raise ValueError(
            f"{name} is ragged: row {odd} has shape {shapes[odd]}, but row 0 has {shapes[0]}."
        ) from None


def check_finite(array: Floats, name: str, *, allow_nan: bool = False) -> float:
    """Return the largest magnitude in an array from `as_floats`, or name its first bad value."""
    magnitude = primitives.largest_magnitude(array)
    if not math.isfinite(magnitude) and (bad := bad_values(array, allow_nan)).any():
        is_nan = np.isnan(array.flat[bad.argmax()])
        what = "NaN" if is_nan else f"infinity or a value too large for {array.dtype}"
        raise ValueError(f"{name} contains {what} {locate(bad)}.")
    return magnitude


def bad_values(array: Floats, allow_nan: bool) -> Array:
    return np.isinf(array) if allow_nan else ~np.isfinite(array)


def locate(bad: Array) -> str:
    """Say where the first true value of `bad` lies, as in "at row 3, column 1"."""
    return _describe_position(np.unravel_index(bad.argmax(), bad.shape))


def is_sparse(data: Data) -> bool:
    # Data cannot be of a type whose module was never imported, and this one is slow to import.
    module = None if type(data) is np.ndarray else sys.modules.get("scipy.sparse")
    return module is not None and bool(module.issparse(data))


def is_lazy(data: Data) -> bool:
    """Whether data is a Dask array, frame or series. Asking does not import Dask."""
    return type(data).__module__.startswith("dask.")


def refuse_lazy(data: Data, name: str) -> None:
    if is_lazy(data):
        raise TypeError(
            f"{name} is a Dask collection, which this would have to gather onto one machine. Use "
            f"an estimator of fastml.distributed, or pass {name}.compute() if it fits in memory."
        )


def is_missing(value: object) -> bool:
    """Whether an object is None, NaN, or one of pandas' markers for a missing value."""
    is_nan = isinstance(value, float | np.floating) and math.isnan(value)
    return is_nan or value is None or type(value).__name__ in ("NAType", "NaTType")


def _describe_position(index: tuple[Any, ...]) -> str:
    if len(index) in (1, 2):
        axes = zip(("row", "column"), index, strict=False)
        return "at " + ", ".join(f"{axis} {position}" for axis, position in axes)
    return f"at index {tuple(map(int, index))}"


def _not_a_matrix(shape: tuple[int, ...], name: str) -> ValueError:
    if len(shape) == 2 or shape == (0,):
        what = "feature(s)" if shape[0] else "sample(s)"
        return ValueError(f"{name} has 0 {what} (shape={shape}) while a minimum of 1 is required.")
    message = f"{name} must be 2-D, with one row for each sample; got shape {shape}."
    if len(shape) < 2:
        message += " Reshape your data: (-1, 1) makes one feature, and (1, -1) one sample."
    return ValueError(message)


def _from_frame(frame: Any, name: str) -> Array:
    # pandas takes longer to list its dtypes than to convert a few rows.
    if hasattr(frame, "iloc") and len(frame) <= FEW_ROWS:
        array: Array = frame.to_numpy()
        if array.dtype.kind in "fiub":
            return array
    dtypes = list(frame.dtypes)
    kinds = {getattr(dtype, "kind", "O") for dtype in dtypes}
    if not kinds <= set("fiub"):
        _refuse_times(frame, dtypes, name)
    needs_objects = "b" in kinds or not all(isinstance(dtype, np.dtype) for dtype in dtypes)
    if needs_objects and kinds <= set("fiub"):  # pandas would box each value.
        common = np.result_type(
            np.bool_, *(getattr(d, "numpy_dtype", np.dtype(d.type)) for d in dtypes)
        )
        floats = np.float32 if common == np.float32 else np.float64
        return np.asarray(frame.to_numpy(dtype=floats, na_value=np.nan))
    return np.asarray(frame)


def _refuse_times(frame: Any, dtypes: list[Any], name: str) -> None:
    """polars would turn them into counts, in a unit of its own choosing."""
    for position, dtype in enumerate(dtypes):
        if getattr(dtype, "kind", "") in ("m", "M") or getattr(dtype, "is_temporal", bool)():
            column = frame.columns[position]
            raise ValueError(f"{name} has {dtype} values in column {column!r}; numbers are needed.")


def _from_objects(array: Array, data: Data, name: str) -> Floats:
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} has dtype {array.dtype}.")
    if array.dtype.kind in "mMV":
        raise ValueError(f"{name} has dtype {array.dtype}; numbers are needed.")
    # One string in a list makes NumPy write every number as text, which hides the culprit.
    objects = np.array(data, dtype=object) if isinstance(data, list | tuple) else array
    numeric = Real | Decimal | np.bool_
    if all(issubclass(kind, numeric) for kind in set(map(type, objects.flat))):
        with suppress(OverflowError):
            return objects.astype(np.float64)
    numbers = np.empty(objects.shape)
    for index, value in np.ndenumerate(objects):
        if isinstance(value, numeric) or is_missing(value):
            numbers[index] = math.nan if is_missing(value) else saturating_float(value)
            continue
        where = _describe_position(index)
        if hasattr(data, "columns") and len(index) == 2:
            where += f" ({list(data.columns)[index[1]]!r})"
        if isinstance(value, str | bytes):
            raise ValueError(
                f"{name} contains text {where}: {str(value)[:40]!r}; numbers are needed."
            )
        raise TypeError(
            f"{name} contains a {type(value).__name__} {where}. "
            "This argument must be neither a string nor any other object, but a real number."
        )
    return numbers
