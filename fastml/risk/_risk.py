"""A fitted model's mean loss on a sample, alone or with a penalty on its coefficients."""

from typing import Any

import numpy as np

from fastml._core.gate import (
    Array,
    Data,
    Floats,
    Indices,
    as_array,
    as_floats,
    as_weights,
    check_finite,
    is_sparse,
)
from fastml._core.labels import as_labels, as_targets, encode_labels
from fastml._core.parameters import check_choice, check_real
from fastml.kernels import linear, primitives
from fastml.linear_model._base import as_penalty_weights
from fastml.linear_model._stochastic import CLASSIFICATION_LOSSES, REGRESSION_LOSSES

LOSSES = ["zero_one", *CLASSIFICATION_LOSSES]


def empirical_risk(
    model: Any, X: Data, y: Data, *, loss: str, sample_weight: Data = None, epsilon: float = 0.1
) -> float:
    """The mean loss of a fitted model on the rows of `X`.

    Parameters
    ----------
    model : estimator or pipeline
        From fastml or scikit-learn.
    X, y : array-like
    loss : str
        "zero_one" is the share of wrong labels, and "log_loss" is minus the log of the right
        class's probability. "squared_error", which is not halved, and "absolute_error" add up over
        targets. The other losses of `SGDClassifier` are taken too. Except under the first two, a
        classifier is judged by its `decision_function`, with each class against the rest as 1
        against -1.
    sample_weight : array-like of shape (n_samples,), optional
    epsilon : float, default=0.1
        The width of the Huber loss and the insensitive ones.

    Returns
    -------
    float

    Examples
    --------
    >>> from fastml.linear_model import LinearRegression
    >>> model = LinearRegression().fit([[0], [1]], [0, 1])
    >>> round(empirical_risk(model, [[0], [1]], [0, 3], loss="squared_error"), 9)
    2.0
    """
    check_choice("loss", loss, LOSSES)
    width = check_real("epsilon", epsilon, at_least=0) * (loss != "absolute_error")
    if not hasattr(model, "classes_"):
        predicted = as_floats(model.predict(X), "The prediction", dtype=np.float64)
        if loss not in REGRESSION_LOSSES:
            raise ValueError(f"loss={loss!r} needs a classifier; got {type(model).__name__}.")
        targets = as_floats(as_targets(y, len(predicted)), "y", dtype=np.float64)
        check_finite(targets, "y")
        return _mean_loss(loss, width, predicted, targets, sample_weight)
    if loss == "zero_one":
        predicted = np.asarray(model.predict(X))
        is_wrong = _positions(model, y, len(predicted)) != _positions(
            model, predicted, len(predicted)
        )
        return float(np.average(is_wrong, weights=as_weights(sample_weight, len(is_wrong))))
    if loss == "log_loss":
        return _cross_entropy(model, X, y, sample_weight)
    scores = _ask(model, X, loss, "decision_function")
    codes = _positions(model, y, len(scores))
    is_own = codes[:, None] == (np.arange(len(model.classes_)) if scores.ndim == 2 else 1)
    return _mean_loss(loss, width, scores, 2.0 * is_own - 1, sample_weight)


def structural_risk(
    model: Any,
    X: Data,
    y: Data,
    *,
    loss: str,
    l1: float = 0.0,
    l2: float = 0.0,
    penalty_weights: Data = None,
    sample_weight: Data = None,
    epsilon: float = 0.1,
) -> float:
    """`empirical_risk` + l1 Σ |coef| + l2 Σ coef². Intercepts have no penalty.

    Parameters
    ----------
    model : estimator or pipeline
        It, or its last step, has `coef_` or a network's `coefs_`.
    X, y, loss, sample_weight, epsilon
        As in `empirical_risk`.
    l1, l2 : float, default=0
        The strength, lambda, of each penalty.
    penalty_weights : array-like of shape (n_features,), optional
        What each feature's penalty is multiplied by, in a linear model.

    Returns
    -------
    float

    Examples
    --------
    >>> from fastml.linear_model import LinearRegression
    >>> model = LinearRegression().fit([[0], [1]], [0, 3])
    >>> round(structural_risk(model, [[0], [1]], [0, 3], loss="squared_error", l2=0.5), 9)
    4.5
    """
    l1, l2 = check_real("l1", l1, at_least=0), check_real("l2", l2, at_least=0)
    risk = empirical_risk(model, X, y, loss=loss, sample_weight=sample_weight, epsilon=epsilon)
    while hasattr(model, "steps"):
        model = model[-1]
    if hasattr(model, "coef_"):
        coefs = model.coef_.toarray() if is_sparse(model.coef_) else as_array(model.coef_, "coef_")
    elif hasattr(model, "coefs_") and penalty_weights is None:
        coefs = np.concatenate([layer.ravel() for layer in model.coefs_])
    else:
        raise ValueError(f"{type(model).__name__} has no coef_ to penalise.")
    weights = np.ones(coefs.shape[-1])
    if penalty_weights is not None:
        weights = as_penalty_weights(penalty_weights, len(weights))
    return risk + linear.solvers.elastic_net(l1, 2 * l2, weights).value(coefs.astype(np.float64))


def _ask(model: Any, X: Data, loss: str, method: str) -> Floats:
    if not hasattr(model, method):
        raise ValueError(f"loss={loss!r} needs {method}, which this {type(model).__name__} lacks.")
    return np.asarray(getattr(model, method)(X), np.float64)


def _positions(model: Any, y: Data, n_samples: int) -> Indices:
    """Of each label among the model's classes, or -1 for one that it has never seen."""
    found, codes = encode_labels(as_labels(y, n_samples))
    known: Array = np.asarray(model.classes_)
    if isinstance(found.tolist()[0], str) != isinstance(known.tolist()[0], str):
        raise ValueError(f"y has labels such as {found[0]!r}, but the classes are {known}.")
    positions = {label: code for code, label in enumerate(known.tolist())}
    return np.array([positions.get(label, -1) for label in found.tolist()])[codes]


def _cross_entropy(model: Any, X: Data, y: Data, sample_weight: Data) -> float:
    """Not clipped: a weighted row whose class the model rules out makes it infinite."""
    with np.errstate(divide="ignore"):
        if hasattr(model, "predict_log_proba"):
            logs = _ask(model, X, "log_loss", "predict_log_proba")
        else:
            logs = np.log(_ask(model, X, "log_loss", "predict_proba"))
    codes, weights = _positions(model, y, len(logs)), as_weights(sample_weight, len(logs))
    chosen = np.where(codes >= 0, logs[np.arange(len(logs)), codes], -np.inf)
    return 0.0 - float(np.average(np.where(weights > 0, chosen, 0), weights=weights))


def _mean_loss(
    loss: str, width: float, scores: Floats, targets: Floats, sample_weight: Data
) -> float:
    if scores.size != targets.size:
        raise ValueError(f"y has shape {targets.shape}, but the model gives {scores.shape}.")
    code, n_outputs = CLASSIFICATION_LOSSES[loss], scores.size // len(scores)
    weights = as_weights(sample_weight, len(scores)).repeat(n_outputs)
    mean = linear.solvers.mean_loss(code, width, scores.ravel(), targets.ravel(), weights)
    return n_outputs * mean * (2 if code == primitives.losses.SQUARED else 1)
