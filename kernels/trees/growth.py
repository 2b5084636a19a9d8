"""Growing trees, in steps short enough for Ctrl-C.

Nodes are settled in the order of their numbers: each becomes a leaf, or has its rows divided and
joins the frontier. When all are settled, the first of the frontier gets its two children. That is
the newest, or under a limit on leaves the one that gains most.
"""

import math
from typing import NamedTuple

from ..runtime import Array, Floats, Indices, jit
from ..simd import fetch, put
from .batches import Batch, for_weight, restore_units, take_rows, tree_at
from .coding import IS_CATEGORICAL, MISSING, Table, about
from .drawing import OVERHEAD, candidates, draw, reads, stored_in
from .heaps import EMPTY, pop, push
from .layout import SQUARED_ERROR, Node, Rules, Sample, Scratch, Targets, Tree, whole
from .nodes import divide_rows, list_categories, open_classes, open_outputs, threshold_between
from .search import NO_KEY, Split, best_split

# What `Progress.counters` holds. The last three are places among the features, as in `draw`.
N_TREES, N_NODES, N_SETTLED, N_SLOTS, N_LISTED, FRONTIER, FIRST, STOP, END = range(9)
N_COUNTERS = 9
# What `Progress.places` holds for each node. The last two are the codes beside its cut.
START, DEPTH, N_LEFT, LAST_LEFT, FIRST_RIGHT = range(5)
N_PLACES = 5
# Why `advance` returns.
FINISHED, PAUSED, NEEDS_ROOM, NEEDS_HELP = range(4)
NOT_HELPED = -1
WORK_PER_CALL = 4_000_000  # Values read.
LIGHTEST = 2.0**-100  # A lighter node has its weights boosted, or their cubes would underflow.


class Progress(NamedTuple):
    counters: Indices
    places: Indices
    links: Indices
    priorities: Floats
    features: Indices
    """With the next, see `drawing`."""
    is_listed: Array
    classes: Indices
    stream: Array
    weight: Floats
    """That of the root, and its unit."""


@jit(inline=True)
def _open(
    targets: Targets,
    sample: Sample,
    rules: Rules,
    start: int,
    size: int,
    means: Floats,
    classes: Indices,
) -> tuple[Node, float, float]:
    """The node, the score of leaving it whole, and the factor by which its weights are boosted."""
    boost, score = 1.0, 0.0
    while True:
        if rules.criterion == SQUARED_ERROR:
            node = open_outputs(targets, sample, start, size, boost, means)
        else:
            node, score = open_classes(
                targets, sample, start, size, boost, rules.criterion, classes
            )
        if node.weight > LIGHTEST or boost > 1 or rules.min_weight_leaf:
            return node, score, boost
        boost = min(1 / node.weight, 1e300)


@jit(inline=True)
def _may_split(node: Node, depth: int, rules: Rules) -> bool:
    return (
        node.n_channels > 1
        and depth < rules.max_depth
        and node.size >= max(rules.min_samples_split, 2 * rules.min_samples_leaf)
        and node.weight >= 2 * rules.min_weight_leaf
    )


@jit(inline=True)
def _record_leaf(
    record: Array,
    node: Node,
    boost: float,
    totals: Floats,
    classes: Indices,
    values: Floats,
    slot: int,
) -> bool:
    """Return whether the leaf takes `slot`. In regression, its means are there already."""
    record["slot"] = slot
    if not classes.size:
        record["variance"] = node.scale / node.weight
    elif node.n_channels == 1:
        record["slot"] = ~fetch(classes, 0)
    else:
        at = slot * values.shape[1]
        for label in range(values.shape[1]):
            put(values, at + label, 0)
        for channel in range(node.n_channels):
            put(values, at + fetch(classes, channel), fetch(totals, channel) / boost)
    return bool(record["slot"] == slot)


