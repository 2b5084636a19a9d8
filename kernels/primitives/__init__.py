"""Small algorithms that several families share."""

from .magnitude import largest_magnitude, safe_scale

__all__ = ["largest_magnitude", "safe_scale"]
