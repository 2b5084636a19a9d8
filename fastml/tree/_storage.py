"""The pickled form of a tree: what cannot be worked out again, in the narrowest exact types."""

from typing import Any

import numpy as np

from fastml._core.gate import Array
from fastml.kernels import trees

OF_SPLITS = "jump", "feature", "threshold", "missing_right", "is_categorical"
OF_LEAVES = "count", "weight", "variance"


def _narrowed(numbers: Array) -> Array:
    with np.errstate(invalid="ignore", over="ignore", under="ignore"):
        for kind in np.uint8, np.uint16, np.float32:
            if np.dtype(kind).itemsize < numbers.itemsize:
                narrow = numbers.astype(kind)
                if (narrow == numbers).all():
                    return narrow
    return numbers


def store_tree(tree: trees.Tree) -> dict[str, Any]:
    is_split = tree.nodes["jump"] > 0
    is_leaf = ~is_split
    slots = tree.nodes["slot"][is_leaf]
    values = tree.values[slots[slots >= 0]]
    arrays = {name: tree.nodes[name][is_split] for name in OF_SPLITS}
    arrays |= {name: tree.nodes[name][is_leaf] for name in OF_LEAVES}
    arrays |= {
        "is_split": np.packbits(is_split),
        "only_class": np.maximum(-slots, 0),  # From 1, or 0 for a leaf that has values.
        "is_nonzero": np.packbits(values != 0),
        "values": values[values != 0],
        "categories": tree.categories,
    }
    return {name: _narrowed(array) for name, array in arrays.items()} | {"shape": values.shape}


def load_tree(stored: dict[str, Any]) -> trees.Tree:
    nodes = np.zeros(2 * len(stored["jump"]) + 1, trees.NODE)
    is_split = np.unpackbits(stored["is_split"], count=len(nodes)).view(bool)
    for names, chosen in (OF_SPLITS, is_split), (OF_LEAVES, ~is_split):
        for name in names:
            nodes[name][chosen] = stored[name]
    only_class = stored["only_class"].astype(np.int32)
    nodes["slot"][~is_split] = np.where(only_class, -only_class, (only_class == 0).cumsum() - 1)
    values = np.zeros(stored["shape"])
    is_nonzero = np.unpackbits(stored["is_nonzero"], count=values.size).view(bool)
    values.reshape(-1)[is_nonzero] = stored["values"]
    return trees.Tree(nodes, values, stored["categories"].astype(np.int32))
