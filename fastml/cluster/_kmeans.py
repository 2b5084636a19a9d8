"""The k-means estimator."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np

from fastml._core.estimator import all_or_nothing
from fastml._core.gate import Data, Floats, Indices, as_measured_matrix, as_weights, locate
from fastml._core.parameters import (
    Seed,
    check_choice,
    check_flag,
    check_integer,
    check_random_state,
)
from fastml._core.progress import progress, warn
from fastml.kernels import distances, kmeans, primitives

from ._centres import _CentreClusterer, warn_if_too_few
from ._seeding import Dataset, scaled, weigh


def directions(X: Floats, name: str = "X") -> Floats:
    """The rows at unit length."""
    plain = distances.Directions(np.ones(X.shape[1]), np.empty(0), np.zeros(X.shape[1]))
    units = distances.unit_rows(X, plain, None, X.dtype)
    if (is_blank := np.einsum("ij,ij->i", units, units) == 0).any():
        raise ValueError(f"{name} is all zero {locate(is_blank)}, so it has no direction.")
    return units


class KMeans(_CentreClusterer):
    """k-means clustering by Lloyd's algorithm, with every label decided exactly.

    Parameters
    ----------
    n_clusters : int, default=8
    init : {"k-means++", "random"}, array-like of shape (n_clusters, n_features) or callable
        The starting centres. A callable takes `(X, n_clusters, random_state)`.
    n_init : int or "auto", default="auto"
        How many starts to try. "auto" is 10 for "random" or a callable, and otherwise 1.
    max_iter : int, default=300
    tol : float, default=1e-4
        Stop when the centres' summed squared move is at most this times the mean variance of the
        columns.
    verbose : bool or int, default=0
        Draw a progress bar.
    random_state : int, RandomState or Generator, optional
    copy_x : bool, default=True
        Accepted for compatibility. `X` is never changed.
    algorithm : {"lloyd", "elkan"}, default="lloyd"
        Accepted for compatibility. Both give Lloyd's iterates.
    metric : {"euclidean", "cosine"}, default="euclidean"
        "cosine" clusters the rows' directions around centres of unit length.
    refine : bool, default=False
        Escape local minima by adding centres where the error is high and removing the least
        useful. It costs several fits, and usually beats many more restarts.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
    labels_ : ndarray of shape (n_samples,)
    inertia_ : float
        The weighted sum of squared distances to the centres, or of cosine distances.
    n_iter_ : int
        The steps of the run that gave the result.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if `X` had text column names.

    Examples
    --------
    >>> model = KMeans(2, random_state=0).fit([[0], [1], [10], [11]])
    >>> model.cluster_centers_
    array([[10.5],
           [ 0.5]])
    >>> model.predict([[2], [9]]).tolist()
    [1, 0]
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: str | Data | Callable[..., Data] = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        verbose: int = 0,
        random_state: Seed = None,
        copy_x: bool = True,
        algorithm: str = "lloyd",
        metric: str = "euclidean",
        refine: bool = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.random_state = random_state
        self.copy_x = copy_x
        self.algorithm = algorithm
        self.metric = metric
        self.refine = refine

    @all_or_nothing
    def fit(self, X: Data, y: Data = None, sample_weight: Data = None) -> Self:
        """Find the centres.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : ignored
        sample_weight : array-like of shape (n_samples,), optional
            A row of weight zero gets a label, and has no other effect.
        """
        self._check_parameters()
        X, magnitude = self._in_own_space(*self._read_for_fit(X))
        data = weigh(X, magnitude, as_weights(sample_weight, len(X)), self.n_clusters)
        labels = self._cluster(data)
        self.labels_ = labels if data.rows is None else self._assign(X, magnitude)[0]
        return self

    def predict(self, X: Data) -> Indices:
        """The nearest centre to each row of `X`. Ties go to the lowest label."""
        return self._assign(*self._in_own_space(*self._read_fitted(X)))[0]

    def fit_transform(self, X: Data, y: Data = None, sample_weight: Data = None) -> Floats:
        """`fit`, then `transform`."""
        return self.fit(X, sample_weight=sample_weight).transform(X)

    def fit_predict(self, X: Data, y: Data = None, sample_weight: Data = None) -> Indices:
        """`fit`, and return `labels_`."""
        return self.fit(X, sample_weight=sample_weight).labels_

    def score(self, X: Data, y: Data = None, sample_weight: Data = None) -> float:
        """Minus the inertia of `X` around the fitted centres."""
        losses = self._losses(X)
        if sample_weight is not None:
            weights = as_weights(sample_weight, len(losses))
            losses = losses[weights > 0] * weights[weights > 0]
        with np.errstate(over="ignore"):
            return -float(losses.sum())

    def _losses(self, X: Data) -> Floats:
        labels, points, centres, scale = self._assign(*self._in_own_space(*self._read_fitted(X)))
        with np.errstate(over="ignore", under="ignore"):
            return np.asarray(self._loss(kmeans.squared_errors(points, centres, labels), scale))

    def _cluster(self, data: Dataset) -> Indices:
        """Set all that is fitted but the labels, and return those of `data`."""
        k, rng = self.n_clusters, check_random_state(self.random_state)
        tolerance = self.tol and self.tol * float(data.moments().variances.mean())
        with progress(self.verbose, None, "k-means steps") as advance:
            # Seeding first lets go of its working copy before Lloyd makes one.
            starts = [self._start(data, k, rng) for _ in range(self._count_starts())]
            rules = kmeans.Rules(self.max_iter, tolerance, self._metric == "cosine", advance)
            problem = data.lloyd(rules)
            best = kmeans.best_of(map(problem.run, starts))
            if self.refine:
                best = kmeans.refine(problem, best, rng)
        self.cluster_centers_ = (best.centres / data.scale).astype(data.dtype)
        self.inertia_ = self._loss(best.inertia / data.weight_scale, data.scale)
        self.n_iter_ = best.n_iter
        warn_if_too_few(best.labels, k)
        self._warn_if_capped(best, rules)
        return best.labels

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_flag("refine", self.refine)
        self._metric = check_choice("metric", self.metric, ("euclidean", "cosine"))

    def _count_starts(self) -> int:
        is_named = isinstance(self.init, str)
        if self.n_init == "auto":
            return 10 if callable(self.init) or (is_named and self.init == "random") else 1
        n_init = check_integer("n_init", self.n_init, at_least=1)
        if n_init > 1 and not is_named and not callable(self.init):
            warn(f"init gives the centres, so there is one start, not {n_init}.", RuntimeWarning)
            return 1
        return n_init

    def _in_own_space(self, X: Floats, magnitude: float, name: str = "X") -> tuple[Floats, float]:
        """Under the cosine metric, the rows' directions."""
        return (directions(X, name), 1.0) if self._metric == "cosine" else (X, magnitude)

    def _assign(self, X: Floats, magnitude: float) -> tuple[Indices, Floats, Floats, float]:
        """The labels; and the points, the float64 centres and the scale that they were found at."""
        centres, reach = as_measured_matrix(
            self.cluster_centers_, "cluster_centers_", dtype=np.float64
        )
        if centres.shape[1] != X.shape[1]:
            raise ValueError(f"cluster_centers_ must have {X.shape[1]} columns, as X does.")
        if (scale := primitives.safe_scale(max(magnitude, reach), centres.dtype)) != 1:
            X, centres = scaled(X.astype(np.float64), scale), scaled(centres, scale)
        return kmeans.nearest_centres(X, centres), X, centres, scale

    def _loss(self, squared_error: Any, scale: float) -> Any:
        return squared_error / scale / scale / (2 if self._metric == "cosine" else 1)
