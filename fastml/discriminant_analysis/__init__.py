"""Classifying and projecting by Gaussians that share a covariance."""

from ._linear import LinearDiscriminantAnalysis

__all__ = ["LinearDiscriminantAnalysis"]
