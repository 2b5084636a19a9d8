"""Greedy k-means++: draw a few candidates by squared distance, and keep the one that helps most.

By the triangle inequality, a candidate cannot take a point unless it lies within twice that point's
distance of the point's centre. Only points that some candidate might take go through the tile, and
their distances are kept, so adopting the winner measures nothing again.
"""

import math
from typing import NamedTuple

import numpy as np

from ..distances import SquaredEuclidean
from ..primitives import first_bits
from ..runtime import Floats, Indices, aligned_empty, jit, map_blocks
from ..simd import (
    TILE_ROWS,
    Vector,
    bitmask,
    compress,
    convert,
    count_bits,
    fetch,
    fma,
    gather,
    iota,
    lane_sum,
    lanes,
    load,
    load_as,
    maximum,
    minimum,
    pack_rows,
    put,
    splat,
    store,
    tile,
    where,
    zeros,
)

CHUNK = 1024
LANES = 16
SQUARES = SquaredEuclidean()


class Seeds(NamedTuple):
    chosen: Indices
    candidates: Indices
    """Padded to whole tiles by repeating one."""
    reaches: Floats
    """For each chosen centre, the squared error up to which its points are safe from all."""


class Standing(NamedTuple):
    """How the points stand under the centres chosen so far. Rows are padded to whole registers."""

    weights: Floats
    errors: Floats
    labels: Indices
    potentials: Floats
    """Each chunk's weighted error."""


class Trials(NamedTuple):
    """For each chunk, the points that a candidate might take."""

    counts: Indices
    rows: Indices
    errors: Floats
    """(candidates, points): squared distances, beside `rows`."""
    gains: Floats
    """(chunks, candidates)."""


@jit(inline=True)
def _measure(X: Floats, candidates: Indices, first: int, panel: Floats) -> tuple[Vector, ...]:
    depth = X.shape[1]
    starts = (
        depth * fetch(candidates, first),
        depth * fetch(candidates, first + 1),
        depth * fetch(candidates, first + 2),
        depth * fetch(candidates, first + 3),
        depth * fetch(candidates, first + 4),
        depth * fetch(candidates, first + 5),
    )
    return tile(SQUARES, zeros(panel, LANES), X, starts, 1, panel, 0, LANES, depth)


@jit(inline=True)
def _list_contested(
    standing: Standing, reaches: Floats, start: int, stop: int, rows: Indices
) -> int:
    end, like = start, convert(splat(standing.errors, 0), rows)
    for at in range(start, stop, lanes(like)):
        reach = gather(reaches, load_as(like, standing.labels, at))
        contested = bitmask(load(standing.errors, at) > reach) & first_bits(stop - at)
        store(rows, end, compress(at + iota(like), contested))
        end += count_bits(contested)
    return end


@jit
def _try_candidates(
    X: Floats,
    seeds: Seeds,
    standing: Standing,
    trials: Trials,
    start: int,
    stop: int,
    panel: Floats,
    spill: Floats,
) -> None:
    n_trials, stride = trials.errors.shape
    for chunk in range(start, stop):
        first = chunk * CHUNK
        end = _list_contested(
            standing, seeds.reaches, first, min(first + CHUNK, len(X)), trials.rows
        )
        trials.counts[chunk] = end - first
        for at in range(first, end, LANES):
            pack_rows(X, trials.rows, at, end, panel)
            for group in range(0, n_trials, TILE_ROWS):
                errors = _measure(X, seeds.candidates, group, panel)
                for r in range(TILE_ROWS):
                    if group + r < n_trials:
                        store(trials.errors, (group + r) * stride + at, errors[r])
        _sum_gains(standing, trials, chunk, end, spill)


@jit(inline=True)
def _sum_gains(standing: Standing, trials: Trials, chunk: int, end: int, spill: Floats) -> None:
    n_trials, stride = trials.errors.shape
    like, first = zeros(np.float64, LANES), chunk * CHUNK
    for at in range(first, end, LANES):
        rows = load_as(convert(like, trials.rows), trials.rows, at, end - at)
        store(spill, at - first, gather(standing.errors, rows))
        store(
            spill,
            CHUNK + at - first,
            where(iota(like) < end - at, gather(standing.weights, rows), 0),
        )
    for trial in range(n_trials):
        gains = like
        for at in range(first, end, LANES):
            fall = load_as(like, spill, at - first) - load_as(
                like, trials.errors, trial * stride + at
            )
            gains = fma(load_as(like, spill, CHUNK + at - first), maximum(fall, 0), gains)
        put(trials.gains, chunk * n_trials + trial, lane_sum(gains))


