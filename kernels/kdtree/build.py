"""Building the tree: split at medians from the top down, then fit boxes from the bottom up.

A span of leaves is a power of two long, and splits in its middle, so only the last leaf and the
last node of each level are ever short. Partitions are stable, so equal points stay in row order.
"""

import itertools
import math
from functools import partial
from typing import NamedTuple

import numpy as np

from ..primitives import SELECT_PADDING, first_bits, select
from ..runtime import REGISTER_BITS, Array, Floats, Indices, aligned_empty, jit, map_blocks
from ..simd import (
    bitmask,
    compress,
    convert,
    copy_transposed,
    count_bits,
    fetch,
    fma,
    lane_max,
    lane_min,
    lane_sum,
    lanes,
    load,
    load_as,
    put,
    splat,
    store,
    zeros,
)
from .layout import FANOUT, FANOUT_BITS, FIRST_CHILD, LEAF, N_CHILDREN, Tree

SAMPLED_STRETCHES = 8
# A subtree of at most this many coordinates is split depth first, in cache, by one thread.
SUBTREE_COORDINATES = 1 << 15


class Scratch(NamedTuple):
    values: Floats
    rows: Indices
    """The same memory, for when the original rows are partitioned."""
    sides: Array
    """For each register of points, a bitmask of those that go to the lower side."""


