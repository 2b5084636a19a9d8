"""Coding a sparse matrix, in memory proportional to what it stores."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array, vstack

from ..runtime import Floats, Indices, jit, map_blocks, map_tasks, readonly
from ..simd import fetch, put
from .coding import (
    BIAS,
    FIRST_CODE,
    FIRST_LEVEL,
    N_FACTS,
    N_STORED,
    WIDTH,
    Strip,
    Table,
    code_strips,
    join,
)

# A column that stores one row in this many is coded for every row, which small nodes read sooner.
SPARSEST_IN_FULL = 32
ENTRIES_AT_ONCE = 1 << 21


@jit(compact=True)
def _rank_entries(
    values: Floats, order: Indices, owners: Indices, firsts: Indices, levels: Floats, ranks: Indices
) -> None:
    """Take many columns' entries in one sorted `order`. `firsts` is where their levels start."""
    counts = ranks[len(values) :]
    for entry in order:
        column, value = fetch(owners, entry), fetch(values, entry)
        count, first = fetch(counts, column), fetch(firsts, column)
        if count == 0 or fetch(levels, first + count - 1) != value:
            put(levels, first + count, value)
            put(counts, column, count + 1)
        put(ranks, entry, fetch(counts, column))


def _code_stored(matrix: Any, start: int, stop: int) -> Strip:
    """Some columns of a CSC matrix. Each has a zero added, whose code is its bias."""
    entries, numbers = slice(matrix.indptr[start], matrix.indptr[stop]), np.arange(stop - start)
    starts = matrix.indptr[start : stop + 1].astype(np.int64) - entries.start
    counts, n_stored = np.diff(starts), starts[-1]
    values = np.concatenate([matrix.data[entries], np.zeros(len(numbers))])
    owners, firsts = np.concatenate([numbers.repeat(counts), numbers]), starts[:-1] + numbers
    levels, ranks = np.empty(len(values)), np.zeros(len(values) + len(numbers), np.int32)
    _rank_entries(values, values.argsort(), owners, firsts, levels, ranks)
    columns = np.zeros((len(numbers), N_FACTS), np.int64)
    columns[:, WIDTH], columns[:, BIAS] = ranks.itemsize, ranks[n_stored : len(values)]
    columns[:, FIRST_CODE], columns[:, FIRST_LEVEL] = 2 * starts[:-1], firsts
    columns[:, N_STORED] = counts
    codes = np.stack([matrix.indices[entries], ranks[:n_stored]], axis=1, dtype=np.int32)
    return Strip(columns, codes.ravel(), levels)


def _by_column(X: csr_array) -> Any:
    """`X.tocsc()`, in steps short enough for Ctrl-C."""
    n_parts = min(X.nnz // max(ENTRIES_AT_ONCE, X.shape[1]), X.shape[0])
    if n_parts < 2:
        return X.tocsc()
    edges = np.arange(n_parts + 1) * X.shape[0] // n_parts
    return vstack(map_tasks(lambda i: X[edges[i] : edges[i + 1]].tocsc(), n_parts), "csc")


def code_sparse_table(X: csr_array) -> Table:
    """Code a finite matrix that stores no cell twice."""
    n_rows, by_column = X.shape[0], _by_column(X)
    counts = np.diff(by_column.indptr)
    is_full = counts >= n_rows / SPARSEST_IN_FULL
    full, others = np.flatnonzero(is_full), np.flatnonzero(~is_full)

    def code_full(start: int, stop: int) -> list[Strip]:
        dense = readonly(by_column[:, full[start:stop]].toarray("C"))
        return code_strips(dense, 0, stop - start)

    strips = [strip for block in map_blocks(code_full, len(full), 8 * n_rows) for strip in block]
    rest = by_column[:, others] if len(full) else by_column
    cost = 20 + 20 * rest.nnz / max(1, len(others))
    strips += map_blocks(lambda start, stop: _code_stored(rest, start, stop), len(others), cost)
    coded = join(strips)
    if not len(others):
        return Table.of(coded, n_rows)
    coded.columns[np.concatenate([full, others])] = coded.columns.copy()
    mean_length = (len(full) * n_rows + rest.nnz) // len(counts)
    row_starts, row_columns = X.indptr.astype(np.int64), X.indices.astype(np.int32, copy=False)
    return Table.of(coded, mean_length, row_starts, row_columns)
