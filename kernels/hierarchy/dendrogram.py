"""SciPy's linkage matrix: over n leaves, row i makes node n + i from two earlier nodes.

Its columns are those two nodes, the height, and the number of leaves beneath.
"""

from functools import partial

import numpy as np

from ..primitives import find_root, unite
from ..runtime import Floats, Indices, jit, map_blocks
from ..simd import fetch, fma, lane_sum, lanes, load_as, put, where, zeros
from .merging import Merges

DESCENDING = 16


def _stable_order(heights: Floats) -> Indices:
    """NumPy's stable sort is several times slower than its vector sort, even run twice."""
    order = heights.argsort()
    ordered = heights.take(order)
    ranks = np.cumsum(np.concatenate([[False], ordered[1:] != ordered[:-1]]))
    keys: Indices = np.sort(ranks << 32 | order)
    return keys & 0xFFFFFFFF


@jit(compact=True)
def _fill_linkage(pairs: Indices, parents: Indices, nodes: Indices, matrix: Floats) -> None:
    n = len(parents)
    for step in range(n - 1):
        a, b = (
            find_root(parents, fetch(pairs, 2 * step)),
            find_root(parents, fetch(pairs, 2 * step + 1)),
        )
        left, right = min(fetch(nodes, a), fetch(nodes, b)), max(fetch(nodes, a), fetch(nodes, b))
        size = 0.0
        for side, child in enumerate((left, right)):
            put(matrix, 4 * step + side, child)
            size += 1.0 if child < n else fetch(matrix, 4 * (child - n) + 3)
        put(matrix, 4 * step + 3, size)
        unite(parents, a, b)
        put(nodes, min(a, b), n + step)


def linkage_matrix(merges: Merges, *, sort: bool) -> Floats:
    pairs, heights = merges
    if sort:
        order = _stable_order(heights)
        pairs, heights = pairs.take(order, axis=0), heights.take(order)
    n, matrix = len(heights) + 1, np.empty((len(heights), 4))
    matrix[:, 2] = heights
    _fill_linkage(pairs, np.arange(n, dtype=np.int32), np.arange(n, dtype=np.uint32), matrix)
    return matrix


@jit(compact=True)
def _raise_to_children(children: Indices, heights: Floats) -> None:
    n = len(children) + 1
    for step in range(n - 1):
        for side in range(2):
            child = fetch(children, 2 * step + side)
            if child >= n:
                put(heights, step, max(fetch(heights, step), fetch(heights, child - n)))


def subtree_heights(children: Indices, heights: Floats) -> Floats:
    """The greatest height in each merge's subtree, which is its own unless there are inversions."""
    highest = np.array(heights, np.float64)
    _raise_to_children(children, highest)
    return highest


@jit(compact=True)
def _hand_down(children: Indices, labels: Indices) -> None:
    n = len(children) + 1
    for step in range(n - 2, -1, -1):
        label = fetch(labels, n + step)
        if label >= 0:
            put(labels, fetch(children, 2 * step), label)
            put(labels, fetch(children, 2 * step + 1), label)


def label_leaves(children: Indices, roots: Indices) -> Indices:
    """For each leaf, the position in `roots` of the node above it."""
    labels = np.full(2 * len(children) + 1, -1)
    labels[roots] = np.arange(len(roots))
    _hand_down(children, labels)
    return labels[: len(children) + 1].copy()


@jit(inline=True)
def _is_nearer(point: Floats, scale: float, centres: Floats, node: int, other: int) -> bool:
    near = far = zeros(np.float64, 4)
    depth = len(point)
    for at in range(0, depth, lanes(near)):
        values = load_as(near, point, at, depth - at) * scale
        gap = values - load_as(near, centres, node * depth + at, depth - at) * scale
        other_gap = values - load_as(near, centres, other * depth + at, depth - at) * scale
        near, far = fma(gap, gap, near), fma(other_gap, other_gap, far)
    return bool(lane_sum(near) < lane_sum(far))


@jit(compact=True)
def _descend(
    points: Floats,
    scale: float,
    children: Indices,
    centres: Floats,
    leaves: Indices,
    start: int,
    stop: int,
) -> None:
    n = len(children) + 1
    # A row's steps wait on each other, so several rows take each step together.
    for first in range(start, stop, DESCENDING):
        last, highest = min(first + DESCENDING, stop), 2 * n - 2
        for row in range(first, last):
            put(leaves, row, highest)
        while highest >= n:
            highest = 0
            for row in range(first, last):
                split = fetch(leaves, row) - n
                if split >= 0:
                    left, right = fetch(children, 2 * split), fetch(children, 2 * split + 1)
                    node = where(_is_nearer(points[row], scale, centres, right, left), right, left)
                    put(leaves, row, node)
                    highest = max(highest, node)


def descend(points: Floats, scale: float, children: Indices, centres: Floats) -> Indices:
    """The leaf that each point reaches by going to the child with the nearer centre."""
    leaves = np.empty(len(points), np.int32)
    nanoseconds = len(children).bit_length() * (8 + points.shape[1] / 4)
    map_blocks(
        partial(_descend, points, scale, children, centres, leaves), len(points), nanoseconds
    )
    return leaves
