"""The base of ensembles whose members are all copies of one estimator."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.base import clone

from fastml._core.gate import Data
from fastml._core.parameters import check_integer
from fastml.kernels import trees
from fastml.tree._base import TableEstimator, Targets
from fastml.tree._columns import Rows

from ._members import as_table, check_member, is_our_tree, with_member_tags

MOST_MEMBERS = 10**6


class _Ensemble(TableEstimator):
    """Reads `X` as coded `Rows` for our trees, and as the user gave it for any other member."""

    n_estimators: int
    estimator_: Any
    estimators_: list[Any]

    def _template(self) -> Any:
        raise NotImplementedError

    def _pack(self) -> trees.Forest:
        raise NotImplementedError

    def __sklearn_tags__(self) -> Any:
        return with_member_tags(super().__sklearn_tags__(), [self._template()])

    def __len__(self) -> int:
        return len(self.estimators_)

    def __bool__(self) -> bool:
        return True

    def __getitem__(self, index: Any) -> Any:
        return self.estimators_[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.estimators_)

    def _n_members(self) -> int:
        return check_integer("n_estimators", self.n_estimators, at_least=1, at_most=MOST_MEMBERS)

    def _learn(self, X: Data, y: Data) -> tuple[Data, Targets]:
        self.estimator_ = clone(check_member(self, self._template()))
        if is_our_tree(self.estimator_):
            data = self._learn_rows(X, self.estimator_.categorical_features)
        else:
            data = as_table(X)
            self._read_names(X, reset=True)
            self.n_features_in_ = data.shape[1]
        return data, self._learn_targets(y, _count_rows(data))

    def _learn_more(self, X: Data, y: Data) -> tuple[Data, Targets]:
        """`_learn` for a warm start, which keeps the columns, categories and classes."""
        template = clone(check_member(self, self._template()))
        if is_our_tree(template) != is_our_tree(self.estimator_):
            raise ValueError("With warm_start, the kind of estimator cannot change.")
        if is_our_tree(template) and not np.array_equal(
            template.categorical_features, self.estimator_.categorical_features
        ):
            raise ValueError("With warm_start, categorical_features cannot change.")
        self.estimator_, data = template, self._read(X)
        before = self.n_outputs_, getattr(self, "classes_", None)
        targets = self._learn_targets(y, _count_rows(data))
        if self.n_outputs_ != before[0] or not np.array_equal(targets.classes, before[1]):  # type: ignore[arg-type]
            raise ValueError("With warm_start, y must have the classes or outputs that it had.")
        return data, targets

    def _read(self, X: Data) -> Data:
        self._require_fitted()
        if is_our_tree(self.estimator_):
            return self._read_rows(X)
        self._read_names(X, reset=False)
        data = as_table(X)
        self._require_width(data.shape[1])
        return data

    def _packed(self) -> trees.Forest:
        """The trees as they are walked. Users may edit `estimators_`, so it is compared."""
        members, forest = self._cache.get("packed", (None, None))
        if members != self.estimators_:
            members, forest = self._cache["packed"] = list(self.estimators_), self._pack()
        packed: trees.Forest = forest
        return packed


def _count_rows(data: Data) -> int:
    return int((data.matrix if isinstance(data, Rows) else data).shape[0])
