"""k-means: seeding, Lloyd's algorithm and refinement."""

from .centres import prepare_points
from .lloyd import Clustering, Lloyd, Means, Rules, Run, best_of, iterate, nearest_centres
from .means import squared_errors
from .picks import Picks, pick
from .refine import refine
from .seeding import kmeans_plusplus

__all__ = [
    "Clustering",
    "Lloyd",
    "Means",
    "Picks",
    "Rules",
    "Run",
    "best_of",
    "iterate",
    "kmeans_plusplus",
    "nearest_centres",
    "pick",
    "prepare_points",
    "refine",
    "squared_errors",
]
