"""Each point's cheapest partner, by KD-tree or on the tile.

Every point has a tag, and a `Pricing` turns a metric's total and two tags into a cost. A box has
a tag too, under which it costs no more than any point inside it. Points are numbered in the
tree's own order.
"""

import math
from typing import NamedTuple, Protocol

import numpy as np

from ..distances import Metric
from ..kdtree import (
    FANOUT,
    FANOUT_BITS,
    FIRST_CHILD,
    LEAF,
    N_CHILDREN,
    Tree,
    child_totals,
    leaf_totals,
)
from ..runtime import Floats, Indices, aligned_empty, jit, map_blocks
from ..simd import (
    TILE_REGISTERS,
    TILE_ROWS,
    Vector,
    bitmask,
    copy_transposed,
    fetch,
    iota,
    lane_min,
    lanes,
    load_as,
    lowest_bit,
    minimum,
    put,
    registers,
    store,
    tile,
    tile_width,
    where,
    zeros,
)

UNKNOWN = -1
# Finite, so that whatever is absent, at infinity, never ties with it.
UNBOUNDED = float(np.finfo(np.float64).max)
# Enough to pay for packing each panel.
QUERIES_A_BLOCK = 16 * TILE_ROWS


class Pricing(Protocol):
    def price(self, totals: Vector, own_tag: float, tags: Vector) -> Vector: ...

    def box_tag(self, tags: Vector) -> float: ...


class Partner(NamedTuple):
    cost: float
    slot: int


class TaggedTree(NamedTuple):
    tree: Tree
    points: Floats
    tags: Floats
    """Padded to whole leaves."""
    box_tags: Floats
    """For each node, and then each leaf."""


class Stack(NamedTuple):
    """Boxes still to visit, and the least that each can cost."""

    boxes: Indices
    floors: Floats


def empty_stack(tree: Tree) -> Stack:
    room = (tree.height + 1) * FANOUT  # The last stretch is scratch.
    return Stack(np.empty(room, np.int64), np.empty(room))


@jit(inline=True)
def cheaper(best: Partner, costs: Vector, first: int, own: int) -> Partner:
    """The better of `best` and the slots from `first`.

    Ties go to the next slot after `own`, so that equal points form pairs, not one star.
    """
    costs = where(iota(costs) == own - first, math.inf, costs)
    least = lane_min(costs)
    tied = bitmask(costs == least)
    later = tied & (-1 << min(max(own - first, 0), lanes(costs)))
    slot = first + lowest_bit(later if later else tied)
    is_next = np.uint64(slot - own) < np.uint64(best.slot - own)
    return Partner(least, slot) if (least < best.cost) | ((least == best.cost) & is_next) else best


@jit(inline=True)
def _summary(pricing: Pricing, like: Vector, tags: Floats, first: int, count: int) -> float:
    return pricing.box_tag(
        where(iota(like) < count, load_as(like, tags, first), fetch(tags, first))
    )


@jit(inline=True)
def tag_box(pricing: Pricing, tagged: TaggedTree, box: int) -> None:
    """Set the tag of a leaf from its points, or of a node from its children."""
    links = tagged.tree.links
    if box >= len(links):
        first = (box - len(links)) * LEAF
        count = tagged.tree.n_points - first
        tag = _summary(pricing, zeros(np.float64, LEAF), tagged.tags, first, count)
    else:
        first, count = fetch(links, 2 * box + FIRST_CHILD), fetch(links, 2 * box + N_CHILDREN)
        tag = _summary(pricing, zeros(np.float64, FANOUT), tagged.box_tags, first, count)
    put(tagged.box_tags, box, tag)


@jit(compact=True)
def tag_boxes(pricing: Pricing, tagged: TaggedTree) -> None:
    for box in range(len(tagged.tree.lowest_rows) - 1, -1, -1):
        tag_box(pricing, tagged, box)


def untagged(tree: Tree, points: Floats) -> TaggedTree:
    return TaggedTree(
        tree, points, np.zeros(len(tree.order)), np.zeros(len(tree.lowest_rows) + FANOUT)
    )


@jit(inline=True)
def slot_towards(tree: Tree, level: int, leaf: int) -> int:
    """Which child holds `leaf`, in its ancestor at `level` from the root."""
    return leaf >> FANOUT_BITS * (tree.height - 1 - level) & FANOUT - 1


@jit(inline=True)
def _push(stack: Stack, size: int, first_child: int, floors: Vector, bound: float) -> int:
    """Add the children that could beat `bound`, with the cheapest on top."""
    wanted, bottom, spare = bitmask(floors < bound), size, len(stack.floors) - FANOUT
    store(stack.floors, spare, floors)
    while wanted:
        slot, at = lowest_bit(wanted), size
        floor = fetch(stack.floors, spare + slot)
        while at > bottom and fetch(stack.floors, at - 1) < floor:
            put(stack.floors, at, fetch(stack.floors, at - 1))
            put(stack.boxes, at, fetch(stack.boxes, at - 1))
            at -= 1
        put(stack.floors, at, floor)
        put(stack.boxes, at, first_child + slot)
        wanted &= wanted - 1
        size += 1
    return size


