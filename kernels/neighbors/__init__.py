"""What the nearest-neighbour estimators do with a search."""

from .condense import absorb
from .votes import average, tally, without_self

__all__ = ["absorb", "average", "tally", "without_self"]
