"""Choosing k by cross-validation. One search at the largest k holds the answer for every other."""

import copy
from typing import Any, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.model_selection import LeaveOneOut, check_cv

from fastml._core.estimator import all_or_nothing
from fastml._core.gate import Array, Data, Floats, Indices
from fastml._core.labels import as_targets
from fastml._core.parallel import threads_for_jobs
from fastml._core.parameters import check_integer

from ._supervised import KNeighborsClassifier, KNeighborsRegressor, Weighting, _NeighborVote

DEFAULT_CANDIDATES = range(1, 32, 2)


class _CrossValidated(_NeighborVote):
    _targets: Array

    def __init__(
        self,
        n_neighbors: Data = None,
        *,
        cv: Any = None,
        weights: Weighting = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: str = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(
            n_neighbors,
            weights=weights,
            algorithm=algorithm,
            leaf_size=leaf_size,
            p=p,
            metric=metric,
            metric_params=metric_params,
            n_jobs=n_jobs,
        )
        self.cv = cv

    @all_or_nothing
    def fit(self, X: Data, y: Data, sample_weight: Data = None, groups: Data = None) -> Self:
        """Find the error of each candidate, and keep the whole training set for the best.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        sample_weight : array-like of shape (n_samples,), optional
            Weighs each row's vote, and its error.
        groups : array-like of shape (n_samples,), optional
            For a `cv` that splits by group.
        """
        candidates = self._read_candidates()
        self._fit(X, y, sample_weight, max(candidates))
        folds = self._split(y, groups)
        if self.n_neighbors is None:
            fewest = min((len(train) for train, _ in folds), default=self._index.n_points - 1)
            candidates = [k for k in candidates if k <= max(1, fewest)]
        with threads_for_jobs(self.n_jobs):
            curves = [self._fold_errors(train, test, candidates) for train, test in folds]
            curves = curves or [self._errors(None, np.arange(self.n_samples_fit_), candidates)]
        self.candidates_, self.cv_errors_ = np.array(candidates), np.mean(curves, axis=0)
        # Equal errors can round apart in the mean over folds.
        self.n_neighbors_ = candidates[
            np.argmax(self.cv_errors_ <= self.cv_errors_.min() * (1 + 1e-12))
        ]
        return self

    @property
    def _k(self) -> int:
        return self.n_neighbors_

    def _read_candidates(self) -> list[int]:
        given = DEFAULT_CANDIDATES if self.n_neighbors is None else self.n_neighbors
        candidates = list(given) if np.iterable(given) else [given]
        if not candidates:
            raise ValueError("n_neighbors must list at least one candidate.")
        return [check_integer("n_neighbors", k, at_least=1) for k in candidates]

    def _split(self, y: Data, groups: Data) -> list[tuple[Indices, Indices]]:
        """Each fold's training and test rows, less the weightless. Leave-one-out has no folds."""
        if self.cv is None or isinstance(self.cv, LeaveOneOut):
            if groups is not None:
                raise ValueError("groups needs a cv that splits by group, such as GroupKFold().")
            return []
        rows, targets = np.arange(self.n_samples_fit_), as_targets(y, self.n_samples_fit_)
        counts = (
            np.full(len(rows), True) if self._sample_weight is None else self._sample_weight > 0
        )
        splitter = check_cv(self.cv, targets, classifier=is_classifier(self))
        folds = [
            (rows[train][counts[train]], rows[test][counts[test]])
            for train, test in splitter.split(self._points, targets, groups)
        ]
        if not folds or not all(len(train) and len(test) for train, test in folds):
            raise ValueError(
                "cv must give folds that each have weighted rows to train and test on."
            )
        return folds

    def _fold_errors(self, train: Indices, test: Indices, candidates: list[int]) -> Floats:
        fold = copy.copy(self)  # Shares the training set, but not the index, which is derived.
        fold._rows = train
        fold.__dict__.pop("feature_names_in_", None)
        return fold._errors(self._points[test], test, candidates)

    def _errors(self, X: Floats | None, rows: Indices, candidates: list[int]) -> Floats:
        """Each candidate's mean loss on `X`, which holds the fitted `rows`."""
        weights = np.ones(len(rows)) if self._sample_weight is None else self._sample_weight[rows]
        totals, first = np.zeros(len(candidates)), 0
        for found in self._batches(X, max(candidates)):
            batch = slice(first, first := first + len(found.indices))
            truth = self._targets[rows[batch]]
            for position, k in enumerate(candidates):
                predicted = self._combine(found.indices, self._votes(found, k))
                totals[position] += (weights[batch] * self._losses(predicted, truth)).sum()
        return np.asarray(totals / weights.sum())

    def _losses(self, predicted: Array, truth: Array) -> Any:
        raise NotImplementedError


class KNeighborsClassifierCV(_CrossValidated, KNeighborsClassifier):
    """A `KNeighborsClassifier` that chooses k for the fewest errors under cross-validation.

    Parameters
    ----------
    n_neighbors : sequence of int, optional
        The candidates. By default the odd numbers up to 31 that the data allows.
    cv : int, splitter or iterable of splits, optional
        As in scikit-learn; a number means stratified folds. By default leave-one-out.
    weights, algorithm, leaf_size, p, metric, metric_params, n_jobs
        As for `KNeighborsClassifier`.

    Attributes
    ----------
    n_neighbors_ : int
        The first candidate with the least error.
    candidates_ : ndarray of shape (n_candidates,)
    cv_errors_ : ndarray of shape (n_candidates,)
        One minus the accuracy, averaged over folds.

    Examples
    --------
    >>> X, y = [[0], [1], [2], [3], [4], [20], [21], [22]], [0, 0, 1, 0, 0, 1, 1, 1]
    >>> model = KNeighborsClassifierCV([1, 3]).fit(X, y)
    >>> model.n_neighbors_, model.cv_errors_
    (3, array([0.25 , 0.125]))
    """

    def _losses(self, predicted: Array, truth: Array) -> Any:
        return (predicted != truth).any(axis=1)


class KNeighborsRegressorCV(_CrossValidated, KNeighborsRegressor):
    """A `KNeighborsRegressor` that chooses k for the least squared error under cross-validation.

    Parameters
    ----------
    n_neighbors : sequence of int, optional
        The candidates. By default the odd numbers up to 31 that the data allows.
    cv : int, splitter or iterable of splits, optional
        As in scikit-learn. By default leave-one-out.
    weights, algorithm, leaf_size, p, metric, metric_params, n_jobs
        As for `KNeighborsRegressor`.

    Attributes
    ----------
    n_neighbors_ : int
        The first candidate with the least error.
    candidates_ : ndarray of shape (n_candidates,)
    cv_errors_ : ndarray of shape (n_candidates,)
        The mean squared error, averaged over outputs and folds.

    Examples
    --------
    >>> KNeighborsRegressorCV([1, 2]).fit([[0], [1], [2], [3]], [0, 2, 4, 6]).cv_errors_
    array([4. , 4.5])
    """

    def _losses(self, predicted: Array, truth: Array) -> Any:
        return np.square(predicted - truth, dtype=np.float64).mean(axis=1)
