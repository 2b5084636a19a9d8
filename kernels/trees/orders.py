"""Putting rows in an order that can be cut, where a feature has missing values or categories.

Missing values are tried above all others and then below. Categories, of which missing is one, are
sorted by their mean target, which holds the best split for one output or two classes (Breiman et
al., 1984). With more of either, every subset of a few categories is tried; many categories are
sorted by each output or class in turn.
"""

from ..runtime import Floats, Indices, jit
from ..simd import fetch, put
from .coding import MISSING
from .layout import Node, Sample, Scratch
from .ranks import rank_by_bitmap

FEW_CATEGORIES = 5
MOST_ORDERS = 32


@jit(compact=True)
def place_missing(keys: Indices, size: int, high: int, is_above: bool) -> tuple[int, int]:
    """Move missing keys to just above or below the rest. Return the least and greatest key."""
    low = high
    for i in range(size):
        low = min(low, fetch(keys, i) if fetch(keys, i) != MISSING else high)
    place = high + 1 if is_above else low - 1
    for i in range(size):
        put(keys, i, fetch(keys, i) if fetch(keys, i) != MISSING else place)
    return min(low, place), max(high, place)


@jit(inline=True)
def _sort_by(values: Floats, count: int, order: Indices) -> None:
    """Shell's sort of the positions up to `count`."""
    for i in range(count):
        put(order, i, i)
    gap = count
    while gap > 1:
        gap = gap * 4 // 9 | 1 if gap > 12 else 1
        for i in range(gap, count):
            moved, at = fetch(order, i), i
            while at >= gap and fetch(values, fetch(order, at - gap)) > fetch(values, moved):
                put(order, at, fetch(order, at - gap))
                at -= gap
            put(order, at, moved)


@jit(compact=True)
def order_categories(
    sample: Sample, node: Node, keys: Indices, low: int, high: int, attempt: int, scratch: Scratch
) -> tuple[int, int]:
    """Replace each key by its category's place, from 0, in one of the orders worth trying.

    Return the greatest key, and the number of such orders.
    """
    count = rank_by_bitmap(keys, node.size, low, high, scratch) + 1
    groups, shares, n_outputs = scratch.bins, scratch.shares, len(sample.amounts) - 1
    n_orders = n_outputs or (1 if node.n_channels == 2 else node.n_channels)
    if n_orders > 1 and count <= FEW_CATEGORIES:
        for i in range(node.size):
            put(keys, i, (attempt + 1) >> fetch(groups, i) & 1)
        return 1, (1 << count - 1) - 1

    for group in range(2 * count):
        put(shares, group, 0)
    for i in range(node.size):
        group, weight = fetch(groups, i), fetch(sample.amounts, i)
        if n_outputs:
            amount = fetch(sample.amounts, (attempt + 1) * sample.amounts.shape[1] + i)
        else:
            amount = weight * (fetch(sample.channels, i) == attempt)
        put(shares, group, fetch(shares, group) + amount)
        put(shares, count + group, fetch(shares, count + group) + weight)
    for group in range(count):
        put(shares, group, fetch(shares, group) / fetch(shares, count + group))
    _sort_by(shares, count, scratch.listed)
    for place in range(count):
        put(shares, fetch(scratch.listed, place), place)
    for i in range(node.size):
        put(keys, i, int(fetch(shares, fetch(groups, i))))
    return count - 1, min(n_orders, MOST_ORDERS)
