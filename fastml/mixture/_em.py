"""Expectation-maximisation, and where it starts."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastml._core.gate import Floats
from fastml.cluster._seeding import Weighted, plusplus_rows, random_rows
from fastml.kernels import kmeans, mixture, runtime

from ._covariances import constrain, precision_factors

# Keeps a component that has lost every point defined.
LEAST_WEIGHT = 10 * np.finfo(np.float64).eps
# A mean that moves this many spreads from its anchor costs its covariance too many digits.
LONGEST_STEP = 1e3


class Parameters(NamedTuple):
    """In float64, with covariances and factors as stacks."""

    weights: Floats
    means: Floats
    covariances: Floats
    factors: Floats


class Run(NamedTuple):
    parameters: Parameters
    lower_bounds: list[float]
    change: float
    """Of the mean log-likelihood, in the last step."""


def weighted_moments(
    X: Floats,
    weights: Floats,
    source: mixture.Gaussians | mixture.Responsibilities,
    anchors: Floats,
    full: bool,
) -> tuple[Floats, Floats, Floats, float]:
    """Each component's weight, step from anchor to mean and covariance; and the log-likelihood."""
    totals, gaps, squares = mixture.sum_moments(X, weights, source, anchors, full=full)
    masses = totals[:-1, None] + LEAST_WEIGHT
    steps = gaps / masses
    if full:
        upper = np.triu(squares / masses[:, None] - steps[:, :, None] * steps[:, None])
        covariances = upper + np.triu(upper, 1).swapaxes(1, 2)
    else:
        covariances = squares[:, 0] / masses - steps * steps
    return masses[:, 0], steps, covariances, float(totals[-1])


def feature_variances(data: Weighted) -> Floats:
    anchor = data.X[[data.weights.argmax()]].astype(np.float64)
    _, _, variances, _ = weighted_moments(
        data.X, data.weights, lambda start, stop: np.ones((stop - start, 1)), anchor, False
    )
    return variances.ravel().clip(0)


class Problem(NamedTuple):
    data: Weighted
    k: int
    kind: str
    floor: Floats
    mean_variance: float

    def start(self, method: str, rng: np.random.RandomState) -> Parameters:
        """It draws as scikit-learn does, so a seed gives the same start."""
        X, weights, k = self.data.X, self.data.weights, self.k
        if method == "random":

            def draw(start: int, stop: int) -> Floats:
                shares = rng.uniform(size=(stop - start, k))
                return np.asarray(shares / shares.sum(axis=1, keepdims=True))

            return self._maximise(X, weights, draw, X[[weights.argmax()] * k].astype(np.float64))[0]
        if method == "kmeans":
            seeds = X[plusplus_rows(self.data, k, rng)]
            points, tolerance = kmeans.prepare_points(X, filtered=True), 1e-4 * self.mean_variance
            lloyd = kmeans.Lloyd(
                points, weights, 300, tolerance, is_spherical=False, report=lambda: None
            )
            centres, labels, *_ = lloyd.run(seeds)
        else:
            rows = (plusplus_rows if method == "k-means++" else random_rows)(self.data, k, rng)
            X, weights = runtime.readonly(X[rows]), runtime.readonly(np.ones(k))
            labels, centres = np.arange(k), X.astype(np.float64)

        def one_hot(start: int, stop: int) -> Floats:
            return np.asarray(labels[start:stop, None] == np.arange(k), np.float64)

        return self._maximise(X, weights, one_hot, centres)[0]

    def run(
        self,
        parameters: Parameters,
        lower_bound: float,
        max_iter: int,
        tol: float,
        report: Callable[..., None],
    ) -> Run:
        lower_bounds: list[float] = []
        change, total_weight = math.inf, float(self.data.weights.sum())
        while len(lower_bounds) < max_iter and not abs(change) < tol:
            model = mixture.make_gaussians(parameters.weights, parameters.means, parameters.factors)
            parameters, likelihood = self._maximise(
                self.data.X, self.data.weights, model, parameters.means
            )
            change, lower_bound = likelihood / total_weight - lower_bound, likelihood / total_weight
            lower_bounds.append(lower_bound)
            report(log_likelihood=lower_bound)
        return Run(parameters, lower_bounds, change)

    def _maximise(
        self,
        X: Floats,
        weights: Floats,
        source: mixture.Gaussians | mixture.Responsibilities,
        anchors: Floats,
    ) -> tuple[Parameters, float]:
        full = self.kind in ("full", "tied")
        masses, steps, covariances, likelihood = weighted_moments(X, weights, source, anchors, full)
        variances = covariances.diagonal(axis1=1, axis2=2) if full else covariances
        if (
            not callable(source)
            and (steps * steps > LONGEST_STEP**2 * (variances + self.floor)).any()
        ):
            anchors = anchors + steps
            masses, steps, covariances, _ = weighted_moments(X, weights, source, anchors, full)
        masses /= masses.sum()
        covariances = constrain(self.kind, covariances, masses, self.floor)
        try:
            factors = precision_factors(covariances)
        except np.linalg.LinAlgError:
            raise ValueError(
                "A component's covariance is singular: its points lie in a plane, or are too few. "
                "Raise reg_covar, or use fewer components."
            ) from None
        return Parameters(masses, anchors + steps, covariances, factors), likelihood
