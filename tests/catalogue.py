"""Every public name, found by import, so that a new one is under contract without more code."""

import inspect

import numpy as np
from sklearn.base import is_regressor

import fastml
from fastml._rehearsal import estimators_of, with_settings
from tests.reference import cloud

MODULES = [fastml, *filter(inspect.ismodule, (getattr(fastml, name) for name in fastml.__all__))]
PUBLIC = {
    f"{module.__name__}.{name}": member
    for module in MODULES
    for name in module.__all__
    if not inspect.ismodule(member := getattr(module, name))
}
CLASSES = {name: member for name, member in PUBLIC.items() if inspect.isclass(member)}
ESTIMATORS = [cls for module in MODULES for cls in estimators_of(module)]

X = cloud("normal", 90, 3) + np.arange(90)[:, None] % 3 * 6
X -= X.min()  # Some estimators take only counts.
LABELS = np.arange(90) % 3
SETTINGS = {"random_state": 0, "n_clusters": 3, "n_estimators": 7}


def make(cls):
    return with_settings(cls, SETTINGS)


def fitted(cls, data=X):
    model = make(cls)
    return model.fit(data, X[:, 0] if is_regressor(model) else LABELS)


def answers(model, data):
    names = "predict_proba", "transform", "predict", "kneighbors"
    method = next((name for name in names if hasattr(model, name)), None)
    return getattr(model, method)(data) if method else model.labels_
