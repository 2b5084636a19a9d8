"""Classification and regression trees."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import MultiOutputMixin, clone
from sklearn.utils import Bunch

from fastml._core.estimator import all_or_nothing
from fastml._core.gate import Array, Data, Floats, Indices, as_weights
from fastml._core.one_read import log_or_minus_infinity
from fastml._core.parameters import Seed, check_integer, check_random_state
from fastml._core.scoring import ClassifierMixin, RegressorMixin
from fastml.kernels import trees

from ._base import TableEstimator, Training, normalised, squeezed
from ._columns import Rows
from ._rules import rules_for
from ._storage import load_tree, store_tree
from ._structure import Structure

LIMITS = """\
max_depth : int, optional
    min_samples_split : int or float, default=2
        The fewest rows in a node that is split. A float is a share of all rows.
    min_samples_leaf : int or float, default=1
    min_weight_fraction_leaf : float, default=0
    max_leaf_nodes : int, optional
        If given, the splits that gain most are made first.
    min_impurity_decrease : float, default=0
        The least fall in impurity at a split, times the node's share of the weight.
    ccp_alpha : float, default=0
        Prune to the subtree with the least impurity plus this much for each leaf.
    monotonic_cst : None
        Constraints are not supported.
    categorical_features : array-like of names, positions or bool, or "from_dtype", optional
        Columns to split as categories, besides a frame's text and category columns."""

COLUMNS = """\
categories_ : dict
        For the position of each text or category column, a dict of its values and their codes.
    is_categorical_ : ndarray of shape (n_features,), or None if `categories_` is empty
    n_outputs_ : int
    n_features_in_, feature_names_in_
        The number of columns, and their names if `X` was a frame."""

TREE_PARAMETERS = f"""\
splitter : "best"
    {LIMITS}
    max_features : int, float, "sqrt" or "log2", optional
        How many features are drawn for each split. By default, all.
    random_state : int, RandomState or Generator, optional
        Draws the features, and so chooses among equally good splits."""

TREE_ATTRIBUTES = f"""\
tree_ : object
        The nodes, as arrays such as `children_left`, `feature`, `threshold` and `value`.
    feature_importances_ : ndarray of shape (n_features,)
        Each feature's share of the fall in impurity.
    max_features_ : int
        How many features were drawn for each split.
    {COLUMNS}"""


@dataclass(repr=False, eq=False, kw_only=True)
class _DecisionTree(TableEstimator):
    criterion: str
    splitter: str = "best"
    max_depth: int | None = None
    min_samples_split: float = 2
    min_samples_leaf: float = 1
    min_weight_fraction_leaf: float = 0.0
    max_features: float | str | None = None
    random_state: Seed = None
    max_leaf_nodes: int | None = None
    min_impurity_decrease: float = 0.0
    ccp_alpha: float = 0.0
    monotonic_cst: None = None
    categorical_features: Data = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        return state | {"_tree": store_tree(self._tree)} if "_tree" in state else state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_tree" in state:
            self._tree: trees.Tree = load_tree(state["_tree"])

    @all_or_nothing
    def fit(self, X: Data, y: Data, sample_weight: Data = None, check_input: bool = True) -> Self:
        """Grow the tree. Input is checked whatever `check_input` says."""
        rows = self._learn_rows(X, self.categorical_features)
        targets = self._learn_targets(y, rows.matrix.shape[0])
        weights = as_weights(sample_weight, len(targets.y))
        rules = rules_for(self, int(np.count_nonzero(weights)), self.n_features_in_)
        training = Training.of(rows, targets, self)
        grow([self], training, training.grower(), [weights], rules)
        return self

    def _seed(self) -> int:
        if isinstance(self.random_state, int | np.integer):
            return check_integer("random_state", self.random_state, at_least=0, at_most=2**32 - 1)
        return check_random_state(self.random_state).randint(2**31 - 1)

    def _adopt(self, tree: trees.Tree, training: Training, rules: trees.Rules) -> None:
        self._tree = trees.prune(tree, rules.criterion, self.ccp_alpha) if self.ccp_alpha else tree
        self._criterion, self.max_features_ = rules.criterion, rules.max_features
        self.categories_, self.n_features_in_ = training.categories, len(training.table.columns)
        if training.names is not None:
            self.feature_names_in_ = training.names
        self._describe_targets(training.targets)

    def _pack(self, features: Indices | None = None) -> trees.Forest:
        features = np.arange(self.n_features_in_) if features is None else features
        as_shares = self._criterion != trees.SQUARED_ERROR
        return trees.pack([self._tree], [features], as_shares=as_shares)

    def _values(self, X: Data) -> Floats:
        rows = self._read_rows(X)
        return trees.sum_leaves(self._cached("packed", self._pack), *rows)

    def _leaves(self, rows: Rows) -> Indices:
        return trees.find_leaves(self._cached("packed", self._pack), *rows)[:, 0]

    def apply(self, X: Data, check_input: bool = True) -> Indices:
        """The number of the leaf that each row reaches."""
        return self._leaves(self._read_rows(X))

    def decision_path(self, X: Data, check_input: bool = True) -> Any:
        """A CSR matrix of shape (n_samples, n_nodes) that marks the nodes that each row passes."""
        return path_matrix([self], self.apply(X)[:, None])[0]

    def _lineage(self) -> Indices:
        return self._cached("lineage", lambda: trees.lineage_of(self._tree))

    @property
    def tree_(self) -> Structure:
        """The nodes, as read-only arrays under scikit-learn's names."""
        return self._cached(
            "view",
            lambda: Structure(self._tree, self._criterion, self.categories_, self.n_features_in_),
        )

    def get_depth(self) -> int:
        """The most splits between the root and a leaf."""
        return int(self._lineage()[:, -1].max())

    def get_n_leaves(self) -> int:
        """The number of leaves."""
        self._require_fitted()
        return len(self._tree.nodes) // 2 + 1

    @property
    def feature_importances_(self) -> Floats:
        """Each feature's share of the fall in impurity."""
        return self._cached("importances", self._importances).copy()

    def _importances(self) -> Floats:
        nodes, gains = self._tree.nodes, trees.summarise(self._tree, self._criterion).gains
        features = np.where(nodes["jump"], nodes["feature"], 0)
        return normalised(np.bincount(features, gains, self.n_features_in_))

    def cost_complexity_pruning_path(self, X: Data, y: Data, sample_weight: Data = None) -> Any:
        """Grow a copy of this tree unpruned, and see how `ccp_alpha` would shrink it.

        The result has `ccp_alphas`, the values at which it shrinks, and `impurities`, the total
        over its leaves at each. The last leaves only the root.
        """
        full = clone(self).set_params(ccp_alpha=0.0).fit(X, y, sample_weight)
        alphas, impurities = trees.pruning_path(full._tree, full._criterion)
        return Bunch(ccp_alphas=alphas, impurities=impurities)


