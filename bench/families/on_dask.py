"""Fitting on a Dask cluster of one single-threaded worker process for each core."""

import importlib
import itertools
import os
from contextlib import contextmanager
from functools import partial
from unittest.mock import patch

import dask.array as da
import numpy as np
from distributed import Client, get_client, wait

from bench import data
from bench.contest import OURS, Family
from fastml.kernels.runtime import default_thread_count

MODULES = {"KMeans": "cluster", "PCA": "decomposition"}
N_FEATURES, N_CLUSTERS, BLOCK_ROWS = 16, 20, 1_000_000


@contextmanager
def cluster():
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    # Dask sets OMP_NUM_THREADS=1 in this process too.
    with patch.dict(os.environ), Client(n_workers=default_thread_count(), **options):
        yield


def block(seed, n_rows):
    random = np.random.default_rng(seed)
    centres = data.normal(N_CLUSTERS, N_FEATURES, seed=99)
    return centres[random.integers(N_CLUSTERS, size=n_rows)] + data.normal(n_rows, N_FEATURES, seed)


def case(kind, n_blocks, n_rows=BLOCK_ROWS, **options):
    client = get_client()
    homes = zip(range(n_blocks), itertools.cycle(client.nthreads()))
    blocks = [client.submit(block, seed, n_rows, workers=worker) for seed, worker in homes]
    wait(blocks)
    X = da.concatenate([da.from_delayed(part, (n_rows, N_FEATURES), "f8") for part in blocks])
    return {"kind": kind, "options": options, "X": X.persist(), "sample": block(0, n_rows)}


def on_cluster(module, threads, kind, options, X, **_):
    if threads < default_thread_count():
        return None
    model = getattr(importlib.import_module(module.format(MODULES[kind])), kind)
    model(**options).fit(X[:: len(X) // 2000])  # Each worker compiles.
    return lambda: model(**options).fit(X)


def in_memory(threads, kind, options, X, **_):
    if threads < default_thread_count():
        return None
    model = getattr(importlib.import_module(f"fastml.{MODULES[kind]}"), kind)
    gathered = np.concatenate([block(seed, rows) for seed, rows in enumerate(X.chunks[0])])
    model(**options).fit(gathered[:2000])
    return lambda: model(**options).fit(gathered)


def loss(model, kind, sample, **_):
    """The squared error that the model leaves, on some of the rows."""
    sample = sample[:20_000]
    if kind == "KMeans":
        return np.square(sample[:, None] - model.cluster_centers_).mean(axis=2).min(axis=1).mean()
    centred = sample - model.mean_
    return np.square(centred - centred @ model.components_.T @ model.components_).mean()


FIXED = {"n_clusters": N_CLUSTERS, "init": block(7, N_CLUSTERS), "max_iter": 10, "tol": 0}
DEFAULTS = {"n_clusters": N_CLUSTERS, "random_state": 0}
ours = partial(on_cluster, "fastml.distributed")
FAMILIES = [
    Family(
        key="dask_ml",
        title="Dask: against dask-ml",
        target=3,
        method="`fit` on float64 blobs that the workers already hold in equal shares, "
        "with one single-threaded "
        "worker process for each core. Quality is the squared error that the model leaves.",
        contenders={OURS: ours, "dask-ml": partial(on_cluster, "dask_ml.{}")},
        cases={
            "k-means, 10 steps, 2,000,000 x 16": lambda: case("KMeans", 8, 250_000, **FIXED),
            "k-means, defaults, 200,000 x 16": lambda: case("KMeans", 4, 50_000, **DEFAULTS),
            "PCA, 2,000,000 x 16": lambda: case("PCA", 8, 250_000, n_components=4),
        },
        loss=loss,
        setting=cluster,
        slack=0.02,
    ),
    Family(
        key="dask_overhead",
        title="Dask: against our own time in memory",
        target=0.67,
        method="The same cluster, on ten blocks of a million rows, beside the one-machine "
        "estimator on the same cores. A ratio of 0.67 means 1.5 times as long.",
        contenders={OURS: ours, "in memory": in_memory},
        cases={
            "k-means, 10 steps, 10,000,000 x 16": lambda: case("KMeans", 10, **FIXED),
            "PCA, 10,000,000 x 16": lambda: case("PCA", 10, n_components=4),
        },
        loss=loss,
        setting=cluster,
        slack=1e-9,
    ),
]
