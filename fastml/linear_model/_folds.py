"""The folds of the models that choose their own penalty."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import check_cv

from fastml._core.gate import Data, Indices
from fastml.kernels import linear


def make_folds(
    cv: Any, rows: linear.solvers.Regression, groups: Data
) -> list[tuple[Indices, Indices]]:
    """The training and test rows of each fold, less those with no weight to test."""
    positions, folds = np.arange(len(rows.Y)), []
    y: Data = rows.Y[:, 0] if rows.Y.shape[1] == 1 else rows.Y
    X, splitter = rows.X, check_cv(cv)
    if (cv is None or isinstance(cv, Integral)) and not rows.weights.all():
        # Weightless rows must not move the folds' edges.
        X = y = positions = np.flatnonzero(rows.weights)
    for train, test in splitter.split(X, y, groups if X is rows.X else None):
        fold = positions[train], positions[test]
        can_train, can_test = (
            rows.weights[part].any() if len(rows.weights) else len(part) for part in fold
        )
        if not can_train:
            raise ValueError("cv gave a fold with no weighted row to train on.")
        if can_test:
            folds.append(fold)
    if not folds:
        raise ValueError("cv gave no fold with a weighted row to test on.")
    return folds