@jit(inline=True)
def _widest_feature(columns: Floats, scales: Floats, first: int, count: int) -> int:
    """By variance, in a few stretches of eight points: tight boxes make up for a near miss."""
    zero, stretches = zeros(np.float64, 8), range(0, count - 7, max(8, count // SAMPLED_STRETCHES))
    widest, largest = 0, -1.0
    for feature in range(len(columns)):
        at, sums, squares = feature * columns.shape[1] + first, zero, zero
        for i in stretches:
            gaps = (load_as(zero, columns, at + i) - fetch(columns, at)) * fetch(scales, feature)
            sums, squares = sums + gaps, fma(gaps, gaps, squares)
        spread = 8 * len(stretches) * lane_sum(squares) - lane_sum(sums) ** 2
        if spread > largest:
            widest, largest = feature, spread
    return widest


@jit(inline=True)
def _choose_sides(
    columns: Floats, at: int, count: int, median: float, n_ties: int, sides: Array
) -> None:
    """Send down the points below the median, and the first `n_ties` that equal it."""
    for i in range(0, count + -count % LEAF, lanes(columns)):
        keys, present = load(columns, at + i), first_bits(max(0, count - i))
        lower = bitmask(keys < median) & present
        if n_ties > 0:
            ties = bitmask(keys == median) & present
            while ties and n_ties > 0:
                lower |= ties & -ties
                ties &= ties - 1
                n_ties -= 1
        put(sides, i // lanes(columns), lower)


@jit
def _partition(
    values: Array, at: int, count: int, keys: Floats, sides: Array, spare: Array
) -> None:
    """Pack the lower side in place and the upper side in `spare`, then join them."""
    like = convert(splat(keys, 0), values)
    n_lower = n_upper = 0
    for i in range(0, count, lanes(like)):
        vector, lower = load_as(like, values, at + i), fetch(sides, i // lanes(like))
        store(values, at + n_lower, compress(vector, lower))
        store(spare, n_upper, compress(vector, ~lower))
        n_lower += count_bits(lower)
        n_upper += lanes(like) - count_bits(lower)
    for i in range(0, n_upper, lanes(spare)):
        store(values, at + n_lower + i, load(spare, i))


@jit
def _split_spans(
    tree: Tree, scales: Floats, start: int, stop: int, longest: int, shortest: int, scratch: Scratch
) -> None:
    """Split, depth first, the spans from `longest` to `shortest` among leaves `start:stop`."""
    columns, stride = tree.columns, tree.columns.shape[1]
    for leaf in range(start, min(stop, stride // LEAF), shortest):
        span = (leaf | longest) & -(leaf | longest)
        while span >= shortest:
            first, n_lower = leaf * LEAF, span // 2 * LEAF
            count = min(span * LEAF, tree.n_points - first)
            span //= 2
            if count <= n_lower:
                continue
            feature = _widest_feature(columns, scales, first, count)
            at, padded = feature * stride + first, count + -count % LEAF
            median, n_below = select(columns, at, count, n_lower, scratch.values)
            tree.split_features[leaf + span], tree.split_values[leaf + span] = feature, median
            _choose_sides(columns, at, count, median, n_lower - n_below, scratch.sides)
            for at in range(first, columns.size, stride):
                _partition(columns, at, padded, columns, scratch.sides, scratch.values)
            _partition(tree.order, first, padded, columns, scratch.sides, scratch.rows)


@jit
def _fit_leaf_boxes(tree: Tree, first_parent: int, start: int, stop: int) -> None:
    depth, stride = tree.columns.shape
    like = zeros(tree.columns, LEAF)
    for leaf in range(start, stop):
        at = (first_parent + leaf // FANOUT) * depth * 2 * FANOUT + leaf % FANOUT
        for feature in range(depth):
            points = load_as(like, tree.columns, feature * stride + leaf * LEAF)
            put(tree.boxes, at + feature * 2 * FANOUT, lane_min(points))
            put(tree.boxes, at + feature * 2 * FANOUT + FANOUT, lane_max(points))
        put(tree.lowest_rows, len(tree.links) + leaf, fetch(tree.order, leaf * LEAF))


@jit
def _fit_node_boxes(tree: Tree) -> None:
    depth, like = len(tree.columns), zeros(tree.boxes, FANOUT)
    for node in range(len(tree.links) - 1, -1, -1):
        first_child, lowest_row = fetch(tree.links, 2 * node + FIRST_CHILD), tree.n_points
        for slot in range(fetch(tree.links, 2 * node + N_CHILDREN)):
            child = first_child + slot
            lowest_row = min(lowest_row, fetch(tree.lowest_rows, child))
            for feature in range(depth if child < len(tree.links) else 0):
                at = (child * depth + feature) * 2 * FANOUT
                to = (node * depth + feature) * 2 * FANOUT + slot
                put(tree.boxes, to, lane_min(load_as(like, tree.boxes, at)))
                put(tree.boxes, to + FANOUT, lane_max(load_as(like, tree.boxes, at + FANOUT)))
        put(tree.lowest_rows, node, lowest_row)


def _link_nodes(n_leaves: int) -> Indices:
    sizes = [math.ceil(n_leaves / FANOUT), n_leaves]
    while sizes[0] > 1:
        sizes.insert(0, math.ceil(sizes[0] / FANOUT))
    links, first = np.empty((sum(sizes[:-1]), 2), np.int64), 0
    links[:, N_CHILDREN] = FANOUT
    for size, n_below in itertools.pairwise(sizes):
        below = first + size
        links[first:below, FIRST_CHILD] = np.arange(below, below + n_below, FANOUT)
        links[below - 1, N_CHILDREN] = n_below - FANOUT * (size - 1)
        first = below
    return links


def _unsplit_tree(points: Floats) -> Tree:
    (n, depth), n_leaves = points.shape, math.ceil(len(points) / LEAF)
    links = _link_nodes(n_leaves)
    columns = aligned_empty((depth, n_leaves * LEAF), points.dtype)

    def copy_in(start: int, stop: int) -> None:
        copy_transposed(points, start * depth, stop - start, depth, columns, start)

    map_blocks(copy_in, n, depth, multiple=LEAF)
    columns[:, n:] = 0
    boxes = aligned_empty((len(links), depth, 2, FANOUT), points.dtype)
    boxes[:, :, 0], boxes[:, :, 1] = np.inf, -np.inf
    return Tree(
        n_points=n,
        height=max(1, math.ceil((n_leaves - 1).bit_length() / FANOUT_BITS)),
        columns=columns,
        order=np.arange(n_leaves * LEAF, dtype=np.int32),
        boxes=boxes,
        links=links,
        lowest_rows=np.empty(len(links) + n_leaves, np.int32),
        split_features=np.zeros(n_leaves, np.int32),
        split_values=np.zeros(n_leaves, points.dtype),
    )


def _split_level(tree: Tree, scales: Floats, longest: int, shortest: int) -> None:
    def split(start: int, stop: int) -> None:
        room = min(longest * LEAF, tree.n_points - start * longest * LEAF) + SELECT_PADDING
        values = np.empty((2, room), tree.columns.dtype)
        scratch = Scratch(
            values,
            values.view(np.int32),
            np.empty(room * 8 * values.itemsize // REGISTER_BITS, np.uint16),
        )
        _split_spans(tree, scales, start * longest, stop * longest, longest, shortest, scratch)

    n_levels = (longest // shortest).bit_length()
    nanoseconds = longest * LEAF * n_levels * (1 + len(tree.columns) / 4)
    map_blocks(split, math.ceil(len(tree.split_values) / longest), nanoseconds)


def build(points: Floats, scales: Floats) -> Tree:
    """A tree on its own copy of `points`. `scales` says how much each feature counts."""
    tree, (n, depth) = _unsplit_tree(points), points.shape
    n_leaves = len(tree.split_values)
    span = max(2, 1 << (n_leaves - 1).bit_length())
    while span > 2 and span * LEAF * depth > SUBTREE_COORDINATES:
        _split_level(tree, scales, span, span)
        span //= 2
    _split_level(tree, scales, span, 2)
    tree.columns[:, n:] = tree.columns[:, n - 1, None]  # So that padding widens no box.
    first_parent = len(tree.links) - math.ceil(n_leaves / FANOUT)
    map_blocks(partial(_fit_leaf_boxes, tree, first_parent), n_leaves, 5 * depth, multiple=FANOUT)
    _fit_node_boxes(tree)
    return tree
