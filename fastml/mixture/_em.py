"""Expectation-maximisation, and where it starts."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from fastml._core.gate import Floats
from fastml.cluster._seeding import Dataset, Weighted
from fastml.kernels import kmeans, mixture, primitives, runtime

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


type Shares = Callable[[Floats, int, int], Floats]
"""`shares(X, start, stop)`: each component's share in those rows."""


def _nearest_shares(centres: Floats, X: Floats, start: int, stop: int) -> Floats:
    labels = kmeans.nearest_centres(X[start:stop], centres)
    return np.asarray(labels[:, None] == np.arange(len(centres)), np.float64)


def _own_shares(X: Floats, start: int, stop: int) -> Floats:
    return np.eye(stop - start, len(X), start)


def _random_shares(rng: np.random.RandomState, k: int, X: Floats, start: int, stop: int) -> Floats:
    shares = rng.uniform(size=(stop - start, k))
    return np.asarray(shares / shares.sum(axis=1, keepdims=True))


def _sum_block(
    source: mixture.Gaussians | Shares, anchors: Floats, full: bool, X: Floats, weights: Floats
) -> mixture.Moments:
    given = partial(source, X) if callable(source) else source
    return mixture.sum_moments(X, weights, given, anchors, full=full)


def weighted_moments(
    data: Dataset, source: mixture.Gaussians | Shares, anchors: Floats, full: bool
) -> tuple[Floats, Floats, Floats, float]:
    """Each component's weight, step from anchor to mean and covariance; and the log-likelihood."""
    task = partial(_sum_block, source, anchors, full)
    totals, gaps, squares = data.fold(task, mixture.Moments.merged)
    masses = totals[:-1, None] + LEAST_WEIGHT
    steps = gaps / masses
    if full:
        upper = np.triu(squares / masses[:, None] - steps[:, :, None] * steps[:, None])
        covariances = upper + np.triu(upper, 1).swapaxes(1, 2)
    else:
        covariances = squares[:, 0] / masses - steps * steps
    return masses[:, 0], steps, covariances, float(totals[-1])


class Problem(NamedTuple):
    data: Dataset
    k: int
    kind: str
    floor: Floats
    moments: primitives.Moments

    def start(self, method: str, rng: np.random.RandomState) -> Parameters:
        """It draws as scikit-learn does, so a seed gives the same start."""
        data, k = self.data, self.k
        if method == "random":
            anchors = self.moments.means.repeat(k, axis=0)
            return self._maximise(data, partial(_random_shares, rng, k), anchors)[0]
        seeds = data.seeds("random" if method == "random_from_data" else "k-means++", k, rng)
        if method != "kmeans":
            alone = Weighted(runtime.readonly(seeds), runtime.readonly(np.ones(k)), None, 1.0, 1.0)
            return self._maximise(alone, _own_shares, seeds.astype(np.float64))[0]
        rules = kmeans.Rules(300, 1e-4 * float(self.moments.variances.mean()))
        centres = data.lloyd(rules).run(seeds).centres
        return self._maximise(data, partial(_nearest_shares, centres), centres)[0]

    def run(
        self,
        parameters: Parameters,
        lower_bound: float,
        max_iter: int,
        tol: float,
        report: Callable[..., None],
    ) -> Run:
        lower_bounds: list[float] = []
        change, total_weight = math.inf, float(self.moments.weights[0, 0])
        while len(lower_bounds) < max_iter and not abs(change) < tol:
            model = mixture.make_gaussians(parameters.weights, parameters.means, parameters.factors)
            parameters, likelihood = self._maximise(self.data, model, parameters.means)
            change, lower_bound = likelihood / total_weight - lower_bound, likelihood / total_weight
            lower_bounds.append(lower_bound)
            report(log_likelihood=lower_bound)
        return Run(parameters, lower_bounds, change)

    def _maximise(
        self, data: Dataset, source: mixture.Gaussians | Shares, anchors: Floats
    ) -> tuple[Parameters, float]:
        full = self.kind in ("full", "tied")
        masses, steps, covariances, likelihood = weighted_moments(data, source, anchors, full)
        variances = covariances.diagonal(axis1=1, axis2=2) if full else covariances
        if (
            not callable(source)
            and (steps * steps > LONGEST_STEP**2 * (variances + self.floor)).any()
        ):
            anchors = anchors + steps
            masses, steps, covariances, _ = weighted_moments(data, source, anchors, full)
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
