"""Predicting from the k nearest neighbours."""

from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np
from sklearn.base import MultiOutputMixin
from sklearn.utils import Tags

from fastml._core.estimator import all_or_nothing
from fastml._core.gate import Array, Data, Floats, Indices, as_floats, as_weights, check_finite
from fastml._core.labels import as_labels, as_targets, encode_labels
from fastml._core.parallel import threads_for_jobs
from fastml._core.parameters import check_choice, check_integer
from fastml._core.scoring import ClassifierMixin, RegressorMixin
from fastml.kernels import distances, neighbors, runtime

from ._base import _NeighborSearch

Weighting = str | Callable[[Floats], Data] | None

# Queries go through in batches of about this many neighbours and class tallies.
ENTRIES_A_BATCH = 1 << 21


class _NeighborVote(MultiOutputMixin, _NeighborSearch):  # type: ignore[misc]
    """Finds and weighs the neighbours. A subclass reads the targets and combines them."""

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: Weighting = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: str = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.metric = metric
        self.metric_params = metric_params
        self.n_jobs = n_jobs

    @all_or_nothing
    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Keep a copy of the training set, and index it.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        sample_weight : array-like of shape (n_samples,), optional
            Multiplies each row's vote. A row of weight zero is nobody's neighbour.
        """
        self._fit(X, y, sample_weight, check_integer("n_neighbors", self.n_neighbors, at_least=1))
        return self

    def _fit(self, X: Data, y: Data, sample_weight: Data, k: int) -> None:
        self._check_weighting()
        X, _ = self._read_for_fit(X)
        weights = None if sample_weight is None else as_weights(sample_weight, len(X)).copy()
        self._sample_weight = weights
        self._read_targets(y, len(X))
        self._fit_points(
            X, k, None if weights is None or weights.all() else np.flatnonzero(weights)
        )

    def _check_weighting(self) -> None:
        if self.weights is not None and not callable(self.weights):
            check_choice("weights", self.weights, ("uniform", "distance"))

    def _read_targets(self, y: Data, n_samples: int) -> None:
        raise NotImplementedError

    def _combine(self, indices: Indices, votes: Floats) -> Array:
        """Class codes or targets, a column for each output, from the first neighbours."""
        raise NotImplementedError

    def _entries_a_query(self, k: int) -> int:
        return k

    def _batches(self, X: Data, k: object) -> Iterator[distances.Neighbours]:
        """The neighbours of a batch of queries at a time, with distances in float64."""
        queries, _ = self._read_queries(X)
        k = self._check_k(k, X is None)
        step = max(1, ENTRIES_A_BATCH // self._entries_a_query(k))
        for first in range(0, len(queries), step):
            some = queries[first : first + step]
            yield self._search(some, k, np.float64, first if X is None else None)

    def _votes(self, found: distances.Neighbours, k: int) -> Floats:
        """The weight of each of the first k neighbours."""
        if self.weights in ("uniform", None):
            votes: Floats = np.empty((len(found.indices), k))
            votes.fill(1)
        else:
            votes = self._by_distance(found.distances[:, :k])
        if self._sample_weight is not None:
            votes *= self._sample_weight[found.indices[:, :k]]
        return votes

    def _by_distance(self, nearest: Floats) -> Floats:
        self._check_weighting()
        if callable(self.weights):
            return _check_votes(self.weights(nearest.copy()), nearest.shape)
        with np.errstate(divide="ignore", over="ignore"):
            votes = 1 / nearest
        is_match = np.isinf(votes[:, 0])  # Exact matches outvote all others.
        votes[is_match] = np.isinf(votes[is_match])
        return votes

    def _map_votes(self, X: Data, task: Callable[[Indices, Floats], Array]) -> Array:
        self._require_fitted()
        k = self._k
        with threads_for_jobs(self.n_jobs):
            parts = [task(found.indices, self._votes(found, k)) for found in self._batches(X, k)]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)


def _check_votes(votes: Data, shape: tuple[int, ...]) -> Floats:
    name = "The result of weights(distances)"
    checked = as_floats(votes, name, dtype=np.float64)
    if checked.shape != shape:
        raise ValueError(f"{name} must have shape {shape}; got {checked.shape}.")
    check_finite(checked, name)
    if checked.min() < 0 or not checked.any(axis=1).all():
        raise ValueError(f"{name} must not be negative, nor zero for all of a query's neighbours.")
    return checked.copy()


class KNeighborsClassifier(ClassifierMixin, _NeighborVote):
    """Classify by a vote of the k nearest neighbours. A tied vote goes to the first class.

    Parameters
    ----------
    n_neighbors : int, default=5
    weights : {"uniform", "distance"} or callable, default="uniform"
        "distance" weighs by one over the distance; exact matches then decide alone. A callable
        maps an array of distances to an array of weights.
    algorithm, leaf_size, p, metric, metric_params, n_jobs
        As for `NearestNeighbors`.

    Attributes
    ----------
    classes_ : ndarray, or a list of them for several outputs
    outputs_2d_ : bool
    effective_metric_, effective_metric_params_, n_samples_fit_, n_features_in_, feature_names_in_
        As for `NearestNeighbors`.

    Examples
    --------
    >>> model = KNeighborsClassifier(3).fit([[0], [1], [2], [9]], ["a", "a", "b", "b"])
    >>> model.predict([[0.5], [8]])
    array(['a', 'b'], dtype='<U1')
    """

    def _read_targets(self, y: Data, n_samples: int) -> None:
        labels = as_targets(y, n_samples)
        self.outputs_2d_ = labels.ndim == 2 and labels.shape[1] > 1
        columns = labels.T if self.outputs_2d_ else [as_labels(labels, n_samples)]
        classes, codes = zip(*map(encode_labels, columns), strict=True)
        self.classes_: Any = list(classes) if self.outputs_2d_ else classes[0]
        self._targets: Array = np.array(codes).T

    @property
    def _all_classes(self) -> list[Array]:
        return list(self.classes_) if self.outputs_2d_ else [self.classes_]

    def _entries_a_query(self, k: int) -> int:
        return k + sum(map(len, self._all_classes))

    def _tallies(self, indices: Indices, votes: Floats, output: int) -> Floats:
        codes = runtime.readonly(np.ascontiguousarray(self._targets[:, output]))
        return neighbors.tally(indices, votes, codes, len(self._all_classes[output]))

    def _combine(self, indices: Indices, votes: Floats) -> Array:
        codes = np.empty((len(indices), self._targets.shape[1]), np.intp)
        for output in range(codes.shape[1]):
            codes[:, output] = self._tallies(indices, votes, output).argmax(1)
        return codes

    def _shares(self, indices: Indices, votes: Floats) -> Floats:
        """Of each output's classes, side by side."""
        parts = [self._tallies(indices, votes, output) for output in range(self._targets.shape[1])]
        for tallies in parts:
            tallies /= np.add.reduce(tallies, 1, keepdims=True)
        return parts[0] if len(parts) == 1 else np.hstack(parts)

    def predict(self, X: Data) -> Array:
        """The class of each row of `X`. With None, of each fitted row, leaving itself out."""
        codes = self._map_votes(X, self._combine)
        if not self.outputs_2d_:
            return np.asarray(self.classes_[codes.ravel()])
        columns = zip(self.classes_, codes.T, strict=True)
        return np.stack([classes[column] for classes, column in columns], axis=1)

    def predict_proba(self, X: Data) -> Floats | list[Floats]:
        """Each class's share of the vote: an array, or a list of them for several outputs."""
        shares = self._map_votes(X, self._shares)
        if not self.outputs_2d_:
            return shares
        return np.hsplit(shares, np.cumsum(list(map(len, self.classes_[:-1]))))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class KNeighborsRegressor(RegressorMixin, _NeighborVote):
    """Predict the mean target of the k nearest neighbours.

    Parameters
    ----------
    n_neighbors, weights
        As for `KNeighborsClassifier`.
    algorithm, leaf_size, p, metric, metric_params, n_jobs
        As for `NearestNeighbors`.

    Attributes
    ----------
    effective_metric_, effective_metric_params_, n_samples_fit_, n_features_in_, feature_names_in_
        As for `NearestNeighbors`.

    Examples
    --------
    >>> KNeighborsRegressor(2).fit([[0], [1], [9]], [0, 10, 90]).predict([[0.4]])
    array([5.])
    """

    def _read_targets(self, y: Data, n_samples: int) -> None:
        targets = as_floats(as_targets(y, n_samples), "y")
        check_finite(targets, "y")
        self._output_shape = targets.shape[1:]
        self._targets = targets.reshape(n_samples, -1).copy()

    def _combine(self, indices: Indices, votes: Floats) -> Array:
        return neighbors.average(indices, votes, runtime.readonly(self._targets))

    def predict(self, X: Data) -> Floats:
        """The target for each row of `X`. With None, for each fitted row, leaving itself out."""
        means = self._map_votes(X, self._combine)
        return means.reshape(len(means), *self._output_shape)
