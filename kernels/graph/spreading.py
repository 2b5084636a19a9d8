"""Label spreading (Zhou and others): solve F = alpha S F + Y, and scale each row to sum to 1.

F falls by a factor with each step away from the labels, so convergence is judged row by row,
against the row's own size. In a sparse graph it would underflow within a few hundred steps, so a
row is stored with a depth: it stands for its values times TINY to that power.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..runtime import Floats, Indices, jit
from ..simd import Vector, fetch, fma, lane_sum, load_as, maximum, put, store, zeros
from .blocks import WIDTH, padded, zero_stack
from .dense import DenseAdjacency, DenseGraph
from .sparse import SparseGraph, breadth_first, normalised, reordered

TINY = 2.0**-256
POWERS = (1.0, TINY, TINY**2, TINY**3, 0.0)
UNREACHED = 1 << 30
# A residual that rounding alone could leave.
NEGLIGIBLE = 1e-13
# Keeps Ctrl-C prompt.
EDGES_A_CALL = 1 << 24


class Spread(NamedTuple):
    distributions: Floats
    """All zero for a row that no label reaches."""
    n_iter: int
    error: float
    """An estimate of the largest error in a row, as a share of the row."""


class Stopping(NamedTuple):
    tolerance: float
    max_iter: int
    report: Callable[[], None]


class Rows(NamedTuple):
    values: Floats
    depths: Indices
    given: Floats
    """The rows of Y for the labelled nodes, which come first."""


@jit(inline=True)
def _power(depth: int) -> float:
    return 1.0 if depth == 0 else POWERS[min(depth, len(POWERS) - 1)]


@jit(inline=True)
def _shallowest_nearby(graph: SparseGraph, rows: Rows, node: int) -> int:
    depth = 0 if node < len(rows.given) else fetch(rows.depths, node)
    if depth > 0:
        for edge in range(fetch(graph.starts, node), fetch(graph.starts, node + 1)):
            depth = min(depth, fetch(rows.depths, fetch(graph.neighbours, edge)))
    return depth


@jit(inline=True)
def _target(graph: SparseGraph, alpha: float, rows: Rows, node: int, at: int, depth: int) -> Vector:
    """Some columns of a row of alpha S F + Y, at a given depth."""
    total, width = zeros(np.float64, WIDTH), rows.values.shape[1]
    for edge in range(fetch(graph.starts, node), fetch(graph.starts, node + 1)):
        other = fetch(graph.neighbours, edge)
        weight = fetch(graph.weights, edge) * _power(fetch(rows.depths, other) - depth)
        total = fma(load_as(total, rows.values, other * width + at), weight, total)
    if node < len(rows.given):
        return fma(total, alpha, load_as(total, rows.given, node * width + at))
    return total * alpha


@jit(inline=True)
def _rescale(rows: Rows, node: int, total: float, depth: int) -> None:
    """Set a row's depth, changed if need be so that its total is within a power of TINY of 1."""
    while 0 < total < TINY or (total > 1 and depth > 0):
        scale, depth = (1 / TINY, depth + 1) if total < TINY else (TINY, depth - 1)
        total *= scale
        for at in range(node * rows.values.shape[1], (node + 1) * rows.values.shape[1]):
            put(rows.values, at, fetch(rows.values, at) * scale)
    put(rows.depths, node, depth)


@jit(compact=True)
def _sweep(graph: SparseGraph, alpha: float, rows: Rows, start: int, stop: int) -> float:
    """Update rows in place, and return the largest residual as a share of its row."""
    worst, zero, width = 0.0, zeros(np.float64, WIDTH), rows.values.shape[1]
    overshoot = 2 / (1 + math.sqrt(1 - alpha * alpha))  # Young's best, for eigenvalues up to alpha.
    for node in range(start, stop):
        depth, residuals, totals = _shallowest_nearby(graph, rows, node), zero, zero
        for at in range(0, width, WIDTH):
            old = load_as(zero, rows.values, node * width + at) * _power(
                fetch(rows.depths, node) - depth
            )
            residual = _target(graph, alpha, rows, node, at, depth) - old
            new = maximum(fma(residual, overshoot, old), 0)
            store(rows.values, node * width + at, new)
            residuals, totals = residuals + abs(residual), totals + new
        _rescale(rows, node, lane_sum(totals), depth)
        if lane_sum(residuals) > worst * lane_sum(totals):
            worst = lane_sum(residuals) / lane_sum(totals)
    return worst


def _converge(step: Callable[[], float], alpha: float, stopping: Stopping) -> tuple[int, float]:
    n_iter, error = 0, math.inf
    while n_iter < stopping.max_iter and error > stopping.tolerance:
        residual = step()
        n_iter, error = n_iter + 1, residual / (1 - alpha) if residual > NEGLIGIBLE else 0.0
        stopping.report()
    return n_iter, error


def _shares(values: Floats) -> Floats:
    totals = np.einsum("ij->i", values)[:, None]
    return np.asarray(values / np.where(totals > 0, totals, 1))


def _spread_sparse(graph: SparseGraph, given: Floats, alpha: float, stopping: Stopping) -> Spread:
    """Over-relaxation, outwards from the labels so that one sweep reaches every row it can."""
    (n, n_classes), sources = given.shape, np.flatnonzero(np.einsum("ij->i", given))
    order, n_reached = breadth_first(graph, sources)
    graph, places = reordered(graph, order)
    adjacency, width = normalised(graph)[0], padded(n_classes)
    rows = Rows(
        zero_stack(1, n, width)[0], np.full(n, UNREACHED, np.int32), np.zeros((len(sources), width))
    )
    rows.given[:, :n_classes] = given.take(sources, axis=0)
    stride = math.ceil(EDGES_A_CALL * WIDTH / width * n / (n + len(graph.neighbours)))

    def sweep() -> float:
        firsts = range(0, n_reached, stride)
        return max(_sweep(adjacency, alpha, rows, at, min(at + stride, n_reached)) for at in firsts)

    n_iter, error = _converge(sweep, alpha, stopping)
    return Spread(_shares(rows.values[:, :n_classes]).take(places, axis=0), n_iter, error)


def _spread_dense(graph: DenseGraph, given: Floats, alpha: float, stopping: Stopping) -> Spread:
    adjacency, values = DenseAdjacency(graph), given.copy()

    def step() -> float:
        before = values.sum(axis=1)
        np.add(alpha * adjacency.times(values), given, out=values)
        after = values.sum(axis=1)
        return float(((after - before) / np.where(after > 0, after, 1)).max())

    n_iter, error = _converge(step, alpha, stopping)
    if (is_faint := values.sum(axis=1) < TINY**3).any():
        components = graph.components()
        if np.isin(components[is_faint], components[given.any(axis=1)]).any():
            return _spread_sparse(_as_sparse(graph), given, alpha, stopping)
    return Spread(_shares(values), n_iter, error)


def _as_sparse(graph: DenseGraph) -> SparseGraph:
    edges, n = np.flatnonzero(graph.weights), graph.n_nodes
    starts = edges.searchsorted(np.arange(n + 1) * n)
    return SparseGraph(starts, (edges % n).astype(np.int32), graph.weights.take(edges))


def spread(
    graph: SparseGraph | DenseGraph, given: Floats, alpha: float, stopping: Stopping
) -> Spread:
    """`given` is Y: how many labels of each class each node has. It is not all zero."""
    if isinstance(graph, SparseGraph):
        return _spread_sparse(graph, given, alpha, stopping)
    return _spread_dense(graph, given, alpha, stopping)
