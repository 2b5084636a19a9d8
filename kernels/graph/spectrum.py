"""The smallest eigenvalues of a graph's normalised Laplacian, by Knyazev's LOBPCG.

For weights W and degrees D, S = D^(-1/2) W D^(-1/2) and L = I - S. Each component gives L a zero
eigenvalue, whose vector is known: the roots of its degrees. The search stays orthogonal to those.

A block X of vectors improves within the span of X, its last step P, and Z = T R. R holds the
residuals, and T is a rough inverse of L. A residual r leaves about r' T r of error in its value.
"""

import math
from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np
from scipy import linalg

from ..runtime import Floats, Indices
from .blocks import combine, inner_products, padded, zero_stack
from .dense import DenseAdjacency, DenseGraph
from .multigrid import SHIFT, Level, as_dense, null_vectors
from .sparse import SparseGraph, blend, breadth_first, reordered

MAX_STEPS = 500
# Unwanted vectors in the block, which keep a near tie at its end from slowing the rest.
SPARE_VECTORS = 2
# LAPACK is quicker up to this many nodes, or nodes for each vector.
FEW_NODES, FEW_NODES_A_VECTOR = 150, 12
# A dense graph that has not converged by now is worth a factorisation.
STEPS_BEFORE_FACTORING = 25
# Squared lengths that rounding alone could leave.
NEGLIGIBLE_SHARE, NEGLIGIBLE_ERROR = 1e-11, 1e-22


class Spectrum(NamedTuple):
    values: Floats
    embedding: Floats
    """The eigenvectors over the roots of the degrees."""
    shortfall: float
    """The estimated error over that allowed. At most 1 if it converged."""


class Laplacian(Protocol):
    roots: Floats

    def apply(self, x: Floats, out: Floats) -> None: ...

    def solve(self, target: Floats, out: Floats) -> None: ...


class SparseLaplacian(Level):
    def apply(self, x: Floats, out: Floats) -> None:
        blend(self.adjacency, x, x, (-1.0, 1.0, 0.0), out)


class DenseLaplacian(DenseAdjacency):
    _n_solves, _factor = 0, None

    def apply(self, x: Floats, out: Floats) -> None:
        np.subtract(x, self.times(x), out=out)

    def solve(self, target: Floats, out: Floats) -> None:
        self._n_solves += 1
        if self._n_solves == STEPS_BEFORE_FACTORING:
            self._factor = linalg.cho_factor(
                self.laplacian(SHIFT).T, overwrite_a=True, check_finite=False
            )
        out[:] = (
            target
            if self._factor is None
            else linalg.cho_solve(self._factor, target, check_finite=False)
        )


def _whitening(gram: Floats, squared_lengths: Floats) -> Floats:
    """Weights that make vectors orthonormal, less what is negligible beside these lengths."""
    scales = 1 / np.sqrt(np.where(squared_lengths > 0, squared_lengths, np.inf))[:, None]
    values, vectors = np.linalg.eigh(gram * scales * scales.T)
    is_kept = values > NEGLIGIBLE_SHARE
    return np.asarray(vectors[:, is_kept] * scales / np.sqrt(values[is_kept]))


class _Search:
    """One stack holds the null vectors, then P, X and Z. All but Z are orthonormal, or zero."""

    def __init__(self, laplacian: Laplacian, null: Floats, width: int) -> None:
        n, n_parts = len(null), math.ceil(null.shape[1] / width)
        self._laplacian, self._width = laplacian, width
        self._stack = zero_stack(n_parts + 3, n, width)
        for part in range(n_parts):
            columns = null[:, part * width : (part + 1) * width]
            self._stack[part, :, : columns.shape[1]] = columns
        self._spare = zero_stack(1, n, width)[0]
        self.vectors, self._trials = self._stack[-2:]
        # How the columns of P and X that are in use are picked out, and L between them.
        self._in_use, self._projected = np.empty((2 * width, 0)), np.empty((0, 0))
        self.values = np.zeros(width)
        np.random.default_rng(0).random(out=self._trials)
        self._trials -= 0.5

    def _orthogonalise(self) -> Floats:
        """Take the rest of the stack out of Z, and return the squared lengths that Z had."""
        weights, width = -inner_products(self._stack, self._trials), self._width
        squared_lengths = -weights[-width:].diagonal()
        weights[-width:] = np.eye(width)
        combine(self._stack, weights, self._stack[-1:])
        return squared_lengths

    def improve(self) -> None:
        width, n_old = self._width, self._in_use.shape[1]
        squared_lengths = self._orthogonalise()
        whitening = _whitening(inner_products(self._stack[-1:], self._trials), squared_lengths)
        basis = linalg.block_diag(self._in_use, whitening)
        self._laplacian.apply(self._trials, self._spare)
        projected = np.zeros((basis.shape[1],) * 2)
        projected[:n_old, :n_old] = self._projected
        projected[:, n_old:] = basis.T @ inner_products(self._stack[-3:], self._spare) @ whitening
        values, ritz = np.linalg.eigh(projected, "U")
        best, others = ritz[:, :width], ritz[:, width:]
        # P spans what the old X has beyond the new one.
        last = np.linalg.qr(others[:width].T)[0]
        self._in_use = np.eye(2 * width)[:, np.r_[width : 2 * width, : last.shape[1]]]
        self._projected = linalg.block_diag(np.diag(values[:width]), last.T * values[width:] @ last)
        weights = basis @ np.hstack([best, others @ last]) @ self._in_use.T
        combine(self._stack[-3:], weights, self._stack[-3:-1])
        self.values = values[:width]

    def propose(self) -> Floats:
        """Make the next Z, and return the estimated error of each value."""
        self._laplacian.apply(self.vectors, self._trials)
        weights = np.vstack([-np.diag(self.values), np.eye(self._width)])
        combine(self._stack[-2:], weights, self._spare[None])
        self._laplacian.solve(self._spare, self._trials)
        return np.abs(inner_products(self._spare[None], self._trials).diagonal())


