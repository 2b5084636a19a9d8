"""Prediction: each pair's decision value, and the vote among the pairs."""

from typing import Any, NamedTuple

import numpy as np

from ..distances import Metric
from ..runtime import Array, Floats, Indices, jit, map_blocks
from ..simd import (
    TILE_ROWS,
    fetch,
    fma,
    lane_sum,
    lanes,
    load,
    load_as,
    matrix_at,
    registers,
    splat,
    store,
)
from .grams import BLOCK_VALUES, PANEL_REGISTERS, BlockGram, Stored, sweep
from .pairs import pair_index

PAIRS, VOTES, RANKS = range(3)
"""What to return: each pair's value, each class's votes, or its votes with ties broken."""

# So many kernel values stay in the level-2 cache until every pair has used them.
QUERIES, SUPPORTS = 48, 512
POSITIONS = np.arange(QUERIES)


class Voters(NamedTuple):
    """Support vectors are sorted by class, and `coefficients` is laid out as in `pairs`."""

    coefficients: Floats
    intercepts: Floats
    starts: Indices


@jit(inline=True)
def _dot(values: Floats, at: int, weights: Floats, weights_at: int, count: int) -> float:
    even = odd = splat(weights, 0)
    step, whole = lanes(even), count - count % (2 * lanes(even))
    for i in range(0, whole, 2 * step):
        even = fma(load_as(even, values, at + i), load(weights, weights_at + i), even)
        odd = fma(load_as(odd, values, at + i + step), load(weights, weights_at + i + step), odd)
    for i in range(whole, count, step):
        some = load_as(even, values, at + i, count - i)
        even = fma(some, load(weights, weights_at + i, count - i), even)
    total: float = lane_sum(even + odd)
    return total


@jit(compact=True)
def _add_supports(voters: Voters, values: Floats, first: int, stop: int, sums: Floats) -> None:
    """Add to each row of `sums` the share of the support vectors from `first` to `stop`."""
    n_classes, n_supports = len(voters.starts) - 1, voters.coefficients.shape[1]
    for own in range(n_classes):
        start = max(first, voters.starts[own])
        count = min(stop, voters.starts[own + 1]) - start
        for query in range(len(sums) if count > 0 else 0):
            at = query * values.shape[1] + start - first
            for row in range(n_classes - 1):
                other = row if row < own else row + 1
                pair = pair_index(min(own, other), max(own, other), n_classes)
                sums[query, pair] += _dot(
                    values, at, voters.coefficients, row * n_supports + start, count
                )


@jit(compact=True)
def _conclude(voters: Voters, sums: Floats, want: int, tally: Floats, out: Floats) -> bool:
    """Write what is wanted, clear `sums`, and say whether all is finite."""
    n_classes, poison = len(voters.starts) - 1, 0.0
    for query in range(len(sums)):
        for i in range(n_classes):
            tally[0, i] = tally[1, i] = 0
        pair = 0
        for i in range(n_classes):
            for j in range(i + 1, n_classes):
                value = sums[query, pair] + voters.intercepts[pair]
                sums[query, pair], poison = 0, poison + value * 0
                if want == PAIRS:
                    out[query, pair] = value
                tally[0, i if value >= 0 else j] += 1
                tally[1, i] += value
                tally[1, j] -= value
                pair += 1
        for i in range(0 if want == PAIRS else n_classes):
            confidence = tally[1, i] / (3 * (abs(tally[1, i]) + 1))  # Under a third of a vote.
            out[query, i] = tally[0, i] + confidence if want == RANKS else tally[0, i]
    return poison == 0


