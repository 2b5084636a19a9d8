"""The KD-tree: building it, and searching it by count or by radius."""

from .build import build
from .layout import LEAF, MAX_POINTS, Tree, original_points
from .nearest import nearest
from .radius import within

__all__ = ["LEAF", "MAX_POINTS", "Tree", "build", "nearest", "original_points", "within"]
