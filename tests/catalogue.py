"""Every public name, found by import, so that a new one is under contract without more code.

`use` calls any of them, and makes each required argument from a table by the argument's name.
"""

import inspect
from collections.abc import Mapping

import numpy as np
from scipy import sparse
from sklearn.base import is_regressor

import fastml
from fastml import mdp
from fastml._rehearsal import estimators_of, with_settings
from fastml.linear_model import Ridge
from fastml.tree import DecisionTreeClassifier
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
RESULTS = mdp.Episodes, mdp.Solution, fastml.model_selection.Selection
# All that users call for numbers. Dask's estimators hand plain arrays to those that they extend.
CALLABLES = {
    name.removeprefix("fastml."): member
    for name, member in PUBLIC.items()
    if name.split(".")[1] not in ("distributed", "plot", "threads") and member not in RESULTS
}
SETTINGS = {"random_state": 0, "n_clusters": 3, "n_estimators": 7, "n_episodes": 30}


def table(n_rows, n_columns):
    """Three blobs that take turns, row by row. Not negative, for estimators that take counts."""
    rows = cloud("normal", n_rows, n_columns) + labels_for(np.empty(n_rows))[:, None] * 6
    return rows - rows.min()


def labels_for(rows):
    return np.arange(np.shape(rows)[0]) % 3


def values_for(rows):
    return labels_for(rows) + np.sin(np.arange(np.shape(rows)[0])) / 4


def y_for(model, rows):
    return values_for(rows) if is_regressor(model) else labels_for(rows)


X = table(90, 3)
LABELS = labels_for(X)


def make(cls, **settings):
    return with_settings(cls, SETTINGS | settings)


def fitted(cls, data=X):
    model = make(cls)
    return model.fit(data, y_for(model, data))


def answers(model, data):
    names = "predict_proba", "transform", "predict", "kneighbors"
    method = next((name for name in names if hasattr(model, name)), None)
    return getattr(model, method)(data) if method else model.labels_


def _transitions(rows):
    """A state for each row and an action for each column, which leads to one of two others."""
    n_states, n_pairs = np.shape(rows)[0], np.prod(np.shape(rows))
    successors = np.random.default_rng(0).integers(n_states, size=2 * n_pairs)
    entries = np.full(2 * n_pairs, 0.5), successors, np.arange(0, 2 * n_pairs + 1, 2)
    return sparse.csr_array(entries, (n_pairs, n_states))


def _process(rows):
    return mdp.MDP(_transitions(rows), rows, gamma=0.9)


MADE_FROM_ROWS = {
    "X": lambda rows: rows,
    "Y": lambda rows: rows[::9],
    "y": values_for,
    "decision_tree": lambda rows: fitted(DecisionTreeClassifier, rows),
    "estimator": lambda _: make(Ridge),
    "model": lambda rows: fitted(Ridge, rows),
    "mdp": _process,
    "mdp_or_env": _process,
    "policy": lambda rows: np.zeros(np.shape(rows)[0], int),
    "rewards": lambda rows: rows,
    "transitions": _transitions,
    "shape": lambda rows: (1, np.shape(rows)[1]),
    "rng": lambda _: np.random.default_rng(0),
}
CONSTANTS = {
    "empirical_risk": 0.1,
    "gamma": 0.9,
    "horizon": 4,
    "loss": "squared_error",
    "n_hypotheses": 50,
    "n_neighbors": 3,
    "n_samples": 900,
    "param_name": "alpha",
    "param_range": [9.0, 0.1],
    "r": 0.5,
    "vc_dimension": 4,
}
READERS = (
    *("predict", "predict_proba", "decision_function", "transform", "score_samples", "score"),
    *("apply", "kneighbors", "query", "query_radius", "__call__"),
)


def _is_required(parameter):
    return parameter.default is parameter.empty and not parameter.kind.name.startswith("VAR_")


def call(function, rows, **given):
    """Call with those of `given` that the function takes, and with all else that it requires."""
    arguments = {}
    for name, parameter in inspect.signature(function).parameters.items():
        if name in given:
            arguments[name] = given[name]
        elif name == "X" or _is_required(parameter):
            arguments[name] = CONSTANTS[name] if name in CONSTANTS else MADE_FROM_ROWS[name](rows)
    return function(**arguments)


def build(member, rows, **settings):
    """A function's result, or an instance of a class, fitted if it fits."""
    if member in ESTIMATORS:
        model = make(member, **settings)
        return call(model.fit, rows, **{"y": y_for(model, rows)} | settings)
    # As in SciPy, linkage calls its rows y.
    y = rows if member is fastml.cluster.linkage else values_for(rows)
    result = call(member, rows, **SETTINGS | {"y": y} | settings)
    return call(result.fit, rows) if hasattr(result, "fit") else result


def read(result, rows):
    """What each of an object's methods says of the rows."""
    y = y_for(result, rows) if type(result) in ESTIMATORS else None
    methods = [name for name in READERS if hasattr(result, name)]
    return {name: call(getattr(result, name), rows, y=y) for name in methods}


def use(member, rows, **settings):
    """Every array that comes of building and reading, under the path that leads to it."""
    result = build(member, rows, **settings)
    return arrays_in({"built": result, "read": read(result, rows[:500])})


def arrays_in(value, path=""):
    if sparse.issparse(value):
        value = sparse.find(value)
    if type(value).__module__.startswith("fastml."):
        value = {name: part for name, part in vars(value).items() if not name.startswith("_")}
    if isinstance(value, list | tuple) or getattr(value, "dtype", None) == "O":
        value = dict(enumerate(value))
    if not isinstance(value, Mapping):
        return {path: np.asarray(value)}
    parts = (
        arrays_in(value[key], f"{path}/{key}") for key in value if not str(key).endswith("_time")
    )
    return {name: array for part in parts for name, array in part.items()}


def assert_same(found, expected, tolerance=0.0):
    """Bit for bit, or to within a share of each array's largest entry."""
    assert found.keys() == expected.keys()
    for path, array in expected.items():
        if tolerance and array.dtype.kind == "f":
            largest = np.abs(array[np.isfinite(array)]).max(initial=0)
            np.testing.assert_allclose(found[path], array, 0, tolerance * largest, err_msg=path)
        else:
            np.testing.assert_array_equal(found[path], array, err_msg=path)
