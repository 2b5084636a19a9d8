"""Ruling out most cuts of a large node from a coarse histogram, with no loss of exactness.

Let D be the sums of the weighted residuals left of a cut, where a row's residual is its output less
the mean or, for Gini, its class indicators less the class shares. With side weights l and r of
total W, the cut gains |D|^2 W / (l r). Within a bucket, each entry of D rises and falls by known
totals, in an unknown order, which bounds the gain. A bucket whose bound is below the gain at some
bucket's edge cannot hold the best cut, so its rows need not be ranked.
"""

import math

import numpy as np

from ..primitives import first_bits
from ..runtime import Floats, Indices, jit
from ..simd import (
    bitmask,
    count_bits,
    fetch,
    iota,
    lane,
    lane_max,
    lanes,
    load,
    load_as,
    maximum,
    minimum,
    put,
    running_sum,
    splat,
    sqrt,
    store,
    where,
    zeros,
)
from .layout import ENTROPY, Node, Rules, Sample, Scratch
from .scan import CUTS, Span, add, list_rows, pitch_for, side_weights

FEWEST_ROWS, FEWEST_KEYS = 400, 2048
ROWS_PER_BUCKET, MOST_BUCKETS = 12, 2048
MARGIN = 1e-9  # Of the node's scale: far above the rounding of a bound.


@jit(inline=True)
def can_screen(sample: Sample, node: Node, rules: Rules) -> bool:
    is_quadratic = rules.criterion != ENTROPY and len(sample.amounts) <= 2
    return is_quadratic and node.size >= FEWEST_ROWS + 8 * (
        node.n_channels + rules.min_samples_leaf
    )


@jit(inline=True)
def extremes(sample: Sample, node: Node, rules: Rules) -> tuple[float, float]:
    """The longest residual, and a weight that makes a side large enough whatever its rows."""
    heaviest = longest = splat(sample.amounts, 0)
    for at in range(0, node.size, lanes(longest)):
        weights = load(sample.amounts, at, node.size - at)
        heaviest = maximum(weights, heaviest)
        if len(sample.amounts) > 1:
            amounts = load(sample.amounts, sample.amounts.shape[1] + at, node.size - at)
            longest = maximum(abs(amounts) / weights, longest)
    enough = max(rules.min_weight_leaf, (rules.min_samples_leaf - 1) * lane_max(heaviest))
    residual = lane_max(longest) if len(sample.amounts) > 1 else math.sqrt(2)
    return residual, enough + MARGIN * node.weight


@jit(inline=True)
def _tally_buckets(
    sample: Sample, size: int, keys: Indices, low: int, shift: int, tally: Floats, pitch: int
) -> None:
    """In regression, positive and negative residuals go to channels 1 and 2."""
    amounts, length = sample.amounts, sample.amounts.shape[1]
    if len(amounts) == 1:
        for i in range(size):
            bucket = fetch(keys, i) - low >> shift
            add(tally, bucket + fetch(sample.channels, i) * pitch, fetch(amounts, i))
        return
    for i in range(size):
        bucket, amount = fetch(keys, i) - low >> shift, fetch(amounts, length + i)
        add(tally, bucket, fetch(amounts, i))
        add(tally, bucket + (pitch << (amount < 0)), amount)


@jit(inline=True)
def _bound_buckets(
    sample: Sample,
    node: Node,
    limits: tuple[float, float],
    count: int,
    pitch: int,
    scratch: Scratch,
) -> tuple[float, float]:
    """Put each bucket's bound in `shares`. Return the best gain at an edge, and the top bound."""
    tally, is_gini, (residual, enough) = scratch.tally, len(sample.amounts) == 1, limits
    blank = before = reached = highest = zeros(np.float64, CUTS)
    n_sums = node.n_channels if is_gini else 1
    for channel in range(n_sums):
        store(scratch.carried, channel * CUTS, blank)
    for at in range(0, count, CUTS):
        inside = at_edge = at_most = blank
        for channel in range(n_sums):
            inside += load_as(blank, tally, at + channel * pitch)
        for channel in range(n_sums):
            if is_gini:
                own = load_as(blank, tally, at + channel * pitch)
                share = fetch(sample.totals, channel) / node.weight
                rise, fall = own * (1 - share), (inside - own) * share
            else:
                rise, fall = (
                    load_as(blank, tally, at + pitch),
                    -load_as(blank, tally, at + 2 * pitch),
                )
            sums = running_sum(rise - fall) + fetch(scratch.carried, channel * CUTS)
            put(scratch.carried, channel * CUTS, lane(sums, CUTS - 1))
            furthest = maximum(sums + fall, rise - sums)
            at_edge, at_most = at_edge + sums * sums, at_most + furthest * furthest
        weights = before + running_sum(inside)
        before = splat(blank, lane(weights, CUTS - 1))
        left, right = side_weights(node, weights)
        first_left, first_right = side_weights(node, weights - inside)
        is_cut = (minimum(left, right) > enough) & (iota(blank) < count - at)
        gains = where(is_cut, at_edge * node.weight / (left * right), 0)
        # Near either end l r vanishes, but |D| is at most the lighter side times `residual`.
        bounds = node.weight * minimum(
            at_most / minimum(left * right, first_left * first_right),
            sqrt(at_most) * residual / maximum(first_left, right),
        )
        bounds, reached = maximum(bounds, gains), maximum(gains, reached)
        store(scratch.shares, at, bounds)
        highest = where(iota(blank) < count - at, maximum(bounds, highest), highest)
    return lane_max(reached), lane_max(highest)


