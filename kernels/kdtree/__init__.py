"""The KD-tree: building it, and searching it by count or by radius."""

from .build import build
from .layout import (
    FANOUT,
    FANOUT_BITS,
    FIRST_CHILD,
    LEAF,
    MAX_POINTS,
    N_CHILDREN,
    Tree,
    box_edges,
    child_totals,
    leaf_totals,
    original_points,
)
from .nearest import nearest
from .radius import within

__all__ = [
    "FANOUT",
    "FANOUT_BITS",
    "FIRST_CHILD",
    "LEAF",
    "MAX_POINTS",
    "N_CHILDREN",
    "Tree",
    "box_edges",
    "build",
    "child_totals",
    "leaf_totals",
    "nearest",
    "original_points",
    "within",
]
