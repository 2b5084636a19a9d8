"""Greedy k-means++: draw a few candidates by squared distance, and keep the one that helps most.

The points are packed once. A round is then one pass of the tile over them, which leaves the errors
as they would be under each candidate. Adopting the winner only renames its row of errors.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from ..distances import SquaredEuclidean, pack_panels
from ..runtime import Floats, Indices, aligned_empty, jit, map_blocks
from ..simd import (
    TILE_REGISTERS,
    TILE_ROWS,
    fetch,
    fma,
    lane_sum,
    lanes,
    load,
    load_as,
    minimum,
    put,
    registers,
    splat,
    store,
    tile,
    tile_width,
)

# A multiple of every tile's width.
CHUNK = 512
SQUARES = SquaredEuclidean()


class Trials(NamedTuple):
    """Rows of points are padded to whole chunks, with weight zero."""

    weights: Floats
    candidates: Indices
    """Padded to whole tiles."""
    errors: Floats
    """Squared distances to the nearest centre: a row for each candidate, and one for now."""
    slots: Indices
    """Which row of `errors` belongs to each candidate and, last, to the centres so far."""
    potentials: Floats
    """(candidates, chunks): the weighted sums of those errors."""


@jit(inline=True)
def _try_group(X: Floats, panels: Floats, trials: Trials, group: int, first: int) -> None:
    """Fill one chunk's errors for one tile of candidates."""
    zero, depth, stride = registers(panels, TILE_REGISTERS), X.shape[1], trials.errors.shape[1]
    n_trials, rows = len(trials.potentials), trials.candidates[group:]
    starts = (
        depth * rows[0],
        depth * rows[1],
        depth * rows[2],
        depth * rows[3],
        depth * rows[4],
        depth * rows[5],
    )
    for at in range(first, min(first + CHUNK, len(X)), lanes(zero)):
        errors = tile(SQUARES, zero, X, starts, 1, panels, at * depth, lanes(zero), depth)
        now = load_as(zero, trials.errors, fetch(trials.slots, n_trials) * stride + at)
        for r in range(TILE_ROWS):
            if group + r < n_trials:
                store(
                    trials.errors,
                    fetch(trials.slots, group + r) * stride + at,
                    minimum(errors[r], now),
                )


@jit
def _try_candidates(X: Floats, panels: Floats, trials: Trials, start: int, stop: int) -> None:
    n_trials, n_chunks = trials.potentials.shape
    for chunk in range(start, stop):
        first = chunk * CHUNK
        for group in range(0, n_trials, TILE_ROWS):
            _try_group(X, panels, trials, group, first)
        for trial in range(n_trials):
            total, errors = registers(trials.weights, 4), trials.errors[trials.slots[trial]]
            for at in range(first, first + CHUNK, lanes(total)):
                total = fma(load_as(total, trials.weights, at), load_as(total, errors, at), total)
            put(trials.potentials, trial * n_chunks + chunk, lane_sum(total))


@jit(inline=True)
def _draw(weights: Floats, errors: Floats, potentials: Floats, n_points: int, left: float) -> int:
    """The first row at which the running weighted error reaches `left`."""
    chunk = 0
    while chunk + 1 < len(potentials) and left > fetch(potentials, chunk):
        left, chunk = left - fetch(potentials, chunk), chunk + 1
    row, last = chunk * CHUNK, min((chunk + 1) * CHUNK, n_points) - 1
    while row < last and left > fetch(weights, row) * fetch(errors, row):
        left, row = left - fetch(weights, row) * fetch(errors, row), row + 1
    return row


@jit(compact=True)
def _adopt_and_draw(trials: Trials, n_points: int, shares: Floats) -> int:
    """Return the best candidate, having made it a centre and drawn the next candidates."""
    (n_trials, n_chunks), winner, least = trials.potentials.shape, 0, math.inf
    for trial in range(n_trials):
        total = splat(trials.potentials, 0)
        for at in range(0, n_chunks, lanes(total)):
            total += load(trials.potentials, trial * n_chunks + at, n_chunks - at)
        if lane_sum(total) < least:
            winner, least = trial, lane_sum(total)
    chosen, slots = int(trials.candidates[winner]), trials.slots
    slots[winner], slots[n_trials] = slots[n_trials], slots[winner]
    errors, potentials = trials.errors[slots[n_trials]], trials.potentials[winner]
    for trial, share in enumerate(shares):
        trials.candidates[trial] = _draw(
            trials.weights, errors, potentials, n_points, share * least
        )
    return chosen


def _packed(X: Floats) -> Floats:
    (n, depth), width = X.shape, tile_width(X.dtype)
    panels = aligned_empty((math.ceil(n / width), depth, width), X.dtype)
    panels[-1] = 0
    map_blocks(
        lambda start, stop: pack_panels(X[start:stop], panels[start // width :]),
        n,
        depth / 3,
        multiple=64,
    )
    return panels


def kmeans_plusplus(X: Floats, weights: Floats, first: int, shares: Floats) -> Indices:
    """The rows chosen as centres, starting from row `first`.

    `shares` holds the random numbers, from 0 to 1: a row for each further centre, and a column for
    each candidate.
    """
    (n, depth), n_trials = X.shape, shares.shape[1]
    panels, n_chunks = _packed(X), math.ceil(n / CHUNK)
    trials = Trials(
        weights=np.concatenate([weights, np.zeros(-n % CHUNK)]),
        candidates=np.full(n_trials + -n_trials % TILE_ROWS, first),
        errors=aligned_empty((n_trials + 1, n_chunks * CHUNK), X.dtype),
        slots=np.arange(n_trials + 1),
        potentials=np.empty((n_trials, n_chunks)),
    )
    trials.errors[-1, :n], trials.errors[:, n:] = np.inf, 0
    nanoseconds = CHUNK * X.itemsize * (depth * len(trials.candidates) + 5 * n_trials) / 400
    chosen = []
    for draws in [*shares, np.empty(0)]:
        map_blocks(partial(_try_candidates, X, panels, trials), n_chunks, nanoseconds)
        chosen.append(_adopt_and_draw(trials, n, draws))
    return np.array(chosen)
