"""Fit every moment-based model to a 2 GB memory map, with 200 MB to allocate. Linux only."""

import resource
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

from fastml.decomposition import PCA
from fastml.discriminant_analysis import LinearDiscriminantAnalysis
from fastml.naive_bayes import GaussianNB, MultinomialNB
from fastml.preprocessing import StandardScaler

N_BATCHES, BATCH, N_COLUMNS, ALLOWANCE = 50, 50_000, 100, 200_000_000
MODELS = StandardScaler(), PCA(10), LinearDiscriminantAnalysis(), GaussianNB(), MultinomialNB()

generator = np.random.default_rng(0)
y = generator.integers(3, size=N_BATCHES * BATCH)
centres = generator.random((3, N_COLUMNS))

with tempfile.TemporaryDirectory() as folder:
    path = Path(folder) / "table"
    with path.open("wb") as file:
        for labels in np.split(y, N_BATCHES):
            (centres[labels] + generator.random((BATCH, N_COLUMNS))).tofile(file)
    X = np.memmap(path, np.float64, "r", shape=(len(y), N_COLUMNS))
    for model in MODELS:  # Compile, and start the threads.
        model.fit(X[:BATCH], y[:BATCH])

    # The limit counts what the process allocates, and not the file's pages, which can be evicted.
    cap = psutil.Process().memory_info().data + ALLOWANCE
    resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
    try:
        np.array(X)
    except MemoryError:
        print(f"A copy of the {X.nbytes / 1e9:.0f} GB table does not fit.")
    for model in MODELS:
        start = time.perf_counter()
        model.fit(X, y)
        print(f"{model} fitted in {time.perf_counter() - start:.2f} s")
