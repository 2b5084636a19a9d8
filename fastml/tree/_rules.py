"""Turning a tree's parameters into the rules that the kernels grow it by."""

import math
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from fastml._core.parameters import check_choice, check_integer, check_real
from fastml.kernels import trees

CLASS_CRITERIA = {"gini": trees.GINI, "entropy": trees.ENTROPY, "log_loss": trees.ENTROPY}
OUTPUT_CRITERIA = {"squared_error": trees.SQUARED_ERROR}
UNLIMITED = 2**40


def count_or_share(
    name: str, value: object, total: int, *, at_least: int = 1, at_most: int | None = None
) -> float:
    """An integer as it is, or a float as that share of `total`, not yet rounded."""
    if isinstance(value, float | np.floating):
        return check_real(name, value, above=0, at_most=1) * total
    return min(check_integer(name, value, at_least=at_least, at_most=at_most), UNLIMITED)


def _limit(name: str, value: object, at_least: int, default: int) -> int:
    return (
        default if value is None else min(check_integer(name, value, at_least=at_least), UNLIMITED)
    )


def _max_features(value: object, n_features: int) -> int:
    if value is None:
        return n_features
    if isinstance(value, str):
        is_root = check_choice("max_features", value, ["sqrt", "log2"]) == "sqrt"
        count = math.sqrt(n_features) if is_root else math.log2(n_features)
    else:
        count = count_or_share("max_features", value, n_features)
    return min(max(1, int(count)), n_features)


def rules_for(tree: Any, n_rows: int, n_features: int) -> trees.Rules:
    criteria = CLASS_CRITERIA if is_classifier(tree) else OUTPUT_CRITERIA
    check_choice("splitter", tree.splitter, ["best"])
    if tree.monotonic_cst is not None:
        raise ValueError("monotonic_cst is not supported; it must be None.")
    check_real("ccp_alpha", tree.ccp_alpha, at_least=0)
    leaf = math.ceil(count_or_share("min_samples_leaf", tree.min_samples_leaf, n_rows))
    split = count_or_share("min_samples_split", tree.min_samples_split, n_rows, at_least=2)
    return trees.Rules(
        criteria[check_choice("criterion", tree.criterion, criteria)],
        _limit("max_depth", tree.max_depth, 1, UNLIMITED),
        math.ceil(split),
        leaf,
        _max_features(tree.max_features, n_features),
        _limit("max_leaf_nodes", tree.max_leaf_nodes, 2, 0),
        check_real(
            "min_weight_fraction_leaf", tree.min_weight_fraction_leaf, at_least=0, at_most=0.5
        ),
        check_real("min_impurity_decrease", tree.min_impurity_decrease, at_least=0),
    )
