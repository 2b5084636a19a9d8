"""Small algorithms that several families share."""

from . import losses
from .magnitude import largest_magnitude, safe_scale
from .streams import integer_below, new_stream, uniform, weighted_position

__all__ = [
    "integer_below",
    "largest_magnitude",
    "losses",
    "new_stream",
    "safe_scale",
    "uniform",
    "weighted_position",
]
