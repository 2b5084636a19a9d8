"""Nearest-neighbour classification on a condensed training set."""

from functools import cached_property
from typing import Any, Self

import numpy as np

from fastml._core.estimator import Estimator, all_or_nothing
from fastml._core.gate import Array, Data, as_measured_matrix
from fastml._core.labels import as_labels, encode_labels
from fastml._core.parallel import threads_for_jobs
from fastml._core.parameters import check_choice
from fastml._core.scoring import ClassifierMixin
from fastml._search.indexes import ALGORITHMS, Index, make_index
from fastml._search.spaces import Sample, Space, make_space
from fastml.kernels import runtime

from ._base import effective_metric, require_given_options
from ._prototypes import hart_prototypes, voronoi_prototypes


class CondensedNeighborsClassifier(ClassifierMixin, Estimator):
    """A 1-nearest-neighbour classifier that keeps only the points near the class boundary.

    Among identical rows with different labels the first one wins, as it does for
    `KNeighborsClassifier(1)`. The later ones are the only training labels that are not kept.

    Parameters
    ----------
    method : {"hart", "voronoi"}, default="hart"
        "hart" works in any dimension and metric, and keeps every training label. "voronoi" keeps
        the whole decision boundary, for the Euclidean metric on up to 3 features.
    algorithm, p, metric, metric_params, n_jobs
        As for `NearestNeighbors`. "seuclidean" needs its `V`, and "mahalanobis" its `VI`.

    Attributes
    ----------
    prototype_indices_ : ndarray of shape (n_prototypes,)
        The training rows that were kept, in rising order.
    prototypes_ : ndarray of shape (n_prototypes, n_features)
    prototype_labels_ : ndarray of shape (n_prototypes,)
    classes_ : ndarray of shape (n_classes,)
    effective_metric_, effective_metric_params_, n_features_in_, feature_names_in_
        As for `NearestNeighbors`.

    Examples
    --------
    >>> X, y = [[0], [1], [2], [7], [8]], ["a", "a", "a", "b", "b"]
    >>> CondensedNeighborsClassifier(method="voronoi").fit(X, y).prototype_indices_
    array([2, 3])
    """

    _derived = ("_index",)

    def __init__(
        self,
        method: str = "hart",
        *,
        algorithm: str = "auto",
        p: float | None = 2,
        metric: str = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.method = method
        self.algorithm = algorithm
        self.p = p
        self.metric = metric
        self.metric_params = metric_params
        self.n_jobs = n_jobs

    @all_or_nothing
    def fit(self, X: Data, y: Data) -> Self:
        """Choose the prototypes among `X`, of shape (n_samples, n_features), labelled `y`."""
        X, magnitude = self._read_for_fit(X)
        self.classes_, codes = encode_labels(as_labels(y, len(X)))
        self.effective_metric_, self.effective_metric_params_ = effective_metric(self)
        self._check_parameters()
        with threads_for_jobs(self.n_jobs):
            space = self._space(Sample((X,), magnitude))
            index = make_index(space, X, self.algorithm, 1)
            firsts = index.nearest(space.embed(X), 1, np.float64).indices[:, 0]
            rows = np.flatnonzero(firsts == np.arange(len(X)))
            distinct = runtime.readonly(X[rows])
            if self.method == "hart":
                chosen = hart_prototypes(space, distinct, codes[rows], self.algorithm)
            else:
                chosen = voronoi_prototypes(distinct, codes[rows])
            self.prototype_indices_ = kept = rows[chosen]
            self.prototypes_, self.prototype_labels_ = X[kept], self.classes_[codes[kept]]
            _ = self._index
        return self

    def predict(self, X: Data) -> Array:
        """The label of the nearest prototype to each row of `X`."""
        X, magnitude = self._read_fitted(X)
        with threads_for_jobs(self.n_jobs):
            found = self._index.nearest(self._index.embed(X, magnitude), 1, np.float64)
        return self.prototype_labels_[found.indices[:, 0]]

    def _check_parameters(self) -> None:
        check_choice("algorithm", self.algorithm, ALGORITHMS)
        metric, options = self.effective_metric_, self.effective_metric_params_
        require_given_options(metric, options)
        if check_choice("method", self.method, ("hart", "voronoi")) == "hart":
            return
        if metric not in ("euclidean", "l2", "sqeuclidean") or options:
            raise ValueError('method="voronoi" needs the plain Euclidean metric.')
        if self.n_features_in_ > 3:
            raise ValueError(f'method="voronoi" takes up to 3 features; got {self.n_features_in_}.')

    def _space(self, sample: Sample) -> Space:
        return make_space(self.effective_metric_, self.effective_metric_params_, sample)

    @cached_property
    def _index(self) -> Index:
        points, magnitude = as_measured_matrix(self.prototypes_)
        return make_index(self._space(Sample((points,), magnitude)), points, self.algorithm, 1)
