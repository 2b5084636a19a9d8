"""Elementary functions of float vectors, good to a few units in the last place."""

import math

from ..runtime import jit
from .arithmetic import fma, maximum, minimum, sqrt, where
from .emit import Vector
from .lanes import convert, fraction_bits, from_bits, splat, to_bits

# ln 2 in two parts. The first has nine bits, so its product with an exponent is exact.
LN2_HIGH, LN2_LOW = 0.693359375, -2.121944400546905827679e-4

# Taylor coefficients, highest power first, of exp(r) in r and of (2 atanh(s) - 2 s) / s^3 in s^2.
EXP_DOUBLE = tuple(1 / math.factorial(power) for power in range(13, -1, -1))
EXP_SINGLE = EXP_DOUBLE[-8:]
LOG_DOUBLE = tuple(2 / power for power in range(21, 1, -2))
LOG_SINGLE = LOG_DOUBLE[-4:]
# Of asin(x) / x, in x^2.
ASIN = tuple(math.comb(2 * n, n) / (4**n * (2 * n + 1)) for n in range(23, -1, -1))


@jit(inline=True)
def polynomial(x: Vector, coefficients: tuple[float, ...]) -> Vector:
    """Horner's rule, highest power first."""
    total = splat(x, coefficients[0])
    for coefficient in coefficients[1:]:
        total = fma(total, x, coefficient)
    return total


@jit(inline=True)
def exp(x: Vector) -> Vector:
    """e to the x. Results below the least normal number are 0, because denormals stall the CPU."""
    single = fraction_bits(x) == 23
    bias = 127 if single else 1023
    lowest = (1.001 - bias) * math.log(2)
    inside = maximum(lowest, minimum((bias + 1.25) * math.log(2), x))
    # Adding this rounds to a whole number, which then sits in the low bits of the sum.
    rounder = 1.5 * (1 << fraction_bits(x))
    rounded = fma(inside, 1 / math.log(2), rounder)
    exponent = rounded - rounder
    rest = fma(exponent, -LN2_LOW, fma(exponent, -LN2_HIGH, inside))
    series = polynomial(rest, EXP_SINGLE) if single else polynomial(rest, EXP_DOUBLE)
    # The top exponent is one more than a float can hold, so apply its last doubling apart.
    is_positive = exponent > 0
    biased = to_bits(where(is_positive, rounded - 1, rounded)) + bias
    power = from_bits(x, biased << fraction_bits(x))
    return where(x < lowest, 0, where(is_positive, series + series, series) * power)


@jit(inline=True)
def log(x: Vector) -> Vector:
    """The natural logarithm: minus infinity at 0, and NaN below."""
    bits = fraction_bits(x)
    single = bits == 23
    is_denormal = x < (2.0**-126 if single else 2.0**-1022)
    pattern = to_bits(where(is_denormal, x * (1 << bits), x))
    # Split x into a power of two and a fraction between the square roots of 1/2 and 2.
    whole = (pattern - to_bits(splat(x, math.sqrt(0.5)))) >> bits
    fraction = from_bits(x, pattern - (whole << bits))
    exponent = convert(whole, x) - where(is_denormal, splat(x, bits), 0)
    s = (fraction - 1) / (fraction + 1)
    series = polynomial(s * s, LOG_SINGLE) if single else polynomial(s * s, LOG_DOUBLE)
    result = fma(exponent, LN2_HIGH, fma(exponent, LN2_LOW, fma(s * s * s, series, s + s)))
    special = where(x == 0, -math.inf, where(x < 0, math.nan, x))
    return where((x > 0) & (x < math.inf), result, special)


@jit(inline=True)
def asin(x: Vector) -> Vector:
    """The arcsine, for x from 0 to 1."""
    # Above 1/2 the series is slow, so use asin(x) = pi / 2 - 2 asin(sqrt((1 - x) / 2)).
    is_large = x > 0.5
    small = where(is_large, sqrt(0.5 - 0.5 * x), x)
    angle = small * polynomial(small * small, ASIN)
    return where(is_large, fma(angle, -2, math.pi / 2), angle)
