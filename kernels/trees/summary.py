"""What follows from a tree's leaves: the figures of every node, and cost-complexity pruning."""

import math
from typing import NamedTuple

import numpy as np

from ..runtime import Array, Floats, Indices, jit, readonly
from .heaps import EMPTY, merge, pop, push
from .layout import ENTROPY, GINI, SQUARED_ERROR, Tree
from .paths import PARENT, lineage_of


class Summary(NamedTuple):
    """Of each node."""

    counts: Indices
    weights: Floats
    values: Floats
    """Class shares, or means."""
    impurities: Floats
    gains: Floats
    """The fall in impurity at a split, times its share of the weight."""


@jit(compact=True)
def _summarise(nodes: Array, leaf_values: Floats, criterion: int, summary: Summary) -> None:
    counts, weights, values, impurities, gains = summary
    width = values.shape[1]
    for number in range(len(nodes) - 1, -1, -1):
        node, left = nodes[number], number + nodes[number]["jump"]
        within = between = 0.0
        if node["jump"]:
            counts[number] = counts[left] + counts[left + 1]
            weights[number] = weights[left] + weights[left + 1]
            a, b = weights[left] / weights[number], weights[left + 1] / weights[number]
            within = a * impurities[left] + b * impurities[left + 1]
            for i in range(width):
                values[number, i] = a * values[left, i] + b * values[left + 1, i]
                between += a * b * (values[left, i] - values[left + 1, i]) ** 2
        else:
            counts[number], weights[number], within = (
                node["count"],
                node["weight"],
                node["variance"],
            )
            if node["slot"] < 0:
                values[number, ~node["slot"]] = 1
            else:
                unit = 1.0 if criterion == SQUARED_ERROR else node["weight"]
                for i in range(width):
                    values[number, i] = leaf_values[node["slot"], i] / unit
        impurity = 0.0
        for share in values[number]:
            if criterion == GINI:
                impurity += share * (1 - share)
            elif criterion == ENTROPY and share > 0:
                impurity -= share * math.log2(share)
        if criterion == SQUARED_ERROR:
            between /= width
            impurity = within + between
        impurities[number] = impurity
        if node["jump"]:
            gains[number] = max(impurity - within, 0.0) if criterion == ENTROPY else between
    for number in range(len(nodes)):
        gains[number] *= weights[number] / weights[0]


def leaf_winners(tree: Tree) -> Indices:
    """The heaviest class of each node that is a leaf."""
    slots = np.where(tree.nodes["jump"], -1, tree.nodes["slot"]).astype(np.intp)
    winners = ~slots
    winners[slots >= 0] = tree.values.argmax(axis=1)[slots[slots >= 0]]
    return winners


def as_voter(tree: Tree, say: float) -> Tree:
    """The same splits, with leaves that give `say` to their heaviest class."""
    nodes = tree.nodes.copy()
    winners, nodes["slot"] = np.unique(leaf_winners(tree), return_inverse=True)
    values = say * (winners[:, None] == np.arange(tree.values.shape[1]))
    return Tree(nodes, values, tree.categories)


def summarise(tree: Tree, criterion: int) -> Summary:
    n = len(tree.nodes)
    counts, (weights, impurities, gains) = np.zeros(n, int), np.zeros((3, n))
    values = np.zeros((n, tree.values.shape[1]))
    summary = Summary(counts, weights, values, impurities, gains)
    _summarise(readonly(tree.nodes), readonly(tree.values), criterion, summary)
    return summary


@jit(compact=True)
def _weigh_links(
    jumps: Indices, gains: Floats, alphas: Floats, sizes: Indices, heaps: Indices, links: Indices
) -> None:
    """Find the price of a leaf, alpha, at which each split is undone if its ancestors stand.

    Going up, a split absorbs the groups of splits below that would outlast it. Its entries in
    `gains` and `sizes` become those of its group, and an absorbed group's size becomes 0.
    """
    for number in range(len(jumps) - 1, -1, -1):
        if not jumps[number]:
            continue
        left = number + jumps[number]
        heap, sizes[number] = merge(links, alphas, heaps[left], heaps[left + 1]), 1
        while heap != EMPTY and alphas[heap] > gains[number] / sizes[number]:
            gains[number] += gains[heap]
            sizes[number] += sizes[heap]
            sizes[heap], heap = 0, pop(links, alphas, heap)
        alphas[number] = gains[number] / sizes[number]
        heaps[number] = push(links, alphas, heap, number)


def _weakest_links(tree: Tree, summary: Summary) -> tuple[Floats, Floats, Array]:
    """Each split's alpha and its group's gain, and whether it heads a group."""
    n, gains = len(tree.nodes), summary.gains.copy()
    alphas, sizes, links = np.zeros(n), np.zeros(n, int), np.empty((n, 2), np.int32)
    _weigh_links(tree.nodes["jump"].astype(int), gains, alphas, sizes, np.full(n, EMPTY), links)
    return alphas, gains, sizes > 0


def pruning_path(tree: Tree, criterion: int) -> tuple[Floats, Floats]:
    """The alphas at which the tree shrinks, from 0, and the impurity of its leaves at each."""
    summary = summarise(tree, criterion)
    alphas, gains, is_head = _weakest_links(tree, summary)
    order, is_leaf = alphas[is_head].argsort(), tree.nodes["jump"] == 0
    least = (summary.impurities * (summary.weights / summary.weights[0]))[is_leaf].sum()
    return np.r_[0, alphas[is_head][order]], np.r_[least, gains[is_head][order]].cumsum()


@jit
def _mark_kept(parents: Indices, is_split: Array, is_kept: Array) -> None:
    for number in range(1, len(parents)):
        is_kept[number] = is_kept[parents[number]] and is_split[parents[number]]


def prune(tree: Tree, criterion: int, alpha: float) -> Tree:
    """The smallest subtree that minimises impurity plus `alpha` times the number of leaves."""
    summary = summarise(tree, criterion)
    is_split = _weakest_links(tree, summary)[0] > alpha
    is_kept = np.ones(len(is_split), bool)
    _mark_kept(lineage_of(tree)[:, PARENT].copy(), is_split, is_kept)
    kept, numbers = np.flatnonzero(is_kept), is_kept.cumsum() - 1
    nodes = tree.nodes[kept]
    has_values = ~is_split[kept] & ((nodes["jump"] > 0) | (nodes["slot"] >= 0))
    nodes["jump"] = is_split[kept] * (numbers[kept + nodes["jump"]] - numbers[kept])
    nodes["slot"][has_values] = np.arange(has_values.sum())
    values = summary.values[kept[has_values]]
    if criterion == SQUARED_ERROR:
        nodes["variance"] = summary.impurities[kept]
    else:
        values *= nodes["weight"][has_values, None]
    return Tree(nodes, values, tree.categories)
