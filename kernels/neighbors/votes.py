"""Turning lists of neighbours into predictions."""

from functools import partial

import numpy as np

from ..distances import Neighbours
from ..runtime import Floats, Indices, jit, map_blocks
from ..simd import fetch, put


@jit
def _fill_tallies(
    indices: Indices, weights: Floats, codes: Indices, tallies: Floats, start: int, stop: int
) -> None:
    k, n_classes = weights.shape[1], tallies.shape[1]
    for query in range(start, stop):
        for i in range(k):
            at = query * n_classes + fetch(codes, fetch(indices, query * indices.shape[1] + i))
            put(tallies, at, fetch(tallies, at) + fetch(weights, query * k + i))


def tally(indices: Indices, weights: Floats, codes: Indices, n_classes: int) -> Floats:
    """Each class's total weight among the first neighbours: as many as `weights` has columns."""
    tallies = np.zeros((len(indices), n_classes))
    task = partial(_fill_tallies, indices, weights, codes, tallies)
    map_blocks(task, len(indices), 2 * weights.shape[1])
    return tallies


@jit
def _fill_means(
    indices: Indices, weights: Floats, targets: Floats, means: Floats, start: int, stop: int
) -> None:
    k, n_outputs = weights.shape[1], targets.shape[1]
    for query in range(start, stop):
        for output in range(n_outputs):
            total = total_weight = 0.0
            for i in range(k):
                row, weight = (
                    fetch(indices, query * indices.shape[1] + i),
                    fetch(weights, query * k + i),
                )
                total += weight * fetch(targets, row * n_outputs + output)
                total_weight += weight
            put(means, query * n_outputs + output, total / total_weight)


def average(indices: Indices, weights: Floats, targets: Floats) -> Floats:
    """The weighted mean target of the first neighbours: as many as `weights` has columns."""
    means = np.empty((len(indices), targets.shape[1]), targets.dtype)
    task = partial(_fill_means, indices, weights, targets, means)
    map_blocks(task, len(indices), 2 * weights.shape[1] * targets.shape[1])
    return means


@jit
def _squeeze_out(found: Neighbours, own_rows: Indices) -> None:
    k, end = found.indices.shape[1] - 1, 0
    for query, own_row in enumerate(own_rows):
        skipped = 0
        for at in range(query * (k + 1), query * (k + 1) + k):
            skipped |= fetch(found.indices, at) == own_row
            put(found.indices, end, fetch(found.indices, at + skipped))
            put(found.distances, end, fetch(found.distances, at + skipped))
            end += 1


def without_self(found: Neighbours, own_rows: Indices) -> Neighbours:
    """Drop, in place, each query's own row, or its last neighbour if that row is not listed."""
    n, k = len(own_rows), found.indices.shape[1] - 1
    _squeeze_out(found, own_rows)
    return Neighbours._make(array.ravel()[: n * k].reshape(n, k) for array in found)
