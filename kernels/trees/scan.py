"""The best cut of a node's rows, once each has a bin.

Amounts are tallied by channel and bin. Running sums along the bins then give each channel's total
on the left, L, and right, R, of eight cuts at a time. With side weights l and r, a cut scores

    sum(L^2) / l + sum(R^2) / r                          for Gini and squared error
    sum(L log L) - l log l + sum(R log R) - r log r      for entropy

which is the fall in weighted impurity, plus a constant of the node.
"""

import math

import numpy as np

from ..primitives import first_bits
from ..runtime import Floats, Indices, jit
from ..simd import (
    Vector,
    bitmask,
    compress,
    count_bits,
    fetch,
    fma,
    iota,
    lane,
    lane_max,
    lane_min,
    lanes,
    load,
    load_as,
    log,
    maximum,
    put,
    running_sum,
    splat,
    store,
    where,
    zeros,
)
from .layout import ENTROPY, SQUARED_ERROR, Node, Rules, Sample, Scratch

CUTS = 8  # On every CPU, so that sums round alike.
LEAST_SIDE = 2.0**-52  # As a share of the node's weight: a lighter side is lost in rounding.
TINY = 1e-300


@jit(inline=True)
def _add(tally: Floats, at: int, amount: float) -> None:
    put(tally, at, fetch(tally, at) + amount)


@jit(inline=True)
def _tally_row(sample: Sample, i: int, n_outputs: int, tally: Floats, at: int, pitch: int) -> None:
    if n_outputs == 0:
        _add(tally, at + fetch(sample.channels, i) * pitch, fetch(sample.amounts, i))
        return
    for channel in range(n_outputs + 1):
        amount = fetch(sample.amounts, channel * sample.amounts.shape[1] + i)
        _add(tally, at + channel * pitch, amount)


@jit(inline=True)
def _list_rows(bins: Indices, size: int, first: int, stop: int, listed: Indices) -> int:
    """List the rows whose bins lie from `first` to `stop`, and return how many."""
    count = 0
    for at in range(0, size, lanes(bins)):
        these = load(bins, at)
        inside = bitmask((these >= first) & (these < stop)) & first_bits(size - at)
        store(listed, count, compress(iota(bins) + at, inside))
        count += count_bits(inside)
    return count


@jit(inline=True)
def _take(tally: Floats, at: int, carried: Floats, channel: int) -> Vector:
    """A channel's totals up to each of the next cuts. This clears the tally behind it."""
    blank = zeros(np.float64, CUTS)
    sums, before = running_sum(load_as(blank, tally, at)), load_as(blank, carried, channel * CUTS)
    store(tally, at, blank)
    store(carried, channel * CUTS, before + lane(sums, CUTS - 1))
    return before + sums


@jit(inline=True)
def _x_log_x(x: Vector) -> Vector:
    return x * log(maximum(x, TINY))


@jit(inline=True)
def _score_cuts(
    sample: Sample, node: Node, criterion: int, scratch: Scratch, at: int, pitch: int
) -> tuple[Vector, Vector]:
    """The scores of the cuts after eight bins from `at`, and the weights on their left."""
    left_weight = left_sum = right_sum = zeros(np.float64, CUTS)
    for channel in range(node.n_channels):
        left = _take(scratch.tally, at + channel * pitch, scratch.carried, channel)
        right = fetch(sample.totals, channel) - left
        if criterion != SQUARED_ERROR or channel == 0:
            left_weight += left
        if criterion == ENTROPY:
            left_sum += _x_log_x(left) + _x_log_x(right)
        elif criterion != SQUARED_ERROR or channel > 0:
            left_sum, right_sum = fma(left, left, left_sum), fma(right, right, right_sum)
    least = node.weight * LEAST_SIDE
    on_left, on_right = maximum(left_weight, least), maximum(node.weight - left_weight, least)
    if criterion == ENTROPY:
        return left_sum - _x_log_x(on_left) - _x_log_x(on_right), left_weight
    return fma(left_sum, on_right, right_sum * on_left) / (on_left * on_right), left_weight


@jit(inline=True)
def best_cut(
    sample: Sample, node: Node, rules: Rules, bins: Indices, low: int, high: int, scratch: Scratch
) -> tuple[float, int]:
    """The best score, or minus infinity, and the last bin on the left of the first cut with it.

    `low` and `high` are the least and greatest bin. Where a tally of them all would outgrow the
    cache, they are taken a window at a time.
    """
    tally, n_channels, n_outputs = scratch.tally, node.n_channels, len(sample.amounts) - 1
    is_counted = rules.min_samples_leaf > 1  # In one more channel.
    pitch = (high - low + CUTS) & -CUTS | CUTS  # Odd in cache lines, to spread over cache sets.
    if pitch * (n_channels + 1) > len(tally):
        pitch = (len(tally) // (n_channels + 1) - CUTS) & -CUTS | CUTS
    is_plain = pitch > high - low and not is_counted
    blank = zeros(np.float64, CUTS)
    for channel in range(n_channels + 1):
        store(scratch.carried, channel * CUTS, blank)

    best, best_bins, first = splat(blank, -math.inf), blank, low
    while first <= high:
        stop = min(first + pitch, high + 1)
        if is_plain and n_outputs == 0:
            for i in range(node.size):
                _tally_row(sample, i, 0, tally, fetch(bins, i) - first, pitch)
        elif is_plain and n_outputs == 1:
            for i in range(node.size):
                _tally_row(sample, i, 1, tally, fetch(bins, i) - first, pitch)
        else:
            for place in range(_list_rows(bins, node.size, first, stop, scratch.listed)):
                i = fetch(scratch.listed, place)
                _tally_row(sample, i, n_outputs, tally, fetch(bins, i) - first, pitch)
                if is_counted:
                    _add(tally, n_channels * pitch + fetch(bins, i) - first, 1.0)

        for at in range(0, stop - first, CUTS):
            scores, weights = _score_cuts(sample, node, rules.criterion, scratch, at, pitch)
            these = iota(blank) + (first + at)
            is_better = (scores > best) & (these < high)
            if rules.min_weight_leaf > 0:
                least = rules.min_weight_leaf
                is_better &= (weights >= least) & (node.weight - weights >= least)
            if is_counted:
                counts = _take(tally, n_channels * pitch + at, scratch.carried, n_channels)
                fewest = rules.min_samples_leaf
                is_better &= (counts >= fewest) & (counts <= node.size - fewest)
            best, best_bins = where(is_better, scores, best), where(is_better, these, best_bins)
        first = stop
    score = lane_max(best)
    return score, int(lane_min(where(best == score, best_bins, high)))
