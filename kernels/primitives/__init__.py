"""Small algorithms that several families share."""

from . import losses
from .magnitude import largest_magnitude, safe_scale

__all__ = ["largest_magnitude", "losses", "safe_scale"]
