"""Each cluster's weighted mean, kept up to date from only the points that change cluster.

A cluster's sums are float64, and are measured from an anchor near it, so that data far from the
origin loses nothing and identical points give back exactly themselves.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from ..primitives import first_bits
from ..runtime import Floats, Indices, jit, map_blocks, map_tasks, thread_count
from ..simd import (
    bitmask,
    fetch,
    fma,
    lane_sum,
    lanes,
    load,
    load_as,
    lowest_bit,
    put,
    splat,
    store,
)

# Below this many nanoseconds of work, one thread makes all the transfers.
WORTH_SHARING = 300e3


class Sums(NamedTuple):
    """A row for each cluster, padded with zeros to whole registers."""

    anchors: Floats
    gaps: Floats
    """The weighted sum of point minus anchor."""
    masses: Floats
    """In column 0 the cluster's weight, and in column 1 the weight that has left it."""


@jit(inline=True)
def _add_point(points: Floats, row: int, weight: float, sums: Sums, cluster: int) -> None:
    depth, to = points.shape[1], cluster * sums.gaps.shape[1]
    for at in range(0, depth, lanes(sums.gaps)):
        gap = load_as(sums.gaps, points, row * depth + at, depth - at) - load(sums.anchors, to + at)
        store(sums.gaps, to + at, fma(gap, weight, load(sums.gaps, to + at)))
    put(sums.masses, 2 * cluster, fetch(sums.masses, 2 * cluster) + weight)


@jit
def _transfer(
    points: Floats,
    weights: Floats,
    old: Indices,
    new: Indices,
    sums: Sums,
    start: int,
    stop: int,
    low: int,
    high: int,
) -> int:
    """Update clusters `low:high` for rows `start:stop`. Return how many points joined them."""
    n_joined = 0
    for at in range(start, stop, lanes(new)):
        before, after = load(old, at, stop - at), load(new, at, stop - at)
        moved = bitmask(before != after) & first_bits(stop - at)
        leaving = moved & bitmask((before >= low) & (before < high))
        joining = moved & bitmask((after >= low) & (after < high))
        while leaving:
            row = at + lowest_bit(leaving)
            cluster, weight = fetch(old, row), fetch(weights, row)
            _add_point(points, row, -weight, sums, cluster)
            put(sums.masses, 2 * cluster + 1, fetch(sums.masses, 2 * cluster + 1) + weight)
            leaving &= leaving - 1
        while joining:
            row = at + lowest_bit(joining)
            _add_point(points, row, fetch(weights, row), sums, fetch(new, row))
            joining &= joining - 1
            n_joined += 1
    return n_joined


def transfer(
    points: Floats, weights: Floats, old: Indices, new: Indices, sums: Sums, n_expected: int
) -> int:
    """Move points from their `old` cluster, or -1, to their `new`. Return how many moved.

    Each cluster takes its points in row order on one thread, so the split changes no bit.
    """
    (n, depth), k = points.shape, len(sums.masses)
    n_parts = (
        min(k, thread_count()) if depth >= 16 and n_expected * depth / 2 > WORTH_SHARING else 1
    )
    step = max(1024, (1 << 26) // depth)  # Short enough for Ctrl-C.

    def update(start: int, part: int) -> int:
        low, high = k * part // n_parts, k * (part + 1) // n_parts
        return _transfer(points, weights, old, new, sums, start, min(start + step, n), low, high)

    return sum(sum(map_tasks(partial(update, start), n_parts)) for start in range(0, n, step))


@jit
def _fill_errors(
    points: Floats, centres: Floats, labels: Indices, errors: Floats, start: int, stop: int
) -> None:
    depth = points.shape[1]
    for row in range(start, stop):
        total, centre = splat(centres, 0), fetch(labels, row) * depth
        for at in range(0, depth, lanes(total)):
            gap = load_as(total, points, row * depth + at, depth - at) - load(
                centres, centre + at, depth - at
            )
            total = fma(gap, gap, total)
        put(errors, row, lane_sum(total))


def squared_errors(points: Floats, centres: Floats, labels: Indices) -> Floats:
    """Each point's squared distance to the float64 centre that its label names."""
    errors = np.empty(len(points))
    map_blocks(
        partial(_fill_errors, points, centres, labels, errors), len(points), 2 + points.shape[1] / 6
    )
    return errors
