"""The scaler, PCA, LDA and naive Bayes: fitting, applying, and applying to one row."""

import importlib
from functools import cache, partial

import numpy as np
from scipy import sparse

from bench import data
from bench.contest import OURS, Family

MODULES = {
    "StandardScaler": "preprocessing",
    "PCA": "decomposition",
    "LinearDiscriminantAnalysis": "discriminant_analysis",
    "GaussianNB": "naive_bayes",
    "MultinomialNB": "naive_bayes",
}
SCALER, PCA, LDA, GAUSSIAN, MULTINOMIAL = MODULES
CHECKED_ROWS = 2000


def contender(library, threads, name, settings, method, X, y):
    if library == "sklearnex" and name != PCA:
        return None
    cls = getattr(importlib.import_module(f"{library}.{MODULES[name]}"), name)
    model = cls(**settings, **({"n_jobs": threads} if library == "sklearnex" else {}))
    if method == "fit":
        return lambda: model.fit(X, y)
    model.fit(X[:20_000], y[:20_000])
    return lambda: (getattr(model, method)(X), model)[1]


def loss(model, name, X, y, **_):
    """The error of the z-scores, the variance that PCA leaves, or the share of wrong labels."""
    if name == SCALER:
        return abs(model.transform(X[: int(model.n_samples_seen_)]).mean(axis=0, dtype=float)).max()
    if name == PCA:
        centred = X[: model.n_samples_] - model.mean_.astype(float)
        return 1 - np.sum((centred @ model.components_.T) ** 2) / np.sum(centred**2)
    return np.mean(model.predict(X[:CHECKED_ROWS]) != y[:CHECKED_ROWS])


def factors(n_rows, n_columns, dtype):
    """Sixty factors of falling strength under noise, and five classes that follow them."""
    hidden = data.normal(n_rows, 60, seed=1)
    loadings = data.normal(60, n_columns, seed=2) / np.arange(1, 61)[:, None] ** 0.7
    return (hidden @ loadings + data.normal(n_rows, n_columns) / 4).astype(dtype), hidden[
        :, :5
    ].argmax(axis=1)


def documents(n_rows, n_words, length, n_topics):
    """Word counts with Zipf's frequencies, shifted by topic."""
    generator = np.random.default_rng(0)
    topics = generator.integers(n_topics, size=n_rows)
    rows = np.repeat(np.arange(n_rows, dtype=np.int32), length)
    words = (n_words ** generator.random(len(rows)) + 3 * topics[rows]).astype(np.int32) % n_words
    return sparse.csr_array((np.ones(len(rows)), (rows, words)), (n_rows, n_words)), topics


def typed(table, dtype):
    return table[0].astype(dtype), table[1]


TABLES = {
    "digits 1,797 x 64, float64": data.digits,
    "letter 20,000 x 16, float64": data.letter,
    "flights 327,346 x 6, float64": data.flights,
    "factors 100,003 x 45, float32": partial(factors, 100_003, 45, "f4"),
    "Fashion-MNIST 60,000 x 784, float32": lambda: typed(data.fashion_mnist(), "f4"),
    "factors 301 x 5,003, float64": partial(factors, 301, 5003, "f8"),
    "factors 4,001 x 3,001, float32": partial(factors, 4001, 3001, "f4"),
    "documents 30,001 x 20,011, sparse": partial(documents, 30_001, 20_011, 100, 20),
}
DIGITS, LETTER, FLIGHTS, TALL, FASHION, WIDE, LARGE, DOCUMENTS = TABLES
JOBS = [
    (SCALER, {}, DIGITS, "fit", "transform"),
    (SCALER, {}, FLIGHTS, "fit", "transform"),
    (SCALER, {}, TALL, "fit", "transform"),
    (PCA, {}, DIGITS, "fit"),
    (PCA, {"n_components": 2}, FLIGHTS, "fit", "transform"),
    (PCA, {"n_components": 10}, TALL, "fit", "transform"),
    (PCA, {"n_components": 50}, FASHION, "fit", "transform"),
    (PCA, {"n_components": 10}, WIDE, "fit"),
    (PCA, {"n_components": 10}, LARGE, "fit"),
    (LDA, {}, LETTER, "fit", "predict"),
    (LDA, {}, TALL, "fit", "predict_proba", "transform"),
    (LDA, {"solver": "lsqr", "shrinkage": "auto"}, DIGITS, "fit"),
    (LDA, {}, WIDE, "fit"),
    (GAUSSIAN, {}, LETTER, "fit", "predict_proba"),
    (GAUSSIAN, {}, FLIGHTS, "fit", "predict"),
    (MULTINOMIAL, {}, DIGITS, "fit", "predict"),
    (MULTINOMIAL, {}, DOCUMENTS, "fit", "predict"),
]


@cache
def load(table):
    return TABLES[table]()


def inputs(name, settings, table, method):
    X, y = load(table)
    return {"name": name, "settings": settings, "method": method, "X": X, "y": y}


def cases(jobs):
    return {
        f"{name}({', '.join(map(str, settings.values()))}) {method}, {table}": partial(
            inputs, name, settings, table, method
        )
        for name, settings, table, *methods in jobs
        for method in methods
    }


FAMILIES = [
    Family(
        key="moments",
        title="Scaler, PCA, LDA and naive Bayes",
        target=3,
        method="Of these, scikit-learn-intelex has PCA alone. Quality is the mean of the z-scores, "
        "the share of variance left out, or the error rate, within 0.001.",
        cases=cases(JOBS),
        first_calls={
            name: f"from {{library}}.{module} import {name}\n"
            f"X = np.eye(6)[:, :3]\n{name}().fit(X, [0, 1] * 3)"
            f".{'transform' if name in (SCALER, PCA) else 'predict'}(X)"
            for name, module in MODULES.items()
        },
        contenders={
            OURS: partial(contender, "fastml"),
            "scikit-learn": partial(contender, "sklearn"),
            "scikit-learn-intelex": partial(contender, "sklearnex"),
        },
        loss=loss,
        slack=1e-3,
    )
]
