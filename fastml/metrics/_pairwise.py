"""Matrices of distances."""

import numpy as np

from fastml._core.gate import Data, Floats, as_measured_matrix
from fastml._core.memory import require_memory
from fastml._core.parallel import threads_for_jobs
from fastml._core.parameters import check_choice
from fastml.kernels import distances

METRICS: dict[str, distances.Metric] = {
    "euclidean": distances.Euclidean(),
    "sqeuclidean": distances.SquaredEuclidean(),
    "manhattan": distances.Manhattan(),
    "chebyshev": distances.Chebyshev(),
}


def pairwise_distances(
    X: Data, Y: Data = None, metric: str = "euclidean", *, n_jobs: int | None = None
) -> Floats:
    """The distance from each row of `X` to each row of `Y`."""
    rule = METRICS[check_choice("metric", metric, METRICS)]
    X, _ = as_measured_matrix(X)
    Y = X if Y is None else as_measured_matrix(Y, "Y", dtype=X.dtype)[0]
    if X.shape[1] != Y.shape[1]:
        raise ValueError(f"X has {X.shape[1]} columns, but Y has {Y.shape[1]}.")
    require_memory(len(X) * len(Y) * X.itemsize, f"A {len(X):,} x {len(Y):,} distance matrix")
    out = np.empty((len(X), len(Y)), X.dtype)
    with threads_for_jobs(n_jobs):
        distances.pairwise(rule, X, Y, 1.0, out)
    return out
