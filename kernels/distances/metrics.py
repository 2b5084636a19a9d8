"""Each metric, once. The same few lines serve matrices, brute force and the tree.

`accumulate` folds in one feature, starting from zero, and `finish` turns the total into the
distance. Totals sort as distances do, so searches compare totals and finish only what they keep.

Every metric works from direct differences. Nothing cancels, so data far from the origin needs no
centring, and d(x, y) and d(y, x) are the same bits.
"""

from typing import NamedTuple, Protocol

import numpy as np

from ..runtime import Floats, readonly, strategy
from ..simd import (
    Accumulator,
    Vector,
    asin,
    exp,
    fetch,
    fma,
    log,
    maximum,
    minimum,
    splat,
    sqrt,
    where,
)


class Metric(Accumulator, Protocol):
    def finish(self, total: Vector) -> Vector: ...


@strategy
class SquaredEuclidean(NamedTuple):
    def accumulate(self, total: Vector, a: Vector, b: Vector, index: int) -> Vector:
        return fma(a - b, a - b, total)

    def finish(self, total: Vector) -> Vector:
        return total


SQUARES = SquaredEuclidean()


@strategy
class Euclidean(NamedTuple):
    def accumulate(self, total: Vector, a: Vector, b: Vector, index: int) -> Vector:
        return SQUARES.accumulate(total, a, b, index)

    def finish(self, total: Vector) -> Vector:
        return sqrt(total)


@strategy
class Cosine(NamedTuple):
    """Between unit vectors, 1 - cos is half the squared chord, which is exact at small angles."""

    def accumulate(self, total: Vector, a: Vector, b: Vector, index: int) -> Vector:
        return SQUARES.accumulate(total, a, b, index)

    def finish(self, total: Vector) -> Vector:
        return minimum(0.5 * total, 2)


@strategy
class Arc(NamedTuple):
    """The angle between unit vectors, from their chord."""

    def accumulate(self, total: Vector, a: Vector, b: Vector, index: int) -> Vector:
        return SQUARES.accumulate(total, a, b, index)

    def finish(self, total: Vector) -> Vector:
        return 2 * asin(minimum(0.5 * sqrt(total), 1))


@strategy
class Manhattan(NamedTuple):
    def accumulate(self, total: Vector, a: Vector, b: Vector, index: int) -> Vector:
        return total + abs(a - b)

    def finish(self, total: Vector) -> Vector:
        return total


@strategy
class Chebyshev(NamedTuple):
    def accumulate(self, total: Vector, a: Vector, b: Vector, index: int) -> Vector:
        return maximum(total, abs(a - b))

    def finish(self, total: Vector) -> Vector:
        return total


@strategy
class WholeMinkowski(NamedTuple):
    """For whole p from 3 to 7. Multiplying out is fast, and keeps the ties of a lattice."""

    p: int

    def accumulate(self, total: Vector, a: Vector, b: Vector, index: int) -> Vector:
        gap = abs(a - b)
        square = gap * gap
        low = where(self.p & 1 > 0, gap, 1) * where(self.p & 2 > 0, square, 1)
        return fma(low, where(self.p & 4 > 0, square * square, 1), total)

    def finish(self, total: Vector) -> Vector:
        return exp(log(total) * (1 / self.p))


@strategy
class Minkowski(NamedTuple):
    """For any p. As in `hypot`, the total is the norm so far, so that no power overflows."""

    p: float

    def accumulate(self, total: Vector, a: Vector, b: Vector, index: int) -> Vector:
        large, small = maximum(total, abs(a - b)), minimum(total, abs(a - b))
        growth = exp(log(1 + exp(log(small / large) * self.p)) * (1 / self.p))
        return where(small > 0, large * growth, large)

    def finish(self, total: Vector) -> Vector:
        return total


@strategy
class Hamming(NamedTuple):
    weights: Floats
    total_weight: float

    def accumulate(self, total: Vector, a: Vector, b: Vector, index: int) -> Vector:
        return where(a != b, total + fetch(self.weights, index), total)

    def finish(self, total: Vector) -> Vector:
        return total / self.total_weight


@strategy
class Scaled(NamedTuple):
    """A metric on differences stretched feature by feature, with its distances times `factor`."""

    metric: Metric
    scales: Floats
    factor: float

    def accumulate(self, total: Vector, a: Vector, b: Vector, index: int) -> Vector:
        gap = (a - b) * fetch(self.scales, index)
        return self.metric.accumulate(total, gap, splat(gap, 0), index)

    def finish(self, total: Vector) -> Vector:
        return self.metric.finish(total) * self.factor


@strategy
class InnerProduct(NamedTuple):
    """No distance: it makes `pairwise` a matrix product in which equal rows give equal bits."""

    def accumulate(self, total: Vector, a: Vector, b: Vector, index: int) -> Vector:
        return fma(a, b, total)

    def finish(self, total: Vector) -> Vector:
        return total


def unscaled(metric: Metric) -> Metric:
    return metric.metric if isinstance(metric, Scaled) else metric


def feature_scales(metric: Metric, n_features: int) -> Floats:
    return metric.scales if isinstance(metric, Scaled) else readonly(np.ones(n_features))


def sums_squares(metric: Metric) -> bool:
    """Whether the total is a squared Euclidean distance, after `feature_scales`."""
    return isinstance(unscaled(metric), SquaredEuclidean | Euclidean | Cosine | Arc)
