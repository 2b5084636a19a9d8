"""Classifiers that take features to be independent within each class."""

from ._gaussian import GaussianNB
from ._multinomial import MultinomialNB

__all__ = ["GaussianNB", "MultinomialNB"]
