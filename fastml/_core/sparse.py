"""The input gate for SciPy's sparse matrices. SciPy's own loops trust every index, as ours do."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from fastml.kernels import primitives, runtime

from .gate import Data, Indices, as_floats, as_measured_matrix, bad_values, is_sparse


def as_dense_or_csr(
    data: Data, name: str = "X", *, dtype: DTypeLike | None = None, allow_nan: bool = False
) -> tuple[Any, float]:
    """`as_measured_matrix`, but sparse data becomes a finite CSR array whose indices ascend."""
    if not is_sparse(data):
        return as_measured_matrix(data, name, dtype=dtype)
    from scipy import sparse  # Slow to import, and dense data does not need it.

    if data.ndim != 2 or 0 in data.shape:
        raise ValueError(f"{name} must be 2-D and not empty; got shape {data.shape}.")
    given = as_csr(data, name)
    indices, starts = map(np.ascontiguousarray, (given.indices[: given.nnz], given.indptr))
    if len(indices) and not 0 <= indices.min() <= indices.max() < data.shape[1]:
        raise _damaged(name, f"column indices must be from 0 to {data.shape[1] - 1}")
    values = as_floats(given.data[: given.nnz], name, dtype=dtype)
    csr = sparse.csr_array((values, indices, starts), data.shape)
    if not csr.has_canonical_format:
        csr = csr.copy()
        csr.sum_duplicates()
    csr.data = values = runtime.readonly(csr.data)
    magnitude = primitives.largest_magnitude(values)
    if not math.isfinite(magnitude) and (is_bad := bad_values(values, allow_nan)).any():
        bad = is_bad.argmax()
        row = np.searchsorted(csr.indptr, bad, side="right") - 1
        raise ValueError(
            f"{name} contains NaN or infinity at row {row}, column {csr.indices[bad]}."
        )
    return csr, magnitude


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
