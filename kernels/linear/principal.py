"""Principal axes: the right singular vectors of Z, whose rows are √w (x - mean).

The quick ways square Z, into the scatter ZᵀZ if it is tall or the Gram matrix ZZᵀ if it is wide,
or iterate on either without forming it. Squaring leaves each eigenvalue with an error near the
rounding of the largest. So an answer stands only if the smallest kept is well above that. If not,
float32 gives way to float64, and float64 to an SVD: of Z if it is wide, and otherwise of a square
root R, with RᵀR = ZᵀZ, that is found without squaring away the small directions.
"""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from ..primitives import Moments, float_type, measure
from ..primitives.pieces import is_ready
from ..runtime import Floats, readonly, serial_blas
from . import eigen
from .maps import affine_map
from .scores import SCORES, score

# The least share of the largest eigenvalue that squaring resolves, by item size.
RESOLUTION = {4: 1e-3, 8: 1e-9}
CLEAR_GAP = 1e-4  # If all resolved eigenvalues are above this share, only the rest are read again.
SINGLE_RANGE = 1e-15, 1e30  # Sums of squares that float32 products hold with room to spare.
SINGLE_FROM = 48  # With fewer columns, float64 products cost little beside the read.
SLAB = 1 << 21

Fold: TypeAlias = Callable[[Callable[[Floats, Floats], Moments]], Moments]
"""`fold(task)` merges `task(X, weights)` over all the rows, wherever they are."""


class NotFiniteError(ArithmeticError):
    """The data holds NaN or infinity, or its squares overflow."""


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


def _finite(moments: Moments) -> Moments:
    if not moments.is_finite():
        raise NotFiniteError
    return moments


def _kept(request: Request, squares: Floats, moments: Moments) -> int:
    return request.keep(squares, moments.weights[0, 0])


