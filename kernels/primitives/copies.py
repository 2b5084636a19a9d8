"""Copies of large tables, made in blocks. In one call, filling fresh pages would stall Ctrl-C."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..runtime import Floats, Indices, jit, limit_threads, map_blocks, readonly

WHOLE = 1 << 20  # Values that are copied in one call.


def centred(X: Floats, centre: Any, dtype: DTypeLike, codes: Indices | None = None) -> Floats:
    """`X - centre` in C order or, with `codes`, `X - centre[codes]`."""
    out = np.empty(X.shape, dtype)

    def fill(start: int, stop: int) -> None:
        origins = centre if codes is None else centre[codes[start:stop]]
        np.subtract(X[start:stop], origins, out=out[start:stop], casting="same_kind")

    map_blocks(fill, len(X), X.shape[1] / 2)
    return out


def take_rows(X: Any, rows: Indices) -> Any:
    """`X[rows]`, of an array or a CSR array."""
    if len(rows) * X.size <= WHOLE * X.shape[0]:
        return X[rows]
    shape, time = (len(rows), X.shape[1]), 5 + X.size / X.shape[0]
    if isinstance(X, np.ndarray):
        out = np.empty(shape, X.dtype)
        map_blocks(
            lambda start, stop: np.copyto(out[start:stop], X[rows[start:stop]]), shape[0], time
        )
        return out
    starts = np.zeros(len(rows) + 1, np.int64)
    np.cumsum(X.indptr[1:][rows] - X.indptr[:-1][rows], out=starts[1:])
    index_type = X.indices.dtype if starts[-1] <= X.nnz else np.int64
    values, columns = np.empty(starts[-1], X.dtype), np.empty(starts[-1], index_type)

    def fill(start: int, stop: int) -> None:
        part, entries = X[rows[start:stop]], slice(starts[start], starts[stop])
        values[entries], columns[entries] = part.data, part.indices

    map_blocks(fill, len(rows), time)
    return type(X)((values, columns, starts.astype(index_type)), shape)


@jit
def _count_columns(columns: Indices, counts: Indices, start: int, stop: int) -> None:
    for entry in range(start, stop):
        counts[columns[entry]] += 1


@jit
def _deal(
    rows: tuple[Floats, Indices, Indices],
    out: tuple[Floats, Indices, Indices],
    start: int,
    stop: int,
) -> None:
    """Append each entry of these rows to its column."""
    (values, columns, starts), (dealt, holders, ends) = rows, out
    for row in range(start, stop):
        for entry in range(starts[row], starts[row + 1]):
            place = ends[columns[entry]]
            dealt[place], holders[place], ends[columns[entry]] = values[entry], row, place + 1


def _clear(array: Any, start: int, stop: int) -> None:
    array[start:stop] = 0


def transposed(X: Any) -> Any:
    """`X.T.tocsr()`, of a CSR array."""
    if X.nnz <= WHOLE:
        return X.T.tocsr()
    rows, starts = (readonly(X.data), X.indices, X.indptr), np.zeros(X.shape[1] + 1, X.indptr.dtype)
    with limit_threads(1):  # Blocks must run in order.
        map_blocks(partial(_count_columns, X.indices, starts[1:]), X.nnz, 2)
        np.cumsum(starts, out=starts)
        out = np.empty(X.nnz, X.dtype), np.empty(X.nnz, X.indices.dtype), starts.copy()
        for array in out[:2]:  # Or else the first rows would touch every page.
            map_blocks(partial(_clear, array), X.nnz, 2)
        map_blocks(partial(_deal, rows, out), X.shape[0], 1 + 10 * X.nnz / X.shape[0])
    return type(X)((*out[:2], starts), X.shape[::-1])
