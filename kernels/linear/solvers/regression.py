"""The data of a least-squares problem, and its moments."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from ...primitives import Moments, NotFiniteError, measure, take_rows
from ...runtime import Floats, Indices, map_blocks, readonly, serial_blas
from .dense import DenseTable
from .sparse import SparseTable
from .tables import Table

BLOCK = 1 << 16  # Elements of a product that exist at once on each thread.


def make_table(X: Any, weights: Floats, has_intercept: bool, centred: bool) -> Table:
    if isinstance(X, np.ndarray):
        table: Table = DenseTable(X, weights, measure(X, weights).checked(), has_intercept, centred)
    else:
        table = SparseTable(X, weights, has_intercept, centred)
    if not table.squares.max() / table.total_weight < np.finfo(table.dtype).max / 1e6:
        raise NotFiniteError
    return table


class Regression(NamedTuple):
    X: Any
    """A read-only matrix of any order and real dtype, or a CSR array."""
    Y: Floats
    """Read-only float64, with a column for each target."""
    weights: Floats
    has_intercept: bool

    @property
    def is_dense(self) -> bool:
        return isinstance(self.X, np.ndarray)

    def row_weights(self) -> Floats:
        return self.weights if len(self.weights) else np.ones(len(self.Y))

    def take(self, rows: Indices | slice) -> Regression:
        X = self.X[rows] if isinstance(rows, slice) else take_rows(self.X, rows)
        weights = self.weights[rows] if len(self.weights) else self.weights
        return Regression(
            readonly(X) if self.is_dense else X,
            readonly(self.Y[rows]),
            readonly(weights),
            self.has_intercept,
        )

    def target_means(self) -> Floats:
        """Zeros without an intercept."""
        return np.asarray(measure(self.Y, self.weights).checked().means[0] * self.has_intercept)

    def moments(self, products: DTypeLike = np.float64) -> Moments:
        """Of the columns of X and then Y, with their scatter."""
        if self.is_dense:
            return measure(self.X, self.weights, scatter=products, beside=self.Y).checked()
        table = SparseTable(self.X, self.weights, has_intercept=True, centred=True)
        targets = measure(self.Y, self.weights, scatter=np.float64).checked()
        with np.errstate(over="ignore", invalid="ignore"):
            gram, shifts = table.scatter(), table.sums[:-1] / table.total_weight
            weighted = (self.Y - targets.means) * self.row_weights()[:, None]
            cross = table.X.T @ weighted - np.outer(shifts, weighted.sum(axis=0))
        scatter = np.block([[gram, cross], [cross.T, targets.scatter]])
        means = np.concatenate([table.centre + shifts, targets.means[0]])[None]
        totals = np.full_like(means, table.total_weight)
        return Moments(totals, means, scatter.diagonal()[None], scatter).checked()

    def map_products[R](
        self, centre: Floats, matrix: Floats, use: Callable[[slice, Floats], R]
    ) -> list[R]:
        """`use(rows, (X[rows] - centre) @ matrix)` for blocks that cover the rows, in order."""
        (n_rows, width), n_outputs = self.X.shape, matrix.shape[1]
        terms = width if self.is_dense else 10 * self.X.nnz // n_rows
        length = max(256, min(n_outputs, 1024) // 2, BLOCK // max(n_outputs, terms))

        def run(start: int, stop: int) -> list[R]:
            results = []
            for first in range(start, stop, length):
                rows = slice(first, min(first + length, stop))
                if self.is_dense:
                    results.append(use(rows, (self.X[rows] - centre) @ matrix))
                else:
                    results.append(use(rows, self.X[rows] @ matrix - centre @ matrix))
            return results

        time = terms + n_outputs * (2 + terms / 30)
        with serial_blas(n_rows * time > 1e4):
            return [
                each for part in map_blocks(run, n_rows, time, multiple=length) for each in part
            ]


class Ridged(NamedTuple):
    """A solution under an L2 penalty. `coefs` has a row for each target."""

    coefs: Floats
    rank: int = 0
    n_iter: Any = None
    """For each target, if the method iterates."""
    residual: float = 0.0
    """The gradient's norm over its norm at zero, in standardised columns, if it iterates."""
