"""Where k-means starts, and the form in which its kernels take the data."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from fastml._core.gate import Data, Floats, Indices, as_measured_matrix, as_weights
from fastml._core.parameters import Seed, check_integer, check_random_state
from fastml.kernels import kmeans, primitives, runtime

MAX_ROWS = 2**31 - 64
MAX_TRIALS = 1000


class Dataset(Protocol):
    """Rows of positive weight, in memory or on a cluster, as k-means and mixtures use them."""

    @property
    def dtype(self) -> np.dtype[Any]: ...
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def scale(self) -> float: ...
    @property
    def weight_scale(self) -> float: ...

    def moments(self) -> primitives.Moments: ...

    def fold[R](self, task: Callable[[Floats, Floats], R], merge: Callable[[R, R], R]) -> R:
        """`task(X, weights)` of each block of rows, merged in order."""

    def every(self, step: int) -> Floats:
        """Evenly spaced rows."""

    def seeds(self, method: str | Callable[..., Data], k: int, rng: np.random.RandomState) -> Data:
        """k rows to start from or, for a function, whatever it gives in the caller's units."""

    def lloyd(self, rules: kmeans.Rules) -> Any:
        """A problem whose `run(start)` gives a clustering."""


class Weighted(NamedTuple):
    """A dataset in memory, in units at which no square overflows or vanishes."""

    X: Floats
    weights: Floats
    rows: Indices | None
    """Which of the caller's rows these are, unless they are all."""
    scale: float
    """The power of two that multiplied the points."""
    weight_scale: float

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.X.dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return self.X.shape

    def moments(self) -> primitives.Moments:
        return primitives.measure(self.X, self.weights)

    def fold[R](self, task: Callable[[Floats, Floats], R], merge: Callable[[R, R], R]) -> R:
        return task(self.X, self.weights)

    def every(self, step: int) -> Floats:
        return self.X[::step]

    def seeds(self, method: str | Callable[..., Data], k: int, rng: np.random.RandomState) -> Data:
        if callable(method):
            return method(scaled(self.X, 1 / self.scale), k, random_state=rng)
        return self.X[SEEDERS[method](self, k, rng)]

    def lloyd(self, rules: kmeans.Rules) -> kmeans.Lloyd:
        return kmeans.Lloyd(kmeans.prepare_points(self.X, filtered=True), self.weights, rules)


def weigh(X: Floats, magnitude: float, weights: Floats, n_clusters: int) -> Weighted:
    if len(X) > MAX_ROWS:
        raise ValueError(f"k-means takes up to {MAX_ROWS:,} rows; got {len(X):,}.")
    rows = None if weights.all() else np.flatnonzero(weights)
    if rows is not None:
        X, magnitude = as_measured_matrix(X[rows])
        weights = weights[rows]
    if len(X) < n_clusters:
        which = "" if rows is None else ", counting only rows with weight,"
        raise ValueError(f"n_samples={len(X)}{which} should be >= n_clusters={n_clusters}.")
    scale = primitives.safe_scale(magnitude, X.dtype)
    weight_scale = math.ldexp(1, 1 - math.frexp(weights.max())[1])
    return Weighted(scaled(X, scale), scaled(weights, weight_scale), rows, scale, weight_scale)


def require_squarable(magnitude: float) -> None:
    if magnitude and not 2.0**-450 < magnitude < 2.0**480:
        raise ValueError(f"X has magnitude {magnitude:.3g}, whose square float64 cannot hold.")


def scaled(array: Floats, scale: float) -> Floats:
    return runtime.readonly(array if scale == 1 else array * scale)


def plusplus_rows(
    data: Weighted, k: int, rng: np.random.RandomState, n_trials: int | None = None
) -> Indices:
    """It draws as scikit-learn does, so a seed gives the same centres."""
    totals = np.cumsum(data.weights)
    first = min(
        int(totals.searchsorted(rng.random_sample() * totals[-1], "right")), len(totals) - 1
    )
    shares = rng.uniform(size=(k - 1, n_trials or 2 + int(math.log(k))))
    return kmeans.kmeans_plusplus(data.X, data.weights, first, shares)


def random_rows(data: Weighted, k: int, rng: np.random.RandomState) -> Indices:
    return rng.choice(len(data.X), size=k, replace=False, p=data.weights / data.weights.sum())


SEEDERS: dict[str, Callable[..., Indices]] = {"k-means++": plusplus_rows, "random": random_rows}


def kmeans_plusplus(
    X: Data,
    n_clusters: int,
    *,
    sample_weight: Data = None,
    x_squared_norms: Data = None,
    random_state: Seed = None,
    n_local_trials: int | None = None,
) -> tuple[Floats, Indices]:
    """Choose starting centres by greedy k-means++.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
    n_clusters : int
    sample_weight : array-like of shape (n_samples,), optional
    x_squared_norms : array-like, optional
        Accepted for compatibility. Distances come from direct differences.
    random_state : int, RandomState or Generator, optional
    n_local_trials : int, optional
        How many candidates compete for each centre, up to 1,000. By default 2 + ln(n_clusters).

    Returns
    -------
    centers : ndarray of shape (n_clusters, n_features)
    indices : ndarray of shape (n_clusters,)
        Their rows in `X`.

    Examples
    --------
    >>> kmeans_plusplus([[0], [0], [9], [9]], 2, random_state=0)[0]
    array([[9.],
           [0.]])
    """
    k = check_integer("n_clusters", n_clusters, at_least=1)
    if n_local_trials is not None:
        check_integer("n_local_trials", n_local_trials, at_least=1, at_most=MAX_TRIALS)
    X, magnitude = as_measured_matrix(X)
    data = weigh(X, magnitude, as_weights(sample_weight, len(X)), k)
    chosen = plusplus_rows(data, k, check_random_state(random_state), n_local_trials)
    indices = chosen if data.rows is None else data.rows[chosen]
    return X[indices], indices
