"""Linear models: their spectra, their maps of rows, and the solvers that fit them."""

from . import density, discriminant, eigen, principal, shrinkage, solvers
from .counts import count_by_class
from .gaussian import Gaussians
from .iterated import iterated_axes
from .maps import AffineMap, affine_map
from .planes import Plane, chances, fill_dense, fill_sparse
from .scores import LABELS, LOG_PROBABILITIES, PROBABILITIES, SCORES, Scorer, score
from .standardise import scale_columns, standardise

__all__ = [
    "LABELS",
    "LOG_PROBABILITIES",
    "PROBABILITIES",
    "SCORES",
    "AffineMap",
    "Gaussians",
    "Plane",
    "Scorer",
    "affine_map",
    "chances",
    "count_by_class",
    "density",
    "discriminant",
    "eigen",
    "fill_dense",
    "fill_sparse",
    "iterated_axes",
    "principal",
    "scale_columns",
    "score",
    "shrinkage",
    "solvers",
    "standardise",
]
