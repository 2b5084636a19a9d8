"""All points within a radius. One walk counts them, and a second writes them in their place."""

from typing import NamedTuple

import numpy as np

from ..distances import Metric, Neighbourhoods
from ..primitives import first_bits
from ..runtime import Floats, Indices, jit
from ..simd import (
    Vector,
    bitmask,
    compress,
    count_bits,
    fetch,
    lanes,
    load,
    load_as,
    lowest_bit,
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
    box_edges,
    child_totals,
    leaf_totals,
    leaves_on_a_rim,
)
from .ordering import ROW, map_queries


class Path(NamedTuple):
    """For each level of the walk's path: bitmasks of children, and the first child's number."""

    unvisited: Indices
    inside: Indices
    first_child: Indices


@jit(inline=True)
def _farthest_totals(metric: Metric, tree: Tree, node: int, query: Floats) -> Vector:
    totals = zeros(np.float64, FANOUT)
    for feature in range(len(query)):
        low, high = box_edges(tree, node, feature)
        x = splat(totals, fetch(query, feature))
        totals = metric.accumulate(totals, x, where(x - low > high - x, low, high), feature)
    return totals


@jit(inline=True)
def _write_leaf(
    metric: Metric,
    tree: Tree,
    first: int,
    wanted: int,
    totals: Floats,
    found: Neighbourhoods,
    end: int,
) -> None:
    for i in range(0, LEAF, lanes(totals)):
        some = wanted >> i & first_bits(lanes(totals))
        rows = load_as(splat(found.indices, 0), tree.order, first + i)
        store(found.indices, end, compress(rows, some), count_bits(some))
        if len(found.distances):
            distances = metric.finish(compress(load(totals, i), some))
            store(found.distances, end, distances, count_bits(some))
        end += count_bits(some)


@jit(inline=True)
def _search(
    metric: Metric,
    tree: Tree,
    query: Floats,
    reach: float,
    found: Neighbourhoods,
    end: int,
    path: Path,
    scratch: Floats,
) -> int:
    """Write the query's neighbours from `end`, if `found` has room for any. Return the new end."""
    level, node, position, is_inside = -1, 0, 0, False
    while True:
        span = LEAF << FANOUT_BITS * (tree.height - 1 - level)
        first = position * span
        if is_inside:
            count = min(span, tree.n_points - first)
            for i in range(count if len(found.indices) else 0):
                put(found.indices, end + i, fetch(tree.order, first + i))
            end += count
        elif span == LEAF:
            totals = leaf_totals(metric, tree, first, query)
            wanted = bitmask(totals <= reach)
            if len(found.indices) and wanted:
                store(scratch, 0, totals)
                _write_leaf(metric, tree, first, wanted, scratch, found, end)
            end += count_bits(wanted)
        else:
            level, position = level + 1, position << FANOUT_BITS
            put(path.unvisited, level, bitmask(child_totals(metric, tree, node, query) <= reach))
            put(path.first_child, level, fetch(tree.links, 2 * node + FIRST_CHILD))
            # A box that lies wholly within reach is taken unseen, unless distances are wanted.
            if not len(found.distances):
                put(
                    path.inside,
                    level,
                    bitmask(_farthest_totals(metric, tree, node, query) <= reach),
                )
        while not fetch(path.unvisited, level):
            level, position = level - 1, position >> FANOUT_BITS
            if level < 0:
                return end
        slot = lowest_bit(fetch(path.unvisited, level))
        put(path.unvisited, level, fetch(path.unvisited, level) ^ 1 << slot)
        node, position = fetch(path.first_child, level) + slot, position & -FANOUT | slot
        is_inside = fetch(path.inside, level) >> slot & 1 == 1


@jit
def _search_all(
    metric: Metric,
    tree: Tree,
    queries: Floats,
    reaches: Floats,
    visits: Indices,
    found: Neighbourhoods,
    levels: Indices,
    scratch: Floats,
) -> None:
    path = Path(levels[0], levels[1], levels[2])
    for i in range(len(visits)):
        row = fetch(visits, 2 * i + ROW)
        reach = fetch(reaches, min(row, len(reaches) - 1))
        start = fetch(found.starts, row) if len(found.indices) else 0
        end = _search(metric, tree, queries[row], reach, found, start, path, scratch)
        if not len(found.indices):
            put(found.starts, row + 1, end)


def within(
    metric: Metric, tree: Tree, queries: Floats, reaches: Floats, found: Neighbourhoods
) -> None:
    """Fill `found`, in tree order. With no room for indices, put the counts in `starts[1:]`.

    `reaches` is `largest_totals` of one radius, or of one for each query.
    """

    def search(visits: Indices) -> None:
        levels = np.zeros((3, tree.height), np.int64)
        _search_all(metric, tree, queries, reaches, visits, found, levels, np.empty(LEAF))

    # Before the count nothing is known of the neighbours, and a low guess would make blocks long.
    depth, n_found = len(tree.columns), len(found.indices) / len(queries) or tree.n_points**0.5
    map_queries(search, tree, queries, leaves_on_a_rim(tree) * (10 + 2 * depth) + 2 * n_found)
