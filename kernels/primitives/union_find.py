"""Disjoint sets. `parents` starts as 0, 1, 2 and so on, and each set is named by its root."""

import numpy as np

from ..runtime import Indices, jit
from ..simd import fetch, put


@jit(inline=True)
def find_root(parents: Indices, member: int) -> int:
    """Halves the path as it goes, which keeps the amortised cost logarithmic."""
    root = np.int64(member)
    while fetch(parents, root) != root:
        grandparent = fetch(parents, fetch(parents, root))
        put(parents, root, grandparent)
        root = np.int64(grandparent)
    return int(root)


@jit(inline=True)
def unite(parents: Indices, a: int, b: int) -> bool:
    """Join two sets under the lowest member of either, and return whether they were apart."""
    a, b = find_root(parents, a), find_root(parents, b)
    put(parents, max(a, b), min(a, b))
    return a != b
