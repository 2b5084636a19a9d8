"""Principal axes: the right singular vectors of Z, whose rows are √w (x - mean).

The quick ways square Z, into the scatter ZᵀZ if it is tall or the Gram matrix ZZᵀ if it is wide.
Squaring leaves each eigenvalue with an error near the rounding of the largest. So an answer stands
only if the smallest kept is well above that. If not, float32 gives way to float64, and float64 to a
second read along the weak directions. The last resort is an SVD: of Z if it is wide, and otherwise
of a square root R, with RᵀR = ZᵀZ, that is found without squaring away the small directions.
"""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from ..primitives import Moments, centred, float_type, measure, measure_sparse, take_rows
from ..runtime import Floats, Indices, readonly
from . import eigen
from .lanczos import leading_pairs_of
from .maps import affine_map
from .scores import SCORES, score
from .solvers.row_products import row_products
from .solvers.sparse import SparseTable

# The least share of the largest eigenvalue that squaring resolves, by item size.
RESOLUTION = {4: 1e-3, 8: 1e-9}
CLEAR_GAP = 1e-4  # If all resolved eigenvalues are above this share, only the rest are read again.
SINGLE_RANGE = 1e-15, 1e30  # Sums of squares that float32 products hold with room to spare.
SINGLE_FROM = 48  # With fewer columns, float64 products cost little beside the read.
SLAB = 1 << 21
EPSILON = np.finfo(np.float64).eps

type Fold = Callable[[Callable[[Floats, Floats], Moments]], Moments]
"""`fold(task)` merges `task(X, weights)` over all the rows, wherever they are."""


class Request(NamedTuple):
    most: int
    """How many axes to compute."""
    keep: Callable[[Floats, float], int]
    """How many to keep, given their sums of squares and the total weight."""


class Axes(NamedTuple):
    moments: Moments
    squares: Floats
    """The sum of squares along each axis that was computed, which may be more than are kept."""
    vectors: Floats
    """The kept axes, as rows."""
    root: Floats | None = None


def _kept(request: Request, squares: Floats, moments: Moments) -> int:
    return request.keep(squares, moments.weights[0, 0])


def resolves(
    squares: Floats, count: int, moments: Moments, dtype: DTypeLike, *, by_column: bool = False
) -> bool:
    """`by_column` says that only the scatter's entries were rounded to `dtype`, each on its own."""
    size, count = np.dtype(dtype).itemsize, min(count, len(squares))
    if count == 0:
        return True
    least, largest = squares[count - 1], squares[0]
    if size == 4:
        if count < np.count_nonzero(moments.squares):  # What is left out gives the noise variance.
            least = min(least, moments.squares.sum() - squares[:count].sum())
        largest = max(moments.squares.max(), largest / 100) if by_column else largest
    return bool(least > RESOLUTION[size] * largest)


def suits_single(moments: Moments) -> bool:
    return moments.is_finite() and SINGLE_RANGE[0] < float(moments.squares.sum()) < SINGLE_RANGE[1]


def precisions(dtype: DTypeLike, side: int) -> list[DTypeLike]:
    """Those to try, in turn, for the square of a table whose shorter side is `side`."""
    is_worth_it = dtype == np.float32 and side >= SINGLE_FROM
    return [np.float32, np.float64] if is_worth_it else [np.float64]


def is_wide(X: Any, weights: Floats) -> bool:
    """Whether the centred rows are too few to span the columns."""
    return bool((np.count_nonzero(weights) if len(weights) else X.shape[0]) <= X.shape[1])


def direct_axes(X: Any, weights: Floats, request: Request) -> Axes:
    """Of dense rows, or of sparse ones that are not wide. Tall data is never copied."""
    short, long = sorted(X.shape)
    # A full spectrum is seldom within float32's reach, and costs more than a short product.
    may_round = isinstance(X, np.ndarray) and (request.most < short or long > 30 * short)
    dtypes = precisions(float_type(X) if may_round else np.float64, short)
    if is_wide(X, weights):
        return _wide_axes(X, weights, dtypes, request)
    return tall_axes(lambda task: task(X, weights), dtypes, lambda: request)


