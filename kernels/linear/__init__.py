"""Models that come from means and scatter matrices: their spectra, and their maps of rows."""

from . import discriminant, eigen, principal, shrinkage
from .counts import count_by_class
from .gaussian import Gaussians
from .maps import AffineMap, affine_map
from .scores import LABELS, LOG_PROBABILITIES, PROBABILITIES, SCORES, Scorer, score
from .standardise import standardise

__all__ = [
    "LABELS",
    "LOG_PROBABILITIES",
    "PROBABILITIES",
    "SCORES",
    "AffineMap",
    "Gaussians",
    "Scorer",
    "affine_map",
    "count_by_class",
    "discriminant",
    "eigen",
    "principal",
    "score",
    "shrinkage",
    "standardise",
]
