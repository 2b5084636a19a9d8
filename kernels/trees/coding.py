"""Replacing each value by its rank in its column, once for all the trees that grow on a table.

Code 0 is a missing value, and code c the c-th smallest distinct value. A column takes one, two or
four bytes a row, as its number of distinct values requires. Without missing values it stores each
code less a bias of 1, so that 256 grey levels fit in a byte. A sparse column stores a pair of
row and code for some rows alone, and its bias is the code of all the others.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from ..primitives import sorting_order
from ..runtime import Array, Floats, Indices, jit, map_blocks, readonly
from ..simd import copy_transposed, fetch, lane, put, splat, to_bits, zeros

MISSING = 0
# What `Table.columns` holds for each column.
WIDTH, FIRST_CODE, FIRST_LEVEL, IS_CATEGORICAL, BIAS, N_STORED = range(6)
N_FACTS = 6
EVERY_ROW = -1  # In place of a sparse column's N_STORED.

STRIP = 1 << 15  # Values of short columns that are coded together.
MOST_HASHED = 1 << 12
NO_STARTS, NO_COLUMNS = np.empty(0, np.int64), np.empty(0, np.int32)


def _views(codes: Array) -> tuple[Array, Array, Array]:
    return codes.view(np.uint8), codes.view(np.uint16), codes


class Table(NamedTuple):
    narrow: Array
    """The codes, column after column. `medium` and `wide` are the same memory."""
    medium: Array
    wide: Array
    columns: Indices
    levels: Floats
    """Each column's distinct values, in order."""
    mean_length: int
    """How many codes a column stores."""
    row_starts: Indices
    """With the next, which columns each row stores, as in CSR. Empty unless some are sparse."""
    row_columns: Indices

    @classmethod
    def of(
        cls,
        coded: Strip,
        mean_length: int,
        row_starts: Indices = NO_STARTS,
        row_columns: Indices = NO_COLUMNS,
    ) -> Table:
        arrays = map(readonly, (*_views(coded.codes), coded.columns, coded.levels))
        return cls._make((*arrays, mean_length, readonly(row_starts), readonly(row_columns)))

    def select(self, features: Indices) -> Table:
        starts, columns = self.row_starts, self.row_columns
        if len(starts):
            shape = len(starts) - 1, len(self.columns)
            pattern = csr_array((np.ones(len(columns), bool), columns, starts), shape)[:, features]
            starts, columns = pattern.indptr.astype(np.int64), pattern.indices.astype(np.int32)
        coded = Strip(self.columns[features], self.wide, self.levels)
        return Table.of(coded, self.mean_length, starts, columns)

    def __reduce__(self) -> tuple[object, ...]:
        """Send the codes to another process once."""
        coded = Strip(self.columns, self.wide, self.levels)
        return Table.of, (coded, self.mean_length, self.row_starts, self.row_columns)


class Strip(NamedTuple):
    """Some columns, with offsets that count from its own start."""

    columns: Indices
    codes: Array
    levels: Floats


@jit(inline=True)
def about(table: Table, feature: int, fact: int) -> int:
    return int(fetch(table.columns, N_FACTS * feature + fact))


@jit(inline=True)
def _number_by_hash(values: Floats, slots: Indices, distinct: Floats, numbers: Indices) -> int:
    """Number the values from 1, as they first appear. Return how many, or -1 if too many."""
    count, mask = 0, len(slots) - 1
    for slot in range(len(slots)):
        put(slots, slot, 0)
    for row in range(len(values)):
        value = fetch(values, row)
        if value != value:
            put(numbers, row, MISSING)
            continue
        pattern = lane(to_bits(splat(zeros(np.float64, 2), value + 0.0)), 0)  # Minus zero is zero.
        slot = ((pattern ^ pattern >> 32) * 0x2545F4914F6CDD1D >> 40) & mask
        while fetch(slots, slot) and fetch(distinct, fetch(slots, slot) - 1) != value:
            slot = (slot + 1) & mask
        if not fetch(slots, slot):
            if 4 * count > mask:
                return -1
            put(distinct, count, value)
            count += 1
            put(slots, slot, count)
        put(numbers, row, fetch(slots, slot))
    return count


@jit(compact=True)
def _condense(
    strip: Floats, slots: Indices, distinct: Floats, numbers: Indices, lengths: Indices
) -> None:
    """Leave in each row of `distinct` what must be sorted, and in `numbers` each value's place.

    That is each value once where few are distinct, and otherwise all that are not missing.
    """
    for column in range(len(strip)):
        values, kept, places = strip[column], distinct[column], numbers[column]
        count = _number_by_hash(values, slots, kept, places)
        if count < 0:
            count = 0
            for row in range(len(values)):
                value = fetch(values, row)
                put(kept, count, value)
                count += value == value
                put(places, row, count if value == value else MISSING)
        lengths[column] = count


