"""Cross-validation, and choosing a model's complexity by it."""

from ._selection import Selection, select_model
from ._validation import cross_validate

__all__ = ["Selection", "cross_validate", "select_model"]
