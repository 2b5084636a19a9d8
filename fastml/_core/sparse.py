"""The input gate for SciPy's sparse matrices. SciPy's own loops trust every index, as ours do."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from fastml.kernels import primitives, runtime

from .gate import Data, Indices, as_floats, as_measured_matrix, bad_values, is_sparse

INDEX_DTYPES = np.dtype(np.int32), np.dtype(np.int64)


def as_dense_or_csr(
    data: Data, name: str = "X", *, dtype: DTypeLike | None = None, allow_nan: bool = False
) -> tuple[Any, float]:
    """`as_measured_matrix`, but sparse data becomes a finite CSR array whose indices ascend."""
    if not is_sparse(data):
        return as_measured_matrix(data, name, dtype=dtype)
    if data.ndim != 2 or 0 in data.shape:
        raise ValueError(f"{name} must be 2-D and not empty; got shape {data.shape}.")
    csr = _share(data, name, dtype) if _is_clean(data) else _rebuild(data, name, dtype)
    csr.data = values = runtime.readonly(csr.data)
    magnitude = primitives.largest_magnitude(values)
    if not math.isfinite(magnitude) and (is_bad := bad_values(values, allow_nan)).any():
        bad = is_bad.argmax()
        row = np.searchsorted(csr.indptr, bad, side="right") - 1
        raise ValueError(
            f"{name} contains NaN or infinity at row {row}, column {csr.indices[bad]}."
        )
    return csr, magnitude


def _share(matrix: Any, name: str, dtype: DTypeLike | None) -> Any:
    """A CSR array over the same indices. SciPy's constructor can outlast a small prediction."""
    from scipy.sparse import csr_array  # Slow to import, and dense data does not need it.

    csr = csr_array.__new__(csr_array)
    vars(csr).update(vars(matrix), data=as_floats(matrix.data, name, dtype=dtype))
    csr.has_canonical_format = True
    return csr


def _rebuild(matrix: Any, name: str, dtype: DTypeLike | None) -> Any:
    from scipy.sparse import csr_array

    given = as_csr(matrix, name)
    indices, starts = map(np.ascontiguousarray, (given.indices[: given.nnz], given.indptr))
    if len(indices) and not 0 <= indices.min() <= indices.max() < given.shape[1]:
        raise _damaged(name, f"column indices must be from 0 to {given.shape[1] - 1}")
    values = as_floats(given.data[: given.nnz], name, dtype=dtype)
    csr = csr_array((values, indices, starts), given.shape)
    if not csr.has_canonical_format:
        csr = csr.copy()
        csr.sum_duplicates()
    return csr


def _is_clean(matrix: Any) -> bool:
    if matrix.format != "csr":
        return False
    indices, starts, (n_rows, width) = matrix.indices, matrix.indptr, matrix.shape
    return (
        indices.dtype == starts.dtype in INDEX_DTYPES
        and indices.flags.carray
        and starts.flags.carray
        and (indices.shape, starts.shape) == ((len(matrix.data),), (n_rows + 1,))
        and matrix.data.ndim == 1
        and primitives.is_canonical(indices, starts, width)
    )


def as_csr(matrix: Any, name: str) -> Any:
    """A sparse matrix as CSR with sound row starts. The caller must check the column indices."""
    if matrix.ndim != 2:
        raise ValueError(f"{name} must be 2-D if it is sparse; got shape {matrix.shape}.")
    try:
        # A check may alter a matrix, so it gets a new one over the same arrays.
        if matrix.format == "coo":
            matrix = type(matrix)((matrix.data, matrix.coords), matrix.shape)
        elif matrix.format in ("csc", "bsr"):
            _check_starts(matrix.indptr, len(matrix.data))
            matrix = type(matrix)(matrix)
            matrix.check_format()
        matrix = matrix.tocsr()
        if len(matrix.indptr) != matrix.shape[0] + 1 or len(matrix.indices) != len(matrix.data):
            raise ValueError("the lengths of indptr, indices and data do not match its shape")
        _check_starts(matrix.indptr, len(matrix.data))
    except ValueError as error:
        raise _damaged(name, str(error)) from None
    return matrix


def _check_starts(starts: Indices, n_entries: int) -> None:
    if starts[0] != 0 or starts[-1] > n_entries or np.count_nonzero(starts[1:] < starts[:-1]):
        raise ValueError("indptr must rise from 0 to the number of entries")


def _damaged(name: str, fault: str) -> ValueError:
    return ValueError(f"{name} is not a valid sparse matrix: {fault}.")
