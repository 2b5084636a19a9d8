"""Kernel functions, in the form of metrics: the tile accumulates, and `finish` gives the value."""

from typing import NamedTuple

from ..distances import InnerProduct, SquaredEuclidean
from ..runtime import strategy
from ..simd import Vector, exp, splat, tanh

SQUARES, PRODUCTS = SquaredEuclidean(), InnerProduct()


@strategy
class Gaussian(NamedTuple):
    """From direct differences, so data far from the origin loses nothing."""

    gamma: float

    def accumulate(self, total: Vector, a: Vector, b: Vector, index: int) -> Vector:
        return SQUARES.accumulate(total, a, b, index)

    def finish(self, total: Vector) -> Vector:
        return exp(total * -self.gamma)


@strategy
class Polynomial(NamedTuple):
    gamma: float
    offset: float
    degree: int

    def accumulate(self, total: Vector, a: Vector, b: Vector, index: int) -> Vector:
        return PRODUCTS.accumulate(total, a, b, index)

    def finish(self, total: Vector) -> Vector:
        base, power, bits = total * self.gamma + self.offset, splat(total, 1), self.degree
        while bits:
            if bits & 1:
                power *= base
            base *= base
            bits >>= 1
        return power


@strategy
class Sigmoid(NamedTuple):
    gamma: float
    offset: float

    def accumulate(self, total: Vector, a: Vector, b: Vector, index: int) -> Vector:
        return PRODUCTS.accumulate(total, a, b, index)

    def finish(self, total: Vector) -> Vector:
        return tanh(total * self.gamma + self.offset)
