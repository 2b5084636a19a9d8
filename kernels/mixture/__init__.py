"""Gaussian mixtures: the fused E and M steps, and prediction."""

from .expectation import Gaussians, make_gaussians
from .factors import inverse_factors
from .maximisation import Moments, sum_moments
from .prediction import judge

__all__ = [
    "Gaussians",
    "Moments",
    "inverse_factors",
    "judge",
    "make_gaussians",
    "sum_moments",
]
