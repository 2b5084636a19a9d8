"""Reading a sparse column, at a cost that follows its stored rows and not the node's size."""

from ..runtime import Indices, jit
from ..simd import fetch, lanes, put, splat, store
from .coding import BIAS, FIRST_CODE, N_STORED, Table, about
from .layout import Node, Sample, Scratch, whole
from .scan import Span, add
from .screen import MARGIN, blank_rows, copy_rows

LOOK_UP_COST = 8  # Of finding one row by bisection, in stored rows passed over.


@jit(inline=True)
def list_stored(table: Table, feature: int, sample: Sample, node: Node, scratch: Scratch) -> int:
    """Fill `places` and `few_keys` with the node's rows that a column stores. Return how many."""
    first, n_stored = about(table, feature, FIRST_CODE), about(table, feature, N_STORED)
    pairs, count = table.wide, 0
    if n_stored <= LOOK_UP_COST * node.size:
        for at in range(first, first + 2 * n_stored, 2):
            place = fetch(sample.positions, fetch(pairs, at)) - node.start
            put(scratch.places, count, place)
            put(scratch.few_keys, count, fetch(pairs, at + 1))
            count += (place >= 0) & (place < node.size)
        return count
    for place in range(node.size):
        row, at, length = fetch(sample.rows, node.start + place), first, n_stored
        while length > 1:
            half = length >> 1
            at += 2 * half * (fetch(pairs, at + 2 * half) <= row)
            length -= half
        put(scratch.places, count, place)
        put(scratch.few_keys, count, fetch(pairs, at + 1))
        count += fetch(pairs, at) == row
    return count


@jit(inline=True)
def span_of_stored(table: Table, feature: int, count: int, size: int, scratch: Scratch) -> Span:
    """The least and greatest key of the node."""
    low = high = about(table, feature, BIAS) if count < size else whole(fetch(scratch.few_keys, 0))
    for i in range(count):
        low, high = min(low, fetch(scratch.few_keys, i)), max(high, fetch(scratch.few_keys, i))
    return low, high


@jit(inline=True)
def sum_of_squared_totals(sample: Sample, node: Node) -> float:
    total = 0.0
    for channel in range(node.n_channels):
        total += fetch(sample.totals, channel) * fetch(sample.totals, channel)
    return total


@jit(inline=True)
def highest_score(sample: Sample, node: Node, squares: float, count: int, places: Indices) -> float:
    """Bounds the Gini or squared-error score of any cut, given `sum_of_squared_totals`.

    One side has only stored rows, and their squared error bounds the |D|^2 / l of `screen`.
    """
    amounts, weight, error = sample.amounts, 0.0, 0.0
    unsplit = squares / node.weight if len(amounts) == 1 else 0.0
    for place in places[:count]:
        own = fetch(amounts, place)
        weight += own
        if len(amounts) == 1:
            of_class = fetch(sample.totals, fetch(sample.channels, place))
            error += own * ((node.weight + unsplit - 2 * of_class) / node.weight)
        for row in range(1, len(amounts)):
            amount = fetch(amounts, row * amounts.shape[1] + place)
            error += amount * (amount / own)
    margin, rest = MARGIN * node.scale, node.weight - weight - MARGIN * node.weight
    return unsplit + margin + (error + margin) * node.weight / max(rest, 0.0)


@jit(inline=True)
def spread_keys(zero: int, count: int, size: int, scratch: Scratch, keys: Indices) -> None:
    """Give every row of the node its key."""
    for at in range(0, size, lanes(keys)):
        store(keys, at, splat(keys, zero))
    for i in range(count):
        put(keys, fetch(scratch.places, i), fetch(scratch.few_keys, i))


@jit(inline=True)
def condense(
    sample: Sample, node: Node, zero: int, count: int, n_stand_ins: int, scratch: Scratch
) -> None:
    """Put in the scratch the stored rows, and then a few that weigh what all the zeros do."""
    amounts, length = scratch.few_amounts, scratch.few_amounts.shape[1]
    copy_rows(sample, scratch.places, count, scratch)
    blank_rows(node, zero, count, count + n_stand_ins, scratch)
    step = 1 if len(amounts) == 1 else length  # From one channel's amount to the next.
    for channel in range(node.n_channels):
        put(amounts, count + channel * step, fetch(sample.totals, channel))
    for row in range(len(amounts)):
        for i in range(count):
            channel = fetch(scratch.few_channels, i) if len(amounts) == 1 else row
            add(amounts, count + channel * step, -fetch(amounts, row * length + i))
