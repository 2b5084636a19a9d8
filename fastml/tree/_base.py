"""What trees and their ensembles share: reading tables and targets, and shaping predictions."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier

from fastml._core.estimator import Estimator
from fastml._core.gate import (
    Array,
    Data,
    Floats,
    as_floats,
    as_weights,
    check_finite,
    is_sparse,
)
from fastml._core.labels import as_labels, as_targets, encode_labels, weigh_classes
from fastml.kernels import trees

from ._columns import Categories, Rows, learn_rows, read_rows

MOST_ROWS = 2**30 - 1
LARGEST_TARGET = 1e150


class Targets(NamedTuple):
    y: Array
    """A vector of class codes, or a float64 matrix of outputs."""
    classes: Array | None

    def as_given(self) -> Array:
        """The labels themselves, or the outputs as a vector if there is one."""
        return squeezed(self.y) if self.classes is None else self.classes.take(self.y)

    def weighted(self, class_weight: object, weights: Floats) -> Floats:
        """Each row's weight times that of its class."""
        if class_weight is None or self.classes is None:
            return weights
        weights = weights * weigh_classes(class_weight, self.classes, self.y, weights)[self.y]
        return as_weights(weights, len(weights), "sample_weight times class_weight")


class Training(NamedTuple):
    """A table that is coded once, for any number of trees."""

    table: trees.Table
    targets: Targets
    categories: Categories
    names: Array | None
    """Column names, if the trees are to check them."""

    @classmethod
    def of(cls, rows: Rows, targets: Targets, owner: TableEstimator) -> Training:
        """Without categories, members go unnamed and so take plain arrays, as scikit-learn's do."""
        n_rows, n_features = rows.matrix.shape
        if n_rows > MOST_ROWS:
            raise ValueError(f"X has {n_rows:,} rows, but trees take at most {MOST_ROWS:,}.")
        if is_sparse(rows.matrix):
            return cls(trees.code_sparse_table(rows.matrix), targets, {}, None)
        if (is_categorical := owner.is_categorical_) is None:
            is_categorical = np.zeros(n_features, bool)
        names = getattr(owner, "feature_names_in_", None) if owner.categories_ else None
        return cls(trees.code_table(rows.matrix, is_categorical), targets, owner.categories_, names)

    def select(self, features: Array) -> Training:
        known = self.categories
        categories = {at: known[old] for at, old in enumerate(features.tolist()) if old in known}
        names = None if self.names is None else self.names[features]
        return Training(self.table.select(features), self.targets, categories, names)

    def grower(self) -> trees.Grower:
        y, classes = self.targets
        return trees.Grower(y, 0 if classes is None else len(classes), len(self.table.columns))


class TableEstimator(Estimator):
    """Reads tables with categories and missing values, and keeps what it derives from a fit."""

    categories_: Categories
    classes_: Array
    _derived = ("_cache",)

    @cached_property
    def _cache(self) -> dict[str, Any]:
        return {}

    def _cached[T](self, name: str, make: Callable[[], T]) -> T:
        self._require_fitted()
        if name not in self._cache:
            self._cache[name] = make()
        result: T = self._cache[name]
        return result

    @property
    def is_categorical_(self) -> Array | None:
        """A mask of the columns that hold categories, or None if none does."""
        known = self.categories_
        return np.isin(np.arange(self.n_features_in_), list(known)) if known else None

    def _learn_rows(self, X: Data, categorical_features: Data) -> Rows:
        rows, self.categories_ = learn_rows(X, categorical_features)
        self._read_names(X, reset=True)
        self.n_features_in_ = rows.matrix.shape[1]
        return rows

    def _read_rows(self, X: Data) -> Rows:
        self._require_fitted()
        self._read_names(X, reset=False)
        rows = read_rows(X, self.categories_)
        self._require_width(rows.matrix.shape[1])
        return rows

    def _learn_targets(self, y: Data, n_rows: int) -> Targets:
        if is_classifier(self):
            classes, codes = encode_labels(as_labels(y, n_rows))
            targets = Targets(codes, classes)
        else:
            outputs = as_floats(as_targets(y, n_rows), "y", dtype=np.float64)
            if check_finite(outputs, "y") > LARGEST_TARGET:
                raise ValueError(f"y has values beyond {LARGEST_TARGET}, too large to square.")
            targets = Targets(outputs.reshape(n_rows, -1), None)
        self._describe_targets(targets)
        return targets

    def _describe_targets(self, targets: Targets) -> None:
        self._cache = {}  # Predicting must add no attribute.
        self.n_outputs_ = targets.y.shape[1] if targets.classes is None else 1
        if targets.classes is not None:
            self.classes_, self.n_classes_ = targets.classes, len(targets.classes)


def squeezed(outputs: Floats) -> Floats:
    return outputs[:, 0] if outputs.shape[1] == 1 else outputs


def normalised(importances: Array) -> Floats:
    return np.asarray(importances / (importances.sum() or 1))
