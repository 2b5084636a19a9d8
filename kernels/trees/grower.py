"""The driver of `growth`: it owns the memory, and shares the search of large nodes."""

import math
from itertools import pairwise

import numpy as np

from ..runtime import Array, Floats, Indices, map_blocks, map_tasks, readonly, thread_count
from .batches import Batch
from .coding import Table
from .drawing import OVERHEAD
from .growth import (
    FINISHED,
    FIRST,
    N_COUNTERS,
    N_PLACES,
    N_SLOTS,
    N_TREES,
    NEEDS_HELP,
    NEEDS_ROOM,
    NOT_HELPED,
    STOP,
    Progress,
    advance,
)
from .layout import ENTROPY, NODE, PADDING, Node, Rules, Sample, Scratch, Targets, Tree
from .search import Split, best_split

# Searches that read more values than these are shared among threads, or cut up for Ctrl-C.
LARGEST_UNSHARED, LARGEST_UNBROKEN = 150_000, 20_000_000
FEWEST_SHARED = 5  # Features. The best is searched a second time.


class Grower:
    """Grows trees on one thread at a time, for one set of targets and number of features.

    `y` is a vector of class codes below `n_classes` or, if that is 0, a matrix of outputs.
    """

    def __init__(self, y: Array, n_classes: int, n_features: int) -> None:
        n_rows, n_outputs = len(y), 0 if n_classes else y.shape[1]
        labels, outputs, self._unit = y, np.empty((0, n_rows)), 1.0
        if not n_classes:
            self._unit = math.ldexp(0.5, math.frexp(np.abs(y).max())[1])  # Keeps powers in range.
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
        self._store = Tree(
            np.empty(0, NODE),
            np.empty((256, n_classes or n_outputs)),
            np.empty(2 * n_rows, np.int32),
        )
        self._progress = Progress(
            np.empty(N_COUNTERS, np.int64),
            np.empty((2 * n_rows, N_PLACES), np.int32),
            np.empty((2 * n_rows, 2), np.int32),
            np.empty(2 * n_rows),
            np.empty(2 * n_features + 1, np.int64),
            np.zeros(n_features, np.uint8),
            np.full((2, n_classes), -1, np.int32),
            np.empty(1, np.uint64),
            np.empty(2),
        )

    def grow(self, table: Table, weights: Floats, rules: Rules, seeds: list[int]) -> list[Tree]:
        """A tree for each seed, on the rows that have positive weight in its row of `weights`.

        The least weight and gain in `rules` are given as shares of the total weight.
        """
        if len(self._store.nodes) < 2 * weights.size:
            self._store = self._store._replace(nodes=np.empty(2 * weights.size, NODE))
        starts = np.zeros((len(seeds) + 1, len(Tree._fields)), np.int64)
        batch = Batch(readonly(weights), np.array(seeds, np.int64), starts, self._unit)
        rules = self._in_own_units(rules)
        inputs = table, self._targets, rules, batch
        counters, features = self._progress.counters, self._progress.features
        counters.fill(0)
        is_shared = rules.max_features >= FEWEST_SHARED and thread_count() > 1
        largest = LARGEST_UNSHARED if is_shared else LARGEST_UNBROKEN // (1 + self._sizes[1] // 8)
        winner = NOT_HELPED

        def step(_: int) -> tuple[int, tuple[int, int, int, float, float]]:
            arrays = self._store, self._progress, self._sample, self._scratch
            return advance(*inputs, *arrays, largest, winner)

        while True:
            ((outcome, node),) = map_tasks(step, 1)  # Which ends a fit that is not wanted.
            if outcome == FINISHED:
                return self._copy_out(starts.tolist())
            winner = NOT_HELPED
            if outcome == NEEDS_HELP:
                drawn = features[counters[FIRST] : counters[STOP]]
                winner = int(counters[FIRST]) + self._find_winner(table, Node(*node), rules, drawn)
            elif outcome == NEEDS_ROOM:
                self._make_room(starts[counters[N_TREES], 1] + counters[N_SLOTS])

    def _in_own_units(self, rules: Rules) -> Rules:
        if not (rules.min_weight_leaf or rules.min_gain):
            return rules
        gain = rules.min_gain * max(1, len(self._targets.outputs)) / self._unit / self._unit
        gain *= math.log(2) if rules.criterion == ENTROPY else 1
        leeway = 1 - 1e-12  # A limit that is met exactly must not fail by rounding.
        return rules._replace(
            min_weight_leaf=rules.min_weight_leaf * leeway, min_gain=gain * leeway
        )

    def _find_winner(self, table: Table, node: Node, rules: Rules, features: Indices) -> int:
        """The place among the drawn features of the one that a single search would choose."""
        rules = rules._replace(min_weight_leaf=rules.min_weight_leaf * self._progress.weight[0])

        def search(first: int, stop: int) -> tuple[float, bool, int]:
            try:
                scratch = self._spare_scratch.pop()
            except IndexError:
                scratch = Scratch.of(*self._sizes)
            split = Split(
                *best_split(table, self._sample, node, rules, features, first, stop, scratch)
            )
            self._spare_scratch.append(scratch)
            return split.grade, split.feature >= 0, split.feature

        cost = (min(node.size, table.mean_length) + OVERHEAD) * (1 + node.n_channels / 8)
        _, varies, feature = max(map_blocks(search, len(features), cost), key=lambda b: b[:2])
        return int((features == feature).argmax()) if varies else 0

    def _make_room(self, n_slots: int) -> None:
        nodes, values, categories = self._store
        if n_slots == len(values):
            values = np.concatenate([values, values])
        else:
            categories = np.concatenate([categories, categories])
        self._store = Tree(nodes, values, categories)

    def _copy_out(self, starts: list[list[int]]) -> list[Tree]:
        (nodes, values, categories), (n_nodes, n_slots, n_listed) = self._store, starts[-1]
        as_bytes = np.frombuffer(nodes, np.uint8, n_nodes * NODE.itemsize)  # Fields copy slowly.
        nodes = np.ndarray(n_nodes, NODE, as_bytes.copy())
        values, categories = values[:n_slots].copy(), categories[:n_listed].copy()
        return [
            Tree(nodes[at[0] : end[0]], values[at[1] : end[1]], categories[at[2] : end[2]])
            for at, end in pairwise(starts)
        ]
