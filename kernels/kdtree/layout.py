"""How the tree is stored, and the two vector steps that every search is made of.

Points are split at medians into leaves of 32, and stored by coordinate in leaf order. Three
levels of splits make one node of eight children, whose tight boxes are also stored by coordinate.
So one vector pass measures a whole leaf, or all the children of a node.

Searches work in float64 whatever the tree holds. A box's total comes from the same operations as
a point's, on gaps that are no larger, so it is a true lower bound even after rounding.
"""

import math
from typing import NamedTuple

import numpy as np

from ..distances import Metric
from ..runtime import Floats, Indices, jit
from ..simd import Vector, fetch, iota, load_as, maximum, minimum, splat, where, zeros

LEAF = 32
FANOUT_BITS = 3
FANOUT = 1 << FANOUT_BITS
MAX_POINTS = 2**31 - 2 * LEAF

# The columns of `Tree.links`.
FIRST_CHILD, N_CHILDREN = 0, 1


class Tree(NamedTuple):
    """Nodes are numbered from the root, level by level. The leaves follow them."""

    n_points: int
    height: int
    """The levels of nodes above the leaves."""
    columns: Floats
    """(features, padded points), in leaf order."""
    order: Indices
    """The original row of each column. It rises within a leaf."""
    boxes: Floats
    """(nodes, features, 2, FANOUT): the children's lower and upper edges."""
    links: Indices
    """(nodes, 2)."""
    lowest_rows: Indices
    """The lowest original row under each node and leaf, which settles ties without a visit."""
    split_features: Indices
    """By leaf, the split that has that leaf first on its upper side."""
    split_values: Floats


@jit(inline=True)
def child_totals(metric: Metric, tree: Tree, node: int, query: Floats) -> Vector:
    """The least total from the query to each child's box. Infinite where there is no child."""
    totals = zeros(np.float64, FANOUT)
    for feature in range(len(query)):
        low, high = box_edges(tree, node, feature)
        x = splat(totals, fetch(query, feature))
        totals = metric.accumulate(totals, x, minimum(maximum(x, low), high), feature)
    return where(iota(totals) < fetch(tree.links, 2 * node + N_CHILDREN), totals, math.inf)


@jit(inline=True)
def box_edges(tree: Tree, node: int, feature: int) -> tuple[Vector, Vector]:
    like, at = zeros(np.float64, FANOUT), (node * len(tree.columns) + feature) * 2 * FANOUT
    return load_as(like, tree.boxes, at), load_as(like, tree.boxes, at + FANOUT)


@jit(inline=True)
def leaf_totals(metric: Metric, tree: Tree, first: int, query: Floats) -> Vector:
    """The total from the query to each point of the leaf that starts at column `first`."""
    totals = zeros(np.float64, LEAF)
    for feature in range(len(query)):
        points = load_as(totals, tree.columns, feature * tree.columns.shape[1] + first)
        totals = metric.accumulate(totals, splat(totals, fetch(query, feature)), points, feature)
    if first + LEAF > tree.n_points:
        return where(iota(totals) < tree.n_points - first, totals, math.inf)
    return totals


def leaves_on_a_rim(tree: Tree) -> float:
    """About how many the surface of a small ball crosses. They double with every two features."""
    return float(min(len(tree.split_values), 2 ** (min(len(tree.columns), 60) / 2)))


def original_points(tree: Tree) -> Floats:
    points = np.empty((tree.n_points, len(tree.columns)), tree.columns.dtype)
    points[tree.order[: tree.n_points]] = tree.columns[:, : tree.n_points].T
    return points