def _iterate(
    laplacian: Laplacian, null: Floats, count: int, tolerance: float, report: Callable[[], None]
) -> Spectrum:
    search = _Search(laplacian, null, padded(count + SPARE_VECTORS))
    for _ in range(MAX_STEPS):
        search.improve()
        errors, values = search.propose()[:count], search.values[:count]
        # Eigenvalues crowd together near 0 in sparse graphs, and near 1 in dense ones.
        allowed = np.maximum(
            tolerance * max(values[-1], SHIFT) * (1 - values) ** 2, NEGLIGIBLE_ERROR
        )
        shortfall = float((errors / allowed).max())
        report()
        if shortfall <= 1:
            break
    return Spectrum(values, search.vectors[:, :count], shortfall)


def _by_lapack(laplacian: DenseLaplacian, null: Floats, count: int) -> Spectrum:
    matrix = laplacian.laplacian(0.0) + 3 * null @ null.T  # No other eigenvalue is above 2.
    values, vectors = linalg.eigh(matrix, subset_by_index=(0, count - 1), overwrite_a=True)
    return Spectrum(values, vectors, 0.0)


def _steadied(laplacian: DenseLaplacian, found: Spectrum) -> Spectrum:
    """An outlier's entries are below rounding, until they are worked out from its neighbours'."""
    is_low = found.values < 1 - 1e-6
    vectors = laplacian.times(found.embedding) / np.where(is_low, 1 - found.values, 1)
    is_outlier = laplacian.roots < 1e-3 * laplacian.roots.max()
    return found._replace(
        embedding=np.where(is_outlier[:, None] & is_low, vectors, found.embedding)
    )


def _embedded(roots: Floats, null: Floats, found: Spectrum) -> Spectrum:
    """With the null vectors first."""
    values = np.concatenate([np.zeros(null.shape[1]), found.values.clip(0)])
    embedding = np.hstack([null, found.embedding]) / np.where(roots > 0, roots, 1)[:, None]
    return Spectrum(values, embedding, found.shortfall)


def smallest_eigenpairs(
    graph: SparseGraph | DenseGraph,
    components: Indices,
    count: int,
    tolerance: float,
    report: Callable[[], None],
) -> Spectrum:
    """`components` numbers at most `count` groups of nodes that no edge joins."""
    n, n_more = graph.n_nodes, count - int(components.max()) - 1
    is_small = n <= max(FEW_NODES, FEW_NODES_A_VECTOR * count)
    if n_more == 0:
        roots = np.sqrt(graph.degrees())
        return _embedded(
            roots, null_vectors(roots, components), Spectrum(np.empty(0), np.empty((n, 0)), 0.0)
        )
    if isinstance(graph, SparseGraph) and not is_small:
        order = breadth_first(graph, np.empty(0, np.int64))[0]
        graph, places = reordered(graph, order)
        sparse = SparseLaplacian(graph, padded(n_more + SPARE_VECTORS))
        null = null_vectors(sparse.roots, components.take(order))
        found = _embedded(sparse.roots, null, _iterate(sparse, null, n_more, tolerance, report))
        return found._replace(embedding=found.embedding.take(places, axis=0))
    dense = DenseLaplacian(as_dense(graph) if isinstance(graph, SparseGraph) else graph)
    null = null_vectors(dense.roots, components)
    found = (
        _by_lapack(dense, null, n_more)
        if is_small
        else _iterate(dense, null, n_more, tolerance, report)
    )
    return _embedded(dense.roots, null, _steadied(dense, found))
