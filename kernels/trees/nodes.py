"""Opening a node for the search, and dividing its rows afterwards."""

import math

import numpy as np

from ..primitives import first_bits
from ..runtime import Floats, Indices, jit
from ..simd import (
    bitmask,
    compress,
    convert,
    count_bits,
    fetch,
    iota,
    lane_min,
    lane_sum,
    lanes,
    load,
    load_as,
    minimum,
    put,
    splat,
    store,
    where,
)
from .coding import FIRST_LEVEL, MISSING, Table, about
from .layout import ENTROPY, Node, Sample, Scratch, Targets, whole
from .ranks import HIGHEST, gather_keys, rank_by_bitmap
from .search import Split


@jit(inline=True)
def open_classes(
    targets: Targets,
    sample: Sample,
    start: int,
    size: int,
    boost: float,
    criterion: int,
    classes: Indices,
) -> tuple[Node, float]:
    """Fill `sample`. Return the node, and the score of no split. A pure node has one channel.

    Row 0 of `classes` gets each channel's class. Row 1 is its inverse, and rests at -1.
    """
    totals, n_classes, n_channels = sample.totals, classes.shape[1], 0
    if n_classes == 2:  # Sums in memory would wait for each other.
        first = second = 0.0
        for i in range(size):
            row = fetch(sample.rows, start + i)
            label, weight = fetch(targets.labels, row), boost * fetch(targets.weights, row)
            put(sample.channels, i, label)
            put(sample.amounts, i, weight)
            of_second = weight * label
            first, second = first + (weight - of_second), second + of_second
        n_channels = 1 + (min(first, second) > 0)
        put(totals, 0, first if first else second)
        put(totals, 1, second)
        put(classes, 0, first == 0)
        put(classes, 1, 1)
    else:
        for i in range(size):
            row = fetch(sample.rows, start + i)
            label, weight = fetch(targets.labels, row), boost * fetch(targets.weights, row)
            if fetch(classes, n_classes + label) < 0:
                put(classes, n_classes + label, n_channels)
                put(classes, n_channels, label)
                put(totals, n_channels, 0)
                n_channels += 1
            channel = fetch(classes, n_classes + label)
            put(sample.channels, i, channel)
            put(sample.amounts, i, weight)
            put(totals, channel, fetch(totals, channel) + weight)
    weight = score = 0.0
    for channel in range(n_channels):
        put(classes, n_classes + fetch(classes, channel), -1)
        total = fetch(totals, channel)
        weight += total
        score += total * (math.log(total) if criterion == ENTROPY else total)
    if criterion == ENTROPY:
        score -= weight * math.log(weight)
    else:
        score /= weight
    return Node(start, size, n_channels, weight, weight), score


@jit(inline=True)
def open_outputs(
    targets: Targets, sample: Sample, start: int, size: int, boost: float, means: Floats
) -> Node:
    """Fill `sample` and `means`. A pure node has one channel."""
    amounts, (n_outputs, n_rows) = sample.amounts, targets.outputs.shape
    weight = error = 0.0
    for output in range(n_outputs):
        at = (output + 1) * amounts.shape[1]
        origin = fetch(targets.outputs, output * n_rows + fetch(sample.rows, start))
        weight = shift = total = 0.0
        for i in range(size):
            row = fetch(sample.rows, start + i)
            share = boost * fetch(targets.weights, row)
            offset = fetch(targets.outputs, output * n_rows + row) - origin
            put(amounts, i, share)
            put(amounts, at + i, offset)
            weight, shift = weight + share, shift + share * offset
        shift /= weight
        for i in range(size):
            residual = fetch(amounts, at + i) - shift
            amount = fetch(amounts, i) * residual
            put(amounts, at + i, amount)
            total, error = total + amount, error + amount * residual
        put(means, output, origin + shift)
        put(sample.totals, output + 1, total)
    put(sample.totals, 0, weight)
    return Node(start, size, n_outputs + 1 if error else 1, weight, error)


@jit(inline=True)
def divide_rows(
    sample: Sample, node: Node, split: Split, scratch: Scratch
) -> tuple[int, int, bool]:
    """Put the left rows first, keeping their order.

    Return how many they are, the least key on the right, and whether the right is the heavier.
    """
    rows, keys, waiting = sample.rows, scratch.keys[split.side], scratch.listed
    n_left, n_right, next_key = 0, 0, splat(keys, HIGHEST)
    right_weight = convert(splat(keys, 0), np.float64)
    for at in range(0, node.size, lanes(keys)):
        these, members = load(keys, at), load(rows, node.start + at)
        is_right = (these > split.cut) & (iota(keys) < node.size - at)
        right = bitmask(is_right)
        left = ~right & first_bits(min(node.size - at, lanes(keys)))
        store(rows, node.start + n_left, compress(members, left), node.size - n_left)
        store(waiting, n_right, compress(members, right))
        n_left, n_right = n_left + count_bits(left), n_right + count_bits(right)
        next_key = where(is_right, minimum(next_key, these), next_key)
        right_weight += where(is_right, load_as(right_weight, sample.amounts, at), 0)
    for at in range(0, n_right, lanes(keys)):
        store(rows, node.start + n_left + at, load(waiting, at), n_right - at)
    return n_left, whole(lane_min(next_key)), 2 * lane_sum(right_weight) >= node.weight


@jit(inline=True)
def threshold_between(table: Table, feature: int, last_left: int, first_right: int) -> float:
    """Halfway between the values of two codes, or infinite if one side is all missing."""
    if min(last_left, first_right) == MISSING:
        return math.inf if first_right == MISSING else -math.inf
    first = about(table, feature, FIRST_LEVEL) - 1
    below, above = fetch(table.levels, first + last_left), fetch(table.levels, first + first_right)
    middle: float = below / 2 + above / 2
    return middle if below <= middle < above else below


@jit(compact=True)
def list_categories(
    table: Table,
    feature: int,
    rows: Indices,
    node: Node,
    n_left: int,
    right_is_heavier: bool,
    listing: Indices,
    scratch: Scratch,
) -> bool:
    """List the categories that go where missing values don't. Return whether those go right."""
    keys, missing_right = scratch.keys[0], right_is_heavier
    low, high = gather_keys(table, feature, rows, node.start, node.size, keys)
    for i in range(node.size):
        if fetch(keys, i) == MISSING:
            missing_right = i >= n_left
    keys = keys[:n_left] if missing_right else keys[n_left : node.size]
    put(listing, 0, rank_by_bitmap(keys, len(keys), low, high, scratch) + 1)
    first = about(table, feature, FIRST_LEVEL) - 1
    for i in range(len(keys)):
        put(listing, 1 + fetch(scratch.bins, i), int(fetch(table.levels, first + fetch(keys, i))))
    return missing_right
