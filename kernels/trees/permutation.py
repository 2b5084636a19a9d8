"""How much worse a tree does when one feature is shuffled among some rows.

A row can change leaf only for the features on its path, so only those are tried, each from the
first node that asks for it. The cost does not grow with the number of features.
"""

import numpy as np

from ..runtime import Floats, Indices, jit, map_blocks, readonly
from ..simd import fetch, put
from .packing import FEATURE, JUMP, SLOT, Forest
from .walk import step


@jit(inline=True)
def _loss(forest: Forest, leaf: int, targets: Floats, row: int, are_labels: bool) -> float:
    slot, total = fetch(forest.steps, 4 * leaf + SLOT), 0.0
    if not are_labels:
        for output in range(targets.shape[1]):
            total += (forest.values[slot, output] - targets[row, output]) ** 2
        return total / int(targets.shape[1])
    likeliest = ~slot if slot < 0 else 0
    for label in range(forest.values.shape[1] if slot >= 0 else 0):
        likeliest = (
            label if forest.values[slot, label] > forest.values[slot, likeliest] else likeliest
        )
    return 1.0 if likeliest != targets[row, 0] else 0.0


@jit(inline=True)
def _descend(forest: Forest, X: Floats, node: int, row: int, feature: int, donor: int) -> int:
    """The leaf of a row that takes one feature from the row `donor`."""
    while fetch(forest.steps, 4 * node + JUMP):
        source = donor if fetch(forest.steps, 4 * node + FEATURE) == feature else row
        node = step(forest, X, node, source * X.shape[1], False)
    return node


@jit(compact=True)
def _add_losses(
    start: int,
    stop: int,
    forest: Forest,
    X: Floats,
    targets: Floats,
    are_labels: bool,
    weights: Floats,
    rows: Indices,
    shifts: Indices,
    tried_by: Indices,
    losses: Floats,
) -> None:
    for place in range(start, stop):
        row, node = fetch(rows, place), 0
        usual = _loss(forest, _descend(forest, X, 0, row, -1, row), targets, row, are_labels)
        while fetch(forest.steps, 4 * node + JUMP):
            feature = fetch(forest.steps, 4 * node + FEATURE) + 0
            if fetch(tried_by, feature) != row:
                put(tried_by, feature, row)
                donor = fetch(rows, (place + fetch(shifts, feature)) % len(rows))
                leaf = _descend(forest, X, node, row, feature, donor)
                rise = _loss(forest, leaf, targets, row, are_labels) - usual
                put(losses, feature, fetch(losses, feature) + fetch(weights, row) * rise)
            node = step(forest, X, node, row * X.shape[1], False)


def permutation_losses(
    forest: Forest, X: Floats, y: Floats, weights: Floats, rows: Indices, seed: int
) -> Floats:
    """For each feature, the rise in the mean loss of `forest`'s first tree on `rows`.

    The loss is the error rate if `y` is a vector of class codes, and the squared error if a matrix.
    """
    random, n_features = np.random.default_rng(seed), X.shape[1]
    # Each feature's permutation is a rotation of one random order.
    rows, shifts = (
        random.permutation(rows),
        random.integers(1, max(2, len(rows)), size=(n_features,)),
    )
    targets = readonly(np.ascontiguousarray(y.reshape(len(y), -1), np.float64))
    inputs = forest, X, targets, y.ndim == 1, readonly(weights), rows, shifts

    def add(start: int, stop: int) -> Floats:
        losses = np.zeros(n_features)
        _add_losses(start, stop, *inputs, np.full(n_features, -1), losses)
        return losses

    parts = map_blocks(add, len(rows), 20 + 4 * forest.first_steps**2)
    return np.asarray(np.sum(parts, axis=0) / weights[rows].sum())
