"""Matrices of distances, and the least entry of each row without the matrix."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from fastml._core.gate import Data, Floats, Indices, as_floats, as_measured_matrix
from fastml._core.memory import ALWAYS_FITS, require_memory
from fastml._core.parallel import threads_for_jobs
from fastml._core.parameters import check_integer
from fastml._search.indexes import make_index
from fastml._search.spaces import Sample, make_space, plain_options
from fastml.kernels import distances, kmeans

# Between a few rows, these skip the gate, which would take several times as long as the distances.
PLAIN_METRICS: dict[str, distances.Metric] = {
    "euclidean": distances.Euclidean(),
    "sqeuclidean": distances.SquaredEuclidean(),
    "manhattan": distances.Manhattan(),
    "cityblock": distances.Manhattan(),
    "chebyshev": distances.Chebyshev(),
}


def pairwise_distances(
    X: Data,
    Y: Data = None,
    metric: str = "euclidean",
    *,
    n_jobs: int | None = None,
    ensure_all_finite: bool = True,
    out: Floats | None = None,
    **options: Any,
) -> Floats:
    """The distance from each row of `X` to each row of `Y`.

    Parameters
    ----------
    X : array-like of shape (n_rows, n_features)
    Y : array-like of shape (n_columns, n_features), optional
        By default `X`. The result is then exactly symmetric, with a zero diagonal.
    metric : str, default="euclidean"
        "euclidean", "sqeuclidean", "manhattan", "chebyshev", "minkowski", "cosine",
        "correlation", "hamming", "haversine", "seuclidean" or "mahalanobis".
    n_jobs : int, optional
        The number of threads. By default, as `fastml.threads` sets it.
    ensure_all_finite : bool, default=True
        Only True is supported.
    out : ndarray of shape (n_rows, n_columns), optional
        A C-contiguous float32 or float64 array to write into.
    **options
        As in SciPy: feature weights `w`, the power `p`, variances `V`, or the inverse covariance
        `VI`. If missing, `V` and `VI` are estimated from all the rows given.

    Returns
    -------
    ndarray of shape (n_rows, n_columns)
        float32 if all the input is, and otherwise float64.

    Examples
    --------
    >>> pairwise_distances([[0, 0], [3, 4]])
    array([[0., 5.],
           [5., 0.]])
    >>> pairwise_distances([[0, 0]], [[3, 4]], "manhattan", w=[1, 10])
    array([[43.]])
    """
    if ensure_all_finite is not True:
        raise ValueError("ensure_all_finite must be True: no metric here is defined on NaN.")
    is_plain = type(metric) is str and metric in PLAIN_METRICS and not options
    if is_plain and n_jobs is None and out is None:
        others = X if Y is None else Y
        if (few := distances.few_distances(PLAIN_METRICS[metric], X, others)) is not None:
            return few
    with threads_for_jobs(n_jobs):
        sample = _read(X, None if Y is X else Y, out)
        X, Y = sample.parts[0], sample.parts[-1]
        out = _output(out, (len(X), len(Y)), sample)
        space = make_space(metric, options, sample)
        columns = space.embed(Y)
        if X is not Y:
            distances.pairwise(space.metric, space.embed_queries(X), columns, out)
        elif space.embed is space.embed_queries or not distances.has_blank_rows(columns):
            distances.pairwise(space.metric, columns, columns, out)
        else:
            distances.pairwise(space.metric, space.embed_queries(X), columns, out)
            np.fill_diagonal(out, 0)
    return out


def pdist(
    X: Data, metric: str = "euclidean", *, out: Floats | None = None, **options: Any
) -> Floats:
    """The distance between each pair of rows, in SciPy's condensed order.

    Parameters
    ----------
    X : array-like of shape (n_rows, n_features)
    metric, **options
        As for `pairwise_distances`.
    out : ndarray of shape (n_rows * (n_rows - 1) // 2,), optional
        A C-contiguous float32 or float64 array to write into.

    Returns
    -------
    ndarray of shape (n_rows * (n_rows - 1) // 2,)
        The pairs (0, 1), (0, 2), ..., (1, 2), and so on.

    Examples
    --------
    >>> pdist([[0], [1], [5]])
    array([1., 5., 4.])
    """
    sample = _read(X, None, out)
    (X,) = sample.parts
    out = _output(out, (len(X) * (len(X) - 1) // 2,), sample)
    space = make_space(metric, options, sample)
    distances.condensed(space.metric, space.embed_queries(X), space.embed(X), out)
    return out


def pairwise_distances_argmin_min(
    X: Data,
    Y: Data,
    *,
    axis: int = 1,
    metric: str = "euclidean",
    metric_kwargs: Mapping[str, Any] | None = None,
) -> tuple[Indices, Floats]:
    """For each row of `X`, the nearest row of `Y` and its distance. No matrix is stored.

    Parameters
    ----------
    X : array-like of shape (n_rows, n_features)
    Y : array-like of shape (n_columns, n_features)
    axis : {0, 1}, default=1
        With 0, `X` and `Y` change places.
    metric : str, default="euclidean"
        As for `pairwise_distances`.
    metric_kwargs : dict, optional
        The metric's options.

    Returns
    -------
    indices : ndarray of shape (n_rows,)
        Ties go to the lowest index.
    distances : ndarray of shape (n_rows,)

    Examples
    --------
    >>> pairwise_distances_argmin_min([[0], [9]], [[10], [2]])
    (array([1, 0]), array([2., 1.]))
    """
    sample = _read(X, Y, None)
    options = {} if metric_kwargs is None else plain_options(metric_kwargs, "metric_kwargs")
    queries, points = sample.parts[0], sample.parts[-1]
    if check_integer("axis", axis, at_least=0, at_most=1) == 0:
        queries, points = points, queries
    if metric == "euclidean" and options.pop("squared", False):
        metric = "sqeuclidean"
    space = make_space(metric, options, sample)
    if (
        type(space.metric) is distances.Euclidean
        and space.is_plain
        and len(points) < min(256, len(queries))
    ):
        # Against few points, the k-means assignment keeps every lane busy with queries instead.
        centres = as_floats(points, "Y", dtype=np.float64)
        labels = kmeans.nearest_centres(queries, centres)
        errors = kmeans.squared_errors(queries, centres, labels)
        return labels.astype(np.int64), np.sqrt(errors, out=errors).astype(sample.dtype, copy=False)
    index = make_index(space, points, "auto", 1, len(queries))
    found = index.nearest(index.embed(queries, sample.magnitude), 1, sample.dtype)
    return found.indices.ravel(), found.distances.ravel()


def _read(X: Data, Y: Data, out: object) -> Sample:
    """X, and Y if given, in the widest dtype among them and `out`."""
    dtype: DTypeLike | None = np.float64 if getattr(out, "dtype", None) == "float64" else None
    X, magnitude = as_measured_matrix(X, dtype=dtype)
    if Y is None:
        return Sample((X,), magnitude)
    Y, other_magnitude = as_measured_matrix(Y, "Y", dtype=dtype)
    if X.shape[1] != Y.shape[1]:
        raise ValueError(f"X has {X.shape[1]} columns, but Y has {Y.shape[1]}.")
    if X.dtype != Y.dtype:
        X, Y = as_floats(X, "X", dtype=np.float64), as_floats(Y, "Y", dtype=np.float64)
    return Sample((X, Y), max(magnitude, other_magnitude))


def _output(out: object, shape: tuple[int, ...], sample: Sample) -> Floats:
    if out is None:
        if (n_bytes := math.prod(shape) * sample.dtype.itemsize) > ALWAYS_FITS:
            require_memory(n_bytes, f"An array of {math.prod(shape):,} distances")
        return np.empty(shape, sample.dtype)
    if not isinstance(out, np.ndarray) or out.dtype not in (np.float32, np.float64):
        raise ValueError("out must be a NumPy array of float32 or float64.")
    if out.shape != shape:
        raise ValueError(f"out must have shape {shape}; got {out.shape}.")
    if not out.flags.carray:
        raise ValueError("out must be writable, aligned and C-contiguous.")
    if any(np.may_share_memory(out, points) for points in sample.parts):
        raise ValueError("out must not share memory with X or Y.")
    return out
