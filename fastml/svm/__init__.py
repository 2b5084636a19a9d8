"""Support vector machines."""

from ._kernel import SVC
from ._linear import LinearSVC

__all__ = ["SVC", "LinearSVC"]
