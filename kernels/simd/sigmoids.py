"""S-shaped functions of float vectors, good to a few units in the last place."""

from ..runtime import jit
from .arithmetic import fma, where
from .emit import Vector
from .functions import exp


@jit(inline=True)
def logistic(x: Vector) -> Vector:
    return 1 / (1 + exp(-x))


@jit(inline=True)
def tanh(x: Vector) -> Vector:
    # Near zero 1 - exp(-2x) cancels, so Lambert's continued fraction, as one ratio, takes over.
    square, decay = x * x, exp(-2 * abs(x))
    above = abs(x) * fma(fma(square + 378, square, 17325), square, 135135)
    below = fma(fma(fma(square, 28, 3150), square, 62370), square, 135135)
    is_small = square < 0.1
    magnitude = where(is_small, above, 1 - decay) / where(is_small, below, 1 + decay)
    return where(x < 0, -magnitude, magnitude)
