"""Pictures of fitted models, with the `plot` extra. Each function takes `ax=` and returns it."""

lazy from ._curves import explained_variance, training_curves, validation_curve
lazy from ._dendrogram import dendrogram
lazy from ._grid import grid_values
lazy from ._plane import clusters, decision_regions

__all__ = [
    "clusters",
    "decision_regions",
    "dendrogram",
    "explained_variance",
    "grid_values",
    "training_curves",
    "validation_curve",
]
