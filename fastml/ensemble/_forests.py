"""Random forests: bagged trees that draw features anew at every split."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, fields
from functools import partial
from typing import Any

import numpy as np

from fastml._core.gate import Data, Floats, Indices, is_sparse
from fastml._core.members import run_members
from fastml._core.parallel import threads_for_jobs
from fastml._core.parameters import Seed, check_flag
from fastml.kernels import runtime, trees
from fastml.tree import DecisionTreeClassifier, DecisionTreeRegressor
from fastml.tree._base import Targets, normalised
from fastml.tree._trees import COLUMNS, LIMITS, _DecisionTree, path_matrix

from ._bagging import RUNNING
from ._fitting import Plan
from ._sampled import _Sampled, _SampledClassifier, _SampledRegressor
from ._sampling import RowSampler

PASSED_ON = {field.name for field in fields(_DecisionTree)} - {"splitter", "random_state"}

PARAMETERS = f"""\
{LIMITS}
    bootstrap : bool, default=True
        Whether each tree draws rows with replacement, or sees them all.
    max_samples : int or float, optional
        How many rows each tree draws, or their share. By default, as many as there are.
    oob_importances : bool, default=False
        Compute `oob_importances_`. It needs dense `X`.
    {RUNNING}"""

ATTRIBUTES = f"""\
estimator_ : estimator
        The unfitted member that the others are copies of.
    estimators_ : list of trees
    estimators_samples_ : list of ndarray
        The rows that each tree drew.
    feature_importances_ : ndarray of shape (n_features,)
        Each feature's share of the fall in impurity. It flatters features with many values.
    oob_importances_ : ndarray of shape (n_features,)
        The mean rise in a tree's error rate, or squared error, on the rows that it left out, when
        the feature is shuffled among them.
    oob_score_ : float
    {COLUMNS}"""


@dataclass(repr=False, eq=False)
class _Forest(_Sampled):
    n_estimators: int = 100
    _: KW_ONLY
    max_depth: int | None = None
    min_samples_split: float = 2
    min_samples_leaf: float = 1
    min_weight_fraction_leaf: float = 0.0
    max_leaf_nodes: int | None = None
    min_impurity_decrease: float = 0.0
    bootstrap: bool = True
    oob_score: bool | Callable[..., float] = False
    oob_importances: bool = False
    n_jobs: int | None = None
    random_state: Seed = None
    verbose: int = 0
    warm_start: bool = False
    ccp_alpha: float = 0.0
    max_samples: float | None = None
    monotonic_cst: None = None
    categorical_features: Data = None

    def _tree_params(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in PASSED_ON}

    def _wants_out_of_bag(self) -> str | None:
        is_wanted = check_flag("oob_importances", self.oob_importances)
        return super()._wants_out_of_bag() or ("oob_importances" if is_wanted else None)

    def _check_data(self, data: Data) -> None:
        if check_flag("oob_importances", self.oob_importances) and is_sparse(data.matrix):
            raise TypeError("X is sparse, but oob_importances needs dense data. Use X.toarray().")

    def _sampler_for(self, weights: Floats) -> RowSampler:
        if self.max_samples is not None and not self.bootstrap:
            raise ValueError("max_samples must be None with bootstrap=False.")
        return super()._sampler_for(weights)

    def _finish(self, plans: list[Plan], data: Data, targets: Targets, weights: Floats) -> None:
        if self.oob_importances:
            task = partial(_shuffle, data.matrix, targets.y, weights, RowSampler(*self._sampler))
            losses = run_members(task, list(zip(self.estimators_, self._seeds, strict=True)))
            judged = [each for each in losses if each is not None]
            if not judged:
                raise ValueError("oob_importances needs rows that are left out, and none were.")
            self.oob_importances_ = np.mean(judged, axis=0)

    @property
    def feature_importances_(self) -> Floats:
        """The mean of the trees' importances."""
        self._require_fitted()
        members = self.estimators_
        with threads_for_jobs(self.n_jobs):
            each = runtime.map_tasks(lambda i: members[i].feature_importances_, len(members))
        return normalised(np.sum(each, axis=0))

    def apply(self, X: Data) -> Indices:
        """The number of each row's leaf in each tree, of shape (n_samples, n_estimators)."""
        with threads_for_jobs(self.n_jobs):
            rows = self._read_rows(X)
            return trees.find_leaves(self._packed(), *rows)

    def decision_path(self, X: Data) -> tuple[Any, Indices]:
        """A CSR matrix that marks the nodes that each row passes, and where each tree's start."""
        leaves = self.apply(X)
        return path_matrix(self.estimators_, leaves)


