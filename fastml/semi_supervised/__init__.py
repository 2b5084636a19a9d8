"""Learning from a few labelled rows among many that have no label."""

from ._spreading import LabelSpreading

__all__ = ["LabelSpreading"]
