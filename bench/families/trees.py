"""Trees and ensembles: fitting and predicting."""

import importlib
from functools import cache, partial

import numpy as np
from scipy import sparse

from bench import data
from bench.contest import OURS, Family
from fastml.kernels.runtime import default_thread_count

LIBRARIES = {OURS: "fastml", "scikit-learn-intelex": "sklearnex", "scikit-learn": "sklearn"}


def smooth(n_rows, n_columns, n_classes):
    """Continuous columns, every value distinct. No classes means regression."""
    X = data.normal(n_rows, n_columns)
    y = X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) + X[:, 3:6].sum(axis=1)
    return X, np.digitize(y, np.linspace(-2, 2, n_classes + 1)[1:-1]) if n_classes else y


def documents(n_rows, n_words, length, n_classes):
    """Sparse counts of words by Zipf's law, one in five of which is typical of the class."""
    rng, rows = np.random.default_rng(0), np.arange(n_rows).repeat(length)
    y, ranks = rng.integers(n_classes, size=n_rows), (n_words ** rng.random(len(rows))).astype(int)
    words = np.where(rng.random(len(rows)) < 0.2, ranks * n_classes + y[rows], ranks) % n_words
    return sparse.csr_matrix((np.ones(len(rows)), (rows, words)), (n_rows, n_words)), y


def fashion():
    return tuple(part[:15_001] for part in data.fashion_mnist())


# Each is the data, its dtype, the estimator and its parameters.
FOREST, REGRESSOR = "RandomForestClassifier", "RandomForestRegressor"
JOBS = {
    "tree, smooth 501 x 8": (partial(smooth, 501, 8, 2), "f8", "DecisionTreeClassifier", {}),
    "tree, diamonds": (data.diamonds, "f8", "DecisionTreeRegressor", {"min_samples_leaf": 9}),
    "100 trees, digits": (data.digits, "f8", FOREST, {}),
    "50 trees, letter": (data.letter, "f8", FOREST, {"n_estimators": 50}),
    "30 trees, magic, float32": (data.magic, "f4", FOREST, {"n_estimators": 30}),
    "16 trees, diamonds": (data.diamonds, "f8", REGRESSOR, {"n_estimators": 16}),
    "8 trees, flights": (data.flights, "f8", FOREST, {"n_estimators": 8}),
    "10 trees, Fashion-MNIST 15,001, float32": (fashion, "f4", FOREST, {"n_estimators": 10}),
    "20 trees of depth 8, smooth 10,001 x 12": (
        partial(smooth, 10_001, 12, 0),
        "f8",
        REGRESSOR,
        {"n_estimators": 20, "max_depth": 8},
    ),
    "20 trees, sparse words 3,001 x 20,000": (
        partial(documents, 3001, 20_000, 60, 4),
        "f4",
        FOREST,
        {"n_estimators": 20},
    ),
    "bagging, letter": (data.letter, "f8", "BaggingClassifier", {}),
    "AdaBoost, 20 rounds, magic": (data.magic, "f8", "AdaBoostClassifier", {"n_estimators": 20}),
}


@cache
def split(job):
    load, dtype, *_ = JOBS[job]
    X, y = load()
    X, cut = X.astype(dtype), len(y) * 4 // 5
    return X[:cut], y[:cut], X[cut:], y[cut:]


def make(library, threads, job):
    """The estimator, or None if the library lacks it."""
    _, _, name, params = JOBS[job]
    if library == "sklearnex" and ("Forest" not in name or "sparse" in job):
        return None
    module = importlib.import_module(f"{library}.{'tree' if 'Tree' in name else 'ensemble'}")
    model = getattr(module, name)(random_state=0, **params)
    return model.set_params(n_jobs=threads) if hasattr(model, "n_jobs") else model


fitted = {}


def fitting(library, threads, job):
    # Forests always gain from threads. scikit-learn's bagging starts processes, and may not.
    if threads < default_thread_count() and "bagging" not in job:
        return None
    if (model := make(library, threads, job)) is None:
        return None
    X, y, _, _ = split(job)
    return lambda: fitted.setdefault((library, job), model.fit(X, y))


def predicting(library, threads, job):
    if (model := make(library, threads, job)) is None:
        return None
    X, y, X_test, _ = split(job)
    if (library, job) not in fitted:
        fitted[library, job] = model.fit(X, y)
    model = fitted[library, job]
    if hasattr(model, "n_jobs"):
        model.set_params(n_jobs=threads)
    return lambda: (model.predict(X_test), model)[1]


def error(model, job, **_):
    return 1 - model.score(*split(job)[2:])


def family(key, title, target, method, contender, jobs, **options):
    return Family(
        key=key,
        title=title,
        target=target,
        method=f"{method} Quality is the accuracy or R² on the fifth of the rows that is held out, "
        "which varies by about 0.01 with the seed. scikit-learn-intelex has only dense forests, "
        "and splits at 256 values of a column; the others split exactly.",
        contenders={name: partial(contender, library) for name, library in LIBRARIES.items()},
        cases={job: partial(dict, job=job) for job in jobs},
        loss=error,
        slack=0.02,
        **options,
    )


FAMILIES = [
    family(
        "trees_fit",
        "Fitting trees and ensembles",
        2,
        "`fit`, in float64 unless stated.",
        fitting,
        JOBS,
        first_calls={
            FOREST: "from {library}.ensemble import RandomForestClassifier\n"
            "RandomForestClassifier().fit(np.eye(5), [0, 1, 0, 1, 1]).predict(np.eye(5))"
        },
    ),
    family(
        "trees_predict",
        "Predicting with trees and ensembles",
        2,
        "`predict` on the held-out rows.",
        predicting,
        [job for job in JOBS if "smooth" not in job and "digits" not in job],
    ),
]
