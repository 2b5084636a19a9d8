"""Reading radii, and shaping what a search found as scikit-learn does."""

from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from fastml._core.gate import Array, Data, Floats, Indices, as_floats, locate
from fastml._core.parameters import check_choice
from fastml.kernels import distances, runtime


def as_radii(radius: Data, name: str, n_queries: int) -> Floats:
    """One radius, or one for each query. Infinity is allowed."""
    if isinstance(radius, float | int) and 0 <= radius < 1e300:
        return runtime.readonly(np.array([radius], np.float64))
    radii = as_floats(radius, name, dtype=np.float64)
    if radii.shape not in ((), (1,), (n_queries,)):
        raise ValueError(f"{name} must be one number, or {n_queries}; got shape {radii.shape}.")
    if (bad := ~(radii >= 0)).any():
        where = f" {locate(bad)}" if radii.ndim else f"; got {radius!r}"
        raise ValueError(f"{name} must not be negative or NaN{where}.")
    return radii.ravel()


def wants_distances(mode: object) -> bool:
    return check_choice("mode", mode, ("connectivity", "distance")) == "distance"


def as_rows(found: distances.Neighbourhoods, values: Array) -> Array:
    """An object array that holds each query's stretch of `values`."""
    rows = (values[start:stop] for start, stop in pairwise(found.starts.tolist()))
    return np.fromiter(rows, object, len(found.starts) - 1)


def as_graph(
    starts: Indices, indices: Indices, values: Floats | None, n_points: int, dtype: DTypeLike
) -> Any:
    """A CSR matrix of `values`, or of ones."""
    from scipy.sparse import csr_matrix  # Plain searches skip the import.

    entries = np.ones(indices.size, dtype) if values is None else values.astype(dtype, copy=False)
    return csr_matrix((entries.ravel(), indices.ravel(), starts), (len(starts) - 1, n_points))
