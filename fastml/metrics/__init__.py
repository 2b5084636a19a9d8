"""Distances between points."""

from ._pairwise import pairwise_distances, pairwise_distances_argmin_min, pdist

__all__ = ["pairwise_distances", "pairwise_distances_argmin_min", "pdist"]
