"""Squared distances under probabilistic PCA: a variance along each axis, and noise elsewhere."""

from typing import Any

import numpy as np

from ..runtime import Floats, map_blocks, serial_blas

SLAB = 1 << 15  # Elements, which stay in cache.


def squared_distances(
    X: Any, mean: Floats, axes: Floats, variances: Floats, noise: float
) -> Floats:
    """Mahalanobis's, of dense or sparse rows. NaN or infinity in a row reaches its distance."""
    (n_rows, width), axes = X.shape, axes.astype(np.float64, copy=False)
    length, distances = max(SLAB // width, min(len(axes), 256), 1), np.empty(n_rows)

    def fill(start: int, stop: int) -> None:
        for first in range(start, stop, length):
            rows = slice(first, min(first + length, stop))
            with np.errstate(over="ignore", invalid="ignore"):
                slab = X[rows] if isinstance(X, np.ndarray) else X[rows].toarray()
                centred = np.subtract(slab, mean, dtype=np.float64, order="C")
                along = centred @ axes.T
                distances[rows] = np.square(along) @ (1 / variances)
                if noise:
                    centred -= along @ axes
                    distances[rows] += np.einsum("ij,ij->i", centred, centred) / noise

    time = width * (1 + len(axes) / 20)
    with serial_blas(n_rows * time > 1e4):
        map_blocks(fill, n_rows, time, multiple=length)
    return distances
