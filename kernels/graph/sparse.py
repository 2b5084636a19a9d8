"""Sparse undirected graphs, in compressed rows that list each edge from both its ends.

No edge is a loop, and none is repeated.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from ..primitives import find_root, first_bits, unite
from ..runtime import Floats, Indices, jit, map_blocks
from ..simd import bitmask, fetch, fma, lanes, load, load_as, put, store, zeros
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
def _find_mutual(lists: Indices, is_mutual: Indices, start: int, stop: int) -> None:
    k = lists.shape[1]
    for node in range(start, stop):
        for at in range(node * k, node * k + k):
            theirs, matches = fetch(lists, at) * k, 0
            for i in range(0, k, lanes(lists)):
                matches |= bitmask(load(lists, theirs + i, k - i) == node) & first_bits(k - i)
            put(is_mutual, at, matches != 0)


@jit(compact=True)
def _list_both_ways(lists: Indices, is_mutual: Indices, one_way: float, graph: SparseGraph) -> None:
    """Find where each row ends, then fill it backwards, which leaves where it starts."""
    (n, k), starts = lists.shape, graph.starts
    for node in range(n):
        for at in range(node * k, node * k + k):
            other = fetch(lists, at)
            put(starts, other, fetch(starts, other) + 1 - fetch(is_mutual, at))
            put(starts, node, fetch(starts, node) + (other != node))
    for node in range(n):
        put(starts, node + 1, fetch(starts, node + 1) + fetch(starts, node))
    for node in range(n):
        for at in range(node * k, node * k + k):
            other = fetch(lists, at)
            if other != node:
                _prepend(graph, node, other, 1.0 if fetch(is_mutual, at) else one_way)
            if not fetch(is_mutual, at):
                _prepend(graph, other, node, one_way)


@jit(inline=True)
def _prepend(graph: SparseGraph, node: int, other: int, weight: float) -> None:
    edge = fetch(graph.starts, node) - 1
    put(graph.starts, node, edge)
    put(graph.neighbours, edge, other)
    put(graph.weights, edge, weight)


def _with_room(n_nodes: int, n_edges: int) -> SparseGraph:
    return SparseGraph(
        np.zeros(n_nodes + 1, np.int64), np.empty(n_edges, np.int32), np.zeros(n_edges)
    )


def from_lists(lists: Indices, one_way: float) -> SparseGraph:
    """Weight 1 between nodes that list each other, and `one_way` where only one lists the other."""
    (n, k), is_mutual = lists.shape, np.empty(lists.size, np.int8)
    map_blocks(partial(_find_mutual, lists, is_mutual), n, k * (2 + k / 16))
    graph = _with_room(n, 2 * lists.size)
    _list_both_ways(lists, is_mutual, one_way, graph)
    return _trimmed(graph)


def _trimmed(graph: SparseGraph) -> SparseGraph:
    starts, neighbours, weights = graph
    return SparseGraph(starts, neighbours[: starts[-1]], weights[: starts[-1]])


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
    out = _with_room(int(groups[members[-1]]) + 1, len(graph.neighbours))
    _contract(graph, members, groups, np.full(out.n_nodes, -1), out)
    return _trimmed(out)


@jit(compact=True)
def _copy_rows(
    graph: SparseGraph, order: Indices, places: Indices, out: SparseGraph, start: int, stop: int
) -> None:
    for place in range(start, stop):
        first, to = fetch(graph.starts, fetch(order, place)), fetch(out.starts, place)
        for i in range(fetch(out.starts, place + 1) - to):
            put(out.neighbours, to + i, fetch(places, fetch(graph.neighbours, first + i)))
            put(out.weights, to + i, fetch(graph.weights, first + i))


def reordered(graph: SparseGraph, order: Indices) -> tuple[SparseGraph, Indices]:
    """The graph with its nodes in this order, and the new place of each."""
    out, places = _with_room(len(order), len(graph.neighbours)), np.empty(len(order), np.int32)
    places[order] = np.arange(len(order))
    np.cumsum(np.diff(graph.starts).take(order), out=out.starts[1:])
    map_blocks(
        partial(_copy_rows, graph, order, places, out), len(order), _nanoseconds_a_row(graph)
    )
    return out, places


def _nanoseconds_a_row(graph: SparseGraph) -> float:
    return 4 + len(graph.neighbours) / graph.n_nodes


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
    nanoseconds = _nanoseconds_a_row(graph) * x.shape[1] / WIDTH
    map_blocks(partial(_blend, graph, x, y, shares, out), len(x), nanoseconds)
