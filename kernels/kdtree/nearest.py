"""The k nearest points: first the query's own leaf, then each box in reach, nearest first."""

import math
from typing import NamedTuple

import numpy as np

from ..distances import Metric, Neighbours, write_sorted
from ..primitives import (
    Shortlists,
    append_lanes,
    is_crowded,
    select_in_lanes,
    shortlist_capacity,
    sort_list,
    trim,
)
from ..runtime import Floats, Indices, jit
from ..simd import (
    Vector,
    bitmask,
    fetch,
    iota,
    lane_min,
    lanes,
    load,
    load_as,
    lowest_bit,
    minimum,
    prefetch,
    put,
    splat,
    store,
    where,
    zeros,
)
from .layout import (
    FANOUT,
    FANOUT_BITS,
    FIRST_CHILD,
    LEAF,
    Tree,
    child_totals,
    leaf_totals,
    leaves_on_a_rim,
)
from .ordering import FEW_QUERIES, HOME, NO_HOME, ROW, UNPLANNED, map_queries

# Finite, so that a visited or absent box, at infinity, is never in reach.
UNBOUNDED = float(np.finfo(np.float64).max)
# How many queries ahead to prefetch.
AHEAD = 4
HALF_LEAF = LEAF // 2
PATH_STEP = 2 * FANOUT
LONE_VISIT = UNPLANNED[:1]


class Workspace(NamedTuple):
    """Views of one array, which takes a single query less time to make and pass than several."""

    shortlist: Shortlists
    scratch: Floats
    path: Floats
    """For each level, the totals of a node's unvisited children, and the first child's number."""


class Best(NamedTuple):
    """The length of the shortlist, and a pair that any newcomer must beat."""

    size: int
    bound: float
    last_row: float


@jit(inline=True)
def _collect(tree: Tree, first: int, totals: Vector, k: int, best: Best, work: Workspace) -> Best:
    """Add to the shortlist those points of a leaf that could belong to it."""
    wanted = bitmask(totals <= best.bound)
    if not wanted:
        return best
    if k == 1:
        least = lane_min(totals)
        row = float(fetch(tree.order, first + lowest_bit(bitmask(totals == least))))
        return best if least == best.bound and row > best.last_row else Best(1, least, row)
    size, bound = best.size, best.bound
    store(work.scratch, 0, totals)
    if bound == UNBOUNDED and k <= HALF_LEAF - 4:
        # The k-th least of the better halves of pairs is a cheap first bound, and nearly tight.
        like = zeros(np.float64, HALF_LEAF)
        winners = minimum(load_as(like, work.scratch, 0), load_as(like, work.scratch, HALF_LEAF))
        store(work.scratch, LEAF, winners)
        bound = min(bound, select_in_lanes(winners, work.scratch, LEAF, HALF_LEAF, k - 1))
        wanted = bitmask(totals <= bound)
    for i in range(0, LEAF, lanes(work.scratch)):
        some = load(work.scratch, i)
        size = append_lanes(
            work.shortlist, size, some, load_as(some, tree.order, first + i), wanted >> i
        )
    if size < k or (bound < UNBOUNDED and not is_crowded(size, k)):
        return Best(size, bound, best.last_row)
    bound, last_row = trim(work.shortlist, 0, size, k, work.scratch)
    return Best(k, bound, last_row)


@jit(inline=True)
def _without(totals: Vector, slot: int) -> Vector:
    return where(iota(zeros(np.int64, FANOUT)) == slot, math.inf, totals)


@jit(inline=True)
def _search(
    metric: Metric, tree: Tree, query: Floats, home: int, k: int, work: Workspace
) -> tuple[Best, int]:
    """Fill the shortlist, and count the leaves and nodes that it takes."""
    level, node = -1, 0
    while home != NO_HOME and node < len(tree.links):
        level += 1
        slot = home >> FANOUT_BITS * (tree.height - 1 - level) & FANOUT - 1
        totals = _without(child_totals(metric, tree, node, query), slot)
        node = _enter(tree, node, totals, level, work.path) + slot
    best, n_visits = Best(0, UNBOUNDED, math.inf), level + 1
    while node >= 0:
        n_visits += 1
        if node >= len(tree.links):
            first = (node - len(tree.links)) * LEAF
            best = _collect(tree, first, leaf_totals(metric, tree, first, query), k, best, work)
        else:
            level += 1
            _enter(tree, node, child_totals(metric, tree, node, query), level, work.path)
        level, node = _next_box(tree, level, best, work.path)
    return best, n_visits


@jit(inline=True)
def _enter(tree: Tree, node: int, totals: Vector, level: int, path: Floats) -> int:
    """Put a node on the path, and return its first child."""
    first_child: int = fetch(tree.links, 2 * node + FIRST_CHILD)
    store(path, level * PATH_STEP, totals)
    put(path, level * PATH_STEP + FANOUT, first_child)
    return first_child


@jit(inline=True)
def _next_box(tree: Tree, level: int, best: Best, path: Floats) -> tuple[int, int]:
    """The nearest box in reach, at the deepest level that has one; or -1."""
    while level >= 0:
        pending = load_as(zeros(np.float64, FANOUT), path, level * PATH_STEP)
        if not bitmask(pending <= best.bound):
            level -= 1
            continue
        least = lane_min(pending)
        slot = lowest_bit(bitmask(pending == least))
        store(path, level * PATH_STEP, _without(pending, slot))
        child = int(fetch(path, level * PATH_STEP + FANOUT)) + slot
        if least < best.bound or fetch(tree.lowest_rows, child) < best.last_row:
            return level, child
    return level, -1


@jit
def _search_all(
    metric: Metric, tree: Tree, queries: Floats, visits: Indices, found: Neighbours, memory: Floats
) -> int:
    k, n_visits = found.indices.shape[1], 0
    work = Workspace(Shortlists(memory[:1], memory[1:2]), memory[2:4], memory[4:])
    for i in range(len(visits)):
        soon = fetch(visits, 2 * min(i + AHEAD, len(visits) - 1) + ROW)
        prefetch(queries, soon * queries.shape[1])
        for at in (soon * k, soon * k + k - 1):
            prefetch(found.distances, at)
            prefetch(found.indices, at)
        row, home = fetch(visits, 2 * i + ROW), fetch(visits, 2 * i + HOME)
        best, n_more = _search(metric, tree, queries[row], home, k, work)
        n_visits += n_more
        if k == 1:
            store(found.distances, row, metric.finish(splat(work.scratch, best.bound)), 1)
            put(found.indices, row, best.last_row)
        else:
            sort_list(work.shortlist, 0, best.size, work.scratch)
            write_sorted(metric, work.scratch, found, row)
    return n_visits


def nearest(metric: Metric, tree: Tree, queries: Floats, found: Neighbours) -> int:
    """Fill `found`, and return how many leaves and nodes were visited."""
    k = found.indices.shape[1]

    def search(visits: Indices) -> int:
        memory = np.empty((6, shortlist_capacity(k)))
        return _search_all(metric, tree, queries, visits, found, memory)

    if len(queries) == 1:
        return search(LONE_VISIT)
    if len(queries) <= FEW_QUERIES:
        n_visits = tree.height + 4 * leaves_on_a_rim(tree)
    else:  # How well the tree prunes varies a thousandfold, so a few searches size the blocks.
        probed = range(0, len(queries), max(256, len(queries) // 16))
        n_visits = search(np.array([(row, NO_HOME) for row in probed])) / len(probed)
    nanoseconds = 15 * (k - 1) + n_visits * (8 + 1.3 * len(tree.columns))
    return sum(map_queries(search, tree, queries, nanoseconds))
