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

type Span = tuple[int, int]


@jit(inline=True)
def pitch_for(n_bins: int) -> int:
    """The step between channels: odd in cache lines, to spread them over the cache's sets."""
    return (n_bins + CUTS - 1) & -CUTS | CUTS


@jit(inline=True)
def add(tally: Floats, at: int, amount: float) -> None:
    put(tally, at, fetch(tally, at) + amount)


@jit(inline=True)
def _tally_row(sample: Sample, i: int, n_outputs: int, tally: Floats, at: int, pitch: int) -> None:
    if n_outputs == 0:
        add(tally, at + fetch(sample.channels, i) * pitch, fetch(sample.amounts, i))
        return
    length = sample.amounts.shape[1]
    add(tally, at, fetch(sample.amounts, i))
    add(tally, at + pitch, fetch(sample.amounts, length + i))
    for channel in range(2, n_outputs + 1):
        add(tally, at + channel * pitch, fetch(sample.amounts, channel * length + i))


@jit(inline=True)
def list_rows(bins: Indices, size: int, first: int, stop: int, listed: Indices) -> int:
    """List the rows whose bins lie from `first` to `stop`, and return how many."""
    count = 0
    for at in range(0, size, lanes(bins)):
        these = load(bins, at)
        inside = bitmask((these >= first) & (these < stop)) & first_bits(size - at)
        store(listed, count, compress(iota(bins) + at, inside))
        count += count_bits(inside)
    return count


@jit(inline=True)
def _allowed_cuts(bins: Indices, size: int, fewest: int, span: Span, counts: Indices) -> Span:
    """The range of the bins after which a cut leaves `fewest` rows on both sides."""
    low, high = span
    for i in range(size):
        put(counts, fetch(bins, i), fetch(counts, fetch(bins, i)) + 1)
    first, stop, on_left, on_right = low - 1, high + 1, 0, 0
    while on_left < fewest:
        first += 1
        on_left += fetch(counts, first)
    while on_right < fewest:
        stop -= 1
        on_right += fetch(counts, stop)
    for at in range(low, high + 1, lanes(counts)):
        store(counts, at, splat(counts, 0))
    return first, stop


@jit(inline=True)
def _take_after(tally: Floats, at: int, before: Vector) -> tuple[Vector, Vector]:
    """The totals up to each of the next cuts, and the last in every lane. This clears the tally."""
    sums = running_sum(load_as(before, tally, at))
    store(tally, at, zeros(np.float64, CUTS))
    return before + sums, before + lane(sums, CUTS - 1)


@jit(inline=True)
def _take(tally: Floats, at: int, carried: Floats, channel: int) -> Vector:
    before = load_as(zeros(np.float64, CUTS), carried, channel * CUTS)
    totals, after = _take_after(tally, at, before)
    store(carried, channel * CUTS, after)
    return totals


@jit(inline=True)
def side_weights(node: Node, left_weight: Vector) -> tuple[Vector, Vector]:
    least = node.weight * LEAST_SIDE
    return maximum(left_weight, least), maximum(node.weight - left_weight, least)


@jit(inline=True)
def _score_squares(node: Node, left_weight: Vector, left_sum: Vector, right_sum: Vector) -> Vector:
    on_left, on_right = side_weights(node, left_weight)
    return fma(left_sum, on_right, right_sum * on_left) / (on_left * on_right)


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
    if criterion != ENTROPY:
        return _score_squares(node, left_weight, left_sum, right_sum), left_weight
    on_left, on_right = side_weights(node, left_weight)
    return left_sum - _x_log_x(on_left) - _x_log_x(on_right), left_weight


@jit(inline=True)
def _first_best(scores: Vector, bins: Vector) -> tuple[float, int]:
    score = lane_max(scores)
    return score, int(lane_min(where(scores == score, bins, math.inf)))


@jit(inline=True)
def _best_of_two_channels(
    sample: Sample, node: Node, tally: Floats, pitch: int, low: int, high: int, allowed: Span
) -> tuple[float, int]:
    """The scan for two classes or one output, with its sums held in registers."""
    before_a = before_b = best_bins = zeros(np.float64, CUTS)
    best, these = splat(best_bins, -math.inf), iota(best_bins) + low
    total_a, total_b = fetch(sample.totals, 0), fetch(sample.totals, 1)
    for at in range(0, high - low + 1, CUTS):
        a, before_a = _take_after(tally, at, before_a)
        b, before_b = _take_after(tally, at + pitch, before_b)
        weights, left_sum, right_sum = a, b * b, (total_b - b) * (total_b - b)
        if len(sample.amounts) == 1:
            weights, left_sum = a + b, fma(a, a, left_sum)
            right_sum = fma(total_a - a, total_a - a, right_sum)
        is_allowed = (these >= allowed[0]) & (these < allowed[1])
        scores = where(is_allowed, _score_squares(node, weights, left_sum, right_sum), -math.inf)
        best, best_bins = maximum(scores, best), where(scores > best, these, best_bins)
        these += CUTS
    return _first_best(best, best_bins)


@jit(inline=True)
def best_cut(
    sample: Sample, node: Node, rules: Rules, bins: Indices, low: int, high: int, scratch: Scratch
) -> tuple[float, int]:
    """The best score, or minus infinity, and the last bin on the left of the first cut with it.

    `low` and `high` are the least and greatest bin. Where a tally of them all would outgrow the
    cache, they are taken a window at a time.
    """
    tally, n_channels, n_outputs = scratch.tally, node.n_channels, len(sample.amounts) - 1
    allowed = low, high
    if rules.min_samples_leaf > 1:
        allowed = _allowed_cuts(bins, node.size, rules.min_samples_leaf, allowed, scratch.counts)
        if allowed[0] >= allowed[1]:
            return -math.inf, low
    pitch = pitch_for(high - low + 1)
    if pitch * n_channels > len(tally):
        pitch = pitch_for(len(tally) // n_channels - 2 * CUTS)
    is_tallied = pitch > high - low and n_outputs <= 1
    if is_tallied and n_outputs == 0:
        for i in range(node.size):
            _tally_row(sample, i, 0, tally, fetch(bins, i) - low, pitch)
    elif is_tallied:
        for i in range(node.size):
            _tally_row(sample, i, 1, tally, fetch(bins, i) - low, pitch)
    if is_tallied and n_channels == 2 and rules.criterion != ENTROPY and not rules.min_weight_leaf:
        return _best_of_two_channels(sample, node, tally, pitch, low, high, allowed)

    blank = zeros(np.float64, CUTS)
    for channel in range(n_channels):
        store(scratch.carried, channel * CUTS, blank)
    best, best_bins, first = splat(blank, -math.inf), blank, low
    while first <= high:
        stop = min(first + pitch, high + 1)
        if not is_tallied:
            for place in range(list_rows(bins, node.size, first, stop, scratch.listed)):
                i = fetch(scratch.listed, place)
                _tally_row(sample, i, n_outputs, tally, fetch(bins, i) - first, pitch)
        for at in range(0, stop - first, CUTS):
            scores, weights = _score_cuts(sample, node, rules.criterion, scratch, at, pitch)
            these = iota(blank) + (first + at)
            is_allowed = (these >= allowed[0]) & (these < allowed[1])
            if rules.min_weight_leaf > 0:
                least = rules.min_weight_leaf
                is_allowed &= (weights >= least) & (node.weight - weights >= least)
            scores = where(is_allowed, scores, -math.inf)
            best, best_bins = maximum(scores, best), where(scores > best, these, best_bins)
        first = stop
    return _first_best(best, best_bins)
