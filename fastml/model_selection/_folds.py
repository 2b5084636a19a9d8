"""Splitting data into folds, and fitting and scoring an estimator on one of them."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from traceback import format_exception_only
from typing import Any, NamedTuple

import numpy as np
from sklearn import get_config
from sklearn.base import clone, is_classifier
from sklearn.exceptions import FitFailedWarning
from sklearn.model_selection import check_cv
from sklearn.utils import _safe_indexing, get_tags, indexable
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing

from fastml._core.gate import Array, Data, Indices, refuse_lazy
from fastml._core.members import draw_seeds, rows_of, run_members
from fastml._core.progress import warn

type Scorer = Callable[..., Any]
type Params = Mapping[str, Any]


class Fold(NamedTuple):
    train: Indices
    test: Indices


@dataclass
class Outcome:
    """What one fit gave. A score is a number, or a dict of them."""

    estimator: Any
    fit_time: float = 0.0
    score_time: float = 0.0
    scores: dict[str, Any] = field(default_factory=dict)
    predictions: Array | None = None
    classes: Array | None = None
    error: Exception | None = None


@dataclass(frozen=True)
class Trial:
    """The data and the questions that every fit shares."""

    X: Data
    y: Data
    scorer: Scorer
    fit_params: Params
    score_params: Params
    parts: tuple[str, ...] = ("test",)
    method: str | None = None
    keeps_estimator: bool = False
    raises: bool = True

    def run(
        self, estimators: list[Any], folds: list[Fold], n_jobs: int | None, verbose: object
    ) -> list[Outcome]:
        """The outcome of each estimator on each fold, the first estimator's first."""
        jobs = [(each, draw_seeds(each), fold) for each in estimators for fold in folds]
        return run_members(
            self._run_one, jobs, n_jobs=n_jobs, verbose=verbose, label="Fits", data=self.X
        )

    def _run_one(self, job: tuple[Any, Params, Fold]) -> Outcome:
        prototype, seeds, fold = job
        estimator = clone(prototype).set_params(**seeds)
        outcome = Outcome(estimator if self.keeps_estimator else None)
        try:
            self._fill(outcome, estimator, fold)
        except Exception as error:
            if self.raises:
                raise
            outcome.error = error.with_traceback(None)
        return outcome

    def _fill(self, outcome: Outcome, estimator: Any, fold: Fold) -> None:
        started = time.perf_counter()
        columns = fold.train if get_tags(estimator).input_tags.pairwise else None
        data = {"train": self._take(fold.train, columns), "test": self._take(fold.test, columns)}
        estimator.fit(*data["train"], **self._per_row(self.fit_params, fold.train))
        outcome.fit_time = time.perf_counter() - started
        for part in self.parts:
            params = self._per_row(self.score_params, getattr(fold, part))
            outcome.scores[part] = self.scorer(estimator, *data[part], **params)
            outcome.score_time = outcome.score_time or (
                time.perf_counter() - started - outcome.fit_time
            )
        if self.method is not None:
            outcome.predictions = np.asarray(getattr(estimator, self.method)(data["test"][0]))
            outcome.classes = getattr(estimator, "classes_", None)

    def _take(self, rows: Indices, columns: Indices | None) -> tuple[Data, ...]:
        X = rows_of(self.X, rows)
        if columns is not None:
            X = _safe_indexing(np.asarray(X) if isinstance(X, list) else X, columns, axis=1)
        return (X,) if self.y is None else (X, rows_of(self.y, rows))

    def _per_row(self, params: Params, rows: Indices) -> Params:
        """Parameters with an entry for each sample follow the split."""
        return {
            name: rows_of(indexable(value)[0], rows) if _length(value) == _length(self.X) else value
            for name, value in params.items()
        }


def _length(value: object) -> int | None:
    if isinstance(value, list | tuple):
        return len(value)
    return next(iter(getattr(value, "shape", ())), None)


def plan(
    estimator: Any, X: Data, y: Data, groups: Data, cv: Any, scorer: Scorer, params: Params | None
) -> tuple[Trial, list[Fold]]:
    """The shared data, with `params` routed as scikit-learn would, and the folds."""
    if params is not None and not isinstance(params, Mapping):
        raise TypeError(f"params must be a dict of arguments for fit; got {params!r}.")
    refuse_lazy(X, "X")
    refuse_lazy(y, "y")
    X, y = indexable(X, y)
    if get_tags(estimator).input_tags.pairwise and len(set(np.shape(X))) != 1:
        raise ValueError(f"A precomputed X must be a square matrix; got shape {np.shape(X)}.")
    splitter = check_cv(cv, y, classifier=is_classifier(estimator))
    for_split, for_fit, for_score = {"groups": groups}, params or {}, {}
    if get_config()["enable_metadata_routing"]:
        if groups is not None:
            raise ValueError("With metadata routing on, pass params={'groups': groups} instead.")
        for_split, for_fit, for_score = _route(for_fit, split=splitter, fit=estimator, score=scorer)
    rows = np.arange(_length(X) or len(X))
    folds = [Fold(rows[train], rows[test]) for train, test in splitter.split(X, y, **for_split)]
    if not folds:
        raise ValueError("cv gave no folds.")
    return Trial(X, y, scorer, for_fit, for_score), folds


def _route(params: Params, **consumers: Any) -> list[dict[str, Any]]:
    """What each of `consumers`, named by the method that is called, has asked for."""
    router = MetadataRouter(owner="cross_validate")
    for method, consumer in consumers.items():
        mapping = MethodMapping().add(caller="fit", callee=method)
        router.add(method_mapping=mapping, **{method: consumer})
    routed = process_routing(router, "fit", **params)
    return [dict(routed[method][method]) for method in consumers]


def report_failures(outcomes: list[Outcome], error_score: object) -> None:
    """Raise the first error if no fit gave a score, and warn if only some failed."""
    errors = [outcome.error for outcome in outcomes if outcome.error is not None]
    if len(errors) == len(outcomes):
        raise errors[0]
    if errors:
        warn(
            f"{len(errors)} of {len(outcomes)} fits failed, and score {error_score}. "
            f"The first error was {format_exception_only(errors[0])[-1].strip()}",
            FitFailedWarning,
        )
