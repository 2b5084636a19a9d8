"""Linear models and LinearSVC: fitting and predicting."""

import importlib
from functools import cache, partial

import numpy as np
from sklearn.metrics import log_loss
from sklearn.preprocessing import normalize

from bench import data
from bench.contest import OURS, Family
from bench.families.moments import documents

# scikit-learn-intelex keeps its coordinate descent in a second package.
IN_INTELEX = dict.fromkeys(["LinearRegression", "Ridge", "LogisticRegression"], "sklearnex")
IN_INTELEX |= dict.fromkeys(["Lasso", "ElasticNet"], "daal4py.sklearn")


def estimator(library, name):
    module = "svm" if name == "LinearSVC" else "linear_model"
    return getattr(importlib.import_module(f"{library}.{module}"), name)


def call_of(model, method, X, y):
    if method == "fit":
        return lambda: model.fit(X, y)
    model.fit(X[:5000], y[:5000])
    return lambda: (getattr(model, method)(X), model)[1]


def fastml(threads, name, settings, method, X, y, **_):
    return call_of(estimator("fastml", name)(**settings), method, X, y)


def scikit_learn(threads, name, settings, method, X, y, solver):
    extras = {"solver": solver} if solver else {}
    if name.startswith("SGDC") or name in ("LassoCV", "ElasticNetCV"):
        extras["n_jobs"] = threads
    if name in ("Lasso", "ElasticNet") and isinstance(X, np.ndarray):
        extras["precompute"] = len(X) > 10 * X.shape[1]
    return call_of(estimator("sklearn", name)(**settings, **extras), method, X, y)


def intelex(threads, name, settings, method, X, y, **_):
    is_own = name in IN_INTELEX and isinstance(X, np.ndarray)
    if not is_own or (name == "LogisticRegression" and "l1_ratio" in settings):
        return None
    return call_of(estimator(IN_INTELEX[name], name)(**settings, n_jobs=threads), method, X, y)


def skglm(threads, name, settings, method, X, y, **_):
    """It is for sparse solutions among many columns, and runs on one thread.

    Its tolerance is absolute, and the default stops far from the minimum when alpha is small.
    """
    if name != "Lasso" or method != "fit" or X.shape[0] > X.shape[1] or threads > 1:
        return None
    model = importlib.import_module("skglm").Lasso(**settings, tol=settings["alpha"] / 100)
    model.fit(X[:100], y[:100])
    return lambda: model.fit(X, y)


def objective(model, name, X, y):
    """What the estimator minimises or, if it chooses its own alpha, what the chosen fit does."""
    coefs = np.atleast_2d(model.coef_).astype(float)
    scores = X @ coefs.T + np.ravel(model.intercept_).astype(float)
    l1, l2, ratio = abs(coefs).sum(), np.sum(coefs**2) / 2, getattr(model, "l1_ratio", 0.0)
    if name == "LogisticRegression":
        scores = scores if len(coefs) > 1 else scores * [0, 1]
        powers = np.exp(scores - scores.max(axis=1, keepdims=True))
        total = log_loss(y, powers / powers.sum(axis=1, keepdims=True), normalize=False)
        return total / model.alpha + ratio * l1 + (1 - ratio) * l2
    if hasattr(model, "classes_"):
        margins = scores * np.where(y[:, None] == model.classes_[-len(coefs) :], 1, -1)
        hinges = np.maximum(1 - margins, 0) ** (2 if model.loss == "squared_hinge" else 1)
        if name == "LinearSVC":
            return model.C * hinges.sum() + l2 + np.sum(model.intercept_**2) / 2
        losses = np.logaddexp(0, -margins) if model.loss == "log_loss" else hinges
        return losses.sum() / len(y) + model.alpha * l2
    squares = np.sum((scores[:, 0] - y) ** 2)
    alpha = getattr(model, "alpha_", getattr(model, "alpha", 0.0))
    if name in ("LinearRegression", "Ridge", "RidgeCV"):
        return squares + 2 * alpha * l2
    ratio = 1.0 if "Lasso" in name else 0.0 if name == "SGDRegressor" else ratio
    return squares / len(y) / 2 + alpha * (ratio * l1 + (1 - ratio) * l2)


def loss(model, name, method, X, y, **_):
    """The logarithm of the objective. Chance moves that of SGD, so it gets more slack."""
    if method != "fit":
        X, y = X[:5000], y[:5000]
    return np.log(objective(model, name, X, y)) / (5000 if name.startswith("SGD") else 1)


