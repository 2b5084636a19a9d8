"""The penalty Σ l1ⱼ|βⱼ| + ½ l2ⱼβⱼ², of which ridge, lasso and elastic net are cases."""

import math
from typing import NamedTuple

import numpy as np

from ...runtime import Floats, Indices, jit

# A column is free if its L1 penalty is below this share of the most that its gradient can be.
NEGLIGIBLE = 1e-11
# No dual point is feasible for a free column until its gradient is zero. The gap stays a bound if
# the correlation matrix of the free columns has no eigenvalue between zero and this.
LEAST_EIGENVALUE = 1e-8


class Penalty(NamedTuple):
    """One float64 strength of each kind for each column."""

    l1: Floats
    l2: Floats
    floors: Floats
    """0 for a coefficient that may not be negative, and otherwise minus infinity."""
    ceilings: Floats
    """Infinity, or the most that a coefficient with a floor and no other penalty may be."""

    def value(self, coefs: Floats) -> float:
        return float((abs(coefs) * self.l1 + coefs * coefs * (self.l2 / 2)).sum())

    def times(self, strength: float) -> Penalty:
        return Penalty(self.l1 * strength, self.l2 * strength, self.floors, self.ceilings)

    def take(self, columns: Indices) -> Penalty:
        return Penalty(*(part[columns] for part in self))

    def with_intercept(self, l1: float = 0.0, l2: float = 0.0) -> Penalty:
        """The same, for one more column."""
        extras = l1, l2, -math.inf, math.inf
        return Penalty(*(np.concatenate([a, [b]]) for a, b in zip(self, extras, strict=True)))

    def is_smooth(self) -> bool:
        return not (self.l1.any() or self.floors[0] == 0)


def elastic_net(l1: float, l2: float, weights: Floats, positive: bool = False) -> Penalty:
    ceilings = np.full(len(weights), np.inf)
    return Penalty(l1 * weights, l2 * weights, 0 * weights if positive else -ceilings, ceilings)


@jit(inline=True)
def best_coefficient(pull: float, curvature: float, l1: float, l2: float, floor: float) -> float:
    """The β that minimises ½ curvature β² - pull β, plus its penalty."""
    if abs(pull) <= l1 or curvature + l2 <= 0:
        return 0.0
    return max((pull - math.copysign(l1, pull)) / (curvature + l2), floor)


@jit(inline=True)
def _outward(pull: float, floor: float) -> float:
    """The part of a pull that the coefficient may follow."""
    return abs(max(pull, floor))


@jit(compact=True)
def duality_gap(
    penalty: Penalty, coefs: Floats, pulls: Floats, squares: Floats, residual: float, total: float
) -> float:
    """A bound on how far ½|r|² plus the penalty is above its minimum.

    `pulls` is Xᵀr, `squares` has each column's sum of squares, `residual` is |r|², and `total` is
    |y|². The dual point is r, shrunk until it is feasible or, if that is better, as it is.
    """
    (l1, l2, floors, ceilings), share, rounding = penalty, 1.0, NEGLIGIBLE**2 * total
    for j in range(len(coefs)):
        pull = _outward(pulls[j] - l2[j] * coefs[j], floors[j])
        if pull * share > l1[j] and l1[j] ** 2 > rounding * squares[j]:
            share = l1[j] / pull
    best = math.inf
    for scale in (share, 1.0):
        gap = 0.5 * (1 - scale) ** 2 * max(residual, 0.0)
        for j in range(len(coefs)):
            coef, pull, stiffness = coefs[j], scale * pulls[j], l2[j]
            term = l1[j] * abs(coef) + (0.5 * l2[j] * coef - pull) * coef
            excess = _outward(pull, floors[j]) - l1[j]
            if l1[j] ** 2 <= rounding * squares[j]:
                stiffness = max(stiffness, LEAST_EIGENVALUE * squares[j])
            if excess > 1e-15 * l1[j]:
                is_capped = ceilings[j] < math.inf
                term += excess * (ceilings[j] if is_capped else excess / (2 * stiffness))
            gap += abs(term)
        best = min(best, gap)
        if scale == 1:
            break
    return best
