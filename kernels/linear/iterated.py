"""A few principal axes of a large or sparse table, by Lanczos's method on the rows themselves.

Z, whose rows are √w (x - mean), is never formed: each product is centred afterwards.
"""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..primitives import measure, measure_sparse, transposed
from ..primitives.pieces import is_ready
from ..runtime import Floats
from . import eigen
from .lanczos import Plan, leading_pairs
from .maps import affine_map
from .principal import Axes, resolves, suits_single, unit_rows
from .products import product_time, times_gram
from .scores import SCORES, score
from .solvers.sparse import SparseTable

# The most that the mean's squares may exceed the rest by, to centre after a product, by item size.
FARTHEST = {4: 30, 8: 1e3}


def _direct_time(X: Any) -> float:
    """Rough nanoseconds of one thread to form the square and solve it."""
    short, long = sorted(X.shape)
    if isinstance(X, np.ndarray) or X.shape[0] <= X.shape[1]:
        square = long * short * (2 + short * X.dtype.itemsize / 800)
    else:
        square = X.nnz**2 / long + 5 * short**2
    return float(square + min(eigen.direct_time(short), 60 * short**2))


def _times_scatter(
    X: Any, weights: Floats, mean: Floats, dtype: DTypeLike, block: Floats
) -> Floats:
    products = times_gram(block, X, weights, dtype)
    products -= np.outer(weights.sum() * (block @ mean), mean)
    return products


def _balanced(mixes: Floats, weights: Floats) -> Floats:
    """The mixes of the rows of X that equal these mixes of the rows of Z."""
    mixes = mixes * np.sqrt(weights)
    return np.asarray(mixes - np.outer(mixes.sum(axis=1) / weights.sum(), weights))


def _times_row_products(columns: Any, weights: Floats, dtype: DTypeLike, block: Floats) -> Floats:
    products = times_gram(_balanced(block, weights), columns, np.ones(columns.shape[0]), dtype)
    products -= (products @ weights / weights.sum())[:, None]
    return np.asarray(products * np.sqrt(weights))


def iterated_axes(X: Any, weights: Floats, count: int) -> Axes | None:
    """Of dense or sparse rows. None if that would be slow or inexact."""
    (n_rows, width), is_dense = X.shape, isinstance(X, np.ndarray)
    # A sparse table is transposed if the shorter vectors would repay that.
    by_column = not is_ready(X) if is_dense else (width - n_rows) * (count + 16) > X.nnz
    size = n_rows if by_column else width
    plan = Plan(size, count, 4 if is_dense else 2, product_time(X), _direct_time(X))
    if not plan.is_worth_trying() or (is_dense and by_column and not is_ready(X.T)):
        return None
    moments = (measure if is_dense else measure_sparse)(X, weights).checked()
    mean, total, rows = moments.means[0], moments.weights[0, 0], X
    if not is_dense:
        table = SparseTable(X, weights, has_intercept=True, centred=True)
        mean, rows = table.sums[:-1] / total, table.X.astype(np.float64, copy=False)
    with np.errstate(all="ignore"):
        distance = total * np.square(mean).sum() / moments.squares.sum()
    if not distance <= FARTHEST[8]:
        return None
    dtype = rows.dtype if distance <= FARTHEST[4] and suits_single(moments) else np.float64
    weights = weights if len(weights) else np.ones(n_rows)
    if by_column:
        rows = rows.T if is_dense else transposed(rows)
        multiply = partial(_times_row_products, rows, weights, dtype)
    else:
        multiply = partial(_times_scatter, rows, weights, mean, dtype)
    found = leading_pairs(multiply, plan, rows.dtype.itemsize)
    if found is None or not resolves(found[0], count, moments, rows.dtype):
        return None
    squares, vectors = found
    if by_column:
        along = score(affine_map(0.0, _balanced(vectors, weights), 0.0), rows, SCORES)[0]
        vectors = unit_rows(along.T.astype(np.float64, order="C"))
    return Axes(moments, squares, vectors)
