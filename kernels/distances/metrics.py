"""Each metric, once. The same few lines serve matrices and searches, on vectors and on scalars.

`accumulate` folds in one feature, starting from zero, and `finish` turns the total into the
distance. Totals sort as distances do, so searches compare totals and finish only what they keep.

Every metric works from direct differences. Nothing cancels, so data far from the origin needs no
centring, and d(x, y) and d(y, x) are the same bits.
"""

from typing import NamedTuple, Protocol

from ..runtime import strategy
from ..simd import Accumulator, Vector, fma, maximum, sqrt


class Metric(Accumulator, Protocol):
    def finish(self, total: Vector) -> Vector: ...


@strategy
class SquaredEuclidean(NamedTuple):
    def accumulate(self, total: Vector, a: Vector, b: Vector, index: int) -> Vector:
        return fma(a - b, a - b, total)

    def finish(self, total: Vector) -> Vector:
        return total


@strategy
class Euclidean(NamedTuple):
    def accumulate(self, total: Vector, a: Vector, b: Vector, index: int) -> Vector:
        return fma(a - b, a - b, total)

    def finish(self, total: Vector) -> Vector:
        return sqrt(total)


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