def _measure_scatter(dtype: DTypeLike, X: Any, weights: Floats) -> Moments:
    if isinstance(X, np.ndarray):
        return measure(X, weights, scatter=dtype)
    moments = measure_sparse(X, weights).checked()
    scatter, varies = SparseTable(X, weights, True, centred=True).scatter(), moments.squares > 0
    return moments._replace(scatter=scatter * (varies & varies.T))


def tall_axes(fold: Fold, dtypes: list[DTypeLike], ask: Callable[[], Request]) -> Axes:
    """`ask` is called after the first read, by which time the number of rows is known."""
    for dtype in dtypes:
        moments, request = fold(partial(_measure_scatter, dtype)), ask()
        if dtype == np.float32 and not suits_single(moments):
            continue
        squares, vectors, n_varying = _scatter_eigenpairs(moments.checked(), request.most)
        count = _kept(request, squares, moments)
        if resolves(squares[:n_varying], count, moments, dtype, by_column=True):
            return Axes(moments, squares, vectors[:count])
    if len(vectors) == vectors.shape[1] and _refine_weak(
        fold, moments, squares[:n_varying], vectors
    ):
        kept, root = (
            vectors[: _kept(request, squares, moments)],
            np.sqrt(squares)[:, None] * vectors,
        )
        return Axes(moments._replace(scatter=None), squares, kept, root)
    return axes_of_root(_accurate_root(fold, moments), moments, request)


def _refine_weak(fold: Fold, moments: Moments, squares: Floats, vectors: Floats) -> bool:
    """Mend the unresolved eigenpairs in place, by a second read along them alone, if that will do.

    Their vectors lean towards the rest by rounding. That must be far less than they truly hold,
    unless they hold nothing but the rounding of their own columns.
    """
    weak = slice(int(np.count_nonzero(squares > RESOLUTION[8] * squares[0])), len(squares))
    leak = EPSILON * squares[0] / np.sqrt(squares[weak.start - 1])
    scatter = fold(partial(_measure_rotated, moments.means[0], vectors[weak])).scatter
    values, mixes = eigen.all_eigenpairs(scatter)
    spreads, turned = np.sqrt(values), mixes @ vectors[weak]
    blur = max(leak, np.sqrt(EPSILON) * spreads[0])
    is_null = np.maximum(spreads, blur) <= 500 * EPSILON * (
        abs(turned) @ np.sqrt(moments.squares[0])
    )
    if not (is_null | (spreads > 3e3 * blur)).all():
        return False
    squares[weak], vectors[weak] = np.minimum(values * ~is_null, squares[weak.start - 1]), turned
    return True


def _scatter_eigenpairs(moments: Moments, most: int) -> tuple[Floats, Floats, int]:
    """Constant columns are set aside: each is an axis with exactly no variance."""
    varies = moments.squares[0] > 0
    n_varying = int(varies.sum())
    if n_varying == len(varies):
        return *leading_pairs_of(moments.scatter, most), n_varying
    values, found = leading_pairs_of(moments.scatter[varies][:, varies], most)
    constant = np.flatnonzero(~varies)[: max(0, most - len(found))]
    vectors = np.zeros((len(found) + len(constant), len(varies)))
    vectors[: len(found), varies] = found
    vectors[np.arange(len(found), len(vectors)), constant] = 1
    return np.append(values, np.zeros(len(constant))), vectors, n_varying


def _accurate_root(fold: Fold, moments: Moments) -> Floats:
    """If columns are nearly dependent, read again along axes that make them independent."""
    scales, values, vectors = eigen.correlation_eigenpairs(moments.scatter)
    root = np.asarray(np.sqrt(values)[:, None] * vectors * scales)
    known = int(np.count_nonzero(values > RESOLUTION[8] * values[0]))
    if known == len(values):
        return root
    if values[known - 1] < CLEAR_GAP * values[0]:
        known = 0
    rotation = moments.means[0], vectors[known:] / np.where(scales > 0, scales, 1)
    rotated_root = eigen.square_root(fold(partial(_measure_rotated, *rotation)).scatter)
    root[known:] = rotated_root @ (vectors[known:] * scales)
    return root


