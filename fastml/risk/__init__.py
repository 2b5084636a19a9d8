"""Measuring a model's risk on a sample, and bounding its risk on new data."""

from ._bounds import finite_class_bound, holdout_bound, vc_bound

__all__ = ["finite_class_bound", "holdout_bound", "vc_bound"]
