"""Labels from a spectral embedding without k-means. Both rotate it to lie along the axes."""

import numpy as np
from scipy import linalg

from fastml._core.gate import Floats, Indices

MAX_ROTATIONS = 100


def _nearest_rotation(matrix: Floats) -> Floats:
    left, _, right = np.linalg.svd(matrix)
    return np.asarray(left @ right)


def by_pivoted_qr(embedding: Floats) -> Indices:
    """Damle, Minden and Ying's: pivoting picks a row from each cluster to be its axis."""
    pivots = linalg.qr(embedding.T, mode="r", pivoting=True)[1][: embedding.shape[1]]
    return np.asarray(np.abs(embedding @ _nearest_rotation(embedding[pivots].T)).argmax(axis=1))


def by_discretising(embedding: Floats) -> Indices:
    """Yu and Shi's: in turn, take each row's nearest axis, and rotate the rows towards theirs."""
    directions = embedding / np.linalg.norm(embedding, axis=0)
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    labels, k = by_pivoted_qr(embedding), embedding.shape[1]
    for _ in range(MAX_ROTATIONS):
        sums = np.array([np.bincount(labels, column, k) for column in directions.T], np.float64)
        previous, labels = labels, (directions @ _nearest_rotation(sums)).argmax(axis=1)
        if np.array_equal(previous, labels):
            break
    return labels