@jit(inline=True)
def _record_split(
    table: Table,
    sample: Sample,
    node: Node,
    split: Split,
    record: Array,
    places: Indices,
    categories: Indices,
    n_listed: int,
    scratch: Scratch,
) -> int:
    """Divide the rows, and fill the node's `record` and `places`. Return the new `n_listed`."""
    n_left, next_key, missing_right = divide_rows(sample, node, split, scratch)
    if len(table.row_starts):
        for at in range(node.start, node.start + node.size):
            put(sample.positions, fetch(sample.rows, at), at)
    is_categorical = about(table, split.feature, IS_CATEGORICAL) != 0
    if is_categorical:
        listing, record["threshold"] = categories[n_listed:], n_listed
        missing_right = list_categories(
            table, split.feature, sample.rows, node, n_left, missing_right, listing, scratch
        )
        n_listed += 1 + fetch(listing, 0)
    else:
        for place, key in (LAST_LEFT, split.cut), (FIRST_RIGHT, next_key):
            put(places, place, MISSING if key == split.missing_key else key)
        if split.missing_key != NO_KEY:
            missing_right = split.missing_key > split.cut
    record["feature"], record["is_categorical"] = split.feature, is_categorical
    record["missing_right"] = missing_right
    put(places, N_LEFT, n_left)
    return n_listed


@jit(inline=True)
def _expand(nodes: Array, places: Indices, parent: int, left: int) -> None:
    start, depth = (
        fetch(places, N_PLACES * parent + START),
        fetch(places, N_PLACES * parent + DEPTH),
    )
    n_left = fetch(places, N_PLACES * parent + N_LEFT)
    nodes[parent]["jump"] = left - parent
    nodes[left]["count"], nodes[left + 1]["count"] = n_left, nodes[parent]["count"] - n_left
    for side in range(2):
        put(places, N_PLACES * (left + side) + START, start + side * n_left)
        put(places, N_PLACES * (left + side) + DEPTH, depth + 1)


@jit(inline=True)
def _set_thresholds(table: Table, nodes: Array, places: Indices) -> None:
    """All at the end, so that the cache misses on the levels overlap."""
    for number in range(len(nodes)):
        record, at = nodes[number], N_PLACES * number
        if record["jump"] and not record["is_categorical"]:
            codes = fetch(places, at + LAST_LEFT), fetch(places, at + FIRST_RIGHT)
            record["threshold"] = threshold_between(table, record["feature"], codes[0], codes[1])


@jit(inline=True)
def _begin(
    table: Table, targets: Targets, batch: Batch, nodes: Array, progress: Progress, sample: Sample
) -> None:
    """Set up the root of the next tree."""
    counters, turn = progress.counters, fetch(progress.counters, N_TREES)
    nodes[0]["count"], progress.weight[0], progress.weight[1] = take_rows(
        batch.weights[turn], targets.weights, sample, len(table.row_starts) > 0
    )
    for feature in range(len(table.columns)):
        put(progress.features, feature, feature)
    counters[N_NODES], counters[N_SETTLED], counters[N_SLOTS], counters[N_LISTED] = 1, 0, 0, 0
    counters[FRONTIER], progress.stream[0] = EMPTY, fetch(batch.seeds, turn)
    put(progress.places, START, 0)
    put(progress.places, DEPTH, 0)


@jit(inline=True)
def _finish(table: Table, batch: Batch, tree: Tree, progress: Progress) -> None:
    counters, turn = progress.counters, fetch(progress.counters, N_TREES)
    nodes, values = tree.nodes[: counters[N_NODES]], tree.values[: counters[N_SLOTS]]
    _set_thresholds(table, nodes, progress.places)
    restore_units(nodes, values, progress.weight[1], batch.output_unit, not progress.classes.size)
    for part, size in enumerate((len(nodes), len(values), counters[N_LISTED])):
        batch.starts[turn + 1, part] = batch.starts[turn, part] + size
    counters[N_TREES], counters[N_NODES] = turn + 1, 0


