"""Every public name, found by import, so that a new one is under contract without more code."""

import inspect

import numpy as np
from sklearn.base import BaseEstimator, is_regressor

import fastml
from tests.reference import cloud

MODULES = [fastml, *filter(inspect.ismodule, (getattr(fastml, name) for name in fastml.__all__))]
PUBLIC = {
    f"{module.__name__}.{name}": member
    for module in MODULES
    for name in module.__all__
    if not inspect.ismodule(member := getattr(module, name))
}
CLASSES = {name: member for name, member in PUBLIC.items() if inspect.isclass(member)}
ESTIMATORS = [
    member
    for member in CLASSES.values()
    if issubclass(member, BaseEstimator) and "X" in inspect.signature(member.fit).parameters
]

X = cloud("normal", 90, 3) + np.arange(90)[:, None] % 3 * 6
X -= X.min()  # Some estimators take only counts.
LABELS = np.arange(90) % 3
SETTINGS = {"random_state": 0, "n_clusters": 3, "n_estimators": 7}


def make(cls):
    if "estimators" in (names := inspect.signature(cls).parameters):
        tree = getattr(fastml.tree, cls.__name__.replace("Voting", "DecisionTree"))
        return cls([("deep", tree(random_state=0)), ("stump", tree(max_depth=1, random_state=0))])
    return cls(**{name: value for name, value in SETTINGS.items() if name in names})


def fitted(cls, data=X):
    model = make(cls)
    return model.fit(data, X[:, 0] if is_regressor(model) else LABELS)


def answers(model, data):
    names = "predict_proba", "transform", "predict", "kneighbors"
    method = next((name for name in names if hasattr(model, name)), None)
    return getattr(model, method)(data) if method else model.labels_
