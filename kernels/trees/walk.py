"""Sending rows down trees.

A batch of walkers, each a row in a tree, takes one step at a time with no branches, so their cache
misses overlap. A leaf steps to itself, and every few steps those that have arrived drop out.
"""

from typing import Any

import numpy as np

from ..runtime import Floats, Indices, jit, map_tasks, readonly, thread_count
from ..simd import Vector, fetch, lanes, load_as, minimum, put, store, zeros
from .packing import BITSET_WORDS, FEATURE, IN_BITSET, IN_LIST, JUMP, MISSING_RIGHT, SLOT, Forest

WALKERS = 512
STEPS_BETWEEN_DROPS = 3
TREES_BETWEEN_COUNTS = 8
# Sparse rows are written out a few at a time, in about this many bytes.
SPREAD_BYTES = 1 << 22

type Matrix = Any
"""A read-only dense matrix, or a CSR array that stores no cell twice."""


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


@jit(compact=True)
def _visit_sparse(
    forest: Forest,
    stored: tuple[Indices, Indices, Floats],
    dense: Floats,
    X: Floats,
    rows: Indices,
    winner_only: bool,
    sums: Floats,
    leaves: Indices,
    walkers: Indices,
) -> None:
    """`_visit` for all the rows of a CSR matrix. `X` is a view of `dense`, which rests at zero."""
    starts, columns, values = stored
    for first in range(0, len(starts) - 1, len(X)):
        count = min(len(X), len(starts) - 1 - first)
        for i in range(count):
            put(rows, i, i)
            for at in range(fetch(starts, first + i), fetch(starts, first + i + 1)):
                put(dense, i * X.shape[1] + fetch(columns, at), fetch(values, at))
        _visit(forest, X, True, rows[:count], winner_only, sums[first:], leaves[first:], walkers)
        for i in range(count):
            for at in range(fetch(starts, first + i), fetch(starts, first + i + 1)):
                put(dense, i * X.shape[1] + fetch(columns, at), 0)


NO_SUMS, NO_LEAVES = np.empty((0, 0)), np.empty((0, 0), np.intp)


def _spread(
    forest: Forest,
    X: Matrix,
    has_nan: bool,
    rows: Indices,
    winner_only: bool,
    sums: Floats,
    leaves: Indices,
) -> None:
    """A row's result does not depend on its block, so blocks are as long as the cache allows.

    If `X` is sparse, `rows` must be all of them.
    """
    n_rows, is_plain = len(rows), not (has_nan or len(forest.categories))
    steps_each, is_dense = len(forest.roots) * (forest.first_steps + 4), isinstance(X, np.ndarray)
    steps_each += 0 if is_dense else 2 * len(X.data) // max(1, n_rows)

    def visit(start: int, stop: int) -> None:
        walkers = np.empty((4, WALKERS + 8), np.intp)
        if is_dense:
            return _visit(forest, X, is_plain, rows[start:stop], winner_only, sums, leaves, walkers)
        width = X.shape[1] | 16  # Rows that are a power of two apart would crowd the cache.
        height = min(stop - start, SPREAD_BYTES // (width * X.data.itemsize), WALKERS)
        dense = np.zeros((max(1, height), width), X.dtype)
        stored = readonly(X.indptr[start : stop + 1]), readonly(X.indices), readonly(X.data)
        spread = stored, dense, readonly(dense), np.empty(len(dense), np.intp)
        return _visit_sparse(forest, *spread, winner_only, sums[start:], leaves[start:], walkers)

    if n_rows * steps_each < 150_000 + (0 if is_dense else X.shape[1]):
        return visit(0, n_rows)
    in_cache = max((1 << 20) // (X[0].nbytes + sums[:1].nbytes), 128) if is_dense else n_rows
    longest = max(1, min(in_cache, 40_000_000 // steps_each))
    n_blocks = thread_count() * -(-n_rows // (longest * thread_count()))
    visit(0, 0)
    map_tasks(lambda i: visit(i * n_rows // n_blocks, (i + 1) * n_rows // n_blocks), n_blocks)
    return None


def sum_leaves(forest: Forest, X: Matrix, has_nan: bool, *, winner_only: bool = False) -> Floats:
    """The values of each row's leaves, summed over the trees.

    With `winner_only`, a row skips the trees that could no longer change its largest class.
    """
    sums = np.zeros((X.shape[0], forest.values.shape[1]))
    _spread(forest, X, has_nan, np.arange(len(sums)), winner_only, sums, NO_LEAVES)
    return sums


def add_leaves(forest: Forest, X: Matrix, has_nan: bool, rows: Indices, sums: Floats) -> None:
    """Add `sum_leaves` to `sums`, in these distinct rows alone."""
    if isinstance(X, np.ndarray):
        _spread(forest, X, has_nan, rows, False, sums, NO_LEAVES)
    else:
        sums[rows] += sum_leaves(forest, X[rows], has_nan)


def find_leaves(forest: Forest, X: Matrix, has_nan: bool) -> Indices:
    """The number of each row's leaf in each tree."""
    leaves = np.empty((X.shape[0], len(forest.roots)), np.intp)
    _spread(forest, X, has_nan, np.arange(len(leaves)), False, NO_SUMS, leaves)
    return leaves
