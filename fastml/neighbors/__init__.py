"""Exact nearest neighbours: search, classification and regression."""

# Lazily, so that KDTree does not pay for importing scikit-learn.
lazy from ._condensed import CondensedNeighborsClassifier
lazy from ._kdtree import KDTree
lazy from ._selection import KNeighborsClassifierCV, KNeighborsRegressorCV
lazy from ._supervised import KNeighborsClassifier, KNeighborsRegressor
lazy from ._unsupervised import NearestNeighbors, kneighbors_graph

__all__ = [
    "CondensedNeighborsClassifier",
    "KDTree",
    "KNeighborsClassifier",
    "KNeighborsClassifierCV",
    "KNeighborsRegressor",
    "KNeighborsRegressorCV",
    "NearestNeighbors",
    "kneighbors_graph",
]
