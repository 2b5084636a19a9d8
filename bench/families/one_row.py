"""One row through every fitted estimator that scikit-learn also has."""

import importlib
from functools import partial

import numpy as np
from sklearn.base import is_regressor

from bench import data
from bench.contest import OURS, Family
from fastml._rehearsal import with_settings
from tests.catalogue import ESTIMATORS

SETTINGS = {"random_state": 0, "max_iter": 20, "n_components": 8}
METHODS = "predict", "transform", "kneighbors"
# Beside the digits: the estimator, a name for the data, the data, its dtype and more settings.
OTHERS = [
    ("MLPClassifier", "16-64-64-26", data.letter, "f4", {"hidden_layer_sizes": (64, 64)}),
    (
        "MLPClassifier",
        "784-256-128-10",
        data.fashion_mnist,
        "f4",
        {"hidden_layer_sizes": (256, 128)},
    ),
    ("GaussianNB", "letter", data.letter, "f8", {}),
    ("KNeighborsClassifier", "letter", data.letter, "f8", {}),
    ("LinearDiscriminantAnalysis", "letter", data.letter, "f8", {}),
    ("LogisticRegression", "letter", data.letter, "f8", {}),
    ("SVC", "letter", data.letter, "f8", {}),
    ("DecisionTreeRegressor", "diamonds", data.diamonds, "f8", {}),
]


def twin(library, cls):
    module = cls.__module__.replace("fastml", library)
    importlib.import_module(library)  # If it is not installed, the report says so.
    found = importlib.util.find_spec(module) and importlib.import_module(module)
    return getattr(found, cls.__name__, None)


def contender(library, threads, cls, X, y, settings):
    if (library != "fastml" and threads > 1) or (estimator := twin(library, cls)) is None:
        return None
    if "Voting" in cls.__name__:
        tree = twin(library, CLASSES[cls.__name__.replace("Voting", "DecisionTree")])
        settings = {"estimators": [("deep", tree()), ("shallow", tree(max_depth=3))]}
    if "SVC" in cls.__name__:
        settings = settings | {"max_iter": estimator().max_iter}
    model = with_settings(estimator, SETTINGS | settings)
    model.fit(X, y.astype(X.dtype) if is_regressor(model) else y)
    method, row = getattr(model, next(filter(partial(hasattr, model), METHODS))), X[:1]
    return lambda: (method(row), method)


def error(result, X, **_):
    alone, batch = np.array(result[0]), np.array(result[1](X[:50]))
    first = batch[..., :1, :] if batch.ndim > 1 else batch[:1]
    return not (np.allclose if alone.dtype.kind == "f" else np.array_equal)(alone, first)


def inputs(cls, load, dtype, settings, n_rows):
    X, y = (part[:n_rows] for part in load())
    return {"cls": cls, "X": (X / X.max()).astype(dtype), "y": y, "settings": settings}


CLASSES = {
    cls.__name__: cls
    for cls in ESTIMATORS
    if any(hasattr(twin("sklearn", cls), method) for method in METHODS)
}
FAMILIES = [
    Family(
        key="one_row",
        title="Predicting one row",
        target=10,
        method="One call of `predict`, or else `transform` or `kneighbors`, on a model fitted to "
        "1,000 handwritten digits in float64, or to 4,000 rows of the data named. Peers run on one "
        "thread. Quality is agreement with the same row's result in a batch.",
        contenders={
            OURS: partial(contender, "fastml"),
            "scikit-learn": partial(contender, "sklearn"),
            "scikit-learn-intelex": partial(contender, "sklearnex"),
        },
        cases={
            name: partial(inputs, cls, data.digits, "f8", {}, 1000) for name, cls in CLASSES.items()
        }
        | {
            f"{name}, {title}": partial(inputs, CLASSES[name], *rest, 4000)
            for name, title, *rest in OTHERS
        },
        loss=error,
        slack=0,
    )
]