@jit(compact=True)
def _rank(
    distinct: Floats,
    orders: Indices,
    lengths: Indices,
    numbers: Indices,
    ranks: Indices,
    codes: tuple[Array, Array, Array],
    levels: Floats,
    columns: Indices,
) -> tuple[int, int]:
    """Fill the last three from a strip's sorting `orders`. Return the bytes and levels used."""
    n_rows, n_bytes, n_levels = numbers.shape[1], 0, 0
    for column in range(len(lengths)):
        kept, places, count, last = distinct[column], numbers[column], 0, np.nan
        for place in orders[column, : lengths[column]]:
            value = fetch(kept, place)
            put(levels, n_levels + count, value)
            count += value != last
            last = value
            put(ranks, place + 1, count)
        bias = 1
        for row in range(n_rows):
            bias &= fetch(places, row) != MISSING
        width = 1 if count - bias < 1 << 8 else 2 if count - bias < 1 << 16 else 4
        first = n_bytes // width
        for row in range(n_rows):
            code = fetch(ranks, fetch(places, row)) - bias
            if width == 1:
                put(codes[0], first + row, code)
            elif width == 2:
                put(codes[1], first + row, code)
            else:
                put(codes[2], first + row, code)
        facts = columns[column]
        facts[WIDTH], facts[FIRST_CODE], facts[FIRST_LEVEL] = width, first, n_levels
        facts[IS_CATEGORICAL], facts[BIAS], facts[N_STORED] = False, bias, EVERY_ROW
        n_bytes, n_levels = n_bytes + (width * n_rows + 3 & -4), n_levels + count
    return n_bytes, n_levels


def _together(X: Floats) -> int:
    """How many long columns are read at once: a wide table is read by whole cache lines."""
    return 8 if X.shape[1] >= 64 and len(X) < 1 << 19 else 1


def code_strips(X: Floats, start: int, stop: int) -> list[Strip]:
    n_rows = len(X)
    shape = min(stop - start, max(STRIP // n_rows, _together(X))), n_rows
    strip, distinct, numbers = np.empty(shape, X.dtype), np.empty(shape), np.empty(shape, np.int32)
    orders, lengths = np.empty(shape, np.intp), np.empty(len(strip), np.intp)
    slots = np.empty(4 << min(n_rows // 16, MOST_HASHED).bit_length(), np.int16)
    ranks, codes, levels = (
        np.zeros(n_rows + 1, np.int32),
        np.empty(strip.size, np.int32),
        np.empty(strip.size),
    )
    coded = []
    for first in range(start, stop, max(1, len(strip))):
        count = min(len(strip), stop - first)
        copy_transposed(X, first, n_rows, count, strip, 0)
        _condense(strip[:count], slots, distinct, numbers, lengths)
        if count > 1 and (lengths[:count] == n_rows).all():
            orders[:count] = distinct[:count].argsort(axis=1)
        else:
            for column, length in enumerate(lengths[:count].tolist()):
                orders[column, :length] = sorting_order(distinct[column, :length])
        columns = np.empty((count, N_FACTS), np.int64)
        outputs = _views(codes), levels, columns
        n_bytes, n_levels = _rank(distinct, orders, lengths[:count], numbers, ranks, *outputs)
        coded.append(Strip(columns, codes[: n_bytes // 4].copy(), levels[:n_levels].copy()))
    return coded


def join(strips: list[Strip]) -> Strip:
    if len(strips) == 1:
        return strips[0]
    sizes = np.array([[len(part) for part in strip] for strip in strips])
    firsts = sizes.cumsum(axis=0) - sizes
    n_columns, n_codes, n_levels = sizes.sum(axis=0)
    whole = Strip(
        np.empty((n_columns, N_FACTS), np.int64), np.empty(n_codes, np.int32), np.empty(n_levels)
    )
    for strip, starts in zip(strips, firsts.tolist(), strict=True):  # Ctrl-C lands between them.
        for part, target, start in zip(strip, whole, starts, strict=True):
            target[start : start + len(part)] = part
    columns, (_, codes_before, levels_before) = whole.columns, firsts.repeat(sizes[:, 0], axis=0).T
    columns[:, FIRST_CODE] += codes_before * whole.codes.itemsize // columns[:, WIDTH]
    columns[:, FIRST_LEVEL] += levels_before
    return whole


def code_table(X: Floats, is_categorical: Array) -> Table:
    """Code a matrix in which NaN is missing, and a categorical column holds whole numbers."""
    n_rows, n_features = X.shape
    multiple = max(1, min(n_features // 8, 8 * _together(X)))  # Blocks reuse their scratch.
    blocks = map_blocks(partial(code_strips, X), n_features, 4 * n_rows, multiple=multiple)
    coded = join([strip for block in blocks for strip in block])
    coded.columns[:, IS_CATEGORICAL] = is_categorical
    return Table.of(coded, n_rows)
