"""Laying trees out for walking."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..runtime import Array, Floats, Indices, jit, limit_threads, map_tasks, readonly
from ..simd import fetch, put
from .layout import Tree

# A step is four int32: these two, and a float64 threshold. A leaf's is a NaN that holds its slot.
JUMP, FEATURE, SLOT, NAN_HALF = (0, 1, 2, 3) if np.little_endian else (0, 1, 3, 2)
# A categorical split's threshold is its row of `bitsets` or, with larger codes, its list's place.
MISSING_RIGHT, IN_BITSET, IN_LIST = 1, 2, 4
BITSET_WORDS = 4


class Forest(NamedTuple):
    steps: Indices
    thresholds: Floats
    """The same memory as `steps`."""
    flags: Array
    categories: Indices
    bitsets: Indices
    values: Floats
    roots: Indices
    first_steps: int
    """How many steps are taken before any walker drops out."""
    depth: int


@jit
def _pack_nodes(
    nodes: Array,
    features: Indices,
    first_slot: int,
    first_listed: int,
    steps: Indices,
    thresholds: Floats,
    flags: Array,
) -> tuple[float, int]:
    """Fill the steps of one tree. Return the mean depth of its training rows, and the greatest."""
    visits, n_rows, deepest = 0.0, 0.0, 0
    put(steps, JUMP, 0)
    for number in range(len(nodes)):
        node, at = nodes[number], 4 * number
        depth = fetch(steps, at + JUMP)  # Left there by the parent.
        put(steps, at + JUMP, node["jump"])
        if node["jump"]:
            put(steps, at + FEATURE, fetch(features, node["feature"]))
            shift = first_listed if node["is_categorical"] else 0
            put(thresholds, 2 * number + 1, node["threshold"] + shift)
            flag = MISSING_RIGHT * node["missing_right"] + IN_LIST * node["is_categorical"]
            put(flags, number, flag)
            put(steps, at + 4 * node["jump"] + JUMP, depth + 1)
            put(steps, at + 4 * node["jump"] + 4 + JUMP, depth + 1)
        else:
            visits, n_rows = visits + depth * node["count"], n_rows + node["count"]
            deepest = max(deepest, depth)
            put(steps, at + FEATURE, 0)
            put(steps, at + SLOT, node["slot"] + (first_slot if node["slot"] >= 0 else 0))
            put(steps, at + NAN_HALF, -1)
            put(flags, number, 0)
    return visits / n_rows, deepest


@jit(compact=True)
def _fill_bitsets(
    categories: Indices, listed: Indices, thresholds: Floats, flags: Array, bitsets: Indices
) -> None:
    for row in range(len(listed)):
        node = listed[row]
        at = int(fetch(thresholds, 2 * node + 1))
        if categories[at + categories[at]] < 64 * BITSET_WORDS - 1:
            for code in categories[at + 1 : at + 1 + categories[at]]:
                bitsets[row, code >> 6] |= 1 << (code & 63)
            put(thresholds, 2 * node + 1, row)
            flags[node] ^= IN_LIST | IN_BITSET


def pack(trees: Sequence[Tree], features: Sequence[Indices], *, as_shares: bool) -> Forest:
    """Lay out trees for walking. `features` has the columns that each one's features stand for."""
    sizes = np.array([[len(part) for part in tree] for tree in trees])
    roots, first_slots, first_listed = (sizes.cumsum(axis=0) - sizes).T.tolist()
    steps: Indices = np.empty((int(sizes[:, 0].sum()), 4), np.int32)
    thresholds, flags = steps.view(np.float64), np.empty(len(steps), np.uint8)

    def pack_one(i: int) -> tuple[float, int]:
        outputs = steps[roots[i] :], thresholds[roots[i] :], flags[roots[i] :]
        inputs = readonly(trees[i].nodes), readonly(features[i]), first_slots[i], first_listed[i]
        return _pack_nodes(*inputs, *outputs)

    with limit_threads(1 if len(steps) < 1e5 else None):
        means, depths = zip(*map_tasks(pack_one, len(trees)), strict=True)
    mean, depth = sum(means) / len(trees), max(depths)
    first_steps = depth if depth <= mean + 2 else round(0.85 * mean)
    values = np.concatenate([tree.values for tree in trees])
    if as_shares:
        values /= values.sum(axis=1, keepdims=True)
    categories = np.concatenate([tree.categories for tree in trees])
    listed = np.flatnonzero(flags & IN_LIST) if len(categories) else ()
    bitsets = np.zeros((len(listed), BITSET_WORDS), np.int64)
    if len(listed):
        _fill_bitsets(categories, np.asarray(listed), thresholds, flags, bitsets)
    return Forest(
        steps, thresholds, flags, categories, bitsets, values, np.array(roots), first_steps, depth
    )
