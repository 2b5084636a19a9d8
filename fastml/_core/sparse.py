"""The input gate for estimators that also take SciPy's sparse matrices."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from fastml.kernels import primitives

from .gate import Data, as_floats, as_measured_matrix, bad_values, is_sparse


def as_dense_or_csr(
    data: Data, name: str = "X", *, dtype: DTypeLike | None = None, allow_nan: bool = False
) -> tuple[Any, float]:
    """`as_measured_matrix`, but sparse data becomes a finite CSR array with sorted indices."""
    if not is_sparse(data):
        return as_measured_matrix(data, name, dtype=dtype)
    if data.ndim != 2 or 0 in data.shape:
        raise ValueError(f"{name} must be 2-D and not empty; got shape {data.shape}.")
    if data.format in ("csr", "csc", "bsr"):
        # SciPy's conversions trust the indices. The check may alter a matrix, so it gets its own.
        type(data)(data).check_format()
        if (data.indptr[1:] < data.indptr[:-1]).any():  # SciPy misses this if nothing is stored.
            raise ValueError(f"{name} is a damaged sparse matrix: its indptr decreases.")
    csr = data.tocsr()
    if not csr.has_sorted_indices:
        csr = csr.sorted_indices()
    values = as_floats(csr.data[: csr.nnz], name, dtype=dtype)
    magnitude = primitives.largest_magnitude(values)
    if not math.isfinite(magnitude) and (is_bad := bad_values(values, allow_nan)).any():
        bad = is_bad.argmax()
        row = np.searchsorted(csr.indptr, bad, side="right") - 1
        raise ValueError(
            f"{name} contains NaN or infinity at row {row}, column {csr.indices[bad]}."
        )
    indices, starts = map(np.ascontiguousarray, (csr.indices[: csr.nnz], csr.indptr))
    return sparse.csr_array((values, indices, starts), csr.shape), magnitude
