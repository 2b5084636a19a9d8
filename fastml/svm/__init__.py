"""Support vector machines."""

from ._kernel import SVC

__all__ = ["SVC"]
