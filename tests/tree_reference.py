"""The best split by trying every one, and a check of a whole tree against that."""

from itertools import combinations

import numpy as np
import pytest


def cost(y, weights, criterion):
    """Weight times impurity."""
    total = weights.sum()
    if criterion == "squared_error":
        return weights @ ((y - weights @ y / total) ** 2).mean(axis=1)
    shares = np.bincount(y, weights) / total
    shares = shares[shares > 0]
    return total * (1 - shares @ shares if criterion == "gini" else -shares @ np.log2(shares))


def left_sides(column, is_categorical):
    is_missing = np.isnan(column)
    values = np.unique(column[~is_missing])
    if is_categorical:
        subsets = (s for size in range(1, len(values) + 1) for s in combinations(values, size))
        return [np.isin(column, subset) for subset in subsets]
    sides = [column <= value for value in values]
    return sides + [side | is_missing for side in sides if is_missing.any()]


def least_cost(X, y, weights, criterion, categorical=(), min_leaf=1, min_weight=0):
    costs = [
        sum(cost(y[side], weights[side], criterion) for side in (left, ~left))
        for feature, column in enumerate(X.T)
        for left in left_sides(column, feature in categorical)
        if all(s.sum() >= min_leaf and weights[s].sum() >= min_weight for s in (left, ~left))
    ]
    return min(costs, default=None)


def assert_every_split_is_best(children, leaves, X, y, weights, criterion, **limits):
    """`children` has each node's left child or -1, and `leaves` the leaf that each row reaches."""
    inside = (leaves == np.arange(len(children))[:, None]) & (weights > 0)
    for node in reversed(range(len(children))):
        sides = inside[children[node] : children[node] + 2] if children[node] > 0 else []
        rows = inside[node] = np.any([inside[node], *sides], axis=0)
        best = least_cost(X[rows], y[rows], weights[rows], criterion, **limits)
        if len(sides):
            found = sum(cost(y[side], weights[side], criterion) for side in sides)
            assert found == pytest.approx(best, rel=1e-9, abs=1e-9)
        else:
            assert best is None or (y[rows] == y[rows][0]).all()
