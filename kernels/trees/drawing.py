"""Drawing the features that a node's search tries.

The first half of `features` is a permutation of them all. On a sparse table, the second half may
list only those that the node's rows store: the others are constant there, and need only be counted.
"""

from ..primitives import integer_below
from ..runtime import Array, Indices, jit
from ..simd import fetch, put
from .coding import Table
from .layout import Node

OVERHEAD = 20  # Of opening a node or a feature, in values read.


@jit(inline=True)
def reads(table: Table, size: int) -> int:
    """About how many values the search of one feature reads."""
    return min(size, table.mean_length) + OVERHEAD


@jit(inline=True)
def stored_in(table: Table, size: int) -> int:
    """About how many values some rows of a sparse table store."""
    return size * (len(table.row_columns) // (len(table.row_starts) - 1) + 1)


@jit(inline=True)
def draw(features: Indices, first: int, stop: int, end: int, stream: Array) -> None:
    """Fill the places from `first` to `stop` at random, from those up to `end`."""
    for place in range(first, stop):
        other = place + integer_below(stream, end - place)
        drawn = fetch(features, other)
        put(features, other, fetch(features, place))
        put(features, place, drawn)


@jit(inline=True)
def _list_present(table: Table, rows: Indices, is_listed: Array, listed: Indices) -> int:
    count = 0
    for row in rows:
        for at in range(fetch(table.row_starts, row), fetch(table.row_starts, row + 1)):
            feature = fetch(table.row_columns, at)
            put(listed, count, feature)
            count += 1 - fetch(is_listed, feature)
            put(is_listed, feature, 1)
    for place in range(count):
        put(is_listed, fetch(listed, place), 0)
    return count


@jit(inline=True)
def candidates(
    table: Table,
    rows: Indices,
    node: Node,
    n_wanted: int,
    features: Indices,
    is_listed: Array,
    stream: Array,
) -> tuple[int, int, int]:
    """The `first`, `stop` and `end` with which to draw `n_wanted` of all features."""
    n_features, cost_of_drawn = len(table.columns), n_wanted * (OVERHEAD + table.mean_length)
    if not len(table.row_starts) or stored_in(table, node.size) > cost_of_drawn:
        return 0, n_wanted, n_features
    own = rows[node.start : node.start + node.size]
    n_drawn = count = _list_present(table, own, is_listed, features[n_features:])
    if n_wanted < n_features:
        n_drawn = 0
        for turn in range(n_wanted):
            n_drawn += integer_below(stream, n_features - turn) < count - n_drawn
    return n_features, n_features + n_drawn, n_features + count
