"""From users' matrices to rows that the other kernels can trust."""

from typing import NamedTuple

import numpy as np

from ..runtime import Floats, Indices, jit, map_blocks, readonly
from ..simd import bitmask, count_bits, fetch, lane_sum, lanes, load, put, splat
from .rows import ROUNDOFF, Rows, map_rows, starts_from

# Loose enough for float32 and for six printed decimals.
SUM_TOLERANCE = 1e-5
# A row that is this close to summing to one gains nothing from being rescaled.
SETTLED = 4 * ROUNDOFF
# Adding and subtracting this rounds a probability to a grid on which sums are exact.
GRID = 2.0**20


@jit
def _count_nonzeros(start: int, stop: int, dense: Floats, picks: Indices, counts: Indices) -> None:
    width = dense.shape[1]
    for row in range(start, stop):
        first, count = picks[row] * width, 0
        for at in range(0, width, lanes(dense)):
            count += count_bits(bitmask(load(dense, first + at, width - at) != 0))
        counts[row] = count


@jit
def _copy_nonzeros(
    start: int,
    stop: int,
    dense: Floats,
    picks: Indices,
    starts: Indices,
    successors: Indices,
    probabilities: Floats,
) -> None:
    width = dense.shape[1]
    for row in range(start, stop):
        first, at, end = picks[row] * width, starts[row], starts[row + 1]
        if end - at == width:
            for state in range(width):
                put(successors, at + state, state)
                put(probabilities, at + state, fetch(dense, first + state))
            continue
        for state in range(width):
            if at == end:
                break
            put(successors, at, state)
            put(probabilities, at, fetch(dense, first + state))
            at += fetch(dense, first + state) != 0


def sparsify(dense: Floats, picks: Indices) -> Rows:
    """The non-zero entries of the rows numbered in `picks`."""
    counts, nanoseconds = np.empty(len(picks), np.int64), 2 + dense.shape[1] / 2
    map_blocks(
        lambda start, stop: _count_nonzeros(start, stop, dense, picks, counts),
        len(picks),
        nanoseconds,
    )
    starts = starts_from(counts)
    arrays = starts, np.empty(starts[-1], np.int32), np.empty(starts[-1])
    map_blocks(
        lambda start, stop: _copy_nonzeros(start, stop, dense, picks, *arrays),
        len(picks),
        nanoseconds,
    )
    return Rows.of(*arrays)


@jit
def _fill_first_pairs(states: Indices, actions: Indices, first_pairs: Indices) -> bool:
    latest, earlier_action = -1, 0
    for pair in range(len(states)):
        state, action = fetch(states, pair), fetch(actions, pair)
        if state < latest or (state == latest and action <= earlier_action):
            return False
        while latest < state:
            latest += 1
            put(first_pairs, latest, pair)
        earlier_action = action
    return True


def group_pairs(states: Indices, actions: Indices, n_states: int) -> Indices | None:
    """Where each state's pairs begin, or None unless the pairs strictly ascend."""
    first_pairs = np.full(n_states + 1, len(states))
    is_sorted = _fill_first_pairs(readonly(states), readonly(actions), first_pairs)
    return first_pairs if is_sorted else None


class Audit(NamedTuple):
    bad_row: int  # The first that is no distribution over the states, or -1.
    is_canonical: bool  # Whether successors ascend and no probability is zero.
    defect: float  # The furthest that a row now is from summing to one.


@jit(inline=True)
def _excess(probabilities: Floats, start: int, stop: int) -> float:
    """The sum less one, with no rounding to speak of."""
    coarse = fine = splat(probabilities, 0)
    for at in range(start, stop, lanes(probabilities)):
        entries = load(probabilities, at, stop - at)
        rounded = entries + GRID - GRID
        coarse, fine = coarse + rounded, fine + (entries - rounded)
    return float(lane_sum(coarse) - 1 + lane_sum(fine))


@jit
def _audit(
    start: int, stop: int, rows: Rows, n_states: int, rescaled: Floats
) -> tuple[int, bool, float]:
    is_canonical, defect = True, 0.0
    for row in range(start, stop):
        first, end = fetch(rows.starts, row), fetch(rows.starts, row + 1)
        is_valid, previous = True, -1
        for at in range(first, end):
            state, probability = fetch(rows.successors, at), fetch(rows.probabilities, at)
            is_valid &= (state >= 0) & (state < n_states) & (probability >= 0)
            is_canonical &= (state > previous) & (probability > 0)
            previous = state
        excess = _excess(rescaled, first, end)
        if not (is_valid and abs(excess) <= SUM_TOLERANCE):
            return row, False, 0.0
        if abs(excess) > SETTLED:
            for at in range(first, end):
                put(rescaled, at, fetch(rescaled, at) / (1 + excess))
            excess = SETTLED
        defect = max(defect, abs(excess))
    return -1, is_canonical, defect


def normalize(rows: Rows, n_states: int) -> Audit:
    """Check each row, and rescale it in place to sum to one. The caller must own the arrays."""
    rescaled = rows.probabilities.view()
    rescaled.setflags(write=True)
    blocks = map_rows(_audit, rows.starts, rows, n_states, rescaled)
    bad_rows, canonical, defects = zip(*blocks, strict=True)
    bad_row = next((row for row in bad_rows if row >= 0), -1)
    return Audit(bad_row, all(canonical), max(defects))
