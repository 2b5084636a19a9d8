"""Estimators that fit on Dask arrays and frames. They need the `dask` extra."""

lazy from ._clustering import GaussianMixture, KMeans
lazy from ._moments import PCA, Ridge, StandardScaler
lazy from ._neighbors import NearestNeighbors

__all__ = ["PCA", "GaussianMixture", "KMeans", "NearestNeighbors", "Ridge", "StandardScaler"]
