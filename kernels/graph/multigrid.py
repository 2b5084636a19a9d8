"""A rough inverse of a sparse graph's normalised Laplacian L = I - S, by aggregation multigrid.

Jacobi steps remove error that varies between neighbours. What is left is smooth, and is solved for
on a smaller graph of groups of neighbours. With P[i, g] = sqrt(degree of i / degree of g) for i in
group g, P' L P is the normalised Laplacian of that graph, so every level is of the same kind.
"""

import numpy as np

from ..runtime import Floats, Indices, aligned_empty, jit
from ..simd import fetch, fma, load_as, put, store, zeros
from .blocks import WIDTH
from .dense import DenseAdjacency, DenseGraph
from .sparse import SparseGraph, blend, contract, normalised

FEW_NODES = 128
# Makes a Laplacian invertible, yet is below any eigenvalue that needs telling apart.
SHIFT = 1e-11
# An edge is strong if it has this share of the node's heaviest weight.
STRONG = 0.3
# The reciprocals of Chebyshev's two nodes on [0.3, 2], the rough part of the spectrum.
DAMPINGS = 0.571, 1.822
# Steps between groups overstate a smooth vector's energy, so corrections come out too small.
OVERCORRECTION = 1.7
UNGROUPED = -1


@jit(inline=True)
def _heaviest_edge(graph: SparseGraph, node: int, groups: Indices, least_group: int) -> int:
    heaviest, weight = -1, 0.0
    for edge in range(fetch(graph.starts, node), fetch(graph.starts, node + 1)):
        if (
            fetch(graph.weights, edge) > weight
            and fetch(groups, fetch(graph.neighbours, edge)) >= least_group
        ):
            heaviest, weight = edge, fetch(graph.weights, edge)
    return heaviest


@jit(compact=True)
def _found_groups(graph: SparseGraph, groups: Indices) -> None:
    """A node whose strong neighbours are all free makes a group of them."""
    count = 0
    for node in range(len(groups)):
        edges = range(fetch(graph.starts, node), fetch(graph.starts, node + 1))
        if fetch(groups, node) != UNGROUPED or len(edges) == 0:
            continue
        strong = STRONG * fetch(graph.weights, _heaviest_edge(graph, node, groups, UNGROUPED))
        is_free = True
        for edge in edges:
            is_taken = fetch(groups, fetch(graph.neighbours, edge)) != UNGROUPED
            is_free &= not (is_taken & (fetch(graph.weights, edge) >= strong))
        if is_free:
            put(groups, node, count)
            for edge in edges:
                if fetch(graph.weights, edge) >= strong:
                    put(groups, fetch(graph.neighbours, edge), count)
            count += 1


@jit(compact=True)
def _join_groups(graph: SparseGraph, founded: Indices, groups: Indices) -> None:
    """The rest follow their heaviest edge into one. A node with no edge counts for nothing."""
    for node in range(len(groups)):
        if fetch(founded, node) == UNGROUPED:
            edge = _heaviest_edge(graph, node, founded, 0)
            put(groups, node, 0 if edge < 0 else fetch(founded, fetch(graph.neighbours, edge)))


@jit(compact=True)
def _add_rows(
    source: Floats, sources: Indices, shares: Floats, target: Floats, targets: Indices
) -> None:
    width, like = source.shape[1], zeros(np.float64, WIDTH)
    for i in range(len(shares)):
        for at in range(0, width, WIDTH):
            values, to = (
                load_as(like, source, fetch(sources, i) * width + at),
                fetch(targets, i) * width + at,
            )
            store(target, to, fma(values, fetch(shares, i), load_as(like, target, to)))


def as_dense(graph: SparseGraph) -> DenseGraph:
    weights = np.zeros((graph.n_nodes, graph.n_nodes))
    nodes = np.repeat(np.arange(graph.n_nodes), np.diff(graph.starts))
    weights[nodes, graph.neighbours] = graph.weights
    return DenseGraph(weights)


def null_vectors(roots: Floats, components: Indices) -> Floats:
    """An orthonormal basis of what L sends to zero, from the roots of the degrees."""
    roots, null = np.where(roots > 0, roots, 1), np.zeros((len(roots), components.max() + 1))
    volumes = np.bincount(components, roots * roots)
    null[np.arange(len(roots)), components] = roots / np.sqrt(volumes).take(components)
    return null


class Level:
    """A graph, and the smaller graphs beneath it."""

    answer: Floats

    def __init__(self, graph: SparseGraph, width: int) -> None:
        n = graph.n_nodes
        self.adjacency, self.roots = normalised(graph)
        self._spare, self.target, self.answer, self.second_answer = aligned_empty(
            (4, n, width), np.float64
        )
        self._coarser: Level | None = None
        if n <= FEW_NODES:
            null = null_vectors(self.roots, graph.components())
            laplacian = DenseAdjacency(as_dense(graph)).laplacian(SHIFT)
            self._inverse = np.linalg.inv(laplacian + null @ null.T)
            return
        founded = np.full(n, UNGROUPED, np.int32)
        _found_groups(graph, founded)
        self._nodes, self._groups = np.arange(n, dtype=np.int32), founded.copy()
        _join_groups(graph, founded, self._groups)
        members = np.sort(self._groups.astype(np.int64) << 32 | self._nodes) & 0xFFFFFFFF
        self._coarser = Level(contract(graph, members, self._groups), width)
        coarse_roots = np.where(self._coarser.roots > 0, self._coarser.roots, np.inf)
        self._shares = self.roots / coarse_roots.take(self._groups) * OVERCORRECTION**0.5

    def solve(self, target: Floats, out: Floats) -> None:
        """Put in `out` an x for which L x is near `target`."""
        if self._coarser is None:
            np.matmul(self._inverse, target, out=out)
            return
        (a, b), spare, coarser = DAMPINGS, self._spare, self._coarser
        blend(self.adjacency, target, target, (a * b, a + b - a * b, 0.0), out)  # Two steps from 0.
        blend(self.adjacency, out, target, (1.0, -1.0, 1.0), spare)
        coarser.target.fill(0)
        _add_rows(spare, self._nodes, self._shares, coarser.target, self._groups)
        _add_rows(coarser.solve_twice(), self._groups, self._shares, out, self._nodes)
        blend(self.adjacency, out, target, (b, 1 - b, b), spare)
        blend(self.adjacency, spare, target, (a, 1 - a, a), out)

    def solve_twice(self) -> Floats:
        """Solve for its own target, and again for the residual, lest errors grow level by level."""
        self.solve(self.target, self.answer)
        if self._coarser is not None:
            blend(self.adjacency, self.answer, self.target, (1.0, -1.0, 1.0), self.target)
            self.solve(self.target, self.second_answer)
            self.answer += self.second_answer
        return self.answer
