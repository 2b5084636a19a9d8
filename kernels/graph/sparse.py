"""Sparse undirected graphs, in compressed rows that list each edge from both its ends.

No edge is a loop. One that is listed several times has the sum of their weights.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from ..primitives import find_root, unite
from ..runtime import Floats, Indices, jit, map_blocks
from ..simd import fetch, fma, load_as, put, store, zeros
from .blocks import WIDTH


class SparseGraph(NamedTuple):
    starts: Indices
    """int64."""
    neighbours: Indices
    """int32."""
    weights: Floats
    """Positive, float64."""

    @property
    def n_nodes(self) -> int:
        return len(self.starts) - 1

    def degrees(self) -> Floats:
        degrees = np.empty(self.n_nodes)
        _sum_rows(self, degrees)
        return degrees

    def components(self) -> Indices:
        """Each node's component, numbered in order of their lowest nodes."""
        parents = np.arange(self.n_nodes, dtype=np.int32)
        _unite_ends(self, parents)
        return _numbered(parents)


def _numbered(parents: Indices) -> Indices:
    _point_at_roots(parents)
    numbers: Indices = np.cumsum(parents == np.arange(len(parents))) - 1
    return numbers.take(parents)


@jit(compact=True)
def _unite_ends(graph: SparseGraph, parents: Indices) -> None:
    for node in range(len(parents)):
        for edge in range(fetch(graph.starts, node), fetch(graph.starts, node + 1)):
            other = fetch(graph.neighbours, edge)
            if fetch(parents, other) != fetch(parents, node):
                unite(parents, node, other)


@jit(compact=True)
def _point_at_roots(parents: Indices) -> None:
    for node in range(len(parents)):
        put(parents, node, find_root(parents, node))


@jit(compact=True)
def _unite_some(pairs: Indices, parents: Indices, n_unions: int) -> None:
    for i in range(len(pairs)):
        if n_unions > 0:
            n_unions -= unite(parents, fetch(pairs, 2 * i), fetch(pairs, 2 * i + 1))


def join_components(components: Indices, links: Indices, n_groups: int) -> Indices:
    """Each node's group, once the first of these pairs of nodes have joined enough components."""
    parents = np.arange(components.max() + 1, dtype=np.int32)
    _unite_some(components.take(links), parents, len(parents) - n_groups)
    return _numbered(parents).take(components)


@jit(compact=True)
def _list_both_ways(lists: Indices, starts: Indices, neighbours: Indices) -> None:
    """Find where each row ends, then fill it backwards, which leaves where it starts."""
    n, k = lists.shape
    for node in range(n):
        for at in range(node * k, node * k + k):
            other = fetch(lists, at)
            put(starts, other, fetch(starts, other) + (other != node))
            put(starts, node, fetch(starts, node) + (other != node))
    for node in range(n):
        put(starts, node + 1, fetch(starts, node + 1) + fetch(starts, node))
    for node in range(n):
        for at in range(node * k, node * k + k):
            other = fetch(lists, at)
            if other != node:
                _prepend(starts, neighbours, node, other)
                _prepend(starts, neighbours, other, node)


@jit(inline=True)
def _prepend(starts: Indices, neighbours: Indices, node: int, other: int) -> None:
    at = fetch(starts, node) - 1
    put(starts, node, at)
    put(neighbours, at, other)


def from_lists(lists: Indices) -> SparseGraph:
    """Weight 1/2 for each time that either of two nodes lists the other."""
    starts, neighbours = np.zeros(len(lists) + 1, np.int64), np.empty(2 * lists.size, np.int32)
    _list_both_ways(lists, starts, neighbours)
    return SparseGraph(starts, neighbours[: starts[-1]], np.full(starts[-1], 0.5))


@jit(compact=True)
def _visit(graph: SparseGraph, order: Indices, n_sources: int, is_seen: Indices) -> int:
    n, count, n_reached, unseen = len(order), n_sources, -1, 0
    for i in range(n - 1):
        if i == count:
            n_reached = count if n_reached < 0 else n_reached
            while fetch(is_seen, unseen):
                unseen += 1
            put(order, count, unseen)
            put(is_seen, unseen, 1)
            count += 1
        node = fetch(order, i)
        for edge in range(fetch(graph.starts, node), fetch(graph.starts, node + 1)):
            other = fetch(graph.neighbours, edge)
            put(order, count, other)
            count += 1 - fetch(is_seen, other)
            put(is_seen, other, 1)
    return count if n_reached < 0 else n_reached


