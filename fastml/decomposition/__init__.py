"""Finding the few directions that hold most of the data's variance."""

from ._pca import PCA

__all__ = ["PCA"]
