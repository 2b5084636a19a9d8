"""Slow, obvious answers and awkward data that several test modules share."""

import numpy as np
from scipy.spatial.distance import cdist


def true_distances(X, Y, metric="euclidean", **options):
    X, Y = np.asarray(X, np.float64), np.asarray(Y, np.float64)
    if metric != "haversine":
        return cdist(X, Y, metric, **options)
    halves = np.sin((X[:, None] - Y) / 2) ** 2
    return 2 * np.arcsin(
        np.sqrt(halves[..., 0] + np.outer(np.cos(X[:, 0]), np.cos(Y[:, 0])) * halves[..., 1])
    )


def true_neighbours(points, queries, k, metric="euclidean", **options):
    matrix = true_distances(queries, points, metric, **options)
    indices = np.argsort(matrix, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(matrix, indices, axis=1), indices


def cloud(kind, n, depth, seed=0):
    """Points in a shape that trips searches up."""
    rng = np.random.default_rng([seed, n, depth])
    normal = rng.standard_normal((n, depth))
    if kind == "lattice":
        return rng.integers(0, 4, (n, depth)).astype(np.float64)
    if kind == "duplicates":
        return normal[rng.integers(min(n, 7), size=n)]
    if kind == "planar":
        return normal * (np.arange(depth) < 2)
    if kind == "sorted":
        return np.sort(normal, axis=0)[::-1].copy()
    if kind == "outliers":
        return normal * np.where(rng.random((n, 1)) < 0.02, 1e6, 1)
    return normal


CLOUDS = ["normal", "lattice", "duplicates", "planar", "sorted", "outliers"]

_WEIGHTS = np.array([2, 0, 0.5, 1, 3])
METRICS = [
    ("euclidean", {}),
    ("euclidean", {"w": _WEIGHTS}),
    ("sqeuclidean", {"w": _WEIGHTS}),
    ("cityblock", {"w": _WEIGHTS}),
    ("chebyshev", {"w": _WEIGHTS}),
    ("minkowski", {"p": 7, "w": _WEIGHTS}),
    ("minkowski", {"p": 1.5}),
    ("minkowski", {"p": 0.5}),
    ("cosine", {}),
    ("cosine", {"w": _WEIGHTS}),
    ("correlation", {"w": _WEIGHTS}),
    ("hamming", {"w": _WEIGHTS}),
    ("haversine", {}),
    ("seuclidean", {"V": _WEIGHTS + 1}),
    ("mahalanobis", {"VI": np.diag(_WEIGHTS) + 1}),
]
METRIC_IDS = [f"{name}-{'-'.join(map(str, options))}" for name, options in METRICS]


def points_for(metric, n, seed=0):
    """Five columns, or two for haversine."""
    if metric == "haversine":
        return np.random.default_rng(seed).uniform([-1.57, -3.14], [1.57, 3.14], (n, 2))
    return cloud("lattice" if metric == "hamming" else "normal", n, 5, seed)