def breadth_first(graph: SparseGraph, sources: Indices) -> tuple[Indices, int]:
    """All the nodes, outwards from the sources and then component by component.

    Neighbours end up near each other in memory. Also returns how many the sources reach.
    """
    order, is_seen = np.empty(graph.n_nodes + 1, np.int64), np.zeros(graph.n_nodes, np.int8)
    order[: len(sources)], is_seen[sources] = sources, 1
    n_reached = _visit(graph, order, len(sources), is_seen)
    return order[:-1], n_reached


@jit(compact=True)
def _contract(
    graph: SparseGraph, members: Indices, groups: Indices, places: Indices, out: SparseGraph
) -> None:
    """`places` says where each group was last listed, so that repeated edges add up."""
    size = first = 0
    current = -1
    for node in members:
        group = fetch(groups, node)
        if group != current:
            current, first = group, size
        for edge in range(fetch(graph.starts, node), fetch(graph.starts, node + 1)):
            other = fetch(groups, fetch(graph.neighbours, edge))
            if other != group:
                is_new = fetch(places, other) < first
                at = size if is_new else fetch(places, other)
                put(places, other, at)
                put(out.neighbours, at, other)
                put(out.weights, at, fetch(out.weights, at) + fetch(graph.weights, edge))
                size += is_new
        put(out.starts, group + 1, size)


def contract(graph: SparseGraph, members: Indices, groups: Indices) -> SparseGraph:
    """The graph between groups, with no loops or repeats. `members` lists the nodes by group."""
    n, room = int(groups[members[-1]]) + 1, len(graph.neighbours)
    out = SparseGraph(np.zeros(n + 1, np.int64), np.empty(room, np.int32), np.zeros(room))
    _contract(graph, members, groups, np.full(n, -1), out)
    return SparseGraph(out.starts, out.neighbours[: out.starts[-1]], out.weights[: out.starts[-1]])


def reordered(graph: SparseGraph, order: Indices) -> SparseGraph:
    places = np.empty(len(order), np.int32)
    places[order] = np.arange(len(order))
    return contract(graph, order, places)


@jit(compact=True)
def _sum_rows(graph: SparseGraph, degrees: Floats) -> None:
    for node in range(len(degrees)):
        degree = 0.0
        for edge in range(fetch(graph.starts, node), fetch(graph.starts, node + 1)):
            degree += fetch(graph.weights, edge)
        put(degrees, node, degree)


@jit(compact=True)
def _normalise(graph: SparseGraph, roots: Floats, weights: Floats) -> None:
    for node in range(len(roots)):
        for edge in range(fetch(graph.starts, node), fetch(graph.starts, node + 1)):
            both = fetch(roots, node) * fetch(roots, fetch(graph.neighbours, edge))
            put(weights, edge, fetch(graph.weights, edge) / both)


def normalised(graph: SparseGraph) -> tuple[SparseGraph, Floats]:
    """S, and the square roots of the degrees."""
    roots, weights = np.sqrt(graph.degrees()), np.empty_like(graph.weights)
    _normalise(graph, roots, weights)
    return graph._replace(weights=weights), roots


@jit(compact=True)
def _blend(
    graph: SparseGraph,
    x: Floats,
    y: Floats,
    shares: tuple[float, float, float],
    out: Floats,
    start: int,
    stop: int,
) -> None:
    width, zero = x.shape[1], zeros(np.float64, WIDTH)
    for node in range(start, stop):
        for at in range(0, width, WIDTH):
            total, here = zero, node * width + at
            for edge in range(fetch(graph.starts, node), fetch(graph.starts, node + 1)):
                values = load_as(zero, x, fetch(graph.neighbours, edge) * width + at)
                total = fma(values, fetch(graph.weights, edge), total)
            total = fma(load_as(zero, x, here), shares[1], total * shares[0])
            store(out, here, fma(load_as(zero, y, here), shares[2], total))


def blend(
    graph: SparseGraph, x: Floats, y: Floats, shares: tuple[float, float, float], out: Floats
) -> None:
    """Put a Sx + b x + c y in `out`, for shares (a, b, c). `out` may be y, but not x."""
    nanoseconds = (4 + len(graph.neighbours) / len(x) / 2) * x.shape[1] / WIDTH
    map_blocks(partial(_blend, graph, x, y, shares, out), len(x), nanoseconds)
