"""Hierarchical clustering: finding the merges, and reading the tree that they make."""

from .centres import merge_centres
from .dendrogram import descend, label_leaves, linkage_matrix, subtree_heights
from .few import FEW_ROWS, link_few
from .matrix import merge_matrix, square_matrix
from .merging import Merges, Method
from .spanning import spanning_tree

__all__ = [
    "FEW_ROWS",
    "Merges",
    "Method",
    "descend",
    "label_leaves",
    "link_few",
    "linkage_matrix",
    "merge_centres",
    "merge_matrix",
    "spanning_tree",
    "square_matrix",
    "subtree_heights",
]
