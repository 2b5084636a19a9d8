"""Walking one parameter from the simplest model to the most complex, and choosing a value."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.metrics import check_scoring

from fastml._core.gate import Data, Floats
from fastml._core.parallel import threads_for_jobs
from fastml._core.parameters import check_choice, check_flag
from fastml._core.persistence import Persistent
from fastml._core.selection import RULES, choose_model

from ._folds import Params, plan


@dataclass(repr=False, eq=False)
class Selection(Persistent):
    """The curves that `select_model` measured, and its choice.

    Attributes
    ----------
    param_name : str
    param_range : list
        The values, simplest first.
    train_errors, validation_errors : ndarray of shape (n_values, n_folds)
    best_index : int
        The position of the choice in `param_range`.
    best_estimator : estimator or None
        The choice, fitted on all rows, unless `refit` was False.

    Examples
    --------
    >>> from fastml.model_selection import select_model
    >>> from fastml.tree import DecisionTreeClassifier
    >>> X, y, tree = [[0], [1], [2], [3]] * 5, list("aabc") * 5, DecisionTreeClassifier()
    >>> found = select_model(tree, X, y, param_name="max_depth", param_range=[1, 2, 3])
    >>> found.best_value, found.validation_curve
    (2, array([0.25, 0.  , 0.  ]))
    """

    param_name: str
    param_range: list[Any]
    train_errors: Floats
    validation_errors: Floats
    best_index: int
    best_estimator: Any

    @property
    def best_value(self) -> Any:
        """The chosen value of the parameter."""
        return self.param_range[self.best_index]

    @property
    def train_curve(self) -> Floats:
        """The mean training error of each value."""
        return np.asarray(self.train_errors.mean(axis=1))

    @property
    def validation_curve(self) -> Floats:
        """The mean validation error of each value."""
        return np.asarray(self.validation_errors.mean(axis=1))

    def __repr__(self) -> str:
        error = self.validation_curve[self.best_index]
        return f"Selection({self.param_name}={self.best_value!r}, validation error {error:.4g})"


def select_model(
    estimator: Any,
    X: Data,
    y: Data = None,
    *,
    param_name: str,
    param_range: Any,
    rule: str = "min",
    cv: Any = None,
    groups: Data = None,
    scoring: Any = None,
    params: Params | None = None,
    refit: bool = True,
    n_jobs: int | None = None,
    verbose: object = False,
) -> Selection:
    """Choose one parameter by cross-validation, with the same folds for every value.

    The error is the share of wrong labels for a classifier, and the mean squared error for a
    regressor. Otherwise, or if `scoring` is given, it is minus the score. A fit that fails raises.

    Parameters
    ----------
    estimator : estimator or pipeline
    X : array-like or sparse matrix of shape (n_samples, n_features)
    y : array-like of shape (n_samples,) or (n_samples, n_outputs), optional
    param_name : str
        As `set_params` takes it, such as "alpha" or "svc__C".
    param_range : sequence
        The values, **from the simplest model to the most complex**: a degree rises, and a
        penalty falls. Ties go to the earlier value.
    rule : {"min", "one_se"}, default="min"
        Take the least mean validation error, or the simplest model within one standard error of it.
    cv, groups, params, n_jobs, verbose
        As for `cross_validate`.
    scoring : str or callable, optional
        One of scikit-learn's scorers.
    refit : bool, default=True
        Fit the choice on all rows.

    Returns
    -------
    Selection

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from fastml.neighbors import KNeighborsClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> model = KNeighborsClassifier()
    >>> select_model(model, X, y, param_name="n_neighbors", param_range=[99, 11, 1])
    Selection(n_neighbors=11, validation error 0.02)
    """
    check_choice("rule", rule, RULES)
    refit = check_flag("refit", refit)
    if not isinstance(param_name, str):
        raise TypeError(f"param_name must be the name of a parameter; got {param_name!r}.")
    if isinstance(param_range, str) or not np.iterable(param_range):
        raise ValueError(f"param_range must list the values to try; got {param_range!r}.")
    values = param_range.tolist() if isinstance(param_range, np.ndarray) else list(param_range)
    if not values:
        raise ValueError("param_range must list at least one value.")
    if isinstance(scoring, list | tuple | set | dict):
        raise ValueError(f"scoring must be a single scorer; got {scoring!r}.")
    perfect_score = 0.0
    if scoring is None and is_classifier(estimator):
        scoring, perfect_score = "accuracy", 1.0
    elif scoring is None and is_regressor(estimator):
        scoring = "neg_mean_squared_error"

    candidates = [clone(estimator).set_params(**{param_name: value}) for value in values]
    trial, folds = plan(estimator, X, y, groups, cv, check_scoring(estimator, scoring), params)
    trial = replace(trial, parts=("test", "train"))
    outcomes = trial.run(candidates, folds, n_jobs, verbose)
    validation_errors, train_errors = (
        perfect_score - np.reshape([each.scores[part] for each in outcomes], (len(values), -1))
        for part in trial.parts
    )
    best, model = choose_model(validation_errors, rule), None
    if refit:
        with threads_for_jobs(n_jobs):
            model = clone(candidates[best]).fit(X, y, **trial.fit_params)
    return Selection(param_name, values, train_errors, validation_errors, best, model)
