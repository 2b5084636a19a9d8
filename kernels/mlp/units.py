"""What hidden units do to their sums: activations, their slopes, and dropout."""

import numpy as np

from ..runtime import Floats, jit
from ..simd import Vector, convert, iota, lanes, load, logistic, maximum, splat, store, tanh, where

IDENTITY, RELU, LOGISTIC, TANH = range(4)
ACTIVATIONS = {"identity": IDENTITY, "relu": RELU, "logistic": LOGISTIC, "tanh": TANH}


@jit(compact=True)
def activate(activation: int, values: Floats, count: int) -> None:
    """Apply the activation to the first `count` values, a whole number of registers."""
    if activation == RELU:
        for at in range(0, count, lanes(values)):
            store(values, at, maximum(0, load(values, at)))
    elif activation == LOGISTIC:
        for at in range(0, count, lanes(values)):
            store(values, at, logistic(load(values, at)))
    elif activation == TANH:
        for at in range(0, count, lanes(values)):
            store(values, at, tanh(load(values, at)))


@jit(inline=True)
def fill_slopes(activation: int, outputs: Floats, count: int, slopes: Floats) -> None:
    """The derivative of each unit, which its output determines."""
    for at in range(0, count, lanes(outputs)):
        output, slope = load(outputs, at), splat(outputs, 1)
        if activation == RELU:
            slope = where(output > 0, slope, 0)
        elif activation == LOGISTIC:
            slope = output * (1 - output)
        elif activation == TANH:
            slope = 1 - output * output
        store(slopes, at, slope)


@jit(inline=True)
def _scramble(bits: Vector) -> Vector:
    """MurmurHash3's finaliser, on 32-bit lanes."""
    bits = (bits ^ (bits >> 16)) * 0x85EBCA6B
    bits = (bits ^ (bits >> 13)) * 0xC2B2AE35
    return bits ^ (bits >> 16)


@jit(inline=True)
def drop_out(
    rate: float, seed: int, first: int, n_rows: int, outputs: Floats, slopes: Floats
) -> None:
    """Silence units with chance `rate`, and scale the rest up to keep the mean.

    A unit's fate is a hash of the seed, its number and its row's number, which counts from `first`.
    It is therefore the same on any thread and at any vector width.
    """
    step, units = outputs.shape[1], convert(iota(outputs), np.uint32)
    threshold, gain = int(rate * 2.0**32), splat(outputs, 1 / (1 - rate))
    for row in range(n_rows):
        key = _scramble(_scramble(splat(units, first + row)) ^ seed)
        for unit in range(0, step, lanes(outputs)):
            factor = where(_scramble(key ^ (units + unit) * 0x9E3779B9) < threshold, 0, gain)
            at = row * step + unit
            store(outputs, at, load(outputs, at) * factor)
            store(slopes, at, load(slopes, at) * factor)
