"""S-fold cross-validation, with out-of-fold predictions from the same fits."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.metrics import check_scoring

from fastml._core.gate import Array, Data
from fastml._core.parameters import check_choice, check_flag

from ._folds import Fold, Outcome, Params, plan, report_failures

# What each method says of a class that a fold's training rows lack.
ABSENT = {"predict_proba": 0.0, "predict_log_proba": -np.inf, "decision_function": -np.inf}
METHODS = ("predict", *ABSENT)


def cross_validate(
    estimator: Any,
    X: Data,
    y: Data = None,
    *,
    groups: Data = None,
    scoring: Any = None,
    cv: Any = None,
    n_jobs: int | None = None,
    verbose: object = 0,
    params: Params | None = None,
    pre_dispatch: object = "2*n_jobs",
    return_train_score: bool = False,
    return_estimator: bool = False,
    return_indices: bool = False,
    return_predictions: bool | str = False,
    error_score: float | str = np.nan,
) -> dict[str, Any]:
    """Fit a clone of `estimator` without each fold, and score it on that fold.

    Folds run on fastml's threads, or on the joblib backend that is selected. A `random_state` of
    None is replaced in each clone by a seed from NumPy's global stream.

    Parameters
    ----------
    estimator : estimator or pipeline
        Ours, or any other that follows scikit-learn's protocol.
    X : array-like or sparse matrix of shape (n_samples, n_features)
    y : array-like of shape (n_samples,) or (n_samples, n_outputs), optional
    groups : array-like of shape (n_samples,), optional
        For a `cv` that splits by group.
    scoring : str, callable, or a list or dict of them, optional
        scikit-learn's scorers. By default, the estimator's `score`.
    cv : int, splitter or iterable of (train, test), default=5
        A number of folds is stratified for a classifier.
    n_jobs : int, optional
        The number of threads. By default, all.
    verbose : bool, default=False
        Draw a progress bar.
    params : dict, optional
        Arguments of `fit`. Those with an entry for each sample are split too.
    pre_dispatch : ignored
        Threads share the data, so nothing is dispatched ahead.
    return_train_score, return_estimator, return_indices : bool, default=False
    return_predictions : bool or str, default=False
        Also predict each row by the fit that left it out. True means "predict"; "predict_proba",
        "predict_log_proba" and "decision_function" may be named. Each row must be tested once.
    error_score : float or "raise", default=nan
        The score of a fold that fails, with a warning. If all fail, the first error is raised.

    Returns
    -------
    dict
        "test_score", "fit_time" and "score_time", with an entry for each fold; and on request
        "train_score", "estimator", "indices" and "predictions". With several scorers, each name
        takes the place of "score".

    Examples
    --------
    >>> from fastml.neighbors import KNeighborsRegressor
    >>> X, y = [[0], [1], [3], [7]], [0, 1, 3, 7]
    >>> cross_validate(KNeighborsRegressor(1), X, y, cv=2, return_predictions=True)["predictions"]
    array([3., 3., 1., 1.])
    """
    if not isinstance(error_score, int | float | np.number):
        check_choice("error_score", error_score, ["raise"])
    method = _method_named(return_predictions)
    has_train_score = check_flag("return_train_score", return_train_score)
    scorer = check_scoring(estimator, scoring=scoring)
    trial, folds = plan(estimator, X, y, groups, cv, scorer, params)
    if method is not None:
        _require_partition(folds, np.shape(trial.X)[0])
    trial = replace(
        trial,
        parts=("test", "train") if has_train_score else ("test",),
        method=method,
        keeps_estimator=check_flag("return_estimator", return_estimator),
        raises=error_score == "raise" or method is not None,
    )
    outcomes = trial.run([estimator], folds, n_jobs, verbose)
    report_failures(outcomes, error_score)

    results: dict[str, Any] = {
        name: np.array([getattr(outcome, name) for outcome in outcomes])
        for name in ("fit_time", "score_time")
    }
    if return_estimator:
        results["estimator"] = [outcome.estimator for outcome in outcomes]
    if check_flag("return_indices", return_indices):
        results["indices"] = dict(zip(Fold._fields, zip(*folds, strict=True), strict=True))
    if method is not None:
        results["predictions"] = _out_of_fold(outcomes, folds, method)
    return results | _score_table(outcomes, trial.parts, error_score)


def _method_named(choice: bool | str) -> str | None:
    if isinstance(choice, str):
        return check_choice("return_predictions", choice, METHODS)
    return "predict" if check_flag("return_predictions", choice) else None


def _require_partition(folds: list[Fold], n_samples: int) -> None:
    counts = np.bincount(np.concatenate([fold.test for fold in folds]), minlength=n_samples)
    if (counts != 1).any():
        row = np.argmax(counts != 1)
        raise ValueError(
            f"return_predictions needs each row in one test fold, but row {row} is in "
            f"{counts[row]}. Use a splitter such as KFold."
        )


def _score_table(outcomes: list[Outcome], parts: tuple[str, ...], failed: Any) -> dict[str, Array]:
    def named(scores: Any) -> dict[str, Any]:
        return scores if isinstance(scores, dict) else {"score": scores}

    names = named(next(outcome for outcome in outcomes if outcome.error is None).scores["test"])
    return {
        f"{part}_{name}": np.array(
            [failed if each.error else float(named(each.scores[part])[name]) for each in outcomes]
        )
        for name in names
        for part in parts
    }


def _out_of_fold(outcomes: list[Outcome], folds: list[Fold], method: str) -> Array:
    pieces: list[Any] = [outcome.predictions for outcome in outcomes]
    seen: list[Any] = [outcome.classes for outcome in outcomes]
    if method in ABSENT and isinstance(seen[0], list):
        raise ValueError(f"return_predictions={method!r} needs a y of one column.")
    if method in ABSENT and seen[0] is not None:
        classes = np.unique(np.concatenate(seen))
        pieces = [_widen(*pair, classes, method) for pair in zip(pieces, seen, strict=True)]
    stacked = np.concatenate(pieces)
    predictions = np.empty_like(stacked)
    predictions[np.concatenate([fold.test for fold in folds])] = stacked
    return predictions


def _widen(scores: Array, seen: Array, classes: Array, method: str) -> Array:
    """Give a column to each class, whether or not this fit saw it."""
    if len(seen) == len(classes):
        return scores
    if scores.shape[1:] != (len(seen),):
        raise ValueError(
            f"A training fold has {len(seen)} of the {len(classes)} classes, so its {method} "
            "cannot be lined up with the others'. Use a stratified cv."
        )
    widened = np.full((len(scores), len(classes)), ABSENT[method], scores.dtype)
    widened[:, np.searchsorted(classes, seen)] = scores
    return widened
