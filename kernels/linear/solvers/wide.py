"""Ridge for tables with more columns than rows, through the products of rows.

With Z = √W X / √weights and K = ZZᵀ, the solution is β = Zᵀ(K + alpha)⁻¹√W y / √weights. Whatever
has no penalty, the intercept included, is first projected out of both K and y.
"""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy.linalg import orth

from ...primitives import NotFiniteError, centred, float_type, measure
from ...runtime import Floats
from ..eigen import all_eigenpairs, quietly
from .normal import TRUSTED, inverted, solved, trusted_factor
from .regression import Regression, Ridged
from .row_products import row_products
from .sparse import SparseTable

FEW_ALPHAS = 5  # An inverse for each is then cheaper than eigenvectors for all.
SINGLE_CONDITION = 1e-4  # The least eigenvalue over the largest, for float32 products.
SVD_ERROR = 4e-15  # Of a singular value, over the largest and the root of the longer side.


def _singular_values(kernel: Floats, size: float, basis: Floats) -> Floats:
    values, _ = all_eigenpairs(kernel - (size * basis) @ basis.T)
    values[len(values) - basis.shape[1] :] = 0
    return np.sqrt(values)


class RowProducts:
    """`weights` are those of the columns in the penalty.

    With `may_round`, float32 rows are multiplied in float32 unless that proves too coarse.
    """

    _Z: Any

    def __init__(self, rows: Regression, weights: Floats, may_round: bool = False) -> None:
        self._rows, self._weights = rows, weights
        self._dtype = float_type(rows.X) if may_round and rows.is_dense else np.dtype(np.float64)
        self._is_dense, self._roots = rows.is_dense, np.sqrt(rows.row_weights())
        self._rounding = np.finfo(float_type(rows.X)).eps
        self.offsets, self._shifts = rows.target_means(), np.zeros(len(weights))
        if rows.is_dense:
            self.centre = measure(rows.X, rows.weights).checked().means[0] * rows.has_intercept
            self._shifts = self.centre - self.centre.astype(self._dtype)
            Z: Any = centred(rows.X, self.centre.astype(self._dtype), self._dtype)
        else:
            table = SparseTable(rows.X, rows.weights, rows.has_intercept, rows.has_intercept)
            self._shifts = table.sums[:-1] / table.total_weight * rows.has_intercept
            self.centre, Z = table.centre + self._shifts, table.X.astype(np.float64, copy=False)
        if len(rows.weights):
            roots = self._roots[:, None].astype(self._dtype)
            Z = np.multiply(Z, roots, out=Z) if rows.is_dense else (Z * roots).tocsr()
        self._free = np.flatnonzero(weights == 0)
        free = Z[:, self._free] if len(self._free) else np.empty((len(self._roots), 0))
        free = free if isinstance(free, np.ndarray) else free.toarray()
        self._free_columns = free - np.outer(self._roots, self._shifts[self._free])
        spanning = np.column_stack([self._free_columns, self._roots * rows.has_intercept])
        self._norms = np.linalg.norm(spanning, axis=0)
        spanning = spanning[:, self._norms > 0] / self._norms[self._norms > 0]
        self._basis = orth(spanning) if spanning.shape[1] > 1 else spanning
        self._scales = np.where(weights > 0, weights, np.inf) ** -0.5
        self._Z = Z if (weights == 1).all() else Z * self._scales.astype(self._dtype)
        self._targets = (rows.Y - self.offsets) * self._roots[:, None]

    def _projected(self, matrix: Floats) -> Floats:
        return np.asarray(matrix - self._basis @ (self._basis.T @ matrix))

    @cached_property
    def _kernel(self) -> tuple[Floats, float]:
        """K with its mean eigenvalue in the directions projected out, and that eigenvalue."""
        kernel = row_products(self._Z)
        if not np.isfinite(size := kernel.trace() / len(kernel) or 1.0):
            raise NotFiniteError
        with quietly(len(kernel)):
            # (I - QQᵀ) K (I - QQᵀ) + size QQᵀ, as one update of low rank.
            basis, along = self._basis, kernel @ self._basis
            half = basis @ (basis.T @ along + size * np.eye(basis.shape[1])) / 2 - along
            update = np.hstack([basis, half]) @ np.hstack([half, basis]).T
        return np.add(update, kernel, out=update), float(size)

    @cached_property
    def _exact(self) -> RowProducts:
        return RowProducts(self._rows, self._weights)

    def _factor(self, alpha: float) -> tuple[Floats | None, float]:
        """That of (K + alpha) / scale, if it can be trusted, and the scale."""
        kernel, size = self._kernel
        matrix = kernel / (size + alpha)
        matrix.flat[:: len(matrix) + 1] += alpha / (size + alpha)
        floor = TRUSTED[8]
        if self._dtype == np.float32:
            # Rounding follows the largest eigenvalue, near Σλ² / Σλ, which one large column sets.
            floor = SINGLE_CONDITION * float(np.vdot(matrix, matrix)) / len(matrix)
        return trusted_factor(matrix, floor, alpha / (size + alpha)), size + alpha

    def _completed(self, scaled: Floats) -> Floats:
        """All coefficients, a row for each column of `scaled`, which has those for Z."""
        coefs = scaled.T * self._scales
        if len(self._free):
            targets = np.tile(self._targets, scaled.shape[1] // self._targets.shape[1])
            rest = targets - self._Z @ scaled + np.outer(self._roots, coefs @ self._shifts)
            norms = np.where(self._norms > 0, self._norms, 1)[:-1]
            coefs[:, self._free] = np.linalg.lstsq(self._free_columns / norms, rest)[0].T / norms
        return np.asarray(coefs)

    def ridge(self, alpha: float) -> Ridged:
        n_rows, _ = len(self._roots), self._kernel
        with quietly(n_rows):
            factor, scale = self._factor(alpha)
            if factor is not None:
                duals = solved(factor, self._projected(self._targets)) / scale
                scaled = self._Z.T @ duals.astype(self._dtype)
                return Ridged(self._completed(scaled), n_rows - self._basis.shape[1])
        if self._dtype == np.float32:
            return self._exact.ridge(alpha)
        return Ridged(self.ridge_path(np.array([alpha]))[0], self._count_directions())

    def _count_directions(self) -> int:
        values, left, _ = self._spectrum
        return round(float(np.square(left[:, values > 0]).sum()))

    @cached_property
    def _spectrum(self) -> tuple[Floats, Floats, Floats | None]:
        """K's eigenvalues, its eigenvectors as columns and, if K is too coarse, those of ZᵀZ."""
        values, vectors = all_eigenpairs(self._kernel[0])
        if values[-1] > TRUSTED[8] * values[0] or not self._is_dense:
            return np.where(values > 1e-13 * values[0], values, 0), self._projected(vectors.T), None
        left, spreads, right = np.linalg.svd(self._projected(self._Z), full_matrices=False)
        noise = self._rounding * np.linalg.norm(right * self._sizes(), axis=1)
        is_kept = spreads > 2 * noise + SVD_ERROR * np.sqrt(max(self._Z.shape)) * spreads[0]
        return (spreads * is_kept) ** 2, self._projected(left), right.T * spreads

    def _sizes(self) -> Floats:
        """The norm of each column of Z before it was centred."""
        offsets = self.centre * self._scales * np.linalg.norm(self._roots)
        return np.asarray(np.hypot(np.linalg.norm(self._Z, axis=0), offsets))

    def singular_values_later(self) -> Callable[[], Floats]:
        """Those of the centred, weighted rows, from a function that does not hold the rows."""
        kernel, size = self._kernel
        return partial(_singular_values, kernel, size, self._basis)

    def ridge_path(self, alphas: Floats) -> Floats:
        if self._dtype == np.float32:
            return self._exact.ridge_path(alphas)
        values, left, right = self._spectrum
        filters = 1 / np.where(values > 0, values + alphas[:, None], np.inf)
        amounts = (filters[:, None] * (self._targets.T @ left)).reshape(-1, len(values)).T
        scaled = self._Z.T @ (left @ amounts) if right is None else right @ amounts
        return self._completed(scaled).reshape(len(alphas), self._targets.shape[1], -1)

    def leave_one_out(self, alphas: Floats) -> Floats:
        """Each row's residual under the fit without it, as (n_rows, n_targets, n_alphas)."""
        if len(alphas) <= FEW_ALPHAS:
            parts = [self._leave_out_by_inverse(alpha) for alpha in alphas]
            if all(part is not None for part in parts):
                return np.dstack(parts)  # type: ignore[arg-type]
        values, left, _ = self._spectrum
        filters = 1 / (values[:, None] + alphas)
        with quietly(len(left)):
            duals = np.tensordot(left, (left.T @ self._targets)[:, :, None] * filters[:, None], 1)
            spare = (left * left) @ filters * self._roots[:, None]
        return np.asarray(duals / np.where(spare > 0, spare, np.inf)[:, None])

    def _leave_out_by_inverse(self, alpha: float) -> Floats | None:
        n_rows, _ = len(self._roots), self._kernel
        with quietly(n_rows):
            if (factor := self._factor(alpha)[0]) is None:
                return None
            root = self._projected(inverted(factor))
            duals = root @ (root.T @ self._targets)
        spare = np.einsum("ij,ij->i", root, root) * self._roots
        return np.asarray(duals / np.where(spare > 0, spare, np.inf)[:, None])
