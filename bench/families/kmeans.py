"""k-means, from a fixed start and with defaults."""

import importlib
from functools import partial

import numpy as np
from sklearn.metrics import pairwise_distances_argmin_min

from bench import data
from bench.contest import OURS, Family

STEPS = 30


def scikit_style(library, threads, X, k, start=None, n_seeds=1):
    model = importlib.import_module(f"{library}.cluster").KMeans
    if library == "sklearnex":
        model = partial(model, n_jobs=threads)
    if start is not None:
        return lambda: [model(k, init=start, max_iter=STEPS, tol=0).fit(X).cluster_centers_]
    return lambda: [model(k, random_state=seed).fit(X).cluster_centers_ for seed in range(n_seeds)]


def faiss(threads, X, k, start):
    import faiss

    points, start = X.astype(np.float32), start.astype(np.float32)

    def fit():
        model = faiss.Kmeans(
            X.shape[1], k, niter=STEPS, max_points_per_centroid=len(X), min_points_per_centroid=1
        )
        model.train(points, init_centroids=start)
        return [model.centroids]

    return fit


def log_error(fits, X, **_):
    distances = (
        pairwise_distances_argmin_min(X.astype(float), centres.astype(float))[1] for centres in fits
    )
    return np.mean([np.log(each @ each) for each in distances])


PROBLEMS = {
    "digits 1,797 x 64, k = 10, float64": lambda: (data.digits()[0], 10, "f8"),
    "magic 19,020 x 10, k = 2, float64": lambda: (data.magic()[0], 2, "f8"),
    "letter 20,000 x 16, k = 26, float64": lambda: (data.letter()[0], 26, "f8"),
    "photograph 273,280 x 3, k = 8, float64": lambda: (data.photograph(), 8, "f8"),
    "photograph 273,280 x 3, k = 64, float32": lambda: (data.photograph(), 64, "f4"),
    "cities 50,000 x 2, k = 1,000, float64": lambda: (
        data.sample(data.cities(), 50_000),
        1000,
        "f8",
    ),
    "normal 50,003 x 16, k = 100, float32": lambda: (data.normal(50_003, 16), 100, "f4"),
    "blobs 50,003 x 128, k = 100, float32": lambda: (data.blobs(50_003, 128, 300), 100, "f4"),
    "Fashion-MNIST 60,000 x 784, k = 10, float32": lambda: (data.fashion_mnist()[0], 10, "f4"),
    "Fashion-MNIST 10,000 x 784, k = 100, float64": lambda: (
        data.fashion_mnist("t10k")[0],
        100,
        "f8",
    ),
}


def from_fixed_start(problem):
    X, k, dtype = problem()
    distinct = np.unique(data.sample(X, 5 * k), axis=0)
    return {"X": X.astype(dtype), "k": k, "start": data.sample(distinct, k).astype(dtype)}


def with_defaults(problem):
    X, k, dtype = problem()
    return {"X": X.astype(dtype), "k": k, "n_seeds": 5 if X.size * k < 2e7 else 1}


CONTENDERS = {
    OURS: partial(scikit_style, "fastml"),
    "scikit-learn": partial(scikit_style, "sklearn"),
    "scikit-learn-intelex": partial(scikit_style, "sklearnex"),
}
FAMILIES = [
    Family(
        key="kmeans_fixed",
        title="k-means from a fixed start",
        target=5,
        method=f"Up to {STEPS} steps from the same centres; faiss gets float32. Quality is the "
        "squared error, within 0.5%.",
        contenders=CONTENDERS | {"faiss-cpu": faiss},
        cases={name: partial(from_fixed_start, problem) for name, problem in PROBLEMS.items()},
        loss=log_error,
        slack=0.005,
        first_calls={"KMeans": "from {library}.cluster import KMeans\nKMeans(2).fit(np.eye(5))"},
    ),
    Family(
        key="kmeans_defaults",
        title="k-means with defaults",
        target=5,
        method="Greedy k-means++, then steps to convergence; the smaller cases sum five seeds. "
        "faiss has no such seeding. Quality is the squared error, within the 3% that "
        "seeds differ by.",
        contenders=CONTENDERS,
        cases={name: partial(with_defaults, problem) for name, problem in PROBLEMS.items()},
        loss=log_error,
        slack=0.03,
    ),
]
