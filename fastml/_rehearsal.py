"""Small calls that between them reach the kernels that programs commonly need.

Estimators are found by import, so a new one is rehearsed with its defaults at no cost in code.
"""

import inspect
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, is_regressor
from sklearn.utils import get_tags

import fastml
from fastml._core.gate import Floats

# These run no kernels of their own.
PLAIN = {"distributed", "model_selection", "plot", "threads"}
MODULES = [name for name in vars(fastml)["__all__"] if name not in PLAIN]

# Kernels are chosen by shape: small, narrow, middling and wide.
SHAPES = (60, 4), (3000, 3), (1500, 20), (700, 100), (50, 200)
DTYPES = np.float64, np.float32
METHODS = "predict", "predict_proba", "decision_function", "transform", "kneighbors"
BRIEF = {"max_iter": 5, "n_estimators": 3, "n_clusters": 3, "random_state": 0}
METRICS = "euclidean", "sqeuclidean", "manhattan", "cosine"
OPTIONS: dict[str, dict[str, list[Any]]] = {
    "AgglomerativeClustering": {"linkage": ["single", "average", "complete"]},
    "DecisionTreeClassifier": {"criterion": ["entropy"], "ccp_alpha": [0.01]},
    "GaussianMixture": {"covariance_type": ["diag"]},
    "KNeighborsClassifier": {"metric": ["manhattan", "cosine"], "weights": ["distance"]},
    "LogisticRegression": {"l1_ratio": [1.0]},
    "MLPClassifier": {"solver": ["sgd", "lbfgs"], "early_stopping": [True]},
    "PCA": {"n_components": [2]},
    "SGDClassifier": {"loss": ["log_loss"]},
    "SVC": {"kernel": ["linear", "poly"]},
    "StandardScaler": {"with_mean": [False]},
}
"""Common choices besides the defaults that have kernels of their own, each tried alone."""


def estimators_of(module: Any) -> list[Any]:
    """The module's classes that fit on rows."""
    classes = [
        member for name in module.__all__ if inspect.isclass(member := getattr(module, name))
    ]
    fitting: list[Any] = [cls for cls in classes if issubclass(cls, BaseEstimator)]
    return [cls for cls in fitting if "X" in inspect.signature(cls.fit).parameters]


def with_settings(cls: Any, settings: dict[str, Any]) -> Any:
    """An instance with those of `settings` that it takes. A vote is given members."""
    names = inspect.signature(cls).parameters
    if "estimators" in names:
        tree = getattr(fastml.tree, cls.__name__.replace("Voting", "DecisionTree"))
        members = [("deep", tree(random_state=0)), ("stump", tree(max_depth=1, random_state=0))]
        settings = {"estimators": members} | settings
    return cls(**{name: value for name, value in settings.items() if name in names})


def rehearsals(module: str) -> Iterator[tuple[str, Callable[[], object]]]:
    """Named calls for one public module."""
    for cls, dtype in product(estimators_of(getattr(fastml, module)), DTYPES):
        options = OPTIONS.get(cls.__name__, {})
        for choice in [{}, *({name: value} for name in options for value in options[name])]:
            yield cls.__name__, partial(_use_estimator, cls, BRIEF | choice, dtype)
    if module in FUNCTIONS:
        yield from ((module, partial(FUNCTIONS[module], dtype)) for dtype in DTYPES)


def _table(shape: tuple[int, int], dtype: Any) -> Floats:
    """Not negative, for the estimators that take counts, and of unit length or so, for SGD."""
    return np.asarray(np.random.default_rng(0).random(shape) / np.sqrt(shape[1]), dtype)


def _use_estimator(cls: Any, settings: dict[str, Any], dtype: Any) -> None:
    model = with_settings(cls, settings)
    tables: list[Any] = [_table(shape, dtype) for shape in SHAPES]
    if get_tags(model).input_tags.sparse:
        tables += [sparse.csr_array(table * (table < 0.03)) for table in tables[-2:]]
    for X, n_classes in product(tables, (2, 3)):
        ranks = np.argsort(np.argsort(X.sum(axis=1)))
        y = ranks / len(ranks) if is_regressor(model) else ranks * n_classes // len(ranks)
        model.fit(X, y)
        for method in filter(partial(hasattr, model), METHODS):
            for rows in X, X[:1]:
                getattr(model, method)(rows)


def _use_metrics(dtype: Any) -> None:
    for shape, metric in product(SHAPES, METRICS):
        X = _table(shape, dtype)[:300]
        fastml.metrics.pairwise_distances(X, metric=metric)
        fastml.metrics.pairwise_distances(X[:1], X, metric=metric)
        fastml.metrics.pairwise_distances_argmin_min(X, X[::2], metric=metric)
        fastml.metrics.pdist(X, metric)


def _use_searches(dtype: Any) -> None:
    for shape in SHAPES:
        tree = fastml.neighbors.KDTree(X := _table(shape, dtype))
        for queries in X, X[:1]:
            tree.query(queries), tree.query(queries, 5)
            tree.query_radius(queries, 0.05), tree.query_radius(queries, 0.05, count_only=True)
            fastml.neighbors.NearestNeighbors(radius=0.05).fit(X).radius_neighbors(queries)


def _use_risks(dtype: Any) -> None:
    X = _table(SHAPES[0], dtype)
    labels = X[:, 0] > X[:, 1]
    for model, y, loss in [
        (fastml.linear_model.Ridge(), X[:, 0], "squared_error"),
        (fastml.linear_model.LogisticRegression(), labels, "log_loss"),
    ]:
        fastml.risk.empirical_risk(model.fit(X, y), X, y, loss=loss)


def _use_processes(dtype: Any) -> None:
    mdp, random = fastml.mdp, np.random.default_rng(0)
    for n_states, gamma in product((8, 400), (0.9, 1.0)):
        dense = random.dirichlet(np.ones(n_states), (n_states, 2)).astype(dtype)
        steps = np.arange(n_states).repeat(2)[:, None] - np.array([0, 1, 2])
        chances, starts = np.full(steps.size, 1 / 3, dtype), np.arange(0, steps.size + 1, 3)
        walk = sparse.csr_array((chances, steps.clip(0).ravel(), starts), (2 * n_states, n_states))
        for transitions in dense, walk:
            rewards, ends = -random.random((n_states, 2)), np.arange(n_states) == 0
            model = mdp.MDP(transitions, rewards, gamma=gamma, terminal=ends)
            policy = mdp.solve(model).policy
            mdp.value_iteration(model), mdp.policy_iteration(model), mdp.simulate(model, policy)
            mdp.evaluate_policy(model, policy), mdp.backward_induction(model, 2).q_values
            mdp.QLearning(n_episodes=2).fit(model), mdp.Sarsa(n_episodes=2).fit(model)
            mdp.TemporalDifference(n_episodes=2).fit(model, policy)


FUNCTIONS = {
    "mdp": _use_processes,
    "metrics": _use_metrics,
    "neighbors": _use_searches,
    "risk": _use_risks,
}
