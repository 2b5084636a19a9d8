"""Weighted graphs: their components, the low end of their spectrum, and labels spread over them."""

from .dense import DenseGraph, fade
from .sparse import SparseGraph, from_lists, join_components
from .spectrum import Spectrum, smallest_eigenpairs
from .spreading import Spread, Stopping, spread

__all__ = [
    "DenseGraph",
    "SparseGraph",
    "Spectrum",
    "Spread",
    "Stopping",
    "fade",
    "from_lists",
    "join_components",
    "smallest_eigenpairs",
    "spread",
]
