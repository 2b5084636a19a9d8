"""Bagging: copies of any estimator, each on its own rows, features and parameters."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from sklearn.model_selection import ParameterSampler
from sklearn.utils.metaestimators import available_if

from fastml._core.gate import Data, Floats, Indices
from fastml._core.parameters import Seed, check_flag
from fastml.tree import DecisionTreeClassifier, DecisionTreeRegressor
from fastml.tree._base import Targets, squeezed
from fastml.tree._rules import count_or_share

from ._fitting import Plan
from ._members import is_our_tree
from ._sampled import _Sampled, _SampledClassifier, _SampledRegressor

RUNNING = """\
oob_score : bool or callable, default=False
        Score each row by the members that left it out. A callable takes `(y, predicted)`.
    warm_start : bool, default=False
        Keep the members of the last fit, and add to them.
    n_jobs : int, optional
        The number of threads. By default, all.
    random_state : int, RandomState or Generator, optional
    verbose : bool, default=False
        Draw a progress bar."""

PARAMETERS = f"""\
estimator : estimator or pipeline, optional
        Ours, or any other that follows scikit-learn's protocol. By default, a decision tree.
    n_estimators : int, default=10
    max_samples : int or float, optional
        How many rows each member draws, or their share. By default, as many as there are.
    max_features : int or float, default=1.0
        How many columns each member draws, or their share.
    bootstrap, bootstrap_features : bool, default=True, False
        Whether rows, and columns, are drawn with replacement.
    param_distributions : dict or list of dict, optional
        Each member draws these parameters, from a list or from a distribution of SciPy's.
    {RUNNING}"""

ATTRIBUTES = """\
estimator_ : estimator
        The unfitted member that the others are copies of.
    estimators_ : list
    estimators_samples_, estimators_features_ : list of ndarray
        The rows and the columns of each member.
    oob_score_ : float
    n_outputs_ : int
    n_features_in_, feature_names_in_
        The number of columns, and their names if `X` was a frame."""


@dataclass(repr=False, eq=False)
class _Bagging(_Sampled):
    estimator: Any = None
    n_estimators: int = 10
    _: KW_ONLY
    max_samples: float | None = None
    max_features: float = 1.0
    bootstrap: bool = True
    bootstrap_features: bool = False
    param_distributions: Mapping[str, Any] | Sequence[Mapping[str, Any]] | None = None
    oob_score: bool | Callable[..., float] = False
    warm_start: bool = False
    n_jobs: int | None = None
    random_state: Seed = None
    verbose: int = 0

    def _plan(self, seed: int) -> Plan:
        total, replace = (
            self.n_features_in_,
            check_flag("bootstrap_features", self.bootstrap_features),
        )
        count = max(1, int(count_or_share("max_features", self.max_features, total, at_most=total)))
        features, params = None, {}
        if replace or count < total:
            features = np.sort(np.random.default_rng([seed, 1]).choice(total, count, replace))
        if self.param_distributions is not None:
            (params,) = ParameterSampler(self.param_distributions, 1, random_state=seed + 1)
        if "categorical_features" in params and is_our_tree(self.estimator_):
            raise ValueError("categorical_features cannot vary: the trees share one coded table.")
        return Plan(seed, features, params)

    def _finish(self, plans: list[Plan], data: Data, targets: Targets, weights: Floats) -> None:
        kept = getattr(self, "estimators_features_", [])[: len(self.estimators_) - len(plans)]
        every = np.arange(self.n_features_in_)
        added = [every if plan.features is None else plan.features for plan in plans]
        self.estimators_features_: list[Indices] = kept + added

    def _features(self) -> list[Indices]:
        return self.estimators_features_


class BaggingClassifier(_SampledClassifier, _Bagging):
    __doc__ = f"""The mean probabilities, or the vote, of classifiers fitted to random samples.

    Parameters
    ----------
    {PARAMETERS}

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    n_classes_ : int
    oob_decision_function_ : ndarray of shape (n_samples, n_classes)
    {ATTRIBUTES}

    Examples
    --------
    >>> from fastml.neighbors import KNeighborsClassifier
    >>> X, y = [[0], [1], [2], [3], [6], [7], [8], [9]], list("aaaabbbb")
    >>> member, varied = KNeighborsClassifier(), {{"n_neighbors": [1, 3]}}
    >>> model = BaggingClassifier(member, param_distributions=varied, random_state=0)
    >>> model.fit(X, y).predict([[1], [8]]).tolist()
    ['a', 'b']
    """

    def _template(self) -> Any:
        return DecisionTreeClassifier() if self.estimator is None else self.estimator

    @available_if(lambda self: hasattr(self._template(), "decision_function"))  # type: ignore[untyped-decorator]
    def decision_function(self, X: Data) -> Floats:
        """The mean of the members' decision functions."""
        return squeezed(self._average(X, "decision_function"))


class BaggingRegressor(_SampledRegressor, _Bagging):
    __doc__ = f"""The mean of regressors fitted to random samples.

    Parameters
    ----------
    {PARAMETERS}

    Attributes
    ----------
    oob_prediction_ : ndarray of shape (n_samples,) or (n_samples, n_outputs)
    {ATTRIBUTES}

    Examples
    --------
    >>> X, y = [[0], [1], [2], [3], [6], [7], [8], [9]], [1, 1, 1, 1, 5, 5, 5, 5]
    >>> BaggingRegressor(random_state=0).fit(X, y).predict([[0], [9]]).round()
    array([1., 5.])
    """

    def _template(self) -> Any:
        return DecisionTreeRegressor() if self.estimator is None else self.estimator
