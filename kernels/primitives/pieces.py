"""Feeding kernels from a table of any order and real dtype, without a converted copy of it all."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..runtime import Array, Floats, readonly
from ..simd import copy_transposed

PIECE = 1 << 15  # Elements, which stay in cache between their conversion and their use.
ROW_MULTIPLE = 128


def float_type(X: Any) -> np.dtype[Any]:
    """float32 stays float32, and all else becomes float64."""
    return np.dtype("f" if X.dtype.char == "f" else "d")


def is_ready(X: Array) -> bool:
    """Whether kernels can read `X` as it is."""
    return X.flags.c_contiguous and X.flags.aligned and X.dtype == float_type(X)


def pieces(X: Array, start: int, stop: int) -> Iterator[tuple[slice, Floats]]:
    """Runs of these rows, each with its values as read-only floats that last until the next."""
    if start == stop or is_ready(X):
        yield slice(start, stop), readonly(np.ascontiguousarray(X[start:stop], float_type(X)))
        return
    width, by_column = X.shape[1], is_ready(X.T)
    length = ROW_MULTIPLE * max(1, PIECE // (ROW_MULTIPLE * width))
    buffer = np.empty((min(length, stop - start), width), float_type(X))
    for first in range(start, stop, length):
        rows = slice(first, min(first + length, stop))
        piece = buffer[: rows.stop - first]
        if by_column:
            copy_transposed(X.T, first, width, len(piece), piece, 0)
        else:
            piece[:] = X[rows]
        yield rows, readonly(piece)


def csr_piece(X: Any, start: int, stop: int) -> tuple[slice, Any]:
    """These rows of a CSR array, as its values, columns and row starts."""
    return slice(start, stop), (readonly(X.data), X.indices, X.indptr[start : stop + 1])
