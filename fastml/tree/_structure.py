"""A fitted tree, node by node, under scikit-learn's names."""

from typing import Any

import numpy as np

from fastml.kernels import runtime, trees

from ._columns import Categories

LEAF, UNDEFINED = -1, -2


class Structure:
    """Read-only arrays with an entry for each node. The root is 0, and children are adjacent."""

    def __init__(
        self, tree: trees.Tree, criterion: int, categories: Categories, n_features: int
    ) -> None:
        nodes, summary = tree.nodes, trees.summarise(tree, criterion)
        is_split = nodes["jump"] > 0
        left = np.arange(len(nodes)) + nodes["jump"]
        self.node_count, self.n_leaves = len(nodes), len(nodes) // 2 + 1
        parents, depths = trees.lineage_of(tree).T
        self.max_depth = int(depths.max())
        self.children_left = np.where(is_split, left, LEAF)
        self.children_right = np.where(is_split, left + 1, LEAF)
        self.parent = parents.astype(np.intp)
        self.feature = np.where(is_split, nodes["feature"], UNDEFINED).astype(np.intp)
        self.is_categorical = is_split & nodes["is_categorical"]
        self.threshold = np.where(is_split, nodes["threshold"], UNDEFINED)
        self.threshold[self.is_categorical] = np.nan
        self.missing_go_to_left = is_split & ~nodes["missing_right"]
        self.n_node_samples = summary.counts
        self.weighted_n_node_samples = summary.weights
        self.impurity = summary.impurities
        self.value = np.expand_dims(summary.values, 2 if criterion == trees.SQUARED_ERROR else 1)
        self.n_features, self.n_outputs, self.max_n_classes = n_features, *self.value.shape[1:]
        self.n_classes = np.full(self.n_outputs, self.max_n_classes)
        for name, array in vars(self).items():
            if isinstance(array, np.ndarray):
                setattr(self, name, runtime.readonly(array))
        self._tree, self._categories = tree, categories

    def listed_categories(self, node: int) -> list[Any]:
        """The categories that a categorical split sends away from where missing values go."""
        if not self.is_categorical[node]:
            raise ValueError(f"Node {node} is not a split on categories.")
        values = list(self._categories[int(self.feature[node])])
        at, lists = int(self._tree.nodes["threshold"][node]), self._tree.categories
        return [values[code] for code in lists[at + 1 : at + 1 + lists[at]]]
