"""The Gaussian mixture estimator."""

import itertools
import math
from typing import Self

import numpy as np
from sklearn.base import DensityMixin

from fastml._core.estimator import all_or_nothing
from fastml._core.gate import Data, Floats, Indices, as_floats, as_weights, check_finite
from fastml._core.memory import require_memory
from fastml._core.packing import PackingEstimator, packed
from fastml._core.parameters import (
    Seed,
    check_choice,
    check_flag,
    check_integer,
    check_random_state,
    check_real,
)
from fastml._core.progress import progress, warn_not_converged
from fastml.cluster._seeding import Dataset, require_squarable, scaled, weigh
from fastml.kernels import mixture

from . import _covariances as covariances
from ._em import Parameters, Problem

STARTS = ("kmeans", "k-means++", "random", "random_from_data")


class GaussianMixture(DensityMixin, PackingEstimator):  # type: ignore[misc]
    """A mixture of Gaussians, fitted by expectation-maximisation in float64.

    Parameters
    ----------
    n_components : int, default=1
    covariance_type : {"full", "tied", "diag", "spherical"}, default="full"
        A matrix for each component, one matrix for all, a diagonal each, or one variance each.
    tol : float, default=1e-3
        Stop when the mean log-likelihood changes by less.
    reg_covar : "auto" or float, default="auto"
        Added to the diagonal of each covariance. "auto" is a millionth of each feature's squared
        scale, so that the fit does not depend on units.
    max_iter : int, default=100
    n_init : int, default=1
        How many starts to try. The likeliest result is kept.
    init_params : {"kmeans", "k-means++", "random", "random_from_data"}, default="kmeans"
    weights_init : array-like of shape (n_components,), optional
    means_init : array-like of shape (n_components, n_features), optional
    precisions_init : array-like, optional
        Inverse covariances, shaped as `covariances_` is.
    random_state : int, RandomState or Generator, optional
        For the start, and for `sample`.
    warm_start : bool, default=False
        Go on from the last fit.
    verbose : bool or int, default=0
        Draw a progress bar.
    verbose_interval : int, default=10
        Accepted for compatibility.

    Attributes
    ----------
    weights_ : ndarray of shape (n_components,)
    means_ : ndarray of shape (n_components, n_features)
    covariances_, precisions_, precisions_cholesky_ : ndarray
        By type, of shape (n_components, n_features, n_features), (n_features, n_features),
        (n_components, n_features) or (n_components,).
    converged_ : bool
    n_iter_ : int
    lower_bounds_ : list of float
        The mean log-likelihood before each step.
    lower_bound_ : float
        The last of those.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if `X` had text column names.

    Examples
    --------
    >>> model = GaussianMixture(2, random_state=0).fit([[0], [2], [100], [104]])
    >>> model.means_.ravel(), model.covariances_.ravel().round(3)
    (array([102.,   1.]), array([4., 1.]))
    """

    def __init__(
        self,
        n_components: int = 1,
        *,
        covariance_type: str = "full",
        tol: float = 1e-3,
        reg_covar: float | str = "auto",
        max_iter: int = 100,
        n_init: int = 1,
        init_params: str = "kmeans",
        weights_init: Data = None,
        means_init: Data = None,
        precisions_init: Data = None,
        random_state: Seed = None,
        warm_start: bool = False,
        verbose: int = 0,
        verbose_interval: int = 10,
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.tol = tol
        self.reg_covar = reg_covar
        self.max_iter = max_iter
        self.n_init = n_init
        self.init_params = init_params
        self.weights_init = weights_init
        self.means_init = means_init
        self.precisions_init = precisions_init
        self.random_state = random_state
        self.warm_start = warm_start
        self.verbose = verbose
        self.verbose_interval = verbose_interval

    @all_or_nothing
    def fit(self, X: Data, y: Data = None, sample_weight: Data = None) -> Self:
        """Estimate the mixture.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : ignored
        sample_weight : array-like of shape (n_samples,), optional
        """
        self._check_parameters()
        is_warm = self.warm_start and hasattr(self, "converged_")
        problem = self._pose(self._read_dataset(X, sample_weight, reset=not is_warm))
        rng = check_random_state(self.random_state)
        starts = (
            [self._fitted_parameters()]
            if is_warm
            else (self._start(problem, rng) for _ in range(self.n_init))
        )
        bound = self.lower_bound_ if is_warm else -math.inf
        with progress(self.verbose, None, "EM steps") as advance:
            runs = (problem.run(start, bound, self.max_iter, self.tol, advance) for start in starts)
            best = max(runs, key=lambda run: run.lower_bounds[-1:])
        self._store(best.parameters, problem.data.dtype)
        self.lower_bounds_, self.n_iter_ = best.lower_bounds, len(best.lower_bounds)
        self.lower_bound_: float = best.lower_bounds[-1] if best.lower_bounds else -math.inf
        self.converged_ = abs(best.change) < self.tol
        if self.max_iter and not self.converged_:
            warn_not_converged(
                f"EM did not converge in max_iter={self.max_iter} steps: the mean log-likelihood "
                f"last changed by {best.change:.3g}, and tol is {self.tol}."
            )
        return self

    def fit_predict(self, X: Data, y: Data = None, sample_weight: Data = None) -> Indices:
        """`fit`, then `predict`."""
        return self.fit(X, sample_weight=sample_weight).predict(X)

    def predict(self, X: Data) -> Indices:
        """The likeliest component for each row of `X`."""
        return mixture.judge(self._read_fitted(X)[0], self._gaussians()).labels

    def predict_proba(self, X: Data) -> Floats:
        """Each component's probability, given each row of `X`."""
        return mixture.judge(
            self._read_fitted(X)[0], self._gaussians(), with_probabilities=True
        ).probabilities

    def score_samples(self, X: Data) -> Floats:
        """The log density at each row of `X`."""
        X, _ = self._read_fitted(X)
        with np.errstate(over="ignore"):
            return mixture.judge(X, self._gaussians()).log_densities.astype(X.dtype, copy=False)

    def score(self, X: Data, y: Data = None, sample_weight: Data = None) -> float:
        """The mean log-likelihood of `X`."""
        likelihood, n_samples = self._likelihood(X, sample_weight)
        return likelihood / n_samples

    def aic(self, X: Data, sample_weight: Data = None) -> float:
        """Akaike's information criterion on `X`. Lower is better. Weights count as rows."""
        return -2 * self._likelihood(X, sample_weight)[0] + 2 * self._n_parameters()

    def bic(self, X: Data, sample_weight: Data = None) -> float:
        """The Bayesian information criterion on `X`. Lower is better. Weights count as rows."""
        likelihood, n_samples = self._likelihood(X, sample_weight)
        return -2 * likelihood + self._n_parameters() * math.log(n_samples)

    def sample(self, n_samples: int = 1) -> tuple[Floats, Indices]:
        """Draw points from the mixture, grouped by component.

        Returns
        -------
        X : ndarray of shape (n_samples, n_features)
        labels : ndarray of shape (n_samples,)
        """
        self._require_fitted()
        n, rng = (
            check_integer("n_samples", n_samples, at_least=1),
            check_random_state(self.random_state),
        )
        require_memory(32 * n * self.n_features_in_, f"Drawing {n:,} samples")
        weights, means, _, factors = self._fitted_parameters()
        counts = rng.multinomial(n, weights / weights.sum())
        noise = np.split(rng.standard_normal((n, self.n_features_in_)), counts.cumsum()[:-1])
        points = [
            mean + covariances.colour(part, factor)
            for mean, part, factor in zip(means, noise, itertools.cycle(factors))
        ]
        return np.concatenate(points, dtype=self.means_.dtype), np.arange(len(means)).repeat(counts)

    def _check_parameters(self) -> None:
        check_integer("n_components", self.n_components, at_least=1)
        check_choice("covariance_type", self.covariance_type, covariances.COVARIANCE_TYPES)
        check_real("tol", self.tol, at_least=0)
        if self.reg_covar != "auto":
            check_real("reg_covar", self.reg_covar, at_least=0)
        check_integer("max_iter", self.max_iter, at_least=0)
        check_integer("n_init", self.n_init, at_least=1)
        check_choice("init_params", self.init_params, STARTS)
        check_flag("warm_start", self.warm_start)

    def _read_dataset(self, X: Data, sample_weight: Data, *, reset: bool) -> Dataset:
        k, (X, magnitude) = (
            self.n_components,
            (self._read_for_fit if reset else self._read_fitted)(X),
        )
        if len(X) < max(2, k):
            raise ValueError(f"n_samples={len(X)} should be at least 2, and >= n_components={k}.")
        data = weigh(X, magnitude, as_weights(sample_weight, len(X)), k)
        if data.scale != 1:
            data = data._replace(X=scaled(data.X, 1 / data.scale), scale=1.0)
            require_squarable(float(np.abs(data.X).max()))
        return data

    def _pose(self, data: Dataset) -> Problem:
        k, (n_rows, depth) = self.n_components, data.shape
        if self.covariance_type in ("full", "tied"):
            require_memory(64 * k * depth**2, f"Fitting {k:,} covariances of {depth:,} features")
        moments = data.moments()
        if self.reg_covar == "auto":
            sample = data.every(1 + n_rows // covariances.SAMPLE)
            floor = covariances.relative_floor(sample, moments.variances[0], k)
        else:
            floor = np.full(depth, self.reg_covar, np.float64)
        return Problem(data, k, self.covariance_type, floor, moments)

    def _start(self, problem: Problem, rng: np.random.RandomState) -> Parameters:
        k, depth, given = self.n_components, self.n_features_in_, {}
        if self.weights_init is not None:
            given["weights"] = weights = _as_shaped(self.weights_init, "weights_init", (k,))
            if weights.min() < 0 or abs(weights.sum() - 1) > 1e-6:
                raise ValueError("weights_init must not be negative, and must sum to 1.")
        if self.means_init is not None:
            given["means"] = _as_shaped(self.means_init, "means_init", (k, depth))
        if self.precisions_init is not None:
            precisions = self._as_stack(self.precisions_init, "precisions_init")
            given["covariances"], given["factors"] = covariances.from_precisions(precisions)
        if len(given) == len(Parameters._fields):
            return Parameters(**given)
        return problem.start(self.init_params, rng)._replace(**given)

    def _as_stack(self, values: Data, name: str) -> Floats:
        kind, depth = self.covariance_type, self.n_features_in_
        shape = covariances.public_shape(kind, self.n_components, depth)
        return covariances.to_stack(kind, _as_shaped(values, name, shape), depth)

    def _store(self, fitted: Parameters, dtype: np.dtype[np.floating]) -> None:
        self.weights_, self.means_ = fitted.weights.astype(dtype), fitted.means.astype(dtype)
        stacks = fitted.covariances, covariances.precisions_from(fitted.factors), fitted.factors
        if not max(np.abs(stack).max() for stack in stacks) < np.finfo(dtype).max:
            raise ValueError(f"The covariances or their inverses overflow {dtype}. Rescale X.")
        self.covariances_, self.precisions_, self.precisions_cholesky_ = (
            covariances.from_stack(self.covariance_type, stack).astype(dtype) for stack in stacks
        )

    def _fitted_parameters(self) -> Parameters:
        """Read afresh and checked, since users set these attributes by hand."""
        k, depth = self.n_components, self.n_features_in_
        factors = self._as_stack(self.precisions_cholesky_, "precisions_cholesky_")
        stack = covariances.to_stack(self.covariance_type, np.asarray(self.covariances_), depth)
        return Parameters(
            _as_shaped(self.weights_, "weights_", (k,)),
            _as_shaped(self.means_, "means_", (k, depth)),
            stack,
            factors,
        )

    @packed("weights_", "means_", "precisions_cholesky_", "covariance_type", "n_components")
    def _gaussians(self) -> mixture.Gaussians:
        weights, means, _, factors = self._fitted_parameters()
        return mixture.make_gaussians(weights, means, factors)

    def _log_densities(self, X: Data) -> Floats:
        return mixture.judge(self._read_fitted(X)[0], self._gaussians()).log_densities

    def _likelihood(self, X: Data, sample_weight: Data) -> tuple[float, float]:
        """The log-likelihood, and the total weight."""
        densities = self._log_densities(X)
        weights = as_weights(sample_weight, len(densities))
        return float((weights * densities).sum()), float(weights.sum())

    def _n_parameters(self) -> int:
        k, depth = self.means_.shape
        triangle = depth * (depth + 1) // 2
        by_type = {"full": k * triangle, "tied": triangle, "diag": k * depth, "spherical": k}
        return int(by_type[self.covariance_type] + k * depth + k - 1)


def _as_shaped(values: Data, name: str, shape: tuple[int, ...]) -> Floats:
    array = as_floats(values, name, dtype=np.float64)
    if array.shape != shape:
        raise ValueError(f"{name} must have shape {shape}; got {array.shape}.")
    check_finite(array, name)
    return array
