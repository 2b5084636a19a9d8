"""Metrics, and the distance matrices built from them."""

from .metrics import Chebyshev, Euclidean, Manhattan, Metric, SquaredEuclidean
from .pairwise import pairwise

__all__ = ["Chebyshev", "Euclidean", "Manhattan", "Metric", "SquaredEuclidean", "pairwise"]
