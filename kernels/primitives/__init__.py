"""Small algorithms that several families share."""

from . import losses
from .compressed import is_canonical
from .copies import centred, take_rows, transposed
from .magnitude import SAFE_RANGES, largest_between, largest_magnitude, safe_scale
from .moments import Moments, NotFiniteError, measure, measure_sparse
from .ordering import sorting_order
from .pieces import float_type
from .select import SELECT_PADDING, first_bits, select, select_in_lanes
from .shortlist import (
    Shortlists,
    append,
    append_lanes,
    empty_shortlists,
    is_crowded,
    shortlist_capacity,
    shortlist_scratch,
    sort_list,
    trim,
)
from .streams import integer_below, new_stream, uniform, weighted_position
from .stripes import UNWEIGHTED
from .union_find import find_root, unite

__all__ = [
    "SAFE_RANGES",
    "SELECT_PADDING",
    "UNWEIGHTED",
    "Moments",
    "NotFiniteError",
    "Shortlists",
    "append",
    "append_lanes",
    "centred",
    "empty_shortlists",
    "find_root",
    "first_bits",
    "float_type",
    "integer_below",
    "is_canonical",
    "is_crowded",
    "largest_between",
    "largest_magnitude",
    "losses",
    "measure",
    "measure_sparse",
    "new_stream",
    "safe_scale",
    "select",
    "select_in_lanes",
    "shortlist_capacity",
    "shortlist_scratch",
    "sort_list",
    "sorting_order",
    "take_rows",
    "transposed",
    "trim",
    "uniform",
    "unite",
    "weighted_position",
]
