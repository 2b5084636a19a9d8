"""Ridge for tables with more columns than rows, through the products of rows.

With Z = √W X / √weights and K = ZZᵀ, the solution is β = Zᵀ(K + alpha)⁻¹√W y / √weights. Whatever
has no penalty, the intercept included, is first projected out of both K and y.
"""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lapack, orth

from ...primitives import float_type, measure
from ...runtime import Floats
from ..eigen import all_eigenpairs, quietly
from .normal import TRUSTED, trusted_factor
from .regression import NotFiniteError, Regression, Ridged, checked
from .sparse import SparseTable


class RowProducts:
    """`weights` are those of the columns in the penalty."""

    _Z: Any

    def __init__(self, rows: Regression, weights: Floats) -> None:
        self._is_dense, self._roots = rows.is_dense, np.sqrt(rows.row_weights())
        self._rounding = np.finfo(float_type(rows.X)).eps
        self.offsets, self._shifts = rows.target_means(), np.zeros(len(weights))
        if rows.is_dense:
            self.centre = checked(measure(rows.X, rows.weights)).means[0] * rows.has_intercept
            Z = rows.X - self.centre
        else:
            table = SparseTable(rows.X, rows.weights, rows.has_intercept, rows.has_intercept)
            self._shifts = table.sums[:-1] / table.total_weight * rows.has_intercept
            self.centre, Z = table.centre + self._shifts, table.X.astype(np.float64)
        if len(rows.weights):
            Z = Z * self._roots[:, None]
        Z = Z if rows.is_dense else sparse.csr_array(Z)
        self._free = np.flatnonzero(weights == 0)
        free = Z[:, self._free] if rows.is_dense else Z[:, self._free].toarray()
        self._free_columns = free - np.outer(self._roots, self._shifts[self._free])
        spanning = np.column_stack([self._free_columns, self._roots * rows.has_intercept])
        self._norms = np.linalg.norm(spanning, axis=0)
        self._basis = orth(spanning / np.where(self._norms > 0, self._norms, 1))
        self._scales = np.where(weights > 0, weights, np.inf) ** -0.5
        self._Z = Z if (weights == 1).all() else Z * self._scales
        self._targets = (rows.Y - self.offsets) * self._roots[:, None]

    def _projected(self, matrix: Floats) -> Floats:
        return np.asarray(matrix - self._basis @ (self._basis.T @ matrix))

    @cached_property
    def _kernel(self) -> tuple[Floats, float]:
        """K with its mean eigenvalue in the directions projected out, and that eigenvalue."""
        kernel = self._Z @ self._Z.T
        kernel = kernel if self._is_dense else kernel.toarray()
        if not np.isfinite(size := kernel.trace() / len(kernel) or 1.0):
            raise NotFiniteError
        with quietly(len(kernel)):
            kernel = self._projected(self._projected(kernel).T)
            return kernel + (size * self._basis) @ self._basis.T, float(size)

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
        kernel, size = self._kernel
        matrix = kernel / (size + alpha)
        matrix.flat[:: len(matrix) + 1] += alpha / (size + alpha)
        with quietly(len(matrix)):
            if (factor := trusted_factor(matrix)) is not None:
                duals = lapack.dpotrs(factor, self._projected(self._targets))[0] / (size + alpha)
                return Ridged(
                    self._completed(self._Z.T @ duals), len(kernel) - self._basis.shape[1]
                )
        rank = int(np.count_nonzero(self.singular_values))
        return Ridged(self.ridge_path(np.array([alpha]))[0], rank)

    @cached_property
    def _spectrum(self) -> tuple[Floats, Floats, Floats | None]:
        """K's eigenvalues, its eigenvectors as columns and, if K is too coarse, those of ZᵀZ."""
        values, vectors = all_eigenpairs(self._kernel[0])
        if values[-1] > TRUSTED[8] * values[0] or not self._is_dense:
            return np.where(values > 1e-13 * values[0], values, 0), self._projected(vectors.T), None
        left, spreads, right = np.linalg.svd(self._projected(self._Z), full_matrices=False)
        noise = self._rounding * np.linalg.norm(right * self._sizes(), axis=1)
        is_kept = spreads > 2 * noise + 1e-15 * spreads[0]
        return (spreads * is_kept) ** 2, self._projected(left), right.T * spreads

    def _sizes(self) -> Floats:
        """The norm of each column of Z before it was centred."""
        offsets = self.centre * self._scales * np.linalg.norm(self._roots)
        return np.asarray(np.hypot(np.linalg.norm(self._Z, axis=0), offsets))

    @property
    def singular_values(self) -> Floats:
        kernel, size = self._kernel
        with quietly(len(kernel)):
            values = np.linalg.eigvalsh(kernel - (size * self._basis) @ self._basis.T)[::-1]
        rank = len(kernel) - self._basis.shape[1]
        if rank and values[rank - 1] <= TRUSTED[8] * values[0]:
            values = self._spectrum[0]
        return np.sqrt(np.where(np.arange(len(values)) < rank, values, 0))

    def ridge_path(self, alphas: Floats) -> Floats:
        values, left, right = self._spectrum
        filters = 1 / np.where(values > 0, values + alphas[:, None], np.inf)
        amounts = (filters[:, None] * (self._targets.T @ left)).reshape(-1, len(values)).T
        scaled = self._Z.T @ (left @ amounts) if right is None else right @ amounts
        return self._completed(scaled).reshape(len(alphas), self._targets.shape[1], -1)

    def leave_one_out(self, alphas: Floats) -> Floats:
        """Each row's residual under the fit without it, as (n_rows, n_targets, n_alphas)."""
        values, left, _ = self._spectrum
        filters = 1 / (values[:, None] + alphas)
        with quietly(len(left)):
            duals = np.tensordot(left, (left.T @ self._targets)[:, :, None] * filters[:, None], 1)
            spare = (left * left) @ filters * self._roots[:, None]
        return np.asarray(duals / np.where(spare > 0, spare, np.inf)[:, None])
