"""The KD-tree, nearest neighbours among many features, and the choice of k."""

import importlib
from functools import partial

import numpy as np
from scipy import spatial

from bench import data
from bench.contest import OURS, Family

# How each library builds a tree, finds k neighbours, and finds those within a radius.


def scikit_style_tree(library, threads):
    if library == "sklearn" and threads > 1:
        return None
    return (
        importlib.import_module(f"{library}.neighbors").KDTree,
        lambda tree, queries, k: tree.query(queries, k)[1],
        lambda tree, queries, radius: tree.query_radius(queries, radius),
    )


def napf_tree(threads):
    import napf

    return (
        partial(napf.KDT, leaf_size=16, nthread=threads),
        lambda tree, queries, k: tree.knn_search(queries, k, nthread=threads)[1],
        lambda tree, queries, radius: tree.radius_search(
            queries, radius**2, False, nthread=threads
        )[0],
    )


def pykdtree_tree(threads):
    from pykdtree.kdtree import KDTree

    return KDTree, lambda tree, queries, k: tree.query(queries, k)[1], None


def scipy_tree(threads):
    return (
        partial(spatial.KDTree, balanced_tree=False),
        lambda tree, queries, k: tree.query(queries, k, workers=threads)[1],
        lambda tree, queries, radius: tree.query_ball_point(
            queries, radius, workers=threads, return_sorted=False
        ),
    )


def on_tree(library, threads, X, queries, k=None, radius=None, build=False):
    if (steps := library(threads)) is None:
        return None
    make, nearest, within = steps
    if build:
        return lambda: nearest(make(X), queries, k)
    return (
        partial(nearest, make(X), queries, k)
        if k
        else within and partial(within, make(X), queries, radius)
    )


def quitefastmst(threads, X, queries, k=None, radius=None, build=False):
    import quitefastmst

    if queries is not X or not build:
        return None
    quitefastmst.omp_set_num_threads(threads)
    return lambda: np.c_[np.arange(len(X)), quitefastmst.knn_euclid(X, k - 1)[1]]


def shortfall(indices, X, queries, k=None, radius=None, **_):
    """How much farther than the true ones some queries' neighbours are, or how many are wrong."""
    rows = np.linspace(0, len(queries) - 1, min(20, len(queries))).astype(int)
    matrix = spatial.distance.cdist(queries[rows], X)
    if radius:
        return sum(
            len(set(indices[row]) ^ set(np.flatnonzero(true <= radius)))
            for row, true in zip(rows, matrix, strict=True)
        )
    found = np.take_along_axis(matrix, indices[rows].reshape(len(rows), k).astype(int), axis=1)
    return (found.sum() - np.partition(matrix, k - 1)[:, :k].sum()) / matrix.mean()


def build(dtype, X):
    return {"X": (X := X.astype(dtype)), "queries": X[:1], "k": 1, "build": True}


def query(dtype, X, n_queries, **job):
    return {
        "X": X.astype(dtype),
        "queries": data.sample(X, n_queries, jitter=0.01).astype(dtype),
        **job,
    }


def all_points(dtype, X, k):
    return {"X": (X := X.astype(dtype)), "queries": X, "k": k, "build": True}


BUILDS = {
    "magic 19,020 x 10, float64": lambda: build("f8", data.magic()[0]),
    "letter 20,000 x 16, float32": lambda: build("f4", data.letter()[0]),
    "surface 35,947 x 3, float64": lambda: build("f8", data.surface(35_947)),
    "cities 170,000 x 2, float64": lambda: build("f8", data.cities()),
    "photograph 273,280 x 3, float32": lambda: build("f4", data.photograph()),
    "normal 1,000,003 x 3, float32": lambda: build("f4", data.normal(1_000_003, 3)),
}
QUERIES = {
    "cities, one query, k = 10": lambda: query("f8", data.cities(), 1, k=10),
    "normal 2,003 x 3, 2,003 queries, k = 10": lambda: query(
        "f8", data.normal(2003, 3), 2003, k=10
    ),
    "cities, 1,000,000 queries, k = 1": lambda: query("f8", data.cities(), 1_000_000, k=1),
    "cities, 100,000 queries, k = 10": lambda: query("f8", data.cities(), 100_000, k=10),
    "surface 35,947, 20,000 queries, k = 100": lambda: query(
        "f8", data.surface(35_947), 20_000, k=100
    ),
    "photograph, 100,000 queries, k = 5, float32": lambda: query(
        "f4", data.photograph(), 100_000, k=5
    ),
    "normal 1,000,003 x 3, 100,000 queries, k = 10, float32": lambda: query(
        "f4", data.normal(1_000_003, 3), 100_000, k=10
    ),
    "diamonds x 6, 20,000 queries, k = 5": lambda: query(
        "f8", data.standardised(data.diamonds()[0]), 20_000, k=5
    ),
    "magic x 10, 10,000 queries, k = 10": lambda: query("f8", data.magic()[0], 10_000, k=10),
    "cities, build and all points, k = 11": lambda: all_points("f8", data.cities(), 11),
    "normal 50,003 x 5, build and all points, k = 6, float32": lambda: all_points(
        "f4", data.normal(50_003, 5), 6
    ),
    "cities, 20,000 queries within 0.5 degrees": lambda: query(
        "f8", data.cities(), 20_000, radius=0.5
    ),
}
TREES = {
    OURS: partial(on_tree, partial(scikit_style_tree, "fastml")),
    "napf": partial(on_tree, napf_tree),
    "pykdtree": partial(on_tree, pykdtree_tree),
    "quitefastmst": quitefastmst,
    "scipy": partial(on_tree, scipy_tree),
    "scikit-learn": partial(on_tree, partial(scikit_style_tree, "sklearn")),
}


