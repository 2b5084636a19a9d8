"""k-means: seeding, Lloyd's algorithm and refinement."""

from .centres import prepare_points
from .lloyd import Clustering, Lloyd, best_of, nearest_centres
from .means import mean_variance, squared_errors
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
