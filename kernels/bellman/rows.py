"""Probability distributions as the rows of a CSR matrix: making them, and taking expectations."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..runtime import Array, Floats, Indices, jit, map_blocks, readonly
from ..simd import (
    convert,
    fetch,
    fma,
    gather,
    lane_sum,
    lanes,
    load_as,
    put,
    registers,
    store,
    zeros,
)

if TYPE_CHECKING:
    from scipy.sparse import csr_array


ROUNDOFF = 2.0**-53
# From this length on, a row is summed in vectors, in at least this many lanes.
LONG_ROW, FEWEST_LANES = 12, 4


class Rows(NamedTuple):
    """Read-only. In a model, each row's successors ascend and its probabilities are positive."""

    starts: Indices  # int64, with one more for the end of the last row
    successors: Indices  # int32
    probabilities: Floats  # float64

    @classmethod
    def of(cls, starts: Array, successors: Array, probabilities: Array) -> Rows:
        arrays = zip((starts, successors, probabilities), ("i8", "i4", "f8"), strict=True)
        return cls(*(readonly(np.ascontiguousarray(array, dtype)) for array, dtype in arrays))

    def as_matrix(self, n_states: int) -> csr_array:
        """A SciPy matrix that shares the read-only entries."""
        from scipy.sparse import csr_array  # Slow to import, and dense models seldom need it.

        starts = self.starts.astype(np.int32) if self.starts[-1] < 2**31 else self.starts
        return csr_array((self.probabilities, self.successors, starts), (len(starts) - 1, n_states))

    def merged(self, n_states: int) -> Rows:
        """A copy in which successors ascend, repeated ones are added up and zeros are dropped."""
        matrix = self.as_matrix(n_states).copy()
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        return Rows.of(matrix.indptr, matrix.indices, matrix.data)


@jit(inline=True)
def expectation(rows: Rows, row: int, values: Floats) -> float:
    """The mean of `values` over the successors of a row, which must have some."""
    start, stop = fetch(rows.starts, row), fetch(rows.starts, row + 1)
    if stop - start >= LONG_ROW:
        return _long_expectation(rows.successors, rows.probabilities, start, stop, values)
    total = 0.0
    for count in range(LONG_ROW - 1):  # A constant range unrolls in full.
        at = start + count
        total = fma(fetch(rows.probabilities, at), fetch(values, fetch(rows.successors, at)), total)
        if count + 1 == stop - start:
            break
    return total


@jit(inline=True)
def _long_expectation(
    successors: Indices, probabilities: Floats, start: int, stop: int, values: Floats
) -> float:
    shift = fetch(successors, start) - start
    if fetch(successors, stop - 1) == shift + stop - 1:  # A run of states needs no indices.
        sums = registers(probabilities, 2)
        whole = stop - (stop - start) % lanes(sums)
        for at in range(start, whole, lanes(sums)):
            sums = fma(load_as(sums, probabilities, at), load_as(sums, values, shift + at), sums)
        tail = load_as(sums, values, shift + whole, stop - whole)
        return float(lane_sum(fma(load_as(sums, probabilities, whole, stop - whole), tail, sums)))
    sums, offsets = zeros(probabilities, FEWEST_LANES), zeros(successors, FEWEST_LANES)
    whole = stop - (stop - start) % FEWEST_LANES
    for at in range(start, whole, FEWEST_LANES):
        reached = convert(gather(values, load_as(offsets, successors, at)), sums)
        sums = fma(load_as(sums, probabilities, at), reached, sums)
    total: float = lane_sum(sums)
    for at in range(whole, stop):
        total = fma(fetch(probabilities, at), fetch(values, fetch(successors, at)), total)
    return total


def expectation_error(longest_row: int) -> float:
    """Bounds the rounding of `expectation`, as a fraction of the largest magnitude in `values`."""
    return ROUNDOFF * min(longest_row, LONG_ROW + longest_row // FEWEST_LANES)


@jit
def _fill_expectations(start: int, stop: int, rows: Rows, values: Floats, out: Floats) -> None:
    for row in range(start, stop):
        is_empty = fetch(rows.starts, row) == fetch(rows.starts, row + 1)
        put(out, row, 0.0 if is_empty else expectation(rows, row, values))


def expectations(rows: Rows, values: Floats) -> Floats:
    """The product of the matrix and `values`."""
    out, values = np.empty(len(rows.starts) - 1), readonly(values)
    map_rows(_fill_expectations, rows.starts, rows, values, out)
    return out


def map_rows[R](kernel: Callable[..., R], starts: Indices, *arguments: object) -> list[R]:
    """Call `kernel(start, stop, *arguments)` on blocks of the rows that `starts` delimits."""
    n_rows = len(starts) - 1
    nanoseconds = 2 + 0.5 * int(starts[-1] - starts[0]) / max(n_rows, 1)
    return map_blocks(lambda start, stop: kernel(start, stop, *arguments), n_rows, nanoseconds)


def starts_from(lengths: Indices) -> Indices:
    starts = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=starts[1:])
    return starts


def owners_from(starts: Indices) -> Indices:
    """The row that each entry belongs to."""
    return np.repeat(np.arange(len(starts) - 1), np.diff(starts))


@jit
def fill_starts(source: Indices, picks: Indices, starts: Indices) -> int:
    """Lay the picked rows end to end from `starts[0]`, and return where they stop."""
    total: int = starts[0]
    for row in range(len(picks)):
        pick = fetch(picks, row)
        if pick >= 0:
            total += fetch(source, pick + 1) - fetch(source, pick)
        put(starts, row + 1, total)
    return total


@jit
def copy_rows(
    start: int,
    stop: int,
    source: Rows,
    picks: Indices,
    starts: Indices,
    successors: Indices,
    probabilities: Floats,
) -> None:
    offsets, weights = zeros(successors, 8), zeros(probabilities, 8)
    for row in range(start, stop):
        first, end = fetch(starts, row), fetch(starts, row + 1)
        shift = fetch(source.starts, max(fetch(picks, row), 0)) - first
        for at in range(first, end, lanes(weights)):
            left = end - at
            store(successors, at, load_as(offsets, source.successors, at + shift, left), left)
            store(probabilities, at, load_as(weights, source.probabilities, at + shift, left), left)


def take_rows(source: Rows, picks: Indices) -> Rows:
    """A compact copy of the rows numbered in `picks`, an int64 array. -1 gives an empty row."""
    starts, picks = np.zeros(len(picks) + 1, np.int64), readonly(picks)
    fill_starts(source.starts, picks, starts)
    successors, probabilities = np.empty(starts[-1], np.int32), np.empty(starts[-1])
    map_rows(copy_rows, starts, source, picks, starts, successors, probabilities)
    return Rows(readonly(starts), readonly(successors), readonly(probabilities))


@jit(inline=True)
def holding_time(rows: Rows, row: int, state: int, gamma: float) -> float:
    """The discounted number of steps that `row` takes to leave `state`, or 1 if that is endless."""
    leaving = 1.0
    for at in range(fetch(rows.starts, row), fetch(rows.starts, row + 1)):
        if fetch(rows.successors, at) == state:
            leaving -= gamma * fetch(rows.probabilities, at)
    return 1 / leaving if leaving > 0 else 1.0
