"""The driver of `growth`: it owns the memory, and shares the search of large nodes."""

import math

import numpy as np

from ..runtime import Array, Floats, Indices, jit, map_blocks, map_tasks, readonly, thread_count
from ..simd import fetch, put
from .coding import Table
from .drawing import OVERHEAD
from .growth import (
    DEPTH,
    FINISHED,
    FIRST,
    FRONTIER,
    N_COUNTERS,
    N_NODES,
    N_PLACES,
    N_SLOTS,
    NEEDS_HELP,
    NEEDS_ROOM,
    NOT_HELPED,
    START,
    STOP,
    Progress,
    advance,
)
from .heaps import EMPTY
from .layout import ENTROPY, NODE, PADDING, Node, Rules, Sample, Scratch, Targets, Tree
from .search import best_split

# Searches that read more values than these are shared among threads, or cut up for Ctrl-C.
LARGEST_UNSHARED, LARGEST_UNBROKEN = 150_000, 20_000_000
ORDINARY = 2.0**60  # A total weight within this factor of 1 is left unscaled.
FEWEST_SHARED = 5  # Features. The best is searched a second time.


@jit
def _begin(
    weights: Floats,
    unit: float,
    seed: int,
    scaled: Floats,
    rows: Indices,
    positions: Indices,
    nodes: Array,
    progress: Progress,
) -> float:
    """Set up the root, with the rows of positive weight. Return their weight, in `unit`s."""
    count, total = 0, 0.0
    for row in range(len(weights)):
        weight = fetch(weights, row) / unit
        put(scaled, row, weight)
        put(rows, count, row)
        count, total = count + (weight > 0), total + weight
    for row in range(len(positions)):
        put(positions, row, -1)
    for at in range(count if len(positions) else 0):
        put(positions, fetch(rows, at), at)
    for feature in range(len(progress.is_listed)):
        put(progress.features, feature, feature)
    for counter in range(len(progress.counters)):
        put(progress.counters, counter, 0)
    progress.counters[N_NODES], progress.counters[FRONTIER], progress.stream[0] = 1, EMPTY, seed
    nodes[0]["count"], progress.places[0, START], progress.places[0, DEPTH] = count, 0, 0
    return total


def _unit(magnitude: float) -> float:
    """A power of two to divide by, so that products of several such numbers stay in range."""
    return math.ldexp(0.5, math.frexp(magnitude)[1])


