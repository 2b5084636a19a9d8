"""Single linkage is the minimum spanning tree, which Boruvka's algorithm finds in rounds.

In a round each component takes its shortest edge to another, which halves their number. Ties need
no rule: a cycle of such edges is all of one length, so any edge of it may be dropped.

Each point remembers its nearest foreign point. When that joins its component, the old total stays
as a floor, and the point searches again only if the floor is below its component's best edge.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from ..distances import Metric
from ..kdtree import Tree
from ..primitives import find_root, unite
from ..runtime import Floats, Indices, jit, map_blocks, readonly, strategy
from ..simd import (
    Vector,
    fetch,
    lane,
    lane_max,
    lane_min,
    lanes,
    load,
    put,
    splat,
    store,
    where,
    zeros,
)
from .merging import Merges
from .search import (
    UNBOUNDED,
    UNKNOWN,
    Stack,
    TaggedTree,
    empty_stack,
    search_all,
    search_tree,
    tag_boxes,
    untagged,
)

MIXED = -1.0
# How many components' best edges a block of searches keeps track of.
REMEMBERED = 256


@strategy
class Foreign(NamedTuple):
    """A tag is a component, and only other components are in reach."""

    def price(self, totals: Vector, own_tag: float, tags: Vector) -> Vector:
        return where(tags == own_tag, math.inf, totals)

    def box_tag(self, tags: Vector) -> float:
        return lane_min(tags) if lane_min(tags) == lane_max(tags) else MIXED


FOREIGN = Foreign()


class Forest(NamedTuple):
    """By point. Components are numbered from 0 afresh in each round."""

    components: Floats
    partners: Indices
    totals: Floats
    """To the partner, or a floor if that is UNKNOWN."""
    n_used: Indices
    """How many of its listed neighbours the point has been through."""


class Exits(NamedTuple):
    """By component: the shortest known edge that leaves it, and the point it leaves from."""

    totals: Floats
    points: Indices


@jit(inline=True)
def _total(metric: Metric, points: Floats, a: int, b: int) -> float:
    total, depth = zeros(np.float64, 2), points.shape[1]
    for feature in range(depth):
        x, y = fetch(points, a * depth + feature), fetch(points, b * depth + feature)
        total = metric.accumulate(total, splat(total, x), splat(total, y), feature)
    return float(lane(total, 0))


@jit(compact=True)
def _consult_lists(
    metric: Metric, points: Floats, lists: Indices, forest: Forest, start: int, stop: int
) -> None:
    """Give each point without a partner its first foreign neighbour, or the last as a floor."""
    k = lists.shape[1]
    for point in range(start, stop):
        if fetch(forest.partners, point) != UNKNOWN or fetch(forest.n_used, point) == k:
            continue
        for used in range(fetch(forest.n_used, point), k):
            other = fetch(lists, point * k + used)
            put(forest.n_used, point, used + 1)
            if fetch(forest.components, other) != fetch(forest.components, point):
                put(forest.partners, point, other)
                break
        put(forest.totals, point, _total(metric, points, point, other))


@jit(compact=True)
def _note_exits(forest: Forest, exits: Exits) -> None:
    for point in range(len(forest.partners)):
        component, total = int(fetch(forest.components, point)), fetch(forest.totals, point)
        if (fetch(forest.partners, point) != UNKNOWN) & (total < fetch(exits.totals, component)):
            put(exits.totals, component, total)
            put(exits.points, component, point)


@jit(compact=True)
def _list_hopefuls(forest: Forest, exits: Exits, hopefuls: Indices) -> int:
    """The points that might have a shorter edge than their component knows of."""
    count = 0
    for point in range(len(forest.partners)):
        shortest = fetch(exits.totals, int(fetch(forest.components, point)))
        put(hopefuls, count, point)
        count += fetch(forest.totals, point) < shortest
    return count


@jit(compact=True)
def _search(
    metric: Metric,
    tagged: TaggedTree,
    queries: Indices,
    forest: Forest,
    exits: Exits,
    stack: Stack,
    recent: Floats,
) -> None:
    """`recent` holds pairs of a component and its best edge in this block, to tighten bounds."""
    for point in queries:
        component = int(fetch(forest.components, point))
        at, bound = 2 * (component % REMEMBERED), fetch(exits.totals, component)
        if fetch(recent, at) == component:
            bound = fetch(recent, at + 1)
        if fetch(forest.totals, point) < bound:
            found = search_tree(metric, FOREIGN, tagged, point, bound, stack)
            put(forest.totals, point, found.cost)
            put(forest.partners, point, found.slot)
            put(recent, at, component)
            put(recent, at + 1, min(bound, found.cost))


@jit(compact=True)
def _join(
    forest: Forest, exits: Exits, resting: int, parents: Indices, edges: Merges, at: int
) -> int:
    """Take the exits, list them from `at`, and return how many are then listed."""
    for component in range(len(parents)):
        if component != resting:
            point = fetch(exits.points, component)
            partner = fetch(forest.partners, point)
            if unite(parents, component, int(fetch(forest.components, partner))):
                put(edges.pairs, 2 * at, point)
                put(edges.pairs, 2 * at + 1, partner)
                put(edges.heights, at, fetch(exits.totals, component))
                at += 1
    return at


@jit(compact=True)
def _renumber(forest: Forest, parents: Indices, numbers: Indices, sizes: Indices) -> None:
    """Number the joined components, count their points, and forget partners now inside."""
    count = 0
    for component in range(len(parents)):
        root = find_root(parents, component)
        put(numbers, component, count if root == component else fetch(numbers, root))
        count += root == component
    for point in range(len(forest.partners)):
        number = fetch(numbers, int(fetch(forest.components, point)))
        put(forest.components, point, number)
        put(sizes, number, fetch(sizes, number) + 1)
    for point in range(len(forest.partners)):
        partner = fetch(forest.partners, point)
        is_inside = fetch(forest.components, max(partner, 0)) == fetch(forest.components, point)
        put(forest.partners, point, UNKNOWN if is_inside else partner)


@jit(compact=True)
def _finish(metric: Metric, totals: Floats) -> None:
    for at in range(0, len(totals), lanes(totals)):
        store(totals, at, metric.finish(load(totals, at, len(totals) - at)), len(totals) - at)


def _search_by_tree(
    metric: Metric, tagged: TaggedTree, queries: Indices, forest: Forest, exits: Exits
) -> None:
    def search(start: int, stop: int) -> None:
        stack, recent = empty_stack(tagged.tree), np.full(2 * REMEMBERED, MIXED)
        _search(metric, tagged, queries[start:stop], forest, exits, stack, recent)

    tag_boxes(FOREIGN, tagged)
    map_blocks(search, len(queries), min(5 * tagged.points.shape[1] ** 3, 5000))


def _boruvka(
    metric: Metric, points: Floats, tree: Tree | None, lists: Indices, report: Callable[[int], None]
) -> Merges:
    n, depth = points.shape
    tagged = None if tree is None else untagged(tree, points)
    components = np.empty(n) if tagged is None else tagged.tags[:n]
    components[:] = np.arange(n)
    forest = Forest(components, np.full(n, UNKNOWN), np.zeros(n), np.zeros(n, np.int8))
    edges, hopefuls = Merges(np.empty((n - 1, 2), np.int64), np.empty(n - 1)), np.empty(n, np.int64)
    n_components, largest = n, 0
    while n_components > 1:
        if lists.size:
            map_blocks(partial(_consult_lists, metric, points, lists, forest), n, 5 + depth / 2)
        exits = Exits(np.full(n_components, UNBOUNDED), np.empty(n_components, np.int64))
        exits.totals[largest] = 0  # The largest rests: the others do as well, at less cost.
        _note_exits(forest, exits)
        queries = hopefuls[: _list_hopefuls(forest, exits, hopefuls)]
        if tagged is None:
            search_all(metric, FOREIGN, points, components, queries, forest.partners, forest.totals)
        else:
            _search_by_tree(metric, tagged, queries, forest, exits)
        _note_exits(forest, exits)
        parents = np.arange(n_components)
        sizes = np.zeros(
            n - _join(forest, exits, largest, parents, edges, n - n_components), np.int64
        )
        _renumber(forest, parents, np.empty_like(parents), sizes)
        report(n_components - len(sizes))
        n_components, largest = len(sizes), int(sizes.argmax())
    _finish(metric, edges.heights)
    return edges


def spanning_tree(
    metric: Metric, points: Floats, tree: Tree | None, lists: Indices, report: Callable[[int], None]
) -> Merges:
    """The edges, in no order. `lists` has none or more of each point's nearest neighbours."""
    if tree is None:
        return _boruvka(metric, points, None, lists, report)
    rows = tree.order[: len(points)].astype(np.int64)
    if lists.size:
        slots = np.empty_like(rows)
        slots[rows] = np.arange(len(rows))
        lists = slots.take(lists.take(rows, axis=0))
    edges = _boruvka(metric, readonly(points.take(rows, axis=0)), tree, lists, report)
    return Merges(rows.take(edges.pairs), edges.heights)
