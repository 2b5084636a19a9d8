"""Sending rows down trees.

A batch of walkers, each a row in a tree, takes one step at a time with no branches, so their cache
misses overlap. A leaf steps to itself, and every few steps those that have arrived drop out.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..runtime import Array, Floats, Indices, jit, limit_threads, map_tasks, readonly, thread_count
from ..simd import Vector, fetch, lanes, load_as, minimum, put, store, zeros
from .layout import Tree

# A step is four int32: these two, and a float64 threshold. A leaf's is a NaN that holds its slot.
JUMP, FEATURE, SLOT, NAN_HALF = (0, 1, 2, 3) if np.little_endian else (0, 1, 3, 2)
# A categorical split's threshold is its row of `bitsets` or, with larger codes, its list's place.
MISSING_RIGHT, IN_BITSET, IN_LIST = 1, 2, 4
BITSET_WORDS = 4
WALKERS = 512
STEPS_BETWEEN_DROPS = 3
TREES_BETWEEN_COUNTS = 8


class Forest(NamedTuple):
    steps: Indices
    thresholds: Floats
    """The same memory as `steps`."""
    flags: Array
    categories: Indices
    bitsets: Indices
    values: Floats
    roots: Indices
    first_steps: int
    """How many steps are taken before any walker drops out."""
    depth: int


@jit
def _pack_nodes(
    nodes: Array,
    features: Indices,
    first_slot: int,
    first_listed: int,
    steps: Indices,
    thresholds: Floats,
    flags: Array,
) -> tuple[float, int]:
    """Fill the steps of one tree. Return the mean depth of its training rows, and the greatest."""
    visits, n_rows, deepest = 0.0, 0.0, 0
    put(steps, JUMP, 0)
    for number in range(len(nodes)):
        node, at = nodes[number], 4 * number
        depth = fetch(steps, at + JUMP)  # Left there by the parent.
        put(steps, at + JUMP, node["jump"])
        if node["jump"]:
            put(steps, at + FEATURE, fetch(features, node["feature"]))
            shift = first_listed if node["is_categorical"] else 0
            put(thresholds, 2 * number + 1, node["threshold"] + shift)
            flag = MISSING_RIGHT * node["missing_right"] + IN_LIST * node["is_categorical"]
            put(flags, number, flag)
            put(steps, at + 4 * node["jump"] + JUMP, depth + 1)
            put(steps, at + 4 * node["jump"] + 4 + JUMP, depth + 1)
        else:
            visits, n_rows = visits + depth * node["count"], n_rows + node["count"]
            deepest = max(deepest, depth)
            put(steps, at + FEATURE, 0)
            put(steps, at + SLOT, node["slot"] + (first_slot if node["slot"] >= 0 else 0))
            put(steps, at + NAN_HALF, -1)
            put(flags, number, 0)
    return visits / n_rows, deepest


@jit(compact=True)
def _fill_bitsets(
    categories: Indices, listed: Indices, thresholds: Floats, flags: Array, bitsets: Indices
) -> None:
    for row in range(len(listed)):
        node = listed[row]
        at = int(fetch(thresholds, 2 * node + 1))
        if categories[at + categories[at]] < 64 * BITSET_WORDS - 1:
            for code in categories[at + 1 : at + 1 + categories[at]]:
                bitsets[row, code >> 6] |= 1 << (code & 63)
            put(thresholds, 2 * node + 1, row)
            flags[node] ^= IN_LIST | IN_BITSET


def pack(trees: Sequence[Tree], features: Sequence[Indices], *, as_shares: bool) -> Forest:
    """Lay out trees for walking. `features` has the columns that each one's features stand for."""
    sizes = np.array([[len(part) for part in tree] for tree in trees])
    roots, first_slots, first_listed = (sizes.cumsum(axis=0) - sizes).T.tolist()
    steps: Indices = np.empty((int(sizes[:, 0].sum()), 4), np.int32)
    thresholds, flags = steps.view(np.float64), np.empty(len(steps), np.uint8)

    def pack_one(i: int) -> tuple[float, int]:
        outputs = steps[roots[i] :], thresholds[roots[i] :], flags[roots[i] :]
        inputs = readonly(trees[i].nodes), readonly(features[i]), first_slots[i], first_listed[i]
        return _pack_nodes(*inputs, *outputs)

    with limit_threads(1 if len(steps) < 1e5 else None):
        means, depths = zip(*map_tasks(pack_one, len(trees)), strict=True)
    mean, depth = sum(means) / len(trees), max(depths)
    first_steps = depth if depth <= mean + 2 else round(0.85 * mean)
    values = np.concatenate([tree.values for tree in trees])
    if as_shares:
        values /= values.sum(axis=1, keepdims=True)
    categories = np.concatenate([tree.categories for tree in trees])
    listed = np.flatnonzero(flags & IN_LIST) if len(categories) else ()
    bitsets = np.zeros((len(listed), BITSET_WORDS), np.int64)
    if len(listed):
        _fill_bitsets(categories, np.asarray(listed), thresholds, flags, bitsets)
    return Forest(
        steps, thresholds, flags, categories, bitsets, values, np.array(roots), first_steps, depth
    )


