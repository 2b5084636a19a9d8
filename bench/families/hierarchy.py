"""Hierarchical clustering, bottom-up and top-down."""

import numpy as np
from scipy.spatial.distance import pdist

from bench import data
from bench.contest import OURS, Family

LINEAR_MEMORY = ("single", "ward", "centroid", "median")
# Beyond this, peers that need a matrix take longer than the whole family should.
MATRIX_ROWS = 12_000


def ours(threads, y, method):
    from fastml.cluster import linkage

    return lambda: linkage(y, method)[:, 2]


def needs_large_matrix(y):
    return y.ndim == 2 and len(y) > MATRIX_ROWS


def fastcluster_matrix(threads, y, method):
    from fastcluster import linkage

    return None if needs_large_matrix(y) else lambda: linkage(y, method)[:, 2]


def fastcluster_vector(threads, y, method):
    from fastcluster import linkage_vector

    if y.ndim == 1 or method not in LINEAR_MEMORY or len(y) > 3 * MATRIX_ROWS:
        return None
    return lambda: linkage_vector(y, method)[:, 2]


def scipy(threads, y, method):
    from scipy.cluster.hierarchy import linkage

    return None if needs_large_matrix(y) else lambda: linkage(y, method)[:, 2]


def scikit_learn(threads, y, method):
    from sklearn.cluster import AgglomerativeClustering

    if y.ndim == 1 or needs_large_matrix(y) or method in ("weighted", "centroid", "median"):
        return None
    model = AgglomerativeClustering(linkage=method, compute_distances=True)
    return lambda: model.fit(y).distances_


def quitefastmst(threads, y, method):
    import quitefastmst

    if y.ndim == 1 or method != "single":
        return None
    quitefastmst.omp_set_num_threads(threads)
    return lambda: quitefastmst.mst_euclid(y)[0]


def log_total_height(heights, y, method):
    return np.log(heights.sum())


def case(method, make):
    return lambda: {"y": make(), "method": method}


def our_bisecting(threads, X, k):
    from fastml.cluster import BisectingKMeans

    return lambda: BisectingKMeans(k, random_state=0).fit(X)


def their_bisecting(threads, X, k):
    from sklearn.cluster import BisectingKMeans

    return lambda: BisectingKMeans(k, random_state=0).fit(X)


def log_inertia(model, X, k):
    return np.log(np.square(X - model.cluster_centers_[model.labels_], dtype=np.float64).sum())


def magic(n_rows):
    return data.standardised(data.magic()[0][:n_rows])


FAMILIES = [
    Family(
        key="linkage",
        title="Linkage",
        target=5,
        method="`linkage`, or the peer's nearest call; quitefastmst gives only the spanning tree. "
        "Quality is the sum of the heights, which ties can move a little.",
        contenders={
            OURS: ours,
            "fastcluster": fastcluster_matrix,
            "fastcluster, vector": fastcluster_vector,
            "quitefastmst": quitefastmst,
            "scipy": scipy,
            "scikit-learn": scikit_learn,
        },
        cases={
            "ward, normal, 500 x 4": case("ward", lambda: data.normal(500, 4)),
            "ward, digits, 1,797 x 64": case("ward", lambda: data.digits()[0]),
            "ward, magic, 7,001 x 10": case("ward", lambda: magic(7001)),
            "ward, blobs, 5,003 x 100": case("ward", lambda: data.blobs(5003, 100, 20)),
            "ward, cities, every sixth": case("ward", lambda: data.cities()[::6].copy()),
            "single, normal, 1,001 x 3": case("single", lambda: data.normal(1001, 3)),
            "single, cities": case("single", data.cities),
            "single, magic, 19,020 x 10": case("single", lambda: magic(None)),
            "single, blobs, 5,003 x 100": case("single", lambda: data.blobs(5003, 100, 20)),
            "average, digits, 401 x 64, float32": case(
                "average", lambda: data.digits()[0][:401].astype("f4")
            ),
            "average, magic, 7,001 x 10": case("average", lambda: magic(7001)),
            "complete, normal, 3,001 x 2": case("complete", lambda: data.normal(3001, 2)),
            "weighted, condensed, 4,001": case("weighted", lambda: pdist(magic(4001))),
            "centroid, blobs, 3,001 x 30": case("centroid", lambda: data.blobs(3001, 30, 10)),
            "median, normal, 5,003 x 3": case("median", lambda: data.normal(5003, 3)),
        },
        loss=log_total_height,
        slack=0.005,
        first_calls={
            "AgglomerativeClustering": "from {library}.cluster import AgglomerativeClustering\n"
            "AgglomerativeClustering().fit(np.random.default_rng(0).random((500, 3)))"
        },
    ),
    Family(
        key="bisecting",
        title="Bisecting k-means",
        target=5,
        method="`BisectingKMeans.fit` with defaults and one seed. Quality is the inertia.",
        contenders={OURS: our_bisecting, "scikit-learn": their_bisecting},
        cases={
            "digits, 1,797 x 64, k = 10": lambda: {"X": data.digits()[0], "k": 10},
            "letter, 20,000 x 16, k = 100": lambda: {"X": data.letter()[0], "k": 100},
            "photograph, 273,280 x 3, k = 64, float32": lambda: {
                "X": data.photograph().astype("f4"),
                "k": 64,
            },
            "blobs, 50,001 x 100, k = 30": lambda: {"X": data.blobs(50_001, 100, 30, 3.0), "k": 30},
        },
        loss=log_inertia,
        slack=0.03,
        first_calls={
            "BisectingKMeans": "from {library}.cluster import BisectingKMeans\n"
            "BisectingKMeans().fit(np.random.default_rng(0).random((500, 3)))"
        },
    ),
]
