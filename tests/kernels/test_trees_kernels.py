"""Coding, growing, walking and pruning, against plain references."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastml.kernels import trees
from fastml.kernels.primitives import ordering
from fastml.kernels.runtime import limit_threads, readonly
from tests.tree_reference import assert_every_split_is_best

CRITERIA = {"gini": trees.GINI, "entropy": trees.ENTROPY, "squared_error": trees.SQUARED_ERROR}


def grow(X, y, weights, criterion="gini", categorical=(), depth=99, min_leaf=1, min_share=0.0):
    table = trees.code_table(readonly(X), np.isin(range(X.shape[1]), categorical))
    grower = trees.Grower(*((y, 0) if y.ndim == 2 else (y.astype("i4"), y.max() + 1)), X.shape[1])
    rules = trees.Rules(CRITERIA[criterion], depth, 2, min_leaf, X.shape[1], 0, min_share, 0.0)
    return grower.grow(table, weights[None], rules, [0])[0]


def packed(grown, X, as_shares=True):
    return trees.pack(grown, [np.arange(X.shape[1])] * len(grown), as_shares=as_shares)


def leaves_of(tree, X):
    return trees.find_leaves(packed([tree], X, False), readonly(X), bool(np.isnan(X).any()))[:, 0]


@pytest.mark.parametrize("n_levels", [1, 9, 255, 256, 257, 3000, 66_000])
@pytest.mark.parametrize("last", [np.nan, -3])
def test_codes_are_ranks_at_every_width(n_levels, last):
    values = np.arange(n_levels) - 3.0
    column = np.random.default_rng(0).permutation(np.r_[values, np.resize(values, 4001), last])
    column[np.flatnonzero(column == 0)[:1]] = -0.0
    table = trees.code_table(readonly(np.c_[np.ones(len(column)), column]), np.zeros(2, bool))
    width, first, first_level, _, bias, _ = table.columns[1]
    codes = {1: table.narrow, 2: table.medium, 4: table.wide}[width][first : first + len(column)]
    assert_array_equal(table.levels[first_level:], values)
    assert_array_equal(codes + bias, np.nan_to_num(column + 4))


@pytest.mark.parametrize("seed", range(24))
def test_every_split_is_the_best_there_is(seed):
    random = np.random.default_rng(seed)
    criterion, n_rows = list(CRITERIA)[seed % 3], random.integers(5, 50)
    X = np.c_[random.normal(size=n_rows), random.integers([3, 20, 4], size=(n_rows, 3))]
    X[random.random(X.shape) < 0.2 * (seed % 2)] = np.nan
    width = 1 + seed // 3 % 3
    y = random.integers(width + 1, size=n_rows)
    y = random.normal(size=(n_rows, width)) if criterion == "squared_error" else y
    weights = random.choice([0, 0.3, 1, 2.7], n_rows) if seed % 4 else np.ones(n_rows)
    # Under a limit on leaves, the best subset of categories need not follow their order.
    categorical, min_leaf, share = [([3], 1, 0.0), ([], 3, 0.0), ([], 1, 0.07)][
        max(0, seed // 4 - 3)
    ]
    tree = grow(X, y, weights, criterion, categorical, min_leaf=min_leaf, min_share=share)
    children = np.where(tree.nodes["jump"], np.arange(len(tree.nodes)) + tree.nodes["jump"], -1)
    limits = {"categorical": categorical, "min_leaf": min_leaf, "min_weight": share * weights.sum()}
    assert_every_split_is_best(children, leaves_of(tree, X), X, y, weights, criterion, **limits)


@pytest.mark.parametrize(("n_rows", "kept"), [(70_001, 1), (70_001, 0.01), (3001, 0.02), (900, 1)])
@pytest.mark.parametrize("n_classes", [2, 7])
def test_a_large_node_is_cut_where_running_sums_say(n_rows, kept, n_classes):
    """These sizes reach windows, the bitmap, ranking by comparison, and shared searches."""
    random = np.random.default_rng(1)
    X, weights = random.normal(size=(n_rows, 5)), 1.0 * (random.random(n_rows) < kept)
    y = ((X[:, 3] + random.normal(size=n_rows)) // 1 % n_classes).astype(int)
    with limit_threads(2):
        root = grow(X, y, weights, depth=1).nodes[0]
    X, y = X[weights > 0], y[weights > 0]
    left = (y[X.argsort(axis=0), None] == np.arange(n_classes)).cumsum(axis=0)
    left, right = left[:-1], left[-1] - left[:-1]
    scores = sum((side**2).sum(axis=2) / side.sum(axis=2) for side in (left, right))
    n_left = np.count_nonzero(X[:, root["feature"]] <= root["threshold"])
    assert scores[n_left - 1, root["feature"]] == pytest.approx(scores.max(), rel=1e-13)


@pytest.mark.parametrize("seed", range(40))
def test_screening_a_large_node_loses_no_cut(seed):
    random = np.random.default_rng(seed)
    n_rows, n_classes, min_leaf = 5000, [0, 2, 0, 5][seed % 4], [1, 1, 4, 70, 1][seed % 5]
    X = random.normal(size=(n_rows, 3))
    step = X[:, seed % 3] > random.choice([0, 1, -2.6, 3.2])
    y = step * random.choice([0.3, 3, 50]) + random.standard_t(3, n_rows)
    y = (y // 2 % n_classes).astype(int) if n_classes else y[:, None]
    weights = random.exponential(size=n_rows) * (random.random(n_rows) < random.choice([0.3, 1]))
    criterion = "gini" if n_classes else "squared_error"
    root = grow(X, y, weights, criterion, depth=1, min_leaf=min_leaf).nodes[0]
    X, y, weights = (each[weights > 0] for each in (X, y, weights))
    amounts = weights[:, None] * (np.eye(n_classes)[y] if n_classes else y)
    scores = 0
    for order in X.argsort(axis=0), X.argsort(axis=0)[::-1]:
        side = (amounts[order].cumsum(axis=0) ** 2).sum(axis=2) / weights[order].cumsum(axis=0)
        scores = (scores + side[min_leaf - 1 : -min_leaf])[::-1]
    n_left = np.count_nonzero(X[:, root["feature"]] <= root["threshold"])
    assert n_left >= min_leaf
    assert scores[n_left - min_leaf, root["feature"]] == pytest.approx(scores.max(), rel=1e-11)


@pytest.mark.parametrize("count", [255, 256, 300])
def test_many_categories_are_cut_in_the_order_of_their_means(count):
    random = np.random.default_rng(2)
    X, means = np.arange(2000.0)[:, None] % count, random.random(count)
    y = (means + (means > 0.4))[X.astype(int)]
    tree = grow(X, y, np.ones(2000), "squared_error", [0], depth=1)
    assert len(set(zip(leaves_of(tree, X), y[:, 0] > 1, strict=True))) == 2


@pytest.mark.parametrize(("n_rows", "n_classes"), [(1, 2), (700, 3), (90, 11)])
def test_a_forest_sums_the_leaves_that_single_steps_reach(n_rows, n_classes):
    random = np.random.default_rng(3)
    X = random.normal(size=(700, 3))
    y = (X.sum(axis=1) * 2 // 1 % n_classes).astype(int)
    grown = [grow(X, y, trees.bootstrap(s, 700, 700, np.empty(0)), depth=9) for s in range(21)]
    X, expected = readonly(X[:n_rows]), 0
    for tree in grown:
        at = np.zeros(n_rows, int)
        for _ in range(9):
            nodes = tree.nodes[at]
            values = X[range(n_rows), np.where(nodes["jump"], nodes["feature"], 0)]
            at += np.where(nodes["jump"], nodes["jump"] + (values > nodes["threshold"]), 0)
        expected = expected + trees.summarise(tree, trees.GINI).values[at]
    forest = packed(grown, X)
    assert_allclose(trees.sum_leaves(forest, X, False), expected)
    early = trees.sum_leaves(forest, X, False, winner_only=True)
    assert_array_equal(early.argmax(axis=1), trees.sum_leaves(forest, X, True).argmax(axis=1))


def test_pruning_keeps_the_cheapest_subtree():
    random = np.random.default_rng(4)
    tree = grow(
        random.normal(size=(60, 2)), random.normal(size=(60, 1)), np.ones(60), "squared_error"
    )

    def least(tree, alpha, may_prune, node=0):
        summary, left = trees.summarise(tree, trees.SQUARED_ERROR), node + tree.nodes["jump"][node]
        as_leaf = summary.impurities[node] * summary.weights[node] / 60 + alpha
        if left == node:
            return as_leaf
        as_split = least(tree, alpha, may_prune, left) + least(tree, alpha, may_prune, left + 1)
        return min(as_leaf, as_split) if may_prune else as_split

    for alpha, impurity in zip(*trees.pruning_path(tree, trees.SQUARED_ERROR), strict=True):
        pruned = trees.prune(tree, trees.SQUARED_ERROR, alpha)
        assert least(pruned, alpha, False) == pytest.approx(least(tree, alpha, True))
        assert least(pruned, 0, False) == pytest.approx(impurity)


def test_a_bootstrap_draws_rows_as_often_as_they_weigh():
    counts = trees.bootstrap(0, 4, 40_000, np.cumsum([1.0, 0, 3, 0]))
    assert_allclose(counts, [10_000, 0, 30_000, 0], rtol=0.03)


@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
def test_shuffling_the_only_useful_feature_gives_chance(criterion):
    X = readonly(np.random.default_rng(5).random((4000, 2)))
    y = (X[:, 1] > 0.5).astype(int) if criterion == "gini" else 1.0 * (X[:, 1:] > 0.5)
    forest = packed([grow(X, y, np.ones(4000), criterion)], X, False)
    losses = trees.permutation_losses(forest, X, y, np.ones(4000), np.arange(4000), 0)
    assert_allclose(losses, [0, 0.5], atol=0.03)


@pytest.mark.parametrize("n_levels", [1, 3, 10**9])
def test_a_long_column_is_sorted_in_pieces(n_levels, monkeypatch):
    monkeypatch.setattr(ordering, "LONGEST_AT_ONCE", 100)
    values = np.random.default_rng(0).integers(n_levels, size=999)
    order = ordering.sorting_order(values)
    assert_array_equal(values[order], np.sort(values))
    assert_array_equal(np.sort(order), np.arange(999))


def test_trees_grown_in_one_call_are_those_grown_apart():
    random = np.random.default_rng(0)
    X, y = random.integers(9, size=(300, 4)) * 1.0, random.normal(size=(300, 2))
    table, grower = trees.code_table(readonly(X), np.arange(4) < 2), trees.Grower(y, 0, 4)
    weights = random.integers(3, size=(9, 300)) * np.logspace(-200, 200, 9)[:, None]
    rules = trees.Rules(trees.SQUARED_ERROR, 99, 2, 1, 2, 0, 0.01, 1e-4)
    for seed, found in enumerate(grower.grow(table, weights, rules, list(range(9)))):
        (alone,) = trees.Grower(y, 0, 4).grow(table, weights[seed : seed + 1], rules, [seed])
        assert_array_equal(leaves_of(found, X), leaves_of(alone, X))
        assert_array_equal(found.values, alone.values)
        assert found.nodes["weight"][0] == pytest.approx(weights[seed].sum(), rel=1e-12, abs=0)