@jit(compact=True)
def _decide_dense(
    function: Metric,
    panels: Floats,
    voters: Voters,
    queries: Floats,
    want: int,
    kept: Stored,
    sums: Floats,
    tally: Floats,
    out: Floats,
) -> bool:
    width, n_supports, is_finite = panels.shape[2], voters.coefficients.shape[1], True
    for top in range(0, len(queries), len(sums)):
        some = queries[top : top + len(sums)]
        for first in range(0, n_supports, SUPPORTS):
            stop = min(first + SUPPORTS, n_supports)
            count = (stop - first + width - 1) // width
            sweep(function, some, kept.slots[: len(some)], panels[first // width :], kept, 0, count)
            _add_supports(voters, kept.values, first, stop, sums[: len(some)])
        is_finite &= _conclude(voters, sums[: len(some)], want, tally, out[top:])
    return is_finite


@jit(compact=True)
def _decide_one(
    function: Metric,
    panels: Floats,
    coefficients: Floats,
    intercepts: Floats,
    starts: Indices,
    query: Floats,
    want: int,
    values: Floats,
    scratch: Floats,
    out: Floats,
) -> bool:
    """The tile would work for six rows, and Numba is slow to unpack tuples."""
    (n_panels, depth, width), zero = panels.shape, registers(panels, PANEL_REGISTERS)
    for panel in range(n_panels):
        total = zero
        for at in range(depth):
            row = load_as(zero, panels, (panel * depth + at) * width)
            total = function.accumulate(total, splat(row, fetch(query, at)), row, at)
        store(values, panel * width, function.finish(total))
    voters, n_supports = Voters(coefficients, intercepts, starts), coefficients.shape[1]
    for first in range(0, n_supports, SUPPORTS):  # In the order that `_decide_dense` adds.
        stop = min(first + SUPPORTS, n_supports)
        _add_supports(voters, matrix_at(values, (first, SUPPORTS)), first, stop, scratch[:1])
    return _conclude(voters, scratch[:1], want, scratch[1:], out)


def _empty_answers(voters: Voters, n_queries: int, want: int) -> Floats:
    return np.empty(
        (n_queries, len(voters.intercepts) if want == PAIRS else len(voters.starts) - 1)
    )


def decide_dense(
    function: Metric, panels: Floats, voters: Voters, queries: Floats, want: int
) -> tuple[Array, bool]:
    """The answers against packed support vectors, and whether all are finite."""
    out, (n_rows, n_supports) = (
        _empty_answers(voters, len(queries), want),
        voters.coefficients.shape,
    )

    if len(queries) == 1:
        values = np.empty(n_supports + 2 * SUPPORTS, panels.dtype)
        scratch = np.zeros((3, len(voters.intercepts) + 1))
        return out, _decide_one(function, panels, *voters, queries, want, values, scratch, out)

    def decide(start: int, stop: int) -> bool:
        height = max(1, min(QUERIES, stop - start))
        kept = Stored(np.empty((height, SUPPORTS), panels.dtype), POSITIONS)
        sums, tally = np.zeros((height, len(voters.intercepts))), np.empty((2, n_rows + 1))
        some = queries[start:stop]
        return _decide_dense(function, panels, voters, some, want, kept, sums, tally, out[start:])

    cost = n_supports * (queries.shape[1] + 24 + 2 * n_rows) / 60 + 4 * n_rows**2
    multiple = QUERIES if cost < 1e6 else TILE_ROWS
    return out, all(map_blocks(decide, len(queries), cost, multiple=multiple))


def decide_blocks(
    gram: BlockGram, n_queries: int, packed: Any, voters: Voters, want: int
) -> tuple[Array, bool]:
    """`decide_dense`, where `gram`'s rows are the queries."""
    out, (n_rows, n_supports) = _empty_answers(voters, n_queries, want), voters.coefficients.shape
    height = max(1, BLOCK_VALUES // 16 // max(1, n_supports, len(voters.intercepts)))

    def decide(start: int, stop: int) -> bool:
        is_finite, tally = True, np.empty((2, n_rows + 1))
        for top in range(start, stop, height):
            values = gram.block(np.arange(top, min(top + height, stop)), packed)
            sums = np.zeros((len(values), len(voters.intercepts)))
            _add_supports(voters, values, 0, n_supports, sums)
            is_finite &= _conclude(voters, sums, want, tally, out[top:])
        return is_finite

    cost = n_supports * (gram.nanoseconds + 1 + n_rows / 30) + 4 * n_rows**2
    return out, all(map_blocks(decide, n_queries, cost))
