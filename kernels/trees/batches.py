"""Starting and finishing each of several trees that one call grows, and lays end to end.

Small trees take less time to grow than Python takes to ask for one.
"""

import math
from typing import NamedTuple

from ..runtime import Array, Floats, Indices, jit
from ..simd import fetch, put
from .layout import Rules, Sample, Tree


class Batch(NamedTuple):
    weights: Floats
    """A row for each tree."""
    seeds: Indices
    starts: Indices
    """For each tree, and one more, where it starts in each array of the `Tree` that holds all."""
    output_unit: float
    """What the outputs were divided by."""


@jit(inline=True)
def tree_at(store: Tree, starts: Indices) -> Tree:
    return Tree(store.nodes[starts[0] :], store.values[starts[1] :], store.categories[starts[2] :])


@jit(compact=True)
def take_rows(
    weights: Floats, scaled: Floats, sample: Sample, is_sparse: bool
) -> tuple[int, float, float]:
    """List the rows of positive weight. Return how many, their weight, and the unit of that.

    The unit is a power of two, under which products of several weights stay in range.
    """
    heaviest = 0.0
    for weight in weights:
        heaviest = max(heaviest, weight)
    count, total, unit = 0, 0.0, math.ldexp(0.5, math.frexp(heaviest)[1])
    for row in range(len(weights)):
        weight = fetch(weights, row) / unit
        put(scaled, row, weight)
        put(sample.rows, count, row)
        if is_sparse:
            put(sample.positions, row, count if weight > 0 else -1)
        count, total = count + (weight > 0), total + weight
    return count, total, unit


@jit(inline=True)
def for_weight(rules: Rules, total: float) -> Rules:
    """Rules whose least weight and gain are shares, for a tree of this weight."""
    criterion, depth, split, leaf, features, leaves, weight, gain = rules
    return Rules(criterion, depth, split, leaf, features, leaves, weight * total, gain * total)


@jit(compact=True)
def restore_units(
    nodes: Array, values: Floats, weight_unit: float, output_unit: float, is_regression: bool
) -> None:
    for number in range(len(nodes)):
        nodes[number]["weight"] *= weight_unit
        nodes[number]["variance"] *= output_unit * output_unit / values.shape[1]
    for at in range(values.size):
        put(values, at, fetch(values, at) * (output_unit if is_regression else weight_unit))
