"""The matrix of the rows' products with each other, in pieces short enough for Ctrl-C."""

from typing import Any

import numpy as np

from ...primitives import UNWEIGHTED, transposed
from ...runtime import Floats
from .sparse import SparseTable

WORK_PER_CALL = 2e9  # Multiply-adds.
FEWEST_ROWS = 128


def row_products(X: Any) -> Floats:
    """`X @ X.T` as a dense matrix."""
    if not isinstance(X, np.ndarray):
        return SparseTable(transposed(X), UNWEIGHTED, has_intercept=False, centred=False).products()
    n_rows = len(X)
    if n_rows * X.size <= 8 * WORK_PER_CALL:
        return np.asarray(X @ X.T)
    side = max(FEWEST_ROWS, int((WORK_PER_CALL / X.shape[1]) ** 0.5))
    products = np.empty((n_rows, n_rows), X.dtype)
    for top in range(0, n_rows, side):
        for left in range(0, top + 1, side):
            rows, columns = slice(top, top + side), slice(left, left + side)
            products[rows, columns] = block = X[rows] @ X[columns].T
            products[columns, rows] = block.T
    return products
