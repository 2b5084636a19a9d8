"""The leading eigenpairs of positive semidefinite matrices. Vectors are rows, largest first."""

from contextlib import AbstractContextManager

import numpy as np

from ..runtime import Floats, serial_blas

type Eigenpairs = tuple[Floats, Floats]


def quietly(size: int) -> AbstractContextManager[None]:
    """Serial BLAS for matrices large enough to wake its threads, and too small to gain by them."""
    return serial_blas(25 < size <= 400)


def all_eigenpairs(matrix: Floats) -> Eigenpairs:
    with quietly(len(matrix)):
        values, vectors = np.linalg.eigh(matrix)
    return np.maximum(values[::-1], 0), np.ascontiguousarray(vectors.T[::-1])


def direct_time(size: int) -> float:
    """Rough nanoseconds for LAPACK to find a few eigenpairs."""
    return size**2 * (20 + size / 30)


def leading_eigenpairs(matrix: Floats, count: int) -> Eigenpairs:
    """At least `count` pairs of a float64 matrix."""
    size = len(matrix)
    if size < 100 or not 0 < count <= size / 6:
        return all_eigenpairs(matrix)
    from scipy.linalg import eigh  # Slow to import, and small jobs never ask.

    with quietly(size):
        values, vectors = eigh(
            matrix.T, subset_by_index=(size - count, size - 1), check_finite=False
        )
    if len(values) < count:  # LAPACK's bisection can come up short among equal eigenvalues.
        return all_eigenpairs(matrix)
    return np.maximum(values[::-1], 0), np.ascontiguousarray(vectors.T[::-1])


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