def _measure_rotated(mean: Floats, axes: Floats, X: Floats, weights: Floats) -> Moments:
    rotation, length = affine_map(mean, axes, 0.0), max(SLAB // X.shape[1], X.shape[1])

    def measure_slab(rows: slice) -> Moments:
        slab = X[rows] if isinstance(X, np.ndarray) else X[rows].toarray()
        rotated = score(rotation, readonly(np.asarray(slab, np.float64)), SCORES)[0]
        return measure(readonly(rotated), weights[rows], scatter=np.float64)

    slabs = (measure_slab(slice(at, at + length)) for at in range(0, X.shape[0], length))
    return reduce(Moments.merged, slabs)


def axes_of_root(root: Floats, moments: Moments, request: Request) -> Axes:
    with eigen.quietly(root.shape[1]):
        if len(root) < root.shape[1]:  # LAPACK is quicker on the tall form.
            columns, singular_values, _ = np.linalg.svd(root.T, full_matrices=False)
            vectors = np.ascontiguousarray(columns.T)
        else:
            _, singular_values, vectors = np.linalg.svd(root, full_matrices=False)
    squares, root = singular_values**2, singular_values[:, None] * vectors
    kept = vectors[: _kept(request, squares, moments)]
    return Axes(moments._replace(scatter=None), squares, kept, root)


def add_batch(
    X: Floats, weights: Floats, before: tuple[Moments, Floats] | None
) -> tuple[Moments, Floats]:
    """The moments and a root of all rows so far. Roots stack, with a row for the gap."""
    moments = _measure_scatter(np.float64, X, weights).checked()
    root = _accurate_root(lambda task: task(X, weights), moments)
    moments = moments._replace(scatter=None)
    if before is None:
        return moments, root
    earlier, earlier_root = before
    merged = earlier.merged(moments)
    balance = np.sqrt(earlier.weights * (moments.weights / merged.weights))
    return merged, np.vstack([earlier_root, root, balance * (moments.means - earlier.means)])


def centred_rows(
    X: Floats, weights: Floats, means: Floats, dtype: DTypeLike, codes: Indices | None = None
) -> Floats:
    """Z, without the rows of zero weight."""
    rows = centred(X, means, dtype, codes)
    if len(weights):
        rows *= np.sqrt(weights)[:, None]
        return np.asarray(rows if weights.all() else take_rows(rows, np.flatnonzero(weights)))
    return np.asarray(rows)


def _wide_axes(X: Floats, weights: Floats, dtypes: list[DTypeLike], request: Request) -> Axes:
    moments = measure(X, weights).checked()
    for dtype in dtypes:
        if dtype == np.float32 and not suits_single(moments):
            continue
        rows = centred_rows(X, weights, moments.means, dtype)
        gram = row_products(rows).astype(np.float64, copy=False)
        squares, left = leading_pairs_of(gram, request.most)
        rank = len(rows) - 1  # Centring takes one.
        squares[rank:] = 0
        count = _kept(request, squares, moments)
        if resolves(squares[:rank], count, moments, dtype):
            vectors = unit_rows(left[: min(count, rank)].astype(dtype) @ rows)
            return Axes(moments, squares, _with_one_more(vectors) if count > rank else vectors)
    return axes_of_root(rows, moments, request)._replace(root=None)


def unit_rows(rows: Floats) -> Floats:
    return np.asarray(rows / np.linalg.norm(rows, axis=1, keepdims=True))


def _with_one_more(vectors: Floats) -> Floats:
    """Append a unit row orthogonal to the rest, starting from the column that they cover least."""
    column = np.einsum("ij,ij->j", vectors, vectors).argmin()
    extra = -vectors[:, column] @ vectors
    extra[column] += 1
    return np.vstack([vectors, unit_rows(extra[None])])
