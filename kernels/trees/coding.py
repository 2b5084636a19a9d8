"""Replacing each value by its rank in its column, once for all the trees that grow on a table.

Code 0 is a missing value, and code c the c-th smallest distinct value. A column takes one, two or
four bytes a row, as its number of distinct values requires. Without missing values it stores each
code less a bias of 1, so that 256 grey levels fit in a byte.
"""

from typing import NamedTuple

import numpy as np

from ..runtime import Array, Floats, Indices, jit, map_blocks, readonly
from ..simd import copy_transposed, fetch, put

MISSING = 0
# What `Table.columns` holds for each column.
WIDTH, FIRST_CODE, FIRST_LEVEL, IS_CATEGORICAL, BIAS = range(5)
N_FACTS = 5

STRIP = 8  # Columns that are transposed together.
MOST_HASHED = 1 << 13


class Table(NamedTuple):
    narrow: Array
    """The codes, column after column. `medium` and `wide` are the same memory."""
    medium: Array
    wide: Array
    columns: Indices
    levels: Floats
    """Each column's distinct values, in order."""

    @classmethod
    def of(cls, codes: Array, columns: Indices, levels: Floats) -> "Table":
        views = (codes.view(kind) for kind in (np.uint8, np.uint16, np.int32))
        return cls(*map(readonly, (*views, columns, levels)))

    def select(self, features: Indices) -> "Table":
        return self._replace(columns=readonly(self.columns[features]))

    def __reduce__(self) -> tuple[object, ...]:
        """Send the codes to another process once."""
        return Table.of, (self.wide, self.columns, self.levels)


@jit(inline=True)
def about(table: Table, feature: int, fact: int) -> int:
    return int(fetch(table.columns, N_FACTS * feature + fact))


@jit
def _number_by_hash(
    values: Floats, patterns: Indices, slots: Indices, distinct: Floats, numbers: Indices
) -> int:
    """Number the values from 1, as they first appear. Return how many, or -1 if too many."""
    count, mask = 0, len(slots) - 1
    for row in range(len(values)):
        value, pattern = fetch(values, row), fetch(patterns, row)
        if value != value:
            put(numbers, row, MISSING)
            continue
        slot = ((pattern ^ pattern >> 32) * 0x2545F4914F6CDD1D >> 40) & mask if value else 0
        while fetch(slots, slot) and fetch(distinct, fetch(slots, slot) - 1) != value:
            slot = (slot + 1) & mask
        if not fetch(slots, slot):
            if count == len(distinct):
                return -1
            put(distinct, count, value)
            count += 1
            put(slots, slot, count)
        put(numbers, row, fetch(slots, slot))
    return count


@jit
def _number_in_order(values: Floats, order: Indices, distinct: Floats, numbers: Indices) -> int:
    """Number the values from 1, in the `order` that sorts them. Return how many."""
    count, last = 0, np.nan
    for row in order:
        value = fetch(values, row)
        put(distinct, count, value)
        count += value != last
        last = value
        put(numbers, row, count)
    return count


def _code_type(greatest: int) -> type[np.integer]:
    return np.uint8 if greatest < 1 << 8 else np.uint16 if greatest < 1 << 16 else np.int32


def _code_column(values: Floats) -> tuple[Array, Floats, int]:
    """The stored codes, levels and bias of a column. Hashing beats sorting where values repeat."""
    is_missing = np.isnan(values)
    bias = int(not is_missing.any())
    numbers, distinct = np.empty(len(values), np.int32), np.empty(len(values))
    most = min(len(values) // 8, MOST_HASHED)
    slots = np.zeros(4 << most.bit_length(), np.int16)
    count = _number_by_hash(values, values.view(np.int64), slots, distinct[:most], numbers)
    if count >= 0:
        order = distinct[:count].argsort()
        ranks = np.zeros(count + 1, _code_type(count - bias))
        ranks[order + 1] = np.arange(1 - bias, count + 1 - bias)
        return ranks.take(numbers, mode="clip"), distinct[order], bias
    if not bias:  # NaN would keep NumPy from sorting by vectors.
        numbers[is_missing], present = MISSING, np.flatnonzero(~is_missing)
        order = present[values[present].argsort()]
    else:
        order = values.argsort()
    count = _number_in_order(values, order, distinct, numbers)
    return (numbers - bias).astype(_code_type(count - bias)), distinct[:count], bias


def code_table(X: Floats, is_categorical: Array) -> Table:
    """Code a matrix in which NaN is missing, and a categorical column holds whole numbers."""
    n_rows, n_features = X.shape

    def code_columns(start: int, stop: int) -> list[tuple[Array, Floats, int]]:
        strip = np.empty((min(STRIP, stop - start), n_rows), X.dtype)
        coded = []
        for first in range(start, stop, STRIP):
            count = min(STRIP, stop - first)
            copy_transposed(X, first, n_rows, count, strip, 0)
            coded += [_code_column(row.astype(np.float64, copy=False)) for row in strip[:count]]
        return coded

    multiple = STRIP if n_features >= 4 * STRIP and n_rows < 1 << 20 else 1
    cost = 8 * n_rows if n_rows > 4000 else 0  # Short columns would only contend for the GIL.
    blocks = map_blocks(code_columns, n_features, cost, multiple=multiple)
    codes, levels, biases = zip(*(column for block in blocks for column in block), strict=True)
    widths = np.array([column.itemsize for column in codes])
    sizes, n_levels = widths * (n_rows + -n_rows % 4), np.array(list(map(len, levels)))
    starts, memory = sizes.cumsum() - sizes, np.empty(sizes.sum(), np.uint8)
    for start, column in zip(starts.tolist(), codes, strict=True):
        memory[start : start + column.nbytes] = column.view(np.uint8)
    facts = widths, starts // widths, n_levels.cumsum() - n_levels, is_categorical, biases
    return Table.of(memory, np.stack(facts, axis=1), np.concatenate(levels))
