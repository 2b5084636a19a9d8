"""Measuring a model's risk on a sample, and bounding its risk on new data."""

from ._bounds import finite_class_bound, holdout_bound, vc_bound
from ._risk import empirical_risk, structural_risk

__all__ = ["empirical_risk", "finite_class_bound", "holdout_bound", "structural_risk", "vc_bound"]
