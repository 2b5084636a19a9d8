"""Choosing how to solve a least-squares problem from its shape, and sharing work among folds."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from ...primitives import Moments
from ...runtime import Floats, Indices, map_jobs
from .iterative import Passes
from .normal import NormalEquations
from .regression import Regression, Ridged
from .wide import RowProducts

type Fold = tuple[Indices, Indices]

ALWAYS_NORMAL = 100  # Columns.
WIDEST_LASSO, WIDEST_PATH = 300, 2500
FEW_ROWS = 200


def is_tall(rows: Regression) -> bool:
    """Whether the matrix of the columns' products is the one to form for a ridge."""
    n_rows, width = rows.X.shape
    if width <= ALWAYS_NORMAL or rows.is_dense:
        return bool(width <= max(n_rows, ALWAYS_NORMAL))
    time = rows.X.nnz**2 / n_rows / 2 + width**2 * (10 + width / 100)
    return bool(width <= n_rows and time <= 40 * (rows.X.nnz + 5 * n_rows + 20_000))


class RidgeSolver:
    """Solves for one `alpha` or many."""

    def __init__(
        self,
        method: NormalEquations | RowProducts | Passes,
        weights: Floats,
        tol: float = 1e-6,
        max_iter: int = 10_000,
    ) -> None:
        self.method, self._weights, self._limits = method, weights, (tol, max_iter)
        self.centre, self.offsets = method.centre, method.offsets

    def solve(self, alpha: float) -> Ridged:
        if isinstance(self.method, RowProducts):
            return self.method.ridge(alpha)
        if isinstance(self.method, Passes):
            return self.method.ridge(alpha * self._weights, *self._limits)
        return self.method.ridge(alpha * self._weights)

    def path(self, alphas: Floats) -> Floats:
        """Coefficients, as (n_alphas, n_targets, n_columns)."""
        if isinstance(self.method, NormalEquations):
            return self.method.ridge_path(self._weights, alphas)
        if isinstance(self.method, RowProducts) and len(alphas) > 3:
            return self.method.ridge_path(alphas)
        return np.array([self.solve(alpha).coefs for alpha in alphas])

    def leave_one_out(self, alphas: Floats) -> Floats:
        """Each row's residual under the fit without it, as (n_rows, n_targets, n_alphas)."""
        if isinstance(self.method, NormalEquations):
            return self.method.leave_one_out(self._weights, alphas)
        assert isinstance(self.method, RowProducts)
        return self.method.leave_one_out(alphas)


def ridge_method(
    rows: Regression, weights: Floats, *, is_direct: bool = False
) -> NormalEquations | RowProducts | Passes:
    """With `is_direct`, one that can leave a row out."""
    n_rows, width = rows.X.shape
    if is_tall(rows) or (is_direct and width <= n_rows):
        return NormalEquations.of_rows(rows, may_round=not is_direct)
    if rows.is_dense or is_direct or n_rows <= min(width, FEW_ROWS):
        return RowProducts(rows, weights, may_round=not is_direct)
    return Passes(rows)


def suits_lasso_gram(rows: Regression, is_path: bool) -> bool:
    """One fit seldom needs all columns of a wide table, but a path does."""
    n_rows, width = rows.X.shape
    if is_path and rows.is_dense:
        return bool(width <= min(WIDEST_PATH, max(n_rows, 2 * WIDEST_LASSO)))
    return is_tall(rows) and width <= (WIDEST_PATH if is_path else WIDEST_LASSO)


def lasso_method(rows: Regression, is_path: bool = False) -> NormalEquations | Passes:
    if suits_lasso_gram(rows, is_path):
        return NormalEquations.of_rows(rows, may_round=not is_path)
    return Passes(rows)


def take(rows: Regression, chosen: Indices) -> Regression:
    """These rows, as a view if they are dense and consecutive."""
    if rows.is_dense and chosen[-1] - chosen[0] == len(chosen) - 1 and (np.diff(chosen) == 1).all():
        return rows.take(slice(chosen[0], chosen[-1] + 1))
    return rows.take(chosen)


def _is_partition(folds: Sequence[Fold], n_rows: int) -> bool:
    """Whether each row is tested once, and trains every other fold."""
    owners = np.full(n_rows, -1, np.int32)
    for index, (_, test) in enumerate(folds):
        owners[test] = index
    return bool(
        sum(len(test) for _, test in folds) == n_rows
        and owners.min() >= 0
        and all(
            len(train) + len(test) == n_rows
            and (train[1:] > train[:-1]).all()
            and (owners.take(train) != index).all()
            for index, (train, test) in enumerate(folds)
        )
    )


class FoldMoments:
    """The equations of each fold's two parts, and of all rows.

    If the test parts cover the rows once, one read gives them, and everything else is their sums.
    """

    def __init__(self, rows: Regression, folds: Sequence[Fold]) -> None:
        self._rows, self._folds = rows, folds
        self._tests = map_jobs(lambda index: take(rows, folds[index][1]).moments(), len(folds))
        self._is_partition = _is_partition(folds, len(rows.Y))
        whole = reduce(Moments.merged, self._tests) if self._is_partition else rows.moments()
        self.whole = NormalEquations(whole, rows.Y.shape[1], rows.has_intercept, rows)

    def _equations(self, moments: Moments) -> NormalEquations:
        return NormalEquations(moments, self._rows.Y.shape[1], self._rows.has_intercept)

    def test(self, index: int) -> NormalEquations:
        return self._equations(self._tests[index])

    def train(self, index: int) -> NormalEquations:
        if not self._is_partition or len(self._folds) > 32:  # Merging all pairs would be slower.
            return self._equations(take(self._rows, self._folds[index][0]).moments())
        others = self._tests[:index] + self._tests[index + 1 :]
        return self._equations(reduce(Moments.merged, others))


def predictions(rows: Regression, coefs: Floats, centre: Floats, offsets: Floats) -> Floats:
    """Of shape (n_rows, n_models, n_targets), for `coefs` of (n_models, n_targets, n_columns)."""
    matrix = np.ascontiguousarray(coefs.reshape(-1, coefs.shape[2]).T)
    products = np.concatenate(rows.map_products(centre, matrix, lambda _, block: block))
    return np.asarray(products.reshape(-1, *coefs.shape[:2]) + offsets)


class HeldOut:
    """Test rows whose moments would cost more than their predictions."""

    def __init__(self, rows: Regression) -> None:
        self._rows, self.total_weight = rows, float(rows.row_weights().sum())

    def squared_errors(self, coefs: Floats, centre: Floats, offsets: Floats) -> Floats:
        errors = predictions(self._rows, coefs, centre, offsets) - self._rows.Y[:, None]
        return np.asarray(np.einsum("r,rmt,rmt->mt", self._rows.row_weights(), errors, errors))
