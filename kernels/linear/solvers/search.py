"""The line search that Newton's methods share."""

from typing import NamedTuple

import numpy as np

from ...runtime import Floats, jit
from .penalties import Penalty
from .risk import Risk

SUFFICIENT = 1e-4
MOST_TRIALS = 40


class Point(NamedTuple):
    coefs: Floats
    loss: float
    objective: float
    gradient: Floats
    """Of the loss and the L2 penalty."""
    error: float
    """The largest element of the least subgradient, in standardised columns."""


@jit(compact=True)
def _add_penalty(
    penalty: Penalty, scales: Floats, coefs: Floats, gradient: Floats
) -> tuple[float, float]:
    """Add the L2 term to `gradient`. Return the penalty, and the error of the point."""
    (l1, l2, floors, _), value, error = penalty, 0.0, 0.0
    for k in range(len(coefs)):
        for j in range(len(l1)):
            coef = coefs[k, j]
            value += l1[j] * abs(coef) + 0.5 * l2[j] * coef * coef
            slope = gradient[k, j] = gradient[k, j] + l2[j] * coef
            if coef == 0:
                excess = abs(max(-slope, floors[j])) - l1[j]
            else:
                excess = abs(slope + (l1[j] if coef > 0 else -l1[j]))
            error = max(error, excess * scales[j])
    return value, error


class Objective:
    """A risk plus a penalty. It counts its passes over the data."""

    def __init__(self, risk: Risk, penalty: Penalty) -> None:
        self.risk, self.penalty, self.n_passes = risk, penalty, 0
        self.scales = risk.gradient_scales(penalty.l2)

    def at(self, coefs: Floats) -> Point:
        self.n_passes += 1
        loss, gradient = self.risk.evaluate(coefs)
        value, error = _add_penalty(self.penalty, self.scales, coefs, gradient)
        return Point(coefs, loss, loss + value, gradient, error)

    def search(self, start: Point, step: Floats, promise: float) -> Point | None:
        """A point along `step` that keeps some of the `promise` made by the slope at `start`."""
        length, noise = 1.0, 8 * self.risk.rounding * abs(start.objective)
        for _ in range(MOST_TRIALS):
            point = self.at(start.coefs + (step if length == 1 else length * step))
            rise = point.objective - start.objective
            if rise <= noise - SUFFICIENT * length * promise:
                return point
            # The least of the parabola through what is known.
            share = 0.5 * length * promise / (rise + length * promise) if np.isfinite(rise) else 0
            length *= min(max(share, 0.1), 0.6)
        self.at(start.coefs)  # Second derivatives belong to the last point evaluated.
        return None


class Stopping:
    """Converged means a small gradient, and little left to gain by the solver's own model."""

    PATIENCE = 8

    def __init__(self, tol: float, risk: Risk, first: Point) -> None:
        self._tol, self._rounding, self._n_stalls = tol, risk.rounding, 0
        self._least_objective = max(tol, risk.rounding) * first.objective

    def is_met(self, point: Point, promise: float) -> bool:
        scale = max(point.objective, self._least_objective)
        self._n_stalls = self._n_stalls + 1 if promise <= self._rounding * scale else 0
        is_close = point.error <= self._tol and promise <= min(self._tol, 1) ** 1.5 * scale
        return is_close or point.error == 0 or self._n_stalls > self.PATIENCE
