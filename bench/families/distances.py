"""Matrices of distances."""

import numpy as np
from scipy.spatial.distance import cdist

from bench import data
from bench.contest import OURS, Family


def ours(threads, X, Y, metric):
    from fastml.metrics import pairwise_distances

    return lambda: pairwise_distances(X, Y, metric)


def scikit_learn(threads, X, Y, metric):
    from sklearn.metrics import pairwise_distances

    return lambda: pairwise_distances(X, Y, metric)


def scipy(threads, X, Y, metric):
    return lambda: cdist(X, Y, metric)


def error(result, X, Y, metric):
    """The largest error in some rows, as a multiple of the dtype's precision."""
    rows = np.linspace(0, len(X) - 1, 20).astype(int)
    exact = cdist(X[rows], Y, metric)
    return np.abs(np.asarray(result)[rows] - exact).max() / exact.max() / np.finfo(X.dtype).eps


def case(metric, dtype, X, Y=None):
    X = X.astype(dtype)
    return {"X": X, "Y": X if Y is None else Y.astype(dtype), "metric": metric}


FAMILIES = [
    Family(
        key="distances",
        title="Pairwise distances",
        target=3,
        method="`pairwise_distances`. Quality is the largest error against SciPy in float64.",
        contenders={OURS: ours, "scipy": scipy, "scikit-learn": scikit_learn},
        cases={"digits, 1,797 x 64, float32": lambda: case("euclidean", "f4", data.digits()[0])},
        loss=error,
        slack=32,
        first_calls={
            "pairwise_distances": "from {library}.metrics import pairwise_distances\n"
            "pairwise_distances(np.eye(5))"
        },
    )
]
