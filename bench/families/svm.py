"""Support vector machines with a kernel."""

import importlib
from functools import partial

import numpy as np

from bench import data
from bench.contest import OURS, Family

# A fit can take scikit-learn many seconds, so predicting reuses the models that were timed.
models = {}


def machine(library, threads, X, C):
    if library == "sklearn" and threads > 1:
        return None
    options = {"n_jobs": threads} if library == "sklearnex" else {}
    model = importlib.import_module(f"{library}.svm").SVC(C=C, **options)
    return models.setdefault((library, threads, X.shape, X.dtype, C), model)


def fit(library, threads, X, y, C, **_):
    model = machine(library, threads, X, C)
    return model and (lambda: model.fit(X, y))


def predict(library, threads, X, y, C, queries, **_):
    model = machine(library, threads, X, C)
    if model and not hasattr(model, "classes_"):
        model.fit(X, y)
    return model and partial(model.predict, queries)


def case(table, n_rows, dtype, C=1.0, scales=True):
    X, y = table()
    X = (data.standardised(X) if scales else X[: n_rows + 3000]).astype(dtype)
    return {"X": X[:n_rows], "y": y[:n_rows], "C": C, "queries": X[n_rows:], "truth": y[n_rows:]}


def error_rate(predicted, queries, truth, **_):
    return np.mean(predicted != truth[: len(predicted)])


CASES = {
    "magic 301 x 10, float64": lambda: case(data.magic, 301, "f8"),
    "digits 1,400 x 64, float64": lambda: case(data.digits, 1400, "f8", scales=False),
    "letter 16,000 x 16, float32": lambda: case(data.letter, 16_000, "f4"),
    "magic 15,000 x 10, float64": lambda: case(data.magic, 15_000, "f8"),
    "magic 15,000 x 10, C = 100, float32": lambda: case(data.magic, 15_000, "f4", 100.0),
    "Fashion-MNIST 10,000 x 784, float32": lambda: case(
        data.fashion_mnist, 10_000, "f4", 10.0, scales=False
    ),
}
LIBRARIES = {OURS: "fastml", "scikit-learn-intelex": "sklearnex", "scikit-learn": "sklearn"}
FAMILIES = [
    Family(
        key="svc_fit",
        title="Kernel SVM: fitting",
        target=2,
        method="`SVC.fit` with the RBF kernel, to a KKT gap of 0.001. Quality is the error rate on "
        "up to 1,000 held-out rows.",
        contenders={name: partial(fit, library) for name, library in LIBRARIES.items()},
        cases=CASES,
        loss=lambda model, queries, truth, **_: error_rate(
            model.predict(queries[:1000]), queries, truth
        ),
        slack=0.002,
        first_calls={
            "SVC": "from {library}.svm import SVC\n"
            "SVC().fit(np.eye(600), np.arange(600) % 2).predict(np.eye(600))"
        },
    ),
    Family(
        key="svc_predict",
        title="Kernel SVM: predicting",
        target=2,
        method="`SVC.predict` on the rows held out from the cases above: 3,000 for Fashion-MNIST.",
        contenders={name: partial(predict, library) for name, library in LIBRARIES.items()},
        cases={name: make for name, make in CASES.items() if "C =" not in name},
        loss=error_rate,
        slack=0.002,
    ),
]
