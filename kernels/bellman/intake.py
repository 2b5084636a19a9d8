"""From users' matrices to rows that the other kernels can trust.

Each row is copied, checked and rescaled to sum to one while it is in cache.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..primitives import first_bits
from ..runtime import Floats, Indices, jit, map_blocks, readonly
from ..simd import (
    bitmask,
    compress,
    count_bits,
    fetch,
    iota,
    lane_sum,
    lanes,
    load,
    load_as,
    lowest_bit,
    maximum,
    minimum,
    splat,
    store,
    zeros,
)
from .rows import ROUNDOFF, Rows, copy_rows, fill_starts, starts_from

# Loose enough for float32 and for six printed decimals.
SUM_TOLERANCE = 1e-5
# A row that is this close to summing to one gains nothing from being rescaled.
SETTLED = 4 * ROUNDOFF
# Adding and subtracting this rounds a probability to a grid on which sums are exact.
GRID = 2.0**20
ENTRIES_IN_CACHE = 2048
SHORT_ROW = 6  # Is summed sooner without vectors.


class Audit(NamedTuple):
    rows: Rows
    bad_row: int  # The first that is no distribution over the states, or -1.
    is_canonical: bool  # Whether successors ascend and no probability is zero.
    defect: float  # The furthest that a row now is from summing to one.


@jit(inline=True)
def _copy_entries(
    first: int, end: int, source: Rows, n_states: int, successors: Indices, probabilities: Floats
) -> tuple[int, int]:
    """Return the first bad entry or `end`, and the number of zeros plus failures to ascend."""
    bad, n_flaws, blank = end, 0, zeros(source.successors, 8)
    for at in range(first, end, lanes(blank)):
        count = end - at
        states = load_as(blank, source.successors, at, count)
        later = load_as(blank, source.successors, at + 1, count - 1)
        chances = load_as(zeros(probabilities, 8), source.probabilities, at, count)
        # A bad index must stay bad when it is narrowed.
        store(successors, at, maximum(minimum(states, 2**31 - 1), -(2**31)), count)
        store(probabilities, at, chances, count)
        n_flaws += count_bits(bitmask(later <= states) & first_bits(min(count - 1, 8)))
        inside = first_bits(min(count, 8))
        is_state = (states >= 0) & (states < n_states)
        if ~bitmask(is_state & (chances > 0)) & inside:
            n_flaws += 1
            unsound = ~bitmask(is_state & (chances >= 0)) & inside
            if unsound:
                bad = min(bad, at + lowest_bit(unsound))
    return bad, n_flaws


@jit(inline=True)
def _excess(probabilities: Floats, start: int, stop: int) -> float:
    """The sum less one, with no rounding to speak of."""
    if stop - start <= SHORT_ROW:
        whole, rest = -1.0, 0.0
        for at in range(start, stop):
            entry = fetch(probabilities, at)
            on_grid = entry + GRID - GRID
            whole, rest = whole + on_grid, rest + (entry - on_grid)
        return whole + rest
    coarse = fine = splat(probabilities, 0)
    for at in range(start, stop, lanes(probabilities)):
        entries = load(probabilities, at, stop - at)
        rounded = entries + GRID - GRID
        coarse, fine = coarse + rounded, fine + (entries - rounded)
    return float(lane_sum(coarse) - 1 + lane_sum(fine))


@jit(compact=True)
def _admit(
    start: int, stop: int, source: Rows, n_states: int, successors: Indices, probabilities: Floats
) -> tuple[int, bool, float]:
    """The last two get the entries of `source`, which may be a view of them."""
    starts, n_flaws, defect = source.starts, 0, 0.0
    step = 1 + ENTRIES_IN_CACHE * (stop - start) // (1 + fetch(starts, stop) - fetch(starts, start))
    for head in range(start, stop, step):
        tail = min(head + step, stop)
        opening, closing = fetch(starts, head), fetch(starts, tail)
        bad, count = _copy_entries(opening, closing, source, n_states, successors, probabilities)
        n_flaws += count
        for row in range(head, tail):
            first, end = fetch(starts, row), fetch(starts, row + 1)
            excess = _excess(probabilities, first, end)
            if end > bad or not abs(excess) <= SUM_TOLERANCE:
                return row, False, 0.0
            if row > head:  # From one row to the next, successors may fall.
                n_flaws -= fetch(successors, first) <= fetch(successors, first - 1)
            if abs(excess) > SETTLED:
                for at in range(first, end, lanes(probabilities)):
                    store(
                        probabilities,
                        at,
                        load(probabilities, at, end - at) / (1 + excess),
                        end - at,
                    )
                excess = SETTLED
            defect = maximum(abs(excess), defect)
    return -1, n_flaws == 0, defect


def _admit_all(
    starts: Indices,
    entries: tuple[Indices, Floats],
    n_states: int,
    *,
    source: Rows | None = None,
    fill: Callable[[int, int], None] | None = None,
    nanoseconds_to_fill: float = 0,
) -> Audit:
    """`entries` are taken from `source`, or filled for each block of rows by `fill`.

    Those from `source` may be left unset after a bad row.
    """
    rows, n_rows = Rows(readonly(starts), *map(readonly, entries)), len(starts) - 1

    def admit(start: int, stop: int) -> tuple[int, bool, float]:
        if fill is not None:
            fill(start, stop)
        return _admit(start, stop, source or rows, n_states, *entries)

    blocks = map_blocks(
        admit, n_rows, nanoseconds_to_fill + 1 + 0.5 * len(entries[0]) / max(n_rows, 1)
    )
    if len(blocks) == 1:
        return Audit(rows, *blocks[0])
    bad_rows, canonical, defects = zip(*blocks, strict=True)
    return Audit(
        rows, next((row for row in bad_rows if row >= 0), -1), all(canonical), max(defects)
    )


def _room_for(starts: Indices) -> tuple[Indices, Floats]:
    return np.empty(starts[-1], np.int32), np.empty(starts[-1])


def admit_sparse(
    starts: Indices,
    successors: Indices,
    probabilities: Floats,
    n_states: int,
    picks: Indices | None = None,
) -> Audit:
    """A copy of the rows of a CSR matrix that are numbered in `picks`, or of all."""
    if picks is None:
        starts = starts.astype(np.int64)
        source = Rows(readonly(starts), readonly(successors), readonly(probabilities))
        return _admit_all(starts, _room_for(starts), n_states, source=source)
    if successors.dtype != np.int32:
        successors = np.clip(successors, -(2**31), 2**31 - 1)
    source, picks = Rows.of(starts, successors, probabilities), readonly(picks)
    fill_starts(source.starts, picks, starts := np.zeros(len(picks) + 1, np.int64))
    entries = _room_for(starts)
    return _admit_all(
        starts,
        entries,
        n_states,
        fill=lambda start, stop: copy_rows(start, stop, source, picks, starts, *entries),
    )


@jit
def _count_nonzeros(start: int, stop: int, dense: Floats, picks: Indices, counts: Indices) -> None:
    width = dense.shape[1]
    for row in range(start, stop):
        first, count = picks[row] * width, 0
        for at in range(0, width, lanes(dense)):
            count += lanes(dense) - count_bits(bitmask(load(dense, first + at, width - at) == 0))
        counts[row] = count


@jit(compact=True)
def _copy_nonzeros(
    start: int,
    stop: int,
    dense: Floats,
    picks: Indices,
    starts: Indices,
    successors: Indices,
    probabilities: Floats,
) -> None:
    width, blank = dense.shape[1], zeros(probabilities, 8)
    for row in range(start, stop):
        first, at, end = picks[row] * width, starts[row], starts[row + 1]
        for state in range(0, width, lanes(blank)):
            chances = load_as(blank, dense, first + state, width - state)
            present = ~bitmask(chances == 0) & first_bits(lanes(blank))
            if present:
                states = iota(zeros(successors, 8)) + state
                store(successors, at, compress(states, present), end - at)
                store(probabilities, at, compress(chances, present), end - at)
                at += count_bits(present)


def admit_dense(dense: Floats, picks: Indices | None) -> Audit:
    """The non-zero entries of the rows that are numbered in `picks`, or of all."""
    chosen = np.arange(len(dense)) if picks is None else picks
    counts = np.empty(len(chosen), np.int64)
    map_blocks(
        lambda start, stop: _count_nonzeros(start, stop, dense, chosen, counts),
        len(chosen),
        2 + dense.shape[1] / 6,
    )
    starts = starts_from(counts)
    entries = _room_for(starts)
    return _admit_all(
        starts,
        entries,
        dense.shape[1],
        fill=lambda start, stop: _copy_nonzeros(start, stop, dense, chosen, starts, *entries),
        nanoseconds_to_fill=dense.shape[1] / 4,
    )
