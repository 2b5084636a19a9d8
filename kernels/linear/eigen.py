"""The leading eigenpairs of positive semidefinite matrices. Vectors are rows, largest first."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from ..runtime import Floats, serial_blas

Eigenpairs: TypeAlias = tuple[Floats, Floats]

EXTRA_VECTORS = 6
FEWEST_STEPS, MOST_STEPS = 8, 100
# A residual passes below these shares of its own eigenvalue plus the largest, by item size.
TOLERANCES = {4: (1e-5, 1e-6), 8: (1e-10, 1e-14)}


def quietly(size: int) -> AbstractContextManager[None]:
    """Serial BLAS for matrices large enough to wake its threads, and too small to gain by them."""
    return serial_blas(25 < size <= 400)


def all_eigenpairs(matrix: Floats) -> Eigenpairs:
    with quietly(len(matrix)):
        values, vectors = np.linalg.eigh(matrix)
    return np.maximum(values[::-1], 0), np.ascontiguousarray(vectors.T[::-1])


def leading_eigenpairs(matrix: Floats, count: int) -> Eigenpairs:
    """At least `count` pairs of a float64 matrix."""
    with quietly(len(matrix)):
        return _leading_eigenpairs(matrix, count)


def _leading_eigenpairs(matrix: Floats, count: int) -> Eigenpairs:
    size = len(matrix)
    if found := iterate(lambda block: block @ matrix, size, count, np.float64, MOST_STEPS):
        return found
    if size < 100 or not 0 < count <= size / 6:
        return all_eigenpairs(matrix)
    from scipy.linalg import eigh  # Slow to import, and small jobs never ask.

    values, vectors = eigh(matrix.T, subset_by_index=(size - count, size - 1), check_finite=False)
    if len(values) < count:  # LAPACK's bisection can come up short among equal eigenvalues.
        return all_eigenpairs(matrix)
    return np.maximum(values[::-1], 0), np.ascontiguousarray(vectors.T[::-1])


def steps_allowed(size: int, count: int, budget: float) -> int:
    """How many steps `iterate` may take before a direct method is cheaper: 0 if too few to try."""
    steps = int(min(budget, MOST_STEPS, size / (3 * (count + EXTRA_VECTORS))))
    return steps if steps >= FEWEST_STEPS and count else 0


def iterate(
    multiply: Callable[[Floats], Floats], size: int, count: int, accuracy: DTypeLike, budget: float
) -> Eigenpairs | None:
    """Block Lanczos, until every residual |Av - λv| passes. None if `budget` steps will not do.

    The block is wider than `count`, so repeated eigenvalues are all found.
    """
    width, n_steps = count + EXTRA_VECTORS, steps_allowed(size, count, budget)
    if n_steps == 0:
        return None
    own_share, largest_share = TOLERANCES[np.dtype(accuracy).itemsize]
    basis, projected = np.empty((n_steps * width, size)), np.zeros((n_steps * width,) * 2)
    block: Floats = np.random.default_rng(0).standard_normal((width, size))
    excess = math.inf
    for step in range(n_steps):
        known, newest = basis[: (step + 1) * width], slice(step * width, (step + 1) * width)
        known[newest] = _orthonormal(block, basis[: step * width])
        block = multiply(known[newest])
        projected[newest, : len(known)] = overlaps = block @ known.T
        block -= overlaps @ known
        values, mixes = (
            part[:count] for part in all_eigenpairs(projected[: len(known), : len(known)])
        )
        if values[0] == 0:
            return None
        # All that A takes out of the basis comes from its newest block.
        allowed = own_share * values + largest_share * values[0]
        residuals = (mixes[:, newest] / allowed[:, None]) @ block
        before, excess = excess, float(np.linalg.norm(residuals, axis=1).max())
        if excess <= 1:
            return values, mixes @ known
        # Convergence speeds up as it goes, so allow for thrice the present rate.
        if step >= 3 and math.log(excess) > 3 * (n_steps - step) * math.log(
            max(before / excess, 1.1)
        ):
            return None
    return None


def _orthonormal(block: Floats, basis: Floats) -> Floats:
    """Orthonormal rows that span `block`, which is already orthogonal to `basis` up to rounding."""
    rows = np.linalg.qr(block.T)[0].T
    rows -= (rows @ basis.T) @ basis
    values, mixes = all_eigenpairs(rows @ rows.T)
    if values[-1] < 0.01:  # The block had run out of directions, so QR made some up.
        return np.asarray(np.linalg.qr(np.vstack([basis, block]).T)[0].T[len(basis) :])
    return np.asarray((mixes / np.sqrt(values)[:, None]) @ rows)


def correlation_eigenpairs(scatter: Floats) -> tuple[Floats, Floats, Floats]:
    """Column scales, and the eigenpairs with those divided out, so that units do not matter."""
    scales = np.sqrt(np.maximum(scatter.diagonal(), 0))
    divisors = np.where(scales > 0, scales, 1)
    correlation = scatter / divisors / divisors[:, None]
    np.fill_diagonal(correlation, 1)
    return scales, *all_eigenpairs(correlation)


def square_root(scatter: Floats) -> Floats:
    """R with RᵀR = scatter, as accurate in small columns as in large ones."""
    scales, values, vectors = correlation_eigenpairs(scatter)
    return np.asarray(np.sqrt(values)[:, None] * vectors * scales)


def with_fixed_signs(vectors: Floats) -> Floats:
    """Make each row's entry of largest magnitude positive, as scikit-learn's PCA does."""
    largest = vectors[np.arange(len(vectors)), abs(vectors).argmax(axis=1)]
    return np.asarray(vectors * np.where(largest < 0, -1.0, 1.0)[:, None])
