"""A fitted tree, and the arrays that growing one works on."""

from typing import Any, NamedTuple

import numpy as np

from ..runtime import Array, Floats, Indices, aligned_empty, jit

GINI, ENTROPY, SQUARED_ERROR = range(3)
PADDING = 64  # Room for a whole vector past the last element.

NODE = np.dtype(
    [
        # A split. Its children are adjacent, `jump` nodes further on; a leaf has no jump.
        ("jump", np.int32),
        ("feature", np.int32),
        ("threshold", np.float64),  # Or, if categorical, where its list starts in `categories`.
        ("missing_right", np.bool_),
        ("is_categorical", np.bool_),
        # A leaf.
        ("slot", np.int32),  # Its row of `values`, or ~c if it holds class c alone.
        ("count", np.int32),
        ("weight", np.float64),
        ("variance", np.float64),
    ]
)


@jit(inline=True)
def whole(number: Any) -> Any:
    """As int64. Numba's `int` keeps a narrow type, for which callees would compile again."""
    return np.int64(number)


class Tree(NamedTuple):
    nodes: Array
    values: Floats
    """The weight of each class, or the mean of each output, in leaves."""
    categories: Indices
    """Lists, each after its length, of the sorted categories that go where missing ones don't."""


class Rules(NamedTuple):
    criterion: int
    max_depth: int
    min_samples_split: int
    min_samples_leaf: int
    max_features: int
    max_leaf_nodes: int
    """0 for no limit."""
    min_weight_leaf: float
    min_gain: float


class Targets(NamedTuple):
    """What is known of each row of the table."""

    labels: Indices
    outputs: Floats
    """Of shape (n_outputs, n_rows), with no outputs in classification."""
    weights: Floats


class Sample(NamedTuple):
    """The open node's rows, in order, as amounts to be tallied in channels.

    In classification each class present has a channel, and a row adds its weight to that of its
    class. In regression channel 0 takes weights, and each later one an output's weighted residuals.
    """

    rows: Indices
    """Of the whole tree. Each node has a stretch, which stays sorted."""
    positions: Indices
    """The inverse of `rows`, with -1 for those left out. Only sparse columns need it."""
    channels: Indices
    amounts: Floats
    totals: Floats


class Node(NamedTuple):
    """The open node."""

    start: int
    size: int
    n_channels: int
    weight: float
    scale: float
    """Of its scores: the squared error in regression, and otherwise the weight."""


class Scratch(NamedTuple):
    """What one thread needs for a search. The counts, tally, bits and marks rest at zero."""

    keys: Indices
    """Two rows: the keys under trial, and those of the best split so far."""
    bins: Indices
    listed: Indices
    counts: Indices
    tally: Floats
    carried: Floats
    bitmap: Indices
    marks: Array
    ranks: Indices
    shares: Floats
    places: Indices
    """In the node, of the rows that a sparse column stores."""
    few_keys: Indices
    """With the next two, the rows that a screen or a sparse column leaves."""
    few_channels: Indices
    few_amounts: Floats

    @classmethod
    def of(cls, n_rows: int, n_channels: int, n_outputs: int) -> Scratch:
        length, n_words = n_rows + PADDING, n_rows // 64 + PADDING + 2
        cells = max(min(8 * n_rows * n_channels, 1 << 16), n_rows, 64 * n_channels)
        tally = aligned_empty((cells,), np.float64)
        tally.fill(0)
        return cls(
            np.empty((2, length), np.int32),
            np.empty(length, np.int32),
            np.empty(length, np.int32),
            np.zeros(length, np.int32),
            tally,
            aligned_empty((8 * n_channels,), np.float64),
            np.zeros(n_words, np.int64),
            np.zeros(n_words, np.uint8),
            np.empty(n_words, np.int32),
            np.empty(2 * length),
            np.empty(length, np.int32),
            np.empty(length, np.int32),
            np.empty(length, np.int32),
            np.empty((n_outputs + 1, length)),
        )
