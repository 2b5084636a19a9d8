"""Choosing among models by their cross-validated errors."""

import math

import numpy as np

from .gate import Floats
from .parameters import check_choice

RULES = ("min", "one_se")


def choose_model(errors: Floats, rule: str) -> int:
    """The chosen row of `errors`, which has a row for each model, simplest first, by folds.

    "min" takes the least mean error. "one_se" takes the simplest model whose mean is within one
    standard error of that. Ties go to the simpler model, and a model with a NaN is never chosen.
    """
    means = errors.mean(axis=1)
    if np.isnan(means).all():
        raise ValueError("Every candidate has a validation error of NaN.")
    best, n_folds = np.nanargmin(means), errors.shape[1]
    allowance = 0.0
    if math.isfinite(means[best]):
        allowance = 1e-12 * abs(means[best])  # Equal errors can round apart in the mean.
        if check_choice("rule", rule, RULES) == "one_se" and n_folds > 1:
            allowance += errors[best].std(ddof=1) / math.sqrt(n_folds)
    return int(np.argmax(means <= means[best] + allowance))
