"""Holds large jobs to the memory that the manual promises."""

import tracemalloc
from functools import partial

import numpy as np
import pytest

from bench import data
from bench.contest import OURS
from fastml import cluster, mixture, neighbors

MB = 1e6


def ten_million():
    return np.random.default_rng(0).random((10_000_000, 3), np.float32)


def trace(job):
    """The bytes that the job's result holds, and the peak."""
    tracemalloc.start()
    _result = job()
    figures = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return figures


def size(job):
    return trace(job)[0]


def workspace(job):
    held, peak = trace(job)
    return peak - held


def tree_search(X):
    return partial(neighbors.KDTree(X).query, X, 3)


def brute_search(X):
    return partial(neighbors.NearestNeighbors(algorithm="brute").fit(X).kneighbors, X[:1000])


def fit(model, X):
    return partial(model.fit, X)


# Each is what to measure, the job for some data, that data, and the bound.
CASES = {
    "KD-tree on 10,000,000 x 3 float32 (120 MB)": (
        size,
        lambda X: partial(neighbors.KDTree, X),
        ten_million,
        240 * MB,
    ),
    "building that tree": (
        workspace,
        lambda X: partial(neighbors.KDTree, X),
        ten_million,
        120 * MB,
    ),
    "3 neighbours of all those points": (workspace, tree_search, ten_million, 64 * MB),
    "5 neighbours of 1,000 of them by brute force": (workspace, brute_search, ten_million, 64 * MB),
    "k-means, k = 1,000, on 500,000 x 16 float64 (64 MB)": (
        workspace,
        partial(fit, cluster.KMeans(1000, max_iter=3)),
        partial(data.normal, 500_000, 16),
        128 * MB,
    ),
    "mixture of 100 Gaussians on the same": (
        workspace,
        partial(fit, mixture.GaussianMixture(100, max_iter=2, init_params="random_from_data")),
        partial(data.normal, 500_000, 16),
        64 * MB,
    ),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("case", CASES, ids=[f"memory: {case}" for case in CASES])
def test_memory(record, case):
    measure, prepare, make_data, bound = CASES[case]
    X = make_data()
    prepare(X[:3000])()  # Compiling allocates too.
    used = measure(prepare(X))
    record("memory", case, OURS, used)
    assert used < bound