def correlated(n_rows, n_columns, dtype, n_classes=0):
    """Columns that share five factors, and a noisy target that depends on twenty of them."""
    X = (
        data.normal(n_rows, n_columns)
        + data.normal(n_rows, 5, 1) @ data.normal(5, n_columns, 2) / 2
    )
    scores = X[:, :20] @ data.normal(20, n_classes or 1, 3)
    scores += 2 * data.normal(*scores.shape, seed=4)
    return X.astype(dtype), scores.argmax(axis=1) if n_classes else scores[:, 0].astype(dtype)


def texts(n_classes=0):
    counts, _ = documents(20_011, 30_011, 80, 20)
    X = normalize(counts.log1p())
    scores = X @ (data.normal(30_011, n_classes or 1) * (data.normal(30_011, 1, seed=1) > 1))
    scores += 0.1 * data.normal(*scores.shape, seed=2) - scores.mean(axis=0)
    return X, scores.argmax(axis=1) if n_classes else scores[:, 0]


def scaled(table):
    return data.standardised(table[0]), table[1]


def fashion():
    X, y = data.fashion_mnist("t10k")
    return X.astype("f4"), y


TABLES = {
    "1,003 x 21, float64": partial(correlated, 1003, 21, "f8"),
    "1,003 x 21 in 2 classes, float64": partial(correlated, 1003, 21, "f8", 2),
    "diamonds 53,940 x 6, float64": data.diamonds,
    "100,003 x 101, float32": partial(correlated, 100_003, 101, "f4"),
    "301 x 5,003, float64": partial(correlated, 301, 5003, "f8"),
    "magic standardised 19,020 x 10, float64": lambda: scaled(data.magic()),
    "letter standardised 20,000 x 16, float64": lambda: scaled(data.letter()),
    "flights 327,346 x 6, float64": data.flights,
    "Fashion-MNIST 10,000 x 784, float32": fashion,
    "texts 20,011 x 30,011, sparse": texts,
    "texts in 2 classes, sparse": partial(texts, 2),
}
SMALL, SMALL_2, DIAMONDS, TALL, WIDE, MAGIC, LETTER, FLIGHTS, FASHION, TEXTS, TEXTS_2 = TABLES
LOGISTIC, SEED = "LogisticRegression", {"random_state": 0}
# The last item is scikit-learn's fastest solver, where that is not its default.
FITS = [
    ("LinearRegression", {}, SMALL, None),
    ("Ridge", {}, TALL, None),
    ("Ridge", {}, WIDE, None),
    ("Ridge", {}, TEXTS, None),
    ("RidgeCV", {}, DIAMONDS, None),
    ("Lasso", {}, DIAMONDS, None),
    ("Lasso", {"alpha": 0.1}, WIDE, None),
    ("Lasso", {"alpha": 1e-5}, TEXTS, None),
    ("LassoCV", {}, SMALL, None),
    (LOGISTIC, {}, SMALL_2, "liblinear"),
    (LOGISTIC, {}, FLIGHTS, "newton-cholesky"),
    (LOGISTIC, {}, LETTER, None),
    (LOGISTIC, {"alpha": 100}, FASHION, None),
    (LOGISTIC, {"l1_ratio": 1}, TEXTS_2, "liblinear"),
    ("LinearSVC", {"loss": "hinge"}, MAGIC, None),
    ("SGDClassifier", SEED | {"loss": "log_loss"}, TEXTS_2, None),
    ("SGDRegressor", SEED | {"eta0": 0.002}, TALL, None),
]
PREDICTIONS = [
    ("Ridge", {}, TALL, None, "predict"),
]


@cache
def load(table):
    return TABLES[table]()


def inputs(name, settings, table, solver, method="fit"):
    X, y = load(table)
    return {"name": name, "settings": settings, "method": method, "X": X, "y": y, "solver": solver}


def title(name, settings, table, solver, method="fit"):
    shown = ", ".join(f"{key}={value}" for key, value in settings.items() if key not in SEED)
    return f"{name}({shown}) {method}, {table}"


def first_call(name):
    module = "svm" if name == "LinearSVC" else "linear_model"
    return (
        f"from {{library}}.{module} import {name}\n"
        f"X = np.eye(6)[:, :3]\n{name}().fit(X, [0, 1] * 3).predict(X)"
    )


FAMILIES = [
    Family(
        key="linear",
        title="Linear models",
        target=3,
        method="Default tolerances, with scikit-learn's fastest solver for each case. Our "
        "objective is at most 0.001% above each peer's, or 5% for SGD, where chance moves it.",
        cases={title(*job): partial(inputs, *job) for job in FITS + PREDICTIONS},
        first_calls={name: first_call(name) for name in ("Ridge", "Lasso", LOGISTIC)},
        contenders={
            OURS: fastml,
            "scikit-learn": scikit_learn,
            "scikit-learn-intelex": intelex,
            "skglm": skglm,
        },
        loss=loss,
        slack=1e-5,
    )
]