@jit(inline=True)
def _is_listed(categories: Indices, at: int, category: float) -> bool:
    count, at = int(fetch(categories, at)), at + 1
    while count > 1:
        half = count >> 1
        at += half if fetch(categories, at + half) <= category else 0
        count -= half
    return bool(fetch(categories, at) == category)


@jit(inline=True)
def step(forest: Forest, X: Floats, node: int, row_start: int, is_plain: bool) -> int:
    value = fetch(X, row_start + fetch(forest.steps, 4 * node + FEATURE))
    threshold = fetch(forest.thresholds, 2 * node + 1)
    goes_right = value > threshold
    if not is_plain:
        flags = fetch(forest.flags, node)
        missing_right = flags & MISSING_RIGHT != 0
        goes_right |= (value != value) & missing_right
        if flags & IN_BITSET:
            code = int(minimum(value, 64 * BITSET_WORDS - 1))  # NaN too takes the last, unset bit.
            word = fetch(forest.bitsets, int(threshold) * BITSET_WORDS + (code >> 6))
            goes_right = (word >> (code & 63) & 1) != missing_right
        elif flags & IN_LIST:
            goes_right = _is_listed(forest.categories, int(threshold), value) != missing_right
    return int(node + fetch(forest.steps, 4 * node + JUMP) + goes_right)


@jit(compact=True)
def _walk(
    forest: Forest,
    X: Floats,
    is_plain: bool,
    rows: Indices,
    first: int,
    stop: int,
    walkers: Indices,
) -> None:
    """Leave in row 0 of `walkers` the leaf of each of `rows`, for each tree in turn."""
    is_one_leg = forest.first_steps == forest.depth
    leaves, nodes, row_starts, names = walkers[0], walkers[1 - is_one_leg], walkers[2], walkers[3]
    count, n_steps = 0, forest.first_steps
    for tree in range(first, stop):
        for i in range(len(rows)):
            put(nodes, count, fetch(forest.roots, tree))
            put(row_starts, count, fetch(rows, i) * X.shape[1])
            put(names, count, count)
            count += 1
    while count:
        for _ in range(n_steps):
            if is_plain:
                for i in range(count):
                    put(nodes, i, step(forest, X, fetch(nodes, i), fetch(row_starts, i), True))
            else:
                for i in range(count):
                    put(nodes, i, step(forest, X, fetch(nodes, i), fetch(row_starts, i), False))
        if is_one_leg:
            return
        n_kept = 0
        for i in range(count):
            node, name, row_start = fetch(nodes, i), fetch(names, i), fetch(row_starts, i)
            put(leaves, name, node)
            put(nodes, n_kept, node)
            put(names, n_kept, name)
            put(row_starts, n_kept, row_start)
            n_kept += fetch(forest.steps, 4 * node + JUMP) != 0
        count, n_steps = n_kept, STEPS_BETWEEN_DROPS


@jit(inline=True)
def _add_leaves(forest: Forest, leaves: Indices, rows: Indices, like: Vector, sums: Floats) -> None:
    """Add each leaf's values to its row of `sums`, in vectors `like` this one."""
    width = sums.shape[1]
    for i in range(len(rows)):
        slot, at = fetch(forest.steps, 4 * fetch(leaves, i) + SLOT), fetch(rows, i) * width
        if slot < 0:
            put(sums, at + ~slot, fetch(sums, at + ~slot) + 1)
        elif width == lanes(like):
            store(sums, at, load_as(like, sums, at) + load_as(like, forest.values, slot * width))
        else:
            for j in range(width & -lanes(like), width):
                put(sums, at + j, fetch(sums, at + j) + fetch(forest.values, slot * width + j))
            for j in range(0, width & -lanes(like), lanes(like)):
                added = load_as(like, forest.values, slot * width + j)
                store(sums, at + j, load_as(like, sums, at + j) + added)


