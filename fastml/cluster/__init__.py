"""Clustering."""

# Lazily, so that each estimator pays only for its own imports.
lazy from ._agglomerative import AgglomerativeClustering
lazy from ._bisecting import BisectingKMeans
lazy from ._kmeans import KMeans
lazy from ._linkage import linkage
lazy from ._seeding import kmeans_plusplus
lazy from ._spectral import SpectralClustering

__all__ = [
    "AgglomerativeClustering",
    "BisectingKMeans",
    "KMeans",
    "SpectralClustering",
    "kmeans_plusplus",
    "linkage",
]
