"""Spectral clustering and label spreading."""

import numpy as np
from sklearn.datasets import make_moons, make_swiss_roll
from sklearn.neighbors import kneighbors_graph

from bench import data
from bench.contest import OURS, Family

# Beyond this, factoring the graph of a table takes scikit-learn's default solver minutes.
ARPACK_ROWS = 10_000


def spectral(library, X, k, gamma, **options):
    affinity = {"affinity": "nearest_neighbors"} if gamma is None else {"gamma": gamma}
    return lambda: library.SpectralClustering(k, random_state=0, **affinity, **options).fit_predict(
        X
    )


def our_spectral(threads, X, k, gamma=None):
    from fastml import cluster

    return spectral(cluster, X, k, gamma)


def arpack(threads, X, k, gamma=None):
    from sklearn import cluster

    if X.shape[1] > 3 and len(X) > ARPACK_ROWS:
        return None
    return spectral(cluster, X, k, gamma, n_jobs=threads)


def lobpcg(threads, X, k, gamma=None):
    """Without a preconditioner, it does not converge on large graphs of few dimensions."""
    from sklearn import cluster

    if X.shape[1] <= 3 and len(X) > ARPACK_ROWS:
        return None
    return spectral(cluster, X, k, gamma, n_jobs=threads, eigen_solver="lobpcg")


def normalised_cut(labels, X, k, gamma=None):
    """The mean share of a cluster's links to near neighbours that leave it."""
    rows, columns = kneighbors_graph(X, 9).nonzero()
    leaving = np.bincount(labels[rows], labels[rows] != labels[columns], k)
    return np.mean((leaving + 1e-9) / (np.bincount(labels[rows], minlength=k) + 1e-9))


def spreading(library, threads, X, y, gamma):
    kernel = {"kernel": "knn"} if gamma is None else {"gamma": gamma}
    given = np.where(np.arange(len(y)) % 20 == 0, y, -1)
    return lambda: library.LabelSpreading(n_jobs=threads, **kernel).fit(X, given).transduction_


def our_spreading(threads, X, y, gamma=None):
    from fastml import semi_supervised

    return spreading(semi_supervised, threads, X, y, gamma)


def their_spreading(threads, X, y, gamma=None):
    from sklearn import semi_supervised

    return spreading(semi_supervised, threads, X, y, gamma)


def labelled(X, y, **options):
    return {"X": X, "y": y, **options}


def moons(n_rows):
    return make_moons(n_rows, noise=0.12, random_state=0)


FAMILIES = [
    Family(
        key="spectral",
        title="Spectral clustering",
        target=5,
        method="`SpectralClustering.fit`, with the same affinity for all. Quality is the "
        "normalised cut of the neighbour graph.",
        contenders={OURS: our_spectral, "scikit-learn": arpack, "scikit-learn, lobpcg": lobpcg},
        cases={
            "moons, 501 x 2, k = 2": lambda: {"X": moons(501)[0], "k": 2},
            "digits, 1,797 x 64, k = 10": lambda: {"X": data.digits()[0], "k": 10},
            "digits, RBF, k = 10": lambda: {"X": data.digits()[0], "k": 10, "gamma": 0.002},
            "magic, 19,020 x 10, k = 5, float32": lambda: {
                "X": data.standardised(data.magic()[0]).astype("f4"),
                "k": 5,
            },
            "swiss roll, 20,001 x 3, k = 12": lambda: {
                "X": make_swiss_roll(20_001, noise=0.3, random_state=0)[0],
                "k": 12,
            },
            "moons, 100,003 x 2, k = 6": lambda: {"X": moons(100_003)[0], "k": 6},
        },
        loss=normalised_cut,
        slack=0.01,
        first_calls={
            "SpectralClustering": "from {library}.cluster import SpectralClustering\n"
            "SpectralClustering().fit(np.random.default_rng(0).random((500, 3)))"
        },
    ),
    Family(
        key="spreading",
        title="Label spreading",
        target=5,
        method="`LabelSpreading.fit` with one row in 20 labelled, and the same kernel for both. "
        "Quality is the share of rows that end in the wrong class. The neighbour graphs differ, so "
        "on a small set either can lead by 0.02, depending on which rows are labelled.",
        contenders={OURS: our_spreading, "scikit-learn": their_spreading},
        cases={
            "moons, 501 x 2": lambda: labelled(*moons(501)),
            "digits, 1,797 x 64": lambda: labelled(*data.digits()),
            "digits, RBF": lambda: labelled(*data.digits(), gamma=0.01),
            "letter, 20,000 x 16": lambda: labelled(*data.letter()),
            "moons, 200,003 x 2": lambda: labelled(*moons(200_003)),
        },
        loss=lambda labels, X, y, gamma=None: np.mean(labels != y),
        slack=0.02,
        first_calls={
            "LabelSpreading": "from {library}.semi_supervised import LabelSpreading\n"
            "LabelSpreading().fit(np.random.default_rng(0).random((500, 3)), np.arange(500) % 3)"
        },
    ),
]
