"""Passes over whole vectors of values. Each is serial, so its sums have one order."""

import math

from ..runtime import Floats, jit
from ..simd import (
    fetch,
    fma,
    lane_max,
    lane_min,
    lane_sum,
    lanes,
    load,
    load_as,
    maximum,
    minimum,
    registers,
    splat,
    store,
)


@jit
def extremes(values: Floats) -> tuple[float, float]:
    lows = highs = splat(values, values[0])
    whole = len(values) - len(values) % lanes(values)
    for at in range(0, whole, lanes(values)):
        lows, highs = minimum(load(values, at), lows), maximum(load(values, at), highs)
    for at in range(whole, len(values)):
        lows, highs = minimum(lows, fetch(values, at)), maximum(highs, fetch(values, at))
    return lane_min(lows), lane_max(highs)


@jit
def replace(old: Floats, new: Floats, centre: bool) -> tuple[float, float, float]:
    """Copy `new`, less its midrange if `centre`. Return that, the largest rise and magnitude."""
    low, high = extremes(new)
    shift = (low + high) / 2 if centre else 0.0
    rises, whole = splat(old, -math.inf), len(old) - len(old) % lanes(old)
    for at in range(0, whole, lanes(old)):
        shifted = load(new, at) - shift
        rises = maximum(shifted - load(old, at), rises)
        store(old, at, shifted)
    for at in range(whole, len(old)):
        rises = maximum(rises, new[at] - shift - old[at])
        old[at] = new[at] - shift
    return shift, lane_max(rises), max(shift - low, high - shift)


@jit
def dot(a: Floats, b: Floats) -> float:
    sums = registers(a, 2)
    for at in range(0, len(a), lanes(sums)):
        sums = fma(load_as(sums, a, at, len(a) - at), load_as(sums, b, at, len(a) - at), sums)
    return float(lane_sum(sums))


@jit
def combine(a: Floats, factor: float, b: Floats, out: Floats) -> float:
    """Set `out`, which may be either input, to `a + factor * b`. Return its largest magnitude."""
    largest, whole = splat(a, 0), len(a) - len(a) % lanes(a)
    for at in range(0, whole, lanes(a)):
        mixed = fma(load(b, at), factor, load(a, at))
        largest = maximum(largest, abs(mixed))
        store(out, at, mixed)
    mixed = fma(load(b, whole, len(a) - whole), factor, load(a, whole, len(a) - whole))
    store(out, whole, mixed, len(a) - whole)
    return float(lane_max(maximum(largest, abs(mixed))))