def _shuffle(
    X: Floats, y: Floats, weights: Floats, sampler: RowSampler, member: tuple[Any, int]
) -> Floats | None:
    tree, seed = member
    if not len(rows := sampler.left_out(seed)):
        return None
    return trees.permutation_losses(tree._pack(), runtime.readonly(X), y, weights, rows, seed)


@dataclass(repr=False, eq=False, kw_only=True)
class RandomForestClassifier(_SampledClassifier, _Forest):
    __doc__ = f"""The mean probabilities of classification trees, grown on random rows and features.

    NaN marks a missing value, and a frame may have text and category columns. `X` may be sparse.

    Parameters
    ----------
    n_estimators : int, default=100
    criterion : {{"gini", "entropy", "log_loss"}}, default="gini"
    max_features : int, float, "sqrt", "log2" or None, default="sqrt"
        How many features are drawn for each split.
    class_weight : dict, "balanced" or "balanced_subsample", optional
        The last balances the classes within each tree's rows.
    {PARAMETERS}

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    n_classes_ : int
    oob_decision_function_ : ndarray of shape (n_samples, n_classes)
    {ATTRIBUTES}

    Examples
    --------
    >>> X = [[row, row * 7 % 5] for row in range(40)]
    >>> forest = RandomForestClassifier(oob_importances=True, random_state=0)
    >>> forest.fit(X, [row < 20 for row in range(40)]).oob_importances_.round(1) > 0
    array([ True, False])
    """

    criterion: str = "gini"
    max_features: float | str | None = "sqrt"
    class_weight: Mapping[Any, float] | str | None = None

    def _balances_each_tree(self) -> bool:
        return isinstance(self.class_weight, str) and self.class_weight == "balanced_subsample"

    def _template(self) -> Any:
        class_weight = "balanced" if self._balances_each_tree() else None
        return DecisionTreeClassifier(class_weight=class_weight, **self._tree_params())

    def _row_weights(self, sample_weight: Data, targets: Targets) -> Floats:
        weights = super()._row_weights(sample_weight, targets)
        return targets.weighted(None if self._balances_each_tree() else self.class_weight, weights)


@dataclass(repr=False, eq=False, kw_only=True)
class RandomForestRegressor(_SampledRegressor, _Forest):
    __doc__ = f"""The mean of regression trees, grown on random rows and features.

    NaN marks a missing value, and a frame may have text and category columns. `X` may be sparse.

    Parameters
    ----------
    n_estimators : int, default=100
    criterion : "squared_error"
    max_features : int, float, "sqrt", "log2" or None, default=1.0
        How many features are drawn for each split.
    {PARAMETERS}

    Attributes
    ----------
    oob_prediction_ : ndarray of shape (n_samples,) or (n_samples, n_outputs)
    {ATTRIBUTES}

    Examples
    --------
    >>> X, y = [[row] for row in range(40)], range(40)
    >>> RandomForestRegressor(oob_score=True, random_state=0).fit(X, y).oob_score_ > 0.98
    True
    """

    criterion: str = "squared_error"
    max_features: float | str | None = 1.0

    def _template(self) -> Any:
        return DecisionTreeRegressor(**self._tree_params())
