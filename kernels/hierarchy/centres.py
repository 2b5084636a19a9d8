"""Ward, centroid and median linkage from the clusters' centres, in linear memory.

Ward's cost for clusters of sizes m and n is 2mn / (m + n) times the squared distance between
their means: that distance over the sum of the tags 1 / 2m and 1 / 2n. The other two linkages cost
the squared distance itself, so all their tags are 1 / 2.

Each stage builds a new tree. Between single merges centres move in place, and boxes are refitted.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..distances import SquaredEuclidean
from ..kdtree import FANOUT, FIRST_CHILD, LEAF, box_edges, build
from ..runtime import Floats, Indices, jit, map_blocks, readonly, strategy
from ..simd import Vector, fetch, lane_max, lane_min, load_as, put, where, zeros
from .merging import Clusters, Geometry, Log, Merges, Method, agglomerate, logged
from .search import (
    UNBOUNDED,
    UNKNOWN,
    Partner,
    Stack,
    TaggedTree,
    empty_stack,
    search_all,
    search_tree,
    slot_towards,
    tag_box,
    tag_boxes,
    untagged,
)


@strategy
class BySize(NamedTuple):
    def price(self, totals: Vector, own_tag: float, tags: Vector) -> Vector:
        return totals / (tags + own_tag)

    def box_tag(self, tags: Vector) -> float:
        return float(lane_max(tags))


BY_SIZE, SQUARES = BySize(), SquaredEuclidean()


@jit(compact=True)
def _cheapest(tagged: TaggedTree, slot: int, stack: Stack) -> tuple[float, int]:
    found = search_tree(SQUARES, BY_SIZE, tagged, slot, UNBOUNDED, stack)
    return found.cost, found.slot


@jit(compact=True)
def _search(tagged: TaggedTree, queries: Indices, clusters: Clusters, stack: Stack) -> None:
    for slot in queries:
        found = Partner(*_cheapest(tagged, slot, stack))
        put(clusters.partners, slot, found.slot)
        put(clusters.costs, slot, found.cost)


@jit(compact=True)
def _move_centres(centres: Floats, log: Log, start: int, stop: int) -> None:
    depth = centres.shape[1]
    for step in range(start, stop):
        kept, gone, kept_size, gone_size = logged(log, step)
        share = gone_size / (kept_size + gone_size)
        for feature in range(depth):
            x, y = fetch(centres, kept * depth + feature), fetch(centres, gone * depth + feature)
            put(centres, kept * depth + feature, x + share * (y - x))


@jit(inline=True)
def _edges(tagged: TaggedTree, box: int, feature: int) -> tuple[float, float]:
    """Of what a box holds now. A vacant slot lies at infinity."""
    tree = tagged.tree
    if box < len(tree.links):
        lows, highs = box_edges(tree, box, feature)
        return lane_min(lows), lane_max(highs)
    at = feature * tree.columns.shape[1] + (box - len(tree.links)) * LEAF
    values = load_as(zeros(np.float64, LEAF), tree.columns, at)
    return lane_min(values), lane_max(where(values < math.inf, values, -math.inf))


@jit(compact=True)
def _refit(tagged: TaggedTree, leaf: int, path: Indices) -> None:
    """Fit the boxes and tags above a leaf, as far up as any changes."""
    tree, depth, box = tagged.tree, len(tagged.tree.columns), 0
    for level in range(tree.height):
        put(path, level, box)
        box = fetch(tree.links, 2 * box + FIRST_CHILD) + slot_towards(tree, level, leaf)
    for level in range(tree.height - 1, -1, -1):
        old_tag = fetch(tagged.box_tags, box)
        tag_box(BY_SIZE, tagged, box)
        has_changed, parent = fetch(tagged.box_tags, box) != old_tag, fetch(path, level)
        for feature in range(depth):
            at = (parent * depth + feature) * 2 * FANOUT + slot_towards(tree, level, leaf)
            low, high = _edges(tagged, box, feature)
            has_changed |= (low != fetch(tree.boxes, at)) | (high != fetch(tree.boxes, at + FANOUT))
            put(tree.boxes, at, low)
            put(tree.boxes, at + FANOUT, high)
        if not has_changed:
            return
        box = parent


@strategy
class MovingCentres(NamedTuple):
    method: int
    tagged: TaggedTree
    stack: Stack

    def cheapest(self, slot: int, log: Log, n_steps: int) -> Partner:
        return Partner(*_cheapest(self.tagged, slot, self.stack))

    def merge(self, log: Log, step: int) -> None:
        tagged, (kept, gone, kept_size, gone_size) = self.tagged, logged(log, step)
        _move_centres(tagged.points, log, step, step + 1)
        depth, stride = tagged.tree.columns.shape
        for feature in range(depth):
            put(
                tagged.tree.columns,
                feature * stride + kept,
                fetch(tagged.points, kept * depth + feature),
            )
            put(tagged.tree.columns, feature * stride + gone, math.inf)
        if self.method == Method.WARD:
            put(tagged.tags, kept, 0.5 / (kept_size + gone_size))
            put(tagged.tags, gone, 0)
        _refit(tagged, kept // LEAF, self.stack.boxes)
        if gone // LEAF != kept // LEAF:
            _refit(tagged, gone // LEAF, self.stack.boxes)


class CentreStages:
    def __init__(self, method: Method, centres: Floats, tree_prunes: bool) -> None:
        self._method, self._centres, self._tree_prunes = method, centres, tree_prunes
        self._n_searched = 0

    def round_pays(self, n_pairs: int, n_clusters: int) -> bool:
        """It must cover a new tree, and the searches of all who chose one popular partner."""
        least = n_clusters / 16 + 100 if self._tree_prunes else n_clusters / 256
        return n_pairs > max(least, self._n_searched / 40)

    def geometry(self, clusters: Clusters) -> tuple[Geometry, float]:
        tagged = self._tagged
        return MovingCentres(
            int(self._method), tagged, empty_stack(tagged.tree)
        ), self._nanoseconds()

    def follow_round(self, clusters: Clusters, log: Log, first: int, stop: int) -> bool:
        """After so many moves, a new tree is quicker than refitting the old."""
        _move_centres(self._centres, log, first, stop)
        return False

    def close_up(self, clusters: Clusters, log: Log) -> Clusters:
        alive = np.flatnonzero(clusters.sizes > 0)
        n, centres = len(alive), self._centres.take(alive, axis=0)
        tree = build(readonly(centres), readonly(np.ones(centres.shape[1])))
        tree.columns[:, n:] = np.inf
        clusters, self._centres = (
            clusters.select(alive.take(tree.order[:n])),
            centres.take(tree.order[:n], axis=0),
        )
        self._tagged = untagged(tree, self._centres)
        self._tagged.tags[:n] = 0.5 / clusters.sizes if self._method == Method.WARD else 0.5
        tag_boxes(BY_SIZE, self._tagged)
        self._find_partners(clusters)
        return clusters

    def _find_partners(self, clusters: Clusters) -> None:
        tagged, queries = self._tagged, np.flatnonzero(clusters.partners == UNKNOWN)
        self._n_searched = len(queries)

        def search(start: int, stop: int) -> None:
            _search(tagged, queries[start:stop], clusters, empty_stack(tagged.tree))

        if self._tree_prunes:
            map_blocks(search, len(queries), self._nanoseconds())
        else:
            points = readonly(self._centres)
            search_all(
                SQUARES, BY_SIZE, points, tagged.tags, queries, clusters.partners, clusters.costs
            )

    def _nanoseconds(self) -> float:
        n, depth = self._centres.shape
        return float(50 + min(n * depth / 8, 5 * depth**3 if self._tree_prunes else math.inf))


def merge_centres(
    method: Method, points: Floats, tree_prunes: bool, report: Callable[[int], None]
) -> Merges:
    """Heights are squared. Unless `tree_prunes`, rounds measure every pair on the tile."""
    # Means round less near the origin, and this shift makes no coordinate larger.
    by_feature = np.ascontiguousarray(points.T)
    centres = points - np.clip(0, by_feature.min(axis=1), by_feature.max(axis=1))
    return agglomerate(CentreStages(method, centres, tree_prunes), method, len(points), report)
