"""Weighted means and centred second moments, by class, that merge.

For rows x with weights w, each class has a weight W = Σw, a mean m = Σwx / W and squares
Σw(x - m)². The scatter is Σw(x - m)(x - m)ᵀ over all rows, each about its own class's mean.

One read sums deviations d from an origin among the data, and then

    m = origin + Σwd / W        squares = Σwd² - (Σwd)² / W.

The subtraction cancels only if the origin is an outlier. That shows in the result, and the data is
then read again about the means. Two sets of moments whose means differ by δ merge by adding, with
δδᵀ W₁W₂ / (W₁ + W₂) for the gap between them.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from ..runtime import Floats, Indices, jit, limit_threads, map_blocks, readonly
from ..simd import fetch, put
from .deviations import Rows, sum_deviations
from .stripes import ONE_CLASS, UNWEIGHTED, class_and_weight

# The most that Σwd² may exceed the squares by: 14 of float64's 53 bits.
MOST_CANCELLATION = 2.0**14
# About the mean itself, squares this far below Σwd² are the rounding of a constant column.
ROUNDING = 2.0**-36
PILOT_ROWS = 256


class NotFiniteError(ArithmeticError):
    """The data holds NaN or infinity, or its squares overflow."""


class Moments(NamedTuple):
    """All float64. The first three are (n_classes, n_columns)."""

    weights: Floats
    means: Floats
    """Zero where there is no weight."""
    squares: Floats
    scatter: Any = None
    """(n_columns, n_columns) or None."""

    @property
    def variances(self) -> Floats:
        return _share(self.squares, self.weights)

    def is_finite(self) -> bool:
        """False if the data overflowed, or held infinity or a NaN that was not skipped."""
        trace = 0 if self.scatter is None else self.scatter.trace()
        return bool(np.isfinite(self.squares.max() + trace))

    def checked(self) -> Moments:
        if not self.is_finite():
            raise NotFiniteError
        return self

    def merged(self, other: Moments) -> Moments:
        """The moments of both sets of rows together."""
        weights, gap = self.weights + other.weights, other.means - self.means
        share = _share(other.weights, weights)
        spread = gap * np.sqrt(self.weights * share)
        scatter = None if self.scatter is None else self.scatter + other.scatter + spread.T @ spread
        squares = self.squares + other.squares + spread**2
        return Moments(weights, self.means + share * gap, squares, scatter)

    def pooled(self) -> Moments:
        """The moments of each column with all classes as one."""
        weights = self.weights.sum(axis=0, keepdims=True)
        origin = np.take_along_axis(self.means, self.weights.argmax(axis=0)[None], axis=0)
        with np.errstate(over="ignore", invalid="ignore"):  # Callers ask `is_finite`.
            means = origin + _share((self.weights * (self.means - origin)).sum(axis=0), weights)
            gaps = np.where(self.weights > 0, self.means - means, 0)
            squares = (self.squares + self.weights * gaps**2).sum(axis=0, keepdims=True)
        return Moments(weights, means, squares)


def _share(part: Floats, whole: Floats) -> Floats:
    return part / np.where(whole > 0, whole, np.inf)


@jit(compact=True)
def _find_first_rows(codes: Indices, weights: Floats, n_rows: int, firsts: Indices) -> None:
    missing = len(firsts)
    for row in range(n_rows):
        code, weight = class_and_weight(codes, weights, row)
        if weight > 0 and firsts[code] < 0:
            firsts[code], missing = row, missing - 1
            if missing == 0:
                return


def _first_rows(rows: Rows, n_classes: int) -> Floats:
    """A row of each class. As an origin, it gives a constant column squares of exactly zero."""
    firsts = np.full(n_classes, -1)
    _find_first_rows(rows.codes, rows.weights, len(rows.X), firsts)
    origins = rows.X[firsts].astype(np.float64)
    if rows.beside is not None:
        origins = np.concatenate([origins, rows.beside[firsts]], axis=1)
    return np.where(np.isfinite(origins), origins, 0)


def _about(rows: Rows, origins: Floats, product_dtype: DTypeLike | None) -> tuple[Moments, bool]:
    """The moments, and whether they lost too much to cancellation."""
    (weights, sums, raw_squares), scatter = sum_deviations(rows, origins, product_dtype)
    shifts = _share(sums, weights)
    squares = raw_squares - shifts * sums
    cancelled = bool((raw_squares > MOST_CANCELLATION * squares).any())
    squares[squares < ROUNDING * raw_squares] = 0
    if scatter is not None:
        # Not BLAS, whose threads would then spin on the cores that ours need next.
        scatter -= np.einsum("ci,cj->ij", shifts, sums)
    means = np.where(weights > 0, origins + shifts, 0)
    return Moments(weights.copy(), means, squares, scatter), cancelled


def measure(
    X: Floats,
    weights: Floats = UNWEIGHTED,
    codes: Indices = ONE_CLASS,
    n_classes: int = 1,
    *,
    scatter: DTypeLike | None = None,
    skip_nan: bool = False,
    beside: Floats | None = None,
) -> Moments:
    """The moments of read-only rows. `scatter` asks for it, and is the dtype of its products.

    With `beside`, a read-only float64 matrix, they are the moments of [X, beside], uncopied.
    """
    rows = Rows(X, codes, weights, skip_nan, beside)
    with np.errstate(invalid="ignore", over="ignore"):  # Callers ask `is_finite`.
        origins = _first_rows(rows, n_classes)
        if scatter == np.float32:  # It has no bits to spare, so start nearer to the means.
            pilot = rows.part(slice(PILOT_ROWS), X[:PILOT_ROWS])
            near = _about(pilot, origins, None)[0]
            origins = np.where(near.weights > 0, near.means, origins)
        moments, cancelled = _about(rows, origins, scatter)
        return _about(rows, moments.means, scatter)[0] if cancelled else moments


@jit(compact=True)
def _add_stored(
    rows: tuple[Floats, Indices, Indices], weights: Floats, start: int, stop: int, cells: Floats
) -> None:
    """Welford's update of each column's weight, mean and squares; then the weight with NaN too."""
    values, columns, starts = rows
    for row in range(start, stop):
        weight = weights[row]
        for entry in range(starts[row], starts[row + 1] if weight > 0 else 0):
            value, cell = fetch(values, entry), 4 * fetch(columns, entry)
            put(cells, cell + 3, fetch(cells, cell + 3) + weight)
            if value == value:
                before, mean = fetch(cells, cell), fetch(cells, cell + 1)
                step = (value - mean) * (weight / (before + weight))
                put(cells, cell, before + weight)
                put(cells, cell + 1, mean + step)
                put(cells, cell + 2, fetch(cells, cell + 2) + before * step * (value - mean))


def measure_sparse(X: Any, weights: Floats = UNWEIGHTED) -> Moments:
    """The moments of each column of a canonical CSR array, with its zeros and without its NaN."""
    weights = weights if len(weights) else readonly(np.ones(X.shape[0]))
    rows, cells = (readonly(X.data), X.indices, X.indptr), np.zeros((X.shape[1], 4))
    with limit_threads(1):  # Blocks run in order, and are there for Ctrl-C.
        map_blocks(
            lambda start, stop: _add_stored(rows, weights, start, stop, cells),
            len(weights),
            1 + X.nnz / len(weights),
        )
    totals, means, squares, stored = cells.T[:, None]
    # Summed in the kernel's order, a full column is left with exactly no zeros.
    zeros = Moments(weights.cumsum()[-1] - stored, np.zeros_like(means), np.zeros_like(means))
    with np.errstate(invalid="ignore", over="ignore"):
        return Moments(totals, means, squares).merged(zeros)
