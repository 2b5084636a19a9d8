"""Classical machine learning in pure Python, on vectorised Numba kernels."""

lazy from . import (
    cluster,
    decomposition,
    discriminant_analysis,
    distributed,
    ensemble,
    linear_model,
    mdp,
    metrics,
    mixture,
    model_selection,
    naive_bayes,
    neighbors,
    neural_network,
    plot,
    preprocessing,
    risk,
    semi_supervised,
    svm,
    tree,
)
lazy from ._core.parallel import threads

__version__ = "0.1.0"
__all__ = [
    "cluster",
    "decomposition",
    "discriminant_analysis",
    "distributed",
    "ensemble",
    "linear_model",
    "mdp",
    "metrics",
    "mixture",
    "model_selection",
    "naive_bayes",
    "neighbors",
    "neural_network",
    "plot",
    "preprocessing",
    "risk",
    "semi_supervised",
    "svm",
    "threads",
    "tree",
]
