"""Which method finds which shape: agreement with the true groups, where 1 is perfect."""

import numpy as np
from sklearn.datasets import make_blobs, make_circles, make_moons
from sklearn.metrics import adjusted_rand_score

from fastml.cluster import AgglomerativeClustering, BisectingKMeans, SpectralClustering
from fastml.semi_supervised import LabelSpreading

N_ROWS = 5000
SHAPES = {
    "blobs": make_blobs(N_ROWS, centers=[[0, 0], [5, 0]], random_state=0),
    "moons": make_moons(N_ROWS, noise=0.05, random_state=0),
    "rings": make_circles(N_ROWS, noise=0.04, factor=0.5, random_state=0),
}
METHODS = {
    "bisecting k-means": BisectingKMeans(2, random_state=0),
    "Ward linkage": AgglomerativeClustering(2),
    "single linkage": AgglomerativeClustering(2, linkage="single"),
    "spectral": SpectralClustering(2, random_state=0),
}


def spread_twenty_labels(X, y):
    return LabelSpreading().fit(X, np.where(np.arange(len(y)) < 20, y, -1)).transduction_


def print_row(name, find_labels):
    scores = (adjusted_rand_score(y, find_labels(X, y)) for X, y in SHAPES.values())
    print(f"{name:20}" + "".join(f"{score:8.2f}" for score in scores))


if __name__ == "__main__":
    print(" " * 20 + "".join(f"{shape:>8}" for shape in SHAPES))
    for name, model in METHODS.items():
        print_row(name, model.fit_predict)
    print_row("spreading 20 labels", spread_twenty_labels)
