"""The nodes on the way from a root to each of some leaves."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..runtime import Array, Indices, jit, map_blocks, readonly
from ..simd import fetch, put
from .layout import Tree

PARENT, DEPTH = range(2)


@jit(compact=True)
def _fill_lineage(nodes: Array, lineage: Indices) -> None:
    lineage[0, PARENT], lineage[0, DEPTH] = -1, 0
    for number in range(len(nodes)):
        left = number + nodes[number]["jump"]
        for child in range(left, left + 2 * (left > number)):
            lineage[child, PARENT], lineage[child, DEPTH] = number, lineage[number, DEPTH] + 1


def lineage_of(tree: Tree) -> Indices:
    """A row for each node, with its parent, or -1, and its depth."""
    lineage = np.empty((len(tree.nodes), 2), np.int32)
    _fill_lineage(readonly(tree.nodes), lineage)
    return lineage


@jit(compact=True)
def _fill_paths(
    start: int,
    stop: int,
    lineage: Indices,
    roots: Indices,
    leaves: Indices,
    starts: Indices,
    visited: Indices,
) -> None:
    for row in range(start, stop):
        at = fetch(starts, row + 1)
        for tree in range(leaves.shape[1] - 1, -1, -1):
            root, node = fetch(roots, tree), leaves[row, tree]
            for _ in range(fetch(lineage, 2 * (root + node) + DEPTH) + 1):
                at -= 1
                put(visited, at, root + node)
                node = fetch(lineage, 2 * (root + node) + PARENT)


def paths_to(leaves: Indices, lineages: Sequence[Indices]) -> tuple[Indices, Indices, Indices]:
    """Each row's nodes, numbered across the trees, as CSR's indices and starts; and the roots.

    `leaves` has a column for each tree. The roots end with the number of nodes.
    """
    roots = np.cumsum([0, *map(len, lineages)])
    lineage = lineages[0] if len(lineages) == 1 else np.concatenate(lineages)
    depths = lineage.take(2 * (leaves + roots[:-1]) + DEPTH)
    lengths = depths.sum(axis=1, dtype=np.int64) + len(lineages)
    index: Any = np.int32 if max(total := int(lengths.sum()), roots[-1]) < 2**31 else np.int64
    starts, visited = np.zeros(len(leaves) + 1, index), np.empty(total, index)
    lengths.cumsum(out=starts[1:])
    arrays = lineage, roots, leaves, starts, visited
    map_blocks(
        lambda start, stop: _fill_paths(start, stop, *arrays), len(leaves), 2 * total / len(leaves)
    )
    return visited, starts, roots
