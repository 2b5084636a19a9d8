"""Each cluster's weighted mean, kept up to date from only the points that change cluster.

Each fixed block of rows keeps its own sums, which merge in order. They are float64, and measured
from an anchor near the cluster, so that data far from the origin loses nothing and identical points
give back exactly themselves.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from ..runtime import Floats, Indices, aligned_empty, jit, map_blocks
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

# Subtracting leaves rounding behind. Past this ratio to what remains, sums are made afresh.
MOST_TURNOVER = 1e3


class Sums(NamedTuple):
    """Rows of features are padded with zeros to whole registers."""

    block_length: int
    weights: Floats
    counted: Indices
    """The cluster in whose sums each point now is, or -1."""
    anchors: Floats
    gaps: Floats
    """(blocks, clusters, features): the weighted sum of point minus anchor."""
    masses: Floats
    """(blocks, clusters, 2): the cluster's weight, and the weight that has left it."""


def block_length(n: int, k: int) -> int:
    """Enough blocks to share out, but few enough that merging them costs little."""
    return 64 * math.ceil(max(min(n / 32, 1 << 16), min(64 * k, n / 8), 8 * k, 256) / 64)


def empty_sums(weights: Floats, k: int, depth: int) -> Sums:
    length, padded = block_length(len(weights), k), depth + -depth % 8
    n_blocks = math.ceil(len(weights) / length)
    return Sums(
        length,
        weights,
        np.empty(len(weights), np.int32),
        aligned_empty((k, padded), np.float64),
        aligned_empty((n_blocks, k, padded), np.float64),
        np.empty((n_blocks, k, 2)),
    )


def clear_sums(sums: Sums, anchors: Floats) -> None:
    sums.anchors[:, : anchors.shape[1]], sums.anchors[:, anchors.shape[1] :] = anchors, 0
    sums.gaps.fill(0)
    sums.masses.fill(0)
    sums.counted.fill(-1)


@jit(inline=True)
def _add_point(
    points: Floats, row: int, weight: float, sums: Sums, block: int, cluster: int
) -> None:
    (_k, padded), depth, own = (
        sums.anchors.shape,
        points.shape[1],
        block * len(sums.anchors) + cluster,
    )
    for at in range(0, depth, lanes(sums.gaps)):
        values = load_as(sums.gaps, points, row * depth + at, depth - at)
        gaps = values - load(sums.anchors, cluster * padded + at)
        store(sums.gaps, own * padded + at, fma(gaps, weight, load(sums.gaps, own * padded + at)))
    put(sums.masses, 2 * own, fetch(sums.masses, 2 * own) + weight)
    if weight < 0:
        put(sums.masses, 2 * own + 1, fetch(sums.masses, 2 * own + 1) - weight)


@jit(compact=True)
def transfer(points: Floats, labels: Indices, sums: Sums, start: int, stop: int) -> None:
    """Make the sums of blocks `start:stop` agree with the labels."""
    for block in range(start, stop):
        end = min((block + 1) * sums.block_length, len(points))
        for at in range(block * sums.block_length, end, lanes(labels)):
            new = load(labels, at, end - at)
            moved = bitmask(load(sums.counted, at, end - at) != new)
            while moved:
                row = at + lowest_bit(moved)
                old, weight = fetch(sums.counted, row), fetch(sums.weights, row)
                if old >= 0:
                    _add_point(points, row, -weight, sums, block, old)
                _add_point(points, row, weight, sums, block, fetch(labels, row))
                put(sums.counted, row, fetch(labels, row))
                moved &= moved - 1


def transfer_all(points: Floats, labels: Indices, sums: Sums) -> None:
    nanoseconds = sums.block_length * (4 + points.shape[1] / 5)
    map_blocks(partial(transfer, points, labels, sums), len(sums.gaps), nanoseconds)


@jit(compact=True)
def fill_means(sums: Sums, centres: Floats, reach: float, masses: Floats, means: Floats) -> bool:
    """An empty cluster keeps its centre. Return whether any sum is inaccurate.

    `reach` is the extent of the data: an anchor much farther off than that costs accuracy.
    """
    (n_blocks, k, padded), depth, is_stale = sums.gaps.shape, means.shape[1], False
    for cluster in range(k):
        mass = departed = 0.0
        for own in range(cluster, n_blocks * k, k):
            mass, departed = (
                mass + fetch(sums.masses, 2 * own),
                departed + fetch(sums.masses, 2 * own + 1),
            )
        is_stale |= departed > MOST_TURNOVER * mass
        put(masses, cluster, mass)
        for at in range(0, depth, lanes(means)):
            mean, total = load(centres, cluster * depth + at, depth - at), splat(means, 0)
            if mass > 0:
                for own in range(cluster, n_blocks * k, k):
                    total += load(sums.gaps, own * padded + at)
                is_stale |= bitmask(abs(total) > MOST_TURNOVER * reach * mass) != 0
                mean = load(sums.anchors, cluster * padded + at) + total / mass
            store(means, cluster * depth + at, mean, depth - at)
    return is_stale


@jit(compact=True)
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
