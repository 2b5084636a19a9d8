"""The covariance within classes, shrunk towards a diagonal.

A fixed amount a gives (1 - a) Σ + a μI, where μ is the mean variance. Ledoit and Wolf's rule picks
an amount for each class, from its rows z standardised within it and their covariance S: the
sampling error (mean |z|⁴ - |S|²) / W, over the distance |S - μI|² from the target.
"""

import numpy as np

from ..primitives import Moments, measure
from ..runtime import Floats, Indices, readonly
from .gaussian import own_squared_distances
from .principal import centred_rows
from .solvers.row_products import row_products


def _mean_variance(moments: Moments) -> Floats:
    within = moments.squares.sum(axis=0) / moments.weights[:, 0].sum()
    return np.full(len(within), within.mean())


def shrunk_covariance(moments: Moments, amount: float) -> Floats:
    covariance = moments.scatter * ((1 - amount) / moments.weights[:, 0].sum())
    return np.asarray(covariance + np.diag(amount * _mean_variance(moments)))


class _LedoitWolf:
    def __init__(self, X: Floats, weights: Floats, codes: Indices, moments: Moments) -> None:
        varies, self.totals = moments.squares > 0, moments.weights[:, 0]
        self.precisions = moments.weights / np.where(varies, moments.squares, np.inf)
        self.traces = varies.sum(axis=1)
        distances = own_squared_distances(X, codes, moments.means, self.precisions)
        self.fourths = np.bincount(codes, distances**2 * weights, len(self.totals))
        # A column that is constant in one class takes its units from the others.
        units = np.where(varies, moments.variances, moments.squares.sum(axis=0) / self.totals.sum())
        self.targets = units * (self.traces / X.shape[1] * self.totals / self.totals.sum())[:, None]

    def amount(self, code: int, square: Floats) -> float:
        """`square` is the scatter, or the Gram matrix, of the class's standardised rows."""
        total, width = self.totals[code], self.targets.shape[1]
        norm = np.einsum("ij,ij->", square, square) / total**2
        error, distance = (
            (self.fourths[code] / total - norm) / total,
            norm - self.traces[code] ** 2 / width,
        )
        return float(np.clip(error / distance, 0, 1)) if distance > 0 else 0.0


def ledoit_wolf_covariance(X: Floats, weights: Floats, codes: Indices, moments: Moments) -> Floats:
    weights = weights if len(weights) else np.ones(len(X))
    rule, covariance = _LedoitWolf(X, weights, codes, moments), np.zeros((X.shape[1],) * 2)
    for code in map(int, np.flatnonzero(rule.totals)):
        scatter = measure(X, readonly(weights * (codes == code)), scatter=np.float64).scatter
        scales = np.sqrt(rule.precisions[code])
        amount = rule.amount(code, scatter * scales * scales[:, None])
        covariance += (1 - amount) / rule.totals.sum() * scatter
        covariance += np.diag(amount * rule.targets[code])
    return covariance


def shrunk_root(
    X: Floats, weights: Floats, codes: Indices, moments: Moments, amount: float | None
) -> tuple[Floats, Floats]:
    """For wide data, R and a ridge with Σ = RᵀR + diag(ridge). No `amount` means Ledoit-Wolf."""
    root = centred_rows(X, weights, moments.means, np.float64, codes)
    total = moments.weights[:, 0].sum()
    if amount is not None:
        root *= np.sqrt((1 - amount) / total)
        return root, amount * _mean_variance(moments)
    weights = weights if len(weights) else np.ones(len(X))
    rule, ridge = _LedoitWolf(X, weights, codes, moments), np.zeros(X.shape[1])
    for code in map(int, np.flatnonzero(rule.totals)):
        members = codes[weights > 0] == code
        standardised = root[members] * np.sqrt(rule.precisions[code])
        amount = rule.amount(code, row_products(standardised))
        root[members] *= np.sqrt((1 - amount) / total)
        ridge += amount * rule.targets[code]
    return root, ridge