@jit(inline=True)
def _drop_decided(sums: Floats, rows: Indices, n_left: int) -> int:
    """Keep the rows whose leading class `n_left` more trees could catch. Return how many."""
    n_kept, width = 0, sums.shape[1]
    for i in range(len(rows)):
        row, first, second = fetch(rows, i), 0.0, 0.0
        for at in range(row * width, (row + 1) * width):
            first, second = max(first, fetch(sums, at)), max(second, min(first, fetch(sums, at)))
        put(rows, n_kept, row)
        n_kept += first - second <= n_left + 0.01
    return n_kept


@jit(compact=True)
def _visit(
    forest: Forest,
    X: Floats,
    is_plain: bool,
    rows: Indices,
    winner_only: bool,
    sums: Floats,
    leaves: Indices,
    walkers: Indices,
) -> None:
    """Fill the given rows of `leaves` if it has any, and otherwise add to those of `sums`."""
    n_trees, first = len(forest.roots), 0
    next_count = n_trees // 2 + 2 if winner_only else n_trees
    while first < n_trees and len(rows):
        stop = min(first + max(1, WALKERS // len(rows)), next_count, n_trees)
        for start in range(0, len(rows), WALKERS):
            batch = rows[start : start + WALKERS]
            _walk(forest, X, is_plain, batch, first, stop, walkers)
            for tree in range(first, stop):
                reached = walkers[0, (tree - first) * len(batch) :]
                if len(leaves):
                    for i in range(len(batch)):
                        leaf = fetch(reached, i) - fetch(forest.roots, tree)
                        put(leaves, fetch(batch, i) * n_trees + tree, leaf)
                elif sums.shape[1] == 1:
                    _add_leaves(forest, reached, batch, zeros(sums, 1), sums)
                elif sums.shape[1] == 2:
                    _add_leaves(forest, reached, batch, zeros(sums, 2), sums)
                else:
                    _add_leaves(forest, reached, batch, zeros(sums, 4), sums)
        first = stop
        if first == next_count < n_trees:
            rows = rows[: _drop_decided(sums, rows, n_trees - first)]
            next_count += TREES_BETWEEN_COUNTS


NO_SUMS, NO_LEAVES = np.empty((0, 0)), np.empty((0, 0), np.intp)


def _spread(
    forest: Forest,
    X: Floats,
    has_nan: bool,
    rows: Indices,
    winner_only: bool,
    sums: Floats,
    leaves: Indices,
) -> None:
    """A row's result does not depend on its block, so blocks are as long as the cache allows."""
    n_rows, is_plain = len(rows), not (has_nan or len(forest.categories))
    steps_each = len(forest.roots) * (forest.first_steps + 4)

    def visit(start: int, stop: int) -> None:
        walkers = np.empty((4, WALKERS + 8), np.intp)
        _visit(forest, X, is_plain, rows[start:stop], winner_only, sums, leaves, walkers)

    if n_rows * steps_each < 150_000:
        return visit(0, n_rows)
    row_bytes = X[0].nbytes + sums[:1].nbytes
    longest = max(1, min(max((1 << 20) // row_bytes, 128), 40_000_000 // steps_each))
    n_blocks = thread_count() * -(-n_rows // (longest * thread_count()))
    visit(0, 0)
    map_tasks(lambda i: visit(i * n_rows // n_blocks, (i + 1) * n_rows // n_blocks), n_blocks)
    return None


def sum_leaves(forest: Forest, X: Floats, has_nan: bool, *, winner_only: bool = False) -> Floats:
    """The values of each row's leaves, summed over the trees.

    With `winner_only`, a row skips the trees that could no longer change its largest class.
    """
    sums = np.zeros((len(X), forest.values.shape[1]))
    _spread(forest, X, has_nan, np.arange(len(X)), winner_only, sums, NO_LEAVES)
    return sums


def add_leaves(forest: Forest, X: Floats, has_nan: bool, rows: Indices, sums: Floats) -> None:
    """Add `sum_leaves` to `sums`, in these distinct rows alone."""
    _spread(forest, X, has_nan, rows, False, sums, NO_LEAVES)


def find_leaves(forest: Forest, X: Floats, has_nan: bool) -> Indices:
    """The number of each row's leaf in each tree."""
    leaves = np.empty((len(X), len(forest.roots)), np.intp)
    _spread(forest, X, has_nan, np.arange(len(X)), False, NO_SUMS, leaves)
    return leaves
