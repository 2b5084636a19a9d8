"""Matrices of distances."""

import importlib
from functools import partial

import numpy as np
from scipy.spatial import distance

from bench import data
from bench.contest import OURS, Family

POWERS = {"euclidean": 2, "cityblock": 1, "chebyshev": np.inf, "minkowski": 3}


def options(metric):
    return {"p": POWERS[metric]} if metric == "minkowski" else {}


def scikit_style(library, threads, X, Y, metric):
    metrics = importlib.import_module(f"{library}.metrics")
    if Y is None:
        return partial(metrics.pdist, X, metric) if library == "fastml" else None
    # On BLAS, scikit-learn has its threads already.
    n_jobs = None if metric in ("euclidean", "cosine") else threads
    return partial(metrics.pairwise_distances, X, Y, metric, n_jobs=n_jobs, **options(metric))


def scipy(threads, X, Y, metric):
    if threads > 1 or metric == "haversine" or X.size * len(X if Y is None else Y) > 3e9:
        return None  # Beyond that size it takes seconds, and is the slowest of all.
    return (
        partial(distance.pdist, X, metric)
        if Y is None
        else partial(distance.cdist, X, Y, metric, **options(metric))
    )


def torch(threads, X, Y, metric):
    import torch

    if metric not in POWERS:
        return None
    torch.set_num_threads(threads)
    if Y is None:
        return partial(torch.pdist, torch.from_numpy(X), POWERS[metric])
    return partial(torch.cdist, torch.from_numpy(X), torch.from_numpy(Y), POWERS[metric])


def angles(X, Y):
    """Vincenty's formula on a sphere, which is accurate at any distance."""
    (a, west), (b, east) = X.T[:, :, None], Y.T
    sine = np.hypot(
        np.cos(b) * np.sin(east - west),
        np.cos(a) * np.sin(b) - np.sin(a) * np.cos(b) * np.cos(east - west),
    )
    return np.arctan2(sine, np.sin(a) * np.sin(b) + np.cos(a) * np.cos(b) * np.cos(east - west))


def error(result, X, Y, metric):
    """The largest error in the first rows, in units of the dtype's precision."""
    first, others = (
        X[: 1 if Y is None else 20].astype(float),
        (X[1:] if Y is None else Y).astype(float),
    )
    exact = (
        angles(first, others)
        if metric == "haversine"
        else distance.cdist(first, others, metric, **options(metric))
    )
    found = np.asarray(result).ravel()[: exact.size]
    return np.abs(found - exact.ravel()).max() / exact.max() / np.finfo(X.dtype).eps


def across(metric, dtype, X, n_rows):
    """The first rows against the rest."""
    return {"X": X[:n_rows].astype(dtype), "Y": X[n_rows:].astype(dtype), "metric": metric}


def square(metric, dtype, X):
    return {"X": (X := X.astype(dtype)), "Y": X, "metric": metric}


CASES = {
    "Euclidean, normal 501 x 467 x 10, float64": lambda: across(
        "euclidean", "f8", data.normal(968, 10), 501
    ),
    "Euclidean, normal 301 x 403 x 100, float32": lambda: across(
        "euclidean", "f4", data.normal(704, 100), 301
    ),
    "Euclidean, one row x 60,000 x 100, float32": lambda: across(
        "euclidean", "f4", data.normal(60_001, 100), 1
    ),
    "Euclidean, flights 327,337 x 9 x 6, float64": lambda: across(
        "euclidean", "f8", data.flights()[0], -9
    ),
    "Euclidean, digits on itself, float32": lambda: square("euclidean", "f4", data.digits()[0]),
    "Euclidean, magic 5,003 x 14,017 x 10, float64": lambda: across(
        "euclidean", "f8", data.magic()[0], 5003
    ),
    "Euclidean, normal 3,001 x 2,003 x 784, float64": lambda: across(
        "euclidean", "f8", data.normal(5004, 784), 3001
    ),
    "Euclidean, Fashion-MNIST 10,000 on itself, float32": lambda: square(
        "euclidean", "f4", data.fashion_mnist("t10k")[0]
    ),
    "squared Euclidean, letter 1,001 x 18,999, float64": lambda: across(
        "sqeuclidean", "f8", data.letter()[0], 1001
    ),
    "Manhattan, digits on itself, float64": lambda: square("cityblock", "f8", data.digits()[0]),
    "Chebyshev, magic 503 x 18,517, float32": lambda: across(
        "chebyshev", "f4", data.magic()[0], 503
    ),
    "cosine, digits on itself, float64": lambda: square("cosine", "f8", data.digits()[0]),
    "cosine, normal 2,003 x 5,001 x 384, float32": lambda: across(
        "cosine", "f4", data.normal(7004, 384), 2003
    ),
    "Minkowski 3, digits 301 x 1,496, float64": lambda: across(
        "minkowski", "f8", data.digits()[0], 301
    ),
    "haversine, cities 1,001 x 3,003, float64": lambda: across(
        "haversine", "f8", np.radians(data.sample(data.cities(), 4004)), 1001
    ),
    "pdist, letter 5,003, float64": lambda: {
        "X": data.letter()[0][:5003],
        "Y": None,
        "metric": "euclidean",
    },
}

FAMILIES = [
    Family(
        key="distances",
        title="Pairwise distances",
        target=3,
        method="`pairwise_distances` and `pdist`. Quality is the largest error against float64 "
        "differences.",
        contenders={
            OURS: partial(scikit_style, "fastml"),
            "torch": torch,
            "scipy": scipy,
            "scikit-learn": partial(scikit_style, "sklearn"),
        },
        cases=CASES,
        loss=error,
        slack=16,
        first_calls={
            "pairwise_distances": "from {library}.metrics import pairwise_distances\n"
            "pairwise_distances(np.eye(5))"
        },
    )
]
