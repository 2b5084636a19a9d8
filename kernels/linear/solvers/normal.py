"""Least squares from the moments of [X, y], for tables with more rows than columns.

With centred columns, G = XᵀWX and c = XᵀWy, ridge solves (G + diag(l2)) β = c. Scaling G to a unit
diagonal removes the columns' units. Forming G squares the condition number, so if Cholesky's factor
shows that it matters, the rows are read again in the basis of G's eigenvectors. There they are
nearly orthogonal, and give a square root of G as accurate as that of a QR factorisation.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial, reduce

import numpy as np
from scipy.linalg import lapack

from ...primitives import Moments, float_type, measure
from ...runtime import Array, Floats, readonly, serial_blas
from ..eigen import all_eigenpairs, correlation_eigenpairs, quietly, square_root
from ..maps import affine_map
from ..scores import SCORES, score
from .coordinates import Path, State, descend
from .penalties import Penalty
from .regression import Regression, Ridged

# The least eigenvalue of the scaled matrix that Cholesky may see, by the item size of products.
TRUSTED = {4: 1e-5, 8: 1e-9}
# Spreads, in standardised columns, that are rounding: of a null vector, and of G itself.
NULL_VECTOR_ERROR, GRAM_ERROR = 1e-11, 2e-7
PATH_MARGIN = 0.1
NARROW = 24  # Below this, float32 products save nothing.


def _for_scipy(size: int) -> AbstractContextManager[None]:
    """SciPy's BLAS has threads of its own, which would spin against NumPy's and ours."""
    return serial_blas(25 < size <= 2500)


def trusted_factor(matrix: Array, floor: float, least: float = 0.0) -> Floats | None:
    """Cholesky's factor, for `solved`, of a matrix with a diagonal near 1.

    It is None if an eigenvalue may be under `floor`. `least` is a known bound below them all.
    """
    with _for_scipy(len(matrix)):
        factor, failed = lapack.dpotrf(matrix.T, overwrite_a=1)
        if not failed and least < floor:
            least = lapack.dpocon(factor, 1.0)[0]
    return None if failed or least < floor else factor


def solved(factor: Array, columns: Array) -> Floats:
    with _for_scipy(len(factor) * (columns.shape[1] > 1)):
        return np.asarray(lapack.dpotrs(factor, columns)[0])


def inverted(factor: Array) -> Floats:
    with _for_scipy(len(factor)):
        return np.asarray(lapack.dtrtri(factor)[0])


def about_origin(moments: Moments, has_intercept: bool) -> Floats:
    """Sums of products, about the means if there is an intercept and otherwise about zero."""
    if has_intercept:
        return np.asarray(moments.scatter)
    with np.errstate(over="ignore", invalid="ignore"):
        products = moments.scatter + moments.means.T * moments.means * moments.weights[0, 0]
    return np.asarray(moments._replace(scatter=products).checked().scatter)


def _singular_values(gram: Floats) -> Floats:
    with quietly(len(gram)):
        return np.linalg.svd(square_root(gram), compute_uv=False)


class NormalEquations:
    """Without `rows`, directions weaker than GRAM_ERROR count as collinear."""

    def __init__(
        self, moments: Moments, n_targets: int, has_intercept: bool, rows: Regression | None = None
    ) -> None:
        self._rows, self._itemsize, self._has_intercept = rows, 8, has_intercept
        self._width = moments.means.shape[1] - n_targets
        self._adopt(moments)

    @classmethod
    def of_rows(cls, rows: Regression, may_round: bool = False) -> NormalEquations:
        """With `may_round`, float32 rows are multiplied in float32 unless that is too coarse."""
        is_single = may_round and rows.is_dense and rows.X.shape[1] > NARROW
        products = float_type(rows.X) if is_single else np.dtype(np.float64)
        equations = cls(rows.moments(products), rows.Y.shape[1], rows.has_intercept, rows)
        equations._itemsize = products.itemsize
        return equations

    def _adopt(self, moments: Moments) -> None:
        self.moments, width = moments, self._width
        products, means = about_origin(moments, self._has_intercept), moments.means[0]
        self.total_weight = float(moments.weights[0, 0])
        self.centre, self.offsets = (
            part * self._has_intercept for part in (means[:width], means[width:])
        )
        self.gram, self.cross = products[:width, :width].copy(), products[width:, :width]
        self._totals = products.diagonal()[width:]
        if self._has_intercept and not moments.squares[0, :width].all():
            is_live = moments.squares[0, :width] > 0
            self.gram, self.cross = self.gram * is_live * is_live[:, None], self.cross * is_live

    def _factor(self, l2: Floats) -> tuple[Floats, Floats | None]:
        """The scales that give G + diag(l2) a unit diagonal, or 0 if none can, and its factor."""
        squares = self.gram.diagonal() + l2
        scales = np.where(squares > 0, squares, np.inf) ** -0.5
        matrix = self.gram * scales
        matrix *= scales[:, None]
        matrix.flat[:: len(matrix) + 1] = 1
        return scales, trusted_factor(matrix, TRUSTED[self._itemsize], (l2 * scales * scales).min())

    def _measure_exactly(self) -> None:
        assert self._rows is not None
        self._itemsize = 8
        self._adopt(self._rows.moments())

    def ridge(self, l2: Floats) -> Ridged:
        scales, factor = self._factor(l2)
        if factor is not None:
            coefs = solved(factor, (self.cross * scales).T).T * scales
            return Ridged(coefs, int(np.count_nonzero(scales)))
        if self._itemsize == 8:
            with quietly(self._width):
                return self._ridge_when_dependent(l2)
        self._measure_exactly()
        return self.ridge(l2)

    def _ridge_when_dependent(self, l2: Floats) -> Ridged:
        """Of all solutions, the one of least norm."""
        scales, values, vectors = correlation_eigenpairs(self.gram + np.diag(l2))
        inverse = 1 / np.where(scales > 0, scales, np.inf)
        directions, spreads = vectors * inverse, np.sqrt(values)
        is_null = spreads < (
            GRAM_ERROR * self._width**0.25 if self._rows is None else TRUSTED[8] ** 0.5
        )
        amounts = self.cross @ directions.T / np.where(is_null, np.inf, values)
        if self._rows is not None and is_null.any():
            weak = directions[is_null]
            measured = self._spreads(weak, l2)
            if (measured > np.maximum(self._rounding(weak), NULL_VECTOR_ERROR)).any():
                root = square_root(self._reread(directions, l2))
                left, spreads, mixes = np.linalg.svd(root[:, : self._width], full_matrices=False)
                directions = mixes @ directions
                is_null = spreads <= self._rounding(directions) + 1e-15
                amounts = root[:, self._width :].T @ left / np.where(is_null, np.inf, spreads)
        coefs, null = amounts @ directions, directions[is_null]
        # A column outside every dependency has rounding error here, which its units could magnify.
        null[:, np.linalg.norm(null * scales, axis=0) < 1e-7] = 0
        if null.any():
            coefs -= np.linalg.lstsq(null.T, coefs.T)[0].T @ null
        rank = np.sum((directions[~is_null] * scales) ** 2)
        return Ridged(coefs, round(rank))

    def _rounding(self, directions: Floats) -> Floats:
        """The spread that rounding the data alone would give each direction."""
        assert self._rows is not None
        sizes = np.sqrt(self.gram.diagonal() + self.total_weight * self.centre**2)
        epsilon = np.finfo(float_type(self._rows.X)).eps
        return np.asarray(2 * epsilon * np.linalg.norm(directions * sizes, axis=1))

    def _spreads(self, directions: Floats, l2: Floats) -> Floats:
        """The root of the sum of squares along each direction, with the penalty."""
        rows = self._rows
        assert rows is not None
        if not rows.is_dense or len(directions) > self._width // 2:
            return np.sqrt(self._reread(directions, l2).diagonal()[: len(directions)])
        along = score(affine_map(self.centre, directions, 0.0), rows.X, SCORES)[0]
        squares = np.einsum("r,rd,rd->d", rows.row_weights(), along, along)
        return np.asarray(np.sqrt(squares + (directions**2 * l2).sum(axis=1)))

    def _reread(self, directions: Floats, l2: Floats) -> Floats:
        """Sums of products of the rows along `directions` and the targets, with the penalty."""
        rows = self._rows
        assert rows is not None

        def moments_of(part: slice, along: Floats) -> Moments:
            weights, targets = rows.weights[part], rows.Y[part]
            return measure(readonly(along), weights, scatter=np.float64, beside=targets)

        moments = reduce(Moments.merged, rows.map_products(self.centre, directions.T, moments_of))
        products = about_origin(moments, self._has_intercept)
        products[: len(directions), : len(directions)] += (directions * l2) @ directions.T
        return products

    def singular_values_later(self) -> Callable[[], Floats]:
        """Those of the centred, weighted rows, from a function that does not hold the rows."""
        return partial(_singular_values, self.gram)

    def _spectrum(self, weights: Floats, alphas: Floats) -> tuple[Floats, Floats] | None:
        """T and f with (G + alpha diag(weights))⁻¹ = T diag(f[alpha]) Tᵀ, for every alpha."""
        if not alphas.all():
            return None
        with quietly(self._width):
            for pivot in np.sqrt(alphas.min()) * np.sqrt(alphas.max()), alphas.max():
                scales, factor = self._factor(pivot * weights)
                if factor is not None:
                    basis = inverted(factor) * scales[:, None]
                    if len(alphas) == 1:
                        return basis, np.ones((1, self._width))
                    shares, mixes = all_eigenpairs((basis.T * (pivot * weights)) @ basis)
                    shares = np.minimum(shares, 1)
                    return basis @ mixes.T, 1 / (1 - shares + np.outer(alphas / pivot, shares))
        return None

    def ridge_path(self, weights: Floats, alphas: Floats) -> Floats:
        """Coefficients, as (n_alphas, n_targets, n_columns)."""
        if len(alphas) < 4 or (spectrum := self._spectrum(weights, alphas)) is None:
            return np.array([self.ridge(alpha * weights).coefs for alpha in alphas])
        basis, filters = spectrum
        with quietly(self._width):
            return np.asarray((filters[:, None] * (self.cross @ basis)) @ basis.T)

    def leave_one_out(self, weights: Floats, alphas: Floats) -> Floats:
        """Each row's residual under the fit without it, as (n_rows, n_targets, n_alphas)."""
        rows = self._rows
        assert rows is not None
        # A pass for each alpha can be cheaper than the eigenvectors that let them share one.
        shares_pass = len(alphas) == 1 or len(alphas) * len(rows.Y) > 8 * self._width
        if (spectrum := self._spectrum(weights, alphas) if shares_pass else None) is None:
            if len(alphas) > 1:
                return np.dstack([self.leave_one_out(weights, alpha) for alpha in alphas[:, None]])
            scales, values, vectors = correlation_eigenpairs(self.gram + np.diag(alphas * weights))
            vectors = vectors / np.where(scales > 0, scales, np.inf)
            spectrum = vectors.T, 1 / np.where(values > GRAM_ERROR**2, values, np.inf)[None]
        basis, filters = spectrum
        amounts = (self.cross @ basis)[:, None] * filters
        amounts, filters = amounts.reshape(-1, self._width).T.copy(), filters.T.copy()
        residuals, row_weights = np.empty((*rows.Y.shape, len(alphas))), rows.row_weights()

        def fill(part: slice, along: Floats) -> None:
            out = residuals[part]
            np.matmul(along, amounts, out=out.reshape(len(along), -1))
            np.subtract((rows.Y[part] - self.offsets)[:, :, None], out, out=out)
            along *= along
            rest = along @ filters
            if len(rows.weights):
                rest *= row_weights[part, None]
            spare = 1 - row_weights[part, None] * (self._has_intercept / self.total_weight)
            out /= np.maximum(np.subtract(spare, rest, out=rest), 1e-15, out=rest)[:, None]

        rows.map_products(self.centre, basis, fill)
        return residuals

    def pulls(self, target: int, coefs: Floats) -> Floats:
        """XᵀW times the residuals."""
        return np.asarray(self.cross[target] - np.einsum("ij,j", self.gram, coefs))

    def lasso_path(
        self,
        target: int,
        unit: Penalty,
        strengths: Floats,
        start: Floats,
        tol: float,
        max_iter: int,
    ) -> Path:
        if self._itemsize == 4 and self._factor(strengths[-1] * unit.l2)[1] is None:
            self._measure_exactly()
        pulls, total = self.pulls(target, start), self._totals[target]
        residual = np.array([total - start @ (self.cross[target] + pulls)])
        state = State(self.gram, start.copy(), pulls, residual)
        # More digits cost little in one fit, but add up along a path.
        share = tol * (min(tol, 1) if len(strengths) == 1 else PATH_MARGIN)
        return descend(state, unit, strengths, total, max(share, 1e-14) * total, max_iter)

    def squares_of_target(self, target: int) -> float:
        return float(self._totals[target])

    def squared_errors(self, coefs: Floats, centre: Floats, offsets: Floats) -> Floats:
        """Σw(y - f(x))² over these rows, for `coefs` of shape (n_models, n_targets, n_columns)."""
        width, scatter, means = self._width, self.moments.scatter, self.moments.means[0]
        with quietly(width):
            cross = 2 * scatter[width:, :width] - coefs @ scatter[:width, :width]
            bias = means[width:] - offsets - coefs @ (means[:width] - centre)
        about_means = np.maximum(scatter.diagonal()[width:] - (coefs * cross).sum(axis=2), 0)
        return np.asarray(about_means + self.total_weight * bias**2)
