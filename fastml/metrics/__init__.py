"""Distances between points."""

from ._pairwise import pairwise_distances

__all__ = ["pairwise_distances"]