@jit(compact=True)
def advance(
    table: Table,
    targets: Targets,
    shares: Rules,
    batch: Batch,
    store: Tree,
    progress: Progress,
    sample: Sample,
    scratch: Scratch,
    largest_alone: int,
    winner: int,
) -> tuple[int, tuple[int, int, int, float, float]]:
    """Grow for a while. Return why it stopped, and the fields of the last open `Node`.

    They are a plain tuple because Ctrl-C crashes Numba while it hands a NamedTuple to Python.

    A node whose search would read over `largest_alone` values needs help: the caller searches the
    drawn features, and calls again with the place of the best as `winner`.
    """
    counters, places = progress.counters, progress.places
    features, links, priorities = progress.features, progress.links, progress.priorities
    node, work = Node(0, 0, 0, 0.0, 0.0), 0
    while work < WORK_PER_CALL:
        # Find the next node. These steps stay in one function, as each more adds compile time.
        if fetch(counters, N_TREES) == len(batch.seeds):
            return FINISHED, node[:]
        tree = tree_at(store, batch.starts[fetch(counters, N_TREES)])
        if not fetch(counters, N_NODES):
            _begin(table, targets, batch, tree.nodes, progress, sample)
            work += len(table.columns) + len(targets.weights)
        nodes, rules = tree.nodes, for_weight(shares, fetch(progress.weight, 0))
        number, slot = fetch(counters, N_SETTLED), fetch(counters, N_SLOTS)
        if number == fetch(counters, N_NODES):
            parent = fetch(counters, FRONTIER)
            if parent == EMPTY or number == 2 * rules.max_leaf_nodes - 1:
                _finish(table, batch, tree, progress)
                continue
            put(counters, FRONTIER, pop(links, priorities, parent))
            _expand(nodes, places, parent, number)
            put(counters, N_NODES, number + 2)
        record, n_listed = nodes[number], fetch(counters, N_LISTED)
        start, size = whole(fetch(places, N_PLACES * number + START)), whole(record["count"])
        if slot == len(tree.values) or n_listed + size > len(tree.categories):
            return NEEDS_ROOM, node[:]

        # Open it, and search it.
        classes, means = progress.classes, tree.values[slot]
        node, unsplit_score, boost = _open(targets, sample, rules, start, size, means, classes)
        split, work = Split(-math.inf, -math.inf, -1, 0, 0, NO_KEY), work + size + OVERHEAD
        if _may_split(node, fetch(places, N_PLACES * number + DEPTH), rules):
            first, stop, stream = winner, winner + 1, progress.stream
            n_drawn, end = fetch(counters, STOP), fetch(counters, END)
            if winner == NOT_HELPED:
                n_wanted, is_listed = rules.max_features, progress.is_listed
                first, stop, end = candidates(
                    table, sample.rows, node, n_wanted, features, is_listed, stream
                )
                n_drawn, work = stop, work + (stored_in(table, size) + n_wanted if first else 0)
                draw(features, first, stop, end, stream)
                if reads(table, size) * (stop - first) > largest_alone:
                    counters[FIRST], counters[STOP], counters[END] = first, stop, end
                    return NEEDS_HELP, node[:]
            winner = NOT_HELPED
            while True:
                found = best_split(table, sample, node, rules, features, first, stop, scratch)
                split = Split(*found)
                work += reads(table, size) * (stop - first) * (1 + node.n_channels // 8)
                if split.feature >= 0 or n_drawn == end:
                    break
                # Draw until some feature varies.
                first, stop, n_drawn = n_drawn, n_drawn + 1, n_drawn + 1
                draw(features, first, stop, end, stream)

        # Settle it as a leaf or a split.
        gain = (split.score - unsplit_score) / boost
        is_split = gain >= rules.min_gain if rules.min_gain else gain > -math.inf
        record["jump"], record["weight"], record["variance"] = 0, node.weight / boost, 0
        if not is_split or rules.max_leaf_nodes:  # Then even a split may never get its children.
            slot += _record_leaf(record, node, boost, sample.totals, classes, tree.values, slot)
        if is_split:
            n_listed = _record_split(
                table,
                sample,
                node,
                split,
                record,
                places[number],
                tree.categories,
                n_listed,
                scratch,
            )
            put(priorities, number, gain if rules.max_leaf_nodes else number)
            put(counters, FRONTIER, push(links, priorities, fetch(counters, FRONTIER), number))
        counters[N_SETTLED], counters[N_SLOTS], counters[N_LISTED] = number + 1, slot, n_listed
    return PAUSED, node[:]