def _resolves(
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


def _suits_single(moments: Moments) -> bool:
    return moments.is_finite() and SINGLE_RANGE[0] < float(moments.squares.sum()) < SINGLE_RANGE[1]


def precisions(dtype: DTypeLike, side: int) -> list[DTypeLike]:
    """Those to try, in turn, for the square of a table whose shorter side is `side`."""
    is_worth_it = dtype == np.float32 and side >= SINGLE_FROM
    return [np.float32, np.float64] if is_worth_it else [np.float64]


def principal_axes(X: Floats, weights: Floats, request: Request) -> Axes:
    """Of dense rows. Tall data is never copied."""
    if _iteration_budget(X, request) and (is_ready(X) or is_ready(X.T)):
        moments = _finite(measure(X, weights))
        if axes := iterated_axes(X, weights, moments, request):
            return axes
    n_rows = np.count_nonzero(weights) if len(weights) else len(X)
    if n_rows < X.shape[1]:
        return _wide_axes(X, weights, request)
    return tall_axes(
        lambda task: task(X, weights), precisions(float_type(X), min(X.shape)), lambda: request
    )


def tall_axes(fold: Fold, dtypes: list[DTypeLike], ask: Callable[[], Request]) -> Axes:
    """`ask` is called after the first read, by which time the number of rows is known."""
    for dtype in dtypes:
        moments, request = fold(partial(measure, scatter=dtype)), ask()
        if dtype == np.float32 and not _suits_single(moments):
            continue
        squares, vectors, n_varying = _scatter_eigenpairs(_finite(moments), request.most)
        count = _kept(request, squares, moments)
        if _resolves(squares[:n_varying], count, moments, dtype, by_column=True):
            return Axes(moments, squares, vectors[:count])
    return axes_of_root(_accurate_root(fold, moments), moments, request)


def _scatter_eigenpairs(moments: Moments, most: int) -> tuple[Floats, Floats, int]:
    """Constant columns are set aside: each is an axis with exactly no variance."""
    varies = moments.squares[0] > 0
    n_varying = int(varies.sum())
    if n_varying == len(varies):
        return *eigen.leading_eigenpairs(moments.scatter, most), n_varying
    values, found = eigen.leading_eigenpairs(moments.scatter[varies][:, varies], most)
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
        rotated = score(rotation, readonly(np.asarray(X[rows], np.float64)), SCORES)[0]
        return measure(readonly(rotated), weights[rows], scatter=np.float64)

    slabs = (measure_slab(slice(at, at + length)) for at in range(0, len(X), length))
    return reduce(Moments.merged, slabs)


def axes_of_root(root: Floats, moments: Moments, request: Request) -> Axes:
    with eigen.quietly(root.shape[1]):
        _, singular_values, vectors = np.linalg.svd(root, full_matrices=False)
    squares, root = singular_values**2, singular_values[:, None] * vectors
    kept = vectors[: _kept(request, squares, moments)]
    return Axes(moments._replace(scatter=None), squares, kept, root)


def add_batch(
    X: Floats, weights: Floats, before: tuple[Moments, Floats] | None
) -> tuple[Moments, Floats]:
    """The moments and a root of all rows so far. Roots stack, with a row for the gap."""
    moments = _finite(measure(X, weights, scatter=np.float64))
    root = _accurate_root(lambda task: task(X, weights), moments)
    moments = moments._replace(scatter=None)
    if before is None:
        return moments, root
    earlier, earlier_root = before
    merged = earlier.merged(moments)
    balance = np.sqrt(earlier.weights * (moments.weights / merged.weights))
    return merged, np.vstack([earlier_root, root, balance * (moments.means - earlier.means)])


def centred_rows(X: Floats, weights: Floats, means: Floats, dtype: DTypeLike) -> Floats:
    """Z, without the rows of zero weight."""
    rows = np.subtract(X, means, out=np.empty(X.shape, dtype), casting="same_kind")
    if len(weights):
        rows *= np.sqrt(weights)[:, None]
        return np.asarray(rows[weights > 0])
    return np.asarray(rows)


def _wide_axes(X: Floats, weights: Floats, request: Request) -> Axes:
    moments = _finite(measure(X, weights))
    for dtype in precisions(float_type(X), min(X.shape)):
        if dtype == np.float32 and not _suits_single(moments):
            continue
        rows = centred_rows(X, weights, moments.means, dtype)
        gram = (rows @ rows.T).astype(np.float64, copy=False)
        squares, left = eigen.leading_eigenpairs(gram, request.most)
        rank = len(rows) - 1  # Centring takes one.
        squares[rank:] = 0
        count = _kept(request, squares, moments)
        if _resolves(squares[:rank], count, moments, dtype):
            vectors = _unit_rows(left[: min(count, rank)].astype(dtype) @ rows)
            return Axes(moments, squares, _with_one_more(vectors) if count > rank else vectors)
    return axes_of_root(rows, moments, request)._replace(root=None)


def _unit_rows(rows: Floats) -> Floats:
    return np.asarray(rows / np.linalg.norm(rows, axis=1, keepdims=True))


def _with_one_more(vectors: Floats) -> Floats:
    """Append a unit row orthogonal to the rest, starting from the column that they cover least."""
    column = np.einsum("ij,ij->j", vectors, vectors).argmin()
    extra = -vectors[:, column] @ vectors
    extra[column] += 1
    return np.vstack([vectors, _unit_rows(extra[None])])


def _iteration_budget(X: Any, request: Request) -> int:
    """The steps that would cost about half as much as forming the square and solving it."""
    short, long = sorted(X.shape)
    direct = long * short**2 + 4 * short**3
    # Thin products wait on memory, however thin they are.
    step = 8 * X.size * max(request.most + eigen.EXTRA_VECTORS, 16)
    return eigen.steps_allowed(short, request.most, direct / max(2 * step, 1))


def iterated_axes(X: Any, weights: Floats, moments: Moments, request: Request) -> Axes | None:
    """Of dense or sparse rows, centred within each product. None if that is slow or inexact."""
    mean, total = moments.means[0], moments.squares.sum()
    is_far = moments.weights[0, 0] * (mean @ mean) > 30 * total
    if is_far or (X.dtype == np.float32 and not _suits_single(moments)):
        return None
    roots, is_dense = np.sqrt(weights) if len(weights) else 1.0, isinstance(X, np.ndarray)
    transposed = X.T if is_dense else X.T.tocsr()

    def dots(block: Floats, rows: Any) -> Any:
        if is_dense:
            return block.astype(rows.dtype) @ rows.T
        return score(affine_map(0.0, block, 0.0), rows, SCORES)[0].T

    def along(axes: Floats) -> Floats:
        return np.asarray((dots(axes, X) - (axes @ mean)[:, None]) * roots)

    def combine(mixes: Floats) -> Floats:
        mixes = mixes * roots
        return np.asarray(dots(mixes, transposed) - np.outer(mixes.sum(axis=1), mean))

    is_tall = X.shape[0] >= X.shape[1]
    with serial_blas(not is_dense):
        found = eigen.iterate(
            lambda block: combine(along(block)) if is_tall else along(combine(block)),
            min(X.shape),
            request.most,
            X.dtype,
            _iteration_budget(X, request),
        )
    if found is None or not _resolves(found[0], request.most, moments, X.dtype):
        return None
    return Axes(moments, found[0], found[1] if is_tall else _unit_rows(combine(found[1])))