class Grower:
    """Grows trees on one thread at a time, for one set of targets and number of features.

    `y` is a vector of class codes below `n_classes` or, if that is 0, a matrix of outputs.
    """

    def __init__(self, y: Array, n_classes: int, n_features: int) -> None:
        n_rows, n_outputs = len(y), 0 if n_classes else y.shape[1]
        labels, outputs, self._unit = y, np.empty((0, n_rows)), 1.0
        if not n_classes:
            self._unit = _unit(np.abs(y).max())
            labels, outputs = np.empty(0, np.int32), np.ascontiguousarray(y.T / self._unit)
        self._targets = Targets(readonly(labels), outputs, np.empty(n_rows))
        self._sizes = n_rows, n_classes or n_outputs + 1, n_outputs
        length = n_rows + PADDING
        self._sample = Sample(
            np.zeros(length, np.int32),  # Whole vectors of rows are looked up, so all must exist.
            np.empty(n_rows, np.int32),
            np.empty(length, np.int32),
            np.empty((n_outputs + 1, length)),
            np.empty(self._sizes[1]),
        )
        self._scratch, self._spare_scratch = Scratch.of(*self._sizes), list[Scratch]()
        self._tree = Tree(
            np.empty(2 * n_rows, NODE),
            np.empty((256, n_classes or n_outputs)),
            np.empty(2 * n_rows, np.int32),
        )
        self._bytes = self._tree.nodes.view(np.uint8)  # Which copy faster than fields.
        self._progress = Progress(
            np.empty(N_COUNTERS, np.int64),
            np.empty((2 * n_rows, N_PLACES), np.int32),
            np.empty((2 * n_rows, 2), np.int32),
            np.empty(2 * n_rows),
            np.empty(2 * n_features + 1, np.int64),
            np.zeros(n_features, np.uint8),
            np.full((2, n_classes), -1, np.int32),
            np.empty(1, np.uint64),
        )

    def grow(self, table: Table, weights: Floats, rules: Rules, seed: int) -> Tree:
        """A tree on the rows of positive weight.

        The least weight and gain in `rules` are given as shares of the total weight.
        """
        progress, weight_unit = self._progress, 1.0
        counters, features, weights = progress.counters, progress.features, readonly(weights)
        rows, positions = self._sample[:2]
        positions = positions if len(table.row_starts) else positions[:0]
        root = seed, self._targets.weights, rows, positions, self._tree.nodes, progress
        if not 1 / ORDINARY < (total := _begin(weights, weight_unit, *root)) < ORDINARY:
            weight_unit = _unit(weights.max())
            total = _begin(weights, weight_unit, *root)
        rules = self._scaled(rules, total)
        is_shared = rules.max_features >= FEWEST_SHARED and thread_count() > 1
        largest = LARGEST_UNSHARED if is_shared else LARGEST_UNBROKEN // (1 + self._sizes[1] // 8)
        winner = NOT_HELPED

        def step(_: int) -> tuple[int, Node]:
            arrays = self._tree, progress, self._sample, self._scratch
            return advance(table, self._targets, rules, *arrays, largest, winner)

        while True:
            ((outcome, node),) = map_tasks(step, 1)  # Which ends a fit that is no longer wanted.
            if outcome == FINISHED:
                return self._copy_out(counters, weight_unit)
            winner = NOT_HELPED
            if outcome == NEEDS_HELP:
                drawn = features[counters[FIRST] : counters[STOP]]
                winner = int(counters[FIRST]) + self._find_winner(table, node, rules, drawn)
            elif outcome == NEEDS_ROOM:
                self._make_room(counters)

    def _scaled(self, rules: Rules, total: float) -> Rules:
        if not (rules.min_weight_leaf or rules.min_gain):
            return rules
        gain = rules.min_gain * total * max(1, len(self._targets.outputs)) / self._unit / self._unit
        gain *= math.log(2) if rules.criterion == ENTROPY else 1
        leeway = 1 - 1e-12  # A limit that is met exactly must not fail by rounding.
        return rules._replace(
            min_weight_leaf=rules.min_weight_leaf * total * leeway, min_gain=gain * leeway
        )

    def _find_winner(self, table: Table, node: Node, rules: Rules, features: Indices) -> int:
        """The place among the drawn features of the one that a single search would choose."""

        def search(first: int, stop: int) -> tuple[float, bool, int]:
            try:
                scratch = self._spare_scratch.pop()
            except IndexError:
                scratch = Scratch.of(*self._sizes)
            split = best_split(table, self._sample, node, rules, features, first, stop, scratch)
            self._spare_scratch.append(scratch)
            return split.grade, split.feature >= 0, split.feature

        cost = (min(node.size, table.mean_length) + OVERHEAD) * (1 + node.n_channels / 8)
        _, varies, feature = max(map_blocks(search, len(features), cost), key=lambda b: b[:2])
        return int((features == feature).argmax()) if varies else 0

    def _make_room(self, counters: Indices) -> None:
        nodes, values, categories = self._tree
        if counters[N_SLOTS] == len(values):
            values = np.concatenate([values, values])
        else:
            categories = np.concatenate([categories, categories])
        self._tree = Tree(nodes, values, categories)

    def _copy_out(self, counters: Indices, weight_unit: float) -> Tree:
        n_nodes, _, n_slots, n_listed, *_ = counters.tolist()
        _, values, categories = self._tree
        nodes: Array = np.ndarray(n_nodes, NODE, self._bytes[: n_nodes * NODE.itemsize].copy())
        n_outputs = len(self._targets.outputs)
        if weight_unit != 1:
            nodes["weight"] *= weight_unit
        if n_outputs:
            nodes["variance"] *= self._unit * self._unit / n_outputs
        values = values[:n_slots] * (self._unit if n_outputs else weight_unit)
        return Tree(nodes, values, categories[:n_listed].copy())