def path_matrix(members: Sequence[_DecisionTree], leaves: Indices) -> tuple[Any, Indices]:
    """A CSR matrix that marks the nodes on the way to each row's leaves, and each tree's first."""
    visited, starts, roots = trees.paths_to(leaves, [member._lineage() for member in members])
    marks = np.ones(len(visited), np.intp)
    return sparse.csr_matrix((marks, visited, starts), (len(leaves), roots[-1])), roots


def grow(
    members: Sequence[_DecisionTree],
    training: Training,
    grower: trees.Grower,
    weights: Sequence[Floats],
    rules: trees.Rules,
) -> None:
    """Fit trees that differ only in their seeds and weights to a table that is already coded."""
    class_weight = getattr(members[0], "class_weight", None)
    rows = [training.targets.weighted(class_weight, each) for each in weights]
    stacked = rows[0][None] if len(rows) == 1 else np.array(rows)
    grown = grower.grow(training.table, stacked, rules, [member._seed() for member in members])
    for member, tree in zip(members, grown, strict=True):
        member._adopt(tree, training, rules)


@dataclass(repr=False, eq=False, kw_only=True)
class DecisionTreeClassifier(ClassifierMixin, _DecisionTree):
    __doc__ = f"""A classification tree with exact splits.

    NaN marks a missing value. The text and category columns of a frame are split by subsets of
    their values, among which an unseen one counts as missing. `X` may also be sparse.

    Parameters
    ----------
    criterion : {{"gini", "entropy", "log_loss"}}, default="gini"
    {TREE_PARAMETERS}
    class_weight : dict or "balanced", optional

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    n_classes_ : int
    {TREE_ATTRIBUTES}

    Examples
    --------
    >>> tree = DecisionTreeClassifier().fit([[1], [2], [float("nan")]], ["low", "high", "low"])
    >>> tree.predict([[3], [float("nan")]]).tolist()
    ['high', 'low']
    """

    criterion: str = "gini"
    class_weight: Mapping[Any, float] | str | None = None

    def predict(self, X: Data, check_input: bool = True) -> Array:
        """The heaviest class in each row's leaf. Ties go to the first in `classes_`."""
        codes = self._codes(self._read_rows(X))
        return self.classes_.take(codes)

    def predict_proba(self, X: Data, check_input: bool = True) -> Floats:
        """Each class's share of each row's leaf, of shape (n_samples, n_classes)."""
        return self._values(X)

    def predict_log_proba(self, X: Data) -> Floats:
        """The logarithm of `predict_proba`."""
        return log_or_minus_infinity(self.predict_proba(X))

    def _codes(self, rows: Rows) -> Indices:
        winners = self._cached("winners", lambda: trees.leaf_winners(self._tree))
        return winners.take(self._leaves(rows))


@dataclass(repr=False, eq=False, kw_only=True)
class DecisionTreeRegressor(MultiOutputMixin, RegressorMixin, _DecisionTree):  # type: ignore[misc]
    __doc__ = f"""A regression tree with exact splits, for one output or several.

    NaN marks a missing value. The text and category columns of a frame are split by subsets of
    their values, among which an unseen one counts as missing. `X` may also be sparse.

    Parameters
    ----------
    criterion : "squared_error"
    {TREE_PARAMETERS}

    Attributes
    ----------
    {TREE_ATTRIBUTES}

    Examples
    --------
    >>> DecisionTreeRegressor(max_depth=1).fit([[1], [2], [9]], [1, 2, 9]).predict([[0]])
    array([1.5])
    """

    criterion: str = "squared_error"

    def predict(self, X: Data, check_input: bool = True) -> Floats:
        """The mean target in each row's leaf."""
        return squeezed(self._values(X))