@jit(inline=True)
def blank_rows(node: Node, key: int, start: int, stop: int, scratch: Scratch) -> None:
    """Give some of the few rows one key, no weight, and each channel in turn."""
    amounts = scratch.few_amounts
    for i in range(start, stop):
        put(scratch.few_keys, i, key)
        put(scratch.few_channels, i, min(i - start, node.n_channels - 1))
        for row in range(len(amounts)):
            put(amounts, row * amounts.shape[1] + i, 0)


@jit(inline=True)
def _stand_in(
    node: Node, buckets: Span, pitch: int, key: int, n_rows: int, at: int, scratch: Scratch
) -> int:
    """Add rows of one key, from `at`, that weigh what some buckets do. Return where they end."""
    amounts, tally = scratch.few_amounts, scratch.tally
    is_gini, stop = len(amounts) == 1, at + n_rows
    blank_rows(node, key, at, stop, scratch)
    for channel in range(node.n_channels + (not is_gini) if n_rows else 0):
        total = 0.0
        for bucket in range(buckets[0], buckets[1]):
            total += fetch(tally, channel * pitch + bucket)
        add(amounts, at + (channel if is_gini else min(channel, 1) * amounts.shape[1]), total)
    return stop


@jit(inline=True)
def copy_rows(sample: Sample, listed: Indices, count: int, scratch: Scratch) -> None:
    """Start the few rows with the channels and amounts of those that are listed."""
    amounts, few = sample.amounts, scratch.few_amounts
    for place in range(count):
        i = fetch(listed, place)
        put(scratch.few_channels, place, fetch(sample.channels, i))
        for row in range(len(amounts)):
            put(few, row * few.shape[1] + place, fetch(amounts, row * amounts.shape[1] + i))


@jit(inline=True)
def _count_below(keys: Indices, size: int, key: int) -> int:
    count = 0
    for at in range(0, size, lanes(keys)):
        count += count_bits(bitmask(load(keys, at) < key) & first_bits(size - at))
    return count


@jit(compact=True)
def screen(
    sample: Sample,
    node: Node,
    rules: Rules,
    limits: tuple[float, float],
    keys: Indices,
    span: Span,
    to_beat: float,
    scratch: Scratch,
) -> tuple[int, int, int]:
    """Put in the scratch a few rows with the same best cut. Return how many, and their keys' span.

    That is none if no cut can score `to_beat`, and the node's size if the few would be too many.
    """
    low, high = span
    size, tally, is_gini = node.size, scratch.tally, len(sample.amounts) == 1
    n_tallied, shift = node.n_channels + (not is_gini), 1
    most = min(min(size, high - low) // ROWS_PER_BUCKET, MOST_BUCKETS, len(tally) // n_tallied - 16)
    while high - low >> shift >= most:
        shift += 1
    count = (high - low >> shift) + 1
    pitch = pitch_for(count)
    _tally_buckets(sample, size, keys, low, shift, tally, pitch)
    reached, highest = _bound_buckets(sample, node, limits, count, pitch, scratch)
    for channel in range(node.n_channels if is_gini else 0):
        to_beat -= fetch(sample.totals, channel) ** 2 / node.weight

    n_few, margin = 0, MARGIN * node.scale
    if highest + margin >= to_beat:
        first, stop = 0, count
        while fetch(scratch.shares, first) + margin < reached:
            first += 1
        while fetch(scratch.shares, stop - 1) + margin < reached:
            stop -= 1
        first_key, stop_key = low + (first << shift), min(low + (stop << shift), high + 1)
        n_few = size
        if 2 * (stop - first) <= count:
            n_listed = list_rows(keys, size, first_key, stop_key, scratch.listed)
            n_below = _count_below(keys, size, first_key)
            n_above, n_each = (
                size - n_listed - n_below,
                max(node.n_channels, rules.min_samples_leaf),
            )
            # Stand-ins are as many as the rules need, so they must stand for as many rows.
            fewest = rules.min_samples_leaf
            if 2 * n_listed <= size and not (0 < n_below < fewest or 0 < n_above < fewest):
                low, high = first_key - 1 if n_below else low, stop_key if n_above else high
                copy_rows(sample, scratch.listed, n_listed, scratch)
                for place in range(n_listed):
                    put(scratch.few_keys, place, fetch(keys, fetch(scratch.listed, place)))
                n_few = _stand_in(
                    node, (0, first), pitch, low, n_each * (n_below > 0), n_listed, scratch
                )
                n_few = _stand_in(
                    node, (stop, count), pitch, high, n_each * (n_above > 0), n_few, scratch
                )
    for at in range(0, n_tallied * pitch, CUTS):
        store(tally, at, zeros(np.float64, CUTS))
    return n_few, low, high
