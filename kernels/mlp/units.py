"""What hidden units do to their sums: activations, their slopes, and dropout."""

import functools
from typing import NamedTuple

import numpy as np

from ..runtime import Floats, jit, strategy
from ..simd import (
    TILE_REGISTERS,
    Vector,
    convert,
    fma,
    iota,
    lanes,
    load,
    load_as,
    logistic,
    maximum,
    registers,
    splat,
    store,
    tanh,
    where,
)

IDENTITY, RELU, LOGISTIC, TANH = range(4)
ACTIVATIONS = {"identity": IDENTITY, "relu": RELU, "logistic": LOGISTIC, "tanh": TANH}


@jit(inline=True)
def activate(activation: int, values: Floats, count: int) -> None:
    """Apply the activation to the first `count` values."""
    like = registers(values, TILE_REGISTERS)  # One register at a time would wait on latency.
    for at in range(0, count, lanes(like)):
        x = load_as(like, values, at, count - at)
        if activation == RELU:
            x = maximum(0, x)
        elif activation == LOGISTIC:
            x = logistic(x)
        elif activation == TANH:
            x = tanh(x)
        if at + lanes(like) <= count:
            store(values, at, x)
        else:
            store(values, at, x, count - at)


class Slope(NamedTuple):
    """Every activation's derivative is a quadratic in its output, except perhaps at zero."""

    constant: float = 1.0
    linear: float = 0.0
    quadratic: float = 0.0
    at_zero: float = 1.0


NO_SLOPE = Slope()


@jit(inline=True)
def slope_of(activation: int, dropout: float) -> Slope:
    """Dropout divides an output by the share kept, or leaves a zero that passes nothing back."""
    kept = 1 - dropout
    at_zero = 0.0 if activation == RELU or dropout > 0 else 1.0
    if activation == LOGISTIC:
        return Slope(0.0, 1.0, -kept, 0.0)
    return Slope(1 / kept, 0.0, -kept if activation == TANH else 0.0, at_zero)


@jit(inline=True)
def slope_at(slope: Slope, output: Vector) -> Vector:
    value = fma(fma(output, slope.quadratic, slope.linear), output, slope.constant)
    return where(output == 0, slope.at_zero, value)


@jit(inline=True)
def _scramble(bits: Vector) -> Vector:
    """MurmurHash3's finaliser, on 32-bit lanes."""
    bits = (bits ^ (bits >> 16)) * 0x85EBCA6B
    bits = (bits ^ (bits >> 13)) * 0xC2B2AE35
    return bits ^ (bits >> 16)


@jit(inline=True)
def drop_out(rate: float, key: tuple[int, int, int], n_rows: int, outputs: Floats) -> None:
    """Silence units with chance `rate`, and scale the rest up to keep the mean.

    A unit's fate is a hash of the seed, the step, its row of the batch (counting from `first`) and
    its own number. It is therefore the same on any thread and at any vector width.
    """
    seed, step, first = key
    width, units = outputs.shape[1], convert(iota(outputs), np.uint32)
    threshold, gain = np.int64(rate * 2.0**32), 1 / (1 - rate)
    batch_key = _scramble(_scramble(splat(units, seed)) + step)
    for row in range(n_rows):
        row_key = _scramble(batch_key + (first + row))
        for unit in range(0, width, lanes(outputs)):
            is_silent = _scramble(row_key ^ (units + unit) * 0x9E3779B9) < threshold
            at = row * width + unit
            store(outputs, at, where(is_silent, 0, load(outputs, at) * gain))


@strategy
class Units(NamedTuple):
    """Hidden units of any kind."""

    activation: int

    def apply(self, sums: Floats, count: int) -> None:
        activate(self.activation, sums, count)

    def silence(self, rate: float, key: tuple[int, int, int], n_rows: int, outputs: Floats) -> None:
        if rate > 0:
            drop_out(rate, key, n_rows, outputs)


@strategy
class PlainRectifiers(NamedTuple):
    """The default, ReLU without dropout, whose first call need not compile the rest."""

    activation: int = RELU

    def apply(self, sums: Floats, count: int) -> None:
        for at in range(0, count, lanes(sums)):
            store(sums, at, maximum(0, load(sums, at)))

    def silence(self, rate: float, key: tuple[int, int, int], n_rows: int, outputs: Floats) -> None:
        pass


type HiddenUnits = Units | PlainRectifiers


@functools.cache
def hidden_units(activation: int, has_dropout: bool = False) -> HiddenUnits:
    return PlainRectifiers() if activation == RELU and not has_dropout else Units(activation)