def estimator(library, algorithm, threads, X, queries, k, build):
    search = importlib.import_module(f"{library}.neighbors").NearestNeighbors
    model = search(n_neighbors=k, algorithm=algorithm, n_jobs=threads)
    if build:
        return lambda: model.fit(X).kneighbors(queries)[1]
    model.fit(X)
    return lambda: model.kneighbors(queries)[1]


def faiss(threads, X, queries, k, build):
    import faiss

    points, queries = X.astype(np.float32), queries.astype(np.float32)
    return lambda: faiss.knn(queries, points, k)[1]


def held_out(dtype, X, n_queries, k):
    X = X.astype(dtype)
    return {"X": X[n_queries:], "queries": X[:n_queries], "k": k, "build": n_queries > 1}


SEARCHES = {
    "digits 1,500 x 64, 297 queries, k = 5, float64": lambda: held_out(
        "f8", data.digits()[0], 297, 5
    ),
    "magic 15,020 x 10, 4,000 queries, k = 10, float64": lambda: held_out(
        "f8", data.standardised(data.magic()[0]), 4000, 10
    ),
    "letter 16,000 x 16, 4,000 queries, k = 1, float32": lambda: held_out(
        "f4", data.letter()[0], 4000, 1
    ),
    "letter 16,000 x 16, 4,000 queries, k = 100, float64": lambda: held_out(
        "f8", data.letter()[0], 4000, 100
    ),
    "normal 50,000 x 128, 1,003 queries, k = 10, float32": lambda: held_out(
        "f4", data.normal(51_003, 128), 1003, 10
    ),
    "normal 50,000 x 128, one query, k = 10, float32": lambda: held_out(
        "f4", data.normal(50_001, 128), 1, 10
    ),
    "Fashion-MNIST 58,000, 2,000 queries, k = 5, float32": lambda: held_out(
        "f4", data.fashion_mnist()[0], 2000, 5
    ),
}


def our_choice(threads, X, y):
    from fastml.neighbors import KNeighborsClassifierCV

    return lambda: KNeighborsClassifierCV(cv=5).fit(X, y).cv_errors_.min()


def grid_search(threads, X, y):
    from sklearn.model_selection import GridSearchCV
    from sklearn.neighbors import KNeighborsClassifier

    grid = GridSearchCV(KNeighborsClassifier(n_jobs=threads), {"n_neighbors": range(1, 32, 2)})
    return lambda: 1 - grid.fit(X, y).best_score_


def labelled(X, y):
    return {"X": data.standardised(X), "y": y}


EXACTNESS = "Quality is the true distance of the neighbours returned."
FAMILIES = [
    Family(
        key="kdtree_build",
        title="KD-tree build",
        target=1.5,
        method=f"Building, and one query to check the tree. {EXACTNESS}",
        contenders=TREES,
        cases=BUILDS,
        loss=shortfall,
        slack=1e-12,
    ),
    Family(
        key="kdtree_query",
        title="KD-tree queries",
        target=3,
        method="Queries are data points moved by 1% of each column's spread, in random order, in"
        f" float64 unless stated. {EXACTNESS}",
        contenders=TREES,
        cases=QUERIES,
        loss=shortfall,
        slack=1e-12,
        first_calls={
            "KDTree": "from {library}.neighbors import KDTree\nKDTree(np.eye(5)).query(np.eye(5))"
        },
    ),
    Family(
        key="knn",
        title="Nearest neighbours from 10 features up",
        target=2,
        method="`NearestNeighbors.fit` and `kneighbors` together; for one query, `kneighbors` "
        f"alone. The peers use brute force, and faiss gets float32. {EXACTNESS}",
        contenders={
            OURS: partial(estimator, "fastml", "auto"),
            "scikit-learn-intelex": partial(estimator, "sklearnex", "brute"),
            "faiss-cpu": faiss,
            "scikit-learn": partial(estimator, "sklearn", "brute"),
        },
        cases=SEARCHES,
        loss=shortfall,
        slack=1e-12,
        first_calls={
            "KNeighborsClassifier": "from {library}.neighbors import KNeighborsClassifier\n"
            "KNeighborsClassifier(1).fit(np.eye(5), range(5)).predict(np.eye(5))"
        },
    ),
    Family(
        key="knn_choice",
        title="Choosing k",
        target=20,
        method="`KNeighborsClassifierCV` against `GridSearchCV`: 16 values of k, five folds. "
        "Quality is the least error found.",
        contenders={OURS: our_choice, "scikit-learn": grid_search},
        cases={
            "digits 1,797 x 64": lambda: labelled(*data.digits()),
            "letter 10,000 x 16": lambda: labelled(*(part[:10_000] for part in data.letter())),
        },
        loss=lambda error, **_: error,
        slack=2e-3,  # The two break tied distances differently.
    ),
]
