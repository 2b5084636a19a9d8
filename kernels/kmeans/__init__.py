"""k-means: seeding, Lloyd's algorithm and refinement."""

from .lloyd import Clustering, Lloyd, best_of, mean_variance, nearest_centres, prepare_points
from .means import squared_errors
from .refine import refine
from .seeding import kmeans_plusplus

__all__ = [
    "Clustering",
    "Lloyd",
    "best_of",
    "kmeans_plusplus",
    "mean_variance",
    "nearest_centres",
    "prepare_points",
    "refine",
    "squared_errors",
]