@jit(inline=True)
def _adopt(seeds: Seeds, standing: Standing, trials: Trials, label: int) -> None:
    """Make the candidate with the largest gain centre number `label`."""
    winner, largest = 0, -1.0
    for trial in range(len(trials.errors)):
        gain = 0.0
        for chunk in range(len(trials.counts)):
            gain += trials.gains[chunk, trial]
        if gain > largest:
            winner, largest = trial, gain
    seeds.chosen[label], new_errors = seeds.candidates[winner], trials.errors[winner]
    for chunk, count in enumerate(trials.counts):
        first = chunk * CHUNK
        if label > 0 and trials.gains[chunk, winner] == 0:
            continue
        for at in range(first, first + count):
            row, new = fetch(trials.rows, at), fetch(new_errors, at)
            old = fetch(standing.errors, row)
            put(
                standing.labels,
                row,
                fetch(standing.labels, row) + (new < old) * (label - fetch(standing.labels, row)),
            )
            put(standing.errors, row, minimum(new, old))
        potential = zeros(np.float64, LANES)
        for at in range(first, min(first + CHUNK, len(standing.errors)), LANES):
            potential = fma(
                load_as(potential, standing.weights, at),
                load_as(potential, standing.errors, at),
                potential,
            )
        standing.potentials[chunk] = lane_sum(potential)


@jit(inline=True)
def _draw(standing: Standing, n_points: int, share: float) -> int:
    """The first row at which the running weighted error reaches `share` of the total."""
    left, chunk = 0.0, 0
    for potential in standing.potentials:
        left += potential
    left *= share
    while chunk + 1 < len(standing.potentials) and left > standing.potentials[chunk]:
        left -= standing.potentials[chunk]
        chunk += 1
    row, last = chunk * CHUNK, min((chunk + 1) * CHUNK, n_points) - 1
    while row + lanes(standing.weights) <= last:
        some = lane_sum(
            load(standing.weights, row) * load_as(standing.weights, standing.errors, row)
        )
        if left <= some:
            break
        left, row = left - some, row + lanes(standing.weights)
    while row < last and left > fetch(standing.weights, row) * fetch(standing.errors, row):
        left, row = left - fetch(standing.weights, row) * fetch(standing.errors, row), row + 1
    return row


@jit
def _advance(
    X: Floats,
    seeds: Seeds,
    standing: Standing,
    trials: Trials,
    label: int,
    shares: Floats,
    panel: Floats,
) -> None:
    """Adopt the best candidate, then draw the next ones and find which points they threaten."""
    _adopt(seeds, standing, trials, label)
    for trial in range(len(seeds.candidates)):
        is_drawn = trial < len(shares)
        seeds.candidates[trial] = (
            _draw(standing, len(X), shares[trial]) if is_drawn else seeds.candidates[0]
        )
    for at in range(0, label + 1, LANES):
        pack_rows(X, seeds.chosen, at, label + 1, panel)
        nearest = splat(zeros(panel, LANES), math.inf)
        for group in range(0, len(seeds.candidates), TILE_ROWS):
            for errors in _measure(X, seeds.candidates, group, panel):
                nearest = minimum(errors, nearest)
        store(seeds.reaches, at, nearest * 0.2499)  # A quarter, less any rounding.


def kmeans_plusplus(X: Floats, weights: Floats, first: int, shares: Floats) -> Indices:
    """The rows chosen as centres, starting from row `first`.

    `shares` holds the random numbers, from 0 to 1: a row for each further centre, and a column for
    each candidate. Weights must be positive.
    """
    (n, depth), (n_more, n_trials) = X.shape, shares.shape
    n_chunks, padded = math.ceil(n / CHUNK), n + -n % LANES
    seeds = Seeds(
        np.empty(n_more + 1, np.int32),
        np.full(n_trials + -n_trials % TILE_ROWS, first, np.int32),
        np.zeros(n_more + LANES, X.dtype),
    )
    standing = Standing(
        np.zeros(padded), np.zeros(padded, X.dtype), np.zeros(padded, np.int32), np.empty(n_chunks)
    )
    standing.weights[:n], standing.errors[:n] = weights, np.finfo(X.dtype).max
    trials = Trials(
        np.full(n_chunks, CHUNK),
        np.empty(padded, np.int32),
        np.empty((n_trials, padded), X.dtype),
        np.empty((n_chunks, n_trials)),
    )

    def try_candidates(start: int, stop: int) -> None:
        panel, spill = aligned_empty((depth, LANES), X.dtype), np.empty(2 * CHUNK)
        _try_candidates(X, seeds, standing, trials, start, stop, panel, spill)

    panel = aligned_empty((depth, LANES), X.dtype)
    for label, draws in enumerate([*shares, np.zeros(n_trials)]):
        n_contested = int(trials.counts.sum())
        map_blocks(try_candidates, n_chunks, (0.3 * n + n_contested * (3 + depth / 6)) / n_chunks)
        _advance(X, seeds, standing, trials, label, draws, panel)
    return seeds.chosen