@jit(inline=True)
def _child_floors(
    metric: Metric, pricing: Pricing, tagged: TaggedTree, node: int, own: int
) -> Vector:
    totals = child_totals(metric, tagged.tree, node, tagged.points[own])
    tags = load_as(totals, tagged.box_tags, fetch(tagged.tree.links, 2 * node + FIRST_CHILD))
    return pricing.price(totals, fetch(tagged.tags, own), tags)


@jit(inline=True)
def _visit_leaf(
    metric: Metric, pricing: Pricing, tagged: TaggedTree, leaf: int, own: int, best: Partner
) -> Partner:
    totals = leaf_totals(metric, tagged.tree, leaf * LEAF, tagged.points[own])
    costs = pricing.price(
        totals, fetch(tagged.tags, own), load_as(totals, tagged.tags, leaf * LEAF)
    )
    return cheaper(best, costs, leaf * LEAF, own) if bitmask(costs <= best.cost) else best


@jit(inline=True)
def search_tree(
    metric: Metric, pricing: Pricing, tagged: TaggedTree, own: int, bound: float, stack: Stack
) -> Partner:
    """The cheapest partner. If none costs less than `bound`, perhaps just UNKNOWN and a floor."""
    tree, node, size = tagged.tree, 0, 0
    best = _visit_leaf(metric, pricing, tagged, own // LEAF, own, Partner(UNBOUNDED, UNKNOWN))
    unvisited = zeros(np.float64, FANOUT) + math.inf
    for level in range(tree.height):
        slot, first_child = (
            slot_towards(tree, level, own // LEAF),
            fetch(tree.links, 2 * node + FIRST_CHILD),
        )
        floors = _child_floors(metric, pricing, tagged, node, own)
        floors = where(iota(floors) == slot, math.inf, floors)
        size = _push(stack, size, first_child, floors, min(bound, best.cost))
        unvisited = minimum(unvisited, where(floors < bound, math.inf, floors))
        node = first_child + slot
    while size > 0:
        size -= 1
        node = fetch(stack.boxes, size)
        if fetch(stack.floors, size) >= best.cost:
            continue
        if node >= len(tree.links):
            best = _visit_leaf(metric, pricing, tagged, node - len(tree.links), own, best)
        else:
            floors = _child_floors(metric, pricing, tagged, node, own)
            first_child = fetch(tree.links, 2 * node + FIRST_CHILD)
            size = _push(stack, size, first_child, floors, min(bound, best.cost))
            unvisited = minimum(unvisited, where(floors < bound, math.inf, floors))
    floor = lane_min(unvisited)
    return best if best.cost <= floor else Partner(floor, UNKNOWN)


@jit(inline=True)
def _listed_starts(queries: Indices, i: int, depth: int) -> tuple[int, int, int, int, int, int]:
    last = len(queries) - 1
    return (
        fetch(queries, i) * depth,
        fetch(queries, min(i + 1, last)) * depth,
        fetch(queries, min(i + 2, last)) * depth,
        fetch(queries, min(i + 3, last)) * depth,
        fetch(queries, min(i + 4, last)) * depth,
        fetch(queries, min(i + 5, last)) * depth,
    )


@jit(compact=True)
def _scan(
    metric: Metric,
    pricing: Pricing,
    points: Floats,
    tags: Floats,
    queries: Indices,
    partners: Indices,
    costs: Floats,
    panel: Floats,
) -> None:
    zero = registers(panel, TILE_REGISTERS)
    depth, width = points.shape[1], lanes(zero)
    for at in range(0, len(points) if len(queries) else 0, width):
        count = min(width, len(points) - at)
        copy_transposed(points, at * depth, count, depth, panel, 0)
        initial, others = where(iota(zero) < count, zero, math.inf), load_as(zero, tags, at, count)
        for i in range(0, len(queries), TILE_ROWS):
            totals = tile(
                metric,
                initial,
                points,
                _listed_starts(queries, i, depth),
                1,
                panel,
                0,
                width,
                depth,
            )
            for r in range(min(TILE_ROWS, len(queries) - i)):
                own = fetch(queries, i + r)
                prices = pricing.price(totals[r], fetch(tags, own), others)
                if bitmask(prices <= fetch(costs, own)):
                    best = cheaper(
                        Partner(fetch(costs, own), fetch(partners, own)), prices, at, own
                    )
                    put(costs, own, best.cost)
                    put(partners, own, best.slot)


def search_all(
    metric: Metric,
    pricing: Pricing,
    points: Floats,
    tags: Floats,
    queries: Indices,
    partners: Indices,
    costs: Floats,
) -> None:
    """Fill in the partner and cost of each query, by measuring every pair."""
    n, depth = points.shape
    costs[queries] = UNBOUNDED

    def scan(start: int, stop: int) -> None:
        panel = aligned_empty((depth, tile_width(np.float64)), np.float64)
        panel.fill(0)
        _scan(metric, pricing, points, tags, queries[start:stop], partners, costs, panel)

    map_blocks(scan, len(queries), n * (depth + 8) / 50, multiple=QUERIES_A_BLOCK)
